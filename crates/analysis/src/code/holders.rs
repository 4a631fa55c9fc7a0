//! Which thread a tid stood for, and when. Stacks are stored by tid, and tids are reused.

use runlane_model::timeline::Timeline;
use runlane_trace::event::{Span, ThreadIndex, Tid, Time};
use rustc_hash::FxHashMap;

/// For each tid that several threads had: each of them, from when it took the tid, in order.
pub struct Holders(FxHashMap<Tid, Vec<(Time, ThreadIndex)>>);

/// Each tid of a thread, and when it took it.
fn takings(timeline: &Timeline, index: ThreadIndex) -> impl Iterator<Item = (Tid, Time)> + use<> {
    let thread = timeline.thread(index);
    let birth = if timeline.has_lane(index) { timeline.history(index).life().from } else { Time::MIN };
    let former = thread.former_tid.map(|(tid, _)| (tid, birth));
    former.into_iter().chain([(thread.tid, thread.former_tid.map_or(birth, |(_, exec)| exec))])
}

impl Holders {
    pub fn new(timeline: &Timeline) -> Holders {
        let mut all: Vec<(Tid, Time, ThreadIndex)> = Vec::new();
        for thread in timeline.thread_indices() {
            all.extend(takings(timeline, thread).map(|(tid, time)| (tid, time, thread)));
        }
        all.sort_unstable();
        let shared = all.chunk_by(|a, b| a.0 == b.0).filter(|holders| holders.len() > 1);
        Holders(
            shared
                .map(|holders| {
                    (holders[0].0, holders.iter().map(|&(_, time, thread)| (time, thread)).collect())
                })
                .collect(),
        )
    }

    /// A tid's holders share all of time between them, so that no sample is left over.
    pub fn tids_of(
        &self,
        timeline: &Timeline,
        thread: ThreadIndex,
    ) -> impl Iterator<Item = (Tid, Span)> + use<'_> {
        takings(timeline, thread).filter_map(move |(tid, time)| {
            let holders = self.0.get(&tid).map_or(&[][..], Vec::as_slice);
            let Ok(place) = holders.binary_search(&(time, thread)) else { return Some((tid, Span::ALL)) };
            let from = if place == 0 { Time::MIN } else { time };
            let to = holders.get(place + 1).map_or(Time::MAX, |(next, _)| next.shifted(-1));
            (from <= to).then_some((tid, Span { from, to }))
        })
    }
}
