//! Disk requests, and the rows in which each device's are drawn.

use runlane_trace::event::{DiskOperation, Span, ThreadIndex, Tid, Time};
use serde::{Deserialize, Serialize};

use super::NameId;
use crate::store::spans::Spans;

/// A request that overlaps more is listed, but not drawn.
const MAX_ROWS: usize = 64;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Request {
    /// For one that is not complete, as far as the trace shows it.
    pub span: Span,
    pub is_complete: bool,
    pub operation: DiskOperation,
    pub bytes: u64,
    pub offset: u64,
    pub device: NameId,
    pub file: Option<NameId>,
    pub tid: Option<Tid>,
    pub thread: Option<ThreadIndex>,
    /// Where it was completed.
    pub cpu: Option<u32>,
}

#[derive(Serialize, Deserialize)]
pub struct Device {
    pub name: NameId,
    /// Each label is a place among the requests.
    pub rows: Vec<Spans<u32>>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Disks {
    /// In the order of their starts.
    pub requests: Vec<Request>,
    pub devices: Vec<Device>,
    /// The places of the complete ones, in the order of their ends.
    by_end: Vec<u32>,
}

impl Disks {
    pub(super) fn seal(&mut self) {
        self.requests.sort_by_key(|request| (request.span.from, request.span.to));
        self.by_end =
            (0..self.requests.len() as u32).filter(|&at| self.requests[at as usize].is_complete).collect();
        self.by_end.sort_by_key(|&at| self.requests[at as usize].span.to);
        let mut places = rustc_hash::FxHashMap::default();
        for (at, request) in (0..).zip(&self.requests) {
            let place = *places.entry(request.device).or_insert(self.devices.len());
            self.devices.extend(
                (place == self.devices.len()).then(|| Device { name: request.device, rows: Vec::new() }),
            );
            let rows = &mut self.devices[place].rows;
            let row = rows.iter().position(|row| row.has_room_from(request.span.from)).unwrap_or(rows.len());
            rows.extend((row == rows.len() && row < MAX_ROWS).then(Spans::default));
            rows.get_mut(row).into_iter().for_each(|row| row.push(request.span, at));
        }
        self.devices.iter_mut().flat_map(|device| &mut device.rows).for_each(Spans::seal);
    }

    /// The places of those that were complete by `time`, the latest first.
    pub fn completed_by(&self, time: Time) -> impl Iterator<Item = u32> {
        self.by_end[..self.by_end.partition_point(|&at| self.requests[at as usize].span.to <= time)]
            .iter()
            .rev()
            .copied()
    }
}
