//! Turns events into lanes. An interval is written only once the event that ends it has confirmed it.

mod coverage;
mod cut;
mod identity;
mod looking_ahead;
mod switches;
mod tails;
mod writing;

use std::collections::VecDeque;

use runlane_trace::base::prefetch;
use runlane_trace::base::tid_table::TidTable;
use runlane_trace::event::{
    ContextSwitch, Coverage, CutPlan, Event, Gap, Kinds, Occupant, Pid, Span, ThreadIndex, Tid, Time,
    WaitReason, Wake, Watch,
};
use rustc_hash::FxHashMap;

use super::cpu_lane::CpuStore;
use super::lane_store::LaneStore;
use super::load_curve::LoadCurve;
use super::model::Timeline;
use coverage::Horizon;

/// What a trace says of itself before its first event.
#[derive(Default)]
pub struct Setup<'a> {
    pub cpus: u32,
    pub zero: Option<Time>,
    pub wall_offset: Option<i64>,
    /// Losses and suspensions are added to it as their events arrive.
    pub coverage: Coverage,
    pub has_wake_ups: bool,
    /// Its wake-ups are `sched_waking`, of which each sleep has one.
    pub has_waking: bool,
    /// False for a cut by the first release, whose wake-ups may name the wrong CPU.
    pub knows_queues: bool,
    pub cut: Option<&'a CutPlan>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    Unknown,
    Waiting(WaitReason),
    Preempted { cpu: Option<u32> },
    Running { cpu: Option<u32>, priority: Option<i16> },
    Dead,
}

#[derive(Clone, Copy)]
struct PendingWake {
    wake: Wake,
    /// It came while the thread was on its CPU, so a later one replaces it.
    is_early: bool,
    /// A gap overlapped the wait that it ended.
    wait_is_hidden: bool,
    target: Option<u16>,
}

/// The part of a thread's life that is not in its lane yet.
struct LiveThread {
    tid: Tid,
    phase: Phase,
    since: Time,
    wake: Option<PendingWake>,
    last_cpu: Option<u32>,
    has_switched: bool,
    watch: Watch,
    /// A gap overlapped its last run, and may hold an early wake-up.
    may_be_woken: bool,
}

#[derive(Clone, Copy)]
struct LiveCpu {
    occupant: Occupant,
    since: Time,
    has_switched: bool,
    /// Switches that did not follow from the one before, with no gap to explain it.
    missing: u64,
}

pub struct Builder<'a> {
    setup: Setup<'a>,
    has_begun: bool,
    now: Time,
    /// Of events that are not the scheduler's, for a trace that has nothing else.
    other_events: Option<Span>,
    live: Vec<LiveThread>,
    cpus: Vec<LiveCpu>,
    by_tid: TidTable,
    by_pid: FxHashMap<Pid, u32>,
    /// On any CPU, on each, and on those not yet among them.
    gaps: Horizon,
    gaps_by_cpu: Vec<Horizon>,
    gaps_on_all_cpus: Horizon,
    /// How many of the setup's gaps have begun, and when the next does.
    opened_gaps: usize,
    next_gap: Time,
    /// An interval that starts before this is not simply appended: it may hold a suspension, or be part of a cut.
    plain_from: Time,
    idle_watch: Watch,
    /// The end of time, unless this is a cut.
    cut_start: Time,
    /// Signs that the coverage is not all that the setup says.
    has_late_cpu: bool,
    has_deserter: bool,
    has_missing_run: bool,
    /// Switches at `now` that must wait for another CPU's switch with the same time stamp.
    deferred: Vec<ContextSwitch>,
    /// In a cut: each tid's lifetimes that have not begun yet.
    planned: FxHashMap<Tid, VecDeque<ThreadIndex>>,
}

