//! Sets of event kinds, by which consumers tell readers what to decode.

use std::ops::{BitOr, BitOrAssign};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Kinds(u16);

impl Kinds {
    pub const NONE: Kinds = Kinds(0);
    pub const SWITCHES: Kinds = Kinds(1);
    pub const WAKE_UPS: Kinds = Kinds(1 << 1);
    pub const STARTS: Kinds = Kinds(1 << 2);
    pub const EXITS: Kinds = Kinds(1 << 3);
    pub const THREAD_INFO: Kinds = Kinds(1 << 4);
    pub const PROCESSES: Kinds = Kinds(1 << 5);
    pub const MARKS: Kinds = Kinds(1 << 6);
    pub const NOTICES: Kinds = Kinds(1 << 7);
    pub const COMPACT_SWITCHES: Kinds = Kinds(1 << 8);

    /// The events that say where a recording starts and ends.
    pub const SCHEDULER: Kinds = Kinds(0xF);
    /// Those, and the ones that stand in for them in a trace that has none.
    pub const DATING: Kinds = Kinds(0x7F);
    /// All but compact entries, which also arrive as paired switches.
    pub const TIMELINE: Kinds = Kinds(0xFF);

    pub fn any_of(self, others: Kinds) -> bool {
        self.0 & others.0 != 0
    }
}

impl BitOr for Kinds {
    type Output = Kinds;
    fn bitor(self, other: Kinds) -> Kinds {
        Kinds(self.0 | other.0)
    }
}

impl BitOrAssign for Kinds {
    fn bitor_assign(&mut self, other: Kinds) {
        self.0 |= other.0;
    }
}
