//! One row of a thread's lane: a wait, the ready interval after it, and the run after that. Any of the three may be
//! absent, and unknown time can stand in place of the wait.
//!
//! Rows are kept in *blocks* of up to 32, and a finished block is *sealed*: bit-packed, and never changed again. Until
//! then, a row is kept in a *narrow* form of 24 bytes. A row that does not fit that form, such as one with a wait of
//! hours, seals its block early.

use runlane_trace::event::{Interval, ReadyCause, Span, State, Time, WaitReason, Wake, Waker};
use serde::{Deserialize, Serialize};

use super::totals::Totals;
use crate::store::packed::{Block, PackedRow, skip_row};

// A row's columns, which hold the fields of `ThreadRow`. The three lengths come first, in time order.
pub const OFF: usize = 0;
pub const READY: usize = 1;
pub const RUN: usize = 2;
pub const REASON: usize = 3;
const FLAGS: usize = 4;
const CPU: usize = 5;
const PRIORITY: usize = 6;
const WAKER: usize = 7;
const WAKE_LEAD: usize = 8;
pub const COLUMNS: usize = 9;

/// The low bits of the flags say how the ready interval began: one of the next three values.
const READINESS_MASK: u8 = 0xF;
const NEVER_READY: u8 = 0;
const PREEMPTED: u8 = 1;
/// The value for a wake-up, to which the tag from `Waker::to_parts` is added.
const WOKEN: u8 = 2;
const MIGRATED: u8 = 1 << 4;
const HAS_RUN: u8 = 1 << 5;
/// The ready interval was not seen to end in a run.
const UNSETTLED: u8 = 1 << 6;
/// Wait reason codes below this are unknown time and Linux's states.
const COMMON_REASONS: usize = 8;
/// Added to a priority to make every real one positive, which leaves 0 for none.
const PRIORITY_BIAS: i16 = 129;
/// Linux's default priority, biased. Priorities are stored XORed with it, so most blocks need no bits for them.
const DEFAULT_PRIORITY: i16 = 120 + PRIORITY_BIAS;

/// For each column of a narrow row: the word that holds it, its first bit in that word, and its width.
///
/// That is enough for a wait of 18 minutes, a ready interval or a run of 4 s, and a wake-up lead of 16 ms.
const NARROW_LAYOUT: [(usize, u32, u32); COLUMNS] = [
    (0, 0, 40),
    (1, 0, 32),
    (1, 32, 32),
    (2, 0, 14),
    (2, 14, 7),
    (2, 21, 14),
    (2, 35, 9),
    (2, 44, 20),
    (0, 40, 24),
];

/// The last part of a row that has been filled in. Only a later part can still be added.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd, Serialize, Deserialize)]
pub enum RowStage {
    #[default]
    Unknown,
    Waiting,
    Ready,
    Running,
}

/// A row, with its fields coded so that common values are small and pack into few bits.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct ThreadRow {
    /// The length of the wait, or of unknown time if `reason` is 0.
    off: u64,
    ready: u64,
    run: u64,
    /// How long before the ready interval its wake-up came. It is 0 unless the thread was woken while still on its CPU.
    wake_lead: u64,
    /// The `WaitReason::code` of the wait, or 0 for none.
    reason: u32,
    /// The number from `Waker::to_parts`.
    waker: u32,
    /// The run's CPU plus 1, or 0 if the CPU is unknown.
    cpu: u16,
    /// See [`PRIORITY_BIAS`] and [`DEFAULT_PRIORITY`].
    priority: u16,
    flags: u8,
    pub stage: RowStage,
}

const _: () = assert!(size_of::<Option<ThreadRow>>() == 48);

impl PackedRow<COLUMNS> for ThreadRow {
    type Narrow = [u64; 3];

    #[inline]
    fn columns(&self) -> [u64; COLUMNS] {
        let &ThreadRow { off, ready, run, wake_lead, reason, waker, cpu, priority, flags, .. } = self;
        [off, ready, run, reason.into(), flags.into(), cpu.into(), priority.into(), waker.into(), wake_lead]
    }

    #[inline(always)]
    fn narrow(&self) -> Option<[u64; 3]> {
        let values = self.columns();
        let mut words = [0; 3];
        // The OR of all the bits that do not fit in their columns.
        let mut excess = 0;
        for column in 0..COLUMNS {
            let (word, first, width) = NARROW_LAYOUT[column];
            excess |= values[column] >> width;
            words[word] |= values[column] << first;
        }
        (excess == 0).then_some(words)
    }

    #[inline]
    fn column_of(words: &[u64; 3], column: usize) -> u64 {
        let (word, first, width) = NARROW_LAYOUT[column];
        words[word] >> first & ((1 << width) - 1)
    }
}

/// The state that a row's first part is in, given the row's `reason`.
#[inline]
fn off_state(reason: u32) -> State {
    WaitReason::from_code(reason).map_or(State::Unknown, State::Waiting)
}

