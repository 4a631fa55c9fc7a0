//! The kernel events that every Linux format decodes into. They keep the kernel's raw ids, where -1 means unknown and
//! tid 0 is the idle task.

use serde::{Deserialize, Serialize};

use crate::base::bytes::{text, until_nul};
use crate::base::limits;
use crate::event::{Kinds, Sides, ThreadState, WakeContext};
use crate::format::payloads::{Payload, Payloads};
use crate::format::step::ActivityStep;

/// A task's name: at most 15 bytes, which need not be UTF-8. Empty if the event has none.
///
/// Junk may follow the NUL. Names rarely change, so the junk is cut off only when two differ, not when each is read.
#[derive(Clone, Copy, Debug, Default, Eq)]
pub struct Comm([u8; 16]);

impl PartialEq for Comm {
    fn eq(&self, other: &Comm) -> bool {
        self.without_junk() == other.without_junk()
    }
}

impl Comm {
    #[inline]
    pub fn new(bytes: &[u8]) -> Comm {
        Comm(bytes.first_chunk().copied().unwrap_or_else(|| {
            let mut padded = [0; 16];
            padded[..bytes.len()].copy_from_slice(bytes);
            padded
        }))
    }

    /// The name in the first `length` of `bytes`. Copying 16 bytes and masking is quicker than a copy of variable
    /// length.
    #[inline]
    pub fn from_start(bytes: &[u8], length: usize) -> Comm {
        let mask = !u128::MAX.unbounded_shl(8 * length as u32);
        Comm((Comm::new(bytes).to_word() & mask).to_le_bytes())
    }

    /// The bytes as one number.
    #[inline]
    pub fn to_word(self) -> u128 {
        u128::from_le_bytes(self.0)
    }

    /// The bytes as one number, with all after the first NUL cleared.
    fn without_junk(self) -> u128 {
        const ONES: u128 = u128::MAX / 0xFF;
        let word = self.to_word();
        // The lowest bit set here is the top bit of the first zero byte.
        let zeros = word.wrapping_sub(ONES) & !word & ONES << 7;
        // The mask has every bit up to and including that one, or all bits if there is no zero byte.
        word & (zeros ^ zeros.wrapping_sub(1))
    }

    /// Whether all 16 bytes are equal, junk included. This is quicker than `==`.
    #[inline]
    pub fn has_bytes_of(self, other: Comm) -> bool {
        self.0 == other.0
    }

    pub fn is_empty(self) -> bool {
        self.0[0] == 0
    }

    /// Whether the name is neither empty nor `<...>`, the kernel's placeholder for an unknown one.
    #[inline]
    pub fn is_a_name(self) -> bool {
        !self.is_empty() && !self.0.starts_with(b"<...>\0")
    }

    pub fn name(self) -> Option<String> {
        self.is_a_name().then(|| text(until_nul(&self.0)))
    }
}

/// The CPU number of an event that does not give one.
pub const NO_CPU: u32 = u32::MAX;

/// A thread's id, and its process's id, which the kernel calls the tgid. Either is -1 if it is unknown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Task {
    pub tid: i32,
    pub tgid: i32,
}

impl Task {
    pub const UNKNOWN: Task = Task { tid: -1, tgid: -1 };

    pub fn with_tid(tid: i32) -> Task {
        Task { tid, tgid: -1 }
    }
}

#[derive(Clone, Debug)]
pub struct LinuxRecord {
    /// The CPU that wrote the event, or [`NO_CPU`].
    pub cpu: u32,
    /// The task that was running when the event was written.
    pub task: Task,
    pub event: KernelEvent,
}

#[derive(Clone, Copy, Debug)]
pub enum KernelEvent {
    Switch(Switch),
    Wake {
        kind: WakeKind,
        /// The task that is woken.
        tid: i32,
        comm: Comm,
        context: WakeContext,
        /// The event's `target_cpu`.
        target: Option<u16>,
    },
    ChangeState(StateChange),
    Suspend(SuspendStep),
    /// From `sched_process_fork`, `task_newtask` or perf's FORK record. One new task may have all three.
    Fork {
        child: Task,
        comm: Comm,
        /// `None` if the event does not say whether the child is a thread or a process.
        is_thread: Option<bool>,
    },
    Exit {
        tid: i32,
        comm: Comm,
    },
    Exec {
        tid: i32,
        /// The caller's tid before the exec. It differs from `tid` if the caller was not its process's leader.
        old_tid: i32,
        program: Payload,
    },
    Rename {
        /// `None` for the running task.
        tid: Option<i32>,
        comm: Comm,
    },
    /// The running task's name in its runtime, which need not be the kernel's name for it.
    WholeName(Payload),
    /// An entry in a list of the tasks that exist. The list may have been made before or after the record's time.
    Listed {
        task: Task,
        comm: Comm,
    },
    ListedProcess(ListedProcess),
    /// The running task was sampled, in a trace without switches.
    Sampled(Comm),
    /// A line written to `trace_marker`.
    Marker(Payload),
    /// One part of a slice, a counter, an interrupt or a disk request, such as a beginning or an end. It bypasses the
    /// translator, and goes to `stream::pairing`, which joins the parts.
    Step(ActivityStep),
}

