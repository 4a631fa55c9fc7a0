//! Waits that are part of a deadlock.

use runlane_trace::event::{Span, ThreadIndex};

use super::{Cause, Label, Object, ObjectKind};
use crate::LoadedTrace;
use crate::code::WaitKind;
use crate::graph::Wait;
use crate::policy::POLICY;

/// Bounds the search for the other thread in a trace of very many.
const MAX_THREADS_TRIED: usize = 256;

fn is_stuck_at_a_lock(wait: &Wait) -> bool {
    // A wait that has only just begun may be cut off by the end of the recording.
    wait.is_ongoing
        && wait.kind == Some(WaitKind::Lock)
        && wait.link.is_none()
        && wait.span.nanos() >= POLICY.long_running / 2
}

/// The trace names each holder, and they form a cycle.
pub fn shown(loaded: &LoadedTrace, wait: &Wait) -> Option<Label> {
    wait.call?;
    let holder = loaded.deadlock(wait.thread, wait.span)?[0].call?.holder;
    Some(Label::shown(Cause::Deadlock, Object::held_by(ObjectKind::Lock, holder)))
}

/// A wait for a lock never ends, while another thread of the process is stuck in the same way. Nothing wakes such a
/// wait, so a trace with no calls does not show the lock's holder.
pub fn likely(loaded: &LoadedTrace, wait: &Wait) -> Option<Label> {
    if !is_stuck_at_a_lock(wait) {
        return None;
    }
    let timeline = loaded.timeline;
    let process = timeline.thread(wait.thread).process?;
    let is_sibling =
        |&other: &ThreadIndex| other != wait.thread && timeline.thread(other).process == Some(process);
    let siblings = || timeline.thread_indices().filter(is_sibling).take(MAX_THREADS_TRIED);
    // A thread that still runs may hold the lock, and may yet release it.
    let last_half = Span::new(wait.span.middle(), wait.span.to);
    let is_busy = |other: ThreadIndex| {
        POLICY.is_major(timeline.history(other).totals(last_half).running, last_half.nanos())
    };
    // Threads that are stuck at one site queue for one lock, which is no cycle.
    let is_stuck_elsewhere = |&other: &ThreadIndex| {
        loaded.wait_at(other, wait.span.to.shifted(-1)).is_some_and(|other| {
            is_stuck_at_a_lock(&other) && loaded.site(other.stack).id != loaded.site(wait.stack).id
        })
    };
    if siblings().any(is_busy) {
        return None;
    }
    let other = siblings().find(is_stuck_elsewhere)?;
    Some(Label::likely(Cause::Deadlock, Object::held_by(ObjectKind::Lock, Some(other))))
}
