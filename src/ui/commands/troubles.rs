//! Commands that step through the troubles (delays and long runs), lifting the lanes that explain each.
//!
//! To *lift* lanes is to list them together at the top of the pane. The pane's `tour` holds the troubles, worst first,
//! and a *rank* is an index into them. A *burn* is a long span in which a thread mostly ran. A *culprit* is a thread
//! that had the CPU during another's delay.

use runlane_analysis::burns::Burn;
use runlane_analysis::delays::Delay;
use runlane_analysis::troubles::{Trouble, TroubleKind};
use runlane_model::timeline::Timeline;
use runlane_model::tracks::Owner;
use runlane_trace::event::{Contention, Span, State};

use super::CommandContext;
use crate::report::info;
use crate::ui::keys::Direction;
use crate::ui::pane::Pane;

/// How many of the threads that ran instead of a delayed one get lanes.
const MAX_CULPRITS: usize = 2;
/// After the chief culprit, a thread needs to have had the CPU for one part in this many of the delay to get a lane.
const MINOR_CULPRIT_DIVISOR: u64 = 10;

pub fn go_to_worst(cx: &mut CommandContext) {
    cx.pane.tour.awaited = Some(0);
    go_to_awaited(cx);
}

pub fn go_to_neighbour(cx: &mut CommandContext, direction: Direction) {
    let tour = &mut cx.pane.tour;
    tour.awaited = Some(match (tour.visited, direction) {
        (None, _) => 0,
        (Some(rank), Direction::Next) => rank + 1,
        (Some(0), Direction::Previous) => {
            cx.shell.say("That was the worst. n goes to the next.");
            return;
        }
        (Some(rank), Direction::Previous) => rank - 1,
    });
    go_to_awaited(cx);
}

/// Goes to the trouble that the user asked for, as soon as the troubles have been found.
pub fn go_to_awaited(cx: &mut CommandContext) {
    let tour = &mut cx.pane.tour;
    let filter = cx.pane.lanes.filter();
    let (Some(rank), Some(found)) = (tour.awaited, tour.troubles.answer_to(&filter)) else { return };
    tour.awaited = None;
    let count = found.len();
    let trouble = found.get(rank).cloned();
    let Some(trouble) = trouble else {
        let advice = cx.document.trace.as_ref().and_then(|trace| info::missing_switches(trace, cx.timeline));
        cx.shell.say(match advice {
            Some(advice) => advice,
            None if count > 0 => {
                "That was the last. ! goes back to the worst; the Delays panel lists more.".to_owned()
            }
            None if filter.is_empty() => "No thread is seen to be delayed, or to run for long.".to_owned(),
            None => "No thread that matches the filter is seen to be delayed, or to run for long.".to_owned(),
        });
        return;
    };
    // While a trace grows, the trouble may lie beyond the range that the view last knew of.
    cx.pane.view.adapt(cx.document.extent(cx.timeline), cx.pane.view.columns);
    tour.visited = Some(rank);
    cx.dock.close();
    cx.pane.remember_position();
    cx.pane.trail.links.clear();
    point_at(cx.pane, cx.timeline, &trouble);
    match trouble.kind {
        TroubleKind::Delay(..) => cx.pane.view.frame_with_surroundings(trouble.span()),
        // A burn is fitted exactly, with a twentieth of its length on each side. It can be most of the trace, and then
        // rounding the scale up would show the whole trace.
        TroubleKind::Burn(Burn { span, .. }) => {
            let margin = span.nanos() / 20;
            cx.pane.view.show(Span::new(span.from.shifted(-(margin as i64)), span.to + margin));
        }
    }
}

/// Lifts a trouble's lanes and moves the cursor to its start, without zooming.
pub fn point_at(pane: &mut Pane, timeline: &Timeline, trouble: &Trouble) {
    let victim = Owner::Thread(trouble.thread());
    let lanes = match &trouble.kind {
        TroubleKind::Delay(delay, contention) => lanes_of_delay(timeline, delay, contention.as_ref()),
        TroubleKind::Burn(_) => vec![victim],
    };
    pane.lanes.lift_to_top(lanes, victim, timeline);
    pane.move_cursor(trouble.span().from);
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
