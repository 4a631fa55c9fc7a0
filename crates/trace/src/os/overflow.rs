//! Temporary files for what does not fit under the *ceiling*, the limit on this process's resident size.
//!
//! The files have no names, so the operating system removes them however the program ends. Bytes go in through `write`
//! and not through the map, so that a full disk is an error and not a signal.

use std::env;
use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use super::mapped::Mapped;
use super::{memory, signals};

/// The default folder on Unix, since `/tmp` is often held in memory.
const DISK_FOLDER: &str = "/var/tmp";
/// The size of one write. Linux caches what one call wrote as a unit, and a read of any of it maps all of it.
const WRITE_BYTES: usize = 64 << 10;
/// The size of a file that small pieces share.
const SHARED_FILE_BYTES: usize = 16 << 20;
/// Memory is measured only once for this many pieces, since a measurement takes as long as filling several.
const PIECES_PER_MEASUREMENT: u64 = 256;

/// A small piece of data that was moved to a temporary file.
pub struct SpilledPiece {
    mapped: Arc<Mapped>,
    range: Range<u32>,
}

/// The file that small pieces are currently appended to.
struct SharedFile {
    file: File,
    mapped: Arc<Mapped>,
    used: usize,
}

struct PieceStore {
    /// How many pieces have been offered so far.
    offered: u64,
    /// The result of the latest measurement.
    is_memory_short: bool,
    current: Option<SharedFile>,
    /// Why a piece could not be written, until [`check`] reports it.
    failure: Option<io::Error>,
}

static PIECE_STORE: Mutex<PieceStore> =
    Mutex::new(PieceStore { offered: 0, is_memory_short: false, current: None, failure: None });

fn folder() -> PathBuf {
    let is_ours_to_choose = cfg!(unix) && env::var_os("TMPDIR").is_none() && Path::new(DISK_FOLDER).is_dir();
    if is_ours_to_choose { PathBuf::from(DISK_FOLDER) } else { env::temp_dir() }
}

/// Creates a nameless temporary file.
pub fn new_file() -> io::Result<File> {
    signals::survive_size_limit();
    tempfile::tempfile_in(folder())
}

fn with_advice(error: io::Error) -> io::Error {
    let reason = format!(
        "it does not fit in memory, and the rest cannot be written to a temporary file in {} ({error}); \
        raise --memory, or set TMPDIR to a folder with room",
        folder().display()
    );
    io::Error::new(error.kind(), reason)
}

/// Writes a large buffer to a temporary file of its own, and maps that file.
pub fn take(bytes: &[u8]) -> io::Result<Arc<Mapped>> {
    let write = || {
        let mut file = new_file()?;
        bytes.chunks(WRITE_BYTES).try_for_each(|part| file.write_all(part))?;
        Mapped::new(&file, 0, bytes.len())
    };
    write().map_err(with_advice)
}

/// Moves a piece of a few kilobytes to a file if memory is short. On `None` the caller keeps the piece in memory. If
/// that is because writing failed, [`check`] reports the error.
pub fn offer(bytes: &[u8]) -> Option<SpilledPiece> {
    let mut store = PIECE_STORE.lock();
    store.offered += 1;
    if store.offered.is_multiple_of(PIECES_PER_MEASUREMENT) {
        store.is_memory_short = memory::is_short();
    }
    if !store.is_memory_short || store.failure.is_some() {
        return None;
    }
    match store.put(bytes) {
        Ok(piece) => Some(piece),
        Err(error) => {
            store.failure = Some(with_advice(error));
            None
        }
    }
}

/// Fails if a piece could not be written. Code that offers many pieces calls this now and then, and stops on an error.
pub fn check() -> io::Result<()> {
    let failure = PIECE_STORE.lock().failure.take();
    match failure {
        Some(error) => Err(error),
        None => Ok(()),
    }
}

impl PieceStore {
    /// Appends a piece to the current file. After a failure that file is not used again, since it may hold part of the
    /// piece.
    fn put(&mut self, bytes: &[u8]) -> io::Result<SpilledPiece> {
        let full_file = self.current.take_if(|shared| shared.used + bytes.len() > SHARED_FILE_BYTES);
        if let Some(full) = full_file {
            full.mapped.finish();
        }
        let mut shared = match self.current.take() {
            Some(shared) => shared,
            None => SharedFile::new()?,
        };
        shared.file.write_all(bytes)?;
        let range = shared.used as u32..(shared.used + bytes.len()) as u32;
        let piece = SpilledPiece { mapped: Arc::clone(&shared.mapped), range };
        shared.used += bytes.len();
        self.current = Some(shared);
        Ok(piece)
    }
}

impl SharedFile {
    fn new() -> io::Result<SharedFile> {
        let file = new_file()?;
        file.set_len(SHARED_FILE_BYTES as u64)?;
        Ok(SharedFile { mapped: Mapped::growing(&file, 0, SHARED_FILE_BYTES)?, file, used: 0 })
    }
}

impl SpilledPiece {
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        self.mapped.bytes(self.range.start as usize..self.range.end as usize)
    }
}
