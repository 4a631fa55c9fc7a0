//! Commands that move the cursor and the view: to the next item or exit, and by jumps that can be retraced.
//!
//! A *jump* is a move of the cursor and the view that Backspace undoes. To *lift* lanes is to list them together at the
//! top of the pane. A *delay* is an interval in which a thread was ready but had no CPU. An *exit* is the end of a
//! thread.
//!
//! A *lane of states*, such as a thread's or a CPU's, is in some state at every time. Other lanes hold separate events,
//! such as slices. An *item* is one state or one event.

use runlane_analysis::contention::contention;
use runlane_analysis::delays::Delay;
use runlane_model::timeline::IntervalKind;
use runlane_model::tracks::{Item, Owner, Seek};
use runlane_trace::event::{Interval, Occupant, ThreadIndex, Time};

use super::{CommandContext, items, marks, search};
use crate::report::explain;
use crate::ui::keys::Direction;
use crate::ui::pane::Selection;
use crate::ui::pane::cells::LONG_READY_DIVISOR;
use crate::ui::pane::lanes::Lane;
use crate::ui::panels::JumpTarget;
use crate::ui::shell::ComparisonRequest;
use runlane_model::timeline::Timeline;
use runlane_trace::event::{Contention, State};

/// How many of the threads that ran instead of a delayed one get lanes.
const MAX_CULPRITS: usize = 2;
/// After the chief culprit, a thread needs to have had the CPU for one part in this many of the delay to get a lane.
const MINOR_CULPRIT_DIVISOR: u64 = 10;
/// The search for a lane's next item that is wide enough to see gives up after about this many screen widths.
const SCREENS_SEARCHED: usize = 4;
/// How much of the width the Fit key gives to what it fits.
const FIT_PERCENT: u64 = 90;

pub fn go_back(cx: &mut CommandContext) {
    if !cx.pane.go_back(cx.timeline) {
        cx.shell.say("There is no jump to go back from.");
    }
}

fn jump(cx: &mut CommandContext, thread: ThreadIndex, time: Time) {
    cx.pane.remember_position();
    if cx.timeline.has_lane(thread) {
        cx.pane.lanes.show(Owner::Thread(thread), cx.timeline);
    }
    cx.pane.move_cursor(time);
}

/// The lanes that explain a delay: its CPU, the threads that ran there instead, and the delayed thread. For a wait,
/// they are its waker and the thread.
pub fn lanes_of_delay(timeline: &Timeline, delay: &Delay, contention: Option<&Contention>) -> Vec<Owner> {
    let mut lanes = Vec::from_iter(contention.map(|contention| Owner::Cpu(contention.cpu)));
    let ran_instead = contention.map_or(&[][..], |contention| &contention.ran_instead);
    // The minimum is capped at the chief culprit's time, so that the chief always gets a lane.
    let min_nanos =
        ran_instead.first().map_or(0, |chief| chief.nanos.min(delay.nanos(timeline) / MINOR_CULPRIT_DIVISOR));
    let culprits = ran_instead
        .iter()
        .take(MAX_CULPRITS)
        .filter(|culprit| culprit.nanos >= min_nanos)
        .map(|culprit| culprit.thread);
    let is_wait = matches!(delay.interval.state, State::Waiting(_));
    let next = if is_wait {
        timeline.history(delay.thread).intervals_from(delay.interval.span.to).next()
    } else {
        None
    };
    let waker = next.and_then(|ready| ready.state.wake()?.waker.thread());
    let threads = culprits.chain(waker).chain([delay.thread]);
    lanes.extend(threads.filter(|&thread| timeline.has_lane(thread)).map(Owner::Thread));
    lanes
}

/// Zooms to a delay, with the lanes that explain it lifted to the top.
fn jump_to_delay(cx: &mut CommandContext, delay: Delay) {
    let timeline = cx.timeline;
    let pane = &mut *cx.pane;
    let contention = if delay.is_settled() { contention(timeline, &delay) } else { None };
    pane.remember_position();
    let lanes = lanes_of_delay(timeline, &delay, contention.as_ref());
    pane.lanes.lift_to_top(lanes, Owner::Thread(delay.thread), timeline);
    pane.move_cursor(delay.interval.span.from);
    pane.view.frame_with_surroundings(delay.interval.span);
    pane.trail.links.clear();
}

/// Goes to where a panel's row leads.
pub fn go_to(cx: &mut CommandContext, target: JumpTarget) {
    match target {
        JumpTarget::Delay(delay) => jump_to_delay(cx, delay),
        JumpTarget::Thread(thread, Some(time)) => jump(cx, thread, time),
        JumpTarget::Thread(thread, None) => {
            jump(cx, thread, cx.timeline.lane(thread).life().clamp(cx.pane.cursor))
        }
        JumpTarget::Slice(id) => items::go_to_slice(cx, id),
        JumpTarget::Request(request) => items::go_to_request(cx, request, None),
        JumpTarget::Item(lane, span) => items::go_to(cx, lane, span, Vec::new()),
        JumpTarget::Instant(lane, time) => items::go_to_instant(cx, lane, time),
        JumpTarget::Finding(index) => super::findings::show_evidence(cx, index),
        JumpTarget::Change(index) => cx.shell.comparison_request = Some(ComparisonRequest::Show(index)),
        JumpTarget::Hit(index) => search::visit(cx, index),
        JumpTarget::Event(time, tid, cpu) => {
            let thread = tid.and_then(|tid| cx.timeline.lifetime_at(tid, time)).map(Owner::Thread);
            cx.pane.remember_position();
            let cpu = cpu.filter(|&cpu| cpu < cx.timeline.cpu_count()).map(Owner::Cpu);
            if let Some(owner) = thread.or(cpu) {
                cx.pane.lanes.show(owner, cx.timeline);
            }
            cx.pane.move_cursor(time);
        }
        JumpTarget::Cpu(cpu) => cx.pane.lanes.show(Owner::Cpu(cpu), cx.timeline),
        JumpTarget::Mark(mark) => {
            cx.pane.remember_position();
            marks::visit(cx, &mark);
            if mark.end.is_some() {
                let span = mark.span().clipped_to(cx.pane.view.whole);
                cx.pane.selection = Selection::Fixed(span);
                cx.pane.view.frame_selection(span);
            }
        }
    }
}

