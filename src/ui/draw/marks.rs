//! Two lanes of marks: the user's, and below them the recording's own.

use ratatui::buffer::Buffer;
use ratatui::style::Style;
use unicode_width::UnicodeWidthStr;

use super::canvas::Strip;
use super::layout::Layout;
use crate::event::Mark;
use crate::report::text::{printable, shortened};
use crate::timeline::Timeline;
use crate::ui::panels::Recorded;
use crate::ui::theme;
use crate::ui::viewer::Viewer;
use crate::ui::viewport::Viewport;

pub fn draw(viewer: &Viewer, timeline: &Timeline, layout: &Layout, buffer: &mut Buffer) {
    let recorded_title = if viewer.markers.is_empty() { "recorded" } else { "thread's markers" };
    let lanes = [
        (layout.marks, "marks", Recorded::all(&viewer.book.marks), Style::new().fg(theme::MARK).bold(), '◆'),
        (layout.recorded, recorded_title, viewer.recorded_marks(timeline), Style::new().fg(theme::DIM), '◇'),
    ];
    for (area, title, marks, style, point) in lanes {
        let mut row = Strip::of(area, 0, buffer);
        row.names(layout).write(1, title, Style::new().fg(theme::DIM));
        draw_lane(&mut row.plot(layout), viewer.view, marks, style, point);
    }
}

fn draw_lane(plot: &mut Strip, view: Viewport, marks: Recorded, style: Style, point: char) {
    // Each column's longest mark, and how many start there. A mark before the trace counts as at its start.
    let mut heads: Vec<(usize, &Mark, usize)> = Vec::new();
    let mut first = if view.start == view.whole.from { 0 } else { marks.count_before(view.start) };
    for column in 0..view.columns {
        let is_last = view.time_at(column + 1) > view.whole.to;
        let end = if is_last { marks.len() } else { marks.count_before(view.time_at(column + 1)) };
        heads.extend(
            (first..end)
                .take(64)
                .map(|at| marks.get(at))
                .max_by_key(|mark| mark.span().nanos())
                .map(|mark| (column, mark, end - first)),
        );
        first = end;
    }
    let innermost =
        marks.reaching(view.start).last().filter(|_| heads.first().is_none_or(|&(column, ..)| column > 0));
    let last_column = |mark: &Mark| view.nearest_column(mark.span().to);
    for mark in marks
        .reaching(view.start)
        .chain(heads.iter().map(|&(_, mark, _)| mark))
        .filter(|mark| mark.end.is_some())
    {
        (view.nearest_column(mark.time)..=last_column(mark)).for_each(|column| plot.put(column, '─', style));
        view.column_of(mark.span().to).inspect(|&column| plot.put(column, '┤', style));
    }
    let entries: Vec<(usize, &Mark, usize)> =
        innermost.map(|mark| (0, mark, 0)).into_iter().chain(heads).collect();
    for (at, &(column, mark, count)) in entries.iter().enumerate() {
        let is_wide = last_column(mark) > column;
        plot.put(column, [['─'; 2], [point, '├']][count.min(1)][usize::from(is_wide)], style);
        let others = if count > 1 { format!(" +{}", count - 1) } else { String::new() };
        let text = format!(
            "{}{}{others}",
            mark.id.map(|id| format!("{id} ")).unwrap_or_default(),
            printable(&mark.text)
        );
        let next = entries.get(at + 1).map_or(view.columns, |&(column, ..)| column);
        // A label that does not fit within its range goes after it, if there is more room there.
        let (inside, after) = (
            last_column(mark).min(next).saturating_sub(column + 1),
            next.saturating_sub(last_column(mark) + 2),
        );
        let (start, room) = if is_wide && (text.width() <= inside || inside >= after) {
            (column + 1, inside)
        } else {
            (last_column(mark) + 1, after)
        };
        if room >= 4.min(text.width()) {
            plot.write(start, &shortened(text.trim_end(), room), style);
        }
    }
}
