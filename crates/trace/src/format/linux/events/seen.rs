//! `runlane:wait` and `runlane:usage`: what runlane's recorder read about a thread in `/proc`. docs/marks.md specifies
//! their fields, under "Recordings".

use super::{Decoding, Definition, FieldDecoder, FieldSpec, Value, Values};
use crate::event::{CallNumbers, Kinds, UsageCounts};
use crate::format::linux::KernelEvent;
use crate::format::linux::printed::number_after;
use crate::format::linux::scanner::Scanner;
use crate::format::payloads::Payloads;
use crate::format::step::ActivityStep;

/// Perfetto has no field numbers for these events.
const NOT_IN_PERFETTO: u32 = 0;

const WAIT_FIELDS: [FieldSpec; 8] = [
    FieldSpec::number("target", NOT_IN_PERFETTO),
    FieldSpec::number("flags", NOT_IN_PERFETTO),
    FieldSpec::number("timeout", NOT_IN_PERFETTO),
    FieldSpec::number("holder_pid", NOT_IN_PERFETTO),
    FieldSpec::number("holder_tid", NOT_IN_PERFETTO),
    FieldSpec::text("call", NOT_IN_PERFETTO),
    FieldSpec::text("holder", NOT_IN_PERFETTO),
    FieldSpec::text("object", NOT_IN_PERFETTO),
];

const USAGE_FIELDS: [FieldSpec; 7] = [
    FieldSpec::number("nanos", NOT_IN_PERFETTO),
    FieldSpec::number("user_nanos", NOT_IN_PERFETTO),
    FieldSpec::number("kernel_nanos", NOT_IN_PERFETTO),
    FieldSpec::number("reads", NOT_IN_PERFETTO),
    FieldSpec::number("writes", NOT_IN_PERFETTO),
    FieldSpec::number("bytes", NOT_IN_PERFETTO),
    FieldSpec::number("page_faults", NOT_IN_PERFETTO),
];

pub static WAIT: Definition = Definition {
    system: "runlane",
    name: "wait",
    perfetto_field: NOT_IN_PERFETTO,
    kinds: Kinds::CALLS,
    decoding: Decoding::Fields(FieldDecoder {
        specs: &WAIT_FIELDS,
        from_text: wait_from_text,
        build: build_wait,
    }),
};

pub static USAGE: Definition = Definition {
    system: "runlane",
    name: "usage",
    perfetto_field: NOT_IN_PERFETTO,
    kinds: Kinds::CALLS,
    decoding: Decoding::Fields(FieldDecoder {
        specs: &USAGE_FIELDS,
        from_text: |body| printed_numbers(body, &USAGE_FIELDS),
        build: |Values([nanos, counts @ ..]), _| {
            let counts = UsageCounts::from_array(std::array::from_fn(|index| counts[index].or_zero()));
            Some(KernelEvent::Step(ActivityStep::Usage { nanos: nanos.or_zero(), counts }))
        },
    }),
};

/// Parses `NAME=NUMBER` for each of `specs` that is no text.
fn printed_numbers<'a>(body: Scanner<'a>, specs: &[FieldSpec]) -> Option<Values<'a>> {
    let mut values = Values::default();
    for (value, spec) in values.0.iter_mut().zip(specs).filter(|(_, spec)| !spec.is_text) {
        *value = Value::Number(number_after(body, format!("{}=", spec.name).as_bytes())?);
    }
    Some(values)
}

/// Parses the numbers, and then `call=NAME holder=TEXT object=TEXT`.
fn wait_from_text(body: Scanner) -> Option<Values> {
    fn split<'a>(text: &'a [u8], key: &[u8]) -> Option<(&'a [u8], &'a [u8])> {
        let start = memchr::memmem::find(text, key)?;
        Some((&text[..start], &text[start + key.len()..]))
    }
    let (numbers, rest) = split(body.0, b" call=")?;
    let (call, rest) = split(rest, b" holder=")?;
    let (holder, object) = split(rest, b" object=")?;
    let mut values = printed_numbers(Scanner(numbers), &WAIT_FIELDS)?;
    values.0[WAIT_FIELDS.len() - 3..WAIT_FIELDS.len()]
        .copy_from_slice(&[call, holder, object].map(Value::Text));
    Some(values)
}

fn build_wait(values: &Values, payloads: &mut Payloads) -> Option<KernelEvent> {
    let Values([target, flags, timeout, holder_pid, holder_tid, call, holder, object, ..]) = values;
    let numbers = CallNumbers {
        target: target.or_zero(),
        flags: flags.or_zero(),
        timeout: timeout.or_zero(),
        holder_pid: holder_pid.or_zero() as u32,
        holder_tid: holder_tid.or_zero() as u32,
    };
    Some(KernelEvent::Step(ActivityStep::SeenCall {
        name: payloads.add(call.string()),
        object: payloads.add(object.string()),
        holder_name: payloads.add(holder.string()),
        numbers,
    }))
}
