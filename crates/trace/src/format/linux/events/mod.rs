//! The table of the kernel events that runlane interprets, with a file for each event or family of events. The
//! binary, text and Perfetto readers all look events up here.
//!
//! *Activity* is what a trace holds beside scheduling: slices, counters, interrupts and disk requests.

mod binder;
pub mod block;
mod command_line;
mod definition;
mod driver_markers;
mod exec;
mod exit;
mod fences;
mod files;
mod fork;
mod interrupts;
mod locks;
mod machine;
mod marker;
mod new_task;
mod power;
mod recording;
mod rename;
mod scheduling;
mod seen;
mod suspend;
mod system_calls;
mod thread_name;
pub mod work;

use std::sync::LazyLock;

pub use definition::{Decoding, Definition, FieldDecoder, FieldSpec, Value, Values};

use crate::event::Kinds;

/// The events that the timeline is built from. The most frequent come first, since a look-up by name is linear.
pub static EVENTS: [&Definition; 16] = [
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
    &thread_name::THREAD_NAME,
    &machine::FOUND,
    &suspend::SUSPEND,
    &suspend::SUSPEND_MINIMAL,
];

/// The events that slices, counters, interrupts, disk requests and calls are made of. They have a table of their own,
/// so that loading the timeline does not search through them.
pub static ACTIVITY: [&Definition; 41] = [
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
    &fences::CREATED,
    &fences::SIGNALLED,
    &fences::WAIT_START,
    &fences::WAIT_END,
    &block::ISSUE,
    &block::COMPLETE,
    &driver_markers::ZERO,
    &driver_markers::DISPLAY,
    &driver_markers::GRAPHICS_2D,
    &driver_markers::MALI,
    &driver_markers::SAMSUNG,
    &driver_markers::QUALCOMM,
    &seen::WAIT,
    &seen::USAGE,
    &machine::CGROUP,
    &machine::COUNTER,
    &machine::DISK,
    &files::READ_START,
    &files::READ_END,
    &files::WRITE_START,
    &files::WRITE_END,
    &files::SYNC_START,
    &files::SYNC_END,
    &locks::BEGIN,
    &locks::END,
];

/// Looks up an event in [`ACTIVITY`], or in the families of x86 interrupt vectors and named system calls.
pub fn activity_named(name: &[u8]) -> Option<&'static Definition> {
    let exact = ACTIVITY.iter().copied().find(|event| event.name.as_bytes() == name);
    exact
        .or_else(|| interrupts::vector_event_named(name))
        .or(name.starts_with(b"sys_").then_some(&system_calls::NAMED))
}

/// Looks up an event in [`EVENTS`] by its name alone, since text traces do not always give the system.
#[inline]
pub fn named(name: &[u8]) -> Option<&'static Definition> {
    EVENTS.iter().copied().find(|event| event.name.as_bytes() == name)
}

/// Looks up an event in both tables by its field number in Perfetto's `FtraceEvent`.
#[inline]
pub fn numbered_by_perfetto(number: u32) -> Option<&'static Definition> {
    /// Indexed by field number, up to the highest in the tables.
    static BY_NUMBER: LazyLock<Vec<Option<&Definition>>> = LazyLock::new(|| {
        let definitions = || EVENTS.iter().chain(&ACTIVITY).copied();
        let highest = definitions().map(|event| event.perfetto_field).max().unwrap_or(0);
        (0..=highest).map(|number| definitions().find(|event| event.perfetto_field == number)).collect()
    });
    *BY_NUMBER.get(number as usize)?
}

/// Every kind that the tables can yield, for a format that cannot tell what a chunk holds without decoding it.
pub fn all_kinds() -> Kinds {
    EVENTS.iter().fold(Kinds::ACTIVITY, |kinds, event| kinds | event.kinds)
}
