//! Turns events into lanes. An interval is written only once the event that ends it has confirmed it, so nothing in a
//! lane is ever revised.
//!
//! - `switches`: the scheduler's state machine.
//! - `identity`: which thread a tid stands for, and which process a pid.
//! - `coverage`: the gaps in the recording, which make intervals unknown.
//! - `writing`: appends confirmed intervals to lanes. `tails` writes each lane's last interval.
//! - `cut`: loads a range that was cut from another trace.
//! - `looking_ahead`: prefetches for coming events.
//!
//! A *lane* is the intervals of one thread or CPU. The *coverage* says which CPUs, threads and times were recorded, and
//! a *gap* is a span in which a CPU's events are missing. A *suspension* is a span in which the machine slept. A *cut*
//! is a range of a trace that was saved as a file of its own. Its *plan* stores what its events alone cannot give: its
//! threads, and both ends of every lane.

mod coverage;
mod cut;
mod identity;
mod looking_ahead;
mod switches;
mod tails;
mod writing;

use std::collections::{BTreeSet, VecDeque};

use runlane_trace::base::prefetch;
use runlane_trace::base::tid_table::TidTable;
use runlane_trace::event::{
    ContextSwitch, Coverage, CutPlan, Event, Gap, Kinds, Occupant, Pid, RecordedSwitches, Span, ThreadIndex,
    Tid, Time, WaitReason, Wake,
};
use rustc_hash::FxHashMap;

use super::cpu_lane::CpuStore;
use super::lane_store::LaneStore;
use super::load_curve::LoadCurve;
use super::model::Timeline;
use coverage::GapHorizon;

/// What the builder must know about a trace before its first event.
#[derive(Default)]
pub struct Setup<'a> {
    /// The number of CPUs that the file states. Events can add more.
    pub cpus: u32,
    /// The time that users count from, if the file gives one. Otherwise it is that of the first event.
    pub zero: Option<Time>,
    /// Unix time minus trace time, in nanoseconds.
    pub wall_offset: Option<i64>,
    /// The coverage as far as it is known ahead. Losses and suspensions are added as their events arrive.
    pub coverage: Coverage,
    pub has_wake_ups: bool,
    /// The wake-ups are `sched_waking` events, of which each sleep has exactly one.
    pub has_waking: bool,
    /// A wake-up's target CPU can be trusted. False for a cut in stored format version 1.
    pub trusts_target_cpus: bool,
    /// The plan, if the trace is a cut.
    pub cut: Option<&'a CutPlan>,
}

/// The state that a thread's last switch left it in. A waiting thread with a [`PendingWake`] is in fact ready.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum ThreadPhase {
    Unknown,
    Waiting(WaitReason),
    Preempted { cpu: Option<u32> },
    Running { cpu: Option<u32>, priority: Option<i16> },
    Dead,
}

/// A wake-up whose thread has not yet been seen to enter a CPU.
#[derive(Clone, Copy)]
struct PendingWake {
    wake: Wake,
    /// The wake-up came while the thread was still on its CPU, so a later one replaces it.
    is_early: bool,
    /// A gap overlapped the wait that this wake-up ended.
    wait_is_hidden: bool,
    /// The CPU on whose run queue the thread was put, if the event says.
    target: Option<u16>,
}

/// The part of a thread's life that is not in its lane yet.
struct LiveThread {
    /// The tid that the thread has now.
    tid: Tid,
    phase: ThreadPhase,
    /// When `phase` began.
    since: Time,
    wake: Option<PendingWake>,
    /// The CPU of the last run that was written, which tells whether the next is a migration.
    last_cpu: Option<u32>,
    has_switched: bool,
    /// Whether the recording has every switch in which the thread enters a CPU, leaves one, both or neither.
    recorded_switches: RecordedSwitches,
    /// A gap overlapped the thread's last run, and may hide a wake-up that came during it.
    may_have_hidden_wake: bool,
}

/// The part of a CPU's time that is not in its lane yet.
#[derive(Clone, Copy)]
struct LiveCpu {
    occupant: Occupant,
    /// The time of the CPU's last switch, or else the start of the trace.
    since: Time,
    has_switched: bool,
    /// How many switches did not follow from the one before, with no gap to explain it.
    missing_switches: u64,
}

