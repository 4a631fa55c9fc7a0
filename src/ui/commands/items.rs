//! Jumps to the items on tracks of events, such as slices and disk requests, and along the links between items.
//!
//! A *jump* is a move of the cursor and the view that Backspace undoes. To *lift* lanes is to list them together at the
//! top of the pane. An *owner* is the thread or CPU that a lane belongs to. The *activity* is what a trace holds beside
//! scheduling: slices, counters, interrupts and disk requests.

use runlane_analysis::activity::disk;
use runlane_model::activity::{Activity, SliceId, StoredSlice};
use runlane_model::tracks::{self, Item, LaneAddress, Owner};
use runlane_trace::event::{SliceKind, Span, State, ThreadIndex, Time};

use super::CommandContext;
use crate::report::activity;
use crate::ui::pane::Selection;
use crate::ui::pane::lanes::Lane;

/// Selects `span`, fits the view to it, and lifts `lane` to the top with the lanes of the owners in `beside`.
pub fn go_to(cx: &mut CommandContext, lane: LaneAddress, span: Span, beside: Vec<Owner>) {
    let pane = &mut *cx.pane;
    let span = span.clipped_to(pane.view.whole);
    pane.remember_position();
    pane.trail.links.clear();
    if span.nanos() > 0 {
        pane.selection = Selection::Fixed(span);
        pane.view.frame_selection(span);
    } else {
        pane.selection = Selection::None;
    }
    pane.move_cursor(span.from);
    pane.lanes.lift_track(lane, beside, pane.view.span(), cx.timeline);
}

/// Goes to `time` on `lane`, clamped to the range of the lane's items, and keeps the scale and the selection.
pub fn go_to_instant(cx: &mut CommandContext, lane: LaneAddress, time: Time) {
    let selection = cx.pane.selection;
    let (track, data) = cx.pane_context().track_of(lane);
    let time = track.extent(data, lane).map_or(time, |extent| extent.clamp(time));
    go_to(cx, lane, Span::new(time, time), Vec::new());
    cx.pane.selection = selection;
}

pub fn go_to_slice(cx: &mut CommandContext, id: SliceId) {
    let Some(activity) = cx.document.activity() else { return };
    let lane = tracks::slices::lane_of(activity, id);
    let span = activity.slice(id).span;
    go_to(cx, lane, span, Vec::new());
}

/// Goes to the disk request with this index, beside the thread that issued it and the `waiter` that waited for it.
pub fn go_to_request(cx: &mut CommandContext, index: u32, waiter: Option<Owner>) {
    let Some(activity) = cx.document.activity() else { return };
    let Some(lane) = tracks::disk::lane_of(activity, index) else { return };
    let request = activity.disks.requests[index as usize];
    let mut beside: Vec<Owner> = waiter.into_iter().chain(request.thread.map(Owner::Thread)).collect();
    beside.dedup();
    go_to(cx, lane, request.span, beside);
}

/// Selects the current lane's item at the cursor, fits the view to it, and unfolds its track.
pub fn select_at_cursor(cx: &mut CommandContext) {
    let Some(lane) = cx.pane.lanes.address() else { return };
    let Some(span) = cx.pane_context().item_at_cursor().and_then(Item::span) else {
        cx.shell.say("This lane has nothing at the cursor. The . key goes to its next.");
        return;
    };
    let pane = &mut *cx.pane;
    let span = span.clipped_to(pane.view.whole);
    pane.remember_position();
    if !span.contains(pane.cursor) {
        pane.cursor = span.from;
    }
    if span.nanos() > 0 {
        pane.selection = Selection::Fixed(span);
        pane.view.frame_selection(span);
    }
    if !pane.lanes.is_open(Lane::Track(lane.first_row())) {
        pane.lanes.toggle_fold(cx.timeline);
    }
}

/// Goes from a binder call to the thread that served it, from a slice to the source of its flow, or from a wait to its
/// disk request.
///
/// Returns whether the cursor was at such a link.
pub fn follow_link(cx: &mut CommandContext) -> bool {
    let Some(activity) = cx.document.activity_loader.loaded.clone() else { return false };
    let Some(thread) = cx.pane.lanes.thread() else { return false };
    let cursor = cx.pane.cursor;
    let is_on_events = cx.pane.lanes.lane().is_some_and(Lane::shows_events);
    let interval = cx.timeline.lane(thread).interval_at(cursor);
    let wait = interval.filter(|interval| matches!(interval.state, State::Waiting(_)));
    if (is_on_events || wait.is_some())
        && let Some(reply) = binder_reply(&activity, thread, cursor)
    {
        go_to(cx, tracks::slices::lane_of(&activity, reply.id), reply.span, vec![Owner::Thread(thread)]);
        let server = activity::holder(cx.timeline, reply.track.holder);
        cx.shell.say(format!("{server} served the call. Backspace goes back."));
        return true;
    }
    if (is_on_events || !cx.timeline.has_wake_ups && wait.is_none())
        && let Some((source, left)) = flow_source(cx, &activity, thread)
    {
        go_to(cx, tracks::slices::lane_of(&activity, source.id), source.span, vec![Owner::Thread(thread)]);
        cx.pane.move_cursor(left);
        cx.shell.say(format!(
            "The flow came from {}. Backspace goes back.",
            activity::holder(cx.timeline, source.track.holder)
        ));
        return true;
    }
    let Some(link) = wait.and_then(|wait| disk::ending(&activity, cx.timeline, thread, wait.span)) else {
        return false;
    };
    go_to_request(cx, link.request, Some(Owner::Thread(thread)));
    cx.shell.say(format!("{} Backspace goes back.", activity::link(&activity, link)));
    true
}

/// The slice that a flow left for the slice at the cursor, or else for the nearest around that, and when it left.
fn flow_source<'a>(
    cx: &CommandContext,
    activity: &'a Activity,
    thread: ThreadIndex,
) -> Option<(StoredSlice<'a>, Time)> {
    let mut outermost_first = activity.slices_touching(thread, cx.pane.cursor);
    if let Some(Item::Slice { id, .. }) = cx.pane_context().item_at_cursor() {
        outermost_first.retain(|around| around.id.row < id.row);
        outermost_first.push(activity.slice(id));
    }
    let flow = outermost_first.iter().rev().find_map(|slice| activity::arriving_flow(activity, slice))?;
    Some((activity.slices_touching(flow.from, flow.span.from).pop()?, flow.span.from))
}

/// The slice in which a server handles the binder call that `thread` is making at `time`.
fn binder_reply(activity: &Activity, thread: ThreadIndex, time: Time) -> Option<StoredSlice<'_>> {
    let innermost_binder_slice = |thread: ThreadIndex, time: Time| {
        activity.stack_at(thread, time).into_iter().rfind(|slice| slice.label.kind == SliceKind::Binder)
    };
    let call = innermost_binder_slice(thread, time)?;
    // A binder slice's peer is the thread and time at the other end of the transaction. If that time is before the
    // slice began, the peer is a client and the slice is itself a reply, so there is no server to go to.
    let (server_tid, received) = call.peer().filter(|&(_, peer_time)| peer_time >= call.span.from)?;
    innermost_binder_slice(activity.threads.at(server_tid, received)?, received)
}
