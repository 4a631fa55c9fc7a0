//! Writes into one row of the screen, clipped to that row. Columns count from the row's left edge.
//!
//! The *plot* is the part of a row that shows time. A lane's name is to its left, and a *figure*, such as a percentage,
//! to its right.

use ratatui::buffer::{Buffer, Cell};
use ratatui::layout::Rect;
use ratatui::style::{Color, Style};
use ratatui::text::Line;
use unicode_width::UnicodeWidthStr;

use crate::report::text::shortened;
use crate::ui::layout::PaneLayout;

pub struct ScreenRow<'a> {
    buffer: &'a mut Buffer,
    area: Rect,
}

impl<'a> ScreenRow<'a> {
    /// Row `number` of `area`. If the area has no such row, writing to it does nothing.
    pub fn of(area: Rect, number: usize, buffer: &'a mut Buffer) -> ScreenRow<'a> {
        let area = if number < area.height.into() {
            Rect { y: area.y + number as u16, height: 1, ..area }
        } else {
            Rect::ZERO
        };
        ScreenRow { area: area.intersection(buffer.area), buffer }
    }

    /// The part of the row that shows time.
    pub fn plot(&mut self, layout: &PaneLayout) -> ScreenRow<'_> {
        ScreenRow { area: self.area.intersection(layout.plot), buffer: self.buffer }
    }

    /// The part of the row for a lane's name: left of the plot, less a gap.
    pub fn names(&mut self, layout: &PaneLayout) -> ScreenRow<'_> {
        ScreenRow {
            area: Rect { width: layout.plot.x.saturating_sub(1).min(self.area.width), ..self.area },
            buffer: self.buffer,
        }
    }

    /// Writes a figure to the right of the plot, if the layout has room for figures.
    pub fn figure(&mut self, layout: &PaneLayout, text: &str, colour: Color) {
        if layout.plot.right() < self.area.right() {
            self.write(self.width().saturating_sub(text.width() + 1), text, Style::new().fg(colour));
        }
    }

    pub fn width(&self) -> usize {
        if self.area.is_empty() { 0 } else { self.area.width.into() }
    }

    pub fn cell(&mut self, column: usize) -> Option<&mut Cell> {
        if column < self.width() {
            self.buffer.cell_mut((self.area.x + column as u16, self.area.y))
        } else {
            None
        }
    }

    pub fn put(&mut self, column: usize, glyph: char, style: Style) {
        if let Some(cell) = self.cell(column) {
            cell.set_char(glyph).set_style(style);
        }
    }

    /// Writes text, which must be printable already. Returns the column after it.
    pub fn write(&mut self, column: usize, text: &str, style: Style) -> usize {
        if column >= self.width() {
            return column;
        }
        let text = shortened(text, self.width() - column);
        let x = self.area.x + column as u16;
        let (end_x, _) = self.buffer.set_stringn(x, self.area.y, text, self.width() - column, style);
        usize::from(end_x - self.area.x)
    }

    /// Writes styled text. Returns the column after it.
    pub fn line(&mut self, column: usize, line: &Line) -> usize {
        line.spans
            .iter()
            .fold(column, |column, span| self.write(column, &span.content, line.style.patch(span.style)))
    }

    /// Writes `line` against the right edge, if it then starts after `column`. Returns whether it did.
    pub fn line_at_right(&mut self, column: usize, line: &Line) -> bool {
        match self.width().checked_sub(line.width() + 1) {
            Some(start) if start > column => {
                self.line(start, line);
                true
            }
            _ => false,
        }
    }

    pub fn style(&mut self, columns: impl Iterator<Item = usize>, style: Style) {
        for column in columns {
            if let Some(cell) = self.cell(column) {
                cell.set_style(style);
            }
        }
    }
}
