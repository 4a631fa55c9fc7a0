//! Joins the kernel half and the user half of each stack to each other, and to the event that owns the stack.
//!
//! The kernel half follows its event at once. The user half is walked when the thread returns to its own code,
//! perhaps seconds later, and serves every event since the thread entered the kernel.
//!
//! *Ticks* are times in the units of the trace's own clock. A sample's *leaf* is its innermost frame, which the
//! sample's own event gives.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use crate::event::{Tid, Time};
use crate::stacks::{Collector, FrameId, Occurrence, StackRole};

/// An event that has no kernel half after this long will get none.
const KERNEL_HALF_DEADLINE_NANOS: u64 = 10_000_000;
/// The most events of one thread that wait for a user half. Beyond that, the earliest is stored without one.
const MAX_WAITING: usize = 1024;
/// Windows walks at most this many frames of each half.
const MAX_WALKED_FRAMES: usize = 192;

/// A sample, a switch or a wake-up, which may get a stack.
pub struct StackOwner {
    /// A half names its owner by ticks. Nanoseconds would not do, since two ticks can fall in one nanosecond.
    pub ticks: u64,
    pub role: StackRole,
    /// The thread that the stack is stored under. For a wake-up that is the woken thread, though the stack is
    /// the waker's.
    pub subject: Tid,
    pub occurrence: Occurrence,
    /// For a sample: the address in the sample's own event, and its frame.
    pub leaf: Option<(u64, FrameId)>,
    /// The frames so far, innermost first.
    pub frames: Vec<FrameId>,
}

/// Identifies a thread: its tid, and for tid 0 its CPU too, since each CPU has an idle thread of its own.
pub type ThreadKey = (u32, u32);

pub fn thread_key(tid: u32, cpu: u32) -> ThreadKey {
    (tid, if tid == 0 { cpu } else { 0 })
}

/// The frames of one stack event: a kernel half, a user half, or both.
pub struct StackHalf<'a> {
    pub thread_key: ThreadKey,
    pub cpu: u32,
    /// The time of the event that the frames belong to.
    pub owner_ticks: u64,
    pub frames: &'a [FrameId],
    /// How many of the frames are the kernel's, which come first.
    pub kernel_frames: usize,
}

#[derive(Default)]
pub struct HalfJoiner {
    /// Each thread's events that may still get a half, oldest first.
    waiting: FxHashMap<ThreadKey, VecDeque<StackOwner>>,
    /// By CPU: the latest wake-ups whose headers name no thread. The kernel half that follows says whose they are.
    unclaimed: FxHashMap<u32, Vec<StackOwner>>,
}

impl HalfJoiner {
    /// Adds an event that may get a stack. `thread_key` is the thread whose stack that would be, if the event says.
    pub fn add_owner(
        &mut self,
        thread_key: Option<ThreadKey>,
        cpu: u32,
        owner: StackOwner,
        out: &mut Collector,
    ) {
        // A switch or a wake-up that still has no frames was recorded without a stack.
        let is_stale = |earlier: &StackOwner| {
            let is_sample = earlier.leaf.is_some();
            earlier.frames.is_empty()
                && !is_sample
                && owner.occurrence.time - earlier.occurrence.time > KERNEL_HALF_DEADLINE_NANOS
        };
        let Some(thread_key) = thread_key else {
            let unclaimed = self.unclaimed.entry(cpu).or_default();
            unclaimed.retain(|earlier| earlier.ticks == owner.ticks);
            unclaimed.truncate(MAX_WAITING);
            unclaimed.push(owner);
            return;
        };
        let waiting = self.waiting.entry(thread_key).or_default();
        while waiting.back().is_some_and(is_stale) {
            waiting.pop_back();
        }
        waiting.push_back(owner);
        if waiting.len() > MAX_WAITING
            && let Some(oldest) = waiting.pop_front()
        {
            oldest.store(out);
        }
    }

    /// The address of the thread's sample at `ticks`, if there is one that has no frames yet.
    pub fn awaited_leaf(&self, thread_key: ThreadKey, ticks: u64) -> Option<u64> {
        let recent = self.waiting.get(&thread_key)?.iter().rev().take_while(|owner| owner.ticks >= ticks);
        recent
            .filter(|owner| owner.ticks == ticks && owner.frames.is_empty())
            .find_map(|owner| owner.leaf)
            .map(|(address, _)| address)
    }

    /// Gives the frames of `half` to the events that they belong to. A user half completes those events,
    /// which are stored.
    pub fn add_half(&mut self, half: StackHalf, out: &mut Collector) {
        let waiting = self.waiting.entry(half.thread_key).or_default();
        if let Some(unclaimed) = self.unclaimed.get_mut(&half.cpu)
            && half.kernel_frames > 0
            && unclaimed.first().is_some_and(|owner| owner.ticks == half.owner_ticks)
        {
            waiting.push_back(unclaimed.remove(0));
        }
        // The events before this index are older than the half's owner.
        let first_candidate =
            waiting.len() - waiting.iter().rev().take_while(|owner| owner.ticks >= half.owner_ticks).count();
        // Of several events with the owner's ticks, one that has no frames yet comes first.
        let has_owner_ticks = |index: &usize| waiting[*index].ticks == half.owner_ticks;
        let mut candidates = (first_candidate..waiting.len()).filter(has_owner_ticks);
        let without_frames = candidates.clone().find(|&index| waiting[index].frames.is_empty());
        let owner_index = without_frames.or_else(|| candidates.next());
        let is_kernel_only = half.kernel_frames == half.frames.len();
        if is_kernel_only {
            if let Some(index) = owner_index {
                waiting[index].frames.extend(half.frames);
            }
            return;
        }
        for (index, mut event) in std::mem::take(waiting).into_iter().enumerate() {
            if Some(index) == owner_index {
                event.frames.extend(half.frames);
            } else if index >= first_candidate && event.frames.is_empty() {
                // This event's own halves may still come.
                waiting.push_back(event);
                continue;
            } else if index >= first_candidate {
                // A later event of the same stay in the kernel shares the user half.
                event.frames.extend(&half.frames[half.kernel_frames..]);
            }
            event.store(out);
        }
    }

    /// Stores the events that are still waiting, with the frames that they have.
    pub fn finish(self, out: &mut Collector) {
        for owner in self.waiting.into_values().flatten() {
            owner.store(out);
        }
    }
}

impl StackOwner {
    pub fn new(ticks: u64, time: Time, role: StackRole, subject: u32) -> StackOwner {
        StackOwner {
            ticks,
            role,
            subject: Tid(subject),
            occurrence: Occurrence { time, ..Occurrence::default() },
            leaf: None,
            frames: Vec::new(),
        }
    }

    /// Stores the event's stack, if it has any frames. A stack as long as Windows' limit is marked as truncated.
    fn store(mut self, out: &mut Collector) {
        if let Some((_, leaf)) = self.leaf
            && self.frames.first() != Some(&leaf)
        {
            self.frames.insert(0, leaf);
        }

        if self.frames.len() >= MAX_WALKED_FRAMES {
            let table = &out.stacks.table;
            let kernel_frames = self.frames.iter().filter(|&&frame| table.is_in_kernel(frame)).count();
            // The limit was hit if the whole stack, or its user half, has exactly that many frames.
            if [self.frames.len(), self.frames.len() - kernel_frames].contains(&MAX_WALKED_FRAMES) {
                out.truncate(&mut self.frames);
            }
        }
        if !self.frames.is_empty() {
            let stack = out.stack(&self.frames);
            out.stacks.add(self.role, self.subject, Occurrence { stack, ..self.occurrence });
        }
    }
}
