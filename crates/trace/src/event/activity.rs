//! What a trace holds beside its scheduling: slices, counters, interrupts and disk requests.

use std::cmp::Ordering;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Kinds, Pid, Span, Tid, Time};
use crate::base::batch::Droppable;

/// A named piece of a program's or the kernel's work. The stream delivers it when it ends.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Slice {
    /// When it began.
    pub time: Time,
    /// When it ended: at `time` for an instant, and `None` if the trace does not show that.
    pub end: Option<Time>,
    /// Its name.
    pub name: String,
    /// What recorded it.
    pub kind: SliceKind,
    /// Its thread. An asynchronous one has none.
    pub tid: Option<Tid>,
    /// Its process, as the slice itself gives it.
    pub pid: Option<Pid>,
    /// The name of its track, unless it lies on its thread's or its process's own.
    pub track: Option<String>,
    /// How many slices it lies within.
    pub depth: u32,
    /// Its length, less that of the slices directly within it.
    pub self_nanos: u64,
    /// What was recorded with it, as a JSON object.
    pub arguments: Option<String>,
    /// For a binder call or reply: the thread at the other end, and when its part began.
    pub peer: Option<(Tid, Time)>,
    /// For an asynchronous slice, the thread that recorded its end, if the trace says.
    #[doc(hidden)]
    pub ended_by: Option<Tid>,
    /// No two slices in one row of a track overlap.
    #[doc(hidden)]
    pub row: u32,
    /// Its end, or how long it was known to be open.
    #[doc(hidden)]
    pub until: Time,
}

/// What recorded a [`Slice`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum SliceKind {
    /// An atrace marker, written by a program or a driver.
    Marker = 0,
    /// One of Perfetto's track events.
    TrackEvent = 1,
    /// An ETW provider's start and stop events.
    Provider = 2,
    /// An item of a Linux workqueue.
    Work = 3,
    /// A system call.
    SystemCall = 4,
    /// A call between Android processes, or the serving of one.
    Binder = 5,
    /// A frame of Android's frame timeline.
    Frame = 6,
    /// A page fault that waited for the disk.
    HardFault = 7,
    /// A graphics driver's fence, or a wait for one.
    Fence = 8,
}

impl SliceKind {
    /// By the numbers that cuts store, which never change.
    #[doc(hidden)]
    pub const ALL: [SliceKind; 9] = [
        SliceKind::Marker,
        SliceKind::TrackEvent,
        SliceKind::Provider,
        SliceKind::Work,
        SliceKind::SystemCall,
        SliceKind::Binder,
        SliceKind::Frame,
        SliceKind::HardFault,
        SliceKind::Fence,
    ];

    /// A program named it. The kernel's have one name for all sorts of work.
    #[doc(hidden)]
    pub fn is_the_programs(self) -> bool {
        matches!(self, SliceKind::Marker | SliceKind::TrackEvent | SliceKind::Provider)
    }

    /// The name used in JSON.
    pub fn name(self) -> &'static str {
        match self {
            SliceKind::Marker => "marker",
            SliceKind::TrackEvent => "track_event",
            SliceKind::Provider => "etw",
            SliceKind::Work => "workqueue",
            SliceKind::SystemCall => "syscall",
            SliceKind::Binder => "binder",
            SliceKind::Frame => "frame",
            SliceKind::HardFault => "hard_fault",
            SliceKind::Fence => "fence",
        }
    }
}

/// The value of a counter.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Level {
    /// A whole number, exactly.
    Whole(i64),
    /// Any other finite number.
    Real(f64),
}

impl Level {
    /// The nearest floating-point number.
    pub fn as_f64(self) -> f64 {
        match self {
            Level::Whole(whole) => whole as f64,
            Level::Real(real) => real,
        }
    }

    /// `None` for infinities and for what is not a number.
    pub(crate) fn of_real(real: f64) -> Option<Level> {
        let whole = real as i64;
        real.is_finite().then_some(if whole as f64 == real { Level::Whole(whole) } else { Level::Real(real) })
    }
}

impl Ord for Level {
    fn cmp(&self, other: &Level) -> Ordering {
        match (self, other) {
            (Level::Whole(own), Level::Whole(other)) => own.cmp(other),
            _ => self.as_f64().total_cmp(&other.as_f64()),
        }
    }
}

impl PartialOrd for Level {
    fn partial_cmp(&self, other: &Level) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Level {
    fn eq(&self, other: &Level) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Level {}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Level::Whole(whole) => whole.fmt(f),
            Level::Real(real) => real.fmt(f),
        }
    }
}

/// A counter takes a value, which holds until its next.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CounterValue {
    /// When it happened.
    pub time: Time,
    /// The counter's name. A CPU has [`Self::FREQUENCY`] and [`Self::IDLE_STATE`].
    pub name: String,
    /// The process that it belongs to.
    pub pid: Option<Pid>,
    /// The thread that it belongs to.
    pub tid: Option<Tid>,
    /// The CPU that it belongs to.
    pub cpu: Option<u32>,
    /// The new value.
    pub value: Level,
}

