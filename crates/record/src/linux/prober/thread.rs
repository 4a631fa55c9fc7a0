//! One watched thread, and a *look* at it.
//!
//! A wait that a look finds is written only at the next look, which shows whether it was *brief*. A wait that lasts is
//! described again at doubling ages, since its holder may change.

use procfs::process::{Io, Schedstat, Stat, Status};
use runlane_trace::event::{UsageCounts, WaitTarget};

use super::files::{self, KeptFile};
use super::process::Program;
use super::states::{Phase, Reading, StateEstimator};
use super::waits::{Effort, SeenWait, kernel_stack};
use super::{MILLISECOND, Sweep};
use crate::linux::machine;
use crate::linux::own_events;
use crate::linux::records::{self, Task};
use crate::linux::runtimes::ThreadState;

/// A thread is looked at in every sweep for this long after it last moved.
const LATELY_NANOS: u64 = 30 * MILLISECOND;
const USAGE_INTERVAL_NANOS: u64 = 100 * MILLISECOND;
/// The usage of a thread that ran for less than this since the last report is left for a later one.
const MIN_REPORTED_RUNNING_NANOS: u64 = 10 * MILLISECOND;
/// The unit of the times in `stat`.
pub const STAT_TICK_NANOS: u64 = 10 * MILLISECOND;
/// The age at which a lasting wait is first described again.
const FIRST_REVISIT_NANOS: u64 = 25 * MILLISECOND;
/// A lock passes from holder to holder while a thread waits for it, so that wait is described at least this often.
const MAX_LOCK_REVISIT_NANOS: u64 = 200 * MILLISECOND;
/// A wait of some microseconds is often over before it is described. The thread's next one then serves as well.
const MAX_TRIES: usize = 4;

/// How a thread came to be watched.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Arrival {
    /// It was there before the recording.
    Existing,
    /// It is the recorded command, which was started at this time.
    Launched(u64),
    /// The process `parent` started it, after `since`.
    Born { parent: u32, since: u64 },
}

/// The wait that a thread was in at the last look.
struct CurrentWait {
    seen: SeenWait,
    is_written: bool,
    first_seen_at: u64,
    revisit_at: u64,
}

pub struct WatchedThread {
    task: Task,
    arrival: Arrival,
    /// `None` on a kernel that keeps no such totals.
    schedstat: Option<KeptFile>,
    stat_file: KeptFile,
    /// As of the last look that found a change.
    stat: Stat,
    states: StateEstimator,
    /// The state of the last made-up switch.
    phase: Option<Phase>,
    /// How often the thread had blocked, if it has not been seen blocked since that was read.
    block_count: Option<u64>,
    moved_at: u64,
    wait: Option<CurrentWait>,
    /// The reading and the totals at the last report of usage.
    reported: (Reading, UsageCounts),
}

fn is_blocked(stat: &Stat) -> bool {
    stat.state != 'R'
}

fn is_dead(stat: &Stat) -> bool {
    matches!(stat.state, 'Z' | 'X' | 'x')
}

fn usage_of(task: Task, stat: &Stat) -> UsageCounts {
    let mut counts = UsageCounts {
        user_nanos: stat.utime * STAT_TICK_NANOS,
        kernel_nanos: stat.stime * STAT_TICK_NANOS,
        page_faults: stat.minflt + stat.majflt,
        ..UsageCounts::default()
    };
    if let Some(io) = files::parse::<Io>(task, "io") {
        counts.reads = io.syscr;
        counts.writes = io.syscw;
        counts.bytes = io.rchar.saturating_add(io.wchar);
    }
    counts
}

