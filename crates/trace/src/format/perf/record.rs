//! Record headers, and walking from one record to the next.

use std::hint::cold_path;
use std::io;
use std::ops::Range;

use crate::base::bytes::{u16_at, u32_at, u64_at};
use crate::base::error::Fallible;
use crate::base::prefetch;
use crate::event::Problems;
use crate::format::linux::tracing_data;
use crate::os::source::{Source, Window};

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
pub const DEFERRED_CHAIN: u32 = 22;
/// From here on perf itself writes them, not the kernel.
pub const ATTR: u32 = 64;
pub const TRACING_DATA: u32 = 66;
pub const BUILD_ID: u32 = 67;
pub const FINISHED_ROUND: u32 = 68;
pub const ID_INDEX: u32 = 69;
pub const AUXTRACE: u32 = 71;
pub const THREAD_MAP: u32 = 73;
/// From `perf stat record`.
pub const COUNTS: u32 = 76;
pub const FEATURE: u32 = 80;
pub const COMPRESSED: u32 = 81;
pub const COMPRESSED2: u32 = 83;
/// simpleperf's own. They keep the high half of their size in `misc`.
const FIRST_OF_SIMPLEPERF: u32 = 32769;
const LAST_OF_SIMPLEPERF: u32 = 32799;
pub const SIMPLEPERF_KALLSYMS: u32 = 32769;
const SIMPLEPERF_TRACING_DATA: u32 = 32777;

/// On a switch, that the task goes out. On a COMM, that it comes from an exec. On a mapping, that it holds data.
/// On a FORK, that perf made it up.
pub const MISC_OUT_OR_EXEC: u16 = 0x2000;
pub const MISC_PREEMPTED: u16 = 0x4000;
/// Ours, on an EXIT: the task goes on, but the kernel has stopped recording it. The kernel sets no bit there.
pub const MISC_ESCAPED: u16 = 0x4000;
/// Ours, on a switch that never happened: it gives the state that a thread was found in when the recorder attached.
pub const MISC_FOUND: u16 = 0x1000;
/// The number of the first tracepoint that the recorder writes itself, far beyond the kernel's.
pub const FIRST_OWN_TRACEPOINT: u16 = 65_001;

const LONGEST: usize = u16::MAX as usize;
/// Of a tracepoint's sample.
pub const USUAL_BYTES: usize = 128;

#[derive(Clone, Copy)]
pub struct RawRecord<'a> {
    pub kind: u32,
    pub misc: u16,
    /// With its header.
    pub bytes: &'a [u8],
}

impl<'a> RawRecord<'a> {
    #[inline]
    pub fn parse(bytes: &'a [u8]) -> Option<RawRecord<'a>> {
        let header = u64_at(bytes, 0)?;
        let kind = header as u32;
        let mut size = (header >> 48) as usize;
        if kind != SAMPLE {
            cold_path();
            // Room is left for types that are yet to come.
            match kind {
                1..32 | 64..96 => {}
                FIRST_OF_SIMPLEPERF..=LAST_OF_SIMPLEPERF => size = 8,
                _ => return None,
            }
        }
        Some(RawRecord { kind, misc: (header >> 32) as u16, bytes: bytes.get(..size).filter(|_| size >= 8)? })
    }

    #[inline]
    pub fn body(&self) -> &'a [u8] {
        &self.bytes[8..]
    }

    /// Where its tracepoint descriptions start, if it is one of simpleperf's, which hold them.
    pub fn inner_descriptions_at(&self) -> Option<u64> {
        const AFTER_THEIR_LENGTH: usize = 12;
        let is_old_form = self.kind == TRACING_DATA
            && self.bytes.get(AFTER_THEIR_LENGTH..).is_some_and(|rest| rest.starts_with(tracing_data::MAGIC));
        (is_old_form || self.kind == SIMPLEPERF_TRACING_DATA).then_some(AFTER_THEIR_LENGTH as u64)
    }

    /// Some types are followed by data that `bytes` does not cover.
    #[inline]
    pub fn extent(&self) -> u64 {
        if self.kind < ATTR {
            return self.bytes.len() as u64;
        }
        cold_path();
        let blob = match self.kind {
            FIRST_OF_SIMPLEPERF.. => {
                let size = u16_at(self.bytes, 6).map(|low| u64::from(self.misc) << 16 | u64::from(low));
                size.map(|size| size.saturating_sub(8))
            }
            TRACING_DATA if self.inner_descriptions_at().is_some() => None,
            TRACING_DATA => u32_at(self.bytes, 8).map(u64::from),
            AUXTRACE => u64_at(self.bytes, 8),
            _ => None,
        };
        blob.unwrap_or(0).saturating_add(self.bytes.len() as u64)
    }
}

/// Those of a chunk.
pub fn all_in(mut bytes: &[u8]) -> impl Iterator<Item = RawRecord<'_>> {
    std::iter::from_fn(move || {
        let raw = RawRecord::parse(bytes)?;
        bytes = bytes.get(raw.extent() as usize..).unwrap_or_default();
        Some(raw)
    })
}

pub fn encode(kind: u32, body: &[u8]) -> Vec<u8> {
    [&kind.to_le_bytes()[..], &[0, 0], &(body.len() as u16 + 8).to_le_bytes(), body].concat()
}

/// The first offset in `range` from which a long chain of records follows, or one that ends with the file.
pub fn next_plausible(source: &Source, window: &mut Window, range: Range<u64>) -> io::Result<Option<u64>> {
    const CHAIN: usize = 12;
    const STEP: usize = 16 << 10;
    for start in range.clone().step_by(STEP) {
        let bytes = window.at(source, start, STEP + 2 * LONGEST)?;
        let leads_on = |&offset: &usize| {
            let mut rest = &bytes[offset..];
            for length in 0..CHAIN {
                match RawRecord::parse(rest) {
                    Some(record) => rest = &rest[record.bytes.len()..],
                    // Large records run out of window before the chain is long.
                    None => {
                        return length > 0 && rest.is_empty()
                            || length > 1 && rest.len() < LONGEST && bytes.len() > STEP + LONGEST;
                    }
                }
            }
            true
        };
        if let Some(offset) = (0..STEP.min((range.end - start) as usize).min(bytes.len())).find(leads_on) {
            return Ok(Some(start + offset as u64));
        }
    }
    Ok(None)
}

/// Where a walk stopped.
pub struct Walked {
    /// The first record at or after the end of the range.
    pub next: u64,
    /// The end of the last whole record.
    pub records_end: u64,
}

/// Visits the records that start in `range`, with the bytes that each covers. It resumes after damage.
#[inline]
pub fn walk(
    source: &Source,
    range: Range<u64>,
    window: &mut Window,
    problems: &mut Problems,
    mut visit: impl FnMut(Range<u64>, &RawRecord) -> Fallible<()>,
) -> Fallible<Walked> {
    let mut offset = range.start;
    let mut records_end = range.start;
    let end = range.end.min(source.len());
    while offset < end {
        let mut rest = window.at(source, offset, LONGEST)?;
        let first = offset;
        let is_all_that_is_left = rest.len() < LONGEST;
        while offset < end
            && let Some(record) = RawRecord::parse(rest)
        {
            prefetch::after(rest, USUAL_BYTES);
            let extent = record.extent();
            rest = match rest.get(extent as usize..) {
                Some(rest) => rest,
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
    Ok(Walked { next: offset, records_end })
}
