//! What a reader finds by looking through the whole file, kept so that a later open of the same file need not look.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::base::error::Fallible;

/// The findings lie in the order in which the reader asks for them, which is the same each time.
#[derive(Default)]
pub enum Digest {
    #[default]
    Unwanted,
    Growing(Vec<u8>),
    Recalled {
        bytes: Vec<u8>,
        taken: usize,
    },
}

impl Digest {
    /// What `look` found before, or else what it finds now. It must have no other effect.
    pub fn or_look<Found: Serialize + DeserializeOwned>(
        &mut self,
        look: impl FnOnce() -> Fallible<Found>,
    ) -> Fallible<Found> {
        if let Digest::Recalled { bytes, taken } = self
            && let Ok((found, rest)) = postcard::take_from_bytes(&bytes[*taken..])
        {
            *taken = bytes.len() - rest.len();
            return Ok(found);
        }
        let found = look()?;
        if let Digest::Growing(bytes) = std::mem::take(self) {
            *self = postcard::to_extend(&found, bytes).map_or(Digest::Unwanted, Digest::Growing);
        }
        Ok(found)
    }

    /// Empty unless it has grown.
    pub fn into_bytes(self) -> Vec<u8> {
        if let Digest::Growing(bytes) = self { bytes } else { Vec::new() }
    }
}
