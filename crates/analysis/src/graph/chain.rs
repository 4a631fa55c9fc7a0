//! Follows wake-ups: back to the waker, on to the thread that was woken, and along the whole chain behind a wait.
//!
//! An *early* wake-up is one that came while its thread was still on a CPU. It belongs to the ready interval after that
//! run.

use std::cmp::Reverse;

use runlane_model::timeline::{IntervalKind, Timeline};
use runlane_trace::base::monitor::Monitor;
use runlane_trace::event::{Interval, Span, State, ThreadIndex, Time, Wake, Waker};

use crate::LoadedTrace;
use crate::delays::{self, Delay};

/// The most wakers that a chain is followed through.
pub const MAX_HOPS: usize = 64;
/// The first window in which [`next_woken`] searches holds about this many switches.
const FIRST_WINDOW_SWITCHES: u64 = 4096;
/// Each later window is this many times as long as the one before.
const WINDOW_GROWTH: u64 = 4;

/// A wake-up, with the intervals on either side of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Woken {
    /// The thread that was woken.
    pub thread: ThreadIndex,
    pub wake: Wake,
    /// The ready interval that the wake-up started.
    pub ready: Span,
    /// The wait that the wake-up ended, if the trace shows one.
    pub wait: Option<Interval>,
}

/// The wake-up that started the ready interval of which `part` is a part, or `None` if a preemption did.
fn woken(timeline: &Timeline, thread: ThreadIndex, part: Interval) -> Option<Woken> {
    let ready = Delay::around(timeline, thread, part).interval;
    let before = timeline.history(thread).interval_at(ready.span.from.shifted(-1));
    let wait = before
        .filter(|before| matches!(before.state, State::Waiting(_)) && before.span.to == ready.span.from);
    Some(Woken { thread, wake: ready.state.wake()?, ready: ready.span, wait })
}

/// A thread's latest wake-up at or before `time`, unless a gap in the data may hide a later one.
pub fn latest_wake(timeline: &Timeline, thread: ThreadIndex, time: Time) -> Option<Woken> {
    if !timeline.has_wake_ups {
        return None;
    }
    let history = timeline.history(thread);
    // An early wake-up may have come by `time`, though its ready interval starts later.
    // That ready interval can only be the one after the run at `time`, so two intervals are enough.
    let early = history.intervals_from(time).take(2).filter(|interval| {
        interval.state.wake().is_some_and(|wake| wake.time <= time && interval.span.from > time)
    });
    let mut earlier = early
        .chain(history.intervals_back_from(time))
        .take_while(|interval| interval.state != State::Unknown);
    woken(timeline, thread, earlier.find(|interval| interval.state.wake().is_some())?)
}

/// The wake-up that matters at `time`: the one that ends the wait there, or else the latest.
pub fn wake_around(timeline: &Timeline, thread: ThreadIndex, time: Time) -> Option<Woken> {
    match timeline.history(thread).interval_at(time) {
        Some(Interval { span, state: State::Waiting(_) }) => {
            latest_wake(timeline, thread, span.to).filter(|woken| woken.ready.from == span.to)
        }
        _ => latest_wake(timeline, thread, time),
    }
}

/// The wake-up in `span` that ends a thread's longest wait, or the first of equally long ones. If no wait there ends
/// with a wake-up, the thread's latest wake-up.
pub fn after_longest_wait(timeline: &Timeline, thread: ThreadIndex, span: Span) -> Option<Woken> {
    let rank = |wait: Span| (wait.nanos(), Reverse(wait.from));
    let mut longest: Option<(Span, Woken)> = None;
    let min_nanos = 1;
    // The closure returns the least length to visit from then on, or `None` to stop.
    delays::for_each_long(timeline, thread, IntervalKind::Waiting, span, min_nanos, |delay| {
        let wait = delay.interval.span;
        if wait.to <= span.to
            && longest.is_none_or(|(best, _)| rank(wait) > rank(best))
            && let Some(woken) = wake_around(timeline, thread, wait.from)
        {
            longest = Some((wait, woken));
        }
        if !timeline.has_wake_ups {
            return None;
        }
        Some(longest.map_or(min_nanos, |(best, _)| best.nanos()))
    });
    let latest = || latest_wake(timeline, thread, timeline.history(thread).life().to.min(span.to));
    longest.map(|(_, woken)| woken).or_else(latest)
}

