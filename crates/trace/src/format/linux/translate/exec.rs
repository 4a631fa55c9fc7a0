//! Handles exec, and detects *tid swaps*: when a thread other than its process's leader calls exec, the leader dies
//! and the two exchange tids.
//!
//! No event marks the moment of a swap. It shows when one of the two turns up under the other's tid, which can be
//! several switches before `sched_process_exec` confirms it.
//!
//! A task is *announced* once a `ThreadInfo` has been emitted for it. A process's `Rundown` event describes it without
//! starting or ending it.

use super::tasks::{TaskState, pid};
use super::translator::Translator;
use crate::event::{Emit, Event, Process, ProcessChange, Tid, TidSwap, Time};
use crate::format::linux::Task;

/// With more tasks than this, searching them all for each reused tid would make a lossy trace slow to load.
const MAX_TASKS_SEARCHED: usize = 100_000;

impl Translator {
    /// Whether `caller` is a live thread of the process that `leader` leads.
    fn is_thread_of(&self, caller: i32, leader: i32) -> bool {
        // A task whose process is unknown counts as a thread of the task that forked it.
        let belongs =
            |task: &TaskState| task.pid.map_or(task.parent == leader, |process| Some(process) == pid(leader));
        caller != leader && self.tasks.get(caller).is_some_and(|task| !task.has_exited && belongs(task))
    }

    fn is_on_a_cpu(&self, id: i32) -> bool {
        self.cpus.iter().any(|cpu| cpu.current == id)
    }

    /// Whether an exec in `leader`'s process can explain an unexpected tid on a CPU. Two things must hold. The trace
    /// has shown no missing switches so far, since those look the same. And no other thread of the process is alive and
    /// off a CPU, since an exec kills them all. The second check is skipped if there are too many tasks.
    fn may_exec(&self, leader: i32) -> bool {
        let is_alive_off_cpu = |(id, task): (i32, &TaskState)| {
            task.is_announced && self.is_thread_of(id, leader) && !self.is_on_a_cpu(id)
        };
        !self.has_missed_switches
            && (self.tasks.len() > MAX_TASKS_SEARCHED || !self.tasks.iter().any(is_alive_off_cpu))
    }

    /// Takes note that `running` was seen on `cpu`. If another task was thought to be there, either an exec swapped
    /// their tids or switches are missing. `is_dying` says that this is `running`'s last switch.
    #[cold]
    pub(super) fn detect_swap(
        &mut self,
        time: Time,
        cpu: Option<u32>,
        running: i32,
        is_dying: bool,
        out: &mut impl Emit,
    ) {
        let current = self.current(cpu);
        if current == running || self.swaps_are_given {
            return;
        }
        let has_exited = self.tasks.get(running).is_some_and(|task| task.has_exited);
        let is_current_unknown = current < 0;
        if is_current_unknown {
            if self.tasks.get(running).is_some_and(|task| task.is_dead) {
                self.revive(time, running, out);
            }
        } else if self.is_thread_of(current, running)
            && (has_exited || self.is_on_a_cpu(running))
            && self.may_exec(running)
        {
            // The thread on this CPU now has its leader's tid: the leader itself has exited, or is on another CPU.
            self.swap(time, running, current, out);
        } else if is_dying
            && self.is_thread_of(running, current)
            && self.is_on_a_cpu(running)
            && self.may_exec(current)
        {
            // The leader had not reached its last switch when it lost its tid.
            self.swap(time, current, running, out);
        } else {
            self.has_missed_switches = true;
        }
    }

    /// Handles a dead tid that is in use again: by its process's last thread after an exec, or else by a new task.
    #[cold]
    pub(super) fn revive(&mut self, time: Time, id: i32, out: &mut impl Emit) {
        let was_swapped = self.swap_with_survivor(time, id, out);
        if !was_swapped {
            *self.tasks.entry(id) = TaskState::default();
        }
    }

    /// Swaps a dead leader with the only live thread of its process, and returns whether there was exactly one. An
    /// exec kills every other thread first, so a sole survivor must be its caller.
    #[cold]
    pub(super) fn swap_with_survivor(&mut self, time: Time, leader: i32, out: &mut impl Emit) -> bool {
        let leads = self.tasks.get(leader).is_some_and(|task| task.pid == pid(leader));
        if self.swaps_are_given || !leads || self.tasks.len() > MAX_TASKS_SEARCHED {
            return false;
        }
        let survivors = self
            .tasks
            .iter()
            .filter(|(_, task)| task.is_announced && !task.has_exited && task.pid == pid(leader));
        let [caller] = survivors.map(|(id, _)| id).take(2).collect::<Vec<i32>>()[..] else { return false };
        self.swap(time, leader, caller, out);
        true
    }

    /// Handles `sched_process_exec`: makes the swap if it was not detected earlier, and emits the new program. `id` is
    /// the caller's tid after the exec, and `old_id` its tid before.
    pub(super) fn exec(
        &mut self,
        time: Time,
        id: i32,
        old_id: i32,
        program: Option<String>,
        out: &mut impl Emit,
    ) {
        let leader_is_gone = self.tasks.get(id).is_none_or(|task| task.has_exited || !task.is_announced);
        let caller_lives = self.tasks.get(old_id).is_some_and(|task| task.is_announced && !task.has_exited);
        if old_id != id && leader_is_gone && caller_lives && !self.swaps_are_given {
            self.swap(time, id, old_id, out);
        }
        self.tasks.learn_pid(time, Task { tid: id, tgid: id }, out);
        if let (Some(pid), Some(task)) = (pid(id), self.tasks.get(id)) {
            out.emit(Event::Process(Box::new(Process {
                name: task.comm.name(),
                parent: self.process_at_or_above(task.parent).filter(|&parent| parent != pid),
                command_line: program,
                ..Process::new(time, pid, ProcessChange::Rundown)
            })));
        }
    }

    fn swap(&mut self, time: Time, leader: i32, caller: i32, out: &mut impl Emit) {
        self.exchange_tids(leader, caller);
        out.emit(Event::TidSwap(TidSwap { time, leader: Tid(leader as u32), caller: Tid(caller as u32) }));
    }

    /// Exchanges two tids in the translator's state, without emitting an event.
    pub(super) fn exchange_tids(&mut self, leader: i32, caller: i32) {
        self.tasks.exchange_tids(leader, caller);
        for cpu in &mut self.cpus {
            if cpu.current == leader {
                cpu.current = caller;
            } else if cpu.current == caller {
                cpu.current = leader;
            }
        }
    }
}
