//! One pane's part in a comparison: starting it, showing a typical case of a change, and finding what to line up on.
//!
//! Two traces, or two marked ranges of one trace, are being compared. Each is a *side*, before or after, with a pane of
//! its own. A *change* is a difference between the sides, and a *case* is one occurrence of it. The document's `book`
//! holds the user's marks, which are comments on an instant or a range.

use runlane_analysis::activity::{Scope, slices};
use runlane_analysis::compare::{Case, Change};
use runlane_analysis::pools::without_numbers;
use runlane_model::activity::NameId;
use runlane_model::timeline::Timeline;
use runlane_model::tracks::{self, Owner};
use runlane_trace::base::monitor::Monitor;
use runlane_trace::event::{Mark, Span, ThreadIndex, Tid, Time};

use super::CommandContext;
use crate::report::activity::slice_name;
use crate::report::time_arg::{find_mark, mark_ids};
use crate::ui::pane::{PaneContext, Selection};
use crate::ui::panels;
use crate::ui::shell::{ComparisonRequest, PromptPurpose};

/// A matching slice is first looked for within this many screens of the other pane's cursor.
const NEAR_SCREENS: u64 = 8;

/// Shows the changes, or asks which marks to compare.
pub fn start(cx: &mut CommandContext) {
    if cx.pane.paired.is_some() {
        cx.shell.comparison_request = Some(ComparisonRequest::Resume);
        cx.dock.toggle(panels::CHANGES);
        return;
    }
    let ranges = cx.document.book.marks.iter().filter(|mark| mark.span().nanos() > 0);
    match ranges.filter_map(|mark| mark.id).collect::<Vec<u32>>()[..] {
        [.., before, after] => cx.shell.open_prompt(PromptPurpose::Compare, &format!("{before},{after}")),
        _ => cx.shell.say("Mark two ranges first, with v and m. `runlane compare` takes two traces."),
    }
}

/// Checks the two ids that the user typed, and asks the app to compare those marks.
pub fn compare_marks(cx: &mut CommandContext, text: &str) -> Result<(), String> {
    let ids = mark_ids(text)?;
    for id in ids {
        let mark = find_mark(&cx.document.book.marks, id, None, cx.timeline.clock, "another id")?;
        if mark.span().clipped_to(cx.timeline.span).nanos() == 0 {
            return Err(format!("mark {id} has no range"));
        }
    }
    cx.shell.comparison_request = Some(ComparisonRequest::CompareMarks(ids));
    Ok(())
}

/// The other threads involved in a change, each as a tid and a name, which can find it on the other side too.
pub fn other_threads(timeline: &Timeline, change: &Change) -> Vec<(Tid, Option<String>)> {
    let finding = change.reason.as_ref().and_then(|reason| reason.finding.as_ref());
    // A finding's cast is the threads involved in it. The first, the victim, is skipped.
    let others =
        finding.into_iter().flat_map(|finding| finding.threads_involved(timeline).into_iter().skip(1));
    others.map(|thread| (timeline.thread(thread).tid, timeline.thread(thread).name.clone())).collect()
}

/// Goes to one side's case of a change, beside the threads in `others`. The view has room for `longest`, the length
/// of the longer side's case.
pub fn show_case(cx: &mut CommandContext, case: Case, others: &[(Tid, Option<String>)], longest: u64) {
    let timeline = cx.timeline;
    let pane = &mut *cx.pane;
    let find = |(tid, name): &(Tid, Option<String>)| {
        let has_name = |&thread: &ThreadIndex| {
            timeline.thread(thread).name == *name && timeline.lives_in(thread, case.span)
        };
        let by_tid = timeline.lifetimes(*tid).find(has_name);
        if by_tid.is_none() && name.is_some() { timeline.thread_indices().find(has_name) } else { by_tid }
    };
    pane.remember_position();
    pane.trail.links.clear();
    if let Some(thread) = case.thread {
        let threads = [thread].into_iter().chain(others.iter().filter_map(find));
        pane.lanes.lift_to_top(threads.map(Owner::Thread).collect(), Owner::Thread(thread), timeline);
    }
    pane.selection = Selection::Fixed(case.span.clipped_to(pane.view.whole));
    pane.view.frame_selection(Span::new(case.span.from, case.span.from + longest));
    pane.move_cursor(case.span.from);
}

