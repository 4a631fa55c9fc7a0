//! The events with which a thread enters and leaves a system call.
//!
//! Each event becomes a *step*: one end of the call, which is paired with the other later.

use super::{Decoding, Definition, FieldDecoder, FieldSpec, Value, Values};
use crate::base::bytes::u64_at;
use crate::event::Kinds;
use crate::format::linux::KernelEvent;
use crate::format::linux::printed::number_after;
use crate::format::linux::scanner::Scanner;
use crate::format::payloads::{Payload, Payloads};
use crate::format::step::ActivityStep;

const KINDS: Kinds = Kinds::SLICES.union(Kinds::CALLS);
const END: KernelEvent = KernelEvent::Step(ActivityStep::SystemCallEnd);
/// The size of the six arguments on a 64-bit kernel.
const ARGUMENTS_BYTES: usize = 48;

pub static ENTER: Definition = Definition {
    system: "raw_syscalls",
    name: "sys_enter",
    perfetto_field: 329,
    kinds: KINDS,
    decoding: Decoding::Fields(FieldDecoder {
        // A kernel's payload has the arguments as one array, and Perfetto has each as a number.
        specs: &[FieldSpec::number("id", 1), FieldSpec::text("args", 0), FieldSpec::number("", 2).optional()],
        from_text: |body| {
            let number = number_after(body, b"NR ").or(number_after(body, b"id="))?;
            Some(Values::new(&[Value::Number(number), Value::Absent, first_printed_argument(body)]))
        },
        build: |Values([number, array, first, ..]), _| {
            let array = array.text().filter(|bytes| bytes.len() == ARGUMENTS_BYTES);
            Some(KernelEvent::Step(ActivityStep::SystemCall {
                number: number.or_zero(),
                name: Payload::default(),
                first_argument: first.number().or_else(|| u64_at(array?, 0)),
            }))
        },
    }),
};

pub static EXIT: Definition = Definition {
    system: "raw_syscalls",
    name: "sys_exit",
    perfetto_field: 330,
    kinds: KINDS,
    decoding: Decoding::Fields(FieldDecoder {
        specs: &[],
        from_text: |_| Some(Values::default()),
        build: |_, _| Some(END),
    }),
};

/// Stands for each system call's own pair of events, `sys_enter_NAME` and `sys_exit_NAME`. tracefs prints those as
/// `sys_NAME(…)` and `sys_NAME -> 0x0`.
pub static NAMED: Definition = Definition {
    system: "syscalls",
    name: "sys_",
    // Perfetto has no field number for this event.
    perfetto_field: 0,
    kinds: KINDS,
    decoding: Decoding::Fields(FieldDecoder {
        // After a slot for the printed text come the names that a telling first argument has.
        specs: &[
            FieldSpec::text("", 0),
            FieldSpec::number("fd", 0).optional(),
            FieldSpec::number("uaddr", 0).optional(),
            FieldSpec::number("upid", 0).optional(),
        ],
        from_text: |body| Some(Values::new(&[Value::Text(body.0), first_printed_argument(body)])),
        build: build_named,
    }),
};

/// Parses the first argument in `NR 0 (3, 7ffd0, 1)`, `(fd: 3, buf: 7ffd0)` or `fd: 0x00000003, buf: 0x7ffd0`. It is
/// hexadecimal in all of them.
fn first_printed_argument(body: Scanner) -> Value {
    let parse = || {
        let (_, arguments) = str::from_utf8(body.0).ok()?.split_once(['(', ':'])?;
        let word = arguments.split([',', ')']).next()?.rsplit(' ').next()?;
        u64::from_str_radix(word.trim_start_matches("0x"), 16).ok()
    };
    parse().map_or(Value::Absent, Value::Number)
}

/// Tells an entry from an exit by the event's name, or else by how its printed text starts.
fn build_named(values: &Values, payloads: &mut Payloads) -> Option<KernelEvent> {
    let event = values.event_name();
    let Values([printed_text, descriptor, address, pid, ..]) = values;
    let body = printed_text.string();
    let name = match event.strip_prefix(b"sys_enter_") {
        Some(call) => payloads.add(&[b"sys_", call].concat()),
        None if body.starts_with(b"(") => payloads.add(event),
        None if body.starts_with(b"->") || event.starts_with(b"sys_exit_") => return Some(END),
        None => return None,
    };
    let first_argument = descriptor.number().or(address.number()).or(pid.number());
    Some(KernelEvent::Step(ActivityStep::SystemCall { number: 0, name, first_argument }))
}
