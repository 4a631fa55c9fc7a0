//! The buffers that a cut need not read: those whose events matter only at their own times, which lie outside it.

use std::ops::RangeInclusive;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::Etl;
use super::buffer::Buffer;
use super::header::EtlClock;
use crate::event::Time;

/// From the earliest to the latest. It starts empty.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Ticks {
    earliest: u64,
    latest: u64,
}

impl Default for Ticks {
    fn default() -> Ticks {
        Ticks { earliest: u64::MAX, latest: 0 }
    }
}

impl Ticks {
    #[inline]
    pub fn add(&mut self, ticks: u64) {
        self.earliest = self.earliest.min(ticks);
        self.latest = self.latest.max(ticks);
    }

    pub fn latest(self) -> u64 {
        self.latest
    }

    /// Damaged ticks can be so high that they count as the earliest time. Then it cannot tell.
    pub fn are_before(self, time: Time, clock: &EtlClock) -> bool {
        (clock.time(self.earliest)..time).contains(&clock.time(self.latest))
    }
}

/// When a buffer's events happened.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Times {
    /// With the entries of its batches, and the events that its stacks belong to.
    pub all: Ticks,
    pub switches: Ticks,
    /// A cut of any time may keep one of its events.
    pub has_lasting: bool,
}

/// Each CPU's in time order. A cut has the switches next to its range too.
pub fn needed_buffers<'a>(etl: &'a Etl, range: &RangeInclusive<u64>) -> Vec<&'a Buffer> {
    let mut neighbours: FxHashMap<u32, Neighbours> = FxHashMap::default();
    for buffer in &etl.buffers {
        let own = neighbours.entry(buffer.cpu()).or_default();
        let switches = buffer.times.switches;
        // Those between them are either further from the range, or in a buffer that touches it.
        if switches.earliest <= switches.latest {
            own.note(switches.earliest, range);
            own.note(switches.latest, range);
        }
    }
    let is_needed = |buffer: &&Buffer| {
        let times = buffer.times;
        let widened = neighbours[&buffer.cpu()].widen(range);
        times.has_lasting || times.all.latest >= *widened.start() && times.all.earliest <= *widened.end()
    };
    etl.time_order().into_iter().map(|number| &etl.buffers[number]).filter(is_needed).collect()
}

/// The ticks of a CPU's last switch before a range, and of its first after it.
#[derive(Clone, Copy, Default)]
pub struct Neighbours {
    before: Option<u64>,
    after: Option<u64>,
}

impl Neighbours {
    pub fn note(&mut self, switch: u64, range: &RangeInclusive<u64>) {
        if switch < *range.start() {
            self.before = self.before.max(Some(switch));
        } else if switch > *range.end() {
            self.after = Some(self.after.map_or(switch, |after| after.min(switch)));
        }
    }

    pub fn widen(self, range: &RangeInclusive<u64>) -> RangeInclusive<u64> {
        self.before.unwrap_or(*range.start())..=self.after.unwrap_or(*range.end())
    }
}
