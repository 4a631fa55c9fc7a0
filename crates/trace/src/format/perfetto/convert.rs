//! Writes a time range of a trace in any format as a Perfetto trace. Scheduler events become the ftrace events that
//! Perfetto draws its tracks from.
//!
//! The range is called a *cut*. Its *plan* stores what its events alone cannot give, such as the threads and their
//! states at its start. The plan's `reach` is the range that was asked for. *Activity* is what a trace holds beside
//! scheduling: slices, counters, interrupts and disk requests. A *bundle* is a packet with a batch of one CPU's kernel
//! events, where switches and wake-ups can be *compact*: stored as columns. A CPU's *occupant* is the thread that runs
//! on it, and a *run* is one span in which a thread runs.

use std::io::Write;

use rustc_hash::{FxHashMap, FxHashSet};

use super::bundles::{Bundles, CompactWaking};
use super::ending::{self, name_of, write_packet};
use super::marks::{self, TrackWriter};
use super::schema::{
    self, CLOCK_BOOT, CLOCK_REALTIME, event, new_task, own, packet, power, sched_switch, task_event,
};
use super::{write_activity, write_samples};
use crate::base::error::Fallible;
use crate::base::wire::Message;
use crate::event::{
    ActivityEvent, ContextSwitch, CounterValue, Event, Mark, Occupant, PlannedThread, Sides, State,
    ThreadStart, ThreadState, Tid, TidSwap, Time, WaitReason, WakeContext, WakeUp,
};
use crate::format::reader::{Cut, Output};
use crate::stacks::Stacks;

const RECORDED_MARKS_SEQUENCE: u64 = marks::SEQUENCE + 2;
const RUNS_SEQUENCE: u64 = marks::SEQUENCE + 3;

/// The CPU whose bundle takes an event that has no CPU of its own.
const DEFAULT_CPU: u32 = 0;

// Values of `prev_state` that mean the same on every kernel, so that the file needs no kernel version.
const RUNNABLE: u64 = 0;
const SLEEPING: u64 = 1;
const UNINTERRUPTIBLE: u64 = 2;
const DEAD: u64 = 32;

// Bits of `common_flags`.
const IN_HARD_INTERRUPT: u64 = 0x08;
const IN_SOFT_INTERRUPT: u64 = 0x10;

/// Writes one converted trace. Give it each event with [`Self::event`], and then call [`Self::finish`].
pub struct Converter<'a> {
    cut: &'a Cut<'a>,
    bundles: Bundles<'a>,
    /// The threads that have had each tid, in order.
    threads: FxHashMap<Tid, Vec<&'a PlannedThread>>,
    /// The threads that exit and have not been ended yet, with the next to end last.
    ending: Vec<&'a PlannedThread>,
    /// The thread that each CPU last switched to.
    occupants: FxHashMap<u32, Option<Tid>>,
    /// The CPUs with a switch at the very start of the range.
    cpus_switched_at_start: FxHashSet<u32>,
}

impl<'a> Converter<'a> {
    pub fn new(cut: &'a Cut<'a>, out: &'a mut Output) -> Fallible<Converter<'a>> {
        let boot = cut.plan.span.from.nanos();
        let clock = |id: u64, nanos: u64| {
            Message::default()
                .number(schema::snapshot::CLOCK_ID, id)
                .number(schema::snapshot::TIMESTAMP, nanos)
        };
        let mut snapshot = Message::default().bytes(schema::snapshot::CLOCK, clock(CLOCK_BOOT, boot));
        if let Some(offset) = cut.plan.clock.wall_offset {
            snapshot
                .push(schema::snapshot::CLOCK, &clock(CLOCK_REALTIME, boot.wrapping_add_signed(offset)).0);
        }
        write_packet(out, packet::CLOCK_SNAPSHOT, snapshot)?;
        let mut threads: FxHashMap<Tid, Vec<&PlannedThread>> = FxHashMap::default();
        for thread in &cut.plan.threads {
            threads.entry(thread.first_tid).or_default().push(thread);
        }
        let mut ending: Vec<&PlannedThread> =
            cut.plan.threads.iter().filter(|thread| thread.exited.is_some()).collect();
        ending.sort_by_key(|thread| std::cmp::Reverse(thread.life.to));
        Ok(Converter {
            cut,
            bundles: Bundles::new(out),
            threads,
            ending,
            occupants: FxHashMap::default(),
            cpus_switched_at_start: FxHashSet::default(),
        })
    }

    /// The thread that had `tid` at `time`.
    fn thread(&self, tid: Tid, time: Time) -> Option<&'a PlannedThread> {
        let lifetimes = self.threads.get(&tid)?;
        Some(lifetimes[lifetimes.partition_point(|thread| thread.life.from <= time).saturating_sub(1)])
    }

