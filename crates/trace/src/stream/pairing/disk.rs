//! Pairs the issue of each Linux block request with its completion. Only its position on the device identifies a
//! request. A *leftover* reports a completion that has no issue.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use crate::event::{ActivityEvent, DiskOperation, DiskRequest, Emit, Leftover, Tid, Time};
use crate::format::linux::NO_CPU;
use crate::format::linux::events::block::{MINOR_BITS, SECTOR_BYTES};

/// A device and a first sector. A request with no data, such as a flush, is issued at one sector and completes at
/// another, so its sector is `None`.
type Position = (u64, Option<u64>);

struct PendingRequest {
    request: DiskRequest,
    /// How many sectors have not completed yet. A request can complete in parts.
    sectors_left: u64,
}

/// The pending requests at each position, oldest first.
#[derive(Default)]
pub struct PendingRequests(FxHashMap<Position, VecDeque<PendingRequest>>);

/// The kernel's device number as its major and minor parts: `254,16`.
pub fn device_numbers(device: u64) -> String {
    format!("{},{}", device >> MINOR_BITS, device & ((1 << MINOR_BITS) - 1))
}

/// A request that has just been issued. `device` is the kernel's device number.
pub fn request(
    time: Time,
    device: u64,
    sector: u64,
    bytes: u64,
    operation: DiskOperation,
    tid: Option<Tid>,
) -> DiskRequest {
    DiskRequest {
        time,
        end: None,
        operation,
        bytes,
        offset: if bytes == 0 { 0 } else { sector.saturating_mul(SECTOR_BYTES) },
        device: device_numbers(device),
        file: None,
        tid: tid.filter(|&tid| tid != Tid::IDLE),
        cpu: None,
        until: time,
    }
}

impl PendingRequests {
    pub fn issue(&mut self, request: DiskRequest, device: u64) {
        let sectors = request.bytes / SECTOR_BYTES;
        let first_sector = (sectors > 0).then_some(request.offset / SECTOR_BYTES);
        let waiting = self.0.entry((device, first_sector)).or_default();
        // A request that the device refused is issued again, and replaces its earlier issue.
        waiting.retain(|earlier| {
            sectors == 0 || (earlier.sectors_left, earlier.request.operation) != (sectors, request.operation)
        });
        waiting.push_back(PendingRequest { request, sectors_left: sectors });
    }

    /// Handles a completion. `extent` is the device, the first sector and the number of sectors.
    pub fn complete(
        &mut self,
        time: Time,
        cpu: u32,
        extent: (u64, u64, u64),
        operation: DiskOperation,
        out: &mut impl Emit,
    ) {
        let (device, sector, sectors) = extent;
        // A write that asked for a flush completes after the flush, with no sectors, and was never issued.
        if sectors == 0 && operation == DiskOperation::Write {
            return;
        }
        let first_sector = (sectors > 0).then_some(sector);
        let Some(PendingRequest { request, sectors_left }) = self.take_oldest((device, first_sector)) else {
            out.emit_activity(ActivityEvent::Leftover(time, Leftover::UnmatchedHalf));
            return;
        };
        if sectors < sectors_left {
            // The rest of the request will complete at the sector after this part.
            let rest = PendingRequest { request, sectors_left: sectors_left - sectors };
            self.0.entry((device, Some(sector.saturating_add(sectors)))).or_default().push_back(rest);
            return;
        }
        out.emit_activity(ActivityEvent::Disk(DiskRequest {
            end: Some(time),
            until: time,
            cpu: (cpu != NO_CPU).then_some(cpu),
            ..request
        }));
    }

    fn take_oldest(&mut self, position: Position) -> Option<PendingRequest> {
        let waiting = self.0.get_mut(&position)?;
        let oldest = waiting.pop_front();
        if waiting.is_empty() {
            self.0.remove(&position);
        }
        oldest
    }

    /// Emits all pending requests without an end, as having been under way until `until`.
    pub fn give_up(&mut self, until: Time, out: &mut impl Emit) {
        let mut open: Vec<DiskRequest> =
            self.0.drain().flat_map(|(_, waiting)| waiting).map(|pending| pending.request).collect();
        open.sort_by_key(|request| (request.time, request.offset));
        for request in open {
            out.emit_activity(ActivityEvent::Disk(DiskRequest { until, ..request }));
        }
    }
}
