//! A line that a program wrote to `trace_marker`.

use super::{Decoding, Definition, FieldSpec, Fields, Value, Values};
use crate::event::Kinds;
use crate::format::linux::KernelEvent;
use crate::format::linux::scanner::Scanner;
use crate::format::payloads::Payloads;

pub static PRINT: Definition = Definition {
    system: "ftrace",
    name: "print",
    perfetto: 3,
    // An atrace line also gives its thread's process.
    kinds: Kinds::MARKS.and(Kinds::OF_TASKS).and(Kinds::SLICES).and(Kinds::COUNTERS),
    decoding: Decoding::Fields(Fields { specs: &[FieldSpec::text("buf", 2)], from_text, build }),
};

/// The function that wrote it comes first.
fn from_text(body: Scanner) -> Option<Values> {
    let after_writer = |colon: usize| body.0[colon + 2..].trim_ascii_start();
    Some(Values::new(&[Value::Text(memchr::memmem::find(body.0, b": ").map_or(body.0, after_writer))]))
}

fn build(Values([line, ..]): &Values, payloads: &mut Payloads) -> Option<KernelEvent> {
    Some(KernelEvent::marker(line.text().unwrap_or_default(), payloads))
}
