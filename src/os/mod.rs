//! Files and signals, on any operating system.

pub mod safe_file;
pub mod signals;
pub mod source;
pub mod spool;
