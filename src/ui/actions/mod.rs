//! What keys, the mouse and finished background work do to the viewer.

mod background;
mod handover;
mod marks;
mod mouse;
mod navigate;
mod prompt;
mod wakers;

use std::sync::Arc;

use crossterm::event::{Event, KeyCode, KeyEvent, KeyEventKind};

use super::keys::{Action, Direction, action_for, parse_keys};
use super::viewer::{ChainUse, Overlay, Panel, Purpose, Request, Rollup, Selection, Viewer};
use crate::analysis::ranking::Measure;
use crate::timeline::Timeline;

/// The one after `current`, round to the first again.
fn cycled<T: Copy + PartialEq>(all: &[T], current: T, direction: Direction) -> T {
    let at = all.iter().position(|&item| item == current).unwrap_or(0);
    all[(at + if direction == Direction::Next { 1 } else { all.len() - 1 }) % all.len()]
}

impl Viewer {
    pub fn handle(&mut self, event: &Event) {
        let shared = Arc::clone(&self.timeline);
        let timeline = shared.read();
        match event {
            Event::Key(key) if key.kind != KeyEventKind::Release => self.key(&timeline, *key),
            Event::Mouse(mouse) if self.prompt.is_none() => self.mouse(&timeline, *mouse),
            Event::Paste(text) => self.paste(&timeline, text),
            &Event::Resize(width, height) => self.size = (width, height),
            _ => {}
        }
        self.fit_to_screen(&timeline);
    }

    /// Presses the keys that a script names, letting background work end after each.
    pub fn press(&mut self, script: &str) -> Result<(), String> {
        self.settle()?;
        parse_keys(script).into_iter().try_for_each(|key| {
            self.handle(&Event::Key(key));
            self.settle()
        })
    }

    fn key(&mut self, timeline: &Timeline, key: KeyEvent) {
        let action = action_for(key);
        let is_control = matches!(key.code, KeyCode::Char('c' | 'z' | 'l'))
            && matches!(action, Some(Action::Quit | Action::Suspend | Action::Redraw));
        self.status = None;
        self.is_warned_of_unsaved &= action == Some(Action::Quit);
        match (&mut self.overlay, action) {
            _ if self.prompt.is_some() && !is_control => self.prompt_key(timeline, key),
            (Some((_, scroll)), Some(Action::Step(rows))) => {
                *scroll = scroll.saturating_add_signed(rows.clamp(-99, 99) as i16)
            }
            (Some((_, scroll)), Some(Action::Page(pages))) => {
                *scroll = scroll.saturating_add_signed(10 * pages as i16)
            }
            (Some(_), _) if !is_control => self.overlay = None,
            (_, Some(action)) => self.act(timeline, action),
            (_, None) => {}
        }
    }

    fn act(&mut self, timeline: &Timeline, action: Action) {
        self.is_untouched &=
            matches!(action, Action::Help | Action::Info | Action::Panel(_) | Action::Escape);
        let in_list = self.panel.shown != Panel::Details;
        match action {
            Action::Scrub(cells) => {
                self.move_cursor(self.cursor.shifted(cells.saturating_mul(self.view.scale as i64)))
            }
            Action::Step(rows) if in_list => self.panel.row = self.panel.row.saturating_add_signed(rows),
            Action::Step(rows) => self.lanes.step(rows),
            Action::Page(pages) if in_list => {
                self.panel.row =
                    self.panel.row.saturating_add_signed(pages * self.list_height(timeline).max(1) as isize)
            }
            Action::Page(pages) => self.lanes.step(pages * self.lanes.height.max(1) as isize),
            Action::ZoomIn => self.view.zoom(true, self.cursor),
            Action::ZoomOut => self.view.zoom(false, self.cursor),
            Action::Pan(direction) => self.pan(direction * (self.view.columns as i64 / 8).max(1)),
            Action::ToStart => self.move_cursor(self.view.whole.from),
            Action::ToEnd => self.move_cursor(self.view.whole.to),
            Action::Fit => self.fit(timeline),
            Action::FitWhole => self.view.show(self.view.whole),
            Action::StateChange(direction) => self.go_to_state_change(timeline, direction),
            Action::Exit(direction) => self.go_to_exit(timeline, direction),
            Action::NearMark(direction) => self.go_to_mark(timeline, direction),
            Action::GoTo => self.ask(Purpose::GoTo, ""),
            Action::Enter if in_list => self.jump_to_row(timeline),
            Action::Enter => self.zoom_to_what_matters(timeline),
            Action::WorstDelay => self.go_to_worst_delay(timeline),
            Action::ToWaker => self.find_waker(timeline),
            Action::ToWoken => self.find_woken(timeline),
            Action::Back => self.go_back(timeline),
            Action::Chain => self.find_chain(timeline, ChainUse::Show),
            Action::PinChain => self.find_chain(timeline, ChainUse::Pin),
            Action::MarkChain => self.find_chain(timeline, ChainUse::Mark),
            Action::Select => self.toggle_selection(),
            Action::Escape => self.escape(timeline),
            Action::Mark => self.start_mark(),
            Action::ChangeMark => self.start_changing_mark(timeline),
            Action::RemoveMark => self.remove_mark(timeline),
            Action::Undo => self.undo(),
            Action::SaveCopy => self.start_copy(),
            Action::Export => self.start_export(),
            Action::Copy => self.copy(timeline),
            Action::Filter => {
                self.ask(Purpose::Filter(self.lanes.filter_text.clone()), &self.lanes.filter_text.clone())
            }
            Action::Pin => self.toggle_pin(timeline),
            Action::Fold if self.panel.shown == Panel::Threads => {
                self.panel.rollup = cycled(
                    &[Rollup::Threads, Rollup::Processes, Rollup::Cpus],
                    self.panel.rollup,
                    Direction::Next,
                );
                self.panel.row = 0;
            }
            Action::Fold => self.lanes.toggle_fold(timeline),
            Action::FoldAll => self.lanes.toggle_all_folds(timeline),
            Action::Order => self.reorder(timeline),
            Action::Panel(direction) => self.show_panel(cycled(&self.panels(), self.panel.shown, direction)),
            Action::Info => self.overlay = Some((Overlay::Info, 0)),
            Action::Help => self.overlay = Some((Overlay::Help, 0)),
            Action::Suspend => self.requests.push(Request::Suspend),
            Action::Redraw => self.requests.push(Request::Redraw),
            Action::Quit => self.quit(),
        }
    }

