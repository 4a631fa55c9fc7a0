//! Takes a large trace's timeline from the cache, or else loads it and puts it there.
//!
//! The timeline has two sections in the trace's cache entry. One is its arena, byte for byte, so that it can be mapped.
//! Another thread copies the arena during the load. The other section has everything else, through serde. Neither is a
//! stable format: only the build that wrote an entry reads it.
//!
//! A *load* is the building of the timeline from the trace's events. The *arena* is the memory that holds the
//! timeline's packed intervals, and it is copied in *pieces* of a fixed size. A *draft* is a section that is still
//! being written.

use std::io::{self, Write};
use std::path::Path;
use std::sync::atomic::Ordering;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use runlane_trace::base::error::Error;
use runlane_trace::base::monitor::Monitor;
use runlane_trace::base::workers;
use runlane_trace::os::cache::{CacheEntry, Draft, FileStamp};
use runlane_trace::stream::{self, PassFacts, Trace};
use serde::{Deserialize, Serialize};

use super::sections::Checked;
use super::{FillOutcome, SharedTimeline};
use crate::store::arena::{Arena, PIECE_BYTES};
use crate::timeline::Timeline;

/// A trace below both of these sizes loads too quickly to be worth caching.
const MIN_SWITCHES: u64 = 1_000_000;
const MIN_FILE_BYTES: u64 = 64 << 20;
/// A guess at the arena's size per record, to tell before a load whether the cache will have room.
const BYTES_PER_RECORD: u64 = 10;
/// How often the copying thread looks for finished pieces. A load fills about one piece of the arena in this time.
const COPY_INTERVAL: Duration = Duration::from_millis(5);
const ARENA_SECTION: &str = "arena";
const TIMELINE_SECTION: &str = "timeline";

#[derive(Serialize, Deserialize)]
struct TimelineSection<T> {
    /// Ties this section to its arena, since another process may replace one of the two.
    arena_checksum: u32,
    /// What the load found out about the trace, which a later open would otherwise need a pass for.
    learned: PassFacts,
    timeline: T,
}

/// Like [`super::load_into`], but through the cache.
pub fn load_into(trace: &Trace, shared: &SharedTimeline, monitor: &Monitor) -> Result<(), Error> {
    if let Some(timeline) = fetch(trace, monitor) {
        *shared.write() = timeline;
        return Ok(());
    }
    let draft = fill_and_draft(trace, shared, monitor)?;
    store_if_large(trace, &shared.read(), draft, monitor);
    Ok(())
}

/// Opens a file as [`super::open`] does, and loads a timeline that nobody reads meanwhile.
pub fn open_and_load(path: &Path, monitor: &Monitor) -> Result<(Trace, Timeline), Error> {
    if path != Path::new(super::STANDARD_INPUT)
        && !is_cached(path)
        && let Some(piece_bytes) = stream::piece_bytes_for(path)
        && let Some(loaded) = load_in_one_pass(path, piece_bytes, monitor)
    {
        return Ok(loaded);
    }
    let trace = super::open(path, monitor)?;
    let timeline = load(&trace, monitor)?;
    Ok((trace, timeline))
}

fn is_cached(path: &Path) -> bool {
    let entry = path.metadata().ok().and_then(|metadata| CacheEntry::of(FileStamp::of(&metadata)));
    entry.is_some_and(|entry| entry.has(TIMELINE_SECTION))
}

/// Indexes and loads a file in one read, `piece_bytes` at a time. `None` if the file does not allow that.
///
/// The timeline may have to be thrown away at the very end, so this is not for one that is on screen while it loads.
pub fn load_in_one_pass(path: &Path, piece_bytes: u64, monitor: &Monitor) -> Option<(Trace, Timeline)> {
    let sketched = Trace::open_sketched(path, piece_bytes, monitor)?;
    let shared = SharedTimeline::default();
    let draft = fill_and_draft(&sketched, &shared, monitor).ok()?;
    let trace = sketched.confirmed(monitor)?;
    let timeline = shared.into_inner();
    store_if_large(&trace, &timeline, draft, monitor);
    Some((trace, timeline))
}

/// Fills the timeline. Returns the draft of its arena, if one was begun meanwhile.
fn fill_and_draft(trace: &Trace, shared: &SharedTimeline, monitor: &Monitor) -> Result<Option<Draft>, Error> {
    let fill = || super::fill(trace, shared, monitor).map_err(|kind| kind.at(trace.path()));
    let records = trace.opened(monitor).map_err(|kind| kind.at(trace.path()))?.index.weight();
    let Some(mut draft) = early_draft(trace, records) else { return fill().map(|_| None) };
    let (stop_sender, stop_receiver) = mpsc::channel();
    let mut is_copied = false;
    let copy = || is_copied = copy_while_loading(shared, &mut draft, stop_receiver).is_ok();
    let filled = workers::beside(copy, || {
        // Dropping the sender stops the copy, even if the load fails or panics.
        let _stop_on_drop = stop_sender;
        fill()
    })?;
    // If the load started over, the draft holds the arena of the discarded timeline, and must not be cached.
    Ok(if is_copied && filled == FillOutcome::InPlace { Some(draft) } else { None })
}

