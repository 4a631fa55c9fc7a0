//! A sequence's *timebase*: the event that triggers its samples, and how often it does.
//!
//! A *sequence* is one writer's packets.

use super::schema::sample;
use crate::base::bytes::text;
use crate::base::wire;
use crate::stacks::{Sampling, Unit};

#[derive(Clone)]
pub struct Timebase {
    pub sampling: Sampling,
    /// What one sample stands for, in the sampling's unit.
    pub weight: u64,
    /// Each sample is of a thread that leaves its CPU.
    pub is_switch: bool,
}

impl Timebase {
    /// The timebase in a packet's defaults. `None` if they have nothing about samples.
    pub fn in_defaults(defaults: &[u8]) -> Option<Timebase> {
        let sample_defaults = wire::find(defaults, sample::DEFAULTS)?.bytes;
        Some(Timebase::parse(
            wire::find(sample_defaults, sample::TIMEBASE).map_or(&[], |timebase| timebase.bytes),
        ))
    }

    /// Parses a `Timebase` message. An empty one means `cpu-clock`.
    pub fn parse(message: &[u8]) -> Timebase {
        let tracepoint = wire::find(message, sample::TRACEPOINT)
            .and_then(|tracepoint| wire::find(tracepoint.bytes, sample::TRACEPOINT_NAME));
        // The numbers are those of Perfetto's `PerfEvents.Counter`.
        let event = match (tracepoint, wire::number(message, sample::COUNTER)) {
            (Some(name), _) => text(name.bytes),
            _ if wire::find(message, sample::RAW_EVENT).is_some() => "a raw counter".to_owned(),
            (_, None | Some(0 | 1)) => "cpu-clock".to_owned(),
            (_, Some(2)) => "page-faults".to_owned(),
            (_, Some(3)) => "task-clock".to_owned(),
            (_, Some(4)) => "context-switches".to_owned(),
            (_, Some(10)) => "cycles".to_owned(),
            (_, Some(other)) => format!("counter {other}"),
        };
        let period_from_frequency =
            wire::number(message, sample::FREQUENCY).and_then(|hertz| 1_000_000_000_u64.checked_div(hertz));
        let (unit, weight) =
            match (Unit::of_event(&event), wire::number(message, sample::PERIOD), period_from_frequency) {
                (Unit::Events, period, _) => (Unit::Events, period.unwrap_or(1)),
                (unit, Some(weight), _) | (unit, _, Some(weight)) => (unit, weight),
                _ => (Unit::EstimatedNanos, 1),
            };
        Timebase {
            is_switch: event.ends_with("sched_switch") || event == "context-switches",
            sampling: Sampling { event, unit },
            weight,
        }
    }
}
