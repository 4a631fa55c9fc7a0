//! The form in which every format lists its raw events: a name, and fields that are decoded only when asked for.
//!
//! *Lanes* are the timeline's rows of threads and CPUs. *Slices* are named pieces of work, such as atrace sections.
//! *Markers* are texts that programs write into the trace.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::base::bytes::text_up_to;
use crate::base::limits;
use crate::event::{Kinds, Time};

/// An event's fields by name, as JSON values.
pub type Fields = Map<String, Value>;

/// One raw event, as a reader hands it to a [`Visit`] callback.
pub struct ListedEvent<'a> {
    pub time: Time,
    pub cpu: Option<u32>,
    pub tid: Option<u32>,
    pub name: &'a [u8],
    pub shown: ShownIn,
    /// Decodes the event's fields.
    pub fields: &'a dyn Fn() -> Fields,
}

/// The callback that receives each listed event.
pub type Visit<'a> = &'a mut dyn FnMut(&ListedEvent);

/// Where runlane shows a kind of event, apart from the list of all events.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ShownIn {
    Lanes,
    Stacks,
    /// As slices, counters or marks.
    Markers,
    Slices,
    Counters,
    Interrupts,
    Disk,
    /// As what a wait is on, or as a thread's use of the kernel.
    Calls,
    /// Nowhere but in the list of all events.
    OnlyListed,
}

impl ShownIn {
    /// Where an event is shown that decodes to these `kinds`.
    pub fn of(kinds: Kinds) -> ShownIn {
        match kinds {
            Kinds::NONE => ShownIn::OnlyListed,
            _ if kinds.without(Kinds::CALLS) == Kinds::SLICES => ShownIn::Slices,
            Kinds::COUNTERS => ShownIn::Counters,
            Kinds::INTERRUPTS => ShownIn::Interrupts,
            Kinds::DISK => ShownIn::Disk,
            Kinds::CALLS => ShownIn::Calls,
            _ if kinds.intersects(Kinds::MARKS | Kinds::SLICES) => ShownIn::Markers,
            _ => ShownIn::Lanes,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            ShownIn::Lanes => "lanes",
            ShownIn::Stacks => "stacks",
            ShownIn::Markers => "markers",
            ShownIn::Slices => "slices",
            ShownIn::Counters => "counters",
            ShownIn::Interrupts => "interrupts",
            ShownIn::Disk => "disk",
            ShownIn::Calls => "calls",
            ShownIn::OnlyListed => "events",
        }
    }
}

/// A text field, truncated to the limit on a field's size.
pub fn text_value(bytes: &[u8]) -> Value {
    text_up_to(bytes, limits::FIELD_BYTES).into()
}

/// A hexadecimal string. Readers of JSON round large numbers, and people know addresses in this form.
pub fn hex_value(number: u64) -> Value {
    format!("{number:#x}").into()
}

/// A binary field as hexadecimal digits, truncated to the limit on a field's size.
pub fn bytes_value(bytes: &[u8]) -> Value {
    let max_bytes = limits::FIELD_BYTES / 2;
    let mut digits: String = bytes.iter().take(max_bytes).map(|byte| format!("{byte:02x}")).collect();
    if bytes.len() > max_bytes {
        digits.push('…');
    }
    digits.into()
}

/// Collects named values into [`Fields`], up to the limit on the number of fields.
pub fn fields_of<Name: Into<String>>(pairs: impl IntoIterator<Item = (Name, Value)>) -> Fields {
    pairs.into_iter().take(limits::FIELDS).map(|(name, value)| (name.into(), value)).collect()
}

/// Formats `fields` as a slice's arguments: a JSON object, or an empty string if there are no fields.
pub fn as_arguments(fields: Fields) -> String {
    if fields.is_empty() { String::new() } else { Value::Object(fields).to_string() }
}
