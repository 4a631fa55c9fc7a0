//! Commands that start a text search, and step through its hits.

use runlane_analysis::activity::Scope;
use runlane_model::tracks::counters;
use runlane_trace::event::Span;

use super::{CommandContext, items, navigate};
use crate::report::text::printable;
use crate::search::Hit;
use crate::ui::keys::Direction;
use crate::ui::pane::finder::Finder;
use crate::ui::panels::JumpTarget;

/// Starts a search for `text`. An empty text ends the search.
pub fn start(cx: &mut CommandContext, text: &str) {
    // A cut, which is a range exported from a longer trace, may hold events from outside that range. Only the
    // range itself, `reach`, is searched.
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

/// Goes to the next or previous hit, if the user has asked to, as soon as the search has a hit or has ended.
pub fn go_to_awaited(cx: &mut CommandContext) {
    let finder = &mut cx.pane.finder;
    finder.update(cx.document);
    let Some(direction) = finder.awaited else { return };
    let count = finder.hits.len();
    if count == 0 && finder.is_working() {
        return;
    }
    finder.awaited = None;
    if count == 0 {
        let among =
            if cx.pane.lanes.filter().is_empty() { "" } else { " among the threads that match the filter" };
        let text = std::mem::take(&mut finder.text);
        cx.shell.say(format!("Nothing{among} has '{}' in it.", printable(&text)));
        return;
    }
    let next = match (finder.visited, direction) {
        (None, _) => 0,
        (Some(visited), Direction::Next) => (visited + 1) % count,
        (Some(visited), Direction::Previous) => (visited + count - 1) % count,
    };
    visit(cx, next);
}

/// Goes to the hit with this index.
pub fn visit(cx: &mut CommandContext, index: usize) {
    let Some(hit) = cx.pane.finder.hits.get(index).cloned() else { return };
    cx.pane.finder.visited = Some(index);
    match hit {
        Hit::Thread(thread) => navigate::go_to(cx, JumpTarget::Thread(thread, None)),
        Hit::Counter(counter) => {
            if let Some(activity) = cx.document.activity() {
                let lane = counters::lane_of(cx.timeline, activity, counter);
                items::go_to_instant(cx, lane, cx.pane.cursor);
            }
        }
        Hit::Slice(id, _) => items::go_to_slice(cx, id),
        Hit::Mark(mark, time) => {
            navigate::go_to(cx, JumpTarget::Event(time, cx.timeline.recorded_marks[mark].thread, None))
        }
        Hit::Function(_, thread, span) => navigate::go_to(cx, JumpTarget::Thread(thread, Some(span.from))),
        Hit::Call(thread, _, time) => navigate::go_to(cx, JumpTarget::Thread(thread, Some(time))),
        Hit::Event(ref event) => navigate::go_to(cx, JumpTarget::Event(event.time, event.tid, event.cpu)),
    }
    cx.pane.finder.visited_cursor = Some(cx.pane.cursor);
}
