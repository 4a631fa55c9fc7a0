//! Writing any trace's events as a Perfetto trace.

use std::io::Write;

use rustc_hash::{FxHashMap, FxHashSet};

use super::bundles::{Bundles, CompactWaking};
use super::ending::{self, name_of, write_packet};
use super::marks::{self, Tracks};
use super::schema::{CLOCK_BOOT, CLOCK_REALTIME, event, own, packet, waking};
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
const DEAD: u64 = 32;
const RUNS_SEQUENCE: u64 = marks::SEQUENCE + 3;

pub struct Converter<'a> {
    cut: &'a Cut<'a>,
    bundles: Bundles<'a>,
    /// Each tid's lifetimes, in order.
    threads: FxHashMap<Tid, Vec<&'a PlannedThread>>,
    /// The threads that have yet to end, the last first.
    ending: Vec<&'a PlannedThread>,
    /// Whom each CPU last switched to.
    occupants: FxHashMap<u32, Option<Tid>>,
    /// The CPUs with a switch at the very start.
    begun: FxHashSet<u32>,
}

impl<'a> Converter<'a> {
    pub fn new(cut: &'a Cut<'a>, out: &'a mut Output) -> Fallible<Converter<'a>> {
        let boot = cut.plan.span.from.nanos();
        let clock = |id: u64, nanos: u64| Message::default().number(1, id).number(2, nanos);
        let mut snapshot = Message::default().bytes(1, clock(CLOCK_BOOT, boot));
        if let Some(offset) = cut.plan.clock.wall_offset {
            snapshot.push(1, &clock(CLOCK_REALTIME, boot.wrapping_add_signed(offset)).0);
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
            begun: FxHashSet::default(),
        })
    }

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

    fn named(&self, tid: Tid, time: Time) -> Message {
        Message::default().bytes(1, self.name(tid, time)).number(2, tid.0.into())
    }

    /// Takes the events of the cut's span, in time order.
    #[deny(clippy::wildcard_enum_match_arm)]
    pub fn event(&mut self, source: &Event) {
        match source {
            // Half a switch would leave Perfetto running a thread for ever. `finish` draws those runs.
            Event::Switch(switch) if switch.sides == Sides::Both || !self.cut.plan.cpus.is_empty() => {
                self.switch(switch)
            }
            Event::WakeUp(wake_up) => self.wake_up(wake_up),
            Event::ThreadStart(start) => self.start(start),
            Event::ThreadExit(exit) => {
                self.end_threads(|thread| thread.life.to < exit.time);
                self.bundles.event(
                    exit.time,
                    0,
                    Some(exit.tid),
                    event::EXIT,
                    self.named(exit.tid, exit.time),
                );
            }
            Event::Loss(loss) => {
                self.bundles.loss(loss.cpu.unwrap_or(0));
                self.occupants.clear();
            }
            Event::TidSwap(swap) => self.swap(swap),
            // The plan has what these say.
            Event::Switch(_)
            | Event::ThreadInfo(_)
            | Event::Process(_)
            | Event::Mark(_)
            | Event::Suspension(_) => {}
            Event::CompactSwitch(_) | Event::Module(_) | Event::StartAddress(_) | Event::Sighting(_) => {}
            // `finish` is given those that the cut holds.
            Event::Activity(_) => {}
        }
    }

    /// Perfetto ends a thread when its task is freed, and not when it exits.
    fn end_threads(&mut self, is_over: impl Fn(&PlannedThread) -> bool) {
        while let Some(thread) = self.ending.pop_if(|thread| is_over(thread)) {
            let task =
                Message::default().bytes(1, name_of(self.cut.plan, thread)).number(2, thread.tid.0.into());
            self.bundles.event(thread.life.to, 0, Some(Tid::IDLE), event::FREE, task);
        }
    }

    fn switch(&mut self, switch: &ContextSwitch) {
        self.end_threads(|thread| thread.life.to < switch.time);
        // These numbers mean the same on every kernel, so the file needs no kernel version.
        let state = match switch.outgoing_state {
            ThreadState::Runnable => Some(0),
            ThreadState::Waiting(WaitReason::UNINTERRUPTIBLE) => Some(2),
            ThreadState::Waiting(_) => Some(1),
            ThreadState::Dead => Some(DEAD),
            ThreadState::Unknown => None,
        };
        let side = |message: Message, first_field: u32, tid: Option<Tid>, priority: Option<i16>| {
            let Some(tid) = tid else { return message };
            let message =
                message.bytes(first_field, self.name(tid, switch.time)).number(first_field + 1, tid.0.into());
            message.optional(first_field + 2, priority.map(|priority| i64::from(priority) as u64))
        };
        let message =
            side(Message::default(), 1, switch.outgoing, switch.outgoing_priority).optional(4, state);
        let message = side(message, 5, switch.incoming, switch.incoming_priority);
        let reason = match switch.outgoing_state {
            ThreadState::Waiting(WaitReason::SLEEP | WaitReason::UNINTERRUPTIBLE) => None,
            ThreadState::Waiting(reason) => Some(reason.code().into()),
            _ => None,
        };
        let message = message.optional(own::WAIT_REASON, reason);
        let cpu = switch.cpu.unwrap_or(0);
        self.begun.extend((switch.time == self.cut.plan.span.from).then_some(cpu));
        self.occupants.insert(cpu, switch.incoming);
        self.bundles.event(switch.time, cpu, switch.outgoing, event::SWITCH, message);
    }

