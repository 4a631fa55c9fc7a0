//! The longest ready stretches and waits, and what the CPUs did meanwhile.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::filter::Filter;
use crate::event::{Occupant, Segment, Span, State, ThreadIndex, Time};
use crate::monitor::Monitor;
use crate::timeline::{Stretch, Timeline};

/// A ready stretch or a wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Delay {
    pub thread: ThreadIndex,
    pub segment: Segment,
}

impl Delay {
    /// The CPU that the thread next ran on.
    pub fn cpu(&self, timeline: &Timeline) -> Option<u32> {
        let mut following = timeline.lane(self.thread).segments_from(self.segment.span.to);
        match following.find(|segment| !matches!(segment.state, State::Ready { .. }))?.state {
            State::Running { cpu, .. } => cpu,
            _ => None,
        }
    }

    /// Other threads held that CPU for at least half of the stretch.
    pub fn is_contended(&self, timeline: &Timeline) -> bool {
        let span = self.segment.span;
        self.cpu(timeline).is_some_and(|cpu| timeline.cpu(cpu).totals(span).busy * 2 >= span.nanos())
    }
}

pub struct Search<'a> {
    pub stretch: Stretch,
    /// Stretches that overlap it are ranked, by their whole length.
    pub span: Span,
    pub filter: &'a Filter,
    pub count: usize,
}

/// Longest first, then earliest. Partial if `monitor` is stopped.
pub fn longest(timeline: &Timeline, search: &Search, monitor: &Monitor) -> Vec<Delay> {
    longest_where(timeline, search, monitor, |_| true)
}

pub fn longest_contended(timeline: &Timeline, span: Span, monitor: &Monitor) -> Option<Delay> {
    let search = Search {
        stretch: Stretch::Ready,
        span,
        filter: &Filter::default(),
        count: usize::from(timeline.cpu_count() > 0),
    };
    longest_where(timeline, &search, monitor, |delay| delay.is_contended(timeline)).pop()
}

fn longest_where(
    timeline: &Timeline,
    search: &Search,
    monitor: &Monitor,
    accept: impl Fn(&Delay) -> bool,
) -> Vec<Delay> {
    // The worst of the best is on top, and sets how long a stretch must be to be looked at.
    let mut best: BinaryHeap<(Reverse<u64>, Time, ThreadIndex)> = BinaryHeap::new();
    let mut at_least = 1;
    for thread in search.filter.threads(timeline).take_while(|_| search.count > 0 && !monitor.is_stopped()) {
        timeline.lane(thread).for_each_long(search.stretch, search.span, at_least, |segment| {
            if !matches!(segment.state, State::Ready { settled: false, .. })
                && accept(&Delay { thread, segment })
            {
                best.push((Reverse(segment.span.nanos()), segment.span.from, thread));
                if best.len() > search.count {
                    best.pop();
                }
                at_least = best
                    .peek()
                    .filter(|_| best.len() == search.count)
                    .map_or(1, |&(Reverse(nanos), ..)| nanos);
            }
            Some(at_least).filter(|_| !monitor.is_stopped())
        });
    }
    let found = |(_, from, thread): (_, Time, ThreadIndex)| {
        Some(Delay { thread, segment: timeline.lane(thread).segment_at(from)? })
    };
    best.into_sorted_vec().into_iter().filter_map(found).collect()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rival {
    pub thread: ThreadIndex,
    pub nanos: u64,
    pub priority: Option<i16>,
}

/// What the CPU that a ready thread finally got did until then.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Contention {
    pub cpu: u32,
    /// Longest first.
    pub ran_instead: Vec<Rival>,
    pub idle: u64,
    /// Other CPUs that were idle for at least nine tenths of the stretch.
    pub idle_cpus: Vec<u32>,
}

impl Contention {
    /// The thread was kept waiting by the CPU's own wake-up from idle, more than by other threads.
    pub fn was_idle(&self, span: Span) -> bool {
        self.idle * 2 > span.nanos()
    }
}

pub fn contention(timeline: &Timeline, delay: &Delay) -> Option<Contention> {
    let (cpu, span) = (delay.cpu(timeline)?, delay.segment.span);
    let mut held: FxHashMap<ThreadIndex, (u64, Time)> = FxHashMap::default();
    let mut idle = 0;
    timeline.cpu(cpu).for_each_within(
        &[span],
        |_, occupant, Range { start, end }| match Occupant::from_code(occupant) {
            Occupant::Thread(thread) => {
                held.entry(thread).or_insert((0, Time::from_nanos(start))).0 += end - start
            }
            Occupant::Idle => idle += end - start,
            Occupant::Unknown | Occupant::Unnamed => {}
        },
    );
    let rival = |(thread, (nanos, first)): (ThreadIndex, (u64, Time))| {
        let priority = match timeline.lane(thread).segment_at(first).map(|segment| segment.state) {
            Some(State::Running { priority, .. }) => priority,
            _ => None,
        };
        Rival { thread, nanos, priority }
    };
    let mut ran_instead: Vec<Rival> = held.into_iter().map(rival).collect();
    ran_instead.sort_by_key(|rival| (Reverse(rival.nanos), rival.thread));
    let sat_idle = |&other: &u32| {
        other != cpu && timeline.cpu(other).totals(span).idle >= (span.nanos() - span.nanos() / 10).max(1)
    };
    Some(Contention {
        cpu,
        ran_instead,
        idle,
        idle_cpus: (0..timeline.cpu_count()).filter(sat_idle).collect(),
    })
}

/// How long a thread's ready stretches were.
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
    let segments = timeline.lane(thread).segments_in(span).take_while(|_| !monitor.is_stopped());
    let ready = segments.filter(|segment| matches!(segment.state, State::Ready { settled: true, .. }));
    let mut lengths: Vec<u64> = ready.map(|segment| segment.span.nanos()).collect();
    let mut latencies = Latencies { count: lengths.len(), ..Latencies::default() };
    for nanos in &lengths {
        latencies.decades[(nanos.max(&100).ilog10() as usize - 2).min(7)] += 1;
    }
    if !lengths.is_empty() {
        let mut percentile =
            |percent: usize| *lengths.select_nth_unstable((latencies.count * percent).div_ceil(100) - 1).1;
        (latencies.median, latencies.p99, latencies.max) = (percentile(50), percentile(99), percentile(100));
    }
    latencies
}
