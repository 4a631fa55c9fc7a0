//! Weighs stacks: by samples, by time off the CPU, by both, or by the waits that each waker ended. The result is a
//! *profile*, a list of stacks with their weights.
//!
//! A `Code` is a trace's stacks, with the function names that have been found for them. To *fold* a stack is to drop
//! its innermost frames that are only the tracer's or the scheduler's. A *lane* is a thread's sequence of states in the
//! timeline.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use runlane_model::timeline::Timeline;
use runlane_trace::base::monitor::Monitor;
use runlane_trace::base::{parallel, prefetch};
use runlane_trace::event::{Span, ThreadIndex, Tid};
use runlane_trace::os::memory;
use runlane_trace::stacks::{Series, StackId, StackRole, Unit};
use rustc_hash::FxHashSet;

use super::{Code, ProfileEntry};
use crate::filter::Filter;

const ENTRIES_FETCHED_TOGETHER: usize = 64;
/// The sums of all parallel jobs together may take an eighth of the ceiling on memory.
const MEMORY_CEILING_DIVISOR: u64 = 8;

/// What a profile weighs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Weighing {
    /// Samples, each by its period.
    #[default]
    Cpu,
    /// The time from each switch out to the next switch in.
    OffCpu,
    /// Time on the CPU and off it together.
    Wall,
    /// The stacks that woke the chosen threads, each by the time off the CPU that it ended.
    Wakers,
    /// The stacks of parked goroutines, each by the time that all of them spent there.
    Goroutines,
}

impl Weighing {
    pub const ALL: [Weighing; 5] =
        [Weighing::Cpu, Weighing::OffCpu, Weighing::Wall, Weighing::Wakers, Weighing::Goroutines];

    pub fn name(self) -> &'static str {
        match self {
            Weighing::Cpu => "CPU",
            Weighing::OffCpu => "off-CPU",
            Weighing::Wall => "wall",
            Weighing::Wakers => "wakers",
            Weighing::Goroutines => "goroutines",
        }
    }
}

/// Which innermost frames of a switch's or a wake-up's stack are left out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Depth {
    /// Only the tracer's frames are left out.
    Whole,
    /// The scheduler's frames are left out too.
    Folded,
}

/// Whose stacks a profile is of.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Who {
    Matching(Filter),
    Threads(Vec<ThreadIndex>),
    /// The idle thread, which has samples but no lane.
    Idle,
}

/// Which profile to make.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ProfileQuery {
    pub of: Weighing,
    pub who: Who,
    pub span: Span,
    pub depth: Depth,
}

/// The weight of some entries, in nanoseconds. For samples of a hardware or software event, the unit is events.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Weight {
    /// The number of entries.
    pub count: u64,
    pub total: u64,
    /// The weight of the heaviest entry.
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

/// A stack with the sum of its entries. The empty stack stands for time that has no stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StackWeight {
    pub stack: StackId,
    pub weight: Weight,
}

/// A [`StackWeight`] with one of its entries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Weighed {
    pub stack: StackId,
    pub weight: Weight,
    /// The heaviest entry, or the earliest of equally heavy ones.
    pub heaviest: ProfileEntry,
}

impl Weighed {
    pub fn sum(&self) -> StackWeight {
        StackWeight { stack: self.stack, weight: self.weight }
    }

    #[inline]
    pub(super) fn add(&mut self, other: &Weighed) {
        let rank = |entry: &ProfileEntry| (entry.weight, std::cmp::Reverse((entry.span.from, entry.thread)));
        if other.heaviest.weight >= self.heaviest.weight && rank(&other.heaviest) > rank(&self.heaviest) {
            self.heaviest = other.heaviest;
        }
        self.weight.add(other.weight);
    }
}

/// One job's sums, by stack and by whether the entry is off the CPU. The two are kept apart, since only off-CPU stacks
/// are folded later.
struct StackSums {
    /// For each [`Self::slot`], its index in `list` plus 1, or 0 if it has none yet.
    positions: Vec<u32>,
    list: Vec<Weighed>,
    /// Entries that are not yet in `list`. Their sums lie scattered in memory, so they are prefetched in batches.
    pending: Vec<ProfileEntry>,
}

