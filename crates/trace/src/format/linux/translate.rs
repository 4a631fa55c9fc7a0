//! Turns Linux records, in time order, into events. This is where tasks get names, processes and exits.

mod exec;
mod lives;
mod markers;
mod states;
mod suspend;
mod tasks;

use rustc_hash::FxHashMap;

use super::record::{Comm, KernelEvent, LinuxRecord, StateChange, Switch, Task, WakeKind};
use crate::base::{limits, prefetch};
use crate::event::{
    ContextSwitch, CutPlan, Emit, Event, Pid, Sides, Sighting, ThreadExit, ThreadInfo, ThreadState, Tid,
    Time, WakeContext, WakeUp,
};
use crate::format::payloads::Payloads;

/// What is known of the latest task with a tid.
#[derive(Clone, Copy, Default)]
struct Known {
    comm: Comm,
    pid: Option<Pid>,
    /// The pid comes from taking a parent for its process's leader, and any evidence overrides it.
    pid_is_guess: bool,
    parent: i32,
    /// Consumers have heard of it. A task that is merely listed gets no lane.
    seen: bool,
    /// Forked and not yet run, so that another fork record is about the same task.
    newborn: bool,
    exited: bool,
    dead: bool,
}

#[derive(Clone, Copy)]
struct Cpu {
    /// -1 if unknown.
    current: i32,
    /// perf repeats a few records when it loses others.
    last_switch: (Time, i32, i32),
}

const UNKNOWN_CPU: Cpu = Cpu { current: -1, last_switch: (Time::MIN, -1, -1) };

#[derive(Default)]
pub struct Translator {
    tasks: tasks::Tasks,
    cpus: Vec<Cpu>,
    has_waking: bool,
    /// A cut lists its swaps, since it may lack the events by which they are noticed.
    swaps_are_given: bool,
    has_missed_switches: bool,
    suspending: Option<suspend::Suspending>,
    open_ranges: FxHashMap<markers::RangeKey, Vec<(Time, String)>>,
}

fn tid(id: i32) -> Option<Tid> {
    u32::try_from(id).ok().map(Tid)
}

fn pid(id: i32) -> Option<Pid> {
    (id > 0).then_some(Pid(id as u32))
}

impl Translator {
    /// `has_waking`: the trace has `sched_waking`, so `sched_wakeup` would count each wake-up twice.
    pub fn new(has_waking: bool, cut: Option<&CutPlan>) -> Translator {
        let mut translator =
            Translator { has_waking, swaps_are_given: cut.is_some(), ..Translator::default() };
        if let Some(plan) = cut {
            let current = |cpu: usize| plan.first_on_cpu(cpu).map_or(-1, |tid| tid.0 as i32);
            translator.cpus =
                (0..plan.cpus.len()).map(|cpu| Cpu { current: current(cpu), ..UNKNOWN_CPU }).collect();
            for thread in
                plan.threads.iter().filter(|thread| thread.exited.is_some_and(|exit| exit < plan.span.from))
            {
                translator.tasks.entry(thread.first_tid.0 as i32).exited = true;
            }
        }
        translator
    }

    pub fn task_count(&self) -> usize {
        self.tasks.len()
    }

    /// Takes note of an event that needs no translation.
    pub fn observe(&mut self, event: &Event) {
        if let Event::Loss(loss) = event {
            match loss.cpu {
                Some(cpu) => self.cpus.get_mut(cpu as usize).into_iter().for_each(|cpu| *cpu = UNKNOWN_CPU),
                None => self.cpus.fill(UNKNOWN_CPU),
            }
        }
        if let Event::TidSwap(swap) = event {
            self.exchange(swap.leader.0 as i32, swap.caller.0 as i32);
        }
    }

    /// Asks for what is known of the task that a record, soon to come, wakes or switches to.
    #[inline(always)]
    pub fn prefetch(&self, record: &LinuxRecord) {
        if self.tasks.len() > prefetch::THREADS_IN_CACHE
            && let KernelEvent::Switch(Switch { next: id, .. }) | KernelEvent::Wake { tid: id, .. } =
                record.event
            && let Some(known) = self.tasks.get(id)
        {
            prefetch::all_of(known);
        }
    }

