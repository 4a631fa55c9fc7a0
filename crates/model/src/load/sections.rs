//! Caches the results that take a pass (a read of all the trace's events) of their own, such as stacks and slices. Each
//! is a named *section* of the trace's cache entry.
//!
//! Such sections may refer to the timeline's threads, so they are used only once the whole timeline is in the cache too.

use std::sync::atomic::Ordering;

use runlane_trace::base::monitor::Monitor;
use runlane_trace::event::{ProblemKind, Problems};
use runlane_trace::os::cache::CacheEntry;
use runlane_trace::os::overflow;
use runlane_trace::stream::Trace;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// A cached value, with what is needed to tell whether it still holds after marks were saved into the trace.
#[derive(Serialize, Deserialize)]
pub(super) struct Checked<Value> {
    /// A hash of the trace's content without the marks (comments) that users saved into it.
    identity: u64,
    /// Set if the value holds only for this exact state of the file.
    stamp: Option<u128>,
    value: Value,
}

impl<Value> Checked<Value> {
    /// `problems` are those that `value` reports.
    pub(super) fn new(value: Value, problems: &Problems, trace: &Trace, entry: CacheEntry) -> Checked<Value> {
        let stamp = may_change_with_a_save(problems).then_some(entry.stamp.0);
        Checked { identity: trace.stored().identity, stamp, value }
    }

    /// The value, unless the trace has changed in a way that affects it.
    pub(super) fn if_valid(self, trace: &Trace, entry: CacheEntry) -> Option<Value> {
        let is_same_trace = self.identity == trace.stored().identity;
        let is_same_state = self.stamp.is_none_or(|stamp| stamp == entry.stamp.0);
        (is_same_trace && is_same_state).then_some(self.value)
    }
}

/// Whether a value that reports `problems` could be outdated by saving marks. It could if any problem is about the file
/// rather than its events: a save can repair damage, or move the offsets that a message names.
fn may_change_with_a_save(problems: &Problems) -> bool {
    use ProblemKind::{Clock, LostEvents, MissingSwitches, OutOfOrder};
    let is_about_events =
        |kind: ProblemKind| matches!(kind, Clock | LostEvents | MissingSwitches | OutOfOrder);
    problems.list().iter().any(|problem| !is_about_events(problem.kind))
}

/// The trace's cache entry, if that holds the timeline.
fn entry_with_timeline(trace: &Trace) -> Option<CacheEntry> {
    if trace.is_cached.load(Ordering::Relaxed) { trace.cache_entry() } else { None }
}

/// Whether the trace is large enough, and cached far enough, for sections to be stored and fetched.
pub fn are_kept(trace: &Trace) -> bool {
    entry_with_timeline(trace).is_some()
}

/// The value in a section, or `None` if the section is missing, damaged or stale.
pub fn fetch<Value: DeserializeOwned>(trace: &Trace, section: &str, monitor: &Monitor) -> Option<Value> {
    let entry = entry_with_timeline(trace)?;
    let checked: Checked<Value> = entry.open(section, monitor).ok()?.decode_in_pieces()?;
    // Decoding may have spilled pages to a temporary file, which can fail.
    overflow::check().ok()?;
    checked.if_valid(trace, entry)
}

/// Writes `value` to a section, unless the cache has no room. `problems` are those that `value` reports.
pub fn store(trace: &Trace, section: &str, value: &impl Serialize, problems: &Problems) {
    if let Some(entry) = entry_with_timeline(trace) {
        let _ = entry.write(section, &Checked::new(value, problems, trace, entry));
    }
}

/// Takes a value from the cache, or else reads it from the trace and caches it.
pub fn fetch_or_read<Value: Serialize + DeserializeOwned, Failure>(
    trace: &Trace,
    section: &str,
    monitor: &Monitor,
    read: impl FnOnce() -> Result<Value, Failure>,
    problems_of: impl FnOnce(&Value) -> Problems,
) -> Result<Value, Failure> {
    if let Some(cached) = fetch(trace, section, monitor) {
        return Ok(cached);
    }
    let value = read()?;
    store(trace, section, &value, &problems_of(&value));
    Ok(value)
}