/// Fits the view to the selection, or else to the item at the cursor, or else to a whole lane of states.
pub fn fit(cx: &mut CommandContext) {
    let context = cx.pane_context();
    let item = context.item_at_cursor().and_then(Item::span);
    let at_cursor = if cx.pane.lanes.lane().is_some_and(Lane::shows_events) {
        item.map(|span| span.clipped_to(cx.pane.view.whole))
    } else {
        item.or(context.lane_extent())
    };
    let Some(span) = cx.pane.selected_range().or(at_cursor) else {
        cx.shell.say("Select a range with v, or move to a thread or a CPU.");
        return;
    };
    cx.pane.remember_position();
    cx.pane.view.frame(span, FIT_PERCENT);
    cx.pane.cursor = span.clamp(cx.pane.cursor);
}

/// Zooms to the longest of the long ready intervals in the cursor's cell, or else to the item at the cursor. On a
/// row that heads a group of lanes, folds or unfolds the group instead.
pub fn zoom_at_cursor(cx: &mut CommandContext) {
    if cx.pane.lanes.address().is_none() {
        cx.pane.lanes.toggle_fold(cx.timeline);
        return;
    }
    if let Some(thread) = cx.pane.lanes.thread() {
        let mut longest = None::<Interval>;
        let min_nanos = cx.pane.view.scale.div_ceil(LONG_READY_DIVISOR);
        // Each interval found raises the minimum length for the next.
        cx.timeline.lane(thread).for_each_long(
            IntervalKind::Ready,
            cx.pane.cursor_cell(),
            min_nanos,
            |interval| {
                longest = Some(interval);
                Some(interval.span.nanos() + 1)
            },
        );
        if let Some(interval) = longest {
            jump_to_delay(cx, Delay { thread, interval });
            return;
        }
    }
    match cx.pane_context().item_at_cursor() {
        Some(Item::CpuSlice(Interval { span, state: Occupant::Thread(thread) })) => {
            jump(cx, thread, cx.pane.cursor);
            cx.pane.view.frame_with_surroundings(span);
        }
        _ => fit(cx),
    }
}

/// Moves the cursor to the current lane's next or previous item.
pub fn go_to_neighbour(cx: &mut CommandContext, direction: Direction) {
    let context = cx.pane_context();
    let view = cx.pane.view;
    let lane = match cx.pane.lanes.address() {
        // A run queue's lane has no extent, and so nothing to step through, until a background job has computed it.
        Some(lane) if !lane.is_state() || context.lane_extent().is_some() => lane,
        _ => {
            cx.shell.say("Move to a thread or a CPU to step through its changes.");
            return;
        }
    };
    // An item of half a cell is wide enough to see.
    let seek = Seek {
        from: cx.pane.cursor,
        is_forward: direction == Direction::Next,
        min_nanos: view.scale.div_ceil(2),
        // The search looks at spans of `min_nanos`, one in each probe, so a column takes two probes.
        max_probes: 2 * view.columns * SCREENS_SEARCHED,
    };
    let (track, data) = context.track_of(lane);
    match track.neighbour(data, lane, seek) {
        Some(time) if lane.is_state() || view.whole.contains(time) => cx.pane.move_cursor(time),
        _ if lane.is_state() => cx.shell.say("This lane has no more changes that way."),
        _ => cx.shell.say("This lane has nothing more in that direction."),
    }
}

/// Goes to the next or previous exit of a thread that matches the filter. Exits at one instant are visited one by one.
pub fn go_to_exit(cx: &mut CommandContext, direction: Direction) {
    let timeline = cx.timeline;
    let pane = &*cx.pane;
    let filter = pane.lanes.filter();
    let exits = &timeline.exits;
    // The exits at the cursor are `first..end`, and `here` is the current thread's among them.
    let first = exits.partition_point(|&(time, _)| time < pane.cursor);
    let end = exits.partition_point(|&(time, _)| time <= pane.cursor);
    let here = (first..end).find(|&index| {
        let (_, thread) = exits[index];
        Some(thread) == pane.lanes.thread()
    });
    let is_shown = |&&(_, thread): &&(Time, ThreadIndex)| filter.matches(timeline, thread);
    let found = match direction {
        Direction::Next => exits[here.map_or(first, |index| index + 1)..].iter().find(is_shown),
        Direction::Previous => exits[..here.unwrap_or(first)].iter().rfind(is_shown),
    };
    match found {
        Some(&(time, thread)) => {
            jump(cx, thread, time);
            cx.shell.say(format!("{} exits here.", explain::thread(timeline, thread)));
        }
        None if direction == Direction::Next => {
            cx.shell.say("No thread exits after the cursor. X looks before it.")
        }
        None => cx.shell.say("No thread exits before the cursor. x looks after it."),
    }
}
