//! Adding, changing and removing marks, and saving them safely into the trace's own file.
//!
//! A *mark* is a comment on an instant or a range of a trace.
//!
//! This file has the methods of [`Trace`]. `rules` says what a valid mark is, and `save` carries out a save, with
//! `guard` to lock the file and `append` for the common case in which only the file's end changes.

mod append;
mod guard;
mod rules;
mod save;

pub use append::replace_block;
pub use rules::{Change, MarkError, Unsaved, check, check_text, next_free_id};
pub use save::{MarkFile, save_copy};

use crate::base::monitor::Monitor;
use crate::event::{Mark, Tid, Time};
use crate::stream::Trace;

/// Each of these methods saves into the file before it returns, and keeps the marks of other writers.
impl Trace {
    /// Adds a mark at an instant, and returns it. If `id` is `None`, the mark gets the next free id.
    ///
    /// ```no_run
    /// # fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let trace = runlane_trace::Trace::open("app.etl")?;
    /// trace.comment_mark_at(trace.time_zero()? + 1_500_000_000, Some(7), "the glitch")?;
    /// # Ok(())
    /// # }
    /// ```
    pub fn comment_mark_at(&self, time: Time, id: Option<u32>, text: &str) -> Result<Mark, MarkError> {
        self.add_mark(Mark { time, id, end: None, text: text.to_owned(), thread: None })
    }

    /// Like [`Self::comment_mark_at`], for a range.
    pub fn comment_mark_range(
        &self,
        from: Time,
        to: Time,
        id: Option<u32>,
        text: &str,
    ) -> Result<Mark, MarkError> {
        self.add_mark(Mark { time: from, id, end: Some(to), text: text.to_owned(), thread: None })
    }

    /// Gives one of [`Self::marks`] another text, and returns it.
    pub fn change_mark(&self, mark: &Mark, text: &str) -> Result<Mark, MarkError> {
        check_text(text)?;
        self.replace_mark(mark, Mark { text: text.to_owned(), ..self.stored_mark(mark)? })
    }

    /// Makes one of [`Self::marks`] belong to a thread, or to none, and returns it.
    pub fn set_mark_thread(&self, mark: &Mark, thread: Option<Tid>) -> Result<Mark, MarkError> {
        self.replace_mark(mark, Mark { thread, ..self.stored_mark(mark)? })
    }

    fn replace_mark(&self, mark: &Mark, changed: Mark) -> Result<Mark, MarkError> {
        self.save_marks(&mut [Change::Remove(mark.clone()), Change::Add(changed.clone())])?;
        Ok(changed)
    }

    /// Removes one of [`Self::marks`].
    pub fn remove_mark(&self, mark: &Mark) -> Result<(), MarkError> {
        self.save_marks(&mut [Change::Remove(self.stored_mark(mark)?)])
    }

    /// A copy of `mark`, if it is one of the marks that runlane has stored in this trace.
    fn stored_mark(&self, mark: &Mark) -> Result<Mark, MarkError> {
        if mark.is_recorded() {
            return Err(MarkError::Recorded);
        }
        if !self.marks.lock().contains(mark) {
            return Err(MarkError::NotFound);
        }
        Ok(mark.clone())
    }

    fn add_mark(&self, mark: Mark) -> Result<Mark, MarkError> {
        check(&mark, &self.recording(&Monitor::default())?)?;
        let mut changes = [Change::Add(mark)];
        self.save_marks(&mut changes)?;
        // The save has filled in the mark's id.
        let [Change::Add(mark)] = changes else { return Err(MarkError::NotFound) };
        Ok(mark)
    }

    /// Saves `changes` into the file, and fills in the ids of added marks that had none.
    #[doc(hidden)]
    pub fn save_marks(&self, changes: &mut [Change]) -> Result<(), MarkError> {
        let mut marks = self.marks.lock();
        *marks = MarkFile::of(self).save(changes)?;
        Ok(())
    }
}
