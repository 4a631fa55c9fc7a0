//! A thread's states.

use runlane_trace::event::{Span, Time};

use super::{Columns, Item, Owner, Track, TrackKind, TrackSource};
use crate::timeline::Timeline;

pub static KIND: TrackKind = TrackKind {
    name: "thread",
    meaning: "When the thread runs, is ready and waits.",
    is_of: |owner| owner.thread().is_some(),
    source: TrackSource::Direct(&States),
};

struct States;

impl Track for States {
    fn columns(&self, timeline: &Timeline, owner: Owner, edges: &[Time]) -> Columns {
        let Owner::Thread(thread) = owner else { return Columns::Levels(Vec::new()) };
        Columns::States(thread, timeline.lane(thread).shares(edges))
    }

    fn item_at(&self, timeline: &Timeline, owner: Owner, time: Time) -> Option<Item> {
        timeline.lane(owner.thread()?).interval_at(time).map(Item::Interval)
    }

    fn extent(&self, timeline: &Timeline, owner: Owner) -> Span {
        owner.thread().map_or(timeline.span, |thread| timeline.lane(thread).life())
    }
}
