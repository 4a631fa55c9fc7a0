//! Showing a finding's evidence, keeping it as a mark, and asking about what is at the cursor.

use runlane_analysis::diagnosis::{Finding, Question, Route, Subject};
use runlane_model::tracks::{Item, Owner};
use runlane_trace::event::{Span, ThreadIndex};

use super::{CommandContext, marks};
use crate::report::findings;
use crate::ui::pane::Selection;
use crate::ui::pane::findings::{CriticalPath, ExplainRequest};
use crate::ui::panels;

const MAX_LANES: usize = 6;

fn finding(cx: &CommandContext, place: usize) -> Option<Finding> {
    cx.pane.findings.answer()?.explanation.findings.get(place).cloned()
}

fn lift_to_top(cx: &mut CommandContext, threads: &[ThreadIndex], span: Span) {
    let Some(&first) = threads.first() else { return };
    cx.pane.remember_position();
    cx.pane.trail.links.clear();
    let owners = threads.iter().copied().map(Owner::Thread).collect();
    cx.pane.lanes.lift_to_top(owners, Owner::Thread(first), cx.timeline);
    cx.pane.move_cursor(span.from);
}

/// The cursor goes into its longest step, so that Details has the stacks.
fn point_at(cx: &mut CommandContext, finding: &Finding) {
    let own = finding.steps.iter().filter(|step| step.verdict.cause == finding.cause);
    let longest = own.max_by_key(|step| step.span.nanos()).map_or(finding.worst.span, |step| step.span);
    lift_to_top(cx, &finding.cast(cx.timeline), Span::new(longest.middle(), longest.to));
}

pub fn show_evidence(cx: &mut CommandContext, place: usize) {
    let Some(finding) = finding(cx, place) else { return };
    point_at(cx, &finding);
    let span = finding.worst.span.clipped_to(cx.pane.view.whole);
    cx.pane.selection = Selection::Fixed(span);
    cx.pane.view.frame(span, 80);
    cx.pane.findings.critical_path =
        (!finding.steps.is_empty()).then(|| CriticalPath::new(Route::of(&finding.steps)));
    if finding.scenes.first().is_some_and(|scene| scene.is_running) {
        cx.dock.show(panels::STACKS);
    }
}

pub fn keep(cx: &mut CommandContext, place: usize) {
    let Some((answer, finding)) = cx.pane.findings.answer().zip(finding(cx, place)) else { return };
    let loaded = &answer.loaded(cx.timeline);
    if findings::is_marked(loaded, &finding, &cx.document.book.marks) {
        return cx.shell.say("This finding has a mark already.");
    }
    let mark = findings::to_mark(loaded, &finding);
    marks::replace_mark(cx, None, Some(mark)).unwrap_or_else(|reason| cx.shell.say_error(reason));
}

pub fn toggle_panel(cx: &mut CommandContext) {
    if cx.pane.findings.request.is_some() {
        cx.pane.findings.ask(None);
        cx.dock.close();
    }
    cx.pane.findings.resume();
    cx.dock.toggle(panels::FINDINGS);
}

/// The slice at the cursor, or the selection, or the work that the current thread is in.
pub fn explain_this(cx: &mut CommandContext) {
    let pane = &*cx.pane;
    let span = cx.pane.selected_range();
    // A slice counts only if it has an end, and if nothing other than that slice is selected.
    let slice = match (cx.pane_context().item_at_cursor(), cx.document.activity()) {
        (Some(Item::Slice { id, span: slice_span }), Some(activity))
            if span.is_none_or(|selected| selected == slice_span) && activity.slice(id).nanos().is_some() =>
        {
            Some(id)
        }
        _ => None,
    };
    let asked = match (slice, pane.lanes.thread(), span) {
        (Some(id), ..) => ExplainRequest::About(Question { subject: Subject::Slices(vec![id]), span: None }),
        (None, Some(thread), Some(_)) => {
            ExplainRequest::About(Question { subject: Subject::Threads(vec![thread]), span })
        }
        (None, Some(thread), None) => ExplainRequest::At(thread, pane.cursor),
        (None, None, Some(_)) => {
            ExplainRequest::About(Question { subject: Subject::Matching(pane.lanes.filter()), span })
        }
        (None, None, None) => {
            return cx.shell.say("Move to a thread or a slice, or select a range with v.");
        }
    };
    cx.pane.findings.ask(Some(asked));
    cx.dock.show(panels::FINDINGS);
}

pub fn go_to_awaited(cx: &mut CommandContext) {
    let state = &cx.pane.findings;
    let Some(answer) = state.answer().filter(|_| state.is_awaited) else { return };
    let route = answer.explanation.route.clone();
    let first = answer.explanation.findings.first().cloned();
    let has_news = first.is_some() || answer.explanation.build.is_some();
    cx.pane.findings.is_awaited = false;
    if let Some(route) = route {
        let mut threads: Vec<ThreadIndex> = cx.pane.lanes.thread().into_iter().collect();
        for leg in route.legs() {
            threads
                .extend((!threads.contains(&leg.thread) && threads.len() < MAX_LANES).then_some(leg.thread));
        }
        let cursor = cx.pane.cursor;
        let extent = route.steps.iter().map(|step| step.span).reduce(Span::joined);
        lift_to_top(cx, &threads, Span::new(cursor, cursor));
        cx.pane.selection = extent.map_or(cx.pane.selection, Selection::Fixed);
        cx.pane.findings.critical_path = Some(CriticalPath::new(route));
    } else if cx.pane.findings.request.is_none() && has_news && cx.dock.is_closed() {
        first.inspect(|first| point_at(cx, first));
        cx.dock.show(panels::FINDINGS);
    }
}
