//! The time of each packet, for a cut, which meets them on every kind of clock.

use rustc_hash::FxHashMap;

use super::clocks::Clocks;
use super::schema::{CLOCK_BOOT, STATE_CLEARED, interned, legacy, packet};
use super::track_events::Sequence;
use crate::base::wire;
use crate::event::Time;

/// How a packet gives its time.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stamp {
    BootClock,
    OtherClock,
    /// As a step from the last packet on that clock.
    Step {
        clock: u64,
    },
    /// In its track event, as old traces of Chrome do.
    Legacy,
}

pub struct PacketTimes<'a> {
    clocks: &'a Clocks,
    sequences: FxHashMap<u64, Sequence>,
}

pub fn clears_state(body: &[u8]) -> bool {
    wire::number(body, packet::SEQUENCE_FLAGS).unwrap_or(0) & STATE_CLEARED != 0
        || wire::number(body, packet::INCREMENTAL_STATE_CLEARED) > Some(0)
}

impl<'a> PacketTimes<'a> {
    pub fn new(clocks: &'a Clocks) -> PacketTimes<'a> {
        PacketTimes { clocks, sequences: FxHashMap::default() }
    }

    /// As its sequence has interned it so far.
    pub fn annotation_name(&self, sequence: u64, id: u64) -> Option<&str> {
        self.sequences.get(&sequence)?.name(interned::ANNOTATION_NAMES, id)
    }

    /// Takes each packet once, in the file's order. `None` if it has no time.
    pub fn next(&mut self, body: &[u8]) -> Option<(Time, Stamp)> {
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
            return Some((time, Stamp::Legacy));
        }
        // What is on a clock with no snapshot cannot be shown to lie in any range.
        let time = time.or(wire::number(body, packet::TIMESTAMP).map(|_| Time::MAX))?;
        let clock = sequence.clock_of(body);
        let stamp = if clock == CLOCK_BOOT {
            Stamp::BootClock
        } else if sequence.is_incremental(clock) {
            Stamp::Step { clock }
        } else {
            Stamp::OtherClock
        };
        Some((time, stamp))
    }
}
