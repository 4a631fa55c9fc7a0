//! Commands that make, find, change and remove marks, and report on their saving.
//!
//! A *mark* is a comment on an instant or a range. The user's marks have ids, are held in the document's `book`, and
//! are saved into the trace file. *Recorded* marks came with the recording, have no id, and cannot be changed.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use runlane_model::tracks::Owner;
use runlane_trace::event::{Mark, Span};
use runlane_trace::marks;

use super::CommandContext;
use super::sharing::suggested_name;
use crate::report::text::printable;
use crate::ui::document::SaveOutcome;
use crate::ui::keys::Direction;
use crate::ui::pane::Selection;
use crate::ui::panels::JumpTarget;
use crate::ui::shell::PromptPurpose;

/// Prompts for the text of a new mark on the selection or the cursor.
pub fn start_mark(cx: &mut CommandContext) {
    if cx.document.trace.is_none() || cx.pane.view.whole == Span::default() {
        cx.shell.say("Nothing has loaded yet.");
        return;
    }
    let span = cx.pane.selected().unwrap_or(Span::new(cx.pane.cursor, cx.pane.cursor));
    // The selection stays, to be exported.
    cx.pane.selection = if span.nanos() > 0 { Selection::Fixed(span) } else { Selection::None };
    cx.shell.open_prompt(PromptPurpose::NewMark(blank(span)), "");
}

/// A mark on `span`, which gets its id and its text when the prompt is answered.
pub fn blank(span: Span) -> Mark {
    let end = if span.nanos() > 0 { Some(span.to) } else { None };
    let thread = None;
    Mark::new(span.from, end, thread, "")
}

/// Removes `old`, adds `new`, or both. An error is a message for the user.
pub fn replace_mark(cx: &mut CommandContext, old: Option<Mark>, new: Option<Mark>) -> Result<(), String> {
    if let Some(new) = &new {
        marks::check_text(&new.text).map_err(|error| error.to_string())?;
    }
    cx.document.book.replace(old, new, &cx.document.reader.jobs).map_err(|error| error.to_string())?;
    note_read_only(cx);
    Ok(())
}

/// Tells the user if the change that they just made cannot be saved now.
fn note_read_only(cx: &mut CommandContext) {
    if cx.document.options.is_live {
        cx.shell.say("It goes into the file when the recording ends.");
    } else if cx.document.options.read_only && cx.document.book.file.is_none() {
        report_unsaved(cx, "the trace was opened with --read-only");
    }
}

fn report_unsaved(cx: &mut CommandContext, reason: &str) {
    let state = if cx.document.book.has_only_unsaved_removals() {
        "The mark is still in the file"
    } else {
        "Kept but not saved"
    };
    cx.shell.say_error(format!("{state}; S saves a copy. Cause: {reason}."));
}

/// Reports a save that has ended.
pub fn collect_save(cx: &mut CommandContext) {
    match cx.document.book.collect(Duration::ZERO, &cx.document.reader.jobs) {
        Some(SaveOutcome::Saved(_)) if cx.document.book.is_saving() => {}
        Some(SaveOutcome::Saved(path)) if cx.document.options.is_demo && path == cx.document.options.path => {
            cx.shell.say("Saved into the demo's scratch copy. u undoes it.")
        }
        Some(SaveOutcome::Saved(path)) => {
            cx.shell.say(format!("Saved into {}. u undoes it.", path.display()))
        }
        Some(SaveOutcome::Failed(reason)) => report_unsaved(cx, &reason),
        None => {}
    }
}

/// The chosen row of the Marks panel, or else the shortest of the user's marks in the cursor's cell.
fn chosen_mark(cx: &mut CommandContext) -> Option<Mark> {
    let found = match cx.dock.panel().chosen(cx.pane_context()) {
        Some(JumpTarget::Mark(mark)) => Some(mark),
        _ => cx.pane.mark_at_cursor(cx.document).cloned(),
    };
    match &found {
        None => cx.shell.say("None of your marks is at the cursor. { and } go to one."),
        Some(mark) if mark.is_recorded() => {
            cx.shell.say("This mark is part of the recording, and cannot be changed.")
        }
        Some(_) => {}
    }
    found.filter(|mark| mark.id.is_some())
}

