//! What the Linux formats share: one vocabulary of kernel events, and one translation of it into ours.

mod record;
pub mod state;
pub mod tracepoint;
pub mod tracing_data;
mod translate;

pub use record::{Action, Comm, LinuxRecord, NO_CPU, Switch, Task, WakeKind, needs_switches, wake_context};
pub use translate::Translator;
