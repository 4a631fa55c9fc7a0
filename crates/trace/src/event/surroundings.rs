//! What a cut carries from outside its range, so that it explains a delay or a wait as its source did.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Contention, Interval, Pid, ThreadIndex, Tid, Time};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Surroundings {
    /// Threads that are named here and do not live in the range. They are numbered from [`Outsider::FIRST`].
    pub outsiders: Vec<Outsider>,
    pub lanes: BTreeMap<ThreadIndex, Beyond>,
    /// For the delays that cross an edge, by thread and start.
    pub contentions: BTreeMap<(ThreadIndex, Time), Contention>,
    /// Some of it was left out, to keep the cut small.
    pub is_partial: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outsider {
    pub tid: Tid,
    pub name: Option<String>,
    pub pid: Option<Pid>,
    pub process_name: Option<String>,
}

impl Outsider {
    /// Far above the limit on threads.
    pub const FIRST: u32 = 1 << 30;

    pub fn number(thread: ThreadIndex) -> Option<usize> {
        thread.0.checked_sub(Outsider::FIRST).map(|number| number as usize)
    }
}

/// Whole intervals of one thread, in order.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Beyond {
    /// They start before the range. Those that no chain of wake-ups passes through are left unknown.
    pub before: Vec<Interval>,
    /// From the one at the end of the range to the next run.
    pub after: Vec<Interval>,
}
