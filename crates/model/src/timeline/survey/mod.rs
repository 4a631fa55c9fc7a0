//! Works out what a recording covers from its events, where the file does not say.
//!
//! It goes only by evidence: a switch that does not follow from the last, or a thread that must have run where the
//! trace does not show it. A CPU that is merely quiet is covered.
//!
//! This file gathers the evidence. `conclude` turns it into gaps, `filter` recognises recordings of only some threads,
//! and `resumes` tells whether wake-ups are missing.
//!
//! A *gap* is a span in which a CPU's events are missing. The *sightings* of a thread or a CPU are what the events have
//! shown of it so far. `clues` are the file's hints on how it was recorded. A *resume* is a thread's run after a sleep.

mod conclude;
mod filter;
mod resumes;

pub use conclude::InferredCoverage;
use runlane_trace::event::{
    ContextSwitch, Coverage, CoverageHints, Event, Gap, GapCause, Kinds, Loss, Sides, Span, ThreadState, Tid,
    Time, WakeUp,
};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use resumes::Resumes;

/// `sched_waking` fires once for each sleep. Two such events this far apart are for two sleeps, and are not one event
/// that was written twice.
pub const DISTINCT_WAKINGS_NANOS: u64 = 1_000_000;
/// If a runnable thread leaves its CPU idle and does not run for this long, it has probably run on an unrecorded CPU.
const SUSPECTED_MOVE_NANOS: u64 = 10_000_000;
/// The most partners (threads that it shares a switch with) kept for a thread. A sample is enough to tell whether a
/// filter let the thread through.
const MAX_PARTNERS: usize = 32;

/// What the events so far say that a thread is doing.
#[derive(Clone, Copy, Default, PartialEq)]
enum SeenState {
    #[default]
    Unseen,
    OnCpu(u32),
    /// A wake-up came while the thread was on this CPU.
    OnCpuAndWoken(u32),
    Asleep,
    /// The thread was woken before it left its CPU, so it may run again with no further wake-up.
    AsleepButWoken,
    /// Ready since a wake-up at `time`, on the run queue of `cpu` if the event says.
    Woken {
        time: Time,
        cpu: Option<u32>,
    },
    /// Left its CPU at `time` while still runnable. `to_idle` says that the CPU went idle.
    Preempted {
        time: Time,
        to_idle: bool,
    },
}

/// What the events show of one tid.
#[derive(Default)]
struct ThreadSightings {
    state: SeenState,
    was_seen_to_start: bool,
    /// How many times the thread left a CPU.
    leaves: u64,
    /// How many times the thread entered a CPU.
    enters: u64,
    /// How many times the thread entered a CPU, and another thread was the next to leave it.
    missed_leaves: u64,
    /// How many times the thread left a CPU that another thread had last entered.
    missed_enters: u64,
    /// How many times a wake-up showed the thread to have run, or to have stopped running, with no switch.
    contradictions: u64,
    /// The thread was first seen leaving a CPU that it had not been seen to enter.
    first_is_missed: bool,
    /// The thread was last seen entering a CPU that it was not seen to leave.
    latest_is_missed: bool,
    /// The thread has run after a sleep with no wake-up in between.
    ran_without_wake_up: bool,
    /// Threads that this one took a CPU from or gave one to.
    partners: SmallVec<[Tid; 4]>,
}

impl ThreadSightings {
    fn switches(&self) -> u64 {
        self.leaves + self.enters
    }

    /// The idle thread is kept even beyond [`MAX_PARTNERS`].
    fn add_partner(&mut self, partner: Option<Tid>) {
        let has_room = self.partners.len() < MAX_PARTNERS || partner == Some(Tid::IDLE);
        if let Some(partner) = partner
            && has_room
            && !self.partners.contains(&partner)
        {
            self.partners.push(partner);
        }
    }
}

