//! A thread's life as an unbroken run of stretches, and the queries on it.

use super::packed::{Arena, BLOCK_ROWS, Rows};
use super::peaks::{Peaks, Stretch};
use super::thread_row::{BlockSegments, COLUMNS, OFF, READY, REASON, RUN, ThreadRow};
use super::totals::Totals;
use crate::event::{Segment, Span, State, Time};
use crate::in_place;

/// Full totals are kept this many blocks apart. Every block has the three that drawing needs.
const BLOCKS_PER_TALLY: usize = 4;
/// The cache lines of a usual block that hold the columns which totals read.
const TOTALS_LINES: usize = 7;

/// With thousands of threads a lane is rarely in the cache, so a push reads only these first fields.
#[repr(C, align(64))]
pub struct LaneStore {
    pub life: Span,
    /// Running, ready and unknown, over all rows.
    sums: [u64; 3],
    longest: [u64; 2],
    filled: Filled,
    newest_flags: u8,
    rows: Rows<ThreadRow, COLUMNS, 3>,
    /// Of the sealed rows.
    totals: Totals,
    /// The totals after each `BLOCKS_PER_TALLY` blocks.
    tallies: Vec<Totals>,
    peaks: Peaks,
}

/// How far the newest row has come.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Filled {
    Unknown,
    Waiting,
    Ready,
    Running,
}

impl LaneStore {
    pub fn new(birth: Time) -> LaneStore {
        LaneStore {
            life: Span::new(birth, birth),
            sums: [0; 3],
            longest: [0; 2],
            filled: Filled::Running,
            newest_flags: 0,
            rows: Rows::new(birth),
            totals: Totals::default(),
            tallies: Vec::new(),
            peaks: Peaks::default(),
        }
    }

    /// Extends the lane to `until`. A run or a ready stretch counts even if the clock is too coarse to time it.
    #[inline(always)]
    pub fn push(&mut self, arena: &mut Arena, state: State, until: Time) {
        let span = Span::new(self.life.to, until);
        let (part, has_room) = match state {
            State::Waiting(_) | State::Unknown if span.nanos() == 0 => return,
            State::Unknown => {
                self.sums[2] += span.nanos();
                (Filled::Unknown, self.filled == Filled::Unknown)
            }
            State::Waiting(_) => {
                self.longest[Stretch::Waiting as usize] =
                    self.longest[Stretch::Waiting as usize].max(span.nanos());
                (Filled::Waiting, false)
            }
            State::Ready { .. } => {
                self.longest[Stretch::Ready as usize] =
                    self.longest[Stretch::Ready as usize].max(span.nanos());
                self.sums[1] += span.nanos();
                (Filled::Ready, self.filled < Filled::Ready)
            }
            State::Running { .. } => {
                self.sums[0] += span.nanos();
                (Filled::Running, self.filled < Filled::Running)
            }
        };
        if !has_room {
            if self.rows.open.len() == BLOCK_ROWS {
                self.seal(arena);
            }
            in_place::push(&mut self.rows.open, ThreadRow::default());
            self.newest_flags = 0;
        }
        if let Some(row) = self.rows.open.last_mut() {
            row.add(Segment { span, state }, &mut self.newest_flags);
        }
        (self.filled, self.life.to) = (part, span.to);
    }

    #[inline(never)]
    fn seal(&mut self, arena: &mut Arena) {
        let waited = |row: &ThreadRow| if row.reason == 0 { 0 } else { row.off };
        self.peaks.push(
            self.rows
                .open
                .iter()
                .fold([0; 2], |[ready, wait], row| [ready.max(row.ready), wait.max(waited(row))]),
        );
        self.rows.open.iter().for_each(|row| row.count(&mut self.totals));
        self.rows.seal(arena, self.life.to, [self.totals.running, self.totals.ready(), self.totals.unknown]);
        if (self.rows.block_count() - 1).is_multiple_of(BLOCKS_PER_TALLY) {
            self.tallies.push(self.totals.clone());
        }
    }
}

/// How a thread spent one column of the screen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Shares {
    pub running: u64,
    pub ready: u64,
    pub waiting: u64,
    pub unknown: u64,
}

