//! A path, summed by cause, and by thread and cause.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use runlane_trace::event::{Span, ThreadIndex};
use serde::{Deserialize, Serialize};

use super::account::Share;
use super::{ByCause, Cause, Step};

/// More steps than this could not be told apart on a screen.
const MAX_KEPT_STEPS: usize = 200_000;

/// All of a path's steps on one thread for one cause.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Leg {
    pub thread: ThreadIndex,
    pub cause: Cause,
    pub nanos: u64,
    pub longest: Span,
    pub is_inferred: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Route {
    pub by_cause: ByCause,
    /// The first steps, to be drawn.
    pub steps: Vec<Step>,
    legs: BTreeMap<(ThreadIndex, Cause), Leg>,
}

impl Route {
    pub fn of(steps: &[Step]) -> Route {
        let mut route = Route::default();
        for &step in steps {
            route.add(step, step.span.nanos());
        }
        route
    }

    pub(super) fn of_shares(shares: &[Share]) -> Route {
        let mut route = Route::default();
        for share in shares {
            route.add(share.step, share.nanos);
        }
        route
    }

    /// Adds a step that stands for `nanos`.
    fn add(&mut self, step: Step, nanos: u64) {
        let Step { thread, span, label, is_inferred, .. } = step;
        self.by_cause.add(label.cause, nanos);
        if self.steps.len() < MAX_KEPT_STEPS {
            self.steps.push(step);
        }
        let first = Leg { thread, cause: label.cause, nanos: 0, longest: span, is_inferred };
        let leg = self.legs.entry((thread, label.cause)).or_insert(first);
        leg.nanos = leg.nanos.saturating_add(nanos);
        leg.is_inferred |= is_inferred;
        if span.nanos() > leg.longest.nanos() {
            leg.longest = span;
        }
    }

    /// The legs, the largest first.
    pub fn legs(&self) -> Vec<Leg> {
        let mut legs: Vec<Leg> = self.legs.values().copied().collect();
        legs.sort_by_key(|leg| (Reverse(leg.nanos), leg.longest.from));
        legs
    }
}
