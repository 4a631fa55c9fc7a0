//! The running time of groups of threads, such as processes. The viewer can fold a group into one line, and this makes
//! that line cost no more to draw than one thread.
//!
//! A table holds each large group's total running time at checkpoints about a thousand switches apart. The total at any
//! other time is that at the nearest checkpoint, plus or minus a short walk of the CPU lanes. The same walk gives the
//! sums over all CPUs. Small groups are not in the table, and are summed thread by thread.
//!
//! The viewer builds an index in the background, for the groups that a pane has. It is valid only for the timeline as
//! it was then.
//!
//! A *lane* is the history of one thread or CPU. *Edges* are ascending times that divide a range into screen columns.

use runlane_trace::base::parallel;
use runlane_trace::event::{Span, Time};

use super::cpu_lane::CpuLane;
use super::model::{CHECKPOINT_SWITCHES, Timeline};
use crate::store::column::Column;

/// A group with more threads takes too long to sum thread by thread, so it counts as large.
pub const MAX_THREADS_SUMMED: usize = 128;
/// A smaller group counts as large if it has at least this many threads, and their lanes hold at least `MIN_BLOCKS`
/// blocks (of up to 32 runs each).
const MIN_THREADS: usize = 3;
const MIN_BLOCKS: usize = 256;
/// The most groups that the table holds. Those with the most threads are chosen.
const MAX_GROUPS: usize = 1024;
/// Checkpoints are at least this many switches apart for each group in the table. With 8 bytes an entry, the table then
/// takes about one byte a switch at most.
const SWITCHES_PER_GROUP: usize = 8;
/// How many steps from one checkpoint to the next are summed in one parallel job.
const STEPS_PER_JOB: usize = 64;

// The table's first columns: unknown time, idle time, and threads in no large group. The large groups follow.
const UNKNOWN: u16 = 0;
const IDLE: u16 = 1;
const OTHERS: u16 = 2;

/// Nanoseconds between each two edges, as [`GroupIndex::running`] returns them.
#[derive(Default)]
pub struct Running {
    /// The running time of each group that was asked for.
    pub groups: Vec<Vec<u64>>,
    /// What [`Timeline::busy_and_unknown`] would return, which the same walk yields. `None` if no group was asked for.
    pub busy_and_unknown: Option<Vec<[u64; 2]>>,
}

#[derive(Default)]
pub struct GroupIndex {
    /// For each group's [`slot`], its column in the table if it is large.
    column_of_group: Vec<Option<u16>>,
    /// For each `Occupant::code`, the column that its time is added to.
    column_of_occupant: Vec<u16>,
    /// The number of columns.
    width: usize,
    /// The time of each row of the table.
    checkpoints: Vec<Time>,
    /// Row by row, each column's total nanoseconds up to that row's checkpoint. The totals wrap.
    table: Column<u64>,
}

/// A group's index in per-group lists. The threads of no group count as one more group, in slot 0.
fn slot(group: Option<u32>) -> usize {
    group.map_or(0, |group| group as usize + 1)
}

impl GroupIndex {
    /// `group_of` gives the group of each thread, by thread index.
    pub fn build(timeline: &Timeline, group_of: &[Option<u32>]) -> GroupIndex {
        GroupIndex::with_min_blocks(timeline, group_of, MIN_BLOCKS)
    }