#[derive(Clone, Copy)]
pub struct ThreadLane<'a> {
    pub(super) store: &'a LaneStore,
    pub(super) arena: &'a Arena,
}

impl<'a> ThreadLane<'a> {
    pub fn life(self) -> Span {
        self.store.life
    }

    /// Over all of its life.
    pub fn lifetime_shares(self) -> Shares {
        let [running, ready, unknown] = self.store.sums;
        Shares { running, ready, unknown, waiting: self.life().nanos() - running - ready - unknown }
    }

    /// The same in full, with the waits in no order.
    pub fn lifetime_totals(self) -> Totals {
        let mut totals = self.store.totals.clone();
        self.store.rows.open.iter().for_each(|row| row.count(&mut totals));
        totals
    }

    #[inline]
    fn block_segments(self, block: usize, from: Time) -> BlockSegments<'a> {
        BlockSegments::new(self.store.rows.block(self.arena, block), from)
    }

    /// The stretches that end after `time`, and those of no length at it.
    pub fn segments_from(self, time: Time) -> impl Iterator<Item = Segment> + 'a {
        let blocks = self.store.rows.block_before(time)..self.store.rows.block_count();
        blocks
            .flat_map(move |block| self.block_segments(block, time))
            .skip_while(move |segment| segment.span.to <= time && segment.span.from < time)
    }

    /// The stretches that start at or before `time`, latest first.
    pub fn segments_back_from(self, time: Time) -> impl Iterator<Item = Segment> + 'a {
        let blocks = (0..=self.store.rows.block_before(time + 1)).rev();
        let reversed = move |block: usize| {
            self.block_segments(block, Time::MIN).collect::<Vec<Segment>>().into_iter().rev()
        };
        blocks.flat_map(reversed).skip_while(move |segment| segment.span.from > time)
    }

    /// The stretches within `span`, whole. A run that starts at its very end is one of them.
    pub fn segments_in(self, span: Span) -> impl Iterator<Item = Segment> + 'a {
        self.segments_from(span.from).take_while(move |segment| segment.span.from <= span.to)
    }

    pub fn segment_at(self, time: Time) -> Option<Segment> {
        self.segments_from(time)
            .find(|segment| segment.span.to > time)
            .filter(|segment| segment.span.from <= time)
    }

    /// Up to `time`. Runs that start at `time` itself count if `inclusive`. Also whether a run spans it.
    fn totals_until(self, time: Time, inclusive: bool) -> (Totals, bool) {
        let store = self.store;
        if time > store.life.to || inclusive && time == store.life.to {
            return (self.lifetime_totals(), false);
        }
        let tally = store.rows.block_before(time) / BLOCKS_PER_TALLY;
        let mut totals =
            tally.checked_sub(1).map(|earlier| store.tallies[earlier].clone()).unwrap_or_default();
        let mut is_mid_run = false;
        for block in tally * BLOCKS_PER_TALLY..store.rows.block_count() {
            let block = store.rows.block(self.arena, block);
            for Segment { span, state } in BlockSegments::counting(block, time, &mut totals) {
                if span.from > time || span.from == time && !inclusive {
                    return (totals, is_mid_run);
                }
                totals.count(state, span.to.min(time) - span.from);
                is_mid_run = state.is_running() && span.to > time;
            }
        }
        (totals, is_mid_run)
    }

    /// Fetches what [`Self::totals`] will read. Done for several lanes together, their cache misses overlap.
    pub fn prepare_totals(self, span: Span) {
        let rows = &self.store.rows;
        for last in [span.from, span.to].map(|time| rows.block_before(time)) {
            rows.warm(self.arena, last - last % BLOCKS_PER_TALLY..last + 1, TOTALS_LINES);
        }
    }

    pub fn totals(self, span: Span) -> Totals {
        let (mut totals, _) = self.totals_until(span.to, true);
        let (before, is_mid_run) = self.totals_until(span.from, false);
        totals.subtract(&before);
        totals.switches += u64::from(is_mid_run);
        totals
    }

    /// Exact shares between each two of the ascending `edges`.
    pub fn shares(self, edges: &[Time]) -> Vec<Shares> {
        let (rows, life) = (&self.store.rows, self.life());
        let numbers = rows.locate(self.arena, edges);
        let mut sums = Vec::with_capacity(edges.len());
        for same_block in numbers.chunk_by(|a, b| a == b) {
            let block = rows.block(self.arena, same_block[0]);
            let (mut row, mut start, [mut running, mut ready, mut unknown]) =
                (0, block.start.nanos(), block.totals);
            for edge in &edges[sums.len()..][..same_block.len()] {
                let edge = life.clamp(*edge).nanos();
                let mut within_row = [0; 3];
                while row < block.rows {
                    let (off, waited, ran) =
                        (block.get(OFF, row), block.get(READY, row), block.get(RUN, row));
                    let is_unknown = u64::from(block.get(REASON, row) == 0);
                    let elapsed = edge - start;
                    if elapsed < off + waited + ran {
                        within_row = [
                            elapsed.saturating_sub(off + waited),
                            elapsed.saturating_sub(off).min(waited),
                            elapsed.min(off) * is_unknown,
                        ];
                        break;
                    }
                    (running, ready, unknown) = (running + ran, ready + waited, unknown + off * is_unknown);
                    (row, start) = (row + 1, start + off + waited + ran);
                }
                sums.push([running + within_row[0], ready + within_row[1], unknown + within_row[2], edge]);
            }
        }
        let between = |pair: &[[u64; 4]]| {
            let [running, ready, unknown, lived] = std::array::from_fn(|part| pair[1][part] - pair[0][part]);
            Shares { running, ready, unknown, waiting: lived - running - ready - unknown }
        };
        sums.windows(2).map(between).collect()
    }

    /// Adds its running time between each two of the ascending `edges` to `sums`.
    ///
    /// It goes by runs and not by edges, so a thread that seldom runs costs little.
    pub fn add_running(self, edges: &[Time], sums: &mut [u64]) {
        let (rows, &[from, .., to]) = (&self.store.rows, edges) else { return };
        let cell_at = |time: Time| edges.partition_point(|&edge| edge <= time).saturating_sub(1);
        let mut number = rows.block_before(from);
        while rows.block_start(number) < to {
            let block = rows.block(self.arena, number);
            let cell = cell_at(block.start);
            if block.start >= from && rows.block_start(number + 1) < edges[cell + 1] {
                number = rows.block_before(edges[cell + 1]);
                sums[cell] =
                    sums[cell].saturating_add(rows.block(self.arena, number).totals[0] - block.totals[0]);
                continue;
            }
            let mut end = block.start;
            for row in 0..block.rows {
                let start = end + (block.get(OFF, row) + block.get(READY, row));
                end = start + block.get(RUN, row);
                if start >= to {
                    return;
                }
                if end > from {
                    for cell in (cell_at(start)..sums.len()).take_while(|&cell| edges[cell] < end) {
                        sums[cell] =
                            sums[cell].saturating_add(end.min(edges[cell + 1]) - start.max(edges[cell]));
                    }
                }
            }
            number += 1;
        }
    }

    /// Visits, in order, the stretches that overlap `span` and last `at_least`. `visit` gives the next
    /// minimum, or `None` to stop.
    pub fn for_each_long(
        self,
        stretch: Stretch,
        span: Span,
        mut at_least: u64,
        mut visit: impl FnMut(Segment) -> Option<u64>,
    ) {
        let store = self.store;
        if store.longest[stretch as usize] < at_least {
            return;
        }
        let (mut block, limit) = (store.rows.block_before(span.from), store.rows.block_before(span.to) + 1);
        loop {
            block = store.peaks.skip(block, limit, stretch, at_least);
            if block == limit {
                return;
            }
            for segment in
                self.block_segments(block, span.from).take_while(|segment| segment.span.from < span.to)
            {
                let is_kind = matches!(
                    (stretch, segment.state),
                    (Stretch::Ready, State::Ready { .. }) | (Stretch::Waiting, State::Waiting(_))
                );
                if is_kind && segment.span.nanos() >= at_least && segment.span.to > span.from {
                    let Some(next) = visit(segment) else { return };
                    at_least = next;
                }
            }
            block += 1;
        }
    }
}
