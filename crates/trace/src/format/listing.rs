//! Any event of a file, by its name. Its fields are decoded only if they are asked for.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::base::bytes::text_up_to;
use crate::base::limits;
use crate::event::{Kinds, Time};

pub type Fields = Map<String, Value>;

pub struct Listed<'a> {
    pub time: Time,
    pub cpu: Option<u32>,
    pub tid: Option<u32>,
    pub name: &'a [u8],
    pub shown: Shown,
    pub fields: &'a dyn Fn() -> Fields,
}

pub type Visit<'a> = &'a mut dyn FnMut(&Listed);

/// Where runlane shows a kind of event, beside the list of all.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Shown {
    Lanes,
    Stacks,
    /// As slices, counters or marks.
    Markers,
    Slices,
    Counters,
    Interrupts,
    Disk,
    OnlyListed,
}

impl Shown {
    /// Of an event that the passes for these kinds decode.
    pub fn of(kinds: Kinds) -> Shown {
        match kinds {
            Kinds::NONE => Shown::OnlyListed,
            Kinds::SLICES => Shown::Slices,
            Kinds::COUNTERS => Shown::Counters,
            Kinds::INTERRUPTS => Shown::Interrupts,
            Kinds::DISK => Shown::Disk,
            _ if kinds.any_of(Kinds::MARKS | Kinds::SLICES) => Shown::Markers,
            _ => Shown::Lanes,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Shown::Lanes => "lanes",
            Shown::Stacks => "stacks",
            Shown::Markers => "markers",
            Shown::Slices => "slices",
            Shown::Counters => "counters",
            Shown::Interrupts => "interrupts",
            Shown::Disk => "disk",
            Shown::OnlyListed => "events",
        }
    }
}

pub fn text_value(bytes: &[u8]) -> Value {
    text_up_to(bytes, limits::FIELD_BYTES).into()
}

/// As text, since JSON's readers round large numbers and people know addresses so.
pub fn hex_value(number: u64) -> Value {
    format!("{number:#x}").into()
}

pub fn bytes_value(bytes: &[u8]) -> Value {
    let shown = bytes.iter().take(limits::FIELD_BYTES / 2).map(|byte| format!("{byte:02x}"));
    shown.chain((bytes.len() > limits::FIELD_BYTES / 2).then(|| "…".to_owned())).collect::<String>().into()
}

/// Up to the limit on their number.
pub fn fields_of<Name: Into<String>>(all: impl IntoIterator<Item = (Name, Value)>) -> Fields {
    all.into_iter().take(limits::FIELDS).map(|(name, value)| (name.into(), value)).collect()
}

/// For the arguments of a slice. Empty if there are none.
pub fn as_arguments(fields: Fields) -> String {
    if fields.is_empty() { String::new() } else { Value::Object(fields).to_string() }
}
