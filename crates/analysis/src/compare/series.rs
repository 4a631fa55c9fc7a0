//! What is kept of one subject in one trace: the lengths of its occurrences, or its time in equal windows.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::hash::BuildHasher;

use runlane_trace::event::{Span, ThreadIndex, Time};
use rustc_hash::FxBuildHasher;

use super::Subject;

/// More would tell nothing new about what is typical.
const MAX_SAMPLED: usize = 8192;
const LONGEST_KEPT: usize = 64;
pub const WINDOWS: usize = 60;

/// One occurrence, or one window.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Case {
    /// `None` for an asynchronous slice.
    pub thread: Option<ThreadIndex>,
    pub span: Span,
}

#[derive(Default)]
pub struct Lengths {
    pub count: u64,
    pub total: u64,
    /// All, or of very many a fair sample. In time order, once sealed.
    pub sample: Vec<Case>,
    /// Longest first, once sealed.
    pub longest: Vec<Case>,
    /// Whose work it is, and how many threads did it.
    pub pools: BTreeSet<Subject>,
    pub threads: u64,
    /// One in two to the power of this is in the sample.
    thinning: u32,
    min_long: u64,
}

/// Every nth would be fooled by work that repeats in a pattern.
fn is_sampled(case: &Case, thinning: u32) -> bool {
    let hash = FxBuildHasher.hash_one(case.span.from);
    FxBuildHasher.hash_one(hash ^ hash >> 29).trailing_zeros() >= thinning
}

impl Lengths {
    #[inline]
    pub fn add(&mut self, case: Case) {
        self.count += 1;
        self.total = self.total.saturating_add(case.span.nanos());
        if is_sampled(&case, self.thinning) {
            self.sample.push(case);
        }
        if self.sample.len() > MAX_SAMPLED {
            self.thinning += 1;
            self.sample.retain(|case| is_sampled(case, self.thinning));
        }
        if case.span.nanos() >= self.min_long {
            self.longest.push(case);
        }
        if self.longest.len() == 2 * LONGEST_KEPT {
            self.keep_longest();
            self.min_long = self.longest[LONGEST_KEPT - 1].span.nanos().saturating_add(1);
        }
    }

    fn keep_longest(&mut self) {
        self.longest.sort_by_key(|case| (Reverse(case.span.nanos()), case.span.from));
        self.longest.truncate(LONGEST_KEPT);
    }

    pub fn seal(&mut self) {
        self.keep_longest();
        self.sample.sort_by_key(|case| case.span.from);
    }

    pub fn mean(&self) -> u64 {
        self.total / self.count.max(1)
    }

    /// The sample, shortest first.
    pub fn by_length(&self) -> Vec<Case> {
        let mut all = self.sample.clone();
        all.sort_by_key(|case| case.span.nanos());
        all
    }

    pub fn sampled_nanos(&self) -> Vec<u64> {
        self.sample.iter().map(|case| case.span.nanos()).collect()
    }

    pub fn longest_nanos(&self) -> Vec<u64> {
        self.longest.iter().map(|case| case.span.nanos()).collect()
    }
}

/// The edges of a range's windows.
pub struct Windows(pub Vec<Time>);

impl Windows {
    pub fn of(span: Span) -> Windows {
        let edge = |at: usize| span.from + (u128::from(span.nanos()) * at as u128 / WINDOWS as u128) as u64;
        Windows((0..=WINDOWS).map(edge).collect())
    }

    pub fn span(&self, window: usize) -> Span {
        Span::new(self.0[window], self.0[window + 1])
    }

    pub fn holding(&self, time: Time) -> usize {
        self.0.partition_point(|&edge| edge <= time).clamp(1, WINDOWS) - 1
    }
}

pub struct Rates {
    pub nanos: [u64; WINDOWS],
    /// In each window, the thread that added most at once, and how much.
    chiefs: [Option<(u64, ThreadIndex)>; WINDOWS],
    pub pools: BTreeSet<Subject>,
}

impl Default for Rates {
    fn default() -> Rates {
        Rates { nanos: [0; WINDOWS], chiefs: [None; WINDOWS], pools: BTreeSet::new() }
    }
}

impl Rates {
    #[inline]
    pub fn add(&mut self, window: usize, thread: ThreadIndex, nanos: u64) {
        self.nanos[window] = self.nanos[window].saturating_add(nanos);
        self.chiefs[window] = self.chiefs[window].max(Some((nanos, thread)).filter(|_| nanos > 0));
    }

    pub fn total(&self) -> u64 {
        self.nanos.iter().fold(0, |sum, &nanos| sum.saturating_add(nanos))
    }

    /// The windows that hold any of it, from the one in which its middle nanosecond lies to the fullest.
    pub fn cases(&self, windows: &Windows) -> Vec<Case> {
        let mut order: Vec<usize> = (0..WINDOWS).collect();
        order.sort_by_key(|&window| self.nanos[window]);
        let half = self.total() / 2;
        let mut passed = 0_u64;
        let is_in_lesser_half = |&window: &usize| {
            passed = passed.saturating_add(self.nanos[window]);
            passed <= half
        };
        let case =
            |window: usize| Some(Case { thread: Some(self.chiefs[window]?.1), span: windows.span(window) });
        order.into_iter().skip_while(is_in_lesser_half).filter_map(case).collect()
    }
}
