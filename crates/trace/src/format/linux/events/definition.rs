//! The types of a row in the table of kernel events: how an event is recognised in each format, which of its fields
//! are read, and how a [`KernelEvent`] is built from them.

use crate::base::bytes::until_nul;
use crate::event::Kinds;
use crate::format::linux::scanner::Scanner;
use crate::format::linux::{Comm, KernelEvent, WakeKind};
use crate::format::payloads::Payloads;

/// The number of slots in [`Values`]. The last is reserved for the event's name.
const MAX_FIELDS: usize = 9;

/// One kernel event that runlane interprets.
pub struct Definition {
    /// The tracepoint's group, such as `sched`. Another system may have an event of the same name.
    pub system: &'static str,
    pub name: &'static str,
    /// The event's field number in Perfetto's `FtraceEvent`, or 0 if it has none.
    pub perfetto_field: u32,
    /// A pass over the trace that wants none of these kinds does not decode the event.
    pub kinds: Kinds,
    pub decoding: Decoding,
}

/// How an event's fields are decoded. Nearly every event is a switch or a wake-up, so each reader has fast code of
/// its own for those two.
pub enum Decoding {
    Switch,
    Wake(WakeKind),
    Fields(FieldDecoder),
}

/// Decodes an event in two steps: a reader extracts the fields in `specs`, and `build` interprets them.
pub struct FieldDecoder {
    pub specs: &'static [FieldSpec],
    /// Extracts the fields from the event's printed form. `None` if the text is not understood.
    pub from_text: for<'a> fn(Scanner<'a>) -> Option<Values<'a>>,
    /// Returns `None` if the event turns out to be of no interest.
    pub build: fn(&Values, &mut Payloads) -> Option<KernelEvent>,
}

/// How to find one field of an event in the binary formats.
#[derive(Clone, Copy)]
pub struct FieldSpec {
    /// The field's name in the tracepoint's format description.
    pub name: &'static str,
    /// The field's number in the event's Perfetto message.
    pub perfetto_field: u32,
    pub is_text: bool,
    /// The event is decoded even on a kernel that lacks this field.
    pub is_optional: bool,
}

impl FieldSpec {
    /// A required integer field.
    pub const fn number(name: &'static str, perfetto_field: u32) -> FieldSpec {
        FieldSpec { name, perfetto_field, is_text: false, is_optional: false }
    }

    /// An optional string field.
    pub const fn text(name: &'static str, perfetto_field: u32) -> FieldSpec {
        FieldSpec { name, perfetto_field, is_text: true, is_optional: true }
    }

    pub const fn optional(self) -> FieldSpec {
        FieldSpec { is_optional: true, ..self }
    }
}

/// The value of one field, whichever format it came from.
#[derive(Clone, Copy, Default)]
pub enum Value<'a> {
    /// The event lacks the field, or has only the address of a string.
    #[default]
    Absent,
    Number(u64),
    Text(&'a [u8]),
    /// A task's name that was parsed from text.
    Name(Comm),
}

impl<'a> Value<'a> {
    /// Wraps a tid or another signed id.
    pub fn of_id(id: i32) -> Value<'a> {
        Value::Number(id as u64)
    }

    pub fn number(self) -> Option<u64> {
        if let Value::Number(number) = self { Some(number) } else { None }
    }

    /// The value as a tid or another signed id. -1 if it is absent, as the kernel itself would write.
    pub fn id(self) -> i32 {
        self.number().map_or(-1, |id| id as i32)
    }

    pub fn text(self) -> Option<&'a [u8]> {
        if let Value::Text(text) = self { Some(text) } else { None }
    }

    /// The number, or 0 if it is absent, since protobuf may omit a field that is 0.
    pub fn or_zero(self) -> u64 {
        self.number().unwrap_or(0)
    }

    /// The text up to any NUL. Empty if it is absent.
    pub fn string(self) -> &'a [u8] {
        until_nul(self.text().unwrap_or_default())
    }

    pub fn comm(self) -> Comm {
        match self {
            Value::Name(comm) => comm,
            Value::Text(text) => Comm::new(text),
            Value::Absent | Value::Number(_) => Comm::default(),
        }
    }
}

/// An event's field values, in the order of its [`FieldSpec`]s.
#[derive(Default)]
pub struct Values<'a>(pub [Value<'a>; MAX_FIELDS]);

impl<'a> Values<'a> {
    pub fn new(values: &[Value<'a>]) -> Values<'a> {
        let mut padded = Values::default();
        padded.0[..values.len()].copy_from_slice(values);
        padded
    }

    /// Attaches the event's name, for a definition that stands for a family of events.
    pub fn of_event(mut self, name: &'a [u8]) -> Values<'a> {
        self.0[MAX_FIELDS - 1] = Value::Text(name);
        self
    }

    pub fn event_name(&self) -> &'a [u8] {
        self.0[MAX_FIELDS - 1].text().unwrap_or_default()
    }
}
