//! Compression formats that hold a single stream: gzip, zstd, xz and bzip2.

use std::io::{self, BufRead, Read, Write};

use crate::os::source::Source;

/// The largest window that `zstd --long` writes. Memory is touched only as far as the stream fills the window.
const ZSTD_WINDOW_BITS: u32 = if usize::BITS < 64 { 30 } else { 31 };
/// The limit on the xz decoder's memory. A file from `xz -9` needs 65 MiB.
const XZ_MEMORY_KIB: u32 = 1 << 20;
/// Higher presets are ten times as slow, and every save of a mark compresses the whole trace again.
const XZ_PRESET: u32 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Codec {
    Gzip,
    Zstd,
    Xz,
    Bzip2,
}

impl Codec {
    pub fn recognise(head: &[u8]) -> Option<Codec> {
        match head {
            [0x1F, 0x8B, ..] => Some(Codec::Gzip),
            // The second pattern is zstd's "skippable frame", with which pzstd starts a file.
            [0x28, 0xB5, 0x2F, 0xFD, ..] | [0x50..=0x5F, 0x2A, 0x4D, 0x18, ..] => Some(Codec::Zstd),
            [0xFD, b'7', b'z', b'X', b'Z', 0, ..] => Some(Codec::Xz),
            [b'B', b'Z', b'h', b'1'..=b'9', ..] => Some(Codec::Bzip2),
            _ => None,
        }
    }

    /// A decompressing reader. It reads concatenated streams as one, since parallel compressors write them so.
    pub fn decoder<'a>(self, input: impl BufRead + 'a) -> io::Result<Box<dyn Read + 'a>> {
        Ok(match self {
            Codec::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(input)),
            Codec::Zstd => {
                let mut decoder = zstd::Decoder::with_buffer(input)?;
                decoder.window_log_max(ZSTD_WINDOW_BITS)?;
                Box::new(decoder)
            }
            Codec::Xz => {
                let allows_several_streams = true;
                Box::new(lzma_rust2::XzReader::new_mem_limit(input, allows_several_streams, XZ_MEMORY_KIB))
            }
            Codec::Bzip2 => Box::new(bzip2::bufread::MultiBzDecoder::new(input)),
        })
    }

    /// Compresses `content` into `out`.
    pub fn pack(self, content: &Source, out: &mut dyn Write) -> io::Result<()> {
        match self {
            Codec::Gzip => {
                let mut encoder = flate2::write::GzEncoder::new(out, flate2::Compression::default());
                content.copy_all(&mut encoder)?;
                encoder.finish()?;
            }
            Codec::Zstd => {
                let mut encoder = zstd::Encoder::new(out, zstd::DEFAULT_COMPRESSION_LEVEL)?;
                encoder.include_checksum(true)?;
                encoder.set_pledged_src_size(Some(content.len()))?;
                content.copy_all(&mut encoder)?;
                encoder.finish()?;
            }
            Codec::Xz => {
                let options = lzma_rust2::XzOptions::with_preset(XZ_PRESET);
                let mut encoder = lzma_rust2::XzWriter::new(out, options)?;
                content.copy_all(&mut encoder)?;
                encoder.finish()?;
            }
            Codec::Bzip2 => {
                let mut encoder = bzip2::write::BzEncoder::new(out, bzip2::Compression::default());
                content.copy_all(&mut encoder)?;
                encoder.finish()?;
            }
        }
        Ok(())
    }
}
