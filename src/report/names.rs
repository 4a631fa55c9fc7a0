//! What a thread is called where there is room for only a word or two.

use runlane_analysis::pools::without_numbers;
use runlane_model::timeline::Timeline;
use runlane_trace::event::ThreadIndex;

use super::explain;
use super::text::printable;

/// Windows takes thread and process ids from one pool, so there they are never equal.
pub fn is_main(timeline: &Timeline, index: ThreadIndex) -> bool {
    !timeline.is_windows()
        && timeline.process_of(index).is_some_and(|process| process.pid.0 == timeline.thread(index).tid.0)
}

/// Under a heading that names its process.
pub fn within_process(timeline: &Timeline, index: ThreadIndex) -> String {
    let name = timeline.thread(index).name.as_ref().or(timeline.start_modules.get(&index));
    let process = timeline.process_of(index).and_then(|process| process.name.as_ref());
    match (name, is_main(timeline, index)) {
        (Some(name), true) if Some(name) != process => format!("{} (main)", printable(name)),
        (_, true) => "(main)".to_owned(),
        (Some(name), false) => printable(name),
        (None, false) => "thread".to_owned(),
    }
}

/// With no such heading.
pub fn alone(timeline: &Timeline, index: ThreadIndex) -> String {
    let name = explain::short_name(timeline, index);
    match timeline.start_modules.get(&index) {
        Some(module) if !module.eq_ignore_ascii_case(&name) => format!("{name} {}", printable(module)),
        _ => name,
    }
}

/// That with `*` for each number, which the threads of a pool have in common.
pub fn family(timeline: &Timeline, index: ThreadIndex) -> String {
    let name = alone(timeline, index);
    // The numbers in a file's name are part of it.
    if timeline.thread(index).name.is_none() { name } else { without_numbers(&name) }
}
