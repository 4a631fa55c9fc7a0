//! The marks that the user has added. Changes show at once, are saved in the background, and are kept if saving fails.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use runlane_trace::event::Mark;
use runlane_trace::marks::{self, Change, MarkError, MarkFile};
use runlane_trace::stream::Trace;

use crate::ui::jobs::{Job, Jobs};

/// How many changes were saved, all the marks that the file then had, and the file to save into next.
type Saved = Result<(usize, Vec<Mark>, MarkFile), MarkError>;

#[derive(Default)]
pub struct MarkBook {
    /// The user's marks, with the unsaved changes applied.
    pub marks: Vec<Mark>,
    /// The file to save into. `None` while recording, and with `--read-only` until a copy is saved.
    pub file: Option<MarkFile>,
    unsaved: Vec<Change>,
    /// For each of the user's edits, the changes that reverse it.
    undo: Vec<Vec<Change>>,
    saving: Option<Job<Saved>>,
}

pub enum SaveOutcome {
    Saved(PathBuf),
    Failed(String),
}

impl MarkBook {
    pub fn new(trace: &Trace, read_only: bool) -> MarkBook {
        MarkBook {
            marks: trace.marks(),
            file: if read_only { None } else { Some(MarkFile::of(trace)) },
            ..MarkBook::default()
        }
    }

    /// Starts to save into a recording that has ended, beginning with the marks that were made meanwhile.
    pub fn attach(&mut self, trace: &Trace, jobs: &Jobs) {
        self.file = Some(MarkFile::of(trace));
        self.save(jobs);
    }

    pub fn is_saving(&self) -> bool {
        self.saving.is_some()
    }

    pub fn has_unsaved(&self) -> bool {
        !self.unsaved.is_empty()
    }

    /// The marks that the file does not have yet.
    pub fn unsaved_marks(&self) -> impl Iterator<Item = &Mark> {
        self.marks.iter().filter(|&mark| {
            self.unsaved.iter().any(|change| matches!(change, Change::Add(added) if added == mark))
        })
    }

    /// The marks that the user has removed, but that the file still has.
    pub fn unsaved_removals(&self) -> impl Iterator<Item = &Mark> {
        self.unsaved.iter().enumerate().filter_map(|(index, change)| {
            let Change::Remove(mark) = change else { return None };
            let was_never_saved = self.unsaved[..index].contains(&Change::Add(mark.clone()));
            (!was_never_saved && !self.marks.contains(mark)).then_some(mark)
        })
    }

    pub fn has_only_unsaved_removals(&self) -> bool {
        self.unsaved_marks().next().is_none() && self.unsaved_removals().next().is_some()
    }

    /// Removes `old`, adds `new`, or both, as one step to undo.
    pub fn replace(&mut self, old: Option<Mark>, new: Option<Mark>, jobs: &Jobs) -> Result<(), MarkError> {
        let changes = |old: &Option<Mark>, new: &Option<Mark>| {
            old.clone().map(Change::Remove).into_iter().chain(new.clone().map(Change::Add)).collect()
        };
        self.apply(changes(&old, &new), jobs)?;
        self.undo.push(changes(&new, &old));
        Ok(())
    }

    /// Returns whether there was anything to undo.
    pub fn undo(&mut self, jobs: &Jobs) -> bool {
        let Some(changes) = self.undo.pop() else { return false };
        self.apply(changes, jobs).is_ok()
    }

    fn apply(&mut self, mut changes: Vec<Change>, jobs: &Jobs) -> Result<(), MarkError> {
        let mut marks = self.marks.clone();
        Change::apply_all(&mut changes, &mut marks)?;
        self.marks = marks;
        self.unsaved.extend(changes);
        self.save(jobs);
        Ok(())
    }

    /// Starts to save the unsaved changes, unless a save is under way or there is no file.
    pub fn save(&mut self, jobs: &Jobs) {
        if self.is_saving() || !self.has_unsaved() {
            return;
        }
        let Some(file) = self.file.clone() else { return };
        let mut changes = self.unsaved.clone();
        self.saving =
            Some(jobs.spawn(move |_| file.save(&mut changes).map(|marks| (changes.len(), marks, file))));
    }

    /// Writes a copy of the trace with all the marks. Later saves go to the copy.
    pub fn save_copy(&mut self, trace: Arc<Trace>, path: PathBuf, jobs: &Jobs) {
        let count = self.unsaved.len();
        let marks = self.marks.clone();
        self.saving = Some(
            jobs.spawn(move |_| marks::save_copy(&trace, &marks, &path).map(|file| (count, marks, file))),
        );
    }

    /// Takes in the result of a save that ends within `timeout`, and starts another for any changes made meanwhile.
    pub fn collect(&mut self, timeout: Duration, jobs: &Jobs) -> Option<SaveOutcome> {
        let (count, marks, file) = match Job::finish(&mut self.saving, timeout)? {
            Ok(saved) => saved,
            Err(MarkError::Unsaved { reason, .. }) => return Some(SaveOutcome::Failed(reason.to_string())),
            Err(MarkError::Failed(error)) => return Some(SaveOutcome::Failed(error.kind.to_string())),
            Err(error) => return Some(SaveOutcome::Failed(error.to_string())),
        };
        self.unsaved.drain(..count);
        let path = file.path.clone();
        self.marks = marks;
        self.file = Some(file);
        // If the changes made meanwhile exceed the limit on marks, the save that follows reports that error.
        let _ = Change::apply_all(&mut self.unsaved, &mut self.marks);
        self.save(jobs);
        Some(SaveOutcome::Saved(path))
    }
}
