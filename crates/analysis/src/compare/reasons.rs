//! Finds why a change came about: the cause that grew most on the critical paths of its cases, and the function that
//! gained most running.
//!
//! Two traces, or two ranges of one, are being compared, and each is a *side*. A *change* is a difference in one
//! figure, and its *greater* side has the larger value. Its *cases* are example spans from each side: occurrences, or
//! for a *rate* (time per second) windows of the range.

use runlane_trace::base::capped::CappedSum;
use runlane_trace::event::{Span, State, ThreadIndex};
use runlane_trace::stacks::StackRole;
use rustc_hash::FxHashMap;

use super::function_names::FunctionNames;
use super::{Case, Change, Direction, Kind, Metric, Side};
use crate::diagnosis::{ByCause, Cause, Finding, Step};
use crate::graph::Idleness;

/// The most changes of each direction that get a reason.
const MAX_EXPLAINED: usize = 40;

#[derive(Clone, Debug)]
pub struct Reason {
    /// The cause, found on the change's greater side. A trace without switches gives none.
    pub finding: Option<Finding>,
    /// If the change is more running, the function that gained most. That need not be where most of the running is.
    pub grown: Option<String>,
}

/// The thread and the span of each case that has a thread.
fn on_threads(cases: &[Case]) -> Vec<(ThreadIndex, Span)> {
    cases.iter().filter_map(|case| Some((case.thread?, case.span))).collect()
}

/// The cause that takes most time in the greater side's cases, beyond what it takes in the other side's.
fn finding(sides: &[Side; 2], change: &Change) -> Option<Finding> {
    let greater = change.greater();
    let lesser = 1 - change.greater();
    let is_counted = |thread: ThreadIndex, step: &Step| match change.metric {
        Metric::Running => step.thread == thread && step.state.is_running(),
        Metric::Ready => step.thread == thread && matches!(step.state, State::Ready { .. }),
        Metric::Waiting => matches!(step.label.cause, Cause::Lock | Cause::PriorityInversion | Cause::Disk),
        Metric::Blocked => {
            step.thread != thread || step.wait.is_some_and(|wait| wait.idleness == Idleness::Blocked)
        }
        Metric::Median | Metric::Mean | Metric::Slowest | Metric::Count => true,
    };
    // A rate's cases are windows. Those differ in length between the sides, and only the state in question is counted
    // in them, so nothing is subtracted.
    let is_rate = change.counts.is_none();
    let usual = if is_rate {
        ByCause::default()
    } else {
        sides[lesser].loaded.mean_by_cause(&on_threads(&change.cases[lesser]))
    };
    sides[greater].loaded.contrast(&on_threads(&change.cases[greater]), &usual, &is_counted)
}

/// The function whose samples grew most, per case or for a rate per nanosecond, from the lesser side to the greater.
fn grown_function(sides: &[Side; 2], names: &FunctionNames, change: &Change) -> Option<String> {
    let mut gains: FxHashMap<&str, f64> = FxHashMap::default();
    for (side, Side { loaded, .. }) in sides.iter().enumerate() {
        let code = loaded.code?;
        let cases = on_threads(&change.cases[side]);
        let nanos: u64 = cases.iter().map(|(_, span)| span.nanos()).capped_sum();
        let is_rate = change.counts.is_none();
        let divisor = if is_rate { nanos as f64 } else { cases.len() as f64 };
        let sign = if side == change.greater() { 1.0 } else { -1.0 };
        for sample in cases
            .iter()
            .flat_map(|&(thread, span)| code.occurrences(loaded.timeline, StackRole::Sample, thread, span))
        {
            if let Some(name) = names.of_side(side).own_function_name(code, sample.stack) {
                *gains.entry(name).or_default() += sign * sample.weight as f64 / divisor;
            }
        }
    }
    let greatest = gains.into_iter().filter(|&(_, gain)| gain > 0.0).max_by(
        |&(name, gain), &(other_name, other_gain)| gain.total_cmp(&other_gain).then(name.cmp(other_name)),
    );
    greatest.map(|(name, _)| name.to_owned())
}

/// Gives a reason to the first significant changes of each direction. `changes` must be sorted.
pub fn add_reasons(sides: &[Side; 2], names: &FunctionNames, changes: &mut [Change]) {
    let significant = changes.partition_point(|change| change.is_significant);
    let by_direction = changes[..significant].chunk_by_mut(|one, next| one.direction == next.direction);
    for change in by_direction.flat_map(|same_direction| same_direction.iter_mut().take(MAX_EXPLAINED)) {
        let finding = finding(sides, change);
        let is_running = finding
            .as_ref()
            .map_or(change.metric == Metric::Running, |finding| finding.cause == Cause::Compute);
        let is_on_both = matches!(change.direction, Direction::Worse | Direction::Better);
        let grown = match change.subject.kind {
            Kind::Function => Some(change.subject.name.clone()),
            _ if is_running && is_on_both => grown_function(sides, names, change),
            _ => None,
        };
        change.reason = Some(Reason { finding, grown });
    }
}
