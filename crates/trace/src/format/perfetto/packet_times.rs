//! Works out the time of each packet for a cut, whichever clock the packet is on.
//!
//! A *cut* is a time range of a trace, exported as a trace of its own. A *sequence* is one writer's packets.

use rustc_hash::FxHashMap;

use super::clocks::Clocks;
use super::schema::{CLOCK_BOOT, interned, legacy, packet};
use super::sequence::{Sequence, clears_state};
use crate::base::wire;
use crate::event::Time;

/// How a packet gives its time.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TimeEncoding {
    BootClock,
    OtherClock,
    /// As a delta from the sequence's last packet on this incremental clock.
    Delta {
        clock: u64,
    },
    /// Within its track event, as old traces of Chrome do.
    Legacy,
}

pub struct PacketTimes<'a> {
    clocks: &'a Clocks,
    sequences: FxHashMap<u64, Sequence>,
}

impl<'a> PacketTimes<'a> {
    pub fn new(clocks: &'a Clocks) -> PacketTimes<'a> {
        PacketTimes { clocks, sequences: FxHashMap::default() }
    }

    /// The annotation name that a sequence has interned under `id` so far.
    pub fn annotation_name(&self, sequence: u64, id: u64) -> Option<&str> {
        self.sequences.get(&sequence)?.name(interned::ANNOTATION_NAMES, id)
    }

    /// A packet's time, and how it gives it. Call it once for each packet, in file order. `None` if the packet has no
    /// time.
    pub fn next(&mut self, body: &[u8]) -> Option<(Time, TimeEncoding)> {
        let sequence =
            self.sequences.entry(wire::number(body, packet::SEQUENCE_ID).unwrap_or(0)).or_default();
        if clears_state(body) {
            sequence.clear();
        }
        sequence.learn(body, self.clocks);
        if let Some(thread) = wire::find(body, packet::THREAD_DESCRIPTOR) {
            sequence.micros = wire::number(thread.bytes, legacy::REFERENCE_MICROS).unwrap_or(0);
        }
        let time = sequence.time(body, self.clocks);
        if let Some(time) =
            wire::find(body, packet::TRACK_EVENT).and_then(|event| sequence.legacy_time(event.bytes))
        {
            return Some((time, TimeEncoding::Legacy));
        }
        // A timestamp that cannot be converted counts as `Time::MAX`, since it cannot be shown to lie in any range.
        let time = match time {
            Some(time) => time,
            None if wire::number(body, packet::TIMESTAMP).is_some() => Time::MAX,
            None => return None,
        };
        let clock = sequence.clock_of(body);
        let encoding = if clock == CLOCK_BOOT {
            TimeEncoding::BootClock
        } else if sequence.is_incremental(clock) {
            TimeEncoding::Delta { clock }
        } else {
            TimeEncoding::OtherClock
        };
        Some((time, encoding))
    }
}
