//! Searching, and going from one thing that was found to the next.

use runlane_analysis::activity::Scope;
use runlane_trace::event::Span;

use super::{Desk, navigate, strands};
use crate::report::text::printable;
use crate::search::Hit;
use crate::ui::keys::Direction;
use crate::ui::pane::finder::Finder;
use crate::ui::pane::lanes::Strand;
use crate::ui::panels::Target;

/// An empty text ends the search.
pub fn start(desk: &mut Desk, text: &str) {
    let span = if desk.timeline.is_cut { desk.timeline.reach } else { Span::ALL };
    desk.pane.finder = if text.trim().is_empty() {
        Finder::default()
    } else {
        Finder::new(text.trim(), Scope { span, filter: desk.pane.lanes.filter(), tid: None })
    };
    go_to_awaited(desk);
}

pub fn step(desk: &mut Desk, direction: Direction) {
    desk.pane.finder.awaited = Some(direction);
    go_to_awaited(desk);
}

pub fn go_to_awaited(desk: &mut Desk) {
    let finder = &mut desk.pane.finder;
    finder.update(desk.document);
    let (Some(direction), count) = (finder.awaited, finder.hits.len()) else { return };
    if count == 0 && finder.is_working() {
        return;
    }
    finder.awaited = None;
    if count == 0 {
        let among =
            if desk.pane.lanes.filter().is_empty() { "" } else { " among the threads that match the filter" };
        return desk
            .shell
            .say(format!("Nothing{among} has '{}' in it.", printable(&std::mem::take(&mut finder.text))));
    }
    let next = match (finder.visited, direction) {
        (None, _) => 0,
        (Some(at), Direction::Next) => (at + 1) % count,
        (Some(at), Direction::Previous) => (at + count - 1) % count,
    };
    visit(desk, next);
}

pub fn visit(desk: &mut Desk, place: usize) {
    let Some(hit) = desk.pane.finder.hits.get(place).cloned() else { return };
    desk.pane.finder.visited = Some(place);
    match hit {
        Hit::Thread(thread) => navigate::go_to(desk, Target::Thread(thread, None)),
        Hit::Counter(counter) => strands::go_to_instant(desk, Strand::Counter(counter), desk.pane.cursor),
        Hit::Slice(id, _) => strands::go_to_slice(desk, id),
        Hit::Mark(place, time) => {
            navigate::go_to(desk, Target::Event(time, desk.timeline.recorded_marks[place].thread, None))
        }
        Hit::Function(_, thread, span) => navigate::go_to(desk, Target::Thread(thread, Some(span.from))),
        Hit::Event(ref event) => navigate::go_to(desk, Target::Event(event.time, event.tid, event.cpu)),
    }
    desk.pane.finder.place = Some(desk.pane.cursor);
}
