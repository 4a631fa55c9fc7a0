//! Matches ftrace's stacks to the events that they belong to, their *owners*.
//!
//! ftrace writes a stack as an event of its own, with no link to its owner. The owner is the CPU's last event in the
//! same context: an interrupt's events may come between the two, but no others.

use rustc_hash::FxHashMap;

use crate::event::{Tid, Time, WakeContext};
use crate::stacks::{Collector, FrameId, Occurrence, StackRole};

/// The most frames of a user stack that ftrace keeps.
pub const FTRACE_USER_FRAMES: usize = 8;
/// The most frames of a chain that perf keeps, unless `kernel.perf_event_max_stack` was changed.
pub const PERF_CHAIN_FRAMES: usize = 127;

/// An event whose stack is wanted, and the frames that have arrived for it so far.
struct StackOwner {
    role: StackRole,
    tid: Tid,
    time: Time,
    frames: Vec<FrameId>,
}

/// The current owner for each CPU and context.
#[derive(Default)]
pub struct StackOwners(FxHashMap<(u32, u8), StackOwner>);

impl StackOwners {
    /// Takes any event but a stack, and stores the stack of the owner that it displaces. `role` is what the event's
    /// stack would mean and for which thread, or `None` if that stack is not wanted.
    #[inline]
    pub fn event(
        &mut self,
        cpu: u32,
        context: WakeContext,
        time: Time,
        role: Option<(StackRole, Tid)>,
        out: &mut Collector,
    ) {
        let key = (cpu, context as u8);
        let earlier = match role {
            Some((role, tid)) => self.0.insert(key, StackOwner { role, tid, time, frames: Vec::new() }),
            None => self.0.remove(&key),
        };
        if let Some(owner) = earlier {
            owner.store(out);
        }
    }

    /// The list to add a stack's frames to, if the stack has an owner. The kernel's part comes before the user's.
    pub fn frames(&mut self, cpu: u32, context: WakeContext) -> Option<&mut Vec<FrameId>> {
        self.0.get_mut(&(cpu, context as u8)).map(|owner| &mut owner.frames)
    }

    /// Stores and drops a CPU's owners after events were lost, since the next stack may belong to a lost event.
    pub fn forget(&mut self, cpu: u32, out: &mut Collector) {
        for (_, owner) in self.0.extract_if(|&(owner_cpu, _), _| owner_cpu == cpu) {
            owner.store(out);
        }
    }

    pub fn finish(self, out: &mut Collector) {
        for owner in self.0.into_values() {
            owner.store(out);
        }
    }
}

impl StackOwner {
    fn store(self, out: &mut Collector) {
        if !self.frames.is_empty() {
            let stack = out.stack(&self.frames);
            out.stacks.add(self.role, self.tid, Occurrence::new(self.time, stack));
        }
    }
}
