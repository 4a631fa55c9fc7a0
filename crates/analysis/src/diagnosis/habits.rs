//! Where a thread usually waits, which tells its waiting for work from a stall in the midst of it.

use std::sync::OnceLock;

use runlane_trace::event::ThreadIndex;
use runlane_trace::stacks::StackId;
use rustc_hash::FxHashMap;

use super::LoadedTrace;
use super::waits::Wait;
use crate::code::WaitKind;

/// Fewer waits than this are no habit.
const MIN_WAITS: usize = 8;

#[derive(Clone, Copy, Debug, Default)]
pub struct Habit {
    /// The stack that it most often waits in.
    pub usual: Option<StackId>,
    /// A third or more of its waits are on a timer or in a poll, so that is where its work comes from.
    pub has_own_loop: bool,
}

impl LoadedTrace<'_> {
    pub(super) fn is_usual(&self, wait: &Wait) -> bool {
        self.habit(wait.thread).usual == Some(wait.stack)
    }

    pub(super) fn habit(&self, thread: ThreadIndex) -> Habit {
        let habits = self.memo.habits.get_or_init(|| vec![OnceLock::new(); self.timeline.threads.len()]);
        let (Some(code), Some(known)) = (self.code, habits.get(thread.at())) else {
            return Habit::default();
        };
        *known.get_or_init(|| {
            let mut counts: FxHashMap<StackId, usize> = FxHashMap::default();
            for stop in code
                .stops(self.timeline, thread, self.memo.scope)
                .filter(|stop| stop.has_wait && stop.stack != StackId::EMPTY)
            {
                *counts.entry(stop.stack).or_default() += 1;
            }
            let is_of_a_loop =
                |stack: StackId| matches!(code.wait_kind(stack), Some(WaitKind::Timer | WaitKind::Poll));
            let looping: usize =
                counts.iter().filter(|&(&stack, _)| is_of_a_loop(stack)).map(|(_, count)| count).sum();
            let commonest = counts.iter().max_by_key(|&(stack, count)| (count, stack.at()));
            Habit {
                usual: commonest.filter(|&(_, &count)| count >= MIN_WAITS).map(|(&stack, _)| stack),
                has_own_loop: looping >= MIN_WAITS.max(counts.values().sum::<usize>() / 3),
            }
        })
    }
}
