//! What takes a pass of its own, such as stacks and tracks, cached beside a trace's timeline.
//!
//! A detail may refer to the timeline's threads, so it is fetched and stored only with a whole, cached timeline.

use std::io::{self, BufWriter};

use runlane_trace::base::limits;
use runlane_trace::base::monitor::Monitor;
use runlane_trace::event::Problems;
use runlane_trace::os::cache::{Cache, Key, Shelf};
use runlane_trace::os::overflow;
use runlane_trace::stream::Trace;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::cached;

const WRITTEN_AT_ONCE: usize = 256 << 10;

#[derive(Serialize, Deserialize)]
struct Entry<Detail> {
    /// Of the trace's content, which our marks are no part of.
    identity: u64,
    /// Set if it holds only for that state of the file, and not after a save of marks.
    stamp: Option<u128>,
    detail: Detail,
}

/// `part` names it among the trace's entries.
pub fn fetch<Detail: DeserializeOwned>(trace: &Trace, part: &str, monitor: &Monitor) -> Option<Detail> {
    let stamp = trace.cached_bytes.get().and(trace.unchanged_stamp())?;
    let stored = Cache::enabled(Shelf::Timelines)?.fetch(Key { stamp, part }, monitor).ok()?;
    // It is read piece by piece, so that its pages can go into a temporary file as those of a pass do.
    let mut room_for_a_text = vec![0; limits::RECORD_BYTES as usize];
    let (entry, _): (Entry<Detail>, _) = postcard::from_io((stored.reader(0), &mut room_for_a_text)).ok()?;
    overflow::check().ok()?;
    let holds = entry.identity == trace.stored().identity && entry.stamp.is_none_or(|own| own == stamp.0);
    holds.then_some(entry.detail)
}

/// For a detail that a save of marks leaves true.
pub fn fetch_or_read<Detail: Serialize + DeserializeOwned, Failure>(
    trace: &Trace,
    part: &str,
    monitor: &Monitor,
    read: impl FnOnce() -> Result<Detail, Failure>,
) -> Result<Detail, Failure> {
    if let Some(cached) = fetch(trace, part, monitor) {
        return Ok(cached);
    }
    let detail = read()?;
    store(trace, part, &detail, &Problems::default());
    Ok(detail)
}

/// Only if there is room for it beside the timeline. `problems` are those in `detail`.
pub fn store(trace: &Trace, part: &str, detail: &impl Serialize, problems: &Problems) -> Option<()> {
    let cache = Cache::enabled(Shelf::Timelines)?;
    let stamp = trace.unchanged_stamp()?;
    let timeline_bytes = trace.cached_bytes.get()?;
    let entry = Entry {
        identity: trace.stored().identity,
        stamp: cached::are_of_the_file(problems).then_some(stamp.0),
        detail,
    };
    let bytes = postcard::serialize_with_flavor(&entry, postcard::ser_flavors::Size::default()).ok()? as u64;
    let write = || {
        let mut draft = cache.draft()?;
        draft.make_room(bytes)?;
        let out = postcard::to_io(&entry, BufWriter::with_capacity(WRITTEN_AT_ONCE, &mut draft))
            .map_err(io::Error::other)?;
        out.into_inner().map_err(io::IntoInnerError::into_error)?;
        draft.finish(Key { stamp, part })
    };
    if cache.can_hold(timeline_bytes + bytes) { write().ok() } else { None }
}
