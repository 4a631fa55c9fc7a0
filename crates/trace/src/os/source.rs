//! Positioned reads of an open file.
//!
//! Traces are read at offsets, and never memory-mapped. So a file that shrinks gives a short read instead of a signal,
//! what has been read costs no memory, Windows lets an open trace be replaced or truncated, and no `unsafe` is needed.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::sync::{Arc, OnceLock};

/// An open file with a fixed length, past which nothing is read. Clones share the file, and any thread may read.
#[derive(Clone, Debug)]
pub struct Source {
    file: Arc<Backing>,
    len: u64,
}

#[derive(Debug)]
struct Backing {
    original: File,
    /// The copy that [`Source::freeze`] made. Once it exists, all reads go to it.
    snapshot: OnceLock<File>,
}

impl Backing {
    fn readable(&self) -> &File {
        self.snapshot.get().unwrap_or(&self.original)
    }
}

impl Source {
    pub fn new(file: File) -> io::Result<Source> {
        Ok(Source {
            len: file.metadata()?.len(),
            file: Arc::new(Backing { original: file, snapshot: OnceLock::new() }),
        })
    }

    /// Flushes `out`, and opens what was written to it for reading.
    pub fn written(out: BufWriter<File>) -> io::Result<Source> {
        Source::new(out.into_inner()?)
    }

    #[expect(clippy::len_without_is_empty, reason = "like a file's length, it is used as an offset")]
    pub fn len(&self) -> u64 {
        self.len
    }

    /// The original file, even after [`Self::freeze`].
    pub fn file(&self) -> &File {
        &self.file.original
    }

    /// Copies the file aside, so that this source and its clones keep their content when the file is overwritten.
    pub fn freeze(&self) -> io::Result<()> {
        if self.file.snapshot.get().is_none() {
            let mut out = BufWriter::new(tempfile::tempfile()?);
            self.as_it_is_now()?.copy_all(&mut out)?;
            let snapshot = out.into_inner()?;
            self.file.snapshot.get_or_init(|| snapshot);
        }
        Ok(())
    }

    /// The same file, with the length that it has now.
    pub fn as_it_is_now(&self) -> io::Result<Source> {
        Ok(Source { file: Arc::clone(&self.file), len: self.file.readable().metadata()?.len() })
    }

    /// The first `len` bytes of the same file.
    pub fn up_to(&self, len: u64) -> Source {
        Source { file: Arc::clone(&self.file), len: len.min(self.len) }
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let wanted = self.len.saturating_sub(offset).min(buffer.len() as u64) as usize;
        if wanted == 0 {
            return Ok(0);
        }
        #[cfg(unix)]
        return std::os::unix::fs::FileExt::read_at(self.file.readable(), &mut buffer[..wanted], offset);
        #[cfg(windows)]
        return std::os::windows::fs::FileExt::seek_read(self.file.readable(), &mut buffer[..wanted], offset);
    }

