//! Names for frames, from symbol files on this machine or on servers that the user has named.

mod archive;
mod demangle;
mod dwarf;
mod elf;
pub mod files;
mod go;
mod jit;
mod kernel;
mod names;
mod pdb;
mod running;
mod search;
#[cfg(feature = "servers")]
mod servers;
mod sources;
mod split_dwarf;
mod symbolizer;
mod unwind;

pub use names::{Lack, Names};
#[cfg(target_os = "linux")]
pub use search::build_id_of_mapped;
pub use sources::{Sources, is_url};
pub use symbolizer::Symbolizer;
pub use unwind::Unwinder;
