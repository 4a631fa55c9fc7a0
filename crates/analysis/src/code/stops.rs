//! A thread's *stops*: its times off the CPU, each from a switch out to the next switch in, with the stack that it was
//! blocked or preempted in.
//!
//! A `Code` is a trace's stacks, with the function names that have been found for them. An *occurrence* is one
//! recording of a stack, with its time.

use std::iter::Peekable;

use runlane_model::activity::borrowing_reach;
use runlane_model::timeline::Timeline;
use runlane_trace::event::{Interval, Span, State, ThreadIndex, Time, Wake};
use runlane_trace::stacks::{Occurrence, StackId, StackRole};

use super::Code;
use crate::graph::Wait;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stop {
    /// The wait and the ready intervals together.
    pub span: Span,
    /// The empty stack if none was recorded. Where waits were sampled, a short one may have the stack of one near it.
    pub stack: StackId,
    /// The wake-up that ended the wait.
    pub wake: Option<Wake>,
    /// False if the thread was only preempted.
    pub has_wait: bool,
    /// False if the trace does not show the thread leave a CPU.
    pub follows_a_run: bool,
}

fn is_off_cpu(interval: &Interval) -> bool {
    matches!(interval.state, State::Waiting(_) | State::Ready { .. })
}

/// Takes the occurrences up to and including `time`.
fn take_until(
    occurrences: &mut Peekable<impl Iterator<Item = Occurrence>>,
    time: Time,
) -> impl Iterator<Item = Occurrence> {
    std::iter::from_fn(move || occurrences.next_if(|occurrence| occurrence.time <= time))
}

/// The stack of a brief wait that was seen in `stop`, or else near it. `last` is the latest up to the stop's end, and
/// `next` is the first after that.
fn brief_stack(stop: &Stop, last: Option<Occurrence>, next: Option<Occurrence>) -> Option<Occurrence> {
    if !stop.has_wait {
        return None;
    }
    if let Some(own) = last.filter(|last| last.time >= stop.span.from) {
        return Some(own);
    }
    let reach = borrowing_reach(stop.span)?;
    let neighbours = last.into_iter().chain(next).filter(|seen| reach.contains(seen.time));
    neighbours.min_by_key(|seen| seen.time.nanos().abs_diff(stop.span.from.nanos()))
}

impl Code {
    fn has_kernel_and_runtime(&self, stack: StackId) -> bool {
        let mut functions = self.functions_of(stack).map(|function| &self.functions[function]);
        functions.next().is_some_and(|leaf| leaf.layer.is_kernel())
            && functions.any(|own| own.is_from_runtime)
    }

    /// The stack of a look at the thread during `wait`, if it has what the stack of the switch lacks: a runtime's frames.
    /// Only some waits have a look, so it serves to name code, and never to tell waits' places apart.
    pub(crate) fn seen_with_runtime(
        &self,
        timeline: &Timeline,
        thread: ThreadIndex,
        wait: Span,
    ) -> Option<StackId> {
        let seen = [StackRole::Stopped, StackRole::BriefWait]
            .into_iter()
            .flat_map(|role| self.occurrences(timeline, role, thread, wait));
        seen.map(|own| own.stack).find(|&stack| self.has_kernel_and_runtime(stack))
    }

    /// The stack by which to name the code of `wait`: one with a runtime's frames if there is one, or else its own.
    pub(crate) fn stack_to_name(&self, timeline: &Timeline, wait: &Wait) -> StackId {
        self.seen_with_runtime(timeline, wait.thread, wait.span).unwrap_or(wait.stack)
    }

    /// A thread's stops that touch `span`, whole and in time order.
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
            earlier.find(|interval| !is_off_cpu(interval)).map_or(Time::MIN, |interval| interval.span.from);
        let from_start = Span::new(start, Time::MAX);
        let mut intervals = history.intervals_from(start).peekable();
        let mut switch_out_stacks =
            self.occurrences(timeline, StackRole::Stop, thread, from_start).peekable();
        let mut blocked_stacks =
            self.occurrences(timeline, StackRole::Stopped, thread, from_start).peekable();
        let reach = borrowing_reach(Span::new(start, start)).map_or(start, |reach| reach.from);
        let mut brief_stacks =
            self.occurrences(timeline, StackRole::BriefWait, thread, Span::new(reach, Time::MAX)).peekable();
        let mut last_brief = None;
        let stops = std::iter::from_fn(move || {
            // Skip to the next interval off the CPU, and note the run that ends where that starts.
            let mut run = None;
            while let Some(other) = intervals.next_if(|interval| !is_off_cpu(interval)) {
                run = if other.state.is_running() { Some(other.span) } else { None };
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
                intervals.next_if(|interval| is_off_cpu(interval) && interval.span.from <= stop.span.to)
            {
                stop.span.to = part.span.to;
                stop.wake = stop.wake.or(part.state.wake());
                stop.has_wait |= matches!(part.state, State::Waiting(_)) || part.state.wake().is_some();
            }
            let run_start = run.map_or(from, |run| run.from);
            let at_switch_out =
                take_until(&mut switch_out_stacks, from).last().filter(|last| last.time >= run_start);
            // Some recorders take a blocked thread's stack just before the switch.
            let just_before =
                take_until(&mut blocked_stacks, from).last().filter(|last| last.time > run_start);
            // `reduce` keeps the first occurrence, but uses up the others too.
            let meanwhile = take_until(&mut blocked_stacks, stop.span.to).reduce(|first, _| first);
            last_brief = take_until(&mut brief_stacks, stop.span.to).last().or(last_brief);
            stop.stack = at_switch_out
                .or(meanwhile)
                .or(just_before)
                .or_else(|| brief_stack(&stop, last_brief, brief_stacks.peek().copied()))
                .map_or(StackId::EMPTY, |occurrence| occurrence.stack);
            Some(stop)
        });
        stops
            .skip_while(move |stop| stop.span.to < span.from)
            .take_while(move |stop| stop.span.from <= span.to)
    }

    /// The stop that holds `part`, which is the span of a wait or of a ready interval.
    pub fn stop_around(&self, timeline: &Timeline, thread: ThreadIndex, part: Span) -> Option<Stop> {
        self.stops(timeline, thread, part).find(|stop| stop.span.holds(part))
    }
}
