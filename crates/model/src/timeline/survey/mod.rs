//! Works out what a recording covers from its events, where the file does not say.
//!
//! It goes only by evidence: a switch that does not follow from the last, or a thread that must have run where
//! the trace does not show it. A CPU that is merely quiet is covered.

mod conclude;
mod filter;
mod resumes;

pub use conclude::Findings;
use runlane_trace::event::{
    Clues, ContextSwitch, Coverage, Event, Gap, GapCause, Kinds, Loss, Span, ThreadState, Tid, Time, WakeUp,
};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use resumes::Resumes;

/// `sched_waking` fires once for each sleep. Two this far apart are not one that was written twice.
pub const DISTINCT_WAKINGS_NANOS: u64 = 1_000_000;
/// A scheduler that leaves a CPU idle for this long has put that CPU's runnable thread somewhere else.
const STRAY_NANOS: u64 = 10_000_000;
/// A sample of a thread's partners is enough to tell which side of a filter it is on.
const MAX_PARTNERS: usize = 32;

#[derive(Clone, Copy, Default, PartialEq)]
enum Whereabouts {
    #[default]
    Unseen,
    OnCpu(u32),
    /// A wake-up came while it was on this CPU.
    OnCpuAndWoken(u32),
    Asleep,
    /// It may run again with no further wake-up.
    AsleepButWoken,
    /// Since `time`, on the queue of `cpu` if the event says.
    Woken {
        time: Time,
        cpu: Option<u32>,
    },
    /// `to_idle`: its CPU had nothing else to run.
    Preempted {
        time: Time,
        to_idle: bool,
    },
}

/// What the events show of one tid.
#[derive(Default)]
struct Sightings {
    whereabouts: Whereabouts,
    is_born_here: bool,
    leaves: u64,
    enters: u64,
    /// It entered a CPU, and another thread was the next to leave it.
    missed_leaves: u64,
    /// It left a CPU that another thread had last entered.
    missed_enters: u64,
    /// Wake-ups show it to have run, or to have stopped running, with no switch.
    contradictions: u64,
    /// Its first or its latest switch is among the missed ones.
    first_is_missed: bool,
    latest_is_missed: bool,
    /// It ran after a sleep, with no wake-up.
    is_unwoken: bool,
    /// Threads that it took a CPU from or gave one to.
    partners: SmallVec<[Tid; 4]>,
}

impl Sightings {
    fn switches(&self) -> u64 {
        self.leaves + self.enters
    }

    fn meet(&mut self, partner: Option<Tid>) {
        let has_room = self.partners.len() < MAX_PARTNERS || partner == Some(Tid::IDLE);
        if let Some(partner) = partner.filter(|partner| has_room && !self.partners.contains(partner)) {
            self.partners.push(partner);
        }
    }
}

#[derive(Clone, Copy, Default)]
struct CpuSightings {
    occupant: Option<Tid>,
    /// From its first switch to its latest.
    switches: Option<Span>,
    /// The same for its wake-ups too.
    events: Option<Span>,
    /// Its first switch takes off a thread that the trace would have shown entering.
    started_late: bool,
    /// Since its latest switch: its occupant has turned up elsewhere, or has been contradicted.
    is_deserted: bool,
    is_contradicted: bool,
    /// The earliest and the latest wake-up to its queue whose run is missing.
    unanswered_wakes: Option<Span>,
    loss_until: Time,
    /// The whole machine's, at this CPU's first switch and at its latest.
    resumes_at_first: Resumes,
    resumes_at_latest: Resumes,
}

pub struct Survey<'a> {
    stated: &'a Coverage,
    clues: &'a Clues,
    has_waking: bool,
    threads: FxHashMap<Tid, Sightings>,
    cpus: Vec<CpuSightings>,
    span: Option<Span>,
    switches: u64,
    /// Each pair of one CPU's switches that do not follow from each other.
    holes: Vec<Gap>,
    /// Runs that must have happened, and are on no CPU of the trace.
    missing_runs: u64,
    /// Runnable threads that left their CPU idle for long. They moved, unless a CPU quota held them back.
    strays: u64,
    resumes: Resumes,
    has_wake_ups: bool,
    loss_until: Time,
    /// How many of the clues' sleeps are dealt with, and where they were.
    sleeps_passed: usize,
    suspensions: Vec<Span>,
}

impl<'a> Survey<'a> {
    /// `has_waking`: its wake-ups are `sched_waking`.
    pub fn new(stated: &'a Coverage, clues: &'a Clues, cpus: u32, has_waking: bool) -> Survey<'a> {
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
            strays: 0,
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
        if event.kind().any_of(Kinds::SCHEDULER) {
            self.place_sleeps(event.time());
            Span::extend(&mut self.span, event.time());
        }
        match event {
            Event::Switch(switch) => self.switch(switch),
            Event::WakeUp(wake_up) => self.wake_up(wake_up),
            Event::ThreadStart(start) => {
                let thread = self.thread(start.tid);
                thread.whereabouts = Whereabouts::Unseen;
                thread.is_born_here = true;
            }
            Event::Loss(loss) => self.loss(loss),
            Event::TidSwap(swap) => self.swap(swap.leader, swap.caller),
            // The builder takes this one from the stream, so the clocks' drift must not add another.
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

    fn thread(&mut self, tid: Tid) -> &mut Sightings {
        self.threads.entry(tid).or_default()
    }

    fn cpu(&mut self, cpu: u32) -> &mut CpuSightings {
        if self.cpus.len() <= cpu as usize {
            self.cpus.resize(cpu as usize + 1, CpuSightings::default());
        }
        &mut self.cpus[cpu as usize]
    }

    /// A sleep lies in a silence of the whole machine that is as long.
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
        self.switches += 1;
        if let Some(cpu) = switch.cpu {
            self.follow_cpu(cpu, switch);
        }
        if let Some(tid) = switch.outgoing {
            let thread = self.thread(tid);
            thread.leaves += 1;
            thread.latest_is_missed = false;
            thread.meet(switch.incoming);
            thread.whereabouts = match switch.outgoing_state {
                ThreadState::Waiting(_) if matches!(thread.whereabouts, Whereabouts::OnCpuAndWoken(_)) => {
                    Whereabouts::AsleepButWoken
                }
                ThreadState::Waiting(_) => Whereabouts::Asleep,
                ThreadState::Runnable if tid != Tid::IDLE => {
                    Whereabouts::Preempted { time: switch.time, to_idle: switch.incoming == Some(Tid::IDLE) }
                }
                _ => Whereabouts::Unseen,
            };
        }
        if let Some(tid) = switch.incoming {
            self.enter(tid, switch);
        }
    }

