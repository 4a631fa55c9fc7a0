//! Moving the cursor and the view: to the next thing, and by jumps that can be retraced.

use runlane_analysis::contention::contention;
use runlane_analysis::delays::Delay;
use runlane_model::timeline::IntervalKind;
use runlane_model::timeline::tracks::{Item, Owner};
use runlane_trace::event::{Interval, Occupant, Span, ThreadIndex, Time};

use super::{Desk, marks, search, strands, troubles};
use crate::report::explain;
use crate::ui::keys::Direction;
use crate::ui::pane::cells::LONG_READY_DIVISOR;
use crate::ui::pane::lanes::Lane;
use crate::ui::pane::{Context, Selection};
use crate::ui::panels::Target;
use crate::ui::shell::ForBoth;

/// A lane with no change that is wide enough to see is followed for this many screens.
const SCREENS_SEARCHED: usize = 4;

pub fn go_back(desk: &mut Desk) {
    if !desk.pane.go_back() {
        desk.shell.say("There is no jump to go back from.");
    }
}

fn jump(desk: &mut Desk, thread: ThreadIndex, time: Time) {
    desk.pane.remember_place();
    if desk.timeline.has_lane(thread) {
        desk.pane.lanes.show(Owner::Thread(thread));
    }
    desk.pane.move_cursor(time);
}

fn jump_to_delay(desk: &mut Desk, delay: Delay) {
    let timeline = desk.timeline;
    let pane = &mut *desk.pane;
    let contention = delay.is_settled().then(|| contention(timeline, &delay)).flatten();
    pane.remember_place();
    let lanes = troubles::lanes_of_delay(timeline, &delay, contention.as_ref());
    pane.lanes.bring_together(lanes, Owner::Thread(delay.thread));
    pane.move_cursor(delay.interval.span.from);
    pane.view.frame(delay.interval.span, 50);
    pane.trail.links.clear();
}

pub fn go_to(desk: &mut Desk, target: Target) {
    match target {
        Target::Delay(delay) => jump_to_delay(desk, delay),
        Target::Thread(thread, Some(time)) => jump(desk, thread, time),
        Target::Thread(thread, None) => {
            jump(desk, thread, desk.timeline.lane(thread).life().clamp(desk.pane.cursor))
        }
        Target::Slice(id) => strands::go_to_slice(desk, id),
        Target::Request(place) => strands::go_to_request(desk, place, None),
        Target::Item(strand, span) => strands::go_to(desk, strand, span),
        Target::Instant(strand, time) => strands::go_to_instant(desk, strand, time),
        Target::Finding(place) => super::findings::show_evidence(desk, place),
        Target::Change(place) => desk.shell.for_both = Some(ForBoth::Show(place)),
        Target::Hit(place) => search::visit(desk, place),
        Target::Event(time, tid, cpu) => {
            let thread = tid.and_then(|tid| desk.timeline.lifetime_at(tid, time)).map(Owner::Thread);
            desk.pane.remember_place();
            thread
                .or(cpu.filter(|&cpu| cpu < desk.timeline.cpu_count()).map(Owner::Cpu))
                .inspect(|&owner| desk.pane.lanes.show(owner));
            desk.pane.move_cursor(time);
        }
        Target::Cpu(cpu) => desk.pane.lanes.show(Owner::Cpu(cpu)),
        Target::Mark(mark) => {
            desk.pane.remember_place();
            marks::visit(desk, &mark);
            if mark.end.is_some() {
                let span = mark.span().clipped_to(desk.pane.view.whole);
                desk.pane.selection = Selection::Fixed(span);
                desk.pane.view.frame(span, 80);
            }
        }
    }
}

/// What the current lane has at a time.
fn item_at(Context { document, timeline, pane }: Context, time: Time) -> Option<Item> {
    let Lane::Track(track, owner) = pane.lanes.lane()? else { return None };
    document.track(track)?.item_at(timeline, owner, time)
}

fn extent(Context { document, timeline, pane }: Context) -> Option<Span> {
    let Lane::Track(track, owner) = pane.lanes.lane()? else { return None };
    Some(document.track(track)?.extent(timeline, owner))
}

