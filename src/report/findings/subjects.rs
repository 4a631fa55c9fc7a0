//! Presents a *subject*, the time that somebody was waiting for: what it is, and a bar of where that time went.

use runlane_analysis::LoadedTrace;
use runlane_analysis::diagnosis::{AccountedSubject, BreakdownRow, Cause, Explanation, Limit, SubjectKind};
use runlane_analysis::policy::POLICY;
use runlane_model::activity::NameId;
use runlane_trace::base::capped::CappedSum;
use serde_json::{Value, json};

use super::sentences::thread_name;
use super::{cause_words, object_json, occasions};
use crate::report::activity::slice_name;
use crate::report::text::{printable, shortened_within};
use crate::report::units::{count, counted, duration, percent};
use crate::report::{explain, names};

/// The glyphs of the largest causes, and last that of all the others together.
const GLYPHS: [char; 4] = ['█', '▓', '▒', '░'];
const MAX_COMMAND_WIDTH: usize = 60;
const MAX_SLICE_WIDTH: usize = 80;
const MAX_CAPTION_WIDTH: usize = 24;
const MAX_SLICES: usize = 8;

/// One part of the bar.
pub struct BarPart {
    pub glyph: char,
    /// `None` for a slice, and for all the lesser parts together.
    pub cause: Option<Cause>,
    pub columns: usize,
    /// `3.05 s disk`.
    pub caption: String,
}

/// What the subject is called: a command line, a slice's name or a pool's.
pub fn name(loaded: &LoadedTrace, subject: &AccountedSubject) -> String {
    match (subject.kind, subject.slice_name) {
        _ if let Some(occasion) = &subject.occasion => occasions::name(loaded, occasion, subject.thread),
        (_, Some(name)) => slice_name(loaded.activity.names.get(name)),
        (SubjectKind::Command, _) => printable(&explain::command(loaded.timeline, subject.thread)),
        _ if loaded.pools().peers_of(subject.thread).len() > 1 && subject.kind != SubjectKind::Thread => {
            names::family(loaded.timeline, subject.thread)
        }
        _ => thread_name(loaded, subject.thread),
    }
}

/// `./import.sh took 4.21 s`.
pub fn headline(loaded: &LoadedTrace, subject: &AccountedSubject) -> String {
    let name = name(loaded, subject);
    let time = duration(subject.nanos);
    match subject.kind {
        _ if let Some(occasion) = &subject.occasion => occasions::headline(loaded, occasion, subject.thread),
        SubjectKind::Command => {
            let name = explain::shortened_command(&name, MAX_COMMAND_WIDTH);
            let life = loaded.timeline.history(subject.thread).life();
            if loaded.timeline.thread(subject.thread).exited.is_none() {
                format!("{name} went on for {time}, and did not end in the recording")
            } else if subject.longest.holds(life) {
                format!("{name} took {time}")
            } else {
                format!("{time} of {name}")
            }
        }
        SubjectKind::Thread
        | SubjectKind::Frames
        | SubjectKind::Start
        | SubjectKind::UiDelays
        | SubjectKind::Pauses => format!("{time} of {name}"),
        SubjectKind::Slices if subject.count == 1 => format!("'{name}' took {time}"),
        SubjectKind::Slices => format!("{} '{name}' slices took {time}", count(subject.count)),
        SubjectKind::WorkItems => format!("{} of {name} took {time}", counted(subject.count, "work item")),
        SubjectKind::Stalls => format!("{} of {name} took {time}", counted(subject.count, "stall")),
        SubjectKind::Hang => format!("{name} was stuck for {time}, until the recording ended"),
        SubjectKind::Running => format!("{name} was busy for {time}"),
    }
}

/// What a subject's bar is divided into, the largest first: each part's cause, its name and its time. Where the trace
/// does not show the causes, the slices still say where the time went.
fn bar_sums(loaded: &LoadedTrace, subject: &AccountedSubject) -> Vec<(Option<Cause>, String, u64)> {
    let causes = subject.by_cause().largest_first();
    let is_all_unknown = causes.iter().all(|&(cause, _)| cause == Cause::Unknown);
    if !is_all_unknown || subject.slices.iter().all(|(name, _)| name.is_none()) {
        return causes.into_iter().map(|(cause, nanos)| (Some(cause), cause_words(cause), nanos)).collect();
    }
    let of_slice = |&(name, nanos): &(Option<NameId>, u64)| {
        (None, shortened_within(&innermost_name(loaded, name), MAX_CAPTION_WIDTH), nanos)
    };
    subject.slices.iter().map(of_slice).collect()
}

fn innermost_name(loaded: &LoadedTrace, name: Option<NameId>) -> String {
    name.map_or("(in no slice)".to_owned(), |name| slice_name(loaded.activity.names.get(name)))
}

