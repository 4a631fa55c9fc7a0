//! The columns of each report, and a row of it. Keys are a contract with scripts: add, but never rename.

use serde_json::{Value, json};

use super::explain;
use super::table::Column;
use super::table::Kind::{self, Count, Duration, Id, Instant, Text};
use crate::analysis::chain::Chain;
use crate::analysis::contention::contention;
use crate::analysis::delays::Delay;
use crate::analysis::ranking::{Sight, Tally};
use crate::event::{Clock, Mark, Rival, Span, State, ThreadIndex, Time, WaitReason};
use crate::timeline::Timeline;

const fn column(key: &'static str, title: &'static str, kind: Kind) -> Column {
    Column { key, title, kind }
}

const TID: Column = column("tid", "tid", Id);
const PID: Column = column("pid", "pid", Id);
const NAME: Column = column("name", "name", Text(16));
const PROCESS: Column = column("process", "process", Text(16));

/// A table of totals, between the columns that say whose they are and any further ones.
macro_rules! around_totals {
    ([$($before:expr),*], [$($after:expr),*]) => {
        &[
            $($before,)*
            column("running_ns", "running", Duration),
            column("ready_ns", "ready", Duration),
            column("wake_latency_ns", "wake-latency", Duration),
            column("preempted_ns", "preempted", Duration),
            column("waiting_ns", "waiting", Duration),
            column("uninterruptible_ns", "uninterruptible", Duration),
            column("unknown_ns", "unknown", Duration),
            column("switches", "switches", Count),
            column("migrations", "migrations", Count),
            column("waits", "", Count),
            $($after,)*
        ]
    };
}

pub const THREADS: &[Column] = around_totals!(
    [TID, PID, NAME, PROCESS],
    [column("start_ns", "", Instant), column("exit_ns", "exit", Instant)]
);
pub const PROCESSES: &[Column] = around_totals!([PID, PROCESS, column("threads", "threads", Count)], []);

/// Where the trace could not have shown a state, a total of 0 would be a claim, so it is `null`.
fn totals(timeline: &Timeline, row: &Tally) -> [Value; 10] {
    let (totals, Sight { states, wake_ups }) = (&row.totals, row.sight);
    let figure = |value: u64, is_shown: bool| Value::from(Some(value).filter(|&value| value > 0 || is_shown));
    let wait =
        |&(reason, nanos): &(WaitReason, u64)| json!({"reason": reason.to_string(), "waiting_ns": nanos});
    [
        figure(totals.running, states),
        figure(totals.ready(), states && wake_ups),
        Some(figure(totals.wake_latency, states && wake_ups)).filter(|_| timeline.has_wake_ups).into(),
        figure(totals.preempted, states),
        figure(totals.waiting, states),
        figure(
            totals.waiting_for(WaitReason::UNINTERRUPTIBLE),
            states && !timeline.coverage.lacks_wait_reasons,
        ),
        totals.unknown.into(),
        figure(totals.switches, states),
        figure(totals.migrations, states && timeline.cpu_count() > 0),
        totals.waits.iter().map(wait).collect(),
    ]
}

fn identity(timeline: &Timeline, thread: ThreadIndex) -> [Value; 4] {
    let (process, thread) = (timeline.process_of(thread), timeline.thread(thread));
    [
        thread.tid.0.into(),
        process.map(|process| process.pid.0).into(),
        thread.name.clone().into(),
        process.and_then(|process| process.name.clone()).into(),
    ]
}

fn instant(clock: Clock, time: Option<Time>) -> Value {
    time.map(|time| clock.since_zero(time)).into()
}

/// A start or an exit after `span` is left out, as it is from a cut of that span.
pub fn thread(timeline: &Timeline, row: &Tally, span: Span) -> Vec<Value> {
    let thread = timeline.thread(row.thread);
    let ends = [thread.started, thread.exited]
        .map(|time| instant(timeline.clock, time.filter(|&time| time <= span.to)));
    identity(timeline, row.thread).into_iter().chain(totals(timeline, row)).chain(ends).collect()
}

pub fn process(timeline: &Timeline, row: &Tally) -> Vec<Value> {
    let [_, pid, _, name] = identity(timeline, row.thread);
    [pid, name, row.threads.into()].into_iter().chain(totals(timeline, row)).collect()
}

pub const CPUS: &[Column] = &[
    column("cpu", "CPU", Id),
    column("running_ns", "running", Duration),
    column("idle_ns", "idle", Duration),
    column("unknown_ns", "unknown", Duration),
    column("switches", "switches", Count),
];

pub fn cpu(timeline: &Timeline, cpu: u32, span: Span) -> Vec<Value> {
    let (lane, coverage) = (timeline.cpu(cpu), &timeline.coverage);
    let totals = lane.totals(span);
    let is_recorded = !coverage.lacks_switches && !coverage.omitted_cpus().any(|omitted| omitted == cpu);
    let is_seen = is_recorded && (totals.busy > 0 || coverage.shows_idle());
    vec![
        cpu.into(),
        is_seen.then_some(totals.busy).into(),
        (is_recorded && coverage.shows_idle()).then_some(totals.idle).into(),
        totals.unknown.into(),
        is_recorded.then(|| lane.switches(span)).into(),
    ]
}

