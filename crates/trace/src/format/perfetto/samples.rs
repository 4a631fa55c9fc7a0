//! What the index learns about CPU samples: whether there are any, which clock they are on, and which threads they
//! are of.
//!
//! A *sequence* is one writer's packets. A thread's *sightings* are the times of its first and last sample.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::clocks::Clocks;
use super::schema::{CLOCK_BOOT, interned, packet, sample};
use super::timebase::Timebase;
use crate::base::wire::{self, Field};
use crate::event::{Span, Time};
use crate::format::linux::{Sightings, Task};
use crate::format::reader::Record;

#[derive(Default, Serialize, Deserialize)]
pub struct SampleIndex {
    /// The trace may have stacks for switches: some samples are triggered by switches, or it names kernel functions,
    /// as `sched_blocked_reason` needs.
    pub may_be_of_switches: bool,
    pub shared_clocks: Clocks,
    /// By sequence: the clock of the packets that name none.
    default_clocks: FxHashMap<u64, u64>,
    /// Each thread's first and last sample, by the clock that their times are on.
    sightings: FxHashMap<u64, Sightings>,
}

impl SampleIndex {
    /// Takes each field of each packet. `body` is the whole packet.
    pub fn field(&mut self, body: &[u8], sequence: u64, field: Field) {
        match field.number {
            packet::CLOCK_SNAPSHOT => self.shared_clocks.learn(field.bytes),
            packet::DEFAULTS => {
                if let Some(clock) = wire::number(field.bytes, packet::TIMESTAMP_CLOCK_ID) {
                    self.default_clocks.insert(sequence, clock);
                }
                self.may_be_of_switches |=
                    Timebase::in_defaults(field.bytes).is_some_and(|timebase| timebase.is_switch);
            }
            packet::INTERNED_DATA if !self.may_be_of_switches => {
                self.may_be_of_switches = wire::find(field.bytes, interned::KERNEL_SYMBOLS).is_some()
            }
            packet::PERF_SAMPLE if wire::find(field.bytes, sample::STACK).is_some() => {
                let id = |number: u32| wire::number(field.bytes, number).map_or(-1, |id| id as i32);
                let (clock, time) = self.reading(body, sequence);
                self.sightings
                    .entry(clock)
                    .or_default()
                    .add(Task { tid: id(sample::TID), tgid: id(sample::PID) }, Span::new(time, time));
            }
            _ => {}
        }
    }

    pub fn is_empty(&self) -> bool {
        self.sightings.is_empty()
    }

    /// A packet's clock, and its timestamp on that clock.
    fn reading(&self, body: &[u8], sequence: u64) -> (u64, Time) {
        let clock =
            wire::number(body, packet::TIMESTAMP_CLOCK_ID).or(self.default_clocks.get(&sequence).copied());
        (clock.unwrap_or(CLOCK_BOOT), Time::from_nanos(wire::number(body, packet::TIMESTAMP).unwrap_or(0)))
    }

    /// The time of a sample's packet on the boot clock. It is right only once the whole trace has been indexed.
    pub fn time(&self, body: &[u8], sequence: u64) -> Time {
        let (clock, stamp) = self.reading(body, sequence);
        self.shared_clocks.boot_time(clock, stamp.nanos())
    }

    pub fn sightings(&self) -> impl Iterator<Item = Record> {
        self.sightings
            .iter()
            .flat_map(|(&clock, seen)| seen.records(|time| self.shared_clocks.boot_time(clock, time.nanos())))
    }
}
