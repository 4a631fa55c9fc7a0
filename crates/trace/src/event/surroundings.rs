//! What a cut carries from outside its range, so that it explains a delay or a wait as its source did.
//!
//! A *cut* is a time range of a *source* trace, exported as a trace of its own. A *delay* is a span in which a thread
//! could run but had no CPU, and its *contention* says what ran instead.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Contention, Interval, Pid, ThreadIndex, Tid, Time};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Surroundings {
    /// The threads that are referred to here but do not live in the range. Their indices start at [`Outsider::FIRST`].
    pub outsiders: Vec<Outsider>,
    /// Each thread's intervals beyond the edges of the range.
    pub lanes: BTreeMap<ThreadIndex, OutsideIntervals>,
    /// The contention in each delay that crosses an edge of the range, by the delay's thread and start.
    pub contentions: BTreeMap<(ThreadIndex, Time), Contention>,
    /// Whether some of the surroundings were left out, to keep the cut small.
    pub is_partial: bool,
}

/// A thread that does not live in the cut's range.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outsider {
    pub tid: Tid,
    pub name: Option<String>,
    pub pid: Option<Pid>,
    pub process_name: Option<String>,
}

impl Outsider {
    /// The [`ThreadIndex`] of the first outsider, far above the limit on threads.
    pub const FIRST: u32 = 1 << 30;

    /// The position of `thread` in [`Surroundings::outsiders`], or `None` if it is no outsider.
    pub fn number(thread: ThreadIndex) -> Option<usize> {
        thread.0.checked_sub(Outsider::FIRST).map(|number| number as usize)
    }
}

/// One thread's intervals beyond the edges of a cut, unclipped and in order.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct OutsideIntervals {
    /// Intervals that start before the range. Those that no chain of wake-ups passes through have an unknown state.
    pub before: Vec<Interval>,
    /// The intervals from the one at the end of the range to the thread's next run.
    pub after: Vec<Interval>,
}
