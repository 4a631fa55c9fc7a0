//! Translates switches and wake-ups, which are nearly all of a trace's records.
//!
//! A raw tid of -1 means unknown, and 0 is the idle task. A *swap* is the exchange of tids between a process's leader
//! and another of its threads that calls exec. To *announce* a task is to emit its first `ThreadInfo`.

use super::tasks::{TaskState, UNKNOWN_ID, tid};
use super::translator::{Translator, UNKNOWN_CPU};
use crate::event::{ContextSwitch, Emit, Event, Sides, ThreadState, Time, WaitReason, WakeUp};
use crate::format::linux::{Comm, Switch, Task, WakeKind};

impl Translator {
    /// `task` is the task that the record was stamped with, which can supply the pid of either side.
    #[inline(always)]
    pub(super) fn switch(
        &mut self,
        time: Time,
        cpu: Option<u32>,
        task: Task,
        switch: &Switch,
        out: &mut impl Emit,
    ) {
        if let Some(cpu) = cpu.map(|cpu| cpu as usize) {
            if cpu >= self.cpus.len() {
                self.cpus.resize(cpu + 1, UNKNOWN_CPU);
            }
            let this_switch = (time, switch.prev, switch.next);
            let last_switch = std::mem::replace(&mut self.cpus[cpu].last_switch, this_switch);
            // perf repeats a few records when it loses others, so a switch that equals the last one is dropped.
            if last_switch == this_switch && switch.prev >= 0 {
                return;
            }
        }
        let mut state = switch.state;
        if switch.prev > 0 && switch.prev != self.current(cpu) {
            let is_dying = state == ThreadState::Dead;
            self.detect_swap(time, cpu, switch.prev, is_dying, out);
        }
        if switch.next > 0 && self.tasks.entry(switch.next).is_dead {
            self.revive(time, switch.next, out);
        }
        // If the record names no outgoing task, take the one on the CPU, unless the record shows only a task entering.
        let prev = if switch.prev < 0 && switch.sides != Sides::In { self.current(cpu) } else { switch.prev };
        if let Some(cpu) = cpu {
            self.cpus[cpu as usize].current = switch.next;
        }

        let outgoing = if prev > 0 { Some(self.tasks.entry(prev)) } else { None };
        // A task that blocks after its exit gets an unknown state. It may be dead, which perf's switch records cannot
        // say.
        if state == ThreadState::Waiting(WaitReason::BLOCKED)
            && outgoing.as_ref().is_some_and(|task| task.has_exited)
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
        let tgid_of = |id: i32| if task.tid == id { task.tgid } else { UNKNOWN_ID };
        if let Some(outgoing) = outgoing {
            // A dead task cannot run, so a new one has taken its tid.
            if outgoing.is_dead {
                *outgoing = TaskState::default();
            }
            outgoing.is_forked_and_not_run = false;
            outgoing.update_and_announce(time, prev, switch.prev_comm, tgid_of(prev), out);
            if state == ThreadState::Dead {
                outgoing.is_dead = true;
                outgoing.exit_once(time, prev, out);
            }
        }
        if switch.next > 0 {
            let incoming = self.tasks.entry(switch.next);
            incoming.is_forked_and_not_run = false;
            incoming.update_and_announce(time, switch.next, switch.next_comm, tgid_of(switch.next), out);
        }
    }

    /// Emits a wake-up, unless it is of a dead task whose tid no exec has taken over.
    #[inline(always)]
    pub(super) fn wake(&mut self, wake_up: WakeUp, kind: WakeKind, comm: Comm, out: &mut impl Emit) {
        let time = wake_up.time;
        let id = wake_up.tid.0 as i32;
        if kind == WakeKind::New {
            let parent = wake_up.running.map_or(UNKNOWN_ID, |tid| tid.0 as i32);
            // The wake-up does not say whether the new task is a thread or a process.
            let is_thread = None;
            self.fork(time, parent, Task::with_tid(id), comm, is_thread, out);
        }
        let mut task = self.tasks.entry(id);
        if task.is_dead {
            let was_taken_over = self.swap_with_survivor(time, id, out);
            if !was_taken_over {
                return;
            }
            task = self.tasks.entry(id);
        }
        out.emit(Event::WakeUp(wake_up));
        task.update_and_announce(time, id, comm, UNKNOWN_ID, out);
    }
}
