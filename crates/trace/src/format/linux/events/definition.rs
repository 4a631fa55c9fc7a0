//! What a row of the table says about an event.

use crate::base::bytes::until_nul;
use crate::event::Kinds;
use crate::format::linux::scanner::Scanner;
use crate::format::linux::{Comm, KernelEvent, WakeKind};
use crate::format::payloads::Payloads;

/// With one for the event's own name.
const MAX_FIELDS: usize = 8;

pub struct Definition {
    /// Another system may have an event of the same name.
    pub system: &'static str,
    pub name: &'static str,
    /// Its field in Perfetto's `FtraceEvent`, or 0.
    pub perfetto: u32,
    /// A pass that wants none of these does not decode it.
    pub kinds: Kinds,
    pub decoding: Decoding,
}

impl Definition {
    /// One that makes a [`Step`](crate::format::step::Step).
    pub const fn of_fields(
        system: &'static str,
        name: &'static str,
        perfetto: u32,
        kinds: Kinds,
        fields: Fields,
    ) -> Definition {
        Definition { system, name, perfetto, kinds, decoding: Decoding::Fields(fields) }
    }
}

pub enum Decoding {
    /// Nearly every event is one of these two, so each reader has code of its own for them.
    Switch,
    Wake(WakeKind),
    Fields(Fields),
}

pub struct Fields {
    pub specs: &'static [FieldSpec],
    /// Reads them from the printed event. `None` if it is not understood.
    pub from_text: for<'a> fn(Scanner<'a>) -> Option<Values<'a>>,
    /// `None` if the event turns out to be of no interest.
    pub build: fn(&Values, &mut Payloads) -> Option<KernelEvent>,
}

#[derive(Clone, Copy)]
pub struct FieldSpec {
    /// As in the tracepoint's format description.
    pub name: &'static str,
    /// Its number in the event's Perfetto message.
    pub perfetto: u32,
    pub is_text: bool,
    /// Some kernels lack it.
    pub is_optional: bool,
}

impl FieldSpec {
    pub const fn number(name: &'static str, perfetto: u32) -> FieldSpec {
        FieldSpec { name, perfetto, is_text: false, is_optional: false }
    }

    pub const fn text(name: &'static str, perfetto: u32) -> FieldSpec {
        FieldSpec { name, perfetto, is_text: true, is_optional: true }
    }

    pub const fn optional(self) -> FieldSpec {
        FieldSpec { is_optional: true, ..self }
    }
}

#[derive(Clone, Copy, Default)]
pub enum Value<'a> {
    /// Also for a string of which the event has only the address.
    #[default]
    Absent,
    Number(u64),
    Text(&'a [u8]),
    Name(Comm),
}

impl<'a> Value<'a> {
    pub fn of_id(id: i32) -> Value<'a> {
        Value::Number(id as u64)
    }

    pub fn number(self) -> Option<u64> {
        if let Value::Number(number) = self { Some(number) } else { None }
    }

    /// -1 if it is absent, as the kernel itself would write.
    pub fn id(self) -> i32 {
        self.number().map_or(-1, |id| id as i32)
    }

    pub fn text(self) -> Option<&'a [u8]> {
        if let Value::Text(text) = self { Some(text) } else { None }
    }

    /// Protobuf may leave a 0 out.
    pub fn or_zero(self) -> u64 {
        self.number().unwrap_or(0)
    }

    /// Up to any NUL, and empty if it is absent.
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

/// In the order of the event's specs.
#[derive(Default)]
pub struct Values<'a>(pub [Value<'a>; MAX_FIELDS]);

impl<'a> Values<'a> {
    pub fn new(values: &[Value<'a>]) -> Values<'a> {
        let mut all = Values::default();
        all.0[..values.len()].copy_from_slice(values);
        all
    }

    /// For a definition that stands for a family of events.
    pub fn of_event(mut self, name: &'a [u8]) -> Values<'a> {
        self.0[MAX_FIELDS - 1] = Value::Text(name);
        self
    }

    pub fn event_name(&self) -> &'a [u8] {
        self.0[MAX_FIELDS - 1].text().unwrap_or_default()
    }
}
