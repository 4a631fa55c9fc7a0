//! The order of changes: what got worse, and of that first what a user would wait for.

use std::cmp::Reverse;

use super::{AFTER, Change, Direction, Kind, Metric, Side};
use crate::pools::without_numbers;

/// One that costs less than this part of the worst comes after all that cost more.
const MINOR_DIVISOR: u64 = 10;
/// Each is set against all the others.
const MAX_RELATED: usize = 100;

pub fn sort(changes: &mut Vec<Change>) {
    drop_echoes(changes);
    let worst = |direction: Direction| {
        let own = changes.iter().filter(|change| change.is_significant && change.direction == direction);
        own.map(|change| change.cost).max().unwrap_or(0)
    };
    let worst = [Direction::Worse, Direction::Better, Direction::Appeared, Direction::Vanished].map(worst);
    changes.sort_by_key(|change| {
        let is_minor = change.cost < worst[change.direction as usize] / MINOR_DIVISOR;
        let is_rate = change.counts.is_none();
        let rank = (is_minor, change.is_consequence, change.subject.kind, is_rate);
        (
            !change.is_significant,
            change.direction,
            change.is_significant.then_some(rank),
            Reverse(change.cost),
        )
    });
}

fn drop_echoes(changes: &mut Vec<Change>) {
    let of_pools: Vec<Change> = changes
        .iter()
        .filter(|change| change.subject.kind == Kind::Pool && change.is_significant)
        .cloned()
        .collect();
    changes.retain(|change| {
        let is_echo_of = |pool: &Change| match (change.subject.kind, change.metric, change.direction) {
            (Kind::Process, ..) => (pool.metric, pool.figures) == (change.metric, change.figures),
            // A thread that is held up runs less, which is no gain.
            (Kind::Pool, Metric::Running, Direction::Better) => {
                pool.subject == change.subject && pool.direction == Direction::Worse
            }
            _ => false,
        };
        !of_pools.iter().any(is_echo_of)
    });
}

/// Whether `inner`'s typical case lies in a slice of `outer`'s name.
fn lies_within(sides: &[Side; 2], inner: &Change, outer: &Change) -> bool {
    let Some(case) = inner.cases[inner.greater()].first().filter(|_| outer.subject.kind == Kind::Slice)
    else {
        return false;
    };
    let around =
        case.thread.map(|thread| sides[inner.greater()].loaded.activity.stack_at(thread, case.span.middle()));
    around
        .into_iter()
        .flatten()
        .filter(|slice| slice.span.holds(case.span) && slice.span != case.span)
        .any(|slice| slice.name == outer.subject.name || without_numbers(slice.name) == outer.subject.name)
}

fn follows_from(sides: &[Side; 2], change: &Change, other: &Change) -> bool {
    let thread = |change: &Change| change.cases[change.greater()].first().and_then(|case| case.thread);
    let finding = |change: &'_ Change| {
        let finding = change.reason.as_ref()?.finding.as_ref()?;
        Some((finding.cause, finding.blame.thread()))
    };
    let culprit = finding(other).and_then(|(_, culprit)| culprit);
    let is_its_culprit = culprit.is_some()
        && culprit == thread(change)
        && culprit != thread(other)
        && change.metric != Metric::Ready;
    let is_as_costly = other.cost >= change.cost / 2;
    let is_nested = match (change.subject.kind, other.subject.kind, change.metric) {
        // A stall is told by the whole request that it held up, and slower work by the part that got slower.
        (Kind::Slice, Kind::Slice, Metric::Slowest) => {
            other.metric == Metric::Slowest && lies_within(sides, change, other)
        }
        (Kind::Slice, Kind::Slice, _) => other.metric != Metric::Slowest && lies_within(sides, other, change),
        _ => false,
    };
    // Of the pools that one thing held up, the busiest is most likely the one that a user waits for.
    let rank =
        |change: &Change| (change.subject.kind, change.counts.is_none(), Reverse((change.busy, change.cost)));
    let is_retold = change.subject.kind != Kind::Slice
        && rank(other) < rank(change)
        && finding(change).is_some()
        && finding(change) == finding(other)
        && (culprit.is_some() || thread(change) == thread(other));
    is_as_costly && (is_its_culprit || is_nested || is_retold)
}

/// Once they have their reasons.
pub fn put_consequences_later(sides: &[Side; 2], changes: &mut Vec<Change>) {
    let related = changes.iter().take(MAX_RELATED).take_while(|change| change.is_significant).count();
    // From the last, so that of two that each follow from the other, the earlier stays.
    for at in (0..related).rev() {
        let is_origin = |other: &Change| {
            (other.greater() == AFTER) == (changes[at].greater() == AFTER)
                && other.direction <= changes[at].direction
                && !other.is_consequence
                && follows_from(sides, &changes[at], other)
        };
        changes[at].is_consequence = (0..related).any(|other| other != at && is_origin(&changes[other]));
    }
    sort(changes);
}
