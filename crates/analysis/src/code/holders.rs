//! Tells in which span of time a tid stood for a given thread. Stacks are stored by tid, and tids are reused.

use runlane_model::timeline::Timeline;
use runlane_trace::event::{Span, ThreadIndex, Tid, Time};
use rustc_hash::FxHashMap;

/// For each tid that several threads had: those threads and when each took the tid, in time order.
pub struct TidHolders(FxHashMap<Tid, Vec<(Time, ThreadIndex)>>);

/// Each tid that a thread had, and when it took that tid.
fn tids_taken(timeline: &Timeline, index: ThreadIndex) -> impl Iterator<Item = (Tid, Time)> + use<> {
    let thread = timeline.thread(index);
    let birth = if timeline.has_lane(index) { timeline.history(index).life().from } else { Time::MIN };
    // An exec can change a thread's tid. `former_tid` has the old tid and the time of the exec.
    let former = thread.former_tid.map(|(tid, _)| (tid, birth));
    former.into_iter().chain([(thread.tid, thread.former_tid.map_or(birth, |(_, exec)| exec))])
}

impl TidHolders {
    pub fn new(timeline: &Timeline) -> TidHolders {
        let mut taken: Vec<(Tid, Time, ThreadIndex)> = Vec::new();
        for thread in timeline.thread_indices() {
            taken.extend(tids_taken(timeline, thread).map(|(tid, time)| (tid, time, thread)));
        }
        taken.sort_unstable();
        let mut shared = FxHashMap::default();
        for holders in
            taken.chunk_by(|(tid, ..), (next_tid, ..)| tid == next_tid).filter(|holders| holders.len() > 1)
        {
            let (tid, ..) = holders[0];
            shared.insert(tid, holders.iter().map(|&(_, time, thread)| (time, thread)).collect());
        }
        TidHolders(shared)
    }

    /// Each tid of `thread`, with the span in which the tid's stacks belong to it. A tid's holders share all of time
    /// between them, so that no sample is left over.
    pub fn tids_of(
        &self,
        timeline: &Timeline,
        thread: ThreadIndex,
    ) -> impl Iterator<Item = (Tid, Span)> + use<'_> {
        tids_taken(timeline, thread).filter_map(move |(tid, time)| {
            let holders = self.0.get(&tid).map_or(&[][..], Vec::as_slice);
            // A tid that only one thread had is not in the map, and is that thread's for all time.
            let Ok(index) = holders.binary_search(&(time, thread)) else { return Some((tid, Span::ALL)) };
            let from = if index == 0 { Time::MIN } else { time };
            let to = holders.get(index + 1).map_or(Time::MAX, |(next, _)| next.shifted(-1));
            if from <= to { Some((tid, Span { from, to })) } else { None }
        })
    }
}
