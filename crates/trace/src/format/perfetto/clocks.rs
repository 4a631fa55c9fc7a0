//! Converts times on any *shared* clock to the boot clock, by the trace's *snapshots*: readings of several clocks at
//! one instant. A shared clock's id means the same in every sequence.
//!
//! A *sequence* is one writer's packets.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::schema::{self, CLOCK_BOOT, CLOCK_MONOTONIC};
use crate::base::wire::{self, fields};
use crate::event::Time;

/// The ids of clocks that are not shared: each sequence defines its own.
pub const SEQUENCE_CLOCKS: std::ops::Range<u64> = 64..128;

/// One clock's entry in a snapshot.
#[derive(Clone, Copy)]
pub struct ClockReading {
    pub clock: u64,
    pub ticks: u64,
    /// A packet's timestamp on this clock is a delta from the previous packet's.
    pub is_incremental: bool,
    pub nanos_per_tick: u64,
}

pub fn readings(snapshot: &[u8]) -> impl Iterator<Item = ClockReading> {
    fields(snapshot).filter(|field| field.number == schema::snapshot::CLOCK).filter_map(|field| {
        let [_, clock, ticks, is_incremental, multiplier] =
            wire::by_number(field.bytes)?.map(|field| Some(field?.value));
        Some(ClockReading {
            clock: clock?,
            ticks: ticks.unwrap_or(0),
            is_incremental: is_incremental > Some(0),
            nanos_per_tick: multiplier.unwrap_or(1).max(1),
        })
    })
}

/// What the clock with this id read in a snapshot.
pub fn ticks_of(snapshot: &[u8], id: u64) -> Option<u64> {
    let clock = fields(snapshot).find(|field| {
        field.number == schema::snapshot::CLOCK
            && wire::number(field.bytes, schema::snapshot::CLOCK_ID) == Some(id)
    })?;
    wire::number(clock.bytes, schema::snapshot::TIMESTAMP)
}

/// The reading that a snapshot's others are converted to: the boot clock's, else the monotonic clock's, else that of
/// the shared clock with the lowest id.
pub fn reference(snapshot: &[u8]) -> Option<ClockReading> {
    let shared = readings(snapshot).filter(|reading| !SEQUENCE_CLOCKS.contains(&reading.clock));
    // `false` sorts first, so the key prefers the boot clock, and then the monotonic one.
    shared
        .min_by_key(|reading| (reading.clock != CLOCK_BOOT, reading.clock != CLOCK_MONOTONIC, reading.clock))
}

/// Ties a clock to a snapshot's reference: it read `ticks` when the clock `reference` read `reference_ticks`.
#[derive(Serialize, Deserialize)]
struct ClockLink {
    ticks: u64,
    reference: u64,
    reference_ticks: u64,
}

#[derive(Default, Serialize, Deserialize)]
struct SharedClock {
    nanos_per_tick: u64,
    /// Sorted by their ticks.
    links: Vec<ClockLink>,
}

/// The shared clocks, by id.
#[derive(Default, Serialize, Deserialize)]
pub struct Clocks(FxHashMap<u64, SharedClock>);

impl Clocks {
    pub fn learn(&mut self, snapshot: &[u8]) {
        let Some(reference) = reference(snapshot) else { return };
        for reading in readings(snapshot).filter(|reading| !SEQUENCE_CLOCKS.contains(&reading.clock)) {
            let clock = self.0.entry(reading.clock).or_default();
            clock.nanos_per_tick = reading.nanos_per_tick;
            if reading.clock != reference.clock {
                let index = clock.links.partition_point(|link| link.ticks <= reading.ticks);
                let link = ClockLink {
                    ticks: reading.ticks,
                    reference: reference.clock,
                    reference_ticks: reference.ticks,
                };
                clock.links.insert(index, link);
            }
        }
    }

    /// Converts a reading of a shared clock, through the latest snapshot before it. A clock that no snapshot ties to
    /// the boot clock is assumed to start at the boot.
    pub fn boot_time(&self, mut clock: u64, mut ticks: u64) -> Time {
        /// Two links reach the boot clock in real traces. The limit bounds the work in a damaged one.
        const MAX_LINKS: usize = 4;
        let mut nanos_since = 0_i64;
        for _ in 0..MAX_LINKS {
            let Some(SharedClock { nanos_per_tick, links }) = self.0.get(&clock) else { break };
            let latest = links.partition_point(|link| link.ticks <= ticks).saturating_sub(1);
            let Some(link) = links.get(latest) else {
                ticks = ticks.saturating_mul(*nanos_per_tick);
                break;
            };
            let ticks_since = ticks.wrapping_sub(link.ticks) as i64;
            nanos_since = nanos_since.saturating_add(ticks_since.saturating_mul(*nanos_per_tick as i64));
            clock = link.reference;
            ticks = link.reference_ticks;
        }
        Time::from_nanos(ticks).shifted(nanos_since)
    }
}
