//! The events with which a thread enters and leaves a system call.
//!
//! Each event becomes a *step*: one end of a slice (a named piece of work), which is paired with the other later.

use super::{Decoding, Definition, FieldDecoder, FieldSpec, Value, Values};
use crate::event::{Kinds, SliceKind};
use crate::format::linux::KernelEvent;
use crate::format::linux::printed::number_after;
use crate::format::payloads::{Payload, Payloads};
use crate::format::step::{ActivityStep, SlicePhase, SliceStep};

pub static ENTER: Definition = Definition {
    system: "raw_syscalls",
    name: "sys_enter",
    perfetto_field: 329,
    kinds: Kinds::SLICES,
    decoding: Decoding::Fields(FieldDecoder {
        specs: &[FieldSpec::number("id", 1)],
        from_text: |body| {
            Some(Values::new(&[Value::Number(number_after(body, b"NR ").or(number_after(body, b"id="))?)]))
        },
        build: |Values([number, ..]), _| Some(KernelEvent::Step(ActivityStep::SystemCall(number.or_zero()))),
    }),
};

pub static EXIT: Definition = Definition {
    system: "raw_syscalls",
    name: "sys_exit",
    perfetto_field: 330,
    kinds: Kinds::SLICES,
    decoding: Decoding::Fields(FieldDecoder {
        specs: &[],
        from_text: |_| Some(Values::default()),
        build: |_, _| slice_step(SlicePhase::End, Payload::default()),
    }),
};

/// Stands for each system call's own pair of events, `sys_enter_NAME` and `sys_exit_NAME`. tracefs prints those as
/// `sys_NAME(…)` and `sys_NAME -> 0x0`.
pub static NAMED: Definition = Definition {
    system: "syscalls",
    name: "sys_",
    // Perfetto has no field number for this event.
    perfetto_field: 0,
    kinds: Kinds::SLICES,
    decoding: Decoding::Fields(FieldDecoder {
        specs: &[],
        from_text: |body| Some(Values::new(&[Value::Text(body.0)])),
        build: build_named,
    }),
};

fn slice_step(phase: SlicePhase, name: Payload) -> Option<KernelEvent> {
    Some(KernelEvent::Step(ActivityStep::Slice(SliceStep::on_thread(phase, SliceKind::SystemCall, name))))
}

/// Tells an entry from an exit by the event's name, or else by how its printed text starts.
fn build_named(values: &Values, payloads: &mut Payloads) -> Option<KernelEvent> {
    let event = values.event_name();
    let Values([printed_text, ..]) = values;
    let body = printed_text.string();
    match event.strip_prefix(b"sys_enter_") {
        Some(call) => slice_step(SlicePhase::Begin, payloads.add(&[b"sys_", call].concat())),
        None if body.starts_with(b"(") => slice_step(SlicePhase::Begin, payloads.add(event)),
        None if body.starts_with(b"->") || event.starts_with(b"sys_exit_") => {
            slice_step(SlicePhase::End, Payload::default())
        }
        None => None,
    }
}
