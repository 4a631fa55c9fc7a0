//! A thread's history: the one way in which analysis reads what a thread did.
//!
//! A cut's lanes stop at its edges, and the cut carries the intervals just beyond them. A history joins the two, so
//! its users get the same answers from a cut as from the original trace.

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
    /// The timeline's span.
    edges: Span,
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
            edges: self.span,
            contentions: surroundings.map(|surroundings| &surroundings.contentions),
        }
    }
}

/// These look only within the timeline's span.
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

    /// Like [`Self::intervals_in`], but clipped to the timeline's span, so that they add up to the totals.
    pub fn clipped_intervals_in(self, span: Span) -> impl Iterator<Item = Interval> + 'a {
        self.lane.into_iter().flat_map(move |lane| lane.intervals_in(span))
    }

    /// As [`ThreadLane::for_each_long`]. It knows only the clipped length of those that cross an edge.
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

/// These give whole intervals, which may reach beyond the timeline's span.
impl<'a> History<'a> {
    /// Whether an interval of the lane is more than the inner part of a carried one.
    fn is_own(self, interval: &Interval) -> bool {
        let Span { from, to } = interval.span;
        let is_before_the_end = |next: &Interval| to <= next.span.from && from < self.edges.to;
        self.before.last().is_none_or(|last| from >= last.span.to)
            && self.after.first().is_none_or(is_before_the_end)
    }

    /// The intervals that end after `time`, and those of no length at it.
    pub fn intervals_from(self, time: Time) -> impl Iterator<Item = Interval> + 'a {
        let is_over = move |interval: &Interval| interval.span.to <= time && interval.span.from < time;
        let rest = |carried: &'a [Interval]| carried[carried.partition_point(is_over)..].iter().copied();
        let own = self.lane.into_iter().flat_map(move |lane| lane.intervals_from(time));
        rest(self.before).chain(own.filter(move |interval| self.is_own(interval))).chain(rest(self.after))
    }

    /// The intervals that start at or before `time`, latest first.
    pub fn intervals_back_from(self, time: Time) -> impl Iterator<Item = Interval> + 'a {
        let begun = |carried: &'a [Interval]| {
            carried[..carried.partition_point(|interval| interval.span.from <= time)].iter().rev().copied()
        };
        let own = self.lane.into_iter().flat_map(move |lane| lane.intervals_back_from(time));
        begun(self.after).chain(own.filter(move |interval| self.is_own(interval))).chain(begun(self.before))
    }

    /// A run that starts at the very end of `span` is one of them.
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
        let first = self.before.last().filter(|interval| interval.span.to > self.edges.from);
        let last = self.after.first().filter(|interval| interval.span.from < self.edges.to);
        first.into_iter().chain(last).copied()
    }

    pub fn running_and_ready(self, span: Span) -> (u64, u64) {
        let totals = self.totals(span);
        let mut running = totals.running;
        let mut ready = totals.ready();
        for interval in self.before.iter().chain(self.after) {
            let part = interval.span.clipped_to(span);
            let outside = part.nanos() - part.clipped_to(self.edges).nanos();
            match interval.state {
                State::Running { .. } => running = running.saturating_add(outside),
                State::Ready { .. } => ready = ready.saturating_add(outside),
                State::Waiting(_) | State::Unknown => {}
            }
        }
        (running, ready)
    }
}
