//! A thread's stretches, whole. In a cut that is more than its lane, which stops at the edges.

use runlane_trace::event::{Segment, Span, State, ThreadIndex, Time};

use super::model::Timeline;
use super::thread_lane::ThreadLane;

#[derive(Clone, Copy)]
pub struct History<'a> {
    before: &'a [Segment],
    /// None for a thread that does not live in the cut.
    lane: Option<ThreadLane<'a>>,
    after: &'a [Segment],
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
    /// Whether a stretch of the lane is more than the inner part of a carried one.
    fn is_own(self, segment: &Segment) -> bool {
        let Span { from, to } = segment.span;
        let is_before_the_end = |next: &Segment| to <= next.span.from && from < self.edges.to;
        self.before.last().is_none_or(|last| from >= last.span.to)
            && self.after.first().is_none_or(is_before_the_end)
    }

    /// The stretches that end after `time`, and those of no length at it.
    pub fn segments_from(self, time: Time) -> impl Iterator<Item = Segment> + 'a {
        let is_over = move |segment: &Segment| segment.span.to <= time && segment.span.from < time;
        let rest = |carried: &'a [Segment]| carried[carried.partition_point(is_over)..].iter().copied();
        let own = self.lane.into_iter().flat_map(move |lane| lane.segments_from(time));
        rest(self.before).chain(own.filter(move |segment| self.is_own(segment))).chain(rest(self.after))
    }

    /// The stretches that start at or before `time`, latest first.
    pub fn segments_back_from(self, time: Time) -> impl Iterator<Item = Segment> + 'a {
        let begun = |carried: &'a [Segment]| {
            carried[..carried.partition_point(|segment| segment.span.from <= time)].iter().rev().copied()
        };
        let own = self.lane.into_iter().flat_map(move |lane| lane.segments_back_from(time));
        begun(self.after).chain(own.filter(move |segment| self.is_own(segment))).chain(begun(self.before))
    }

    /// A run that starts at the very end of `span` is one of them.
    pub fn segments_in(self, span: Span) -> impl Iterator<Item = Segment> + 'a {
        self.segments_from(span.from).take_while(move |segment| segment.span.from <= span.to)
    }

    pub fn segment_at(self, time: Time) -> Option<Segment> {
        self.segments_from(time)
            .find(|segment| segment.span.to > time)
            .filter(|segment| segment.span.from <= time)
    }

    /// The stretches that the lane has only a part of.
    pub fn crossing_edges(self) -> impl Iterator<Item = Segment> + 'a {
        let first = self.before.last().filter(|segment| segment.span.to > self.edges.from);
        let last = self.after.first().filter(|segment| segment.span.from < self.edges.to);
        first.into_iter().chain(last).copied()
    }

    pub fn running_and_ready(self, span: Span) -> (u64, u64) {
        let totals = self.lane.map(|lane| lane.totals(span)).unwrap_or_default();
        let mut running = totals.running;
        let mut ready = totals.ready();
        for segment in self.before.iter().chain(self.after) {
            let part = segment.span.clipped_to(span);
            let outside = part.nanos() - part.clipped_to(self.edges).nanos();
            match segment.state {
                State::Running { .. } => running = running.saturating_add(outside),
                State::Ready { .. } => ready = ready.saturating_add(outside),
                State::Waiting(_) | State::Unknown => {}
            }
        }
        (running, ready)
    }
}