pub fn fit(desk: &mut Desk) {
    let at_cursor = item_at(desk.context(), desk.pane.cursor).map(Item::span).or(extent(desk.context()));
    let strand = desk.pane.lanes.lane().and_then(Lane::strand).zip(desk.document.activity());
    let of_strand =
        strand.and_then(|(strand, all)| strand.item_at(all, desk.pane.cursor, desk.pane.cursor_cell()));
    let Some(span) = desk
        .pane
        .selected_range()
        .or(at_cursor)
        .or(of_strand.map(|(_, span)| span.clipped_to(desk.pane.view.whole)))
    else {
        return desk.shell.say("Select a range with v, or move to a thread or a CPU.");
    };
    desk.pane.remember_place();
    desk.pane.view.frame(span, 90);
    desk.pane.cursor = span.clamp(desk.pane.cursor);
}

/// A long ready interval in the cursor's cell, or else whatever is under the cursor.
pub fn zoom_to_what_matters(desk: &mut Desk) {
    let Some(Lane::Track(..)) = desk.pane.lanes.lane() else { return desk.pane.lanes.toggle_fold() };
    if let Some(thread) = desk.pane.lanes.thread() {
        let mut longest = None::<Interval>;
        let min_nanos = desk.pane.view.scale.div_ceil(LONG_READY_DIVISOR);
        desk.timeline.lane(thread).for_each_long(
            IntervalKind::Ready,
            desk.pane.cursor_cell(),
            min_nanos,
            |interval| Some(longest.insert(interval).span.nanos() + 1),
        );
        if let Some(interval) = longest {
            return jump_to_delay(desk, Delay { thread, interval });
        }
    }
    match item_at(desk.context(), desk.pane.cursor) {
        Some(Item::CpuSlice(Interval { span, state: Occupant::Thread(thread) })) => {
            jump(desk, thread, desk.pane.cursor);
            desk.pane.view.frame(span, 50);
        }
        _ => fit(desk),
    }
}

pub fn go_to_change(desk: &mut Desk, direction: Direction) {
    let Some(extent) = extent(desk.context()) else {
        return desk.shell.say("Move to a thread or a CPU to step through its changes.");
    };
    match visible_change(desk.context(), extent, direction) {
        Some(time) => desk.pane.move_cursor(time),
        None => desk.shell.say("This lane has no more changes that way."),
    }
}

/// The nearest end of an item that is half a cell wide or more. Probes that far apart cannot miss one.
fn visible_change(context: Context, extent: Span, direction: Direction) -> Option<Time> {
    let cursor = context.pane.cursor;
    let half_cell = context.pane.view.scale.div_ceil(2);
    let is_forward = direction == Direction::Next;
    let ends = |span: Span| if is_forward { (span.from, span.to) } else { (span.to, span.from) };
    let ahead = |time: Time| if is_forward { time - cursor } else { cursor - time };
    let (entrance, exit) = ends(extent);
    if ahead(entrance) > 0 || ahead(exit) == 0 {
        return Some(entrance).filter(|_| ahead(entrance) > 0);
    }
    let mut probe = if is_forward { cursor } else { cursor.shifted(-1) };
    for _ in 0..2 * SCREENS_SEARCHED * context.pane.view.columns {
        let Some(span) = item_at(context, probe).map(Item::span) else { return Some(exit) };
        if span.nanos() >= half_cell {
            // Behind a blip at the cursor, its near end would seem to be the same place.
            let (near, far) = ends(span);
            return Some(if ahead(near) >= half_cell { near } else { far });
        }
        probe = probe.shifted(if is_forward { half_cell as i64 } else { -(half_cell as i64) });
    }
    Some(item_at(context, probe).map_or(exit, |item| ends(item.span()).0))
}

/// Exits at one instant are visited one by one.
pub fn go_to_exit(desk: &mut Desk, direction: Direction) {
    let timeline = desk.timeline;
    let pane = &*desk.pane;
    let filter = pane.lanes.filter();
    let exits = &timeline.exits;
    let first = exits.partition_point(|&(time, _)| time < pane.cursor);
    let end = exits.partition_point(|&(time, _)| time <= pane.cursor);
    let here = (first..end).find(|&at| Some(exits[at].1) == pane.lanes.thread());
    let is_shown = |&&(_, thread): &&(Time, ThreadIndex)| filter.matches(timeline, thread);
    let found = match direction {
        Direction::Next => exits[here.map_or(first, |at| at + 1)..].iter().find(is_shown),
        Direction::Previous => exits[..here.unwrap_or(first)].iter().rfind(is_shown),
    };
    match found {
        Some(&(time, thread)) => {
            jump(desk, thread, time);
            desk.shell.say(format!("{} exits here.", explain::thread(timeline, thread)));
        }
        None if direction == Direction::Next => {
            desk.shell.say("No thread exits after the cursor. X looks before it.")
        }
        None => desk.shell.say("No thread exits before the cursor. x looks after it."),
    }
}