/// What the events show of one CPU.
#[derive(Clone, Copy, Default)]
struct CpuSightings {
    occupant: Option<Tid>,
    /// The span from the CPU's first switch to its latest.
    switches: Option<Span>,
    /// The span from the CPU's first switch or wake-up to its latest.
    events: Option<Span>,
    /// The CPU's first switch takes off a thread that the trace would have shown entering.
    started_late: bool,
    /// Since the CPU's latest switch, its occupant has entered another CPU.
    occupant_seen_elsewhere: bool,
    /// Since the CPU's latest switch, a wake-up has shown another thread running on it.
    is_contradicted: bool,
    /// The span from the earliest to the latest wake-up to this CPU's run queue whose run is missing.
    unanswered_wakes: Option<Span>,
    /// The latest end of any loss of events on this CPU.
    loss_until: Time,
    /// The whole machine's counts of runs after a sleep, as of this CPU's first switch.
    resumes_at_first: Resumes,
    /// The same counts as of this CPU's latest switch.
    resumes_at_latest: Resumes,
}

/// Gathers evidence of what was not recorded: call [`Self::observe`] for each event, and then [`Self::conclude`].
pub struct Survey<'a> {
    /// The coverage that the file itself states.
    stated: &'a Coverage,
    clues: &'a CoverageHints,
    has_waking: bool,
    threads: FxHashMap<Tid, ThreadSightings>,
    cpus: Vec<CpuSightings>,
    /// The span of the scheduler's events so far.
    span: Option<Span>,
    switches: u64,
    /// A gap for each pair of one CPU's switches that do not follow from each other.
    holes: Vec<Gap>,
    /// How many runs must have happened that are on no CPU of the trace.
    missing_runs: u64,
    /// How many times a runnable thread left its CPU idle for long. It moved, unless a CPU quota held it back.
    suspected_moves: u64,
    resumes: Resumes,
    has_wake_ups: bool,
    /// The latest end of any loss of events.
    loss_until: Time,
    /// How many of the machine's sleeps in `clues` have been placed or passed over.
    sleeps_passed: usize,
    /// The spans in which those sleeps were placed.
    suspensions: Vec<Span>,
}