/// Builds a timeline from events in time order: call [`Self::apply`] for each batch, and then [`Self::finish`].
pub struct Builder<'a> {
    setup: Setup<'a>,
    /// The timeline's start is known, from the first scheduler event or from a cut's plan.
    has_begun: bool,
    /// The time of the latest scheduler event.
    now: Time,
    /// The span of the events that are not the scheduler's. It becomes the timeline's span if the trace has no
    /// scheduler events.
    other_events: Option<Span>,
    /// Until the first scheduler event: the threads that wrote slices as markers, and the span of those slices.
    slice_writers: BTreeSet<Tid>,
    slices_span: Option<Span>,
    /// Indexed by thread.
    live: Vec<LiveThread>,
    cpus: Vec<LiveCpu>,
    /// The index of the thread that has each tid now.
    by_tid: TidTable,
    /// The index of the process that has each pid now.
    by_pid: FxHashMap<Pid, u32>,
    /// The gaps so far on any CPU.
    gaps: GapHorizon,
    /// The gaps so far on each CPU. The list reaches only to the last CPU that has a gap of its own.
    gaps_by_cpu: Vec<GapHorizon>,
    /// The gaps so far that apply to every CPU, which are all that a CPU beyond `gaps_by_cpu` has.
    gaps_on_all_cpus: GapHorizon,
    /// How many of the setup's gaps have begun.
    opened_gaps: usize,
    /// When the next of the setup's gaps begins.
    next_gap: Time,
    /// An interval that starts before this time cannot simply be appended: it may hold a suspension, or be part of a
    /// cut.
    fast_path_from: Time,
    /// Whether the recording has every switch in which the idle thread enters a CPU, leaves one, both or neither.
    idle_recorded_switches: RecordedSwitches,
    /// The start of the cut, or `Time::MAX` if the trace is no cut.
    cut_start: Time,
    /// A CPU's recording began late, though the coverage has no gap for that.
    has_late_cpu: bool,
    /// A thread that was thought to be on a CPU proved not to be, so a switch of that CPU is missing.
    has_lost_occupant: bool,
    /// A thread was woken twice with no run in between, and no gap explains that.
    has_missing_run: bool,
    /// Switches at `now` that must wait for another CPU's switch with the same time stamp.
    deferred: Vec<ContextSwitch>,
    /// In a cut: each tid's lifetimes that have not begun yet.
    planned: FxHashMap<Tid, VecDeque<ThreadIndex>>,
}

