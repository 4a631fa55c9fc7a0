//! Finds the thread that had a tid at a given time. Unlike [`Timeline::lifetime_at`], it is quick enough to ask for
//! every event.

use runlane_trace::event::{ThreadIndex, Tid, Time};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::Timeline;

/// For each tid, the threads that had it and when each took it, in time order.
#[derive(Default, Serialize, Deserialize)]
pub struct TidIndex(FxHashMap<Tid, SmallVec<[(Time, ThreadIndex); 1]>>);

impl TidIndex {
    pub fn new(timeline: &Timeline) -> TidIndex {
        let mut holders: FxHashMap<Tid, SmallVec<_>> = FxHashMap::default();
        for index in timeline.thread_indices() {
            let thread = timeline.thread(index);
            let birth = timeline.lane(index).life().from;
            let taken = thread.former_tid.map_or(birth, |(_, exec)| exec);
            holders.entry(thread.tid).or_default().push((taken, index));
            if let Some((former, _)) = thread.former_tid {
                holders.entry(former).or_default().push((birth, index));
            }
        }
        for threads in holders.values_mut() {
            threads.sort_unstable();
        }
        TidIndex(holders)
    }

    /// The last thread to have taken `tid` by `time`, or else the first thread that ever had it.
    pub fn at(&self, tid: Tid, time: Time) -> Option<ThreadIndex> {
        let holders = self.0.get(&tid)?;
        let taken_by_then = holders.partition_point(|&(from, _)| from <= time);
        let (_, thread) = holders[taken_by_then.saturating_sub(1)];
        Some(thread)
    }
}
