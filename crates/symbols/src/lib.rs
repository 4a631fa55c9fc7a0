//! Names for stack frames, from symbol files on this machine or on servers that the user has named.
//!
//! Frames are named after their stacks have been read: a module at a time, and only those frames that are shown. Files
//! on this machine answer first, and servers later. Other crates parse the files, so that work runs inside `contained`,
//! which turns a parser's panic into that file's failure.
//!
//! - `symbolizer` is the entry point, `sources` says where it may look, and `names` is its result.
//! - Finding files: `search` for ELF, `archive` for `perf archive`, `running` for live processes, `servers` for
//!   downloads, and `files` for paths from a trace.
//! - Reading them: `elf`, `dwarf`, `split_dwarf`, `go`, `kernel`, `jit` and `pdb`, with `demangle` for the names.
//!   `ahead` begins on that while the stacks are still being read.
//! - `unwind` finds the callers in a copy of a stack, and `program` the data of a running program.

mod ahead;
mod archive;
mod call_sites;
mod demangle;
mod dwarf;
mod elf;
pub mod files;
mod go;
mod jit;
mod kernel;
mod names;
mod pdb;
mod program;
mod running;
mod search;
#[cfg(feature = "servers")]
mod servers;
mod sources;
mod split_dwarf;
mod symbolizer;
mod unwind;

pub use go::GoroutineLayout;
pub use names::{MissingSymbols, Names};
pub use program::ProgramFile;
#[cfg(target_os = "linux")]
pub use search::build_id_of_mapped;
pub use sources::{SymbolSources, is_url};
pub use symbolizer::Symbolizer;
pub use unwind::Unwinder;
