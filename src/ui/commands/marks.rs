//! Making, finding, changing and removing marks.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use runlane_model::timeline::tracks::Owner;
use runlane_trace::event::{Mark, Span};
use runlane_trace::marks;

use super::Desk;
use super::handover::suggested_name;
use crate::report::text::printable;
use crate::ui::document::SaveOutcome;
use crate::ui::keys::Direction;
use crate::ui::pane::Selection;
use crate::ui::panels::Target;
use crate::ui::shell::Purpose;

pub fn start_mark(desk: &mut Desk) {
    if desk.document.trace.is_none() || desk.pane.view.whole == Span::default() {
        return desk.shell.say("Nothing has loaded yet.");
    }
    let span = desk.pane.selected().unwrap_or(Span::new(desk.pane.cursor, desk.pane.cursor));
    // The selection stays, to be exported.
    desk.pane.selection = if span.nanos() > 0 { Selection::Fixed(span) } else { Selection::None };
    desk.shell.ask(Purpose::NewMark(blank(span)), "");
}

/// It gets its id and its text when the prompt is answered.
pub fn blank(span: Span) -> Mark {
    let end = Some(span.to).filter(|_| span.nanos() > 0);
    Mark::new(span.from, end, None, "")
}

pub fn replace_mark(desk: &mut Desk, old: Option<Mark>, new: Option<Mark>) -> Result<(), String> {
    new.iter().try_for_each(|mark| marks::check_text(&mark.text)).map_err(|error| error.to_string())?;
    desk.document.book.replace(old, new, &desk.document.reading.jobs).map_err(|error| error.to_string())?;
    note_read_only(desk);
    Ok(())
}

fn note_read_only(desk: &mut Desk) {
    if desk.document.options.is_live {
        desk.shell.say("It goes into the file when the recording ends.");
    } else if desk.document.options.read_only && desk.document.book.file.is_none() {
        complain_of_unsaved(desk, "the trace was opened with --read-only");
    }
}

fn complain_of_unsaved(desk: &mut Desk, reason: &str) {
    let state = if desk.document.book.has_only_unsaved_removals() {
        "The mark is still in the file"
    } else {
        "Kept but not saved"
    };
    desk.shell.complain(format!("{state}; S saves a copy. Cause: {reason}."));
}

pub fn collect_save(desk: &mut Desk) {
    match desk.document.book.collect(Duration::ZERO, &desk.document.reading.jobs) {
        Some(SaveOutcome::Saved(_)) if desk.document.book.is_saving() => {}
        Some(SaveOutcome::Saved(path))
            if desk.document.options.is_demo && path == desk.document.options.path =>
        {
            desk.shell.say("Saved into the demo's scratch copy. u undoes it.")
        }
        Some(SaveOutcome::Saved(path)) => {
            desk.shell.say(format!("Saved into {}. u undoes it.", path.display()))
        }
        Some(SaveOutcome::Failed(reason)) => complain_of_unsaved(desk, &reason),
        None => {}
    }
}

/// The chosen row of the Marks panel, or else the shortest of the user's marks in the cursor's cell.
fn chosen_mark(desk: &mut Desk) -> Option<Mark> {
    let found = match desk.dock.panel().chosen(desk.context()) {
        Some(Target::Mark(mark)) => Some(mark),
        _ => desk.pane.mark_at_cursor(desk.document).cloned(),
    };
    match &found {
        None => desk.shell.say("None of your marks is at the cursor. { and } go to one."),
        Some(mark) if mark.id.is_none() => {
            desk.shell.say("This mark is part of the recording, and cannot be changed.")
        }
        Some(_) => {}
    }
    found.filter(|mark| mark.id.is_some())
}

pub fn start_changing(desk: &mut Desk) {
    if let Some(mark) = chosen_mark(desk) {
        desk.shell.ask(Purpose::ChangeMark { old: mark.clone(), new: mark.clone() }, &mark.text);
    }
}

pub fn remove(desk: &mut Desk) {
    if let Some(Err(reason)) = chosen_mark(desk).map(|mark| replace_mark(desk, Some(mark), None)) {
        desk.shell.complain(reason);
    }
}

pub fn undo(desk: &mut Desk) {
    if desk.document.book.undo(&desk.document.reading.jobs) {
        note_read_only(desk)
    } else {
        desk.shell.say("There is no change of a mark to undo.")
    }
}

pub fn go_to_mark(desk: &mut Desk, direction: Direction) {
    // A range can start before a cut, where the cursor cannot go.
    let recorded = desk.pane.recorded_marks(desk.document, desk.timeline);
    let whole = desk.pane.view.whole;
    let all = desk.document.book.marks.iter().chain((0..recorded.len()).map(|at| recorded.get(at)));
    let found = match direction {
        Direction::Next => {
            all.filter(|mark| whole.clamp(mark.time) > desk.pane.cursor).min_by_key(|mark| mark.time)
        }
        Direction::Previous => {
            all.filter(|mark| whole.clamp(mark.time) < desk.pane.cursor).max_by_key(|mark| mark.time)
        }
    };
    let Some(mark) = found.cloned() else {
        return desk.shell.say("There are no more marks that way. m makes one.");
    };
    visit(desk, &mark);
    desk.shell.say(format!(
        "{}: {}",
        mark.id.map_or("Recorded mark".to_owned(), |id| format!("Mark {id}")),
        printable(&mark.text)
    ));
}

/// Goes to its time, and to its thread's lane if it is one of the user's.
pub fn visit(desk: &mut Desk, mark: &Mark) {
    let tid = mark.thread.filter(|_| mark.id.is_some());
    if let Some(thread) = tid.and_then(|tid| desk.timeline.lifetime_at(tid, mark.time)) {
        desk.pane.lanes.show(Owner::Thread(thread));
    }
    desk.pane.move_cursor(mark.time);
}

/// Between no thread and the current lane's.
pub fn toggle_thread(desk: &Desk, mark: &mut Mark) {
    let current = desk.pane.lanes.thread().map(|thread| desk.timeline.thread(thread).tid);
    mark.thread = current.filter(|_| mark.thread.is_none());
}

pub fn start_copy(desk: &mut Desk) {
    if desk.document.options.is_live {
        desk.shell.say("A copy waits until the recording has ended. Q ends it.");
    } else if desk.document.trace.is_some() {
        desk.shell.ask(Purpose::SaveCopy, &suggested_name(desk.document, "marked", true));
    }
}

pub fn save_copy(desk: &mut Desk, path: PathBuf) -> Result<(), String> {
    if desk.document.book.is_saving() {
        return Err("a save is under way; try again in a moment".to_owned());
    }
    if path.exists() {
        return Err("that file exists; choose another name".to_owned());
    }
    if let Some(trace) = &desk.document.trace {
        desk.document.book.save_copy(Arc::clone(trace), path, &desk.document.reading.jobs);
    }
    Ok(())
}
