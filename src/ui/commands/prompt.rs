//! The line that the user types into. What is refused stays there to be corrected.

use std::path::PathBuf;

use crossterm::event::{Event, KeyCode, KeyEvent};
use runlane_trace::marks;
use tui_input::InputRequest;
use tui_input::backend::crossterm::EventHandler;

use super::Desk;
use super::arrange::set_filter;
use super::handover::export;
use super::marks::{replace_mark, save_copy, toggle_thread};
use crate::report::time_arg::TimeArg;
use crate::ui::shell::{Modal, Prompt, Purpose};

/// Far more than any answer can be, and little enough to edit and draw at once.
const MAX_PASTED_CHARS: usize = 4096;

fn path_from(text: &str) -> Result<PathBuf, String> {
    match (text.trim(), text.trim().strip_prefix("~/").zip(std::env::home_dir())) {
        ("", _) => Err("type a file name".to_owned()),
        (_, Some((rest, home))) => Ok(home.join(rest)),
        (path, None) => Ok(path.into()),
    }
}

/// Outside a prompt it is ignored, so that pasted text cannot act as keys.
pub fn paste(desk: &mut Desk, text: &str) {
    if let Some(Modal::Prompt(prompt)) = &mut desk.shell.modal {
        for c in text.trim_end_matches(['\r', '\n']).chars().take(MAX_PASTED_CHARS) {
            prompt.input.handle(InputRequest::InsertChar(if c.is_control() { ' ' } else { c }));
        }
        preview(desk);
    }
}

/// The prompt has been taken out of the shell, and is put back unless the key closes it.
pub fn key(desk: &mut Desk, mut prompt: Prompt, key: KeyEvent) {
    match (key.code, &mut prompt.purpose) {
        (KeyCode::Esc, Purpose::Filter(before)) => return set_filter(desk, before),
        (KeyCode::Esc, Purpose::Find(before, _)) => return desk.dock.panel_mut().find(before),
        (KeyCode::Esc, _) => return,
        (KeyCode::Tab, Purpose::Export(_) | Purpose::Replace(..)) if desk.document.code().is_some() => {
            desk.shell.exports_symbols ^= true
        }
        (KeyCode::Tab, Purpose::NewMark(new) | Purpose::ChangeMark { new, .. }) => toggle_thread(desk, new),
        (KeyCode::Enter, _) => match submit(desk, &mut prompt) {
            Ok(()) => return,
            Err(reason) => desk.shell.complain(reason),
        },
        _ => _ = prompt.input.handle_event(&Event::Key(key)),
    }
    desk.shell.modal = Some(Modal::Prompt(prompt));
    preview(desk);
}

fn preview(desk: &mut Desk) {
    if let Some(Modal::Prompt(Prompt { purpose: Purpose::Filter(_), input })) = &desk.shell.modal {
        let text = input.value().to_owned();
        set_filter(desk, &text);
    } else if let Some(Modal::Prompt(Prompt { purpose: Purpose::Find(..), input })) = &desk.shell.modal {
        desk.dock.panel_mut().find(input.value());
    }
}

fn submit(desk: &mut Desk, prompt: &mut Prompt) -> Result<(), String> {
    let text = prompt.input.value();
    match &prompt.purpose {
        Purpose::Filter(_) | Purpose::Find(..) => Ok(()),
        Purpose::Search => {
            super::search::start(desk, text);
            Ok(())
        }
        Purpose::NewMark(new) => {
            let id = Some(marks::next_free_id(&desk.document.book.marks));
            replace_mark(desk, None, Some(new.with_text(text).with_id(id)))
        }
        Purpose::ChangeMark { old, new } => replace_mark(desk, Some(old.clone()), Some(new.with_text(text))),
        Purpose::SaveCopy => save_copy(desk, path_from(text)?),
        Purpose::Compare => super::both::compare_marks(desk, text),
        Purpose::GoTo => {
            let time = text.parse::<TimeArg>()?.resolve(desk.timeline.clock)?;
            if !desk.pane.view.whole.contains(time) {
                desk.shell.say("That time is outside the trace, so the cursor is at its nearest end.");
            }
            desk.pane.remember_place();
            desk.pane.move_cursor(time);
            Ok(())
        }
        Purpose::Replace(span, warned) if *warned == path_from(text)? => {
            export(desk, *span, warned.clone(), true)
        }
        &(Purpose::Export(span) | Purpose::Replace(span, _)) => match path_from(text)? {
            path if path.exists() => {
                prompt.purpose = Purpose::Replace(span, path);
                Err("that file exists; Enter again replaces it".to_owned())
            }
            path => export(desk, span, path, false),
        },
    }
}
