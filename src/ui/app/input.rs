//! Routes each key and click: to an open prompt or overlay, to the app itself, or to the focused pane and its panel.
//!
//! The *shell* holds what is outside the panes: the message line, and any open prompt or overlay. A document is an open
//! trace, and its `book` holds the user's marks.

use std::time::Instant;

use crossterm::event::{Event, KeyCode, KeyEvent, KeyEventKind, MouseEvent, MouseEventKind};
use ratatui::layout::{Position, Size};
use tui_input::Input;
use tui_input::backend::crossterm::EventHandler;

use super::App;
use crate::ui::commands::{self, mouse, prompt};
use crate::ui::draw::overlay;
use crate::ui::keys::{self, Action, action_for, global_bindings, parse_keys};
use crate::ui::panels::Dock;
use crate::ui::shell::{Modal, Overlay, OverlayPage, TerminalRequest};

/// How many lines PgUp and PgDn scroll an overlay by.
const PAGE_LINES: isize = 10;

impl App {
    /// Handles one event from the terminal.
    pub fn handle(&mut self, event: &Event) {
        self.last_input = Some(Instant::now());
        match event {
            Event::Key(key) if key.kind != KeyEventKind::Release => self.key(*key),
            Event::Mouse(mouse) if mouse.kind != MouseEventKind::Moved => self.mouse(*mouse),
            Event::Paste(text) => self.with_command_context(self.focus, |cx| prompt::paste(cx, text)),
            &Event::Resize(width, height) => self.size = Size::new(width, height),
            _ => {}
        }
        if matches!(event, Event::Key(_) | Event::Mouse(_))
            && let Some(pairing) = &mut self.pairing
        {
            // Two panes are being compared. Now that the user has acted, they no longer jump to the first difference.
            pairing.is_untouched = false;
        }
        if let Some(request) = self.shell.comparison_request.take() {
            self.handle_comparison_request(request);
        }
        self.fit_to_screen();
        self.keep_lined_up();
    }

    /// Presses the keys that a script names, letting background work end after each.
    pub fn press(&mut self, script: &str) -> Result<(), String> {
        self.settle()?;
        for key in parse_keys(script) {
            self.handle(&Event::Key(key));
            self.settle()?;
        }
        Ok(())
    }

    fn key(&mut self, key: KeyEvent) {
        let (_, dock) = &self.panes[self.focus];
        let panel_keys = dock.panel().keys();
        let action = action_for(key, panel_keys.into_iter().chain(global_bindings()));
        // Ctrl-c, Ctrl-z and Ctrl-l work even while a prompt or an overlay is open.
        let bypasses_prompt = matches!(key.code, KeyCode::Char('c' | 'z' | 'l'))
            && matches!(action, Some(Action::Quit | Action::Suspend | Action::Redraw));
        self.shell.status = None;
        if action != Some(Action::Quit) {
            self.shell.is_warned_of_unsaved = false;
        }
        let modal = if bypasses_prompt { None } else { self.shell.modal.take() };
        match modal {
            Some(Modal::Prompt(open)) => {
                self.with_command_context(self.focus, |cx| prompt::key(cx, open, key))
            }
            Some(Modal::Overlay(open)) => self.overlay_key(open, key, action),
            None => {
                if let Some(action) = action {
                    self.act(action);
                }
            }
        }
    }

    /// The overlay has been taken out of the shell, and is put back unless the key closes it.
    fn overlay_key(&mut self, mut open: Overlay, key: KeyEvent, action: Option<Action>) {
        // How many lines to scroll by. The keys that close or replace the overlay return early.
        let lines = match (&mut open.page, key.code, action) {
            (OverlayPage::HelpSearch(input), KeyCode::Enter, _) => {
                let found = self.with_context(self.focus, |context| keys::search(input.value(), context));
                if let Some(binding) = found.get(open.line) {
                    self.act(binding.action);
                }
                return;
            }
            (OverlayPage::HelpSearch(_), KeyCode::Esc, _) => return,
            (OverlayPage::HelpSearch(_), KeyCode::Up, _) => -1,
            (OverlayPage::HelpSearch(_), KeyCode::Down, _) => 1,
            (OverlayPage::HelpSearch(input), ..) => {
                input.handle_event(&Event::Key(key));
                // New text goes back to the first match.
                isize::MIN
            }
            (OverlayPage::Help, KeyCode::Char('/'), _) => {
                self.shell.show(OverlayPage::HelpSearch(Input::default()));
                return;
            }
            (OverlayPage::Source(source), _, Some(Action::Edit)) => {
                self.shell.requests.push(TerminalRequest::Edit(source.path.clone(), source.line));
                return;
            }
            (_, _, Some(Action::Step(lines))) => lines,
            (_, _, Some(Action::Page(pages))) => pages * PAGE_LINES,
            _ => return,
        };
        self.scroll_overlay(open, lines);
    }