impl CounterValue {
    /// A CPU's speed, in kHz.
    pub const FREQUENCY: &str = "cpu_frequency";
    /// The number of a CPU's idle state, from 0 for the lightest. It is -1 while the CPU is awake.
    pub const IDLE_STATE: &str = "cpu_idle";
}

/// A CPU served an interrupt. The stream delivers it when it ends, so after any that lie within it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Interrupt {
    /// When it began.
    pub time: Time,
    /// When it ended.
    pub end: Time,
    /// The CPU.
    pub cpu: u32,
    /// Which sort it is.
    pub kind: InterruptKind,
    /// Its device, vector or driver.
    pub source: String,
    /// The thread that was on the CPU, where the events name it.
    #[doc(hidden)]
    pub running: Option<Tid>,
    /// It ran on a thread of its own, and so took no time from one.
    #[doc(hidden)]
    pub is_threaded: bool,
}

/// The sorts of [`Interrupt`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum InterruptKind {
    /// A Linux hardware interrupt, timers and those between CPUs included.
    Irq = 0,
    /// A Linux soft interrupt.
    SoftIrq = 1,
    /// A Windows interrupt service routine.
    Isr = 2,
    /// A Windows deferred procedure call.
    Dpc = 3,
}

impl InterruptKind {
    /// By the numbers that cuts store, which never change.
    pub(crate) const ALL: [InterruptKind; 4] =
        [InterruptKind::Irq, InterruptKind::SoftIrq, InterruptKind::Isr, InterruptKind::Dpc];

    /// The name used in JSON.
    pub fn name(self) -> &'static str {
        match self {
            InterruptKind::Irq => "irq",
            InterruptKind::SoftIrq => "softirq",
            InterruptKind::Isr => "isr",
            InterruptKind::Dpc => "dpc",
        }
    }
}

/// A request to a disk. The stream delivers it when it ends.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DiskRequest {
    /// When the device got it.
    pub time: Time,
    /// When it was complete, if the trace shows that.
    pub end: Option<Time>,
    /// What was asked for.
    pub operation: DiskOperation,
    /// Its size.
    pub bytes: u64,
    /// Where on the device it starts, in bytes.
    pub offset: u64,
    /// `254,0` on Linux, and `disk 0` on Windows.
    pub device: String,
    /// The file, which only Windows records.
    pub file: Option<String>,
    /// The thread that issued it. On Linux that is often a kernel worker.
    pub tid: Option<Tid>,
    /// The CPU on which it was completed.
    #[doc(hidden)]
    pub cpu: Option<u32>,
    /// Its end, or how long it was known to be under way.
    #[doc(hidden)]
    pub until: Time,
}

/// What a [`DiskRequest`] asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum DiskOperation {
    /// Data is read.
    Read = 0,
    /// Data is written.
    Write = 1,
    /// The device's cache is written out.
    Flush = 2,
    /// Blocks are given up. Its size is no traffic.
    Discard = 3,
    /// Any other command.
    Other = 4,
}

impl DiskOperation {
    /// By the numbers that cuts store, which never change.
    pub(crate) const ALL: [DiskOperation; 5] = [
        DiskOperation::Read,
        DiskOperation::Write,
        DiskOperation::Flush,
        DiskOperation::Discard,
        DiskOperation::Other,
    ];

    /// The name used in JSON.
    pub fn name(self) -> &'static str {
        match self {
            DiskOperation::Read => "read",
            DiskOperation::Write => "write",
            DiskOperation::Flush => "flush",
            DiskOperation::Discard => "discard",
            DiskOperation::Other => "other",
        }
    }
}

/// An event that is part of no track.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Leftover {
    /// The end of a slice that began before the trace, or in a gap.
    UnmatchedEnd,
    /// It starts as an atrace marker does, and goes on otherwise.
    MalformedMarker,
    TooDeep,
    /// Half of an interrupt or of a disk request.
    UnmatchedHalf,
    /// It came too far from its place in time.
    OutOfOrder,
    /// Its name or its track is beyond the limit on those.
    BeyondLimit,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ActivityEvent {
    Slice(Slice),
    Counter(CounterValue),
    Interrupt(Interrupt),
    Disk(DiskRequest),
    Leftover(Time, Leftover),
}

impl ActivityEvent {
    /// The stream delivers it at the end of this.
    pub fn span(&self) -> Span {
        match self {
            ActivityEvent::Slice(slice) => Span::new(slice.time, slice.until),
            ActivityEvent::Interrupt(interrupt) => Span::new(interrupt.time, interrupt.end),
            ActivityEvent::Disk(request) => Span::new(request.time, request.until),
            &(ActivityEvent::Counter(CounterValue { time, .. }) | ActivityEvent::Leftover(time, _)) => {
                Span::new(time, time)
            }
        }
    }

    pub fn kind(&self) -> Kinds {
        match self {
            ActivityEvent::Slice(_) | ActivityEvent::Leftover(..) => Kinds::SLICES,
            ActivityEvent::Counter(_) => Kinds::COUNTERS,
            ActivityEvent::Interrupt(_) => Kinds::INTERRUPTS,
            ActivityEvent::Disk(_) => Kinds::DISK,
        }
    }
}

impl Droppable for ActivityEvent {}
