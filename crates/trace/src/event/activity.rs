//! *Activity*: what a trace holds beside its scheduling, namely slices, counters, interrupts, disk requests and
//! blocking calls.
//!
//! A *track* is one series of these along the time axis, such as a thread's slices. The numbers of the enums here are
//! stored in *cuts*: time ranges of a trace that were exported as traces of their own.

use std::cmp::Ordering;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::{BlockingCall, DiskName, Kinds, Membership, Pid, Span, ThreadUsage, Tid, Time};

/// A named piece of a program's or the kernel's work. The stream delivers it when it ends.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Slice {
    /// When the slice began.
    pub time: Time,
    /// When the slice ended. It equals `time` for an instant, and is `None` if the trace does not show the end.
    pub end: Option<Time>,
    /// The slice's name.
    pub name: String,
    /// What recorded the slice.
    pub kind: SliceKind,
    /// The slice's thread. An asynchronous slice has none.
    pub tid: Option<Tid>,
    /// The process, as the slice's own events give it.
    pub pid: Option<Pid>,
    /// The name of the slice's track. `None` for the main track of its thread or process.
    pub track: Option<String>,
    /// How many slices enclose this slice.
    pub depth: u32,
    /// The slice's length, less that of the slices directly within it.
    pub self_nanos: u64,
    /// The arguments that were recorded with the slice, as a JSON object.
    pub arguments: Option<String>,
    /// For a binder call or reply: the thread at the other end, and when its part began.
    pub peer: Option<(Tid, Time)>,
    /// For an asynchronous slice, the thread that recorded its end, if the trace says.
    #[doc(hidden)]
    pub ended_by: Option<Tid>,
    /// The row of the track on which the slice is drawn. No two slices in one row overlap.
    #[doc(hidden)]
    pub row: u32,
    /// The slice's end, or else the time until which it was known to be open.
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
    /// A time in which a Windows thread did not look at its messages or take its input.
    UiDelay = 9,
    /// A time in which a runtime had stopped its program's threads.
    Pause = 10,
}

impl SliceKind {
    /// Every kind, indexed by the number that cuts store for it. Those numbers never change.
    #[doc(hidden)]
    pub const ALL: [SliceKind; 11] = [
        SliceKind::Marker,
        SliceKind::TrackEvent,
        SliceKind::Provider,
        SliceKind::Work,
        SliceKind::SystemCall,
        SliceKind::Binder,
        SliceKind::Frame,
        SliceKind::HardFault,
        SliceKind::Fence,
        SliceKind::UiDelay,
        SliceKind::Pause,
    ];

    /// Whether a program chose the slice's name. The kernel's slices use one name for all sorts of work.
    #[doc(hidden)]
    pub fn is_named_by_program(self) -> bool {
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
            SliceKind::UiDelay => "ui_delay",
            SliceKind::Pause => "pause",
        }
    }
}

/// One link of a *flow*, by which a program says that work in one slice led to work in another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Flow {
    /// From when the work left one thread until it arrived at the other.
    pub span: Span,
    pub from: Tid,
    pub to: Tid,
    /// The work arrives at the next slice to begin, and not at the one that the thread is in.
    pub is_to_next_slice: bool,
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

    /// Makes a `Whole` of any whole number. Returns `None` for infinities and NaN.
    pub(crate) fn of_real(real: f64) -> Option<Level> {
        if !real.is_finite() {
            return None;
        }
        let whole = real as i64;
        Some(if whole as f64 == real { Level::Whole(whole) } else { Level::Real(real) })
    }
}

