//! What makes a mark valid, why a save can be refused, and how changes apply to a list of marks.
//!
//! A *mark* is a comment on an instant or a range of a trace.

use std::collections::BTreeSet;
use std::path::PathBuf;

use crate::base::error::Error;
use crate::base::limits;
use crate::event::{MAX_MARK_CHARS, MAX_MARK_ID, Mark};
use crate::stream::Recording;

/// Why a mark was refused, or was not saved. The file is left unchanged.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum MarkError {
    /// The text has more than [`MAX_MARK_CHARS`] characters.
    #[error("the text has {chars} characters, and a mark holds at most {MAX_MARK_CHARS}")]
    #[non_exhaustive]
    TextTooLong {
        /// How many characters the text has.
        chars: usize,
    },
    /// The id is above [`MAX_MARK_ID`].
    #[error("a mark's id is from 0 to {MAX_MARK_ID}")]
    IdOutOfRange,
    /// The time is before or after the recording.
    #[error("the time is outside the recording, which runs from {:.9}s to {:.9}s", *start_ns as f64 / 1e9, *end_ns as f64 / 1e9)]
    #[non_exhaustive]
    OutsideRecording {
        /// The start of the recording, in nanoseconds from time zero.
        start_ns: i64,
        /// The end of the recording, in nanoseconds from time zero.
        end_ns: i64,
    },
    /// A range ends before it starts.
    #[error("the range ends before it starts")]
    EndsBeforeStart,
    /// The trace has as many marks as it can hold.
    #[error("a trace holds at most {} marks", limits::MARKS)]
    TooMany,
    /// The trace has no such mark.
    #[error("there is no such mark")]
    NotFound,
    /// The mark is part of the recording.
    #[error("this mark is part of the recording, and cannot be changed")]
    Recorded,
    /// The file cannot take marks.
    #[error("{}: {reason}", path.display())]
    #[non_exhaustive]
    Unsaved {
        /// The file.
        path: PathBuf,
        /// Why the file cannot take marks.
        reason: Unsaved,
    },
    /// Reading or writing failed.
    #[error(transparent)]
    Failed(#[from] Error),
}

/// Why a file cannot take marks.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Unsaved {
    /// The permissions of the file or its folder forbid writing, or the file system is read-only.
    #[error("the file is read-only, or it or its folder is someone else's; mark a copy")]
    ReadOnly,
    /// The trace came from a pipe.
    #[error("marks cannot be saved into a pipe; write the trace to a file, and mark that")]
    NotAFile,
    /// The file is no longer the trace that was opened.
    #[error("the file was replaced or has grown since it was opened; open it again once it is complete")]
    Changed,
    /// Another program has the file open for writing.
    #[error("another program is still writing the file; mark it when the recording has ended")]
    BeingWritten,
    /// Saving would destroy something that runlane cannot read.
    #[error("{0}")]
    WouldHarm(String),
}

/// An edit of a trace's marks. A save applies it to the marks that the file has at that moment.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    /// Adds a mark. A mark without an id gets the next free id.
    Add(Mark),
    /// Removes a mark, unless another writer has removed it already.
    Remove(Mark),
    Clear,
}

impl Change {
    /// Applies `changes` to `marks`, and sorts `marks` by time. Fills in the ids of added marks that had none.
    pub fn apply_all(changes: &mut [Change], marks: &mut Vec<Mark>) -> Result<(), MarkError> {
        let mut ids = IdAllocator::of(marks);
        for change in changes {
            match change {
                Change::Add(mark) => {
                    let id = *mark.id.get_or_insert_with(|| ids.next_free());
                    ids.used.insert(id);
                    marks.push(mark.clone());
                }
                Change::Remove(mark) => {
                    if let Some(index) = marks.iter().position(|other| other == mark) {
                        marks.remove(index);
                        ids = IdAllocator::of(marks);
                    }
                }
                Change::Clear => {
                    marks.clear();
                    ids = IdAllocator::of(marks);
                }
            }
        }
        marks.sort();
        if marks.len() > limits::MARKS { Err(MarkError::TooMany) } else { Ok(()) }
    }
}

struct IdAllocator {
    used: BTreeSet<u32>,
    /// Every id from 1 to just below this is used. Searching from 1 for each mark of an import would be quadratic.
    search_from: u32,
}

impl IdAllocator {
    fn of(marks: &[Mark]) -> IdAllocator {
        IdAllocator { used: marks.iter().filter_map(|mark| mark.id).collect(), search_from: 1 }
    }

    fn next_free(&mut self) -> u32 {
        match self.used.last() {
            None => 1,
            Some(&highest) if highest < MAX_MARK_ID => highest + 1,
            Some(_) => {
                while self.used.contains(&self.search_from) {
                    self.search_from += 1;
                }
                self.search_from
            }
        }
    }
}

/// The id above the highest in use, or the lowest unused id if there is no room above.
pub fn next_free_id(marks: &[Mark]) -> u32 {
    IdAllocator::of(marks).next_free()
}

pub fn check_text(text: &str) -> Result<(), MarkError> {
    match text.chars().count() {
        ..=MAX_MARK_CHARS => Ok(()),
        chars => Err(MarkError::TextTooLong { chars }),
    }
}

/// Checks a new mark's text, id and times.
pub fn check(mark: &Mark, Recording { clock, span }: &Recording) -> Result<(), MarkError> {
    check_text(&mark.text)?;
    if mark.id > Some(MAX_MARK_ID) {
        return Err(MarkError::IdOutOfRange);
    }
    if mark.end.is_some_and(|end| end < mark.time) {
        return Err(MarkError::EndsBeforeStart);
    }
    if !span.contains(mark.time) || !span.contains(mark.span().to) {
        return Err(MarkError::OutsideRecording {
            start_ns: clock.since_zero(span.from),
            end_ns: clock.since_zero(span.to),
        });
    }
    Ok(())
}
