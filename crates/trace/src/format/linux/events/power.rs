//! `cpu_frequency` and `cpu_idle`: a CPU changes its speed, or enters or leaves an idle state. Another CPU may write
//! the event, so the CPU is taken from its `cpu_id` field.
//!
//! Each event becomes a *step*, which here is one new value of a CPU's counter.

use super::{Decoding, Definition, FieldDecoder, FieldSpec, Value, Values};
use crate::event::Kinds;
use crate::format::linux::KernelEvent;
use crate::format::linux::printed::number_after;
use crate::format::linux::scanner::Scanner;
use crate::format::step::ActivityStep;

/// `PWR_EVENT_EXIT`, the `state` of a CPU that leaves idle.
const LEAVES_IDLE: u32 = u32::MAX;

const SPECS: &[FieldSpec] = &[FieldSpec::number("state", 1), FieldSpec::number("cpu_id", 2)];

pub static FREQUENCY: Definition = Definition {
    system: "power",
    name: "cpu_frequency",
    perfetto_field: 11,
    kinds: Kinds::COUNTERS,
    decoding: Decoding::Fields(FieldDecoder {
        specs: SPECS,
        from_text,
        build: |Values([state, cpu, ..]), _| {
            Some(KernelEvent::Step(ActivityStep::Frequency {
                cpu: cpu.or_zero() as u32,
                kilohertz: state.or_zero(),
            }))
        },
    }),
};

pub static IDLE: Definition = Definition {
    system: "power",
    name: "cpu_idle",
    perfetto_field: 13,
    kinds: Kinds::COUNTERS,
    decoding: Decoding::Fields(FieldDecoder {
        specs: SPECS,
        from_text,
        build: |Values([state, cpu, ..]), _| {
            let state = Some(state.or_zero() as u32).filter(|&state| state != LEAVES_IDLE);
            Some(KernelEvent::Step(ActivityStep::Idle { cpu: cpu.or_zero() as u32, state }))
        },
    }),
};

fn from_text(body: Scanner) -> Option<Values> {
    Some(Values::new(&[
        Value::Number(number_after(body, b"state=")?),
        Value::Number(number_after(body, b"cpu_id=")?),
    ]))
}
