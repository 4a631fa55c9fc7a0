//! `runlane:command_line`: a process's arguments. No kernel event has them, so runlane's recorder reads them and
//! writes this event itself.

use super::{Decoding, Definition, FieldDecoder, FieldSpec, Value, Values};
use crate::base::bytes::until_nul;
use crate::event::Kinds;
use crate::format::linux::printed::number_field;
use crate::format::linux::scanner::Scanner;
use crate::format::linux::{KernelEvent, ListedProcess};
use crate::format::payloads::Payloads;

pub static COMMAND_LINE: Definition = Definition {
    system: "runlane",
    name: "command_line",
    // Perfetto has no field number for this event.
    perfetto_field: 0,
    kinds: Kinds::OF_TASKS,
    decoding: Decoding::Fields(FieldDecoder {
        specs: &[FieldSpec::number("pid", 0), FieldSpec::text("line", 0)],
        from_text,
        build,
    }),
};

/// Parses `pid=7 line=make -j8`.
fn from_text(mut body: Scanner) -> Option<Values> {
    let pid = number_field(&mut body, b"pid=")?;
    Some(Values::new(&[Value::of_id(pid), Value::Text(body.0.strip_prefix(b" line=")?)]))
}

fn build(Values([pid, line, ..]): &Values, payloads: &mut Payloads) -> Option<KernelEvent> {
    let command_line = payloads.add(until_nul(line.text()?));
    Some(KernelEvent::ListedProcess(ListedProcess {
        pid: pid.id(),
        command_line,
        ..ListedProcess::default()
    }))
}
