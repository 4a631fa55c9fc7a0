//! The types and headers of a perf.data's records, and walking from one record to the next.
//!
//! A record starts with a 32-bit type, 16 bits of flags called `misc`, and a 16-bit size.

use std::hint::cold_path;
use std::io;
use std::ops::Range;

use crate::base::bytes::{u16_at, u32_at, u64_at};
use crate::base::error::Fallible;
use crate::event::Problems;
use crate::format::linux::tracing_data;
use crate::os::source::{Source, Window};

// The `PERF_RECORD_*` types.
pub const MMAP: u32 = 1;
pub const LOST: u32 = 2;
pub const COMM: u32 = 3;
pub const EXIT: u32 = 4;
pub const THROTTLE: u32 = 5;
pub const FORK: u32 = 7;
pub const SAMPLE: u32 = 9;
pub const MMAP2: u32 = 10;
pub const LOST_SAMPLES: u32 = 13;
pub const SWITCH: u32 = 14;
pub const SWITCH_CPU_WIDE: u32 = 15;
pub const KERNEL_SYMBOL: u32 = 17;
pub const CGROUP: u32 = 19;
/// The user part of earlier samples' call chains, written when the thread returns to user space.
pub const DEFERRED_CHAIN: u32 = 22;
/// The first of the types that perf itself writes, and not the kernel.
pub const ATTR: u32 = 64;
pub const TRACING_DATA: u32 = 66;
pub const BUILD_ID: u32 = 67;
pub const FINISHED_ROUND: u32 = 68;
pub const ID_INDEX: u32 = 69;
pub const AUXTRACE: u32 = 71;
pub const THREAD_MAP: u32 = 73;
/// Counter values from `perf stat record`.
pub const COUNTS: u32 = 76;
pub const FEATURE: u32 = 80;
pub const COMPRESSED: u32 = 81;
pub const COMPRESSED2: u32 = 83;
/// The first of simpleperf's own types. Their records keep the high half of their size in `misc`.
const FIRST_OF_SIMPLEPERF: u32 = 32769;
const LAST_OF_SIMPLEPERF: u32 = 32799;
pub const SIMPLEPERF_KALLSYMS: u32 = 32769;
const SIMPLEPERF_TRACING_DATA: u32 = 32777;

/// A `misc` bit with several meanings. On a switch, the task leaves its CPU. On a COMM, the name comes from an exec.
/// On a mapping, it holds data and not code. On a FORK, perf made the record up.
pub const MISC_OUT_OR_EXEC: u16 = 0x2000;
/// On a switch out: the task is still runnable.
pub const MISC_PREEMPTED: u16 = 0x4000;
/// Set by runlane's recorder on an EXIT: the task lives on, but the kernel has stopped recording it. The kernel does
/// not use this bit on an EXIT.
pub const MISC_ESCAPED: u16 = 0x4000;
/// Set by runlane's recorder on a switch that never happened, which gives the state that a thread was found in when
/// the recorder attached.
pub const MISC_FOUND: u16 = 0x1000;
/// The id of the first tracepoint that runlane's recorder writes itself, far beyond the kernel's ids.
pub const FIRST_OWN_TRACEPOINT: u16 = 65_001;

/// The recorder's tracepoints that the pass over stacks reads, counted from [`FIRST_OWN_TRACEPOINT`].
pub mod own_tracepoint {
    pub const WAIT: u16 = 3;
    pub const FRAME: u16 = 7;
    pub const NOTE: u16 = 8;
    pub const SAMPLE: u16 = 9;
    pub const GOROUTINES: u16 = 10;
}

const HEADER_BYTES: usize = 8;
/// The offset of the size within a record's header.
pub(super) const SIZE_AT: usize = 6;
const MAX_RECORD_BYTES: usize = u16::MAX as usize;

#[derive(Clone, Copy)]
pub struct RawRecord<'a> {
    /// The record's type.
    pub kind: u32,
    pub misc: u16,
    /// The whole record, header included.
    pub bytes: &'a [u8],
}

impl<'a> RawRecord<'a> {
    /// Parses the record at the start of `bytes`. `None` if it is cut short, or if its type or size is implausible.
    #[inline]
    pub fn parse(bytes: &'a [u8]) -> Option<RawRecord<'a>> {
        let header = u64_at(bytes, 0)?;
        let kind = header as u32;
        let mut size = (header >> 48) as usize;
        if kind != SAMPLE {
            cold_path();
            // The ranges leave room for future types. A simpleperf record can exceed 64 KB, so `bytes` has only its
            // header.
            match kind {
                // The kernel's types start at 1, and perf's own at 64.
                1..32 | 64..96 => {}
                FIRST_OF_SIMPLEPERF..=LAST_OF_SIMPLEPERF => size = HEADER_BYTES,
                _ => return None,
            }
        }
        let bytes = bytes.get(..size)?;
        if size < HEADER_BYTES {
            return None;
        }
        Some(RawRecord { kind, misc: (header >> 32) as u16, bytes })
    }

    #[inline]
    pub fn body(&self) -> &'a [u8] {
        &self.bytes[HEADER_BYTES..]
    }

