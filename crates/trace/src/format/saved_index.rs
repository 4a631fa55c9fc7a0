//! The results of a reader's scans through a whole file, saved by name so that a later open can skip the scans.

use std::collections::BTreeMap;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_bytes::ByteBuf;

use crate::base::error::Fallible;

/// Each scan's serialized result, by the name that the reader gives it.
pub type SavedScans = BTreeMap<String, ByteBuf>;

/// Whether a reader's scans are taken from the cache, saved for it, or neither.
pub enum SavedIndex {
    /// Every scan runs, and nothing is saved.
    Off,
    /// Every scan runs, and its result is kept for the cache.
    Saving(SavedScans),
    /// A scan runs only if the cache had no result for it.
    Loaded(SavedScans),
}

impl SavedIndex {
    /// Returns the result saved under `name`, or else runs `scan`. Since `scan` may be skipped, it must have no
    /// effect but its result.
    pub fn get_or_scan<Scanned: Serialize + DeserializeOwned>(
        &mut self,
        name: &str,
        scan: impl FnOnce() -> Fallible<Scanned>,
    ) -> Fallible<Scanned> {
        if let SavedIndex::Loaded(scans) = self
            && let Some(bytes) = scans.remove(name)
            && let Ok(scanned) = postcard::from_bytes(&bytes)
        {
            return Ok(scanned);
        }
        let scanned = scan()?;
        if let SavedIndex::Saving(scans) = self
            && let Ok(bytes) = postcard::to_stdvec(&scanned)
        {
            scans.insert(name.to_owned(), ByteBuf::from(bytes));
        }
        Ok(scanned)
    }

    /// The results to put in the cache.
    pub fn into_new_scans(self) -> SavedScans {
        match self {
            SavedIndex::Saving(scans) => scans,
            SavedIndex::Off | SavedIndex::Loaded(_) => SavedScans::new(),
        }
    }
}
