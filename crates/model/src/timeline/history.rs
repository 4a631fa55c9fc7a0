//! A thread's history: the one way in which analysis reads what a thread did.
//!
//! A *cut* is a range of a trace that was saved as a file of its own. Its lanes stop at its edges, and it *carries*
//! the intervals that cross those edges or lie just beyond them. A history joins the two, so that delays and wake-up
//! chains get the same answers from a cut as from the original trace.

use std::collections::BTreeMap;

use runlane_trace::event::{Contention, Interval, Span, State, ThreadIndex, Time};

use super::model::Timeline;
use super::thread_lane::ThreadLane;
use super::{IntervalKind, Shares, Totals};

#[derive(Clone, Copy)]
pub struct History<'a> {
    thread: ThreadIndex,
    /// Carried intervals that start before the timeline does.
    before: &'a [Interval],
    /// `None` for a thread that a cut names, but that does not live in its range.
    lane: Option<ThreadLane<'a>>,
    /// Carried intervals that end after the timeline does.
    after: &'a [Interval],
    timeline_span: Span,
    /// For a cut: who ran instead during each delay that crosses an edge, by thread and by the delay's start.
    contentions: Option<&'a BTreeMap<(ThreadIndex, Time), Contention>>,
}

impl Timeline {
    #[inline]
    pub fn history(&self, thread: ThreadIndex) -> History<'_> {
        let surroundings = self.surroundings.as_ref();
        let beyond = surroundings.and_then(|surroundings| surroundings.lanes.get(&thread));
        History {
            thread,
            before: beyond.map_or(&[], |beyond| &beyond.before),
            lane: self.has_lane(thread).then(|| self.lane(thread)),
            after: beyond.map_or(&[], |beyond| &beyond.after),
            timeline_span: self.span,
            contentions: surroundings.map(|surroundings| &surroundings.contentions),
        }
    }
}

/// Queries that look only within the timeline's span.
impl<'a> History<'a> {
    /// The part of the timeline in which the thread lives.
    pub fn life(self) -> Span {
        self.lane.map(ThreadLane::life).unwrap_or_default()
    }

    pub fn totals(self, span: Span) -> Totals {
        self.lane.map(|lane| lane.totals(span)).unwrap_or_default()
    }

    pub fn lifetime_shares(self) -> Shares {
        self.lane.map(ThreadLane::lifetime_shares).unwrap_or_default()
    }

    /// The time in each state between each two of the ascending `edges`.
    pub fn shares(self, edges: &[Time]) -> Vec<Shares> {
        match self.lane {
            Some(lane) => lane.shares(edges),
            None => vec![Shares::default(); edges.len().saturating_sub(1)],
        }
    }

    /// Like [`Self::intervals_in`], but the intervals are clipped to the timeline's span, as the totals are.
    pub fn clipped_intervals_in(self, span: Span) -> impl Iterator<Item = Interval> + 'a {
        self.lane.into_iter().flat_map(move |lane| lane.intervals_in(span))
    }

    /// Visits the intervals of `kind` in `span` that last at least `min_nanos`. `visit` returns the minimum for the rest
    /// of the search, or `None` to stop. An interval that crosses an edge of a cut is seen with its clipped length.
    pub fn for_each_long(
        self,
        kind: IntervalKind,
        span: Span,
        min_nanos: u64,
        visit: impl FnMut(Interval) -> Option<u64>,
    ) {
        if let Some(lane) = self.lane {
            lane.for_each_long(kind, span, min_nanos, visit);
        }
    }
}

/// Queries that give whole intervals, which may reach beyond the timeline's span.
impl<'a> History<'a> {
    /// Whether an interval of the lane stands for itself, and is not just the clipped part of a carried interval.
    fn is_uncarried(self, interval: &Interval) -> bool {
        let Span { from, to } = interval.span;
        let is_before_the_end = |next: &Interval| to <= next.span.from && from < self.timeline_span.to;
        self.before.last().is_none_or(|last| from >= last.span.to)
            && self.after.first().is_none_or(is_before_the_end)
    }

    /// The intervals that end after `time`, and those of no length at it.
    pub fn intervals_from(self, time: Time) -> impl Iterator<Item = Interval> + 'a {
        let is_over = move |interval: &Interval| interval.span.to <= time && interval.span.from < time;
        let remaining = |carried: &'a [Interval]| carried[carried.partition_point(is_over)..].iter().copied();
        let in_lane = self.lane.into_iter().flat_map(move |lane| lane.intervals_from(time));
        remaining(self.before)
            .chain(in_lane.filter(move |interval| self.is_uncarried(interval)))
            .chain(remaining(self.after))
    }

    /// The intervals that start at or before `time`, latest first.
    pub fn intervals_back_from(self, time: Time) -> impl Iterator<Item = Interval> + 'a {
        let begun = |carried: &'a [Interval]| {
            carried[..carried.partition_point(|interval| interval.span.from <= time)].iter().rev().copied()
        };
        let in_lane = self.lane.into_iter().flat_map(move |lane| lane.intervals_back_from(time));
        begun(self.after)
            .chain(in_lane.filter(move |interval| self.is_uncarried(interval)))
            .chain(begun(self.before))
    }

    /// The whole intervals that overlap `span`, and any that starts at its very end.
    pub fn intervals_in(self, span: Span) -> impl Iterator<Item = Interval> + 'a {
        self.intervals_from(span.from).take_while(move |interval| interval.span.from <= span.to)
    }

    pub fn interval_at(self, time: Time) -> Option<Interval> {
        self.intervals_from(time)
            .find(|interval| interval.span.to > time)
            .filter(|interval| interval.span.from <= time)
    }

    /// Who ran instead during the delay that starts at `start`, for a delay that reaches beyond the CPUs' lanes.
    pub fn stored_contention(self, start: Time) -> Option<&'a Contention> {
        self.contentions?.get(&(self.thread, start))
    }

    /// The intervals that cross an edge of the timeline's span.
    pub fn crossing_edges(self) -> impl Iterator<Item = Interval> + 'a {
        let first = self.before.last().filter(|interval| interval.span.to > self.timeline_span.from);
        let last = self.after.first().filter(|interval| interval.span.from < self.timeline_span.to);
        first.into_iter().chain(last).copied()
    }

    /// The nanoseconds of `span` for which the thread was running, and ready, including carried intervals.
    pub fn running_and_ready(self, span: Span) -> (u64, u64) {
        let Shares { mut running, mut ready, .. } =
            self.lane.map(|lane| lane.shares_in(span)).unwrap_or_default();
        for interval in self.before.iter().chain(self.after) {
            let part = interval.span.clipped_to(span);
            let outside = part.nanos() - part.clipped_to(self.timeline_span).nanos();
            match interval.state {
                State::Running { .. } => running = running.saturating_add(outside),
                State::Ready { .. } => ready = ready.saturating_add(outside),
                State::Waiting(_) | State::Unknown => {}
            }
        }
        (running, ready)
    }
}
