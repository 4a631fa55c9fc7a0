//! `sched_process_exec`: a task starts another program. `old_pid` differs from `pid` if the caller was not its
//! process's leader.

use super::{Decoding, Definition, FieldDecoder, FieldSpec, Value, Values};
use crate::base::bytes::until_nul;
use crate::event::Kinds;
use crate::format::linux::KernelEvent;
use crate::format::linux::printed::number_field;
use crate::format::linux::scanner::Scanner;
use crate::format::payloads::Payloads;

pub static EXEC: Definition = Definition {
    system: "sched",
    name: "sched_process_exec",
    perfetto_field: 237,
    kinds: Kinds::OF_TASKS,
    decoding: Decoding::Fields(FieldDecoder {
        specs: &[
            FieldSpec::number("pid", 2),
            FieldSpec::number("old_pid", 3),
            FieldSpec::text("filename", 1),
        ],
        from_text,
        build,
    }),
};

/// Parses `filename=/bin/ls pid=7 old_pid=7`. The ids are found from the end, since a file name can hold anything.
/// perf may print an address and a symbol after them.
fn from_text(body: Scanner) -> Option<Values> {
    let (before, rest) = body.0.split_at(memchr::memmem::rfind(body.0, b" pid=")?);
    let mut ids = Scanner(rest);
    let tid = number_field(&mut ids, b" pid=")?;
    let old_tid = number_field(&mut ids, b" old_pid=").unwrap_or(tid);
    let program = before.strip_prefix(b"filename=").map_or(Value::Absent, Value::Text);
    Some(Values::new(&[Value::of_id(tid), Value::of_id(old_tid), program]))
}

fn build(Values([tid, old_tid, program, ..]): &Values, payloads: &mut Payloads) -> Option<KernelEvent> {
    let program = payloads.add(until_nul(program.text().unwrap_or_default()));
    Some(KernelEvent::Exec { tid: tid.id(), old_tid: old_tid.id(), program })
}
