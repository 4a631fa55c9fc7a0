//! What is kept of one subject on one side: the lengths of its occurrences, or its time in equal windows. Both take
//! bounded memory.
//!
//! Two traces, or two ranges of one, are being compared, and each is a *side*. A *subject* is what is compared: a
//! slice's name, a process, a function, or a *pool* (threads whose names differ only in their numbers).

use std::cmp::Reverse;
use std::collections::BTreeSet;

use runlane_trace::event::{Span, ThreadIndex, Time};

use super::ComparedSubject;
use crate::sampling::is_sampled;

/// The largest sample of occurrences. More would tell nothing new about what is typical.
const MAX_SAMPLED: usize = 8192;
/// How many of the longest occurrences are kept beside the sample.
const LONGEST_KEPT: usize = 64;
/// The number of equal windows that a side's range is divided into.
pub const WINDOWS: usize = 60;

/// One example of a subject: an occurrence in a series of lengths, or a window in a series of rates.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Case {
    /// `None` for an asynchronous slice.
    pub thread: Option<ThreadIndex>,
    pub span: Span,
}

/// The lengths of one subject's occurrences.
#[derive(Default)]
pub struct LengthSeries {
    pub count: u64,
    /// The sum of all the lengths, in nanoseconds.
    pub total: u64,
    /// All the occurrences, or a fair sample if there are very many. In time order after `seal`.
    pub sample: Vec<Case>,
    /// The longest occurrences. Longest first after `seal`.
    pub longest: Vec<Case>,
    /// The pools whose work this is.
    pub pools: BTreeSet<ComparedSubject>,
    /// For a pool's work items, how many threads had any. Otherwise 0.
    pub threads: u64,
    /// The sample holds about one in `2.pow(thinning)` occurrences.
    thinning: u32,
    /// A shorter occurrence cannot be among the longest.
    min_longest_nanos: u64,
}

impl LengthSeries {
    #[inline]
    pub fn add(&mut self, case: Case) {
        self.count += 1;
        self.total = self.total.saturating_add(case.span.nanos());
        if is_sampled(case.span.from, self.thinning) {
            self.sample.push(case);
        }
        if self.sample.len() > MAX_SAMPLED {
            self.thinning += 1;
            self.sample.retain(|case| is_sampled(case.span.from, self.thinning));
        }
        if case.span.nanos() >= self.min_longest_nanos {
            self.longest.push(case);
        }
        if self.longest.len() == 2 * LONGEST_KEPT {
            self.keep_longest();
            self.min_longest_nanos = self.longest[LONGEST_KEPT - 1].span.nanos().saturating_add(1);
        }
    }

    fn keep_longest(&mut self) {
        self.longest.sort_by_key(|case| (Reverse(case.span.nanos()), case.span.from));
        self.longest.truncate(LONGEST_KEPT);
    }

    /// Sorts the lists, once all occurrences have been added.
    pub fn seal(&mut self) {
        self.keep_longest();
        self.sample.sort_by_key(|case| case.span.from);
    }

    pub fn mean(&self) -> u64 {
        self.total / self.count.max(1)
    }

    /// The sample, shortest first.
    pub fn by_length(&self) -> Vec<Case> {
        let mut sorted = self.sample.clone();
        sorted.sort_by_key(|case| case.span.nanos());
        sorted
    }

    pub fn sampled_nanos(&self) -> Vec<u64> {
        self.sample.iter().map(|case| case.span.nanos()).collect()
    }

    pub fn longest_nanos(&self) -> Vec<u64> {
        self.longest.iter().map(|case| case.span.nanos()).collect()
    }
}

/// The edges of a range's windows.
#[derive(Clone)]
pub struct Windows(pub Vec<Time>);

impl Windows {
    pub fn of(span: Span) -> Windows {
        let edge =
            |index: usize| span.from + (u128::from(span.nanos()) * index as u128 / WINDOWS as u128) as u64;
        Windows((0..=WINDOWS).map(edge).collect())
    }

    pub fn span(&self, window: usize) -> Span {
        Span::new(self.0[window], self.0[window + 1])
    }

    /// The window that holds `time`, or else the nearest.
    pub fn holding(&self, time: Time) -> usize {
        self.0.partition_point(|&edge| edge <= time).clamp(1, WINDOWS) - 1
    }
}

/// The time that one subject took in each window.
pub struct RateSeries {
    pub nanos: [u64; WINDOWS],
    /// For each window, the largest single addition and its thread.
    top_threads: [Option<(u64, ThreadIndex)>; WINDOWS],
    /// The longest single interval, for the series of a pool's blocked or ready time.
    pub longest: Option<Case>,
    /// The pools whose time this is.
    pub pools: BTreeSet<ComparedSubject>,
}

impl Default for RateSeries {
    fn default() -> RateSeries {
        RateSeries {
            nanos: [0; WINDOWS],
            top_threads: [None; WINDOWS],
            longest: None,
            pools: BTreeSet::new(),
        }
    }
}

impl RateSeries {
    #[inline]
    pub fn add(&mut self, window: usize, thread: ThreadIndex, nanos: u64) {
        self.nanos[window] = self.nanos[window].saturating_add(nanos);
        if nanos > 0 {
            self.top_threads[window] = self.top_threads[window].max(Some((nanos, thread)));
        }
    }

    pub fn longest_nanos(&self) -> u64 {
        self.longest.map_or(0, |case| case.span.nanos())
    }

    pub fn note_longest(&mut self, case: Case) {
        if case.span.nanos() > self.longest_nanos() {
            self.longest = Some(case);
        }
    }

    pub fn total(&self) -> u64 {
        self.nanos.iter().fold(0, |sum, &nanos| sum.saturating_add(nanos))
    }

    /// Example windows: those in which the subject took most time, as many as hold half of its total. Each has the
    /// thread that added most to it. The least busy comes first, so that the first is typical and not extreme.
    pub fn cases(&self, windows: &Windows) -> Vec<Case> {
        let mut order: Vec<usize> = (0..WINDOWS).collect();
        order.sort_by_key(|&window| self.nanos[window]);
        let half = self.total() / 2;
        let mut passed = 0_u64;
        let is_in_lesser_half = |&window: &usize| {
            passed = passed.saturating_add(self.nanos[window]);
            passed <= half
        };
        let case = |window: usize| {
            let (_, thread) = self.top_threads[window]?;
            Some(Case { thread: Some(thread), span: windows.span(window) })
        };
        order.into_iter().skip_while(is_in_lesser_half).filter_map(case).collect()
    }
}
