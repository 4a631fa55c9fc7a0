//! Call stacks as a trace records them: which code, in which thread, and when. This module reads no file.
//!
//! A *frame* is a `module` and an offset, and a *stack* is a frame and its caller's stack. The `table` stores each of
//! them once. An *occurrence* is a time and a stack. The `store` keeps occurrences in `series`, under the tid that they
//! concern. A thread's *lane*, its history of states, knows nothing of stacks, so a query walks the lane and the
//! thread's occurrences together.
//!
//! Stacks take a pass of their own, which is made only when something shows them. Workers parse the records, and one
//! thread feeds the `collector` in time order, which applies mappings to address `spaces` and turns addresses into
//! frames. `runtime` has the frames that a language's runtime describes. `symbol_list` and `event_name` are helpers for the readers.

mod collector;
mod event_name;
mod module;
mod runtime;
mod series;
mod spaces;
mod store;
mod symbol_list;
mod table;

pub use collector::{Collector, Registers, TRUNCATION_ADDRESS, Unwind, Unwound, UserChains};
pub(crate) use event_name::EventName;
pub use module::{Anchor, Module, ModuleKind, PdbId, PeStamp, VDSO, base_name};
pub use runtime::{COLLECTING_FRAME, Language, SourceOrigin};
pub use series::{Occurrence, Series};
pub use spaces::{Mapping, Space};
pub use store::{Sampling, StackRole, Stacks, Unit};
pub use symbol_list::{Kallsyms, SymbolList};
pub use table::{Frame, FrameId, ModuleId, StackId, StackTable, Symbol, Symbols};
