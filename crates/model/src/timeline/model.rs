//! The timeline itself: threads, processes, lanes, and facts about the whole trace.

use runlane_trace::base::parallel;
use runlane_trace::event::{
    Clock, Coverage, Mark, Occupant, OperatingSystem, Origin, Outsider, Pid, Problems, Span, Surroundings,
    ThreadIndex, Tid, TidSwap, Time, Watch,
};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::cpu_lane::{CpuLane, CpuStore};
use super::lane_store::LaneStore;
use super::load_curve::{Load, LoadCurve};
use super::thread_lane::ThreadLane;
use crate::store::arena::Arena;

/// The builder notes the time after this many switches.
pub(super) const CHECKPOINT_SWITCHES: u64 = 1024;

/// One lifetime. A reused tid is another thread.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Thread {
    /// The last that it had.
    pub tid: Tid,
    /// The tid that it had until an exec, and when that ended.
    pub former_tid: Option<(Tid, Time)>,
    pub name: Option<String>,
    /// An index into [`Timeline::processes`].
    pub process: Option<u32>,
    pub started: Option<Time>,
    pub exited: Option<Time>,
    pub watch: Watch,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Process {
    pub pid: Pid,
    pub name: Option<String>,
    /// The name is its leader's, for want of one of its own.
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
    /// From the first scheduler event to the last.
    pub span: Span,
    /// That, and as far as marks and other events go.
    pub reach: Span,
    pub clock: Clock,
    pub threads: Vec<Thread>,
    pub processes: Vec<Process>,
    /// For Windows threads with no name, the file that they began in. Only the viewer asks for it.
    pub start_modules: FxHashMap<ThreadIndex, String>,
    /// In time order.
    pub exits: Vec<(Time, ThreadIndex)>,
    /// In time order once the timeline is complete. Those that are slices too are only counted.
    pub recorded_marks: Vec<Mark>,
    pub slice_marks: usize,
    pub coverage: Coverage,
    pub swaps: Vec<TidSwap>,
    pub switches: u64,
    pub has_wake_ups: bool,
    pub os: OperatingSystem,
    /// Its recorder moves to each CPU to start it, as perf does, and has overwritten nothing.
    pub starts_cpus_in_turn: bool,
    /// It is a cut of a trace of which some events could not be read.
    pub source_had_unread_events: bool,
    /// For a cut, the highest frequency of any CPU in the trace that it was cut from, in kHz.
    pub source_top_frequency: Option<u64>,
    /// It has switches that are seen from one side only.
    pub has_half_switches: bool,
    /// The latest first switch of any CPU. Before it, part of the machine is unknown.
    pub covered_from: Time,
    pub problems: Problems,
    pub is_cut: bool,
    pub is_complete: bool,
    /// Set for a cut, unless the first release made it.
    pub surroundings: Option<Surroundings>,
    /// The threads that only the surroundings name. They have no lanes.
    pub(super) outsiders: Vec<(Thread, Option<Process>)>,
    pub(super) lanes: Vec<LaneStore>,
    pub(super) cpus: Vec<CpuStore>,
    /// For each thread, when it last woke another.
    pub(super) last_woke: Vec<Time>,
    pub(super) load: LoadCurve,
    pub(crate) checkpoints: Vec<Time>,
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
    pub fn thread_indices(&self) -> impl Iterator<Item = ThreadIndex> + use<> {
        (0..self.threads.len() as u32).map(ThreadIndex)
    }

    pub fn thread(&self, thread: ThreadIndex) -> &Thread {
        Outsider::number(thread)
            .map_or_else(|| &self.threads[thread.at()], |number| &self.outsiders[number].0)
    }

    pub fn is_windows(&self) -> bool {
        self.os == OperatingSystem::Windows
    }

    /// It is a cut that does not carry all that `delays` and `why` look at outside its range.
    pub fn has_partial_histories(&self) -> bool {
        self.surroundings.as_ref().map_or(self.is_cut, |surroundings| surroundings.is_partial)
    }

    /// A command that runs from its launch to its exit has states, though no switch of it counts.
    pub fn shows_scheduling(&self) -> bool {
        self.switches > 0 || self.has_half_switches
    }

    pub fn has_lane(&self, thread: ThreadIndex) -> bool {
        Outsider::number(thread).is_none()
    }

    pub fn shows_wake_ups_of(&self, thread: ThreadIndex) -> bool {
        self.has_wake_ups && !self.coverage.lacking_wake_ups.contains(&self.thread(thread).tid)
    }

    /// Whether its states are known in general, so that a total of 0 means none and not merely none seen.
    pub fn follows(&self, thread: ThreadIndex) -> bool {
        let coverage = &self.coverage;
        !coverage.lacks_switches && self.thread(thread).watch == Watch::Both && !coverage.omits_cpus()
    }

    pub fn process_of(&self, thread: ThreadIndex) -> Option<&Process> {
        match Outsider::number(thread) {
            Some(number) => self.outsiders[number].1.as_ref(),
            None => Some(&self.processes[self.thread(thread).process? as usize]),
        }
    }

    /// The threads that have had this tid, in order.
    pub fn lifetimes(&self, tid: Tid) -> impl Iterator<Item = ThreadIndex> {
        self.thread_indices().filter(move |&index| {
            let thread = self.thread(index);
            thread.tid == tid || thread.former_tid.is_some_and(|(former, _)| former == tid)
        })
    }

    pub fn recorded_mark_count(&self) -> usize {
        self.recorded_marks.len() + self.slice_marks
    }

    /// The last of them to have begun by `time`, or else the first.
    pub fn lifetime_at(&self, tid: Tid, time: Time) -> Option<ThreadIndex> {
        self.lifetimes(tid)
            .filter(|&thread| self.lane(thread).life().from <= time)
            .last()
            .or_else(|| self.lifetimes(tid).next())
    }

    pub fn lane(&self, thread: ThreadIndex) -> ThreadLane<'_> {
        ThreadLane { store: &self.lanes[thread.at()], arena: &self.arena }
    }

    /// When the first CPU's recording begins. Threads can start well before that.
    pub fn first_recorded(&self) -> Time {
        let first_known = |lane: CpuLane| {
            lane.cpu_slices_from(self.span.from).find(|cpu_slice| cpu_slice.state != Occupant::Unknown)
        };
        self.cpus()
            .filter_map(first_known)
            .map(|cpu_slice| cpu_slice.span.from)
            .min()
            .unwrap_or(self.span.from)
    }

    /// Whether any of a thread's life lies in `span`.
    pub fn lives_in(&self, thread: ThreadIndex, span: Span) -> bool {
        self.lanes[thread.at()].life.touches(span)
    }

    /// 0 if the trace does not say on which CPUs threads ran.
    pub fn cpu_count(&self) -> u32 {
        self.cpus.len() as u32
    }

    pub fn cpu(&self, cpu: u32) -> CpuLane<'_> {
        CpuLane { store: &self.cpus[cpu as usize], arena: &self.arena }
    }

    pub fn cpus(&self) -> impl Iterator<Item = CpuLane<'_>> {
        (0..self.cpu_count()).map(|cpu| self.cpu(cpu))
    }

    /// Lets `add` put each CPU's part into `len` sums, which wrap. Many CPUs are shared among the cores.
    pub(super) fn sum_over_cpus(&self, len: usize, add: impl Fn(CpuLane, &mut [u64]) + Sync) -> Vec<u64> {
        let lanes: Vec<CpuLane> = self.cpus().collect();
        let jobs: Vec<&[CpuLane]> = lanes.chunks(lanes.len().div_ceil(8).max(8)).collect();
        let sum_job = |lanes: &&[CpuLane], (): &mut ()| {
            let mut sums = vec![0; len];
            lanes.iter().for_each(|&lane| add(lane, &mut sums));
            sums
        };
        let join = |mut sums: Vec<u64>, more: Vec<u64>| {
            sums.iter_mut().zip(more).for_each(|(sum, more)| *sum = sum.wrapping_add(more));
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

    pub fn last_woke(&self, thread: ThreadIndex) -> Time {
        self.last_woke[thread.at()]
    }

    /// For each of `columns` equal parts of `whole`, which holds the span.
    pub fn load(&self, whole: Span, columns: usize) -> Vec<Load> {
        self.load.columns(self.span.to, whole, columns)
    }
}
