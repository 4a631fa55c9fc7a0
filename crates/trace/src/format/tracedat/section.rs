//! Version 7's sections, and the compressed blocks in which both sections and CPUs' pages are stored.

use std::io::Read;

use zstd::bulk::Decompressor;

use crate::base::bytes::{Cursor, Endian};
use crate::base::error::Fallible;
use crate::base::limits;
use crate::os::source::Source;

/// The size of a section's header.
const HEADER_BYTES: u64 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    Zstd,
    Zlib,
}

/// Decompresses the block at `cursor` into `out`. A block is a compressed size, a plain size, and the data. Returns
/// `None` if the block is damaged. The cursor moves on even then, so that a loop over blocks ends.
pub fn unpack(
    compression: Compression,
    cursor: &mut Cursor,
    zstd: &mut Option<Decompressor<'static>>,
    out: &mut Vec<u8>,
) -> Option<()> {
    let mut take_block = || {
        let packed_size = cursor.u32()?;
        let plain_size = cursor.u32()?;
        Some((cursor.take(packed_size as usize)?, u64::from(plain_size)))
    };
    let Some((packed, plain)) = take_block() else {
        cursor.rest = &[];
        return None;
    };
    out.clear();
    out.reserve(limits::check_record("a compressed block", plain).ok()?);
    let size = match compression {
        Compression::Zstd => zstd.get_or_insert_default().decompress_to_buffer(packed, out),
        Compression::Zlib => flate2::bufread::ZlibDecoder::new(packed).take(plain + 1).read_to_end(out),
    };
    if size.ok()? as u64 == plain { Some(()) } else { None }
}

#[derive(Clone, Copy)]
pub struct Section {
    pub id: u16,
    pub is_compressed: bool,
    pub content_offset: u64,
    /// The size of the content in the file.
    pub size: u64,
}

impl Section {
    /// Reads the header of the section at `offset`. `None` if the file ends first.
    pub fn at(source: &Source, offset: u64, endian: Endian) -> Fallible<Option<Section>> {
        let header = source.bytes(offset, HEADER_BYTES)?;
        let parse = || {
            let id = endian.u16_at(&header, 0)?;
            let flags = endian.u16_at(&header, 2)?;
            let size = endian.u64_at(&header, 8)?;
            Some(Section { id, is_compressed: flags & 1 != 0, content_offset: offset + HEADER_BYTES, size })
        };
        Ok(parse())
    }

    /// Reads and decompresses the section's content. `None` if it is truncated or damaged.
    pub fn content(
        &self,
        source: &Source,
        endian: Endian,
        compression: Option<Compression>,
    ) -> Fallible<Option<Vec<u8>>> {
        if self.size > source.len() - self.content_offset {
            return Ok(None);
        }
        let stored =
            source.bytes(self.content_offset, limits::check_record("a section", self.size)? as u64)?;
        let compression = match compression {
            Some(compression) if self.is_compressed => compression,
            _ => return Ok(Some(stored)),
        };
        limits::check_record("an unpacked section", endian.u32_at(&stored, 4).unwrap_or(0).into())?;
        let mut plain = Vec::new();
        let mut zstd = None;
        Ok(unpack(compression, &mut Cursor::new(&stored, endian), &mut zstd, &mut plain).map(|()| plain))
    }
}
