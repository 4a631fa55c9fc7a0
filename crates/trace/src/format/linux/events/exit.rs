//! `sched_process_exit`: a task begins to exit. It keeps running until its last switch.

use super::{Decoding, Definition, FieldDecoder, FieldSpec, Value, Values};
use crate::event::Kinds;
use crate::format::linux::KernelEvent;
use crate::format::linux::printed::subject;
use crate::format::linux::scanner::Scanner;
use crate::format::payloads::Payloads;

pub static EXIT: Definition = Definition {
    system: "sched",
    name: "sched_process_exit",
    perfetto_field: 238,
    kinds: Kinds::OF_TASKS.union(Kinds::EXITS_ONLY),
    decoding: Decoding::Fields(FieldDecoder {
        specs: &[FieldSpec::number("pid", 2), FieldSpec::text("comm", 1)],
        from_text,
        build,
    }),
};

fn from_text(mut body: Scanner) -> Option<Values> {
    let (comm, tid) = subject(&mut body)?;
    Some(Values::new(&[Value::of_id(tid), Value::Name(comm)]))
}

fn build(Values([tid, comm, ..]): &Values, _: &mut Payloads) -> Option<KernelEvent> {
    Some(KernelEvent::Exit { tid: tid.id(), comm: comm.comm() })
}
