//! What a buffer holds, as the scan found it. Later passes use this to skip the buffers that they do not need.
//!
//! *Ticks* are times in the units of the trace's own clock. A *cut* is a time range of a trace, exported as a trace of
//! its own. A compact *batch* is one event that packs many context switches, each naming only the thread that leaves
//! the CPU. The *undo block* holds the recipe for restoring the file as it was before the user's marks were saved in
//! it.

use serde::{Deserialize, Serialize};

use super::header::EtlClock;
use crate::event::Time;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct BufferContents {
    /// Every event in the buffer could be read.
    pub is_intact: bool,
    /// The time of the first event, not counting runlane's marks and undo block.
    pub first_ticks: Option<u64>,
    /// The times of all events, of the entries in compact batches, and of the events that the stacks belong to.
    pub all_ticks: TickRange,
    /// The times of context switches, classic or compact.
    pub switch_ticks: TickRange,
    /// Some event matters beyond its own time, so that a cut of any range may need the buffer.
    pub has_lasting_events: bool,
    /// The buffer has marks that runlane saved.
    pub has_own_marks: bool,
    /// The buffer has part of the recipe that undoes the saving of marks.
    pub has_undo_block: bool,
    /// The buffer has stacks or CPU samples.
    pub has_stacks: bool,
    /// Some stack belongs to a switch or a wake-up.
    pub has_switch_stacks: bool,
    /// The buffer has what must be known before any stack is read: executable images, .NET methods, threads, stack
    /// keys (numbers that stand for stacks) or sampling rates.
    pub has_stack_definitions: bool,
    /// The buffer has interrupts, disk requests, power states, or providers' starts and stops.
    pub has_activity: bool,
    /// The buffer names files or drivers, or gives the layouts of providers' events.
    pub has_descriptions: bool,
}

/// The earliest and the latest of some times. The default is empty.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct TickRange {
    pub earliest: u64,
    pub latest: u64,
}

impl Default for TickRange {
    fn default() -> TickRange {
        TickRange { earliest: u64::MAX, latest: 0 }
    }
}

impl TickRange {
    #[inline]
    pub fn add(&mut self, ticks: u64) {
        self.earliest = self.earliest.min(ticks);
        self.latest = self.latest.max(ticks);
    }

    pub fn is_empty(self) -> bool {
        self.earliest > self.latest
    }

    /// Whether the range surely ends before `time`. Damaged ticks can be so high that they wrap around to the earliest
    /// time, and then the answer is false.
    pub fn ends_before(self, time: Time, clock: &EtlClock) -> bool {
        (clock.time(self.earliest)..time).contains(&clock.time(self.latest))
    }
}
