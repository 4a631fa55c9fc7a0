//! Runs of records that matter only at their own times, so that a cut or a list of another time need not read them.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::Perf;
use super::record::{self, RawRecord};
use crate::base::error::Fallible;
use crate::event::{Problems, Span, Time};
use crate::os::source::Window;

/// Passing over less would cost more than reading it.
const MIN_BYTES: u64 = 4 << 10;
const MAX_BYTES: u64 = 256 << 10;

#[derive(Serialize, Deserialize)]
pub struct Run {
    pub bytes: Range<u64>,
    pub span: Span,
}

const NO_RUN: Run = Run { bytes: 0..0, span: Span { from: Time::MAX, to: Time::MIN } };

/// A deferred chain completes earlier samples, however much later it comes. The cut stores those whole.
#[inline]
pub fn is_momentary(kind: u32) -> bool {
    matches!(
        kind,
        record::SAMPLE | record::SWITCH | record::SWITCH_CPU_WIDE | record::LOST | record::DEFERRED_CHAIN
    )
}

pub struct Runs {
    done: Vec<Run>,
    growing: Run,
}

impl Runs {
    pub fn new() -> Runs {
        Runs { done: Vec::new(), growing: NO_RUN }
    }

    /// It starts a new run, unless it directly follows the last record that was added.
    #[inline(always)]
    pub fn add(&mut self, bytes: &Range<u64>, time: Time) {
        if bytes.start != self.growing.bytes.end || bytes.end - self.growing.bytes.start > MAX_BYTES {
            self.end_run();
            self.growing.bytes.start = bytes.start;
        }
        let run = &mut self.growing;
        run.bytes.end = bytes.end;
        run.span.from = run.span.from.min(time);
        run.span.to = run.span.to.max(time);
    }

    /// For the end of a round, which has no time. Without one, perf only sorts more records at once.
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

    pub fn finish(mut self) -> Vec<Run> {
        self.end_run();
        self.done
    }
}

impl Perf {
    /// All the records but the runs outside `span`, in order.
    pub(super) fn needed_bytes(&self, span: Span) -> impl Iterator<Item = Range<u64>> {
        let unneeded = self.fleeting.iter().filter(move |run| !run.span.touches(span));
        let starts = [self.record_bytes.start].into_iter().chain(unneeded.clone().map(|run| run.bytes.end));
        let ends = unneeded.map(|run| run.bytes.start).chain([self.record_bytes.end]);
        starts.zip(ends).map(|(start, end)| start..end).filter(|bytes| !bytes.is_empty())
    }

    /// Visits those records, with the bytes that each covers.
    pub(super) fn walk_needed(
        &self,
        span: Span,
        mut visit: impl FnMut(Range<u64>, &RawRecord) -> Fallible<()>,
    ) -> Fallible<()> {
        let mut window = Window::default();
        for needed in self.needed_bytes(span) {
            // The window would otherwise read far ahead.
            let records = self.records.up_to(needed.end);
            record::walk(&records, needed, &mut window, &mut Problems::default(), &mut visit)?;
        }
        Ok(())
    }
}
