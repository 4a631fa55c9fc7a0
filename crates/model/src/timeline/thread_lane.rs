//! The queries on a thread's lane: its intervals, its totals in a range, and the search for long intervals.
//!
//! A *lane* is the thread's life as an unbroken sequence of intervals. It is stored in *rows* (a wait, a ready interval
//! and a run), and the rows in *blocks* of up to 32, each with the running totals before it. *Edges* are ascending
//! times that divide a range into *cells*, such as the screen's columns.

use runlane_trace::base::prefetch;
use runlane_trace::event::{Interval, Span, State, Time};

use super::lane_store::LaneStore;
use super::peaks::IntervalKind;
use super::shares::{Shares, SumWalk};
use super::thread_row::{BlockIntervals, OFF, READY, RUN};
use super::totals::Totals;
use crate::store::arena::Arena;

/// How many cache lines of a typical block hold the columns that totals need.
const TOTALS_CACHE_LINES: usize = 7;
/// How far ahead each prefetch goes. Summing this many lanes takes about as long as one read from memory.
const LANES_PER_FETCH: usize = 2;

/// A read-only view of one thread's lane.
#[derive(Clone, Copy)]
pub struct ThreadLane<'a> {
    pub(super) store: &'a LaneStore,
    pub(super) arena: &'a Arena,
}

impl<'a> ThreadLane<'a> {
    pub fn life(self) -> Span {
        self.store.life
    }

    /// The time in each state over the thread's whole life.
    pub fn lifetime_shares(self) -> Shares {
        let [running, ready, unknown] = self.store.sums;
        Shares { running, ready, unknown, waiting: self.life().nanos() - running - ready - unknown }
    }

    /// The totals over the thread's whole life, with the waits in no order.
    pub fn lifetime_totals(self) -> Totals {
        self.store.lifetime_totals()
    }

