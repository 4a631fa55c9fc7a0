//! Who has a CPU.

use runlane_trace::event::Time;

use super::{Columns, Item, Owner, Track, TrackKind, TrackSource};
use crate::timeline::Timeline;

pub static KIND: TrackKind = TrackKind {
    name: "CPU",
    meaning: "Which thread has the CPU.",
    is_of: |owner| owner.cpu().is_some(),
    source: TrackSource::Direct(&Occupants),
};

struct Occupants;

impl Track for Occupants {
    fn columns(&self, timeline: &Timeline, owner: Owner, edges: &[Time]) -> Columns {
        Columns::Occupants(owner.cpu().map(|cpu| timeline.cpu(cpu).shares(edges)).unwrap_or_default())
    }

    fn item_at(&self, timeline: &Timeline, owner: Owner, time: Time) -> Option<Item> {
        timeline.cpu(owner.cpu()?).cpu_slice_at(time).map(Item::CpuSlice)
    }
}
