//! Temporary files for what cannot be read at random: pipes and compressed streams.

use std::fs::File;
use std::io::{self, BufWriter, Read, Write};

use super::source::Source;
use crate::base::error::{ErrorKind, Fallible};

const WRITE_BUFFER_BYTES: usize = 256 << 10;
const READ_BUFFER_BYTES: usize = 64 << 10;

/// A nameless temporary file that is being filled. The operating system removes it however the program ends.
pub struct Spool {
    file: BufWriter<File>,
    len: u64,
    limit: u64,
}

fn with_advice(error: io::Error) -> io::Error {
    let folder = std::env::temp_dir();
    let message = format!(
        "cannot write a temporary file in {} ({error}); set TMPDIR to a folder with room",
        folder.display()
    );
    io::Error::new(error.kind(), message)
}

impl Spool {
    /// Creates a spool that refuses to grow past `limit` bytes.
    pub fn new(limit: u64) -> Fallible<Spool> {
        let file = tempfile::tempfile().map_err(with_advice)?;
        Ok(Spool { file: BufWriter::with_capacity(WRITE_BUFFER_BYTES, file), len: 0, limit })
    }

    #[expect(clippy::len_without_is_empty, reason = "like a file's length, it is used as an offset")]
    pub fn len(&self) -> u64 {
        self.len
    }

    pub fn add(&mut self, bytes: &[u8]) -> Fallible<()> {
        self.len += bytes.len() as u64;
        if self.len > self.limit {
            return Err(ErrorKind::Limit(format!("it unpacks to more than {} MiB", self.limit >> 20)));
        }
        Ok(self.file.write_all(bytes).map_err(with_advice)?)
    }

    /// Copies `input` until it ends or fails. An error of `input` is returned as `Ok(Some(_))`, since what came before
    /// it is still usable. `after_read` can report progress and cancel.
    pub fn fill(
        &mut self,
        input: &mut dyn Read,
        mut after_read: impl FnMut() -> Fallible<()>,
    ) -> Fallible<Option<io::Error>> {
        let mut buffer = vec![0; READ_BUFFER_BYTES];
        loop {
            match input.read(&mut buffer) {
                Ok(0) => return Ok(None),
                Ok(count) => self.add(&buffer[..count])?,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Ok(Some(error)),
            }
            after_read()?;
        }
    }

    pub fn finish(self) -> Fallible<Source> {
        let file = self.file.into_inner().map_err(|error| with_advice(error.into_error()))?;
        Ok(Source::new(file)?)
    }
}
