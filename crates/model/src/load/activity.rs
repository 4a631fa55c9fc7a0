//! Reading a trace's slices, counters, interrupts and disk requests. It comes after the timeline, in a pass of its own.

use std::ops::ControlFlow;

use runlane_trace::base::error::{Error, ErrorKind};
use runlane_trace::base::monitor::Monitor;
use runlane_trace::base::parallel::{self, Pipe};
use runlane_trace::event::{ActivityEvent, Event, Kinds};
use runlane_trace::os::overflow;
use runlane_trace::stream::{Trace, run_pass};

use super::sections;
use crate::activity::{Activity, Builder};
use crate::timeline::Timeline;

/// Whether a loaded trace may have any.
pub fn has_activity(trace: &Trace) -> bool {
    trace.has_activity()
}

/// Of those `kinds`, and perhaps of others.
pub fn load_activity(
    trace: &Trace,
    timeline: &Timeline,
    kinds: Kinds,
    monitor: &Monitor,
) -> Result<Activity, Error> {
    if !trace.has_activity() || kinds == Kinds::NONE {
        return Ok(Builder::new(timeline).finish());
    }
    let section = format!("tracks-{:x}", kinds.bits());
    let read_trace = || read(trace, timeline, kinds, monitor);
    sections::fetch_or_read(trace, &section, monitor, read_trace, |activity| activity.problems.clone())
}

fn read(trace: &Trace, timeline: &Timeline, kinds: Kinds, monitor: &Monitor) -> Result<Activity, Error> {
    let mut builder = Builder::new(timeline);
    let produce = |pipe: &mut Pipe<ActivityEvent>| {
        let sink = |event: Event| match event {
            Event::Activity(event)
                if event.kind().any_of(kinds) || matches!(*event, ActivityEvent::Leftover(..)) =>
            {
                pipe.push(*event)
            }
            _ => ControlFlow::Continue(()),
        };
        run_pass(trace, kinds, monitor, sink, || {})
    };
    let mut room = Ok(());
    let consume = |events: &[ActivityEvent]| {
        events.iter().for_each(|event| builder.add(event));
        room = overflow::check();
        if room.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    };
    let problems = parallel::pipe(produce, consume);
    let problems = room.map_err(ErrorKind::from).and(problems).map_err(|kind| kind.at(trace.path()))?;
    let mut activity = builder.finish();
    for problem in problems.list().iter().filter(|problem| !timeline.problems.has(problem.kind)) {
        activity.problems.add(problem.kind, problem.count, || problem.message.clone());
    }
    Ok(activity)
}
