//! Presents the diagnosis. A *finding* is one cause of slowness, with the thread that it delayed (the *victim*), its
//! cost, its culprit and the stacks involved. This file has the pieces that all formats share, and the JSON.
//!
//! A finding is *shown* if the trace proves its cause, and otherwise only *likely*. A `Route` is a critical path, and
//! each of its *legs* is its time on one thread for one cause.

mod circumstances;
pub mod markdown;
mod occasions;
mod of_calls;
mod of_crowds;
mod of_mechanisms;
mod of_runtimes;
mod places;
mod remedies;
mod sentences;
pub mod standstill;
pub mod subjects;
pub mod text;

pub use of_mechanisms::mechanism_words;
pub use remedies::{how_to_confirm, remedy};
pub use sentences::{culprit_name, summary, thread_name, what_happened};

use runlane_analysis::LoadedTrace;
use runlane_analysis::code::Mechanism;
use runlane_analysis::diagnosis::{
    Build, ByCause, Cause, Explanation, Finding, FindingStack, KernelCounts, Object, Role,
};
use runlane_model::activity::{Activity, NameId};
use runlane_trace::event::{MAX_MARK_CHARS, Mark, Span, ThreadIndex};
use serde_json::{Value, json};

use super::code::frames_json;
use super::rows::{CommandRow, FindingRow, LegRow};
use super::table::Table;
use super::text::printable;
use super::{calls, explain, units};

/// A cause as people read it: `priority inversion`.
pub fn cause_words(cause: Cause) -> String {
    cause.name().replace('_', " ")
}

/// The cause, and whether it is certain: `likely lock`.
pub fn cause_label(finding: &Finding) -> String {
    let is_likely = !finding.is_shown && finding.cause != Cause::Unknown;
    format!("{}{}", if is_likely { "likely " } else { "" }, cause_words(finding.cause))
}

/// What a fix would gain, as a sentence, if that is known.
pub fn gain(finding: &Finding) -> Option<String> {
    let gain = finding.gain?;
    let at_most = format!("At most {}", units::duration(gain));
    Some(match gain {
        0 => "Nothing, because another path then takes as long.".to_owned(),
        _ if gain < finding.cost / 2 => {
            format!("{at_most}, because another path or the CPUs then set the time.")
        }
        _ => format!("{at_most}."),
    })
}

/// The functions in the finding's stacks, without repeats. The victim's come first.
pub fn function_names(loaded: &LoadedTrace, finding: &Finding) -> Vec<String> {
    let Some(code) = loaded.code else { return Vec::new() };
    let mut names: Vec<String> = Vec::new();
    for &function in finding.stacks.iter().flat_map(|stack| &stack.code.functions) {
        let name = code.functions[function].name.to_string();
        if !names.contains(&name) {
            names.push(name);
        }
    }
    names
}

/// The line above one of a finding's stacks: `server 163 is off the CPU in`.
pub fn stack_heading(loaded: &LoadedTrace, stack: &FindingStack) -> String {
    let verb = match stack.role {
        Role::Interrupt => "is interrupted by",
        _ if stack.is_running => "runs mostly in",
        Role::Victim | Role::Loser => "is off the CPU in",
        Role::Holder | Role::Culprit | Role::Ancestor => "meanwhile is off the CPU in",
    };
    format!("{} {verb}", thread_name(loaded, stack.thread))
}

/// What some time was spent on, or null.
pub fn object_json(loaded: &LoadedTrace, object: Option<Object>) -> Value {
    let Some(Object { kind, name, holder, call, mechanism, device, .. }) = object else { return Value::Null };
    let holder_pid = match holder {
        Some(holder) => loaded.timeline.process_of(holder).map(|process| process.pid),
        None => call.and_then(|call| loaded.call(call).holder_pid),
    };
    json!({
        "kind": kind.name(),
        "name": name.map(|name| loaded.activity.names.get(name)),
        "holder_pid": holder_pid.map(|pid| pid.0),
        "holder_tid": holder.map(|holder| loaded.timeline.thread(holder).tid.0),
        "call": call.map(|call| calls::to_json(loaded, call)),
        "mechanism": mechanism.map(Mechanism::name),
        "disk": device.map(|device| disk_json(loaded.activity, device)),
    })
}

fn disk_json(activity: &Activity, device: NameId) -> Value {
    let mount_points = activity.disks.named.get(&device).map_or(&[][..], |disk| &disk.mount_points);
    json!({
        "name": activity.disk_name(device),
        "mount_points": mount_points.iter().map(|&own| activity.names.get(own)).collect::<Value>(),
    })
}

/// What the wait that `thread` is in during `wait` was on, or null.
pub fn object_of_wait(loaded: &LoadedTrace, thread: ThreadIndex, wait: Span) -> Value {
    let label = loaded.wait_at(thread, wait.middle()).map(|wait| loaded.label_of_wait(&wait));
    object_json(loaded, label.and_then(|label| label.object))
}

/// A mark on the finding's worst occurrence. Its text starts with the cause and a colon, which [`is_marked`] relies
/// on.
pub fn to_mark(loaded: &LoadedTrace, finding: &Finding) -> Mark {
    mark_on(
        loaded,
        Some(finding.thread),
        finding.worst,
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

pub fn stacks_json(loaded: &LoadedTrace, finding: &Finding) -> Value {
    let Some(code) = loaded.code else { return json!([]) };
    let module_json = |&(module, percent): &(u32, u64)| json!({"module": code.functions.modules[module as usize], "percent": percent});
    let stack_json = |stack: &FindingStack| {
        json!({
            "tid": loaded.timeline.thread(stack.thread).tid.0,
            "is_running": stack.is_running,
            "frames": frames_json(code, stack.code.stack),
            "modules": stack.code.modules.iter().map(module_json).collect::<Value>(),
        })
    };
    finding.stacks.iter().map(stack_json).collect()
}

/// The kernel's counts for a finding about time in the kernel, or null.
pub fn kernel_json(finding: &Finding) -> Value {
    let Some(KernelCounts { usage, calls }) = &finding.kernel else { return Value::Null };
    json!({
        "calls": calls,
        "reads": usage.map(|usage| usage.reads),
        "writes": usage.map(|usage| usage.writes),
        "bytes": usage.map(|usage| usage.bytes),
        "page_faults": usage.map(|usage| usage.page_faults),
    })
}

pub fn to_json(loaded: &LoadedTrace, explanation: &Explanation) -> Value {
    let findings = explanation.findings.iter().map(|finding| FindingRow { loaded, finding });
    let mut answer = json!({
        "subjects": explanation.subjects.iter().map(|subject| subjects::to_json(loaded, subject)).collect::<Value>(),
        "findings": Table::of(findings).to_json(),
        "is_partial": explanation.is_partial(),
    });
    if let Some(route) = &explanation.route {
        let parts = route.by_cause.largest_first().into_iter();
        answer["breakdown"] =
            parts.map(|(cause, nanos)| json!({"cause": cause.name(), "duration_ns": nanos})).collect();
        answer["path"] =
            Table::of(route.legs().iter().map(|leg| LegRow::new(loaded.timeline, route, leg))).to_json();
    }
    if let Some(stuck) = &explanation.standstill {
        answer["standstill"] = standstill::to_json(loaded, stuck);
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
pub fn breakdown(breakdown: &ByCause) -> String {
    let part = |(cause, nanos): (Cause, u64)| {
        format!(
            "{} {} ({})",
            cause_words(cause),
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
