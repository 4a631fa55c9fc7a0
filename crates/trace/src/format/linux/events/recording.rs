//! A sign that recording was under way. runlane's own recorder writes it, so that a quiet time is in the trace too.

use super::{Definition, Fields, Values};
use crate::event::Kinds;
use crate::format::linux::scanner::Scanner;
use crate::format::linux::{Comm, KernelEvent};
use crate::format::payloads::Payloads;

pub static RECORDING: Definition = Definition::of_fields(
    "runlane",
    "recording",
    0,
    Kinds::OF_TASKS,
    Fields { specs: &[], from_text, build },
);

fn from_text(_: Scanner) -> Option<Values> {
    Some(Values::new(&[]))
}

/// It is written as the idle task's, so it only moves the time on.
fn build(_: &Values, _: &mut Payloads) -> Option<KernelEvent> {
    Some(KernelEvent::Sampled(Comm::default()))
}
