//! Recognising the wrapping around a trace, and writing the same wrapping around a changed trace.
//!
//! A *wrapping* is anything that must be taken off before the trace can be read: compression, an archive, JSON or
//! UTF-16. The trace changes when the user saves marks (comments) in it.

use std::io::{self, Write};

use memchr::memmem;

use super::archive::{Archive, ArchiveEntry};
use super::chrome;
use super::codec::Codec;
use crate::base::error::Fallible;
use crate::base::monitor::Monitor;
use crate::format::reader::Output;
use crate::os::source::Source;

/// How far into a file atrace's `TRACE:` line is looked for.
const ATRACE_SEARCH_BYTES: usize = 4096;

/// How much of a file is looked at to recognise it.
pub const HEAD_BYTES: u64 = 1 << 20;

/// A file that holds traces rather than being one, as its first bytes show.
pub enum Container {
    /// A wrapping around one trace.
    Wrapping(Wrapping),
    /// An archive, any of whose entries may be a trace.
    Archive(Archive),
}

/// How one trace is stored within an outer file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Wrapping {
    Compressed(Codec),
    Entry(ArchiveEntry),
    /// atrace's compressed output: a `TRACE:` line, then a zlib stream.
    Atrace {
        stream_offset: u64,
    },
    /// ftrace text in a JSON string, whose first character is at `text_offset`.
    ChromeJson {
        text_offset: u64,
    },
    Utf16 {
        big_endian: bool,
    },
}

/// A wrapping that has been taken off, with what it takes to put it back.
#[derive(Clone, Debug)]
pub struct Layer {
    pub wrapping: Wrapping,
    /// The file with the wrapping still on.
    pub outer: Source,
    /// False if the file could be unpacked only in part. Packing it again would lose the rest.
    pub is_whole: bool,
}

pub fn recognise(head: &[u8]) -> Option<Container> {
    // A tar starts with a file's name, which could look like anything.
    if let Some(archive) = Archive::recognise(head) {
        return Some(Container::Archive(archive));
    }
    let wrapping = match (Codec::recognise(head), head) {
        (Some(codec), _) => Wrapping::Compressed(codec),
        (None, [0xFF, 0xFE, ..]) => Wrapping::Utf16 { big_endian: false },
        (None, [0xFE, 0xFF, ..]) => Wrapping::Utf16 { big_endian: true },
        (None, _) => {
            // 0x78 is the first byte of a zlib stream.
            let title_offset = memmem::find(&head[..head.len().min(ATRACE_SEARCH_BYTES)], b"TRACE:\n\x78")?;
            Wrapping::Atrace { stream_offset: (title_offset + "TRACE:\n".len()) as u64 }
        }
    };
    Some(Container::Wrapping(wrapping))
}

/// Finds the ftrace text in a Chrome JSON trace, if it has any.
pub fn find_chrome_text(source: &Source, monitor: &Monitor) -> Fallible<Option<Wrapping>> {
    monitor.begin("searching", source.len());
    Ok(chrome::find_text(source, monitor)?.map(|text_offset| Wrapping::ChromeJson { text_offset }))
}

impl Layer {
    /// Writes the same wrapping around new content.
    pub fn pack(&self, content: &Source, out: &mut Output) -> io::Result<()> {
        match &self.wrapping {
            Wrapping::Compressed(codec) => codec.pack(content, out),
            Wrapping::Entry(entry) => entry.replace(&self.outer, content, out),
            Wrapping::Atrace { stream_offset } => {
                self.outer.copy(0..*stream_offset, out)?;
                let mut encoder = flate2::write::ZlibEncoder::new(out, flate2::Compression::default());
                content.copy_all(&mut encoder)?;
                encoder.finish().map(drop)
            }
            Wrapping::ChromeJson { text_offset } => chrome::pack(&self.outer, *text_offset, content, out),
            Wrapping::Utf16 { big_endian } => pack_utf16(content, *big_endian, out),
        }
    }
}

fn pack_utf16(content: &Source, big_endian: bool, out: &mut Output) -> io::Result<()> {
    let mut write_utf16 = |text: &str| {
        let encode = if big_endian { u16::to_be_bytes } else { u16::to_le_bytes };
        text.encode_utf16().try_for_each(|unit| out.write_all(&encode(unit)))
    };
    write_utf16("\u{FEFF}")?;
    let mut input = content.reader(0);
    let mut line = String::new();
    while io::BufRead::read_line(&mut input, &mut line)? > 0 {
        write_utf16(&line)?;
        line.clear();
    }
    Ok(())
}
