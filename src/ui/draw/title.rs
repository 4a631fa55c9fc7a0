//! The top line: the file, what it holds, and the scale or the progress.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Stylize;
use ratatui::text::Line;

use super::canvas::Strip;
use crate::base::monitor::Monitor;
use crate::report::text::{printable, shortened};
use crate::report::{info, units};
use crate::timeline::Timeline;
use crate::ui::theme;
use crate::ui::viewer::Viewer;

fn progress(monitor: &Monitor) -> Line<'static> {
    const WIDTH: usize = 16;
    let filled = (monitor.fraction() * WIDTH as f64) as usize;
    let stage = Some(monitor.stage()).filter(|stage| !stage.is_empty()).unwrap_or("opening");
    let percent = format!(" {:3.0}%", monitor.fraction() * 100.0);
    Line::from(vec![
        format!("{stage} ").into(),
        "━".repeat(filled).fg(theme::ACCENT),
        "─".repeat(WIDTH - filled).fg(theme::WAITING),
        percent.into(),
    ])
}

pub fn draw(viewer: &Viewer, timeline: &Timeline, area: Rect, buffer: &mut Buffer) {
    let mut right = Line::default();
    if viewer.book.has_unsaved() {
        right.push_span(if viewer.book.is_saving() {
            "saving…  ".fg(theme::DIM)
        } else {
            "unsaved marks (S)  ".fg(theme::EXIT).bold()
        });
    }
    match timeline.problems.list().len() {
        0 if viewer.is_partial => right.push_span("partial recording (i)  ".fg(theme::READY)),
        0 => {}
        count => {
            right.push_span(format!("{} (i)  ", units::counted(count as u64, "problem")).fg(theme::READY))
        }
    }
    right.extend(match &viewer.export {
        Some(export) => progress(&export.monitor),
        None if viewer.is_loading() => progress(&viewer.monitor),
        None => Line::from(vec![units::duration(viewer.view.scale).into(), "/cell".fg(theme::DIM)]),
    });

    let mut row = Strip::of(area, 0, buffer);
    let room = row.width().saturating_sub(right.width() + 3);
    let path = viewer.trace.as_ref().map_or(viewer.options.path.as_path(), |trace| trace.path());
    let name = shortened(
        &printable(&path.file_name().unwrap_or_default().to_string_lossy()),
        room.saturating_sub(2),
    );
    let mut left = Line::from(format!(" {name} ").fg(theme::ACCENT).reversed().bold());
    let format = viewer.trace.as_ref().map(|trace| {
        format!("{}{}", trace.content.format.title, if trace.cut().is_some() { " cut" } else { "" })
    });
    let filter = (!viewer.lanes.filter_text.is_empty())
        .then(|| format!("filter: {}", printable(&viewer.lanes.filter_text)));
    let facts = filter
        .into_iter()
        .chain(format)
        .chain(info::counts(timeline).into_iter().filter(|_| viewer.version > 0));
    for (number, fact) in facts.enumerate() {
        if left.width() + fact.len() + 3 > room {
            break;
        }
        left.extend([if number == 0 { "  " } else { " · " }.fg(theme::DIM), fact.into()]);
    }
    let end = row.line(0, &left);
    row.line_at_right(end, &right);
}
