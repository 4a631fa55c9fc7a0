//! Clock snapshots, and the way from any clock that all sequences share to the boot clock.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::schema::CLOCK_BOOT;
use crate::base::wire::{self, fields};
use crate::event::Time;

/// These ids mean another clock in each sequence.
pub const SEQUENCE_CLOCKS: std::ops::Range<u64> = 64..128;

/// One clock's entry in a snapshot.
#[derive(Clone, Copy)]
pub struct Reading {
    pub clock: u64,
    pub ticks: u64,
    pub is_incremental: bool,
    pub nanos_per_tick: u64,
}

pub fn readings(snapshot: &[u8]) -> impl Iterator<Item = Reading> {
    fields(snapshot).filter(|field| field.number == 1).filter_map(|field| {
        let [_, clock, ticks, is_incremental, multiplier] =
            wire::small(field.bytes)?.map(|field| Some(field?.value));
        Some(Reading {
            clock: clock?,
            ticks: ticks.unwrap_or(0),
            is_incremental: is_incremental > Some(0),
            nanos_per_tick: multiplier.unwrap_or(1).max(1),
        })
    })
}

/// The shared clock of a snapshot that is the best to convert its others to.
pub fn reference(snapshot: &[u8]) -> Option<Reading> {
    const MONOTONIC: u64 = 3;
    let shared = readings(snapshot).filter(|reading| !SEQUENCE_CLOCKS.contains(&reading.clock));
    shared.min_by_key(|reading| (reading.clock != CLOCK_BOOT, reading.clock != MONOTONIC, reading.clock))
}

/// What a clock read at the moment that a better one read `reference_ticks`.
#[derive(Serialize, Deserialize)]
struct Link {
    ticks: u64,
    reference: u64,
    reference_ticks: u64,
}

#[derive(Default, Serialize, Deserialize)]
struct Clock {
    nanos_per_tick: u64,
    /// In the order of their ticks.
    links: Vec<Link>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Clocks(FxHashMap<u64, Clock>);

impl Clocks {
    pub fn learn(&mut self, snapshot: &[u8]) {
        let Some(reference) = reference(snapshot) else { return };
        for reading in readings(snapshot).filter(|reading| !SEQUENCE_CLOCKS.contains(&reading.clock)) {
            let clock = self.0.entry(reading.clock).or_default();
            clock.nanos_per_tick = reading.nanos_per_tick;
            if reading.clock != reference.clock {
                let place = clock.links.partition_point(|link| link.ticks <= reading.ticks);
                let link = Link {
                    ticks: reading.ticks,
                    reference: reference.clock,
                    reference_ticks: reference.ticks,
                };
                clock.links.insert(place, link);
            }
        }
    }

    /// A clock that no snapshot ties to the boot clock is taken to start when that does.
    pub fn boot_time(&self, mut clock: u64, mut ticks: u64) -> Time {
        /// Two links reach the boot clock in real traces. The limit bounds the work in a damaged one.
        const MAX_LINKS: usize = 4;
        let mut nanos_since = 0_i64;
        for _ in 0..MAX_LINKS {
            let Some(Clock { nanos_per_tick, links }) = self.0.get(&clock) else { break };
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
