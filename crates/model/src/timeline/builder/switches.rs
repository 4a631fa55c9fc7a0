//! The scheduler's state machine: what switches and wake-ups do to threads and CPUs.
//!
//! A switch confirms, and so writes, the run of the thread that leaves, the CPU's slice, and the wait and ready
//! interval of the thread that enters. A wake-up is only noted until then. Whatever a switch contradicts, or a gap may
//! hide, is written as unknown.
//!
//! A *gap* is a span in which a CPU's events were not recorded. A CPU's *occupant* is whoever runs on it, and a *CPU
//! slice* is a span with one occupant. A wake-up is *early* if it comes while its thread is still on a CPU. A ready
//! interval is *settled* if the run that ends it was seen. A switch *counts* unless it is the second half of one that
//! was recorded in two halves, or is only implied by an exit.

use runlane_trace::event::{
    ContextSwitch, Occupant, ReadyCause, RecordedSwitches, Sides, Span, State, ThreadIndex, ThreadState, Tid,
    Wake, WakeContext, WakeUp, Waker,
};

use super::{Builder, LiveCpu, PendingWake, ThreadPhase};
use crate::timeline::model::{CHECKPOINT_SWITCHES, Timeline};
use crate::timeline::survey::DISTINCT_WAKINGS_NANOS;

/// More switches than this with one time stamp mean that the clock is stuck, not that CPUs raced.
const MAX_DEFERRED: usize = 64;

