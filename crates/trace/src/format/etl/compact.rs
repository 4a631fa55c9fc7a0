//! Compact context switch batches: a table of 16 threads, then entries of 2, 4 or 8 bytes.
//!
//! No real batch has been at hand, so each is checked for sense before any of it is believed.

use std::ops::Range;

use super::record::RawEvent;
use crate::base::bytes::{u16_at, u32_at, u64_at};
use crate::event::Tid;

pub const TABLE_BYTES: usize = 88;

#[derive(Clone)]
pub struct Entry {
    pub ticks: u64,
    /// The thread that goes out.
    pub tid: Tid,
    /// A wait reason, or past those a state. The idle thread has none.
    pub code: Option<u8>,
    pub priority: Option<i16>,
    pub incoming_wait: Option<u32>,
    /// Within the payload.
    pub bytes: Range<usize>,
}

fn entry(payload: &[u8], at: usize, ticks: u64) -> Option<Entry> {
    let bits = |word: u64, low: u32, count: u32| word >> low & ((1 << count) - 1);
    let idle = |size: usize, delta: u64| {
        let ticks = ticks.checked_add(delta)?;
        Some(Entry {
            ticks,
            tid: Tid::IDLE,
            code: None,
            priority: None,
            incoming_wait: None,
            bytes: at..at + size,
        })
    };
    let tid = |slot: u64| u32_at(payload, 8 + 4 * slot as usize).filter(|&tid| tid != 0).map(Tid);
    match payload.get(at)? & 3 {
        0 => idle(2, u64::from(u16_at(payload, at)?) >> 2),
        1 => idle(4, u64::from(u32_at(payload, at)?) >> 2),
        2 => {
            let word = u64::from(u32_at(payload, at)?);
            let base_priority = payload[72 + bits(word, 2, 4) as usize] as i8;
            Some(Entry {
                tid: tid(bits(word, 2, 4))?,
                code: Some(bits(word, 9, 6) as u8),
                priority: Some(i16::from(base_priority) + bits(word, 6, 3) as i16),
                ..idle(4, bits(word, 15, 17))?
            })
        }
        _ => {
            let word = u64_at(payload, at)?;
            Some(Entry {
                tid: tid(bits(word, 32, 4))?,
                code: Some(bits(word, 36, 6) as u8),
                priority: Some(bits(word, 42, 5) as i16),
                incoming_wait: Some(bits(word, 47, 17) as u32),
                ..idle(8, bits(word, 2, 30))?
            })
        }
    }
}

/// Fills `entries`, or leaves it empty and says what is wrong with the batch.
pub fn read(batch: &RawEvent, entries: &mut Vec<Entry>) -> Result<(), &'static str> {
    entries.clear();
    read_unchecked(batch, entries).inspect_err(|_| entries.clear())
}

fn read_unchecked(batch: &RawEvent, entries: &mut Vec<Entry>) -> Result<(), &'static str> {
    let payload = batch.payload;
    let mut ticks =
        u64_at(payload, 0).filter(|_| payload.len() >= TABLE_BYTES).ok_or("is shorter than its table")?;
    let mut at = TABLE_BYTES;
    while at < payload.len() {
        let entry = entry(payload, at, ticks).ok_or("has an entry that is cut short or names no thread")?;
        ticks = entry.ticks;
        at = entry.bytes.end;
        entries.push(entry);
    }
    if batch.ticks().is_some_and(|written| ticks > written) {
        return Err("has entries later than the event that holds them");
    }
    Ok(())
}

/// How many wait reasons a Windows build has, for a trace in which no exit gives the number away.
pub fn guess_wait_reasons(build: u32) -> u8 {
    match build {
        26100.. => 43,
        22000.. => 42,
        16299.. => 40,
        9200.. => 39,
        _ => 37,
    }
}
