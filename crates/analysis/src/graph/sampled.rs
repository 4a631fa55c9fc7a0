//! Infers links in a trace whose states were sampled. Its times are too rough to show one thread handing over to
//! another, so only the threads that a wait's call leaves possible are looked at.

use std::cmp::Reverse;

use runlane_trace::event::{Span, State, ThreadIndex, Tid, Time, WaitTarget};

use super::inferred::{PossibleWakers, is_left_running};
use super::{Expiry, Link, Proof, SAMPLED_ERROR_NANOS, WaitCall};
use crate::LoadedTrace;
use crate::policy::POLICY;

/// Bounds the search in a process of very many threads.
const MAX_THREADS_TRIED: usize = 256;

/// How far from `time` the thread's nearest run is, if that is within the error of sampling.
fn distance_to_a_run(loaded: &LoadedTrace, thread: ThreadIndex, time: Time) -> Option<u64> {
    let near = Span::new(time.shifted(-(SAMPLED_ERROR_NANOS as i64)), time + SAMPLED_ERROR_NANOS / 2);
    if !loaded.timeline.lives_in(thread, near) {
        return None;
    }
    let runs = loaded
        .timeline
        .history(thread)
        .intervals_in(near)
        .filter(|own| matches!(own.state, State::Running { .. }));
    runs.map(|run| run.span.clamp(time).nanos().abs_diff(time.nanos())).min()
}

/// Whether what the linked thread did during `wait` is known. The order of states between two samples is made up, so
/// for a short wait it is known only of a thread that did the same throughout.
pub fn can_follow(loaded: &LoadedTrace, link: Link, wait: Span) -> bool {
    if !loaded.timeline.has_sampled_states || wait.nanos() > SAMPLED_ERROR_NANOS {
        return true;
    }
    let around = Span::new(wait.from.shifted(-(SAMPLED_ERROR_NANOS as i64)), wait.to + SAMPLED_ERROR_NANOS);
    let (running, ready) = loaded.timeline.history(link.thread).running_and_ready(around);
    link.proof == Proof::Awaited || running + ready > around.nanos() - around.nanos() / POLICY.major_divisor
}

/// Whether `other`, a thread of the waiter's process, slept with no timeout through the long `wait` and then only exited.
/// A pool that is shut down does that, and sampled times do not show that something else woke all of it.
pub fn is_woken_only_to_end(
    loaded: &LoadedTrace,
    other: ThreadIndex,
    waiter: ThreadIndex,
    wait: Span,
) -> bool {
    let timeline = loaded.timeline;
    let is_sibling = timeline.thread(other).process == timeline.thread(waiter).process;
    if !timeline.has_sampled_states || !is_sibling || wait.nanos() <= 2 * SAMPLED_ERROR_NANOS {
        return false;
    }
    let Some((exit, its_wait)) =
        timeline.thread(other).exited.zip(loaded.thread_wait_at(other, wait.middle()))
    else {
        return false;
    };
    let is_idle = |call: WaitCall| {
        matches!(call.target, WaitTarget::Futex | WaitTarget::Events) && call.expiry == Expiry::Never
    };
    its_wait.call.is_some_and(is_idle)
        && its_wait.span.to + SAMPLED_ERROR_NANOS >= wait.to
        && exit <= its_wait.span.to + SAMPLED_ERROR_NANOS
}

/// Of the threads that ran as the wait ended, the one that worked most during it, or else the nearest.
pub fn link(
    loaded: &LoadedTrace,
    thread: ThreadIndex,
    wait: Span,
    call: Option<WaitCall>,
    wakers: PossibleWakers,
) -> Option<Link> {
    let timeline = loaded.timeline;
    let process = match (wakers, call?.target) {
        (PossibleWakers::InProcess(process), _) => process,
        (_, target) if target.is_mutex() || matches!(target, WaitTarget::Futex | WaitTarget::Events) => {
            timeline.thread(thread).process?
        }
        _ => return None,
    };
    let others = loaded
        .threads_of(process)
        .iter()
        .copied()
        .filter(|&other| other != thread && !loaded.serves_runtime(other));
    // A thread that joins the waiter runs soon after it, and cannot have woken it.
    let joins_the_waiter = |other: ThreadIndex| {
        let its_call = loaded.thread_wait_at(other, wait.middle()).and_then(|its_wait| its_wait.call);
        its_call.is_some_and(|call| call.target == WaitTarget::Join && call.holder == Some(thread))
    };
    let with_work = |other: ThreadIndex| {
        let (running, ready) = timeline.history(other).running_and_ready(wait);
        let has_worked_throughout = running + ready > wait.nanos() / 2;
        (if has_worked_throughout { running + ready } else { 0 }, other)
    };
    let mut most_work_first: Vec<(u64, ThreadIndex)> =
        others.take(MAX_THREADS_TRIED).map(with_work).collect();
    most_work_first.sort_unstable_by_key(|&candidate| Reverse(candidate));
    // The further tests are slow, so they are made only until a thread passes them.
    let waker = most_work_first.chunk_by(|one, next| one.0 == next.0).find_map(|equals| {
        let with_distance =
            |&(_, other): &(u64, ThreadIndex)| Some((distance_to_a_run(loaded, other, wait.to)?, other));
        let mut nearest_first: Vec<(u64, ThreadIndex)> = equals.iter().filter_map(with_distance).collect();
        nearest_first.sort_by_key(|&(distance, _)| distance);
        let mut threads = nearest_first.into_iter().map(|(_, other)| other);
        threads.find(|&other| {
            !is_left_running(timeline, other, thread, wait)
                && !joins_the_waiter(other)
                && !is_woken_only_to_end(loaded, other, thread, wait)
        })
    });
    let link = waker.map(|thread| Link { thread, proof: Proof::Coincidence });
    link.filter(|&link| can_follow(loaded, link, wait))
}

/// The thread of its own process, or of its parent, that ran nearest to the birth of `thread`.
pub fn creator(loaded: &LoadedTrace, thread: ThreadIndex, born: Time) -> Option<Link> {
    let timeline = loaded.timeline;
    let mut relative = thread;
    if timeline.is_main_thread(thread) {
        relative = loaded.activity.threads.at(Tid(timeline.process_of(thread)?.origin.parent?.0), born)?;
    }
    let candidates = loaded.threads_of(timeline.thread(relative).process?).iter().copied();
    // Threads are in the order in which they appeared.
    let elders = candidates.take_while(|&other| other < thread).take(MAX_THREADS_TRIED);
    let nearest = elders.min_by_key(|&other| distance_to_a_run(loaded, other, born).unwrap_or(u64::MAX))?;
    Some(Link { thread: nearest, proof: Proof::Lifetime })
}
