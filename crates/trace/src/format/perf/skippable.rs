//! Finds the *skippable* runs of a perf.data: those whose records are all *momentary*, which means that they matter
//! only at their own time. A cut or a list of another time need not read such a run.
//!
//! A *cut* is a time range of a trace, exported as a trace of its own. A *run* is a sequence of consecutive records.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::record;
use crate::event::{Span, Time};

/// Skipping a shorter run would cost more than reading it.
const MIN_BYTES: u64 = 4 << 10;
/// A longer run is split, so that each run covers a short time.
const MAX_BYTES: u64 = 256 << 10;

#[derive(Clone, Serialize, Deserialize)]
pub struct SkippableRun {
    pub bytes: Range<u64>,
    /// From the run's earliest record to its latest.
    pub span: Span,
}

/// An empty run. Its span is inverted, so that joining any time to it gives just that time.
const NO_RUN: SkippableRun = SkippableRun { bytes: 0..0, span: Span { from: Time::MAX, to: Time::MIN } };

/// Whether a record of this type matters only at its own time.
///
/// A deferred chain completes earlier samples, however much later it comes. It counts as momentary because a cut
/// stores those samples' stacks whole.
#[inline]
pub fn is_momentary(kind: u32) -> bool {
    matches!(
        kind,
        record::SAMPLE | record::SWITCH | record::SWITCH_CPU_WIDE | record::LOST | record::DEFERRED_CHAIN
    )
}

/// Collects the runs while the records are scanned in file order.
pub struct SkippableRunFinder {
    done: Vec<SkippableRun>,
    growing: SkippableRun,
}

impl SkippableRunFinder {
    pub fn new() -> SkippableRunFinder {
        SkippableRunFinder { done: Vec::new(), growing: NO_RUN }
    }

    /// Adds a momentary record. It starts a new run unless it directly follows the last record that was added.
    #[inline(always)]
    pub fn add(&mut self, bytes: &Range<u64>, time: Time) {
        if bytes.start != self.growing.bytes.end || bytes.end - self.growing.bytes.start > MAX_BYTES {
            self.end_run();
            self.growing.bytes.start = bytes.start;
        }
        let run = &mut self.growing;
        run.bytes.end = bytes.end;
        run.span = run.span.joined(Span::new(time, time));
    }

    /// Lets the run continue over a FINISHED_ROUND record, which has no time. If a cut lacks one, perf only sorts
    /// more records at once.
    pub fn pass_over(&mut self, bytes: &Range<u64>) {
        if bytes.start == self.growing.bytes.end {
            self.growing.bytes.end = bytes.end;
        }
    }

    #[cold]
    fn end_run(&mut self) {
        let run = std::mem::replace(&mut self.growing, NO_RUN);
        if run.bytes.end - run.bytes.start >= MIN_BYTES {
            self.done.push(run);
        }
    }

    pub fn finish(mut self) -> Vec<SkippableRun> {
        self.end_run();
        self.done
    }
}
