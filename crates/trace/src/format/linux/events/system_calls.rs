//! A thread enters or leaves a system call.

use super::{Definition, FieldSpec, Fields, Value, Values};
use crate::event::{Kinds, SliceKind};
use crate::format::linux::KernelEvent;
use crate::format::linux::printed::number_after;
use crate::format::payloads::{Payload, Payloads};
use crate::format::step::{Phase, SliceStep, Step};

pub static ENTER: Definition = Definition::of_fields(
    "raw_syscalls",
    "sys_enter",
    329,
    Kinds::SLICES,
    Fields {
        specs: &[FieldSpec::number("id", 1)],
        from_text: |body| {
            Some(Values::new(&[Value::Number(number_after(body, b"NR ").or(number_after(body, b"id="))?)]))
        },
        build: |Values([number, ..]), _| Some(KernelEvent::Step(Step::SystemCall(number.or_zero()))),
    },
);

pub static EXIT: Definition = Definition::of_fields(
    "raw_syscalls",
    "sys_exit",
    330,
    Kinds::SLICES,
    Fields {
        specs: &[],
        from_text: |_| Some(Values::default()),
        build: |_, _| step(Phase::End, Payload::default()),
    },
);

/// It stands for `sys_enter_NAME` and `sys_exit_NAME`, which tracefs prints as `sys_NAME(…)` and `sys_NAME -> 0x0`.
pub static NAMED: Definition = Definition::of_fields(
    "syscalls",
    "sys_",
    0,
    Kinds::SLICES,
    Fields { specs: &[], from_text: |body| Some(Values::new(&[Value::Text(body.0)])), build: named },
);

fn step(phase: Phase, name: Payload) -> Option<KernelEvent> {
    Some(KernelEvent::Step(Step::Slice(SliceStep::on_thread(phase, SliceKind::SystemCall, name))))
}

fn named(values: &Values, payloads: &mut Payloads) -> Option<KernelEvent> {
    let event = values.event_name();
    let body = values.0[0].string();
    match event.strip_prefix(b"sys_enter_") {
        Some(call) => step(Phase::Begin, payloads.add(&[b"sys_", call].concat())),
        None if body.starts_with(b"(") => step(Phase::Begin, payloads.add(event)),
        None if body.starts_with(b"->") || event.starts_with(b"sys_exit_") => {
            step(Phase::End, Payload::default())
        }
        None => None,
    }
}
