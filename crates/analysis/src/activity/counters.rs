//! Summarises each counter over a range: its bounds, its mean and its peak.
//!
//! The *activity* is what a trace holds beside scheduling: slices, counters, interrupts and disk requests. A *scope* is
//! the time and the threads that a question is about.

use runlane_model::activity::{Activity, Bounds, Counter};
use runlane_model::timeline::Timeline;
use runlane_trace::base::monitor::Monitor;
use runlane_trace::event::{Level, Span, Time};

use super::Scope;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CounterTally {
    /// The counter's index in `Activity::counters`.
    pub counter: u32,
    /// How many values were recorded in the range, including repeats of the same value.
    pub count: u64,
    /// The minimum and maximum, including the value that holds at the range's start.
    pub bounds: Bounds,
    /// The mean over time: each value weighs as long as it holds.
    pub mean: f64,
    /// When the counter first has its maximum in the range.
    pub peak: Time,
}

/// A tally for each counter that has a value in the scope's span. A CPU's counters belong to no thread, so no filter
/// hides them.
pub fn tallies(
    activity: &Activity,
    timeline: &Timeline,
    scope: &Scope,
    monitor: &Monitor,
) -> Vec<CounterTally> {
    let in_scope = scope.audience(timeline);
    // A counter's last value holds until the trace ends.
    // `timeline.reach` is the span of the scheduler's events, widened to take in marks and other events.
    let whole_trace = activity.extent.map_or(timeline.reach, |extent| extent.joined(timeline.reach));
    let end = whole_trace.to.min(scope.span.to);
    let counters = (0..)
        .zip(&activity.counters)
        .filter(|(_, counter)| counter.holder.cpu.is_some() || in_scope.has(counter.holder));
    counters
        .take_while(|_| !monitor.is_stopped())
        .filter_map(|(index, counter)| tally(index, counter, Span::new(scope.span.from, end)))
        .collect()
}

fn tally(index: u32, counter: &Counter, span: Span) -> Option<CounterTally> {
    let mut values =
        counter.values.around_and_after(span.from).take_while(|&(time, _)| time <= span.to).peekable();
    let mut found: Option<CounterTally> = None;
    let mut area: f64 = 0.0;
    let mut nanos: u64 = 0;
    let mut last = Level::Whole(0);
    while let Some((time, value)) = values.next() {
        let held = Span::new(time, values.peek().map_or(span.to, |&(next, _)| next)).clipped_to(span);
        // Skip a value from before the span that is replaced right at its start.
        if time < span.from && held.nanos() == 0 && values.peek().is_some() {
            continue;
        }
        let tally = found.get_or_insert(CounterTally {
            counter: index,
            count: 0,
            bounds: Bounds::of(value),
            mean: 0.0,
            peak: held.from,
        });
        if time >= span.from {
            tally.count += 1;
        }
        if value > tally.bounds.greatest {
            tally.peak = held.from;
        }
        tally.bounds = tally.bounds.joined(Bounds::of(value));
        area += value.as_f64() * held.nanos() as f64;
        nanos += held.nanos();
        last = value;
    }
    let mean = if nanos == 0 { last.as_f64() } else { area / nanos as f64 };
    found.map(|tally| CounterTally {
        // Rounding must not take the mean outside the bounds.
        mean: mean.clamp(tally.bounds.least.as_f64(), tally.bounds.greatest.as_f64()),
        ..tally
    })
}
