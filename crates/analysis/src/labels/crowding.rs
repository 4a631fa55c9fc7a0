//! Waits for a CPU in a trace without wake-ups, where the time from a wake-up to the next run looks like part of the
//! wait. The sign is that the CPUs were full of the recording's own threads, which took turns on them.

use runlane_trace::base::capped::CappedSum;
use runlane_trace::event::{Occupant, Span, State, ThreadIndex, WaitTarget};

use super::{Cause, Label, Object, ObjectKind};
use crate::LoadedTrace;
use crate::graph::{Expiry, Proof, SAMPLED_ERROR_NANOS, Wait, has_round_length};
use crate::policy::POLICY;

/// This many threads must have run on the thread's CPU during the wait. A pipeline or a lock has fewer at work.
const MIN_RIVALS: usize = 8;
/// How many of the CPU's last slices are searched for those threads.
const SEARCHED_CPU_SLICES: usize = 4 * MIN_RIVALS;
/// Bounds the search in a process of very many threads.
const MAX_THREADS_TRIED: usize = 256;

pub fn label(loaded: &LoadedTrace, wait: &Wait) -> Option<Label> {
    let timeline = loaded.timeline;
    let is_for_an_exit = wait.link.is_some_and(|link| matches!(link.proof, Proof::Lifetime | Proof::Awaited));
    if timeline.has_wake_ups
        || timeline.coverage.filter.is_none()
        || is_for_an_exit
        || wait.call.is_some_and(|call| call.target == WaitTarget::Timer || call.expiry == Expiry::TimedOut)
        || has_round_length(wait.span)
    {
        return None;
    }
    if timeline.threads.len() <= MIN_RIVALS {
        return None;
    }
    if timeline.has_sampled_states {
        return among_sampled_threads(loaded, wait);
    }
    let next = timeline.history(wait.thread).interval_at(wait.span.to)?;
    let State::Running { cpu: Some(cpu), .. } = next.state else { return None };
    if cpu >= timeline.cpu_count() {
        return None;
    }
    let mut rivals: Vec<ThreadIndex> = Vec::new();
    for cpu_slice in timeline.cpu(cpu).cpu_slices_before(wait.span.to).take(SEARCHED_CPU_SLICES) {
        if let Occupant::Thread(rival) = cpu_slice.state
            && cpu_slice.span.overlaps(wait.span)
            && !rivals.contains(&rival)
        {
            rivals.push(rival);
        }
    }
    if rivals.len() < MIN_RIVALS {
        return None;
    }
    let cpus = loaded.used_cpus();
    let busy: u64 = cpus.iter().map(|&cpu| timeline.cpu(cpu).totals(wait.span).busy).capped_sum();
    // The switches themselves take some of the time, and belong to no thread.
    let is_full = busy / cpus.len().max(1) as u64 > wait.span.nanos() / 5 * 3;
    is_full.then_some(Label::likely(Cause::Overload, Object::held_by(ObjectKind::Cpu, Some(rivals[0]))))
}

/// Sampled states have no CPUs. The sign there is a short wait for the process's other threads, while many of those
/// queue for a CPU.
fn among_sampled_threads(loaded: &LoadedTrace, wait: &Wait) -> Option<Label> {
    let timeline = loaded.timeline;
    if wait.call?.target != WaitTarget::Futex || wait.span.nanos() > POLICY.noticeable {
        return None;
    }
    let around =
        Span::new(wait.span.from.shifted(-(SAMPLED_ERROR_NANOS as i64)), wait.span.to + SAMPLED_ERROR_NANOS);
    let siblings = loaded.threads_of(timeline.thread(wait.thread).process?).iter().copied();
    let is_queueing = |&other: &ThreadIndex| {
        let (running, ready) = timeline.history(other).running_and_ready(around);
        other != wait.thread && ready > running && POLICY.is_major(ready, around.nanos())
    };
    let rival = siblings.take(MAX_THREADS_TRIED).filter(is_queueing).nth(MIN_RIVALS - 1)?;
    Some(Label::likely(Cause::Overload, Object::held_by(ObjectKind::Cpu, Some(rival))))
}
