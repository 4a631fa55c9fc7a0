//! The tracks of disk requests. An instance is an index into the activity's devices, and requests that overlap lie in
//! different rows.
//!
//! The *activity* is what a trace holds beside scheduling: slices, counters, interrupts and disk requests.

use runlane_trace::event::{Span, Time};

use super::{
    BoxLabel, Columns, Item, LaneAddress, Placement, Seek, Track, TrackClass, TrackContext, TrackId,
    TrackKind, TrackLabel, span_row,
};
use crate::activity::{Activity, Holder, Spans};

pub static KIND: TrackKind = TrackKind {
    name: "disk",
    meaning: "The requests that a disk is working on.",
    class: TrackClass::Events { item_name: "request", has_rows: true },
    is_optional: false,
    track: &DiskTrack,
    derive: None,
};

/// The lane that shows the request with this index. For a request that is in no row, it is the device's first row.
pub fn lane_of(activity: &Activity, request: u32) -> Option<LaneAddress> {
    let disks = &activity.disks;
    let wanted = &disks.requests[request as usize];
    let device = disks.devices.iter().position(|device| device.name == wanted.device)?;
    let has_request =
        |row: &Spans<u32>| row.iter(row.touching(wanted.span)).any(|(_, index)| index == request);
    let row = disks.devices[device].rows.iter().position(has_request).unwrap_or(0);
    Some(Placement::TopLevel.address(TrackId::of(&KIND), device as u32).with_row(row as u32))
}

/// Each label in the row is an index into the activity's requests.
fn row_of(activity: &Activity, lane: LaneAddress) -> &Spans<u32> {
    &activity.disks.devices[lane.instance as usize].rows[lane.row as usize]
}

struct DiskTrack;

impl Track for DiskTrack {
    fn instances(&self, context: TrackContext) -> Vec<(u32, Placement)> {
        let Some(activity) = context.activity else { return Vec::new() };
        (0..activity.disks.devices.len() as u32).map(|device| (device, Placement::TopLevel)).collect()
    }

    fn row_count(&self, context: TrackContext, lane: LaneAddress) -> u32 {
        context
            .activity
            .map_or(0, |activity| activity.disks.devices[lane.instance as usize].rows.len() as u32)
    }

    fn label<'a>(&self, context: TrackContext<'a>, lane: LaneAddress) -> Option<TrackLabel<'a>> {
        let activity = context.activity?;
        let device = activity.disk_name(activity.disks.devices[lane.instance as usize].name);
        let name = if device.starts_with("disk") { device.into() } else { format!("disk {device}").into() };
        Some(TrackLabel { name, holder: Holder::default() })
    }

    fn extent(&self, context: TrackContext, lane: LaneAddress) -> Option<Span> {
        row_of(context.activity?, lane).extent()
    }

    fn item_at(&self, context: TrackContext, lane: LaneAddress, time: Time, near: Span) -> Option<Item> {
        let row = row_of(context.activity?, lane);
        let (span, request) = row.get(span_row::index_at(row, time, near)?);
        Some(Item::DiskRequest { request, span })
    }

    fn neighbour(&self, context: TrackContext, lane: LaneAddress, seek: Seek) -> Option<Time> {
        span_row::neighbour(row_of(context.activity?, lane), seek)
    }

    fn columns<'a>(&self, context: TrackContext<'a>, lane: LaneAddress, edges: &[Time]) -> Columns<'a> {
        let Some(activity) = context.activity else { return Columns::Pending };
        let row = row_of(activity, lane);
        let label_of = move |index: usize| {
            let request = &activity.disks.requests[row.label(index) as usize];
            BoxLabel::Request { request, file: request.file.map(|file| activity.names.get(file)) }
        };
        Columns::Boxes(span_row::columns(row, edges), Box::new(label_of))
    }
}
