//! Problems: what went wrong while reading a trace that could be read all the same.

use serde::{Deserialize, Serialize};

/// Something that a trace lacks, or that could not be read.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Problem {
    /// What sort of problem it is.
    pub kind: ProblemKind,
    /// How many events, buffers or lines the problem concerns.
    pub count: u64,
    /// A description of the first occurrence.
    pub message: String,
}

/// The sorts of [`Problem`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum ProblemKind {
    /// The recorder dropped events.
    LostEvents,
    /// The file ends early.
    Truncated,
    /// Part of the file makes no sense and was passed over.
    Damaged,
    /// Events are of a newer version, and only their known fields were read.
    UnknownVersion,
    /// Lines look like scheduler events but were not understood.
    UnparsedLines,
    /// Events lie too far from their place in time to be used.
    OutOfOrder,
    /// A CPU's switches do not follow from each other, though no loss is recorded.
    MissingSwitches,
    /// Compact context switch batches do not decode to something sensible.
    CompactMismatch,
    /// The trace's clock does not count nanoseconds.
    Clock,
    /// Marks, or what runlane stored with an exported time range, are damaged, or were written by a newer runlane.
    UnreadableBlock,
}

impl ProblemKind {
    /// Whether this problem means that events were left out, and from a time that is unknown.
    #[doc(hidden)]
    pub fn leaves_events_unread(self) -> bool {
        matches!(self, ProblemKind::Damaged | ProblemKind::UnparsedLines | ProblemKind::OutOfOrder)
    }

    /// The name used in JSON.
    pub fn name(self) -> &'static str {
        match self {
            ProblemKind::LostEvents => "lost_events",
            ProblemKind::Truncated => "truncated",
            ProblemKind::Damaged => "damaged",
            ProblemKind::UnknownVersion => "unknown_version",
            ProblemKind::UnparsedLines => "unparsed_lines",
            ProblemKind::OutOfOrder => "out_of_order",
            ProblemKind::MissingSwitches => "missing_switches",
            ProblemKind::CompactMismatch => "compact_mismatch",
            ProblemKind::Clock => "clock",
            ProblemKind::UnreadableBlock => "unreadable_block",
        }
    }
}

/// One entry for each kind of problem, so that a ruined file cannot fill memory with complaints.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Problems(Vec<Problem>);

impl Problems {
    /// Counts a problem. `message` is called only for the first problem of its kind.
    pub fn add(&mut self, kind: ProblemKind, count: u64, message: impl FnOnce() -> String) {
        match self.0.iter_mut().find(|problem| problem.kind == kind) {
            Some(problem) => problem.count = problem.count.saturating_add(count),
            None => self.0.push(Problem { kind, count, message: message() }),
        }
    }

    /// Notes that `what`, a part of the file at `offset`, is damaged.
    #[cold]
    pub fn damaged(&mut self, what: &str, offset: u64) {
        self.add(ProblemKind::Damaged, 1, || format!("{what} at byte {offset} is damaged and was left out"));
    }

    /// Notes that the file ends inside `what`, a part of it at `offset`.
    #[cold]
    pub fn truncated(&mut self, what: &str, offset: u64) {
        self.add(ProblemKind::Truncated, 1, || {
            format!("the file ends inside {what} at byte {offset}; what followed is missing, so copy it again if you can")
        });
    }

    /// Adds the counts of `others`.
    pub fn merge(&mut self, others: &Problems) {
        for other in &others.0 {
            self.add(other.kind, other.count, || other.message.clone());
        }
    }

    /// Like [`Self::merge`], but keeps the larger count of each kind. For another pass over the same file, which finds
    /// many of the same problems again.
    pub fn unite(&mut self, others: &Problems) {
        for other in &others.0 {
            let counted =
                self.0.iter().find(|problem| problem.kind == other.kind).map_or(0, |problem| problem.count);
            self.add(other.kind, other.count.saturating_sub(counted), || other.message.clone());
        }
    }

    pub fn has(&self, kind: ProblemKind) -> bool {
        self.0.iter().any(|problem| problem.kind == kind)
    }

    pub fn list(&self) -> &[Problem] {
        &self.0
    }
}
