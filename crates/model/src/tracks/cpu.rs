//! The track of the threads that run on a CPU, which is the CPU's main lane.

use runlane_trace::event::{Span, Time};

use super::{Columns, Item, LaneAddress, Placement, Track, TrackClass, TrackContext, TrackKind};

pub static KIND: TrackKind = TrackKind {
    name: "CPU",
    meaning: "Which thread has the CPU.",
    class: TrackClass::State,
    is_optional: false,
    track: &CpuTrack,
    derive: None,
};

struct CpuTrack;

impl Track for CpuTrack {
    fn instances(&self, _: TrackContext) -> Vec<(u32, Placement)> {
        let only_instance = 0;
        vec![(only_instance, Placement::EveryCpu)]
    }

    fn extent(&self, context: TrackContext, _: LaneAddress) -> Option<Span> {
        Some(context.timeline.span)
    }

    fn item_at(&self, context: TrackContext, lane: LaneAddress, time: Time, _: Span) -> Option<Item> {
        context.timeline.cpu(lane.cpu()?).cpu_slice_at(time).map(Item::CpuSlice)
    }

    fn columns<'a>(&self, context: TrackContext<'a>, lane: LaneAddress, edges: &[Time]) -> Columns<'a> {
        let cpu = lane.cpu().expect("the track is listed only under CPUs");
        Columns::Occupants(context.timeline.cpu(cpu).shares(edges))
    }
}
