//! Weighing stacks: by samples, by time off the CPU, by both, or by the waits that each waker ended.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use runlane_model::timeline::Timeline;
use runlane_trace::base::monitor::Monitor;
use runlane_trace::base::{parallel, prefetch};
use runlane_trace::event::{Span, ThreadIndex, Tid, Time};
use runlane_trace::os::memory;
use runlane_trace::stacks::{Occurrence, Role, StackId, Unit};
use rustc_hash::FxHashSet;

use super::Code;
use crate::filter::Filter;

/// Looking whether to stop costs too much to do for each.
const PLACES_BETWEEN_CHECKS: usize = 1 << 16;
const PLACES_FETCHED_TOGETHER: usize = 64;
/// The ceiling on memory is this many times what the jobs' sums may take together.
const CEILING_PER_SUMS: u64 = 8;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Weighing {
    /// Samples, each by its period
    #[default]
    Cpu,
    /// The time from each switch out to the next switch in
    OffCpu,
    /// Both together
    Wall,
    /// The stacks that woke these threads, by the time off the CPU that each ended
    Wakers,
}

impl Weighing {
    pub const ALL: [Weighing; 4] = [Weighing::Cpu, Weighing::OffCpu, Weighing::Wall, Weighing::Wakers];

    pub fn name(self) -> &'static str {
        match self {
            Weighing::Cpu => "CPU",
            Weighing::OffCpu => "off-CPU",
            Weighing::Wall => "wall",
            Weighing::Wakers => "wakers",
        }
    }
}

/// Which innermost frames of a switch or a wake-up are left out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Depth {
    /// The tracer's.
    Whole,
    /// The scheduler's too.
    Folded,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Who {
    Matching(Filter),
    Threads(Vec<ThreadIndex>),
    /// For samples of the idle thread, which has no lane.
    Idle,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Query {
    pub of: Weighing,
    pub who: Who,
    pub span: Span,
    pub depth: Depth,
}

/// Nanoseconds, or for samples of another kind, events.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Weight {
    pub count: u64,
    pub total: u64,
    pub max: u64,
    /// The part of the total that was not spent running.
    pub off_cpu: u64,
}

impl Weight {
    #[inline]
    pub fn add(&mut self, other: Weight) {
        self.count += other.count;
        self.total = self.total.saturating_add(other.total);
        self.max = self.max.max(other.max);
        self.off_cpu = self.off_cpu.saturating_add(other.off_cpu);
    }
}

/// One sample, or one time off the CPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    pub thread: Option<ThreadIndex>,
    /// Within the range that was asked for.
    pub span: Span,
    pub stack: StackId,
    pub weight: u64,
    pub is_off_cpu: bool,
}

