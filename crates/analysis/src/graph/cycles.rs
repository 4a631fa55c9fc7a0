//! Finds *deadlocks*: threads that each wait, with no timeout, for something that only the next one can give.
//!
//! A pipe or a file lock belongs to a whole process, so a cycle leads through one only if all its threads are stuck.

use runlane_trace::event::{Interval, Span, State, ThreadIndex, Time, WaitTarget};
use runlane_trace::stacks::StackId;
use serde::{Deserialize, Serialize};

use super::{Expiry, WaitCall};
use crate::LoadedTrace;
use crate::policy::POLICY;

/// A signal can end a deadlock, as Ctrl-C does. Waits that ended are one only if all of them overlapped for this long,
/// since their holders were not all read at one instant.
const MIN_ENDED_NANOS: u64 = POLICY.long_running / 4;
/// The most threads that are examined for one deadlock.
const MAX_THREADS: usize = 128;
/// A thread that runs for longer between two waits has done more than check a lock.
const MAX_RECHECK_NANOS: u64 = 200_000;
const MAX_RECHECK_INTERVALS: usize = 1000;

/// The wait that a thread is in at some time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ThreadWait {
    pub thread: ThreadIndex,
    pub span: Span,
    /// The empty stack if none was recorded.
    pub stack: StackId,
    pub call: Option<WaitCall>,
}

impl LoadedTrace<'_> {
    pub fn thread_wait_at(&self, thread: ThreadIndex, time: Time) -> Option<ThreadWait> {
        let Interval { span, state: State::Waiting(_) } = self.timeline.history(thread).interval_at(time)?
        else {
            return None;
        };
        let stack = self.stack_off_cpu(thread, span);
        let wait = ThreadWait { thread, span, stack, call: self.call_at(thread, span, stack, time) };
        Some(ThreadWait { span: Span::new(self.start_before_rechecks(&wait), span.to), ..wait })
    }

    /// One waiter of a Java monitor wakes now and then to check it, and is no less stuck for that.
    fn start_before_rechecks(&self, wait: &ThreadWait) -> Time {
        let mut start = wait.span.from;
        let Some(call) = wait.call.filter(|call| call.target == WaitTarget::RuntimeLock) else {
            return start;
        };
        let history = self.timeline.history(wait.thread);
        let earlier = history.intervals_back_from(start.shifted(-1)).take(MAX_RECHECK_INTERVALS);
        for Interval { span, .. } in earlier.filter(|earlier| matches!(earlier.state, State::Waiting(_))) {
            let its_call = self.call_of(wait.thread, span, self.stack_off_cpu(wait.thread, span));
            let is_recheck = history.totals(Span::new(span.to, start)).running <= MAX_RECHECK_NANOS;
            if !is_recheck || its_call.is_none_or(|its_call| its_call.id != call.id) {
                break;
            }
            start = span.from;
        }
        start
    }

    /// If the whole wait `span` of `thread` is part of a deadlock: all of its waits, starting with that one.
    pub fn deadlock(&self, thread: ThreadIndex, span: Span) -> Option<Vec<ThreadWait>> {
        if span.nanos() < POLICY.noticeable || self.activity.calls.is_empty() {
            return None;
        }
        let is_ongoing = self.never_ends(thread, span);
        // The threads of a process that is killed end one after the other.
        let margin = if is_ongoing { 1 } else { MIN_ENDED_NANOS / 2 };
        // A cut has no calls of the waits that begin after it.
        let time = span.to.shifted(-(margin as i64)).min(self.timeline.span.to.shifted(-1));
        let cycle = self.cycle_at(thread, time)?;
        let together = cycle.iter().fold(span, |together, wait| together.clipped_to(wait.span));
        let min_nanos = if is_ongoing { POLICY.noticeable } else { MIN_ENDED_NANOS };
        (together.nanos() >= min_nanos).then_some(cycle)
    }

    /// The threads of which any could end the wait at `time`. `None` if something else could too.
    fn possible_enders(&self, wait: &ThreadWait, time: Time) -> Option<Vec<ThreadIndex>> {
        let call = wait.call.filter(|call| call.expiry == Expiry::Never && !call.has_other_holders)?;
        if let Some(holder) = call.holder {
            return Some(vec![holder]);
        }
        let own_process = self.timeline.thread(wait.thread).process?;
        let process = match call.target {
            WaitTarget::Futex => own_process,
            // A pipe within one process is mostly for a signal's handler to write to.
            _ => self.recorded_holder_process(call.id, time).filter(|&holder| holder != own_process)?,
        };
        let lives = |&thread: &ThreadIndex| self.timeline.lives_in(thread, Span::new(time, time));
        Some(self.threads_of(process).iter().copied().filter(lives).collect())
    }

    /// The shortest cycle from `first`, if every thread that could end any wait on the way is stuck too.
    fn cycle_at(&self, first: ThreadIndex, time: Time) -> Option<Vec<ThreadWait>> {
        // A breadth-first search. Each wait has the index of the one that it was reached from. That is `None` behind a
        // plain futex, which may be a condition and so is no link of a cycle.
        let mut reached: Vec<(ThreadWait, Option<usize>)> =
            vec![(self.thread_wait_at(first, time)?, Some(0))];
        let mut last_of_cycle = None;
        let mut index = 0;
        while let Some(&(wait, from)) = reached.get(index) {
            let is_link = from.is_some() && wait.call?.target != WaitTarget::Futex;
            if index == 0 && !is_link || reached.len() > MAX_THREADS {
                return None;
            }
            for ender in self.possible_enders(&wait, time)? {
                if ender == first && is_link {
                    last_of_cycle = last_of_cycle.or(Some(index));
                }
                if reached.iter().all(|(known, _)| known.thread != ender) {
                    reached.push((self.thread_wait_at(ender, time)?, is_link.then_some(index)));
                }
            }
            index += 1;
        }
        let way_back =
            std::iter::successors(last_of_cycle, |&index| if index == 0 { None } else { reached[index].1 });
        let mut cycle: Vec<ThreadWait> = way_back.map(|index| reached[index].0).collect();
        cycle.reverse();
        if cycle.is_empty() { None } else { Some(cycle) }
    }
}
