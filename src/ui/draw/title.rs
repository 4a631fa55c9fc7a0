//! Draws a pane's top line: the file, what it holds, and the scale or the progress.
//!
//! The document's `book` holds the user's marks. A *cut* is a time range that was exported as a trace of its own. Two
//! compared panes are *tied* while they move together.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Stylize;
use ratatui::text::Line;
use runlane_analysis::compare::BEFORE;
use runlane_trace::base::monitor::Monitor;

use super::canvas::ScreenRow;
use crate::report::text::{printable, shortened};
use crate::report::{info, units};
use crate::ui::pane::PaneContext;
use crate::ui::theme;

fn progress(monitor: &Monitor) -> Line<'static> {
    const WIDTH: usize = 16;
    let filled = (monitor.fraction() * WIDTH as f64) as usize;
    let stage = match monitor.stage() {
        "" => "opening",
        stage => stage,
    };
    let percent = format!(" {:3.0}%", monitor.fraction() * 100.0);
    Line::from(vec![
        format!("{stage} ").into(),
        "━".repeat(filled).fg(theme::ACCENT),
        "─".repeat(WIDTH - filled).fg(theme::WAITING),
        percent.into(),
    ])
}

/// The most serious caveat that holds for the whole trace. The page about the trace gives them all.
fn caveat(PaneContext { document, timeline, .. }: PaneContext) -> Option<String> {
    let problem_count = timeline.problems.list().len()
        + document.stacks.failure.iter().count()
        + document.activity_loader.failure.iter().count()
        + document.activity().map_or(0, |activity| activity.problems.list().len());
    match problem_count {
        _ if document.options.is_live => None,
        _ if timeline.arena.failure.is_some() => Some("no room to load the rest".to_owned()),
        0 if document.is_growing() => None,
        0 if timeline.coverage.lacks_switches => Some("no switches".to_owned()),
        0 if timeline.has_sampled_states => Some("sampled states".to_owned()),
        0 if document.is_partial => Some("partial recording".to_owned()),
        0 if !timeline.has_wake_ups => Some("no wake-ups".to_owned()),
        0 => None,
        count => Some(units::counted(count as u64, "problem")),
    }
}

pub fn draw(context: PaneContext, has_focus: bool, area: Rect, buffer: &mut Buffer) {
    let PaneContext { document, timeline, pane } = context;
    let mut right = Line::default();
    if document.book.has_unsaved() && !document.options.is_live {
        right.push_span(if document.book.is_saving() {
            "saving…  ".fg(theme::DIM)
        } else {
            "unsaved marks (S)  ".fg(theme::EXIT).bold()
        });
    }
    right.extend(caveat(context).map(|caveat| format!("{caveat} (i)  ").fg(theme::BLOCKED)));
    right.extend(match &document.export {
        Some(export) => progress(&export.monitor),
        None if document.options.is_live
            && document.recording.as_ref().is_none_or(|job| job.monitor.is_stopped()) =>
        {
            "finishing…".into()
        }
        None if document.options.is_live => Line::from_iter([
            "● recording".fg(theme::EXIT).bold(),
            format!(", last {}  ", units::duration(timeline.span.nanos())).fg(theme::DIM),
            units::duration(pane.view.scale).into(),
            "/cell".fg(theme::DIM),
        ]),
        None if document.is_growing() => progress(&document.monitor),
        None if let Some(monitor) = document.activity_loader.monitor().or(document.stacks.monitor()) => {
            progress(monitor)
        }
        None => Line::from(vec![units::duration(pane.view.scale).into(), "/cell".fg(theme::DIM)]),
    });

    let mut row = ScreenRow::of(area, 0, buffer);
    let room = row.width().saturating_sub(right.width() + 3);
    let opened = document.trace.as_ref().filter(|_| !document.options.is_live);
    let path = opened.map_or(document.options.path.as_path(), |trace| trace.path());
    let name = shortened(
        &printable(&path.file_name().unwrap_or_default().to_string_lossy()),
        room.saturating_sub(2),
    );
    let name = format!(" {name} ");
    let mut left = Line::from(if has_focus {
        name.fg(theme::ACCENT).reversed().bold()
    } else {
        name.fg(theme::DIM).reversed()
    });
    let format = document.trace.as_ref().map(|trace| {
        format!("{}{}", trace.content.format.title, if trace.cut().is_some() { " cut" } else { "" })
    });
    let filter = (!pane.lanes.arrangement.filter_text.is_empty())
        .then(|| format!("filter: {}", printable(&pane.lanes.arrangement.filter_text)));
    let side = pane.paired.as_ref().map(|paired| {
        format!(
            "{}{}",
            if paired.side == BEFORE { "before" } else { "after" },
            if paired.is_tied { "" } else { ", untied" }
        )
    });
    // Version 0 means that none of the timeline has loaded yet.
    let counts = if pane.version > 0 { info::counts(timeline) } else { Vec::new() };
    let facts = side.into_iter().chain(filter).chain(format).chain(counts);
    for (number, fact) in facts.enumerate() {
        if left.width() + fact.len() + 3 > room {
            break;
        }
        left.extend([if number == 0 { "  " } else { " · " }.fg(theme::DIM), fact.into()]);
    }
    let end = row.line(0, &left);
    row.line_at_right(end, &right);
}
