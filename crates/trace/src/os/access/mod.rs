//! Who may read and write a file: giving a copy its original's rights, and keeping an output as private as its source.

#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

use std::fs::File;
use std::path::Path;

#[cfg(unix)]
pub use unix::{create_like, take_over};
#[cfg(windows)]
pub use windows::{create_like, take_over};

/// An open file and its path. Permissions are read from the handle on Unix, and from the path on Windows.
#[derive(Clone, Copy)]
pub struct NamedFile<'a> {
    pub file: &'a File,
    pub path: &'a Path,
}
