//! Infers who ended a wait in a trace that has no wake-up for it, as no unprivileged recording has.

use runlane_model::timeline::Timeline;
use runlane_trace::event::{Interval, Occupant, Span, State, ThreadIndex, Time, WaitReason, WaitTarget};
use runlane_trace::stacks::StackId;

use super::{Expiry, Link, Proof, SAMPLED_ERROR_NANOS, WaitCall, sampled};
use crate::LoadedTrace;
use crate::policy::POLICY;

/// A run that starts this soon after a child's exit is taken to follow from it.
pub const MAX_EXIT_NANOS: u64 = 5_000_000;
/// A large process takes longer to free its memory, so one part in this many of the wait is allowed too.
const TEARDOWN_DIVISOR: u64 = 50;
/// A thread that is woken only to end runs for no longer than this.
const MAX_DYING_NANOS: u64 = 500_000;
/// A woken thread gets a free CPU within this time, so its waker ran at most this long before it does.
const MAX_WAKE_LATENCY_NANOS: i64 = 200_000;
/// How many of each CPU's last occupants may be the waker.
const CANDIDATES_PER_CPU: usize = 4;

/// Which threads a wait's call leaves as its possible wakers.
#[derive(Clone, Copy, PartialEq)]
pub enum PossibleWakers {
    None,
    /// Those of the process with this index.
    InProcess(u32),
    Any,
}

impl PossibleWakers {
    fn of(loaded: &LoadedTrace, wait: Span, call: Option<WaitCall>) -> PossibleWakers {
        let Some(call) = call else { return PossibleWakers::Any };
        let has_holder = loaded.call(call.id).holder_pid.is_some() && !call.is_borrowed;
        match (call.target, loaded.recorded_holder_process(call.id, wait.from)) {
            _ if call.expiry == Expiry::TimedOut => PossibleWakers::None,
            (WaitTarget::File | WaitTarget::PageFault | WaitTarget::Terminal | WaitTarget::Stopped, _) => {
                PossibleWakers::None
            }
            (WaitTarget::Collector | WaitTarget::Background | WaitTarget::Scheduler, _) => {
                PossibleWakers::None
            }
            (WaitTarget::Child, _) => PossibleWakers::Any,
            (_, Some(process)) => PossibleWakers::InProcess(process),
            (WaitTarget::Server, None) => PossibleWakers::None,
            _ if has_holder => PossibleWakers::None,
            _ => PossibleWakers::Any,
        }
    }
}

pub fn link(loaded: &LoadedTrace, thread: ThreadIndex, wait: Span, call: Option<WaitCall>) -> Option<Link> {
    let timeline = loaded.timeline;
    let wakers = PossibleWakers::of(loaded, wait, call);
    if wakers == PossibleWakers::None {
        return None;
    }
    let is_possible = |other: ThreadIndex| {
        wakers == PossibleWakers::Any
            || timeline.thread(other).process.map(PossibleWakers::InProcess) == Some(wakers)
    };
    if let Some(child) = child_that_ended(loaded, thread, wait).filter(|&child| is_possible(child)) {
        return Some(Link { thread: child, proof: Proof::Lifetime });
    }
    if timeline.has_sampled_states {
        return sampled::link(loaded, thread, wait, call, wakers);
    }
    if timeline.is_windows() && !timeline.has_wake_ups {
        return sibling_that_stopped(loaded, thread, wait);
    }
    let is_a_join = call.is_some_and(|call| call.target == WaitTarget::Join);
    if is_a_join && let Some(sibling) = sibling_about_to_exit(loaded, thread, wait) {
        return Some(Link { thread: sibling, proof: Proof::Coincidence });
    }
    // Only in a recording of one command do the other threads have to do with this one.
    if timeline.has_wake_ups || timeline.coverage.filter.is_none() {
        return None;
    }
    let lately = Span::new(wait.to.shifted(-MAX_WAKE_LATENCY_NANOS).max(wait.from), wait.to);
    let around_the_end = Span::new(lately.from, wait.to.shifted(MAX_WAKE_LATENCY_NANOS));
    // A round length suggests a timer, but is only chance if the call is known not to have timed out.
    let is_cut_short = call.is_some_and(|call| matches!(call.expiry, Expiry::Never | Expiry::NotReached));
    let may_be_timed = !is_cut_short && has_round_length(wait);
    let mut best: Option<(u64, ThreadIndex)> = None;
    for other in recent_occupants(timeline, lately)
        .filter(|&other| other != thread && is_possible(other) && !loaded.serves_runtime(other))
    {
        let history = timeline.history(other);
        let (running, ready) = history.running_and_ready(wait);
        // A thread that works on and on ends no wait that a timer would explain.
        let has_worked_throughout =
            running + ready > history.life().clipped_to(wait).nanos() / 2 && !may_be_timed;
        let hands_over = || {
            let has_exited = timeline
                .thread(other)
                .exited
                .is_some_and(|exit| lately.contains(exit) || around_the_end.contains(exit) && !may_be_timed);
            // The other thread was itself just woken, or stops at once, as one does that passes work on.
            has_exited
                || history.intervals_in(around_the_end).any(|own| matches!(own.state, State::Waiting(_)))
        };
        if (has_worked_throughout || hands_over()) && !is_left_running(timeline, other, thread, wait) {
            best = best.max(Some((running + ready, other)));
        }
    }
    best.map(|(_, thread)| Link { thread, proof: Proof::Coincidence })
}

