//! The timeline itself: threads, processes, lanes, and facts about the whole trace.
//!
//! A *lane* is the intervals of one thread or CPU. A *mark* is a comment on an instant or a range.
//!
//! Several fields concern *cuts*. A cut is a range of a *source* trace that was saved as a file of its own.

use runlane_trace::base::parallel;
use runlane_trace::event::{
    Clock, Coverage, Mark, Occupant, OperatingSystem, Origin, Outsider, Pid, Problems, RecordedSwitches,
    Span, Surroundings, ThreadIndex, Tid, TidSwap, Time,
};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::cpu_lane::{CpuLane, CpuStore};
use super::lane_store::LaneStore;
use super::load_curve::{Load, LoadCurve};
use super::thread_lane::ThreadLane;
use crate::store::arena::Arena;

/// The builder notes a checkpoint each time it has seen this many more switches.
pub(super) const CHECKPOINT_SWITCHES: u64 = 1024;
/// Sums over CPUs are split into at most this many parallel jobs.
const MAX_CPU_JOBS: usize = 8;
const MIN_CPUS_PER_JOB: usize = 8;

/// One lifetime of a thread. A reused tid is another thread.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Thread {
    /// The last tid that the thread had.
    pub tid: Tid,
    /// If an exec changed the thread's tid: the tid before, and the time of the exec.
    pub former_tid: Option<(Tid, Time)>,
    pub name: Option<String>,
    /// An index into [`Timeline::processes`].
    pub process: Option<u32>,
    /// When the thread was created, if the trace shows that.
    pub started: Option<Time>,
    pub exited: Option<Time>,
    /// Whether the recording has every switch in which the thread enters a CPU, leaves one, both or neither.
    pub recorded_switches: RecordedSwitches,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Process {
    pub pid: Pid,
    pub name: Option<String>,
    /// True if `name` was taken from the main thread, because the trace has not named the process.
    pub(super) name_is_borrowed: bool,
    pub origin: Origin,
}

