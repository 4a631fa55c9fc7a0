//! Following wake-ups: back to the waker, on to the woken, and the whole chain behind a wait.

use std::cmp::Reverse;

use runlane_model::timeline::{IntervalKind, Timeline};
use runlane_trace::base::monitor::Monitor;
use runlane_trace::event::{Interval, Span, State, ThreadIndex, Time, Wake, Waker};

use super::delays::{self, Delay};

pub const MAX_HOPS: usize = 64;

/// A wake-up, with the intervals on either side of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Woken {
    pub thread: ThreadIndex,
    pub wake: Wake,
    pub ready: Span,
    /// The wait that it ended, if the trace shows one.
    pub wait: Option<Interval>,
}

fn woken(timeline: &Timeline, thread: ThreadIndex, part: Interval) -> Option<Woken> {
    let ready = Delay::around(timeline, thread, part).interval;
    let before = timeline.history(thread).interval_at(ready.span.from.shifted(-1));
    let wait = before
        .filter(|before| matches!(before.state, State::Waiting(_)) && before.span.to == ready.span.from);
    Some(Woken { thread, wake: ready.state.wake()?, ready: ready.span, wait })
}

/// A thread's latest wake-up at or before `time`, unless a gap in the data may hide a later one.
pub fn latest_wake(timeline: &Timeline, thread: ThreadIndex, time: Time) -> Option<Woken> {
    let history = timeline.history(thread);
    // One that came while the thread was still running belongs to the ready interval after that run.
    let early = history.intervals_from(time).take(2).filter(|interval| {
        interval.state.wake().is_some_and(|wake| wake.time <= time && interval.span.from > time)
    });
    let mut earlier = early
        .chain(history.intervals_back_from(time))
        .take_while(|interval| interval.state != State::Unknown && timeline.has_wake_ups);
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

/// The wake-up in `span` that ends a thread's longest wait, or else its latest. Of equal waits, the first.
pub fn after_longest_wait(timeline: &Timeline, thread: ThreadIndex, span: Span) -> Option<Woken> {
    let rank = |wait: Span| (wait.nanos(), Reverse(wait.from));
    let mut longest: Option<(Span, Woken)> = None;
    delays::for_each_long(timeline, thread, IntervalKind::Waiting, span, 1, |delay| {
        let wait = delay.interval.span;
        if wait.to <= span.to && longest.is_none_or(|(best, _)| rank(wait) > rank(best)) {
            longest = wake_around(timeline, thread, wait.from).map(|woken| (wait, woken)).or(longest);
        }
        Some(longest.map_or(1, |(best, _)| best.nanos())).filter(|_| timeline.has_wake_ups)
    });
    let latest = || latest_wake(timeline, thread, timeline.history(thread).life().to.min(span.to));
    longest.map(|(_, woken)| woken).or_else(latest)
}

/// The first wake-up by `waker` at or after `time`. Wakers have no index, so ever wider windows are searched.
pub fn next_woken(timeline: &Timeline, waker: ThreadIndex, time: Time, monitor: &Monitor) -> Option<Woken> {
    let mut from = time;
    let mut width = (timeline.span.nanos() / timeline.switches.max(1)).saturating_mul(4096).max(1);
    while from <= timeline.last_woke(waker) && !monitor.is_stopped() {
        // It can wake no one while it waits.
        from = from.max(
            timeline
                .history(waker)
                .clipped_intervals_in(Span::new(from, Time::MAX))
                .find(|interval| matches!(interval.state, State::Running { .. } | State::Unknown))?
                .span
                .from,
        );
        let window = Span::new(from, from + width);
        let by_waker = |interval: &Interval| {
            interval
                .state
                .wake()
                .is_some_and(|wake| wake.waker.thread() == Some(waker) && window.contains(wake.time))
        };
        let first_of = |thread: ThreadIndex| {
            let history = timeline.history(thread);
            // One more interval, since an early wake-up comes before the interval that it starts.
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
        width = width.saturating_mul(4);
    }
    None
}

/// A thread that passed a wake-up on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hop {
    pub thread: ThreadIndex,
    /// The wake-up that it gave.
    pub gave: Wake,
    /// The wake-up that it had last got.
    pub got: Option<Woken>,
    /// How much of the wait in question it spent running between the two, and how much ready.
    pub running: u64,
    pub ready: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChainEnd {
    /// What woke the last thread was no thread.
    Source(Waker),
    /// The trace does not show how the last thread came to run.
    Gap,
    /// The whole wait is accounted for, and the chain comes round to a thread that is in it.
    Explained,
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

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Chain {
    pub first: Woken,
    /// Its waker, that one's waker, and so on.
    pub hops: Vec<Hop>,
    pub end: ChainEnd,
}

impl Chain {
    /// The wait in question, which is empty for a thread that never slept.
    pub fn wait(&self) -> Span {
        self.first.wait.map_or(Span::new(self.first.wake.time, self.first.wake.time), |wait| wait.span)
    }

    pub fn unexplained(&self) -> u64 {
        self.wait().nanos().saturating_sub(self.hops.iter().map(|hop| hop.running + hop.ready).sum())
    }

    /// Whether the source of a cut might tell more.
    pub fn may_be_cut_short(&self, timeline: &Timeline) -> bool {
        let is_open = matches!(self.end, ChainEnd::Gap | ChainEnd::Source(Waker::Unknown));
        timeline.has_partial_histories() && (is_open || self.span().from <= timeline.span.from)
            || self.first.wake.time > timeline.span.to
    }

    pub fn threads(&self) -> impl Iterator<Item = ThreadIndex> {
        [self.first.thread].into_iter().chain(self.hops.iter().map(|hop| hop.thread))
    }

    /// The wait, and every wake-up of the chain.
    pub fn span(&self) -> Span {
        let earliest = self.hops.iter().map(|hop| hop.got.map_or(hop.gave.time, |got| got.wake.time)).min();
        Span::new(earliest.unwrap_or(Time::MAX).min(self.wait().from), self.first.ready.to)
    }
}

pub fn follow(timeline: &Timeline, first: Woken) -> Chain {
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
        // It was running then, so a wake-up that it got since that run began did not start it.
        let run = history
            .intervals_back_from(gave.time)
            .take(3)
            .find(|interval| interval.state.is_running() && interval.span.contains(gave.time));
        let got = run.and_then(|run| {
            latest_wake(timeline, thread, run.span.from).filter(|got| got.ready.to <= gave.time)
        });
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

/// When a thread last began to be running or ready without a break, but no earlier than `limit`.
fn active_since(timeline: &Timeline, thread: ThreadIndex, time: Time, limit: Time) -> Time {
    let is_active = |interval: &Interval| {
        matches!(interval.state, State::Running { .. } | State::Ready { .. }) && interval.span.to > limit
    };
    timeline
        .history(thread)
        .intervals_back_from(time.shifted(-1))
        .take_while(is_active)
        .last()
        .map_or(time, |interval| interval.span.from)
}
