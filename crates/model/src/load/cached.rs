//! Takes a large trace's timeline from the cache, or else loads it and puts it there.
//!
//! The timeline has two sections: its arena, byte for byte, so that it can be mapped; and everything else.

use std::io::{self, Write};
use std::sync::atomic::Ordering;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use runlane_trace::base::error::Error;
use runlane_trace::base::monitor::Monitor;
use runlane_trace::base::workers;
use runlane_trace::format::Unwrapped;
use runlane_trace::os::cache::{Draft, Entry};
use runlane_trace::stream::{Learned, Trace};
use serde::{Deserialize, Serialize};

use super::sections::Checked;
use super::{Filled, SharedTimeline};
use crate::store::arena::{Arena, PIECE_BYTES};
use crate::timeline::Timeline;

/// A trace below both of these sizes loads too quickly to be worth caching.
const MIN_SWITCHES: u64 = 1_000_000;
const MIN_FILE_BYTES: u64 = 64 << 20;
/// A guess at the arena's size per record, to tell before a load whether the cache will have room.
const BYTES_PER_RECORD: u64 = 10;
/// A load fills about one piece of the arena in this time.
const COPIED_EVERY: Duration = Duration::from_millis(5);
const ARENA_SECTION: &str = "arena";
const TIMELINE_SECTION: &str = "timeline";

#[derive(Serialize, Deserialize)]
struct TimelineSection<T> {
    /// Ties this section to its arena, since another process may replace one of the two.
    arena_checksum: u32,
    learned: Learned,
    timeline: T,
}

/// As [`super::load_into`].
pub fn load_into(trace: &Trace, shared: &SharedTimeline, monitor: &Monitor) -> Result<(), Error> {
    if let Some(timeline) = fetch(trace, monitor) {
        *shared.write() = timeline;
        return Ok(());
    }
    let fill = || super::fill(trace, shared, monitor).map_err(|kind| kind.at(trace.path()));
    let content = trace.content.unwrapped(monitor).map_err(|kind| kind.at(trace.path()))?;
    let mut draft = early_draft(trace, content);
    let filled = if draft.is_some() {
        let (is_loading, loaded) = mpsc::channel();
        let draft = &mut draft;
        let copy = move || drop(draft.take_if(|draft| copy_while_loading(shared, draft, &loaded).is_err()));
        workers::beside(copy, || {
            let _is_loading = is_loading;
            fill()
        })?
    } else {
        fill()?
    };
    let timeline = shared.read();
    if is_large(content, timeline.switches)
        && let Some(entry) = trace.cache_entry()
    {
        let draft = if filled == Filled::InPlace { draft } else { None };
        // A failure only means that the next open loads the trace again.
        let _ = store(trace, &timeline, entry, draft, monitor);
    }
    Ok(())
}

fn is_large(content: &Unwrapped, switches: u64) -> bool {
    switches >= MIN_SWITCHES || content.source.len() >= MIN_FILE_BYTES
}

/// Starts the arena's section before the load, if the trace is likely to be cached. Writing all of it afterwards
/// would leave all but one core idle.
fn early_draft(trace: &Trace, content: &Unwrapped) -> Option<Draft> {
    let entry = trace.cache_entry()?;
    let records = content.opened.index.weight();
    if !is_large(content, records) || !entry.can_hold(records * BYTES_PER_RECORD) {
        return None;
    }
    new_draft(entry).ok()
}

/// Sections that are there already belong to a timeline that was damaged or stale, and only take room.
fn new_draft(entry: Entry) -> io::Result<Draft> {
    entry.clear();
    entry.draft()
}

/// Copies the finished pieces of the arena into `draft`, until the sender of `loaded` is dropped.
fn copy_while_loading(shared: &SharedTimeline, draft: &mut Draft, loaded: &Receiver<()>) -> io::Result<()> {
    let mut piece = Vec::new();
    let mut has_room_until = 0;
    while loaded.recv_timeout(COPIED_EVERY) == Err(RecvTimeoutError::Timeout) {
        let new = draft.written() as usize..shared.read().arena.settled_bytes();
        if new.end > has_room_until {
            has_room_until = new.end + draft.make_spare_room(new.len() as u64)? as usize;
        }
        for address in new.step_by(PIECE_BYTES) {
            // The loader waits only for this copy, and not for the disk.
            let timeline = shared.read();
            // A second try has put a timeline in its place that lacks this piece. In any case, its draft is not used.
            if address >= timeline.arena.settled_bytes() {
                return Err(io::Error::other("the timeline was replaced"));
            }
            timeline.arena.piece(address).clone_into(&mut piece);
            drop(timeline);
            draft.write_all(&piece)?;
        }
    }
    Ok(())
}

pub fn load(trace: &Trace, monitor: &Monitor) -> Result<Timeline, Error> {
    let shared = SharedTimeline::default();
    load_into(trace, &shared, monitor)?;
    Ok(shared.into_inner())
}

/// Also tells `trace` what the original load had learned about it.
pub fn fetch(trace: &Trace, monitor: &Monitor) -> Option<Timeline> {
    let entry = trace.cache_entry()?;
    let checked: Checked<TimelineSection<Timeline>> = entry.open(TIMELINE_SECTION, monitor).ok()?.decode()?;
    let TimelineSection { arena_checksum, learned, mut timeline } = checked.if_valid(trace, entry)?;
    let arena = entry.open(ARENA_SECTION, monitor).ok()?;
    if arena.checksum != arena_checksum {
        return None;
    }
    timeline.arena = Arena::filed(arena.content.file(), arena.content.len()).ok()?;
    trace.learn(learned);
    trace.is_cached.store(true, Ordering::Relaxed);
    // The metadata is stale after a save that rewrote the file, though the timeline is not.
    let _ = trace.content.store_in(entry);
    Some(timeline)
}

/// `begun` has the first pieces of the arena, if they were copied during the load.
fn store(
    trace: &Trace,
    timeline: &Timeline,
    entry: Entry,
    begun: Option<Draft>,
    monitor: &Monitor,
) -> io::Result<()> {
    let Some(learned) = trace.learned() else { return Ok(()) };
    let mut draft = begun.map_or_else(|| new_draft(entry), Ok)?;
    let rest = draft.written() as usize..timeline.arena.byte_count();
    draft.make_room(rest.len() as u64)?;
    monitor.begin("caching", rest.end as u64);
    for address in rest.step_by(PIECE_BYTES) {
        monitor.reach(address as u64).map_err(io::Error::other)?;
        draft.write_all(timeline.arena.piece(address))?;
    }
    let section = TimelineSection { arena_checksum: draft.finish(ARENA_SECTION)?, learned, timeline };
    let checked = Checked::new(section, &timeline.problems, trace, entry);
    entry.write(TIMELINE_SECTION, &checked).inspect_err(|_| entry.clear())?;
    trace.is_cached.store(true, Ordering::Relaxed);
    trace.content.store_in(entry)
}
