//! Commands that choose which lanes are listed, and in what order: the filter, the grouping, pins and optional tracks.
//!
//! A pinned thread is listed above the groups of threads, whatever the filter. *Lifted* lanes are those that the last
//! jump, such as to a delay, put at the top of the list. An *owner* is the thread or CPU that a lane belongs to.

use runlane_model::timeline::Timeline;
use runlane_model::tracks::Owner;

use super::CommandContext;
use crate::report::info;
use crate::ui::pane::lanes::{Lane, Lanes};
use crate::ui::shell::PromptPurpose;

pub fn start_filter(cx: &mut CommandContext) {
    let text = &cx.pane.lanes.arrangement.filter_text;
    cx.shell.open_prompt(PromptPurpose::Filter(text.clone()), text);
}

pub fn set_filter(cx: &mut CommandContext, text: &str) {
    if cx.pane.lanes.arrangement.filter_text != text {
        cx.pane.set_filter(text, cx.timeline);
        start_afresh(&mut cx.pane.lanes, cx.timeline);
    }
}

pub fn next_order(cx: &mut CommandContext) {
    let order = &mut cx.pane.lanes.arrangement.order;
    *order = order.next();
    cx.shell.say(format!("Lanes: {}.", order.describe()));
    cx.pane.lanes.regroup(cx.timeline);
    start_afresh(&mut cx.pane.lanes, cx.timeline);
}

pub fn next_grouping(cx: &mut CommandContext) {
    let has_cgroups = cx.document.activity().is_some_and(|activity| activity.cgroups.are_several());
    let arrangement = &mut cx.pane.lanes.arrangement;
    arrangement.grouping = arrangement.grouping.next(has_cgroups);
    arrangement.all_folded = false;
    arrangement.folds.clear();
    cx.shell.say(format!("Threads: {}.", arrangement.grouping.describe()));
    let lanes = &cx.pane.lanes;
    let group = if let Some(Lane::Group(key)) = lanes.lane() { lanes.group(key) } else { None };
    let thread = lanes.thread().or(group.map(|group| group.threads[0]));
    cx.pane.lanes.regroup(cx.timeline);
    start_afresh(&mut cx.pane.lanes, cx.timeline);
    if let Some(thread) = thread {
        cx.pane.lanes.select_thread_or_its_group(thread);
    }
}

/// Shows a rearranged list from its top, with no lanes left lifted by the last jump.
fn start_afresh(lanes: &mut Lanes, timeline: &Timeline) {
    lanes.clear_lifted(timeline);
    lanes.scroll = 0;
    lanes.select_first_thread();
}

/// Pins or unpins the current thread. On the heading of the pins, it unpins them all.
pub fn toggle_pin(cx: &mut CommandContext) {
    let lanes = &mut cx.pane.lanes;
    let thread = lanes.thread();
    let lane = lanes.lane();
    let pins = &mut lanes.arrangement.pins;
    match thread {
        Some(thread) if pins.contains(&thread) => pins.retain(|&pinned| pinned != thread),
        Some(thread) => {
            pins.push(thread);
            lanes.arrangement.lifted_owners.retain(|&owner| owner != Owner::Thread(thread));
        }
        None if lane == Some(Lane::Pins) => pins.clear(),
        None => {
            cx.shell.say("Move to a thread's lane to pin it.");
            return;
        }
    }
    lanes.lay_out(cx.timeline);
}

/// Shows or hides the optional tracks, such as each CPU's run queue.
pub fn toggle_tracks(cx: &mut CommandContext) {
    if let Some(advice) = info::missing_cpus(cx.timeline) {
        cx.shell.say(advice);
        return;
    }
    let lanes = &mut cx.pane.lanes;
    lanes.arrangement.shows_all_tracks = !lanes.arrangement.shows_all_tracks;
    lanes.arrangement.cpus_folded = None;
    lanes.lay_out(cx.timeline);
    if lanes.arrangement.shows_all_tracks && lanes.arrangement.lifted_owners.is_empty() {
        lanes.select(Lane::Cpus);
    }
}