    fn name(&self, tid: Tid, time: Time) -> &'a str {
        if tid == Tid::IDLE {
            "swapper"
        } else {
            self.thread(tid, time).map_or("", |thread| name_of(self.cut.plan, thread))
        }
    }

    /// The start of an event's payload about one task: its name and tid.
    fn task_payload(&self, tid: Tid, time: Time) -> Message {
        Message::default().bytes(task_event::COMM, self.name(tid, time)).number(task_event::PID, tid.0.into())
    }

    /// Takes the events of the cut's span, in time order.
    #[deny(clippy::wildcard_enum_match_arm)]
    pub fn event(&mut self, source: &Event) {
        match source {
            // In a trace without CPUs, half a switch would leave Perfetto running a thread for ever. A half switch
            // gives only the thread that leaves or the one that enters. `finish` draws such a trace's runs.
            Event::Switch(switch) if switch.sides == Sides::Both || !self.cut.plan.cpus.is_empty() => {
                self.switch(switch)
            }
            Event::WakeUp(wake_up) => self.wake_up(wake_up),
            Event::ThreadStart(start) => self.start(start),
            Event::ThreadExit(exit) => {
                self.end_threads(|thread| thread.life.to < exit.time);
                self.bundles.event(
                    exit.time,
                    DEFAULT_CPU,
                    Some(exit.tid),
                    event::EXIT,
                    self.task_payload(exit.tid, exit.time),
                );
            }
            Event::Loss(loss) => {
                self.bundles.loss(loss.cpu.unwrap_or(DEFAULT_CPU));
                self.occupants.clear();
            }
            Event::TidSwap(swap) => self.swap(swap),
            // The plan holds what these events say.
            Event::Switch(_)
            | Event::ThreadInfo(_)
            | Event::Process(_)
            | Event::Mark(_)
            | Event::Suspension(_) => {}
            Event::CompactSwitch(_) | Event::Module(_) | Event::StartAddress(_) | Event::Sighting(_) => {}
            // The cut's activity is passed to `finish`.
            Event::Activity(_) => {}
        }
    }

    /// Writes `sched_process_free` for each next thread whose life `is_over`. Perfetto ends a thread on that event,
    /// and not on its exit.
    fn end_threads(&mut self, is_over: impl Fn(&PlannedThread) -> bool) {
        while let Some(thread) = self.ending.pop_if(|thread| is_over(thread)) {
            let task = Message::default()
                .bytes(task_event::COMM, name_of(self.cut.plan, thread))
                .number(task_event::PID, thread.tid.0.into());
            self.bundles.event(thread.life.to, DEFAULT_CPU, Some(Tid::IDLE), event::FREE, task);
        }
    }

    fn switch(&mut self, switch: &ContextSwitch) {
        self.end_threads(|thread| thread.life.to < switch.time);
        let state = match switch.outgoing_state {
            ThreadState::Runnable => Some(RUNNABLE),
            ThreadState::Waiting(WaitReason::UNINTERRUPTIBLE) => Some(UNINTERRUPTIBLE),
            ThreadState::Waiting(_) => Some(SLEEPING),
            ThreadState::Dead => Some(DEAD),
            ThreadState::Unknown => None,
        };
        let mut message = Message::default();
        if let Some(tid) = switch.outgoing {
            message = message
                .bytes(sched_switch::PREV_COMM, self.name(tid, switch.time))
                .number(sched_switch::PREV_PID, tid.0.into())
                .optional(sched_switch::PREV_PRIO, switch.outgoing_priority.map(encoded_priority));
        }
        message = message.optional(sched_switch::PREV_STATE, state);
        if let Some(tid) = switch.incoming {
            message = message
                .bytes(sched_switch::NEXT_COMM, self.name(tid, switch.time))
                .number(sched_switch::NEXT_PID, tid.0.into())
                .optional(sched_switch::NEXT_PRIO, switch.incoming_priority.map(encoded_priority));
        }
        let reason = match switch.outgoing_state {
            ThreadState::Waiting(WaitReason::SLEEP | WaitReason::UNINTERRUPTIBLE) => None,
            ThreadState::Waiting(reason) => Some(reason.code().into()),
            _ => None,
        };
        let message = message.optional(own::WAIT_REASON, reason);
        let cpu = switch.cpu.unwrap_or(DEFAULT_CPU);
        if switch.time == self.cut.plan.span.from {
            self.cpus_switched_at_start.insert(cpu);
        }
        self.occupants.insert(cpu, switch.incoming);
        self.bundles.event(switch.time, cpu, switch.outgoing, event::SWITCH, message);
    }

    /// Writes a wake-up in the compact form where it can, since Perfetto takes interrupt flags only from that. The
    /// compact form implies that the waker is the CPU's occupant, so it is used only if that holds.
    fn wake_up(&mut self, wake_up: &WakeUp) {
        let WakeUp { time, tid, target, .. } = *wake_up;
        let running = if wake_up.names_running { wake_up.running } else { None };
        self.end_threads(|thread| thread.life.to < time);
        let flags = match wake_up.context {
            WakeContext::Thread => Some(0),
            WakeContext::Interrupt => Some(IN_HARD_INTERRUPT),
            WakeContext::SoftInterrupt => Some(IN_SOFT_INTERRUPT),
            WakeContext::Dpc => Some(IN_SOFT_INTERRUPT | own::DPC_FLAG),
            WakeContext::Unrecorded => None,
        };
        let cpu = wake_up.cpu.unwrap_or(DEFAULT_CPU);
        let implies_waker = |&occupant: &Tid| running.is_none_or(|named| named == occupant);
        match flags {
            Some(flags) if self.occupants.get(&cpu).and_then(Option::as_ref).is_some_and(implies_waker) => {
                let name = self.name(tid, time);
                self.bundles.compact_waking(
                    time,
                    cpu,
                    CompactWaking { tid, name, target, flags, waker: running },
                );
            }
            _ => {
                let payload =
                    self.task_payload(tid, time).optional(task_event::TARGET_CPU, target.map(u64::from));
                self.bundles.event(time, cpu, running, event::WAKING, payload.optional(own::FLAGS, flags));
            }
        }
    }

    fn start(&mut self, start: &ThreadStart) {
        const CLONE_THREAD: u64 = 0x10000;
        self.end_threads(|thread| {
            // A thread that hands its tid to this one at the same instant must end first.
            let is_predecessor =
                thread.life.to == start.time && thread.tid == start.tid && thread.started != Some(start.time);
            thread.life.to < start.time || is_predecessor
        });
        // Perfetto takes a new thread's process from the thread that made it.
        let parent = start.pid.map(|pid| Tid(pid.0)).filter(|&leader| leader != start.tid);
        let task = Message::default()
            .number(new_task::PID, start.tid.0.into())
            .bytes(new_task::COMM, self.name(start.tid, start.time));
        let task = task.number(new_task::CLONE_FLAGS, if parent.is_some() { CLONE_THREAD } else { 0 });
        self.bundles.event(start.time, DEFAULT_CPU, parent.or(Some(Tid::IDLE)), event::NEW_TASK, task);
    }

    /// Handles an exec's exchange of tids. To Perfetto it is an error if a thread leaves a CPU under another tid than
    /// it entered with, so each running side gets a made-up switch from its old tid to its new one.
    fn swap(&mut self, swap: &TidSwap) {
        self.end_threads(|thread| thread.life.to < swap.time);
        let cpu_of = |tid: Tid| {
            self.occupants.iter().find(|&(_, &occupant)| occupant == Some(tid)).map(|(&cpu, _)| cpu)
        };
        for (cpu, old, new) in
            [(cpu_of(swap.leader), swap.leader, swap.caller), (cpu_of(swap.caller), swap.caller, swap.leader)]
        {
            let Some(cpu) = cpu else { continue };
            let name = self.name(old, swap.time);
            let switch = Message::default()
                .bytes(sched_switch::PREV_COMM, name)
                .number(sched_switch::PREV_PID, old.0.into())
                .number(sched_switch::PREV_STATE, DEAD)
                .bytes(sched_switch::NEXT_COMM, name)
                .number(sched_switch::NEXT_PID, new.0.into());
            self.bundles.event(
                swap.time,
                cpu,
                Some(old),
                event::SWITCH,
                switch.number(own::IS_RENUMBERING, 1),
            );
            self.occupants.insert(cpu, Some(new));
        }
        let leader = self.threads.remove(&swap.leader);
        let caller = self.threads.remove(&swap.caller);
        if let Some(leader) = leader {
            self.threads.insert(swap.caller, leader);
        }
        if let Some(caller) = caller {
            self.threads.insert(swap.leader, caller);
        }
    }

    /// Adds a switch in for each run that is under way when the range starts, since Perfetto draws a run only from
    /// its switch in. The switch goes a nanosecond before the range, where runlane does not read it.
    fn begin_first_runs(&mut self) {
        let plan = self.cut.plan;
        for (cpu, ends) in (0..).zip(&plan.cpus) {
            // `head` has the CPU's first slices in the cut, so this is what it runs at the start.
            let Some(Occupant::Thread(thread)) = ends.head.first().map(|cpu_slice| cpu_slice.state) else {
                continue;
            };
            if self.cpus_switched_at_start.contains(&cpu) || plan.span.from == Time::MIN {
                continue;
            }
            let thread = &plan.threads[thread.at()];
            let priority = match thread.ends.head.first().map(|run| run.state) {
                Some(State::Running { priority, .. }) => priority,
                _ => None,
            };
            let switch = Message::default()
                .number(sched_switch::PREV_PID, Tid::IDLE.0.into())
                .bytes(sched_switch::NEXT_COMM, name_of(plan, thread))
                .number(sched_switch::NEXT_PID, thread.first_tid.0.into())
                .optional(sched_switch::NEXT_PRIO, priority.map(encoded_priority));
            self.bundles.lone_event(plan.span.from.shifted(-1), cpu, event::SWITCH, switch);
        }
    }

    /// Writes the CPUs' counters as `cpu_frequency` and `cpu_idle` events, from which Perfetto draws its own tracks.
    fn power_events(&mut self, activity: &[ActivityEvent]) {
        let plan = self.cut.plan;
        self.bundles.flush_all();
        for event in activity {
            if let &ActivityEvent::Counter(CounterValue { time, ref name, cpu: Some(cpu), value, .. }) = event
                && (cpu as usize) < plan.cpus.len()
            {
                let kind = if name == CounterValue::FREQUENCY { event::FREQUENCY } else { event::IDLE };
                let payload = Message::default()
                    .number(power::STATE, u64::from(value.as_f64() as i64 as u32))
                    .number(power::CPU, cpu.into());
                self.bundles.event(plan.reach().clamp(time), cpu, Some(Tid::IDLE), kind, payload);
            }
        }
    }

    /// Writes all that follows the scheduler's events. The frames of `stacks` must already be named.
    pub fn finish(mut self, stacks: &Stacks, activity: &[ActivityEvent]) -> Fallible<()> {
        self.end_threads(|_| true);
        self.begin_first_runs();
        self.power_events(activity);
        let plan = self.cut.plan;
        let out = self.bundles.finish()?;
        let mut recorded = TrackWriter { sequence: RECORDED_MARKS_SEQUENCE, out: Vec::new() };
        let comments: Vec<Mark> =
            plan.recorded_marks.iter().filter(|mark| !mark.is_also_a_slice()).cloned().collect();
        recorded.marks("recorded marks", &comments);
        out.write_all(&recorded.out)?;
        // Without CPUs there are no scheduling slices, so each thread's runs go on a track.
        if plan.cpus.is_empty() {
            for (track, thread) in (0..).zip(&plan.threads) {
                let mut runs = TrackWriter { sequence: RUNS_SEQUENCE, out: Vec::new() };
                runs.describe(track, &format!("{} {}", name_of(plan, thread), thread.tid));
                for run in thread.ends.head.iter().filter(|interval| interval.state.is_running()) {
                    runs.slice(track, run.span.from, Some(run.span.to), "running", &[]);
                }
                out.write_all(&runs.out)?;
            }
        }
        write_samples::write(stacks, plan, out)?;
        write_activity::write(activity, plan, out)?;
        let described_processes = FxHashSet::default();
        ending::write(self.cut, &described_processes, out)
    }
}

/// A priority as protobuf encodes a signed number.
fn encoded_priority(priority: i16) -> u64 {
    i64::from(priority) as u64
}
