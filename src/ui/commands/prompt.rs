//! Keys in a prompt, the line that the user types into. Text that is refused stays there to be corrected.

use std::path::PathBuf;

use crossterm::event::{Event, KeyCode, KeyEvent};
use runlane_trace::marks;
use tui_input::InputRequest;
use tui_input::backend::crossterm::EventHandler;

use super::CommandContext;
use super::arrange::set_filter;
use super::marks::{replace_mark, save_copy, toggle_thread};
use super::sharing::export;
use crate::report::time_arg::TimeArg;
use crate::ui::shell::{Modal, Prompt, PromptPurpose};

/// A paste is truncated to this, which is far more than any answer needs and little enough to edit and draw at once.
const MAX_PASTED_CHARS: usize = 4096;

/// The path that the user typed, with a leading `~/` expanded.
fn path_from(text: &str) -> Result<PathBuf, String> {
    let text = text.trim();
    if text.is_empty() {
        return Err("type a file name".to_owned());
    }
    match (text.strip_prefix("~/"), std::env::home_dir()) {
        (Some(rest), Some(home)) => Ok(home.join(rest)),
        _ => Ok(text.into()),
    }
}

/// Inserts pasted text. Outside a prompt it is ignored, so that it cannot act as keys.
pub fn paste(cx: &mut CommandContext, text: &str) {
    if let Some(Modal::Prompt(prompt)) = &mut cx.shell.modal {
        for c in text.trim_end_matches(['\r', '\n']).chars().take(MAX_PASTED_CHARS) {
            prompt.input.handle(InputRequest::InsertChar(if c.is_control() { ' ' } else { c }));
        }
        preview(cx);
    }
}

/// The prompt has been taken out of the shell, and is put back unless the key closes it.
pub fn key(cx: &mut CommandContext, mut prompt: Prompt, key: KeyEvent) {
    match (key.code, &mut prompt.purpose) {
        (KeyCode::Esc, purpose) => {
            match purpose {
                PromptPurpose::Filter(before) => set_filter(cx, before),
                PromptPurpose::Find(before, _) => cx.dock.panel_mut().find(before),
                _ => {}
            }
            return;
        }
        (KeyCode::Tab, PromptPurpose::Export(_) | PromptPurpose::Replace(..))
            if cx.document.code().is_some() =>
        {
            cx.shell.exports_symbols = !cx.shell.exports_symbols
        }
        (KeyCode::Tab, PromptPurpose::NewMark(new) | PromptPurpose::ChangeMark { new, .. }) => {
            toggle_thread(cx, new)
        }
        (KeyCode::Enter, _) => match submit(cx, &mut prompt) {
            Ok(()) => return,
            Err(reason) => cx.shell.say_error(reason),
        },
        _ => _ = prompt.input.handle_event(&Event::Key(key)),
    }
    cx.shell.modal = Some(Modal::Prompt(prompt));
    preview(cx);
}

/// Applies a filter or a panel's find as it is typed.
fn preview(cx: &mut CommandContext) {
    if let Some(Modal::Prompt(Prompt { purpose: PromptPurpose::Filter(_), input })) = &cx.shell.modal {
        let text = input.value().to_owned();
        set_filter(cx, &text);
    } else if let Some(Modal::Prompt(Prompt { purpose: PromptPurpose::Find(..), input })) = &cx.shell.modal {
        cx.dock.panel_mut().find(input.value());
    }
}

/// Acts on the typed text. After an error the prompt stays open.
fn submit(cx: &mut CommandContext, prompt: &mut Prompt) -> Result<(), String> {
    let text = prompt.input.value();
    match &prompt.purpose {
        PromptPurpose::Filter(_) | PromptPurpose::Find(..) => Ok(()),
        PromptPurpose::Search => {
            super::search::start(cx, text);
            Ok(())
        }
        PromptPurpose::NewMark(new) => {
            let id = Some(marks::next_free_id(&cx.document.book.marks));
            replace_mark(cx, None, Some(new.with_text(text).with_id(id)))
        }
        PromptPurpose::ChangeMark { old, new } => {
            replace_mark(cx, Some(old.clone()), Some(new.with_text(text)))
        }
        PromptPurpose::SaveCopy => save_copy(cx, path_from(text)?),
        PromptPurpose::Compare => super::compare::compare_marks(cx, text),
        PromptPurpose::GoTo => {
            let time = text.parse::<TimeArg>()?.resolve(cx.timeline.clock)?;
            if !cx.pane.view.whole.contains(time) {
                cx.shell.say("That time is outside the trace, so the cursor is at its nearest end.");
            }
            cx.pane.remember_position();
            cx.pane.move_cursor(time);
            Ok(())
        }
        PromptPurpose::Replace(span, warned) if *warned == path_from(text)? => {
            let may_replace = true;
            export(cx, *span, warned.clone(), may_replace)
        }
        &(PromptPurpose::Export(span) | PromptPurpose::Replace(span, _)) => match path_from(text)? {
            path if path.exists() => {
                prompt.purpose = PromptPurpose::Replace(span, path);
                Err("that file exists; Enter again replaces it".to_owned())
            }
            path => {
                let may_replace = false;
                export(cx, span, path, may_replace)
            }
        },
    }
}
