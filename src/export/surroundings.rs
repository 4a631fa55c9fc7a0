//! Gathers what `delays` and `why` look at outside a range, for a cut of it to carry.

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};

use runlane_analysis::chain::MAX_HOPS;
use runlane_analysis::contention::contention;
use runlane_analysis::delays::Delay;
use runlane_model::timeline::Timeline;
use runlane_trace::event::{
    Beyond, Cause, Contention, Interval, Outsider, Span, State, Surroundings, ThreadIndex, Time,
};
use rustc_hash::{FxHashMap, FxHashSet};

/// Intervals on chains of wake-ups, and rivals, that a cut carries at most. Each takes about 10 bytes.
const MAX_CARRIED: usize = 100_000;
/// A thread that was preempted more often than this since it was woken is not followed back.
const MAX_LOOK_BACK: usize = 10_000;
/// Enough to get past the rest of a run, a wait, a delay with a suspension in it, and intervals of no length.
const LOOK_AHEAD: usize = 16;

/// The cut's number for each thread of its source.
pub type Renumbering = FxHashMap<ThreadIndex, ThreadIndex>;

/// `included` are the threads that live in `span`, in the cut's order.
pub fn gather(timeline: &Timeline, span: Span, included: &[ThreadIndex]) -> (Surroundings, Renumbering) {
    let mut gatherer = Gatherer {
        timeline,
        span,
        visits: BTreeMap::new(),
        budget: MAX_CARRIED,
        is_partial: timeline.has_partial_histories(),
    };
    let contentions = gatherer.contentions(included);
    gatherer.follow_chains(included);

    let mut numbers = Numbers {
        timeline,
        known: included.iter().copied().zip((0..).map(ThreadIndex)).collect(),
        outsiders: Vec::new(),
    };
    let mut lanes = BTreeMap::new();
    for (&thread, visited) in &mut gatherer.visits {
        let mut beyond = Beyond {
            before: joined(timeline, thread, visited, span.from),
            after: after(timeline, thread, span),
        };
        for interval in beyond.before.iter_mut().chain(&mut beyond.after) {
            if let State::Ready { cause: Cause::Woken(wake), .. } = &mut interval.state {
                wake.waker = wake.waker.with_thread(|waker| numbers.of(waker));
            }
        }
        let number = numbers.of(thread);
        lanes.extend((beyond != Beyond::default()).then_some((number, beyond)));
    }
    let renumber = |(delay, mut contention): (Delay, Contention)| {
        contention.ran_instead.iter_mut().for_each(|rival| rival.thread = numbers.of(rival.thread));
        contention.migration.iter_mut().for_each(|migration| migration.by = numbers.of(migration.by));
        ((numbers.of(delay.thread), delay.interval.span.from), contention)
    };
    let contentions = contentions.into_iter().map(renumber).collect();
    (
        Surroundings { outsiders: numbers.outsiders, lanes, contentions, is_partial: gatherer.is_partial },
        numbers.known,
    )
}

struct Gatherer<'a> {
    timeline: &'a Timeline,
    span: Span,
    /// The parts of each thread's past that are to be carried.
    visits: BTreeMap<ThreadIndex, Vec<Span>>,
    budget: usize,
    is_partial: bool,
}

