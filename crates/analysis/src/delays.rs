//! Finds the longest ready intervals and waits, and the spread of a thread's ready times.
//!
//! A lane holds some intervals only in parts: those that cross an edge of a cut, and ready intervals that a suspension
//! of the machine splits. The functions here put the parts together again.
//!
//! A *cut* is a range of a trace that was saved as a file of its own. A ready interval is *settled* if the thread was
//! seen to run after it. A *lane* is one thread's stored sequence of intervals.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use runlane_model::timeline::{IntervalKind, Timeline};
use runlane_trace::base::monitor::Monitor;
use runlane_trace::event::{Interval, Span, State, ThreadIndex, Time};

use super::filter::Filter;

/// A ready interval or a wait, whole: it can reach beyond the edges of a cut, and across a suspension.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Delay {
    pub thread: ThreadIndex,
    pub interval: Interval,
}

impl Delay {
    /// The whole delay of which the lane's interval `part` is a part.
    pub fn around(timeline: &Timeline, thread: ThreadIndex, part: Interval) -> Delay {
        let history = timeline.history(thread);
        let mut interval =
            history.crossing_edges().find(|whole| whole.span.overlaps(part.span)).unwrap_or(part);
        if let State::Ready { cause, .. } = interval.state {
            let is_same = |other: &Interval| match other.state {
                State::Ready { cause: other_cause, .. } => other_cause == cause,
                _ => false,
            };
            // Join the ready intervals with the same cause that lie just across a suspension, on either side.
            let suspensions = &timeline.coverage.suspensions;
            let (earlier, later) = suspensions
                .split_at(suspensions.partition_point(|suspension| suspension.to <= interval.span.from));
            for suspension in earlier.iter().rev() {
                // Several intervals can meet at a suspension's edge, so the nearest few are tried.
                let before = history.intervals_back_from(suspension.from).take(3).find(is_same);
                let Some(before) =
                    before.filter(|before| Span::new(before.span.to, interval.span.from) == *suspension)
                else {
                    break;
                };
                interval.span.from = before.span.from;
            }
            for suspension in later {
                let after = history.intervals_from(suspension.to).take(2).find(is_same);
                let Some(after) =
                    after.filter(|after| Span::new(interval.span.to, after.span.from) == *suspension)
                else {
                    break;
                };
                interval.span.to = after.span.to;
            }
        }
        Delay { thread, interval }
    }

    /// The delay's length. A wait goes on while the machine is suspended, but ready time does not.
    pub fn nanos(&self, timeline: &Timeline) -> u64 {
        match self.interval.state {
            State::Ready { .. } => timeline.coverage.awake_nanos(self.interval.span),
            _ => self.interval.span.nanos(),
        }
    }

    /// Whether this is a ready interval after which the thread was seen to run.
    pub fn is_settled(&self) -> bool {
        matches!(self.interval.state, State::Ready { settled: true, .. })
    }

    fn is_a(&self, kind: IntervalKind) -> bool {
        match kind {
            IntervalKind::Ready => self.is_settled(),
            IntervalKind::Waiting => matches!(self.interval.state, State::Waiting(_)),
        }
    }

    /// The CPU that the thread next ran on.
    pub fn cpu(&self, timeline: &Timeline) -> Option<u32> {
        if let State::Running { cpu, .. } = self.next_state(timeline)? { cpu } else { None }
    }

    /// The priority that the thread next ran at, or last ran at if the trace shows nothing after the delay.
    pub fn priority(&self, timeline: &Timeline) -> Option<i16> {
        let state_before = || {
            let before = timeline.history(self.thread).interval_at(self.interval.span.from.shifted(-1))?;
            Some(before.state)
        };
        match self.next_state(timeline).or_else(state_before)? {
            State::Running { priority, .. } => priority,
            _ => None,
        }
    }

    /// The thread's first state after the delay, other than ready.
    fn next_state(&self, timeline: &Timeline) -> Option<State> {
        let following = timeline.history(self.thread).intervals_from(self.interval.span.to);
        following.map(|interval| interval.state).find(|state| !matches!(state, State::Ready { .. }))
    }
}

/// The delay of a thread that was still waiting for a CPU when the trace stopped showing it.
pub fn unfinished(timeline: &Timeline, thread: ThreadIndex) -> Option<Delay> {
    let mut latest_first = timeline.history(thread).intervals_back_from(Time::MAX);
    let last = latest_first.find(|interval| interval.state != State::Unknown && interval.span.nanos() > 0)?;
    let State::Ready { settled: false, .. } = last.state else { return None };
    Some(Delay::around(timeline, thread, last))
}

/// A thread's whole intervals in `span` that its lane may hold only in parts, and so cannot rank by length.
fn split_delays(timeline: &Timeline, thread: ThreadIndex, span: Span) -> Vec<Delay> {
    let history = timeline.history(thread);
    let beside = |suspension: &Span| {
        [suspension.from.shifted(-1), suspension.to].map(|time| history.interval_at(time))
    };
    let parts =
        timeline.coverage.suspensions.iter().flat_map(beside).flatten().chain(history.crossing_edges());
    let mut whole: Vec<Delay> = parts.map(|part| Delay::around(timeline, thread, part)).collect();
    whole.retain(|delay| delay.interval.span.overlaps(span.clipped_to(timeline.span)));
    whole.sort_by_key(|delay| delay.interval.span.from);
    whole.dedup();
    whole
}