/// An entry in a list of the processes that exist.
#[derive(Clone, Copy, Debug, Default)]
pub struct ListedProcess {
    pub pid: i32,
    /// The parent's pid, or 0 if it is unknown.
    pub parent: i32,
    pub name: Payload,
    pub command_line: Payload,
}

#[derive(Clone, Copy, Debug)]
pub struct Switch {
    /// The outgoing tid, or -1 for whichever task the CPU was running.
    pub prev: i32,
    pub prev_comm: Comm,
    pub prev_priority: Option<i16>,
    /// The state in which the outgoing task leaves.
    pub state: ThreadState,
    pub next: i32,
    pub next_comm: Comm,
    pub next_priority: Option<i16>,
    /// Whether the record shows both tasks, or only one leaving or entering, as in a per-task recording.
    pub(crate) sides: Sides,
}

impl Switch {
    /// A switch of which nothing is known, as a base for struct updates.
    pub const BLANK: Switch = Switch {
        prev: -1,
        prev_comm: Comm([0; 16]),
        prev_priority: None,
        state: ThreadState::Unknown,
        next: -1,
        next_comm: Comm([0; 16]),
        next_priority: None,
        sides: Sides::Both,
    };
}

/// A task enters a state, on a kernel that records each task's new state in place of switches.
#[derive(Clone, Copy, Debug)]
pub struct StateChange {
    pub tid: i32,
    pub comm: Comm,
    pub priority: Option<i16>,
    pub state: NewState,
}

#[derive(Clone, Copy, Debug)]
pub enum NewState {
    Created,
    Running,
    /// The task is not on a CPU.
    Off(ThreadState),
}

/// A `suspend_resume` event, which begins or ends one *step* of suspending or resuming the machine.
#[derive(Clone, Copy, Debug)]
pub struct SuspendStep {
    /// False if the step ends.
    pub begins: bool,
    /// The step is known to be one in which the machine sleeps. False if a binary payload has only the address of the
    /// step's name.
    pub is_named: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WakeKind {
    /// `sched_waking`, written in the waker's context.
    Waking,
    /// `sched_wakeup`, often written on the target CPU.
    Wakeup,
    /// `sched_wakeup_new`, a new task's first wake-up.
    New,
}

impl KernelEvent {
    pub fn marker(line: &[u8], payloads: &mut Payloads) -> KernelEvent {
        KernelEvent::Marker(payloads.add(until_nul(line).trim_ascii_end()))
    }

    /// The event's own kind, without the other kinds that the translator can infer from it.
    #[inline]
    pub fn kind(&self) -> Kinds {
        match self {
            KernelEvent::Switch(_) | KernelEvent::ChangeState(_) => Kinds::SWITCHES,
            KernelEvent::Wake { .. } => Kinds::WAKE_UPS,
            KernelEvent::Fork { .. } => Kinds::STARTS,
            KernelEvent::Exit { .. } => Kinds::EXITS,
            KernelEvent::Rename { .. } | KernelEvent::WholeName(_) | KernelEvent::Listed { .. } => {
                Kinds::THREAD_INFO
            }
            KernelEvent::Exec { .. } | KernelEvent::ListedProcess(_) => Kinds::PROCESSES,
            KernelEvent::Sampled(_) => Kinds::SIGHTINGS,
            KernelEvent::Marker(_) => Kinds::MARKS,
            KernelEvent::Suspend(_) => Kinds::NOTICES,
            KernelEvent::Step(step) => step.kind(),
        }
    }
}

/// Converts a wake-up's `target_cpu`. `None` if it cannot be a CPU.
#[inline]
pub fn wake_target(cpu: u64) -> Option<u16> {
    (cpu < limits::CPUS as u64).then_some(cpu as u16)
}

/// Whether an event was written by a thread or in an interrupt, going by its `common_flags`.
pub fn wake_context(flags: u64) -> WakeContext {
    const HARD_OR_NMI: u64 = 0x08 | 0x40;
    const SOFT: u64 = 0x10;
    if flags & HARD_OR_NMI != 0 {
        WakeContext::Interrupt
    } else if flags & SOFT != 0 {
        WakeContext::SoftInterrupt
    } else {
        WakeContext::Thread
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn junk_after_the_nul_is_no_part_of_a_name() {
        assert_eq!(Comm::new(b"ab\0\x01\xff\x80junkjunk\0\x01"), Comm::new(b"ab"));
        assert_eq!(Comm::new(b"\x01\x80caf\xc3").name().unwrap(), "\x01\u{fffd}caf\u{fffd}");
        assert_eq!(Comm::new(b"sixteen-bytes-xyz").name().unwrap(), "sixteen-bytes-xy");
        assert_eq!(Comm::new(b"<...>").name(), None);
    }
}
