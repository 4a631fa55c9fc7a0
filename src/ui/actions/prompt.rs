//! The line that the user types into. What is refused stays there to be corrected.

use std::path::PathBuf;

use crossterm::event::{Event, KeyCode, KeyEvent};
use tui_input::backend::crossterm::EventHandler;
use tui_input::{Input, InputRequest};

use crate::event::Mark;
use crate::marks;
use crate::report::time_arg::TimeArg;
use crate::timeline::Timeline;
use crate::ui::viewer::{Prompt, Purpose, Viewer};

/// Far more than any answer can be, and little enough to edit and draw at once.
const MAX_PASTED_CHARS: usize = 4096;

fn path_from(text: &str) -> Result<PathBuf, String> {
    match (text.trim(), text.trim().strip_prefix("~/").zip(std::env::home_dir())) {
        ("", _) => Err("type a file name".to_owned()),
        (_, Some((rest, home))) => Ok(home.join(rest)),
        (path, None) => Ok(path.into()),
    }
}

impl Viewer {
    pub(super) fn ask(&mut self, purpose: Purpose, suggestion: &str) {
        self.prompt = Some(Prompt { purpose, input: Input::new(suggestion.to_owned()) });
    }

    /// Outside a prompt it is ignored, so that pasted text cannot act as keys.
    pub(super) fn paste(&mut self, timeline: &Timeline, text: &str) {
        if let Some(prompt) = &mut self.prompt {
            for c in text.trim_end_matches(['\r', '\n']).chars().take(MAX_PASTED_CHARS) {
                prompt.input.handle(InputRequest::InsertChar(if c.is_control() { ' ' } else { c }));
            }
            self.preview_filter(timeline);
        }
    }

    pub(super) fn prompt_key(&mut self, timeline: &Timeline, key: KeyEvent) {
        let Some(mut prompt) = self.prompt.take() else { return };
        match (key.code, &mut prompt.purpose) {
            (KeyCode::Esc, Purpose::Filter(before)) => self.set_filter(timeline, before),
            (KeyCode::Esc, _) => {}
            (KeyCode::Tab, Purpose::NewMark(new) | Purpose::ChangeMark { new, .. }) => {
                self.toggle_thread(timeline, new);
                self.prompt = Some(prompt);
            }
            (KeyCode::Enter, _) => {
                if let Err(reason) = self.submit(timeline, &mut prompt) {
                    self.complain(reason);
                    self.prompt = Some(prompt);
                }
            }
            _ => {
                prompt.input.handle_event(&Event::Key(key));
                self.prompt = Some(prompt);
                self.preview_filter(timeline);
            }
        }
    }

    fn preview_filter(&mut self, timeline: &Timeline) {
        if let Some(Prompt { purpose: Purpose::Filter(_), input }) = &self.prompt {
            let text = input.value().to_owned();
            self.set_filter(timeline, &text);
        }
    }

    fn set_filter(&mut self, timeline: &Timeline, text: &str) {
        if self.lanes.filter_text != text {
            text.clone_into(&mut self.lanes.filter_text);
            self.lanes.regroup(timeline);
            self.lanes.select_first_thread();
        }
    }

    fn submit(&mut self, timeline: &Timeline, prompt: &mut Prompt) -> Result<(), String> {
        let text = prompt.input.value();
        match &prompt.purpose {
            Purpose::Filter(_) => Ok(()),
            Purpose::NewMark(new) => {
                let id = Some(marks::next_free_id(&self.book.marks));
                self.replace_mark(None, Some(Mark { id, text: text.to_owned(), ..new.clone() }))
            }
            Purpose::ChangeMark { old, new } => {
                self.replace_mark(Some(old.clone()), Some(Mark { text: text.to_owned(), ..new.clone() }))
            }
            Purpose::SaveCopy => self.save_copy(path_from(text)?),
            Purpose::GoTo => {
                let time = text.parse::<TimeArg>()?.resolve(timeline.clock)?;
                if !self.view.whole.contains(time) {
                    self.say("That time is outside the trace, so the cursor is at its nearest end.");
                }
                self.remember_place();
                self.move_cursor(time);
                Ok(())
            }
            Purpose::Replace(span, warned) if *warned == path_from(text)? => {
                self.export(*span, warned.clone(), true)
            }
            &(Purpose::Export(span) | Purpose::Replace(span, _)) => match path_from(text)? {
                path if path.exists() => {
                    prompt.purpose = Purpose::Replace(span, path);
                    Err("that file exists; Enter again replaces it".to_owned())
                }
                path => self.export(span, path, false),
            },
        }
    }
}
