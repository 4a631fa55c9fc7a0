//! Running time of groups of threads, so that a folded one costs no more to draw than a thread.
//!
//! A table holds each large group's total at checkpoints some thousand switches apart. The rest of the
//! way to an edge is read from the CPU lanes. It holds only for the timeline as it was when it was built.

use runlane_trace::base::parallel;
use runlane_trace::event::{Span, Time};

use super::cpu_lane::CpuLane;
use super::model::{CHECKPOINT_SWITCHES, Timeline};
use crate::store::column::Column;

/// A larger group takes too long to sum thread by thread.
pub const MAX_THREADS_SUMMED: usize = 128;
/// A group with fewer threads, or with fewer blocks in their lanes, is quicker to sum that way.
const MIN_THREADS: usize = 3;
const MIN_BLOCKS: usize = 256;
const MAX_GROUPS: usize = 1024;
/// With 8 bytes an entry, the table then takes at most one byte a switch.
const SWITCHES_PER_GROUP: usize = 8;

// The table's first columns. Those of the large groups follow.
const UNKNOWN: u16 = 0;
const IDLE: u16 = 1;
const OTHERS: u16 = 2;

/// Time between each two edges.
#[derive(Default)]
pub struct Running {
    /// For each group that was asked for.
    pub groups: Vec<Vec<u64>>,
    /// As [`Timeline::busy_and_unknown`] gives them. They come free with any group, and not without.
    pub busy_and_unknown: Option<Vec<[u64; 2]>>,
}

#[derive(Default)]
pub struct GroupIndex {
    /// For each group, its column in the table.
    column_of_group: Vec<Option<u16>>,
    /// By the code of each occupant.
    column_of_occupant: Vec<u16>,
    width: usize,
    times: Vec<Time>,
    table: Column<u64>,
}

/// Threads of no group count as one more.
fn slot(group: Option<u32>) -> usize {
    group.map_or(0, |group| group as usize + 1)
}

impl GroupIndex {
    /// `group_of` has an entry for each thread.
    pub fn build(timeline: &Timeline, group_of: &[Option<u32>]) -> GroupIndex {
        GroupIndex::with_min_blocks(timeline, group_of, MIN_BLOCKS)
    }

    /// For tests, whose groups are all small.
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
        large.truncate(if timeline.cpu_count() == 0 { 0 } else { MAX_GROUPS });
        if large.is_empty() {
            return GroupIndex::default();
        }
        let mut column_of_group = vec![None; sizes.len()];
        (OTHERS + 1..).zip(&large).for_each(|(column, &group)| column_of_group[group] = Some(column));
        let of_threads = group_of.iter().map(|&group| column_of_group[slot(group)]);
        let column_of_occupant = [UNKNOWN, IDLE, OTHERS]
            .into_iter()
            .chain(of_threads.map(|column| column.unwrap_or(OTHERS)))
            .collect();
        let stride = (large.len() * SWITCHES_PER_GROUP).div_ceil(CHECKPOINT_SWITCHES as usize);
        let times: Vec<Time> = [timeline.span.from]
            .into_iter()
            .chain(timeline.checkpoints.iter().copied().step_by(stride))
            .collect();
        let mut index = GroupIndex {
            column_of_group,
            column_of_occupant,
            width: usize::from(OTHERS) + 1 + large.len(),
            times,
            table: Column::default(),
        };