    /// Like [`Self::build`] with another threshold for large groups. It is for tests, whose groups are all small.
    pub fn with_min_blocks(timeline: &Timeline, group_of: &[Option<u32>], min_blocks: usize) -> GroupIndex {
        let slots = group_of.iter().map(|&group| slot(group)).max().unwrap_or(0) + 1;
        let mut sizes = vec![0; slots];
        let mut blocks = vec![0; slots];
        for (&group, lane) in group_of.iter().zip(&timeline.lanes) {
            sizes[slot(group)] += 1;
            blocks[slot(group)] += lane.rows.block_count();
        }
        let is_large = |&group: &usize| {
            sizes[group] > MAX_THREADS_SUMMED || sizes[group] >= MIN_THREADS && blocks[group] >= min_blocks
        };
        let mut large: Vec<usize> = (0..sizes.len()).filter(is_large).collect();
        large.sort_by_key(|&group| std::cmp::Reverse(sizes[group]));
        large.truncate(MAX_GROUPS);
        if large.is_empty() || timeline.cpu_count() == 0 {
            return GroupIndex::default();
        }
        let mut column_of_group = vec![None; sizes.len()];
        for (column, &group) in (OTHERS + 1..).zip(&large) {
            column_of_group[group] = Some(column);
        }
        // The first three occupant codes are unknown, idle and unnamed. The threads follow.
        let mut column_of_occupant = vec![UNKNOWN, IDLE, OTHERS];
        column_of_occupant
            .extend(group_of.iter().map(|&group| column_of_group[slot(group)].unwrap_or(OTHERS)));
        let stride = (large.len() * SWITCHES_PER_GROUP).div_ceil(CHECKPOINT_SWITCHES as usize);
        let mut checkpoints = vec![timeline.span.from];
        checkpoints.extend(timeline.checkpoints.iter().step_by(stride));
        let mut index = GroupIndex {
            column_of_group,
            column_of_occupant,
            width: usize::from(OTHERS) + 1 + large.len(),
            checkpoints,
            table: Column::default(),
        };
        index.table = index.build_table(timeline);
        index
    }

    /// Sums each column between each two checkpoints, on all cores, and accumulates those sums.
    fn build_table(&self, timeline: &Timeline) -> Column<u64> {
        let steps: Vec<Span> = self.checkpoints.windows(2).map(|pair| Span::new(pair[0], pair[1])).collect();
        let jobs: Vec<&[Span]> = steps.chunks(STEPS_PER_JOB).collect();
        let sum_job = |steps: &&[Span], (): &mut ()| {
            let mut sums = vec![0_u64; steps.len() * self.width];
            for lane in timeline.cpus() {
                lane.for_each_within(steps, |step, occupant, part| {
                    let sum = &mut sums[step * self.width + self.column_of(occupant)];
                    *sum = sum.wrapping_add(part.end - part.start);
                });
            }
            sums
        };
        let mut table = Column::default();
        let mut totals = vec![0_u64; self.width];
        for &total in &totals {
            table.push(total);
        }
        parallel::in_order(&jobs, sum_job, |results| {
            for (nanos, column) in results.flatten().zip((0..self.width).cycle()) {
                totals[column] = totals[column].wrapping_add(nanos);
                table.push(totals[column]);
            }
        });
        table
    }

    #[inline]
    fn column_of(&self, occupant: u64) -> usize {
        self.column_of_occupant[occupant as usize].into()
    }

    /// Whether the table has a column for `group`.
    pub fn covers(&self, group: Option<u32>) -> bool {
        self.column_of_group.get(slot(group)).is_some_and(Option::is_some)
    }