/// The other pane's mark with the same text that is nearest its cursor, or else the one with the same id.
fn matching_mark<'a>(mark: &Mark, other: PaneContext<'a>, is_one_trace: bool) -> Option<&'a Mark> {
    let candidates =
        || other.document.book.marks.iter().filter(|&candidate| !is_one_trace || candidate != mark);
    let by_text = candidates().filter(|candidate| candidate.text == mark.text && !mark.text.is_empty());
    let nearest = by_text.min_by_key(|candidate| candidate.time.nanos().abs_diff(other.pane.cursor.nanos()));
    nearest.or_else(|| candidates().find(|candidate| candidate.id == mark.id))
}

/// The name and the start of the current lane's slice in the cursor's cell, or else of the current thread's outermost.
fn slice_at_cursor<'a>(PaneContext { document, pane, .. }: PaneContext<'a>) -> Option<(&'a str, Time)> {
    let activity = document.activity()?;
    let lane = pane.lanes.address()?;
    let slice = match tracks::slices::track_shown_in(lane) {
        Some(track) => {
            let (id, ..) = activity.slices_in(track, lane.row, pane.cursor_cell()).next()?;
            activity.slice(id)
        }
        None => *activity.stack_at(lane.thread()?, pane.cursor).first()?,
    };
    Some((slice.name, slice.span.from))
}

/// The start of the slice called `name` that is nearest the pane's cursor.
///
/// Within one trace, `excluded` is the start of the slice that is being matched. Names that differ only in their
/// numbers count too, within one trace or if this pane's trace has no slice of that very name.
fn nearest_slice(
    name: &str,
    excluded: Option<Time>,
    PaneContext { document, timeline, pane }: PaneContext,
) -> Option<Time> {
    let activity = document.activity()?;
    let family = without_numbers(name);
    let names = || (0..activity.names.count() as u32).map(|id| activity.names.get(NameId(id)));
    let needs_exact_name = excluded.is_none() && names().any(|other| other == name);
    let wanted: Vec<bool> =
        names().map(|other| other == name || !needs_exact_name && without_numbers(other) == family).collect();
    let nearest_in = |span: Span| {
        let found = slices::by_time(activity, timeline, &Scope::of(span), &wanted, &Monitor::default());
        let starts =
            found.into_iter().map(|id| activity.slice(id).span.from).filter(|&start| Some(start) != excluded);
        starts.min_by_key(|start| start.nanos().abs_diff(pane.cursor.nanos()))
    };
    let radius = pane.view.width().saturating_mul(NEAR_SCREENS).min(i64::MAX as u64) as i64;
    let nearby = Span::new(pane.cursor.shifted(-radius), pane.cursor.shifted(radius));
    nearest_in(nearby).or_else(|| nearest_in(Span::ALL))
}

/// The start of the mark or slice at the focused pane's cursor, the start of its match in the other pane, and a label.
pub fn counterpart(
    focused: PaneContext,
    other: PaneContext,
    is_one_trace: bool,
) -> Result<([Time; 2], String), String> {
    let mark = focused.pane.mark_at_cursor(focused.document);
    if let Some(mark) = mark
        && let Some(matching) = matching_mark(mark, other, is_one_trace)
    {
        return Ok(([mark.time, matching.time], format!("mark {}", mark.id.unwrap_or(0))));
    }
    match slice_at_cursor(focused) {
        Some((name, start)) => match nearest_slice(name, is_one_trace.then_some(start), other) {
            Some(matching) => Ok(([start, matching], format!("'{}'", slice_name(name)))),
            None => Err(format!("The other side has no '{}'.", slice_name(name))),
        },
        None if mark.is_some() => Err("The other side has no mark with that text or id.".to_owned()),
        None => Err("Move to a mark or a slice first. U lets the panes move apart.".to_owned()),
    }
}
