//! An indexed JSON trace: what every pass over the file shares.

use std::ops::Range;

use super::event::JsonEvent;
use super::threads::ThreadTable;
use crate::event::Time;
use crate::format::reader::gaps_between;
use crate::os::source::Source;

pub struct JsonTrace {
    pub source: Source,
    /// The offset just after the bracket that opens the array of events.
    pub array_start: u64,
    pub threads: ThreadTable,
    /// Added to every time. Bazel gives what came before its own start a negative time.
    pub shift_nanos: i64,
    /// The events that hold the user's marks, each with one comma, in file order.
    pub mark_events: Vec<Range<u64>>,
}

impl JsonTrace {
    pub fn time_of(&self, event: &JsonEvent) -> Option<Time> {
        Some(Time::from_wide(i128::from(event.nanos()?) + i128::from(self.shift_nanos)))
    }

    /// The parts of `whole` that do not hold marks.
    pub fn without_marks(&self, whole: Range<u64>) -> Vec<Range<u64>> {
        gaps_between(self.mark_events.iter().cloned(), whole)
    }
}
