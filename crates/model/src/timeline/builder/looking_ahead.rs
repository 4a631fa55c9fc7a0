//! Fetching what coming events will need. A thread that leaves was written to of late, but any may be woken or enter.

use runlane_trace::base::prefetch;
use runlane_trace::event::{Event, ThreadIndex};

use super::Builder;
use crate::timeline::lane_store::LaneStore;
use crate::timeline::model::Timeline;

/// Applying so many events takes about as long as a read from memory.
const EVENTS_PER_FETCH: usize = 4;

impl Builder<'_> {
    /// The second step reads what the first asked for.
    #[inline(always)]
    pub(super) fn look_ahead(&self, timeline: &Timeline, coming: &[Event]) {
        if let Some(thread) = self.woken_or_entering(coming.get(2 * EVENTS_PER_FETCH)) {
            prefetch::all_of(&self.live[thread.at()]);
            prefetch::start_of(&timeline.lanes[thread.at()], LaneStore::PUSHED_BYTES);
        }
        let switch = coming.get(EVENTS_PER_FETCH).filter(|event| matches!(event, Event::Switch(_)));
        if let Some(thread) = self.woken_or_entering(switch) {
            timeline.lanes[thread.at()].rows.prefetch_room();
        }
    }

    #[inline(always)]
    fn woken_or_entering(&self, event: Option<&Event>) -> Option<ThreadIndex> {
        match event? {
            Event::Switch(switch) => self.holder_of(switch.incoming?),
            Event::WakeUp(wake_up) => self.holder_of(wake_up.tid),
            _ => None,
        }
    }
}
