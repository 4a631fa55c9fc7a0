//! The one table of the kernel's events that runlane reads. The binary, text and Perfetto readers all go by it.

mod binder;
pub mod block;
mod command_line;
mod definition;
mod driver_markers;
mod exec;
mod exit;
mod fences;
mod fork;
mod interrupts;
mod marker;
mod new_task;
mod power;
mod recording;
mod rename;
mod scheduling;
mod suspend;
mod system_calls;
pub mod work;

use std::sync::LazyLock;

pub use definition::{Decoding, Definition, FieldSpec, Fields, Value, Values};

use crate::event::Kinds;

/// The most frequent come first.
pub static EVENTS: [&Definition; 14] = [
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
    &command_line::COMMAND_LINE,
    &recording::RECORDING,
    &suspend::SUSPEND,
    &suspend::SUSPEND_MINIMAL,
];

/// The events that tracks are made of. They stand apart, so that a load does not search through them.
pub static ACTIVITY: [&Definition; 28] = [
    &power::IDLE,
    &power::FREQUENCY,
    &interrupts::SOFT_ENTRY,
    &interrupts::SOFT_EXIT,
    &interrupts::HANDLER_ENTRY,
    &interrupts::HANDLER_EXIT,
    &interrupts::VECTOR_ENTRY,
    &interrupts::VECTOR_EXIT,
    &interrupts::IPI_ENTRY,
    &interrupts::IPI_EXIT,
    &system_calls::ENTER,
    &system_calls::EXIT,
    &binder::SEND,
    &binder::RECEIVE,
    &work::START,
    &work::END,
    &fences::MADE,
    &fences::SIGNALLED,
    &fences::WAIT,
    &fences::WAITED,
    &block::ISSUE,
    &block::COMPLETE,
    &driver_markers::ZERO,
    &driver_markers::DISPLAY,
    &driver_markers::GRAPHICS_2D,
    &driver_markers::MALI,
    &driver_markers::SAMSUNG,
    &driver_markers::QUALCOMM,
];

pub fn activity_named(name: &[u8]) -> Option<&'static Definition> {
    let exact = ACTIVITY.iter().copied().find(|event| event.name.as_bytes() == name);
    exact
        .or_else(|| interrupts::of_a_vector(name))
        .or(name.starts_with(b"sys_").then_some(&system_calls::NAMED))
}

/// Text names no system, or not always.
#[inline]
pub fn named(name: &[u8]) -> Option<&'static Definition> {
    EVENTS.iter().copied().find(|event| event.name.as_bytes() == name)
}

#[inline]
pub fn numbered_by_perfetto(number: u32) -> Option<&'static Definition> {
    /// For each of Perfetto's numbers up to the highest that is used.
    static BY_NUMBER: LazyLock<Vec<Option<&Definition>>> = LazyLock::new(|| {
        let all = || EVENTS.iter().chain(&ACTIVITY).copied();
        let highest = all().map(|event| event.perfetto).max().unwrap_or(0);
        (0..=highest).map(|number| all().find(|event| event.perfetto == number)).collect()
    });
    *BY_NUMBER.get(number as usize)?
}

/// What a chunk may hold, in a format that cannot tell without decoding it.
pub fn all_kinds() -> Kinds {
    EVENTS.iter().fold(Kinds::ACTIVITY, |kinds, event| kinds | event.kinds)
}
