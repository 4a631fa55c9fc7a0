//! Waits for a lock. The thread that ends such a wait is taken to be the holder.

use runlane_trace::event::ThreadIndex;

use super::{Cause, Label, Object, ObjectKind};
use crate::LoadedTrace;
use crate::code::WaitKind;
use crate::graph::{Idleness, Proof, Wait, is_for_a_lock};

pub fn label(loaded: &LoadedTrace, wait: &Wait) -> Option<Label> {
    let holder = wait.link.map(|link| link.thread);
    let lock = Object::held_by(ObjectKind::Lock, holder);
    if wait.kind == Some(WaitKind::Lock) || is_for_a_lock(wait.reason) {
        return Some(Label::shown(Cause::Lock, lock));
    }
    let is_likely = loaded.convoy_of(wait).is_some()
        || holder.is_some_and(|holder| {
            is_likely_mutex(loaded, wait, holder) || is_ended_by_peer(loaded, wait, holder)
        });
    is_likely.then_some(Label::likely(Cause::Lock, lock))
}

/// A futex serves mutexes, conditions and joins alike, so it is taken for a mutex if nothing speaks for the others.
fn is_likely_mutex(loaded: &LoadedTrace, wait: &Wait, waker: ThreadIndex) -> bool {
    wait.kind == Some(WaitKind::Futex)
        && wait.waker.thread().is_some()
        && wait.idleness != Idleness::Idle
        && hides_its_caller(loaded, wait)
        && !loaded.is_join(wait)
        && !was_awaiting_work(loaded, waker, wait)
}

/// A program can build a lock on any call, as a database does on a poll. The sign is that a thread stops in the midst
/// of its work, asks nothing of anybody, and goes on when a thread that does the same kind of work lets it.
fn is_ended_by_peer(loaded: &LoadedTrace, wait: &Wait, waker: ThreadIndex) -> bool {
    wait.kind == Some(WaitKind::Poll)
        && wait.link.is_some_and(|link| link.proof == Proof::WakeUp || wait.call.is_none())
        && wait.idleness == Idleness::Blocked
        && loaded.pool(waker) == loaded.pool(wait.thread)
        && !loaded.is_for_a_reply(wait)
        && !loaded.is_join(wait)
}

/// Whether `waker` spent most of the wait waiting for its next piece of work. A thread may hold a mutex across a
/// sleep, but hardly across that.
fn was_awaiting_work(loaded: &LoadedTrace, waker: ThreadIndex, wait: &Wait) -> bool {
    let Some(meanwhile) = loaded.wait_at(waker, wait.span.middle()) else { return false };
    if meanwhile.span.clipped_to(wait.span).nanos() <= wait.span.nanos() / 2 {
        return false;
    }
    match meanwhile.kind {
        Some(WaitKind::Timer | WaitKind::Futex) => false,
        Some(WaitKind::Condition) => true,
        _ => meanwhile.idleness == Idleness::Idle,
    }
}

/// Whether the innermost function outside the kernel has no name. A name would have told a mutex from a condition.
fn hides_its_caller(loaded: &LoadedTrace, wait: &Wait) -> bool {
    let Some(code) = loaded.code else { return true };
    let mut functions = code.functions_of(wait.stack).map(|id| &code.functions[id]);
    functions.find(|function| !function.layer.is_kernel()).is_none_or(|innermost| !innermost.is_named)
}