    fn scroll_overlay(&mut self, mut open: Overlay, lines: isize) {
        let last =
            self.with_context(self.focus, |context| overlay::last_line(&open.page, context, self.size));
        open.line = open.line.saturating_add_signed(lines).min(last);
        self.shell.modal = Some(Modal::Overlay(open));
    }

    /// Carries out the actions that concern more than one pane, and passes any other to the focused pane.
    fn act(&mut self, action: Action) {
        match action {
            Action::Split => self.toggle_split(),
            Action::OtherPane if self.panes.len() == 1 => {
                self.shell.say("There is only one pane. | makes another.")
            }
            Action::OtherPane => self.focus = (self.focus + 1) % self.panes.len(),
            Action::Quit => self.quit(),
            Action::Escape => {
                let was_comparing = self.cancel_comparison_job();
                if !was_comparing {
                    self.with_command_context(self.focus, |cx| commands::run(cx, action));
                }
            }
            _ => self.with_command_context(self.focus, |cx| commands::run(cx, action)),
        }
    }

    fn toggle_split(&mut self) {
        if self.documents.len() > 1 {
            self.shell.say("Each trace has its own pane. \\ goes to the other.");
        } else if self.panes.len() > 1 {
            self.stop_comparing();
            self.panes = vec![self.panes.swap_remove(self.focus)];
            self.focus = 0;
        } else {
            let (only_pane, _) = &self.panes[0];
            let copy = only_pane.duplicate();
            self.panes.push((copy, Dock::default()));
            self.focus = 1;
            self.shell.say("Two views of one trace. \\ goes to the other, and | keeps only this one.");
        }
    }

    /// With unsaved marks, the first quit only warns.
    fn quit(&mut self) {
        let mut books =
            self.documents.iter().filter(|document| !document.options.is_live).map(|document| &document.book);
        if let Some(book) = books.find(|book| book.has_unsaved() && !book.is_saving())
            && !self.shell.is_warned_of_unsaved
        {
            self.shell.is_warned_of_unsaved = true;
            self.shell.modal = None;
            self.shell.say_error(if book.has_only_unsaved_removals() {
                "A mark that you removed is still in the file. S saves a copy without it; q again quits."
            } else {
                "Some marks are not saved. S saves them into a copy; q again quits and prints them."
            });
            return;
        }
        self.shell.requests.push(TerminalRequest::Quit);
    }

    fn mouse(&mut self, event: MouseEvent) {
        let is_click = matches!(event.kind, MouseEventKind::Down(_));
        let wheel = mouse::wheel(event.kind);
        match self.shell.modal.take() {
            Some(Modal::Overlay(_)) if is_click => {}
            Some(Modal::Overlay(open)) => self.scroll_overlay(open, wheel.unwrap_or(0)),
            Some(prompt) => self.shell.modal = Some(prompt),
            None => {
                let layout = self.layout.clone();
                let position = Position::new(event.column, event.row);
                let pane_under_mouse = layout.panes.iter().position(|pane| pane.area.contains(position));
                if is_click || wheel.is_some() {
                    self.focus = pane_under_mouse.unwrap_or(self.focus);
                }
                let pane_layout = layout.panes[self.focus];
                let mut drag_from = self.drag_from;
                self.with_command_context(self.focus, |cx| {
                    mouse::handle(cx, event, &layout, &pane_layout, &mut drag_from)
                });
                self.drag_from = drag_from;
            }
        }
    }
}