/// The parts of a bar of `width` columns, the largest first. Each has at least one column.
pub fn bar(loaded: &LoadedTrace, subject: &AccountedSubject, width: usize) -> Vec<BarPart> {
    let mut sums = bar_sums(loaded, subject);
    if sums.len() > GLYPHS.len() {
        let lesser = sums.split_off(GLYPHS.len() - 1);
        sums.push((None, "other".to_owned(), lesser.iter().map(|&(.., nanos)| nanos).capped_sum()));
    }
    let total: u64 = sums.iter().map(|&(.., nanos)| nanos).capped_sum();
    let part = |(glyph, (cause, name, nanos)): (char, (Option<Cause>, String, u64))| BarPart {
        glyph,
        cause,
        columns: ((nanos as f64 / total as f64 * width as f64).round() as usize).max(1),
        caption: format!("{} {name}", duration(nanos)),
    };
    let mut parts: Vec<BarPart> = GLYPHS.into_iter().zip(sums).map(part).collect();
    let lesser_columns: usize = parts.iter().skip(1).map(|part| part.columns).sum();
    if let Some(largest) = parts.first_mut() {
        largest.columns = width.saturating_sub(lesser_columns).max(1);
    }
    parts
}

/// The bar and its legend, as two lines of plain text.
pub fn bar_lines(loaded: &LoadedTrace, subject: &AccountedSubject, width: usize) -> [String; 2] {
    let parts = bar(loaded, subject, width);
    let legend: Vec<String> = parts.iter().map(|part| format!("{} {}", part.glyph, part.caption)).collect();
    [parts.iter().map(|part| part.glyph.to_string().repeat(part.columns)).collect(), legend.join("   ")]
}

/// The subject's largest parts by innermost slice, a line each. Empty unless some of its time was in a slice.
pub fn slice_lines(loaded: &LoadedTrace, subject: &AccountedSubject) -> Vec<String> {
    if subject.slices.iter().all(|(name, _)| name.is_none()) {
        return Vec::new();
    }
    let line = |&(name, nanos): &(Option<NameId>, u64)| {
        let name = innermost_name(loaded, name);
        format!(
            "{:>8} {:>6}  {}",
            duration(nanos),
            percent(nanos, subject.nanos),
            shortened_within(&name, MAX_SLICE_WIDTH)
        )
    };
    subject.slices.iter().take(MAX_SLICES).map(line).collect()
}

/// Says why there are no findings. It speaks only of the time that was accounted for.
pub fn why_no_findings(loaded: &LoadedTrace, explanation: &Explanation) -> String {
    if !loaded.timeline.shows_scheduling() && explanation.subjects.is_empty() {
        return "No findings: the trace has no context switches, and no slices or timed samples of those threads.".to_owned();
    }
    if explanation.subjects.is_empty() {
        return "No findings: those threads have no slices, regular work or long stalls to judge in that time.".to_owned();
    }
    format!(
        "No findings: in the work that the trace shows, no stalls add up to {}.",
        duration(POLICY.min_cost)
    )
}

/// Sentences on what the answer does not know.
pub fn limits(loaded: &LoadedTrace, explanation: &Explanation) -> Vec<String> {
    explanation.limits.iter().map(|&own| limit(loaded, explanation, own)).collect()
}

pub fn limit(loaded: &LoadedTrace, explanation: &Explanation, limit: Limit) -> String {
    match limit {
        Limit::Sampled => {
            "Only a sample of the time was followed, so figures are estimates. A range, a filter or a tid narrows the search.".to_owned()
        }
        Limit::SampledStates => {
            "States were sampled, so shares of short waits are estimates, and native code that runs has no stacks.".to_owned()
        }
        Limit::HiddenCalls(thread) => format!(
            "The recorder was not allowed to read the calls and stacks of {}. Yama's ptrace_scope hides those of a process that runlane did not start, and a set-user-ID or undumpable process hides its own. Start it under `runlane record`, or record as root.",
            thread_name(loaded, thread)
        ),
        Limit::Stolen { nanos, of_all } => format!(
            "A hypervisor stole {} of this machine's CPU time, which is {}. Threads seem to run meanwhile, so running times are too long by up to that much.",
            duration(nanos),
            percent(nanos, of_all)
        ),
        Limit::UnknownStates(nanos) => format!(
            "The trace does not show what happened in {} of that time. Record context switches on all CPUs, with no loss.",
            percent(nanos, explanation.subjects.first().map_or(nanos, |chief| chief.nanos))
        ),
        Limit::UnsureWaits(thread, span) => format!(
            "Some waits may be idle or blocked, and were not judged. The longest is {} of {}. {}",
            duration(span.nanos()),
            thread_name(loaded, thread),
            if loaded.code.is_some_and(|code| code.has_stop_stacks()) {
                "--tid explains a thread's waits."
            } else {
                "Stacks at switches would tell, and --tid explains a thread's waits."
            }
        ),
    }
}

pub fn to_json(loaded: &LoadedTrace, subject: &AccountedSubject) -> Value {
    let row_json = |row: &BreakdownRow| {
        let function = row.function.and_then(|function| Some(&*loaded.code?.functions[function].name));
        json!({
            "cause": row.cause.name(),
            "duration_ns": row.nanos,
            "object": object_json(loaded, row.object),
            "function": function,
        })
    };
    let slice_json = |&(name, nanos): &(Option<NameId>, u64)| json!({"name": name.map(|name| loaded.activity.names.get(name)), "duration_ns": nanos});
    json!({
        "kind": subject.kind.name(),
        "name": name(loaded, subject),
        "count": subject.count,
        "duration_ns": subject.nanos,
        "breakdown": subject.rows.iter().map(row_json).collect::<Value>(),
        "slices": subject.slices.iter().map(slice_json).collect::<Value>(),
    })
}
