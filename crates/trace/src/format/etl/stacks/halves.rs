//! Joining the halves of stacks to each other and to their events.
//!
//! The kernel half follows its event at once. The user half is walked when the thread returns to its own code,
//! perhaps seconds later, and serves every event since the thread entered the kernel.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use crate::event::{Tid, Time};
use crate::stacks::{Collector, FrameId, Occurrence, Role};

/// An event that has no kernel half by now will get none.
const KERNEL_HALF_NANOS: u64 = 10_000_000;
/// A thread that stays in the kernel for more events than this has no user half for the earliest.
const MAX_WAITING: usize = 1024;

/// An event that may get a stack.
pub struct Owner {
    /// Two events can have one time in nanoseconds, and not in ticks.
    pub ticks: u64,
    pub role: Role,
    /// The thread that the stack says something of.
    pub subject: Tid,
    pub occurrence: Occurrence,
    /// A sample's own address.
    pub leaf: Option<(u64, FrameId)>,
    pub frames: Vec<FrameId>,
}

/// A thread, or the idle thread of one CPU.
pub type Runner = (u32, u32);

pub fn runner(tid: u32, cpu: u32) -> Runner {
    (tid, if tid == 0 { cpu } else { 0 })
}

pub struct Half<'a> {
    pub runner: Runner,
    pub cpu: u32,
    pub owner_ticks: u64,
    pub frames: &'a [FrameId],
    /// How many of them are the kernel's, which come first.
    pub in_kernel: usize,
}

#[derive(Default)]
pub struct Halves {
    waiting: FxHashMap<Runner, VecDeque<Owner>>,
    /// By CPU: the last wake-ups whose headers name no thread.
    unclaimed: FxHashMap<u32, Vec<Owner>>,
}

impl Halves {
    pub fn owner(&mut self, runner: Option<Runner>, cpu: u32, owner: Owner, out: &mut Collector) {
        let is_stale = |earlier: &Owner| {
            earlier.frames.is_empty()
                && earlier.leaf.is_none()
                && owner.occurrence.time - earlier.occurrence.time > KERNEL_HALF_NANOS
        };
        let Some(runner) = runner else {
            let unclaimed = self.unclaimed.entry(cpu).or_default();
            unclaimed.retain(|earlier| earlier.ticks == owner.ticks);
            unclaimed.truncate(MAX_WAITING);
            return unclaimed.push(owner);
        };
        let waiting = self.waiting.entry(runner).or_default();
        while waiting.pop_back_if(|earlier| is_stale(earlier)).is_some() {}
        waiting.push_back(owner);
        if waiting.len() > MAX_WAITING {
            waiting.pop_front().into_iter().for_each(|owner| owner.store(out));
        }
    }

    /// The address of the sample that a first half at these ticks would belong to.
    pub fn awaited_leaf(&self, runner: Runner, ticks: u64) -> Option<u64> {
        let recent = self.waiting.get(&runner)?.iter().rev().take_while(|owner| owner.ticks >= ticks);
        recent
            .filter(|owner| owner.ticks == ticks && owner.frames.is_empty())
            .find_map(|owner| Some(owner.leaf?.0))
    }

    pub fn half(&mut self, half: Half, out: &mut Collector) {
        let waiting = self.waiting.entry(half.runner).or_default();
        if let Some(unclaimed) = self.unclaimed.get_mut(&half.cpu)
            && half.in_kernel > 0
            && unclaimed.first().is_some_and(|owner| owner.ticks == half.owner_ticks)
        {
            waiting.push_back(unclaimed.remove(0));
        }
        let first =
            waiting.len() - waiting.iter().rev().take_while(|owner| owner.ticks >= half.owner_ticks).count();
        let own = |owner: &Owner| owner.ticks == half.owner_ticks;
        let stackless = (first..waiting.len()).find(|&at| own(&waiting[at]) && waiting[at].frames.is_empty());
        let owner = stackless.or_else(|| (first..waiting.len()).find(|&at| own(&waiting[at])));
        if half.in_kernel == half.frames.len() {
            return owner.into_iter().for_each(|at| waiting[at].frames.extend(half.frames));
        }
        for (at, mut event) in std::mem::take(waiting).into_iter().enumerate() {
            if Some(at) == owner {
                event.frames.extend(half.frames);
            } else if at >= first && event.frames.is_empty() {
                waiting.push_back(event);
                continue;
            } else if at >= first {
                event.frames.extend(&half.frames[half.in_kernel..]);
            }
            event.store(out);
        }
    }

    pub fn finish(self, out: &mut Collector) {
        self.waiting.into_values().flatten().for_each(|owner| owner.store(out));
    }
}

impl Owner {
    pub fn new(ticks: u64, time: Time, role: Role, subject: u32) -> Owner {
        Owner {
            ticks,
            role,
            subject: Tid(subject),
            occurrence: Occurrence { time, ..Occurrence::default() },
            leaf: None,
            frames: Vec::new(),
        }
    }

    fn store(mut self, out: &mut Collector) {
        if let Some((_, leaf)) = self.leaf.filter(|(_, leaf)| self.frames.first() != Some(leaf)) {
            self.frames.insert(0, leaf);
        }
        // Windows walks at most this many frames of each half.
        const MAX_FRAMES: usize = 192;
        if self.frames.len() >= MAX_FRAMES {
            let table = &out.stacks.table;
            let in_kernel = self.frames.iter().filter(|&&frame| table.is_in_kernel(frame)).count();
            if [self.frames.len(), self.frames.len() - in_kernel].contains(&MAX_FRAMES) {
                out.truncate(&mut self.frames);
            }
        }
        if !self.frames.is_empty() {
            let stack = out.stack(&self.frames);
            out.stacks.add(self.role, self.subject, Occurrence { stack, ..self.occurrence });
        }
    }
}
