//! Turns events into lanes. A stretch is written only once the event that ends it has confirmed it.

mod cut;
mod identity;
mod switches;

use std::collections::VecDeque;

use rustc_hash::{FxHashMap, FxHashSet};

use super::cpu_lane::CpuStore;
use super::lane_store::LaneStore;
use super::load_curve::LoadCurve;
use super::model::Timeline;
use crate::event::{
    ContextSwitch, CutPlan, Event, Kinds, Loss, Occupant, Pid, ProblemKind, Span, State, ThreadIndex, Tid,
    Time, WaitReason, Wake,
};
use crate::tid_table::TidTable;

/// What a trace says of itself before its first event.
#[derive(Default)]
pub struct Setup<'a> {
    pub cpus: u32,
    pub zero: Option<Time>,
    pub wall_offset: Option<i64>,
    /// In a filtered trace, the threads whose every switch was recorded.
    pub watched: Option<&'a FxHashSet<Tid>>,
    pub cut: Option<&'a CutPlan>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    Unknown,
    Waiting(WaitReason),
    Preempted,
    Running { cpu: Option<u32>, priority: Option<i16> },
    Dead,
}

#[derive(Clone, Copy)]
struct PendingWake {
    wake: Wake,
    /// It came while the thread was on its CPU, so a later one replaces it.
    is_early: bool,
    /// A loss overlapped the wait that it ended.
    wait_is_lost: bool,
}

/// The part of a thread's life that is not in its lane yet.
struct LiveThread {
    tid: Tid,
    phase: Phase,
    since: Time,
    wake: Option<PendingWake>,
    last_cpu: Option<u32>,
    has_switched: bool,
    unwatched: bool,
}

#[derive(Clone, Copy)]
struct LiveCpu {
    occupant: Occupant,
    since: Time,
    loss_until: Time,
    has_switched: bool,
    /// Switches that did not follow from the one before, with no loss to explain it.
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
    /// The latest end of any loss so far. Losses arrive when they start, so a stretch overlaps one
    /// exactly if it began before this.
    loss_until: Time,
    /// Switches at `now` that must wait for another CPU's switch with the same time stamp.
    deferred: Vec<ContextSwitch>,
    /// In a cut: each tid's lifetimes that have not begun yet.
    planned: FxHashMap<Tid, VecDeque<ThreadIndex>>,
}

impl<'a> Builder<'a> {
    /// Every later call must be given the same timeline. It is passed in so that others can read it in between.
    pub fn new(setup: Setup<'a>, timeline: &mut Timeline) -> Builder<'a> {
        timeline.clock.wall_offset = setup.wall_offset;
        timeline.is_filtered = setup.watched.is_some();
        let mut builder = Builder {
            setup,
            has_begun: false,
            now: Time::MIN,
            other_events: None,
            live: Vec::new(),
            cpus: Vec::new(),
            by_tid: TidTable::default(),
            by_pid: FxHashMap::default(),
            loss_until: Time::MIN,
            deferred: Vec::new(),
            planned: FxHashMap::default(),
        };
        if let Some(plan) = builder.setup.cut {
            builder.begin_cut(timeline, plan);
        }
        builder
    }

    pub fn apply(&mut self, timeline: &mut Timeline, events: &[Event]) {
        for event in events {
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
        self.now = self.now.max(time);
    }

    #[inline(never)]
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
            Event::Loss(loss) => self.loss(timeline, loss),
            Event::Mark(mark) if mark.id.is_none() => timeline.recorded_marks.push((**mark).clone()),
            _ => {}
        }
    }

    #[cold]
    fn begin(&mut self, timeline: &mut Timeline, start: Time) {
        (self.has_begun, self.now) = (true, start);
        timeline.span = Span::new(start, start);
        timeline.covered_from = start;
        timeline.clock.zero = self.setup.zero.unwrap_or(start);
        timeline.load = LoadCurve::new(start);
        timeline.lanes.fill_with(|| LaneStore::new(start));
        self.live.iter_mut().for_each(|live| live.since = start);
        self.add_cpus(timeline, self.setup.cpus);
    }

