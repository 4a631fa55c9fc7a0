//! Files, memory and signals, on any operating system.

pub mod access;
pub mod cache;
pub mod clock;
pub mod mapped;
pub mod memory;
pub mod overflow;
pub mod overwrite;
pub mod pages;
pub mod process;
pub mod safe_file;
pub mod signals;
pub mod source;
pub mod spool;