/// Visits a thread's whole intervals of `kind` that overlap `span` and last at least `min_nanos`. `visit` returns the
/// minimum for the intervals after the one that it got, or `None` to stop. Ready intervals count only if they are settled.
pub fn for_each_long(
    timeline: &Timeline,
    thread: ThreadIndex,
    kind: IntervalKind,
    span: Span,
    mut min_nanos: u64,
    mut visit: impl FnMut(Delay) -> Option<u64>,
) {
    let split = split_delays(timeline, thread, span);
    // The delays that the lane holds only in parts are visited first, and so out of time order. The minimum that `visit`
    // returns holds only for later intervals, so it is not carried over from them.
    for &delay in &split {
        if delay.is_a(kind) && delay.nanos(timeline) >= min_nanos && visit(delay).is_none() {
            return;
        }
    }
    timeline.history(thread).for_each_long(kind, span, min_nanos, |interval| {
        let delay = Delay { thread, interval };
        if delay.is_a(kind) && !split.iter().any(|whole| whole.interval.span.overlaps(interval.span)) {
            min_nanos = visit(delay)?;
        }
        Some(min_nanos)
    });
}

/// Which delays to look for.
pub struct DelaySearch<'a> {
    pub kind: IntervalKind,
    /// Intervals that overlap this span are ranked, by their whole length.
    pub span: Span,
    pub filter: &'a Filter,
    /// The most delays to return.
    pub count: usize,
}

/// The longest delays, longest first and then earliest. The answer is partial if `monitor` is stopped.
pub fn longest(timeline: &Timeline, search: &DelaySearch, monitor: &Monitor) -> Vec<Delay> {
    heaviest(timeline, search, monitor, |delay| delay.nanos(timeline))
}

/// Like [`longest`], but ranked by `weigh`, which must give no more than a delay's length.
pub fn heaviest(
    timeline: &Timeline,
    search: &DelaySearch,
    monitor: &Monitor,
    weigh: impl Fn(&Delay) -> u64,
) -> Vec<Delay> {
    // `best` holds the heaviest delays so far, with the lightest on top. Once it is full, an interval that is shorter
    // than that lightest weight cannot get in, and is skipped.
    let mut best: BinaryHeap<(Reverse<u64>, Time, ThreadIndex)> = BinaryHeap::new();
    let mut min_nanos = 1;
    if search.count == 0 {
        return Vec::new();
    }
    for thread in search.filter.threads(timeline).take_while(|_| !monitor.is_stopped()) {
        for_each_long(timeline, thread, search.kind, search.span, min_nanos, |delay| {
            best.push((Reverse(weigh(&delay)), delay.interval.span.from, thread));
            if best.len() > search.count {
                best.pop();
            }
            let mut min_for_later = min_nanos;
            if best.len() == search.count
                && let Some(&(Reverse(lightest), its_start, _)) = best.peek()
            {
                min_nanos = lightest.max(1);
                // Of equal delays the earliest is kept, so this thread's later delays must be longer than the lightest
                // one kept. That spares reading all of a periodic load, whose delays are equal.
                let loses_ties = delay.interval.span.from >= its_start;
                min_for_later = if loses_ties { lightest.saturating_add(1) } else { min_nanos };
            }
            if monitor.is_stopped() { None } else { Some(min_for_later) }
        });
    }
    let look_up = |(_, from, thread): (_, Time, ThreadIndex)| {
        let mut parts = timeline.history(thread).intervals_from(from);
        let first = parts.find(|part| part.span.nanos() > 0 && part.state != State::Unknown)?;
        Some(Delay::around(timeline, thread, first))
    };
    best.into_sorted_vec().into_iter().filter_map(look_up).collect()
}

/// How long a thread's ready intervals were, in nanoseconds.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Latencies {
    pub count: usize,
    pub median: u64,
    pub p99: u64,
    pub max: u64,
    /// The number of intervals under 1 µs, from there to 10 µs, and so on up to 1 s and over.
    pub decades: [u64; 8],
}

/// Measures a thread's settled ready intervals in `span`. Percentiles are by nearest rank.
pub fn latencies(timeline: &Timeline, thread: ThreadIndex, span: Span, monitor: &Monitor) -> Latencies {
    let split = split_delays(timeline, thread, span);
    let intervals = timeline.history(thread).clipped_intervals_in(span).take_while(|_| !monitor.is_stopped());
    let unsplit =
        intervals.filter(|interval| !split.iter().any(|whole| whole.interval.span.overlaps(interval.span)));
    let delays = unsplit.map(|interval| Delay { thread, interval }).chain(split.iter().copied());
    let mut lengths: Vec<u64> = delays.filter(Delay::is_settled).map(|delay| delay.nanos(timeline)).collect();
    let mut latencies = Latencies { count: lengths.len(), ..Latencies::default() };
    for nanos in &lengths {
        // Everything under 1000 ns has a logarithm of 2, once raised to 100.
        let decade = nanos.max(&100).ilog10() as usize - 2;
        latencies.decades[decade.min(latencies.decades.len() - 1)] += 1;
    }
    if !lengths.is_empty() {
        let mut percentile = |percent: usize| {
            let (_, nanos, _) = lengths.select_nth_unstable((latencies.count * percent).div_ceil(100) - 1);
            *nanos
        };
        latencies.median = percentile(50);
        latencies.p99 = percentile(99);
        latencies.max = percentile(100);
    }
    latencies
}