    fn add_cpus(&mut self, timeline: &mut Timeline, count: u32) {
        let since = timeline.span.from;
        while self.cpus.len() < count as usize {
            let cpu = self.cpus.len() as u32;
            let its_losses = timeline.losses.iter().filter(|loss| loss.cpu.is_none_or(|lossy| lossy == cpu));
            let loss_until = its_losses.map(|loss| loss.span.to).max().unwrap_or_default();
            self.cpus.push(LiveCpu {
                occupant: Occupant::Unknown,
                since,
                loss_until,
                has_switched: false,
                missing: 0,
            });
            timeline.cpus.push(CpuStore::new(since));
        }
    }

    fn loss(&mut self, timeline: &mut Timeline, loss: &Loss) {
        timeline.losses.push(*loss);
        self.loss_until = self.loss_until.max(loss.span.to);
        for (_, cpu) in
            (0..).zip(&mut self.cpus).filter(|&(cpu, _)| loss.cpu.is_none_or(|lossy| lossy == cpu))
        {
            cpu.loss_until = cpu.loss_until.max(loss.span.to);
        }
    }

    /// Extends a thread's lane with the stretch that follows it.
    #[inline(always)]
    fn push(&mut self, timeline: &mut Timeline, thread: ThreadIndex, state: State, span: Span) {
        match self.setup.cut {
            _ if self.live[thread.at()].unwatched => self.push_unknown(timeline, thread, span),
            Some(plan) => cut::push_between_ends(timeline, plan, thread, state, span),
            None => append(timeline, thread, state, span.to),
        }
    }

    #[cold]
    #[inline(never)]
    fn push_unknown(&self, timeline: &mut Timeline, thread: ThreadIndex, span: Span) {
        match self.setup.cut {
            Some(plan) => cut::push_between_ends(timeline, plan, thread, State::Unknown, span),
            None => append(timeline, thread, State::Unknown, span.to),
        }
    }

    #[inline(always)]
    fn push_slice(&mut self, timeline: &mut Timeline, cpu: usize, occupant: Occupant, mut until: Time) {
        let is_doubtful = match occupant {
            Occupant::Thread(thread) => self.live[thread.at()].unwatched,
            _ => timeline.is_filtered,
        };
        if let Some(tail) = self.setup.cut.and_then(|plan| plan.cpus.get(cpu)?.tail.first()) {
            until = until.min(tail.span.from);
        }
        timeline.cpus[cpu].push(
            &mut timeline.arena,
            if is_doubtful { Occupant::Unknown } else { occupant },
            until,
        );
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
        for cpu in 0..self.cpus.len() {
            self.end_last_slice(timeline, cpu);
        }
        for thread in timeline.thread_indices() {
            self.end_lane(timeline, thread);
        }
        if let Some(plan) = self.setup.cut {
            cut::append_tails(timeline, plan);
        }
        timeline.exits.sort();
        timeline.recorded_marks.sort();
        let missing = self.cpus.iter().map(|cpu| cpu.missing).sum();
        if missing > 0 {
            timeline.problems.add(ProblemKind::MissingSwitches, missing, || {
                "switches do not follow from the ones before them, so the recording was filtered or dropped some; what lies between is unknown, so record all CPUs and processes".to_owned()
            });
        }
        timeline.is_complete = true;
    }
}

#[inline(always)]
fn append(timeline: &mut Timeline, thread: ThreadIndex, state: State, until: Time) {
    let lane = &mut timeline.lanes[thread.at()];
    let span = lane.push(&mut timeline.arena, state, until);
    if let State::Running { .. } | State::Ready { .. } = state {
        timeline.load.add(span, !state.is_running());
    }
}