    #[inline]
    fn block_intervals(self, block: usize, from: Time) -> BlockIntervals<'a> {
        BlockIntervals::new(self.store.rows.block(self.arena, block), from)
    }

    /// The intervals that end after `time`, and those of no length at it.
    pub fn intervals_from(self, time: Time) -> impl Iterator<Item = Interval> + 'a {
        let blocks = self.store.rows.block_before(self.arena, time)..self.store.rows.block_count();
        blocks
            .flat_map(move |block| self.block_intervals(block, time))
            .skip_while(move |interval| interval.span.to <= time && interval.span.from < time)
    }

    /// The intervals that start at or before `time`, latest first.
    pub fn intervals_back_from(self, time: Time) -> impl Iterator<Item = Interval> + 'a {
        let blocks = (0..=self.store.rows.block_before(self.arena, time + 1)).rev();
        let reversed = move |block: usize| {
            let begun = self.block_intervals(block, Time::MIN).take_while(|own| own.span.from <= time);
            begun.collect::<Vec<Interval>>().into_iter().rev()
        };
        blocks.flat_map(reversed)
    }

    /// The whole intervals that overlap `span`, and any that starts at its very end.
    pub fn intervals_in(self, span: Span) -> impl Iterator<Item = Interval> + 'a {
        self.intervals_from(span.from).take_while(move |interval| interval.span.from <= span.to)
    }

    pub fn interval_at(self, time: Time) -> Option<Interval> {
        self.intervals_from(time)
            .find(|interval| interval.span.to > time)
            .filter(|interval| interval.span.from <= time)
    }

    /// The totals up to `time`, and whether a run is under way then. Intervals that start exactly at `time` count if
    /// `inclusive`.
    fn totals_until(self, time: Time, inclusive: bool) -> (Totals, bool) {
        let store = self.store;
        if time > store.life.to || inclusive && time == store.life.to {
            let is_mid_run = false;
            return (self.lifetime_totals(), is_mid_run);
        }
        let (first, mut totals) =
            store.totals_before_block(self.arena, store.rows.block_before(self.arena, time));
        let mut is_mid_run = false;
        for block in first..store.rows.block_count() {
            let block = store.rows.block(self.arena, block);
            for Interval { span, state } in BlockIntervals::counting(block, time, &mut totals) {
                if span.from > time || span.from == time && !inclusive {
                    return (totals, is_mid_run);
                }
                totals.count(state, span.to.min(time) - span.from);
                is_mid_run = state.is_running() && span.to > time;
            }
        }
        (totals, is_mid_run)
    }

    /// Yields each lane, and meanwhile prefetches later lanes and their blocks at both ends of `span`.
    #[inline]
    pub fn prefetched(lanes: &[ThreadLane<'a>], span: Span) -> impl Iterator<Item = ThreadLane<'a>> {
        lanes.iter().enumerate().map(move |(index, &lane)| {
            // Three stages: the lane, then its index, then its blocks. Each reads what the one before fetched.
            let ahead = |steps: usize| lanes.get(index + steps * LANES_PER_FETCH);
            if let Some(far) = ahead(3) {
                prefetch::all_of(far.store);
            }
            if let Some(nearer) = ahead(2) {
                nearer.store.rows.prefetch_index();
            }
            if let Some(ThreadLane { store, arena }) = ahead(1) {
                for time in [span.from, span.to] {
                    store.rows.prefetch_block(
                        arena,
                        store.rows.block_before(arena, time),
                        TOTALS_CACHE_LINES,
                    );
                }
            }
            lane
        })
    }

    /// The totals within `span`. A run that is under way at its start counts as a switch.
    pub fn totals(self, span: Span) -> Totals {
        const INCLUSIVE: bool = true;
        const EXCLUSIVE: bool = false;
        let (mut totals, _) = self.totals_until(span.to, INCLUSIVE);
        let (before, is_mid_run) = self.totals_until(span.from, EXCLUSIVE);
        totals.subtract(&before);
        if is_mid_run {
            totals.switches += 1;
        }
        totals
    }

    /// The time in each state between each two of the ascending `edges`.
    pub fn shares(self, edges: &[Time]) -> Vec<Shares> {
        let rows = &self.store.rows;
        let life = self.life();
        let mut sums = Vec::with_capacity(edges.len());
        for same_block in rows.locate(self.arena, edges).chunk_by(|a, b| a == b) {
            let mut walk = SumWalk::new(rows.block(self.arena, same_block[0]));
            for edge in &edges[sums.len()..][..same_block.len()] {
                sums.push(walk.sums_until(life.clamp(*edge)));
            }
        }
        sums.windows(2).map(|pair| pair[1].since(pair[0])).collect()
    }

    /// The time in each state within `span`. It tells less than [`Self::totals`], and takes less than half as long.
    pub fn shares_in(self, span: Span) -> Shares {
        let rows = &self.store.rows;
        let until = |time: Time| {
            SumWalk::new(rows.block(self.arena, rows.block_before(self.arena, time)))
                .sums_until(self.life().clamp(time))
        };
        until(span.to).since(until(span.from))
    }

    /// Adds the thread's running time between each two of the ascending `edges` to that cell's entry in `sums`.
    ///
    /// It walks the runs and not the edges, so a thread that seldom runs costs little.
    pub fn add_running(self, edges: &[Time], sums: &mut [u64]) {
        let &[from, .., to] = edges else { return };
        let rows = &self.store.rows;
        let cells_per_nano = sums.len() as f64 / (to - from).max(1) as f64;
        // On a screen the edges are evenly spaced, so the first guess is right or one off.
        let cell_at = |time: Time| {
            // Going through `i64` and `u32` makes the conversions to and from a float cheaper.
            let guess = ((time - from) as i64 as f64 * cells_per_nano) as u32 as usize;
            let mut cell = guess.min(edges.len() - 2);
            while cell > 0 && edges[cell] > time {
                cell -= 1;
            }
            while edges.get(cell + 1).is_some_and(|&edge| edge <= time) {
                cell += 1;
            }
            cell
        };
        let mut block_number = rows.block_before(self.arena, from);
        while rows.block_start(self.arena, block_number) < to {
            let block = rows.block(self.arena, block_number);
            let cell = cell_at(block.start);
            // Blocks that lie wholly within one cell need no scan: their totals give their running time.
            if block.start >= from && rows.block_start(self.arena, block_number + 1) < edges[cell + 1] {
                block_number = rows.block_before(self.arena, edges[cell + 1]);
                let [running_before, ..] = block.totals;
                let [running_after, ..] = rows.block(self.arena, block_number).totals;
                let running = running_after - running_before;
                sums[cell] = sums[cell].saturating_add(running);
                continue;
            }
            let mut passed = block.start.nanos();
            block.scan_rows(
                0,
                [OFF, READY, RUN],
                #[inline(always)]
                |[off, ready, run]| {
                    passed += off + ready + run;
                    let start = Time::from_nanos(passed - run);
                    let end = Time::from_nanos(passed);
                    if end > from && start < to {
                        for cell in (cell_at(start)..sums.len()).take_while(|&cell| edges[cell] < end) {
                            let running = end.min(edges[cell + 1]) - start.max(edges[cell]);
                            sums[cell] = sums[cell].saturating_add(running);
                        }
                    }
                    end < to
                },
            );
            block_number += 1;
        }
    }

    /// Visits, in order, the intervals of `kind` that overlap `span` and last at least `min_nanos`. `visit` returns the
    /// minimum for the rest of the search, or `None` to stop.
    pub fn for_each_long(
        self,
        kind: IntervalKind,
        span: Span,
        mut min_nanos: u64,
        mut visit: impl FnMut(Interval) -> Option<u64>,
    ) {
        let store = self.store;
        if store.longest[kind as usize] < min_nanos {
            return;
        }
        let mut block = store.rows.block_before(self.arena, span.from);
        let limit = store.rows.block_before(self.arena, span.to) + 1;
        loop {
            block = store.peaks.skip(block, limit, kind, min_nanos);
            if block == limit {
                return;
            }
            for interval in
                self.block_intervals(block, span.from).take_while(|interval| interval.span.from < span.to)
            {
                let is_kind = matches!(
                    (kind, interval.state),
                    (IntervalKind::Ready, State::Ready { .. }) | (IntervalKind::Waiting, State::Waiting(_))
                );
                if is_kind && interval.span.nanos() >= min_nanos && interval.span.to > span.from {
                    let Some(next) = visit(interval) else { return };
                    min_nanos = next;
                }
            }
            block += 1;
        }
    }
}
