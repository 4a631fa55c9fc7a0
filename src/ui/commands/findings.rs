//! Showing a finding's evidence, keeping it as a mark, and asking about what is at the cursor.

use runlane_analysis::diagnosis::{Finding, Question, Route, Subject};
use runlane_model::activity::SliceId;
use runlane_model::timeline::tracks::Owner;
use runlane_trace::event::{Span, ThreadIndex};

use super::{Desk, marks};
use crate::report::findings;
use crate::ui::pane::Selection;
use crate::ui::pane::inquiry::{Asked, Drawn};
use crate::ui::pane::lanes::{Lane, Strand};
use crate::ui::panels;

const MAX_LANES: usize = 6;

fn finding(desk: &Desk, place: usize) -> Option<Finding> {
    desk.pane.inquiry.answer()?.explanation.findings.get(place).cloned()
}

fn bring_together(desk: &mut Desk, threads: &[ThreadIndex], span: Span) {
    let Some(&first) = threads.first() else { return };
    desk.pane.remember_place();
    desk.pane.trail.links.clear();
    desk.pane
        .lanes
        .bring_together(threads.iter().copied().map(Owner::Thread).collect(), Owner::Thread(first));
    desk.pane.move_cursor(span.from);
}

/// The cursor goes into its longest step, so that Details has the stacks.
fn point_at(desk: &mut Desk, finding: &Finding) {
    let own = finding.steps.iter().filter(|step| step.verdict.cause == finding.cause);
    let longest = own.max_by_key(|step| step.span.nanos()).map_or(finding.worst.span, |step| step.span);
    bring_together(desk, &finding.cast(desk.timeline), Span::new(longest.middle(), longest.to));
}

pub fn show_evidence(desk: &mut Desk, place: usize) {
    let Some(finding) = finding(desk, place) else { return };
    point_at(desk, &finding);
    let span = finding.worst.span.clipped_to(desk.pane.view.whole);
    desk.pane.selection = Selection::Fixed(span);
    desk.pane.view.frame(span, 80);
    desk.pane.inquiry.drawn = (!finding.steps.is_empty()).then(|| Drawn::new(Route::of(&finding.steps)));
    if finding.scenes.first().is_some_and(|scene| scene.is_running) {
        desk.dock.show(panels::STACKS);
    }
}

pub fn keep(desk: &mut Desk, place: usize) {
    let Some((answer, finding)) = desk.pane.inquiry.answer().zip(finding(desk, place)) else { return };
    let loaded = &answer.loaded(desk.timeline);
    if findings::is_marked(loaded, &finding, &desk.document.book.marks) {
        return desk.shell.say("This finding has a mark already.");
    }
    let mark = findings::to_mark(loaded, &finding);
    marks::replace_mark(desk, None, Some(mark)).unwrap_or_else(|reason| desk.shell.complain(reason));
}

pub fn toggle_panel(desk: &mut Desk) {
    if desk.pane.inquiry.asked.is_some() {
        desk.pane.inquiry.ask(None);
        desk.dock.close();
    }
    desk.pane.inquiry.resume();
    desk.dock.toggle(panels::FINDINGS);
}

/// The slice at the cursor, or the selection, or the work that the current thread is in.
pub fn explain_this(desk: &mut Desk) {
    let pane = &*desk.pane;
    let span = desk.pane.selected_range();
    let slice = match (pane.lanes.lane().and_then(Lane::strand), desk.document.activity()) {
        (Some(strand @ Strand::Slices { track, row }), Some(all)) => {
            let at = strand
                .item_at(all, pane.cursor, pane.cursor_cell())
                .filter(|&(_, own)| span.is_none_or(|span| span == own));
            at.map(|(at, _)| SliceId { track, row, at: at as u32 })
                .filter(|&id| all.slice(id).nanos().is_some())
        }
        _ => None,
    };
    let asked = match (slice, pane.lanes.thread(), span) {
        (Some(id), ..) => Asked::About(Question { subject: Subject::Slices(vec![id]), span: None }),
        (None, Some(thread), Some(_)) => {
            Asked::About(Question { subject: Subject::Threads(vec![thread]), span })
        }
        (None, Some(thread), None) => Asked::At(thread, pane.cursor),
        (None, None, Some(_)) => {
            Asked::About(Question { subject: Subject::Matching(pane.lanes.filter()), span })
        }
        (None, None, None) => {
            return desk.shell.say("Move to a thread or a slice, or select a range with v.");
        }
    };
    desk.pane.inquiry.ask(Some(asked));
    desk.dock.show(panels::FINDINGS);
}

pub fn go_to_awaited(desk: &mut Desk) {
    let inquiry = &desk.pane.inquiry;
    let Some(answer) = inquiry.answer().filter(|_| inquiry.is_awaited) else { return };
    let route = answer.explanation.route.clone();
    let first = answer.explanation.findings.first().cloned();
    let has_news = first.is_some() || answer.explanation.build.is_some();
    desk.pane.inquiry.is_awaited = false;
    if let Some(route) = route {
        let mut threads: Vec<ThreadIndex> = desk.pane.lanes.thread().into_iter().collect();
        for leg in route.legs() {
            threads
                .extend((!threads.contains(&leg.thread) && threads.len() < MAX_LANES).then_some(leg.thread));
        }
        let cursor = desk.pane.cursor;
        let extent = route.steps.iter().map(|step| step.span).reduce(Span::joined);
        bring_together(desk, &threads, Span::new(cursor, cursor));
        desk.pane.selection = extent.map_or(desk.pane.selection, Selection::Fixed);
        desk.pane.inquiry.drawn = Some(Drawn::new(route));
    } else if desk.pane.inquiry.asked.is_none() && has_news && desk.dock.is_closed() {
        first.inspect(|first| point_at(desk, first));
        desk.dock.show(panels::FINDINGS);
    }
}
