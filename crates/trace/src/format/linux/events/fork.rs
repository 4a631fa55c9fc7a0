//! `sched_process_fork`: a task creates another. The event does not say whether the child is a thread or a process.

use super::{Decoding, Definition, FieldDecoder, FieldSpec, Value, Values};
use crate::event::Kinds;
use crate::format::linux::printed::parse_name_then;
use crate::format::linux::scanner::Scanner;
use crate::format::linux::{KernelEvent, Task};
use crate::format::payloads::Payloads;

pub static FORK: Definition = Definition {
    system: "sched",
    name: "sched_process_fork",
    perfetto_field: 239,
    kinds: Kinds::OF_TASKS,
    decoding: Decoding::Fields(FieldDecoder {
        specs: &[FieldSpec::number("child_pid", 4), FieldSpec::text("child_comm", 3)],
        from_text,
        build,
    }),
};

/// Parses `comm=sh pid=7 child_comm=sh child_pid=8`.
fn from_text(mut body: Scanner) -> Option<Values> {
    // Raw output has `parent_comm` and `parent_pid` in place of `comm` and `pid`.
    let prefix: &[u8] = if body.literal(b"parent_").is_some() { b"parent_" } else { b"" };
    parse_name_then(body.literal(b"comm=")?, b' ', |text| {
        text.literal(prefix)?.literal(b"pid=")?.signed()?;
        text.literal(b" child_comm=")?;
        Some(())
    })?;
    let (comm, tid) = parse_name_then(&mut body, b' ', |text| text.literal(b"child_pid=")?.signed())?;
    Some(Values::new(&[Value::of_id(tid), Value::Name(comm)]))
}

fn build(Values([tid, comm, ..]): &Values, _: &mut Payloads) -> Option<KernelEvent> {
    Some(KernelEvent::Fork { child: Task::with_tid(tid.id()), comm: comm.comm(), is_thread: None })
}
