//! Call stacks as a trace records them: which code, in which thread, and when. It reads no file.

mod collector;
mod event_name;
mod module;
mod series;
mod spaces;
mod store;
mod symbol_list;
mod table;

pub use collector::{Collector, Registers, TRUNCATION_ADDRESS, Unwind, Unwound, UserChains};
pub(crate) use event_name::EventName;
pub use module::{Anchor, Module, ModuleKind, PdbId, PeStamp, VDSO, base_name};
pub use series::{Occurrence, Series};
pub use spaces::{Mapping, Space};
pub use store::{Role, Sampling, Stacks, Unit};
pub use symbol_list::{Kallsyms, SymbolList};
pub use table::{Frame, FrameId, ModuleId, StackId, StackTable, Symbol, Symbols};
