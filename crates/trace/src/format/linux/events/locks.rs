//! `lock:contention_begin` and `lock:contention_end`: a thread waits for one of the kernel's own locks.

use super::{Decoding, Definition, FieldDecoder, FieldSpec, Value, Values};
use crate::event::Kinds;
use crate::format::linux::KernelEvent;
use crate::format::linux::scanner::Scanner;
use crate::format::step::ActivityStep;

pub static BEGIN: Definition = Definition {
    system: "lock",
    name: "contention_begin",
    // Perfetto has no field number for this event.
    perfetto_field: 0,
    kinds: Kinds::CALLS,
    decoding: Decoding::Fields(FieldDecoder {
        specs: &[FieldSpec::number("lock_addr", 0)],
        from_text: address_from_text,
        build: |Values([address, ..]), _| {
            Some(KernelEvent::Step(ActivityStep::LockContention(address.or_zero())))
        },
    }),
};

pub static END: Definition = Definition {
    system: "lock",
    name: "contention_end",
    perfetto_field: 0,
    kinds: Kinds::CALLS,
    decoding: Decoding::Fields(FieldDecoder {
        specs: &[],
        from_text: |_| Some(Values::default()),
        build: |_, _| Some(KernelEvent::Step(ActivityStep::LockContentionEnd)),
    }),
};

/// Parses `0xffff8881 (flags=MUTEX)`. tracefs prints the address without `0x`.
fn address_from_text(mut body: Scanner) -> Option<Values> {
    let word = str::from_utf8(body.take_while(|byte| byte != b' ')).ok()?;
    Some(Values::new(&[Value::Number(u64::from_str_radix(word.trim_start_matches("0x"), 16).ok()?)]))
}
