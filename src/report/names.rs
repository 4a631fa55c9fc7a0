//! Short labels for threads, for places such as lane names that have room for only a word or two.

use runlane_analysis::pools::without_numbers;
use runlane_model::timeline::Timeline;
use runlane_trace::event::ThreadIndex;

use super::explain;
use super::text::printable;

/// The label for a thread that is shown under a heading with its process's name.
pub fn within_process(timeline: &Timeline, index: ThreadIndex) -> String {
    let name =
        explain::whole_name(timeline, index).or(timeline.start_modules.get(&index).map(|module| &**module));
    let process = timeline.process_of(index).and_then(|process| process.name.as_deref());
    match (name, timeline.is_main_thread(index)) {
        (Some(name), true) if Some(name) != process => format!("{} (main)", printable(name)),
        (_, true) => "(main)".to_owned(),
        (Some(name), false) => printable(name),
        (None, false) => "thread".to_owned(),
    }
}

/// The label for a thread that is shown without its process. An unnamed Windows thread also gets the module that it
/// started in.
pub fn alone(timeline: &Timeline, index: ThreadIndex) -> String {
    let name = explain::short_name(timeline, index);
    match timeline.start_modules.get(&index) {
        Some(module) if !module.eq_ignore_ascii_case(&name) => format!("{name} {}", printable(module)),
        _ => name,
    }
}

/// The label from [`alone`] with `*` for each number, so that threads such as `worker-1` and `worker-2` share it.
pub fn family(timeline: &Timeline, index: ThreadIndex) -> String {
    let name = alone(timeline, index);
    // An unnamed thread's label is made of file names, whose numbers do not count threads.
    if timeline.thread(index).name.is_none() { name } else { without_numbers(&name) }
}
