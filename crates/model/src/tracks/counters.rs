//! The tracks of counters: values that each hold until the next. An instance is an index into [`Activity::counters`].
//!
//! The *activity* is what a trace holds beside scheduling: slices, counters, interrupts and disk requests.
//!
//! A *lane* is one line on the screen, and an *instance* is one use of a kind of track: here, one counter.

use runlane_trace::event::{CounterValue, Span, Time};

use super::{
    Columns, Item, LaneAddress, Placement, Seek, Track, TrackClass, TrackContext, TrackId, TrackKind,
    TrackLabel, ValueUnit,
};
use crate::activity::{Activity, Counter};
use crate::timeline::Timeline;

pub static KIND: TrackKind = TrackKind {
    name: "counter",
    meaning: "A value that changes over time.",
    class: TrackClass::Events { item_name: "value", has_rows: false },
    is_optional: true,
    track: &CounterTrack,
    derive: None,
};

/// The lane that shows the counter with this index.
pub fn lane_of(timeline: &Timeline, activity: &Activity, counter: u32) -> LaneAddress {
    placement(timeline, &activity.counters[counter as usize]).address(TrackId::of(&KIND), counter)
}

/// A counter's name for use beside the name of the CPU or process that it belongs to. A CPU's frequency and idle state
/// get shorter names.
pub fn short_name<'a>(activity: &'a Activity, counter: &Counter) -> &'a str {
    match (counter.holder.cpu, activity.names.get(counter.name)) {
        (Some(_), CounterValue::FREQUENCY) => "frequency",
        (Some(_), CounterValue::IDLE_STATE) => "idle state",
        (_, name) => name,
    }
}

fn placement(timeline: &Timeline, counter: &Counter) -> Placement {
    Placement::cpu_or_process(timeline, counter.holder.cpu, counter.holder.process)
}

fn counter_of(activity: &Activity, lane: LaneAddress) -> &Counter {
    &activity.counters[lane.instance as usize]
}

struct CounterTrack;

impl Track for CounterTrack {
    fn instances(&self, context: TrackContext) -> Vec<(u32, Placement)> {
        let Some(activity) = context.activity else { return Vec::new() };
        (0..)
            .zip(&activity.counters)
            .map(|(index, counter)| (index, placement(context.timeline, counter)))
            .collect()
    }

    fn label<'a>(&self, context: TrackContext<'a>, lane: LaneAddress) -> Option<TrackLabel<'a>> {
        let activity = context.activity?;
        let counter = counter_of(activity, lane);
        Some(TrackLabel { name: short_name(activity, counter).into(), holder: counter.holder })
    }

    /// The last value holds for ever.
    fn extent(&self, context: TrackContext, lane: LaneAddress) -> Option<Span> {
        let sampled = counter_of(context.activity?, lane).values.extent()?;
        Some(Span::new(sampled.from, Time::MAX))
    }

    fn item_at(&self, context: TrackContext, lane: LaneAddress, time: Time, near: Span) -> Option<Item> {
        let values = &counter_of(context.activity?, lane).values;
        // A counter's only gap is before its first value.
        let time = match values.extent() {
            Some(sampled) if sampled.from > time && near.contains(sampled.from) => sampled.from,
            _ => time,
        };
        Some(Item::CounterValue { counter: lane.instance, span: values.step_at(time).map(|(span, _)| span) })
    }

    fn neighbour(&self, context: TrackContext, lane: LaneAddress, seek: Seek) -> Option<Time> {
        let values = &counter_of(context.activity?, lane).values;
        let mut times = values.around_and_after(seek.from).map(|(time, _)| time);
        if seek.is_forward {
            times.find(|&time| time > seek.from)
        } else {
            times.next().filter(|&time| time < seek.from)
        }
    }

    fn columns<'a>(&self, context: TrackContext<'a>, lane: LaneAddress, edges: &[Time]) -> Columns<'a> {
        let Some(activity) = context.activity else { return Columns::Pending };
        let counter = counter_of(activity, lane);
        let bounds = edges.windows(2).map(|pair| counter.values.bounds_in(Span::new(pair[0], pair[1])));
        let is_frequency =
            counter.holder.cpu.is_some() && activity.names.get(counter.name) == CounterValue::FREQUENCY;
        let unit = if is_frequency { ValueUnit::Kilohertz } else { ValueUnit::Unspecified };
        Columns::Ranges(bounds.collect(), unit)
    }
}