impl StackSums {
    fn new(code: &Code) -> StackSums {
        StackSums {
            positions: vec![0; 2 * code.stacks.table.stack_count()],
            list: Vec::new(),
            pending: Vec::new(),
        }
    }

    /// Each stack has two slots: first for its entries on the CPU, then for those off it.
    #[inline]
    fn slot(stack: StackId, is_off_cpu: bool) -> usize {
        2 * stack.at() + usize::from(is_off_cpu)
    }

    #[inline]
    fn add_entry(&mut self, entry: ProfileEntry) {
        prefetch::all_of(&self.positions[StackSums::slot(entry.stack, entry.is_off_cpu)]);
        self.pending.push(entry);
        if self.pending.len() == ENTRIES_FETCHED_TOGETHER {
            self.add_pending();
        }
    }

    fn add_laneless(&mut self, samples: &Series, span: Span) {
        samples.within(span).for_each(|sample| self.add_entry(ProfileEntry::of_sample(None, sample)));
    }

    fn add_pending(&mut self) {
        let mut pending = std::mem::take(&mut self.pending);
        for entry in &pending {
            if let Some(known) = self.positions[StackSums::slot(entry.stack, entry.is_off_cpu)].checked_sub(1)
            {
                prefetch::all_of(&self.list[known as usize]);
            }
        }
        for entry in pending.drain(..) {
            let weighed = Weighed { stack: entry.stack, weight: entry.to_weight(), heaviest: entry };
            match &mut self.positions[StackSums::slot(entry.stack, entry.is_off_cpu)] {
                position @ 0 => {
                    self.list.push(weighed);
                    *position = self.list.len() as u32;
                }
                position => self.list[*position as usize - 1].add(&weighed),
            }
        }
        self.pending = pending;
    }

    fn finish(mut self) -> Vec<Weighed> {
        self.add_pending();
        self.list
    }
}

impl ProfileQuery {
    pub fn threads(&self, timeline: &Timeline) -> Vec<ThreadIndex> {
        match &self.who {
            Who::Matching(filter) => filter.threads(timeline).collect(),
            Who::Threads(threads) => threads.clone(),
            Who::Idle => Vec::new(),
        }
    }
}

impl Code {
    /// Whether the trace has the stacks that a weighing needs.
    pub fn has(&self, of: Weighing) -> bool {
        let has_stops = self.has_stop_stacks() || self.stacks.has(StackRole::Waited);
        match of {
            Weighing::Cpu => self.stacks.has(StackRole::Sample),
            Weighing::OffCpu | Weighing::Wall => has_stops,
            Weighing::Wakers => self.stacks.has(StackRole::Wake),
            Weighing::Goroutines => self.stacks.has(StackRole::Parked),
        }
    }

    /// The weighing to show unless the user chooses one.
    pub fn usual_weighing(&self) -> Weighing {
        Weighing::ALL.into_iter().find(|&of| self.has(of)).unwrap_or_default()
    }

    /// Whether a weighing's weights are nanoseconds, and not counts of events.
    pub fn weighs_time(&self, of: Weighing) -> bool {
        of != Weighing::Cpu || self.stacks.sampling.unit != Unit::Events
    }

    /// The profile for `query`, heaviest first. It is partial if `monitor` is stopped.
    pub fn weigh(&self, timeline: &Timeline, query: &ProfileQuery, monitor: &Monitor) -> Vec<Weighed> {
        self.ranked(self.sum(timeline, query, monitor), query.depth)
    }

