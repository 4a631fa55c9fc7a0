//! Going to slices, disk requests and interrupts, and following the links between them.

use runlane_analysis::activity::disk;
use runlane_model::activity::SliceId;
use runlane_model::timeline::tracks::Owner;
use runlane_trace::event::{SliceKind, Span, State, Time};

use super::Desk;
use crate::report::activity;
use crate::ui::keys::Direction;
use crate::ui::pane::Selection;
use crate::ui::pane::lanes::{Lane, Strand};

fn go_beside(desk: &mut Desk, strand: Strand, span: Span, beside: Vec<Owner>) {
    let pane = &mut *desk.pane;
    let span = span.clipped_to(pane.view.whole);
    pane.remember_place();
    pane.trail.links.clear();
    pane.selection = if span.nanos() > 0 { Selection::Fixed(span) } else { Selection::None };
    if span.nanos() > 0 {
        pane.view.frame(span, 80);
    }
    pane.move_cursor(span.from);
    pane.lanes.show_strand(strand, beside, pane.view.span());
}

/// Selects one of its items.
pub fn go_to(desk: &mut Desk, strand: Strand, span: Span) {
    go_beside(desk, strand, span, Vec::new());
}

/// Without a change of scale or of the selection.
pub fn go_to_instant(desk: &mut Desk, strand: Strand, time: Time) {
    let selection = desk.pane.selection;
    let extent = desk.document.activity().and_then(|all| strand.extent(all));
    let time = extent.map_or(time, |extent| extent.clamp(time));
    go_to(desk, strand, Span::new(time, time));
    desk.pane.selection = selection;
}

pub fn go_to_slice(desk: &mut Desk, id: SliceId) {
    if let Some(span) = desk.document.activity().map(|all| all.slice(id).span) {
        go_to(desk, Strand::of_slice(id), span);
    }
}

/// With its issuer's lane, and that of the thread that waited for it.
pub fn go_to_request(desk: &mut Desk, place: u32, waiter: Option<Owner>) {
    let Some(disks) = desk.document.activity().map(|all| &all.disks) else { return };
    let request = disks.requests[place as usize];
    let Some((device, own)) = (0..).zip(&disks.devices).find(|(_, device)| device.name == request.device)
    else {
        return;
    };
    let row = own
        .rows
        .iter()
        .position(|row| row.iter(row.touching(request.span)).any(|(_, label)| label == place))
        .unwrap_or(0) as u32;
    let mut beside: Vec<Owner> = waiter.into_iter().chain(request.thread.map(Owner::Thread)).collect();
    beside.dedup();
    go_beside(desk, Strand::Disk { device, row }, request.span, beside);
}

/// Selects what the current lane has at the cursor, and fits the view to it.
pub fn choose(desk: &mut Desk, strand: Strand) {
    let pane = &mut *desk.pane;
    let Some((_, span)) =
        desk.document.activity().and_then(|all| strand.item_at(all, pane.cursor, pane.cursor_cell()))
    else {
        return desk.shell.say("This lane has nothing at the cursor. The . key goes to its next.");
    };
    let span = span.clipped_to(pane.view.whole);
    pane.remember_place();
    pane.cursor = if span.contains(pane.cursor) { pane.cursor } else { span.from };
    if span.nanos() > 0 {
        pane.selection = Selection::Fixed(span);
        pane.view.frame(span, 80);
    }
    if !pane.lanes.is_open(pane.lanes.lane_of(strand.in_row(0))) {
        pane.lanes.toggle_fold();
    }
}

pub fn step(desk: &mut Desk, strand: Strand, direction: Direction) {
    let next = desk
        .document
        .activity()
        .and_then(|all| strand.neighbour(all, desk.pane.cursor, direction == Direction::Next));
    match next.filter(|&time| desk.pane.view.whole.contains(time)) {
        Some(time) => desk.pane.move_cursor(time),
        None => desk.shell.say("This lane has no more that way."),
    }
}

/// From a binder call to the thread that served it, or from a wait to its disk request. Returns whether there was one.
pub fn follow_link(desk: &mut Desk) -> bool {
    let (Some(all), Some(thread)) = (desk.document.tracks.known.clone(), desk.pane.lanes.thread()) else {
        return false;
    };
    let cursor = desk.pane.cursor;
    let is_on_slices = matches!(desk.pane.lanes.lane(), Some(Lane::Strand(..)));
    let wait = desk
        .timeline
        .lane(thread)
        .interval_at(cursor)
        .filter(|interval| matches!(interval.state, State::Waiting(_)));
    let innermost =
        all.stack_at(thread, cursor).into_iter().rfind(|slice| slice.label.kind == SliceKind::Binder);
    let call = innermost
        .filter(|_| is_on_slices || wait.is_some())
        .and_then(|slice| slice.peer().filter(|&(_, time)| time >= slice.span.from));
    if let Some((tid, time)) = call
        && let Some(server) = all.threads.at(tid, time)
        && let Some(reply) =
            all.stack_at(server, time).into_iter().rfind(|slice| slice.label.kind == SliceKind::Binder)
    {
        go_beside(desk, Strand::of_slice(reply.id), reply.span, vec![Owner::Thread(thread)]);
        desk.shell.say(format!(
            "{} served the call. Backspace goes back.",
            activity::holder(desk.timeline, reply.track.holder)
        ));
        return true;
    }
    let Some(link) = wait.and_then(|wait| disk::ending(&all, desk.timeline, thread, wait.span)) else {
        return false;
    };
    go_to_request(desk, link.request, Some(Owner::Thread(thread)));
    desk.shell.say(format!("{} Backspace goes back.", activity::link(&all, link)));
    true
}
