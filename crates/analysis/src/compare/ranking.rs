//! Puts changes in order: what got worse comes first, and within that, what a user would wait for. A change that only
//! repeats another is dropped, or put after it.
//!
//! Two traces, or two ranges of one, are being compared, and each is a *side*. A *change* is a difference in one figure
//! of a slice, a process, a function or a *pool* (threads whose names differ only in their numbers). Its *cases* are
//! examples from each side, the most typical first.

use std::cmp::Reverse;

use super::{AFTER, Change, Direction, Kind, Metric, Side};
use crate::diagnosis::{Finding, is_same_trouble};
use crate::pools::without_numbers;

/// A change that costs less than a tenth of the costliest in its direction comes after all that cost more.
const MINOR_DIVISOR: u64 = 10;
/// The most changes that are searched for consequences. Each is set against all the others.
const MAX_RELATED: usize = 100;

pub fn sort(changes: &mut Vec<Change>) {
    drop_repeats(changes);
    let max_cost = |direction: Direction| {
        let significant =
            changes.iter().filter(|change| change.is_significant && change.direction == direction);
        significant.map(|change| change.cost).max().unwrap_or(0)
    };
    let max_cost =
        [Direction::Worse, Direction::Better, Direction::Appeared, Direction::Vanished].map(max_cost);
    changes.sort_by_key(|change| {
        let is_minor = change.cost < max_cost[change.direction as usize] / MINOR_DIVISOR;
        let is_rate = change.counts.is_none();
        let rank = (is_minor, change.is_consequence, change.subject.kind, is_rate);
        (
            !change.is_significant,
            change.direction,
            if change.is_significant { Some(rank) } else { None },
            Reverse(change.cost),
        )
    });
}

/// Drops the changes that only repeat a pool's significant change: that of a process with the same figures, and the
/// fall in running time of a pool that got worse in another figure.
fn drop_repeats(changes: &mut Vec<Change>) {
    let pool_changes: Vec<Change> = changes
        .iter()
        .filter(|change| change.subject.kind == Kind::Pool && change.is_significant)
        .cloned()
        .collect();
    changes.retain(|change| {
        let repeats = |pool: &Change| match (change.subject.kind, change.metric, change.direction) {
            (Kind::Process, ..) => (pool.metric, pool.figures) == (change.metric, change.figures),
            // A thread that is held up runs less, which is no gain.
            (Kind::Pool, Metric::Running, Direction::Better) => {
                pool.subject == change.subject && pool.direction == Direction::Worse
            }
            _ => false,
        };
        !pool_changes.iter().any(repeats)
    });
}

fn finding_of(change: &Change) -> Option<&Finding> {
    change.reason.as_ref()?.finding.as_ref()
}

/// Whether the typical case of `inner` lies within a slice with the name of `outer`.
fn lies_within(sides: &[Side; 2], inner: &Change, outer: &Change) -> bool {
    if outer.subject.kind != Kind::Slice {
        return false;
    }
    let Some(case) = inner.cases[inner.greater()].first() else { return false };
    let Some(thread) = case.thread else { return false };
    let around = sides[inner.greater()].loaded.activity.stack_at(thread, case.span.middle());
    around
        .iter()
        .filter(|slice| slice.span.holds(case.span) && slice.span != case.span)
        .any(|slice| slice.name == outer.subject.name || without_numbers(slice.name) == outer.subject.name)
}

/// Whether `change` is only a consequence of `other`. For that, `other` must cost at least half as much as `change`.
/// It must also blame the thread of `change`, be a slice nested with `change`, or have the same cause.
fn follows_from(sides: &[Side; 2], change: &Change, other: &Change) -> bool {
    let thread = |change: &Change| change.cases[change.greater()].first().and_then(|case| case.thread);
    let culprit = finding_of(other).and_then(Finding::culprit);
    let is_its_culprit = culprit.is_some()
        && culprit == thread(change)
        && culprit != thread(other)
        && change.metric != Metric::Ready;
    let is_as_costly = other.cost >= change.cost / 2;
    let is_nested = match (change.subject.kind, other.subject.kind, change.metric) {
        // For a change in the slowest cases the outer slice is the origin, since it is the request that stalled.
        // For any other change the inner slice is the origin, since it is the part that got slower.
        (Kind::Slice, Kind::Slice, Metric::Slowest) => {
            other.metric == Metric::Slowest && lies_within(sides, change, other)
        }
        (Kind::Slice, Kind::Slice, _) => other.metric != Metric::Slowest && lies_within(sides, other, change),
        _ => false,
    };
    // Of the pools that one thing held up, the busiest is most likely the one that a user waits for.
    let rank = |change: &Change| {
        let is_rate = change.counts.is_none();
        (change.subject.kind, is_rate, Reverse((change.busy, change.cost)))
    };
    let has_same_cause = match (finding_of(change), finding_of(other)) {
        _ if change.subject.kind == Kind::Slice || rank(other) >= rank(change) => false,
        (Some(finding), Some(other_finding)) => {
            is_same_trouble(&sides[change.greater()].loaded, finding, other_finding)
                || finding.cause == other_finding.cause && thread(change) == thread(other)
        }
        _ => false,
    };
    is_as_costly && (is_its_culprit || is_nested || has_same_cause)
}

/// Marks the changes that follow from others, and sorts again. The changes must be sorted and have their reasons.
pub fn demote_consequences(sides: &[Side; 2], changes: &mut Vec<Change>) {
    let related = changes.iter().take(MAX_RELATED).take_while(|change| change.is_significant).count();
    // Go from the last, so that of two changes that each follow from the other, the earlier stays in front.
    for index in (0..related).rev() {
        let is_origin = |other: &Change| {
            (other.greater() == AFTER) == (changes[index].greater() == AFTER)
                && other.direction <= changes[index].direction
                && !other.is_consequence
                && follows_from(sides, &changes[index], other)
        };
        changes[index].is_consequence =
            (0..related).any(|other| other != index && is_origin(&changes[other]));
    }
    sort(changes);
}
