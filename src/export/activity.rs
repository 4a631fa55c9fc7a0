//! The slices, counters, interrupts, disk requests and recorded marks that a cut needs.

use std::ops::ControlFlow;

use runlane_trace::base::error::Fallible;
use runlane_trace::event::{ActivityEvent, CounterValue, Event, Kinds, Mark, Span};
use runlane_trace::stream::run_pass;
use rustc_hash::FxHashMap;

use super::Export;

#[derive(Default)]
pub struct CutActivity {
    /// Those that touch the range, whole, and each counter's last value before it. They are in the order of their ends.
    pub events: Vec<ActivityEvent>,
    /// The highest frequency of any CPU in the whole trace, against which a low one is judged.
    pub top_frequency: Option<u64>,
}

pub fn gather(export: &Export, reach: Span) -> Fallible<CutActivity> {
    if !export.trace.has_activity() {
        return Ok(CutActivity::default());
    }
    let mut top_frequency = export.trace.cut().and_then(|plan| plan.sections.top_frequency);
    let mut kept = Vec::new();
    let mut last_values = FxHashMap::default();
    let keep = |event: Event| {
        let Event::Activity(event) = event else { return ControlFlow::Continue(()) };
        if let ActivityEvent::Counter(one) = &*event
            && one.cpu.is_some()
            && one.name == CounterValue::FREQUENCY
        {
            top_frequency = top_frequency.max(Some(one.value.as_f64() as u64));
        }
        match &*event {
            ActivityEvent::Leftover(..) => {}
            ActivityEvent::Counter(one) if one.time < reach.from => {
                let counter = (one.name.clone(), one.pid, one.tid, one.cpu);
                last_values.insert(counter, *event);
            }
            _ => kept.extend(event.span().touches(reach).then_some(*event)),
        }
        ControlFlow::Continue(())
    };
    run_pass(export.trace, Kinds::ACTIVITY, export.monitor, keep, || {})?;
    let mut first: Vec<_> = last_values.into_iter().collect();
    first.sort_by(|(one, _), (other, _)| one.cmp(other));
    let mut events: Vec<ActivityEvent> =
        first.into_iter().map(|(_, event)| event).chain(kept).map(ActivityEvent::without_secrets).collect();
    events.sort_by_key(|event| event.span().to);
    Ok(CutActivity { events, top_frequency })
}

/// With those that are slices too, which the timeline only counts.
pub fn recorded_marks(export: &Export, reach: Span) -> Fallible<Vec<Mark>> {
    if export.timeline.slice_marks == 0 {
        return Ok(export
            .timeline
            .recorded_marks
            .iter()
            .filter(|mark| mark.span().touches(reach))
            .cloned()
            .collect());
    }
    let mut marks = Vec::new();
    let keep = |event: Event| {
        if let Event::Mark(mark) = event
            && mark.id.is_none()
            && mark.span().touches(reach)
        {
            marks.push(mark.without_secrets());
        }
        ControlFlow::Continue(())
    };
    run_pass(export.trace, Kinds::MARKS, export.monitor, keep, || {})?;
    marks.sort();
    Ok(marks)
}