impl WatchedThread {
    /// `None` if the thread is gone already, or is hidden.
    pub fn new(task: Task, arrival: Arrival, sweep: &Sweep) -> Option<WatchedThread> {
        let stat_file = KeptFile::open(task, "stat")?;
        let stat: Stat = stat_file.parse()?;
        let now = machine::now();
        let mut thread = WatchedThread {
            task,
            arrival,
            schedstat: KeptFile::open(task, "schedstat"),
            stat_file,
            stat,
            states: StateEstimator::new(Reading::default()),
            phase: None,
            block_count: None,
            moved_at: 0,
            wait: None,
            reported: Default::default(),
        };
        let totals = thread.totals()?;
        let first = match arrival {
            Arrival::Existing if is_dead(&thread.stat) => return None,
            Arrival::Existing => {
                thread.reported.1 = usage_of(task, &thread.stat);
                totals
            }
            Arrival::Launched(time) => Reading { time, ..Reading::default() },
            Arrival::Born { since, .. } => {
                let latest = now.saturating_sub(totals.running + totals.ready);
                Reading {
                    time: latest.min(since.midpoint(now)).max(since).max(sweep.earliest),
                    ..Reading::default()
                }
            }
        };
        thread.states = StateEstimator::new(first);
        thread.reported.0 = first;
        Some(thread)
    }

    /// Adds the records of the thread's arrival.
    pub fn announce(&mut self, program: &mut Program, sweep: &mut Sweep) {
        if !sweep.replaces_perf {
            return;
        }
        let first = self.states.last();
        if let Arrival::Born { parent, .. } = self.arrival {
            sweep.out.extend(records::fork(self.task, Task::main_of(parent), first.time));
        }
        if self.is_main() {
            program.follow_exec(&self.stat, first.time, &mut sweep.out);
        } else if self.arrival != Arrival::Existing {
            sweep.out.extend(records::rename(self.task, first.time, self.stat.comm.as_bytes()));
        }
        // A reader takes the command to be running from its exec on, if no switch is as early.
        if matches!(self.arrival, Arrival::Launched(_)) {
            self.phase = Some(Phase::Running);
            self.states.skip_to(first.time + 1);
        } else if first.is_blocked {
            switch_to(self.task, &mut self.phase, first.time, Phase::Waiting, &mut sweep.out);
        }
    }

    pub fn tid(&self) -> u32 {
        self.task.tid
    }

    pub fn stat(&self) -> &Stat {
        &self.stat
    }

    pub fn moved_at(&self) -> u64 {
        self.moved_at
    }

    /// The kernel's total of the thread's ready time, as of the last look.
    pub fn ready_total(&self) -> u64 {
        self.states.last().ready
    }

    pub fn state(&self) -> ThreadState {
        let last = self.states.last();
        ThreadState { tid: self.task.tid, is_blocked: last.is_blocked, running_nanos: last.running }
    }

    fn is_main(&self) -> bool {
        self.task.tid == self.task.pid
    }

    pub fn has_moved_lately(&self, now: u64) -> bool {
        now < self.moved_at + LATELY_NANOS
    }

    /// Whether a look is needed even if the thread has not run since the last.
    pub fn needs_a_look(&self, now: u64) -> bool {
        self.has_moved_lately(now)
            || self.wait.as_ref().is_none_or(|wait| !wait.is_written || now >= wait.revisit_at)
    }

    pub fn is_due(&self, now: u64, still_nanos: u64) -> bool {
        now >= self.states.last().time + still_nanos
    }

    /// Notes that the thread had not run again by `time`.
    pub fn note_still(&mut self, time: u64) {
        self.states.skip_to(time);
    }

    pub fn complete_until(&self, replaces_perf: bool) -> u64 {
        let unwritten =
            self.wait.as_ref().filter(|wait| !wait.is_written).map_or(u64::MAX, |wait| wait.seen.time);
        // Records at this very time may still come.
        unwritten.min(if replaces_perf { self.states.last().time } else { u64::MAX }).saturating_sub(1)
    }

    /// The kernel's totals, with the state as of the last `stat`. `None` if the thread is gone.
    fn totals(&self) -> Option<Reading> {
        let time = machine::now();
        let is_blocked = is_blocked(&self.stat);
        if let Some(file) = &self.schedstat {
            let Schedstat { sum_exec_runtime: running, run_delay: ready, pcount: runs } = file.parse()?;
            // A thread that has had a CPU has run. Only a kernel that keeps no totals says otherwise.
            if running > 0 || self.stat.utime + self.stat.stime == 0 && !is_blocked {
                return Some(Reading { time, running, ready, runs, is_blocked });
            }
        }
        let stat: Stat = self.stat_file.parse()?;
        let runs =
            files::parse::<Status>(self.task, "status").and_then(|status| status.voluntary_ctxt_switches);
        let running = (stat.utime + stat.stime) * STAT_TICK_NANOS;
        Some(Reading { time, running, ready: 0, runs: runs.unwrap_or(running), is_blocked })
    }

