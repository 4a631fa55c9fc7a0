//! Weighs stacks from sums that are kept for *blocks* of time, so that the viewer can follow a changing range.
//!
//! Only the range's two ragged ends are read entry by entry. An *entry* is a sample, a run or a time off the CPU, and
//! belongs to the block in which it starts. A block is summed when a range first holds all of it.

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use runlane_model::timeline::Timeline;
use runlane_trace::base::monitor::Monitor;
use runlane_trace::base::parallel;
use runlane_trace::event::{Span, ThreadIndex, Time};
use runlane_trace::os::memory;
use runlane_trace::stacks::{StackId, StackRole};

use super::{Code, ProfileEntry, ProfileQuery, StackWeight, Weighed, Weighing, Weight};

/// More blocks would make the ends shorter, but each takes memory for all the stacks in it.
const MAX_BLOCKS: u64 = 32;
/// With fewer blocks than this, the two ends would be most of any range.
const MIN_BLOCKS: u64 = 4;
/// Finding a thread's place in a block costs as much as reading some entries, so on average it should have this many there.
const MIN_ENTRIES_PER_THREAD: u64 = 1000;
/// The blocks of this many kinds of profile are kept, such as those of time on the CPU, off it, and both.
const MAX_KEPT: usize = 3;

/// The entries that start within one span of time.
struct Block {
    sums: Vec<StackWeight>,
    /// The entries that end after the block does. A range may end within them, so they are not in `sums`.
    crossing: Vec<ProfileEntry>,
}

/// The division of a trace's time into `count` blocks, each of `width` nanoseconds.
struct Grid {
    start: Time,
    width: u64,
    count: usize,
}

impl Grid {
    fn edge(&self, index: usize) -> Time {
        self.start + self.width * index as u64
    }

    fn window(&self, index: usize) -> Span {
        Span::new(self.edge(index), self.edge(index + 1).shifted(-1))
    }

    /// The indices of the blocks that `range` holds whole. An entry that the range clips seems to start with the range,
    /// so a block must start later than that.
    fn blocks_within(&self, range: Span) -> Range<usize> {
        let is_within = |&index: &usize| {
            self.width > 0 && range.from < self.edge(index) && self.edge(index + 1) <= range.to
        };
        let first = (1..self.count).find(is_within).unwrap_or(self.count);
        first..first + (first..self.count).take_while(is_within).count()
    }
}

/// What one worker sums.
enum Job {
    /// The part of the queried range before its first whole block, or after its last.
    End(Span),
    /// The block with this index, which is then kept.
    Block(usize),
}

type Blocks = Arc<[OnceLock<Block>]>;

/// The blocks of the latest queries, the latest first. The queries' spans are [`Span::ALL`].
#[derive(Default)]
pub(super) struct KeptBlocks(Mutex<Vec<(ProfileQuery, Blocks)>>);

impl KeptBlocks {
    fn of(&self, query: &ProfileQuery, count: usize) -> Blocks {
        let mut kept = self.0.lock();
        let known = kept.iter().position(|(other, blocks)| other == query && blocks.len() == count);
        let latest = match known {
            Some(index) => kept.remove(index),
            None => (query.clone(), (0..count).map(|_| OnceLock::new()).collect()),
        };
        let blocks = Arc::clone(&latest.1);
        kept.insert(0, latest);
        kept.truncate(MAX_KEPT);
        blocks
    }
}

/// Weights by stack.
#[derive(Default)]
struct Sums {
    /// For each stack, its index in `list` plus 1, or 0 if it has none yet.
    positions: Vec<u32>,
    list: Vec<StackWeight>,
}

impl Sums {
    #[inline]
    fn add(&mut self, stack: StackId, weight: Weight) {
        if stack.at() >= self.positions.len() {
            self.positions.resize(stack.at() + 1, 0);
        }
        match &mut self.positions[stack.at()] {
            position @ 0 => {
                self.list.push(StackWeight { stack, weight });
                *position = self.list.len() as u32;
            }
            position => self.list[*position as usize - 1].weight.add(weight),
        }
    }

