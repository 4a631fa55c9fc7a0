//! How a thread spent a range, by state alone. Its rows' lengths give that, without their other columns.

use runlane_trace::event::Time;

use super::turn::{OFF, READY, REASON, RUN, ThreadBlock};

/// Of one column of the screen, say.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Shares {
    pub running: u64,
    pub ready: u64,
    pub waiting: u64,
    pub unknown: u64,
}

/// From a thread's birth up to a time.
#[derive(Clone, Copy)]
pub(super) struct Sums {
    until: u64,
    running: u64,
    ready: u64,
    unknown: u64,
}

impl Sums {
    #[inline]
    pub fn since(self, earlier: Sums) -> Shares {
        let running = self.running - earlier.running;
        let ready = self.ready - earlier.ready;
        let unknown = self.unknown - earlier.unknown;
        Shares { running, ready, unknown, waiting: self.until - earlier.until - running - ready - unknown }
    }
}

/// Goes forwards through one block.
pub(super) struct SumWalk<'a> {
    block: ThreadBlock<'a>,
    row: usize,
    /// Of the rows before that.
    passed: Sums,
}

impl<'a> SumWalk<'a> {
    #[inline(always)]
    pub fn new(block: ThreadBlock<'a>) -> Self {
        let [running, ready, unknown] = block.totals;
        SumWalk { passed: Sums { until: block.start.nanos(), running, ready, unknown }, block, row: 0 }
    }

    /// `time` lies in the block, and is no earlier than the last.
    #[inline(always)]
    pub fn sums_until(&mut self, time: Time) -> Sums {
        let mut passed = self.passed;
        let mut within_row = [0; 3];
        self.row = self.block.take_rows(
            self.row,
            [OFF, READY, RUN, REASON],
            #[inline(always)]
            |[off, waited, ran, reason]| {
                let is_unknown = u64::from(reason == 0);
                let elapsed = time.nanos() - passed.until;
                if elapsed < off + waited + ran {
                    within_row = [
                        elapsed.saturating_sub(off + waited),
                        elapsed.saturating_sub(off).min(waited),
                        elapsed.min(off) * is_unknown,
                    ];
                    return false;
                }
                passed.running += ran;
                passed.ready += waited;
                passed.unknown += off * is_unknown;
                passed.until += off + waited + ran;
                true
            },
        );
        self.passed = passed;
        let [running, ready, unknown] = within_row;
        Sums {
            until: time.nanos(),
            running: passed.running + running,
            ready: passed.ready + ready,
            unknown: passed.unknown + unknown,
        }
    }
}
