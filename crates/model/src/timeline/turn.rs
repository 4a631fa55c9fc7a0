//! One row of a thread's lane: a wait, the ready interval after it, and the run after that. Any may be absent.

use runlane_trace::event::{Cause, Interval, Span, State, Time, WaitReason, Wake, Waker};
use serde::{Deserialize, Serialize};

use super::totals::Totals;
use crate::store::packed::{Block, PackedRow, pass};

pub const OFF: usize = 0;
pub const READY: usize = 1;
pub const RUN: usize = 2;
pub const REASON: usize = 3;
const FLAGS: usize = 4;
const CPU: usize = 5;
const PRIORITY: usize = 6;
const WAKER: usize = 7;
const LEAD: usize = 8;
pub const COLUMNS: usize = 9;

/// The low bits of the flags say how the ready interval began.
const READINESS: u8 = 0xF;
const NEVER_READY: u8 = 0;
const PREEMPTED: u8 = 1;
/// Plus the waker's tag.
const WOKEN: u8 = 2;
const MIGRATED: u8 = 1 << 4;
const HAS_RUN: u8 = 1 << 5;
const UNSETTLED: u8 = 1 << 6;
/// Codes below this are unknown time and Linux's states.
const USUAL_REASONS: usize = 8;
/// Makes every real priority positive, and leaves 0 for none.
const PRIORITY_BIAS: i16 = 129;
/// Linux's default, biased. Priorities are stored as the bits that differ from it, so most blocks need none.
const USUAL_PRIORITY: i16 = 120 + PRIORITY_BIAS;

/// For each column of a narrow row: its word, its first bit there, and its width.
///
/// That holds a wait of 18 minutes, a ready interval or a run of 4 s, and a lead of 16 ms.
const NARROW: [(usize, u32, u32); COLUMNS] = [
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

/// How far a row has come.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd, Serialize, Deserialize)]
pub enum Filled {
    #[default]
    Unknown,
    Waiting,
    Ready,
    Running,
}

/// Fields are coded so that the usual values are small.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Turn {
    /// Waiting, or unknown if there is no reason.
    off: u64,
    ready: u64,
    run: u64,
    /// How long before the ready interval its wake-up came.
    lead: u64,
    reason: u32,
    waker: u32,
    /// 0 if it is unknown, or else the CPU plus 1.
    cpu: u16,
    priority: u16,
    flags: u8,
    pub filled: Filled,
}

const _: () = assert!(size_of::<Option<Turn>>() == 48);

impl PackedRow<COLUMNS> for Turn {
    type Narrow = [u64; 3];

    #[inline]
    fn columns(&self) -> [u64; COLUMNS] {
        let &Turn { off, ready, run, lead, reason, waker, cpu, priority, flags, .. } = self;
        [off, ready, run, reason.into(), flags.into(), cpu.into(), priority.into(), waker.into(), lead]
    }

    #[inline(always)]
    fn narrow(&self) -> Option<[u64; 3]> {
        let values = self.columns();
        let mut words = [0; 3];
        let mut excess = 0;
        for column in 0..COLUMNS {
            let (word, first, width) = NARROW[column];
            excess |= values[column] >> width;
            words[word] |= values[column] << first;
        }
        (excess == 0).then_some(words)
    }

    #[inline]
    fn column_of(words: &[u64; 3], column: usize) -> u64 {
        let (word, first, width) = NARROW[column];
        words[word] >> first & ((1 << width) - 1)
    }
}

#[inline]
fn off_state(reason: u32) -> State {
    WaitReason::from_code(reason).map_or(State::Unknown, State::Waiting)
}

impl Turn {
    #[inline(always)]
    pub fn add(&mut self, Interval { span, state }: Interval) {
        match state {
            State::Unknown => self.off += span.nanos(),
            State::Waiting(reason) => {
                self.off = span.nanos();
                self.reason = reason.code();
                self.filled = Filled::Waiting;
            }
            State::Ready { cause, settled } => {
                let readiness = match cause {
                    Cause::Preempted => PREEMPTED,
                    Cause::Woken(wake) => {
                        let (tag, waker) = wake.waker.to_parts();
                        self.waker = waker;
                        self.lead = span.from - wake.time;
                        WOKEN + tag
                    }
                };
                self.ready = span.nanos();
                self.filled = Filled::Ready;
                self.flags = readiness | if settled { 0 } else { UNSETTLED };
            }
            State::Running { cpu, priority, migrated } => {
                self.run = span.nanos();
                self.filled = Filled::Running;
                self.cpu = cpu.map_or(0, |cpu| cpu as u16 + 1);
                self.priority = (priority.map_or(0, |priority| priority.wrapping_add(PRIORITY_BIAS))
                    ^ USUAL_PRIORITY) as u16;
                self.flags |= HAS_RUN | if migrated { MIGRATED } else { 0 };
            }
        }
    }
}