    /// Takes one look, and returns whether the thread is still alive.
    pub fn look(&mut self, program: &mut Program, sweep: &mut Sweep) -> bool {
        self.states.skip_to(sweep.earliest);
        let last = self.states.last();
        let Some(mut reading) = self.totals() else {
            self.exit(last.time.midpoint(machine::now()), sweep);
            return false;
        };
        let has_stood_still = last.is_blocked && (reading.runs, reading.running) == (last.runs, last.running);
        if has_stood_still {
            self.states.skip_to(reading.time);
            self.follow_lasting_wait(reading, program, sweep);
            return true;
        }
        self.moved_at = reading.time;
        self.end_wait(sweep);
        let Some(stat) = self.stat_file.parse::<Stat>() else {
            self.exit(last.time.midpoint(reading.time), sweep);
            return false;
        };
        let is_renamed = stat.comm != self.stat.comm;
        self.stat = stat;
        reading.is_blocked = is_blocked(&self.stat);
        if sweep.replaces_perf {
            if self.is_main() {
                program.follow_exec(&self.stat, last.time, &mut sweep.out);
            }
            if is_renamed {
                sweep.out.extend(records::rename(self.task, last.time, self.stat.comm.as_bytes()));
            }
        }
        let last_change = self.follow_states(reading, sweep);
        if is_dead(&self.stat) {
            self.exit(last_change, sweep);
            return false;
        }
        self.report_usage(reading, sweep);
        if reading.is_blocked {
            self.begin_wait(reading, program, sweep);
        }
        if sweep.is_last {
            self.end_wait(sweep);
        }
        true
    }

    /// Adds the made-up switches up to `reading`, and returns when the thread's present state began.
    fn follow_states(&mut self, reading: Reading, sweep: &mut Sweep) -> u64 {
        if !sweep.replaces_perf {
            self.states = StateEstimator::new(reading);
            return reading.time;
        }
        let last = self.states.last();
        let mut may_have_blocked = false;
        if last.is_blocked || reading.is_blocked {
            self.block_count = None;
        } else if reading.runs != last.runs || self.block_count.is_none() {
            let count =
                files::parse::<Status>(self.task, "status").and_then(|status| status.voluntary_ctxt_switches);
            // Without an earlier count to compare with, only a new run suggests a wait.
            may_have_blocked = reading.runs != last.runs && count != self.block_count && count != Some(0);
            self.block_count = count;
        }
        let is_dead = is_dead(&self.stat);
        let mut changes = Vec::new();
        self.states.advance(reading, may_have_blocked, |time, phase| changes.push((time, phase)));
        let last_change = changes.last().map_or(reading.time, |&(time, _)| time);
        // What looks like a dead thread's last wait is the time after its exit.
        if is_dead {
            changes.pop();
        }
        for (time, phase) in changes {
            switch_to(self.task, &mut self.phase, time, phase, &mut sweep.out);
        }
        last_change
    }

    fn exit(&mut self, time: u64, sweep: &mut Sweep) {
        self.end_wait(sweep);
        if sweep.replaces_perf {
            switch_to(self.task, &mut self.phase, time, Phase::Running, &mut sweep.out);
            sweep.out.extend(records::exit(self.task, time));
        }
    }

    fn report_usage(&mut self, reading: Reading, sweep: &mut Sweep) {
        let (earlier, earlier_counts) = self.reported;
        let is_due = sweep.is_last || reading.time >= earlier.time + USAGE_INTERVAL_NANOS;
        if is_due && reading.running >= earlier.running + MIN_REPORTED_RUNNING_NANOS {
            let counts = usage_of(self.task, &self.stat);
            let nanos = reading.time - earlier.time;
            sweep.out.extend(own_events::usage(self.task, reading.time, nanos, counts.since(earlier_counts)));
            self.reported = (reading, counts);
        }
    }

