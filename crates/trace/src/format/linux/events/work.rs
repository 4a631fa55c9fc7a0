//! The events with which a kernel worker begins and ends a work item of a workqueue.
//!
//! Each event becomes a *step*: one end of a slice (a named piece of work), which is paired with the other later.

use super::{Decoding, Definition, FieldDecoder, FieldSpec, Value, Values};
use crate::event::{Kinds, SliceKind};
use crate::format::linux::KernelEvent;
use crate::format::linux::scanner::Scanner;
use crate::format::linux::state::parse_number;
use crate::format::payloads::{Payload, Payloads};
use crate::format::step::{ActivityStep, SlicePhase, SliceStep};

pub static START: Definition = Definition {
    system: "workqueue",
    name: "workqueue_execute_start",
    perfetto_field: 58,
    kinds: Kinds::SLICES,
    decoding: Decoding::Fields(FieldDecoder { specs: &[FieldSpec::number("function", 2)], from_text, build }),
};

pub static END: Definition = Definition {
    system: "workqueue",
    name: "workqueue_execute_end",
    perfetto_field: 57,
    kinds: Kinds::SLICES,
    decoding: Decoding::Fields(FieldDecoder {
        specs: &[],
        from_text: |_| Some(Values::default()),
        build: |_, _| {
            Some(KernelEvent::Step(ActivityStep::Slice(SliceStep::on_thread(
                SlicePhase::End,
                SliceKind::Work,
                Payload::default(),
            ))))
        },
    }),
};

/// Parses `work struct 00000000a1b2: function vmstat_update`, or raw `key=value` fields.
fn from_text(body: Scanner) -> Option<Values> {
    let function_start = memchr::memmem::find(body.0, b"function")? + b"function ".len();
    let function = Scanner(body.0.get(function_start..)?).take_while(|byte| byte != b' ');
    let address = str::from_utf8(function).ok().and_then(parse_number);
    Some(Values::new(&[address.map_or(Value::Text(function), Value::Number)]))
}

/// Begins a slice named after the function. If only its address is known, the name is looked up later.
fn build(Values([function, ..]): &Values, payloads: &mut Payloads) -> Option<KernelEvent> {
    Some(KernelEvent::Step(match function.text() {
        Some(name) => {
            ActivityStep::Slice(SliceStep::on_thread(SlicePhase::Begin, SliceKind::Work, payloads.add(name)))
        }
        None => ActivityStep::Work(function.or_zero()),
    }))
}