        let steps: Vec<Span> = index.times.windows(2).map(|pair| Span::new(pair[0], pair[1])).collect();
        let jobs: Vec<&[Span]> = steps.chunks(64).collect();
        let sum_job = |steps: &&[Span], (): &mut ()| {
            let mut sums = vec![0_u64; steps.len() * index.width];
            for lane in timeline.cpus() {
                lane.for_each_within(steps, |step, occupant, part| {
                    let sum = &mut sums[step * index.width + index.column_of(occupant)];
                    *sum = sum.wrapping_add(part.end - part.start);
                });
            }
            sums
        };
        let mut table = Column::default();
        let mut totals = vec![0_u64; index.width];
        totals.iter().for_each(|&total| table.push(total));
        parallel::in_order(&jobs, sum_job, |results| {
            for (nanos, column) in results.flatten().zip((0..index.width).cycle()) {
                totals[column] = totals[column].wrapping_add(nanos);
                table.push(totals[column]);
            }
        });
        index.table = table;
        index
    }

    #[inline]
    fn column_of(&self, occupant: u64) -> usize {
        self.column_of_occupant[occupant as usize].into()
    }

    pub fn covers(&self, group: Option<u32>) -> bool {
        self.column_of_group.get(slot(group)).is_some_and(Option::is_some)
    }

    /// For these covered groups, which must differ, and the ascending `edges`.
    pub fn running(&self, timeline: &Timeline, groups: &[Option<u32>], edges: &[Time]) -> Running {
        if groups.is_empty() {
            return Running::default();
        }
        let of_groups = groups.iter().filter_map(|&group| self.column_of_group[slot(group)]);
        let columns: Vec<usize> = [UNKNOWN, IDLE].into_iter().chain(of_groups).map(usize::from).collect();
        let previous = [None].into_iter().chain(edges.iter().copied().map(Some));
        let (anchors, ways): (Vec<Anchor>, Vec<Span>) =
            edges.iter().zip(previous).map(|(&edge, previous)| self.nearest_anchor(edge, previous)).unzip();

        // Only the wanted columns are summed, each over all the ways, and then one for the rest.
        let mut first_of_column = vec![columns.len() * ways.len(); self.width];
        columns.iter().enumerate().for_each(|(place, &column)| first_of_column[column] = place * ways.len());
        let walked = timeline.sum_over_cpus((columns.len() + 1) * ways.len(), |lane, sums| {
            lane.for_each_within(&ways, |way, occupant, part| {
                let sum = &mut sums[first_of_column[self.column_of(occupant)] + way];
                *sum = sum.wrapping_add(part.end - part.start);
            });
        });

        let between_edges = |&column: &usize| -> Vec<u64> {
            let at = |checkpoint: usize| self.table.get(checkpoint * self.width + column);
            let mut total = 0_u64;
            let advance = |(anchor, &nanos): (&Anchor, &u64)| {
                let before = total;
                total = match *anchor {
                    Anchor::PreviousEdge => total.wrapping_add(nanos),
                    Anchor::Earlier(checkpoint) => at(checkpoint).wrapping_add(nanos),
                    Anchor::Later(checkpoint) => at(checkpoint).wrapping_sub(nanos),
                };
                total.wrapping_sub(before)
            };
            anchors.iter().zip(&walked[first_of_column[column]..]).map(advance).skip(1).collect()
        };
        let unknown = between_edges(&UNKNOWN.into());
        let idle = between_edges(&IDLE.into());
        let known: Vec<Span> = timeline.cpus().map(CpuLane::span).collect();
        // Nearly always every lane has the same.
        let known: Vec<&[Span]> = known.chunk_by(Span::eq).collect();
        let busy_and_unknown = |(cell, pair): (usize, &[Time])| {
            let within = |same: &&[Span]| {
                (same[0].clamp(pair[1]) - same[0].clamp(pair[0])).wrapping_mul(same.len() as u64)
            };
            let covered = known.iter().map(within).fold(0, u64::wrapping_add);
            [covered.wrapping_sub(idle[cell]).wrapping_sub(unknown[cell]), unknown[cell]]
        };
        Running {
            groups: columns[2..].iter().map(between_edges).collect(),
            busy_and_unknown: Some(edges.windows(2).enumerate().map(busy_and_unknown).collect()),
        }
    }

    /// With the span that lies between it and `edge`.
    fn nearest_anchor(&self, edge: Time, previous: Option<Time>) -> (Anchor, Span) {
        let later = self.times.partition_point(|&time| time <= edge);
        let choices = [
            previous.map(|previous| (Anchor::PreviousEdge, Span::new(previous, edge))),
            later
                .checked_sub(1)
                .map(|earlier| (Anchor::Earlier(earlier), Span::new(self.times[earlier], edge))),
            self.times.get(later).map(|&time| (Anchor::Later(later), Span::new(edge, time))),
        ];
        let nearest = choices.into_iter().flatten().min_by_key(|(_, way)| way.nanos());
        nearest.unwrap_or((Anchor::PreviousEdge, Span::default()))
    }
}

/// A time whose totals are known, from which those at an edge are reached.
enum Anchor {
    PreviousEdge,
    Earlier(usize),
    Later(usize),
}
