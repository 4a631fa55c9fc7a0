//! ftrace writes a stack as an event of its own, with no link to the one that it belongs to.
//!
//! That is the CPU's last event in the same context: an interrupt's events may come between, but no others.

use rustc_hash::FxHashMap;

use crate::event::{Tid, Time, WakeContext};
use crate::stacks::{Collector, FrameId, Occurrence, Role};

/// The most frames of a user stack that ftrace keeps.
pub const FTRACE_USER_FRAMES: usize = 8;
/// The most frames of a chain that perf keeps, unless `kernel.perf_event_max_stack` was changed.
pub const PERF_CHAIN_FRAMES: usize = 127;

struct Owner {
    role: Role,
    tid: Tid,
    time: Time,
    frames: Vec<FrameId>,
}

/// By CPU and context.
#[derive(Default)]
pub struct StackOwners(FxHashMap<(u32, u8), Owner>);

impl StackOwners {
    /// Takes any event but a stack. `role` is what a stack of it would say.
    #[inline]
    pub fn event(
        &mut self,
        cpu: u32,
        context: WakeContext,
        time: Time,
        role: Option<(Role, Tid)>,
        out: &mut Collector,
    ) {
        let key = (cpu, context as u8);
        let earlier = match role {
            Some((role, tid)) => self.0.insert(key, Owner { role, tid, time, frames: Vec::new() }),
            None => self.0.remove(&key),
        };
        earlier.into_iter().for_each(|owner| owner.store(out));
    }

    /// Where the frames of a stack go, if it has an owner. The kernel's part comes before the user's.
    pub fn frames(&mut self, cpu: u32, context: WakeContext) -> Option<&mut Vec<FrameId>> {
        self.0.get_mut(&(cpu, context as u8)).map(|owner| &mut owner.frames)
    }

    /// After a loss, the next stack may be of an event that is missing.
    pub fn forget(&mut self, cpu: u32, out: &mut Collector) {
        self.0.extract_if(|&(own, _), _| own == cpu).for_each(|(_, owner)| owner.store(out));
    }

    pub fn finish(self, out: &mut Collector) {
        self.0.into_values().for_each(|owner| owner.store(out));
    }
}

impl Owner {
    fn store(self, out: &mut Collector) {
        if !self.frames.is_empty() {
            let stack = out.stack(&self.frames);
            out.stacks.add(self.role, self.tid, Occurrence::new(self.time, stack));
        }
    }
}
