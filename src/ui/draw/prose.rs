//! Draws wrapped sentences in a panel.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::Line;
use ratatui::widgets::{Paragraph, Widget, Wrap};

use super::canvas::ScreenRow;
use crate::ui::theme;

/// If `lines` do not all fit in `area`, the last row ends with an ellipsis.
pub fn draw(lines: Vec<Line>, area: Rect, buffer: &mut Buffer) {
    let paragraph = Paragraph::new(lines).wrap(Wrap { trim: true });
    // Rendering the first row that is out of sight shows whether there is any.
    let mut next_line = Buffer::empty(Rect::new(0, 0, area.width, 1));
    paragraph.clone().scroll((area.height, 0)).render(next_line.area, &mut next_line);
    paragraph.render(area, buffer);
    if next_line.content.iter().any(|cell| cell.symbol() != " ") {
        let mut last = ScreenRow::of(area, usize::from(area.height.saturating_sub(1)), buffer);
        let used =
            (0..last.width()).rfind(|&column| last.cell(column).is_some_and(|cell| cell.symbol() != " "));
        last.put(
            used.map_or(0, |used| used + 2).min(last.width().saturating_sub(1)),
            '…',
            Style::new().fg(theme::DIM),
        );
    }
}

/// The number of rows that `lines` fill when they are wrapped to `width`.
pub fn height(lines: Vec<Line>, width: u16) -> u16 {
    /// No panel is higher than this.
    const MAX_HEIGHT: u16 = 24;
    let mut buffer = Buffer::empty(Rect::new(0, 0, width.max(1), MAX_HEIGHT));
    Paragraph::new(lines).wrap(Wrap { trim: true }).render(buffer.area, &mut buffer);
    let last_used = buffer.content.iter().rposition(|cell| cell.symbol() != " ");
    last_used.map_or(0, |index| buffer.pos_of(index).1 + 1)
}
