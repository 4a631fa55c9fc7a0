//! Disk requests, and the rows in which each device's are drawn.

use std::collections::BTreeMap;

use runlane_trace::event::{DiskOperation, Span, ThreadIndex, Tid, Time};
use serde::{Deserialize, Serialize};

use super::NameId;
use crate::store::spans::Spans;

/// The most rows that a device has. A request that fits in none of them is listed, but not drawn.
const MAX_ROWS: usize = 64;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Request {
    /// From issue to completion. An incomplete request's span ends where the trace stops showing it.
    pub span: Span,
    pub is_complete: bool,
    pub operation: DiskOperation,
    pub bytes: u64,
    pub offset: u64,
    pub device: NameId,
    pub file: Option<NameId>,
    /// The tid that issued the request.
    pub tid: Option<Tid>,
    /// The timeline's thread with that tid.
    pub thread: Option<ThreadIndex>,
    /// The CPU on which the request was completed.
    pub cpu: Option<u32>,
}

#[derive(Serialize, Deserialize)]
pub struct Device {
    pub name: NameId,
    /// Rows of requests that do not overlap. Each label is an index into [`Disks::requests`].
    pub rows: Vec<Spans<u32>>,
}

#[derive(Serialize, Deserialize)]
pub struct NamedDisk {
    /// The name in `/dev`.
    pub name: NameId,
    pub mount_points: Vec<NameId>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Disks {
    /// All requests, sorted by start.
    pub requests: Vec<Request>,
    pub devices: Vec<Device>,
    /// By the numbers that requests give for a device.
    pub named: BTreeMap<NameId, NamedDisk>,
    /// The indices of the complete requests, sorted by end.
    by_end: Vec<u32>,
}

impl Disks {
    /// Sorts the requests, and puts each in the first row of its device that has room.
    pub(super) fn seal(&mut self) {
        self.requests.sort_by_key(|request| (request.span.from, request.span.to));
        self.by_end = (0..self.requests.len() as u32)
            .filter(|&index| self.requests[index as usize].is_complete)
            .collect();
        self.by_end.sort_by_key(|&index| self.requests[index as usize].span.to);
        let mut device_indices = rustc_hash::FxHashMap::default();
        for (index, request) in (0..).zip(&self.requests) {
            let device = *device_indices.entry(request.device).or_insert(self.devices.len());
            if device == self.devices.len() {
                self.devices.push(Device { name: request.device, rows: Vec::new() });
            }
            let rows = &mut self.devices[device].rows;
            let row = rows.iter().position(|row| row.has_room_from(request.span.from)).unwrap_or(rows.len());
            if row == MAX_ROWS {
                continue;
            }
            if row == rows.len() {
                rows.push(Spans::default());
            }
            rows[row].push(request.span, index);
        }
        self.devices.iter_mut().flat_map(|device| &mut device.rows).for_each(Spans::seal);
    }

    /// The indices of the requests that were complete by `time`, the latest first.
    pub fn completed_by(&self, time: Time) -> impl Iterator<Item = u32> + Clone {
        let count = self.by_end.partition_point(|&index| self.requests[index as usize].span.to <= time);
        self.by_end[..count].iter().rev().copied()
    }
}
