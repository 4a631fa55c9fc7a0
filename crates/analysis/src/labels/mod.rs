//! Labels every interval with a cause, an *object* (what the time was spent on) and a certainty.
//!
//! Each source of labels is a file, and the tables here give the order in which the sources are asked. What was
//! recorded outranks a stack, and a stack outranks what the scheduler suggests.

mod calls;
mod cause;
mod collector;
mod crowding;
mod deadlock;
mod dependency;
mod devices;
mod disk;
mod kernel_locks;
mod lock;
mod memory;
mod outside;
mod process_starts;
mod queueing;
mod quota;
mod running;
mod slices;
mod tcp;

use std::sync::OnceLock;

use runlane_model::activity::{CallId, NameId};
use runlane_trace::event::{Span, ThreadIndex};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

pub use cause::Cause;
pub(crate) use memory::of_run as work_on_memory;
pub(crate) use process_starts::of_short_lived;
pub use queueing::is_background;
pub(crate) use queueing::{Queueing, priority_before};
pub use running::SmallCore;
pub(crate) use running::of_run;
pub use slices::MonitorContention;

use crate::LoadedTrace;
use crate::code::Mechanism;
use crate::graph::Wait;

const WAIT_SOURCES: &[fn(&LoadedTrace, &Wait) -> Option<Label>] = &[
    deadlock::shown,
    slices::label,
    slices::stopped_by_pause,
    collector::label,
    tcp::label,
    memory::label,
    kernel_locks::label,
    calls::label,
    disk::label,
    queueing::rate_controlled,
    deadlock::likely,
    lock::label,
    crowding::label,
    dependency::round_trip,
    dependency::label,
    outside::network,
    outside::sleep,
];

const READY_SOURCES: &[fn(&LoadedTrace, &Queueing) -> Option<Label>] =
    &[queueing::throttled, queueing::wake_latency, queueing::starved, queueing::affinity, queueing::overload];

/// What the sources work out from a trace once, when it is first needed.
#[derive(Clone, Default)]
pub(crate) struct LabelMemo {
    frequencies: OnceLock<running::Frequencies>,
    /// For each thread of a short-lived process, the thread that started it and many like it.
    starters: OnceLock<Vec<Option<ThreadIndex>>>,
    /// For each thread, its number of switches.
    switch_counts: OnceLock<Vec<OnceLock<u64>>>,
    used_cpus: OnceLock<Vec<u32>>,
    slices: OnceLock<slices::SliceLabels>,
    /// Whether any stack has a function of the kernel's work on memory.
    has_work_on_memory: OnceLock<bool>,
    /// By cgroup, the spans in which most of what it read had been evicted.
    refaulting: OnceLock<FxHashMap<String, Vec<Span>>>,
    write_samples: OnceLock<devices::WriteSamples>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum ObjectKind {
    Lock,
    Cpu,
    /// Another thread's work.
    Thread,
    /// Another thread's answer to one of very many small messages.
    RoundTrip,
    /// Child processes that are not in the trace, or short-lived ones. The holder of those is the thread that started
    /// them.
    Child,
    /// A disk.
    Device,
    File,
    Pipe,
    Terminal,
    /// Only the call that the thread was blocked in is known.
    Call,
    Interrupt,
    Socket,
    Timer,
    /// Running in the kernel, or running that has no samples in a recording that may not sample the kernel.
    Kernel,
    /// The machine's or a cgroup's memory.
    Memory,
    /// A garbage collector.
    Collector,
    /// What parked goroutines waited for, while Go's threads had nothing to run.
    Goroutines,
}

impl ObjectKind {
    /// The name used in JSON.
    pub fn name(self) -> &'static str {
        match self {
            ObjectKind::Lock => "lock",
            ObjectKind::Cpu => "cpu",
            ObjectKind::Thread => "thread",
            ObjectKind::RoundTrip => "round_trip",
            ObjectKind::Child => "child",
            ObjectKind::Device => "device",
            ObjectKind::File => "file",
            ObjectKind::Pipe => "pipe",
            ObjectKind::Terminal => "terminal",
            ObjectKind::Call => "call",
            ObjectKind::Interrupt => "interrupt",
            ObjectKind::Socket => "socket",
            ObjectKind::Timer => "timer",
            ObjectKind::Kernel => "kernel",
            ObjectKind::Memory => "memory",
            ObjectKind::Collector => "collector",
            ObjectKind::Goroutines => "goroutines",
        }
    }
}

