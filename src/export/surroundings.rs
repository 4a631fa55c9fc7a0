//! Gathers a cut's *surroundings*: what `delays` and `why` need from outside the range to give the same answers as
//! on the source. That is the intervals near the range's edges, the wake chains that lead into the range, and who
//! ran during the delays that cross an edge.
//!
//! A *cut* is a time range of a *source* trace, exported as a trace of its own. A *delay* is an interval in which a
//! thread was ready but had no CPU, and its *contention* says who ran instead. A *wake chain* goes from a thread to its
//! waker, to that thread's waker, and so on. A delay is *settled* if the thread was seen to run after it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};

use runlane_analysis::contention::contention;
use runlane_analysis::delays::Delay;
use runlane_analysis::graph::chain::MAX_HOPS;
use runlane_model::timeline::Timeline;
use runlane_trace::event::{
    Contention, Interval, OutsideIntervals, Outsider, ReadyCause, Span, State, Surroundings, ThreadIndex,
    Time,
};
use rustc_hash::{FxHashMap, FxHashSet};

/// Limit on what a cut stores: the intervals along wake chains, plus the threads that ran during delays. Each takes
/// about 10 bytes.
const MAX_ITEMS: usize = 100_000;
/// Limit on the intervals searched for a thread's last wake-up, which many preemptions can push far back.
const MAX_LOOK_BACK: usize = 10_000;
/// Limit on the intervals kept after the range. It is enough for the rest of a run, a wait, a delay with a
/// suspension in it, and intervals of no length.
const LOOK_AHEAD: usize = 16;

/// Maps each thread index of the source to the thread's index in the cut.
pub type Renumbering = FxHashMap<ThreadIndex, ThreadIndex>;

/// Gathers the surroundings of `span`. `included` are the threads that live in it, in the cut's order.
pub fn gather(timeline: &Timeline, span: Span, included: &[ThreadIndex]) -> (Surroundings, Renumbering) {
    let mut builder = SurroundingsBuilder {
        timeline,
        span,
        past_spans: BTreeMap::new(),
        budget: MAX_ITEMS,
        is_partial: timeline.has_partial_histories(),
    };
    let contentions = builder.contentions(included);
    builder.follow_chains(included);

    let mut renumberer = ThreadRenumberer {
        timeline,
        indices: included.iter().copied().zip((0..).map(ThreadIndex)).collect(),
        outsiders: Vec::new(),
    };
    let mut lanes = BTreeMap::new();
    for (&thread, spans) in &mut builder.past_spans {
        let mut beyond = OutsideIntervals {
            before: intervals_before(timeline, thread, spans, span.from),
            after: intervals_after(timeline, thread, span),
        };
        for interval in beyond.before.iter_mut().chain(&mut beyond.after) {
            if let State::Ready { cause: ReadyCause::Woken(wake), .. } = &mut interval.state {
                wake.waker = wake.waker.with_thread(|waker| renumberer.index_of(waker));
            }
        }
        let index_in_cut = renumberer.index_of(thread);
        if beyond != OutsideIntervals::default() {
            lanes.insert(index_in_cut, beyond);
        }
    }
    let renumber = |(delay, mut contention): (Delay, Contention)| {
        for rival in &mut contention.ran_instead {
            rival.thread = renumberer.index_of(rival.thread);
        }
        if let Some(migration) = &mut contention.migration {
            migration.by = renumberer.index_of(migration.by);
        }
        ((renumberer.index_of(delay.thread), delay.interval.span.from), contention)
    };
    let contentions = contentions.into_iter().map(renumber).collect();
    (
        Surroundings { outsiders: renumberer.outsiders, lanes, contentions, is_partial: builder.is_partial },
        renumberer.indices,
    )
}

struct SurroundingsBuilder<'a> {
    timeline: &'a Timeline,
    span: Span,
    /// The parts of each thread's past that the cut will store.
    past_spans: BTreeMap<ThreadIndex, Vec<Span>>,
    /// How much of [`MAX_ITEMS`] is left.
    budget: usize,
    /// Something had to be left out.
    is_partial: bool,
}

