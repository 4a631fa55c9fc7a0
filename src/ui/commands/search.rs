//! Searching, and going from one thing that was found to the next.

use runlane_analysis::activity::Scope;
use runlane_model::tracks::counters;
use runlane_trace::event::Span;

use super::{CommandContext, items, navigate};
use crate::report::text::printable;
use crate::search::Hit;
use crate::ui::keys::Direction;
use crate::ui::pane::finder::Finder;
use crate::ui::panels::JumpTarget;

/// An empty text ends the search.
pub fn start(cx: &mut CommandContext, text: &str) {
    let span = if cx.timeline.is_cut { cx.timeline.reach } else { Span::ALL };
    cx.pane.finder = if text.trim().is_empty() {
        Finder::default()
    } else {
        Finder::new(text.trim(), Scope { span, filter: cx.pane.lanes.filter(), tid: None })
    };
    go_to_awaited(cx);
}

pub fn step(cx: &mut CommandContext, direction: Direction) {
    cx.pane.finder.awaited = Some(direction);
    go_to_awaited(cx);
}

pub fn go_to_awaited(cx: &mut CommandContext) {
    let finder = &mut cx.pane.finder;
    finder.update(cx.document);
    let (Some(direction), count) = (finder.awaited, finder.hits.len()) else { return };
    if count == 0 && finder.is_working() {
        return;
    }
    finder.awaited = None;
    if count == 0 {
        let among =
            if cx.pane.lanes.filter().is_empty() { "" } else { " among the threads that match the filter" };
        return cx
            .shell
            .say(format!("Nothing{among} has '{}' in it.", printable(&std::mem::take(&mut finder.text))));
    }
    let next = match (finder.visited, direction) {
        (None, _) => 0,
        (Some(at), Direction::Next) => (at + 1) % count,
        (Some(at), Direction::Previous) => (at + count - 1) % count,
    };
    visit(cx, next);
}

pub fn visit(cx: &mut CommandContext, place: usize) {
    let Some(hit) = cx.pane.finder.hits.get(place).cloned() else { return };
    cx.pane.finder.visited = Some(place);
    match hit {
        Hit::Thread(thread) => navigate::go_to(cx, JumpTarget::Thread(thread, None)),
        Hit::Counter(counter) => {
            if let Some(activity) = cx.document.activity() {
                let lane = counters::lane_of(cx.timeline, activity, counter);
                items::go_to_instant(cx, lane, cx.pane.cursor);
            }
        }
        Hit::Slice(id, _) => items::go_to_slice(cx, id),
        Hit::Mark(place, time) => {
            navigate::go_to(cx, JumpTarget::Event(time, cx.timeline.recorded_marks[place].thread, None))
        }
        Hit::Function(_, thread, span) => navigate::go_to(cx, JumpTarget::Thread(thread, Some(span.from))),
        Hit::Event(ref event) => navigate::go_to(cx, JumpTarget::Event(event.time, event.tid, event.cpu)),
    }
    cx.pane.finder.place = Some(cx.pane.cursor);
}
