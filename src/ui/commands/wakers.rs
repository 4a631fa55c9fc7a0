//! Following wake-ups from lane to lane.

use runlane_analysis::chain::{self, Chain, Woken};
use runlane_model::timeline::Timeline;
use runlane_model::timeline::tracks::Owner;
use runlane_trace::base::monitor::Monitor;
use runlane_trace::event::{MAX_MARK_CHARS, ThreadIndex, Time};

use super::{Desk, marks};
use crate::report::{explain, info, units};
use crate::ui::jobs::{Job, MOMENT};
use crate::ui::pane::{ChainUse, Found};
use crate::ui::panels;
use crate::ui::shell::Purpose;

/// `search` gets the current thread and the cursor.
fn start_search(
    desk: &mut Desk,
    search: impl FnOnce(&Timeline, ThreadIndex, Time, &Monitor) -> Found + Send + 'static,
) {
    let advice = desk
        .document
        .trace
        .as_ref()
        .and_then(|trace| info::missing_switches_or_wake_ups(trace, desk.timeline));
    match (desk.pane.lanes.thread(), advice) {
        (_, Some(advice)) => desk.shell.say(advice),
        (None, None) => desk.shell.say("Move to a thread's lane to follow its wake-ups."),
        (Some(thread), None) => {
            let cursor = desk.pane.cursor;
            let job = desk
                .document
                .reading
                .spawn(move |timeline, monitor| search(timeline, thread, cursor, monitor));
            desk.pane.trail.search = Some(job);
        }
    }
}

pub fn find_waker(desk: &mut Desk) {
    start_search(desk, |timeline, thread, cursor, _| {
        Found::Waker(chain::wake_around(timeline, thread, cursor))
    });
}

pub fn find_woken(desk: &mut Desk) {
    start_search(desk, |timeline, thread, cursor, monitor| {
        Found::Woken(chain::next_woken(timeline, thread, cursor, monitor))
    });
}

/// Pinning and marking take the chain on screen, if there is one.
pub fn find_chain(desk: &mut Desk, purpose: ChainUse) {
    let trail = &desk.pane.trail;
    let on_screen = trail.chain.as_ref().filter(|chain| trail.links.first() == Some(&chain.first));
    match on_screen.filter(|_| purpose != ChainUse::Show).cloned() {
        Some(chain) => use_chain(desk, chain, purpose),
        None => start_search(desk, move |timeline, thread, cursor, _| {
            let woken = chain::wake_around(timeline, thread, cursor);
            Found::Chain(woken.map(|woken| chain::follow(timeline, woken)), purpose)
        }),
    }
}

pub fn collect_search(desk: &mut Desk) {
    let Some(found) = Job::finish(&mut desk.pane.trail.search, MOMENT) else { return };
    match found {
        Found::Waker(Some(woken)) => {
            follow_link(desk, woken, woken.wake.waker.thread().unwrap_or(woken.thread))
        }
        Found::Woken(Some(woken)) => follow_link(desk, woken, woken.thread),
        Found::Chain(Some(chain), purpose) => use_chain(desk, chain, purpose),
        Found::Waker(None) | Found::Chain(None, _) => {
            desk.shell
                .say("The trace shows no wake-up of this thread here. The . key steps to its next interval.");
        }
        Found::Woken(None) if desk.document.is_growing() => {
            desk.shell.say("This thread wakes no other in what has loaded from here on.");
        }
        Found::Woken(None) => desk.shell.say("This thread wakes no other from here on."),
    }
}

/// Wakers above the woken, so that the links read downwards in time.
fn linked_threads(links: &[Woken], timeline: &Timeline) -> Vec<ThreadIndex> {
    let mut links = links.to_vec();
    links.sort_by_key(|link| link.wake.time);
    let threads = links.iter().flat_map(|link| link.wake.waker.thread().into_iter().chain([link.thread]));
    threads.filter(|&thread| timeline.has_lane(thread)).collect()
}

fn follow_link(desk: &mut Desk, woken: Woken, to: ThreadIndex) {
    let timeline = desk.timeline;
    let pane = &mut *desk.pane;
    pane.remember_place();
    if !pane.trail.links.contains(&woken) {
        pane.trail.links.push(woken);
    }
    let lanes = linked_threads(&pane.trail.links, timeline).into_iter().map(Owner::Thread).collect();
    pane.lanes.bring_together(lanes, Owner::Thread(to));
    pane.move_cursor(woken.wake.time);
    desk.shell.say(format!(
        "At {}, {} is woken {}. Backspace goes back.",
        units::instant(timeline.clock.since_zero(woken.wake.time)),
        explain::thread(timeline, woken.thread),
        explain::waker(timeline, woken.wake.waker)
    ));
}

fn use_chain(desk: &mut Desk, chain: Chain, purpose: ChainUse) {
    let timeline = desk.timeline;
    let pane = &mut *desk.pane;
    if pane.trail.links.first() != Some(&chain.first) || purpose == ChainUse::Show {
        pane.remember_place();
        pane.trail.links =
            [chain.first].into_iter().chain(chain.hops.iter().filter_map(|hop| hop.got)).collect();
        let lanes = linked_threads(&pane.trail.links, timeline).into_iter().map(Owner::Thread).collect();
        pane.lanes.bring_together(lanes, Owner::Thread(chain.first.thread));
        pane.view.frame(chain.span(), 85);
        pane.move_cursor(chain.first.wake.time);
    }
    match purpose {
        ChainUse::Show => {}
        ChainUse::Pin => {
            let pins = &mut pane.lanes.arrangement.pins;
            for thread in chain.threads().filter(|&thread| timeline.has_lane(thread)) {
                pins.retain(|&pinned| pinned != thread);
                pins.insert(0, thread);
            }
            pane.lanes.bring_together(Vec::new(), Owner::Thread(chain.first.thread));
        }
        ChainUse::Mark => {
            let text = format!(
                "waited {}: {} ({})",
                units::duration(chain.wait().nanos()),
                explain::chain_in_brief(timeline, &chain),
                chain.end.name()
            );
            let text: String = text.chars().take(MAX_MARK_CHARS).collect();
            desk.shell.ask(Purpose::NewMark(marks::blank(chain.span())), &text);
        }
    }
    pane.trail.chain = Some(chain);
    desk.dock.show(panels::CHAIN);
}
