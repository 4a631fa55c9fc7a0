//! What the Linux formats share: one vocabulary of kernel events, and one translation of it into ours.

mod namespace;
mod open_slices;
mod record;
pub mod state;
pub mod tracepoint;
pub mod tracing_data;
mod translate;

pub use namespace::Namespace;
pub use open_slices::OpenSlices;
pub use record::{
    Comm, KernelEvent, LinuxRecord, NO_CPU, NewState, StateChange, SuspendStep, Switch, Task, WakeKind,
    needs_switches, wake_context, wake_target,
};
pub use translate::Translator;
