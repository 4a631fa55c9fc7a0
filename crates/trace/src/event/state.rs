//! The state in which a thread leaves a CPU, and why it waits.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The state in which a thread leaves a CPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ThreadState {
    /// The thread could go on running: it was preempted, or it yielded.
    Runnable,
    /// The thread waits until something wakes it.
    Waiting(WaitReason),
    /// The thread will never run again.
    Dead,
    /// The trace does not tell.
    Unknown,
}

/// Why a thread waits. It displays as Windows' name for the reason, or as a Linux state in words.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct WaitReason(u32);

// Cuts (exported time ranges of traces) store the codes of wait reasons, so those never change. Code 0 is left free to
// mean "not a wait".
/// The code of the first of [`WINDOWS_REASONS`].
const FIRST_WINDOWS: u32 = 16;
/// From this code on, a code is this number plus raw Linux state bits.
const FIRST_RAW: u32 = 512;

/// The names of the codes from 1 on.
const NAMED_REASONS: [&str; 9] = [
    "sleep",
    "uninterruptible",
    "idle kernel thread",
    "stopped",
    "traced",
    "parked",
    "blocked",
    "Transition",
    "WaitingForProcessInSwap",
];

/// The names of Windows' `KWAIT_REASON` values, in order.
const WINDOWS_REASONS: &str = "Executive FreePage PageIn PoolAllocation DelayExecution Suspended UserRequest \
    WrExecutive WrFreePage WrPageIn WrPoolAllocation WrDelayExecution WrSuspended WrUserRequest \
    WrEventPair WrQueue WrLpcReceive WrLpcReply WrVirtualMemory WrPageOut WrRendezvous WrKeyedEvent \
    WrTerminated WrProcessInSwap WrCpuRateControl WrCalloutStack WrKernel WrResource WrPushLock WrMutex \
    WrQuantumEnd WrDispatchInt WrPreempted WrYieldExecution WrFastMutex WrGuardedMutex WrRundown \
    WrAlertByThreadId WrDeferredPreempt WrPhysicalFault WrIoRing WrMdlCache WrRcu";

impl WaitReason {
    /// Linux `S`.
    pub const SLEEP: WaitReason = WaitReason(1);
    /// Linux `D`.
    pub const UNINTERRUPTIBLE: WaitReason = WaitReason(2);
    #[doc(hidden)]
    pub const IDLE_KERNEL_THREAD: WaitReason = WaitReason(3);
    pub(crate) const STOPPED: WaitReason = WaitReason(4);
    pub(crate) const TRACED: WaitReason = WaitReason(5);
    pub(crate) const PARKED: WaitReason = WaitReason(6);
    /// perf's switch records say that a thread blocked, but not how.
    #[doc(hidden)]
    pub const BLOCKED: WaitReason = WaitReason(7);
    pub(crate) const TRANSITION: WaitReason = WaitReason(8);
    pub(crate) const PROCESS_IN_SWAP: WaitReason = WaitReason(9);

    /// The reason for a `KWAIT_REASON` value.
    pub(crate) fn windows(reason: u8) -> WaitReason {
        WaitReason(FIRST_WINDOWS + u32::from(reason))
    }

    /// The reason for Linux state bits that the trace's table of states does not name.
    pub(crate) fn raw_bits(bits: u64) -> WaitReason {
        WaitReason((bits as u32).saturating_add(FIRST_RAW))
    }

    /// Whether this is a Windows wait reason with one of these names.
    #[doc(hidden)]
    pub fn is_any_of(self, names: &[&str]) -> bool {
        if !(FIRST_WINDOWS..FIRST_RAW).contains(&self.0) {
            return false;
        }
        let name = WINDOWS_REASONS.split(' ').nth((self.0 - FIRST_WINDOWS) as usize);
        name.is_some_and(|name| names.contains(&name))
    }

    /// The number that cuts store for this reason. It is never 0.
    #[doc(hidden)]
    pub fn code(self) -> u32 {
        self.0
    }

    #[doc(hidden)]
    pub fn from_code(code: u32) -> Option<WaitReason> {
        (code != 0).then_some(WaitReason(code))
    }
}

impl fmt::Display for WaitReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(bits) = self.0.checked_sub(FIRST_RAW) {
            return write!(f, "state {bits:#x}");
        }
        let (name, number) = match self.0.checked_sub(FIRST_WINDOWS) {
            Some(reason) => (WINDOWS_REASONS.split(' ').nth(reason as usize), reason),
            None => (NAMED_REASONS.get(self.0 as usize - 1).copied(), self.0),
        };
        match name {
            Some(name) => f.write_str(name),
            None => write!(f, "reason {number}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reasons_have_their_systems_names() {
        let names = [6, 15, 32, 42, 43].map(|reason| WaitReason::windows(reason).to_string());
        assert_eq!(names, ["UserRequest", "WrQueue", "WrPreempted", "WrRcu", "reason 43"]);
        assert_eq!(WaitReason::raw_bits(0x4000).to_string(), "state 0x4000");
        assert_eq!(WaitReason::UNINTERRUPTIBLE.to_string(), "uninterruptible");
    }
}
