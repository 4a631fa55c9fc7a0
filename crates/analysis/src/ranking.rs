//! Each thread's or each process's totals in a range, ranked by a chosen figure.
//!
//! A *tally* is one line of a ranking: the totals of one thread, or of one process's threads together.

use std::cmp::Reverse;

use runlane_model::timeline::{ThreadLane, Timeline, Totals};
use runlane_trace::base::monitor::Monitor;
use runlane_trace::base::parallel;
use runlane_trace::event::{Span, ThreadIndex, WaitReason};
use rustc_hash::FxHashMap;

use super::filter::Filter;

const THREADS_PER_JOB: usize = 512;

/// The figure that a ranking is ordered by.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Measure {
    #[default]
    Running,
    Ready,
    WakeLatency,
    Preempted,
    Waiting,
    Uninterruptible,
    Unknown,
    Switches,
    Migrations,
}

impl Measure {
    pub const ALL: [Measure; 9] = [
        Measure::Running,
        Measure::Ready,
        Measure::WakeLatency,
        Measure::Preempted,
        Measure::Waiting,
        Measure::Uninterruptible,
        Measure::Unknown,
        Measure::Switches,
        Measure::Migrations,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Measure::Running => "running",
            Measure::Ready => "ready",
            Measure::WakeLatency => "wake-latency",
            Measure::Preempted => "preempted",
            Measure::Waiting => "waiting",
            Measure::Uninterruptible => "uninterruptible",
            Measure::Unknown => "unknown",
            Measure::Switches => "switches",
            Measure::Migrations => "migrations",
        }
    }

    pub fn of(self, totals: &Totals) -> u64 {
        match self {
            Measure::Running => totals.running,
            Measure::Ready => totals.ready(),
            Measure::WakeLatency => totals.wake_latency,
            Measure::Preempted => totals.preempted,
            Measure::Waiting => totals.waiting,
            Measure::Uninterruptible => totals.waiting_for(WaitReason::UNINTERRUPTIBLE),
            Measure::Unknown => totals.unknown,
            Measure::Switches => totals.switches,
            Measure::Migrations => totals.migrations,
        }
    }

    /// The figure for `lane` within `span`. It avoids full totals where the quicker shares are enough.
    fn of_lane(self, lane: ThreadLane, span: Span) -> u64 {
        match self {
            Measure::Running => lane.shares_in(span).running,
            Measure::Ready => lane.shares_in(span).ready,
            Measure::Waiting => lane.shares_in(span).waiting,
            Measure::Unknown => lane.shares_in(span).unknown,
            _ => self.of(&lane.totals(span)),
        }
    }
}

/// The totals of one thread, or of one process's threads together.
#[derive(Clone, Debug)]
pub struct ThreadTotals {
    /// The thread itself, or the process's thread with the largest figure.
    pub thread: ThreadIndex,
    /// How many threads are summed.
    pub threads: u32,
    pub sight: Visibility,
    pub totals: Totals,
}

impl ThreadTotals {
    pub fn of(timeline: &Timeline, thread: ThreadIndex, span: Span) -> ThreadTotals {
        ThreadTotals {
            thread,
            threads: 1,
            sight: Visibility::of(timeline, thread),
            totals: timeline.lane(thread).totals(span),
        }
    }
}

/// What the trace could have shown of all of a tally's threads. Where it could not, a total of 0 proves nothing.
#[derive(Clone, Copy, Debug)]
pub struct Visibility {
    /// The recording follows the threads' states everywhere.
    pub states: bool,
    /// The recording has all of the threads' wake-ups.
    pub wake_ups: bool,
}

impl Visibility {
    pub fn of(timeline: &Timeline, thread: ThreadIndex) -> Visibility {
        Visibility { states: timeline.follows(thread), wake_ups: timeline.shows_wake_ups_of(thread) }
    }

    pub fn and(self, other: Visibility) -> Visibility {
        Visibility { states: self.states && other.states, wake_ups: self.wake_ups && other.wake_ups }
    }
}

/// Tallies, largest first. They are not moved into that order, since moving 100,000 takes longer than ranking them.
pub struct Ranking {
    tallies: Vec<ThreadTotals>,
    /// Indices into `tallies`, by rank.
    ranked: Vec<u32>,
}