/// A runtime's own join, such as Python's, ends as the other thread finishes its work, a little before that one exits.
fn sibling_about_to_exit(loaded: &LoadedTrace, thread: ThreadIndex, wait: Span) -> Option<ThreadIndex> {
    let timeline = loaded.timeline;
    let lately = Span::new(wait.to.shifted(-(MAX_EXIT_NANOS as i64)).max(wait.from), wait.to);
    let exits = timeline.exits_in(Span::new(wait.to, wait.to + MAX_EXIT_NANOS));
    exits.iter().map(|&(_, other)| other).find(|&other| {
        other != thread
            && timeline.thread(other).process == timeline.thread(thread).process
            && !loaded.serves_runtime(other)
            && timeline.history(other).totals(lately).running > 0
    })
}

/// In a recording of a whole Windows machine: another thread of the process that worked through most of the wait, and
/// stopped as it ended.
fn sibling_that_stopped(loaded: &LoadedTrace, thread: ThreadIndex, wait: Span) -> Option<Link> {
    let timeline = loaded.timeline;
    let process = timeline.thread(thread).process?;
    let lately = Span::new(wait.to.shifted(-MAX_WAKE_LATENCY_NANOS).max(wait.from), wait.to);
    let around_the_end = Span::new(lately.from, wait.to + POLICY.brief_wait);
    let has_handed_over = |&other: &ThreadIndex| {
        let history = timeline.history(other);
        let stops =
            |own: Interval| matches!(own.state, State::Waiting(_)) && around_the_end.contains(own.span.from);
        let exits = timeline.thread(other).exited.is_some_and(|exit| around_the_end.contains(exit));
        let (running, ready) = history.running_and_ready(wait);
        running + ready > wait.nanos() / 2 && (exits || history.intervals_in(around_the_end).any(stops))
    };
    let mut siblings = recent_occupants(timeline, lately)
        .filter(|&other| other != thread && timeline.thread(other).process == Some(process));
    Some(Link { thread: siblings.find(has_handed_over)?, proof: Proof::Coincidence })
}

/// For a wait for any child that never ends: the child that had been stuck longest by then, or else the eldest.
pub fn unfinished_child(loaded: &LoadedTrace, thread: ThreadIndex, wait: Span) -> Option<Link> {
    let timeline = loaded.timeline;
    let end = wait.to.shifted(-1);
    let is_living_child = |&other: &ThreadIndex| {
        timeline.thread(other).process != timeline.thread(thread).process
            && timeline.is_main_thread(other)
            && timeline.thread(other).exited.is_none()
            && is_child(timeline, other, thread)
    };
    let stuck_since = |&child: &ThreadIndex| match timeline.history(child).interval_at(end) {
        Some(Interval { span, state: State::Waiting(_) }) => span.from,
        _ => end,
    };
    let child = timeline.thread_indices().filter(is_living_child).min_by_key(stuck_since)?;
    Some(Link { thread: child, proof: Proof::Lifetime })
}