    fn follow_cpu(&mut self, number: u32, switch: &ContextSwitch) {
        let before = *self.cpu(number);
        let resumes = self.resumes;
        let cpu = self.cpu(number);
        cpu.resumes_at_latest = resumes;
        if before.switches.is_none() {
            cpu.resumes_at_first = resumes;
        }
        Span::extend(&mut cpu.switches, switch.time);
        Span::extend(&mut cpu.events, switch.time);
        cpu.occupant = switch.incoming;
        cpu.is_deserted = false;
        cpu.is_contradicted = false;
        let Some(leaving) = switch.outgoing else { return };
        match (before.switches, before.occupant) {
            (None, _) => {
                let thread = self.thread(leaving);
                let was_followed = leaving != Tid::IDLE && (thread.switches() > 0 || thread.is_born_here);
                self.cpu(number).started_late = was_followed;
            }
            (Some(earlier), Some(expected)) if expected != leaving && before.loss_until <= earlier.to => {
                let span = Loss::between(Some(earlier.to), switch.time, None, None).span;
                self.holes.push(Gap { span, cpu: Some(number), cause: GapCause::MissingSwitches });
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

    fn enter(&mut self, tid: Tid, switch: &ContextSwitch) {
        let is_after_loss = self.loss_until > Time::MIN;
        let thread = self.thread(tid);
        thread.enters += 1;
        thread.latest_is_missed = false;
        thread.meet(switch.outgoing);
        if tid == Tid::IDLE {
            return;
        }
        let now = switch.cpu.map_or(Whereabouts::Unseen, Whereabouts::OnCpu);
        match std::mem::replace(&mut thread.whereabouts, now) {
            Whereabouts::Woken { .. } => self.resumes.woken += 1,
            // A loss explains a missing wake-up.
            Whereabouts::Asleep if !is_after_loss => {
                thread.is_unwoken = true;
                self.resumes.unwoken += 1;
            }
            Whereabouts::OnCpu(other) | Whereabouts::OnCpuAndWoken(other) if Some(other) != switch.cpu => {
                let other = self.cpu(other);
                other.is_deserted |= other.occupant == Some(tid);
            }
            Whereabouts::Preempted { time, to_idle: true } if switch.time - time >= STRAY_NANOS => {
                self.strays += 1;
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
            self.cpu(target);
        }
        let has_waking = self.has_waking;
        let loss_until = self.loss_until;
        let thread = self.threads.entry(wake_up.tid).or_default();
        // A new thread's first wake-up is recorded even where no other is.
        self.has_wake_ups |= thread.switches() > 0 || !thread.is_born_here;
        let woken = Whereabouts::Woken { time: wake_up.time, cpu: target };
        match thread.whereabouts {
            Whereabouts::Asleep | Whereabouts::AsleepButWoken | Whereabouts::Unseen => {
                thread.whereabouts = woken
            }
            Whereabouts::OnCpu(cpu) => thread.whereabouts = Whereabouts::OnCpuAndWoken(cpu),
            Whereabouts::Woken { time, cpu }
                if has_waking && wake_up.time - time >= DISTINCT_WAKINGS_NANOS =>
            {
                thread.whereabouts = woken;
                if loss_until <= time {
                    thread.contradictions += 1;
                    self.note_unanswered(time, cpu);
                }
            }
            _ => {}
        }
    }

    /// The thread that a wake-up was written in should be the one that its CPU is known to run.
    fn check_waker(&mut self, cpu: u32, running: Option<Tid>) {
        let cpu = self.cpu(cpu);
        let is_trusted =
            cpu.switches.is_some_and(|switches| cpu.loss_until <= switches.to) && !cpu.is_contradicted;
        if let (Some(running), Some(occupant), true) = (running, cpu.occupant, is_trusted)
            && running != occupant
            && running != Tid::IDLE
        {
            cpu.is_contradicted = true;
            self.thread(running).contradictions += 1;
            self.thread(occupant).contradictions += 1;
        }
    }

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
            self.cpu(cpu);
        }
        for (_, cpu) in (0..).zip(&mut self.cpus).filter(|&(number, _)| Gap::from(*loss).is_on(number)) {
            cpu.loss_until = cpu.loss_until.max(loss.span.to);
        }
    }

    fn swap(&mut self, one: Tid, other: Tid) {
        let whereabouts = self.thread(one).whereabouts;
        self.thread(one).whereabouts = std::mem::replace(&mut self.thread(other).whereabouts, whereabouts);
        for occupant in self.cpus.iter_mut().filter_map(|cpu| cpu.occupant.as_mut()) {
            if *occupant == one {
                *occupant = other;
            } else if *occupant == other {
                *occupant = one;
            }
        }
    }
}