    /// The first half of [`Self::weigh`], which needs no names. A stack may appear more than once in the result.
    pub fn sum(&self, timeline: &Timeline, query: &ProfileQuery, monitor: &Monitor) -> Vec<Weighed> {
        let threads = query.threads(timeline);
        let laneless = self.laneless_series(timeline, query);
        // Joining the jobs' sums is slow, so there are few, and each takes the next thread that is left.
        let jobs = vec![(); self.affordable_jobs().min(threads.len() + laneless.len())];
        let next_thread = AtomicUsize::new(0);
        let next_laneless = AtomicUsize::new(0);
        let sum_job = |(): &(), (): &mut ()| {
            let mut sums = StackSums::new(self);
            while let Some(&thread) = threads.get(next_thread.fetch_add(1, Relaxed))
                && !monitor.is_stopped()
            {
                self.visit_entries(timeline, query, thread, monitor, |entry| sums.add_entry(entry));
            }
            while let Some(series) = laneless.get(next_laneless.fetch_add(1, Relaxed)) {
                sums.add_laneless(series, query.span);
            }
            sums.finish()
        };
        let mut profile: Vec<Weighed> = Vec::new();
        parallel::in_order(&jobs, sum_job, |results| {
            for list in results {
                if profile.is_empty() {
                    // Moving the first list spares a copy of it.
                    profile = list;
                } else {
                    profile.extend(list);
                }
            }
        });
        profile
    }

    /// How many jobs fit in memory, given that each may come to have a sum for every stack.
    fn affordable_jobs(&self) -> usize {
        let bytes_per_job = (self.stacks.table.stack_count() * size_of::<Weighed>()) as u64;
        (memory::ceiling() / MEMORY_CEILING_DIVISOR / bytes_per_job).clamp(1, parallel::width() as u64)
            as usize
    }

    /// The second half of [`Self::weigh`]: folds the stacks of switches and wake-ups, joins equal stacks, and sorts.
    pub fn ranked(&self, mut profile: Vec<Weighed>, depth: Depth) -> Vec<Weighed> {
        // Stacks are joined in place, since the list can be most of the memory. `positions` has each stack's index in
        // the joined list plus 1, or 0.
        let mut positions = vec![0_u32; self.stacks.table.stack_count()];
        let mut joined = 0;
        for next in 0..profile.len() {
            let mut weighed = profile[next];
            if weighed.heaviest.is_off_cpu {
                weighed.stack = self.folded(weighed.stack, depth);
            }
            match &mut positions[weighed.stack.at()] {
                position @ 0 => {
                    profile[joined] = weighed;
                    joined += 1;
                    *position = joined as u32;
                }
                position => profile[*position as usize - 1].add(&weighed),
            }
        }
        profile.truncate(joined);
        profile.shrink_to_fit();
        profile.sort_unstable_by_key(|weighed| {
            (
                std::cmp::Reverse(weighed.weight.total),
                weighed.heaviest.span.from,
                weighed.heaviest.thread,
                weighed.stack,
            )
        });
        profile
    }

    /// The samples of tids that have no lane: the idle thread's if `query` asks for it, or all the others if it has no
    /// filter.
    fn laneless_series(&self, timeline: &Timeline, query: &ProfileQuery) -> Vec<&Series> {
        let tids: Vec<Tid> = match &query.who {
            _ if !self.counts_samples(query.of) => Vec::new(),
            Who::Idle => vec![Tid::IDLE],
            Who::Matching(filter) if filter.is_empty() => self.laneless_tids(timeline),
            Who::Matching(_) | Who::Threads(_) => Vec::new(),
        };
        tids.into_iter().filter_map(|tid| self.stacks.series(StackRole::Sample, tid)).collect()
    }

    pub(super) fn sum_laneless(&self, timeline: &Timeline, query: &ProfileQuery) -> Vec<Weighed> {
        let mut sums = StackSums::new(self);
        for series in self.laneless_series(timeline, query) {
            sums.add_laneless(series, query.span);
        }
        sums.finish()
    }

    /// The sampled tids that no thread of the timeline has had, apart from the idle thread's.
    fn laneless_tids(&self, timeline: &Timeline) -> Vec<Tid> {
        let mut tids: FxHashSet<Tid> =
            self.stacks.all(StackRole::Sample).map(|(tid, _)| tid).filter(|&tid| tid != Tid::IDLE).collect();
        for thread in &timeline.threads {
            tids.remove(&thread.tid);
            if let Some((former, _)) = thread.former_tid {
                tids.remove(&former);
            }
        }
        tids.into_iter().collect()
    }
}