/// For a wait for a reply that never ends: the thread of the server that was at work, or held up by the kernel, for
/// most of it.
pub fn unfinished_server(loaded: &LoadedTrace, call: WaitCall, wait: Span) -> Option<Link> {
    let timeline = loaded.timeline;
    let server = loaded.recorded_holder_process(call.id, wait.middle())?;
    let occupied = |thread: ThreadIndex| {
        let totals = timeline.history(thread).totals(wait);
        (totals.running + totals.ready() + totals.waiting_for(WaitReason::UNINTERRUPTIBLE), thread)
    };
    let threads = timeline.thread_indices().filter(|&thread| timeline.thread(thread).process == Some(server));
    let (nanos, thread) = threads.map(occupied).max()?;
    (nanos > wait.nanos() / 2).then_some(Link { thread, proof: Proof::Coincidence })
}

/// For a join of an unknown thread that never ends: another of the program's threads in the process. One that waits for
/// a lock is the likeliest, and then one that is at work.
pub fn unfinished_sibling(loaded: &LoadedTrace, thread: ThreadIndex, wait: Span) -> Option<Link> {
    let timeline = loaded.timeline;
    let end = wait.to.shifted(-1);
    let rank = |other: ThreadIndex| {
        let Interval { span, state } = timeline.history(other).interval_at(end)?;
        if !matches!(state, State::Waiting(_)) {
            return Some(1);
        }
        match loaded.call_of(other, span, StackId::EMPTY)?.target {
            WaitTarget::Join => None,
            target if target.is_mutex() => Some(0),
            _ => Some(2),
        }
    };
    let siblings = loaded.threads_of(timeline.thread(thread).process?).iter().copied();
    let living =
        siblings.filter(|&other| timeline.thread(other).exited.is_none() && !loaded.serves_runtime(other));
    let (_, sibling) = living.filter_map(|other| Some((rank(other)?, other))).min()?;
    Some(Link { thread: sibling, proof: Proof::Lifetime })
}

/// Whether `other` works on with no pause from `wait` until after the waiter has ended, and never finishes. Such work is
/// in the background.
pub fn is_left_running(timeline: &Timeline, other: ThreadIndex, waiter: ThreadIndex, wait: Span) -> bool {
    let Some(waiters_exit) = timeline.thread(waiter).exited else { return false };
    let goes_down_with_it = |exit: Time| {
        exit >= waiters_exit
            && timeline.is_main_thread(waiter)
            && timeline.thread(other).process == timeline.thread(waiter).process
    };
    timeline.thread(other).exited.is_none_or(goes_down_with_it)
        && timeline.history(other).totals(Span::new(wait.from, waiters_exit)).waiting == 0
}

/// Whether a wait lasts just over a round time, such as 10 ms or 2 s, as one does that its own timer ends.
pub fn has_round_length(wait: Span) -> bool {
    const MILLISECOND: u64 = 1_000_000;
    /// The timer is set a little before the thread leaves its CPU.
    const MAX_EARLY_NANOS: u64 = 20_000;
    /// The timer's slack and the wake-up take up to this long. A rounder length is less often met by chance, so it
    /// may also have waited for a CPU.
    const MAX_LATE_NANOS: u64 = 300_000;
    let nanos = wait.nanos().saturating_add(MAX_EARLY_NANOS);
    let is_just_over = |unit: u64, late: u64| nanos >= unit && nanos % unit <= MAX_EARLY_NANOS + late;
    let unit = if nanos < 100 * MILLISECOND { 5 * MILLISECOND } else { 10 * MILLISECOND };
    is_just_over(unit, MAX_LATE_NANOS) || is_just_over(100 * MILLISECOND, 5 * MAX_LATE_NANOS)
}

