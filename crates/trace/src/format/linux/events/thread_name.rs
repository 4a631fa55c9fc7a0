//! `runlane:thread_name`: the name that a runtime has for the running thread. The kernel keeps at most 15 bytes of it.

use super::{Decoding, Definition, FieldDecoder, FieldSpec, Value, Values};
use crate::base::bytes::until_nul;
use crate::event::Kinds;
use crate::format::linux::KernelEvent;

pub static THREAD_NAME: Definition = Definition {
    system: "runlane",
    name: "thread_name",
    // Perfetto has no field number for this event.
    perfetto_field: 0,
    kinds: Kinds::THREAD_INFO,
    decoding: Decoding::Fields(FieldDecoder {
        specs: &[FieldSpec::text("name", 0)],
        from_text: |body| Some(Values::new(&[Value::Text(body.0.strip_prefix(b"name=")?)])),
        build: |Values([name, ..]), payloads| {
            Some(KernelEvent::WholeName(payloads.add(until_nul(name.text()?))))
        },
    }),
};
