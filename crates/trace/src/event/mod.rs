//! The types that all of runlane shares. They know no file format.
//!
//! - This file: thread and process ids, the scheduler's events, and [`Event`], which is any event of a stream.
//! - Their parts: `time`, `state`, `kinds` and `operating_system`.
//! - Other things that a trace holds: `activity`, `call`, `machine` and `mark`, with the `masking` of credentials in them.
//! - What a trace lacks: `coverage` and `problem`.
//! - What is derived from events: `interval` and `contention`.
//! - What a cut stores about its range: `plan` and `surroundings`.
//!
//! A *cut* is a time range of a trace, exported as a trace of its own. *Activity* is slices, counters, interrupts and
//! disk requests.

mod activity;
mod call;
mod contention;
mod coverage;
mod interval;
mod kinds;
mod machine;
mod mark;
mod masking;
mod operating_system;
mod plan;
mod problem;
pub mod slice_names;
mod state;
mod surroundings;
mod time;

use std::fmt;
use std::ops::Range;

use serde::{Deserialize, Serialize};

pub use activity::{
    ActivityEvent, CounterValue, DiskOperation, DiskRequest, Flow, Interrupt, InterruptKind, Leftover, Level,
    Slice, SliceKind,
};
pub use call::{
    BlockingCall, CallFacts, CallNumbers, TcpTrouble, ThreadUsage, Timeout, UsageCounts, WaitTarget,
};
pub use contention::{Contention, Migration, Rival};
pub use coverage::{
    Coverage, CoverageHints, FilterClue, Gap, GapCause, RecordedSwitches, Sleep, ThreadFilter,
};
pub use interval::{CpuSlice, Interval, Occupant, ReadyCause, State, ThreadIndex, Wake, Waker};
pub use kinds::Kinds;
pub use machine::{
    CgroupFigure, DiskName, Membership, OUTSIDER_COUNTER_PREFIX, ROOT_CGROUP, STOLEN_COUNTER,
    cgroup_and_ancestors,
};
pub use mark::{MARKS_VERSION, MAX_MARK_CHARS, MAX_MARK_ID, Mark};
pub use operating_system::OperatingSystem;
pub use plan::{CpuEnds, CutPlan, LaneEnds, Origin, PlanSections, PlannedProcess, PlannedThread};
pub use problem::{Problem, ProblemKind, Problems};
pub use state::{ThreadState, WaitReason};
pub use surroundings::{OutsideIntervals, Outsider, Surroundings};
pub use time::{Clock, Span, Time};

/// A thread id, as the operating system gave it. Ids are reused, and 0 is each CPU's idle task.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Tid(pub u32);

impl Tid {
    /// The id under which every CPU idles.
    pub const IDLE: Tid = Tid(0);
}

/// A process id, as the operating system gave it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Pid(pub u32);

impl fmt::Display for Tid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Display for Pid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A CPU passes from one thread to another. A field is `None` where the trace does not tell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ContextSwitch {
    /// When the switch happened.
    pub time: Time,
    /// The CPU. A per-process perf recording has none.
    pub cpu: Option<u32>,
    /// The thread that leaves.
    pub outgoing: Option<Tid>,
    /// The state in which the outgoing thread leaves.
    pub outgoing_state: ThreadState,
    /// The outgoing thread's priority, on the operating system's own scale.
    pub outgoing_priority: Option<i16>,
    /// The thread that enters.
    pub incoming: Option<Tid>,
    /// The incoming thread's priority.
    pub incoming_priority: Option<i16>,
    #[doc(hidden)]
    pub sides: Sides,
}

/// How much of a switch one record describes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sides {
    Both,
    /// A per-task recording sees its own thread leave, and nothing of what follows.
    Out,
    /// A per-task recording sees its own thread enter. This is the other half of an `Out`, so it is not counted again.
    In,
    /// The end of a run that a per-task recording shows only as an exit.
    Implied,
}

impl Sides {
    /// Whether the record adds to the count of context switches.
    pub fn is_counted(self) -> bool {
        matches!(self, Sides::Both | Sides::Out)
    }
}

/// One entry of a Windows compact context switch batch, as recorded: it has no incoming thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CompactContextSwitch {
    /// When the switch happened.
    pub time: Time,
    /// The CPU.
    pub cpu: u32,
    /// The thread that leaves.
    pub outgoing: Tid,
    /// The state in which the outgoing thread leaves, with its wait reason.
    pub outgoing_state: ThreadState,
    /// The outgoing thread's priority. The idle thread has none.
    pub outgoing_priority: Option<i16>,
    /// How long the incoming thread had waited, in timer ticks. Only full entries record it.
    pub incoming_wait_ticks: Option<u32>,
}

