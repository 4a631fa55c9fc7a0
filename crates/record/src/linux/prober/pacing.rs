//! Chooses when the prober takes its next sweep: at a random moment, and within its share of a CPU.

use std::time::Duration;

use procfs::process::Schedstat;
use rustix::time::ClockId;

use super::files::KeptFile;
use super::{MAX_STILL_NANOS, MILLISECOND};
use crate::linux::records::Task;
use crate::linux::{Latch, machine};

/// The mean time between sweeps while any thread moves. Each is moved by chance, so that it cannot fall into step
/// with a program's own timer.
pub const BUSY_INTERVAL_NANOS: u64 = 4 * MILLISECOND;
const MIN_QUIET_INTERVAL_NANOS: u64 = 10 * MILLISECOND;
const MAX_QUIET_INTERVAL_NANOS: u64 = 40 * MILLISECOND;
/// Even a sweep that finds nothing costs about a microsecond for each thread.
const QUIET_NANOS_PER_THREAD: u64 = 125_000;
/// The prober takes at most one part in this many of a CPU.
const CPU_SHARE_DIVISOR: u64 = 25;
/// The same while it also reads languages' runtimes, whose frames take many more reads.
const RUNTIMES_SHARE_DIVISOR: u64 = 10;
/// The CPU time that it may use at once beyond that share, as for its first look at many threads.
const BURST_NANOS: u64 = 40 * MILLISECOND;
/// A wake-up that waited longer than this for a CPU got it from a thread that stopped.
const MAX_QUEUED_NANOS: u64 = 50_000;
/// How often a sweep is put off for that. On a busy machine every wake-up waits.
const MAX_POSTPONEMENTS: usize = 2;

pub fn mean_interval(has_moved: bool, thread_count: usize) -> u64 {
    if has_moved {
        return BUSY_INTERVAL_NANOS;
    }
    (thread_count as u64 * QUIET_NANOS_PER_THREAD).clamp(MIN_QUIET_INTERVAL_NANOS, MAX_QUIET_INTERVAL_NANOS)
}

pub struct Pacer {
    random: fastrand::Rng,
    own_totals: Option<KeptFile>,
    used_nanos: u64,
    /// The time at which the CPU time that was used so far would be within the allowed share.
    paid_until: u64,
}

impl Pacer {
    /// The pacer belongs to the calling thread.
    pub fn new() -> Pacer {
        let tid = rustix::thread::gettid().as_raw_pid() as u32;
        Pacer {
            random: fastrand::Rng::new(),
            own_totals: KeptFile::open(Task { pid: std::process::id(), tid }, "schedstat"),
            used_nanos: machine::nanos(ClockId::ThreadCPUTime),
            paid_until: 0,
        }
    }

    fn queued_nanos(&self) -> u64 {
        self.own_totals.as_ref().and_then(KeptFile::parse::<Schedstat>).map_or(0, |totals| totals.run_delay)
    }

    /// Waits until the next sweep is due, in about `mean` nanoseconds. Returns true, at once, if `is_ending` is set.
    pub fn rest(&mut self, mean: u64, has_runtimes: bool, is_ending: &Latch) -> bool {
        let now = machine::now();
        let cost = machine::nanos(ClockId::ThreadCPUTime) - self.used_nanos;
        self.used_nanos += cost;
        let unpaid_since = self.paid_until.max(now.saturating_sub(BURST_NANOS * CPU_SHARE_DIVISOR));
        self.paid_until =
            unpaid_since + cost * if has_runtimes { RUNTIMES_SHARE_DIVISOR } else { CPU_SHARE_DIVISOR };
        let mut rest = self.random.u64(mean / 2..mean * 3 / 2).max(self.paid_until.saturating_sub(now));
        // A sweep that began whenever a thread gave up the CPU would too often find that thread's first wait.
        for _ in 0..=MAX_POSTPONEMENTS {
            let queued_before = self.queued_nanos();
            if is_ending.wait(Duration::from_nanos(rest.min(MAX_STILL_NANOS))) {
                return true;
            }
            let queued = self.queued_nanos().saturating_sub(queued_before);
            // After a longer wait, the scheduler's tick has mostly made room, and more delay would leave a gap.
            if !(MAX_QUEUED_NANOS..MILLISECOND).contains(&queued) {
                break;
            }
            rest = self.random.u64(..BUSY_INTERVAL_NANOS / 2);
        }
        false
    }
}

/// When the next of some costly readings is due. They keep a minimum interval, and a bounded share of a CPU.
pub struct ReadingSchedule {
    interval_nanos: u64,
    /// After a reading there is none for this many times as long as it took.
    rest_factor: u64,
    /// `None` before the first reading.
    next: Option<u64>,
    used_before: u64,
}

impl ReadingSchedule {
    pub fn new(interval_nanos: u64, rest_factor: u64) -> ReadingSchedule {
        ReadingSchedule { interval_nanos, rest_factor, next: None, used_before: 0 }
    }

    pub fn is_due(&self) -> bool {
        self.next.is_none_or(|next| machine::now() >= next)
    }

    pub fn begin(&mut self) {
        self.used_before = machine::nanos(ClockId::ThreadCPUTime);
    }

    pub fn end(&mut self) {
        // The first reading finds everything new, and says little of what the next will cost.
        let is_first = self.next.is_none();
        let cost = if is_first { 0 } else { machine::nanos(ClockId::ThreadCPUTime) - self.used_before };
        self.next = Some(machine::now() + self.interval_nanos.max(cost * self.rest_factor));
    }
}
