//! Temporary files for what cannot be read at random: pipes and compressed streams.

use std::fs::File;
use std::io::{self, BufWriter, Read, Write};

use super::source::Source;
use crate::base::error::{ErrorKind, Fallible};

/// The operating system removes the file when it is closed, however the program ends.
pub struct Spool {
    file: BufWriter<File>,
    len: u64,
    limit: u64,
}

fn explained(error: io::Error) -> io::Error {
    let folder = std::env::temp_dir();
    let message = format!(
        "cannot write a temporary file in {} ({error}); set TMPDIR to a folder with room",
        folder.display()
    );
    io::Error::new(error.kind(), message)
}

impl Spool {
    pub fn new(limit: u64) -> Fallible<Spool> {
        let file = tempfile::tempfile().map_err(explained)?;
        Ok(Spool { file: BufWriter::with_capacity(256 << 10, file), len: 0, limit })
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    pub fn add(&mut self, bytes: &[u8]) -> Fallible<()> {
        self.len += bytes.len() as u64;
        if self.len > self.limit {
            return Err(ErrorKind::Limit(format!("it unpacks to more than {} MiB", self.limit >> 20)));
        }
        Ok(self.file.write_all(bytes).map_err(explained)?)
    }

    /// Copies until `input` ends or fails. Its failure is returned as a value, since what came before counts.
    pub fn fill(
        &mut self,
        input: &mut dyn Read,
        mut step: impl FnMut() -> Fallible<()>,
    ) -> Fallible<Option<io::Error>> {
        let mut buffer = vec![0; 64 << 10];
        loop {
            match input.read(&mut buffer) {
                Ok(0) => return Ok(None),
                Ok(count) => self.add(&buffer[..count])?,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Ok(Some(error)),
            }
            step()?;
        }
    }

    pub fn finish(self) -> Fallible<Source> {
        Ok(Source::new(self.file.into_inner().map_err(|error| explained(error.into_error()))?)?)
    }
}
