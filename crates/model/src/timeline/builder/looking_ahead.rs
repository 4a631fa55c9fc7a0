//! Prefetches the state that coming events will need. With thousands of threads, that state is rarely in the CPU's
//! cache.
//!
//! Only threads that are woken or enter a CPU are prefetched. One that leaves a CPU was written to recently.

use runlane_trace::base::prefetch;
use runlane_trace::event::{Event, ThreadIndex};

use super::Builder;
use crate::timeline::lane_store::LaneStore;
use crate::timeline::model::Timeline;

/// How far ahead each prefetch goes. Applying this many events takes about as long as one read from memory.
const EVENTS_PER_FETCH: usize = 4;

impl Builder<'_> {
    /// Prefetches in two stages: a thread's state and lane, and later the row buffer that the lane points to. `coming`
    /// starts with the current event.
    #[inline(always)]
    pub(super) fn prefetch_for(&self, timeline: &Timeline, coming: &[Event]) {
        if let Some(thread) = self.woken_or_entering(coming.get(2 * EVENTS_PER_FETCH)) {
            prefetch::all_of(&self.live[thread.at()]);
            prefetch::start_of(&timeline.lanes[thread.at()], LaneStore::PUSHED_BYTES);
        }
        let switch = coming.get(EVENTS_PER_FETCH).filter(|event| matches!(event, Event::Switch(_)));
        if let Some(thread) = self.woken_or_entering(switch) {
            timeline.lanes[thread.at()].rows.prefetch_next_row();
        }
    }

    #[inline(always)]
    fn woken_or_entering(&self, event: Option<&Event>) -> Option<ThreadIndex> {
        match event? {
            Event::Switch(switch) => self.thread_with_tid(switch.incoming?),
            Event::WakeUp(wake_up) => self.thread_with_tid(wake_up.tid),
            _ => None,
        }
    }
}
