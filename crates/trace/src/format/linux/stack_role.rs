//! What the stack of a kernel event says, and of which thread.

use super::{KernelEvent, WakeKind};
use crate::event::{ThreadState, Tid};
use crate::stacks::Role;

impl KernelEvent {
    /// `has_waking`: wake-ups are taken from `sched_waking`, so the stacks of `sched_wakeup` explain none.
    #[inline]
    pub fn stack_role(&self, has_waking: bool) -> Option<(Role, Tid)> {
        match *self {
            KernelEvent::Switch(ref switch) if switch.prev > 0 && switch.state != ThreadState::Dead => {
                Some((Role::Stop, Tid(switch.prev as u32)))
            }
            KernelEvent::Wake { kind, tid: tid @ 1.., .. } if kind != WakeKind::Wakeup || !has_waking => {
                Some((Role::Wake, Tid(tid as u32)))
            }
            _ => None,
        }
    }
}
