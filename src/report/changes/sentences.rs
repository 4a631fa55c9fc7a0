//! The sentences of a comparison: what changed, by how much, and why.
//!
//! Two traces, or two ranges of one, are being compared; each is a *side*. A change's *subject* is what was measured,
//! and its *greater* side is the one with the larger figure. A *pool* is the threads whose names differ only in their
//! numbers. *Drift* is how many times as long the median pool's work took after as before, which is taken as the change
//! in the machine's speed.

use runlane_analysis::LoadedTrace;
use runlane_analysis::compare::{AFTER, BEFORE, Change, Comparison, Direction, Kind, Metric};
use runlane_analysis::diagnosis::Cause;

use super::{figure, ratio};
use crate::report::activity::slice_name;
use crate::report::findings;
use crate::report::names;
use crate::report::text::printable;
use crate::report::units::{count, duration};

/// A smaller change in the speed of the whole machine, as a fraction, gets no note.
const NOTABLE_DRIFT: f64 = 0.1;

/// Names what changed: `'request' on server`, `waits in flush on worker-*`.
pub fn subject(loaded: &LoadedTrace, change: &Change) -> String {
    let name = printable(&change.subject.name);
    let process = printable(&change.subject.process);
    let thread = change.cases[change.greater()].first().and_then(|case| case.thread);
    let pool = thread.map(|thread| names::family(loaded.timeline, thread)).unwrap_or(process.clone());
    let on = if pool.is_empty() { String::new() } else { format!(" on {pool}") };
    match change.subject.kind {
        Kind::Slice => format!("'{}'{on}", slice_name(&change.subject.name)),
        Kind::Pool if name.is_empty() => {
            format!("unnamed threads of {}", if process.is_empty() { "no known process" } else { &process })
        }
        Kind::Pool if process.is_empty() || process == name => name,
        Kind::Pool => format!("{name} of {process}"),
        Kind::Wait => format!("waits in {name}{on}"),
        Kind::Function => format!("{name}{on}"),
        Kind::Process => format!("process {name}"),
    }
}

fn how_much(change: &Change) -> String {
    let [before, after] = [BEFORE, AFTER].map(|side| figure(change, side));
    let noun = match change.subject.kind {
        Kind::Slice => " slices",
        Kind::Pool => " work items (busy periods)",
        Kind::Process => " runs",
        _ => "",
    };
    let total = count(change.counts.map_or(0, |counts| counts[change.greater()]));
    let what = match change.metric {
        Metric::Median => format!("The median of {total}{noun}"),
        Metric::Mean => format!("The mean of {total}{noun}"),
        Metric::Slowest => format!("The slowest {} of {total}{noun}", count(change.slow_count)),
        Metric::Running => "Its CPU time".to_owned(),
        Metric::Ready => "Its time waiting for a CPU".to_owned(),
        Metric::Waiting => "The waiting time".to_owned(),
        Metric::Blocked => "Its time blocked in the midst of work".to_owned(),
        Metric::Count => "Its count".to_owned(),
    };
    match change.direction {
        Direction::Appeared => format!("{what} is {after}, where there was none."),
        Direction::Vanished => format!("{what} was {before}, and now there is none."),
        Direction::Worse | Direction::Better => {
            format!("{what} went from {before} to {after} ({}).", ratio(change.figures))
        }
    }
}

/// The sentence on where the extra time went, with a leading space. `None` if the cause is unknown or obvious.
fn why(loaded: &LoadedTrace, change: &Change) -> Option<String> {
    let is_obvious = change.subject.kind == Kind::Function
        || matches!(change.direction, Direction::Appeared | Direction::Vanished);
    if is_obvious {
        return None;
    }
    let reason = change.reason.as_ref()?;
    // `grown` is the function that gained the most running time. A finding `is_shown` if the trace proves its cause.
    let before = if change.greater() == AFTER { "" } else { " before" };
    match (&reason.grown, &reason.finding) {
        (Some(function), _) => {
            Some(format!(" The extra time{before} went to running, above all in {}.", printable(function)))
        }
        (None, Some(finding)) if finding.cause == Cause::Compute && change.metric == Metric::Running => None,
        (None, Some(finding)) => {
            Some(format!(" In the extra time{before}, {}.", findings::what_happened(loaded, finding)))
        }
        (None, None) => None,
    }
}

/// Sentences on how much the subject changed, and why.
pub fn description(loaded: &LoadedTrace, change: &Change) -> String {
    let stall = change
        .lone_stall
        .map(|nanos| format!(" One stall of {} has no like on the other side.", duration(nanos)));
    how_much(change) + &stall.unwrap_or_default() + &why(loaded, change).unwrap_or_default()
}

/// Notes on what was not compared because only one side recorded it, and on the speed of the whole machine.
pub fn notes(names: &[String; 2], comparison: &Comparison) -> Vec<String> {
    let common = comparison.common;
    let mut notes = Vec::new();
    let mut note_if_one_sided = |has: [bool; 2], recorded: &str, skipped: &str| {
        if has[BEFORE] != has[AFTER] {
            let name = if has[AFTER] { &names[AFTER] } else { &names[BEFORE] };
            notes.push(format!("Only {name} has {recorded}, so {skipped} are not compared."));
        }
    };
    note_if_one_sided(common.switches, "context switches", "threads' times");
    let is_sampled = common.sampled_states.contains(&true);
    if common.switches[BEFORE] && common.switches[AFTER] && !is_sampled {
        note_if_one_sided(common.wake_ups, "wake-ups", "work items and waits for a CPU");
    }
    note_if_one_sided(common.slices, "slices", "they");
    note_if_one_sided(common.samples, "CPU samples", "functions");

    if is_sampled {
        let skipped = if common.has_readiness() { "work items" } else { "work items and waits for a CPU" };
        notes.push(format!("Threads' states were sampled, so {skipped} are not compared."));
    }
    let both_have_switch_stacks = common.switch_stacks[BEFORE] && common.switch_stacks[AFTER];
    let has_stacks = if both_have_switch_stacks { common.user_stacks } else { common.switch_stacks };
    if has_stacks[BEFORE] != has_stacks[AFTER] {
        notes.push(
            "The two hold different kinds of stacks, so waits by function are not compared.".to_owned(),
        );
    }

    if let Some(drift) = comparison.drift
        && (drift - 1.0).abs() >= NOTABLE_DRIFT
    {
        let percent = 100.0 * (drift - 1.0).abs();
        let way = if drift > 1.0 { "more" } else { "less" };
        notes.push(format!(
            "Most threads' work took {percent:.0}% {way} time in {}. A shift of up to 25% is attributed to the machine.",
            names[AFTER]
        ));
    }
    notes
}