impl Ord for Level {
    fn cmp(&self, other: &Level) -> Ordering {
        match (self, other) {
            (Level::Whole(whole), Level::Whole(other)) => whole.cmp(other),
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

/// A counter takes a value, which holds until the counter's next value.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CounterValue {
    /// When the counter took the value.
    pub time: Time,
    /// The counter's name. A CPU has [`Self::FREQUENCY`] and [`Self::IDLE_STATE`].
    pub name: String,
    /// The process that the counter belongs to.
    pub pid: Option<Pid>,
    /// The thread that the counter belongs to.
    pub tid: Option<Tid>,
    /// The CPU that the counter belongs to.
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

/// A CPU served an interrupt. The stream delivers it when it ends, and so after any interrupts nested in it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Interrupt {
    /// When the interrupt began.
    pub time: Time,
    /// When the interrupt ended.
    pub end: Time,
    /// The CPU that served the interrupt.
    pub cpu: u32,
    /// The sort of interrupt.
    pub kind: InterruptKind,
    /// The interrupt's device, vector or driver.
    pub source: String,
    /// The thread that was on the CPU, where the events name it.
    #[doc(hidden)]
    pub running: Option<Tid>,
    /// Whether the handler ran on a thread of its own, and so took no time from the interrupted thread.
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
    /// Every kind, indexed by the number that cuts store for it. Those numbers never change.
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
    /// When the device got the request.
    pub time: Time,
    /// When the request completed, if the trace shows that.
    pub end: Option<Time>,
    /// What was asked for.
    pub operation: DiskOperation,
    /// The size of the request.
    pub bytes: u64,
    /// Where on the device the request starts, in bytes.
    pub offset: u64,
    /// The device's name: for example `254,0` on Linux, and `disk 0` on Windows.
    pub device: String,
    /// The file, which only Windows records.
    pub file: Option<String>,
    /// The thread that issued the request. On Linux that is often a kernel worker.
    pub tid: Option<Tid>,
    /// The CPU on which the request completed.
    #[doc(hidden)]
    pub cpu: Option<u32>,
    /// The request's end, or else the time until which it was known to be under way.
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
    /// Blocks are given up. No data is transferred, whatever the request's size.
    Discard = 3,
    /// Any other command.
    Other = 4,
}

impl DiskOperation {
    /// Every operation, indexed by the number that cuts store for it. Those numbers never change.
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

/// Why an event could not be made part of any track.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Leftover {
    /// The end of a slice that began before the trace, or while events were not being recorded.
    UnmatchedEnd,
    /// A marker that starts like an atrace marker, but does not parse as one.
    MalformedMarker,
    /// A slice that began while its track already had the most open slices that are allowed.
    TooDeep,
    /// The start or the end of an interrupt or a disk request, without its other half.
    UnmatchedHalf,
    /// An event that lies too far from its place in time order.
    OutOfOrder,
    /// An event whose name or track is past the limit on the number of names or tracks.
    BeyondLimit,
}

/// One finished item of activity, or the report that an event could not be made part of any track.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ActivityEvent {
    Slice(Slice),
    Counter(CounterValue),
    Interrupt(Interrupt),
    Disk(DiskRequest),
    Call(BlockingCall),
    Usage(ThreadUsage),
    Flow(Flow),
    Membership(Membership),
    DiskName(DiskName),
    Leftover(Time, Leftover),
}

impl ActivityEvent {
    /// The time that the item takes. The stream delivers the item at the end of this span.
    pub fn span(&self) -> Span {
        match self {
            ActivityEvent::Slice(slice) => Span::new(slice.time, slice.until),
            ActivityEvent::Interrupt(interrupt) => Span::new(interrupt.time, interrupt.end),
            ActivityEvent::Disk(request) => Span::new(request.time, request.until),
            ActivityEvent::Call(call) => call.span,
            ActivityEvent::Usage(usage) => usage.span,
            ActivityEvent::Flow(flow) => flow.span,
            &(ActivityEvent::Counter(CounterValue { time, .. })
            | ActivityEvent::Membership(Membership { time, .. })
            | ActivityEvent::DiskName(DiskName { time, .. })
            | ActivityEvent::Leftover(time, _)) => Span::new(time, time),
        }
    }

    pub fn kind(&self) -> Kinds {
        match self {
            ActivityEvent::Slice(_) | ActivityEvent::Flow(_) | ActivityEvent::Leftover(..) => Kinds::SLICES,
            ActivityEvent::Counter(_) => Kinds::COUNTERS,
            ActivityEvent::Interrupt(_) => Kinds::INTERRUPTS,
            ActivityEvent::Disk(_) | ActivityEvent::DiskName(_) => Kinds::DISK,
            ActivityEvent::Call(_) | ActivityEvent::Usage(_) | ActivityEvent::Membership(_) => Kinds::CALLS,
        }
    }
}