    fn show_panel(&mut self, panel: Panel) {
        (self.panel.shown, self.panel.row, self.panel.scroll) = (panel, 0, 0);
    }

    fn reorder(&mut self, timeline: &Timeline) {
        self.panel.row = 0;
        match self.panel.shown {
            Panel::Threads => self.panel.measure = cycled(&Measure::ALL, self.panel.measure, Direction::Next),
            Panel::Delays => self.panel.lists_waits = !self.panel.lists_waits,
            _ => {
                self.lanes.order = self.lanes.order.next();
                self.lanes.regroup(timeline);
                self.lanes.select_first_thread();
                self.say(format!("Lanes: {}.", self.lanes.order.describe()));
            }
        }
    }

    fn toggle_pin(&mut self, timeline: &Timeline) {
        match (self.lanes.thread(), self.lanes.lane()) {
            (Some(thread), _) if self.lanes.pins.contains(&thread) => {
                self.lanes.pins.retain(|&pinned| pinned != thread)
            }
            (Some(thread), _) => self.lanes.pins.push(thread),
            (None, Some(super::lanes::Lane::Pins)) => self.lanes.pins.clear(),
            (None, _) => return self.say("Move to a thread's lane to pin it."),
        }
        self.lanes.regroup(timeline);
    }

    fn toggle_selection(&mut self) {
        self.selection = match self.selection {
            Selection::Growing(_) => {
                self.selected().filter(|span| span.nanos() > 0).map_or(Selection::None, Selection::Fixed)
            }
            _ => Selection::Growing(self.cursor),
        };
    }

    /// Undoes one thing at a time, the most fleeting first.
    fn escape(&mut self, timeline: &Timeline) {
        let was_working =
            self.errand.take().is_some() | self.answers.all().iter().any(|query| query.is_working());
        if let Some(export) = &self.export {
            export.monitor.stop();
        } else if was_working && !self.is_loading() {
            self.answers.all().into_iter().for_each(|query| query.cancel());
            self.say("Cancelled.");
        } else if self.panel.shown != Panel::Details {
            self.show_panel(Panel::Details);
        } else if self.selection != Selection::None || !self.links.is_empty() {
            (self.selection, self.links) = (Selection::None, Vec::new());
        } else if !self.lanes.filter_text.is_empty() {
            self.lanes.filter_text.clear();
            self.lanes.regroup(timeline);
        }
    }

    fn quit(&mut self) {
        if self.book.has_unsaved()
            && !self.book.is_saving()
            && !std::mem::replace(&mut self.is_warned_of_unsaved, true)
        {
            self.prompt = None;
            return self.complain(if self.book.has_only_unsaved_removals() {
                "A mark that you removed is still in the file. S saves a copy without it; q again quits."
            } else {
                "Some marks are not saved. S saves them into a copy; q again quits and prints them."
            });
        }
        self.requests.push(Request::Quit);
    }
}
