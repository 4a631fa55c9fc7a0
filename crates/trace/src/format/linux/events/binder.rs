//! Android's binder events: calls between processes, and the replies to them.
//!
//! Each event becomes a *step*: one end of a slice (a named piece of work), which is paired with the other later.

use super::{Decoding, Definition, FieldDecoder, FieldSpec, Value, Values};
use crate::event::Kinds;
use crate::format::linux::KernelEvent;
use crate::format::linux::printed::number_after;
use crate::format::linux::scanner::Scanner;
use crate::format::step::ActivityStep;

/// `TF_ONE_WAY`, the flag of a call that expects no reply.
const ONE_WAY: u64 = 1;

pub static SEND: Definition = Definition {
    system: "binder",
    name: "binder_transaction",
    perfetto_field: 50,
    kinds: Kinds::SLICES,
    decoding: Decoding::Fields(FieldDecoder {
        specs: &[
            FieldSpec::number("debug_id", 1),
            FieldSpec::number("reply", 5),
            FieldSpec::number("code", 6),
            FieldSpec::number("flags", 7),
        ],
        from_text: |body| {
            let number = |key: &[u8]| number_after(body, key).map(Value::Number);
            Some(Values::new(&[
                transaction_id(body)?,
                number(b"reply=")?,
                number(b"code=")?,
                number(b"flags=")?,
            ]))
        },
        build: |Values([id, reply, code, flags, ..]), _| {
            let is_reply = reply.or_zero() != 0;
            let is_one_way = flags.or_zero() & ONE_WAY != 0;
            Some(KernelEvent::Step(ActivityStep::BinderSend {
                id: id.or_zero() as u32,
                code: code.or_zero() as u32,
                is_reply,
                is_one_way,
            }))
        },
    }),
};

pub static RECEIVE: Definition = Definition {
    system: "binder",
    name: "binder_transaction_received",
    perfetto_field: 51,
    kinds: Kinds::SLICES,
    decoding: Decoding::Fields(FieldDecoder {
        specs: &[FieldSpec::number("debug_id", 1)],
        from_text: |body| Some(Values::new(&[transaction_id(body)?])),
        build: |Values([id, ..]), _| {
            Some(KernelEvent::Step(ActivityStep::BinderReceive { id: id.or_zero() as u32 }))
        },
    }),
};

/// The transaction's id, which the kernel prints as `transaction=` and raw output as `debug_id=`.
fn transaction_id(body: Scanner) -> Option<Value> {
    number_after(body, b"transaction=").or(number_after(body, b"debug_id=")).map(Value::Number)
}
