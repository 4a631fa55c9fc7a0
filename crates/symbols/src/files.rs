//! Opening files whose names come from a trace.

use std::fs::{File, Metadata};
use std::io::Read;
use std::path::{Path, PathBuf};

use encoding_rs_io::DecodeReaderBytesBuilder;
use runlane_trace::base::bytes::text;
use runlane_trace::base::limits;

use super::Lack;

/// Only an ordinary file with a size is opened. A FIFO, a device or `/proc/kmsg` could block, or lose what is read.
pub fn open(path: &Path, limit: u64) -> Result<File, Lack> {
    let metadata = path.metadata().ok().filter(|metadata| metadata.is_file()).ok_or(Lack::NotFound)?;
    match metadata.len() {
        0 => Err(Lack::unreadable(path, "it is empty")),
        size if size > limit => {
            Err(Lack::unreadable(path, format!("it is larger than runlane's limit of {} MiB", limit >> 20)))
        }
        _ => File::open(path).map_err(|error| Lack::unreadable(path, error)),
    }
}

pub fn read_text(path: &Path) -> Result<String, Lack> {
    text_of(open(path, limits::SYMBOL_TEXT_BYTES)?, path)
}

pub fn text_of(file: File, path: &Path) -> Result<String, Lack> {
    let mut bytes = Vec::new();
    let mut decoded =
        DecodeReaderBytesBuilder::new().strip_bom(true).build(file.take(limits::SYMBOL_TEXT_BYTES));
    decoded.read_to_end(&mut bytes).map_err(|error| Lack::unreadable(path, error))?;
    Ok(text(&bytes))
}

/// The parts of a path of either system, without any that could lead out of a folder.
pub fn parts(path: &str) -> Vec<&str> {
    path.split(['/', '\\']).filter(|part| !matches!(*part, "" | "." | "..") && !part.contains(':')).collect()
}

/// Where a file of the recorded machine may be under `folder`: at its whole path, or at any end of that.
pub fn copies_under(folder: &Path, path: &str) -> Vec<PathBuf> {
    const DEEPEST: usize = 32;
    let parts = parts(path);
    (parts.len().saturating_sub(DEEPEST)..parts.len())
        .map(|skipped| folder.join(parts[skipped..].iter().collect::<PathBuf>()))
        .collect()
}

/// A recorded path, if it can be one of this machine's. A network path would make Windows call a host.
pub fn as_local(path: &str) -> Option<PathBuf> {
    let has_drive = matches!(path.as_bytes(), [b'A'..=b'Z' | b'a'..=b'z', b':', b'\\' | b'/', ..]);
    (if cfg!(windows) { has_drive } else { path.starts_with('/') }).then(|| path.into())
}

/// Windows' names have no case, and a store that was copied to another system keeps whichever it had.
pub fn in_any_case(folder: &Path, parts: &[&str]) -> Option<PathBuf> {
    parts.iter().try_fold(folder.to_owned(), |folder, part| {
        let listed = || {
            Some(
                folder
                    .read_dir()
                    .ok()?
                    .flatten()
                    .find(|entry| entry.file_name().eq_ignore_ascii_case(part))?
                    .path(),
            )
        };
        Some(folder.join(part)).filter(|exact| exact.exists()).or_else(listed)
    })
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// What a Unix file system says of a file.
pub struct FileFacts {
    pub device: u64,
    pub inode: u64,
    pub owner: u32,
    /// On the wall clock: no content is later. `cp -p` can set the modification time back, and not this.
    pub changed: u64,
}

impl FileFacts {
    #[cfg(unix)]
    pub fn of(metadata: &Metadata) -> Option<FileFacts> {
        use std::os::unix::fs::MetadataExt;
        // Deleting a file counts as a change of its status, and leaves its content alone.
        let (seconds, nanos) = match metadata.nlink() {
            0 => (metadata.mtime(), metadata.mtime_nsec()),
            _ => (metadata.ctime(), metadata.ctime_nsec()),
        };
        let changed = (seconds.max(0) as u64).saturating_mul(1_000_000_000).saturating_add(nanos as u64);
        Some(FileFacts { device: metadata.dev(), inode: metadata.ino(), owner: metadata.uid(), changed })
    }

    #[cfg(not(unix))]
    pub fn of(_: &Metadata) -> Option<FileFacts> {
        None
    }
}
