//! One look through a run of records, to divide it into chunks and find what the index needs.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::attr::{Attrs, Stamp};
use super::record::{self, RawRecord, Walked};
use crate::error::Fallible;
use crate::event::{Problems, Time};
use crate::format::bytes::u64_at;
use crate::format::linux::NO_CPU;
use crate::format::linux::tracepoint::Tracepoints;
use crate::format::reader::Chunk;
use crate::format::source::{Source, Window};

const CHUNK_BYTES: u64 = 256 << 10;
/// A step back in time starts a new chunk, unless the last is smaller than this.
const MIN_CHUNK_WEIGHT: u32 = 16;

pub struct Lost {
    pub cpu: u32,
    /// The CPU's record before it, if that lies in the same scan.
    pub after: Option<Time>,
    pub time: Time,
    pub count: u64,
}

#[derive(Default)]
pub struct Scan {
    pub chunks: Vec<Chunk>,
    pub losses: Vec<Lost>,
    pub lost_samples: u64,
    pub last_by_cpu: FxHashMap<u32, Time>,
    pub has_tracepoint_switches: bool,
    pub has_cpu_wide_switches: bool,
    pub first_task_switch: Option<Time>,
    pub first_exec: Option<Time>,
    pub has_compressed: bool,
    /// Our records, and their payloads.
    pub own: Vec<Range<u64>>,
    pub own_bytes: Vec<u8>,
    pub problems: Problems,
}

pub fn earliest(a: Option<Time>, b: Option<Time>) -> Option<Time> {
    a.into_iter().chain(b).min()
}

pub fn scan(
    source: &Source,
    range: Range<u64>,
    attrs: &Attrs,
    tracepoints: &Tracepoints,
    window: &mut Window,
) -> Fallible<(Scan, Walked)> {
    let mut scanner =
        Scanner { scan: Scan::default(), tracepoints, latest: (NO_CPU, Time::MIN), must_break: false };
    let (mut problems, mut expected) = (Problems::default(), range.start);
    let walked = record::walk(source, range, window, &mut problems, |offset, record| {
        scanner.must_break |= std::mem::replace(&mut expected, offset + record.extent()) != offset;
        match attrs.stamp(record) {
            Some(stamp) => scanner.kernel_record(offset, record, stamp),
            None => scanner.other_record(offset, record),
        }
        Ok(())
    })?;
    scanner.leave_cpu();
    scanner.scan.problems.merge(&problems);
    Ok((scanner.scan, walked))
}

struct Scanner<'a> {
    scan: Scan,
    tracepoints: &'a Tracepoints,
    /// The CPU and time of the last record. Records come in long runs of one CPU.
    latest: (u32, Time),
    /// Damage or a step back in time lies since the last chunk, so the next record starts another.
    must_break: bool,
}

impl Scanner<'_> {
    fn leave_cpu(&mut self) {
        let (cpu, time) = self.latest;
        if time > Time::MIN {
            self.scan.last_by_cpu.insert(cpu, time);
        }
    }

    #[inline(always)]
    fn kernel_record(&mut self, offset: u64, record: &RawRecord, stamp: Stamp) {
        let (cpu, time) = (stamp.cpu(), stamp.time());
        let is_used = match (record.kind, stamp.attr.tracepoint) {
            (record::SAMPLE, Some(id)) => {
                self.scan.has_tracepoint_switches =
                    self.scan.has_tracepoint_switches || self.tracepoints.is_switch(id);
                self.tracepoints.knows(id)
            }
            (record::SAMPLE, None) => false,
            _ => self.side_band(record, cpu, time),
        };
        self.must_break |= time < self.latest.1
            && self.scan.chunks.last().is_some_and(|chunk| chunk.weight >= MIN_CHUNK_WEIGHT);
        if is_used {
            let end = offset + record.extent();
            match self.scan.chunks.last_mut() {
                Some(chunk) if !self.must_break && end - chunk.bytes.start <= CHUNK_BYTES => {
                    (chunk.start, chunk.bytes.end, chunk.weight) =
                        (chunk.start.min(time), end, chunk.weight + 1);
                }
                _ => self.scan.chunks.push(Chunk { start: time, bytes: offset..end, weight: 1, detail: 0 }),
            }
            self.must_break = false;
        }
        if cpu != self.latest.0 {
            self.leave_cpu();
        }
        self.latest = (cpu, time);
    }

    #[inline(never)]
    fn side_band(&mut self, record: &RawRecord, cpu: u32, time: Time) -> bool {
        match record.kind {
            record::SWITCH => self.scan.first_task_switch = earliest(self.scan.first_task_switch, Some(time)),
            record::SWITCH_CPU_WIDE => self.scan.has_cpu_wide_switches = true,
            record::COMM if record.misc & record::MISC_OUT_OR_EXEC != 0 && time > Time::MIN => {
                self.scan.first_exec = earliest(self.scan.first_exec, Some(time));
            }
            record::LOST => {
                self.leave_cpu();
                let (after, count) =
                    (self.scan.last_by_cpu.get(&cpu).copied(), u64_at(record.body(), 8).unwrap_or(0));
                self.scan.losses.push(Lost { cpu, after, time, count });
            }
            record::LOST_SAMPLES => {
                self.scan.lost_samples =
                    self.scan.lost_samples.saturating_add(u64_at(record.body(), 0).unwrap_or(0))
            }
            _ => {}
        }
        matches!(
            record.kind,
            record::SWITCH | record::SWITCH_CPU_WIDE | record::COMM | record::FORK | record::EXIT
        )
    }

    fn other_record(&mut self, offset: u64, record: &RawRecord) {
        match record.kind {
            record::COMPRESSED | record::COMPRESSED2 => self.scan.has_compressed = true,
            record::FINISHED_ROUND if !record.body().is_empty() => {
                self.scan.own.push(offset..offset + record.extent());
                self.scan.own_bytes.extend(record.body());
            }
            ..record::ATTR => self.scan.problems.damaged("the record", offset),
            _ => {}
        }
    }
}
