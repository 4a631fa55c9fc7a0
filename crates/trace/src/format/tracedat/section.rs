//! Version 7's sections, and the compressed blocks that they and CPU data are made of.

use std::io::Read;

use zstd::bulk::Decompressor;

use crate::base::bytes::{Cursor, Endian};
use crate::base::error::Fallible;
use crate::base::limits;
use crate::os::source::Source;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    Zstd,
    Zlib,
}

/// Unpacks one block: a packed size, a plain size, and the data. The cursor always moves on.
pub fn unpack(
    compression: Compression,
    cursor: &mut Cursor,
    zstd: &mut Option<Decompressor<'static>>,
    out: &mut Vec<u8>,
) -> Option<()> {
    let block = cursor
        .u32()
        .zip(cursor.u32())
        .and_then(|(packed, plain)| Some((cursor.take(packed as usize)?, u64::from(plain))));
    let Some((packed, plain)) = block else {
        cursor.rest = &[];
        return None;
    };
    out.clear();
    out.reserve(limits::check_record("a compressed block", plain).ok()?);
    let size = match compression {
        Compression::Zstd => zstd.get_or_insert_default().decompress_to_buffer(packed, out),
        Compression::Zlib => flate2::bufread::ZlibDecoder::new(packed).take(plain + 1).read_to_end(out),
    };
    (size.ok()? as u64 == plain).then_some(())
}

#[derive(Clone, Copy)]
pub struct Section {
    pub id: u16,
    pub is_compressed: bool,
    pub content_at: u64,
    pub size: u64,
}

impl Section {
    pub fn at(source: &Source, offset: u64, endian: Endian) -> Fallible<Option<Section>> {
        let header = source.bytes(offset, 16)?;
        let parse = || {
            let id = endian.u16_at(&header, 0)?;
            let flags = endian.u16_at(&header, 2)?;
            let size = endian.u64_at(&header, 8)?;
            Some(Section { id, is_compressed: flags & 1 != 0, content_at: offset + 16, size })
        };
        Ok(parse())
    }

    /// `None` if it is cut short or damaged.
    pub fn content(
        &self,
        source: &Source,
        endian: Endian,
        compression: Option<Compression>,
    ) -> Fallible<Option<Vec<u8>>> {
        if self.size > source.len() - self.content_at {
            return Ok(None);
        }
        let stored = source.bytes(self.content_at, limits::check_record("a section", self.size)? as u64)?;
        let Some(compression) = compression.filter(|_| self.is_compressed) else { return Ok(Some(stored)) };
        limits::check_record("an unpacked section", endian.u32_at(&stored, 4).unwrap_or(0).into())?;
        let mut plain = Vec::new();
        Ok(unpack(compression, &mut Cursor::new(&stored, endian), &mut None, &mut plain).map(|()| plain))
    }
}
