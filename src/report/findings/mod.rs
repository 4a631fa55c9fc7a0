//! Findings for people and for programs.

pub mod markdown;
mod sentences;
pub mod text;

pub use sentences::{culprit_name, lost_to, summary};

use runlane_analysis::LoadedTrace;
use runlane_analysis::code::{Code, Weighing};
use runlane_analysis::diagnosis::{Breakdown, Build, Explanation, Finding, Part, Scene};
use runlane_trace::event::{MAX_MARK_CHARS, Mark, Span, ThreadIndex};
use serde_json::{Value, json};

use super::code::frames_json;
use super::rows::{CommandRow, FindingRow, LegRow};
use super::table::Table;
use super::text::printable;
use super::{explain, units};

pub const PARTIAL: &str = "Only the longest stalls were examined, so costs and counts may be higher. A range, a filter or a tid narrows the search.";

fn thread_name(loaded: &LoadedTrace, thread: ThreadIndex) -> String {
    explain::thread(loaded.timeline, thread)
}

/// `likely lock`
pub fn cause_label(finding: &Finding) -> String {
    format!("{}{}", if finding.is_shown { "" } else { "likely " }, finding.cause.name().replace('_', " "))
}

/// What to record or check, if the finding is not shown or lacks its code.
pub fn to_be_sure(finding: &Finding) -> Option<&'static str> {
    (!finding.is_shown).then_some(finding.cause.advice().to_be_sure)
}

/// The victim's, then the others'.
pub fn function_names(loaded: &LoadedTrace, finding: &Finding) -> Vec<String> {
    let mut names: Vec<String> = Vec::new();
    for (code, &function) in loaded
        .code
        .iter()
        .flat_map(|code| finding.scenes.iter().flat_map(|scene| &scene.functions).map(move |own| (code, own)))
    {
        let name = code.functions[function].name.to_string();
        names.extend((!names.contains(&name)).then_some(name));
    }
    names
}

/// Above its stack.
pub fn stack_heading(loaded: &LoadedTrace, scene: &Scene) -> String {
    let verb = match scene.part {
        Part::Interrupt => "is interrupted by",
        _ if scene.is_running => "runs mostly in",
        Part::Victim => "stands in",
        Part::Holder | Part::Culprit => "meanwhile stands in",
    };
    format!("{} {verb}", thread_name(loaded, scene.thread))
}

/// On its worst occurrence.
pub fn to_mark(loaded: &LoadedTrace, finding: &Finding) -> Mark {
    mark_on(
        loaded,
        Some(finding.thread),
        finding.worst.span,
        &format!("{}: {}", finding.cause.name(), summary(loaded, finding)),
    )
}

/// With as much of the text as a mark holds.
pub fn mark_on(loaded: &LoadedTrace, thread: Option<ThreadIndex>, span: Span, text: &str) -> Mark {
    let span = span.clipped_to(loaded.timeline.span);
    let text = text.chars().take(MAX_MARK_CHARS).collect::<String>();
    Mark::new(span.from, Some(span.to), thread.map(|thread| loaded.timeline.thread(thread).tid), &text)
}

/// Its words can differ from one run to the next, with the symbols that were found.
pub fn is_marked(loaded: &LoadedTrace, finding: &Finding, marks: &[Mark]) -> bool {
    let own = to_mark(loaded, finding);
    let is_it = |mark: &Mark| {
        (mark.span(), mark.thread) == (own.span(), own.thread)
            && mark.text.split(':').next() == own.text.split(':').next()
    };
    marks.iter().any(is_it)
}

/// Why there are no findings, which is no proof of health where the trace shows little.
pub fn why_no_findings(loaded: &LoadedTrace) -> &'static str {
    match loaded.timeline.coverage.lacks_switches {
        true if loaded.code.is_some_and(|code| code.has(Weighing::Cpu)) => {
            "No findings: the trace has no context switches. `runlane stacks` shows its samples."
        }
        true => "No findings: the trace has no context switches.",
        false => {
            "No findings: the trace shows no stall of 25 ms or more that has a cause, and no sustained running."
        }
    }
}

pub fn stacks_json(loaded: &LoadedTrace, finding: &Finding) -> Value {
    let of_scene = |(code, scene): (&Code, &Scene)| {
        let modules = scene.modules.iter().map(|&(module, percent)| json!({"module": code.functions.modules[module as usize], "percent": percent}));
        let tid = loaded.timeline.thread(scene.thread).tid.0;
        json!({"tid": tid, "is_running": scene.is_running, "frames": frames_json(code, scene.stack), "modules": Value::from_iter(modules)})
    };
    finding.scenes.iter().filter_map(|scene| Some(of_scene((loaded.code?, scene)))).collect()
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

/// Its length, and the CPUs that it kept busy over time.
pub fn build_summary(loaded: &LoadedTrace, build: &Build) -> [String; 2] {
    const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let whole = build.span.nanos().max(1) as f64;
    let most = build.running.iter().copied().max().unwrap_or(0).max(1);
    let bar = |&nanos: &u64| {
        if nanos == 0 { ' ' } else { BARS[(u128::from(nanos) * 8).div_ceil(most.into()) as usize - 1] }
    };
    let mean = build.running.iter().sum::<u64>() as f64 / whole;
    let peak = most as f64 * build.running.len() as f64 / whole;
    let name = printable(&explain::command(loaded.timeline, build.root));
    [
        format!(
            "{name} took {} for {}. This chain of them set that time:",
            units::duration(build.span.nanos()),
            units::counted(build.processes as u64, "command")
        ),
        format!(
            "CPUs busy: {} (mean {mean:.1}, peak {peak:.1})",
            build.running.iter().map(bar).collect::<String>()
        ),
    ]
}

/// `172 ms: lock 93.1% · compute 6.0%`
pub fn breakdown(breakdown: &Breakdown) -> String {
    let part = |(cause, nanos): (runlane_analysis::diagnosis::Cause, u64)| {
        format!(
            "{} {} ({})",
            cause.name().replace('_', " "),
            units::duration(nanos),
            units::percent(nanos, breakdown.total())
        )
    };
    let parts: Vec<String> = breakdown.largest_first().into_iter().map(part).collect();
    if parts.is_empty() {
        "It does not live in that range.".to_owned()
    } else {
        format!("Of {}: {}", units::duration(breakdown.total()), parts.join(" · "))
    }
}
