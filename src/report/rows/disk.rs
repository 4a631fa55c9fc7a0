//! The rows of `runlane disk`: one for each disk request.

use runlane_model::activity::{Activity, Holder, Request};
use runlane_model::timeline::Timeline;

use crate::report::activity;
use crate::report::table::Kind::{Bytes, Duration, Instant, Text};
use crate::report::table::{Column, Row};

#[derive(Clone, Copy)]
pub struct DiskRow<'a> {
    activity: &'a Activity,
    timeline: &'a Timeline,
    request: &'a Request,
}

impl<'a> DiskRow<'a> {
    /// `index` is the request's position in `activity.disks.requests`.
    pub fn new(activity: &'a Activity, timeline: &'a Timeline, index: u32) -> DiskRow<'a> {
        DiskRow { activity, timeline, request: &activity.disks.requests[index as usize] }
    }
}

impl Row for DiskRow<'_> {
    fn columns() -> Vec<Column<Self>> {
        vec![
            Column::new("at_ns", "at", Instant, |row| {
                row.timeline.clock.since_zero(row.request.span.from).into()
            }),
            Column::new("duration_ns", "length", Duration, |row| {
                if row.request.is_complete {
                    row.request.span.nanos().into()
                } else {
                    serde_json::Value::Null
                }
            }),
            Column::new("operation", "operation", Text(9), |row| row.request.operation.name().into()),
            Column::new("bytes", "size", Bytes, |row| row.request.bytes.into()),
            Column::for_programs("offset", |row| row.request.offset.into()),
            Column::for_programs("device", |row| row.activity.names.get(row.request.device).into()),
            Column::for_people("device", Text(8), |row| row.activity.disk_name(row.request.device).into()),
            Column::for_programs("tid", |row| row.request.tid.map(|tid| tid.0).into()),
            Column::for_people("issuer", Text(22), |row| {
                let issuer = Holder { tid: row.request.tid, thread: row.request.thread, ..Holder::default() };
                activity::holder(row.timeline, issuer).into()
            }),
            Column::new("file", "file", Text(40), |row| {
                row.request.file.map(|file| row.activity.names.get(file)).into()
            }),
            Column::for_programs("disk", |row| row.activity.disk_name(row.request.device).into()),
        ]
    }
}
