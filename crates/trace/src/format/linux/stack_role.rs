//! Decides what the stack recorded with a kernel event explains: where a thread stopped, or where it was woken from.

use super::{KernelEvent, WakeKind};
use crate::event::{ThreadState, Tid};
use crate::stacks::StackRole;

impl KernelEvent {
    /// The role of this event's stack and the thread that it concerns, or `None` if the stack explains nothing.
    ///
    /// `has_waking` says that wake-ups are taken from `sched_waking`, so the stacks of `sched_wakeup` are not used.
    #[inline]
    pub fn stack_role(&self, has_waking: bool) -> Option<(StackRole, Tid)> {
        match *self {
            KernelEvent::Switch(ref switch) if switch.prev > 0 && switch.state != ThreadState::Dead => {
                Some((StackRole::Stop, Tid(switch.prev as u32)))
            }
            KernelEvent::Wake { kind, tid: tid @ 1.., .. } if kind != WakeKind::Wakeup || !has_waking => {
                Some((StackRole::Wake, Tid(tid as u32)))
            }
            _ => None,
        }
    }
}