impl<'a> Builder<'a> {
    /// Every later call must be given the same timeline. The builder does not own it, so that others can read it
    /// between calls.
    pub fn new(setup: Setup<'a>, timeline: &mut Timeline) -> Builder<'a> {
        timeline.clock.wall_offset = setup.wall_offset;
        timeline.coverage = setup.coverage.clone();
        timeline.has_wake_ups = setup.has_wake_ups;
        let last_suspension = setup.coverage.suspensions.last().map_or(Time::MIN, |suspension| suspension.to);
        let mut builder = Builder {
            fast_path_from: if setup.cut.is_some() { Time::MAX } else { last_suspension },
            cut_start: setup.cut.map_or(Time::MAX, |plan| plan.span.from),
            idle_recorded_switches: setup.coverage.idle_recorded_switches(),
            setup,
            has_begun: false,
            now: Time::MIN,
            other_events: None,
            slice_writers: BTreeSet::new(),
            slices_span: None,
            live: Vec::new(),
            cpus: Vec::new(),
            by_tid: TidTable::default(),
            by_pid: FxHashMap::default(),
            gaps: GapHorizon::CLEAR,
            gaps_by_cpu: Vec::new(),
            gaps_on_all_cpus: GapHorizon::CLEAR,
            opened_gaps: 0,
            next_gap: Time::MIN,
            has_late_cpu: false,
            has_lost_occupant: false,
            has_missing_run: false,
            deferred: Vec::new(),
            planned: FxHashMap::default(),
        };
        if let Some(plan) = builder.setup.cut {
            builder.begin_cut(timeline, plan);
        }
        builder
    }

    /// Applies the next events, which must be in time order.
    pub fn apply(&mut self, timeline: &mut Timeline, events: &[Event]) {
        let should_prefetch = self.live.len() > prefetch::THREADS_IN_CACHE;
        for (index, event) in events.iter().enumerate() {
            // Another core wrote the events, so they are not in this core's cache.
            prefetch::after(event, size_of::<Event>());
            if should_prefetch {
                self.prefetch_for(timeline, &events[index..]);
            }
            match event {
                Event::Switch(switch) => {
                    self.advance(timeline, switch.time);
                    self.switch(timeline, switch);
                }
                Event::WakeUp(wake_up) => {
                    self.advance(timeline, wake_up.time);
                    self.wake_up(timeline, wake_up);
                }
                _ => self.apply_rare(timeline, event),
            }
        }
        timeline.span.to = timeline.span.to.max(self.now);
    }

    /// Moves `now` to the time of a scheduler event, after applying the deferred switches and opening the gaps that are
    /// due.
    #[inline(always)]
    fn advance(&mut self, timeline: &mut Timeline, time: Time) {
        if !self.has_begun {
            self.begin(timeline, time);
        }
        if !self.deferred.is_empty() && time > self.now {
            self.apply_deferred(timeline);
        }
        if time >= self.next_gap {
            self.open_gaps(time);
        }
        self.now = self.now.max(time);
    }

    /// Applies any event but a switch or a wake-up. It is kept out of the hot loop.
    #[inline(never)]
    #[deny(clippy::wildcard_enum_match_arm)]
    fn apply_rare(&mut self, timeline: &mut Timeline, event: &Event) {
        if event.kind().intersects(Kinds::SCHEDULER) {
            self.advance(timeline, event.time());
        } else if event.time() > self.now {
            self.apply_deferred(timeline);
        }
        if event.dates_the_recording() {
            Span::extend(&mut self.other_events, event.time());
        }
        match event {
            Event::ThreadStart(start) => self.thread_start(timeline, start),
            Event::ThreadExit(exit) => self.thread_exit(timeline, exit),
            Event::ThreadInfo(info) if self.setup.cut.is_none() => self.thread_info(timeline, info),
            Event::Process(process) if self.setup.cut.is_none() => self.process(timeline, process),
            Event::TidSwap(swap) => self.swap(timeline, swap),
            Event::Loss(loss) => {
                timeline.coverage.gaps.push(Gap::from(*loss));
                self.open_gap(Gap::from(*loss));
            }
            Event::Suspension(span) => self.suspension(timeline, *span),
            Event::Mark(mark) if mark.is_also_a_slice() => {
                timeline.slice_marks += 1;
                if !self.has_begun && self.setup.cut.is_none() {
                    let own = Span::new(mark.time, mark.end.unwrap_or(mark.time));
                    self.slices_span = Some(self.slices_span.map_or(own, |span| span.joined(own)));
                    self.slice_writers.extend(mark.thread.filter(|&tid| tid != Tid::IDLE));
                }
            }
            Event::Mark(mark) if mark.is_recorded() => {
                timeline.recorded_marks.push((**mark).clone().without_secrets())
            }
            // A cut's plan has its threads and processes, and the user's marks are no part of the timeline.
            Event::ThreadInfo(_) | Event::Process(_) | Event::Mark(_) => {}
            // `apply` handles these two itself.
            Event::Switch(_) | Event::WakeUp(_) => {}
            // A sighting says only that a thread was seen, so it just advances `now`. A `ThreadInfo` for the thread
            // follows.
            Event::Sighting(_) => {}
            // The pass that builds a timeline does not ask the reader for these kinds.
            Event::CompactSwitch(_) | Event::Module(_) | Event::StartAddress(_) | Event::Activity(_) => {}
        }
    }

    /// Starts the timeline at `start`. Threads that were listed before the first scheduler event start then too.
    #[cold]
    fn begin(&mut self, timeline: &mut Timeline, start: Time) {
        self.has_begun = true;
        self.now = start;
        timeline.span = Span::new(start, start);
        timeline.covered_from = start;
        timeline.clock.zero = self.setup.zero.unwrap_or(start);
        timeline.load = LoadCurve::new(start);
        timeline.lanes.fill_with(|| LaneStore::new(start));
        for live in &mut self.live {
            live.since = start;
        }
        let count_with_omitted = self.setup.coverage.omitted_cpus().map(|cpu| cpu + 1).max();
        self.add_cpus(timeline, self.setup.cpus.max(count_with_omitted.unwrap_or(0)));
    }

    /// Adds CPUs until there are `count`.
    fn add_cpus(&mut self, timeline: &mut Timeline, count: u32) {
        let since = timeline.span.from;
        while self.cpus.len() < count as usize {
            self.cpus.push(LiveCpu {
                occupant: Occupant::Unknown,
                since,
                has_switched: false,
                missing_switches: 0,
            });
            timeline.cpus.push(CpuStore::new(since));
        }
    }

    /// Records that the machine was asleep in `span`, unless that overlaps a suspension that is known already.
    fn suspension(&mut self, timeline: &mut Timeline, span: Span) {
        let suspensions = &mut timeline.coverage.suspensions;
        let index = suspensions.partition_point(|earlier| earlier.to <= span.from);
        if suspensions.get(index).is_none_or(|later| span.to <= later.from) {
            suspensions.insert(index, span);
            self.fast_path_from = self.fast_path_from.max(span.to);
        }
    }

    /// Ends every lane at the last event.
    pub fn finish(mut self, timeline: &mut Timeline) {
        self.apply_deferred(timeline);
        if !self.has_begun {
            let zero = self.setup.zero.unwrap_or_default();
            let span = self.other_events.unwrap_or(Span::new(zero, zero));
            let span = span.joined(self.slices_span.unwrap_or(span));
            // In a trace of markers alone, nothing else tells of these threads.
            for tid in std::mem::take(&mut self.slice_writers) {
                self.latest_thread(timeline, tid);
            }
            self.begin(timeline, span.from);
            self.now = span.to;
        }
        self.now = self.now.max(timeline.span.to);
        timeline.span.to = self.now;
        self.open_gaps(self.now);
        for cpu in 0..self.cpus.len() {
            self.end_last_cpu_slice(timeline, cpu);
        }
        for thread in timeline.thread_indices() {
            self.end_lane(timeline, thread);
        }
        if let Some(plan) = self.setup.cut {
            cut::append_tails(timeline, plan);
        }
        timeline.exits.sort();
        timeline.recorded_marks.sort();
        timeline.coverage.sort_gaps();
        timeline.coverage.lacks_switches |= !timeline.shows_scheduling() && !timeline.is_cut;
        self.report_missing_switches(timeline);
        timeline.is_complete = true;
    }
}
