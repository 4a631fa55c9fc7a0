//! *Steps*: the beginnings, ends and readings that tracks are made of, in one form for every format.
//!
//! Steps are paired into slices, interrupts and disk requests only after the merge, since the meaning of a step
//! depends on all steps before it.
//!
//! A *track* is a series of data drawn along the time axis. A *slice* is a named piece of work, such as an atrace
//! section. The *merge* puts the records of the whole file in time order.

use super::payloads::Payload;
use crate::event::{CallNumbers, DiskOperation, InterruptKind, Kinds, Level, SliceKind, Time, UsageCounts};

/// One step. Its time, its CPU and the running thread are in the record that carries it.
#[derive(Clone, Copy, Debug)]
pub enum ActivityStep {
    /// A slice begins or ends, or is recorded whole.
    Slice(SliceStep),
    /// Events were lost on the Perfetto track with this key, so its open slices may have ended unseen.
    TrackLoss(u64),
    /// The flow with this id passes through the running thread.
    Flow {
        id: u64,
        phase: FlowPhase,
    },
    /// The running thread exits.
    ThreadEnd,
    /// A workqueue item begins. Only the address of its function is known.
    Work(u64),
    /// The running thread enters a system call. `number` counts only if `name` is empty.
    SystemCall {
        number: u64,
        name: Payload,
        first_argument: Option<u64>,
    },
    /// The running thread leaves its system call.
    SystemCallEnd,
    /// The running thread begins to wait for a file's data, or to sync it. `key` pairs that with its end.
    FileAccess {
        key: u64,
        call: FileCall,
        path: Payload,
    },
    FileAccessEnd {
        key: u64,
    },
    /// The running thread begins to wait for the kernel's lock at this address.
    LockContention(u64),
    LockContentionEnd,
    /// runlane's recorder saw the record's task blocked in a call.
    SeenCall {
        name: Payload,
        object: Payload,
        holder_name: Payload,
        numbers: CallNumbers,
    },
    /// What the record's task used in the last `nanos`.
    Usage {
        nanos: u64,
        counts: UsageCounts,
    },
    /// The record's task is in the cgroup with this path.
    Membership(Payload),
    /// The block device with this number is called `name`, and holds a file system that is mounted at `mount_point`.
    DiskName {
        device: u64,
        name: Payload,
        mount_point: Payload,
    },
    /// The running thread sends an Android Binder transaction or its reply.
    BinderSend {
        id: u32,
        code: u32,
        is_reply: bool,
        is_one_way: bool,
    },
    /// The running thread receives the Binder transaction with this id.
    BinderReceive {
        id: u32,
    },
    /// A counter takes a new value. `pid` and `tid` give the counter's owner, and are -1 where they do not apply.
    Counter {
        name: Payload,
        pid: i32,
        tid: i32,
        value: Level,
    },
    /// A CPU changes its frequency.
    Frequency {
        cpu: u32,
        kilohertz: u64,
    },
    /// A CPU enters the idle state with this number, or wakes if `state` is `None`.
    Idle {
        cpu: u32,
        state: Option<u32>,
    },
    /// An interrupt begins. `source` is its name.
    InterruptEntry {
        layer: InterruptLayer,
        source: Payload,
    },
    InterruptExit(InterruptLayer),
    /// A whole interrupt, which is recorded only as it ends.
    Interrupt {
        start: Time,
        kind: InterruptKind,
        source: Payload,
        is_threaded: bool,
    },
    /// A profiler's timer took a sample.
    ProfilerTick,
    /// A request is sent to a block device.
    DiskIssue {
        device: u64,
        sector: u64,
        bytes: u64,
        operation: DiskOperation,
    },
    /// A block device completes a request.
    DiskCompletion {
        device: u64,
        sector: u64,
        sectors: u64,
        operation: DiskOperation,
    },
    /// A whole disk request, which is recorded only as it ends. The record's task is the thread that issued it.
    Disk {
        start: Time,
        disk: u32,
        offset: u64,
        bytes: u32,
        operation: DiskOperation,
        file: Payload,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FileCall {
    Read,
    Write,
    Sync,
}

/// The levels of Linux interrupts. At any time a CPU is in at most one interrupt of each layer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InterruptLayer {
    /// A device's interrupt handler.
    Handler = 0,
    /// A timer or a signal from another CPU, which has no handler.
    Vector = 1,
    /// A softirq.
    Soft = 2,
}

/// The beginning or end of a slice, or a whole slice.
#[derive(Clone, Copy, Debug)]
pub struct SliceStep {
    pub phase: SlicePhase,
    pub kind: SliceKind,
    pub place: SlicePlacement,
    /// The slice's process, or -1 if the event does not say.
    pub pid: i32,
    /// An end closes the latest open slice of its track with the same kind and key.
    pub key: u64,
    pub name: Payload,
    /// The track's name. Empty for the default track of the thread or process.
    pub track: Payload,
    /// A JSON object, or empty.
    pub arguments: Payload,
}

/// Which part of a slice a [`SliceStep`] records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SlicePhase {
    Begin,
    End,
    /// A slice with no length.
    Instant,
    /// A whole slice, which began at this time and is recorded only as it ends.
    Since(Time),
    /// A whole slice, which is recorded as it begins and ends at this time.
    Until(Time),
}

