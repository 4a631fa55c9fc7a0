//! The mouse: a click places the cursor, a drag selects, and the wheel zooms.

use crossterm::event::{MouseButton, MouseEvent, MouseEventKind};
use ratatui::layout::Position;
use runlane_trace::event::{Span, Time};

use super::Desk;
use crate::ui::keys::Action;
use crate::ui::layout::{Layout, PaneLayout, tab_places};
use crate::ui::pane::lanes::Lane;
use crate::ui::pane::viewport::Viewport;
use crate::ui::pane::{Pane, Selection};

/// How many lines it scrolls by, if it is the wheel.
pub fn wheel(kind: MouseEventKind) -> Option<isize> {
    match kind {
        MouseEventKind::ScrollUp => Some(-3),
        MouseEventKind::ScrollDown => Some(3),
        _ => None,
    }
}

/// `own` is the desk's pane's. `drag_from` is where the button went down.
pub fn handle(
    desk: &mut Desk,
    mouse: MouseEvent,
    layout: &Layout,
    own: &PaneLayout,
    drag_from: &mut Option<Time>,
) {
    let at = Position::new(mouse.column, mouse.row);
    let view = desk.pane.view;
    let column = usize::from(at.x.saturating_sub(own.plot.x)).min(view.columns - 1);
    let time = view.whole.clamp(view.time_at(column));
    let is_over_time = own.plot.contains(at);
    desk.pane.touch();
    if let Some(lines) = wheel(mouse.kind) {
        if layout.panel.contains(at) {
            desk.ask_panel(|panel, context| panel.scroll(lines, context));
        } else if is_over_time {
            desk.pane.view.zoom(lines < 0, time);
            desk.pane.cursor = desk.pane.view.span().clamp(desk.pane.cursor);
        } else {
            desk.pane.lanes.step(lines);
        }
    }
    match mouse.kind {
        MouseEventKind::ScrollLeft => desk.pane.pan(-4),
        MouseEventKind::ScrollRight => desk.pane.pan(4),
        MouseEventKind::Down(MouseButton::Left) => {
            desk.shell.status = None;
            *drag_from = None;
            if layout.tabs.contains(at) {
                let mut tabs = tab_places(
                    desk.dock.titles(desk.context()),
                    desk.dock.panel().title(),
                    layout.tabs.width,
                )
                .into_iter();
                if let Some((title, _)) = tabs.find(|(_, columns)| columns.contains(&at.x)) {
                    desk.dock.show(title);
                }
            } else if layout.panel.contains(at) {
                desk.ask_panel(|panel, context| {
                    panel.click(Position::new(at.x.saturating_sub(1), at.y - layout.panel.y), context)
                });
            } else if own.overview.contains(at) && is_over_time {
                desk.pane.move_cursor(Viewport::new(view.whole, view.columns).time_at(column));
            } else {
                if own.lanes.contains(at) {
                    click_lane(desk.pane, usize::from(at.y - own.lanes.y), is_over_time);
                }
                if is_over_time {
                    desk.pane.cursor = time;
                    *drag_from = Some(time);
                }
            }
        }
        MouseEventKind::Down(MouseButton::Right) if layout.panel.contains(at) => {
            desk.ask_panel(|panel, context| panel.act(Action::Back, context));
        }
        MouseEventKind::Drag(MouseButton::Left) => {
            if let Some(from) = *drag_from {
                let span = Span::new(from.min(time), from.max(time));
                desk.pane.cursor = time;
                desk.pane.selection = if from == time { Selection::None } else { Selection::Fixed(span) };
            }
        }
        MouseEventKind::Up(_) => *drag_from = None,
        _ => {}
    }
}

fn click_lane(pane: &mut Pane, line: usize, is_over_time: bool) {
    if let Some(lane) = pane.lanes.visible().get(line).map(|entry| entry.lane) {
        pane.lanes.select(lane);
        if !is_over_time && !matches!(lane, Lane::Track(..)) {
            pane.lanes.toggle_fold();
        }
    }
}
