//! Files, memory and signals, on any operating system.
//!
//! - Reading: `source` reads a file at offsets, and `spool` makes such a file of a pipe.
//! - Writing safely: `safe_file` by renaming, `overwrite` in place, and `access` for the permissions.
//! - Memory: `memory` has the ceiling. Data beyond it goes through `overflow` into `mapped` files, often as `pages`.
//! - Others: the user's `cache`, the `clock`s, facts about a running `process`, and `signals`.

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
