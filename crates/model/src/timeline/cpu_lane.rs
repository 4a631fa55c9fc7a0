//! A CPU's lane: its time as an unbroken sequence of *CPU slices*, in each of which it has one occupant. [`CpuStore`]
//! holds the slices, one to a row, and [`CpuLane`] answers queries on them.
//!
//! The lane also counts switches. A switch *counts* unless it is the second half of one that was recorded in two
//! halves, or is only implied by an exit.
//!
//! Rows are kept in *blocks* of up to 32. The last block is *open*. The others are *sealed*: bit-packed into the arena,
//! the memory that all lanes share, and never changed again. Each sealed block has running *totals* and a *summary*, a
//! short list of further numbers. *Edges* are ascending times that divide a range into columns.

use std::hint::select_unpredictable;
use std::ops::Range;

use runlane_trace::event::{CpuSlice, Occupant, Span, Time};
use serde::{Deserialize, Serialize};

use crate::store::arena::Arena;
use crate::store::packed::{BLOCK_ROWS, Block, skip_row};
use crate::store::rows::PackedRows;

// The columns of a row: its length in nanoseconds, its `Occupant::code`, and a flag.
const LENGTH: usize = 0;
const OCCUPANT: usize = 1;
/// 1 if the row does not end with a switch that counts. In a recording of some tasks, that is every other row.
const UNCOUNTED: usize = 2;

type CpuRow = [u64; 3];
/// The index, in a block's summary, of the number of uncounted rows in all earlier blocks.
const UNCOUNTED_BEFORE: usize = 3;

#[derive(Serialize, Deserialize)]
pub struct CpuStore {
    /// Each block's two totals are the busy and the unknown time before it.
    rows: PackedRows<CpuRow, 3, 2>,
    pub end: Time,
    /// The nanoseconds for which the CPU was busy, and for which its occupant is unknown, up to `end`.
    busy_and_unknown: [u64; 2],
    /// The number of uncounted rows in the sealed blocks.
    uncounted: u64,
    /// The rare switches that end no row, sorted by time. Each time comes with the number of such switches up to and
    /// including it.
    extra_switches: Vec<(Time, u64)>,
}

/// Adds `nanos` to the busy sum or the unknown sum, or for an idle CPU to neither. `occupant` is an `Occupant::code`,
/// and every code above the idle one means busy. It does not branch.
#[inline]
fn add_time(sums: &mut [u64; 2], occupant: u64, nanos: u64) {
    sums[0] += nanos * u64::from(occupant > Occupant::Idle.code());
    sums[1] += nanos * u64::from(occupant == Occupant::Unknown.code());
}

impl CpuStore {
    pub fn new(start: Time) -> CpuStore {
        CpuStore {
            rows: PackedRows::new(start),
            end: start,
            busy_and_unknown: [0; 2],
            uncounted: 0,
            extra_switches: Vec::new(),
        }
    }

    /// Extends the lane to `until` with `occupant`. `is_switch` says that a switch that counts happened at `until`.
    #[inline(always)]
    pub fn push(&mut self, arena: &mut Arena, occupant: Occupant, until: Time, is_switch: bool) {
        let nanos = until - self.end;
        let code = occupant.code();
        let uncounted = u64::from(!is_switch);
        match &mut self.rows.newest {
            _ if nanos == 0 => {
                if is_switch {
                    self.add_switch(until);
                }
                return;
            }
            // Unknown time merges with an unknown row before it. A switch that ended that row then ends no row, so it
            // moves to `extra_switches`.
            Some(row) if occupant == Occupant::Unknown && row[OCCUPANT] == code => {
                row[LENGTH] += nanos;
                let ended_with_switch = row[UNCOUNTED] == 0;
                row[UNCOUNTED] = uncounted;
                if ended_with_switch {
                    self.add_switch(self.end);
                }
            }
            _ => {
                if !self.rows.try_make_room() {
                    self.seal(arena);
                }
                self.rows.newest = Some([nanos, code, uncounted]);
            }
        }
        add_time(&mut self.busy_and_unknown, code, nanos);
        self.end = until;
    }