impl ThreadRow {
    /// Fills in the part of the row that an interval belongs to.
    #[inline(always)]
    pub fn add(&mut self, Interval { span, state }: Interval) {
        match state {
            State::Unknown => self.off += span.nanos(),
            State::Waiting(reason) => {
                self.off = span.nanos();
                self.reason = reason.code();
                self.stage = RowStage::Waiting;
            }
            State::Ready { cause, settled } => {
                let readiness = match cause {
                    ReadyCause::Preempted => PREEMPTED,
                    ReadyCause::Woken(wake) => {
                        let (tag, waker) = wake.waker.to_parts();
                        self.waker = waker;
                        self.wake_lead = span.from - wake.time;
                        WOKEN + tag
                    }
                };
                self.ready = span.nanos();
                self.stage = RowStage::Ready;
                self.flags = readiness | if settled { 0 } else { UNSETTLED };
            }
            State::Running { cpu, priority, migrated } => {
                self.run = span.nanos();
                self.stage = RowStage::Running;
                self.cpu = cpu.map_or(0, |cpu| cpu as u16 + 1);
                let biased = priority.map_or(0, |priority| priority.wrapping_add(PRIORITY_BIAS));
                self.priority = (biased ^ DEFAULT_PRIORITY) as u16;
                self.flags |= HAS_RUN | if migrated { MIGRATED } else { 0 };
            }
        }
    }
}

pub type ThreadBlock<'a> = Block<'a, ThreadRow, COLUMNS, 3>;

/// An iterator over the intervals of one block, in order.
pub struct BlockIntervals<'a> {
    block: ThreadBlock<'a>,
    row: usize,
    /// The column that holds the next interval's length: [`OFF`], [`READY`] or [`RUN`].
    next_column: usize,
    /// When the next interval starts.
    time: Time,
}

impl<'a> BlockIntervals<'a> {
    /// Skips the rows that end before `from`.
    #[inline]
    pub fn new(block: ThreadBlock<'a>, from: Time) -> Self {
        let mut time = block.start.nanos();
        let row = block.scan_rows(
            0,
            [OFF, READY, RUN],
            #[inline(always)]
            |[off, ready, run]| skip_row(&mut time, off + ready + run, from.nanos()),
        );
        BlockIntervals { block, row, next_column: OFF, time: Time::from_nanos(time) }
    }

    /// Like [`Self::new`], but adds the skipped rows to `totals`.
    #[inline(always)]
    pub fn counting(block: ThreadBlock<'a>, from: Time, totals: &mut Totals) -> Self {
        let mut time = block.start.nanos();
        // What a row holds cannot be predicted, so its values index into arrays of sums instead of choosing branches.
        let mut off_by_reason = [0; COMMON_REASONS];
        // The ready time after a wake-up, and after a preemption.
        let mut ready_by_cause = [0; 2];
        let mut running = 0;
        let mut switches = 0;
        let mut migrations = 0;
        let row = block.scan_rows(
            0,
            [OFF, READY, RUN, REASON, FLAGS],
            #[inline(always)]
            |[off, ready, run, reason, flags]| {
                if !skip_row(&mut time, off + ready + run, from.nanos()) {
                    return false;
                }
                match off_by_reason.get_mut(reason as usize) {
                    Some(sum) => *sum += off,
                    None => totals.count(off_state(reason as u32), off),
                }
                let is_preempted = flags as u8 & READINESS_MASK == PREEMPTED;
                ready_by_cause[usize::from(is_preempted)] += ready;
                running += run;
                switches += u64::from(flags as u8 & HAS_RUN != 0);
                migrations += u64::from(flags as u8 & MIGRATED != 0);
                true
            },
        );
        for (reason, nanos) in (0..).zip(off_by_reason).filter(|&(_, nanos)| nanos > 0) {
            totals.count(off_state(reason), nanos);
        }
        let [woken, preempted] = ready_by_cause;
        totals.preempted += preempted;
        totals.wake_latency += woken;
        totals.running += running;
        totals.switches += switches;
        totals.migrations += migrations;
        BlockIntervals { block, row, next_column: OFF, time: Time::from_nanos(time) }
    }

    /// The state of the current part of the current row, which lasts `nanos`. Returns `None` if the row lacks that
    /// part.
    #[inline(always)]
    fn state(&self, nanos: u64) -> Option<State> {
        let get = |column: usize| self.block.get(column, self.row);
        match self.next_column {
            OFF => (nanos > 0).then(|| off_state(get(REASON) as u32)),
            READY => {
                let flags = get(FLAGS) as u8;
                let cause = match flags & READINESS_MASK {
                    NEVER_READY => return None,
                    PREEMPTED => ReadyCause::Preempted,
                    woken => ReadyCause::Woken(Wake {
                        time: self.time.shifted(-(get(WAKE_LEAD) as i64)),
                        waker: Waker::from_parts(woken - WOKEN, get(WAKER) as u32),
                    }),
                };
                Some(State::Ready { cause, settled: flags & UNSETTLED == 0 })
            }
            _ => {
                let flags = get(FLAGS) as u8;
                if flags & HAS_RUN == 0 {
                    return None;
                }
                let biased = get(PRIORITY) as i16 ^ DEFAULT_PRIORITY;
                Some(State::Running {
                    cpu: get(CPU).checked_sub(1).map(|cpu| cpu as u32),
                    priority: (biased != 0).then_some(biased.wrapping_sub(PRIORITY_BIAS)),
                    migrated: flags & MIGRATED != 0,
                })
            }
        }
    }
}

impl Iterator for BlockIntervals<'_> {
    type Item = Interval;

    #[inline(always)]
    fn next(&mut self) -> Option<Interval> {
        while self.row < self.block.rows {
            let nanos = self.block.get(self.next_column, self.row);
            let interval = self
                .state(nanos)
                .map(|state| Interval { span: Span { from: self.time, to: self.time + nanos }, state });
            self.time = self.time + nanos;
            if self.next_column == RUN {
                self.row += 1;
                self.next_column = OFF;
            } else {
                self.next_column += 1;
            }
            if interval.is_some() {
                return interval;
            }
        }
        None
    }
}
