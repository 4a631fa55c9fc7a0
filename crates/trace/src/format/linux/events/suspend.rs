//! `suspend_resume`: a step of suspending or resuming the machine begins or ends.

use super::{Decoding, Definition, FieldDecoder, FieldSpec, Value, Values};
use crate::event::Kinds;
use crate::format::linux::scanner::Scanner;
use crate::format::linux::{KernelEvent, SuspendStep};
use crate::format::payloads::Payloads;

/// The steps in which the machine sleeps.
const SLEEPING_STEPS: [&[u8]; 3] = [b"machine_suspend", b"syscore_resume", b"timekeeping_freeze"];

pub static SUSPEND: Definition = Definition {
    system: "power",
    name: "suspend_resume",
    perfetto_field: 113,
    kinds: Kinds::NOTICES,
    decoding: Decoding::Fields(FieldDecoder {
        specs: &[FieldSpec::number("start", 3), FieldSpec::text("action", 1)],
        from_text,
        build,
    }),
};

/// Android's variant, which is written only around the sleep itself.
pub static SUSPEND_MINIMAL: Definition = Definition {
    system: "synthetic",
    name: "suspend_resume_minimal",
    perfetto_field: 481,
    kinds: Kinds::NOTICES,
    decoding: Decoding::Fields(FieldDecoder {
        specs: &[FieldSpec::number("start", 1)],
        from_text: |mut body| Some(Values::new(&[Value::Number(body.literal(b"start=")?.unsigned()?)])),
        build: |Values([start, ..]), _| {
            Some(KernelEvent::Suspend(SuspendStep { begins: start.number() > Some(0), is_named: true }))
        },
    }),
};

/// Parses `machine_suspend[3] begin`, or raw `key=value` fields.
fn from_text(mut body: Scanner) -> Option<Values> {
    // Skips the key, which only raw fields have.
    body.literal(b"action=");
    let name = body.take_while(|byte| byte != b'[' && byte != b' ');
    // Printed text ends in `begin` or `end`, and raw fields have `start=1` or `start=0`.
    let begins = [b"] begin", b"start=1"].iter().any(|sign| memchr::memmem::find(body.0, *sign).is_some());
    Some(Values::new(&[Value::Number(begins.into()), Value::Text(name)]))
}

/// Keeps the steps in which the machine sleeps, and those whose name is unknown.
fn build(Values([start, name, ..]): &Values, _: &mut Payloads) -> Option<KernelEvent> {
    let step = SuspendStep { begins: start.number() > Some(0), is_named: name.text().is_some() };
    let may_sleep = name.text().is_none_or(|name| SLEEPING_STEPS.contains(&name));
    may_sleep.then_some(KernelEvent::Suspend(step))
}