impl Process {
    pub(super) fn new(pid: Pid, name: Option<String>) -> Process {
        Process { pid, name, name_is_borrowed: false, origin: Origin::default() }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Timeline {
    /// The span from the first scheduler event to the last.
    pub span: Span,
    /// `span`, widened to take in marks and other events.
    pub reach: Span,
    pub clock: Clock,
    pub threads: Vec<Thread>,
    pub processes: Vec<Process>,
    /// For each Windows thread with no name, the file that holds its start address. Only the viewer fills this in.
    pub start_modules: FxHashMap<ThreadIndex, String>,
    /// When each thread exited, in time order.
    pub exits: Vec<(Time, ThreadIndex)>,
    /// The marks that traced programs wrote, in time order once the timeline is complete.
    pub recorded_marks: Vec<Mark>,
    /// The number of recorded marks that are also slices. They are left out of `recorded_marks`.
    pub slice_marks: usize,
    pub coverage: Coverage,
    /// The execs in which two threads exchanged tids.
    pub swaps: Vec<TidSwap>,
    /// The number of context switches.
    pub switches: u64,
    pub has_wake_ups: bool,
    pub os: OperatingSystem,
    /// The recorder moves to each CPU in turn to start it, as perf does, and no ring buffer has wrapped.
    pub starts_cpus_in_turn: bool,
    /// This is a cut, and some events of its source could not be read.
    pub source_had_unread_events: bool,
    /// For a cut, the highest frequency of any CPU in its source, in kHz.
    pub source_top_frequency: Option<u64>,
    /// The threads' states were estimated from samples. Their totals are the kernel's, but a short interval stands for
    /// all that happened between two samples, and the switches are not real ones.
    pub has_sampled_states: bool,
    /// Some switches are seen from one side only, as in a recording of some tasks.
    pub has_half_switches: bool,
    /// The latest first switch of any CPU. Before it, part of the machine is unknown.
    pub covered_from: Time,
    pub problems: Problems,
    pub is_cut: bool,
    /// False while the timeline is still being built.
    pub is_complete: bool,
    /// For a cut, the intervals that cross its edges or lie just beyond them. A cut in stored format version 1 has
    /// none.
    pub surroundings: Option<Surroundings>,
    /// The threads that only the surroundings name, with their processes. They have no lanes.
    pub(super) outsiders: Vec<(Thread, Option<Process>)>,
    pub(super) lanes: Vec<LaneStore>,
    pub(super) cpus: Vec<CpuStore>,
    /// For each thread, when it last woke another, or `Time::MIN`.
    pub(super) last_woke: Vec<Time>,
    pub(super) load: LoadCurve,
    /// The time of every [`CHECKPOINT_SWITCHES`]th switch. They divide the trace into parts of equal work.
    pub(crate) checkpoints: Vec<Time>,
    /// Holds the finished, bit-packed blocks of all lanes' intervals. The cache stores it apart from the rest, so that
    /// it can be mapped.
    #[serde(skip)]
    pub arena: Arena,
}

impl Default for Timeline {
    fn default() -> Timeline {
        Timeline {
            span: Span::default(),
            reach: Span::default(),
            clock: Clock::default(),
            threads: Vec::new(),
            processes: Vec::new(),
            exits: Vec::new(),
            recorded_marks: Vec::new(),
            slice_marks: 0,
            coverage: Coverage::default(),
            swaps: Vec::new(),
            switches: 0,
            has_wake_ups: false,
            os: OperatingSystem::default(),
            starts_cpus_in_turn: false,
            source_had_unread_events: false,
            source_top_frequency: None,
            start_modules: FxHashMap::default(),
            has_sampled_states: false,
            has_half_switches: false,
            covered_from: Time::MIN,
            problems: Problems::default(),
            is_cut: false,
            is_complete: false,
            surroundings: None,
            outsiders: Vec::new(),
            lanes: Vec::new(),
            cpus: Vec::new(),
            last_woke: Vec::new(),
            load: LoadCurve::new(Time::MIN),
            checkpoints: Vec::new(),
            arena: Arena::default(),
        }
    }
}

impl Timeline {
    /// The threads that have lanes.
    pub fn thread_indices(&self) -> impl Iterator<Item = ThreadIndex> + use<> {
        (0..self.threads.len() as u32).map(ThreadIndex)
    }

    pub fn thread(&self, thread: ThreadIndex) -> &Thread {
        match Outsider::number(thread) {
            Some(number) => {
                let (outsider, _process) = &self.outsiders[number];
                outsider
            }
            None => &self.threads[thread.at()],
        }
    }

    pub fn is_windows(&self) -> bool {
        self.os == OperatingSystem::Windows
    }

    /// Whether this is a cut that lacks some of what the `delays` and `why` commands look at outside its range.
    pub fn has_partial_histories(&self) -> bool {
        self.surroundings.as_ref().map_or(self.is_cut, |surroundings| surroundings.is_partial)
    }

    /// Whether the trace shows any thread's states. A command that runs unbroken from its launch to its exit has
    /// states, though it has no switch that counts.
    pub fn shows_scheduling(&self) -> bool {
        self.switches > 0 || self.has_half_switches
    }

    /// False for a thread that a cut names, but that does not live in the cut's range.
    pub fn has_lane(&self, thread: ThreadIndex) -> bool {
        Outsider::number(thread).is_none()
    }

    /// Whether the trace has wake-ups, and none of this thread's are known to be missing.
    pub fn shows_wake_ups_of(&self, thread: ThreadIndex) -> bool {
        self.has_wake_ups && !self.coverage.lacking_wake_ups.contains(&self.thread(thread).tid)
    }

    /// Whether the recording follows a thread everywhere, so that a total of 0 means none and not merely none seen.
    pub fn follows(&self, thread: ThreadIndex) -> bool {
        let coverage = &self.coverage;
        !coverage.lacks_switches
            && self.thread(thread).recorded_switches == RecordedSwitches::Both
            && !coverage.omits_cpus()
    }

    pub fn process_of(&self, thread: ThreadIndex) -> Option<&Process> {
        match Outsider::number(thread) {
            Some(number) => {
                let (_outsider, process) = &self.outsiders[number];
                process.as_ref()
            }
            None => Some(&self.processes[self.thread(thread).process? as usize]),
        }
    }

    /// Whether the thread's tid is its process's pid. Windows never gives a thread and a process the same id.
    pub fn is_main_thread(&self, thread: ThreadIndex) -> bool {
        !self.is_windows()
            && self.process_of(thread).is_some_and(|process| process.pid.0 == self.thread(thread).tid.0)
    }

    /// The threads that have had `tid`, in the order in which they appeared.
    pub fn lifetimes(&self, tid: Tid) -> impl Iterator<Item = ThreadIndex> {
        self.thread_indices().filter(move |&index| {
            let thread = self.thread(index);
            thread.tid == tid || thread.former_tid.is_some_and(|(former, _)| former == tid)
        })
    }

    pub fn recorded_mark_count(&self) -> usize {
        self.recorded_marks.len() + self.slice_marks
    }

    /// The last thread with `tid` that had begun by `time`, or else the first thread with `tid`.
    pub fn lifetime_at(&self, tid: Tid, time: Time) -> Option<ThreadIndex> {
        self.lifetimes(tid)
            .filter(|&thread| self.lane(thread).life().from <= time)
            .last()
            .or_else(|| self.lifetimes(tid).next())
    }

    /// Panics unless [`Self::has_lane`] holds.
    pub fn lane(&self, thread: ThreadIndex) -> ThreadLane<'_> {
        ThreadLane { store: &self.lanes[thread.at()], arena: &self.arena }
    }

    /// When the first CPU's recording begins. Threads can start well before that.
    pub fn first_recorded(&self) -> Time {
        let first_known = |lane: CpuLane| {
            lane.cpu_slices_from(self.span.from).find(|cpu_slice| cpu_slice.state != Occupant::Unknown)
        };
        let starts = self.cpus().filter_map(first_known).map(|cpu_slice| cpu_slice.span.from);
        starts.min().unwrap_or(self.span.from)
    }

    /// Whether any of a thread's life lies in `span`.
    pub fn lives_in(&self, thread: ThreadIndex, span: Span) -> bool {
        self.lanes[thread.at()].life.touches(span)
    }

    /// The number of CPUs, or 0 if the trace does not say on which CPUs threads ran.
    pub fn cpu_count(&self) -> u32 {
        self.cpus.len() as u32
    }

    pub fn cpu(&self, cpu: u32) -> CpuLane<'_> {
        CpuLane { store: &self.cpus[cpu as usize], arena: &self.arena }
    }

