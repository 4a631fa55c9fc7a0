//! A *finding* is a group of a subject's steps whose time is well above the subject's baseline.

use runlane_model::activity::{CallId, NameId};
use runlane_model::timeline::Timeline;
use runlane_trace::event::{Span, ThreadIndex, WaitTarget};
use serde::{Deserialize, Serialize};

use super::{Circumstance, FindingStack, InnerSlice, KernelCounts, Occasion, Route, Step, SubjectKind};
use crate::LoadedTrace;
use crate::code::Mechanism;
use crate::graph::ThreadWait;
use crate::labels::{Cause, Object, ObjectKind, SmallCore};
use crate::policy::POLICY;

/// How a finding's occurrences compare with the other members of their family.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outliers {
    /// The number of all the members.
    pub family_count: u64,
    pub median: u64,
    /// The length of the longest occurrence.
    pub longest: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Finding {
    pub cause: Cause,
    /// The victim: the subject's thread that lost most.
    pub thread: ThreadIndex,
    /// The thread in which most of the time went. It is the victim, or one that the victim waited for.
    pub loser: ThreadIndex,
    /// How many threads the time went in.
    pub loser_count: usize,
    /// The length of the longest wait among its steps, or 0.
    pub longest_wait: u64,
    /// The object that had most of the time.
    pub object: Option<Object>,
    /// The names of all its objects, with most time first.
    pub object_names: Vec<NameId>,
    /// Set if the time was in the kernel, and its cause is known.
    pub kernel: Option<KernelCounts>,
    /// The part of the cost in which the loser ran in the kernel, between many short waits for a disk.
    pub kernel_between_waits: u64,
    /// For a deadlock that the trace shows: its waits, starting with the loser's.
    pub cycle: Vec<ThreadWait>,
    /// Most of the time went to waits that their own timeouts ended, and so did the last of them.
    pub has_timed_out: bool,
    /// The nanoseconds beyond the baseline, over all occurrences.
    pub cost: u64,
    /// The most by which the subject would be shorter without this cause. `None` if the time has no end, or lies
    /// beside what was asked about.
    pub gain: Option<u64>,
    /// False if the cause is only likely.
    pub is_shown: bool,
    /// The wait had not ended when the recording did.
    pub is_ongoing: bool,
    /// The wait began before the recording did, and had not ended with it.
    pub lasts_throughout: bool,
    /// The cause is a shortage or the managing of memory, and most of the time was running in the kernel.
    pub is_work_on_memory: bool,
    /// The call in which the victim waited to send to a peer on this machine that did not read.
    pub stuck_send: Option<CallId>,
    /// The number of a family's members that lost time to it, or for any other subject the number of waits or runs.
    pub occurrences: u64,
    /// The occurrence that lost most.
    pub worst: Span,
    /// Set if the occurrences are the slow ones of a family.
    pub outliers: Option<Outliers>,
    pub subject_kind: SubjectKind,
    pub occasion: Option<Occasion>,
    /// The name of the subject's slices, if it has any.
    pub slice_name: Option<NameId>,
    /// The time of the whole subject.
    pub subject_nanos: u64,
    /// The other threads that the same thing held up.
    pub other_victims: Vec<ThreadIndex>,
    /// For interrupts: a thread that was busy at just those times, and so is their likely source.
    pub busy_meanwhile: Option<ThreadIndex>,
    /// Whether the lock is one at which many threads queue.
    pub is_convoy: bool,
    pub inner_slice: Option<InnerSlice>,
    /// Set if most of the time was running on such a core.
    pub small_core: Option<SmallCore>,
    pub circumstance: Option<Circumstance>,
    /// The path of the worst occurrence.
    pub steps: Vec<Step>,
    pub stacks: Vec<FindingStack>,
}

impl Finding {
    /// The thread that is to blame, if any.
    pub fn culprit(&self) -> Option<ThreadIndex> {
        self.object?.holder
    }

    pub fn mechanism(&self) -> Option<Mechanism> {
        self.object?.mechanism
    }

    /// Whether the time went to a thread's own work, page faults included.
    pub fn is_running(&self) -> bool {
        self.cause.is_running() || self.cause == Cause::Memory && self.mechanism().is_none()
    }

    /// The thread of another program that filled the disk which was waited for.
    pub fn noisy_neighbour(&self) -> Option<ThreadIndex> {
        if self.cause == Cause::Disk { self.culprit() } else { None }
    }

    pub fn is_on(&self, kind: ObjectKind) -> bool {
        self.object.is_some_and(|object| object.kind == kind)
    }

    /// What the call that was waited in was on, if the trace has that.
    pub fn target(&self, loaded: &LoadedTrace) -> Option<WaitTarget> {
        Some(loaded.call(self.object?.call?).target)
    }

    pub fn is_for_the_gil(&self, loaded: &LoadedTrace) -> bool {
        self.target(loaded) == Some(WaitTarget::InterpreterLock)
    }

    /// The threads whose lanes tell the finding's story, the victim first.
    pub fn threads_involved(&self, timeline: &Timeline) -> Vec<ThreadIndex> {
        const MAX_THREADS: usize = 6;
        let legs = Route::of(&self.steps).legs();
        let large_legs = legs.iter().filter(|leg| leg.nanos >= self.worst.nanos() / POLICY.minor_divisor);
        let mut candidates: Vec<ThreadIndex> = vec![self.loser];
        candidates.extend(large_legs.map(|leg| leg.thread));
        candidates.extend([self.culprit(), self.busy_meanwhile].into_iter().flatten());
        candidates.extend(self.cycle.iter().map(|wait| wait.thread));
        if self.is_convoy || self.cause.is_of_a_crowd() {
            candidates.extend(&self.other_victims);
        }
        let mut threads = vec![self.thread];
        for thread in candidates {
            if threads.len() < MAX_THREADS && timeline.has_lane(thread) && !threads.contains(&thread) {
                threads.push(thread);
            }
        }
        threads
    }
}
