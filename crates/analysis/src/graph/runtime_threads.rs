//! A runtime's own threads, such as its compilers' and its collector's. Nobody waits for them but in a collection, which
//! is a cause of its own.

use std::sync::OnceLock;

use runlane_trace::event::{Span, ThreadIndex, WaitTarget};
use runlane_trace::stacks::StackRole;

use crate::LoadedTrace;

/// A thread's first stacks and waits may be from before the recorder had found its runtime.
const EXAMINED: usize = 16;

impl LoadedTrace<'_> {
    pub fn serves_runtime(&self, thread: ThreadIndex) -> bool {
        let all = self
            .graph_memo
            .runtime_threads
            .get_or_init(|| vec![OnceLock::new(); self.timeline.threads.len()]);
        all.get(thread.at()).is_some_and(|known| *known.get_or_init(|| self.is_runtimes_own(thread)))
    }

    fn is_runtimes_own(&self, thread: ThreadIndex) -> bool {
        let sightings = self.activity.calls.sightings_in(thread, Span::ALL);
        let lasting = || sightings.iter().rev().filter(|seen| !seen.is_brief).take(EXAMINED);
        let own_count =
            lasting().filter(|seen| self.call(seen.call).target == WaitTarget::Background).count();
        let has_its_stack = |role: StackRole| {
            self.code.is_some_and(|code| {
                let mut first = code.occurrences(self.timeline, role, thread, Span::ALL).take(EXAMINED);
                first.any(|occurrence| self.site(occurrence.stack).serves_runtime)
            })
        };
        own_count > 0 && 2 * own_count >= lasting().count()
            || [StackRole::Stopped, StackRole::Stop, StackRole::Sample].into_iter().any(has_its_stack)
    }
}
