//! Why a trace could not be read or written.

use std::io;
use std::path::{Path, PathBuf};

/// A failure, with the file that it concerns.
#[derive(Debug, thiserror::Error)]
#[error("{}: {kind}", path.display())]
#[non_exhaustive]
pub struct Error {
    /// The file.
    pub path: PathBuf,
    /// What went wrong.
    pub kind: ErrorKind,
}

/// The sorts of [`Error`].
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The operating system refused.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// The file is not a trace that runlane reads, or is too damaged to start on.
    #[error("{0}")]
    Unreadable(String),
    /// The file exceeds one of the documented limits.
    #[error("{0}, which is past runlane's limit; if the file is not damaged, record a smaller trace")]
    Limit(String),
    /// The work was stopped on request.
    #[error("stopped")]
    Stopped,
}

impl ErrorKind {
    /// Attaches the file that the failure concerns.
    #[doc(hidden)]
    pub fn at(self, path: &Path) -> Error {
        Error { path: path.to_owned(), kind: self }
    }

    /// The error for damage to `what`, a part of the file that reading cannot do without.
    pub(crate) fn damaged(what: &str) -> ErrorKind {
        ErrorKind::Unreadable(format!(
            "{what} is damaged or cut short, and nothing can be read without it; copy or record the trace again"
        ))
    }
}

/// A result whose error does not know its file yet.
pub type Fallible<T> = Result<T, ErrorKind>;