pub const EXITS: &[Column] =
    &[column("at_ns", "at", Instant), TID, PID, NAME, PROCESS, column("lifetime_ns", "lifetime", Duration)];

pub fn exit(timeline: &Timeline, &(time, thread): &(Time, ThreadIndex)) -> Vec<Value> {
    let lifetime = timeline.thread(thread).started.map(|start| time - start);
    [instant(timeline.clock, Some(time))]
        .into_iter()
        .chain(identity(timeline, thread))
        .chain([lifetime.into()])
        .collect()
}

pub const DELAYS: &[Column] = &[
    column("duration_ns", "length", Duration),
    column("at_ns", "at", Instant),
    TID,
    column("pid", "", Id),
    column("name", "", Text(0)),
    column("process", "", Text(0)),
    column("", "thread", Text(16)),
    column("cpu", "CPU", Id),
    column("cause", "cause", Text(11)),
    column("ran_instead", "", Count),
    column("idle_ns", "", Duration),
    column("idle_cpus", "", Count),
    column("", "meanwhile", Text(20)),
];

/// Also for a wait, whose cause is its reason.
pub fn delay(timeline: &Timeline, delay: &Delay) -> Vec<Value> {
    let span = delay.segment.span;
    let (cause, contention, summary) = match delay.segment.state {
        State::Ready { cause, .. } => {
            let contention = contention(timeline, delay);
            let summary =
                contention.as_ref().map(|contention| explain::contention_in_brief(timeline, contention));
            let is_moved = contention.as_ref().is_some_and(|contention| contention.migration.is_some());
            (if is_moved { "migration" } else { cause.name() }.to_owned(), contention, summary)
        }
        State::Waiting(reason) => {
            (reason.to_string(), None, explain::end_of_wait(timeline, delay.thread, span))
        }
        other => (other.name().to_owned(), None, None),
    };
    let rival = |rival: &Rival| {
        let [tid, _, name, process] = identity(timeline, rival.thread);
        json!({"tid": tid, "name": name, "process": process, "running_ns": rival.nanos, "priority": rival.priority})
    };
    let with_idle = contention.as_ref().filter(|_| timeline.coverage.shows_idle());
    let rest = [
        explain::short_name(timeline, delay.thread).into(),
        delay.cpu(timeline).into(),
        cause.into(),
        contention.iter().flat_map(|contention| &contention.ran_instead).map(rival).collect(),
        with_idle.map(|contention| contention.idle).into(),
        with_idle.map(|contention| contention.idle_cpus.clone()).into(),
        summary.into(),
    ];
    [delay.nanos(timeline).into(), instant(timeline.clock, Some(span.from))]
        .into_iter()
        .chain(identity(timeline, delay.thread))
        .chain(rest)
        .collect()
}

pub const CHAIN: &[Column] = &[
    TID,
    column("pid", "", Id),
    column("name", "", Text(0)),
    column("process", "", Text(0)),
    column("", "thread", Text(16)),
    column("at_ns", "woken at", Instant),
    column("explains_ns", "explains", Duration),
    column("running_ns", "running", Duration),
    column("ready_ns", "ready", Duration),
    column("woken_by", "woken", Text(20)),
];

/// The thread asked about, then its wakers. One whose own wake-up is unknown has the time that it gave one.
pub fn chain(timeline: &Timeline, chain: &Chain) -> Vec<Vec<Value>> {
    let row = |thread: ThreadIndex, time: Time, shares: Option<[u64; 3]>, woken: String| {
        let shares = (0..3).map(|part| shares.map(|shares| shares[part]).into());
        let rest = [explain::short_name(timeline, thread).into(), instant(timeline.clock, Some(time))]
            .into_iter()
            .chain(shares)
            .chain([woken.into()]);
        identity(timeline, thread).into_iter().chain(rest).collect()
    };
    let first = row(
        chain.first.thread,
        chain.first.wake.time,
        None,
        explain::waker(timeline, chain.first.wake.waker),
    );
    let hops = chain.hops.iter().map(|hop| {
        let woken = hop
            .got
            .map_or("before the trace shows it".to_owned(), |got| explain::waker(timeline, got.wake.waker));
        row(
            hop.thread,
            hop.got.map_or(hop.gave.time, |got| got.wake.time),
            Some([hop.running + hop.ready, hop.running, hop.ready]),
            woken,
        )
    });
    [first].into_iter().chain(hops).collect()
}

/// The whole chain of a thread with no wake-up.
pub fn unwoken(timeline: &Timeline, thread: ThreadIndex) -> Vec<Value> {
    let known = identity(timeline, thread).into_iter().chain([explain::short_name(timeline, thread).into()]);
    known.chain(std::iter::repeat(Value::Null)).take(CHAIN.len()).collect()
}

pub const MARKS: &[Column] = &[
    column("id", "id", Id),
    column("at_ns", "at", Instant),
    column("end_ns", "", Instant),
    column("", "length", Duration),
    TID,
    column("text", "text", Text(20)),
];

pub fn mark(clock: Clock, mark: &Mark) -> Vec<Value> {
    let (length, thread) = (mark.end.map(|end| end - mark.time), mark.thread.map(|tid| tid.0));
    vec![
        mark.id.into(),
        instant(clock, Some(mark.time)),
        instant(clock, mark.end),
        length.into(),
        thread.into(),
        mark.text.clone().into(),
    ]
}
