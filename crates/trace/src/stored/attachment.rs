//! Attachments: the large blocks that a cut carries beside its plan, such as its stacks and its tracks.
//!
//! Attachments stay packed until they are asked for. To store something new in a cut, define an [`Attachment`] beside
//! its codec and list its kind in `is_known`.
//!
//! A *cut* is a time range of a trace, exported as a trace of its own. Its *plan* stores what its events alone cannot
//! give. Its *tracks* are its slices, counters, interrupts and disk requests. A *block* is a checksummed run of comment
//! lines in the trace's file.

use std::io::{self, Read};

use super::block::{self, Stored};
use super::{activity_codec, stacks_codec};
use crate::base::limits;

/// One kind of attachment, which decodes to a `T`.
pub struct Attachment<T> {
    /// The word in the block's opening line. It is part of the stored format.
    pub(super) kind: &'static str,
    /// The version that is written, and the newest that can be read.
    pub(super) version: u64,
    /// Returns `None` for a damaged payload.
    pub(super) decode: fn(&[u8]) -> Option<T>,
}

/// Whether this release reads attachments of this kind. Other kinds are copied along unread.
pub(super) fn is_known(kind: &str) -> bool {
    [stacks_codec::STACKS.kind, activity_codec::TRACKS.kind].contains(&kind)
}

/// Compresses a payload with zstd, at its default level.
pub(super) fn compress(plain: &[u8]) -> io::Result<Vec<u8>> {
    zstd::encode_all(plain, 0)
}

/// Undoes [`compress`]. Returns `None` if the payload is damaged, or unpacks to more than the limit.
pub(super) fn decompress(packed: &[u8]) -> Option<Vec<u8>> {
    let limit = limits::unpacked_bytes(packed.len() as u64);
    let mut plain = Vec::new();
    zstd::Decoder::with_buffer(packed).ok()?.take(limit).read_to_end(&mut plain).ok()?;
    ((plain.len() as u64) < limit).then_some(plain)
}

impl<T> Attachment<T> {
    /// Wraps an encoded payload in a checksummed block.
    pub(super) fn block(&self, payload: &[u8]) -> Vec<u8> {
        block::binary_block(&format!("-{}", self.kind), self.version, payload)
    }

    pub fn is_in(&self, stored: &Stored) -> bool {
        stored.attached(self.kind).is_some()
    }

    /// Returns `None` if the file has no such block. An error says why the block cannot be read.
    pub fn read(&self, stored: &Stored) -> Option<Result<T, String>> {
        let bytes = stored.attached(self.kind)?;
        Some(block::decode_binary_block(bytes, self.kind, self.version, self.decode))
    }
}