/// What some time was spent on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Object {
    pub kind: ObjectKind,
    pub name: Option<NameId>,
    /// The thread that had the object meanwhile, or that did the work.
    pub holder: Option<ThreadIndex>,
    /// The call that waited on it.
    pub call: Option<CallId>,
    pub mechanism: Option<Mechanism>,
    /// The disk, as its requests give it.
    pub device: Option<NameId>,
    /// The cause may be shown, but who the holder is is only likely.
    pub is_holder_likely: bool,
}

impl Object {
    pub const fn of(kind: ObjectKind) -> Object {
        Object::held_by(kind, None)
    }

    /// The object of a runtime's work that has this cause.
    pub fn of_overhead(cause: Cause) -> Option<Object> {
        (cause == Cause::Gc).then_some(Object::of(ObjectKind::Collector))
    }

    pub const fn held_by(kind: ObjectKind, holder: Option<ThreadIndex>) -> Object {
        Object {
            kind,
            name: None,
            holder,
            call: None,
            mechanism: None,
            device: None,
            is_holder_likely: false,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Label {
    pub cause: Cause,
    pub object: Option<Object>,
    /// False if the cause is only likely.
    pub is_shown: bool,
}

impl Label {
    pub const UNKNOWN: Label = Label { cause: Cause::Unknown, object: None, is_shown: true };
    pub const COMPUTE: Label = Label { cause: Cause::Compute, object: None, is_shown: true };

    const fn shown(cause: Cause, object: Object) -> Label {
        Label { cause, object: Some(object), is_shown: true }
    }

    const fn likely(cause: Cause, object: Object) -> Label {
        Label { cause, object: Some(object), is_shown: false }
    }

    pub fn holder(self) -> Option<ThreadIndex> {
        self.object?.holder
    }

    pub fn mechanism(self) -> Option<Mechanism> {
        self.object?.mechanism
    }

    pub fn is_on(self, kind: ObjectKind) -> bool {
        self.object.is_some_and(|object| object.kind == kind)
    }
}

impl LoadedTrace<'_> {
    pub fn label_of_wait(&self, wait: &Wait) -> Label {
        let label = WAIT_SOURCES.iter().find_map(|source| source(self, wait)).unwrap_or(Label::UNKNOWN);
        devices::with_device(self, wait, calls::with_call(self, wait, label))
    }

    /// The label of a part of the whole interval `ready`. `queueing` is `None` if the trace does not show which CPU the
    /// thread was ready for.
    pub(crate) fn label_of_ready(
        &self,
        thread: ThreadIndex,
        ready: Span,
        queueing: Option<&Queueing>,
    ) -> Label {
        let label = quota::label(self, thread, ready)
            .or_else(|| READY_SOURCES.iter().find_map(|source| source(self, queueing?)));
        // The thread surely waited for a CPU, even if the trace does not show what had it.
        label.unwrap_or(Label::likely(Cause::Overload, Object::of(ObjectKind::Cpu)))
    }

    /// The CPUs on which any recorded thread ran. A command that is confined to some CPUs has only those.
    pub fn used_cpus(&self) -> &[u32] {
        let timeline = self.timeline;
        let is_used = |&cpu: &u32| {
            timeline.coverage.filter.is_none() || timeline.cpu(cpu).totals(timeline.span).busy > 0
        };
        self.label_memo.used_cpus.get_or_init(|| (0..timeline.cpu_count()).filter(is_used).collect())
    }
}