    /// Perfetto takes interrupt flags only from the compact form, which cannot name the waker.
    fn wake_up(&mut self, wake_up: &WakeUp) {
        let WakeUp { time, tid, target, .. } = *wake_up;
        let running = wake_up.running.filter(|_| wake_up.names_running);
        self.end_threads(|thread| thread.life.to < time);
        let flags = match wake_up.context {
            WakeContext::Thread => Some(0),
            WakeContext::Interrupt => Some(0x08),
            WakeContext::SoftInterrupt => Some(0x10),
            WakeContext::Dpc => Some(0x10 | own::DPC_FLAG),
            WakeContext::Unrecorded => None,
        };
        let cpu = wake_up.cpu.unwrap_or(0);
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
                let payload = self.named(tid, time).optional(waking::TARGET, target.map(u64::from));
                self.bundles.event(time, cpu, running, event::WAKING, payload.optional(own::FLAGS, flags));
            }
        }
    }

    fn start(&mut self, start: &ThreadStart) {
        const CLONE_THREAD: u64 = 0x10000;
        self.end_threads(|thread| {
            thread.life.to < start.time
                || thread.life.to == start.time
                    && thread.tid == start.tid
                    && thread.started != Some(start.time)
        });
        // Perfetto takes a new thread's process from the thread that made it.
        let parent = start.pid.map(|pid| Tid(pid.0)).filter(|&leader| leader != start.tid);
        let task =
            Message::default().number(1, start.tid.0.into()).bytes(2, self.name(start.tid, start.time));
        let task = task.number(3, if parent.is_some() { CLONE_THREAD } else { 0 });
        self.bundles.event(start.time, 0, parent.or(Some(Tid::IDLE)), event::NEW_TASK, task);
    }

    /// To Perfetto, a thread that leaves a CPU under another tid than it entered with is an error.
    fn swap(&mut self, swap: &TidSwap) {
        self.end_threads(|thread| thread.life.to < swap.time);
        let cpu_of = |tid: Tid| {
            self.occupants.iter().find(|&(_, &occupant)| occupant == Some(tid)).map(|(&cpu, _)| cpu)
        };
        for (cpu, old, new) in
            [(cpu_of(swap.leader), swap.leader, swap.caller), (cpu_of(swap.caller), swap.caller, swap.leader)]
        {
            let Some(cpu) = cpu else { continue };
            let switch = self
                .named(old, swap.time)
                .number(4, DEAD)
                .bytes(5, self.name(old, swap.time))
                .number(6, new.0.into());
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
        self.threads.extend(leader.map(|leader| (swap.caller, leader)));
        self.threads.extend(caller.map(|caller| (swap.leader, caller)));
    }

    /// Perfetto draws a run only from its switch in. This puts one a nanosecond before the range, where runlane
    /// does not read it, for each run that is under way.
    fn begin_first_runs(&mut self) {
        let plan = self.cut.plan;
        for (cpu, ends) in (0..).zip(&plan.cpus) {
            let Some(Occupant::Thread(thread)) = ends.head.first().map(|cpu_slice| cpu_slice.state) else {
                continue;
            };
            if self.begun.contains(&cpu) || plan.span.from == Time::MIN {
                continue;
            }
            let thread = &plan.threads[thread.at()];
            let priority = match thread.ends.head.first().map(|run| run.state) {
                Some(State::Running { priority, .. }) => priority,
                _ => None,
            };
            let switch = Message::default()
                .number(2, 0)
                .bytes(5, name_of(plan, thread))
                .number(6, thread.first_tid.0.into());
            let switch = switch.optional(7, priority.map(|priority| i64::from(priority) as u64));
            self.bundles.lone_event(plan.span.from.shifted(-1), cpu, event::SWITCH, switch);
        }
    }

    /// As the kernel's own events, from which Perfetto draws its tracks of frequency.
    fn power_events(&mut self, activity: &[ActivityEvent]) {
        let plan = self.cut.plan;
        self.bundles.start_over();
        for event in activity {
            if let &ActivityEvent::Counter(CounterValue { time, ref name, cpu: Some(cpu), value, .. }) = event
                && (cpu as usize) < plan.cpus.len()
            {
                let kind = if name == CounterValue::FREQUENCY { event::FREQUENCY } else { event::IDLE };
                let payload = Message::default()
                    .number(1, u64::from(value.as_f64() as i64 as u32))
                    .number(2, cpu.into());
                self.bundles.event(plan.reach().clamp(time), cpu, Some(Tid::IDLE), kind, payload);
            }
        }
    }

    /// `stacks` have their names.
    pub fn finish(mut self, stacks: &Stacks, activity: &[ActivityEvent]) -> Fallible<()> {
        self.end_threads(|_| true);
        self.begin_first_runs();
        self.power_events(activity);
        let plan = self.cut.plan;
        let out = self.bundles.finish()?;
        let mut recorded = Tracks { sequence: RECORDED_MARKS_SEQUENCE, out: Vec::new() };
        let comments: Vec<Mark> =
            plan.recorded_marks.iter().filter(|mark| !mark.is_also_a_slice()).cloned().collect();
        recorded.marks("recorded marks", &comments);
        out.write_all(&recorded.out)?;
        // Without CPUs there are no scheduling slices, so each thread's runs go on a track.
        for (track, thread) in (0..).zip(&plan.threads).filter(|_| plan.cpus.is_empty()) {
            let mut runs = Tracks { sequence: RUNS_SEQUENCE, out: Vec::new() };
            runs.describe(track, &format!("{} {}", name_of(plan, thread), thread.tid));
            for run in thread.ends.head.iter().filter(|interval| interval.state.is_running()) {
                runs.slice(track, run.span.from, Some(run.span.to), "running", &[]);
            }
            out.write_all(&runs.out)?;
        }
        write_samples::write(stacks, plan, out)?;
        write_activity::write(activity, plan, out)?;
        ending::write(self.cut, &FxHashSet::default(), out)
    }
}
