//! Sets of event kinds, by which consumers tell readers what to decode.
//!
//! A *cut* is a time range of a trace, exported as a trace of its own.

use std::ops::{BitOr, BitOrAssign};

use serde::{Deserialize, Serialize};

/// A bit set of kinds of event.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Kinds(u32);

impl Kinds {
    pub const NONE: Kinds = Kinds(0);
    pub const ALL: Kinds = Kinds(u32::MAX);
    pub const SWITCHES: Kinds = Kinds(1);
    pub const WAKE_UPS: Kinds = Kinds(1 << 1);
    pub const STARTS: Kinds = Kinds(1 << 2);
    pub const EXITS: Kinds = Kinds(1 << 3);
    pub const THREAD_INFO: Kinds = Kinds(1 << 4);
    pub const PROCESSES: Kinds = Kinds(1 << 5);
    pub const MARKS: Kinds = Kinds(1 << 6);
    /// Losses of events, swaps of thread ids, and suspensions of the machine.
    pub const NOTICES: Kinds = Kinds(1 << 7);
    pub const COMPACT_SWITCHES: Kinds = Kinds(1 << 8);
    pub const MODULES: Kinds = Kinds(1 << 9);
    pub const START_ADDRESSES: Kinds = Kinds(1 << 10);
    /// CPU samples that show which threads exist, in a trace with no switches. See [`Sighting`](super::Sighting).
    pub const SIGHTINGS: Kinds = Kinds(1 << 11);
    pub const SLICES: Kinds = Kinds(1 << 12);
    pub const COUNTERS: Kinds = Kinds(1 << 13);
    pub const INTERRUPTS: Kinds = Kinds(1 << 14);
    pub const DISK: Kinds = Kinds(1 << 15);
    /// Thread exits alone, without what the scheduler's other events add to them. An exit ends a thread's open slices.
    pub const EXITS_ONLY: Kinds = Kinds(1 << 16);
    /// The calls that threads blocked in, their counts of calls and page faults, and their cgroups.
    pub const CALLS: Kinds = Kinds(1 << 17);

    /// What a trace holds beside its scheduling.
    pub const ACTIVITY: Kinds =
        Kinds::SLICES.union(Kinds::COUNTERS).union(Kinds::INTERRUPTS).union(Kinds::DISK).union(Kinds::CALLS);

    /// The events that say where a recording starts and ends.
    pub const SCHEDULER: Kinds = Kinds::SWITCHES
        .union(Kinds::WAKE_UPS)
        .union(Kinds::STARTS)
        .union(Kinds::EXITS)
        .union(Kinds::SIGHTINGS);
    /// The kinds that, on Linux, can be worked out only by following all of a task's earlier events.
    pub const OF_TASKS: Kinds = Kinds::SCHEDULER.union(Kinds::THREAD_INFO).union(Kinds::PROCESSES);
    /// The kinds that give a recording its start and end: the scheduler's events or, in a trace without any, marks and
    /// the events that describe threads and processes.
    pub const SPAN_SETTING: Kinds = Kinds::OF_TASKS.union(Kinds::MARKS);
    /// The kinds that a timeline is built from. Compact switches are left out, since they also arrive as plain
    /// switches.
    pub const TIMELINE: Kinds = Kinds::SPAN_SETTING.union(Kinds::NOTICES);
    /// The kinds that matter beyond their own time, so that a cut keeps them even from outside its range. Events of
    /// all other kinds are *momentary*, and a cut drops those outside its range.
    pub const LASTING: Kinds = Kinds::THREAD_INFO
        .union(Kinds::PROCESSES)
        .union(Kinds::MARKS)
        .union(Kinds::NOTICES)
        .union(Kinds::MODULES)
        .union(Kinds::START_ADDRESSES);

    /// Unlike `|`, it can be used in constants.
    pub const fn union(self, others: Kinds) -> Kinds {
        Kinds(self.0 | others.0)
    }

    pub fn bits(self) -> u32 {
        self.0
    }

    pub fn contains(self, others: Kinds) -> bool {
        self.0 & others.0 == others.0
    }

    pub fn intersection(self, others: Kinds) -> Kinds {
        Kinds(self.0 & others.0)
    }

    pub fn without(self, others: Kinds) -> Kinds {
        Kinds(self.0 & !others.0)
    }

    /// Whether the two sets share a kind.
    pub fn intersects(self, others: Kinds) -> bool {
        self.0 & others.0 != 0
    }
}

impl BitOr for Kinds {
    type Output = Kinds;
    fn bitor(self, other: Kinds) -> Kinds {
        self.union(other)
    }
}

impl BitOrAssign for Kinds {
    fn bitor_assign(&mut self, other: Kinds) {
        self.0 |= other.0;
    }
}
