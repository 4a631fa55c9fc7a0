//! Draws the line of the panels' tabs, with the keys of the panel that is shown.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::Line;

use super::canvas::ScreenRow;
use super::footer::hints;
use crate::ui::layout::tab_columns;
use crate::ui::pane::PaneContext;
use crate::ui::panels::Dock;
use crate::ui::theme;

pub fn draw(context: PaneContext, dock: &Dock, area: Rect, buffer: &mut Buffer) {
    let mut row = ScreenRow::of(area, 0, buffer);
    for column in 0..row.width() {
        row.put(column, '─', Style::new().fg(theme::WAITING));
    }
    let mut end = 0;
    for (title, columns) in tab_columns(dock.titles(context), dock.panel().title(), area.width) {
        let is_shown = title == dock.panel().title();
        let style = if is_shown {
            Style::new().fg(theme::ACCENT).reversed().bold()
        } else {
            Style::new().fg(theme::DIM)
        };
        end = row.write(columns.start.into(), &format!(" {title} "), style);
    }
    let keys: Vec<(&str, &str)> =
        dock.panel().keys().iter().map(|binding| (binding.keys, binding.meaning)).collect();
    let spaced =
        |line: Line<'static>| Line::from_iter([" ".into()].into_iter().chain(line).chain([" ".into()]));
    // Hints are dropped from the right until the rest fit.
    for count in (1..=keys.len()).rev() {
        if row.line_at_right(end, &spaced(hints(&keys[..count]))) {
            break;
        }
    }
}
