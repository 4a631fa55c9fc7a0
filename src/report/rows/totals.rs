//! The totals of a thread, a process or a CPU over a range.

use runlane_analysis::ranking::{Sight, Tally};
use runlane_model::timeline::Timeline;
use runlane_trace::event::{Span, Time, WaitReason};
use serde_json::json;

use super::identity::{Identified, Identity};
use crate::report::table::Kind::{Count, Duration, Id, Instant};
use crate::report::table::{Column, Row};

/// Where the trace could not have shown a state, a total of 0 would be a claim, so it is `None`.
#[derive(Clone, Debug)]
struct Figures {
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

impl Figures {
    fn of(timeline: &Timeline, tally: &Tally) -> Figures {
        let totals = &tally.totals;
        let Sight { states, wake_ups } = tally.sight;
        let figure = |value: u64, is_shown: bool| (value > 0 || is_shown).then_some(value);
        let shows_reasons = states && !timeline.coverage.lacks_wait_reasons;
        Figures {
            running: figure(totals.running, states),
            ready: figure(totals.ready(), states && wake_ups),
            wake_latency: figure(totals.wake_latency, states && wake_ups).filter(|_| timeline.has_wake_ups),
            preempted: figure(totals.preempted, states),
            waiting: figure(totals.waiting, states),
            uninterruptible: figure(totals.waiting_for(WaitReason::UNINTERRUPTIBLE), shows_reasons),
            unknown: totals.unknown,
            switches: figure(totals.switches, states),
            migrations: figure(totals.migrations, states && timeline.cpu_count() > 0),
            waits: totals.waits.to_vec(),
        }
    }
}

trait Totalled: Sized {
    fn figures(&self) -> &Figures;

    fn figure_columns() -> Vec<Column<Self>> {
        vec![
            Column::new("running_ns", "running", Duration, |row| row.figures().running.into()),
            Column::new("ready_ns", "ready", Duration, |row| row.figures().ready.into()),
            Column::new("wake_latency_ns", "wake-latency", Duration, |row| row.figures().wake_latency.into()),
            Column::new("preempted_ns", "preempted", Duration, |row| row.figures().preempted.into()),
            Column::new("waiting_ns", "waiting", Duration, |row| row.figures().waiting.into()),
            Column::new("uninterruptible_ns", "uninterruptible", Duration, |row| {
                row.figures().uninterruptible.into()
            }),
            Column::new("unknown_ns", "unknown", Duration, |row| row.figures().unknown.into()),
            Column::new("switches", "switches", Count, |row| row.figures().switches.into()),
            Column::new("migrations", "migrations", Count, |row| row.figures().migrations.into()),
            Column::for_programs("waits", |row| {
                let waits = row.figures().waits.iter();
                waits
                    .map(|(reason, nanos)| json!({"reason": reason.to_string(), "waiting_ns": nanos}))
                    .collect()
            }),
        ]
    }
}

#[derive(Clone, Debug)]
pub struct ThreadRow {
    identity: Identity,
    figures: Figures,
    start: Option<i64>,
    exit: Option<i64>,
}

impl ThreadRow {
    /// A start or an exit after `span` is left out, as it is from a cut of that span.
    pub fn new(timeline: &Timeline, tally: &Tally, span: Span) -> ThreadRow {
        let thread = timeline.thread(tally.thread);
        let instant = |time: Option<Time>| {
            time.filter(|&time| time <= span.to).map(|time| timeline.clock.since_zero(time))
        };
        ThreadRow {
            identity: Identity::of(timeline, tally.thread),
            figures: Figures::of(timeline, tally),
            start: instant(thread.started),
            exit: instant(thread.exited),
        }
    }
}

impl Identified for ThreadRow {
    fn identity(&self) -> &Identity {
        &self.identity
    }
}

impl Totalled for ThreadRow {
    fn figures(&self) -> &Figures {
        &self.figures
    }
}

impl Row for ThreadRow {
    fn columns() -> Vec<Column<Self>> {
        let mut columns = Self::whole_identity();
        columns.extend(Self::figure_columns());
        columns.push(Column::for_programs("start_ns", |row| row.start.into()));
        columns.push(Column::new("exit_ns", "exit", Instant, |row| row.exit.into()));
        columns
    }
}

#[derive(Clone, Debug)]
pub struct ProcessRow {
    /// Of any of its threads.
    identity: Identity,
    threads: u32,
    figures: Figures,
}

impl ProcessRow {
    pub fn new(timeline: &Timeline, tally: &Tally) -> ProcessRow {
        ProcessRow {
            identity: Identity::of(timeline, tally.thread),
            threads: tally.threads,
            figures: Figures::of(timeline, tally),
        }
    }
}

impl Identified for ProcessRow {
    fn identity(&self) -> &Identity {
        &self.identity
    }
}

impl Totalled for ProcessRow {
    fn figures(&self) -> &Figures {
        &self.figures
    }
}

impl Row for ProcessRow {
    fn columns() -> Vec<Column<Self>> {
        let mut columns = vec![Self::pid(), Self::process()];
        columns.push(Column::new("threads", "threads", Count, |row| row.threads.into()));
        columns.extend(Self::figure_columns());
        columns
    }
}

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
        let is_seen = is_recorded && (totals.busy > 0 || coverage.shows_idle());
        CpuRow {
            cpu,
            running: is_seen.then_some(totals.busy),
            idle: (is_recorded && coverage.shows_idle()).then_some(totals.idle),
            unknown: totals.unknown,
            switches: is_recorded.then(|| lane.switches(span)),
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