impl SurroundingsBuilder<'_> {
    /// Takes `items` from the budget. If too little is left, empties the budget and returns false.
    fn try_spend(&mut self, items: usize) -> bool {
        if items > self.budget {
            self.budget = 0;
            self.is_partial = true;
            return false;
        }
        self.budget -= items;
        true
    }

    /// Who ran during each delay that crosses an edge of the range, longest delay first, while the budget lasts.
    fn contentions(&mut self, included: &[ThreadIndex]) -> Vec<(Delay, Contention)> {
        let timeline = self.timeline;
        let span = self.span;
        let mut delays: Vec<Delay> = Vec::new();
        for &thread in included {
            let history = timeline.history(thread);
            // Look back three intervals, since a suspension can lie between a part of the delay and the edge.
            let at_edges =
                [span.from, span.to].into_iter().flat_map(|edge| history.intervals_back_from(edge).take(3));
            let whole = at_edges.map(|interval| Delay::around(timeline, thread, interval));
            delays.extend(whole.filter(|delay| {
                delay.is_settled() && delay.interval.span.overlaps(span) && !span.holds(delay.interval.span)
            }));
        }
        delays.sort_by_key(|delay| (Reverse(delay.nanos(timeline)), delay.thread, delay.interval.span.from));
        delays.dedup();
        let mut contentions = Vec::new();
        for delay in delays {
            let Some(contention) = contention(timeline, &delay) else { continue };
            // The delay and each thread that ran cost one item. Idle CPUs are small, so eight count as one.
            let was_affordable =
                self.try_spend(1 + contention.ran_instead.len() + contention.idle_cpus.len() / 8);
            if !was_affordable {
                break;
            }
            contentions.push((delay, contention));
        }
        contentions
    }

    /// Follows wake chains back from the start of the range, breadth first. Every chain that leaves the range does
    /// so through the last wake-up that some thread got before the range's start.
    fn follow_chains(&mut self, included: &[ThreadIndex]) {
        let start = self.span.from;
        // Each entry is a thread, the time to look back from, and the number of hops so far.
        let mut queue: VecDeque<(ThreadIndex, Time, usize)> = VecDeque::new();
        for &thread in included {
            // Regardless of the budget, keep the whole interval at the edge and the few before it, which show how it
            // began.
            let latest: Vec<Interval> =
                self.timeline.history(thread).intervals_back_from(start).take(4).collect();
            let edge_span = latest.iter().map(|interval| interval.span).reduce(Span::joined);
            self.past_spans.insert(thread, Vec::from_iter(edge_span));
            if self.timeline.has_wake_ups {
                queue.push_back((thread, start, 0));
            }
        }
        let mut seen: FxHashSet<(ThreadIndex, Time)> = FxHashSet::default();
        while let Some((thread, time, hops)) = queue.pop_front() {
            let intervals = self.since_woken(thread, time);
            let was_affordable = self.try_spend(intervals.len());
            if !was_affordable {
                return;
            }
            let covered = intervals.iter().map(|interval| interval.span).reduce(Span::joined);
            self.past_spans.entry(thread).or_default().extend(covered);
            for wake in intervals.iter().filter_map(|interval| interval.state.wake()) {
                if wake.time <= time
                    && hops < MAX_HOPS
                    && let Some(waker) = wake.waker.thread()
                {
                    let is_new = seen.insert((waker, wake.time));
                    if is_new {
                        queue.push_back((waker, wake.time, hops + 1));
                    }
                }
            }
        }
    }

    /// The thread's intervals from the wait before its latest run at `time`, to the delay after that run. They are
    /// not in time order.
    fn since_woken(&mut self, thread: ThreadIndex, time: Time) -> Vec<Interval> {
        let history = self.timeline.history(thread);
        // Three intervals cover the run at `time`, and the wait and the delay that may follow it.
        let mut intervals: Vec<Interval> = history.intervals_from(time).take(3).collect();
        let mut has_run = false;
        let mut is_woken = false;
        for interval in history.intervals_back_from(time).take(MAX_LOOK_BACK) {
            intervals.push(interval);
            // Going backwards, the order is the run, the wake-up, then the wait. The first interval of any length
            // before the wake-up is that wait.
            let is_the_wait = is_woken && interval.span.nanos() > 0;
            let is_a_gap = interval.state == State::Unknown && interval.span.from < time;
            if is_the_wait || is_a_gap {
                break;
            }
            has_run |= interval.state.is_running() && interval.span.from < time;
            is_woken |= has_run && interval.state.wake().is_some();
        }
        self.is_partial |= intervals.len() >= MAX_LOOK_BACK;
        intervals
    }
}

/// The thread's intervals within `spans` that start before `start`. The gaps between the spans become unknown
/// intervals.
fn intervals_before(
    timeline: &Timeline,
    thread: ThreadIndex,
    spans: &mut [Span],
    start: Time,
) -> Vec<Interval> {
    spans.sort_by_key(|span| span.from);
    let mut merged: Vec<Span> = Vec::new();
    for &span in &*spans {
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
            if let Some(previous) = intervals.last() {
                let gap = Span::new(previous.span.to, interval.span.from);
                if gap.nanos() > 0 {
                    intervals.push(Interval { span: gap, state: State::Unknown });
                }
            }
            intervals.push(interval);
        }
    }
    intervals
}

/// The thread's intervals from the end of `span` through its next run. One that starts before `span` is left to
/// [`intervals_before`].
fn intervals_after(timeline: &Timeline, thread: ThreadIndex, span: Span) -> Vec<Interval> {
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

/// Gives the source's threads their indices in the cut.
struct ThreadRenumberer<'a> {
    timeline: &'a Timeline,
    indices: Renumbering,
    /// The threads that the surroundings mention but that do not live in the range.
    outsiders: Vec<Outsider>,
}

impl ThreadRenumberer<'_> {
    /// The thread's index in the cut. A thread that does not live in the range is added as an outsider.
    fn index_of(&mut self, index: ThreadIndex) -> ThreadIndex {
        *self.indices.entry(index).or_insert_with(|| {
            let thread = self.timeline.thread(index);
            let process = self.timeline.process_of(index);
            self.outsiders.push(Outsider {
                tid: thread.tid,
                name: thread.name.clone(),
                pid: process.map(|process| process.pid),
                process_name: process.and_then(|process| process.name.clone()),
            });
            // Outsiders are numbered from `Outsider::FIRST`, so that they cannot clash with the cut's own threads.
            ThreadIndex(Outsider::FIRST + self.outsiders.len() as u32 - 1)
        })
    }
}