    pub fn cpus(&self) -> impl Iterator<Item = CpuLane<'_>> {
        (0..self.cpu_count()).map(|cpu| self.cpu(cpu))
    }

    /// Returns `len` wrapping sums, to which `add` adds each CPU's part. With many CPUs, it runs on several cores.
    pub(super) fn sum_over_cpus(&self, len: usize, add: impl Fn(CpuLane, &mut [u64]) + Sync) -> Vec<u64> {
        let lanes: Vec<CpuLane> = self.cpus().collect();
        let cpus_per_job = lanes.len().div_ceil(MAX_CPU_JOBS).max(MIN_CPUS_PER_JOB);
        let jobs: Vec<&[CpuLane]> = lanes.chunks(cpus_per_job).collect();
        let sum_job = |lanes: &&[CpuLane], (): &mut ()| {
            let mut sums = vec![0; len];
            for &lane in *lanes {
                add(lane, &mut sums);
            }
            sums
        };
        let join = |mut sums: Vec<u64>, more: Vec<u64>| {
            for (sum, more) in sums.iter_mut().zip(more) {
                *sum = sum.wrapping_add(more);
            }
            sums
        };
        parallel::in_order(&jobs, sum_job, |results| results.fold(vec![0; len], join))
    }

    /// The busy and the unknown time of all CPUs together, between each two of the ascending `edges`.
    pub fn busy_and_unknown(&self, edges: &[Time]) -> Vec<[u64; 2]> {
        let sums = self
            .sum_over_cpus(2 * edges.len(), |lane, sums| lane.add_sums_until(edges, sums.as_chunks_mut().0));
        let between = |pair: &[[u64; 2]]| [0, 1].map(|kind| pair[1][kind].wrapping_sub(pair[0][kind]));
        sums.as_chunks().0.windows(2).map(between).collect()
    }

    pub fn exits_in(&self, span: Span) -> &[(Time, ThreadIndex)] {
        let first = self.exits.partition_point(|&(time, _)| time < span.from);
        &self.exits[first..self.exits.partition_point(|&(time, _)| time <= span.to)]
    }

    /// When `thread` last woke another, or `Time::MIN` if it never did.
    pub fn last_woke(&self, thread: ThreadIndex) -> Time {
        self.last_woke[thread.at()]
    }

    /// The mean numbers of running and ready threads in each of `columns` equal parts of `whole`, which must contain
    /// the timeline's span.
    pub fn load(&self, whole: Span, columns: usize) -> Vec<Load> {
        self.load.columns(self.span.to, whole, columns)
    }
}
