//! Commands about findings: showing one's evidence, keeping one as a mark, and asking about what is at the cursor.
//!
//! A *finding* is a cause of slowness, with its victim, its culprit and its cost. A *critical path* is the chain of
//! work and waits, across threads, that decided how long something took. A *step* is one span of it, on one thread. To
//! *lift* lanes is to list them together at the top of the pane.

use runlane_analysis::contention::contention;
use runlane_analysis::delays::Delay;
use runlane_analysis::diagnosis::{Finding, Question, Route, Step, SubjectKind, Topic};
use runlane_model::tracks::{self, Item, LaneAddress, Owner};
use runlane_trace::event::{Interval, Span, State, ThreadIndex, Time};

use super::{CommandContext, marks};
use crate::report::findings;
use crate::ui::pane::Selection;
use crate::ui::pane::findings::{CriticalPath, ExplainRequest};
use crate::ui::panels;

/// At most this many threads of a critical path are lifted to the top.
const MAX_LANES: usize = 6;

fn finding(cx: &CommandContext, index: usize) -> Option<Finding> {
    cx.pane.findings.answer()?.explanation.findings.get(index).cloned()
}

/// Lifts the lanes of `owners` to the top, selects that of `thread`, and moves the cursor to `time`.
fn jump_to_lanes(cx: &mut CommandContext, owners: Vec<Owner>, thread: ThreadIndex, time: Time) {
    cx.pane.remember_position();
    cx.pane.trail.links.clear();
    cx.pane.lanes.lift_to_top(owners, Owner::Thread(thread), cx.timeline);
    cx.pane.move_cursor(time);
}

/// For a finding about frames: the lane that shows the worst as missed.
fn lane_of_worst_frame(cx: &CommandContext, finding: &Finding) -> Option<LaneAddress> {
    if finding.subject_kind != SubjectKind::Frames {
        return None;
    }
    let activity = cx.document.activity()?;
    let frame = activity.frames.missed().find(|frame| frame.span == finding.worst)?;
    Some(tracks::slices::lane_of(activity, frame.slices[0]))
}

/// Lifts the finding's lanes, and puts the cursor in the middle of the longest step that has its cause, so that Details
/// shows that step's stacks.
fn point_at(cx: &mut CommandContext, finding: &Finding) {
    let timeline = cx.timeline;
    let with_cause = finding.steps.iter().filter(|step| step.label.cause == finding.cause);
    let longest = with_cause.max_by_key(|step| step.span.nanos());
    let mut owners: Vec<Owner> = finding.threads_involved(timeline).into_iter().map(Owner::Thread).collect();
    if let Some(&Step { thread, span, state: state @ State::Ready { .. }, .. }) = longest {
        let delay = Delay {
            thread,
            interval: timeline.history(thread).interval_at(span.from).unwrap_or(Interval { span, state }),
        };
        owners.extend(contention(timeline, &delay).map(|contention| Owner::Cpu(contention.cpu)));
    }
    jump_to_lanes(
        cx,
        owners.clone(),
        finding.thread,
        longest.map_or(finding.worst, |step| step.span).middle(),
    );
    if let Some(lane) = lane_of_worst_frame(cx, finding) {
        cx.pane.lanes.lift_track(lane, owners, cx.pane.view.span(), timeline);
    }
}

/// Goes to the worst occurrence of the finding with this index, and fits the view to it.
pub fn zoom_to(cx: &mut CommandContext, index: usize) {
    let Some(finding) = finding(cx, index) else { return };
    point_at(cx, &finding);
    cx.pane.selection = Selection::None;
    cx.pane.view.frame_selection(finding.worst.clipped_to(cx.pane.view.whole));
}

/// Like [`zoom_to`], and also selects the occurrence and draws its path.
pub fn show_evidence(cx: &mut CommandContext, index: usize) {
    let Some(finding) = finding(cx, index) else { return };
    zoom_to(cx, index);
    cx.pane.selection = Selection::Fixed(finding.worst.clipped_to(cx.pane.view.whole));
    if cx.pane.findings.request.is_none() {
        cx.pane.tour.visited = Some((index, cx.pane.cursor));
    }
    cx.pane.findings.critical_path = Some(CriticalPath::new(Route::of(&finding.steps)));
    if finding.stacks.first().is_some_and(|stack| stack.is_running) {
        cx.dock.show(panels::STACKS);
    }
}

