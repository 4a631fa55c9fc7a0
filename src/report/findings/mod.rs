//! Presents the diagnosis. A *finding* is one cause of slowness, with the thread that it delayed (the *victim*), its
//! cost, its culprit and the stacks involved. This file has the pieces that all formats share, and the JSON.
//!
//! A finding's *scenes* are the stacks of the threads involved. A finding is *shown* if the trace proves its cause, and
//! otherwise only *likely*. A `Route` is a critical path, and each of its *legs* is its time on one thread for one
//! cause.

pub mod markdown;
mod sentences;
pub mod text;

pub use sentences::{culprit_name, lost_to, summary};

use runlane_analysis::LoadedTrace;
use runlane_analysis::code::Weighing;
use runlane_analysis::diagnosis::{Breakdown, Build, Cause, Explanation, Finding, Part, Scene};
use runlane_trace::event::{MAX_MARK_CHARS, Mark, Span, ThreadIndex};
use serde_json::{Value, json};

use super::code::frames_json;
use super::rows::{CommandRow, FindingRow, LegRow};
use super::table::Table;
use super::text::printable;
use super::{explain, units};

/// The note for an explanation that did not examine every stall.
pub const PARTIAL_NOTE: &str = "Only the longest stalls were examined, so costs and counts may be higher. A range, a filter or a tid narrows the search.";

fn thread_name(loaded: &LoadedTrace, thread: ThreadIndex) -> String {
    explain::thread(loaded.timeline, thread)
}

/// The cause, and whether it is certain: `likely lock`.
pub fn cause_label(finding: &Finding) -> String {
    format!("{}{}", if finding.is_shown { "" } else { "likely " }, finding.cause.name().replace('_', " "))
}

/// What to record or check, if the finding's cause is only likely.
pub fn how_to_confirm(finding: &Finding) -> Option<&'static str> {
    if finding.is_shown { None } else { Some(finding.cause.advice().to_be_sure) }
}

/// The functions in the finding's stacks, without repeats. The victim's come first.
pub fn function_names(loaded: &LoadedTrace, finding: &Finding) -> Vec<String> {
    let Some(code) = loaded.code else { return Vec::new() };
    let mut names: Vec<String> = Vec::new();
    for &function in finding.scenes.iter().flat_map(|scene| &scene.functions) {
        let name = code.functions[function].name.to_string();
        if !names.contains(&name) {
            names.push(name);
        }
    }
    names
}

/// The line above one of a finding's stacks: `server 163 is off the CPU in`.
pub fn stack_heading(loaded: &LoadedTrace, scene: &Scene) -> String {
    let verb = match scene.part {
        Part::Interrupt => "is interrupted by",
        _ if scene.is_running => "runs mostly in",
        Part::Victim => "is off the CPU in",
        Part::Holder | Part::Culprit => "meanwhile is off the CPU in",
    };
    format!("{} {verb}", thread_name(loaded, scene.thread))
}

/// A mark on the finding's worst occurrence. Its text starts with the cause and a colon, which [`is_marked`] relies
/// on.
pub fn to_mark(loaded: &LoadedTrace, finding: &Finding) -> Mark {
    mark_on(
        loaded,
        Some(finding.thread),
        finding.worst.span,
        &format!("{}: {}", finding.cause.name(), summary(loaded, finding)),
    )
}

/// A mark on `span`, with `text` cut to the length that a mark can hold.
pub fn mark_on(loaded: &LoadedTrace, thread: Option<ThreadIndex>, span: Span, text: &str) -> Mark {
    let span = span.clipped_to(loaded.timeline.span);
    let text = text.chars().take(MAX_MARK_CHARS).collect::<String>();
    Mark::new(span.from, Some(span.to), thread.map(|thread| loaded.timeline.thread(thread).tid), &text)
}

/// Whether `marks` has a mark for the finding. Only the span, thread and cause are compared, since the rest of the
/// text depends on which symbols were found.
pub fn is_marked(loaded: &LoadedTrace, finding: &Finding, marks: &[Mark]) -> bool {
    let expected = to_mark(loaded, finding);
    let cause = expected.text.split(':').next();
    marks.iter().any(|mark| {
        mark.span() == expected.span()
            && mark.thread == expected.thread
            && mark.text.split(':').next() == cause
    })
}

