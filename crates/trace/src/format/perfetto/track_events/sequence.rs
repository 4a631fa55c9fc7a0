//! What one sequence of packets has said so far: its interned names, its defaults and its clocks.

use rustc_hash::{FxHashMap, FxHashSet};

use super::super::clocks::{self, Clocks, SEQUENCE_CLOCKS};
use super::super::schema::{CLOCK_BOOT, NEEDS_STATE, interned, legacy, packet};
use crate::base::bytes::text_up_to;
use crate::base::limits;
use crate::base::wire::{self, fields};
use crate::event::Time;

#[derive(Clone, Copy)]
struct OwnClock {
    nanos_per_tick: u64,
    is_incremental: bool,
    /// Its reading in the snapshot, and when that was.
    first: u64,
    origin: Time,
    latest: u64,
    /// Its snapshot had a shared clock too.
    is_tied: bool,
}

#[derive(Default)]
pub struct Sequence {
    /// By table and id.
    names: FxHashMap<(u32, u64), String>,
    /// `TrackEventDefaults`.
    pub defaults: Vec<u8>,
    default_clock: Option<u64>,
    clocks: FxHashMap<u64, OwnClock>,
    /// As their first snapshots had them.
    first_clocks: FxHashMap<u64, OwnClock>,
    /// Those that a packet used before any snapshot of them.
    unknown_clocks: FxHashSet<u64>,
    /// The time of its last packet is on a clock that is tied to no other.
    pub is_untied: bool,
    /// The sums of its incremental counters, by track.
    pub sums: FxHashMap<u64, i64>,
    /// In an old trace: the track of its thread, and the time of its last event in microseconds.
    pub thread_track: Option<u64>,
    pub micros: u64,
    /// Packets were dropped, so those that depend on earlier ones cannot be read.
    pub is_broken: bool,
    /// Of its last track event.
    pub latest: Option<Time>,
    /// Those on which it has begun slices.
    pub tracks: FxHashSet<u64>,
}

impl Sequence {
    pub fn clear(&mut self) {
        *self = Sequence {
            clocks: std::mem::take(&mut self.clocks),
            first_clocks: std::mem::take(&mut self.first_clocks),
            unknown_clocks: std::mem::take(&mut self.unknown_clocks),
            tracks: std::mem::take(&mut self.tracks),
            latest: self.latest,
            ..Sequence::default()
        };
    }

    /// Whether the snapshot of a clock came after a packet that needed it.
    pub fn had_late_snapshot(&self) -> bool {
        self.unknown_clocks.iter().any(|id| self.first_clocks.contains_key(id))
    }

    /// The sequence before its first packet, for a second walk that knows its clocks from the start.
    pub fn rewound(self) -> Sequence {
        Sequence { clocks: self.first_clocks, ..Sequence::default() }
    }

    /// An event's bytes come before those of the names that it uses.
    pub fn learn(&mut self, body: &[u8], shared: &Clocks) {
        for field in fields(body) {
            match field.number {
                packet::INTERNED_DATA => {
                    for entry in
                        fields(field.bytes).filter(|entry| interned::OF_TRACK_EVENTS.contains(&entry.number))
                    {
                        if let Some([_, Some(id), Some(name)]) = wire::small(entry.bytes) {
                            self.names.insert(
                                (entry.number, id.value),
                                text_up_to(name.bytes, limits::FIELD_BYTES),
                            );
                        }
                    }
                }
                packet::DEFAULTS => {
                    self.default_clock = wire::number(field.bytes, packet::TIMESTAMP_CLOCK_ID);
                    self.defaults = wire::find(field.bytes, packet::TRACK_EVENT)
                        .map(|own| own.bytes.to_vec())
                        .unwrap_or_default();
                }
                packet::CLOCK_SNAPSHOT => self.learn_clocks(field.bytes, shared),
                _ => {}
            }
        }
    }

    fn learn_clocks(&mut self, snapshot: &[u8], shared: &Clocks) {
        let now = clocks::reference(snapshot).map(|reading| shared.boot_time(reading.clock, reading.ticks));
        for reading in clocks::readings(snapshot).filter(|reading| SEQUENCE_CLOCKS.contains(&reading.clock)) {
            let clock = OwnClock {
                nanos_per_tick: reading.nanos_per_tick,
                is_incremental: reading.is_incremental,
                first: reading.ticks,
                origin: now.unwrap_or(Time::from_nanos(reading.ticks.saturating_mul(reading.nanos_per_tick))),
                latest: reading.ticks,
                is_tied: now.is_some(),
            };
            self.clocks.insert(reading.clock, clock);
            // Steps that precede an incremental clock's snapshot lead from a time that is lost.
            if !reading.is_incremental {
                self.first_clocks.entry(reading.clock).or_insert(clock);
            }
        }
    }

    pub fn clock_of(&self, body: &[u8]) -> u64 {
        wire::number(body, packet::TIMESTAMP_CLOCK_ID).or(self.default_clock).unwrap_or(CLOCK_BOOT)
    }

    pub fn is_incremental(&self, clock: u64) -> bool {
        self.clocks.get(&clock).is_some_and(|own| own.is_incremental)
    }

    /// The time that an old trace's event has in itself. Ask once for each, since it may be a step.
    pub fn legacy_time(&mut self, event: &[u8]) -> Option<Time> {
        let step = wire::number(event, legacy::DELTA_MICROS);
        self.micros = self.micros.wrapping_add(step.unwrap_or(0));
        let micros = wire::number(event, legacy::ABSOLUTE_MICROS).or(step.map(|_| self.micros))?;
        Some(Time::from_nanos(micros.saturating_mul(1000)))
    }

    /// Ask once for each packet, since an incremental clock moves on.
    pub fn time(&mut self, body: &[u8], shared: &Clocks) -> Option<Time> {
        self.is_untied = false;
        let stamp = wire::number(body, packet::TIMESTAMP)?;
        let id = self.clock_of(body);
        if !SEQUENCE_CLOCKS.contains(&id) {
            return Some(shared.boot_time(id, stamp));
        }
        let Some(clock) = self.clocks.get_mut(&id) else {
            self.unknown_clocks.insert(id);
            self.is_untied = true;
            // A packet that needs earlier state may hold a step and not a time.
            let may_be_step = wire::number(body, packet::SEQUENCE_FLAGS).unwrap_or(0) & NEEDS_STATE != 0;
            return (!may_be_step).then(|| Time::from_nanos(stamp));
        };
        self.is_untied = !clock.is_tied;
        clock.latest = if clock.is_incremental { clock.latest.wrapping_add(stamp) } else { stamp };
        Some(clock.origin.shifted(
            (clock.latest.wrapping_sub(clock.first) as i64).saturating_mul(clock.nanos_per_tick as i64),
        ))
    }

    pub fn name(&self, table: u32, id: u64) -> Option<&str> {
        self.names.get(&(table, id)).map(String::as_str)
    }
}
