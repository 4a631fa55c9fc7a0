//! `ftrace:print`: a line that a program wrote to `trace_marker`.

use super::{Decoding, Definition, FieldDecoder, FieldSpec, Value, Values};
use crate::event::Kinds;
use crate::format::linux::KernelEvent;
use crate::format::linux::scanner::Scanner;
use crate::format::payloads::Payloads;

pub static PRINT: Definition = Definition {
    system: "ftrace",
    name: "print",
    perfetto_field: 3,
    // An atrace line also gives its thread's process, hence `OF_TASKS`.
    kinds: Kinds::MARKS.union(Kinds::OF_TASKS).union(Kinds::SLICES).union(Kinds::COUNTERS),
    decoding: Decoding::Fields(FieldDecoder { specs: &[FieldSpec::text("buf", 2)], from_text, build }),
};

/// Parses `tracing_mark_write: the line`, where the name of the kernel function in front is optional.
fn from_text(body: Scanner) -> Option<Values> {
    let line = match memchr::memmem::find(body.0, b": ") {
        Some(colon) => body.0[colon + 2..].trim_ascii_start(),
        None => body.0,
    };
    Some(Values::new(&[Value::Text(line)]))
}

fn build(Values([line, ..]): &Values, payloads: &mut Payloads) -> Option<KernelEvent> {
    Some(KernelEvent::marker(line.text().unwrap_or_default(), payloads))
}
