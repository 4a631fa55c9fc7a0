//! Temporary files for what does not fit under the ceiling on memory.
//!
//! They have no names, so the operating system removes them however the program ends. Bytes are written, and not stored
//! through a map, so that a full disk is an error and not a signal.

use std::env;
use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use super::mapped::Mapped;
use super::{memory, signals};

/// `/tmp` is often memory itself.
const ON_DISK: &str = "/var/tmp";
/// Linux keeps what one call wrote together, and a read of any of it maps it all.
const WRITTEN_AT_ONCE: usize = 64 << 10;
/// Small pieces share files of this size.
const SHELF_BYTES: usize = 16 << 20;
/// Measuring memory takes as long as filling several.
const PIECES_PER_MEASUREMENT: u64 = 256;

/// A small piece in a file.
pub struct Filed {
    shelf: Arc<Mapped>,
    place: Range<u32>,
}

/// The file that small pieces go into.
struct Shelf {
    file: File,
    mapped: Arc<Mapped>,
    used: usize,
}

struct Pieces {
    offered: u64,
    is_memory_short: bool,
    shelf: Option<Shelf>,
    failure: Option<io::Error>,
}

static PIECES: Mutex<Pieces> =
    Mutex::new(Pieces { offered: 0, is_memory_short: false, shelf: None, failure: None });

fn folder() -> PathBuf {
    let is_ours_to_choose = cfg!(unix) && env::var_os("TMPDIR").is_none() && Path::new(ON_DISK).is_dir();
    if is_ours_to_choose { PathBuf::from(ON_DISK) } else { env::temp_dir() }
}

pub fn new_file() -> io::Result<File> {
    signals::survive_size_limit();
    tempfile::tempfile_in(folder())
}

fn explained(error: io::Error) -> io::Error {
    let reason = format!(
        "it does not fit in memory, and the rest cannot be written to a temporary file in {} ({error}); \
        raise --memory, or set TMPDIR to a folder with room",
        folder().display()
    );
    io::Error::new(error.kind(), reason)
}

/// Puts megabytes in a file of their own.
pub fn take(bytes: &[u8]) -> io::Result<Arc<Mapped>> {
    let write = || {
        let mut file = new_file()?;
        bytes.chunks(WRITTEN_AT_ONCE).try_for_each(|part| file.write_all(part))?;
        Mapped::new(&file, 0, bytes.len())
    };
    write().map_err(explained)
}

/// Takes a piece of a few kilobytes if memory is short. If it cannot, the caller keeps it, and [`check`] says why.
pub fn offer(bytes: &[u8]) -> Option<Filed> {
    let mut pieces = PIECES.lock();
    pieces.offered += 1;
    if pieces.offered.is_multiple_of(PIECES_PER_MEASUREMENT) {
        pieces.is_memory_short = memory::is_short();
    }
    if !pieces.is_memory_short || pieces.failure.is_some() {
        return None;
    }
    pieces.put(bytes).map_err(|error| pieces.failure = Some(explained(error))).ok()
}

/// Whoever makes many pieces asks this now and then, and stops if one could not be written.
pub fn check() -> io::Result<()> {
    PIECES.lock().failure.take().map_or(Ok(()), Err)
}

impl Pieces {
    /// After a failure the shelf is not used again, since part of the piece may have been written.
    fn put(&mut self, bytes: &[u8]) -> io::Result<Filed> {
        if let Some(full) = self.shelf.take_if(|shelf| shelf.used + bytes.len() > SHELF_BYTES) {
            full.mapped.finish();
        }
        let mut shelf = self.shelf.take().map_or_else(Shelf::new, Ok)?;
        shelf.file.write_all(bytes)?;
        let place = shelf.used as u32..(shelf.used + bytes.len()) as u32;
        let filed = Filed { shelf: Arc::clone(&shelf.mapped), place };
        shelf.used += bytes.len();
        self.shelf = Some(shelf);
        Ok(filed)
    }
}

impl Shelf {
    fn new() -> io::Result<Shelf> {
        let file = new_file()?;
        file.set_len(SHELF_BYTES as u64)?;
        Ok(Shelf { mapped: Mapped::growing(&file, 0, SHELF_BYTES)?, file, used: 0 })
    }
}

impl Filed {
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        self.shelf.bytes(self.place.start as usize..self.place.end as usize)
    }
}
