//! A path, summed: by cause, and by thread and cause.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use runlane_trace::event::{Span, ThreadIndex};

use super::{Cause, Step};

/// More could not be told apart on a screen.
const MAX_KEPT_STEPS: usize = 200_000;

/// The time of each cause.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Breakdown(pub BTreeMap<Cause, u64>);

impl Breakdown {
    pub fn add(&mut self, cause: Cause, nanos: u64) {
        let sum = self.0.entry(cause).or_default();
        *sum = sum.saturating_add(nanos);
    }

    pub fn of(&self, cause: Cause) -> u64 {
        self.0.get(&cause).copied().unwrap_or(0)
    }

    pub fn total(&self) -> u64 {
        self.0.values().fold(0, |sum, &nanos| sum.saturating_add(nanos))
    }

    pub fn largest_first(&self) -> Vec<(Cause, u64)> {
        let mut parts: Vec<(Cause, u64)> = self.0.iter().map(|(&cause, &nanos)| (cause, nanos)).collect();
        parts.sort_by_key(|&(_, nanos)| Reverse(nanos));
        parts
    }
}

/// All of a path's steps on one thread for one cause.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Leg {
    pub thread: ThreadIndex,
    pub cause: Cause,
    pub nanos: u64,
    pub longest: Span,
    pub is_inferred: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Route {
    pub breakdown: Breakdown,
    /// The first ones, to be drawn.
    pub steps: Vec<Step>,
    legs: BTreeMap<(ThreadIndex, Cause), Leg>,
}

impl Route {
    pub fn of(steps: &[Step]) -> Route {
        let mut route = Route::default();
        steps.iter().for_each(|&step| route.add(step));
        route
    }

    pub fn add(&mut self, step: Step) {
        let Step { thread, span, verdict, is_inferred, .. } = step;
        self.breakdown.add(verdict.cause, span.nanos());
        self.steps.extend((self.steps.len() < MAX_KEPT_STEPS).then_some(step));
        let first = Leg { thread, cause: verdict.cause, nanos: 0, longest: span, is_inferred };
        let leg = self.legs.entry((thread, verdict.cause)).or_insert(first);
        leg.nanos = leg.nanos.saturating_add(span.nanos());
        leg.is_inferred |= is_inferred;
        if span.nanos() > leg.longest.nanos() {
            leg.longest = span;
        }
    }

    /// Largest first.
    pub fn legs(&self) -> Vec<Leg> {
        let mut legs: Vec<Leg> = self.legs.values().copied().collect();
        legs.sort_by_key(|leg| (Reverse(leg.nanos), leg.longest.from));
        legs
    }
}