/// Says why there are no findings. That is no proof of health if the trace shows little.
pub fn why_no_findings(loaded: &LoadedTrace) -> &'static str {
    if !loaded.timeline.coverage.lacks_switches {
        "No findings: the trace shows no stall of 25 ms or more that has a cause, and no sustained running."
    } else if loaded.code.is_some_and(|code| code.has(Weighing::Cpu)) {
        "No findings: the trace has no context switches. `runlane stacks` shows its samples."
    } else {
        "No findings: the trace has no context switches."
    }
}

pub fn stacks_json(loaded: &LoadedTrace, finding: &Finding) -> Value {
    let Some(code) = loaded.code else { return json!([]) };
    let module_json = |&(module, percent): &(u32, u64)| json!({"module": code.functions.modules[module as usize], "percent": percent});
    let stack_json = |scene: &Scene| {
        json!({
            "tid": loaded.timeline.thread(scene.thread).tid.0,
            "is_running": scene.is_running,
            "frames": frames_json(code, scene.stack),
            "modules": scene.modules.iter().map(module_json).collect::<Value>(),
        })
    };
    finding.scenes.iter().map(stack_json).collect()
}

pub fn to_json(loaded: &LoadedTrace, explanation: &Explanation) -> Value {
    let findings = explanation.findings.iter().map(|finding| FindingRow { loaded, finding });
    let mut answer = json!({"findings": Table::of(findings).to_json(), "is_partial": explanation.is_partial});
    if let Some(route) = &explanation.route {
        let parts = route.breakdown.largest_first().into_iter();
        answer["breakdown"] =
            parts.map(|(cause, nanos)| json!({"cause": cause.name(), "duration_ns": nanos})).collect();
        answer["path"] =
            Table::of(route.legs().iter().map(|leg| LegRow::new(loaded.timeline, route, leg))).to_json();
    }
    if let Some(build) = &explanation.build {
        answer["build"] = json!({
            "tid": loaded.timeline.thread(build.root).tid.0,
            "duration_ns": build.span.nanos(),
            "running_ns": build.running,
            "commands": Table::of(build.commands.iter().map(|command| CommandRow::new(loaded.timeline, command))).to_json(),
        });
    }
    answer
}

/// For a build, meaning a process that ran other commands: the heading above its table of commands, and a sparkline
/// of how many CPUs it kept busy over time.
pub fn build_summary(loaded: &LoadedTrace, build: &Build) -> [String; 2] {
    // `build.running` has the CPU time in each of several equal parts of the span.
    let span_nanos = build.span.nanos().max(1) as f64;
    let max_running = build.running.iter().copied().max().unwrap_or(0).max(1);
    let sparkline: String =
        build.running.iter().map(|&nanos| units::bar(nanos, max_running).unwrap_or(' ')).collect();
    let mean = build.running.iter().sum::<u64>() as f64 / span_nanos;
    let peak = max_running as f64 * build.running.len() as f64 / span_nanos;
    let name = printable(&explain::command(loaded.timeline, build.root));
    [
        format!(
            "{name} took {} for {}. These are on its critical path:",
            units::duration(build.span.nanos()),
            units::counted(build.processes as u64, "command")
        ),
        format!("CPUs busy: {sparkline} (mean {mean:.1}, peak {peak:.1})"),
    ]
}

/// Divides a critical path's time by cause: `Of 172 ms: lock 160 ms (93.0%) · compute 12.0 ms (7.0%)`.
pub fn breakdown(breakdown: &Breakdown) -> String {
    let part = |(cause, nanos): (Cause, u64)| {
        format!(
            "{} {} ({})",
            cause.name().replace('_', " "),
            units::duration(nanos),
            units::percent(nanos, breakdown.total())
        )
    };
    let parts: Vec<String> = breakdown.largest_first().into_iter().map(part).collect();
    if parts.is_empty() {
        "It does not exist in that range.".to_owned()
    } else {
        format!("Of {}: {}", units::duration(breakdown.total()), parts.join(" · "))
    }
}
