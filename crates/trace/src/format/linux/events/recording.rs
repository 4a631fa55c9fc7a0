//! `runlane:recording`: a sign that recording was under way. runlane's recorder writes it, so that the trace also
//! covers a time in which nothing happened.

use super::{Decoding, Definition, FieldDecoder, Values};
use crate::event::Kinds;
use crate::format::linux::scanner::Scanner;
use crate::format::linux::{Comm, KernelEvent};
use crate::format::payloads::Payloads;

pub static RECORDING: Definition = Definition {
    system: "runlane",
    name: "recording",
    // Perfetto has no field number for this event.
    perfetto_field: 0,
    kinds: Kinds::OF_TASKS,
    decoding: Decoding::Fields(FieldDecoder { specs: &[], from_text, build }),
};

fn from_text(_: Scanner) -> Option<Values> {
    Some(Values::new(&[]))
}

/// Builds a `Sampled` event, which says only that a task was seen. The recorder writes it with the idle task's tid, so
/// it adds no thread and only extends the trace's span.
fn build(_: &Values, _: &mut Payloads) -> Option<KernelEvent> {
    Some(KernelEvent::Sampled(Comm::default()))
}
