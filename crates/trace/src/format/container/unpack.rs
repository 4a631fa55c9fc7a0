//! Unpacking one wrapping into temporary storage, from which the trace can be read at any offset.
//!
//! A *wrapping* is a layer around the trace: compression, an archive, JSON or UTF-16.

use std::cell::Cell;
use std::io::{self, BufReader, Read, Seek};

use encoding_rs_io::DecodeReaderBytes;
use zip::ZipArchive;

use super::archive::{ArchiveEntry, EntryLocation, zip_error};
use super::chrome;
use super::wrapping::{HEAD_BYTES, Layer, Wrapping};
use crate::base::error::{ErrorKind, Fallible};
use crate::base::monitor::Monitor;
use crate::event::{ProblemKind, Problems};
use crate::os::source::Source;
use crate::os::spool::Spool;

/// The settings for unpacking.
#[derive(Clone, Copy)]
pub struct Unpacker<'a> {
    /// The most bytes that a file may unpack to.
    pub limit: u64,
    pub monitor: &'a Monitor,
    /// Checks the first unpacked bytes, so that a large archive of something other than a trace is refused at once.
    pub accept: &'a dyn Fn(&[u8]) -> Fallible<()>,
}

impl Unpacker<'_> {
    /// Takes `wrapping` off `outer`, and returns it with the unpacked content. If the data is damaged part-way, the
    /// content is what came before, and `problems` says so.
    pub fn unpack(
        &self,
        outer: &Source,
        wrapping: Wrapping,
        problems: &mut Problems,
    ) -> Fallible<(Layer, Source)> {
        let bytes_read = Cell::new(0);
        let input = |offset: u64| CountingReader { input: outer.reader(offset), bytes_read: &bytes_read };
        let mut archive;
        let mut unpacked: Box<dyn Read> = match &wrapping {
            Wrapping::Compressed(codec) => codec.decoder(BufReader::new(input(0)))?,
            Wrapping::Atrace { stream_offset } => {
                Box::new(flate2::read::ZlibDecoder::new(input(*stream_offset)))
            }
            Wrapping::ChromeJson { text_offset } => Box::new(CountingReader {
                input: chrome::TextReader::new(outer, *text_offset),
                bytes_read: &bytes_read,
            }),
            Wrapping::Utf16 { .. } => Box::new(DecodeReaderBytes::new(input(0))),
            Wrapping::Entry(ArchiveEntry { location: EntryLocation::Tar(bytes), .. }) => {
                Box::new(input(bytes.start).take(bytes.end - bytes.start))
            }
            Wrapping::Entry(ArchiveEntry { location: EntryLocation::Zip(index), .. }) => {
                archive = ZipArchive::new(input(0)).map_err(zip_error)?;
                Box::new(archive.by_index(*index).map_err(zip_error)?)
            }
        };
        self.monitor.begin("unpacking", outer.len());
        let mut head = Vec::new();
        let mut failure = unpacked.by_ref().take(HEAD_BYTES).read_to_end(&mut head).err();
        if let Some(error) = &failure
            && head.is_empty()
        {
            return Err(ErrorKind::damaged(&format!("the compressed data ({error})")));
        }
        (self.accept)(&head)?;
        let mut spool = Spool::new(self.limit)?;
        spool.add(&head)?;
        if failure.is_none() {
            failure = spool.fill(&mut unpacked, || self.monitor.advance_to(bytes_read.get()))?;
        }
        if let Wrapping::Entry(ArchiveEntry { location: EntryLocation::Tar(bytes), .. }) = &wrapping
            && bytes.end > outer.len()
        {
            failure = Some(io::Error::other("the archive ends inside it"));
        }
        if let Some(error) = &failure {
            problems.add(ProblemKind::Truncated, 1, || {
                format!("unpacking stopped after {} bytes ({error}); the rest is missing, so copy the file again if you can", spool.len())
            });
        }
        let ends_mid_character = matches!(wrapping, Wrapping::Utf16 { .. }) && outer.len() % 2 == 1;
        let is_whole = failure.is_none() && !ends_mid_character;
        Ok((Layer { wrapping, outer: outer.clone(), is_whole }, spool.finish()?))
    }
}

/// Counts the bytes that are read through it, for the progress display.
struct CountingReader<'a, R> {
    input: R,
    bytes_read: &'a Cell<u64>,
}

impl<R: Read> Read for CountingReader<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.input.read(buffer)?;
        self.bytes_read.set(self.bytes_read.get() + count as u64);
        Ok(count)
    }
}

impl<R: Seek> Seek for CountingReader<'_, R> {
    fn seek(&mut self, to: io::SeekFrom) -> io::Result<u64> {
        self.input.seek(to)
    }
}