/// A thread is made ready to run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct WakeUp {
    /// When the thread was woken.
    pub time: Time,
    /// The CPU on which the waking code ran.
    pub cpu: Option<u32>,
    /// The thread that was woken.
    pub tid: Tid,
    /// The thread on that CPU, if the event names it. It is the waker only in [`WakeContext::Thread`].
    pub running: Option<Tid>,
    /// What kind of code did the waking.
    pub context: WakeContext,
    /// The CPU whose run queue the thread joins. For `sched_waking`, the CPU on which the thread last ran.
    #[doc(hidden)]
    pub target: Option<u16>,
    /// False if `running` was only inferred from the CPU's last switch, which missing events can make wrong.
    #[doc(hidden)]
    pub names_running: bool,
}

/// What kind of code woke a thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum WakeContext {
    /// The running thread itself.
    Thread,
    /// A hardware interrupt, timers included.
    Interrupt,
    /// A Linux soft interrupt.
    SoftInterrupt,
    /// A Windows deferred procedure call, timers included.
    Dpc,
    /// The trace has no interrupt flags.
    Unrecorded,
}

/// A thread is created.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ThreadStart {
    /// When the thread was created.
    pub time: Time,
    /// The new thread.
    pub tid: Tid,
    /// The thread's process.
    pub pid: Option<Pid>,
}

/// A thread exits. It may run on briefly, until its last switch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ThreadExit {
    /// When the thread exited.
    pub time: Time,
    /// The thread.
    pub tid: Tid,
    /// The thread's process.
    pub pid: Option<Pid>,
}

/// The name or process of the latest thread with this id. It is neither a start nor an exit.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ThreadInfo {
    /// When the trace gives this information.
    pub time: Time,
    /// The thread.
    pub tid: Tid,
    /// The thread's process.
    pub pid: Option<Pid>,
    /// The thread's name.
    pub name: Option<String>,
}

/// A process starts, exits or is named.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Process {
    /// When the trace reports the change.
    pub time: Time,
    /// The process.
    pub pid: Pid,
    /// What happened to the process.
    pub change: ProcessChange,
    /// The process's name.
    pub name: Option<String>,
    /// The process that started this process.
    pub parent: Option<Pid>,
    /// The process's command line. A Linux exec records only the program's path.
    pub command_line: Option<String>,
}

impl Process {
    pub(crate) fn new(time: Time, pid: Pid, change: ProcessChange) -> Process {
        Process { time, pid, change, name: None, parent: None, command_line: None }
    }
}

/// What a [`Process`] event reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ProcessChange {
    /// The process was created.
    Start,
    /// The process ended.
    Exit,
    /// The process is listed as existing, without starting or ending. ETW calls such a list a rundown.
    Rundown,
}

/// The recorder dropped events between two times.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Loss {
    pub span: Span,
    /// `None` for a loss on all CPUs.
    pub cpu: Option<u32>,
    /// How many events were lost, if the trace says.
    pub count: Option<u64>,
}

impl Loss {
    /// The loss between `last`, a CPU's last event before it if there is one, and `next`, its first event after it.
    pub fn between(last: Option<Time>, next: Time, cpu: Option<u32>, count: Option<u64>) -> Loss {
        // The loss starts one nanosecond after `last`, so that it sorts after the last event before it.
        let from = last.map_or(Time::MIN, |last| last + 1);
        Loss { span: Span::new(from, next), cpu, count }
    }
}

/// Two threads exchange ids, as a Linux exec from a thread other than the leader makes them do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TidSwap {
    pub time: Time,
    /// The tid of the process's main thread, which the caller takes over.
    pub leader: Tid,
    /// The former tid of the thread that called exec.
    pub caller: Tid,
}

/// A program or library is mapped in a process's memory. The kernel's modules have pid 0.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Module {
    pub time: Time,
    pub pid: Pid,
    pub addresses: Range<u64>,
    pub path: String,
}

/// The entry point of the latest thread with this id.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StartAddress {
    pub time: Time,
    pub tid: Tid,
    pub pid: Pid,
    pub address: u64,
}

/// A CPU sample found this thread running. In a trace with no switches, sightings show which threads there are and how
/// long the recording is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sighting {
    pub time: Time,
    pub tid: Tid,
}

