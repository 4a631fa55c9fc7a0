//! The requests that Linux's block devices are working on. Nothing but its place on the device identifies one.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use crate::event::{ActivityEvent, DiskOperation, DiskRequest, Emit, Leftover, Tid, Time};
use crate::format::linux::NO_CPU;
use crate::format::linux::events::block::{MINOR_BITS, SECTOR_BYTES};

/// A flush or a command is issued at one sector and completes at another, so each counts as at none.
type Place = (u64, Option<u64>);

struct Pending {
    request: DiskRequest,
    /// A request can complete in parts.
    sectors_left: u64,
}

/// Each place's, oldest first.
#[derive(Default)]
pub struct Disk(FxHashMap<Place, VecDeque<Pending>>);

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
        device: format!("{},{}", device >> MINOR_BITS, device & ((1 << MINOR_BITS) - 1)),
        file: None,
        tid: tid.filter(|&tid| tid != Tid::IDLE),
        cpu: None,
        until: time,
    }
}

impl Disk {
    pub fn issue(&mut self, request: DiskRequest, device: u64) {
        let sectors = request.bytes / SECTOR_BYTES;
        let waiting =
            self.0.entry((device, (sectors > 0).then_some(request.offset / SECTOR_BYTES))).or_default();
        // One that the device refused is issued again.
        waiting.retain(|earlier| {
            sectors == 0 || (earlier.sectors_left, earlier.request.operation) != (sectors, request.operation)
        });
        waiting.push_back(Pending { request, sectors_left: sectors });
    }

    /// `extent` is the device, the first sector and how many there are.
    pub fn complete(
        &mut self,
        time: Time,
        cpu: u32,
        extent: (u64, u64, u64),
        operation: DiskOperation,
        out: &mut impl Emit,
    ) {
        let (device, sector, sectors) = extent;
        // The write that asked for a flush completes after it, empty, and was never issued.
        if sectors == 0 && operation == DiskOperation::Write {
            return;
        }
        let Some(Pending { request, sectors_left }) = self.take((device, (sectors > 0).then_some(sector)))
        else {
            return out.emit_activity(ActivityEvent::Leftover(time, Leftover::UnmatchedHalf));
        };
        if sectors < sectors_left {
            let rest = Pending { request, sectors_left: sectors_left - sectors };
            return self.0.entry((device, Some(sector.saturating_add(sectors)))).or_default().push_back(rest);
        }
        out.emit_activity(ActivityEvent::Disk(DiskRequest {
            end: Some(time),
            until: time,
            cpu: (cpu != NO_CPU).then_some(cpu),
            ..request
        }));
    }

    fn take(&mut self, place: Place) -> Option<Pending> {
        let waiting = self.0.get_mut(&place)?;
        let oldest = waiting.pop_front();
        if waiting.is_empty() {
            self.0.remove(&place);
        }
        oldest
    }

    /// Their ends will never be known.
    pub fn give_up(&mut self, until: Time, out: &mut impl Emit) {
        let mut open: Vec<DiskRequest> =
            self.0.drain().flat_map(|(_, waiting)| waiting).map(|pending| pending.request).collect();
        open.sort_by_key(|request| (request.time, request.offset));
        open.into_iter()
            .for_each(|request| out.emit_activity(ActivityEvent::Disk(DiskRequest { until, ..request })));
    }
}
