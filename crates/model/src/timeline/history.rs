//! A thread's intervals, whole. In a cut that is more than its lane, which stops at the edges.

use runlane_trace::event::{Interval, Span, State, ThreadIndex, Time};

use super::model::Timeline;
use super::thread_lane::ThreadLane;

#[derive(Clone, Copy)]
pub struct History<'a> {
    before: &'a [Interval],
    /// None for a thread that does not live in the cut.
    lane: Option<ThreadLane<'a>>,
    after: &'a [Interval],
    edges: Span,
}

impl Timeline {
    pub fn history(&self, thread: ThreadIndex) -> History<'_> {
        let beyond = self.surroundings.as_ref().and_then(|surroundings| surroundings.lanes.get(&thread));
        History {
            before: beyond.map_or(&[], |beyond| &beyond.before),
            lane: self.has_lane(thread).then(|| self.lane(thread)),
            after: beyond.map_or(&[], |beyond| &beyond.after),
            edges: self.span,
        }
    }
}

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

    /// The intervals that the lane has only a part of.
    pub fn crossing_edges(self) -> impl Iterator<Item = Interval> + 'a {
        let first = self.before.last().filter(|interval| interval.span.to > self.edges.from);
        let last = self.after.first().filter(|interval| interval.span.from < self.edges.to);
        first.into_iter().chain(last).copied()
    }

    pub fn running_and_ready(self, span: Span) -> (u64, u64) {
        let totals = self.lane.map(|lane| lane.totals(span)).unwrap_or_default();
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