/// Anything that the stream delivers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    Switch(ContextSwitch),
    CompactSwitch(CompactContextSwitch),
    WakeUp(WakeUp),
    ThreadStart(ThreadStart),
    ThreadExit(ThreadExit),
    ThreadInfo(ThreadInfo),
    Process(Box<Process>),
    Mark(Box<Mark>),
    Loss(Loss),
    TidSwap(TidSwap),
    /// The machine was asleep. The event arrives at the end of the span.
    Suspension(Span),
    Module(Box<Module>),
    StartAddress(StartAddress),
    Sighting(Sighting),
    Activity(Box<ActivityEvent>),
}

/// A receiver of events, to which a producer hands each event as it is made.
pub trait Emit {
    fn emit(&mut self, event: Event);

    fn emit_activity(&mut self, event: ActivityEvent) {
        self.emit(Event::Activity(Box::new(event)));
    }
}

impl Event {
    /// Drops the event. An ordinary drop is a call that needs the event in memory, even for a kind that owns nothing.
    #[doc(hidden)]
    #[inline(always)]
    pub fn discard(self) {
        const { assert!(!std::mem::needs_drop::<(ContextSwitch, WakeUp)>()) };
        if let Event::Switch(_) | Event::WakeUp(_) = self {
            std::mem::forget(self);
        }
    }

    /// Whether the event's time can stand in for the recording's start or end, in a trace with no scheduler events.
    #[inline]
    pub fn dates_the_recording(&self) -> bool {
        if let Event::Mark(mark) = self {
            return mark.is_recorded();
        }
        self.kind().intersects(Kinds::THREAD_INFO | Kinds::PROCESSES) && self.time() > Time::MIN
    }

    /// Whether the event shows that `thread` exists. Never true for the idle task.
    pub fn is_about(&self, thread: Tid) -> bool {
        if thread == Tid::IDLE {
            return false;
        }
        match self {
            Event::Switch(switch) => [switch.outgoing, switch.incoming].contains(&Some(thread)),
            Event::WakeUp(wake_up) => wake_up.tid == thread || wake_up.running == Some(thread),
            Event::ThreadStart(ThreadStart { tid, .. })
            | Event::ThreadExit(ThreadExit { tid, .. })
            | Event::Sighting(Sighting { tid, .. })
            | Event::ThreadInfo(ThreadInfo { tid, .. }) => *tid == thread,
            Event::Mark(mark) => mark.is_recorded() && mark.thread == Some(thread),
            Event::StartAddress(start) => start.tid == thread,
            Event::CompactSwitch(switch) => switch.outgoing == thread,
            Event::Process(_)
            | Event::Module(_)
            | Event::Loss(_)
            | Event::TidSwap(_)
            | Event::Suspension(_)
            | Event::Activity(_) => false,
        }
    }

    /// The time by which the stream orders the event.
    #[inline]
    pub fn time(&self) -> Time {
        match self {
            Event::Switch(event) => event.time,
            Event::CompactSwitch(event) => event.time,
            Event::WakeUp(event) => event.time,
            Event::ThreadStart(event) => event.time,
            Event::ThreadExit(event) => event.time,
            Event::ThreadInfo(event) => event.time,
            Event::Process(event) => event.time,
            Event::Mark(mark) => mark.time,
            Event::Loss(loss) => loss.span.from,
            Event::TidSwap(event) => event.time,
            Event::Suspension(span) => span.to,
            Event::Module(module) => module.time,
            Event::StartAddress(event) => event.time,
            Event::Sighting(event) => event.time,
            Event::Activity(event) => event.span().to,
        }
    }

    #[inline]
    pub fn kind(&self) -> Kinds {
        match self {
            Event::Switch(_) => Kinds::SWITCHES,
            Event::CompactSwitch(_) => Kinds::COMPACT_SWITCHES,
            Event::WakeUp(_) => Kinds::WAKE_UPS,
            Event::ThreadStart(_) => Kinds::STARTS,
            Event::ThreadExit(_) => Kinds::EXITS,
            Event::ThreadInfo(_) => Kinds::THREAD_INFO,
            Event::Process(_) => Kinds::PROCESSES,
            Event::Mark(_) => Kinds::MARKS,
            Event::Loss(_) | Event::TidSwap(_) | Event::Suspension(_) => Kinds::NOTICES,
            Event::Module(_) => Kinds::MODULES,
            Event::StartAddress(_) => Kinds::START_ADDRESSES,
            Event::Sighting(_) => Kinds::SIGHTINGS,
            Event::Activity(event) => event.kind(),
        }
    }
}

/// The name of the threads of runlane's own recorder.
#[doc(hidden)]
pub const RECORDER_THREAD: &str = "runlane-record";
/// The name of that recorder's helper process.
#[doc(hidden)]
pub const RECORDER_HELPER: &str = "marker-pipe";