    /// Adds a block's entries, of which those that cross its end count only within `range`.
    fn add_block(&mut self, block: &Block, range: Span) {
        for sum in &block.sums {
            self.add(sum.stack, sum.weight);
        }
        for entry in &block.crossing {
            let clipped = ProfileEntry { weight: entry.span.clipped_to(range).nanos(), ..*entry };
            if clipped.weight > 0 {
                self.add(entry.stack, clipped.to_weight());
            }
        }
    }
}

impl Code {
    /// Like [`Self::weigh`], without each stack's heaviest entry, and quicker for a second range of a large trace.
    pub fn weigh_range(
        &self,
        timeline: &Timeline,
        query: &ProfileQuery,
        monitor: &Monitor,
    ) -> Vec<StackWeight> {
        let switches = if query.of == Weighing::Cpu { 0 } else { timeline.switches };
        let entries = switches + self.stacks.count(StackRole::Sample) as u64;
        let threads = query.threads(timeline).len().max(1) as u64;
        let block_count = (entries / threads / MIN_ENTRIES_PER_THREAD).min(MAX_BLOCKS);
        if block_count < MIN_BLOCKS || memory::is_short() {
            return self.weigh(timeline, query, monitor).iter().map(Weighed::sum).collect();
        }
        self.weigh_by_blocks(timeline, query, block_count as usize, monitor)
    }

    /// [`Self::weigh_range`], with the trace's time divided into `count` blocks.
    pub fn weigh_by_blocks(
        &self,
        timeline: &Timeline,
        query: &ProfileQuery,
        count: usize,
        monitor: &Monitor,
    ) -> Vec<StackWeight> {
        let grid = Grid { start: timeline.span.from, width: timeline.span.nanos() / count as u64, count };
        let inner = grid.blocks_within(query.span);
        if inner.is_empty() || !self.has_timed_entries(query.of) {
            return self.weigh(timeline, query, monitor).iter().map(Weighed::sum).collect();
        }
        let threads = query.threads(timeline);
        let unclipped = ProfileQuery { span: Span::ALL, ..query.clone() };
        let kept = self.kept_blocks.of(&unclipped, count);

        let mut jobs = vec![
            Job::End(Span::new(query.span.from, grid.edge(inner.start).shifted(-1))),
            Job::End(Span::new(grid.edge(inner.end), query.span.to)),
        ];
        jobs.extend(inner.clone().filter(|&index| kept[index].get().is_none()).map(Job::Block));
        let sum_job = |job: &Job, (): &mut ()| match *job {
            Job::End(window) => Some(self.sum_window(timeline, query, &threads, window, monitor)),
            Job::Block(index) => {
                let block = self.sum_window(timeline, &unclipped, &threads, grid.window(index), monitor);
                // After a stop the block is incomplete.
                if !monitor.is_stopped() {
                    kept[index].get_or_init(|| block);
                }
                None
            }
        };
        let ends: Vec<Block> = parallel::in_order(&jobs, sum_job, |results| results.flatten().collect());

        let mut sums = Sums::default();
        for block in ends.iter().chain(kept[inner].iter().filter_map(OnceLock::get)) {
            sums.add_block(block, query.span);
        }
        for laneless in self.sum_laneless(timeline, query) {
            sums.add(laneless.stack, laneless.weight);
        }
        sums.list.sort_unstable_by_key(|sum| (Reverse(sum.weight.total), sum.stack));
        sums.list
    }

    /// Sums the entries of `query` that start within `window`.
    fn sum_window(
        &self,
        timeline: &Timeline,
        query: &ProfileQuery,
        threads: &[ThreadIndex],
        window: Span,
        monitor: &Monitor,
    ) -> Block {
        let mut sums = Sums::default();
        let mut crossing = Vec::new();
        for &thread in threads.iter().take_while(|_| !monitor.is_stopped()) {
            self.visit_entries_near(timeline, query, thread, window, monitor, |mut entry| {
                if !window.contains(entry.span.from) {
                    return;
                }
                if entry.is_off_cpu {
                    entry.stack = self.folded(entry.stack, query.depth);
                }
                if entry.span.to > window.to {
                    crossing.push(entry);
                } else {
                    sums.add(entry.stack, entry.to_weight());
                }
            });
        }
        sums.list.shrink_to_fit();
        Block { sums: sums.list, crossing }
    }
}
