//! The mouse: a click places the cursor, a drag selects, and the wheel zooms.
//!
//! The *plot* is the columns of a pane that show time, to the right of the lanes' names.

use crossterm::event::{MouseButton, MouseEvent, MouseEventKind};
use ratatui::layout::Position;
use runlane_trace::event::{Span, Time};

use super::CommandContext;
use crate::ui::keys::Action;
use crate::ui::layout::{PaneLayout, ScreenLayout, tab_columns};
use crate::ui::pane::Selection;
use crate::ui::pane::viewport::Viewport;

/// How many columns a sideways turn of the wheel pans by.
const PAN_COLUMNS: i64 = 4;

/// How many lines a turn of the wheel scrolls by. `None` for any other event.
pub fn wheel(kind: MouseEventKind) -> Option<isize> {
    match kind {
        MouseEventKind::ScrollUp => Some(-3),
        MouseEventKind::ScrollDown => Some(3),
        _ => None,
    }
}

/// `pane_layout` is that of the pane in `cx`. `drag_from` keeps the time at which the button went down.
pub fn handle(
    cx: &mut CommandContext,
    mouse: MouseEvent,
    layout: &ScreenLayout,
    pane_layout: &PaneLayout,
    drag_from: &mut Option<Time>,
) {
    let position = Position::new(mouse.column, mouse.row);
    let view = cx.pane.view;
    let column = usize::from(position.x.saturating_sub(pane_layout.plot.x)).min(view.columns - 1);
    let time = view.whole.clamp(view.time_at(column));
    let is_over_plot = pane_layout.plot.contains(position);
    cx.pane.touch();
    if let Some(lines) = wheel(mouse.kind) {
        if layout.panel.contains(position) {
            cx.ask_panel(|panel, context| panel.scroll(lines, context));
        } else if is_over_plot {
            let is_inwards = lines < 0;
            cx.pane.view.zoom(is_inwards, time);
            cx.pane.cursor = cx.pane.view.span().clamp(cx.pane.cursor);
        } else {
            cx.pane.lanes.step(lines);
        }
    }
    match mouse.kind {
        MouseEventKind::ScrollLeft => cx.pane.pan(-PAN_COLUMNS),
        MouseEventKind::ScrollRight => cx.pane.pan(PAN_COLUMNS),
        MouseEventKind::Down(MouseButton::Left) => {
            cx.shell.status = None;
            *drag_from = None;
            if layout.tabs.contains(position) {
                let mut tabs = tab_columns(
                    cx.dock.titles(cx.pane_context()),
                    cx.dock.panel().title(),
                    layout.tabs.width,
                )
                .into_iter();
                if let Some((title, _)) = tabs.find(|(_, columns)| columns.contains(&position.x)) {
                    cx.dock.show(title);
                }
            } else if layout.panel.contains(position) {
                cx.ask_panel(|panel, context| {
                    // A panel's content starts after a margin of one column.
                    panel.click(
                        Position::new(position.x.saturating_sub(1), position.y - layout.panel.y),
                        context,
                    )
                });
            } else if pane_layout.overview.contains(position) && is_over_plot {
                cx.pane.move_cursor(Viewport::new(view.whole, view.columns).time_at(column));
            } else {
                if pane_layout.lanes.contains(position) {
                    click_lane(cx, usize::from(position.y - pane_layout.lanes.y), is_over_plot);
                }
                if is_over_plot {
                    cx.pane.cursor = time;
                    *drag_from = Some(time);
                }
            }
        }
        MouseEventKind::Down(MouseButton::Right) if layout.panel.contains(position) => {
            cx.ask_panel(|panel, context| panel.act(Action::Back, context));
        }
        MouseEventKind::Drag(MouseButton::Left) => {
            if let Some(from) = *drag_from {
                let span = Span::new(from.min(time), from.max(time));
                cx.pane.cursor = time;
                cx.pane.selection = if from == time { Selection::None } else { Selection::Fixed(span) };
            }
        }
        MouseEventKind::Up(_) => *drag_from = None,
        _ => {}
    }
}

/// Makes the lane on `line` current. A click on the name of a heading or of a track of events also folds or unfolds it.
fn click_lane(cx: &mut CommandContext, line: usize, is_over_plot: bool) {
    let lanes = &mut cx.pane.lanes;
    if let Some(lane) = lanes.visible().get(line).map(|entry| entry.lane) {
        lanes.select(lane);
        if !is_over_plot && lane.state_owner().is_none() {
            lanes.toggle_fold(cx.timeline);
        }
    }
}
