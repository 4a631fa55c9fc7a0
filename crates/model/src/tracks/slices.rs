//! The tracks of slices: named spans of work on a thread, or asynchronous ones of a process. Nested slices lie in
//! deeper rows. An instance is an index into [`Activity::tracks`].
//!
//! The *activity* is what a trace holds beside scheduling: slices, counters, interrupts and disk requests.

use runlane_trace::event::{SliceKind, Span, Time};

use super::{
    BoxLabel, Columns, Item, LaneAddress, Owner, Placement, Seek, Track, TrackClass, TrackContext, TrackId,
    TrackKind, TrackLabel, span_row,
};
use crate::activity::{Activity, Holder, SliceId, SliceLabel, Spans};

pub static KIND: TrackKind = TrackKind {
    name: "slices",
    meaning: "The spans of work that the program recorded.",
    class: TrackClass::Events { item_name: "slice", has_rows: true },
    is_optional: false,
    track: &SlicesTrack,
    derive: None,
};

/// The lane that shows a slice.
pub fn lane_of(activity: &Activity, id: SliceId) -> LaneAddress {
    let holder = activity.tracks[id.track as usize].holder;
    placement(holder).address(TrackId::of(&KIND), id.track).with_row(id.row)
}

/// The index into [`Activity::tracks`] of what a lane shows, if it shows slices.
pub fn track_shown_in(lane: LaneAddress) -> Option<u32> {
    (lane.track == TrackId::of(&KIND)).then_some(lane.instance)
}

fn placement(holder: Holder) -> Placement {
    match holder.thread {
        Some(thread) => Placement::Under(Owner::Thread(thread)),
        None => Placement::Process(holder.process),
    }
}

fn row_of(activity: &Activity, lane: LaneAddress) -> &Spans<SliceLabel> {
    &activity.tracks[lane.instance as usize].rows[lane.row as usize].spans
}

struct SlicesTrack;

impl Track for SlicesTrack {
    fn instances(&self, context: TrackContext) -> Vec<(u32, Placement)> {
        let Some(activity) = context.activity else { return Vec::new() };
        (0..).zip(&activity.tracks).map(|(index, track)| (index, placement(track.holder))).collect()
    }

    fn row_count(&self, context: TrackContext, lane: LaneAddress) -> u32 {
        context.activity.map_or(0, |activity| activity.tracks[lane.instance as usize].rows.len() as u32)
    }

    fn label<'a>(&self, context: TrackContext<'a>, lane: LaneAddress) -> Option<TrackLabel<'a>> {
        let activity = context.activity?;
        let track = &activity.tracks[lane.instance as usize];
        let name = match track.name {
            Some(name) => activity.names.get(name),
            None if track.holder.tid.is_some() => "slices",
            None => "async slices",
        };
        Some(TrackLabel { name: name.into(), holder: track.holder })
    }

    fn extent(&self, context: TrackContext, lane: LaneAddress) -> Option<Span> {
        row_of(context.activity?, lane).extent()
    }

    fn item_at(&self, context: TrackContext, lane: LaneAddress, time: Time, near: Span) -> Option<Item> {
        let row = row_of(context.activity?, lane);
        let index = span_row::index_at(row, time, near)?;
        let id = SliceId { track: lane.instance, row: lane.row, at: index as u32 };
        let (span, _) = row.get(index);
        Some(Item::Slice { id, span })
    }

    fn neighbour(&self, context: TrackContext, lane: LaneAddress, seek: Seek) -> Option<Time> {
        span_row::neighbour(row_of(context.activity?, lane), seek)
    }

    fn columns<'a>(&self, context: TrackContext<'a>, lane: LaneAddress, edges: &[Time]) -> Columns<'a> {
        let Some(activity) = context.activity else { return Columns::Pending };
        let row = row_of(activity, lane);
        let label_of = move |index: usize| {
            let label = row.label(index);
            let name = activity.names.get(label.name);
            let is_missed = activity
                .frames
                .missed_by(SliceId { track: lane.instance, row: lane.row, at: index as u32 })
                .is_some();
            if is_missed || label.kind == SliceKind::Frame && label.is_ended {
                BoxLabel::Frame { name, is_missed }
            } else {
                BoxLabel::Named { name, is_ended: label.is_ended }
            }
        };
        let mut columns = span_row::columns(row, edges);
        // A missed frame shows however many other slices share its column.
        let has_missed = activity.frames.missed_in(lane.instance, lane.row, 0).next().is_some();
        for (column, cell) in columns.iter_mut().zip(edges.windows(2)) {
            let Some(last) = column.last.filter(|_| has_missed) else { continue };
            let first = row.touching(Span::new(cell[0] + 1, cell[1])).start;
            let missed =
                activity.frames.missed_in(lane.instance, lane.row, first as u32).next().map(|at| at as usize);
            if let Some(missed) = missed.filter(|&missed| missed <= last && column.dominant.is_none()) {
                column.last = Some(missed);
            }
        }
        Columns::Boxes(columns, Box::new(label_of))
    }
}
