//! A load that takes a large trace's timeline from the cache, or else leaves it there.
//!
//! ```text
//! the arena | the description | the arena's length (8 bytes)
//! ```

use std::io::{self, BufWriter, Write};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use runlane_trace::base::error::Error;
use runlane_trace::base::monitor::Monitor;
use runlane_trace::base::workers;
use runlane_trace::event::{ProblemKind, Problems};
use runlane_trace::format::Unwrapped;
use runlane_trace::os::cache::{self, Cache, Draft, LENGTH_BYTES, Shelf};
use runlane_trace::stream::{Learned, Trace};
use serde::{Deserialize, Serialize};

use super::{Filled, SharedTimeline, outlines};
use crate::store::arena::{Arena, PIECE_BYTES};
use crate::timeline::Timeline;

/// A trace that has less of both loads in a moment anyway.
const MIN_SWITCHES: u64 = 1_000_000;
const MIN_FILE_BYTES: u64 = 64 << 20;
/// A guess, to tell ahead of a load whether the cache will have room for it.
const BYTES_PER_WEIGHT: u64 = 10;
/// A load makes about a piece in this time.
const COPIED_EVERY: Duration = Duration::from_millis(5);

#[derive(Serialize, Deserialize)]
struct Description<T> {
    /// Of the trace's content, which our marks are no part of.
    identity: u64,
    /// Of its file, before any marks that have been saved since.
    stamp: u128,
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
    if is_large(content, timeline.switches) {
        store(trace, &timeline, draft.filter(|_| filled == Filled::InPlace), monitor);
    }
    Ok(())
}

fn is_large(content: &Unwrapped, switches: u64) -> bool {
    switches >= MIN_SWITCHES || content.source.len() >= MIN_FILE_BYTES
}

/// For a trace that is likely to be cached. Written only after its load, an entry would keep all but one core idle.
fn early_draft(trace: &Trace, content: &Unwrapped) -> Option<Draft<'static>> {
    let cache = Cache::enabled(Shelf::Timelines)?;
    let weight = content.opened.index.weight();
    let is_likely = is_large(content, weight)
        && cache.can_hold(weight * BYTES_PER_WEIGHT)
        && trace.unchanged_stamp().is_some();
    if is_likely { cache.draft().ok() } else { None }
}

/// Until the sender of `loaded` is dropped.
fn copy_while_loading(shared: &SharedTimeline, draft: &mut Draft, loaded: &Receiver<()>) -> io::Result<()> {
    let mut piece = Vec::new();
    let mut has_room_until = 0;
    while loaded.recv_timeout(COPIED_EVERY) == Err(RecvTimeoutError::Timeout) {
        let new = draft.written() as usize..shared.read().arena.settled_bytes();
        if new.end > has_room_until {
            has_room_until = new.end + draft.make_room_ahead(new.len() as u64)? as usize;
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

/// A save of marks can mend these, or move the bytes that they name.
pub(super) fn are_of_the_file(problems: &Problems) -> bool {
    use ProblemKind::{Clock, LostEvents, MissingSwitches, OutOfOrder};
    problems
        .list()
        .iter()
        .any(|problem| !matches!(problem.kind, Clock | LostEvents | MissingSwitches | OutOfOrder))
}

/// The trace then also knows what the load had taught it.
pub fn fetch(trace: &Trace, monitor: &Monitor) -> Option<Timeline> {
    let stamp = trace.unchanged_stamp()?;
    let entry = Cache::enabled(Shelf::Timelines)?.fetch(stamp.into(), monitor).ok()?;
    let (arena, described) = cache::split(&entry)?;
    let mut description: Description<Timeline> = postcard::from_bytes(&described).ok()?;
    let was_marked = description.stamp != stamp.0;
    if description.identity != trace.stored().identity
        || was_marked && are_of_the_file(&description.timeline.problems)
    {
        return None;
    }
    description.timeline.arena = Arena::filed(arena.file(), arena.len()).ok()?;
    trace.learn(description.learned);
    trace.cached_bytes.get_or_init(|| entry.len());
    outlines::remember(trace);
    Some(description.timeline)
}

/// `begun` has the first pieces of its arena.
fn store(trace: &Trace, timeline: &Timeline, begun: Option<Draft>, monitor: &Monitor) -> Option<()> {
    let cache = Cache::enabled(Shelf::Timelines)?;
    let stamp = trace.unchanged_stamp()?;
    let description = Description {
        identity: trace.stored().identity,
        stamp: stamp.0,
        learned: trace.learned()?,
        timeline,
    };
    let described_bytes =
        postcard::serialize_with_flavor(&description, postcard::ser_flavors::Size::default()).ok()?;
    let arena_bytes = timeline.arena.byte_count();
    let write = || {
        let mut draft = begun.map_or_else(|| cache.draft(), Ok)?;
        let rest = draft.written() as usize..arena_bytes;
        draft.make_room((rest.len() + described_bytes) as u64 + LENGTH_BYTES)?;
        monitor.begin("caching", arena_bytes as u64);
        for address in rest.step_by(PIECE_BYTES) {
            monitor.reach(address as u64).map_err(io::Error::other)?;
            draft.write_all(timeline.arena.piece(address))?;
        }
        let mut out = postcard::to_io(&description, BufWriter::new(&mut draft)).map_err(io::Error::other)?;
        out.write_all(&(arena_bytes as u64).to_le_bytes())?;
        out.into_inner().map_err(io::IntoInnerError::into_error)?;
        draft.finish(stamp.into())
    };
    write().ok()?;
    trace.cached_bytes.get_or_init(|| (arena_bytes + described_bytes) as u64);
    outlines::remember(trace)
}
