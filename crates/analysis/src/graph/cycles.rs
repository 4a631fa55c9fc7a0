//! Finds *deadlocks*: threads that each wait, with no timeout, for something that only the next one can give.

use runlane_trace::event::{Interval, Span, State, ThreadIndex, Time};
use runlane_trace::stacks::StackId;

use super::chain::MAX_HOPS;
use super::{Expiry, WaitCall};
use crate::LoadedTrace;
use crate::policy::POLICY;

/// A signal can end a deadlock, as Ctrl-C does. Waits that ended are one only if all of them overlapped for this long,
/// since their holders were not all read at one instant.
const MIN_ENDED_NANOS: u64 = POLICY.long_running / 4;

/// The wait that a thread is in at some time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ThreadWait {
    pub thread: ThreadIndex,
    pub span: Span,
    /// The empty stack if none was recorded.
    pub stack: StackId,
    pub call: Option<WaitCall>,
}

impl ThreadWait {
    /// The only thread that can end the wait.
    fn sole_holder(&self) -> Option<ThreadIndex> {
        let call = self.call.filter(|call| call.expiry == Expiry::Never && !call.has_other_holders)?;
        call.holder
    }
}

impl LoadedTrace<'_> {
    pub fn thread_wait_at(&self, thread: ThreadIndex, time: Time) -> Option<ThreadWait> {
        let Interval { span, state: State::Waiting(_) } = self.timeline.history(thread).interval_at(time)?
        else {
            return None;
        };
        let stack = self.stack_off_cpu(thread, span);
        Some(ThreadWait { thread, span, stack, call: self.call_at(thread, span, stack, time) })
    }

    /// If the whole wait `span` of `thread` is part of a deadlock: all of its waits, starting with that one.
    pub fn deadlock(&self, thread: ThreadIndex, span: Span) -> Option<Vec<ThreadWait>> {
        if span.nanos() < POLICY.noticeable || self.activity.calls.is_empty() {
            return None;
        }
        let is_ongoing = self.never_ends(thread, span);
        // The threads of a process that is killed end one after the other.
        let margin = if is_ongoing { 1 } else { MIN_ENDED_NANOS / 2 };
        let time = span.to.shifted(-(margin as i64));
        let mut cycle: Vec<ThreadWait> = Vec::new();
        let mut next = thread;
        while cycle.len() < MAX_HOPS && cycle.iter().all(|wait| wait.thread != next) {
            let wait = self.thread_wait_at(next, time)?;
            next = wait.sole_holder()?;
            cycle.push(wait);
        }
        let together = cycle.iter().fold(span, |together, wait| together.clipped_to(wait.span));
        let min_nanos = if is_ongoing { POLICY.noticeable } else { MIN_ENDED_NANOS };
        (next == thread && together.nanos() >= min_nanos).then_some(cycle)
    }
}