impl Builder<'_> {
    /// Counts a switch, and applies it unless it must wait for another CPU's switch with the same time stamp.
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
        if self.now == self.cut_start && self.skip_at_cut_start(timeline, switch) {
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

    /// The thread that enters in `switch`, if the builder has seen its tid before.
    #[inline]
    fn known_incoming(&self, switch: &ContextSwitch) -> Option<ThreadIndex> {
        switch.incoming.filter(|&tid| tid != Tid::IDLE).and_then(|tid| self.thread_with_tid(tid))
    }

    /// Whether `thread` is thought to be running on another CPU than that of `switch`.
    #[inline]
    fn runs_elsewhere(&self, thread: Option<ThreadIndex>, switch: &ContextSwitch) -> bool {
        let Some(thread) = thread else { return false };
        matches!(self.live[thread.at()].phase, ThreadPhase::Running { cpu, .. } if cpu != switch.cpu)
    }

    /// Applies the deferred switches. With a coarse clock, a thread can leave one CPU and enter another at the same
    /// instant, and the two switches can arrive in either order. So each CPU's switches keep their order, and one whose
    /// incoming thread still runs elsewhere goes only when no other can.
    #[cold]
    pub(super) fn apply_deferred(&mut self, timeline: &mut Timeline) {
        while !self.deferred.is_empty() {
            let can_go = |(index, switch): (usize, &ContextSwitch)| {
                let is_first_on_cpu = self.deferred[..index].iter().all(|earlier| earlier.cpu != switch.cpu);
                is_first_on_cpu && !self.runs_elsewhere(self.known_incoming(switch), switch)
            };
            let next = self.deferred.iter().enumerate().position(can_go).unwrap_or(0);
            let switch = self.deferred.remove(next);
            self.apply_switch(timeline, &switch, self.known_incoming(&switch));
        }
    }

    /// Ends the CPU's slice and the outgoing thread's run, and starts the incoming thread's.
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
            _ => Occupant::Thread(self.living_thread(timeline, tid, None)),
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
                let thread = self.living_thread(timeline, tid, known_incoming);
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

    /// Writes the CPU slice that a switch ends. `leaving` is who the switch says was on the CPU, if it says. The slice
    /// is unknown unless that agrees with who was seen to enter.
    #[inline(always)]
    fn end_cpu_slice(
        &mut self,
        timeline: &mut Timeline,
        cpu_number: u32,
        leaving: Option<Occupant>,
        is_counted: bool,
    ) {
        let LiveCpu { occupant, since, has_switched, .. } = self.cpus[cpu_number as usize];
        let is_hidden = self.gaps_on(Some(cpu_number)).hides(since);
        let is_confirmed = match occupant {
            Occupant::Unknown => false,
            Occupant::Unnamed => leaving != Some(Occupant::Idle),
            _ => leaving == Some(occupant),
        };
        let shown = if is_confirmed && !is_hidden { occupant } else { Occupant::Unknown };
        self.push_cpu_slice(timeline, cpu_number as usize, shown, self.now, is_counted);
        let cpu = &mut self.cpus[cpu_number as usize];
        cpu.since = self.now;
        cpu.has_switched = true;
        if is_confirmed {
            return;
        }
        let contradicts_occupant = leaving.is_some() && occupant != Occupant::Unknown;
        if contradicts_occupant && !is_hidden {
            cpu.missing_switches += 1;
        }
        if !has_switched && occupant == Occupant::Unknown {
            timeline.covered_from = self.now;
            if let Some(Occupant::Thread(thread)) = leaving {
                self.check_first_switch(timeline, cpu_number, thread);
            }
        }
        if let Occupant::Thread(thread) = occupant {
            self.lose_track_of(thread);
        }
    }

    /// If `thread` was thought to be running, makes its state and its CPU's occupant unknown. The switch in which it
    /// stopped is missing.
    pub(super) fn lose_track_of(&mut self, thread: ThreadIndex) {
        let live = &mut self.live[thread.at()];
        if let ThreadPhase::Running { cpu, .. } = live.phase {
            live.phase = ThreadPhase::Unknown;
            live.wake = None;
            if let Some(cpu) = cpu {
                self.cpus[cpu as usize].occupant = Occupant::Unknown;
                self.has_lost_occupant = true;
            }
        }
    }

    /// The state for a run on `cpu` that is about to be written. It also makes `cpu` the thread's last CPU.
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

    /// Writes the run that `thread` ends by leaving its CPU, and notes the state that it leaves in.
    #[inline(always)]
    fn leave(&mut self, timeline: &mut Timeline, thread: ThreadIndex, switch: &ContextSwitch) {
        let span = Span::new(self.live[thread.at()].since, self.now);
        match self.live[thread.at()].phase {
            ThreadPhase::Running { cpu, priority } if cpu == switch.cpu => {
                let state = self.running_state(thread, cpu, priority.or(switch.outgoing_priority));
                if self.gaps_on(cpu).hides(span.from) {
                    self.push_unknown(timeline, thread, span);
                } else {
                    self.push(timeline, thread, state, span);
                }
            }
            // The thread was never seen to enter this CPU, so all the time since its last switch is in doubt.
            _ => {
                self.lose_track_of(thread);
                self.live[thread.at()].wake = None;
                self.push_unknown(timeline, thread, span);
            }
        }
        let live = &mut self.live[thread.at()];
        live.since = self.now;
        live.has_switched = true;
        live.may_have_hidden_wake = self.gaps.hides(span.from);
        match switch.outgoing_state {
            ThreadState::Waiting(reason) => live.phase = ThreadPhase::Waiting(reason),
            ThreadState::Runnable => {
                live.phase = ThreadPhase::Preempted { cpu: switch.cpu };
                live.wake = None;
            }
            ThreadState::Dead => {
                live.phase = ThreadPhase::Dead;
                live.wake = None;
                self.note_exit(timeline, thread);
            }
            _ => {
                live.phase = ThreadPhase::Unknown;
                live.wake = None;
            }
        }
    }

    /// Writes the time that `thread` was off the CPUs, and notes that it is running.
    #[inline(always)]
    fn enter(&mut self, timeline: &mut Timeline, thread: ThreadIndex, switch: &ContextSwitch) {
        self.lose_track_of(thread);
        self.end_time_off(timeline, thread, switch.cpu);
        let live = &mut self.live[thread.at()];
        live.phase = ThreadPhase::Running { cpu: switch.cpu, priority: switch.incoming_priority };
        live.since = self.now;
        live.has_switched = true;
    }

    /// Writes the wait and the ready interval of a thread that is entering `next_cpu`.
    #[inline(always)]
    fn end_time_off(&mut self, timeline: &mut Timeline, thread: ThreadIndex, next_cpu: Option<u32>) {
        let live = &mut self.live[thread.at()];
        let since = live.since;
        let phase = live.phase;
        let may_have_hidden_wake = live.may_have_hidden_wake;
        let Some(pending) = live.wake.take() else {
            let span = Span::new(since, self.now);
            let is_hidden = self.gaps.hides(since);
            // If a gap or a filter may have hidden the wake-up, an unknown part of the interval was ready time.
            let lacks_its_wake =
                || timeline.has_wake_ups && (may_have_hidden_wake || timeline.coverage.filter.is_some());
            // Each arm has its own call of `push`, so that it is inlined with a constant state.
            match phase {
                ThreadPhase::Waiting(reason) if !is_hidden && !lacks_its_wake() => {
                    self.push(timeline, thread, State::Waiting(reason), span)
                }
                ThreadPhase::Preempted { cpu }
                    if !is_hidden || self.stayed_queued(timeline, cpu, next_cpu, span) =>
                {
                    self.push(
                        timeline,
                        thread,
                        State::Ready { cause: ReadyCause::Preempted, settled: true },
                        span,
                    )
                }
                _ => self.push_unknown(timeline, thread, span),
            }
            return;
        };
        let woken = pending.wake.time.max(since);
        let wait = Span::new(since, woken);
        let delay = Span::new(woken, self.now);
        match phase {
            ThreadPhase::Waiting(reason) if !pending.wait_is_hidden => {
                self.push(timeline, thread, State::Waiting(reason), wait)
            }
            _ => self.push_unknown(timeline, thread, wait),
        }
        // After an early wake-up the thread may have slept all the same, until a wake-up that a gap hides. So an early
        // wake-up does not show that the thread was on a run queue.
        let queue = if pending.is_early { None } else { pending.target.map(u32::from) };
        if !self.gaps.hides(woken) || self.stayed_queued(timeline, queue, next_cpu, delay) {
            self.push(
                timeline,
                thread,
                State::Ready { cause: ReadyCause::Woken(pending.wake), settled: true },
                delay,
            );
        } else {
            self.push_unknown(timeline, thread, delay);
        }
    }

    /// Notes a wake-up, which is written when its thread next enters a CPU. A wake-up of a thread that is ready already
    /// is ignored, unless it shows that a run is missing.
    #[inline]
    pub(super) fn wake_up(&mut self, timeline: &mut Timeline, wake_up: &WakeUp) {
        if wake_up.tid == Tid::IDLE {
            return;
        }
        let Some(thread) =
            self.thread_with_tid(wake_up.tid).or_else(|| self.thread_first_seen_woken(timeline, wake_up.tid))
        else {
            return;
        };
        let live = &self.live[thread.at()];
        // A new thread's first wake-up is recorded even where no other is.
        timeline.has_wake_ups |= live.has_switched || timeline.thread(thread).started.is_none();
        let is_early = matches!(live.phase, ThreadPhase::Running { .. });
        // On Linux, an interrupt that wakes the very thread that it interrupts only keeps that thread from sleeping.
        if let (
            ThreadPhase::Running { cpu: Some(cpu), .. },
            WakeContext::Interrupt | WakeContext::SoftInterrupt,
        ) = (live.phase, wake_up.context)
            && wake_up.cpu == Some(cpu)
            && !timeline.is_windows()
            && !self.gaps.hides(live.since)
        {
            return;
        }
        let is_awake = matches!(live.phase, ThreadPhase::Preempted { .. } | ThreadPhase::Dead)
            || live.wake.is_some_and(|pending| !pending.is_early);
        let wait_is_hidden = self.gaps.hides(live.since) && !self.is_bound_to_a_covered_cpu(timeline, thread);
        if is_awake {
            let ran_unseen = self.forget_if_ran_unseen(thread);
            if !ran_unseen {
                return;
            }
        }
        let waker = self.waker(timeline, wake_up);
        if let Some(waker) = waker.thread() {
            timeline.last_woke[waker.at()] = self.now;
        }
        let wake = Wake { time: self.now, waker };
        self.live[thread.at()].wake =
            Some(PendingWake { wake, is_early, wait_is_hidden, target: wake_up.target });
    }

    /// Handles a wake-up of a thread that is thought to be ready. If the thread must have run and slept unseen, its
    /// state becomes unknown and this returns true.
    #[cold]
    fn forget_if_ran_unseen(&mut self, thread: ThreadIndex) -> bool {
        let live = &mut self.live[thread.at()];
        let ready_from = live.wake.map_or(live.since, |pending| pending.wake.time);
        let is_second_waking =
            live.wake.is_some() && self.setup.has_waking && self.now - ready_from >= DISTINCT_WAKINGS_NANOS;
        let is_hidden = self.gaps.hides(ready_from);
        // If only the thread's switches out are recorded, this is an early wake-up during its next run.
        if live.phase == ThreadPhase::Dead
            || live.recorded_switches == RecordedSwitches::Leaving
            || !is_hidden && !is_second_waking
        {
            return false;
        }
        self.has_missing_run |= !is_hidden;
        live.phase = ThreadPhase::Unknown;
        true
    }

    /// Who caused a wake-up: an interrupt, or else whoever was running on the CPU that recorded it.
    #[inline(always)]
    fn waker(&mut self, timeline: &mut Timeline, wake_up: &WakeUp) -> Waker {
        let cpu_number = wake_up.cpu.unwrap_or(0);
        let waker_of_thread = match wake_up.context {
            WakeContext::Interrupt => return Waker::Interrupt(cpu_number),
            WakeContext::SoftInterrupt => return Waker::SoftInterrupt(cpu_number),
            WakeContext::Dpc => return Waker::Dpc(cpu_number),
            WakeContext::Thread => Waker::Thread,
            _ => Waker::During,
        };
        let named = if wake_up.names_running { wake_up.running } else { None };
        let cpu = wake_up.cpu.and_then(|cpu| self.cpus.get(cpu as usize));
        let is_known = |cpu: &&LiveCpu| {
            !self.gaps_on(wake_up.cpu).hides(cpu.since) && self.watch_of(cpu.occupant).sees_leaving()
        };
        let occupant = cpu.filter(is_known).map(|cpu| cpu.occupant);
        // A deferred switch on that CPU is newer than the occupant that the builder has for it.
        let deferred = self.deferred.iter().rfind(|switch| switch.cpu == wake_up.cpu);
        let (running, occupant) = match deferred {
            Some(switch) => (named.or(switch.incoming), None),
            None => (named, occupant),
        };
        match (running, occupant) {
            (Some(Tid::IDLE), _) | (None, Some(Occupant::Idle)) => Waker::Idle(cpu_number),
            (running, Some(Occupant::Thread(thread)))
                if running.is_none_or(|tid| tid == self.live[thread.at()].tid) =>
            {
                waker_of_thread(thread)
            }
            (Some(tid), _) => waker_of_thread(self.latest_thread(timeline, tid)),
            (None, _) => Waker::Unknown,
        }
    }
}
