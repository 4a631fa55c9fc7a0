//! The scheduler's state machine: what switches and wake-ups do to threads and CPUs.

use super::{Builder, PendingWake, Phase};
use crate::event::{
    Cause, ContextSwitch, Occupant, Sides, Span, State, ThreadIndex, ThreadState, Tid, Time, Wake,
    WakeContext, WakeUp, Waker,
};
use crate::timeline::model::{CHECKPOINT_SWITCHES, Timeline};

/// More switches than this with one time stamp mean that the clock is stuck, not that CPUs raced.
const MAX_DEFERRED: usize = 64;

impl Builder<'_> {
    #[inline]
    pub(super) fn switch(&mut self, timeline: &mut Timeline, switch: &ContextSwitch) {
        if switch.sides.is_counted() {
            timeline.switches += 1;
            if timeline.switches.is_multiple_of(CHECKPOINT_SWITCHES) {
                timeline.checkpoints.push(self.now);
            }
        }
        if self.deferred.len() == MAX_DEFERRED {
            self.apply_deferred(timeline);
        }
        let known = self.known_incoming(switch);
        if self.runs_elsewhere(known, switch) || self.deferred.iter().any(|earlier| earlier.cpu == switch.cpu)
        {
            self.deferred.push(*switch);
        } else {
            self.apply_switch(timeline, switch, known);
        }
    }

    #[inline]
    fn known_incoming(&self, switch: &ContextSwitch) -> Option<ThreadIndex> {
        switch.incoming.filter(|&tid| tid != Tid::IDLE).and_then(|tid| self.holder_of(tid))
    }

    #[inline]
    fn runs_elsewhere(&self, thread: Option<ThreadIndex>, switch: &ContextSwitch) -> bool {
        thread.is_some_and(
            |thread| matches!(self.live[thread.at()].phase, Phase::Running { cpu, .. } if cpu != switch.cpu),
        )
    }

    /// With a coarse clock a thread can leave one CPU and enter another at the same instant, in either order.
    #[cold]
    pub(super) fn apply_deferred(&mut self, timeline: &mut Timeline) {
        while !self.deferred.is_empty() {
            let can_go = |(at, switch): (usize, &ContextSwitch)| {
                let is_first_on_cpu = self.deferred[..at].iter().all(|earlier| earlier.cpu != switch.cpu);
                is_first_on_cpu && !self.runs_elsewhere(self.known_incoming(switch), switch)
            };
            let next = self.deferred.iter().enumerate().position(can_go).unwrap_or(0);
            let switch = self.deferred.remove(next);
            self.apply_switch(timeline, &switch, self.known_incoming(&switch));
        }
    }

    #[inline]
    fn apply_switch(
        &mut self,
        timeline: &mut Timeline,
        switch: &ContextSwitch,
        known_incoming: Option<ThreadIndex>,
    ) {
        if let Some(cpu) = switch.cpu.filter(|&cpu| cpu as usize >= self.cpus.len()) {
            self.add_cpus(timeline, cpu + 1);
        }
        timeline.is_per_task |= switch.sides == Sides::In;
        let expected = switch.cpu.map(|cpu| self.cpus[cpu as usize].occupant);
        let outgoing = switch.outgoing.map(|tid| match expected {
            _ if tid == Tid::IDLE => Occupant::Idle,
            Some(Occupant::Thread(thread)) if self.live[thread.at()].tid == tid => Occupant::Thread(thread),
            _ => Occupant::Thread(self.living(timeline, tid, None)),
        });
        if let Some(cpu) = switch.cpu {
            self.end_slice(timeline, cpu as usize, outgoing);
        }
        if let Some(Occupant::Thread(thread)) = outgoing {
            self.leave(timeline, thread, switch);
        }
        let incoming = match switch.incoming {
            Some(Tid::IDLE) => Occupant::Idle,
            Some(tid) => {
                let thread = self.living(timeline, tid, known_incoming);
                self.enter(timeline, thread, switch);
                Occupant::Thread(thread)
            }
            None if switch.sides == Sides::Both => Occupant::Unnamed,
            None => Occupant::Unknown,
        };
        if let Some(cpu) = switch.cpu {
            self.cpus[cpu as usize].occupant = incoming;
        }
    }

    /// `leaving` is who the switch says was there, if it says.
    #[inline(always)]
    fn end_slice(&mut self, timeline: &mut Timeline, number: usize, leaving: Option<Occupant>) {
        let cpu = &mut self.cpus[number];
        let (occupant, is_lost) = (cpu.occupant, cpu.loss_until > cpu.since);
        let is_confirmed = match occupant {
            Occupant::Unknown => false,
            Occupant::Unnamed => leaving != Some(Occupant::Idle),
            _ => leaving == Some(occupant),
        };
        cpu.missing +=
            u64::from(!is_confirmed && !is_lost && leaving.is_some() && occupant != Occupant::Unknown);
        cpu.since = self.now;
        if !std::mem::replace(&mut cpu.has_switched, true) && occupant == Occupant::Unknown {
            timeline.covered_from = self.now;
        }
        self.push_slice(
            timeline,
            number,
            if is_confirmed && !is_lost { occupant } else { Occupant::Unknown },
            self.now,
        );
        if let (Occupant::Thread(thread), false) = (occupant, is_confirmed) {
            self.lose_track_of(thread);
        }
    }

    /// A thread that was thought to be running is not. When it stopped is unknown.
    pub(super) fn lose_track_of(&mut self, thread: ThreadIndex) {
        let live = &mut self.live[thread.at()];
        if let Phase::Running { cpu, .. } = live.phase {
            (live.phase, live.wake) = (Phase::Unknown, None);
            if let Some(cpu) = cpu {
                self.cpus[cpu as usize].occupant = Occupant::Unknown;
            }
        }
    }

    #[inline(always)]
    fn end_run(
        &mut self,
        timeline: &mut Timeline,
        thread: ThreadIndex,
        cpu: Option<u32>,
        priority: Option<i16>,
    ) {
        let live = &mut self.live[thread.at()];
        let migrated = std::mem::replace(&mut live.last_cpu, cpu).is_some_and(|last| Some(last) != cpu);
        let span = Span::new(live.since, self.now);
        let is_lost = cpu.map_or(self.loss_until, |cpu| self.cpus[cpu as usize].loss_until) > span.from;
        match is_lost {
            true => self.push_unknown(timeline, thread, span),
            false => self.push(timeline, thread, State::Running { cpu, priority, migrated }, span),
        }
    }

    #[inline(always)]
    fn leave(&mut self, timeline: &mut Timeline, thread: ThreadIndex, switch: &ContextSwitch) {
        match self.live[thread.at()].phase {
            Phase::Running { cpu, priority } if cpu == switch.cpu => {
                self.end_run(timeline, thread, cpu, priority.or(switch.outgoing_priority))
            }
            // It was never seen to enter, so all since its last switch is in doubt.
            _ => {
                self.lose_track_of(thread);
                self.live[thread.at()].wake = None;
                self.push_unknown(timeline, thread, Span::new(self.live[thread.at()].since, self.now));
            }
        }
        let live = &mut self.live[thread.at()];
        (live.since, live.has_switched) = (self.now, true);
        match switch.outgoing_state {
            ThreadState::Waiting(reason) => live.phase = Phase::Waiting(reason),
            ThreadState::Runnable => (live.phase, live.wake) = (Phase::Preempted, None),
            ThreadState::Unknown => (live.phase, live.wake) = (Phase::Unknown, None),
            ThreadState::Dead => {
                (live.phase, live.wake) = (Phase::Dead, None);
                self.note_exit(timeline, thread);
            }
        }
    }

    #[inline(always)]
    fn enter(&mut self, timeline: &mut Timeline, thread: ThreadIndex, switch: &ContextSwitch) {
        self.lose_track_of(thread);
        self.end_gap(timeline, thread, true);
        let live = &mut self.live[thread.at()];
        (live.phase, live.since, live.has_switched) =
            (Phase::Running { cpu: switch.cpu, priority: switch.incoming_priority }, self.now, true);
    }

    /// Writes the time that a thread has been off the CPUs.
    #[inline(always)]
    fn end_gap(&mut self, timeline: &mut Timeline, thread: ThreadIndex, settled: bool) {
        let live = &mut self.live[thread.at()];
        let (since, wake) = (live.since, live.wake.take());
        let (woken, is_lost) = wake.map_or((self.now, self.loss_until > since), |pending| {
            (pending.wake.time.max(since), pending.wait_is_lost)
        });
        let before = Span::new(since, woken);
        // A call for each state, so that each is compiled for its own.
        match live.phase {
            Phase::Waiting(reason) if !is_lost => self.push(timeline, thread, State::Waiting(reason), before),
            Phase::Preempted if !is_lost => {
                self.push(timeline, thread, State::Ready { cause: Cause::Preempted, settled }, before)
            }
            _ => self.push_unknown(timeline, thread, before),
        }
        let after = Span::new(woken, self.now);
        match wake {
            Some(_) if self.loss_until > woken => self.push_unknown(timeline, thread, after),
            Some(PendingWake { wake, .. }) => {
                self.push(timeline, thread, State::Ready { cause: Cause::Woken(wake), settled }, after)
            }
            None => {}
        }
    }

    #[inline]
    pub(super) fn wake_up(&mut self, timeline: &mut Timeline, wake_up: &WakeUp) {
        if wake_up.tid == Tid::IDLE {
            return;
        }
        let thread = self.latest(timeline, wake_up.tid);
        let live = &self.live[thread.at()];
        // A new thread's first wake-up is recorded even where no other is.
        timeline.has_wake_ups |= live.has_switched || timeline.thread(thread).started.is_none();
        let is_early = matches!(live.phase, Phase::Running { .. });
        if matches!(live.phase, Phase::Preempted | Phase::Dead)
            || live.wake.is_some_and(|pending| !pending.is_early)
        {
            return;
        }
        let wait_is_lost = self.loss_until > live.since;
        let waker = self.waker(timeline, wake_up);
        if let Some(waker) = waker.thread() {
            timeline.last_woke[waker.at()] = self.now;
        }
        self.live[thread.at()].wake =
            Some(PendingWake { wake: Wake { time: self.now, waker }, is_early, wait_is_lost });
    }

    #[inline(always)]
    fn waker(&mut self, timeline: &mut Timeline, wake_up: &WakeUp) -> Waker {
        let number = wake_up.cpu.unwrap_or(0);
        let blame = match wake_up.context {
            WakeContext::Interrupt => return Waker::Interrupt(number),
            WakeContext::SoftInterrupt => return Waker::SoftInterrupt(number),
            WakeContext::Dpc => return Waker::Dpc(number),
            WakeContext::Thread => Waker::Thread,
            WakeContext::Unrecorded => Waker::During,
        };
        let cpu =
            wake_up.cpu.and_then(|cpu| self.cpus.get(cpu as usize)).filter(|cpu| cpu.loss_until <= cpu.since);
        match (wake_up.running, cpu.map(|cpu| cpu.occupant)) {
            (Some(Tid::IDLE), _) | (None, Some(Occupant::Idle)) => Waker::Idle(number),
            (running, Some(Occupant::Thread(thread)))
                if running.is_none_or(|tid| tid == self.live[thread.at()].tid) =>
            {
                blame(thread)
            }
            (Some(tid), _) => blame(self.latest(timeline, tid)),
            (None, _) => Waker::Unknown,
        }
    }

    pub(super) fn end_last_slice(&mut self, timeline: &mut Timeline, number: usize) {
        let cpu = self.cpus[number];
        // Where switches often go missing, nothing says that the last thread stayed.
        const MANY_MISSING: u64 = 10;
        let is_trusted =
            cpu.missing < MANY_MISSING && cpu.loss_until <= cpu.since && cpu.occupant != Occupant::Unnamed;
        self.push_slice(
            timeline,
            number,
            if is_trusted { cpu.occupant } else { Occupant::Unknown },
            self.now,
        );
        if let (Occupant::Thread(thread), false) = (cpu.occupant, is_trusted) {
            self.lose_track_of(thread);
        }
    }

    /// Writes the rest of a lane, when the trace ends.
    pub(super) fn end_lane(&mut self, timeline: &mut Timeline, thread: ThreadIndex) {
        let live = &self.live[thread.at()];
        let is_in_doubt = live.phase == Phase::Unknown || self.loss_until > live.since;
        match (live.phase, timeline.thread(thread).exited) {
            (Phase::Dead, _) => {}
            (Phase::Running { cpu, priority }, _) => self.end_run(timeline, thread, cpu, priority),
            (_, Some(exit)) if is_in_doubt => self.abandon(timeline, thread, exit),
            _ => self.end_gap(timeline, thread, false),
        }
    }

    /// Ends a lane whose last switch was never seen.
    pub(super) fn abandon(&mut self, timeline: &mut Timeline, thread: ThreadIndex, end: Time) {
        self.lose_track_of(thread);
        let live = &mut self.live[thread.at()];
        if std::mem::replace(&mut live.phase, Phase::Dead) != Phase::Dead {
            let span = Span::new(live.since, end);
            self.push_unknown(timeline, thread, span);
        }
    }
}
