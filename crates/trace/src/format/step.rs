//! The beginnings, ends and readings that tracks are made of, as every format records them.
//!
//! They are paired only after the merge, since one's meaning depends on all before it.

use super::payloads::Payload;
use crate::event::{DiskOperation, InterruptKind, Kinds, Level, SliceKind, Time};

#[derive(Clone, Copy, Debug)]
pub enum Step {
    Slice(SliceStep),
    /// Whatever is open on a track of Perfetto's may have ended unseen.
    TrackLoss(u64),
    /// The running thread exits.
    ThreadEnd,
    /// A workqueue item begins, of whose function only the address is known.
    Work(u64),
    /// The running thread enters the system call with this number.
    SystemCall(u64),
    BinderSend {
        id: u32,
        code: u32,
        is_reply: bool,
        is_one_way: bool,
    },
    BinderReceive {
        id: u32,
    },
    Counter {
        name: Payload,
        pid: i32,
        tid: i32,
        value: Level,
    },
    Frequency {
        cpu: u32,
        kilohertz: u64,
    },
    /// `None` as it wakes.
    Idle {
        cpu: u32,
        state: Option<u32>,
    },
    InterruptEntry {
        layer: InterruptLayer,
        source: Payload,
    },
    InterruptExit(InterruptLayer),
    /// One that is recorded only as it ends.
    Interrupt {
        start: Time,
        kind: InterruptKind,
        source: Payload,
        is_threaded: bool,
    },
    /// A profiler's timer took a sample.
    ProfilerTick,
    DiskIssue {
        device: u64,
        sector: u64,
        bytes: u64,
        operation: DiskOperation,
    },
    DiskCompletion {
        device: u64,
        sector: u64,
        sectors: u64,
        operation: DiskOperation,
    },
    /// One that is recorded only as it ends. The running task is its issuer.
    Disk {
        start: Time,
        disk: u32,
        offset: u64,
        bytes: u32,
        operation: DiskOperation,
        file: Payload,
    },
}

/// A CPU is in one interrupt of each at most.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InterruptLayer {
    Handler = 0,
    /// A timer or a signal from another CPU, which has no handler.
    Vector = 1,
    Soft = 2,
}

#[derive(Clone, Copy, Debug)]
pub struct SliceStep {
    pub phase: Phase,
    pub kind: SliceKind,
    pub place: Place,
    /// -1 if it does not say.
    pub pid: i32,
    /// An end closes the latest open slice of its track with the same kind and key.
    pub key: u64,
    pub name: Payload,
    /// Empty for its thread's or process's own.
    pub track: Payload,
    /// A JSON object, or empty.
    pub arguments: Payload,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Begin,
    End,
    Instant,
    /// It is recorded only as it ends, and began then.
    Since(Time),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// Within whatever is open on the running thread's track.
    Thread,
    /// On a further track of that thread, within what is open there with the same key.
    BesideThread,
    /// The same on a track of the process.
    Process,
    /// On a track of the process, and within no other.
    Overlapping,
}

impl SliceStep {
    pub fn on_thread(phase: Phase, kind: SliceKind, name: Payload) -> SliceStep {
        let (track, arguments) = Default::default();
        SliceStep { phase, kind, place: Place::Thread, pid: -1, key: 0, name, track, arguments }
    }
}

impl Step {
    pub fn kind(&self) -> Kinds {
        match self {
            Step::Slice(_)
            | Step::TrackLoss(_)
            | Step::ThreadEnd
            | Step::Work(_)
            | Step::SystemCall(_)
            | Step::BinderSend { .. }
            | Step::BinderReceive { .. } => Kinds::SLICES,
            Step::Counter { .. } | Step::Frequency { .. } | Step::Idle { .. } => Kinds::COUNTERS,
            Step::InterruptEntry { .. }
            | Step::InterruptExit(_)
            | Step::Interrupt { .. }
            | Step::ProfilerTick => Kinds::INTERRUPTS,
            Step::DiskIssue { .. } | Step::DiskCompletion { .. } | Step::Disk { .. } => Kinds::DISK,
        }
    }
}

/// For a [`SliceStep::key`] that is made of several parts.
pub fn key_of(parts: impl std::hash::Hash) -> u64 {
    use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
    BuildHasherDefault::<DefaultHasher>::default().hash_one(parts)
}
