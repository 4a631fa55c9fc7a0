//! Reads what runlane's recorder learnt from a language's runtime. docs/marks.md specifies the events, under
//! "Recordings".

use crate::base::bytes::{text, u32_at, u64_at, until_nul};
use crate::stacks::{Collector, Symbol};

/// A payload's own fields follow those that all tracepoints have.
const FIELDS_OFFSET: usize = 8;
/// Any more would bury the other notes.
const MAX_NOTES: usize = 8;

/// The text that the field at `offset` points to. The field's low half is the text's offset in the payload.
fn located_text(payload: &[u8], offset: usize) -> Option<String> {
    let start = u32_at(payload, offset)? as u16;
    Some(text(until_nul(payload.get(usize::from(start)..)?)))
}

/// Applies the payload of a `runlane:frame`. `None` if it is too short.
pub fn define_frame(payload: &[u8], out: &mut Collector) -> Option<()> {
    let address = u64_at(payload, FIELDS_OFFSET)?;
    let line = u32_at(payload, FIELDS_OFFSET + 8)?;
    let module = located_text(payload, FIELDS_OFFSET + 12)?;
    let function = located_text(payload, FIELDS_OFFSET + 16)?;
    let file = located_text(payload, FIELDS_OFFSET + 20)?;
    let symbol = Symbol {
        function: function.into(),
        file: (!file.is_empty()).then(|| file.into()),
        line: (line > 0).then_some(line),
    };
    out.define(address, module, symbol);
    Some(())
}

/// Applies the payload of a `runlane:note`. `None` if it is too short.
pub fn note(payload: &[u8], out: &mut Collector) -> Option<()> {
    let note = text(until_nul(payload.get(FIELDS_OFFSET..)?));
    if out.stacks.notes.len() < MAX_NOTES && !out.stacks.notes.contains(&note) {
        out.note(note);
    }
    Some(())
}
