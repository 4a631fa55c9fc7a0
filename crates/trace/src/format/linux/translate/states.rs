//! Makes switches and wake-ups for kernels that record only each task's new state, as Perfetto's generic kernel
//! events do.

use super::tasks::UNKNOWN_ID;
use super::translator::Translator;
use crate::event::{Emit, Sides, ThreadState, Tid, Time, WakeContext, WakeUp};
use crate::format::linux::{NewState, StateChange, Switch, Task, WakeKind};

/// The raw tid of the idle task.
const IDLE_TID: i32 = 0;

impl Translator {
    pub(super) fn change_state(
        &mut self,
        time: Time,
        cpu: Option<u32>,
        change: StateChange,
        out: &mut impl Emit,
    ) {
        let StateChange { tid, comm, priority, state } = change;
        let is_on = |cpu: &u32| self.current(Some(*cpu)) == tid;
        let running_on = cpu.filter(is_on).or_else(|| (0..self.cpus.len() as u32).find(is_on));
        match (state, running_on) {
            // The CPU is unknown, or the task is already on it.
            (NewState::Running, _) if cpu.is_none() || running_on == cpu => {}
            (NewState::Running, _) => {
                let prev = self.current(cpu);
                // If another task left this CPU at the same instant, the two changes count as one switch.
                let completes_a_switch = prev == IDLE_TID
                    && cpu.is_some_and(|cpu| {
                        let (last_switch_time, ..) = self.cpus[cpu as usize].last_switch;
                        last_switch_time == time
                    });
                let sides = if completes_a_switch { Sides::In } else { Sides::Both };
                let switch = Switch {
                    prev,
                    next: tid,
                    next_comm: comm,
                    next_priority: priority,
                    sides,
                    ..Switch::BLANK
                };
                self.switch(time, cpu, Task::UNKNOWN, &switch, out);
            }
            _ if tid == IDLE_TID => {}
            // The CPU is idle until another task is said to be running there.
            (NewState::Off(state), Some(_)) => {
                let switch = Switch {
                    prev: tid,
                    prev_comm: comm,
                    prev_priority: priority,
                    state,
                    next: IDLE_TID,
                    ..Switch::BLANK
                };
                self.switch(time, running_on, Task::UNKNOWN, &switch, out);
            }
            (NewState::Off(ThreadState::Runnable), None) => {
                let context = WakeContext::Unrecorded;
                let wake_up = WakeUp {
                    time,
                    cpu: None,
                    tid: Tid(tid as u32),
                    running: None,
                    names_running: false,
                    context,
                    target: None,
                };
                self.wake(wake_up, WakeKind::Wakeup, comm, out);
            }
            (NewState::Off(ThreadState::Dead), None) => self.exit(time, tid, comm, out),
            (NewState::Off(_), None) => {}
            (NewState::Created, _) => {
                // The event names no parent, and does not say whether the task is a thread or a process.
                let parent = UNKNOWN_ID;
                let is_thread = None;
                self.fork(time, parent, Task::with_tid(tid), comm, is_thread, out)
            }
        }
    }
}
