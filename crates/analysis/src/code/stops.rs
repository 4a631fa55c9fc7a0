//! A thread's times off the CPU, each from a switch out to the next switch in, with the stack that it stood in.

use std::iter::Peekable;

use runlane_model::timeline::Timeline;
use runlane_trace::event::{Interval, Span, State, ThreadIndex, Time, Wake};
use runlane_trace::stacks::{Occurrence, Role, StackId};

use super::Code;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stop {
    /// Its wait and its ready intervals together.
    pub span: Span,
    /// Empty if none was recorded.
    pub stack: StackId,
    pub wake: Option<Wake>,
    /// Otherwise it was only preempted.
    pub has_wait: bool,
    /// Otherwise the trace does not show the thread leave a CPU.
    pub follows_a_run: bool,
}

fn is_off(interval: &Interval) -> bool {
    matches!(interval.state, State::Waiting(_) | State::Ready { .. })
}

/// Takes all up to `time`.
fn take_until(
    occurrences: &mut Peekable<impl Iterator<Item = Occurrence>>,
    time: Time,
) -> impl Iterator<Item = Occurrence> {
    std::iter::from_fn(move || occurrences.next_if(|occurrence| occurrence.time <= time))
}

impl Code {
    /// Those that touch `span`, whole and in order.
    pub fn stops<'a>(
        &'a self,
        timeline: &'a Timeline,
        thread: ThreadIndex,
        span: Span,
    ) -> impl Iterator<Item = Stop> + 'a {
        let history = timeline.history(thread);
        // The stack of a stop that is under way may lie as early as the run before it.
        let mut earlier = history.intervals_back_from(span.from);
        let start =
            earlier.find(|interval| !is_off(interval)).map_or(Time::MIN, |interval| interval.span.from);
        let rest = Span::new(start, Time::MAX);
        let mut intervals = history.intervals_from(start).peekable();
        let mut leaving = self.occurrences(timeline, Role::Stop, thread, rest).peekable();
        let mut standing = self.occurrences(timeline, Role::Stopped, thread, rest).peekable();
        let all = std::iter::from_fn(move || {
            let mut run = None;
            while let Some(other) = intervals.next_if(|interval| !is_off(interval)) {
                run = Some(other.span).filter(|_| other.state.is_running());
            }
            let from = intervals.peek()?.span.from;
            let run = run.filter(|run| run.to == from);
            let mut stop = Stop {
                span: Span::new(from, from),
                stack: StackId::EMPTY,
                wake: None,
                has_wait: false,
                follows_a_run: run.is_some(),
            };
            while let Some(part) =
                intervals.next_if(|interval| is_off(interval) && interval.span.from <= stop.span.to)
            {
                stop.span.to = part.span.to;
                stop.wake = stop.wake.or(part.state.wake());
                stop.has_wait |= matches!(part.state, State::Waiting(_)) || part.state.wake().is_some();
            }
            let began = run.map_or(from, |run| run.from);
            let on_leaving = take_until(&mut leaving, from).last().filter(|last| last.time >= began);
            // Some recorders take this kind just before the switch.
            let just_before = take_until(&mut standing, from).last().filter(|last| last.time > began);
            let meanwhile = take_until(&mut standing, stop.span.to).reduce(|first, _| first);
            stop.stack = on_leaving.or(meanwhile).or(just_before).map_or(StackId::EMPTY, |found| found.stack);
            Some(stop)
        });
        all.skip_while(move |stop| stop.span.to < span.from).take_while(move |stop| stop.span.from <= span.to)
    }

    /// The one that holds an interval of a wait or a delay.
    pub fn stop_around(&self, timeline: &Timeline, thread: ThreadIndex, part: Span) -> Option<Stop> {
        self.stops(timeline, thread, part).find(|stop| stop.span.holds(part))
    }
}
