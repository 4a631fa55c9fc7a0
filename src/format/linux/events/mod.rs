//! The one table of the kernel's events that runlane reads. The binary, text and Perfetto readers all go by it.

mod definition;
mod exec;
mod exit;
mod fork;
mod marker;
mod new_task;
mod rename;
mod scheduling;
mod suspend;

pub use definition::{Decoding, Definition, FieldSpec, Fields, Value, Values};

use crate::event::Kinds;

/// The most frequent come first.
pub static EVENTS: [&Definition; 12] = [
    &scheduling::SWITCH,
    &scheduling::WAKING,
    &scheduling::WAKEUP,
    &marker::PRINT,
    &scheduling::WAKEUP_NEW,
    &fork::FORK,
    &new_task::NEW_TASK,
    &exit::EXIT,
    &exec::EXEC,
    &rename::RENAME,
    &suspend::SUSPEND,
    &suspend::SUSPEND_MINIMAL,
];

/// Text names no system, or not always.
#[inline]
pub fn named(name: &[u8]) -> Option<&'static Definition> {
    EVENTS.iter().copied().find(|event| event.name.as_bytes() == name)
}

#[inline]
pub fn numbered_by_perfetto(number: u32) -> Option<&'static Definition> {
    EVENTS.iter().copied().find(|event| event.perfetto == number)
}

/// What a chunk may hold, in a format that cannot tell without decoding it.
pub fn all_kinds() -> Kinds {
    EVENTS.iter().fold(Kinds::NONE, |kinds, event| kinds | event.kinds)
}
