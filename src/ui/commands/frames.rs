//! Walks the frames that missed their deadlines.

use runlane_model::activity::Frame;
use runlane_model::tracks::{self, Owner};

use super::{CommandContext, items};
use crate::report::activity;
use crate::ui::keys::Direction;

pub fn go_to_missed(cx: &mut CommandContext, direction: Direction) {
    let Some(activity) = cx.document.activity_loader.loaded.clone() else {
        cx.shell.say("The trace has no frames, or they have not loaded yet.");
        return;
    };
    let filter = cx.pane.lanes.filter();
    let is_shown = |frame: &&Frame| {
        cx.pane.view.whole.contains(frame.span.from)
            && frame.thread.map_or(filter.is_empty(), |thread| filter.matches(cx.timeline, thread))
    };
    let missed: Vec<&Frame> = activity.frames.missed().filter(is_shown).collect();
    let cursor = cx.pane.cursor;
    // Several programs' frames may start at one instant, so the current lane tells which of them was visited last.
    let is_current = |frame: &&Frame| {
        frame.span.from == cursor
            && cx.pane.lanes.address() == Some(tracks::slices::lane_of(&activity, frame.slices[0]))
    };
    let current = missed.iter().position(is_current);
    let first_from_cursor = missed.partition_point(|frame| frame.span.from < cursor);
    let index = match direction {
        // The viewer may have opened after the last of them.
        Direction::Next if current.is_none() && first_from_cursor == missed.len() => Some(0),
        Direction::Next => Some(current.map_or(first_from_cursor, |current| current + 1)),
        Direction::Previous => current.unwrap_or(first_from_cursor).checked_sub(1),
    };
    let Some((index, frame)) = index.and_then(|index| Some((index, *missed.get(index)?))) else {
        cx.shell.say(match direction {
            _ if activity.frames.list.is_empty() => "The trace has no frames.",
            _ if missed.is_empty() => "No frame of these threads missed its deadline.",
            Direction::Next => "No later frame missed its deadline.",
            Direction::Previous => "No earlier frame missed its deadline.",
        });
        return;
    };
    let threads = frame.thread.into_iter().chain(frame.rendering.map(|(render, _)| render));
    let beside = threads.filter(|&thread| cx.timeline.has_lane(thread)).map(Owner::Thread).collect();
    items::go_to(cx, tracks::slices::lane_of(&activity, frame.slices[0]), frame.span, beside);
    cx.shell.say(format!(
        "Missed frame {} of {}. {} r explains it.",
        index + 1,
        missed.len(),
        activity::lateness(frame)
    ));
}
