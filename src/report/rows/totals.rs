//! The rows of `runlane threads`: the time that a thread, a process or a CPU spent in each state over a range.

use runlane_analysis::ranking::{ThreadTotals, Visibility};
use runlane_model::timeline::Timeline;
use runlane_trace::event::{Span, Time, WaitReason};
use serde_json::json;

use super::identity::{HasThread, ThreadIdentity};
use crate::report::table::Kind::{Count, Duration, Id, Instant};
use crate::report::table::{Column, Row};

/// Times in nanoseconds, and counts. A total that the trace could not have shown is `None`, since 0 would claim that
/// it never happened.
#[derive(Clone, Debug)]
struct StateTotals {
    running: Option<u64>,
    ready: Option<u64>,
    wake_latency: Option<u64>,
    preempted: Option<u64>,
    waiting: Option<u64>,
    uninterruptible: Option<u64>,
    unknown: u64,
    switches: Option<u64>,
    migrations: Option<u64>,
    waits: Vec<(WaitReason, u64)>,
}

impl StateTotals {
    fn of(timeline: &Timeline, tally: &ThreadTotals) -> StateTotals {
        let totals = &tally.totals;
        let Visibility { states: shows_states, wake_ups: shows_wake_ups } = tally.sight;
        // A total of 0 counts only if the recording could have shown more.
        let if_known =
            |value: u64, is_recorded: bool| if value > 0 || is_recorded { Some(value) } else { None };
        let shows_reasons = shows_states && !timeline.coverage.lacks_wait_reasons;
        StateTotals {
            running: if_known(totals.running, shows_states),
            ready: if_known(totals.ready(), shows_states && (shows_wake_ups || timeline.has_sampled_states)),
            wake_latency: if timeline.has_wake_ups {
                if_known(totals.wake_latency, shows_states && shows_wake_ups)
            } else {
                None
            },
            // Samples tell neither why a thread was ready nor how often it switched.
            preempted: if timeline.has_sampled_states {
                None
            } else {
                if_known(totals.preempted, shows_states)
            },
            waiting: if_known(totals.waiting, shows_states),
            uninterruptible: if_known(totals.waiting_for(WaitReason::UNINTERRUPTIBLE), shows_reasons),
            unknown: totals.unknown,
            switches: if timeline.has_sampled_states {
                None
            } else {
                if_known(totals.switches, shows_states)
            },
            migrations: if_known(totals.migrations, shows_states && timeline.cpu_count() > 0),
            waits: totals.waits.to_vec(),
        }
    }
}

/// Gives a row type the columns of [`StateTotals`].
trait HasStateTotals: Sized {
    fn state_totals(&self) -> &StateTotals;

    fn state_columns() -> Vec<Column<Self>> {
        vec![
            Column::new("running_ns", "running", Duration, |row| row.state_totals().running.into()),
            Column::new("ready_ns", "ready", Duration, |row| row.state_totals().ready.into()),
            Column::new("wake_latency_ns", "wake-latency", Duration, |row| {
                row.state_totals().wake_latency.into()
            }),
            Column::new("preempted_ns", "preempted", Duration, |row| row.state_totals().preempted.into()),
            Column::new("waiting_ns", "waiting", Duration, |row| row.state_totals().waiting.into()),
            Column::new("uninterruptible_ns", "uninterruptible", Duration, |row| {
                row.state_totals().uninterruptible.into()
            }),
            Column::new("unknown_ns", "unknown", Duration, |row| row.state_totals().unknown.into()),
            Column::new("switches", "switches", Count, |row| row.state_totals().switches.into()),
            Column::new("migrations", "migrations", Count, |row| row.state_totals().migrations.into()),
            Column::for_programs("waits", |row| {
                let waits = row.state_totals().waits.iter();
                waits
                    .map(|(reason, nanos)| json!({"reason": reason.to_string(), "waiting_ns": nanos}))
                    .collect()
            }),
        ]
    }
}

