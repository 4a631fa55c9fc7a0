//! Turns the kernel's totals for a thread into a sequence of states that has the same totals.
//!
//! The time between two looks is a *window*. The totals say how much of it the thread ran and was ready, but not when,
//! so the order within a window is made up. The kernel adds to its totals late: running at each timer tick, and ready
//! time only once the thread gets a CPU. What one window is given too much or too little is made good in the next ones.

use super::MILLISECOND;

/// The kernel's total of running lags by up to one timer tick, which is mostly no longer than this.
const TICK_NANOS: i64 = 4 * MILLISECOND as i64;
/// A long window in which the thread blocked many times is divided into rounds of about this length, so that it does
/// not look like one long wait.
const ROUND_NANOS: u64 = 5 * MILLISECOND;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Running,
    Ready,
    Waiting,
}

/// What one look at a thread read. The totals are since the thread's birth.
#[derive(Clone, Copy, Debug, Default)]
pub struct Reading {
    pub time: u64,
    pub running: u64,
    pub ready: u64,
    /// How often the thread has got a CPU.
    pub runs: u64,
    pub is_blocked: bool,
}

pub struct StateEstimator {
    last: Reading,
    /// The kernel's totals, less what the states so far add up to.
    owed_running: i64,
    owed_ready: i64,
}

impl StateEstimator {
    pub fn new(first: Reading) -> StateEstimator {
        StateEstimator { last: first, owed_running: 0, owed_ready: 0 }
    }

    pub fn last(&self) -> Reading {
        self.last
    }

    /// Lets the next window start no earlier than `time`. The thread's state until then stays what it was.
    pub fn skip_to(&mut self, time: u64) {
        self.last.time = self.last.time.max(time);
    }

    /// Visits the start and the state of each part of the window up to `next`. `may_have_blocked` counts only if the
    /// thread was runnable at both of its ends.
    pub fn advance(&mut self, next: Reading, may_have_blocked: bool, mut visit: impl FnMut(u64, Phase)) {
        let last = std::mem::replace(&mut self.last, next);
        let length = next.time.saturating_sub(last.time) as i64;
        let new_runs = next.runs.saturating_sub(last.runs);
        self.owed_running += next.running.saturating_sub(last.running) as i64;
        self.owed_ready += next.ready.saturating_sub(last.ready) as i64;
        if last.is_blocked && next.is_blocked && new_runs == 0 {
            return;
        }
        let has_blocked = last.is_blocked || next.is_blocked || may_have_blocked;
        // A look saw the thread blocked at that end of the window, so a wait must lie there.
        let room = length - length / 64 * i64::from(has_blocked);
        let mut running = self.owed_running.clamp(0, room);
        let mut ready = self.owed_ready.clamp(0, room - running);
        if !has_blocked {
            // The kernel has yet to count the rest.
            let rest = length - running - ready;
            let ahead = rest.min((TICK_NANOS + self.owed_running - running).max(0));
            running += ahead;
            ready += rest - ahead;
        }
        self.owed_running -= running;
        self.owed_ready -= ready;

        let is_runnable_at_both_ends = !last.is_blocked && !next.is_blocked;
        let min_rounds = if has_blocked && is_runnable_at_both_ends { 2 } else { 1 };
        let rounds = new_runs.min(length as u64 / ROUND_NANOS).max(min_rounds);
        let wait_count = rounds - 1 + u64::from(last.is_blocked) + u64::from(next.is_blocked);
        let each_wait = (length - running - ready) as u64 / wait_count.max(1);
        let mut time = last.time;
        let mut add = |phase: Phase, nanos: u64| {
            visit(time, phase);
            time += nanos;
        };
        for round in 0..rounds {
            if has_blocked && (round > 0 || last.is_blocked) {
                add(Phase::Waiting, each_wait);
            }
            if ready > 0 {
                add(Phase::Ready, ready as u64 / rounds);
            }
            // A thread that has blocked again must have run, however briefly.
            if running > 0 || has_blocked {
                add(Phase::Running, running as u64 / rounds);
            }
        }
        if next.is_blocked {
            add(Phase::Waiting, each_wait);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A thread's true state in each microsecond, for a second.
    fn history(random: &mut fastrand::Rng) -> Vec<Phase> {
        let longest = [(); 3].map(|()| *random.choice(&[30, 1000, 50_000]).unwrap());
        let mut phases = Vec::new();
        while phases.len() < 1_000_000 {
            phases.extend(vec![Phase::Ready; random.usize(..longest[0])]);
            phases.extend(vec![Phase::Running; random.usize(1..longest[1])]);
            if random.bool() {
                phases.extend(vec![Phase::Waiting; random.usize(1..longest[2])]);
            } else {
                phases.push(Phase::Ready);
            }
        }
        phases.extend([Phase::Running]);
        phases.extend(vec![Phase::Waiting; 10_000]);
        phases
    }

    #[test]
    fn the_totals_are_those_of_a_kernel_that_counts_late() {
        for seed in 0..30 {
            let mut random = fastrand::Rng::with_seed(seed);
            let phases = history(&mut random);
            let mut estimator = StateEstimator::new(Reading::default());
            let mut changes = Vec::new();
            let (mut exact, mut counted) = (Reading::default(), Reading::default());
            let (mut next_look, mut has_blocked) = (0, false);
            for (micros, pair) in (1..).zip(phases.windows(2)) {
                match pair[0] {
                    Phase::Running => exact.running += 1000,
                    Phase::Ready => exact.ready += 1000,
                    Phase::Waiting => has_blocked = true,
                }
                if pair[0] != Phase::Running && pair[1] == Phase::Running {
                    counted.runs += 1;
                    counted.ready = exact.ready;
                }
                if pair[0] != pair[1] || micros % 4000 == 0 {
                    counted.running = exact.running;
                }
                if micros >= next_look || micros as usize == phases.len() - 1 {
                    let reading =
                        Reading { time: micros * 1000, is_blocked: pair[1] == Phase::Waiting, ..counted };
                    estimator.advance(reading, has_blocked, |time, phase| changes.push((time, phase)));
                    (next_look, has_blocked) = (micros + random.u64(2000..6000), false);
                }
            }
            assert!(changes.is_sorted_by_key(|&(time, _)| time), "seed {seed}");
            for (phase, expected) in [(Phase::Running, exact.running), (Phase::Ready, exact.ready)] {
                let parts = changes.windows(2).filter(|pair| pair[0].1 == phase);
                let total: u64 = parts.map(|pair| pair[1].0 - pair[0].0).sum();
                assert!(
                    total.abs_diff(expected) < 30 * MILLISECOND,
                    "seed {seed}, {phase:?}: {total} for {expected}"
                );
            }
        }
    }
}
