//! One row of a thread's lane: a wait, the ready stretch after it, and the run after that. Any may be absent.

use super::packed::{Block, Row};
use super::totals::Totals;
use crate::event::{Cause, Segment, Span, State, Time, WaitReason, Wake, Waker};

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

const WAKER_TAG: u8 = 7;
const PREEMPTED: u8 = 7;
const HAS_READY: u8 = 1 << 3;
const MIGRATED: u8 = 1 << 4;
const UNSETTLED: u8 = 1 << 5;
/// Makes every real priority positive, and leaves 0 for none.
const PRIORITY_BIAS: i16 = 129;

/// Fields are coded so that the usual values are small.
#[derive(Clone, Copy, Default)]
pub struct ThreadRow {
    /// Waiting, or unknown if there is no reason.
    pub off: u64,
    pub ready: u64,
    run: u64,
    /// How long before the ready stretch its wake-up came.
    lead: u64,
    pub reason: u32,
    waker: u32,
    /// 0 for no run, 1 for a run on an unknown CPU, or else the CPU plus 2.
    cpu: u16,
    priority: u16,
    flags: u8,
}

const _: () = assert!(size_of::<ThreadRow>() == 48);

impl Row<COLUMNS> for ThreadRow {
    #[inline(always)]
    fn columns(&self) -> [u64; COLUMNS] {
        let &ThreadRow { off, ready, run, lead, reason, waker, cpu, priority, flags } = self;
        [off, ready, run, reason.into(), flags.into(), cpu.into(), priority.into(), waker.into(), lead]
    }
}

#[inline(always)]
fn off_state(reason: u32) -> State {
    WaitReason::from_code(reason).map_or(State::Unknown, State::Waiting)
}

impl ThreadRow {
    #[inline(always)]
    pub fn count(&self, totals: &mut Totals) {
        totals.count(off_state(self.reason), self.off);
        self.count_ready_and_run(totals);
    }

    #[inline(always)]
    fn count_ready_and_run(&self, totals: &mut Totals) {
        let preempted = self.ready * u64::from(self.flags & WAKER_TAG == PREEMPTED);
        totals.preempted += preempted;
        totals.wake_latency += self.ready - preempted;
        totals.running += self.run;
        totals.switches += u64::from(self.cpu != 0);
        totals.migrations += u64::from(self.flags & MIGRATED != 0);
    }

    /// `flags` is a copy of the row's own, since reading a row that is not in the cache would stall.
    #[inline(always)]
    pub fn add(&mut self, Segment { span, state }: Segment, flags: &mut u8) {
        match state {
            State::Unknown => self.off += span.nanos(),
            State::Waiting(reason) => (self.off, self.reason) = (span.nanos(), reason.code()),
            State::Ready { cause, settled } => {
                let tag;
                ((tag, self.waker), self.lead) = match cause {
                    Cause::Preempted => ((PREEMPTED, 0), 0),
                    Cause::Woken(wake) => (wake.waker.to_parts(), span.from - wake.time),
                };
                self.ready = span.nanos();
                *flags |= tag | HAS_READY | if settled { 0 } else { UNSETTLED };
            }
            State::Running { cpu, priority, migrated } => {
                self.run = span.nanos();
                self.cpu = cpu.map_or(1, |cpu| cpu as u16 + 2);
                self.priority = priority.map_or(0, |priority| priority.wrapping_add(PRIORITY_BIAS) as u16);
                *flags |= if migrated { MIGRATED } else { 0 };
            }
        }
        self.flags = *flags;
    }
}

pub type ThreadBlock<'a> = Block<'a, ThreadRow, COLUMNS, 3>;

/// The stretches of one block, in order.
pub struct BlockSegments<'a> {
    block: ThreadBlock<'a>,
    row: usize,
    /// The column of the next stretch's length.
    part: usize,
    time: Time,
}

impl<'a> BlockSegments<'a> {
    /// Leaves out whole rows that end before `from`.
    #[inline]
    pub fn new(block: ThreadBlock<'a>, from: Time) -> Self {
        let (mut row, mut time) = (0, block.start);
        while row < block.rows && time < from {
            let end = time + (block.get(OFF, row) + block.get(READY, row) + block.get(RUN, row));
            if end >= from {
                break;
            }
            (row, time) = (row + 1, end);
        }
        BlockSegments { block, row, part: OFF, time }
    }

    /// The same, and adds the rows that it leaves out to `totals`. It goes by columns, to branch less.
    pub fn counting(block: ThreadBlock<'a>, from: Time, totals: &mut Totals) -> Self {
        let (off, ready, run) = (block.column(OFF), block.column(READY), block.column(RUN));
        let (mut rows, mut time) = (0, block.start);
        while rows < block.rows {
            let end = time + (off[rows] + ready[rows] + run[rows]);
            if end >= from {
                break;
            }
            let row = ThreadRow {
                ready: ready[rows],
                run: run[rows],
                flags: block.get(FLAGS, rows) as u8,
                cpu: block.get(CPU, rows) as u16,
                ..ThreadRow::default()
            };
            row.count_ready_and_run(totals);
            (rows, time) = (rows + 1, end);
        }
        let reasons = block.column(REASON);
        let mut uncounted = (1_u64 << rows) - 1;
        while uncounted != 0 {
            let (reason, mut nanos) = (reasons[uncounted.trailing_zeros() as usize], 0);
            for row in 0..rows {
                let is_same = u64::from(reasons[row] == reason);
                (nanos, uncounted) = (nanos + off[row] * is_same, uncounted & !(is_same << row));
            }
            totals.count(off_state(reason as u32), nanos);
        }
        BlockSegments { block, row: rows, part: OFF, time }
    }

    #[inline(always)]
    fn state(&self, nanos: u64) -> Option<State> {
        let get = |column: usize| self.block.get(column, self.row);
        match self.part {
            OFF => (nanos > 0).then(|| off_state(get(REASON) as u32)),
            READY => {
                let flags = Some(get(FLAGS) as u8).filter(|flags| flags & HAS_READY != 0)?;
                let cause = match flags & WAKER_TAG {
                    PREEMPTED => Cause::Preempted,
                    tag => Cause::Woken(Wake {
                        time: self.time.shifted(-(get(LEAD) as i64)),
                        waker: Waker::from_parts(tag, get(WAKER) as u32),
                    }),
                };
                Some(State::Ready { cause, settled: flags & UNSETTLED == 0 })
            }
            _ => Some(State::Running {
                cpu: get(CPU).checked_sub(1)?.checked_sub(1).map(|cpu| cpu as u32),
                priority: Some(get(PRIORITY) as i16)
                    .filter(|&code| code != 0)
                    .map(|code| code.wrapping_sub(PRIORITY_BIAS)),
                migrated: get(FLAGS) as u8 & MIGRATED != 0,
            }),
        }
    }
}

impl Iterator for BlockSegments<'_> {
    type Item = Segment;

    #[inline]
    fn next(&mut self) -> Option<Segment> {
        while self.row < self.block.rows {
            let nanos = self.block.get(self.part, self.row);
            let segment = self
                .state(nanos)
                .map(|state| Segment { span: Span { from: self.time, to: self.time + nanos }, state });
            self.time = self.time + nanos;
            (self.row, self.part) =
                if self.part == RUN { (self.row + 1, OFF) } else { (self.row, self.part + 1) };
            if segment.is_some() {
                return segment;
            }
        }
        None
    }
}
