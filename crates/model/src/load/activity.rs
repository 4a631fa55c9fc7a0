//! Reads a trace's *activity*: its slices, counters, interrupts and disk requests. That takes a separate pass over the
//! events, after the timeline's, so a command that needs only the scheduler never decodes them.

use std::ops::ControlFlow;

use runlane_trace::base::error::{Error, ErrorKind};
use runlane_trace::base::monitor::Monitor;
use runlane_trace::base::parallel::{self, Pipe};
use runlane_trace::event::{ActivityEvent, Event, Kinds};
use runlane_trace::os::overflow;
use runlane_trace::stream::{Trace, run_pass_inlined};

use super::sections;
use crate::activity::{Activity, ActivityBuilder};
use crate::timeline::Timeline;

/// Whether a loaded trace may have any slices, counters, interrupts or disk requests.
pub fn has_activity(trace: &Trace) -> bool {
    trace.has_activity()
}

/// Takes the activity of the given `kinds` from the cache, or else reads it from the trace. The result may hold other
/// kinds too.
pub fn load_activity(
    trace: &Trace,
    timeline: &Timeline,
    kinds: Kinds,
    monitor: &Monitor,
) -> Result<Activity, Error> {
    if !trace.has_activity() || kinds == Kinds::NONE {
        return Ok(ActivityBuilder::new(timeline).finish());
    }
    let section = format!("tracks-{:x}", kinds.bits());
    let read_trace = || read(trace, timeline, kinds, monitor);
    sections::fetch_or_read(trace, &section, monitor, read_trace, |activity| activity.problems.clone())
}

fn read(trace: &Trace, timeline: &Timeline, kinds: Kinds, monitor: &Monitor) -> Result<Activity, Error> {
    let mut builder = ActivityBuilder::new(timeline);
    let produce = |pipe: &mut Pipe<ActivityEvent>| {
        let sink = |event: Event| match event {
            Event::Activity(event)
                if event.kind().intersects(kinds) || matches!(*event, ActivityEvent::Leftover(..)) =>
            {
                pipe.push(*event)
            }
            _ => ControlFlow::Continue(()),
        };
        run_pass_inlined(trace, kinds, monitor, sink, || {})
    };
    // Storing events can spill pages to a temporary file. If that fails, the pass stops.
    let mut spill_result = Ok(());
    let mut consume = |events: &[ActivityEvent]| {
        for event in events {
            builder.add(event);
        }
        spill_result = overflow::check();
        if spill_result.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    };
    let problems = parallel::pipe(produce, |events| consume(events.as_slice()));
    let problems =
        spill_result.map_err(ErrorKind::from).and(problems).map_err(|kind| kind.at(trace.path()))?;
    let mut activity = builder.finish();
    for problem in problems.list().iter().filter(|problem| !timeline.problems.has(problem.kind)) {
        activity.problems.add(problem.kind, problem.count, || problem.message.clone());
    }
    Ok(activity)
}