impl Ranking {
    pub const EMPTY: &Ranking = &Ranking { tallies: Vec::new(), ranked: Vec::new() };

    /// Equal tallies keep their order.
    fn new(tallies: Vec<ThreadTotals>, order: Measure) -> Ranking {
        let mut keys: Vec<_> =
            tallies.iter().map(|tally| Reverse(order.of(&tally.totals))).zip(0..).collect();
        keys.sort_unstable();
        Ranking { ranked: keys.iter().map(|&(_, index)| index).collect(), tallies }
    }

    pub fn tally(&self, rank: usize) -> &ThreadTotals {
        &self.tallies[self.ranked[rank] as usize]
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &ThreadTotals> + Clone {
        (0..self.ranked.len()).map(|rank| self.tally(rank))
    }
}

/// Applies `measure`, on all cores, to each matching thread that lives in `span`. The answer is partial if `monitor` is
/// stopped.
fn measure_each<Answer: Send>(
    timeline: &Timeline,
    span: Span,
    filter: &Filter,
    monitor: &Monitor,
    measure: impl Fn(ThreadIndex) -> Answer + Sync,
) -> Vec<Answer> {
    let threads: Vec<ThreadIndex> = filter.threads(timeline).collect();
    let measure_job = |threads: &&[ThreadIndex], (): &mut ()| {
        let lanes: Vec<ThreadLane> = threads.iter().map(|&thread| timeline.lane(thread)).collect();
        let mut answers = Vec::with_capacity(threads.len());
        // The prefetched lanes are zipped in only to drive the prefetching.
        for (&thread, _) in threads.iter().zip(ThreadLane::prefetched(&lanes, span)) {
            if timeline.lives_in(thread, span) {
                answers.push(measure(thread));
            }
        }
        answers
    };
    let mut answers = Vec::with_capacity(threads.len());
    parallel::in_order(&threads.chunks(THREADS_PER_JOB).collect::<Vec<_>>(), measure_job, |parts| {
        for mut part in parts.take_while(|_| !monitor.is_stopped()) {
            answers.append(&mut part);
        }
    });
    answers
}

/// A tally for each matching thread that lives in `span`. The answer is partial if `monitor` is stopped.
pub fn by_thread(
    timeline: &Timeline,
    span: Span,
    filter: &Filter,
    order: Measure,
    monitor: &Monitor,
) -> Ranking {
    let tallies =
        measure_each(timeline, span, filter, monitor, |thread| ThreadTotals::of(timeline, thread, span));
    Ranking::new(tallies, order)
}

/// The threads that [`by_thread`] would rank, in the same order, but without their tallies. It is quicker for a list
/// that shows a few of very many.
pub fn threads_in_order(
    timeline: &Timeline,
    span: Span,
    filter: &Filter,
    order: Measure,
    monitor: &Monitor,
) -> Vec<ThreadIndex> {
    let key = |thread: ThreadIndex| (Reverse(order.of_lane(timeline.lane(thread), span)), thread);
    let mut keys = measure_each(timeline, span, filter, monitor, key);
    keys.sort_unstable();
    keys.into_iter().map(|(_, thread)| thread).collect()
}

/// Sums a ranking of threads by process. Threads of no known process make one tally together.
pub fn by_process(timeline: &Timeline, threads: &Ranking, order: Measure) -> Ranking {
    // For each process, its tally and the largest figure of any of its threads.
    let mut processes: FxHashMap<Option<u32>, (ThreadTotals, u64)> = FxHashMap::default();
    for tally in &threads.tallies {
        let empty = || {
            (
                ThreadTotals {
                    thread: tally.thread,
                    threads: 0,
                    sight: tally.sight,
                    totals: Totals::default(),
                },
                0,
            )
        };
        let (process, largest) = processes.entry(timeline.thread(tally.thread).process).or_insert_with(empty);
        if order.of(&tally.totals) > *largest {
            process.thread = tally.thread;
            *largest = order.of(&tally.totals);
        }
        process.threads += 1;
        process.sight = process.sight.and(tally.sight);
        process.totals.add(&tally.totals);
    }
    let mut tallies: Vec<ThreadTotals> = processes.into_values().map(|(tally, _)| tally).collect();
    tallies.sort_unstable_by_key(|tally| tally.thread);
    Ranking::new(tallies, order)
}
