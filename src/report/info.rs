//! The summary of a trace for `runlane info` and the viewer: its counts, its problems, and what to record for the
//! answers that it cannot give.
//!
//! A *cut* is a time range that was exported as a trace of its own. A `Code` is a trace's stacks with the function
//! names found for them.

use runlane_analysis::code::Code;
use runlane_model::timeline::Timeline;
use runlane_trace::event::{Problem, Time};
use runlane_trace::stream::Trace;
use serde_json::{Value, json};

use super::text::printable;
use super::units::{self, counted};
use super::{coverage, symbols};

/// If the trace has no context switches, says so and how to record them.
pub fn missing_switches(trace: &Trace, timeline: &Timeline) -> Option<String> {
    if !timeline.coverage.lacks_switches {
        return None;
    }
    let how = if timeline.is_windows() {
        "`wpr -start CPU` or `xperf -on PROC_THREAD+CSWITCH+DISPATCHER`"
    } else if trace.format_name() == "perfetto" {
        "`runlane record --android`, or with Perfetto's ftrace event sched/sched_switch"
    } else {
        "`runlane record`, `perf sched record` or `trace-cmd record -e sched`"
    };
    Some(match &trace.metadata().advice {
        Some(advice) => printable(advice),
        None => {
            format!(
                "The trace has no context switches, so threads' states are unknown. Record them with {how}."
            )
        }
    })
}

fn missing_wake_ups(timeline: &Timeline) -> Option<String> {
    // Sampled states have a note of their own, and their ready time is complete.
    if timeline.has_wake_ups || timeline.has_sampled_states {
        return None;
    }
    let how = if timeline.is_windows() {
        "ReadyThread events, with `wpr -start CPU` or xperf's DISPATCHER flag"
    } else {
        "sched_waking, with `sudo runlane record`, `perf sched record` or `trace-cmd record -e sched`"
    };
    Some(format!(
        "The trace has no wake-ups, so wake latency and wakers are unavailable, and ready time is preemption only. Record {how}."
    ))
}

pub fn missing_switches_or_wake_ups(trace: &Trace, timeline: &Timeline) -> Option<String> {
    missing_switches(trace, timeline).or_else(|| missing_wake_ups(timeline))
}

/// If the trace's switches have no CPU numbers, says so and how to record them.
pub fn missing_cpus(timeline: &Timeline) -> Option<String> {
    let advice = "The trace does not say on which CPUs threads ran, so CPU lanes are unavailable. Record with `perf record --sample-cpu`, or with -a to see other processes.";
    let has_real_switches = timeline.switches > 0 && !timeline.has_sampled_states;
    if timeline.cpu_count() == 0 && has_real_switches { Some(advice.to_owned()) } else { None }
}

/// Notes on what limits the answers, though nothing is wrong with the file.
pub fn notes(trace: &Trace, timeline: &Timeline) -> Vec<String> {
    let mut notes = Vec::new();
    notes.extend(missing_switches_or_wake_ups(trace, timeline));
    notes.extend(missing_cpus(timeline));
    notes.extend(trace.metadata().notes.iter().map(|note| printable(note)));
    for kind in trace.stored().unknown_kinds() {
        notes.push(format!(
            "A newer runlane stored a block of kind '{}'. This one keeps it, but cannot show it.",
            printable(kind)
        ));
    }
    notes
}

/// A problem's message, with its kind and how often it occurred.
pub fn problem(problem: &Problem) -> String {
    format!("{} ({}: {})", printable(&problem.message), problem.kind.name(), units::count(problem.count))
}

/// Phrases such as `4 CPUs` and `2,074 switches`.
pub fn counts(timeline: &Timeline) -> Vec<String> {
    let mut counts = Vec::new();
    if timeline.cpu_count() > 0 {
        counts.push(counted(timeline.cpu_count().into(), "CPU"));
    }
    counts.push(counted(timeline.threads.len() as u64, "thread"));
    if !timeline.has_sampled_states {
        counts.push(counted(timeline.switches, "switch"));
    }
    counts.push(counted(timeline.exits.len() as u64, "exit"));
    counts
}

/// The date and time of `time`, in UTC, if the trace has a wall clock.
pub fn wall_clock(timeline: &Timeline, time: Time) -> Option<String> {
    let unix = i128::from(time.nanos()) + i128::from(timeline.clock.wall_offset?);
    jiff::Timestamp::from_nanosecond(unix).ok().map(|wall| wall.to_string())
}

pub fn json(trace: &Trace, timeline: &Timeline, code: Option<&Code>) -> Value {
    let problem = |problem: &Problem| json!({"kind": problem.kind.name(), "count": problem.count, "message": problem.message});
    let cpus = if timeline.cpu_count() > 0 { Some(timeline.cpu_count()) } else { None };
    let covered_from = if timeline.coverage.omits_cpus() {
        None
    } else {
        Some(timeline.clock.since_zero(timeline.covered_from))
    };
    json!({
        "format": trace.format_name(),
        "host": trace.metadata().host,
        "cpus": cpus,
        "threads": timeline.threads.len(),
        "switches": if timeline.has_sampled_states { 0 } else { timeline.switches },
        "exits": timeline.exits.len(),
        "marks": trace.marks().len() + timeline.recorded_mark_count(),
        "recorded_marks": timeline.recorded_mark_count(),
        "start_ns": timeline.clock.since_zero(timeline.span.from),
        "end_ns": timeline.clock.since_zero(timeline.span.to),
        "covered_from_ns": covered_from,
        "coverage": coverage::json(timeline),
        "zero_clock_ns": timeline.clock.zero.nanos(),
        "zero_wall_clock": wall_clock(timeline, timeline.clock.zero),
        "has_wake_ups": timeline.has_wake_ups,
        "is_cut": trace.cut().is_some(),
        "problems": timeline.problems.list().iter().map(problem).collect::<Value>(),
        "notes": ([notes(trace, timeline), coverage::warnings(timeline)].concat()),
        "stacks": code.map(symbols::json),
    })
}

/// Labelled lines for `info`. `added_marks` counts the marks that users added, which the viewer may not have saved
/// yet.
pub fn facts(trace: &Trace, timeline: &Timeline, added_marks: usize) -> Vec<(&'static str, String)> {
    let cut_suffix = if trace.cut().is_some() { ", cut by runlane" } else { "" };
    let ends = super::explain::span(timeline, timeline.span);
    let resolution_nanos = 1;
    let zero = units::seconds(timeline.clock.zero.nanos() as i64, resolution_nanos);
    let wall = wall_clock(timeline, timeline.clock.zero).map(|wall| format!(", {wall}")).unwrap_or_default();
    let recorded_marks = units::count(timeline.recorded_mark_count() as u64);
    let mut facts = vec![
        ("format", format!("{}{cut_suffix}", trace.content.format.title)),
        ("holds", counts(timeline).join(", ")),
        ("covers", coverage::summary(timeline)),
        ("span", format!("{ends} ({})", units::duration(timeline.span.nanos()))),
        ("time zero", format!("@{zero}{wall}")),
        ("marks", format!("{added_marks} added, {recorded_marks} recorded")),
    ];
    facts.extend(trace.metadata().host.iter().map(|host| ("host", printable(host))));
    facts.extend(timeline.problems.list().iter().map(|entry| ("problem", problem(entry))));
    facts.extend(notes(trace, timeline).into_iter().map(|note| ("note", note)));
    facts
}