    fn describe(&self, effort: Effort, program: &mut Program, sweep: &mut Sweep) -> Option<SeenWait> {
        let mut seen =
            sweep.describer.describe(self.task, &self.stat, effort, program.runtime.found.as_ref())?;
        if let (true, Some(stack)) = (sweep.replaces_perf, &seen.stack) {
            program.follow_mappings(&self.stat, stack.instruction, seen.time, sweep);
        }
        // The stack at the switch is missing if the wait began before the recording, and may be if switches came fast.
        let may_lack_its_stack = self.moved_at == 0 || self.stat.state == 'D';
        if let Some(stack) = &mut seen.stack
            && sweep.sees_kernel
            && effort == Effort::Thorough
            && may_lack_its_stack
        {
            let frames = &sweep.runtimes.frames;
            stack.kernel_frames =
                kernel_stack(self.task).iter().map(|name| frames.address_in_kernel(name)).collect();
        }
        Some(seen)
    }

    fn begin_wait(&mut self, reading: Reading, program: &mut Program, sweep: &mut Sweep) {
        let effort = if sweep.is_sparse { Effort::Thorough } else { Effort::Quick };
        let seen = (0..MAX_TRIES).find_map(|_| self.describe(effort, program, sweep));
        self.wait = seen.map(|seen| CurrentWait {
            seen,
            is_written: false,
            first_seen_at: reading.time,
            revisit_at: reading.time,
        });
    }

    /// Writes the last wait, if it was over before a second look.
    fn end_wait(&mut self, sweep: &mut Sweep) {
        if let Some(mut wait) = self.wait.take().filter(|wait| !wait.is_written) {
            wait.seen.facts.is_brief = true;
            wait.seen.time = wait.seen.time.max(sweep.earliest);
            sweep.out.extend(wait.seen.record(self.task));
        }
    }

    fn follow_lasting_wait(&mut self, reading: Reading, program: &mut Program, sweep: &mut Sweep) {
        let now = reading.time;
        let is_early = self.wait.as_ref().is_some_and(|wait| now < wait.revisit_at);
        if !sweep.is_last && (is_early || program.runtime.is_undecided(now)) {
            return;
        }
        // A thread that is woken, but has no CPU yet, has not run either.
        let Some(seen) = self.describe(Effort::Thorough, program, sweep) else { return };
        if self.totals().is_none_or(|after| after.runs != reading.runs) {
            return;
        }
        let earlier = self.wait.take();
        if !earlier.as_ref().is_some_and(|wait| wait.is_written && wait.seen.says_the_same(&seen)) {
            sweep.out.extend(seen.record(self.task));
        }
        let first_seen_at = earlier.map_or(now, |wait| wait.first_seen_at);
        let rest = (now - first_seen_at).max(FIRST_REVISIT_NANOS);
        let revisit_at = match seen.facts.target {
            target if target.is_mutex() || target == WaitTarget::FileLock => {
                now + rest.min(MAX_LOCK_REVISIT_NANOS)
            }
            WaitTarget::Pipe | WaitTarget::Child | WaitTarget::Server | WaitTarget::Peer => now + rest,
            _ => u64::MAX,
        };
        // The stack is not compared, and would only take memory.
        let seen = SeenWait { stack: None, ..seen };
        self.wait = Some(CurrentWait { seen, is_written: true, first_seen_at, revisit_at });
    }
}

/// Adds the switches that take a thread from the state `current` to `next`.
fn switch_to(task: Task, current: &mut Option<Phase>, time: u64, next: Phase, out: &mut Vec<u8>) {
    let previous = current.replace(next);
    if previous == Some(next) {
        return;
    }
    // A thread can leave a CPU only if it has one. Its first state needs no such run before it.
    if previous.map_or(next == Phase::Running, |previous| previous != Phase::Running) {
        out.extend(records::switch_in(task, time));
    }
    if next != Phase::Running {
        out.extend(records::switch_out(task, time, next == Phase::Ready));
    }
}