impl<'a> Survey<'a> {
    /// `has_waking` says that the trace's wake-ups are `sched_waking` events.
    pub fn new(stated: &'a Coverage, clues: &'a CoverageHints, cpus: u32, has_waking: bool) -> Survey<'a> {
        Survey {
            stated,
            clues,
            has_waking,
            threads: FxHashMap::default(),
            cpus: vec![CpuSightings::default(); cpus.max(clues.may_omit_cpus.unwrap_or(0)) as usize],
            span: None,
            switches: 0,
            holes: Vec::new(),
            missing_runs: 0,
            suspected_moves: 0,
            resumes: Resumes::default(),
            has_wake_ups: false,
            loss_until: Time::MIN,
            sleeps_passed: 0,
            suspensions: Vec::new(),
        }
    }

    pub fn thread_count(&self) -> usize {
        self.threads.len()
    }

    #[deny(clippy::wildcard_enum_match_arm)]
    pub fn observe(&mut self, event: &Event) {
        if event.kind().intersects(Kinds::SCHEDULER) {
            self.place_sleeps(event.time());
            Span::extend(&mut self.span, event.time());
        }
        match event {
            Event::Switch(switch) => self.switch(switch),
            Event::WakeUp(wake_up) => self.wake_up(wake_up),
            Event::ThreadStart(start) => {
                let thread = self.thread(start.tid);
                thread.state = SeenState::Unseen;
                thread.was_seen_to_start = true;
            }
            Event::Loss(loss) => self.loss(loss),
            Event::TidSwap(swap) => self.swap(swap.leader, swap.caller),
            // The builder takes this suspension from the stream, so a sleep in `clues` must not add it again.
            Event::Suspension(span) => {
                let sleeps = &self.clues.sleeps[self.sleeps_passed..];
                self.sleeps_passed += sleeps.iter().take_while(|sleep| sleep.within.from <= span.to).count();
            }
            Event::CompactSwitch(_) | Event::ThreadExit(_) | Event::ThreadInfo(_) | Event::Process(_) => {}
            Event::Mark(_)
            | Event::Module(_)
            | Event::StartAddress(_)
            | Event::Sighting(_)
            | Event::Activity(_) => {}
        }
    }

    fn thread(&mut self, tid: Tid) -> &mut ThreadSightings {
        self.threads.entry(tid).or_default()
    }

    /// A CPU's record, which is added if the CPU is new.
    fn cpu(&mut self, cpu: u32) -> &mut CpuSightings {
        if self.cpus.len() <= cpu as usize {
            self.cpus.resize(cpu as usize + 1, CpuSightings::default());
        }
        &mut self.cpus[cpu as usize]
    }

    /// Places the machine's sleeps, of which `clues` give only a length and a rough time. A sleep lies in a silence of
    /// all CPUs that is as long, to within 1%. This checks the silence that ends at `now`.
    fn place_sleeps(&mut self, now: Time) {
        let Some(silence) = self.span.map(|span| Span::new(span.to, now)) else { return };
        while let Some(sleep) = self.clues.sleeps.get(self.sleeps_passed) {
            if silence.touches(sleep.within) && silence.nanos() >= sleep.nanos - sleep.nanos / 100 {
                if self.suspensions.last() != Some(&silence) {
                    self.suspensions.push(silence);
                }
            } else if sleep.within.to >= now {
                return;
            }
            self.sleeps_passed += 1;
        }
    }

    fn switch(&mut self, switch: &ContextSwitch) {
        // The state that a recorder found a thread in says nothing of which switches were recorded.
        if switch.sides == Sides::Implied && matches!(switch.outgoing_state, ThreadState::Waiting(_)) {
            return;
        }
        self.switches += 1;
        if let Some(cpu) = switch.cpu {
            self.follow_cpu(cpu, switch);
        }
        if let Some(tid) = switch.outgoing {
            let thread = self.thread(tid);
            thread.leaves += 1;
            thread.latest_is_missed = false;
            thread.add_partner(switch.incoming);
            thread.state = match switch.outgoing_state {
                ThreadState::Waiting(_) if matches!(thread.state, SeenState::OnCpuAndWoken(_)) => {
                    SeenState::AsleepButWoken
                }
                ThreadState::Waiting(_) => SeenState::Asleep,
                ThreadState::Runnable if tid != Tid::IDLE => {
                    SeenState::Preempted { time: switch.time, to_idle: switch.incoming == Some(Tid::IDLE) }
                }
                _ => SeenState::Unseen,
            };
        }
        if let Some(tid) = switch.incoming {
            self.enter(tid, switch);
        }
    }

    /// Notes a switch on its CPU, and records a hole if the thread that leaves is not the one that last entered.
    fn follow_cpu(&mut self, cpu_number: u32, switch: &ContextSwitch) {
        let before = *self.cpu(cpu_number);
        let resumes = self.resumes;
        let cpu = self.cpu(cpu_number);
        cpu.resumes_at_latest = resumes;
        if before.switches.is_none() {
            cpu.resumes_at_first = resumes;
        }
        Span::extend(&mut cpu.switches, switch.time);
        Span::extend(&mut cpu.events, switch.time);
        cpu.occupant = switch.incoming;
        cpu.occupant_seen_elsewhere = false;
        cpu.is_contradicted = false;
        let Some(leaving) = switch.outgoing else { return };
        match (before.switches, before.occupant) {
            (None, _) => {
                let thread = self.thread(leaving);
                let was_followed =
                    leaving != Tid::IDLE && (thread.switches() > 0 || thread.was_seen_to_start);
                self.cpu(cpu_number).started_late = was_followed;
            }
            (Some(earlier), Some(expected)) if expected != leaving && before.loss_until <= earlier.to => {
                let lost_count = None;
                let span = Loss::between(Some(earlier.to), switch.time, Some(cpu_number), lost_count).span;
                self.holes.push(Gap { span, cpu: Some(cpu_number), cause: GapCause::MissingSwitches });
                let expected = self.thread(expected);
                expected.missed_leaves += 1;
                expected.latest_is_missed = true;
                let leaving = self.thread(leaving);
                leaving.missed_enters += 1;
                leaving.first_is_missed |= leaving.switches() == 0;
            }
            _ => {}
        }
    }

    /// Notes that `tid` enters a CPU, and what its previous state shows to be missing.
    fn enter(&mut self, tid: Tid, switch: &ContextSwitch) {
        let is_after_loss = self.loss_until > Time::MIN;
        let thread = self.thread(tid);
        thread.enters += 1;
        thread.latest_is_missed = false;
        thread.add_partner(switch.outgoing);
        if tid == Tid::IDLE {
            return;
        }
        let new_state = switch.cpu.map_or(SeenState::Unseen, SeenState::OnCpu);
        let previous_state = thread.state;
        thread.state = new_state;
        match previous_state {
            SeenState::Woken { .. } => self.resumes.woken += 1,
            // A loss explains a missing wake-up.
            SeenState::Asleep if !is_after_loss => {
                thread.ran_without_wake_up = true;
                self.resumes.unwoken += 1;
            }
            SeenState::OnCpu(other) | SeenState::OnCpuAndWoken(other) if Some(other) != switch.cpu => {
                let other = self.cpu(other);
                other.occupant_seen_elsewhere |= other.occupant == Some(tid);
            }
            SeenState::Preempted { time, to_idle: true } if switch.time - time >= SUSPECTED_MOVE_NANOS => {
                self.suspected_moves += 1;
            }
            _ => {}
        }
    }

    fn wake_up(&mut self, wake_up: &WakeUp) {
        if let Some(cpu) = wake_up.cpu {
            Span::extend(&mut self.cpu(cpu).events, wake_up.time);
            self.check_waker(cpu, wake_up.running);
        }
        let target = wake_up.target.map(u32::from);
        if let Some(target) = target {
            // A CPU that is only named as a target exists too.
            self.cpu(target);
        }
        let has_waking = self.has_waking;
        let loss_until = self.loss_until;
        let thread = self.threads.entry(wake_up.tid).or_default();
        // A new thread's first wake-up is recorded even where no other is.
        self.has_wake_ups |= thread.switches() > 0 || !thread.was_seen_to_start;
        let woken = SeenState::Woken { time: wake_up.time, cpu: target };
        match thread.state {
            SeenState::Asleep | SeenState::AsleepButWoken | SeenState::Unseen => thread.state = woken,
            SeenState::OnCpu(cpu) => thread.state = SeenState::OnCpuAndWoken(cpu),
            // A second wake-up with no run in between shows that a run is missing.
            SeenState::Woken { time, cpu } if has_waking && wake_up.time - time >= DISTINCT_WAKINGS_NANOS => {
                thread.state = woken;
                if loss_until <= time {
                    thread.contradictions += 1;
                    self.note_unanswered(time, cpu);
                }
            }
            _ => {}
        }
    }

    /// Checks that the thread in which a wake-up was recorded, `running`, is the one that its CPU is known to run.
    fn check_waker(&mut self, cpu: u32, running: Option<Tid>) {
        let cpu = self.cpu(cpu);
        let is_trusted =
            cpu.switches.is_some_and(|switches| cpu.loss_until <= switches.to) && !cpu.is_contradicted;
        if let (Some(running), Some(occupant)) = (running, cpu.occupant)
            && is_trusted
            && running != occupant
            && running != Tid::IDLE
        {
            cpu.is_contradicted = true;
            self.thread(running).contradictions += 1;
            self.thread(occupant).contradictions += 1;
        }
    }

    /// Counts a missing run, which should have followed a wake-up at the time `woken`. `queue` is the CPU whose run
    /// queue the thread joined.
    fn note_unanswered(&mut self, woken: Time, queue: Option<u32>) {
        self.missing_runs += 1;
        if let Some(cpu) = queue {
            let wakes = self.cpu(cpu).unanswered_wakes.get_or_insert(Span::new(woken, woken));
            *wakes = Span::new(wakes.from.min(woken), wakes.to.max(woken));
        }
    }

    fn loss(&mut self, loss: &Loss) {
        self.loss_until = self.loss_until.max(loss.span.to);
        if let Some(cpu) = loss.cpu {
            // Adds the CPU if it is new.
            self.cpu(cpu);
        }
        for (cpu_number, cpu) in (0..).zip(&mut self.cpus) {
            if Gap::from(*loss).is_on(cpu_number) {
                cpu.loss_until = cpu.loss_until.max(loss.span.to);
            }
        }
    }

    /// Exchanges the states and the CPUs of two tids, as an exec from a thread other than the leader does.
    fn swap(&mut self, one: Tid, other: Tid) {
        let state = self.thread(one).state;
        self.thread(one).state = std::mem::replace(&mut self.thread(other).state, state);
        for occupant in self.cpus.iter_mut().filter_map(|cpu| cpu.occupant.as_mut()) {
            if *occupant == one {
                *occupant = other;
            } else if *occupant == other {
                *occupant = one;
            }
        }
    }
}
