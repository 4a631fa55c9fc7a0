//! A thread's turns: from the end of one wait for work to the start of the next. They stand in for slices.

use runlane_trace::event::{Span, State, ThreadIndex, WaitReason};
use runlane_trace::stacks::StackId;
use rustc_hash::FxHashMap;

use super::LoadedTrace;
use super::causes::{disk, lock};
use crate::code::WaitKind;

/// A shorter wait is not worth asking who ended it.
const MIN_JUDGED_NANOS: u64 = 1_000_000;

#[derive(Clone, Copy, Debug)]
pub struct Turn {
    pub span: Span,
    /// Ready, or waiting in the midst of its work.
    pub stalled: u64,
    pub intervals: u32,
    /// It has a wait for work at each end. The others are start-up, shut-down, or cut off.
    pub is_whole: bool,
}

impl LoadedTrace<'_> {
    pub fn turns(&self, thread: ThreadIndex, span: Span) -> Vec<Turn> {
        let mut turns = Vec::new();
        let mut open = None::<Turn>;
        let mut follows_idling = false;
        let mut stops = self.code.map(|code| code.stops(self.timeline, thread, span).peekable());
        let mut kinds: FxHashMap<StackId, Option<WaitKind>> = FxHashMap::default();
        for interval in self.timeline.history(thread).clipped_intervals_in(span) {
            let is_idling = match interval.state {
                State::Waiting(reason) => {
                    let stack = stops.as_mut().and_then(|stops| {
                        while stops.next_if(|stop| stop.span.to < interval.span.to).is_some() {}
                        stops.peek().map(|stop| stop.stack)
                    });
                    let kind = stack.zip(self.code).and_then(|(stack, code)| {
                        *kinds.entry(stack).or_insert_with(|| code.wait_kind(stack))
                    });
                    !self.is_stall(thread, interval.span, reason, stack, kind)
                }
                _ => false,
            };
            let part = interval.span.clipped_to(span);
            if is_idling || interval.state == State::Unknown {
                turns.extend(open.take().map(|turn| Turn { is_whole: turn.is_whole && is_idling, ..turn }));
                follows_idling = is_idling;
            } else {
                let turn = open.get_or_insert(Turn {
                    span: part,
                    stalled: 0,
                    intervals: 0,
                    is_whole: follows_idling,
                });
                turn.span.to = part.to;
                turn.intervals = turn.intervals.saturating_add(1);
                turn.stalled += if interval.state.is_running() { 0 } else { part.nanos() };
            }
        }
        turns.extend(open.map(|turn| Turn { is_whole: false, ..turn }));
        turns
    }

    /// Where the trace cannot tell, a thread is taken to wait for work.
    fn is_stall(
        &self,
        thread: ThreadIndex,
        span: Span,
        reason: WaitReason,
        stack: Option<StackId>,
        kind: Option<WaitKind>,
    ) -> bool {
        match kind {
            Some(WaitKind::Lock | WaitKind::Disk | WaitKind::PageFault) => true,
            Some(WaitKind::Futex) if span.nanos() < MIN_JUDGED_NANOS => self.habit(thread).usual != stack,
            Some(WaitKind::Futex) => lock::judge(self, &self.wait(thread, span, reason)).is_some(),
            // It waits for a reply, unless that is how its work comes, or the reply is from outside.
            Some(WaitKind::PipeOrSocket | WaitKind::Binder | WaitKind::Condition) => {
                self.habit(thread).has_own_loop
                    && (span.nanos() < MIN_JUDGED_NANOS || self.wait(thread, span, reason).link.is_some())
            }
            Some(WaitKind::Timer | WaitKind::Poll | WaitKind::Child) => false,
            None => {
                reason == WaitReason::UNINTERRUPTIBLE
                    || lock::is_for_a_lock_by_reason(reason)
                    || disk::is_for_a_page_by_reason(reason)
            }
        }
    }
}
