//! Which thread had a tid at a time, for asking about many.

use runlane_trace::event::{ThreadIndex, Tid, Time};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::Timeline;

/// For each tid, each thread that had it and from when, in order.
#[derive(Serialize, Deserialize)]
pub struct TidIndex(FxHashMap<Tid, SmallVec<[(Time, ThreadIndex); 1]>>);

impl TidIndex {
    pub fn new(timeline: &Timeline) -> TidIndex {
        let mut holders: FxHashMap<Tid, SmallVec<_>> = FxHashMap::default();
        for index in timeline.thread_indices() {
            let thread = timeline.thread(index);
            let birth = timeline.lane(index).life().from;
            holders
                .entry(thread.tid)
                .or_default()
                .push((thread.former_tid.map_or(birth, |(_, exec)| exec), index));
            if let Some((former, _)) = thread.former_tid {
                holders.entry(former).or_default().push((birth, index));
            }
        }
        holders.values_mut().for_each(|holders| holders.sort_unstable());
        TidIndex(holders)
    }

    /// The last to have taken it by `time`, or else the first.
    pub fn at(&self, tid: Tid, time: Time) -> Option<ThreadIndex> {
        let holders = self.0.get(&tid)?;
        Some(holders[holders.partition_point(|&(from, _)| from <= time).saturating_sub(1)].1)
    }
}
