//! Draws the two rows of marks: the user's, and below them the recording's own.

use ratatui::buffer::Buffer;
use ratatui::style::Style;
use runlane_trace::event::Mark;
use unicode_width::UnicodeWidthStr;

use super::canvas::ScreenRow;
use crate::report::text::{printable, shortened};
use crate::ui::document::VisibleMarks;
use crate::ui::layout::PaneLayout;
use crate::ui::pane::PaneContext;
use crate::ui::pane::viewport::Viewport;
use crate::ui::theme;

pub fn draw(PaneContext { document, timeline, pane }: PaneContext, layout: &PaneLayout, buffer: &mut Buffer) {
    let recorded_title = if document.shows_marks_by_thread() { "thread's markers" } else { "recorded" };
    let lanes = [
        (
            layout.marks,
            "marks",
            VisibleMarks::all(&document.book.marks),
            Style::new().fg(theme::MARK).bold(),
            '◆',
        ),
        (
            layout.recorded,
            recorded_title,
            pane.recorded_marks(document, timeline),
            Style::new().fg(theme::DIM),
            '◇',
        ),
    ];
    for (area, title, marks, style, point) in lanes {
        let mut row = ScreenRow::of(area, 0, buffer);
        row.names(layout).write(1, title, Style::new().fg(theme::DIM));
        draw_lane(&mut row.plot(layout), pane.view, marks, style, point);
    }
}

/// The mark that is drawn and labelled for a column: the longest of those that start there.
struct ColumnMark<'a> {
    column: usize,
    mark: &'a Mark,
    /// How many marks start in the column. It is 0 for a mark that began before the view.
    count: usize,
}

/// One entry for each column in which marks start. A mark outside the trace counts as at its nearer end.
fn column_marks(view: Viewport, marks: VisibleMarks) -> Vec<ColumnMark> {
    // To bound the work, the longest mark is chosen from only this many of a column's marks.
    const MAX_COMPARED: usize = 64;
    let mut column_marks = Vec::new();
    let mut first = if view.start == view.whole.from { 0 } else { marks.count_before(view.start) };
    for column in 0..view.columns {
        let is_last = view.time_at(column + 1) > view.whole.to;
        let end = if is_last { marks.len() } else { marks.count_before(view.time_at(column + 1)) };
        let longest = (first..end)
            .take(MAX_COMPARED)
            .map(|index| marks.get(index))
            .max_by_key(|mark| mark.span().nanos());
        if let Some(mark) = longest {
            column_marks.push(ColumnMark { column, mark, count: end - first });
        }
        first = end;
    }
    column_marks
}

/// `point` is the glyph for a mark that is no wider than a cell.
fn draw_lane(plot: &mut ScreenRow, view: Viewport, marks: VisibleMarks, style: Style, point: char) {
    let mut column_marks = column_marks(view, marks);
    let last_column = |mark: &Mark| view.nearest_column(mark.span().to);
    // `reaching` gives the marks that began before the view and last into it.
    let in_view = marks.reaching(view.start).chain(column_marks.iter().map(|entry| entry.mark));
    for mark in in_view.filter(|mark| mark.end.is_some()) {
        for column in view.nearest_column(mark.time)..=last_column(mark) {
            plot.put(column, '─', style);
        }
        if let Some(column) = view.column_of(mark.span().to) {
            plot.put(column, '┤', style);
        }
    }
    if let Some(innermost) = marks.reaching(view.start).last()
        && column_marks.first().is_none_or(|entry| entry.column > 0)
    {
        column_marks.insert(0, ColumnMark { column: 0, mark: innermost, count: 0 });
    }
    for (index, &ColumnMark { column, mark, count }) in column_marks.iter().enumerate() {
        let is_wide = last_column(mark) > column;
        let glyph = match (count, is_wide) {
            (0, _) => '─',
            (_, false) => point,
            (_, true) => '├',
        };
        plot.put(column, glyph, style);
        let others = if count > 1 { format!(" +{}", count - 1) } else { String::new() };
        let text = format!(
            "{}{}{others}",
            mark.id.map(|id| format!("{id} ")).unwrap_or_default(),
            printable(&mark.text)
        );
        let next = column_marks.get(index + 1).map_or(view.columns, |next| next.column);
        // A label that does not fit within its range goes after it, if there is more room there.
        let inside = last_column(mark).min(next).saturating_sub(column + 1);
        let after = next.saturating_sub(last_column(mark) + 2);
        let (start, room) = if is_wide && (text.width() <= inside || inside >= after) {
            (column + 1, inside)
        } else {
            (last_column(mark) + 1, after)
        };
        // A label is left out if it would be shortened to fewer than four columns.
        if room >= 4.min(text.width()) {
            plot.write(start, &shortened(text.trim_end(), room), style);
        }
    }
}
