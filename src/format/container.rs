//! Wrappings around a trace: gzip, zstd, zip, atrace's zlib stream, and UTF-16.

use std::io::{self, Read, Seek, Write};

use encoding_rs_io::DecodeReaderBytes;
use flate2::Compression;
use memchr::memmem;
use zip::{ZipArchive, ZipWriter};

use super::reader::Output;
use super::source::Source;
use super::spool::Spool;
use crate::error::{ErrorKind, Fallible};
use crate::event::{ProblemKind, Problems};
use crate::monitor::Monitor;

/// How much of a file is looked at to recognise it.
pub const HEAD_BYTES: u64 = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wrapping {
    Gzip,
    Zstd,
    /// With the index of the entry that holds the trace.
    Zip(usize),
    /// With the offset of the zlib stream, which follows a `TRACE:` line.
    Atrace(u64),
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

pub fn recognise(head: &[u8]) -> Option<Wrapping> {
    match head {
        [0x1F, 0x8B, ..] => Some(Wrapping::Gzip),
        // The second is a skippable frame, with which pzstd starts.
        [0x28, 0xB5, 0x2F, 0xFD, ..] | [0x50..=0x5F, 0x2A, 0x4D, 0x18, ..] => Some(Wrapping::Zstd),
        [b'P', b'K', 3, 4, ..] => Some(Wrapping::Zip(0)),
        [0xFF, 0xFE, ..] => Some(Wrapping::Utf16 { big_endian: false }),
        [0xFE, 0xFF, ..] => Some(Wrapping::Utf16 { big_endian: true }),
        _ => {
            let stream = memmem::find(&head[..head.len().min(4096)], b"TRACE:\n\x78")? + 7;
            Some(Wrapping::Atrace(stream as u64))
        }
    }
}

fn zip_error(error: zip::result::ZipError) -> ErrorKind {
    ErrorKind::Unreadable(format!(
        "cannot read the zip archive ({error}); unpack it with another tool and open the trace"
    ))
}

pub fn zip_entries(outer: &Source) -> Fallible<usize> {
    Ok(ZipArchive::new(outer.reader(0)).map_err(zip_error)?.len())
}

/// What unpacking needs to know and report.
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
        let position = std::cell::Cell::new(0);
        let input = |offset: u64| Counted { input: outer.reader(offset), position: &position };
        let mut archive;
        let mut unpacked: Box<dyn Read> = match wrapping {
            Wrapping::Gzip => Box::new(flate2::read::MultiGzDecoder::new(input(0))),
            Wrapping::Zstd => Box::new(zstd::Decoder::new(input(0))?),
            Wrapping::Atrace(stream) => Box::new(flate2::read::ZlibDecoder::new(input(stream))),
            Wrapping::Utf16 { .. } => Box::new(DecodeReaderBytes::new(input(0))),
            Wrapping::Zip(entry) => {
                archive = ZipArchive::new(input(0)).map_err(zip_error)?;
                Box::new(archive.by_index(entry).map_err(zip_error)?)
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
        if let Some(error) = &failure {
            problems.add(ProblemKind::Truncated, 1, || {
                format!("unpacking stopped after {} bytes ({error}); the rest is missing, so copy the file again if you can", spool.len())
            });
        }
        let ends_mid_character = matches!(wrapping, Wrapping::Utf16 { .. }) && outer.len() % 2 == 1;
        Ok((
            Layer { wrapping, outer: outer.clone(), is_whole: failure.is_none() && !ends_mid_character },
            spool.finish()?,
        ))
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
    /// Writes the same wrapping around new content. A zip's other entries are copied as they are.
    pub fn pack(&self, content: &Source, out: &mut Output) -> Fallible<()> {
        let all = 0..content.len();
        match self.wrapping {
            Wrapping::Gzip => {
                let mut encoder = flate2::write::GzEncoder::new(out, Compression::default());
                content.copy(all, &mut encoder)?;
                encoder.finish()?;
            }
            Wrapping::Zstd => {
                let mut encoder = zstd::Encoder::new(out, zstd::DEFAULT_COMPRESSION_LEVEL)?;
                encoder.include_checksum(true)?;
                encoder.set_pledged_src_size(Some(content.len()))?;
                content.copy(all, &mut encoder)?;
                encoder.finish()?;
            }
            Wrapping::Atrace(stream) => {
                self.outer.copy(0..stream, out)?;
                let mut encoder = flate2::write::ZlibEncoder::new(out, Compression::default());
                content.copy(all, &mut encoder)?;
                encoder.finish()?;
            }
            Wrapping::Utf16 { big_endian } => pack_utf16(content, big_endian, out)?,
            Wrapping::Zip(entry) => self.pack_zip(entry, content, out).map_err(io::Error::from)?,
        }
        Ok(())
    }

    fn pack_zip(&self, trace_entry: usize, content: &Source, out: &mut Output) -> zip::result::ZipResult<()> {
        let mut archive = ZipArchive::new(self.outer.reader(0))?;
        let mut writer = ZipWriter::new(out);
        writer.set_raw_comment(archive.comment().into())?;
        for index in 0..archive.len() {
            let entry = archive.by_index_raw(index)?;
            if index == trace_entry {
                let options = entry.options().large_file(content.len() >= u64::from(u32::MAX));
                writer.start_file(entry.name()?, options)?;
                content.copy(0..content.len(), &mut writer)?;
            } else {
                writer.raw_copy_file(entry)?;
            }
        }
        writer.finish().map(drop)
    }
}

fn pack_utf16(content: &Source, big_endian: bool, out: &mut Output) -> io::Result<()> {
    let mut put = |text: &str| {
        let encode = if big_endian { u16::to_be_bytes } else { u16::to_le_bytes };
        text.encode_utf16().try_for_each(|unit| out.write_all(&encode(unit)))
    };
    put("\u{FEFF}")?;
    let (mut input, mut line) = (content.reader(0), String::new());
    while io::BufRead::read_line(&mut input, &mut line)? > 0 {
        put(&line)?;
        line.clear();
    }
    Ok(())
}
