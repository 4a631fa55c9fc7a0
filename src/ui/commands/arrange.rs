//! Choosing which lanes there are, and their order.

use runlane_model::timeline::tracks::Owner;

use super::Desk;
use crate::report::info;
use crate::ui::pane::lanes::{Lane, Lanes};
use crate::ui::shell::Purpose;

pub fn start_filter(desk: &mut Desk) {
    let text = &desk.pane.lanes.arrangement.filter_text;
    desk.shell.ask(Purpose::Filter(text.clone()), text);
}

pub fn set_filter(desk: &mut Desk, text: &str) {
    if desk.pane.lanes.arrangement.filter_text != text {
        desk.pane.set_filter(text, desk.timeline);
        start_afresh(&mut desk.pane.lanes);
    }
}

pub fn next_order(desk: &mut Desk) {
    let order = &mut desk.pane.lanes.arrangement.order;
    *order = order.next();
    desk.shell.say(format!("Lanes: {}.", order.describe()));
    desk.pane.lanes.regroup(desk.timeline);
    start_afresh(&mut desk.pane.lanes);
}

pub fn next_grouping(desk: &mut Desk) {
    let arrangement = &mut desk.pane.lanes.arrangement;
    arrangement.grouping = arrangement.grouping.next();
    arrangement.all_folded = false;
    arrangement.folds.clear();
    desk.shell.say(format!("Threads: {}.", arrangement.grouping.describe()));
    let lanes = &desk.pane.lanes;
    let of_group = if let Some(Lane::Group(key)) = lanes.lane() { lanes.group(key) } else { None };
    let thread = lanes.thread().or(of_group.map(|group| group.threads[0]));
    desk.pane.lanes.regroup(desk.timeline);
    start_afresh(&mut desk.pane.lanes);
    if let Some(thread) = thread {
        desk.pane.lanes.select_thread_or_its_group(thread);
    }
}

/// The user has asked another question, so the lanes of the last jump go back to their places.
fn start_afresh(lanes: &mut Lanes) {
    lanes.disperse();
    lanes.scroll = 0;
    lanes.select_first_thread();
}

pub fn toggle_pin(desk: &mut Desk) {
    let lanes = &mut desk.pane.lanes;
    let thread = lanes.thread();
    let lane = lanes.lane();
    let pins = &mut lanes.arrangement.pins;
    match thread {
        Some(thread) if pins.contains(&thread) => pins.retain(|&pinned| pinned != thread),
        Some(thread) => {
            pins.push(thread);
            lanes.arrangement.together.retain(|&owner| owner != Owner::Thread(thread));
        }
        None if lane == Some(Lane::Pins) => pins.clear(),
        None => return desk.shell.say("Move to a thread's lane to pin it."),
    }
    lanes.lay_out();
}

pub fn toggle_tracks(desk: &mut Desk) {
    if let Some(advice) = info::missing_cpus(desk.timeline) {
        return desk.shell.say(advice);
    }
    let lanes = &mut desk.pane.lanes;
    lanes.arrangement.shows_all_tracks = !lanes.arrangement.shows_all_tracks;
    lanes.arrangement.cpus_folded = None;
    lanes.lay_out();
    if lanes.arrangement.shows_all_tracks && lanes.arrangement.together.is_empty() {
        lanes.select(Lane::Cpus);
    }
}