#[derive(Clone, Debug)]
pub struct ThreadRow {
    identity: ThreadIdentity,
    state_totals: StateTotals,
    start: Option<i64>,
    exit: Option<i64>,
}

impl ThreadRow {
    /// A start or an exit after `span` is left out, so that the row matches the one from an export of that span.
    pub fn new(timeline: &Timeline, tally: &ThreadTotals, span: Span) -> ThreadRow {
        let thread = timeline.thread(tally.thread);
        let instant = |time: Option<Time>| {
            time.filter(|&time| time <= span.to).map(|time| timeline.clock.since_zero(time))
        };
        ThreadRow {
            identity: ThreadIdentity::of(timeline, tally.thread),
            state_totals: StateTotals::of(timeline, tally),
            start: instant(thread.started),
            exit: instant(thread.exited),
        }
    }
}

impl HasThread for ThreadRow {
    fn identity(&self) -> &ThreadIdentity {
        &self.identity
    }
}

impl HasStateTotals for ThreadRow {
    fn state_totals(&self) -> &StateTotals {
        &self.state_totals
    }
}

impl Row for ThreadRow {
    fn columns() -> Vec<Column<Self>> {
        let mut columns = Self::full_thread_columns();
        columns.extend(Self::state_columns());
        columns.push(Column::for_programs("start_ns", |row| row.start.into()));
        columns.push(Column::new("exit_ns", "exit", Instant, |row| row.exit.into()));
        columns
    }
}

#[derive(Clone, Debug)]
pub struct ProcessRow {
    /// The identity of any one of the process's threads. Only its pid and process name are shown.
    identity: ThreadIdentity,
    threads: u32,
    state_totals: StateTotals,
}

impl ProcessRow {
    pub fn new(timeline: &Timeline, tally: &ThreadTotals) -> ProcessRow {
        ProcessRow {
            identity: ThreadIdentity::of(timeline, tally.thread),
            threads: tally.threads,
            state_totals: StateTotals::of(timeline, tally),
        }
    }
}

impl HasThread for ProcessRow {
    fn identity(&self) -> &ThreadIdentity {
        &self.identity
    }
}

impl HasStateTotals for ProcessRow {
    fn state_totals(&self) -> &StateTotals {
        &self.state_totals
    }
}

impl Row for ProcessRow {
    fn columns() -> Vec<Column<Self>> {
        let mut columns = vec![Self::pid_column(), Self::process_column()];
        columns.push(Column::new("threads", "threads", Count, |row| row.threads.into()));
        columns.extend(Self::state_columns());
        columns
    }
}

/// A figure that the trace could not have shown is `None`.
#[derive(Clone, Debug)]
pub struct CpuRow {
    cpu: u32,
    running: Option<u64>,
    idle: Option<u64>,
    unknown: u64,
    switches: Option<u64>,
}

impl CpuRow {
    pub fn new(timeline: &Timeline, cpu: u32, span: Span) -> CpuRow {
        let lane = timeline.cpu(cpu);
        let coverage = &timeline.coverage;
        let totals = lane.totals(span);
        let is_recorded = !coverage.lacks_switches && !coverage.omitted_cpus().any(|omitted| omitted == cpu);
        let shows_running = is_recorded && (totals.busy > 0 || coverage.shows_idle());
        CpuRow {
            cpu,
            running: if shows_running { Some(totals.busy) } else { None },
            idle: if is_recorded && coverage.shows_idle() { Some(totals.idle) } else { None },
            unknown: totals.unknown,
            switches: if is_recorded { Some(lane.switches(span)) } else { None },
        }
    }
}

impl Row for CpuRow {
    fn columns() -> Vec<Column<Self>> {
        vec![
            Column::new("cpu", "CPU", Id, |row| row.cpu.into()),
            Column::new("running_ns", "running", Duration, |row| row.running.into()),
            Column::new("idle_ns", "idle", Duration, |row| row.idle.into()),
            Column::new("unknown_ns", "unknown", Duration, |row| row.unknown.into()),
            Column::new("switches", "switches", Count, |row| row.switches.into()),
        ]
    }
}