    /// Reads as much of `range` as the file has. `buffer` only ever grows, so that it is not zeroed twice.
    pub fn read<'a>(&self, range: Range<u64>, buffer: &'a mut Vec<u8>) -> io::Result<&'a [u8]> {
        let wanted = range.end.min(self.len).saturating_sub(range.start) as usize;
        if buffer.len() < wanted {
            buffer.resize(wanted, 0);
        }
        let mut filled = 0;
        while filled < wanted {
            match self.read_at(&mut buffer[filled..wanted], range.start + filled as u64) {
                Ok(0) => break,
                Ok(count) => filled += count,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(&buffer[..filled])
    }

    /// Whether the system has the file in memory, going by a few places in it. False where the system does not say.
    pub fn is_in_page_cache(&self) -> bool {
        const PLACES: u64 = 16;
        (0..PLACES).all(|place| self.reads_without_waiting(self.len / PLACES * place + self.len / PLACES / 2))
    }

    #[cfg(target_os = "linux")]
    fn reads_without_waiting(&self, offset: u64) -> bool {
        use rustix::io::{ReadWriteFlags, preadv2};
        let mut byte = [0];
        let read = preadv2(
            self.file.readable(),
            &mut [io::IoSliceMut::new(&mut byte)],
            offset,
            ReadWriteFlags::NOWAIT,
        );
        read.is_ok()
    }

    #[cfg(not(target_os = "linux"))]
    fn reads_without_waiting(&self, _offset: u64) -> bool {
        false
    }

    /// Reads `count` bytes at `offset`, or fewer if the file ends first.
    pub fn bytes(&self, offset: u64, count: u64) -> io::Result<Vec<u8>> {
        let mut buffer = Vec::new();
        let filled = self.read(offset..offset.saturating_add(count), &mut buffer)?.len();
        buffer.truncate(filled);
        Ok(buffer)
    }

    pub fn reader(&self, offset: u64) -> BufReader<SourceReader> {
        BufReader::with_capacity(WINDOW_BYTES, SourceReader { source: self.clone(), offset })
    }

    /// Copies `range` to `out`. Fails if the file no longer has all of it, since a copy must never be silently short.
    pub fn copy(&self, range: Range<u64>, out: &mut dyn Write) -> io::Result<()> {
        let wanted = range.end - range.start;
        if io::copy(&mut self.up_to(range.end).reader(range.start), out)? < wanted {
            return Err(io::Error::new(
                io::ErrorKind::UnexpectedEof,
                "the trace shrank while it was being copied",
            ));
        }
        Ok(())
    }

    pub fn copy_all(&self, out: &mut dyn Write) -> io::Result<()> {
        self.copy(0..self.len, out)
    }

    /// A hash of the length and of evenly spaced samples, which tells one trace from another without reading all of it.
    pub fn fingerprint(&self) -> io::Result<u64> {
        self.fingerprint_of(std::slice::from_ref(&(0..self.len)))
    }

    /// The [`Self::fingerprint`] of the file that `parts` would make if they were joined.
    pub fn fingerprint_of(&self, parts: &[Range<u64>]) -> io::Result<u64> {
        const MAX_STRIDES: u64 = 16;
        const SAMPLE_BYTES: u64 = 16 << 10;
        let len: u64 = parts.iter().map(|part| part.end - part.start).sum();
        let mut hasher = crc32fast::Hasher::new();
        let mut buffer = Vec::new();
        // The first sample is at the start, and the last at the end.
        let strides = MAX_STRIDES.min(len / SAMPLE_BYTES);
        for sample in 0..=strides {
            let mut to_skip = (len.saturating_sub(SAMPLE_BYTES) * sample).div_ceil(strides.max(1));
            let mut to_read = SAMPLE_BYTES;
            for part in parts {
                let start = part.end.min(part.start + to_skip);
                let end = part.end.min(start + to_read);
                hasher.update(self.read(start..end, &mut buffer)?);
                to_skip -= start - part.start;
                to_read -= end - start;
            }
        }
        // The checksum takes the low 32 bits, so the length is rotated out of its way.
        Ok(len.rotate_left(32) ^ u64::from(hasher.finalize()))
    }
}

/// A [`Source`] with a position of its own, for code that needs `Read` and `Seek`.
pub struct SourceReader {
    source: Source,
    offset: u64,
}

impl Read for SourceReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.source.read_at(buffer, self.offset)?;
        self.offset += count as u64;
        Ok(count)
    }
}

impl Seek for SourceReader {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let offset = match to {
            SeekFrom::Start(offset) => Some(offset),
            SeekFrom::End(delta) => self.source.len.checked_add_signed(delta),
            SeekFrom::Current(delta) => self.offset.checked_add_signed(delta),
        };
        self.offset = offset.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.offset)
    }
}

/// The size of a buffered read: small enough to stay in a core's cache between the read and the parse.
const WINDOW_BYTES: usize = 256 << 10;

/// A buffer that slides over a file, for walking through small records.
#[derive(Default)]
pub struct Window {
    buffer: Vec<u8>,
    /// The range of the file that `buffer` holds.
    held: Range<u64>,
}

impl Window {
    /// The bytes from `offset` on: at least `count` of them unless the file ends first.
    #[inline]
    pub fn at(&mut self, source: &Source, offset: u64, count: usize) -> io::Result<&[u8]> {
        let needed = offset.saturating_add(count as u64).min(source.len);
        if offset < self.held.start || offset > self.held.end || needed > self.held.end {
            let end = offset.saturating_add(count.max(WINDOW_BYTES) as u64);
            let filled = source.read(offset..end, &mut self.buffer)?.len();
            self.held = offset..offset + filled as u64;
        }
        Ok(&self.buffer[(offset - self.held.start) as usize..(self.held.end - self.held.start) as usize])
    }
}