    /// Counts a switch that ends no row.
    #[cold]
    #[inline(never)]
    pub fn add_switch(&mut self, time: Time) {
        // Search from the end, since switches nearly always arrive in order.
        let switches = &mut self.extra_switches;
        let index = switches.iter().rposition(|&(other, _)| other < time).map_or(0, |earlier| earlier + 1);
        if switches.get(index).is_none_or(|&(other, _)| other != time) {
            let count_before = switches[..index].last().map_or(0, |&(_, count)| count);
            switches.insert(index, (time, count_before));
        }
        for (_, count) in &mut switches[index..] {
            *count += 1;
        }
    }

    /// The number of switches that end no row, up to and including `time`.
    fn extra_switches_until(&self, time: Time) -> u64 {
        let end = self.extra_switches.partition_point(|&(other, _)| other <= time);
        self.extra_switches[..end].last().map_or(0, |&(_, count)| count)
    }

    /// Seals the open rows. The block's summary starts with the length, the busy time and the unknown time of its first
    /// half, so that a query can skip that half.
    #[inline(never)]
    fn seal(&mut self, arena: &mut Arena) {
        let block = self.rows.open_block();
        let mut length = 0;
        let mut sums = [0; 2];
        for row in 0..BLOCK_ROWS / 2 {
            length += block.get(LENGTH, row);
            add_time(&mut sums, block.get(OCCUPANT, row), block.get(LENGTH, row));
        }
        let summary = [length, sums[0], sums[1], self.uncounted];
        self.uncounted += (0..BLOCK_ROWS).map(|row| block.get(UNCOUNTED, row)).sum::<u64>();
        self.rows.seal(arena, self.end, self.busy_and_unknown, &summary);
    }
}

/// Where to start scanning `block` for `time`: the first row of the half that holds it, when that row starts, and the
/// busy and unknown sums before that row. An open block is scanned from its start.
#[inline(always)]
fn half_containing(block: &Block<CpuRow, 3, 2>, time: u64) -> (usize, u64, [u64; 2]) {
    let start = block.start.nanos();
    let sums = block.totals;
    let Some(mut summary) = block.summary() else { return (0, start, sums) };
    let mut next = || summary.next().unwrap_or(0);
    let middle = start + next();
    let second_half = (BLOCK_ROWS / 2, middle, [sums[0] + next(), sums[1] + next()]);
    select_unpredictable(middle <= time, second_half, (0, start, sums))
}

/// How a CPU spent a range of time, in nanoseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CpuShares {
    pub busy: u64,
    pub idle: u64,
    pub unknown: u64,
    /// The CPU's occupant, if one CPU slice covers the whole range.
    pub sole: Option<Occupant>,
}

/// A read-only view of one CPU's lane.
#[derive(Clone, Copy)]
pub struct CpuLane<'a> {
    pub(super) store: &'a CpuStore,
    pub(super) arena: &'a Arena,
}

impl<'a> CpuLane<'a> {
    /// The span that the lane's CPU slices cover.
    pub(super) fn span(self) -> Span {
        Span::new(self.store.rows.start(), self.store.end)
    }

