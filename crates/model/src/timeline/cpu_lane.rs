//! A CPU's time as an unbroken run of CPU slices, and the queries on it.

use std::hint::select_unpredictable;
use std::ops::Range;

use runlane_trace::event::{CpuSlice, Occupant, Span, Time};
use serde::{Deserialize, Serialize};

use crate::store::arena::Arena;
use crate::store::packed::{BLOCK_ROWS, Block, pass};
use crate::store::rows::PackedRows;

const LENGTH: usize = 0;
const OCCUPANT: usize = 1;
/// 1 if no switch that counts ends it. In a recording of tasks, that is every other row.
const UNCOUNTED: usize = 2;

type Row = [u64; 3];
/// The place in a block's tally of the uncounted rows before it.
const UNCOUNTED_BEFORE: usize = 3;

#[derive(Serialize, Deserialize)]
pub struct CpuStore {
    rows: PackedRows<Row, 3, 2>,
    pub end: Time,
    busy_and_unknown: [u64; 2],
    /// Among the sealed rows.
    uncounted: u64,
    /// A switch nearly always ends a row. These are the times of those that do not, in order, each with their number so far.
    others: Vec<(Time, u64)>,
}

#[inline]
fn count(sums: &mut [u64; 2], occupant: u64, nanos: u64) {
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
            others: Vec::new(),
        }
    }

    /// `is_switch`: a switch that counts happened at `until`.
    #[inline(always)]
    pub fn push(&mut self, arena: &mut Arena, occupant: Occupant, until: Time, is_switch: bool) {
        let nanos = until - self.end;
        let code = occupant.code();
        let uncounted = u64::from(!is_switch);
        match &mut self.rows.newest {
            _ if nanos == 0 && is_switch => return self.add_switch(until),
            _ if nanos == 0 => return,
            Some(row) if occupant == Occupant::Unknown && row[OCCUPANT] == code => {
                row[LENGTH] += nanos;
                if std::mem::replace(&mut row[UNCOUNTED], uncounted) == 0 {
                    self.add_switch(self.end);
                }
            }
            _ => {
                if !self.rows.try_to_make_way() {
                    self.seal(arena);
                }
                self.rows.newest = Some([nanos, code, uncounted]);
            }
        }
        count(&mut self.busy_and_unknown, code, nanos);
        self.end = until;
    }

    /// Counts a switch that ends no row.
    #[cold]
    #[inline(never)]
    pub fn add_switch(&mut self, time: Time) {
        // Nearly always none is later.
        let place = self.others.iter().rposition(|&(at, _)| at < time).map_or(0, |earlier| earlier + 1);
        if self.others.get(place).is_none_or(|&(at, _)| at != time) {
            let before = self.others[..place].last().map_or(0, |&(_, count)| count);
            self.others.insert(place, (time, before));
        }
        self.others[place..].iter_mut().for_each(|(_, count)| *count += 1);
    }

    fn others_until(&self, time: Time) -> u64 {
        let place = self.others.partition_point(|&(at, _)| at <= time);
        self.others[..place].last().map_or(0, |&(_, count)| count)
    }

    /// A block's tally starts with the length, the busy time and the unknown time of its first half.
    #[inline(never)]
    fn seal(&mut self, arena: &mut Arena) {
        let block = self.rows.open_block();
        let mut length = 0;
        let mut sums = [0; 2];
        for row in 0..BLOCK_ROWS / 2 {
            length += block.get(LENGTH, row);
            count(&mut sums, block.get(OCCUPANT, row), block.get(LENGTH, row));
        }
        let tally = [length, sums[0], sums[1], self.uncounted];
        self.uncounted += (0..BLOCK_ROWS).map(|row| block.get(UNCOUNTED, row)).sum::<u64>();
        self.rows.seal(arena, self.end, self.busy_and_unknown, &tally);
    }
}

/// The first row of the half of `block` that holds `time`, when that row starts, and the sums before it.
#[inline(always)]
fn half_with(block: &Block<Row, 3, 2>, time: u64) -> (usize, u64, [u64; 2]) {
    let start = block.start.nanos();
    let sums = block.totals;
    let Some(mut tally) = block.tally() else { return (0, start, sums) };
    let mut next = || tally.next().unwrap_or(0);
    let second = (BLOCK_ROWS / 2, start + next(), [sums[0] + next(), sums[1] + next()]);
    select_unpredictable(second.1 <= time, second, (0, start, sums))
}

/// How a CPU spent a range of time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CpuShares {
    pub busy: u64,
    pub idle: u64,
    pub unknown: u64,
    /// Its occupant, if it had only one.
    pub sole: Option<Occupant>,
}

#[derive(Clone, Copy)]
pub struct CpuLane<'a> {
    pub(super) store: &'a CpuStore,
    pub(super) arena: &'a Arena,
}

impl<'a> CpuLane<'a> {
    /// The time that its CPU slices cover.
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