impl<'a> Builder<'a> {
    /// Every later call must be given the same timeline. It is passed in so that others can read it in between.
    pub fn new(setup: Setup<'a>, timeline: &mut Timeline) -> Builder<'a> {
        timeline.clock.wall_offset = setup.wall_offset;
        timeline.coverage = setup.coverage.clone();
        timeline.has_wake_ups = setup.has_wake_ups;
        let last_suspension = setup.coverage.suspensions.last().map_or(Time::MIN, |suspension| suspension.to);
        let mut builder = Builder {
            plain_from: if setup.cut.is_some() { Time::MAX } else { last_suspension },
            cut_start: setup.cut.map_or(Time::MAX, |plan| plan.span.from),
            idle_watch: setup.coverage.idle_watch(),
            setup,
            has_begun: false,
            now: Time::MIN,
            other_events: None,
            live: Vec::new(),
            cpus: Vec::new(),
            by_tid: TidTable::default(),
            by_pid: FxHashMap::default(),
            gaps: Horizon::CLEAR,
            gaps_by_cpu: Vec::new(),
            gaps_on_all_cpus: Horizon::CLEAR,
            opened_gaps: 0,
            next_gap: Time::MIN,
            has_late_cpu: false,
            has_deserter: false,
            has_missing_run: false,
            deferred: Vec::new(),
            planned: FxHashMap::default(),
        };
        if let Some(plan) = builder.setup.cut {
            builder.begin_cut(timeline, plan);
        }
        builder
    }

    pub fn apply(&mut self, timeline: &mut Timeline, events: &[Event]) {
        let looks_ahead = self.live.len() > prefetch::THREADS_IN_CACHE;
        for (number, event) in events.iter().enumerate() {
            // Another core wrote these.
            prefetch::after(event, size_of::<Event>());
            if looks_ahead {
                self.look_ahead(timeline, &events[number..]);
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

    /// To the time of a scheduler event.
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

    #[inline(never)]
    #[deny(clippy::wildcard_enum_match_arm)]
    fn apply_rare(&mut self, timeline: &mut Timeline, event: &Event) {
        if event.kind().any_of(Kinds::SCHEDULER) {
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
            Event::Mark(mark) if mark.is_also_a_slice() => timeline.slice_marks += 1,
            Event::Mark(mark) if mark.id.is_none() => {
                timeline.recorded_marks.push((**mark).clone().without_secrets())
            }
            // A cut's plan has its threads and processes, and the user's marks are no part of the timeline.
            Event::ThreadInfo(_) | Event::Process(_) | Event::Mark(_) => {}
            // `apply` has taken these.
            Event::Switch(_) | Event::WakeUp(_) => {}
            // It only moves the time on. Its thread is described next.
            Event::Sighting(_) => {}
            // A load does not ask for these.
            Event::CompactSwitch(_) | Event::Module(_) | Event::StartAddress(_) | Event::Activity(_) => {}
        }
    }

    #[cold]
    fn begin(&mut self, timeline: &mut Timeline, start: Time) {
        self.has_begun = true;
        self.now = start;
        timeline.span = Span::new(start, start);
        timeline.covered_from = start;
        timeline.clock.zero = self.setup.zero.unwrap_or(start);
        timeline.load = LoadCurve::new(start);
        timeline.lanes.fill_with(|| LaneStore::new(start));
        self.live.iter_mut().for_each(|live| live.since = start);
        let omitted = self.setup.coverage.omitted_cpus().map(|cpu| cpu + 1).max();
        self.add_cpus(timeline, self.setup.cpus.max(omitted.unwrap_or(0)));
    }

    fn add_cpus(&mut self, timeline: &mut Timeline, count: u32) {
        let since = timeline.span.from;
        while self.cpus.len() < count as usize {
            self.cpus.push(LiveCpu { occupant: Occupant::Unknown, since, has_switched: false, missing: 0 });
            timeline.cpus.push(CpuStore::new(since));
        }
    }

    fn suspension(&mut self, timeline: &mut Timeline, span: Span) {
        let suspensions = &mut timeline.coverage.suspensions;
        let place = suspensions.partition_point(|earlier| earlier.to <= span.from);
        if suspensions.get(place).is_none_or(|later| span.to <= later.from) {
            suspensions.insert(place, span);
            self.plain_from = self.plain_from.max(span.to);
        }
    }

    /// Ends every lane at the last event.
    pub fn finish(mut self, timeline: &mut Timeline) {
        self.apply_deferred(timeline);
        if !self.has_begun {
            let span = self.other_events.unwrap_or(Span::new(self.setup.zero.unwrap_or_default(), Time::MIN));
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