    fn block_cpu_slices(self, block: usize) -> impl Iterator<Item = CpuSlice> + 'a {
        let block = self.store.rows.block(self.arena, block);
        let mut from = block.start;
        (0..block.rows).map(move |row| {
            let span = Span { from, to: from + block.get(LENGTH, row) };
            from = span.to;
            CpuSlice { span, state: Occupant::from_code(block.get(OCCUPANT, row)) }
        })
    }

    /// The CPU slices that end after `time`.
    pub fn cpu_slices_from(self, time: Time) -> impl Iterator<Item = CpuSlice> + 'a {
        let blocks = self.store.rows.block_before(self.arena, time)..self.store.rows.block_count();
        blocks
            .flat_map(move |block| self.block_cpu_slices(block))
            .skip_while(move |cpu_slice| cpu_slice.span.to <= time)
    }

    /// The CPU slices that start before `time`, latest first.
    pub fn cpu_slices_before(self, time: Time) -> impl Iterator<Item = CpuSlice> + 'a {
        let reversed =
            move |block: usize| self.block_cpu_slices(block).collect::<Vec<CpuSlice>>().into_iter().rev();
        (0..=self.store.rows.block_before(self.arena, time))
            .rev()
            .flat_map(reversed)
            .skip_while(move |cpu_slice| cpu_slice.span.from >= time)
    }

    pub fn cpu_slice_at(self, time: Time) -> Option<CpuSlice> {
        self.cpu_slices_from(time).next().filter(|cpu_slice| cpu_slice.span.from <= time)
    }

    /// Visits each CPU slice within each of `spans`. `visit` gets the index of the span, the [`Occupant::code`], and
    /// the part of the CPU slice within the span as a range of nanoseconds.
    #[inline]
    pub fn for_each_within(self, spans: &[Span], mut visit: impl FnMut(usize, u64, Range<u64>)) {
        let rows = &self.store.rows;
        let first_blocks =
            rows.locate(self.arena, &spans.iter().map(|span| span.from).collect::<Vec<Time>>());
        let enter_block = |block_number: usize| {
            (
                block_number,
                rows.block(self.arena, block_number),
                0,
                rows.block_start(self.arena, block_number).nanos(),
            )
        };
        // The position of the scan: a block, a row in it, and when that row starts.
        let (mut block_number, mut block, mut row, mut start) =
            enter_block(first_blocks.first().copied().unwrap_or(0));
        for (span_index, (span, &first_block)) in spans.iter().zip(&first_blocks).enumerate() {
            let from = span.from.nanos();
            let to = span.to.nanos();
            // If this span lies just ahead, the scan goes on from where the last span stopped.
            if first_block > block_number || start > from {
                block_number = first_block;
                block = rows.block(self.arena, first_block);
                (row, start, _) = half_containing(&block, from);
            }
            row = block.scan_rows(
                row,
                [LENGTH],
                #[inline(always)]
                |[nanos]| skip_row(&mut start, nanos, from + 1),
            );
            while start < to {
                row = block.scan_rows(
                    row,
                    [LENGTH, OCCUPANT],
                    #[inline(always)]
                    |[nanos, occupant]| {
                        visit(span_index, occupant, from.max(start)..to.min(start + nanos));
                        skip_row(&mut start, nanos, to)
                    },
                );
                if row < block.rows || block_number + 1 == rows.block_count() {
                    break;
                }
                (block_number, block, row, start) = enter_block(block_number + 1);
            }
        }
    }

    /// Visits the index of each of the ascending `edges`, and the lane's sums up to that edge.
    #[inline(always)]
    fn for_each_edge(self, edges: &[Time], mut visit: impl FnMut(usize, EdgeSums)) {
        let rows = &self.store.rows;
        let lane_span = self.span();
        let mut done = 0;
        for same_block in rows.locate(self.arena, edges).chunk_by(|a, b| a == b) {
            let block = rows.block(self.arena, same_block[0]);
            let (mut row, mut start, mut sums) = half_containing(&block, edges[done].nanos());
            for (index, &edge) in (done..).zip(&edges[done..done + same_block.len()]) {
                let time = lane_span.clamp(edge);
                let mut in_last_row = [0; 2];
                let mut cpu_slice = None;
                row = block.scan_rows(
                    row,
                    [LENGTH, OCCUPANT],
                    #[inline(always)]
                    |[nanos, occupant]| {
                        if time.nanos() - start < nanos {
                            add_time(&mut in_last_row, occupant, time.nanos() - start);
                            let end = Time::from_nanos(start + nanos);
                            if time == edge {
                                cpu_slice = Some((Occupant::from_code(occupant), end));
                            }
                            return false;
                        }
                        add_time(&mut sums, occupant, nanos);
                        start += nanos;
                        true
                    },
                );
                let edge_sums = EdgeSums {
                    time,
                    busy: sums[0] + in_last_row[0],
                    unknown: sums[1] + in_last_row[1],
                    cpu_slice,
                };
                visit(index, edge_sums);
            }
            done += same_block.len();
        }
    }

    /// Adds the busy and the unknown time up to each of the ascending `edges` to that edge's entry in `sums`. The sums
    /// wrap.
    pub(super) fn add_sums_until(self, edges: &[Time], sums: &mut [[u64; 2]]) {
        self.for_each_edge(edges, |index, edge| {
            let [busy, unknown] = sums[index];
            sums[index] = [busy.wrapping_add(edge.busy), unknown.wrapping_add(edge.unknown)];
        });
    }

    /// How the CPU spent the time between each two of the ascending `edges`.
    pub fn shares(self, edges: &[Time]) -> Vec<CpuShares> {
        let mut sums: Vec<EdgeSums> = Vec::with_capacity(edges.len());
        self.for_each_edge(edges, |_, edge_sums| sums.push(edge_sums));
        let between = |(pair, &right_edge): (&[EdgeSums], &Time)| {
            let (left, right) = (&pair[0], &pair[1]);
            let busy = right.busy - left.busy;
            let unknown = right.unknown - left.unknown;
            let sole = left.cpu_slice.filter(|&(_, end)| end >= right_edge).map(|(occupant, _)| occupant);
            CpuShares { busy, unknown, idle: right.time - left.time - busy - unknown, sole }
        };
        sums.windows(2).zip(edges.iter().skip(1)).map(between).collect()
    }

    pub fn totals(self, span: Span) -> CpuShares {
        self.shares(&[span.from, span.to])[0]
    }

    /// The number of switches up to and including `time`.
    fn switches_until(self, time: Time) -> u64 {
        let block_number = self.store.rows.block_before(self.arena, time);
        let block = self.store.rows.block(self.arena, block_number);
        let uncounted_before = block.summary().and_then(|mut summary| summary.nth(UNCOUNTED_BEFORE));
        let mut end = block.start.nanos();
        let mut uncounted = uncounted_before.unwrap_or(self.store.uncounted);
        let ended_rows = block.scan_rows(0, [LENGTH, UNCOUNTED], |[nanos, is_uncounted]| {
            end += nanos;
            let has_ended = end <= time.nanos();
            if has_ended {
                uncounted += is_uncounted;
            }
            has_ended
        });
        // Every sealed block is full, and every row that has ended stands for a switch unless it is uncounted.
        (block_number * BLOCK_ROWS + ended_rows) as u64 - uncounted + self.store.extra_switches_until(time)
    }

    /// The number of switches in `span`, including those at either end.
    pub fn switches(self, span: Span) -> u64 {
        let before = if span.from > Time::MIN { self.switches_until(span.from.shifted(-1)) } else { 0 };
        self.switches_until(span.to).saturating_sub(before)
    }

    /// The time of each switch in `span`, in order. A time at which several happened is repeated.
    pub fn switch_times(self, span: Span) -> Vec<Time> {
        let row_ends = self.cpu_slices_from(span.from.shifted(-1)).map(|cpu_slice| cpu_slice.span.to);
        let extra =
            self.store.extra_switches.iter().map(|&(time, _)| time).filter(|&time| span.contains(time));
        let mut times: Vec<Time> = row_ends.take_while(|&end| end <= span.to).chain(extra).collect();
        times.sort_unstable();
        times.dedup();
        let each_switch =
            |time: Time| std::iter::repeat_n(time, self.switches(Span::new(time, time)) as usize);
        times.into_iter().flat_map(each_switch).collect()
    }
}