fn store_if_large(trace: &Trace, timeline: &Timeline, draft: Option<Draft>, monitor: &Monitor) {
    if is_large(trace, timeline.switches)
        && let Some(entry) = trace.cache_entry()
    {
        // A failure only means that the next open loads the trace again.
        let _ = store(trace, timeline, entry, draft, monitor);
    }
}

fn is_large(trace: &Trace, switches: u64) -> bool {
    let bytes = trace.content.already_unwrapped().map_or(0, |content| content.source.len());
    switches >= MIN_SWITCHES || bytes >= MIN_FILE_BYTES
}

/// Starts the arena's section before the load, if the trace is likely to be cached. Writing all of it afterwards
/// would leave all but one core idle.
fn early_draft(trace: &Trace, records: u64) -> Option<Draft> {
    let entry = trace.cache_entry()?;
    // The number of switches is not known yet. The estimate of all records stands in for it.
    if !is_large(trace, records) || !entry.can_hold(records * BYTES_PER_RECORD) {
        return None;
    }
    new_draft(entry).ok()
}

/// Clears the entry and starts a section in it. Any sections that were there belong to a damaged or stale timeline.
fn new_draft(entry: CacheEntry) -> io::Result<Draft> {
    entry.clear();
    entry.draft()
}

/// Copies the finished pieces of the arena into `draft`, until the sender of `stop` is dropped.
fn copy_while_loading(shared: &SharedTimeline, draft: &mut Draft, stop: Receiver<()>) -> io::Result<()> {
    let mut piece = Vec::new();
    let mut has_room_until = 0;
    while stop.recv_timeout(COPY_INTERVAL) == Err(RecvTimeoutError::Timeout) {
        let uncopied = draft.written() as usize..shared.read().arena.settled_bytes();
        if uncopied.end > has_room_until {
            let spare_bytes = draft.make_spare_room(uncopied.len() as u64)?;
            has_room_until = uncopied.end + spare_bytes as usize;
        }
        for address in uncopied.step_by(PIECE_BYTES) {
            // The piece is copied out under the lock and written after it, so that the loader never waits for the disk.
            let timeline = shared.read();
            // A second try at loading has swapped in a timeline that lacks this piece. The draft is then of no use.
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

/// Like [`super::load`], but through the cache.
pub fn load(trace: &Trace, monitor: &Monitor) -> Result<Timeline, Error> {
    let shared = SharedTimeline::default();
    load_into(trace, &shared, monitor)?;
    Ok(shared.into_inner())
}

/// Returns the cached timeline, if there is a valid one. It also tells `trace` what the original load learned about it.
pub fn fetch(trace: &Trace, monitor: &Monitor) -> Option<Timeline> {
    let entry = trace.cache_entry()?;
    let checked: Checked<TimelineSection<Timeline>> = entry.open(TIMELINE_SECTION, monitor).ok()?.decode()?;
    let TimelineSection { arena_checksum, learned, mut timeline } = checked.if_valid(trace, entry)?;
    let arena = entry.open(ARENA_SECTION, monitor).ok()?;
    if arena.checksum != arena_checksum {
        return None;
    }
    timeline.arena = Arena::from_file(arena.content.file(), arena.content.len()).ok()?;
    trace.learn(learned);
    trace.is_cached.store(true, Ordering::Relaxed);
    // Saving marks (users' comments) may have rewritten the file. The cached timeline then still holds, but the cached
    // index of the file does not, so store the index that opening the file has just made.
    let _ = trace.content.store_in(entry);
    Some(timeline)
}

/// Writes the timeline's two sections and the trace's metadata. `begun` has the first pieces of the arena, if they were
/// copied during the load.
fn store(
    trace: &Trace,
    timeline: &Timeline,
    entry: CacheEntry,
    begun: Option<Draft>,
    monitor: &Monitor,
) -> io::Result<()> {
    let Some(learned) = trace.learned() else { return Ok(()) };
    let mut draft = begun.map_or_else(|| new_draft(entry), Ok)?;
    let rest = draft.written() as usize..timeline.arena.byte_count();
    draft.make_room(rest.len() as u64)?;
    monitor.begin("caching", rest.end as u64);
    for address in rest.step_by(PIECE_BYTES) {
        monitor.advance_to(address as u64).map_err(io::Error::other)?;
        draft.write_all(timeline.arena.piece(address))?;
    }
    let section = TimelineSection { arena_checksum: draft.finish(ARENA_SECTION)?, learned, timeline };
    let checked = Checked::new(section, &timeline.problems, trace, entry);
    entry.write(TIMELINE_SECTION, &checked).inspect_err(|_| entry.clear())?;
    trace.is_cached.store(true, Ordering::Relaxed);
    trace.content.store_in(entry)
}
