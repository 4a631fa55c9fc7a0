//! The track of a thread's states, which is the thread's main lane.

use runlane_trace::event::{Span, Time};

use super::{Columns, Item, LaneAddress, Placement, Track, TrackClass, TrackContext, TrackKind};

pub static KIND: TrackKind = TrackKind {
    name: "thread",
    meaning: "When the thread runs, is ready and waits.",
    class: TrackClass::State,
    is_optional: false,
    track: &ThreadTrack,
    derive: None,
};

struct ThreadTrack;

impl Track for ThreadTrack {
    fn instances(&self, _: TrackContext) -> Vec<(u32, Placement)> {
        let only_instance = 0;
        vec![(only_instance, Placement::EveryThread)]
    }

    fn extent(&self, context: TrackContext, lane: LaneAddress) -> Option<Span> {
        Some(context.timeline.lane(lane.thread()?).life())
    }

    fn item_at(&self, context: TrackContext, lane: LaneAddress, time: Time, _: Span) -> Option<Item> {
        context.timeline.lane(lane.thread()?).interval_at(time).map(Item::Interval)
    }

    fn columns<'a>(&self, context: TrackContext<'a>, lane: LaneAddress, edges: &[Time]) -> Columns<'a> {
        let thread = lane.thread().expect("the track is listed only under threads");
        Columns::States(thread, context.timeline.lane(thread).shares(edges))
    }
}
