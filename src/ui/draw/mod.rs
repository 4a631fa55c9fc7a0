//! Painting, with a file for each part of the screen. It changes nothing and queries no lane.

mod axis;
pub mod canvas;
mod footer;
mod lane_names;
mod lanes;
mod marks;
pub mod overlay;
mod overview;
pub mod prose;
pub mod table;
mod tabs;
mod title;

use ratatui::buffer::Buffer;
use ratatui::layout::Position;

use super::app::App;
use super::shell::Modal;

/// Draws the whole screen. Returns where the text cursor is, if the user is typing.
pub fn screen(app: &App, buffer: &mut Buffer) -> Option<Position> {
    for (index, layout) in app.layout.panes.iter().enumerate() {
        app.with_context(index, |context| {
            title::draw(context, index == app.focus, layout.title, buffer);
            overview::draw(context, layout, buffer);
            // Version 0 means that none of the timeline has loaded yet.
            if context.pane.version > 0 {
                axis::draw(context, layout, buffer);
                marks::draw(context, layout, buffer);
                lanes::draw(context, index == app.focus, layout, buffer);
            }
        });
    }
    let cursor = app.with_context(app.focus, |context| {
        let dock = &app.panes[app.focus].1;
        tabs::draw(context, dock, app.layout.tabs, buffer);
        dock.panel().draw(context, app.panel_area().intersection(buffer.area), buffer);
        let cursor = footer::draw(context, &app.shell, dock, &app.layout, buffer);
        match &app.shell.modal {
            Some(Modal::Overlay(open_overlay)) => overlay::draw(open_overlay, context, app.theme, buffer),
            _ => cursor,
        }
    });
    app.theme.reduce(buffer);
    cursor
}
