//! The causes to which time is put down.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Cause {
    /// The thread ran, and nothing took from that or slowed it.
    Compute,
    SlowCpu,
    /// The thread ran in the kernel, in its own system calls.
    SystemCalls,
    /// The thread ran in the kernel, in page faults, or was held up by a shortage of memory.
    Memory,
    /// The thread ran only to wait, as by yielding in a loop.
    Spinning,
    /// The thread collected garbage, or stood still for a collection.
    Gc,
    /// The thread ran to import modules.
    Imports,
    /// The thread ran to load or verify classes.
    ClassLoading,
    Interrupts,
    /// The time went to one of very many short-lived processes.
    ProcessStarts,
    Lock,
    PriorityInversion,
    Deadlock,
    /// The thread waited for another thread's work.
    Dependency,
    Disk,
    Network,
    /// A frame was not finished although its render thread was.
    Gpu,
    /// The thread was ready, behind threads of higher priority.
    Starved,
    /// The thread was ready behind its equals, while other CPUs idled.
    Affinity,
    Overload,
    Throttled,
    /// The thread was ready, on a CPU that stayed idle.
    WakeLatency,
    Sleep,
    Unknown,
}

impl Cause {
    /// The name used in JSON.
    pub fn name(self) -> &'static str {
        match self {
            Cause::Compute => "compute",
            Cause::SlowCpu => "slow_cpu",
            Cause::SystemCalls => "system_calls",
            Cause::Memory => "memory",
            Cause::Spinning => "spinning",
            Cause::Gc => "gc",
            Cause::Imports => "imports",
            Cause::ClassLoading => "class_loading",
            Cause::Interrupts => "interrupts",
            Cause::ProcessStarts => "process_starts",
            Cause::Lock => "lock",
            Cause::PriorityInversion => "priority_inversion",
            Cause::Deadlock => "deadlock",
            Cause::Dependency => "dependency",
            Cause::Disk => "disk",
            Cause::Network => "network",
            Cause::Gpu => "gpu",
            Cause::Starved => "starved",
            Cause::Affinity => "affinity",
            Cause::Overload => "overload",
            Cause::Throttled => "throttled",
            Cause::WakeLatency => "wake_latency",
            Cause::Sleep => "sleep",
            Cause::Unknown => "unknown",
        }
    }

    /// Whether the cause is always a thread's own running.
    pub fn is_running(self) -> bool {
        matches!(
            self,
            Cause::Compute
                | Cause::SlowCpu
                | Cause::SystemCalls
                | Cause::Spinning
                | Cause::Imports
                | Cause::ClassLoading
        )
    }

    /// Whether a crowd of threads is to blame, and not the one that happened to run.
    pub fn is_of_a_crowd(self) -> bool {
        matches!(self, Cause::Affinity | Cause::Overload)
    }
}
