//! `task_rename`: a task gets another name. Newer kernels leave out the tid, since it is the running task's.

use super::{Decoding, Definition, FieldDecoder, FieldSpec, Value, Values};
use crate::event::Kinds;
use crate::format::linux::printed::{LONGEST_NAME, parse_name_then};
use crate::format::linux::scanner::Scanner;
use crate::format::linux::{Comm, KernelEvent};
use crate::format::payloads::Payloads;

pub static RENAME: Definition = Definition {
    system: "task",
    name: "task_rename",
    perfetto_field: 236,
    kinds: Kinds::OF_TASKS,
    decoding: Decoding::Fields(FieldDecoder {
        specs: &[FieldSpec::number("pid", 1).optional(), FieldSpec::text("newcomm", 3)],
        from_text,
        build,
    }),
};

/// Parses `pid=7 oldcomm=sh newcomm=ls oom_score_adj=0`, whose first and last fields are optional.
fn from_text(mut body: Scanner) -> Option<Values> {
    let tid = body.literal(b"pid=").and_then(Scanner::signed).map_or(Value::Absent, Value::of_id);
    parse_name_then(body.spaces().literal(b"oldcomm=")?, b' ', |text| text.literal(b"newcomm=").map(drop))?;
    let comm = match parse_name_then(&mut body, b' ', |text| text.literal(b"oom_score_adj=").map(drop)) {
        Some((comm, ())) => comm,
        None if body.0.len() <= LONGEST_NAME => Comm::new(body.0),
        None => return None,
    };
    Some(Values::new(&[tid, Value::Name(comm)]))
}

fn build(Values([tid, comm, ..]): &Values, _: &mut Payloads) -> Option<KernelEvent> {
    Some(KernelEvent::Rename { tid: Some(tid.id()).filter(|&tid| tid > 0), comm: comm.comm() })
}
