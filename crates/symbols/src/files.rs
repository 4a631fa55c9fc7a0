//! Safe handling of paths that come from a trace, and so may be of another machine or hostile.

use std::fs::{File, Metadata};
use std::io::Read;
use std::path::{Path, PathBuf};

use encoding_rs_io::DecodeReaderBytesBuilder;
use runlane_trace::base::bytes::text;
use runlane_trace::base::limits;

use super::MissingSymbols;

/// Opens an ordinary file of 1 to `limit` bytes, and nothing else. Reading a FIFO, a device or `/proc/kmsg` could
/// block, or take data away from its real reader.
pub fn open(path: &Path, limit: u64) -> Result<File, MissingSymbols> {
    let metadata =
        path.metadata().ok().filter(|metadata| metadata.is_file()).ok_or(MissingSymbols::NotFound)?;
    match metadata.len() {
        0 => Err(MissingSymbols::unreadable(path, "it is empty")),
        size if size > limit => Err(MissingSymbols::unreadable(
            path,
            format!("it is larger than runlane's limit of {} MiB", limit >> 20),
        )),
        _ => File::open(path).map_err(|error| MissingSymbols::unreadable(path, error)),
    }
}

pub fn read_text(path: &Path) -> Result<String, MissingSymbols> {
    text_of(open(path, limits::SYMBOL_TEXT_BYTES)?, path)
}

/// Reads an open file as text, which may be UTF-16 with a byte order mark. `path` is only for errors.
pub fn text_of(file: File, path: &Path) -> Result<String, MissingSymbols> {
    let mut bytes = Vec::new();
    let mut decoded =
        DecodeReaderBytesBuilder::new().strip_bom(true).build(file.take(limits::SYMBOL_TEXT_BYTES));
    decoded.read_to_end(&mut bytes).map_err(|error| MissingSymbols::unreadable(path, error))?;
    Ok(text(&bytes))
}

/// The parts of a Unix or a Windows path, without any part that could lead out of a folder.
pub fn parts(path: &str) -> Vec<&str> {
    path.split(['/', '\\']).filter(|part| !matches!(*part, "" | "." | "..") && !part.contains(':')).collect()
}

/// Where a copy of the recorded machine's file may be under `folder`: at its whole `path`, or at a suffix of that path.
pub fn copies_under(folder: &Path, path: &str) -> Vec<PathBuf> {
    const MAX_DEPTH: usize = 32;
    let parts = parts(path);
    (parts.len().saturating_sub(MAX_DEPTH)..parts.len())
        .map(|skipped| folder.join(parts[skipped..].iter().collect::<PathBuf>()))
        .collect()
}

/// The recorded `path`, if it can be a local path on this machine. A network path would make Windows contact a host.
pub fn as_local(path: &str) -> Option<PathBuf> {
    let has_drive = matches!(path.as_bytes(), [b'A'..=b'Z' | b'a'..=b'z', b':', b'\\' | b'/', ..]);
    let is_local = if cfg!(windows) { has_drive } else { path.starts_with('/') };
    is_local.then(|| path.into())
}

/// Finds the path `parts` under `folder`, ignoring case. Windows ignores the case of names, so a symbol store that was
/// copied to another system may have them in any case.
pub fn in_any_case(folder: &Path, parts: &[&str]) -> Option<PathBuf> {
    let mut path = folder.to_owned();
    for part in parts {
        let exact = path.join(part);
        path = if exact.exists() {
            exact
        } else {
            let mut entries = path.read_dir().ok()?.flatten();
            entries.find(|entry| entry.file_name().eq_ignore_ascii_case(part))?.path()
        };
    }
    Some(path)
}

/// What `open` makes of the first of `candidates` that it accepts, and that path. If it accepts none, returns the most
/// informative reason.
pub(super) fn first_that_opens<Opened>(
    candidates: Vec<PathBuf>,
    open: impl Fn(&Path) -> Result<Opened, MissingSymbols>,
) -> Result<(Opened, PathBuf), MissingSymbols> {
    let mut best_reason = MissingSymbols::NotFound;
    for path in candidates {
        match open(&path) {
            Ok(opened) => return Ok((opened, path)),
            Err(reason) => best_reason = best_reason.max(reason),
        }
    }
    Err(best_reason)
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// What a Unix file system says of a file.
pub struct FileFacts {
    pub device: u64,
    pub inode: u64,
    pub owner: u32,
    /// The latest that the content can have changed, in nanoseconds since 1970. This is the status change time, since
    /// `cp -p` can set the modification time back.
    pub changed: u64,
}

impl FileFacts {
    #[cfg(unix)]
    pub fn of(metadata: &Metadata) -> Option<FileFacts> {
        use std::os::unix::fs::MetadataExt;
        // Deleting a file changes its status but not its content, so a deleted file goes by its modification time.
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
