//! `task_newtask`: a task creates another. Its clone flags tell a thread from a process.

use super::{Decoding, Definition, FieldDecoder, FieldSpec, Value, Values};
use crate::event::Kinds;
use crate::format::linux::printed::parse_name_then;
use crate::format::linux::scanner::Scanner;
use crate::format::linux::{KernelEvent, Task};
use crate::format::payloads::Payloads;

const CLONE_THREAD: u64 = 0x10000;

pub static NEW_TASK: Definition = Definition {
    system: "task",
    name: "task_newtask",
    perfetto_field: 235,
    kinds: Kinds::OF_TASKS,
    decoding: Decoding::Fields(FieldDecoder {
        specs: &[
            FieldSpec::number("pid", 1),
            FieldSpec::text("comm", 2),
            FieldSpec::number("clone_flags", 3),
        ],
        from_text,
        build,
    }),
};

/// Parses `pid=8 comm=sh clone_flags=1200000`. The flags are hexadecimal, with or without `0x`.
fn from_text(mut body: Scanner) -> Option<Values> {
    let tid = body.literal(b"pid=")?.signed()?;
    let flags = |text: &mut Scanner| {
        // The `0x` is skipped if it is there.
        text.literal(b"clone_flags=")?.literal(b"0x");
        u64::from_str_radix(str::from_utf8(text.take_while(|byte| byte.is_ascii_hexdigit())).ok()?, 16).ok()
    };
    let (comm, flags) = parse_name_then(body.literal(b" comm=")?, b' ', flags)?;
    Some(Values::new(&[Value::of_id(tid), Value::Name(comm), Value::Number(flags)]))
}

fn build(Values([tid, comm, flags, ..]): &Values, _: &mut Payloads) -> Option<KernelEvent> {
    let is_thread = flags.number().is_some_and(|flags| flags & CLONE_THREAD != 0);
    Some(KernelEvent::Fork { child: Task::with_tid(tid.id()), comm: comm.comm(), is_thread: Some(is_thread) })
}
