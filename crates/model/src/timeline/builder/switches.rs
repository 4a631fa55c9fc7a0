//! The scheduler's state machine: what switches and wake-ups do to threads and CPUs.

use runlane_trace::event::{
    Cause, ContextSwitch, Occupant, Sides, Span, State, ThreadIndex, ThreadState, Tid, Wake, WakeContext,
    WakeUp, Waker, Watch,
};

use super::{Builder, LiveCpu, PendingWake, Phase};
use crate::timeline::model::{CHECKPOINT_SWITCHES, Timeline};
use crate::timeline::survey::DISTINCT_WAKINGS_NANOS;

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
        if self.now == self.cut_start && self.pass_over_at_cut_start(timeline, switch) {
            return;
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
        timeline.has_half_switches |= !switch.sides.is_counted();
        let expected = switch.cpu.map(|cpu| self.cpus[cpu as usize].occupant);
        let outgoing = switch.outgoing.map(|tid| match expected {
            _ if tid == Tid::IDLE => Occupant::Idle,
            Some(Occupant::Thread(thread)) if self.live[thread.at()].tid == tid => Occupant::Thread(thread),
            _ => Occupant::Thread(self.living(timeline, tid, None)),
        });
        if let Some(cpu) = switch.cpu {
            self.end_cpu_slice(timeline, cpu, outgoing, switch.sides.is_counted());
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
    fn end_cpu_slice(
        &mut self,
        timeline: &mut Timeline,
        number: u32,
        leaving: Option<Occupant>,
        is_counted: bool,
    ) {
        let LiveCpu { occupant, since, has_switched, .. } = self.cpus[number as usize];
        let is_hidden = self.gaps_on(Some(number)).hides(since);
        let is_confirmed = match occupant {
            Occupant::Unknown => false,
            Occupant::Unnamed => leaving != Some(Occupant::Idle),
            _ => leaving == Some(occupant),
        };
        let shown = if is_confirmed && !is_hidden { occupant } else { Occupant::Unknown };
        self.push_cpu_slice(timeline, number as usize, shown, self.now, is_counted);
        let cpu = &mut self.cpus[number as usize];
        cpu.since = self.now;
        cpu.has_switched = true;
        if is_confirmed {
            return;
        }
        cpu.missing += u64::from(!is_hidden && leaving.is_some() && occupant != Occupant::Unknown);
        if !has_switched && occupant == Occupant::Unknown {
            timeline.covered_from = self.now;
            if let Some(Occupant::Thread(thread)) = leaving {
                self.check_first_switch(timeline, number, thread);
            }
        }
        if let Occupant::Thread(thread) = occupant {
            self.lose_track_of(thread);
        }
    }

    /// A thread that was thought to be running is not. When it stopped is unknown.
    pub(super) fn lose_track_of(&mut self, thread: ThreadIndex) {
        let live = &mut self.live[thread.at()];
        if let Phase::Running { cpu, .. } = live.phase {
            live.phase = Phase::Unknown;
            live.wake = None;
            if let Some(cpu) = cpu {
                self.cpus[cpu as usize].occupant = Occupant::Unknown;
                self.has_deserter = true;
            }
        }
    }

    #[inline(always)]
    pub(super) fn running_state(
        &mut self,
        thread: ThreadIndex,
        cpu: Option<u32>,
        priority: Option<i16>,
    ) -> State {
        let last_cpu = std::mem::replace(&mut self.live[thread.at()].last_cpu, cpu);
        State::Running { cpu, priority, migrated: last_cpu.is_some() && last_cpu != cpu }
    }

    #[inline(always)]
    fn leave(&mut self, timeline: &mut Timeline, thread: ThreadIndex, switch: &ContextSwitch) {
        let span = Span::new(self.live[thread.at()].since, self.now);
        match self.live[thread.at()].phase {
            Phase::Running { cpu, priority } if cpu == switch.cpu => {
                let state = self.running_state(thread, cpu, priority.or(switch.outgoing_priority));
                match self.gaps_on(cpu).hides(span.from) {
                    true => self.push_unknown(timeline, thread, span),
                    false => self.push(timeline, thread, state, span),
                }
            }
            // It was never seen to enter, so all since its last switch is in doubt.
            _ => {
                self.lose_track_of(thread);
                self.live[thread.at()].wake = None;
                self.push_unknown(timeline, thread, span);
            }
        }
        let live = &mut self.live[thread.at()];
        live.since = self.now;
        live.has_switched = true;
        live.may_be_woken = self.gaps.hides(span.from);
        match switch.outgoing_state {
            ThreadState::Waiting(reason) => live.phase = Phase::Waiting(reason),
            ThreadState::Runnable => {
                live.phase = Phase::Preempted { cpu: switch.cpu };
                live.wake = None;
            }
            ThreadState::Dead => {
                live.phase = Phase::Dead;
                live.wake = None;
                self.note_exit(timeline, thread);
            }
            _ => {
                live.phase = Phase::Unknown;
                live.wake = None;
            }
        }
    }

    #[inline(always)]
    fn enter(&mut self, timeline: &mut Timeline, thread: ThreadIndex, switch: &ContextSwitch) {
        self.lose_track_of(thread);
        self.end_time_off(timeline, thread, switch.cpu);
        let live = &mut self.live[thread.at()];
        live.phase = Phase::Running { cpu: switch.cpu, priority: switch.incoming_priority };
        live.since = self.now;
        live.has_switched = true;
    }

    /// Writes the time that a thread has been off the CPUs. It is entering `next_cpu`.
    #[inline(always)]
    fn end_time_off(&mut self, timeline: &mut Timeline, thread: ThreadIndex, next_cpu: Option<u32>) {
        let live = &mut self.live[thread.at()];
        let since = live.since;
        let phase = live.phase;
        let may_be_woken = live.may_be_woken;
        let Some(pending) = live.wake.take() else {
            let span = Span::new(since, self.now);
            let is_hidden = self.gaps.hides(since);
            // Its wake-up is then somewhere in the interval, which is part wait and part delay.
            let lacks_its_wake =
                || timeline.has_wake_ups && (may_be_woken || timeline.coverage.filter.is_some());
            // A call for each state, so that each is compiled for its own.
            return match phase {
                Phase::Waiting(reason) if !is_hidden && !lacks_its_wake() => {
                    self.push(timeline, thread, State::Waiting(reason), span)
                }
                Phase::Preempted { cpu }
                    if !is_hidden || self.stayed_queued(timeline, cpu, next_cpu, span) =>
                {
                    self.push(timeline, thread, State::Ready { cause: Cause::Preempted, settled: true }, span)
                }
                _ => self.push_unknown(timeline, thread, span),
            };
        };
        let woken = pending.wake.time.max(since);
        let wait = Span::new(since, woken);
        let delay = Span::new(woken, self.now);
        match phase {
            Phase::Waiting(reason) if !pending.wait_is_hidden => {
                self.push(timeline, thread, State::Waiting(reason), wait)
            }
            _ => self.push_unknown(timeline, thread, wait),
        }
        // After an early wake-up it may have slept all the same, until one that a gap hides.
        let queue = pending.target.map(u32::from).filter(|_| !pending.is_early);
        if !self.gaps.hides(woken) || self.stayed_queued(timeline, queue, next_cpu, delay) {
            self.push(
                timeline,
                thread,
                State::Ready { cause: Cause::Woken(pending.wake), settled: true },
                delay,
            );
        } else {
            self.push_unknown(timeline, thread, delay);
        }
    }

    #[inline]
    pub(super) fn wake_up(&mut self, timeline: &mut Timeline, wake_up: &WakeUp) {
        if wake_up.tid == Tid::IDLE {
            return;
        }
        let Some(thread) = self.holder_of(wake_up.tid).or_else(|| self.first_woken(timeline, wake_up.tid))
        else {
            return;
        };
        let live = &self.live[thread.at()];
        // A new thread's first wake-up is recorded even where no other is.
        timeline.has_wake_ups |= live.has_switched || timeline.thread(thread).started.is_none();
        let is_early = matches!(live.phase, Phase::Running { .. });
        let is_awake = matches!(live.phase, Phase::Preempted { .. } | Phase::Dead)
            || live.wake.is_some_and(|pending| !pending.is_early);
        let wait_is_hidden = self.gaps.hides(live.since) && !self.is_bound_to_a_covered_cpu(timeline, thread);
        if is_awake && !self.has_run_unseen(thread) {
            return;
        }
        let waker = self.waker(timeline, wake_up);
        if let Some(waker) = waker.thread() {
            timeline.last_woke[waker.at()] = self.now;
        }
        let wake = Wake { time: self.now, waker };
        self.live[thread.at()].wake =
            Some(PendingWake { wake, is_early, wait_is_hidden, target: wake_up.target });
    }

    /// A thread that is thought to be ready is woken. If that means that it ran and slept, its state is forgotten.
    #[cold]
    fn has_run_unseen(&mut self, thread: ThreadIndex) -> bool {
        let live = &mut self.live[thread.at()];
        let ready_from = live.wake.map_or(live.since, |pending| pending.wake.time);
        let is_second_waking =
            live.wake.is_some() && self.setup.has_waking && self.now - ready_from >= DISTINCT_WAKINGS_NANOS;
        let is_hidden = self.gaps.hides(ready_from);
        // Where only its leaving is recorded, this is an early wake-up in the run that followed.
        if live.phase == Phase::Dead || live.watch == Watch::Leaving || !is_hidden && !is_second_waking {
            return false;
        }
        self.has_missing_run |= !is_hidden;
        live.phase = Phase::Unknown;
        true
    }

    #[inline(always)]
    fn waker(&mut self, timeline: &mut Timeline, wake_up: &WakeUp) -> Waker {
        let number = wake_up.cpu.unwrap_or(0);
        let blame = match wake_up.context {
            WakeContext::Interrupt => return Waker::Interrupt(number),
            WakeContext::SoftInterrupt => return Waker::SoftInterrupt(number),
            WakeContext::Dpc => return Waker::Dpc(number),
            WakeContext::Thread => Waker::Thread,
            _ => Waker::During,
        };
        let named = wake_up.running.filter(|_| wake_up.names_running);
        let cpu = wake_up.cpu.and_then(|cpu| self.cpus.get(cpu as usize));
        let is_known = |cpu: &&LiveCpu| {
            !self.gaps_on(wake_up.cpu).hides(cpu.since) && self.watch_of(cpu.occupant).sees_leaving()
        };
        let occupant = cpu.filter(is_known).map(|cpu| cpu.occupant);
        let deferred = self.deferred.iter().rfind(|switch| switch.cpu == wake_up.cpu);
        let (running, occupant) = match deferred {
            Some(switch) => (named.or(switch.incoming), None),
            None => (named, occupant),
        };
        match (running, occupant) {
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
}