/// The first wake-up by `waker` at or after `time`. Wakers have no index, so ever wider windows are searched.
pub fn next_woken(timeline: &Timeline, waker: ThreadIndex, time: Time, monitor: &Monitor) -> Option<Woken> {
    let mut from = time;
    let nanos_per_switch = timeline.span.nanos() / timeline.switches.max(1);
    let mut width = nanos_per_switch.saturating_mul(FIRST_WINDOW_SWITCHES).max(1);
    while from <= timeline.last_woke(waker) && !monitor.is_stopped() {
        // A thread can wake no one while it is off the CPU, so skip to where it may be running.
        let mut later = timeline.history(waker).clipped_intervals_in(Span::new(from, Time::MAX));
        let next_run =
            later.find(|interval| matches!(interval.state, State::Running { .. } | State::Unknown))?;
        from = from.max(next_run.span.from);
        let window = Span::new(from, from + width);
        let by_waker = |interval: &Interval| {
            interval
                .state
                .wake()
                .is_some_and(|wake| wake.waker.thread() == Some(waker) && window.contains(wake.time))
        };
        let first_of = |thread: ThreadIndex| {
            let history = timeline.history(thread);
            // Look at one interval past the window, since an early wake-up comes before the interval that it starts.
            let after = history
                .clipped_intervals_in(Span::new(window.to, Time::MAX))
                .find(|interval| interval.span.from > window.to);
            woken(timeline, thread, history.clipped_intervals_in(window).chain(after).find(by_waker)?)
        };
        let threads = timeline
            .thread_indices()
            .filter(|&thread| timeline.lives_in(thread, window))
            .take_while(|_| !monitor.is_stopped());
        if let Some(first) = threads.filter_map(first_of).min_by_key(|woken| woken.wake.time) {
            return Some(first);
        }
        if window.to == Time::MAX {
            break;
        }
        from = window.to + 1;
        width = width.saturating_mul(WINDOW_GROWTH);
    }
    None
}

/// A thread that passed a wake-up on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hop {
    pub thread: ThreadIndex,
    /// The wake-up that this thread gave to the previous one in the chain.
    pub gave: Wake,
    /// The wake-up that this thread had last received.
    pub got: Option<Woken>,
    /// How much of the chain's wait this thread spent running, between `got` and `gave`.
    pub running: u64,
    /// How much of the chain's wait this thread spent ready, between `got` and `gave`.
    pub ready: u64,
}

/// Why a chain goes no further back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChainEnd {
    /// The last thread was woken by something other than a thread.
    Source(Waker),
    /// The trace does not show how the last thread came to run.
    Gap,
    /// The whole wait is accounted for, and the next waker is a thread that is in the chain already.
    Explained,
    /// The chain has [`MAX_HOPS`] hops.
    TooLong,
}

impl ChainEnd {
    pub fn name(self) -> &'static str {
        match self {
            ChainEnd::Source(Waker::Interrupt(_) | Waker::SoftInterrupt(_) | Waker::Dpc(_)) => "interrupt",
            ChainEnd::Source(Waker::Idle(_)) => "idle",
            ChainEnd::Source(_) | ChainEnd::Gap => "unknown",
            ChainEnd::Explained => "explained",
            ChainEnd::TooLong => "limit",
        }
    }
}

/// The wake-ups that led to the end of one wait, latest first.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Chain {
    /// The wake-up that ended the wait.
    pub first: Woken,
    /// The waker of `first`, that thread's waker, and so on.
    pub hops: Vec<Hop>,
    pub end: ChainEnd,
}

impl Chain {
    /// The wait that the chain explains. It is empty for a thread that never slept.
    pub fn wait(&self) -> Span {
        self.first.wait.map_or(Span::new(self.first.wake.time, self.first.wake.time), |wait| wait.span)
    }

