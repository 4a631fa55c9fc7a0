//! Attachments: the large blocks that a cut carries beside its plan, such as its stacks and its tracks.
//!
//! They stay packed until they are asked for. To store something new in a cut, define an [`Attachment`] beside its
//! codec and list its kind in [`is_known`].

use super::block::{self, Stored};
use super::{activity_codec, stacks_codec};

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
