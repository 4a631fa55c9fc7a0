//! Sets of event kinds, by which consumers tell readers what to decode.

use std::ops::{BitOr, BitOrAssign};

use serde::{Deserialize, Serialize};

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
    pub const NOTICES: Kinds = Kinds(1 << 7);
    pub const COMPACT_SWITCHES: Kinds = Kinds(1 << 8);
    pub const MODULES: Kinds = Kinds(1 << 9);
    pub const START_ADDRESSES: Kinds = Kinds(1 << 10);
    pub const SIGHTINGS: Kinds = Kinds(1 << 11);
    pub const SLICES: Kinds = Kinds(1 << 12);
    pub const COUNTERS: Kinds = Kinds(1 << 13);
    pub const INTERRUPTS: Kinds = Kinds(1 << 14);
    pub const DISK: Kinds = Kinds(1 << 15);
    /// Exits alone, without what the scheduler's events add to them. They end a thread's slices.
    pub const BARE_EXITS: Kinds = Kinds(1 << 16);

    pub const ACTIVITY: Kinds = Kinds::SLICES.and(Kinds::COUNTERS).and(Kinds::INTERRUPTS).and(Kinds::DISK);

    /// The events that say where a recording starts and ends.
    pub const SCHEDULER: Kinds =
        Kinds::SWITCHES.and(Kinds::WAKE_UPS).and(Kinds::STARTS).and(Kinds::EXITS).and(Kinds::SIGHTINGS);
    /// On Linux each of these depends on all that has happened to a task.
    pub const OF_TASKS: Kinds = Kinds::SCHEDULER.and(Kinds::THREAD_INFO).and(Kinds::PROCESSES);
    /// The scheduler's, and the ones that stand in for them in a trace that has none.
    pub const DATING: Kinds = Kinds::OF_TASKS.and(Kinds::MARKS);
    /// Compact entries are not among them, since they also arrive as paired switches.
    pub const TIMELINE: Kinds = Kinds::DATING.and(Kinds::NOTICES);
    /// They hold beyond their own time, so a cut keeps them from outside its range. It drops all others.
    pub const LASTING: Kinds = Kinds::THREAD_INFO
        .and(Kinds::PROCESSES)
        .and(Kinds::MARKS)
        .and(Kinds::NOTICES)
        .and(Kinds::MODULES)
        .and(Kinds::START_ADDRESSES);

    pub const fn and(self, others: Kinds) -> Kinds {
        Kinds(self.0 | others.0)
    }

    pub fn bits(self) -> u32 {
        self.0
    }

    pub fn within(self, others: Kinds) -> Kinds {
        Kinds(self.0 & others.0)
    }

    pub fn without(self, others: Kinds) -> Kinds {
        Kinds(self.0 & !others.0)
    }

    pub fn any_of(self, others: Kinds) -> bool {
        self.0 & others.0 != 0
    }
}

impl BitOr for Kinds {
    type Output = Kinds;
    fn bitor(self, other: Kinds) -> Kinds {
        self.and(other)
    }
}

impl BitOrAssign for Kinds {
    fn bitor_assign(&mut self, other: Kinds) {
        self.0 |= other.0;
    }
}
