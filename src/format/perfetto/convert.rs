//! Writing any trace's events as a Perfetto trace.

use std::collections::BTreeMap;
use std::io::{self, Write};

use rustc_hash::FxHashMap;

use super::marks::{self, Tracks};
use super::schema::{CLOCK_BOOT, CLOCK_REALTIME, bundle, event, packet};
use super::wire::Message;
use crate::error::Fallible;
use crate::event::{
    ContextSwitch, CutPlan, Event, PlannedThread, Sides, ThreadState, Tid, Time, WaitReason, WakeContext,
};
use crate::format::reader::{Cut, Output};

const EVENTS_SEQUENCE: u64 = marks::SEQUENCE + 1;
const RECORDED_MARKS_SEQUENCE: u64 = marks::SEQUENCE + 2;
const RUNS_SEQUENCE: u64 = marks::SEQUENCE + 3;
const BUNDLE_BYTES: usize = 32 << 10;

pub struct Converter<'a> {
    cut: &'a Cut<'a>,
    out: &'a mut Output,
    /// Each tid's lifetimes, in order.
    threads: FxHashMap<Tid, Vec<&'a PlannedThread>>,
    bundles: BTreeMap<u32, Message>,
    /// The time and CPU of the last event.
    previous: (Time, u32),
    failure: io::Result<()>,
}

fn write_packet(out: &mut Output, field: u32, message: impl AsRef<[u8]>) -> io::Result<()> {
    out.write_all(
        &Message::default().bytes(field, message).number(packet::SEQUENCE_ID, EVENTS_SEQUENCE).into_packet(),
    )
}

fn pid_of(plan: &CutPlan, thread: &PlannedThread) -> Option<u64> {
    Some(plan.processes[thread.process? as usize].pid.0.into())
}

/// A Windows thread rarely has a name, and its process's says more than none.
fn name_of<'a>(plan: &'a CutPlan, thread: &'a PlannedThread) -> &'a str {
    let process = || plan.processes[thread.process? as usize].name.as_deref();
    thread.name.as_deref().or_else(process).unwrap_or("")
}