    /// The running time of each of `groups` between each two of the ascending `edges`. The groups must be distinct, and
    /// the index must cover each.
    pub fn running(&self, timeline: &Timeline, groups: &[Option<u32>], edges: &[Time]) -> Running {
        if groups.is_empty() {
            return Running::default();
        }
        let group_columns = groups.iter().filter_map(|&group| self.column_of_group[slot(group)]);
        let columns: Vec<usize> = [UNKNOWN, IDLE].into_iter().chain(group_columns).map(usize::from).collect();
        let previous_edges = [None].into_iter().chain(edges.iter().copied().map(Some));
        let (anchors, walks): (Vec<Anchor>, Vec<Span>) = edges
            .iter()
            .zip(previous_edges)
            .map(|(&edge, previous)| self.nearest_anchor(edge, previous))
            .unzip();

        // `walked` has a sum for each walk: for each wanted column in turn, and last for all other columns together.
        let mut column_offsets = vec![columns.len() * walks.len(); self.width];
        for (position, &column) in columns.iter().enumerate() {
            column_offsets[column] = position * walks.len();
        }
        let walked = timeline.sum_over_cpus((columns.len() + 1) * walks.len(), |lane, sums| {
            lane.for_each_within(&walks, |walk, occupant, part| {
                let sum = &mut sums[column_offsets[self.column_of(occupant)] + walk];
                *sum = sum.wrapping_add(part.end - part.start);
            });
        });

        let between_edges = |&column: &usize| -> Vec<u64> {
            let total_at = |checkpoint: usize| self.table.get(checkpoint * self.width + column);
            let mut total = 0_u64;
            let advance = |(anchor, &nanos): (&Anchor, &u64)| {
                let before = total;
                total = match *anchor {
                    Anchor::PreviousEdge => total.wrapping_add(nanos),
                    Anchor::Earlier(checkpoint) => total_at(checkpoint).wrapping_add(nanos),
                    Anchor::Later(checkpoint) => total_at(checkpoint).wrapping_sub(nanos),
                };
                total.wrapping_sub(before)
            };
            anchors.iter().zip(&walked[column_offsets[column]..]).map(advance).skip(1).collect()
        };
        let unknown = between_edges(&UNKNOWN.into());
        let idle = between_edges(&IDLE.into());
        Running {
            groups: columns[2..].iter().map(between_edges).collect(),
            busy_and_unknown: Some(busy_and_unknown(timeline, edges, &idle, &unknown)),
        }
    }

    /// The anchor that is nearest in time to `edge`, and the span between the two, which must be walked.
    fn nearest_anchor(&self, edge: Time, previous: Option<Time>) -> (Anchor, Span) {
        let later = self.checkpoints.partition_point(|&time| time <= edge);
        let choices = [
            previous.map(|previous| (Anchor::PreviousEdge, Span::new(previous, edge))),
            later
                .checked_sub(1)
                .map(|earlier| (Anchor::Earlier(earlier), Span::new(self.checkpoints[earlier], edge))),
            self.checkpoints.get(later).map(|&time| (Anchor::Later(later), Span::new(edge, time))),
        ];
        let nearest = choices.into_iter().flatten().min_by_key(|(_, walk)| walk.nanos());
        nearest.unwrap_or((Anchor::PreviousEdge, Span::default()))
    }
}

/// The busy and the unknown time of all CPUs between each two `edges`. Busy time is what the lanes cover, less the
/// `idle` and `unknown` time between those edges.
fn busy_and_unknown(timeline: &Timeline, edges: &[Time], idle: &[u64], unknown: &[u64]) -> Vec<[u64; 2]> {
    let lane_spans: Vec<Span> = timeline.cpus().map(CpuLane::span).collect();
    // Nearly always every lane has the same span, so equal ones are taken together.
    let equal_spans: Vec<&[Span]> = lane_spans.chunk_by(Span::eq).collect();
    let in_cell = |(cell, pair): (usize, &[Time])| {
        let mut covered = 0_u64;
        for spans in &equal_spans {
            let nanos = spans[0].clamp(pair[1]) - spans[0].clamp(pair[0]);
            covered = covered.wrapping_add(nanos.wrapping_mul(spans.len() as u64));
        }
        [covered.wrapping_sub(idle[cell]).wrapping_sub(unknown[cell]), unknown[cell]]
    };
    edges.windows(2).enumerate().map(in_cell).collect()
}

/// A time whose totals are known, from which those at an edge are reached by walking the CPU lanes.
enum Anchor {
    PreviousEdge,
    /// The checkpoint with this index, at or before the edge.
    Earlier(usize),
    /// The checkpoint with this index, after the edge.
    Later(usize),
}
