//! Making, finding, changing and removing marks.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use crate::event::{Mark, Span};
use crate::marks;
use crate::report::text::printable;
use crate::timeline::Timeline;
use crate::ui::keys::Direction;
use crate::ui::markbook::SaveOutcome;
use crate::ui::panels::Target;
use crate::ui::viewer::{Panel, Purpose, Selection, Viewer};

impl Viewer {
    pub(super) fn start_mark(&mut self) {
        if self.trace.is_none() || self.view.whole == Span::default() {
            return self.say("Nothing has loaded yet.");
        }
        let span = self.selected().unwrap_or(Span::new(self.cursor, self.cursor));
        // The selection stays, to be exported.
        self.selection = if span.nanos() > 0 { Selection::Fixed(span) } else { Selection::None };
        self.ask(Purpose::NewMark(self.new_mark(span)), "");
    }

    /// It gets its id and its text when the prompt is answered.
    pub(super) fn new_mark(&self, span: Span) -> Mark {
        let end = Some(span.to).filter(|_| span.nanos() > 0);
        Mark { time: span.from, id: None, end, text: String::new(), thread: None }
    }

    pub(super) fn replace_mark(&mut self, old: Option<Mark>, new: Option<Mark>) -> Result<(), String> {
        new.iter().try_for_each(|mark| marks::check_text(&mark.text)).map_err(|error| error.to_string())?;
        self.book.replace(old, new, &self.wake).map_err(|error| error.to_string())?;
        self.note_read_only();
        Ok(())
    }

    fn note_read_only(&mut self) {
        if self.book.file.is_none() {
            self.complain_of_unsaved("the trace was opened with --read-only");
        }
    }

    fn complain_of_unsaved(&mut self, reason: &str) {
        let state = if self.book.has_only_unsaved_removals() {
            "The mark is still in the file"
        } else {
            "Kept but not saved"
        };
        self.complain(format!("{state}; S saves a copy. Cause: {reason}."));
    }

    pub(super) fn collect_save(&mut self) {
        match self.book.collect(Duration::ZERO, &self.wake) {
            Some(SaveOutcome::Saved(_)) if self.book.is_saving() => {}
            Some(SaveOutcome::Saved(path)) if self.options.is_demo && path == self.options.path => {
                self.say("Saved into the demo's scratch copy. u undoes it.")
            }
            Some(SaveOutcome::Saved(path)) => {
                self.say(format!("Saved into {}. u undoes it.", path.display()))
            }
            Some(SaveOutcome::Failed(reason)) => self.complain_of_unsaved(&reason),
            None => {}
        }
    }

    /// The chosen row of the Marks panel, or else the shortest of the user's marks in the cursor's cell.
    fn chosen_mark(&mut self, timeline: &Timeline) -> Option<Mark> {
        let row = self
            .list(timeline)
            .filter(|_| self.panel.shown == Panel::Marks)
            .and_then(|list| list.target(self.panel.row));
        let found =
            if let Some(Target::Mark(mark)) = row { Some(mark) } else { self.mark_at_cursor().cloned() };
        match &found {
            None => self.say("None of your marks is at the cursor. { and } go to one."),
            Some(mark) if mark.id.is_none() => {
                self.say("This mark is part of the recording, and cannot be changed.")
            }
            Some(_) => {}
        }
        found.filter(|mark| mark.id.is_some())
    }

    pub(in crate::ui) fn mark_at_cursor(&self) -> Option<&Mark> {
        let cell = self.view.cell(self.view.nearest_column(self.cursor));
        let here = self.book.marks.iter().filter(|mark| mark.time < cell.to && mark.span().to >= cell.from);
        here.min_by_key(|mark| (mark.time != self.cursor, mark.span().nanos()))
    }

    pub(super) fn start_changing_mark(&mut self, timeline: &Timeline) {
        if let Some(mark) = self.chosen_mark(timeline) {
            self.ask(Purpose::ChangeMark { old: mark.clone(), new: mark.clone() }, &mark.text);
        }
    }

    pub(super) fn remove_mark(&mut self, timeline: &Timeline) {
        if let Some(Err(reason)) = self.chosen_mark(timeline).map(|mark| self.replace_mark(Some(mark), None))
        {
            self.complain(reason);
        }
    }

    pub(super) fn undo(&mut self) {
        if self.book.undo(&self.wake) {
            self.note_read_only()
        } else {
            self.say("There is no change of a mark to undo.")
        }
    }

    pub(super) fn go_to_mark(&mut self, timeline: &Timeline, direction: Direction) {
        // A range can start before a cut, where the cursor cannot go.
        let (recorded, whole) = (self.recorded_marks(timeline), self.view.whole);
        let all = self.book.marks.iter().chain((0..recorded.len()).map(|at| recorded.get(at)));
        let found = match direction {
            Direction::Next => {
                all.filter(|mark| whole.clamp(mark.time) > self.cursor).min_by_key(|mark| mark.time)
            }
            Direction::Previous => {
                all.filter(|mark| whole.clamp(mark.time) < self.cursor).max_by_key(|mark| mark.time)
            }
        };
        let Some(mark) = found.cloned() else {
            return self.say("There are no more marks that way. m makes one.");
        };
        self.visit_mark(timeline, &mark);
        self.say(format!(
            "{}: {}",
            mark.id.map_or("Recorded mark".to_owned(), |id| format!("Mark {id}")),
            printable(&mark.text)
        ));
    }

    /// Goes to its time, and to its thread's lane if it is one of the user's.
    pub(super) fn visit_mark(&mut self, timeline: &Timeline, mark: &Mark) {
        let tid = mark.thread.filter(|_| mark.id.is_some());
        if let Some(thread) = tid.and_then(|tid| timeline.lifetime_at(tid, mark.time)) {
            self.lanes.show_thread(timeline, thread);
        }
        self.move_cursor(mark.time);
    }

    /// Between no thread and the current lane's.
    pub(super) fn toggle_thread(&self, timeline: &Timeline, mark: &mut Mark) {
        let current = self.lanes.thread().map(|thread| timeline.thread(thread).tid);
        mark.thread = current.filter(|_| mark.thread.is_none());
    }

    pub(super) fn start_copy(&mut self) {
        if self.trace.is_some() {
            self.ask(Purpose::SaveCopy, &self.suggested_name("marked", true));
        }
    }

    pub(super) fn save_copy(&mut self, path: PathBuf) -> Result<(), String> {
        if self.book.is_saving() {
            return Err("a save is under way; try again in a moment".to_owned());
        }
        if path.exists() {
            return Err("that file exists; choose another name".to_owned());
        }
        if let Some(trace) = &self.trace {
            self.book.save_copy(Arc::clone(trace), path, &self.wake);
        }
        Ok(())
    }
}
