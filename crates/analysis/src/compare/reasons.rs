//! Why a change came about: the cause that grew most on its cases' critical paths, and the code.

use runlane_trace::base::capped::CappedSum;
use runlane_trace::event::{Span, State, ThreadIndex};
use runlane_trace::stacks::Role;
use rustc_hash::FxHashMap;

use super::glossary::Glossary;
use super::{Case, Change, Direction, Kind, Metric, Side};
use crate::diagnosis::{Breakdown, Cause, Finding, Step};

const MAX_EXPLAINED: usize = 40;

#[derive(Clone, Debug)]
pub struct Reason {
    /// On the change's greater side. A trace without switches gives none.
    pub finding: Option<Finding>,
    /// For more running, the function that gained most. That need not be where most of it is.
    pub grown: Option<String>,
}

fn on_threads(cases: &[Case]) -> Vec<(ThreadIndex, Span)> {
    cases.iter().filter_map(|case| Some((case.thread?, case.span))).collect()
}

fn finding(sides: &[Side; 2], change: &Change) -> Option<Finding> {
    let greater = change.greater();
    let lesser = 1 - change.greater();
    let is_counted = |thread: ThreadIndex, step: &Step| match change.metric {
        Metric::Running => step.thread == thread && step.state.is_running(),
        Metric::Ready => step.thread == thread && matches!(step.state, State::Ready { .. }),
        Metric::Waiting => matches!(step.verdict.cause, Cause::Lock | Cause::PriorityInversion | Cause::Disk),
        Metric::Median | Metric::Mean | Metric::Slowest | Metric::Count => true,
    };
    // Windows differ in length between the sides, and hold only the state in question.
    let usual = match change.counts {
        Some(_) => sides[lesser].loaded.mean_breakdown(&on_threads(&change.cases[lesser])),
        None => Breakdown::default(),
    };
    sides[greater].loaded.contrast(&on_threads(&change.cases[greater]), &usual, &is_counted)
}

fn grown_function(sides: &[Side; 2], glossary: &Glossary, change: &Change) -> Option<String> {
    let mut gains: FxHashMap<&str, f64> = FxHashMap::default();
    for (side, Side { loaded, .. }) in sides.iter().enumerate() {
        let code = loaded.code?;
        let cases = on_threads(&change.cases[side]);
        let nanos: u64 = cases.iter().map(|(_, span)| span.nanos()).capped_sum();
        let unit = if change.counts.is_some() { cases.len() as f64 } else { nanos as f64 };
        let sign = if side == change.greater() { 1.0 } else { -1.0 };
        for sample in cases
            .iter()
            .flat_map(|&(thread, span)| code.occurrences(loaded.timeline, Role::Sample, thread, span))
        {
            if let Some(name) = glossary.of_side(side).own(code, sample.stack) {
                *gains.entry(name).or_default() += sign * sample.weight as f64 / unit;
            }
        }
    }
    let most = gains
        .into_iter()
        .filter(|&(_, gain)| gain > 0.0)
        .max_by(|one, other| one.1.total_cmp(&other.1).then(one.0.cmp(other.0)));
    most.map(|(name, _)| name.to_owned())
}

/// To the first significant ones of each direction.
pub fn add(sides: &[Side; 2], glossary: &Glossary, changes: &mut [Change]) {
    let significant = changes.partition_point(|change| change.is_significant);
    let by_direction = changes[..significant].chunk_by_mut(|one, next| one.direction == next.direction);
    for change in by_direction.flat_map(|all| all.iter_mut().take(MAX_EXPLAINED)) {
        let finding = finding(sides, change);
        let is_running =
            finding.as_ref().map_or(change.metric == Metric::Running, |own| own.cause == Cause::Compute);
        let is_on_both = matches!(change.direction, Direction::Worse | Direction::Better);
        let grown = match change.subject.kind {
            Kind::Function => Some(change.subject.name.clone()),
            _ if is_running && is_on_both => grown_function(sides, glossary, change),
            _ => None,
        };
        change.reason = Some(Reason { finding, grown });
    }
}