/// Adds a mark for the finding with this index.
pub fn keep(cx: &mut CommandContext, index: usize) {
    let Some(answer) = cx.pane.findings.answer() else { return };
    let Some(finding) = finding(cx, index) else { return };
    let loaded = &answer.loaded(cx.timeline);
    if findings::is_marked(loaded, &finding, &cx.document.book.marks) {
        cx.shell.say("This finding has a mark already.");
        return;
    }
    let mark = findings::to_mark(loaded, &finding);
    if let Err(reason) = marks::replace_mark(cx, None, Some(mark)) {
        cx.shell.say_error(reason);
    }
}

/// Opens or closes the findings of the whole filter. They replace any explanation that the user asked for.
pub fn toggle_panel(cx: &mut CommandContext) {
    if cx.pane.findings.request.is_some() {
        cx.pane.findings.ask(None);
        cx.dock.close();
    }
    cx.pane.findings.resume();
    cx.dock.toggle(panels::FINDINGS);
}

/// Asks for an explanation of the slice at the cursor, or the selection, or the work that the current thread is in.
pub fn explain_this(cx: &mut CommandContext) {
    let pane = &*cx.pane;
    let span = cx.pane.selected_range();
    // A slice counts only if nothing other than that slice is selected.
    let slice = match (cx.pane_context().item_at_cursor(), cx.document.activity()) {
        (Some(Item::Slice { id, span: slice_span }), Some(_))
            if span.is_none_or(|selected| selected == slice_span) =>
        {
            Some(id)
        }
        _ => None,
    };
    let asked = match (slice, pane.lanes.thread(), span) {
        (Some(id), ..) => ExplainRequest::About(Question::new(Topic::Slices(vec![id]), None)),
        (None, thread, Some(span)) => ExplainRequest::Selection(thread, pane.lanes.filter(), span),
        (None, Some(thread), None) => ExplainRequest::At(thread, pane.cursor),
        (None, None, None) => {
            cx.shell.say("Move to a thread or a slice, or select a range with v.");
            return;
        }
    };
    cx.pane.findings.ask(Some(asked));
    cx.dock.show(panels::FINDINGS);
}

/// Acts on an answer that the pane was waiting for: draws its critical path, or opens the first findings.
pub fn go_to_awaited(cx: &mut CommandContext) {
    if !cx.pane.findings.is_awaited {
        return;
    }
    let Some(answer) = cx.pane.findings.answer() else { return };
    let route = answer.explanation.route.clone();
    let first = answer.explanation.findings.first().cloned();
    let has_anything_to_show = !answer.explanation.subjects.is_empty();
    let chief_thread = answer.explanation.subjects.first().map(|chief| chief.thread);
    cx.pane.findings.is_awaited = false;
    if let Some(route) = route {
        let mut threads: Vec<ThreadIndex> = cx.pane.lanes.thread().into_iter().collect();
        for leg in route.legs() {
            if !threads.contains(&leg.thread) && threads.len() < MAX_LANES {
                threads.push(leg.thread);
            }
        }
        let cursor = cx.pane.cursor;
        let extent = route.steps.iter().map(|step| step.span).reduce(Span::joined);
        if let Some(&first) = threads.first() {
            jump_to_lanes(cx, threads.into_iter().map(Owner::Thread).collect(), first, cursor);
        }
        if let Some(extent) = extent {
            cx.pane.selection = Selection::Fixed(extent);
        }
        cx.pane.findings.critical_path = Some(CriticalPath::new(route));
    } else if cx.pane.findings.request.is_none() && has_anything_to_show && cx.dock.is_closed() {
        if let Some(first) = &first {
            point_at(cx, first);
        } else if let Some(thread) = chief_thread {
            let cursor = cx.pane.cursor;
            jump_to_lanes(cx, vec![Owner::Thread(thread)], thread, cursor);
        }
        cx.dock.show(panels::FINDINGS);
    } else if cx.timeline.coverage.lacks_switches && cx.document.code().is_some() && cx.dock.is_closed() {
        // Samples of something other than time account for none, but their flame graph is still all there is to see.
        cx.dock.show(panels::STACKS);
    }
}
