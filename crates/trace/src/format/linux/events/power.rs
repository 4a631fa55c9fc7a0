//! A CPU changes its speed, or enters or leaves an idle state. Any other CPU may write the event.

use super::{Definition, FieldSpec, Fields, Value, Values};
use crate::event::Kinds;
use crate::format::linux::KernelEvent;
use crate::format::linux::printed::number_after;
use crate::format::linux::scanner::Scanner;
use crate::format::step::Step;

const SPECS: &[FieldSpec] = &[FieldSpec::number("state", 1), FieldSpec::number("cpu_id", 2)];

pub static FREQUENCY: Definition = Definition::of_fields(
    "power",
    "cpu_frequency",
    11,
    Kinds::COUNTERS,
    Fields {
        specs: SPECS,
        from_text,
        build: |Values([state, cpu, ..]), _| {
            Some(KernelEvent::Step(Step::Frequency { cpu: cpu.or_zero() as u32, kilohertz: state.or_zero() }))
        },
    },
);

pub static IDLE: Definition = Definition::of_fields(
    "power",
    "cpu_idle",
    13,
    Kinds::COUNTERS,
    Fields {
        specs: SPECS,
        from_text,
        build: |Values([state, cpu, ..]), _| {
            let state = Some(state.or_zero() as u32).filter(|&state| state != u32::MAX);
            Some(KernelEvent::Step(Step::Idle { cpu: cpu.or_zero() as u32, state }))
        },
    },
);

fn from_text(body: Scanner) -> Option<Values> {
    Some(Values::new(&[
        Value::Number(number_after(body, b"state=")?),
        Value::Number(number_after(body, b"cpu_id=")?),
    ]))
}