    /// Visits each occupant within each span, as the span's number, its [`Occupant::code`] and its part, in nanoseconds.
    #[inline]
    pub fn for_each_within(self, spans: &[Span], mut visit: impl FnMut(usize, u64, Range<u64>)) {
        let rows = &self.store.rows;
        let firsts = rows.locate(self.arena, &spans.iter().map(|span| span.from).collect::<Vec<Time>>());
        let enter = |number: usize| {
            (number, rows.block(self.arena, number), 0, rows.block_start(self.arena, number).nanos())
        };
        let (mut number, mut block, mut row, mut start) = enter(firsts.first().copied().unwrap_or(0));
        for (place, (span, &first)) in spans.iter().zip(&firsts).enumerate() {
            let from = span.from.nanos();
            let to = span.to.nanos();
            // A span that lies just ahead goes on from where the last one stopped.
            if first > number || start > from {
                number = first;
                block = rows.block(self.arena, first);
                (row, start, _) = half_with(&block, from);
            }
            row = block.take_rows(
                row,
                [LENGTH],
                #[inline(always)]
                |[nanos]| pass(&mut start, nanos, from + 1),
            );
            while start < to {
                row = block.take_rows(
                    row,
                    [LENGTH, OCCUPANT],
                    #[inline(always)]
                    |[nanos, occupant]| {
                        visit(place, occupant, from.max(start)..to.min(start + nanos));
                        pass(&mut start, nanos, to)
                    },
                );
                if row < block.rows || number + 1 == rows.block_count() {
                    break;
                }
                (number, block, row, start) = enter(number + 1);
            }
        }
    }

    /// Visits the sums up to each of the ascending `edges`, with its number.
    #[inline(always)]
    fn for_each_point(self, edges: &[Time], mut visit: impl FnMut(usize, Point)) {
        let rows = &self.store.rows;
        let known = self.span();
        let mut done = 0;
        for same_block in rows.locate(self.arena, edges).chunk_by(|a, b| a == b) {
            let block = rows.block(self.arena, same_block[0]);
            let (mut row, mut start, mut sums) = half_with(&block, edges[done].nanos());
            for (place, &edge) in (done..).zip(&edges[done..done + same_block.len()]) {
                let time = known.clamp(edge);
                let mut at_edge = [0; 2];
                let mut cpu_slice = None;
                row = block.take_rows(
                    row,
                    [LENGTH, OCCUPANT],
                    #[inline(always)]
                    |[nanos, occupant]| {
                        if time.nanos() - start < nanos {
                            count(&mut at_edge, occupant, time.nanos() - start);
                            let end = Time::from_nanos(start + nanos);
                            cpu_slice = Some((Occupant::from_code(occupant), end)).filter(|_| time == edge);
                            return false;
                        }
                        count(&mut sums, occupant, nanos);
                        start += nanos;
                        true
                    },
                );
                let point =
                    Point { time, busy: sums[0] + at_edge[0], unknown: sums[1] + at_edge[1], cpu_slice };
                visit(place, point);
            }
            done += same_block.len();
        }
    }

    /// Adds the busy and the unknown time up to each of the ascending `edges` to its sums, which wrap.
    pub(super) fn add_sums_until(self, edges: &[Time], sums: &mut [[u64; 2]]) {
        self.for_each_point(edges, |place, point| {
            let [busy, unknown] = sums[place];
            sums[place] = [busy.wrapping_add(point.busy), unknown.wrapping_add(point.unknown)];
        });
    }

    /// Exact shares between each two of the ascending `edges`.
    pub fn shares(self, edges: &[Time]) -> Vec<CpuShares> {
        let mut points: Vec<Point> = Vec::with_capacity(edges.len());
        self.for_each_point(edges, |_, point| points.push(point));
        let between = |(pair, &right): (&[Point], &Time)| {
            let busy = pair[1].busy - pair[0].busy;
            let unknown = pair[1].unknown - pair[0].unknown;
            let sole = pair[0].cpu_slice.filter(|&(_, end)| end >= right).map(|(occupant, _)| occupant);
            CpuShares { busy, unknown, idle: pair[1].time - pair[0].time - busy - unknown, sole }
        };
        points.windows(2).zip(edges.iter().skip(1)).map(between).collect()
    }

    pub fn totals(self, span: Span) -> CpuShares {
        self.shares(&[span.from, span.to])[0]
    }

    /// Up to and at `time`.
    fn switches_until(self, time: Time) -> u64 {
        let number = self.store.rows.block_before(self.arena, time);
        let block = self.store.rows.block(self.arena, number);
        let before = block.tally().and_then(|mut tally| tally.nth(UNCOUNTED_BEFORE));
        let mut end = block.start.nanos();
        let mut uncounted = before.unwrap_or(self.store.uncounted);
        let ended = block.take_rows(0, [LENGTH, UNCOUNTED], |[nanos, is_uncounted]| {
            end += nanos;
            let has_ended = end <= time.nanos();
            if has_ended {
                uncounted += is_uncounted;
            }
            has_ended
        });
        (number * BLOCK_ROWS + ended) as u64 - uncounted + self.store.others_until(time)
    }

    /// Those at either end count.
    pub fn switches(self, span: Span) -> u64 {
        let before = if span.from > Time::MIN { self.switches_until(span.from.shifted(-1)) } else { 0 };
        self.switches_until(span.to).saturating_sub(before)
    }

    /// In order, and once for each switch.
    pub fn switch_times(self, span: Span) -> Vec<Time> {
        let row_ends = self.cpu_slices_from(span.from.shifted(-1)).map(|cpu_slice| cpu_slice.span.to);
        let others = self.store.others.iter().map(|&(time, _)| time).filter(|&time| span.contains(time));
        let mut times: Vec<Time> = row_ends.take_while(|&end| end <= span.to).chain(others).collect();
        times.sort_unstable();
        times.dedup();
        let each_switch =
            |time: Time| std::iter::repeat_n(time, self.switches(Span::new(time, time)) as usize);
        times.into_iter().flat_map(each_switch).collect()
    }
}

/// Sums up to an edge, and the CPU slice there with its end.
struct Point {
    time: Time,
    busy: u64,
    unknown: u64,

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
            times.extend(is_switch.then_some(until));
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
            (CpuLane { store: &store, arena: &arena }.switches(Span::ALL), store.others.len()),
            (100, 0)
        );
    }
}
