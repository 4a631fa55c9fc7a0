//! One pane's part in a comparison: starting it, showing a typical case, and finding what to line up on.

use runlane_analysis::activity::{Scope, slices};
use runlane_analysis::compare::{Case, Change};
use runlane_analysis::pools::without_numbers;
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

/// A counterpart is first looked for within so many screens of the other cursor.
const NEAR_SCREENS: u64 = 8;

/// Shows the changes, or asks which marks to compare.
pub fn start(cx: &mut CommandContext) {
    if cx.pane.paired.is_some() {
        cx.shell.comparison_request = Some(ComparisonRequest::Resume);
        return cx.dock.toggle(panels::CHANGES);
    }
    let ranges = cx.document.book.marks.iter().filter(|mark| mark.span().nanos() > 0);
    match ranges.filter_map(|mark| mark.id).collect::<Vec<u32>>()[..] {
        [.., before, after] => cx.shell.open_prompt(PromptPurpose::Compare, &format!("{before},{after}")),
        _ => cx.shell.say("Mark two ranges first, with v and m. `runlane compare` takes two traces."),
    }
}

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

/// The others in a change's story, by what can find them on the other side too.
pub fn cast(timeline: &Timeline, change: &Change) -> Vec<(Tid, Option<String>)> {
    let finding = change.reason.as_ref().and_then(|reason| reason.finding.as_ref());
    let others = finding.into_iter().flat_map(|finding| finding.cast(timeline).into_iter().skip(1));
    others.map(|thread| (timeline.thread(thread).tid, timeline.thread(thread).name.clone())).collect()
}

/// The view has room for `longest`, the longer of the two sides' cases.
pub fn show_case(cx: &mut CommandContext, case: Case, cast: &[(Tid, Option<String>)], longest: u64) {
    let timeline = cx.timeline;
    let pane = &mut *cx.pane;
    let find = |(tid, name): &(Tid, Option<String>)| {
        let has_name = |&thread: &ThreadIndex| {
            timeline.thread(thread).name == *name && timeline.lives_in(thread, case.span)
        };
        let by_name = || timeline.thread_indices().filter(|_| name.is_some()).find(has_name);
        timeline.lifetimes(*tid).find(has_name).or_else(by_name)
    };
    pane.remember_position();
    pane.trail.links.clear();
    if let Some(thread) = case.thread {
        let threads = [thread].into_iter().chain(cast.iter().filter_map(find));
        pane.lanes.lift_to_top(threads.map(Owner::Thread).collect(), Owner::Thread(thread), timeline);
    }
    pane.selection = Selection::Fixed(case.span.clipped_to(pane.view.whole));
    pane.view.frame(Span::new(case.span.from, case.span.from + longest), 80);
    pane.move_cursor(case.span.from);
}

fn matching_mark<'a>(mark: &Mark, other: PaneContext<'a>, is_one_trace: bool) -> Option<&'a Mark> {
    let others = || other.document.book.marks.iter().filter(|&own| !is_one_trace || own != mark);
    let by_text = others().filter(|own| own.text == mark.text && !own.text.is_empty());
    let nearest = by_text.min_by_key(|own| own.time.nanos().abs_diff(other.pane.cursor.nanos()));
    nearest.or_else(|| others().find(|own| own.id == mark.id))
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

fn nearest_slice(
    name: &str,
    own: Option<Time>,
    PaneContext { document, timeline, pane }: PaneContext,
) -> Option<Time> {
    let all = document.activity()?;
    let family = without_numbers(name);
    let names = || (0..all.names.count() as u32).map(|id| all.names.get(runlane_model::activity::NameId(id)));
    let is_known = own.is_none() && names().any(|other| other == name);
    let wanted: Vec<bool> =
        names().map(|other| other == name || !is_known && without_numbers(other) == family).collect();
    let reach = pane.view.width().saturating_mul(NEAR_SCREENS).min(i64::MAX as u64) as i64;
    [Span::new(pane.cursor.shifted(-reach), pane.cursor.shifted(reach)), Span::ALL].into_iter().find_map(
        |span| {
            let found = slices::by_time(all, timeline, &Scope::of(span), &wanted, &Monitor::default());
            let starts =
                found.into_iter().map(|id| all.slice(id).span.from).filter(|&start| Some(start) != own);
            starts.min_by_key(|start| start.nanos().abs_diff(pane.cursor.nanos()))
        },
    )
}

/// The starts of the mark or slice at one pane's cursor and of its like in the other, and what that is.
pub fn counterpart(
    own: PaneContext,
    other: PaneContext,
    is_one_trace: bool,
) -> Result<([Time; 2], String), String> {
    let mark = own.pane.mark_at_cursor(own.document);
    if let Some((mark, like)) = mark.and_then(|mark| Some((mark, matching_mark(mark, other, is_one_trace)?)))
    {
        return Ok(([mark.time, like.time], format!("mark {}", mark.id.unwrap_or(0))));
    }
    match slice_at_cursor(own) {
        Some((name, start)) => match nearest_slice(name, is_one_trace.then_some(start), other) {
            Some(like) => Ok(([start, like], format!("'{}'", slice_name(name)))),
            None => Err(format!("The other side has no '{}'.", slice_name(name))),
        },
        None if mark.is_some() => Err("The other side has no mark with that text or id.".to_owned()),
        None => Err("Move to a mark or a slice first. U lets the panes move apart.".to_owned()),
    }
}