pub type ThreadBlock<'a> = Block<'a, Turn, COLUMNS, 3>;

/// The intervals of one block, in order.
pub struct BlockIntervals<'a> {
    block: ThreadBlock<'a>,
    row: usize,
    /// The column of the next interval's length.
    part: usize,
    time: Time,
}

impl<'a> BlockIntervals<'a> {
    /// Leaves out whole rows that end before `from`.
    #[inline]
    pub fn new(block: ThreadBlock<'a>, from: Time) -> Self {
        let mut time = block.start.nanos();
        let row = block.take_rows(
            0,
            [OFF, READY, RUN],
            #[inline(always)]
            |[off, ready, run]| pass(&mut time, off + ready + run, from.nanos()),
        );
        BlockIntervals { block, row, part: OFF, time: Time::from_nanos(time) }
    }

    /// The same, and adds the rows that it leaves out to `totals`.
    #[inline(always)]
    pub fn counting(block: ThreadBlock<'a>, from: Time, totals: &mut Totals) -> Self {
        let mut time = block.start.nanos();
        // What a row holds cannot be predicted, so it picks a sum and not a branch.
        let mut off_by_reason = [0; USUAL_REASONS];
        let mut ready_by_cause = [0; 2];
        let mut running = 0;
        let mut switches = 0;
        let mut migrations = 0;
        let row = block.take_rows(
            0,
            [OFF, READY, RUN, REASON, FLAGS],
            #[inline(always)]
            |[off, ready, run, reason, flags]| {
                if !pass(&mut time, off + ready + run, from.nanos()) {
                    return false;
                }
                match off_by_reason.get_mut(reason as usize) {
                    Some(sum) => *sum += off,
                    None => totals.count(off_state(reason as u32), off),
                }
                ready_by_cause[usize::from(flags as u8 & READINESS == PREEMPTED)] += ready;
                running += run;
                switches += flags >> HAS_RUN.ilog2() & 1;
                migrations += flags >> MIGRATED.ilog2() & 1;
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
        BlockIntervals { block, row, part: OFF, time: Time::from_nanos(time) }
    }

    #[inline(always)]
    fn state(&self, nanos: u64) -> Option<State> {
        let get = |column: usize| self.block.get(column, self.row);
        match self.part {
            OFF => (nanos > 0).then(|| off_state(get(REASON) as u32)),
            READY => {
                let flags = get(FLAGS) as u8;
                let cause = match flags & READINESS {
                    NEVER_READY => return None,
                    PREEMPTED => Cause::Preempted,
                    woken => Cause::Woken(Wake {
                        time: self.time.shifted(-(get(LEAD) as i64)),
                        waker: Waker::from_parts(woken - WOKEN, get(WAKER) as u32),
                    }),
                };
                Some(State::Ready { cause, settled: flags & UNSETTLED == 0 })
            }
            _ => (get(FLAGS) as u8 & HAS_RUN != 0).then(|| State::Running {
                cpu: get(CPU).checked_sub(1).map(|cpu| cpu as u32),
                priority: Some(get(PRIORITY) as i16 ^ USUAL_PRIORITY)
                    .filter(|&code| code != 0)
                    .map(|code| code.wrapping_sub(PRIORITY_BIAS)),
                migrated: get(FLAGS) as u8 & MIGRATED != 0,
            }),
        }
    }
}

impl Iterator for BlockIntervals<'_> {
    type Item = Interval;

    #[inline(always)]
    fn next(&mut self) -> Option<Interval> {
        while self.row < self.block.rows {
            let nanos = self.block.get(self.part, self.row);
            let interval = self
                .state(nanos)
                .map(|state| Interval { span: Span { from: self.time, to: self.time + nanos }, state });
            self.time = self.time + nanos;
            if self.part == RUN {
                self.row += 1;
                self.part = OFF;
            } else {
                self.part += 1;
            }
            if interval.is_some() {
                return interval;
            }
        }
        None
    }
}
