//! The state of one sequence, which is one writer's packets: its interned names, its defaults and its own clocks. A
//! packet can be understood only with the state that those before it left.
//!
//! An *interned* name is defined once, and then referred to by an id. A *snapshot* has readings of several clocks at
//! one instant. A *shared* clock means the same in every sequence.

use rustc_hash::{FxHashMap, FxHashSet};

use super::clocks::{self, Clocks, SEQUENCE_CLOCKS};
use super::schema::{CLOCK_BOOT, NEEDS_STATE, STATE_CLEARED, interned, legacy, packet};
use crate::base::bytes::text_up_to;
use crate::base::limits;
use crate::base::wire::{self, fields};
use crate::event::Time;

/// A clock that only one sequence uses.
#[derive(Clone, Copy)]
struct SequenceClock {
    nanos_per_tick: u64,
    /// Each timestamp is a delta from the one before.
    is_incremental: bool,
    /// The clock's reading in its snapshot.
    snapshot_ticks: u64,
    /// The boot clock's time at that snapshot.
    snapshot_time: Time,
    /// The clock's reading in the last packet.
    latest_ticks: u64,
    /// The snapshot had a shared clock too. If not, `snapshot_time` is a guess.
    is_tied: bool,
}

#[derive(Default)]
pub struct Sequence {
    /// Interned strings, by table and id.
    names: FxHashMap<(u32, u64), String>,
    /// The encoded `TrackEventDefaults`.
    pub defaults: Vec<u8>,
    default_clock: Option<u64>,
    clocks: FxHashMap<u64, SequenceClock>,
    /// The clocks that are not incremental, as their first snapshots had them.
    first_clocks: FxHashMap<u64, SequenceClock>,
    /// The clocks that a packet used before any snapshot of them.
    unknown_clocks: FxHashSet<u64>,
    /// The last packet's time is on a clock that no snapshot ties to a shared one.
    pub is_untied: bool,
    /// The running total of each incremental counter, by track.
    pub sums: FxHashMap<u64, i64>,
    /// In an old Chrome trace: the track of the sequence's thread.
    pub thread_track: Option<u64>,
    /// In an old Chrome trace: the time that the next event's delta counts from, in microseconds.
    pub micros: u64,
    /// Packets were dropped, so those that depend on earlier ones cannot be read until the state is cleared.
    pub is_broken: bool,
    /// The time of the last track event.
    pub latest: Option<Time>,
    /// The tracks on which the sequence has begun slices.
    pub tracks: FxHashSet<u64>,
}

impl Sequence {
    /// Forgets what a cleared state invalidates. The clocks, `tracks` and `latest` remain.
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

    /// Takes in a packet's interned names, defaults and clocks. Call it before reading the packet's event, whose
    /// bytes may come before those of the names that it uses.
    pub fn learn(&mut self, body: &[u8], shared: &Clocks) {
        for field in fields(body) {
            match field.number {
                packet::INTERNED_DATA => {
                    for entry in
                        fields(field.bytes).filter(|entry| interned::OF_TRACK_EVENTS.contains(&entry.number))
                    {
                        if let Some([_, Some(id), Some(name)]) = wire::by_number(entry.bytes) {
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
                        .map(|defaults| defaults.bytes.to_vec())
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
            let clock = SequenceClock {
                nanos_per_tick: reading.nanos_per_tick,
                is_incremental: reading.is_incremental,
                snapshot_ticks: reading.ticks,
                snapshot_time: now
                    .unwrap_or(Time::from_nanos(reading.ticks.saturating_mul(reading.nanos_per_tick))),
                latest_ticks: reading.ticks,
                is_tied: now.is_some(),
            };
            self.clocks.insert(reading.clock, clock);
            // A second walk cannot use an incremental clock early: deltas before its snapshot count from an unknown
            // time.
            if !reading.is_incremental {
                self.first_clocks.entry(reading.clock).or_insert(clock);
            }
        }
    }

    /// The id of the clock that a packet's timestamp is on.
    pub fn clock_of(&self, body: &[u8]) -> u64 {
        wire::number(body, packet::TIMESTAMP_CLOCK_ID).or(self.default_clock).unwrap_or(CLOCK_BOOT)
    }

    pub fn is_incremental(&self, clock: u64) -> bool {
        self.clocks.get(&clock).is_some_and(|clock| clock.is_incremental)
    }

    /// The time that an old Chrome trace's event has in itself, if any. Call it once for each event, since the time
    /// may be a delta.
    pub fn legacy_time(&mut self, event: &[u8]) -> Option<Time> {
        let delta = wire::number(event, legacy::DELTA_MICROS);
        self.micros = self.micros.wrapping_add(delta.unwrap_or(0));
        let micros = match wire::number(event, legacy::ABSOLUTE_MICROS) {
            Some(absolute) => absolute,
            None if delta.is_some() => self.micros,
            None => return None,
        };
        Some(Time::from_nanos(micros.saturating_mul(1000)))
    }

    /// A packet's time on the boot clock, if it can be known. Call it once for each packet, since an incremental
    /// clock advances.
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
            // A packet that needs earlier state may hold a delta and not a time.
            let may_be_delta = wire::number(body, packet::SEQUENCE_FLAGS).unwrap_or(0) & NEEDS_STATE != 0;
            return if may_be_delta { None } else { Some(Time::from_nanos(stamp)) };
        };
        self.is_untied = !clock.is_tied;
        clock.latest_ticks =
            if clock.is_incremental { clock.latest_ticks.wrapping_add(stamp) } else { stamp };
        let ticks_since_snapshot = clock.latest_ticks.wrapping_sub(clock.snapshot_ticks) as i64;
        Some(clock.snapshot_time.shifted(ticks_since_snapshot.saturating_mul(clock.nanos_per_tick as i64)))
    }

    pub fn name(&self, table: u32, id: u64) -> Option<&str> {
        self.names.get(&(table, id)).map(String::as_str)
    }
}

/// Whether a packet resets its sequence's state, by the current flag or the older field.
pub fn clears_state(body: &[u8]) -> bool {
    wire::number(body, packet::SEQUENCE_FLAGS).unwrap_or(0) & STATE_CLEARED != 0
        || wire::number(body, packet::INCREMENTAL_STATE_CLEARED) > Some(0)
}
