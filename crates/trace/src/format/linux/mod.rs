//! What the Linux formats share: one vocabulary of kernel events, and one translation of it into ours.

pub mod atrace;
pub mod described;
pub mod events;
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

pub use legend::Legend;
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