    /// The nanoseconds of the wait in which no thread of the chain was running or ready on its way to waking the next.
    pub fn unexplained(&self) -> u64 {
        self.wait().nanos().saturating_sub(self.hops.iter().map(|hop| hop.running + hop.ready).sum())
    }

    /// Whether the chain may be incomplete because the trace is a cut (a range saved from another trace), so that the
    /// original might tell more.
    pub fn may_be_cut_short(&self, timeline: &Timeline) -> bool {
        let ends_at_unknown = matches!(self.end, ChainEnd::Gap | ChainEnd::Source(Waker::Unknown));
        timeline.has_partial_histories() && (ends_at_unknown || self.span().from <= timeline.span.from)
            || self.first.wake.time > timeline.span.to
    }

    /// The thread that waited, and then each waker.
    pub fn threads(&self) -> impl Iterator<Item = ThreadIndex> {
        [self.first.thread].into_iter().chain(self.hops.iter().map(|hop| hop.thread))
    }

    /// The span that holds the wait, the ready interval after it, and every wake-up of the chain.
    pub fn span(&self) -> Span {
        let earliest = self.hops.iter().map(|hop| hop.got.map_or(hop.gave.time, |got| got.wake.time)).min();
        Span::new(earliest.unwrap_or(Time::MAX).min(self.wait().from), self.first.ready.to)
    }
}

/// `woken`, with the thread that sent a packet over loopback in place of the soft interrupt that delivered it.
pub fn with_sender(loaded: &LoadedTrace, mut woken: Woken) -> Woken {
    if let (Waker::SoftInterrupt(_), Some(link)) =
        (woken.wake.waker, loaded.waking_thread(woken.thread, woken.wake))
    {
        woken.wake.waker =
            if link.is_inferred() { Waker::During(link.thread) } else { Waker::Thread(link.thread) };
    }
    woken
}

/// Follows the wakers back from the wake-up `first`.
pub fn follow(loaded: &LoadedTrace, first: Woken) -> Chain {
    let timeline = loaded.timeline;
    let first = with_sender(loaded, first);
    let mut chain = Chain { first, hops: Vec::new(), end: ChainEnd::TooLong };
    let wait = chain.wait();
    let mut gave = first.wake;
    while chain.hops.len() < MAX_HOPS {
        let Some(thread) = gave.waker.thread() else {
            return Chain { end: ChainEnd::Source(gave.waker), ..chain };
        };
        if gave.time <= wait.from && chain.threads().any(|earlier| earlier == thread) {
            return Chain { end: ChainEnd::Explained, ..chain };
        }
        let history = timeline.history(thread);
        // Find the run in which the waker gave the wake-up. Several intervals can meet at `gave.time`, so the last few
        // are searched.
        let run = history
            .intervals_back_from(gave.time)
            .take(3)
            .find(|interval| interval.state.is_running() && interval.span.contains(gave.time));
        // A wake-up that the waker received during that run did not start the run, so look before the run.
        let got = run.and_then(|run| {
            latest_wake(timeline, thread, run.span.from).filter(|got| got.ready.to <= gave.time)
        });
        let got = got.map(|got| with_sender(loaded, got));
        let active_from =
            got.map_or_else(|| active_since(timeline, thread, gave.time, wait.from), |got| got.wake.time);
        let (running, ready) = history.running_and_ready(Span::new(active_from, gave.time).clipped_to(wait));
        chain.hops.push(Hop { thread, gave, got, running, ready });
        match got {
            Some(got) => gave = got.wake,
            None => return Chain { end: ChainEnd::Gap, ..chain },
        }
    }
    chain
}

/// The start of the unbroken running and ready time that leads up to `time`. The search stops at the interval that
/// holds `limit`.
fn active_since(timeline: &Timeline, thread: ThreadIndex, time: Time, limit: Time) -> Time {
    let is_active = |interval: &Interval| {
        matches!(interval.state, State::Running { .. } | State::Ready { .. }) && interval.span.to > limit
    };
    let earlier = timeline.history(thread).intervals_back_from(time.shifted(-1));
    earlier.take_while(is_active).last().map_or(time, |interval| interval.span.from)
}
