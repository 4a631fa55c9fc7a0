//! Collects the activity (slices, counters, interrupts, disk requests and calls) and the recorded marks of a cut.
//!
//! A *cut* is a time range of a *source* trace, exported as a trace of its own. *Recorded* marks are those that the
//! recording itself holds, as opposed to those that users added.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use runlane_model::timeline::{TidIndex, Timeline};
use runlane_trace::base::error::Fallible;
use runlane_trace::event::{
    ActivityEvent, BlockingCall, CounterValue, DiskName, Event, Kinds, Mark, Membership, Span, State,
    ThreadIndex,
};
use runlane_trace::stream::run_pass;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Export;

#[derive(Default)]
pub struct CutActivity {
    /// The whole events that touch the range, and the counters' values, cgroups and disks' names that hold
    /// as it begins, sorted by end time.
    pub events: Vec<ActivityEvent>,
    /// The highest frequency of any CPU in the whole trace, against which a slow CPU is judged.
    pub top_frequency: Option<u64>,
}

/// Reads the whole trace's activity, and keeps what a cut of `range` needs.
pub fn gather(export: &Export, range: Span) -> Fallible<CutActivity> {
    if !export.trace.has_activity() {
        return Ok(CutActivity::default());
    }
    // If the source is itself a cut, it stores the top frequency of the trace that it came from.
    let mut top_frequency = export.trace.cut().and_then(|plan| plan.sections.top_frequency);
    let mut kept = Vec::new();
    let mut last_values = FxHashMap::default();
    let mut memberships = BTreeMap::new();
    let mut disk_names = Vec::new();
    let threads = TidIndex::new(export.timeline);
    // A wait that crosses an edge of the range may have been seen only outside it.
    let is_of_a_wait_in_range = |call: &BlockingCall| {
        let thread = threads.at(call.tid, call.span.from);
        let interval = thread.and_then(|thread| export.timeline.history(thread).interval_at(call.span.from));
        interval.is_some_and(|wait| matches!(wait.state, State::Waiting(_)) && wait.span.touches(range))
    };
    let mut keep = |event: Event| {
        let Event::Activity(event) = event else { return ControlFlow::Continue(()) };
        if let ActivityEvent::Counter(counter) = &*event
            && counter.cpu.is_some()
            && counter.name == CounterValue::FREQUENCY
        {
            top_frequency = top_frequency.max(Some(counter.value.as_f64() as u64));
        }
        match &*event {
            // A leftover fits in no track, such as an end with no beginning.
            ActivityEvent::Leftover(..) => {}
            ActivityEvent::Counter(counter) if counter.time < range.from => {
                let key = (counter.name.clone(), counter.pid, counter.tid, counter.cpu);
                last_values.insert(key, *event);
            }
            ActivityEvent::Membership(member) if member.time < range.from => {
                let thread = threads.at(member.tid, member.time);
                if let Some(process) = thread.and_then(|thread| export.timeline.thread(thread).process) {
                    memberships.insert(process, member.cgroup.clone());
                }
            }
            ActivityEvent::DiskName(disk) => disk_names.push(disk.clone()),
            _ if event.span().touches(range) => kept.push(*event),
            ActivityEvent::Call(call) if is_of_a_wait_in_range(call) => kept.push(*event),
            _ => {}
        }
        ControlFlow::Continue(())
    };
    run_pass(export.trace, Kinds::ACTIVITY, export.monitor, &mut keep)?;
    kept.extend(names_of_used_disks(disk_names, &kept));
    kept.splice(..0, first_memberships(export.timeline, memberships, range));
    let mut initial_values: Vec<_> = last_values.into_iter().collect();
    initial_values.sort_by(|(left, _), (right, _)| left.cmp(right));
    let mut events: Vec<ActivityEvent> = initial_values
        .into_iter()
        .map(|(_, event)| event)
        .chain(kept)
        .map(ActivityEvent::without_secrets)
        .collect();
    events.sort_by_key(|event| event.span().to);
    Ok(CutActivity { events, top_frequency })
}

fn names_of_used_disks(mut names: Vec<DiskName>, events: &[ActivityEvent]) -> Vec<ActivityEvent> {
    let used: FxHashSet<&str> = events
        .iter()
        .filter_map(
            |event| if let ActivityEvent::Disk(request) = event { Some(&*request.device) } else { None },
        )
        .collect();
    names.retain(|disk| used.contains(&*disk.device));
    names.into_iter().map(ActivityEvent::DiskName).collect()
}

/// The cgroup that each process is in as `range` begins. It is given for a thread that lives then, since the one that
/// was seen in it may not be in the cut.
fn first_memberships(
    timeline: &Timeline,
    mut by_process: BTreeMap<u32, String>,
    range: Span,
) -> Vec<ActivityEvent> {
    let living = timeline.thread_indices().filter(|&thread| timeline.lives_in(thread, range));
    let membership = |thread: ThreadIndex| {
        let cgroup = by_process.remove(&timeline.thread(thread).process?)?;
        Some(ActivityEvent::Membership(Membership {
            time: range.from,
            tid: timeline.thread(thread).tid,
            cgroup,
        }))
    };
    living.filter_map(membership).collect()
}

/// The recording's own marks that touch `range`. Of the marks that are also slices, the timeline keeps only a count, so
/// if there are any, the marks are read from the trace again.
pub fn recorded_marks(export: &Export, range: Span) -> Fallible<Vec<Mark>> {
    if export.timeline.slice_marks == 0 {
        return Ok(export
            .timeline
            .recorded_marks
            .iter()
            .filter(|mark| mark.span().touches(range))
            .cloned()
            .collect());
    }
    let mut marks = Vec::new();
    let mut keep = |event: Event| {
        if let Event::Mark(mark) = event
            && mark.is_recorded()
            && mark.span().touches(range)
        {
            marks.push(mark.without_secrets());
        }
        ControlFlow::Continue(())
    };
    run_pass(export.trace, Kinds::MARKS, export.monitor, &mut keep)?;
    marks.sort();
    Ok(marks)
}
