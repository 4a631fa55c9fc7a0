//! Painting the viewer, a file for each part of the screen.

mod axis;
mod canvas;
mod footer;
mod lanes;
mod layout;
mod marks;
mod overlay;
mod overview;
mod panel;
mod title;

use std::sync::Arc;

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};

use super::cells::Inputs;
use super::viewer::Viewer;

impl Viewer {
    /// Returns where the text cursor is, if the user is typing.
    pub(super) fn draw(&mut self, buffer: &mut Buffer) -> Option<Position> {
        let shared = Arc::clone(&self.timeline);
        let timeline = &*shared.read();
        self.size = (buffer.area.width, buffer.area.height);
        self.fit_to_screen(timeline);
        let (view, version, theme) = (self.view, self.version, self.options.theme);
        self.cells.update(&Inputs { timeline, index: &self.index, lanes: &self.lanes, view, version, theme });
        if (self.overview.0, self.overview.1.len()) != (version, view.columns) {
            self.overview = (version, timeline.load(view.whole, view.columns));
        }

        let layout = self.layout(timeline);
        title::draw(self, timeline, layout.title, buffer);
        overview::draw(self, timeline, &layout, buffer);
        if version > 0 {
            axis::draw(self, timeline, &layout, buffer);
            marks::draw(self, timeline, &layout, buffer);
            lanes::draw(self, timeline, &layout, buffer);
        }
        panel::draw(self, timeline, &layout, buffer);
        let cursor = footer::draw(self, timeline, &layout, buffer);
        self.overlay =
            self.overlay.map(|(kind, scroll)| (kind, overlay::draw(self, timeline, kind, scroll, buffer)));
        theme.reduce(buffer);
        cursor
    }

    /// The screen as it would be drawn now.
    pub fn frame(&mut self) -> Buffer {
        let mut buffer = Buffer::empty(Rect::new(0, 0, self.size.0, self.size.1));
        self.draw(&mut buffer);
        buffer
    }
}