/// The thread of its own process or its parent that was running when `thread` was born.
pub fn creator(loaded: &LoadedTrace, thread: ThreadIndex, born: Time) -> Option<Link> {
    if loaded.timeline.has_sampled_states {
        return sampled::creator(loaded, thread, born);
    }
    let is_parent = |&other: &ThreadIndex| other != thread && is_child(loaded.timeline, thread, other);
    Some(Link { thread: loaded.running_at(born).find(is_parent)?, proof: Proof::Lifetime })
}

fn recent_occupants(timeline: &Timeline, span: Span) -> impl Iterator<Item = ThreadIndex> {
    let on_each_cpu = timeline.cpus().flat_map(move |cpu| {
        let latest_first = cpu.cpu_slices_before(span.to).take(CANDIDATES_PER_CPU);
        latest_first.take_while(move |cpu_slice| cpu_slice.span.to >= span.from)
    });
    on_each_cpu.filter_map(|cpu_slice| match cpu_slice.state {
        Occupant::Thread(thread) => Some(thread),
        _ => None,
    })
}

/// Whether `thread` is in the process of `parent`, or in a child of that process.
fn is_child(timeline: &Timeline, thread: ThreadIndex, parent: ThreadIndex) -> bool {
    let (Some(own), Some(parent)) = (timeline.process_of(thread), timeline.process_of(parent)) else {
        return false;
    };
    own.pid == parent.pid || own.origin.parent == Some(parent.pid)
}

fn child_that_ended(loaded: &LoadedTrace, thread: ThreadIndex, wait: Span) -> Option<ThreadIndex> {
    let timeline = loaded.timeline;
    let longest = MAX_EXIT_NANOS.max(wait.nanos() / TEARDOWN_DIVISOR);
    let error = if timeline.has_sampled_states { SAMPLED_ERROR_NANOS / 2 } else { 0 };
    let lately = Span::new(wait.to.shifted(-((longest + error) as i64)).max(wait.from), wait.to + error);
    let exits = timeline.exits_in(lately);
    let mut latest_first = exits.iter().rev().map(|&(_, child)| child);
    let process = |thread: ThreadIndex| timeline.thread(thread).process;
    // A process that exits wakes its idle threads to end them, and so those are the last to go.
    let went_down_with_its_process = |child: ThreadIndex| {
        let is_its_main = |&(_, other): &(Time, ThreadIndex)| {
            other != child && timeline.is_main_thread(other) && process(other) == process(child)
        };
        process(child) != process(thread)
            && timeline.history(child).totals(lately).running <= MAX_DYING_NANOS
            && exits.iter().any(is_its_main)
    };
    // Sampled times are loose enough for the end of the waiter's own process to seem to come first.
    let is_own_process_ending = |child: ThreadIndex| {
        timeline.has_sampled_states && timeline.is_main_thread(child) && process(child) == process(thread)
    };
    latest_first.find(|&child| {
        child != thread
            && is_child(timeline, child, thread)
            && !loaded.serves_runtime(child)
            && !went_down_with_its_process(child)
            && !is_own_process_ending(child)
            && !sampled::is_woken_only_to_end(loaded, child, thread, wait)
    })
}

impl LoadedTrace<'_> {
    pub(crate) fn running_at(&self, time: Time) -> Box<dyn Iterator<Item = ThreadIndex> + '_> {
        let timeline = self.timeline;
        if timeline.cpu_count() > 0 {
            return Box::new(timeline.cpus().filter_map(move |cpu| match cpu.cpu_slice_at(time)?.state {
                Occupant::Thread(thread) => Some(thread),
                _ => None,
            }));
        }
        Box::new(timeline.thread_indices().filter(move |&thread| {
            timeline.lives_in(thread, Span::new(time, time))
                && timeline.history(thread).interval_at(time).is_some_and(|own| own.state.is_running())
        }))
    }
}