    #[inline]
    pub fn translate(&mut self, time: Time, record: &LinuxRecord, payloads: &Payloads, out: &mut impl Emit) {
        let cpu = Some(record.cpu).filter(|&cpu| (cpu as usize) < limits::CPUS);
        if self.suspending.is_some() {
            self.notice_sleep(time, out);
        }
        match record.event {
            KernelEvent::Switch(ref switch) => self.switch(time, cpu, record.task, switch, out),
            KernelEvent::Wake { kind, tid: woken, comm, context, target } => {
                self.has_waking |= kind == WakeKind::Waking;
                if woken > 0 && !(kind == WakeKind::Wakeup && self.has_waking) {
                    let names_running = record.task.tid >= 0;
                    let running = if names_running { record.task.tid } else { self.current(cpu) };
                    // Only a thread can fork, whatever the trace omits.
                    let context = if kind == WakeKind::New { WakeContext::Thread } else { context };
                    let wake_up = WakeUp {
                        time,
                        cpu,
                        tid: Tid(woken as u32),
                        running: tid(running),
                        context,
                        target,
                        names_running,
                    };
                    self.wake(wake_up, kind, comm, out);
                }
            }
            // That match has an arm for each.
            _ => self.translate_rare(time, cpu, record, payloads, out),
        }
    }

    #[inline(never)]
    #[deny(clippy::wildcard_enum_match_arm)]
    fn translate_rare(
        &mut self,
        time: Time,
        cpu: Option<u32>,
        record: &LinuxRecord,
        payloads: &Payloads,
        out: &mut impl Emit,
    ) {
        let running = record.task.tid;
        if running > 0 && !matches!(record.event, KernelEvent::Sampled(_)) {
            self.notice_swap(time, cpu, running, false, out);
            self.learn_pid(time, record.task, out);
        }
        match record.event {
            KernelEvent::Fork { child: Task { tid: ..=0, .. }, .. }
            | KernelEvent::Exit { tid: ..=0, .. }
            | KernelEvent::Exec { tid: ..=0, .. }
            | KernelEvent::Listed { task: Task { tid: ..=0, .. }, .. }
            | KernelEvent::ChangeState(StateChange { tid: ..0, .. }) => {}
            KernelEvent::Fork { child, comm, is_thread } => {
                self.fork(time, running, child, comm, is_thread, out)
            }
            KernelEvent::Exit { tid, comm } => self.exit(time, tid, comm, out),
            KernelEvent::Exec { tid, old_tid, program } => {
                self.exec(time, tid, old_tid, payloads.text(program), out)
            }
            KernelEvent::Rename { tid, comm } => self.rename(time, tid.unwrap_or(running), comm, out),
            KernelEvent::Listed { task, comm } => self.list(time, task, comm, out),
            KernelEvent::ListedProcess(process) => lives::list_process(time, process, payloads, out),
            KernelEvent::ChangeState(change) => self.change_state(time, cpu, change, out),
            KernelEvent::Suspend(step) => self.suspend_step(time, step),
            KernelEvent::Sampled(comm) => self.sampled(time, record.task, comm, out),
            KernelEvent::Marker(text) => {
                self.marker(time, running, &String::from_utf8_lossy(payloads.get(text)), out);
            }
            // `translate` has taken these.
            KernelEvent::Switch(_) | KernelEvent::Wake { .. } => {}
            // The pass gives these to its pairer.
            KernelEvent::Step(_) => {}
        }
    }

    #[inline]
    fn current(&self, cpu: Option<u32>) -> i32 {
        cpu.and_then(|cpu| self.cpus.get(cpu as usize)).map_or(-1, |cpu| cpu.current)
    }