impl Gatherer<'_> {
    fn spend(&mut self, items: usize) -> bool {
        let left = self.budget.checked_sub(items);
        self.budget = left.unwrap_or(0);
        self.is_partial |= left.is_none();
        left.is_some()
    }

    /// Of the delays that cross an edge, the longest first.
    fn contentions(&mut self, included: &[ThreadIndex]) -> Vec<(Delay, Contention)> {
        let timeline = self.timeline;
        let span = self.span;
        let mut delays: Vec<Delay> = Vec::new();
        for &thread in included {
            let history = timeline.history(thread);
            // A suspension can lie between a delay's part and the edge.
            let at_edges =
                [span.from, span.to].into_iter().flat_map(|edge| history.intervals_back_from(edge).take(3));
            let whole = at_edges.map(|interval| Delay::around(timeline, thread, interval));
            delays.extend(whole.filter(|delay| {
                delay.is_settled() && delay.interval.span.overlaps(span) && !span.holds(delay.interval.span)
            }));
        }
        delays.sort_by_key(|delay| (Reverse(delay.nanos(timeline)), delay.thread, delay.interval.span.from));
        delays.dedup();
        let mut found = Vec::new();
        for delay in delays {
            let Some(contention) = contention(timeline, &delay) else { continue };
            if !self.spend(1 + contention.ran_instead.len() + contention.idle_cpus.len() / 8) {
                break;
            }
            found.push((delay, contention));
        }
        found
    }

    /// Every chain that leaves the range does so through the wake-up that some thread had last got at its start.
    fn follow_chains(&mut self, included: &[ThreadIndex]) {
        let start = self.span.from;
        let mut queue: VecDeque<(ThreadIndex, Time, usize)> = VecDeque::new();
        for &thread in included {
            // Whatever the budget, the interval at the edge is whole, and the one before tells how it began.
            let latest: Vec<Interval> =
                self.timeline.history(thread).intervals_back_from(start).take(4).collect();
            self.visits.insert(
                thread,
                latest.iter().map(|interval| interval.span).reduce(Span::joined).into_iter().collect(),
            );
            queue.extend(self.timeline.has_wake_ups.then_some((thread, start, 0)));
        }
        let mut seen: FxHashSet<(ThreadIndex, Time)> = FxHashSet::default();
        while let Some((thread, time, hops)) = queue.pop_front() {
            let intervals = self.since_woken(thread, time);
            if !self.spend(intervals.len()) {
                return;
            }
            let visited = intervals.iter().map(|interval| interval.span).reduce(Span::joined);
            self.visits.entry(thread).or_default().extend(visited);
            for wake in intervals.iter().filter_map(|interval| interval.state.wake()) {
                let waker = wake.waker.thread().filter(|_| wake.time <= time && hops < MAX_HOPS);
                queue.extend(
                    waker
                        .filter(|&waker| seen.insert((waker, wake.time)))
                        .map(|waker| (waker, wake.time, hops + 1)),
                );
            }
        }
    }

    /// From the wait before its latest run at `time`, to the delay after that run.
    fn since_woken(&mut self, thread: ThreadIndex, time: Time) -> Vec<Interval> {
        let history = self.timeline.history(thread);
        let mut intervals: Vec<Interval> = history.intervals_from(time).take(3).collect();
        let mut has_run = false;
        let mut is_woken = false;
        for interval in history.intervals_back_from(time).take(MAX_LOOK_BACK) {
            intervals.push(interval);
            if is_woken && interval.span.nanos() > 0
                || interval.state == State::Unknown && interval.span.from < time
            {
                break;
            }
            has_run |= interval.state.is_running() && interval.span.from < time;
            is_woken |= has_run && interval.state.wake().is_some();
        }
        self.is_partial |= intervals.len() >= MAX_LOOK_BACK;
        intervals
    }
}

/// The intervals in the visited spans that start before `start`, with what lies between them unknown.
fn joined(timeline: &Timeline, thread: ThreadIndex, visited: &mut [Span], start: Time) -> Vec<Interval> {
    visited.sort_by_key(|span| span.from);
    let mut merged: Vec<Span> = Vec::new();
    for &span in &*visited {
        match merged.last_mut() {
            Some(last) if span.from <= last.to => *last = last.joined(span),
            _ => merged.push(span),
        }
    }
    let mut intervals: Vec<Interval> = Vec::new();
    for span in merged {
        let within = timeline.history(thread).intervals_in(span);
        for interval in within.take_while(|interval| interval.span.from < start && span.holds(interval.span))
        {
            let hole = intervals.last().map(|last| Span::new(last.span.to, interval.span.from));
            intervals.extend(
                hole.filter(|hole| hole.nanos() > 0).map(|span| Interval { span, state: State::Unknown }),
            );
            intervals.push(interval);
        }
    }
    intervals
}

fn after(timeline: &Timeline, thread: ThreadIndex, span: Span) -> Vec<Interval> {
    let mut intervals: Vec<Interval> = Vec::new();
    let later =
        timeline.history(thread).intervals_from(span.to).filter(|interval| interval.span.from >= span.from);
    for interval in later.take(LOOK_AHEAD) {
        intervals.push(interval);
        if interval.state.is_running() && interval.span.from > span.to && interval.span.nanos() > 0 {
            break;
        }
    }
    intervals
}

struct Numbers<'a> {
    timeline: &'a Timeline,
    known: Renumbering,
    outsiders: Vec<Outsider>,
}

impl Numbers<'_> {
    fn of(&mut self, index: ThreadIndex) -> ThreadIndex {
        *self.known.entry(index).or_insert_with(|| {
            let thread = self.timeline.thread(index);
            let process = self.timeline.process_of(index);
            self.outsiders.push(Outsider {
                tid: thread.tid,
                name: thread.name.clone(),
                pid: process.map(|process| process.pid),
                process_name: process.and_then(|process| process.name.clone()),
            });
            ThreadIndex(Outsider::FIRST + self.outsiders.len() as u32 - 1)
        })
    }
}
