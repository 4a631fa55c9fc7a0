//! How long a thread spent in each state. This reads only the rows' lengths and wait reasons, so it is quicker than
//! full totals.
//!
//! A thread's intervals are stored in *blocks* of *rows*. A row has three lengths, in time order: `off` (a wait, or
//! unknown time if its `reason` is 0), `ready` and `run`.

use runlane_trace::event::Time;

use super::thread_row::{OFF, READY, REASON, RUN, ThreadBlock};

/// The nanoseconds that a thread spent in each state within a range, such as one column of the screen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Shares {
    pub running: u64,
    pub ready: u64,
    pub waiting: u64,
    pub unknown: u64,
}

/// The nanoseconds in each state from a thread's birth up to the time `until`. Whatever is left over is waiting.
#[derive(Clone, Copy)]
pub(super) struct StateSums {
    until: u64,
    running: u64,
    ready: u64,
    unknown: u64,
}

impl StateSums {
    #[inline]
    pub fn since(self, earlier: StateSums) -> Shares {
        let running = self.running - earlier.running;
        let ready = self.ready - earlier.ready;
        let unknown = self.unknown - earlier.unknown;
        Shares { running, ready, unknown, waiting: self.until - earlier.until - running - ready - unknown }
    }
}

/// Walks forwards through one block, and gives the sums up to each time that it is asked for.
pub(super) struct SumWalk<'a> {
    block: ThreadBlock<'a>,
    /// The first row that has not been passed.
    row: usize,
    /// The sums up to the start of `row`.
    passed: StateSums,
}

impl<'a> SumWalk<'a> {
    #[inline(always)]
    pub fn new(block: ThreadBlock<'a>) -> Self {
        let [running, ready, unknown] = block.totals;
        SumWalk { passed: StateSums { until: block.start.nanos(), running, ready, unknown }, block, row: 0 }
    }

    /// `time` must lie in the block, and be no earlier than in the previous call.
    #[inline(always)]
    pub fn sums_until(&mut self, time: Time) -> StateSums {
        let mut passed = self.passed;
        // The running, ready and unknown time between the start of the row that holds `time`, and `time`.
        let mut within_row = [0; 3];
        self.row = self.block.scan_rows(
            self.row,
            [OFF, READY, RUN, REASON],
            #[inline(always)]
            |[off, ready, run, reason]| {
                let is_unknown = u64::from(reason == 0);
                let elapsed = time.nanos() - passed.until;
                if elapsed < off + ready + run {
                    within_row = [
                        elapsed.saturating_sub(off + ready),
                        elapsed.saturating_sub(off).min(ready),
                        elapsed.min(off) * is_unknown,
                    ];
                    return false;
                }
                passed.running += run;
                passed.ready += ready;
                passed.unknown += off * is_unknown;
                passed.until += off + ready + run;
                true
            },
        );
        self.passed = passed;
        let [running, ready, unknown] = within_row;
        StateSums {
            until: time.nanos(),
            running: passed.running + running,
            ready: passed.ready + ready,
            unknown: passed.unknown + unknown,
        }
    }
}