    #[inline(always)]
    fn switch(&mut self, time: Time, cpu: Option<u32>, task: Task, switch: &Switch, out: &mut impl Emit) {
        if let Some(cpu) = cpu.map(|cpu| cpu as usize) {
            if cpu >= self.cpus.len() {
                self.cpus.resize(cpu + 1, UNKNOWN_CPU);
            }
            let this = (time, switch.prev, switch.next);
            if std::mem::replace(&mut self.cpus[cpu].last_switch, this) == this && switch.prev >= 0 {
                return;
            }
        }
        let mut state = switch.state;
        if switch.prev > 0 && switch.prev != self.current(cpu) {
            self.notice_swap(time, cpu, switch.prev, state == ThreadState::Dead, out);
        }
        if switch.next > 0 && self.tasks.entry(switch.next).dead {
            self.revive(time, switch.next, out);
        }
        let prev = if switch.prev < 0 && switch.sides != Sides::In { self.current(cpu) } else { switch.prev };
        if let Some(cpu) = cpu {
            self.cpus[cpu as usize].current = switch.next;
        }

        let outgoing = (prev > 0).then(|| self.tasks.entry(prev));
        // perf's switch records have no dead state, so a task that blocks after its exit may be gone.
        if state == ThreadState::Waiting(crate::event::WaitReason::BLOCKED)
            && outgoing.as_ref().is_some_and(|task| task.exited)
        {
            state = ThreadState::Unknown;
        }
        out.emit(Event::Switch(ContextSwitch {
            time,
            cpu,
            outgoing: tid(prev),
            outgoing_state: state,
            outgoing_priority: switch.prev_priority,
            incoming: tid(switch.next),
            incoming_priority: switch.next_priority,
            sides: switch.sides,
        }));
        let tgid_of = |id: i32| if task.tid == id { task.tgid } else { -1 };
        if let Some(outgoing) = outgoing {
            if outgoing.dead {
                *outgoing = Known::default();
            }
            outgoing.newborn = false;
            outgoing.describe(time, prev, switch.prev_comm, tgid_of(prev), out);
            if state == ThreadState::Dead {
                outgoing.dead = true;
                outgoing.exit_once(time, prev, out);
            }
        }
        if switch.next > 0 {
            let incoming = self.tasks.entry(switch.next);
            incoming.newborn = false;
            incoming.describe(time, switch.next, switch.next_comm, tgid_of(switch.next), out);
        }
    }

    #[inline(always)]
    fn wake(&mut self, wake_up: WakeUp, kind: WakeKind, comm: Comm, out: &mut impl Emit) {
        let time = wake_up.time;
        let id = wake_up.tid.0 as i32;
        if kind == WakeKind::New {
            let parent = wake_up.running.map_or(-1, |tid| tid.0 as i32);
            self.fork(time, parent, Task::with_tid(id), comm, None, out);
        }
        let mut task = self.tasks.entry(id);
        if task.dead {
            if !self.swap_with_survivor(time, id, out) {
                return;
            }
            task = self.tasks.entry(id);
        }
        out.emit(Event::WakeUp(wake_up));
        task.describe(time, id, comm, -1, out);
    }

    fn sampled(&mut self, time: Time, task: Task, comm: Comm, out: &mut impl Emit) {
        out.emit(Event::Sighting(Sighting { time, tid: tid(task.tid).unwrap_or(Tid::IDLE) }));
        if task.tid > 0 {
            self.tasks.entry(task.tid).describe(time, task.tid, comm, task.tgid, out);
        }
    }

    fn learn_pid(&mut self, time: Time, task: Task, out: &mut impl Emit) {
        let known = self.tasks.entry(task.tid);
        if known.take_pid(task.tgid) {
            known.announce_if_seen(time, task.tid, out);
        }
    }
}

impl Known {
    /// The first firm pid stays: a text trace's tgid column can belong to a later task with the same tid.
    #[inline]
    fn take_pid(&mut self, tgid: i32) -> bool {
        let is_news = tgid > 0 && (self.pid.is_none() || self.pid_is_guess);
        if is_news {
            self.pid = pid(tgid);
            self.pid_is_guess = false;
        }
        is_news
    }

    /// Whether the name has changed, and not just the junk after it.
    #[inline(never)]
    fn take_comm(&mut self, comm: Comm) -> bool {
        comm.is_a_name() && std::mem::replace(&mut self.comm, comm) != comm
    }

    /// Follows an event about the task, so that consumers apply it to the right lifetime.
    #[inline(always)]
    fn describe(&mut self, time: Time, id: i32, comm: Comm, tgid: i32, out: &mut impl Emit) {
        let is_renamed = !comm.has_bytes_of(self.comm) && !comm.is_empty() && self.take_comm(comm);
        if self.take_pid(tgid) || is_renamed || !self.seen {
            self.seen = true;
            self.announce_if_seen(time, id, out);
        }
    }

    #[cold]
    fn announce_if_seen(&self, time: Time, id: i32, out: &mut impl Emit) {
        if self.seen {
            out.emit(Event::ThreadInfo(ThreadInfo {
                time,
                tid: Tid(id as u32),
                pid: self.pid,
                name: self.comm.name(),
            }));
        }
    }

    #[inline(never)]
    fn exit_once(&mut self, time: Time, id: i32, out: &mut impl Emit) {
        if !std::mem::replace(&mut self.exited, true) {
            out.emit(Event::ThreadExit(ThreadExit { time, tid: Tid(id as u32), pid: self.pid }));
        }
    }
}