    /// If this is simpleperf's record of tracepoint descriptions, their offset within it.
    pub fn inner_descriptions_at(&self) -> Option<u64> {
        const AFTER_HEADER_AND_LENGTH: usize = 12;
        let is_old_form = self.kind == TRACING_DATA
            && self
                .bytes
                .get(AFTER_HEADER_AND_LENGTH..)
                .is_some_and(|rest| rest.starts_with(tracing_data::MAGIC));
        let holds_descriptions = is_old_form || self.kind == SIMPLEPERF_TRACING_DATA;
        if holds_descriptions { Some(AFTER_HEADER_AND_LENGTH as u64) } else { None }
    }

    /// The distance to the next record. Some types are followed by data that `bytes` does not cover.
    #[inline]
    pub fn extent(&self) -> u64 {
        if self.kind < ATTR {
            return self.bytes.len() as u64;
        }
        cold_path();
        let trailing_bytes = match self.kind {
            FIRST_OF_SIMPLEPERF.. => {
                let size = u16_at(self.bytes, SIZE_AT).map(|low| u64::from(self.misc) << 16 | u64::from(low));
                size.map(|size| size.saturating_sub(HEADER_BYTES as u64))
            }
            // simpleperf's old form has the descriptions within the record, so nothing follows it.
            TRACING_DATA if self.inner_descriptions_at().is_some() => None,
            TRACING_DATA => u32_at(self.bytes, HEADER_BYTES).map(u64::from),
            AUXTRACE => u64_at(self.bytes, HEADER_BYTES),
            _ => None,
        };
        trailing_bytes.unwrap_or(0).saturating_add(self.bytes.len() as u64)
    }
}

/// The records in `bytes`, up to the first that does not parse.
pub fn all_in(mut bytes: &[u8]) -> impl Iterator<Item = RawRecord<'_>> {
    std::iter::from_fn(move || {
        let raw = RawRecord::parse(bytes)?;
        bytes = bytes.get(raw.extent() as usize..).unwrap_or_default();
        Some(raw)
    })
}

/// Makes a record with no `misc` flags.
pub fn encode(kind: u32, body: &[u8]) -> Vec<u8> {
    [&kind.to_le_bytes()[..], &[0, 0], &(body.len() as u16 + HEADER_BYTES as u16).to_le_bytes(), body]
        .concat()
}

/// Guesses where a record starts: the first offset in `range` from which a long chain of records parses, or a chain
/// that ends exactly with the file.
pub fn next_plausible(source: &Source, window: &mut Window, range: Range<u64>) -> io::Result<Option<u64>> {
    const CHAIN_RECORDS: usize = 12;
    const STEP_BYTES: usize = 16 << 10;
    for start in range.clone().step_by(STEP_BYTES) {
        let bytes = window.at(source, start, STEP_BYTES + 2 * MAX_RECORD_BYTES)?;
        let starts_a_chain = |&offset: &usize| {
            let mut rest = &bytes[offset..];
            for length in 0..CHAIN_RECORDS {
                match RawRecord::parse(rest) {
                    Some(record) => rest = &rest[record.bytes.len()..],
                    None => {
                        let ends_exactly = length > 0 && rest.is_empty();
                        // Large records run out of window before the chain is long.
                        let ran_out_of_window = length > 1
                            && rest.len() < MAX_RECORD_BYTES
                            && bytes.len() > STEP_BYTES + MAX_RECORD_BYTES;
                        return ends_exactly || ran_out_of_window;
                    }
                }
            }
            true
        };
        if let Some(offset) =
            (0..STEP_BYTES.min((range.end - start) as usize).min(bytes.len())).find(starts_a_chain)
        {
            return Ok(Some(start + offset as u64));
        }
    }
    Ok(None)
}

/// Where a walk stopped.
pub struct WalkEnd {
    /// The offset of the first record at or after the end of the range.
    pub next: u64,
    /// The end of the last whole record.
    pub records_end: u64,
}

/// Visits the records that start in `range`, with the bytes that each covers. After damage it adds a problem, and
/// resumes at the next plausible record.
#[inline]
pub fn walk(
    source: &Source,
    range: Range<u64>,
    window: &mut Window,
    problems: &mut Problems,
    mut visit: impl FnMut(Range<u64>, &RawRecord) -> Fallible<()>,
) -> Fallible<WalkEnd> {
    let mut offset = range.start;
    let mut records_end = range.start;
    let end = range.end.min(source.len());
    while offset < end {
        let mut rest = window.at(source, offset, MAX_RECORD_BYTES)?;
        let first = offset;
        let is_all_that_is_left = rest.len() < MAX_RECORD_BYTES;
        while offset < end
            && let Some(record) = RawRecord::parse(rest)
        {
            let extent = record.extent();
            rest = match rest.get(extent as usize..) {
                Some(rest) => rest,
                // The record's trailing data passes the end of the window, but not the end of the file.
                None if extent <= source.len() - offset => &[],
                None => break,
            };
            visit(offset..offset + extent, &record)?;
            offset += extent;
        }
        if offset > first {
            records_end = offset;
        } else {
            let resumed = next_plausible(source, window, offset + 1..source.len())?;
            match resumed {
                None if is_all_that_is_left => problems.truncated("a record", offset),
                _ => problems.damaged("a run of records", offset),
            }
            offset = resumed.unwrap_or(source.len());
        }
    }
    Ok(WalkEnd { next: offset, records_end })
}
