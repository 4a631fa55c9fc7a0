//! It waited for a lock. All that the holder did meanwhile counts for the lock.

use runlane_trace::event::{State, ThreadIndex};

use super::{Advice, Blame, Cause, LoadedTrace, Verdict, Wait};
use crate::code::WaitKind;

pub static ADVICE: Advice = Advice {
    name: "lock",
    remedy: "Hold the lock for less time: do slow work, sleeps and I/O outside it, or split it.",
    to_be_sure: "Record stacks at switches and give the C library's symbols, which tell a mutex from a condition variable.",
};

const WINDOWS_LOCKS: [&str; 5] = ["WrResource", "WrPushLock", "WrMutex", "WrFastMutex", "WrGuardedMutex"];

pub fn is_for_a_lock_by_reason(reason: runlane_trace::event::WaitReason) -> bool {
    reason.is_any_of(&WINDOWS_LOCKS)
}

pub fn judge(loaded: &LoadedTrace, wait: &Wait) -> Option<Verdict> {
    let holder = wait.link.map(|link| link.thread);
    let may_be_one = matches!(wait.kind, Some(WaitKind::Lock | WaitKind::Futex));
    if may_be_one && holder.is_some_and(|holder| was_idling(loaded, holder, wait)) {
        return None;
    }
    if wait.kind == Some(WaitKind::Lock) || is_for_a_lock_by_reason(wait.reason) {
        return Some(Verdict::shown(Cause::Lock, Blame::of(holder)));
    }
    // A futex serves mutexes, conditions and joins alike. A thread's usual wait is for work, and an exit ends a join.
    let may_be_a_mutex = wait.kind == Some(WaitKind::Futex)
        && hides_its_caller(loaded, wait)
        && !loaded.is_usual(wait)
        && !loaded.is_join(wait);
    let is_likely = holder.is_some() && may_be_a_mutex || loaded.is_in_convoy(wait);
    is_likely.then_some(Verdict::likely(Cause::Lock, Blame::of(holder)))
}

/// A thread does not hold a lock while it waits for its next piece of work. It may well hold one across a sleep.
fn was_idling(loaded: &LoadedTrace, waker: ThreadIndex, wait: &Wait) -> bool {
    let Some(meanwhile) = loaded.timeline.history(waker).interval_at(wait.span.middle()) else {
        return false;
    };
    let State::Waiting(reason) = meanwhile.state else { return false };
    let own = loaded.wait(waker, meanwhile.span, reason);
    match own.kind {
        _ if meanwhile.span.clipped_to(wait.span).nanos() <= wait.span.nanos() / 2 => false,
        Some(WaitKind::Poll | WaitKind::Condition) => true,
        Some(WaitKind::Timer | WaitKind::Lock | WaitKind::Futex | WaitKind::Disk | WaitKind::PageFault) => {
            false
        }
        Some(WaitKind::Binder | WaitKind::PipeOrSocket | WaitKind::Child) | None => loaded.is_usual(&own),
    }
}

/// If the library's frames have names, they would have told of a mutex.
fn hides_its_caller(loaded: &LoadedTrace, wait: &Wait) -> bool {
    let Some(code) = loaded.code else { return true };
    let mut of_user =
        code.functions_of(wait.stack).map(|id| &code.functions[id]).filter(|own| !own.layer.is_kernel());
    of_user.next().is_none_or(|innermost| !innermost.is_named)
}
