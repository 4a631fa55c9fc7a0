//! What changed, by how much and why.

use runlane_analysis::LoadedTrace;
use runlane_analysis::compare::{AFTER, BEFORE, Change, Comparison, Direction, Kind, Metric};
use runlane_analysis::diagnosis::Cause;

use super::{figure, ratio};
use crate::report::activity::slice_name;
use crate::report::findings;
use crate::report::names;
use crate::report::text::printable;
use crate::report::units::count;

/// A smaller drift of the machine is not worth a sentence.
const NOTABLE_DRIFT: f64 = 0.1;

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
    let units = match change.subject.kind {
        Kind::Pool => " turns of work",
        Kind::Process => " runs",
        _ => "",
    };
    let all = count(change.counts.map_or(0, |counts| counts[change.greater()]));
    let what = match change.metric {
        Metric::Median => format!("The median of {all}{units}"),
        Metric::Mean => format!("The mean of {all}{units}"),
        Metric::Slowest => format!("The slowest {} of {all}{units}", count(change.slow_count)),
        Metric::Running => "Its CPU time".to_owned(),
        Metric::Ready => "Its waiting for a CPU".to_owned(),
        Metric::Waiting => "That time".to_owned(),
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

fn why(loaded: &LoadedTrace, change: &Change) -> Option<String> {
    let is_said = change.subject.kind == Kind::Function
        || matches!(change.direction, Direction::Appeared | Direction::Vanished);
    let reason = change.reason.as_ref().filter(|_| !is_said)?;
    let loss = match (&reason.grown, &reason.finding) {
        (Some(grown), _) => format!("running, above all in {}", printable(grown)),
        (None, Some(finding)) if finding.cause == Cause::Compute && change.metric == Metric::Running => {
            return None;
        }
        (None, Some(finding)) => {
            format!("{}{}", if finding.is_shown { "" } else { "likely " }, findings::lost_to(loaded, finding))
        }
        (None, None) => return None,
    };
    Some(format!(" The difference {} {loss}.", if change.greater() == AFTER { "is" } else { "was" }))
}

pub fn account(loaded: &LoadedTrace, change: &Change) -> String {
    how_much(change) + &why(loaded, change).unwrap_or_default()
}

pub fn notes(names: &[String; 2], comparison: &Comparison) -> Vec<String> {
    let common = comparison.common;
    let things = [
        (common.switches, "context switches", "threads' times"),
        (
            if common.switches[BEFORE] && common.switches[AFTER] { common.wake_ups } else { [false; 2] },
            "wake-ups",
            "turns of work and waits for a CPU",
        ),
        (common.slices, "slices", "they"),
        (common.samples, "CPU samples", "functions"),
        (
            if common.switch_stacks == [true; 2] { common.user_stacks } else { common.switch_stacks },
            "such stacks",
            "waits by function",
        ),
    ];
    let on_one_side = things.into_iter().filter(|(has, ..)| has[BEFORE] != has[AFTER]);
    let left_out = on_one_side.map(|(has, what, figures)| match what {
        "such stacks" => format!("The two hold different kinds of stacks, so {figures} are not compared."),
        _ => format!("Only {} has {what}, so {figures} are not compared.", names[usize::from(has[AFTER])]),
    });
    let drift = comparison.drift.filter(|drift| (drift - 1.0).abs() >= NOTABLE_DRIFT).map(|drift| {
let percent = 100.0 * (drift - 1.0).abs();
let way = if drift > 1.0 { "more" } else { "less" };
        format!("Most threads' work took {percent:.0}% {way} time in {}. Up to a quarter is put down to the machine.", names[AFTER])
    });
    left_out.chain(drift).collect()
}
