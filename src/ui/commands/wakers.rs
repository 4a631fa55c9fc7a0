//! Commands that follow wake-ups from lane to lane, one at a time or as a whole chain.
//!
//! A *link* is one wake-up, drawn as a line from the waker's lane to the woken thread's. A *chain* goes back from a
//! wait to its waker, to that thread's waker, and so on. The pane's `trail` holds both.

use runlane_analysis::LoadedTrace;
use runlane_analysis::graph::chain::{self, Chain, Woken};
use runlane_model::timeline::Timeline;
use runlane_model::tracks::Owner;
use runlane_trace::event::{MAX_MARK_CHARS, ThreadIndex, Time};

use super::{CommandContext, marks};
use crate::report::{explain, info, units};
use crate::ui::jobs::{BRIEF_WAIT, Job};
use crate::ui::pane::{ChainUse, WakeSearchResult};
use crate::ui::panels;
use crate::ui::shell::PromptPurpose;

/// How much of the width a wake chain takes.
const CHAIN_PERCENT: u64 = 85;

/// Runs `search` in the background, on the current thread and the cursor's time.
fn start_search(
    cx: &mut CommandContext,
    search: impl FnOnce(&LoadedTrace, ThreadIndex, Time) -> WakeSearchResult + Send + 'static,
) {
    let advice =
        cx.document.trace.as_ref().and_then(|trace| info::missing_switches_or_wake_ups(trace, cx.timeline));
    match (cx.pane.lanes.thread(), advice) {
        (_, Some(advice)) => cx.shell.say(advice),
        (None, None) => cx.shell.say("Move to a thread's lane to follow its wake-ups."),
        (Some(thread), None) => {
            let cursor = cx.pane.cursor;
            let (activity, stacks) = cx.document.activity_and_stacks().unwrap_or_default();
            let job = cx.document.reader.spawn(move |timeline, monitor| {
                let code = stacks.as_ref().map(|stacks| &stacks.code);
                search(&LoadedTrace::new(timeline, &activity, code).with_monitor(monitor), thread, cursor)
            });
            cx.pane.trail.search = Some(job);
        }
    }
}

pub fn find_waker(cx: &mut CommandContext) {
    start_search(cx, |loaded, thread, cursor| {
        WakeSearchResult::Waker(
            chain::wake_around(loaded.timeline, thread, cursor)
                .map(|woken| chain::with_sender(loaded, woken)),
        )
    });
}

pub fn find_woken(cx: &mut CommandContext) {
    start_search(cx, |loaded, thread, cursor| {
        WakeSearchResult::Woken(chain::next_woken(loaded.timeline, thread, cursor, &loaded.monitor))
    });
}

/// Finds the chain of wakers at the cursor. Pinning and marking take the chain on screen instead, if there is one.
pub fn find_chain(cx: &mut CommandContext, purpose: ChainUse) {
    let trail = &cx.pane.trail;
    let on_screen = trail.chain.as_ref().filter(|chain| trail.links.first() == Some(&chain.first));
    match on_screen.cloned() {
        Some(chain) if purpose != ChainUse::Show => use_chain(cx, chain, purpose),
        _ => start_search(cx, move |loaded, thread, cursor| {
            let woken = chain::wake_around(loaded.timeline, thread, cursor);
            WakeSearchResult::Chain(woken.map(|woken| chain::follow(loaded, woken)), purpose)
        }),
    }
}

/// Acts on a search that has ended.
pub fn collect_search(cx: &mut CommandContext) {
    let Some(found) = Job::finish(&mut cx.pane.trail.search, BRIEF_WAIT) else { return };
    match found {
        WakeSearchResult::Waker(Some(woken)) => {
            follow_link(cx, woken, woken.wake.waker.thread().unwrap_or(woken.thread))
        }
        WakeSearchResult::Woken(Some(woken)) => follow_link(cx, woken, woken.thread),
        WakeSearchResult::Chain(Some(chain), purpose) => use_chain(cx, chain, purpose),
        WakeSearchResult::Waker(None) | WakeSearchResult::Chain(None, _) => {
            cx.shell
                .say("The trace shows no wake-up of this thread here. The . key steps to its next interval.");
        }
        WakeSearchResult::Woken(None) if cx.document.is_growing() => {
            cx.shell.say("This thread wakes no other in what has loaded from here on.");
        }
        WakeSearchResult::Woken(None) => cx.shell.say("This thread wakes no other from here on."),
    }
}

/// The threads of `links`, with wakers before those that they woke, so that the lanes read downwards in time.
fn linked_threads(links: &[Woken], timeline: &Timeline) -> Vec<ThreadIndex> {
    let mut links = links.to_vec();
    links.sort_by_key(|link| link.wake.time);
    let threads = links.iter().flat_map(|link| link.wake.waker.thread().into_iter().chain([link.thread]));
    threads.filter(|&thread| timeline.has_lane(thread)).collect()
}

/// Draws one more wake-up, and goes to it on the lane of `to`.
fn follow_link(cx: &mut CommandContext, woken: Woken, to: ThreadIndex) {
    let timeline = cx.timeline;
    let pane = &mut *cx.pane;
    pane.remember_position();
    if !pane.trail.links.contains(&woken) {
        pane.trail.links.push(woken);
    }
    let lanes = linked_threads(&pane.trail.links, timeline).into_iter().map(Owner::Thread).collect();
    pane.lanes.lift_to_top(lanes, Owner::Thread(to), timeline);
    pane.move_cursor(woken.wake.time);
    cx.shell.say(format!(
        "At {}, {} is woken {}. Backspace goes back.",
        units::instant(timeline.clock.since_zero(woken.wake.time)),
        explain::thread(timeline, woken.thread),
        explain::waker(timeline, woken.wake.waker)
    ));
}

/// Draws a chain, pins or marks it if `purpose` says so, and opens its panel.
fn use_chain(cx: &mut CommandContext, chain: Chain, purpose: ChainUse) {
    let timeline = cx.timeline;
    let pane = &mut *cx.pane;
    let is_on_screen = pane.trail.links.first() == Some(&chain.first);
    if !is_on_screen || purpose == ChainUse::Show {
        pane.remember_position();
        pane.trail.links =
            [chain.first].into_iter().chain(chain.hops.iter().filter_map(|hop| hop.got)).collect();
        let lanes = linked_threads(&pane.trail.links, timeline).into_iter().map(Owner::Thread).collect();
        pane.lanes.lift_to_top(lanes, Owner::Thread(chain.first.thread), timeline);
        pane.view.frame(chain.span(), CHAIN_PERCENT);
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
            pane.lanes.lift_to_top(Vec::new(), Owner::Thread(chain.first.thread), timeline);
        }
        ChainUse::Mark => {
            let text = format!(
                "waited {}: {} ({})",
                units::duration(chain.wait().nanos()),
                explain::chain_in_brief(timeline, &chain),
                chain.end.name()
            );
            let text: String = text.chars().take(MAX_MARK_CHARS).collect();
            cx.shell.open_prompt(PromptPurpose::NewMark(marks::blank(chain.span())), &text);
        }
    }
    pane.trail.chain = Some(chain);
    cx.dock.show(panels::CHAIN);
}
