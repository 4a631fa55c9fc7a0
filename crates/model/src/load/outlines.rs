//! The outlines and digests of cached traces, with which a second look need not read the file.
//!
//! ```text
//! the digest | the description | the digest's length (8 bytes)
//! ```

use std::io::{self, Write};

use runlane_trace::base::monitor::Monitor;
use runlane_trace::os::cache::{self, Cache, LENGTH_BYTES, Shelf, Stamp};
use runlane_trace::os::source::Source;
use runlane_trace::stream::{Outline, Recall, Remembered, Trace};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
struct Description {
    /// Of its file, before any marks that have been saved since.
    stamp: u128,
    outline: Outline,
}

pub fn recalling() -> Recall {
    Cache::enabled(Shelf::Outlines).and(Some(recall))
}

fn recall(file: &Source, stamp: Stamp) -> Option<Remembered> {
    let entry = Cache::enabled(Shelf::Outlines)?.fetch(stamp.into(), &Monitor::default()).ok()?;
    let (digest, described) = cache::split(&entry)?;
    let description: Description = postcard::from_bytes(&described).ok()?;
    let was_marked = description.stamp != stamp.0;
    let outline = if was_marked { description.outline.with_marks_of(file)? } else { description.outline };
    Some(Remembered { outline, digest, stamp })
}

/// Once its timeline is in the cache.
pub fn remember(trace: &Trace) -> Option<()> {
    let cache = Cache::enabled(Shelf::Outlines)?;
    let stamp = trace.unchanged_stamp()?;
    let (outline, digest) = trace.content.take_what_to_remember()?;
    let described = postcard::to_stdvec(&Description { stamp: stamp.0, outline }).ok()?;
    let write = || -> io::Result<()> {
        let mut draft = cache.draft()?;
        draft.make_room((digest.len() + described.len()) as u64 + LENGTH_BYTES)?;
        draft.write_all(&digest)?;
        draft.write_all(&described)?;
        draft.write_all(&(digest.len() as u64).to_le_bytes())?;
        draft.finish(stamp.into())
    };
    write().ok()
}