impl Place {
    fn of_sample(thread: Option<ThreadIndex>, sample: Occurrence) -> Place {
        Place {
            thread,
            span: Span::new(sample.time, sample.time),
            stack: sample.stack,
            weight: sample.weight,
            is_off_cpu: false,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Weighed {
    /// Empty for time that has no stack.
    pub stack: StackId,
    pub weight: Weight,
    pub heaviest: Place,
}

impl Weighed {
    #[inline]
    pub(super) fn add(&mut self, other: &Weighed) {
        let rank = |place: &Place| (place.weight, std::cmp::Reverse((place.span.from, place.thread)));
        if other.heaviest.weight >= self.heaviest.weight && rank(&other.heaviest) > rank(&self.heaviest) {
            self.heaviest = other.heaviest;
        }
        self.weight.add(other.weight);
    }
}

/// By stack, and by whether it is a switch's or a wake-up's.
struct Sums {
    /// For each of those, one more than its place in the list.
    places: Vec<u32>,
    list: Vec<Weighed>,
    /// Not yet in the list. Their entries lie scattered, so they are fetched together.
    pending: Vec<Place>,
}

impl Sums {
    fn new(code: &Code) -> Sums {
        Sums { places: vec![0; 2 * code.stacks.table.stack_count()], list: Vec::new(), pending: Vec::new() }
    }

    #[inline]
    fn slot(stack: StackId, is_off_cpu: bool) -> usize {
        2 * stack.at() + usize::from(is_off_cpu)
    }

    #[inline]
    fn add(&mut self, is_off_cpu: bool, weighed: Weighed) {
        match &mut self.places[Sums::slot(weighed.stack, is_off_cpu)] {
            place @ 0 => {
                self.list.push(weighed);
                *place = self.list.len() as u32;
            }
            place => self.list[*place as usize - 1].add(&weighed),
        }
    }

    #[inline]
    fn add_place(&mut self, place: Place) {
        prefetch::all_of(&self.places[Sums::slot(place.stack, place.is_off_cpu)]);
        self.pending.push(place);
        if self.pending.len() == PLACES_FETCHED_TOGETHER {
            self.add_pending();
        }
    }

    fn add_pending(&mut self) {
        let mut pending = std::mem::take(&mut self.pending);
        for place in &pending {
            if let Some(known) = self.places[Sums::slot(place.stack, place.is_off_cpu)].checked_sub(1) {
                prefetch::all_of(&self.list[known as usize]);
            }
        }
        for place in pending.drain(..) {
            let off_cpu = if place.is_off_cpu { place.weight } else { 0 };
            let weight = Weight { count: 1, total: place.weight, max: place.weight, off_cpu };
            self.add(place.is_off_cpu, Weighed { stack: place.stack, weight, heaviest: place });
        }
        self.pending = pending;
    }

    fn finish(mut self) -> Vec<Weighed> {
        self.add_pending();
        self.list
    }
}

impl Query {
    pub fn threads(&self, timeline: &Timeline) -> Vec<ThreadIndex> {
        match &self.who {
            Who::Matching(filter) => filter.threads(timeline).collect(),
            Who::Threads(threads) => threads.clone(),
            Who::Idle => Vec::new(),
        }
    }
}

impl Code {
    pub fn has(&self, of: Weighing) -> bool {
        let has_stops =
            [Role::Stop, Role::Stopped, Role::Waited].into_iter().any(|role| self.stacks.has(role));
        match of {
            Weighing::Cpu => self.stacks.has(Role::Sample),
            Weighing::OffCpu | Weighing::Wall => has_stops,
            Weighing::Wakers => self.stacks.has(Role::Wake),
        }
    }

    /// What to show unless the user says.
    pub fn usual_weighing(&self) -> Weighing {
        Weighing::ALL.into_iter().find(|&of| self.has(of)).unwrap_or_default()
    }

    pub fn weighs_time(&self, of: Weighing) -> bool {
        of != Weighing::Cpu || self.stacks.sampling.unit != Unit::Events
    }

    /// Heaviest first. Partial if `monitor` is stopped.
    pub fn weigh(&self, timeline: &Timeline, query: &Query, monitor: &Monitor) -> Vec<Weighed> {
        self.ranked(self.sum(timeline, query, monitor), query.depth)
    }

    /// The first half of that, which needs no names. A stack may come more than once.
    pub fn sum(&self, timeline: &Timeline, query: &Query, monitor: &Monitor) -> Vec<Weighed> {
        let threads = query.threads(timeline);
        // Joining the jobs' sums is slow, so there are few, and each takes the next thread that is left.
        let jobs = vec![(); self.affordable_jobs().min(threads.len())];
        let next = AtomicUsize::new(0);
        let sum_job = |(): &(), (): &mut ()| {
            let mut sums = Sums::new(self);
            while let Some(&thread) =
                threads.get(next.fetch_add(1, Relaxed)).filter(|_| !monitor.is_stopped())
            {
                self.visit_places(timeline, query, thread, monitor, |place| sums.add_place(place));
            }
            sums.finish()
        };
        let mut all = self.weigh_laneless(timeline, query);
        parallel::in_order(&jobs, sum_job, |results| {
            for list in results {
                if all.is_empty() { all = list } else { all.extend(list) }
            }
        });
        all
    }

    /// Each may come to have a sum for every stack.
    fn affordable_jobs(&self) -> usize {
        let bytes_of_one = (self.stacks.table.stack_count() * size_of::<Weighed>()) as u64;
        (memory::ceiling() / CEILING_PER_SUMS / bytes_of_one).clamp(1, parallel::width() as u64) as usize
    }

    /// The second half: the stacks of switches and wake-ups are folded, and equal ones joined.
    pub fn ranked(&self, mut all: Vec<Weighed>, depth: Depth) -> Vec<Weighed> {
        // In place, since the list can be most of the memory. For each stack, one more than its place there.
        let mut places = vec![0_u32; self.stacks.table.stack_count()];
        let mut joined = 0;
        for next in 0..all.len() {
            let mut weighed = all[next];
            if weighed.heaviest.is_off_cpu {
                weighed.stack = self.folded(weighed.stack, depth);
            }
            match &mut places[weighed.stack.at()] {
                place @ 0 => {
                    all[joined] = weighed;
                    joined += 1;
                    *place = joined as u32;
                }
                place => all[*place as usize - 1].add(&weighed),
            }
        }
        all.truncate(joined);
        all.shrink_to_fit();
        all.sort_unstable_by_key(|weighed| {
            (
                std::cmp::Reverse(weighed.weight.total),
                weighed.heaviest.span.from,
                weighed.heaviest.thread,
                weighed.stack,
            )
        });
        all
    }

    /// The samples of tids that no thread has.
    fn weigh_laneless(&self, timeline: &Timeline, query: &Query) -> Vec<Weighed> {
        let tids: Vec<Tid> = match &query.who {
            Who::Idle => vec![Tid::IDLE],
            Who::Matching(filter) if filter.is_empty() => self.laneless_tids(timeline),
            Who::Matching(_) | Who::Threads(_) => Vec::new(),
        };
        let mut sums = Sums::new(self);
        let series = tids
            .into_iter()
            .filter(|_| self.counts_samples(query.of))
            .filter_map(|tid| self.stacks.series(Role::Sample, tid));
        series
            .flat_map(|series| series.within(query.span))
            .for_each(|sample| sums.add_place(Place::of_sample(None, sample)));
        sums.finish()
    }

    fn laneless_tids(&self, timeline: &Timeline) -> Vec<Tid> {
        let mut tids: FxHashSet<Tid> =
            self.stacks.all(Role::Sample).map(|(tid, _)| tid).filter(|&tid| tid != Tid::IDLE).collect();
        for tid in timeline
            .threads
            .iter()
            .flat_map(|thread| [thread.tid, thread.former_tid.map_or(thread.tid, |(former, _)| former)])
        {
            tids.remove(&tid);
        }
        tids.into_iter().collect()
    }

    fn counts_samples(&self, of: Weighing) -> bool {
        of == Weighing::Cpu
            || of == Weighing::Wall && self.weighs_time(Weighing::Cpu) && self.has(Weighing::Cpu)
    }

    /// Visits what a query weighs of one thread: first its running, then its time off the CPU, each in order.
    pub fn visit_places(
        &self,
        timeline: &Timeline,
        query: &Query,
        thread: ThreadIndex,
        monitor: &Monitor,
        mut visit: impl FnMut(Place),
    ) {
        let goes_on = |count: usize| !count.is_multiple_of(PLACES_BETWEEN_CHECKS) || !monitor.is_stopped();
        let of = query.of;
        let span = query.span.clipped_to(timeline.span);
        let lasting = |span: Span, stack: StackId, is_off_cpu: bool| Place {
            thread: Some(thread),
            span,
            stack,
            weight: span.nanos(),
            is_off_cpu,
        };
        if self.counts_samples(of) {
            let samples = self
                .occurrences(timeline, Role::Sample, thread, query.span)
                .enumerate()
                .take_while(|&(count, _)| goes_on(count));
            samples.for_each(|(_, sample)| visit(Place::of_sample(Some(thread), sample)));
        } else if of == Weighing::Wall {
            let runs = timeline
                .history(thread)
                .clipped_intervals_in(span)
                .filter(|interval| interval.state.is_running() && interval.span.overlaps(span));
            runs.for_each(|run| visit(lasting(run.span.clipped_to(span), StackId::EMPTY, false)));
        }
        if of == Weighing::Cpu {
            return;
        }
        if of != Weighing::Wakers && !self.stacks.has(Role::Stop) && self.stacks.has(Role::Waited) {
            return self.visit_totals(timeline, query, thread, visit);
        }
        let mut wakes = self.occurrences(timeline, Role::Wake, thread, Span::ALL).peekable();
        for (_, stop) in
            self.stops(timeline, thread, span).enumerate().take_while(|&(count, _)| goes_on(count))
        {
            let part = stop.span.clipped_to(span);
            if part.nanos() == 0 && stop.span.nanos() > 0 {
                continue;
            }
            if of != Weighing::Wakers {
                // A new thread's first wait for a CPU follows no switch out.
                if stop.follows_a_run || stop.stack != StackId::EMPTY || stop.span.from < timeline.span.from {
                    visit(lasting(part, stop.stack, true));
                }
            } else if let Some(wake) = stop.wake {
                if wakes.peek().is_some_and(|next| next.time < wake.time) {
                    wakes = self
                        .occurrences(timeline, Role::Wake, thread, Span::new(wake.time, Time::MAX))
                        .peekable();
                }
                visit(lasting(
                    part,
                    wakes.next_if(|next| next.time == wake.time).map_or(StackId::EMPTY, |found| found.stack),
                    true,
                ));
            }
        }
    }

    /// `perf record --off-cpu` gives lengths, and for all but long waits only their sum, which is in no range.
    fn visit_totals(
        &self,
        timeline: &Timeline,
        query: &Query,
        thread: ThreadIndex,
        mut visit: impl FnMut(Place),
    ) {
        for waited in self.occurrences(timeline, Role::Waited, thread, Span::new(query.span.from, Time::MAX))
        {
            let (span, weight) = match waited.time {
                Time::MAX if query.span.holds(timeline.span) => {
                    (timeline.history(thread).life(), waited.weight)
                }
                Time::MAX => continue,
                end => {
                    let part = Span::new(Time::from_nanos(end.nanos().saturating_sub(waited.weight)), end)
                        .clipped_to(query.span);
                    (part, part.nanos())
                }
            };
            if weight > 0 {
                visit(Place { thread: Some(thread), span, stack: waited.stack, weight, is_off_cpu: true });
            }
        }
    }
}