/// Which point of a flow a step records. A *flow* is the way that one piece of work takes from slice to slice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FlowPhase {
    Start,
    /// The flow arrives if it has begun, and goes on.
    Step,
    End,
    /// The flow ends at the next slice to begin, and not at the one that the thread is in.
    EndAtNextSlice,
    /// The flow arrives, and stays open at its source, from which it may lead to other slices too.
    Branch,
}

impl FlowPhase {
    pub fn of(arrives: bool, leaves: bool) -> Option<FlowPhase> {
        match (arrives, leaves) {
            (false, true) => Some(FlowPhase::Start),
            (true, true) => Some(FlowPhase::Step),
            (true, false) => Some(FlowPhase::Branch),
            (false, false) => None,
        }
    }
}

/// Which track a slice goes on, and how it nests there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SlicePlacement {
    /// On the running thread's track, within whatever slice is open there.
    Thread,
    /// On a further track of the running thread, within the open slice that has the same key.
    BesideThread,
    /// On a track of the process, within the open slice that has the same key.
    Process,
    /// On a track of the process, and within no other slice.
    Overlapping,
}

impl SliceStep {
    /// A step on the running thread's default track, with no key and no arguments.
    pub fn on_thread(phase: SlicePhase, kind: SliceKind, name: Payload) -> SliceStep {
        SliceStep {
            phase,
            kind,
            place: SlicePlacement::Thread,
            pid: -1,
            key: 0,
            name,
            track: Payload::default(),
            arguments: Payload::default(),
        }
    }
}

impl ActivityStep {
    pub fn kind(&self) -> Kinds {
        match self {
            ActivityStep::Slice(_)
            | ActivityStep::TrackLoss(_)
            | ActivityStep::Flow { .. }
            | ActivityStep::ThreadEnd
            | ActivityStep::Work(_)
            | ActivityStep::BinderSend { .. }
            | ActivityStep::BinderReceive { .. } => Kinds::SLICES,
            ActivityStep::SystemCall { .. } | ActivityStep::SystemCallEnd => Kinds::SLICES | Kinds::CALLS,
            ActivityStep::FileAccess { .. }
            | ActivityStep::FileAccessEnd { .. }
            | ActivityStep::LockContention(_)
            | ActivityStep::LockContentionEnd
            | ActivityStep::SeenCall { .. }
            | ActivityStep::Membership(_)
            | ActivityStep::Usage { .. } => Kinds::CALLS,
            ActivityStep::Counter { .. } | ActivityStep::Frequency { .. } | ActivityStep::Idle { .. } => {
                Kinds::COUNTERS
            }
            ActivityStep::InterruptEntry { .. }
            | ActivityStep::InterruptExit(_)
            | ActivityStep::Interrupt { .. }
            | ActivityStep::ProfilerTick => Kinds::INTERRUPTS,
            ActivityStep::DiskIssue { .. }
            | ActivityStep::DiskCompletion { .. }
            | ActivityStep::DiskName { .. }
            | ActivityStep::Disk { .. } => Kinds::DISK,
        }
    }
}

/// Hashes several values into one [`SliceStep::key`].
pub fn key_of(parts: impl std::hash::Hash) -> u64 {
    use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
    BuildHasherDefault::<DefaultHasher>::default().hash_one(parts)
}