/// What every Perfetto cut ends with: names, our description of it, and its marks.
pub(super) fn write_ending(cut: &Cut, out: &mut Output) -> Fallible<()> {
    let mut tree = Message::default();
    for process in &cut.plan.processes {
        let entry = Message::default().number(1, process.pid.0.into());
        tree.push(1, &process.name.iter().fold(entry, |entry, name| entry.bytes(3, name)).0);
    }
    for thread in &cut.plan.threads {
        let entry = Message::default().number(1, thread.tid.0.into()).bytes(2, name_of(cut.plan, thread));
        tree.push(2, &entry.optional(3, pid_of(cut.plan, thread)).0);
    }
    let names = Message::default()
        .number(packet::TIMESTAMP, cut.plan.span.from.nanos())
        .bytes(packet::PROCESS_TREE, tree);
    out.write_all(&names.number(packet::SEQUENCE_ID, EVENTS_SEQUENCE).into_packet())?;
    write_packet(out, packet::CUT_BLOCK, cut.block)?;
    Ok(out.write_all(&marks::encode(cut.marks))?)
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
        Ok(Converter {
            cut,
            out,
            threads,
            bundles: BTreeMap::new(),
            previous: (Time::MIN, 0),
            failure: Ok(()),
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

    /// Takes the events of the cut's span, in time order.
    pub fn event(&mut self, source: &Event) {
        let time = source.time();
        let named = |tid: Tid| Message::default().bytes(1, self.name(tid, time)).number(2, tid.0.into());
        let mut flags = None;
        let (cpu, running, kind, payload) = match *source {
            // Half a switch would leave Perfetto running a thread for ever. `finish` draws those runs.
            Event::Switch(switch) if switch.sides == Sides::Both || !self.cut.plan.cpus.is_empty() => {
                (switch.cpu, switch.outgoing, event::SWITCH, self.switch(&switch))
            }
            Event::WakeUp(wake_up) => {
                flags = match wake_up.context {
                    WakeContext::Thread => Some(0),
                    WakeContext::Interrupt => Some(0x08),
                    WakeContext::SoftInterrupt | WakeContext::Dpc => Some(0x10),
                    WakeContext::Unrecorded => None,
                };
                (
                    wake_up.cpu,
                    wake_up.running,
                    event::WAKING,
                    named(wake_up.tid).optional(5, wake_up.cpu.map(u64::from)),
                )
            }
            Event::ThreadStart(start) => {
                const CLONE_THREAD: u64 = 0x10000;
                // Perfetto takes a new thread's process from the thread that made it.
                let parent = start.pid.map(|pid| Tid(pid.0)).filter(|&leader| leader != start.tid);
                let task =
                    Message::default().number(1, start.tid.0.into()).bytes(2, self.name(start.tid, time));
                (
                    None,
                    parent,
                    event::NEW_TASK,
                    task.number(3, if parent.is_some() { CLONE_THREAD } else { 0 }),
                )
            }
            Event::ThreadExit(exit) => (None, Some(exit.tid), event::EXIT, named(exit.tid)),
            Event::Loss(loss) => {
                let cpu = loss.cpu.unwrap_or(0);
                self.flush(cpu);
                self.bundles.insert(cpu, Message::default().number(bundle::LOST_EVENTS, 1));
                return;
            }
            Event::TidSwap(swap) => {
                let (leader, caller) = (self.threads.remove(&swap.leader), self.threads.remove(&swap.caller));
                self.threads.extend(
                    leader
                        .map(|leader| (swap.caller, leader))
                        .into_iter()
                        .chain(caller.map(|caller| (swap.leader, caller))),
                );
                return;
            }
            _ => return,
        };
        let head = Message::default()
            .number(event::TIMESTAMP, time.nanos())
            .optional(event::PID, running.map(|tid| tid.0.into()));
        let cpu = cpu.unwrap_or(0);
        // Events with one time stamp are read back in the order of their bundles.
        let (previous_time, previous_cpu) = std::mem::replace(&mut self.previous, (time, cpu));
        if previous_time == time && previous_cpu != cpu {
            self.flush(previous_cpu);
        }
        let events = self.bundles.entry(cpu).or_default();
        events.push(bundle::EVENT, &head.optional(event::COMMON_FLAGS, flags).bytes(kind, payload).0);
        if events.0.len() > BUNDLE_BYTES {
            self.flush(cpu);
        }
    }

    fn switch(&self, switch: &ContextSwitch) -> Message {
        // These numbers mean the same on every kernel, so the file needs no kernel version.
        let state = match switch.outgoing_state {
            ThreadState::Runnable => Some(0),
            ThreadState::Waiting(WaitReason::UNINTERRUPTIBLE) => Some(2),
            ThreadState::Waiting(_) => Some(1),
            ThreadState::Dead => Some(32),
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
        side(message, 5, switch.incoming, switch.incoming_priority)
    }

    fn flush(&mut self, cpu: u32) {
        if let (Some(events), Ok(())) = (self.bundles.remove(&cpu), &self.failure) {
            self.failure =
                write_packet(self.out, packet::FTRACE_EVENTS, events.number(bundle::CPU, cpu.into()));
        }
    }

    pub fn finish(mut self) -> Fallible<()> {
        while let Some(&cpu) = self.bundles.keys().next() {
            self.flush(cpu);
        }
        self.failure?;
        let plan = self.cut.plan;
        let mut recorded = Tracks { sequence: RECORDED_MARKS_SEQUENCE, out: Vec::new() };
        recorded.marks("recorded marks", &plan.recorded_marks);
        self.out.write_all(&recorded.out)?;
        // Without CPUs there are no scheduling slices, so each thread's runs go on a track.
        for (track, thread) in (0..).zip(&plan.threads).filter(|_| plan.cpus.is_empty()) {
            let mut runs = Tracks { sequence: RUNS_SEQUENCE, out: Vec::new() };
            runs.describe(track, &format!("{} {}", name_of(plan, thread), thread.tid));
            for run in thread.ends.head.iter().filter(|segment| segment.state.is_running()) {
                runs.slice(track, run.span.from, Some(run.span.to), "running", &[]);
            }
            self.out.write_all(&runs.out)?;
        }
        write_ending(self.cut, self.out)
    }
}
