//! How a thread's lane is stored and extended. A lane is the thread's life as an unbroken sequence of intervals.
//!
//! Intervals are grouped into *rows*: a wait, the ready interval after it, and the run after that. Running totals are
//! stored with the rows. The time in any range is then the difference of two totals, so drawing the screen costs the
//! same for any size of trace.
//!
//! Rows are kept in *blocks* of up to 32. The last block is *open*. The others are *sealed*: bit-packed into the arena,
//! the memory that all lanes share, and never changed again.

use runlane_trace::event::{Interval, Span, State, Time};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::peaks::{IntervalKind, Peaks};
use super::thread_row::{BlockIntervals, COLUMNS, OFF, READY, REASON, RowStage, ThreadRow};
use super::totals::Totals;
use crate::store::arena::Arena;
use crate::store::packed::MAX_SUMMARY_VALUES;
use crate::store::rows::PackedRows;

// The indices in `LaneStore::sums`.
const RUNNING_SUM: usize = 0;
const READY_SUM: usize = 1;
const UNKNOWN_SUM: usize = 2;

/// With thousands of threads a lane is rarely in the CPU's cache, so the fields that a push needs come first, in two
/// cache lines.
#[derive(Serialize, Deserialize)]
#[repr(C, align(64))]
pub struct LaneStore {
    /// The span that the lane covers so far.
    pub life: Span,
    /// The running, ready and unknown nanoseconds in all rows.
    pub sums: [u64; 3],
    /// The length of the longest ready interval and of the longest wait, indexed by [`IntervalKind`].
    pub longest: [u64; 2],
    /// Each block's totals are the running, ready and unknown time before it. Its summary has the preempted time, the
    /// switches, the migrations, and then the time for each wait reason before it.
    pub rows: PackedRows<ThreadRow, COLUMNS, 3>,
    /// The totals of the sealed rows. Its wait reasons keep their order, which is also that in every block's summary.
    totals: Totals,
    /// The last block whose summary has the wait reasons. A damaged trace can give a thread more than fit.
    last_summarized_block: usize,
    pub peaks: Peaks,
}

const _: () = assert!(size_of::<LaneStore>() <= 320);

impl LaneStore {
    /// How many bytes at the start of the struct a push touches, and so are worth prefetching.
    pub const PUSHED_BYTES: usize = 128;

    pub fn new(birth: Time) -> LaneStore {
        LaneStore {
            life: Span::new(birth, birth),
            sums: [0; 3],
            longest: [0; 2],
            rows: PackedRows::new(birth),
            totals: Totals::default(),
            last_summarized_block: 0,
            peaks: Peaks::default(),
        }
    }

    /// Extends the lane to `until` in `state`, and returns the span that was added.
    ///
    /// A run or a ready interval counts even if the clock is too coarse to give it a length.
    #[inline(always)]
    pub fn push(&mut self, arena: &mut Arena, state: State, until: Time) -> Span {
        let span = Span::new(self.life.to, until);
        // The interval joins the newest row if that has not passed this stage. A wait always starts a new row.
        let latest_stage_with_room = match state {
            State::Waiting(_) | State::Unknown if span.nanos() == 0 => return span,
            State::Unknown => {
                self.sums[UNKNOWN_SUM] += span.nanos();
                Some(RowStage::Unknown)
            }
            State::Waiting(_) => {
                self.note_length(IntervalKind::Waiting, span);
                None
            }
            State::Ready { .. } => {
                self.note_length(IntervalKind::Ready, span);
                self.sums[READY_SUM] += span.nanos();
                Some(RowStage::Waiting)
            }
            State::Running { .. } => {
                self.sums[RUNNING_SUM] += span.nanos();
                Some(RowStage::Ready)
            }
        };
        let row = match &mut self.rows.newest {
            Some(row) if Some(row.stage) <= latest_stage_with_room => row,
            _ => {
                if !self.rows.try_make_room() {
                    self.seal(arena);
                }
                self.rows.newest.insert(ThreadRow::default())
            }
        };
        row.add(Interval { span, state });
        self.life.to = span.to;
        span
    }

    #[inline]
    fn note_length(&mut self, kind: IntervalKind, span: Span) {
        self.longest[kind as usize] = self.longest[kind as usize].max(span.nanos());
    }

    /// Seals the open rows into a block, and notes the block's longest intervals in `peaks`.
    #[inline(never)]
    fn seal(&mut self, arena: &mut Arena) {
        let block = self.rows.block_count() - 1;
        let mut longest = [0; 2];
        self.rows.open_block().scan_rows(
            0,
            [READY, OFF, REASON],
            #[inline(always)]
            |[ready, off, reason]| {
                // A reason of 0 means that `off` is unknown time, and not a wait.
                let wait = if reason == 0 { 0 } else { off };
                longest = [longest[0].max(ready), longest[1].max(wait)];
                true
            },
        );
        self.peaks.push(block, longest);

        let Totals { preempted, switches, migrations, ref waits, .. } = self.totals;
        let mut summary: SmallVec<[u64; 16]> = SmallVec::from_slice(&[preempted, switches, migrations]);
        if summary.len() + waits.len() <= MAX_SUMMARY_VALUES {
            summary.extend(waits.iter().map(|&(_, nanos)| nanos));
            self.last_summarized_block = block;
        }
        self.totals = self.lifetime_totals();
        self.rows.seal(
            arena,
            self.life.to,
            [self.totals.running, self.totals.ready(), self.totals.unknown],
            &summary,
        );
    }

