//! What the Linux formats share. perf.data, trace.dat, ftrace text and Perfetto all decode into the same
//! [`LinuxRecord`]s, and one [`Translator`] turns those into runlane's events.
//!
//! - `record` defines the records, and `events` is the table of kernel events that they are built from.
//! - `tracing_data`, `field_layout`, `tracepoint` and `described` decode binary tracepoint payloads.
//! - `scanner`, `printed` and `atrace` parse events that were printed as text.
//! - `state`, `namespace` and `legend` interpret a trace's state bits, task ids and kernel addresses.
//! - `call_shape` knows which argument of a system call names what it waits on.
//! - `translate` follows each task through the records, and `sightings` finds the threads of a trace without switches.
//! - `stack_role` and `stack_owners` match stacks to events.
//! - `open_slices` and `masking` serve cuts, which are time ranges of a trace written to a new file.

pub mod atrace;
mod call_shape;
pub mod described;
pub mod events;
mod field_layout;
mod legend;
mod masking;
mod namespace;
mod open_slices;
pub mod printed;
mod record;
pub mod scanner;
mod sightings;
mod stack_owners;
mod stack_role;
pub mod state;
pub mod tracepoint;
pub mod tracing_data;
mod translate;

pub use call_shape::CallShape;
pub use legend::{KernelNames, is_system_call};
pub use masking::mask_payload;
pub use namespace::Namespace;
pub use open_slices::OpenSlices;
pub use record::{
    Comm, KernelEvent, LinuxRecord, ListedProcess, NO_CPU, NewState, StateChange, SuspendStep, Switch, Task,
    WakeKind, wake_context, wake_target,
};
pub use sightings::Sightings;
pub use stack_owners::{FTRACE_USER_FRAMES, PERF_CHAIN_FRAMES, StackOwners};
pub use translate::Translator;
