//! The sentences in which the Details panel describes a track's item at the cursor, or the lack of one.
//!
//! An *item* is one thing on a lane, such as an interval, a slice or a counter's value. A *level* is a count that rises
//! and falls, such as the depth of a run queue. The *activity* is what a trace holds beside scheduling: slices,
//! counters, interrupts and disk requests.

use runlane_model::activity::Activity;
use runlane_model::tracks::{Item, LaneAddress, Owner, TrackClass};
use runlane_trace::event::{Contention, Level, Span, ThreadIndex};

use crate::report::explain::{self, Description};
use crate::report::{activity, units};
use crate::ui::pane::PaneContext;

/// Details names an interrupt and those nested in it, up to this many in all.
const MAX_NAMED_INTERRUPTS: usize = 4;

/// A description with no exact figures.
pub fn plain(headline: String, more: &str) -> Description {
    Description { headline, exact: String::new(), more: more.to_owned() }
}

/// `contention` says who ran instead, if the cursor is in a delay and that has been worked out.
pub fn describe(lane: LaneAddress, contention: Option<&Contention>, context: PaneContext) -> Description {
    let cell = context.pane.cursor_cell();
    // The cell's end belongs to the next cell.
    let near = Span::new(cell.from, cell.to.shifted(-1));
    let (track, data) = context.track_of(lane);
    track
        .item_at(data, lane, context.pane.cursor, near)
        .and_then(|item| describe_item(item, lane, contention, context))
        .unwrap_or_else(|| describe_gap(lane, context))
}

/// `None` if the cursor is better described as being at no item.
fn describe_item(
    item: Item,
    lane: LaneAddress,
    contention: Option<&Contention>,
    context: PaneContext,
) -> Option<Description> {
    let PaneContext { document, timeline, pane } = context;
    match item {
        Item::Interval(interval) => {
            let thread = lane.thread()?;
            if timeline.thread(thread).exited == Some(pane.cursor) {
                return None;
            }
            let mut description = explain::interval(timeline, thread, interval);
            if let Some(contention) = contention {
                description.more =
                    format!("{} {}", description.more, explain::contention(timeline, contention));
            }
            Some(description)
        }
        Item::CpuSlice(cpu_slice) => Some(explain::cpu_slice(timeline, lane.cpu()?, cpu_slice)),
        Item::Level(level) => Some(explain::level(timeline, lane.owner?, lane.kind(), level)),
        Item::Slice { id, .. } => {
            let activity = document.activity()?;
            Some(activity::slice(activity, timeline, &activity.slice(id)))
        }
        Item::DiskRequest { request, .. } => {
            let activity = document.activity()?;
            Some(activity::request(activity, timeline, &activity.disks.requests[request as usize]))
        }
        Item::Interrupt { cpu, span } => {
            let activity = document.activity()?;
            let touching = activity.interrupts.cpus[cpu as usize].all_in(span);
            let nested: Vec<(Span, u16)> =
                touching.filter(|&(inner, _)| span.holds(inner)).take(MAX_NAMED_INTERRUPTS).collect();
            activity::interrupts(activity, timeline, cpu, &nested)
        }
        Item::CounterValue { counter, .. } => Some(describe_counter(document.activity()?, counter, context)),
    }
}

/// The counter's value at the cursor itself, and how far it varies within the cursor's cell.
fn describe_counter(
    activity: &Activity,
    index: u32,
    PaneContext { timeline, pane, .. }: PaneContext,
) -> Description {
    let counter = &activity.counters[index as usize];
    let until_trace_end = |span: Span| Span::new(span.from, span.to.min(pane.view.whole.to));
    let step = counter.values.step_at(pane.cursor).map(|(span, value)| (until_trace_end(span), value));
    let text = |value: Level| activity::counter_value(activity, counter, value);
    let more = match counter.values.bounds_in(pane.cursor_cell()) {
        Some(bounds) if bounds.least != bounds.greatest => {
            format!("Within this cell it runs from {} to {}.", text(bounds.least), text(bounds.greatest))
        }
        _ => String::new(),
    };
    Description { more, ..activity::counter(activity, timeline, counter, step) }
}

fn describe_gap(lane: LaneAddress, context: PaneContext) -> Description {
    match (lane.kind().class, lane.owner) {
        (TrackClass::Events { item_name, has_rows }, _) => {
            let hint = if has_rows {
                "The . key goes to the next. Enter selects one, and Space folds or unfolds the rows."
            } else {
                "The . key goes to the next."
            };
            plain(format!("No {item_name} here"), hint)
        }
        (TrackClass::State, Some(Owner::Thread(thread))) => describe_outside_life(thread, context),
        (TrackClass::State, _) => plain(String::new(), lane.kind().meaning),
    }
}

/// Says why a thread has no state at the cursor.
fn describe_outside_life(
    index: ThreadIndex,
    PaneContext { document, timeline, pane }: PaneContext,
) -> Description {
    let thread = timeline.thread(index);
    let life = timeline.lane(index).life();
    let name = explain::thread(timeline, index);
    let time_text = |time| units::instant(timeline.clock.since_zero(time));
    if let Some(exit) = thread.exited.filter(|&exit| exit <= pane.cursor) {
        let lived = thread.started.map(|start| format!("It lived for {}.", units::duration(exit - start)));
        let verb = if exit == pane.cursor { "exits" } else { "exited" };
        plain(format!("{name} {verb} at {}", time_text(exit)), &lived.unwrap_or_default())
    } else if pane.cursor < life.from {
        plain(format!("{name} starts later, at {}", time_text(life.from)), "The . key goes there.")
    } else if document.is_growing() {
        plain(format!("{name} has not loaded this far"), "")
    } else {
        plain(format!("{name} is last seen at {}", time_text(life.to)), "")
    }
}