/// A lane's busy and unknown time from its start up to an edge.
struct EdgeSums {
    /// The edge, clamped to the lane's span.
    time: Time,
    busy: u64,
    unknown: u64,
    /// The occupant at the edge and the end of its CPU slice, or `None` if the edge lies outside the lane.
    cpu_slice: Option<(Occupant, Time)>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn switches_are_counted_as_a_list_of_them_counts() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut store = CpuStore::new(Time::from_nanos(5));
        let mut arena = Arena::default();
        let mut times = Vec::new();
        for _ in 0..500 {
            let occupant = random.choice([Occupant::Unknown, Occupant::Idle]).unwrap();
            let until = store.end + random.u64(..4);
            let is_switch = random.bool();
            store.push(&mut arena, occupant, until, is_switch);
            if is_switch {
                times.push(until);
            }
            if random.u8(..20) == 0 {
                let other = Time::from_nanos(random.u64(..900));
                store.add_switch(other);
                times.push(other);
            }
        }
        times.sort();
        let lane = CpuLane { store: &store, arena: &arena };
        for from in 0..900 {
            let span = Span::new(Time::from_nanos(from), Time::from_nanos(from + random.u64(..200)));
            let within: Vec<Time> = times.iter().copied().filter(|&time| span.contains(time)).collect();
            assert_eq!((lane.switches(span), lane.switch_times(span)), (within.len() as u64, within));
        }
    }

    #[test]
    fn a_recording_of_tasks_needs_no_list_of_switches() {
        let mut store = CpuStore::new(Time::MIN);
        let mut arena = Arena::default();
        for _ in 0..100 {
            store.push(&mut arena, Occupant::Unknown, store.end + 1, false);
            store.push(&mut arena, Occupant::Unnamed, store.end + 1, true);
        }
        assert_eq!(
            (CpuLane { store: &store, arena: &arena }.switches(Span::ALL), store.extra_switches.len()),
            (100, 0)
        );
    }
}
