//! Very many short-lived processes, as a shell loop starts. Such a process spends most of its life in starting and
//! ending, so what it runs matters less than that it is run at all.

use runlane_model::timeline::Timeline;
use runlane_trace::event::{Pid, ThreadIndex};
use rustc_hash::FxHashMap;

use super::{Cause, Label, Object, ObjectKind};
use crate::LoadedTrace;
use crate::policy::POLICY;

/// Parents can form a cycle where pids are reused.
const MAX_GENERATIONS: usize = 64;

/// The label for all the time of `thread`, if it is the main thread of such a process.
pub fn of_short_lived(loaded: &LoadedTrace, thread: ThreadIndex) -> Option<Label> {
    let starters = loaded.label_memo.starters.get_or_init(|| starters(loaded.timeline));
    let starter = (*starters.get(thread.at())?)?;
    Some(Label::shown(Cause::ProcessStarts, Object::held_by(ObjectKind::Child, Some(starter))))
}

/// For the main thread of each short-lived process, the main thread of its nearest ancestor that lives longer, if that
/// has many such descendants.
fn starters(timeline: &Timeline) -> Vec<Option<ThreadIndex>> {
    let is_short_lived = |thread: ThreadIndex| {
        let thread = timeline.thread(thread);
        matches!((thread.started, thread.exited), (Some(started), Some(exited)) if exited - started < POLICY.noticeable)
    };
    let mut main_threads: FxHashMap<Pid, ThreadIndex> = FxHashMap::default();
    let mut starters = vec![None; timeline.threads.len()];
    let mut counts: FxHashMap<ThreadIndex, u64> = FxHashMap::default();
    // Threads are in the order in which they appeared, so a reused pid stands for the right parent.
    for thread in timeline.thread_indices().filter(|&thread| timeline.is_main_thread(thread)) {
        let Some(process) = timeline.process_of(thread) else { continue };
        main_threads.insert(process.pid, thread);
        if !is_short_lived(thread) {
            continue;
        }
        let parent =
            |&child: &ThreadIndex| main_threads.get(&timeline.process_of(child)?.origin.parent?).copied();
        let mut ancestors = std::iter::successors(Some(thread), parent).take(MAX_GENERATIONS);
        if let Some(starter) = ancestors.find(|&ancestor| !is_short_lived(ancestor)) {
            starters[thread.at()] = Some(starter);
            *counts.entry(starter).or_default() += 1;
        }
    }
    for starter in &mut starters {
        starter.take_if(|starter| counts[starter] < POLICY.many_processes);
    }
    starters
}

impl LoadedTrace<'_> {
    /// The main threads of the short-lived processes below `starter`, if it has many.
    pub fn short_lived_descendants(&self, starter: ThreadIndex) -> impl Iterator<Item = ThreadIndex> {
        let is_below = move |&thread: &ThreadIndex| {
            of_short_lived(self, thread).and_then(Label::holder) == Some(starter)
        };
        self.timeline.thread_indices().filter(is_below)
    }
}
