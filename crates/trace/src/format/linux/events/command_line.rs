//! A process's arguments, which no kernel event has. runlane's own recorder reads them and writes this.

use super::{Definition, FieldSpec, Fields, Value, Values};
use crate::base::bytes::until_nul;
use crate::event::Kinds;
use crate::format::linux::printed::number_field;
use crate::format::linux::scanner::Scanner;
use crate::format::linux::{KernelEvent, ListedProcess};
use crate::format::payloads::Payloads;

pub static COMMAND_LINE: Definition = Definition::of_fields(
    "runlane",
    "command_line",
    0,
    Kinds::OF_TASKS,
    Fields { specs: &[FieldSpec::number("pid", 0), FieldSpec::text("line", 0)], from_text, build },
);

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