pub fn start_changing(cx: &mut CommandContext) {
    if let Some(mark) = chosen_mark(cx) {
        cx.shell.open_prompt(PromptPurpose::ChangeMark { old: mark.clone(), new: mark.clone() }, &mark.text);
    }
}

pub fn remove(cx: &mut CommandContext) {
    if let Some(mark) = chosen_mark(cx)
        && let Err(reason) = replace_mark(cx, Some(mark), None)
    {
        cx.shell.say_error(reason);
    }
}

pub fn undo(cx: &mut CommandContext) {
    if cx.document.book.undo(&cx.document.reader.jobs) {
        note_read_only(cx)
    } else {
        cx.shell.say("There is no change of a mark to undo.")
    }
}

pub fn go_to_mark(cx: &mut CommandContext, direction: Direction) {
    let recorded = cx.pane.recorded_marks(cx.document, cx.timeline);
    // Marks' times are clamped to this range. In a trace that was cut from a longer one, a mark can start before the
    // trace does, where the cursor cannot go.
    let whole = cx.pane.view.whole;
    let candidates =
        cx.document.book.marks.iter().chain((0..recorded.len()).map(|index| recorded.get(index)));
    let found = match direction {
        Direction::Next => {
            candidates.filter(|mark| whole.clamp(mark.time) > cx.pane.cursor).min_by_key(|mark| mark.time)
        }
        Direction::Previous => {
            candidates.filter(|mark| whole.clamp(mark.time) < cx.pane.cursor).max_by_key(|mark| mark.time)
        }
    };
    let Some(mark) = found.cloned() else {
        cx.shell.say("There are no more marks that way. m makes one.");
        return;
    };
    visit(cx, &mark);
    cx.shell.say(format!(
        "{}: {}",
        mark.id.map_or("Recorded mark".to_owned(), |id| format!("Mark {id}")),
        printable(&mark.text)
    ));
}

/// Goes to a mark's time, and to its thread's lane if it is one of the user's marks.
pub fn visit(cx: &mut CommandContext, mark: &Mark) {
    let is_users = mark.id.is_some();
    if is_users
        && let Some(tid) = mark.thread
        && let Some(thread) = cx.timeline.lifetime_at(tid, mark.time)
    {
        cx.pane.lanes.show(Owner::Thread(thread), cx.timeline);
    }
    cx.pane.move_cursor(mark.time);
}

/// Switches a mark between belonging to no thread and to the current lane's.
pub fn toggle_thread(cx: &CommandContext, mark: &mut Mark) {
    let current = cx.pane.lanes.thread().map(|thread| cx.timeline.thread(thread).tid);
    mark.thread = if mark.thread.is_none() { current } else { None };
}

/// Prompts for the name of a copy of the trace to save the marks into.
pub fn start_copy(cx: &mut CommandContext) {
    if cx.document.options.is_live {
        cx.shell.say("A copy waits until the recording has ended. Q ends it.");
    } else if cx.document.trace.is_some() {
        let is_copy = true;
        cx.shell.open_prompt(PromptPurpose::SaveCopy, &suggested_name(cx.document, "marked", is_copy));
    }
}

pub fn save_copy(cx: &mut CommandContext, path: PathBuf) -> Result<(), String> {
    if cx.document.book.is_saving() {
        return Err("a save is under way; try again in a moment".to_owned());
    }
    if path.exists() {
        return Err("that file exists; choose another name".to_owned());
    }
    if let Some(trace) = &cx.document.trace {
        cx.document.book.save_copy(Arc::clone(trace), path, &cx.document.reader.jobs);
    }
    Ok(())
}
