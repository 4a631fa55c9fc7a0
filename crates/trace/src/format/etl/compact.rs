//! Compact context switch batches: a table of 16 threads, then an entry of 2, 4 or 8 bytes for each switch.
//!
//! An entry names only the thread that leaves the CPU. The layout comes from documentation and has not been checked
//! against a real batch, so each batch must be plausible as a whole before any of it is used.
//!
//! *Ticks* are times in the units of the trace's own clock. A *wait reason* is Windows' number for why a thread blocks.

use std::ops::Range;

use super::record::EtlEvent;
use crate::base::bytes::{u16_at, u32_at, u64_at};
use crate::event::Tid;

/// The size of a batch's table: the ticks that the first entry counts from, 16 tids, and their 16 base priorities.
pub const TABLE_BYTES: usize = 88;
const TIDS_OFFSET: usize = 8;
const BASE_PRIORITIES_OFFSET: usize = 72;

// An entry's form is in its lowest two bits. The fourth form is the full one, of 8 bytes.
const FORM_IDLE_SHORT: u8 = 0;
const FORM_IDLE: u8 = 1;
const FORM_LITE: u8 = 2;

/// One context switch in a batch.
#[derive(Clone)]
pub struct CompactEntry {
    pub ticks: u64,
    /// The thread that leaves the CPU.
    pub tid: Tid,
    /// A wait reason or, from the kernel's number of wait reasons upwards, that number plus a thread state. The idle
    /// thread has no code.
    pub code: Option<u8>,
    pub priority: Option<i16>,
    /// How long the incoming thread had waited, in timer ticks. Only the full form has it.
    pub incoming_wait: Option<u32>,
    /// Where the entry lies in the batch's payload.
    pub bytes: Range<usize>,
}

/// Parses the entry at `offset`. Its time is stored as the ticks since `previous_ticks`.
fn parse_entry(payload: &[u8], offset: usize, previous_ticks: u64) -> Option<CompactEntry> {
    let bits = |word: u64, lowest: u32, count: u32| word >> lowest & ((1 << count) - 1);
    // The idle thread's entries have only a time. The other forms add to that.
    let time_only = |size: usize, delta: u64| {
        Some(CompactEntry {
            ticks: previous_ticks.checked_add(delta)?,
            tid: Tid::IDLE,
            code: None,
            priority: None,
            incoming_wait: None,
            bytes: offset..offset + size,
        })
    };
    let tid = |slot: u64| u32_at(payload, TIDS_OFFSET + 4 * slot as usize).filter(|&tid| tid != 0).map(Tid);
    // Above the two bits of its form, an idle entry has only the ticks since the previous entry. The other forms have
    // these fields, from the lowest bit up, with their widths in bits. Lite: slot in the table (4), priority above the
    // base (3), code (6), ticks (17). Full: ticks (30), slot (4), code (6), priority (5), incoming wait (17).
    match payload.get(offset)? & 3 {
        FORM_IDLE_SHORT => time_only(2, u64::from(u16_at(payload, offset)?) >> 2),
        FORM_IDLE => time_only(4, u64::from(u32_at(payload, offset)?) >> 2),
        FORM_LITE => {
            let word = u64::from(u32_at(payload, offset)?);
            let slot = bits(word, 2, 4);
            let base_priority = payload[BASE_PRIORITIES_OFFSET + slot as usize] as i8;
            Some(CompactEntry {
                tid: tid(slot)?,
                code: Some(bits(word, 9, 6) as u8),
                priority: Some(i16::from(base_priority) + bits(word, 6, 3) as i16),
                ..time_only(4, bits(word, 15, 17))?
            })
        }
        _ => {
            let word = u64_at(payload, offset)?;
            Some(CompactEntry {
                tid: tid(bits(word, 32, 4))?,
                code: Some(bits(word, 36, 6) as u8),
                priority: Some(bits(word, 42, 5) as i16),
                incoming_wait: Some(bits(word, 47, 17) as u32),
                ..time_only(8, bits(word, 2, 30))?
            })
        }
    }
}

/// Fills `entries`, or leaves it empty and says what is wrong with the batch.
pub fn read(batch: &EtlEvent, entries: &mut Vec<CompactEntry>) -> Result<(), &'static str> {
    entries.clear();
    let result = append_entries(batch, entries);
    if result.is_err() {
        entries.clear();
    }
    result
}

fn append_entries(batch: &EtlEvent, entries: &mut Vec<CompactEntry>) -> Result<(), &'static str> {
    let payload = batch.payload;
    let mut ticks = match u64_at(payload, 0) {
        Some(ticks) if payload.len() >= TABLE_BYTES => ticks,
        _ => return Err("is shorter than its table"),
    };
    let mut offset = TABLE_BYTES;
    while offset < payload.len() {
        let entry =
            parse_entry(payload, offset, ticks).ok_or("has an entry that is cut short or names no thread")?;
        ticks = entry.ticks;
        offset = entry.bytes.end;
        entries.push(entry);
    }
    if batch.ticks().is_some_and(|written| ticks > written) {
        return Err("has entries later than the event that holds them");
    }
    Ok(())
}

/// How many wait reasons a Windows build has. This is the fallback for a trace whose thread exits do not show it.
pub fn guess_wait_reasons(build: u32) -> u8 {
    match build {
        26100.. => 43,
        22000.. => 42,
        16299.. => 40,
        9200.. => 39,
        _ => 37,
    }
}
