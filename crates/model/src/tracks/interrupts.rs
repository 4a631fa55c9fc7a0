//! The track of each CPU's outermost interrupts. An instance is the number of a CPU.
//!
//! The *activity* is what a trace holds beside scheduling: slices, counters, interrupts and disk requests.

use runlane_trace::event::{Span, Time};

use super::{
    Columns, Item, LaneAddress, Placement, Seek, Track, TrackClass, TrackContext, TrackId, TrackKind,
    TrackLabel, span_row,
};
use crate::activity::{Activity, Holder, Spans};
use crate::timeline::Timeline;

pub static KIND: TrackKind = TrackKind {
    name: "interrupts",
    meaning: "The time that interrupts take from the CPU.",
    class: TrackClass::Events { item_name: "interrupt", has_rows: false },
    is_optional: true,
    track: &InterruptsTrack,
    derive: None,
};

/// The lane that shows a CPU's interrupts.
pub fn lane_of(timeline: &Timeline, cpu: u32) -> LaneAddress {
    placement(timeline, cpu).address(TrackId::of(&KIND), cpu)
}

fn placement(timeline: &Timeline, cpu: u32) -> Placement {
    let process = None;
    Placement::cpu_or_process(timeline, Some(cpu), process)
}

/// Each label in the row is an index into the activity's sources of interrupts.
fn row_of(activity: &Activity, lane: LaneAddress) -> Option<&Spans<u16>> {
    Some(&activity.interrupts.cpus.get(lane.instance as usize)?.outer)
}

struct InterruptsTrack;

impl Track for InterruptsTrack {
    fn instances(&self, context: TrackContext) -> Vec<(u32, Placement)> {
        let Some(activity) = context.activity else { return Vec::new() };
        (0..)
            .zip(&activity.interrupts.cpus)
            .filter(|(_, interrupts)| !interrupts.outer.is_empty())
            .map(|(cpu, _)| (cpu, placement(context.timeline, cpu)))
            .collect()
    }

    fn label<'a>(&self, _: TrackContext<'a>, lane: LaneAddress) -> Option<TrackLabel<'a>> {
        let holder = Holder { cpu: Some(lane.instance), ..Holder::default() };
        Some(TrackLabel { name: KIND.name.into(), holder })
    }

    fn extent(&self, context: TrackContext, lane: LaneAddress) -> Option<Span> {
        row_of(context.activity?, lane)?.extent()
    }

    fn item_at(&self, context: TrackContext, lane: LaneAddress, time: Time, near: Span) -> Option<Item> {
        let row = row_of(context.activity?, lane)?;
        let (span, _) = row.get(span_row::index_at(row, time, near)?);
        Some(Item::Interrupt { cpu: lane.instance, span })
    }

    fn neighbour(&self, context: TrackContext, lane: LaneAddress, seek: Seek) -> Option<Time> {
        span_row::neighbour(row_of(context.activity?, lane)?, seek)
    }

    fn columns<'a>(&self, context: TrackContext<'a>, lane: LaneAddress, edges: &[Time]) -> Columns<'a> {
        let Some(activity) = context.activity else { return Columns::Pending };
        let row = &activity.interrupts.cpus[lane.instance as usize].outer;
        let name_of = move |index: usize| {
            let source = activity.interrupts.sources[usize::from(row.label(index))];
            activity.names.get(source.name)
        };
        Columns::Bars(span_row::columns(row, edges), Box::new(name_of))
    }
}
