//! Writing into one row of the screen, clipped to it.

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
    /// Row `number` of `area`. One that the area lacks takes writing and shows nothing.
    pub fn of(area: Rect, number: usize, buffer: &'a mut Buffer) -> ScreenRow<'a> {
        let area = if number < area.height.into() {
            Rect { y: area.y + number as u16, height: 1, ..area }
        } else {
            Rect::ZERO
        };
        ScreenRow { area: area.intersection(buffer.area), buffer }
    }

    /// Just the columns that show time.
    pub fn plot(&mut self, layout: &PaneLayout) -> ScreenRow<'_> {
        ScreenRow { area: self.area.intersection(layout.plot), buffer: self.buffer }
    }

    /// Just the columns to their left, less a gap.
    pub fn names(&mut self, layout: &PaneLayout) -> ScreenRow<'_> {
        ScreenRow {
            area: Rect { width: layout.plot.x.saturating_sub(1).min(self.area.width), ..self.area },
            buffer: self.buffer,
        }
    }

    /// A figure to their right, if there is room for one.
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

    /// Text that must be printable already. Returns the column after it.
    pub fn write(&mut self, column: usize, text: &str, style: Style) -> usize {
        if column >= self.width() {
            return column;
        }
        let text = shortened(text, self.width() - column);
        let x = self.area.x + column as u16;
        usize::from(
            self.buffer.set_stringn(x, self.area.y, text, self.width() - column, style).0 - self.area.x,
        )
    }

    pub fn line(&mut self, column: usize, line: &Line) -> usize {
        line.spans
            .iter()
            .fold(column, |column, span| self.write(column, &span.content, line.style.patch(span.style)))
    }

    /// Against the right edge, if that leaves everything before `column` alone.
    pub fn line_at_right(&mut self, column: usize, line: &Line) -> bool {
        let start = self.width().checked_sub(line.width() + 1).filter(|&start| start > column);
        start.map(|start| self.line(start, line)).is_some()
    }

    pub fn style(&mut self, columns: impl Iterator<Item = usize>, style: Style) {
        for column in columns {
            self.cell(column).map(|cell| cell.set_style(style));
        }
    }
}
