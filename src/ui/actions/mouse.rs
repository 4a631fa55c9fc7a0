//! The mouse: a click places the cursor, a drag selects, and the wheel zooms.

use crossterm::event::{MouseButton, MouseEvent, MouseEventKind};
use ratatui::layout::Position;

use crate::event::Span;
use crate::timeline::Timeline;
use crate::ui::lanes::Lane;
use crate::ui::viewer::{Selection, Viewer};
use crate::ui::viewport::Viewport;

const WHEEL_ROWS: isize = 3;

impl Viewer {
    pub(super) fn mouse(&mut self, timeline: &Timeline, mouse: MouseEvent) {
        let (layout, at) = (self.layout(timeline), Position::new(mouse.column, mouse.row));
        let column = usize::from(at.x.saturating_sub(layout.plot.x)).min(self.view.columns - 1);
        let time = self.view.whole.clamp(self.view.time_at(column));
        let is_over_time = (layout.plot.left()..layout.plot.right()).contains(&at.x) && at.y < layout.tabs.y;
        let wheel = if mouse.kind == MouseEventKind::ScrollUp { -WHEEL_ROWS } else { WHEEL_ROWS };
        match mouse.kind {
            MouseEventKind::Moved => return,
            MouseEventKind::Down(_) if self.overlay.is_some() => self.overlay = None,
            MouseEventKind::ScrollUp | MouseEventKind::ScrollDown => match &mut self.overlay {
                Some((_, scroll)) => *scroll = scroll.saturating_add_signed(wheel as i16),
                None if layout.panel.contains(at) => {
                    self.panel.row = self.panel.row.saturating_add_signed(wheel)
                }
                None if is_over_time => {
                    self.view.zoom(wheel < 0, time);
                    self.cursor = self.view.span().clamp(self.cursor);
                }
                None => self.lanes.step(wheel),
            },
            MouseEventKind::ScrollLeft => self.pan(-4),
            MouseEventKind::ScrollRight => self.pan(4),
            MouseEventKind::Down(MouseButton::Left) => {
                (self.status, self.drag_from) = (None, None);
                if layout.tabs.contains(at) {
                    let tab = self.tab_places().into_iter().find(|(_, columns)| columns.contains(&at.x));
                    tab.into_iter().for_each(|(panel, _)| self.show_panel(panel));
                } else if layout.panel.contains(at) {
                    self.click_row(timeline, usize::from(at.y - layout.panel.y));
                } else if layout.overview.contains(at) && is_over_time {
                    self.move_cursor(Viewport::new(self.view.whole, self.view.columns).time_at(column));
                } else if at.y < layout.tabs.y {
                    if layout.lanes.contains(at) {
                        self.click_lane(timeline, usize::from(at.y - layout.lanes.y), is_over_time);
                    }
                    if is_over_time {
                        (self.cursor, self.drag_from) = (time, Some(time));
                    }
                }
            }
            MouseEventKind::Drag(MouseButton::Left) => {
                if let Some(from) = self.drag_from {
                    self.cursor = time;
                    self.selection = if from == time {
                        Selection::None
                    } else {
                        Selection::Fixed(Span::new(from.min(time), from.max(time)))
                    };
                }
            }
            MouseEventKind::Up(_) => self.drag_from = None,
            _ => {}
        }
        self.is_untouched = false;
    }

    fn click_lane(&mut self, timeline: &Timeline, line: usize, is_over_time: bool) {
        if let Some(&lane) = self.lanes.visible().get(line) {
            self.lanes.select(lane);
            if !is_over_time && matches!(lane, Lane::Cpus | Lane::Group(_) | Lane::More(_)) {
                self.lanes.toggle_fold(timeline);
            }
        }
    }

    /// The panel's first two lines are its heading and its column titles.
    fn click_row(&mut self, timeline: &Timeline, line: usize) {
        if let Some(line) = line.checked_sub(2) {
            self.panel.row = self.panel.scroll + line;
            self.jump_to_row(timeline);
        }
    }
}