    /// The totals of the whole lane, with the waits in no order.
    pub fn lifetime_totals(&self) -> Totals {
        let mut totals = self.totals.clone();
        // `counting` adds the rows that end before `Time::MAX`. A damaged trace can have a row that ends exactly then,
        // and the loop adds its intervals.
        for Interval { span, state } in
            BlockIntervals::counting(self.rows.open_block(), Time::MAX, &mut totals)
        {
            totals.count(state, span.nanos());
        }
        totals
    }

    /// Returns a block's number and the totals before that block. The block is the one asked for, or else the last
    /// earlier one with a full summary.
    #[inline(always)]
    pub fn totals_before_block(&self, arena: &Arena, block: usize) -> (usize, Totals) {
        let is_open = block + 1 == self.rows.block_count();
        let number = if is_open { block } else { block.min(self.last_summarized_block) };
        let block = self.rows.block(arena, number);
        let Some(mut summary) = block.summary() else { return (number, self.totals.clone()) };
        let [running, ready, unknown] = block.totals;
        let [preempted, switches, migrations] = std::array::from_fn(|_| summary.next().unwrap_or(0));
        let mut totals = Totals {
            running,
            wake_latency: ready - preempted,
            preempted,
            unknown,
            switches,
            migrations,
            ..Totals::default()
        };
        for (&(reason, _), nanos) in self.totals.waits.iter().zip(summary) {
            totals.waits.push((reason, nanos));
            totals.waiting += nanos;
        }
        (number, totals)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::timeline::ThreadLane;
    use runlane_trace::event::{ReadyCause, ThreadIndex, WaitReason, Wake, Waker};

    /// Makes a random life of `rows` rows, with `reasons` wait reasons. One value in `rarity` is at the limit of what a
    /// narrow row holds.
    fn life(rows: usize, reasons: u32, rarity: u32) -> Vec<Interval> {
        let mut random = fastrand::Rng::with_seed(1);
        let mut now = Time::from_nanos(1 << 44);
        let mut life = Vec::new();
        let mut number = |usual: u64, large: u64| match random.u32(..rarity) {
            0 => large - 1 + random.u64(..3),
            _ => random.u64(1..=usual),
        };
        for _ in 0..rows {
            let reason = WaitReason::from_code(number(reasons.into(), 1 << 14) as u32).unwrap();
            let waited = number(9000, 1 << 40);
            let ready = number(9000, 1 << 32);
            let ran = number(9000, 1 << 32);
            let waker = Waker::Thread(ThreadIndex(number(9, 1 << 20) as u32));
            let wake = Wake { time: (now + waited).shifted(-(number(9, 1 << 24) as i64)), waker };
            let cause = if ready % 3 == 0 { ReadyCause::Preempted } else { ReadyCause::Woken(wake) };
            let cpu = Some(number(9, 8190) as u32);
            let priority = Some(number(139, 383) as i16);
            for (nanos, state) in [
                (waited, if waited % 7 == 0 { State::Unknown } else { State::Waiting(reason) }),
                (ready, State::Ready { cause, settled: ready % 5 > 0 }),
                (
                    ran,
                    State::Running {
                        cpu,
                        priority: if ran % 9 > 0 { priority } else { None },
                        migrated: ran % 2 == 0,
                    },
                ),
            ] {
                life.push(Interval { span: Span::new(now, now + nanos), state });
                now = now + nanos;
            }
        }
        life
    }

    /// Stores `life` in a lane, and checks the lane's queries against the plain list.
    fn check(life: &[Interval]) {
        let mut store = LaneStore::new(life[0].span.from);
        let mut arena = Arena::default();
        for interval in life {
            assert_eq!(store.push(&mut arena, interval.state, interval.span.to), interval.span);
        }
        let lane = ThreadLane { store: &store, arena: &arena };
        assert!(lane.intervals_from(Time::MIN).eq(life.iter().copied()));

        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..40 {
            let first = random.usize(..life.len());
            let within = &life[first..=random.usize(first..life.len())];
            let span = Span::new(within[0].span.from, within[within.len() - 1].span.to.shifted(-1));
            let mut counted = Totals::default();
            let mut expected = Totals::default();
            for part in within {
                counted.count(part.state, part.span.clipped_to(span).nanos());
            }
            expected.add(&counted);
            assert_eq!(lane.totals(span), expected);

            let min_nanos = random.choice([8990, 1 << 32]).unwrap();
            let mut found = Vec::new();
            lane.for_each_long(IntervalKind::Ready, span, min_nanos, |interval| {
                found.push(interval);
                Some(min_nanos)
            });
            let is_long = |part: &&Interval| {
                matches!(part.state, State::Ready { .. }) && part.span.nanos() >= min_nanos
            };
            assert!(found.iter().eq(within.iter().filter(is_long)));
        }
    }

    #[test]
    fn values_too_large_for_a_narrow_row_stay_exact() {
        check(&life(2000, 3, 2));
        check(&life(2000, 3, 100));
    }

    #[test]
    fn totals_hold_with_more_reasons_than_a_summary_has_room_for() {
        check(&life(2000, 3 * MAX_SUMMARY_VALUES as u32, 1000));
    }

    #[test]
    fn long_intervals_are_found_under_three_levels_of_peaks() {
        check(&life(20_000, 2, 5000));
    }
}
