//! Each counter over a range.

use runlane_model::activity::{Activity, Bounds, Counter};
use runlane_model::timeline::Timeline;
use runlane_trace::base::monitor::Monitor;
use runlane_trace::event::{Level, Span, Time};

use super::Scope;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CounterTally {
    /// Its place among the counters.
    pub counter: u32,
    /// The values that were recorded in the range, repeated ones too.
    pub count: u64,
    /// With the value that holds at the range's start.
    pub bounds: Bounds,
    /// Each value weighs as long as it holds.
    pub mean: f64,
    /// When it first has its greatest value.
    pub peak: Time,
}

/// Those that have a value in the scope's span. A CPU's are of no thread, so no filter hides them.
pub fn tallies(
    activity: &Activity,
    timeline: &Timeline,
    scope: &Scope,
    monitor: &Monitor,
) -> Vec<CounterTally> {
    let audience = scope.audience(timeline);
    // A last value holds until the trace ends.
    let end =
        activity.extent.map_or(timeline.reach, |extent| extent.joined(timeline.reach)).to.min(scope.span.to);
    let counters = (0..)
        .zip(&activity.counters)
        .filter(|(_, counter)| counter.holder.cpu.is_some() || audience.has(counter.holder));
    counters
        .take_while(|_| !monitor.is_stopped())
        .filter_map(|(place, counter)| tally(place, counter, Span::new(scope.span.from, end)))
        .collect()
}

fn tally(place: u32, counter: &Counter, span: Span) -> Option<CounterTally> {
    let mut values =
        counter.values.around_and_after(span.from).take_while(|&(time, _)| time <= span.to).peekable();
    let mut found: Option<CounterTally> = None;
    let mut area: f64 = 0.0;
    let mut nanos: u64 = 0;
    let mut last = Level::Whole(0);
    while let Some((time, value)) = values.next() {
        let held = Span::new(time, values.peek().map_or(span.to, |&(next, _)| next)).clipped_to(span);
        if time < span.from && held.nanos() == 0 && values.peek().is_some() {
            continue;
        }
        let tally = found.get_or_insert(CounterTally {
            counter: place,
            count: 0,
            bounds: Bounds::of(value),
            mean: 0.0,
            peak: held.from,
        });
        tally.count += u64::from(time >= span.from);
        tally.peak = if value > tally.bounds.greatest { held.from } else { tally.peak };
        tally.bounds = tally.bounds.joined(Bounds::of(value));
        area += value.as_f64() * held.nanos() as f64;
        nanos += held.nanos();
        last = value;
    }
    let mean = if nanos == 0 { last.as_f64() } else { area / nanos as f64 };
    found.map(|tally| CounterTally {
        mean: mean.clamp(tally.bounds.least.as_f64(), tally.bounds.greatest.as_f64()),
        ..tally
    })
}
