//! Wrappings around a trace: compressors, archives, atrace's zlib stream, Chrome's JSON, and UTF-16.

mod archive;
mod chrome;
mod codec;

use std::cell::Cell;
use std::io::{self, BufReader, Read, Seek, Write};

pub use archive::{Archive, Entry};
use archive::{Place, zip_error};
pub use codec::Codec;
use encoding_rs_io::DecodeReaderBytes;
use memchr::memmem;
use zip::ZipArchive;

use super::reader::Output;
use crate::base::error::{ErrorKind, Fallible};
use crate::base::monitor::Monitor;
use crate::event::{ProblemKind, Problems};
use crate::os::source::Source;
use crate::os::spool::Spool;

/// How much of a file is looked at to recognise it.
pub const HEAD_BYTES: u64 = 1 << 20;

/// What the start of a file shows it to be.
pub enum Container {
    Wrapping(Wrapping),
    Archive(Archive),
    /// Its text, if it has any, is yet to be found.
    ChromeJson,
}

/// Where one trace is within a file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Wrapping {
    Compressed(Codec),
    Entry(Entry),
    /// The zlib stream follows a `TRACE:` line.
    Atrace {
        stream_at: u64,
    },
    ChromeJson {
        text_at: u64,
    },
    Utf16 {
        big_endian: bool,
    },
}

#[derive(Clone, Debug)]
pub struct Layer {
    pub wrapping: Wrapping,
    pub outer: Source,
    /// False if it could be unpacked only in part. Packing it again would lose the rest.
    pub is_whole: bool,
}

pub fn recognise(head: &[u8]) -> Option<Container> {
    // A tar starts with a file's name, which could look like anything.
    if let Some(archive) = Archive::recognise(head) {
        return Some(Container::Archive(archive));
    }
    if chrome::recognise(head) {
        return Some(Container::ChromeJson);
    }
    let wrapping = match (Codec::recognise(head), head) {
        (Some(codec), _) => Wrapping::Compressed(codec),
        (None, [0xFF, 0xFE, ..]) => Wrapping::Utf16 { big_endian: false },
        (None, [0xFE, 0xFF, ..]) => Wrapping::Utf16 { big_endian: true },
        (None, _) => {
            let title_at = memmem::find(&head[..head.len().min(4096)], b"TRACE:\n\x78")?;
            Wrapping::Atrace { stream_at: (title_at + "TRACE:\n".len()) as u64 }
        }
    };
    Some(Container::Wrapping(wrapping))
}

pub fn find_chrome_text(source: &Source, monitor: &Monitor) -> Fallible<Wrapping> {
    monitor.begin("searching", source.len());
    Ok(Wrapping::ChromeJson { text_at: chrome::find_text(source, monitor)? })
}

/// What unpacking needs to know and report.
#[derive(Clone, Copy)]
pub struct Unpacker<'a> {
    pub limit: u64,
    pub monitor: &'a Monitor,
    /// Judges the first bytes, so that a large archive of something else is refused at once.
    pub accept: &'a dyn Fn(&[u8]) -> Fallible<()>,
}

impl Unpacker<'_> {
    pub fn unpack(
        &self,
        outer: &Source,
        wrapping: Wrapping,
        problems: &mut Problems,
    ) -> Fallible<(Layer, Source)> {
        let position = Cell::new(0);
        let input = |offset: u64| Counted { input: outer.reader(offset), position: &position };
        let mut archive;
        let mut unpacked: Box<dyn Read> = match &wrapping {
            Wrapping::Compressed(codec) => codec.decoder(BufReader::new(input(0)))?,
            Wrapping::Atrace { stream_at } => Box::new(flate2::read::ZlibDecoder::new(input(*stream_at))),
            Wrapping::ChromeJson { text_at } => {
                Box::new(Counted { input: chrome::Decoder::new(outer, *text_at), position: &position })
            }
            Wrapping::Utf16 { .. } => Box::new(DecodeReaderBytes::new(input(0))),
            Wrapping::Entry(Entry { place: Place::Tar(bytes), .. }) => {
                Box::new(input(bytes.start).take(bytes.end - bytes.start))
            }
            Wrapping::Entry(Entry { place: Place::Zip(number), .. }) => {
                archive = ZipArchive::new(input(0)).map_err(zip_error)?;
                Box::new(archive.by_index(*number).map_err(zip_error)?)
            }
        };
        self.monitor.begin("unpacking", outer.len());
        let mut head = Vec::new();
        let mut failure = unpacked.by_ref().take(HEAD_BYTES).read_to_end(&mut head).err();
        if let (Some(error), true) = (&failure, head.is_empty()) {
            return Err(ErrorKind::damaged(&format!("the compressed data ({error})")));
        }
        (self.accept)(&head)?;
        let mut spool = Spool::new(self.limit)?;
        spool.add(&head)?;
        if failure.is_none() {
            failure = spool.fill(&mut unpacked, || self.monitor.reach(position.get()))?;
        }
        if matches!(&wrapping, Wrapping::Entry(Entry { place: Place::Tar(bytes), .. }) if bytes.end > outer.len())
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

struct Counted<'a, R> {
    input: R,
    position: &'a std::cell::Cell<u64>,
}

impl<R: Read> Read for Counted<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.input.read(buffer)?;
        self.position.set(self.position.get() + count as u64);
        Ok(count)
    }
}

impl<R: Seek> Seek for Counted<'_, R> {
    fn seek(&mut self, to: io::SeekFrom) -> io::Result<u64> {
        self.input.seek(to)
    }
}

impl Layer {
    /// Writes the same wrapping around new content.
    pub fn pack(&self, content: &Source, out: &mut Output) -> io::Result<()> {
        match &self.wrapping {
            Wrapping::Compressed(codec) => codec.pack(content, out),
            Wrapping::Entry(entry) => entry.replace(&self.outer, content, out),
            Wrapping::Atrace { stream_at } => {
                self.outer.copy(0..*stream_at, out)?;
                let mut encoder = flate2::write::ZlibEncoder::new(out, flate2::Compression::default());
                content.copy_all(&mut encoder)?;
                encoder.finish().map(drop)
            }
            Wrapping::ChromeJson { text_at } => chrome::pack(&self.outer, *text_at, content, out),
            Wrapping::Utf16 { big_endian } => pack_utf16(content, *big_endian, out),
        }
    }
}

fn pack_utf16(content: &Source, big_endian: bool, out: &mut Output) -> io::Result<()> {
    let mut put = |text: &str| {
        let encode = if big_endian { u16::to_be_bytes } else { u16::to_le_bytes };
        text.encode_utf16().try_for_each(|unit| out.write_all(&encode(unit)))
    };
    put("\u{FEFF}")?;
    let mut input = content.reader(0);
    let mut line = String::new();
    while io::BufRead::read_line(&mut input, &mut line)? > 0 {
        put(&line)?;
        line.clear();
    }
    Ok(())
}
