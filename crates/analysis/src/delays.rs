//! The longest ready intervals and waits.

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
    /// The one that `part` belongs to.
    pub fn around(timeline: &Timeline, thread: ThreadIndex, part: Interval) -> Delay {
        let history = timeline.history(thread);
        let mut interval =
            history.crossing_edges().find(|whole| whole.span.overlaps(part.span)).unwrap_or(part);
        if let State::Ready { cause, .. } = interval.state {
            let is_same =
                |other: &Interval| matches!(other.state, State::Ready { cause: its, .. } if its == cause);
            let suspensions = &timeline.coverage.suspensions;
            let (earlier, later) =
                suspensions.split_at(suspensions.partition_point(|sleep| sleep.to <= interval.span.from));
            for sleep in earlier.iter().rev() {
                let before = history.intervals_back_from(sleep.from).take(3).find(is_same);
                let Some(before) =
                    before.filter(|before| Span::new(before.span.to, interval.span.from) == *sleep)
                else {
                    break;
                };
                interval.span.from = before.span.from;
            }
            for sleep in later {
                let after = history.intervals_from(sleep.to).take(2).find(is_same);
                let Some(after) =
                    after.filter(|after| Span::new(interval.span.to, after.span.from) == *sleep)
                else {
                    break;
                };
                interval.span.to = after.span.to;
            }
        }
        Delay { thread, interval }
    }

    /// A wait goes on while the machine is suspended. A delay does not.
    pub fn nanos(&self, timeline: &Timeline) -> u64 {
        match self.interval.state {
            State::Ready { .. } => timeline.coverage.awake_nanos(self.interval.span),
            _ => self.interval.span.nanos(),
        }
    }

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

    /// The priority that the thread next ran at, or last did if it has not run since.
    pub fn priority(&self, timeline: &Timeline) -> Option<i16> {
        let before =
            || Some(timeline.history(self.thread).interval_at(self.interval.span.from.shifted(-1))?.state);
        if let State::Running { priority, .. } = self.next_state(timeline).or_else(before)? {
            priority
        } else {
            None
        }
    }

    fn next_state(&self, timeline: &Timeline) -> Option<State> {
        let following = timeline.history(self.thread).intervals_from(self.interval.span.to);
        following.map(|interval| interval.state).find(|state| !matches!(state, State::Ready { .. }))
    }
}

/// The delay of a thread that was still waiting for a CPU when the trace stopped showing it.
pub fn unfinished(timeline: &Timeline, thread: ThreadIndex) -> Option<Delay> {
    let mut latest_first = timeline.history(thread).intervals_back_from(Time::MAX);
    let last = latest_first.find(|interval| interval.state != State::Unknown && interval.span.nanos() > 0)?;
    matches!(last.state, State::Ready { settled: false, .. }).then(|| Delay::around(timeline, thread, last))
}

/// A thread's intervals in `span` that its lane holds only in parts, and so cannot rank.
fn in_parts(timeline: &Timeline, thread: ThreadIndex, span: Span) -> Vec<Delay> {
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

/// Visits a thread's intervals that overlap `span` and last `min_nanos`. `visit` gives the next minimum, or `None`
/// to stop.
pub fn for_each_long(
    timeline: &Timeline,
    thread: ThreadIndex,
    kind: IntervalKind,
    span: Span,
    mut min_nanos: u64,
    mut visit: impl FnMut(Delay) -> Option<u64>,
) {
    let in_parts = in_parts(timeline, thread, span);
    for &delay in &in_parts {
        if delay.is_a(kind) && delay.nanos(timeline) >= min_nanos {
            let Some(next) = visit(delay) else { return };
            min_nanos = next;
        }
    }
    timeline.history(thread).for_each_long(kind, span, min_nanos, |interval| {
        let delay = Delay { thread, interval };
        if delay.is_a(kind) && !in_parts.iter().any(|whole| whole.interval.span.overlaps(interval.span)) {
            min_nanos = visit(delay)?;
        }
        Some(min_nanos)
    });
}

pub struct Search<'a> {
    pub kind: IntervalKind,
    /// Intervals that overlap it are ranked, by their whole length.
    pub span: Span,
    pub filter: &'a Filter,
    pub count: usize,
}

/// Longest first, then earliest. Partial if `monitor` is stopped.
pub fn longest(timeline: &Timeline, search: &Search, monitor: &Monitor) -> Vec<Delay> {
    heaviest(timeline, search, monitor, |delay| delay.nanos(timeline))
}

/// The same by `weigh`, which must give no more than a delay's length.
pub fn heaviest(
    timeline: &Timeline,
    search: &Search,
    monitor: &Monitor,
    weigh: impl Fn(&Delay) -> u64,
) -> Vec<Delay> {
    // The worst of the best is on top, and sets how long an interval must be to be looked at.
    let mut best: BinaryHeap<(Reverse<u64>, Time, ThreadIndex)> = BinaryHeap::new();
    let mut min_nanos = 1;
    for thread in search.filter.threads(timeline).take_while(|_| search.count > 0 && !monitor.is_stopped()) {
        for_each_long(timeline, thread, search.kind, search.span, min_nanos, |delay| {
            best.push((Reverse(weigh(&delay)), delay.interval.span.from, thread));
            if best.len() > search.count {
                best.pop();
            }
            if let Some(&(Reverse(lightest), ..)) = best.peek().filter(|_| best.len() == search.count) {
                min_nanos = lightest.max(1);
            }
            Some(min_nanos).filter(|_| !monitor.is_stopped())
        });
    }
    let found = |(_, from, thread): (_, Time, ThreadIndex)| {
        let mut parts = timeline.history(thread).intervals_from(from);
        let first = parts.find(|part| part.span.nanos() > 0 && part.state != State::Unknown)?;
        Some(Delay::around(timeline, thread, first))
    };
    best.into_sorted_vec().into_iter().filter_map(found).collect()
}

/// How long a thread's ready intervals were.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Latencies {
    pub count: usize,
    pub median: u64,
    pub p99: u64,
    pub max: u64,
    /// Under 1 µs, under 10 µs, and so on to 1 s and over.
    pub decades: [u64; 8],
}

/// Percentiles are by nearest rank.
pub fn latencies(timeline: &Timeline, thread: ThreadIndex, span: Span, monitor: &Monitor) -> Latencies {
    let in_parts = in_parts(timeline, thread, span);
    let intervals = timeline.history(thread).clipped_intervals_in(span).take_while(|_| !monitor.is_stopped());
    let whole = intervals
        .filter(|interval| !in_parts.iter().any(|whole| whole.interval.span.overlaps(interval.span)));
    let delays = whole.map(|interval| Delay { thread, interval }).chain(in_parts.iter().copied());
    let mut lengths: Vec<u64> = delays.filter(Delay::is_settled).map(|delay| delay.nanos(timeline)).collect();
    let mut latencies = Latencies { count: lengths.len(), ..Latencies::default() };
    for nanos in &lengths {
        latencies.decades[(nanos.max(&100).ilog10() as usize - 2).min(7)] += 1;
    }
    if !lengths.is_empty() {
        let mut percentile =
            |percent: usize| *lengths.select_nth_unstable((latencies.count * percent).div_ceil(100) - 1).1;
        latencies.median = percentile(50);
        latencies.p99 = percentile(99);
        latencies.max = percentile(100);
    }
    latencies
}
