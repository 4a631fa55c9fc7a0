//! Translates the records of tasks that start, exit, are renamed, or appear in a list of existing tasks.
//!
//! To *announce* a task is to emit its first `ThreadInfo`. A process's `Rundown` event lists it as existing, without
//! starting or ending it. A raw id of -1 means unknown.

use super::tasks::{TaskState, UNKNOWN_ID, pid};
use super::translator::Translator;
use crate::event::{Emit, Event, Pid, Process, ProcessChange, ThreadInfo, ThreadStart, Tid, Time};
use crate::format::linux::{Comm, ListedProcess, Task};
use crate::format::payloads::Payloads;

/// Bounds the walk up a task's ancestors, since reused tids can make them form a cycle.
const MAX_GENERATIONS: usize = 16;

impl Translator {
    /// Starts a task. One fork can have several records, and the later ones only add what they know.
    #[inline(never)]
    pub(super) fn fork(
        &mut self,
        time: Time,
        parent: i32,
        child: Task,
        comm: Comm,
        is_thread: Option<bool>,
        out: &mut impl Emit,
    ) {
        let mut pid_is_guess = false;
        let mut inherited_comm = Comm::default();
        let mut process = pid(child.tgid);
        if process.is_none() && is_thread == Some(false) {
            process = pid(child.tid);
        }
        if parent > 0 {
            let parent_task = self.tasks.entry(parent);
            inherited_comm = parent_task.comm;
            if is_thread == Some(true) {
                // A task of unknown process that creates a thread is guessed to lead its process.
                if parent_task.pid.is_none() {
                    parent_task.pid = pid(parent);
                    parent_task.pid_is_guess = true;
                    parent_task.emit_thread_info(time, parent, out);
                }
                process = parent_task.pid;
                pid_is_guess = parent_task.pid_is_guess;
            }
        }
        let parent_process = self.process_at_or_above(parent);
        let task = self.tasks.entry(child.tid);
        // Several kinds of event can report one fork. Only the first starts the task.
        let is_new = !task.is_forked_and_not_run;
        if is_new {
            *task = TaskState {
                comm: inherited_comm,
                parent,
                is_forked_and_not_run: true,
                ..TaskState::default()
            };
        }
        if let (None, Some(process)) = (task.pid, process) {
            task.pid = Some(process);
            task.pid_is_guess = pid_is_guess;
            // Clearing the flag has the task announced again below, now with its pid.
            task.is_announced = false;
            let is_main_thread = process.0 == child.tid as u32;
            if is_main_thread {
                let start = Process::new(time, process, ProcessChange::Start);
                out.emit(Event::Process(Box::new(Process { parent: parent_process, ..start })));
            }
        }
        if is_new {
            out.emit(Event::ThreadStart(ThreadStart { time, tid: Tid(child.tid as u32), pid: task.pid }));
        }
        task.update_and_announce(time, child.tid, comm, UNKNOWN_ID, out);
    }

    pub(super) fn exit(&mut self, time: Time, id: i32, comm: Comm, out: &mut impl Emit) {
        let task = self.tasks.entry(id);
        task.is_forked_and_not_run = false;
        if !task.has_exited {
            task.exit_once(time, id, out);
            task.update_and_announce(time, id, comm, UNKNOWN_ID, out);
        }
    }

    /// The task's process, or else that of its nearest ancestor with a known one. The pid of a task that was forked
    /// and has run no program may be unknown.
    pub(super) fn process_at_or_above(&self, id: i32) -> Option<Pid> {
        let ancestry = std::iter::successors(self.tasks.get(id), |task| self.tasks.get(task.parent));
        ancestry.take(MAX_GENERATIONS).find_map(|task| task.pid)
    }

    pub(super) fn rename(&mut self, time: Time, id: i32, comm: Comm, out: &mut impl Emit) {
        if id > 0 {
            let task = self.tasks.entry(id);
            if task.is_announced {
                task.update_and_announce(time, id, comm, UNKNOWN_ID, out)
            } else {
                task.comm = comm
            }
        }
    }

    /// The kernel's name for the task stays what it was, so later events that repeat it do not undo this.
    pub(super) fn give_whole_name(&mut self, time: Time, id: i32, name: Option<String>, out: &mut impl Emit) {
        if id > 0 {
            let task = self.tasks.entry(id);
            task.update_and_announce(time, id, Comm::default(), UNKNOWN_ID, out);
            out.emit(Event::ThreadInfo(ThreadInfo { time, tid: Tid(id as u32), pid: task.pid, name }));
        }
    }

    /// Handles an entry in a list of tasks. The list may be stale, so it only fills in what is unknown.
    pub(super) fn list(&mut self, time: Time, task: Task, comm: Comm, out: &mut impl Emit) {
        let state = self.tasks.entry(task.tid);
        if state.comm.is_empty() && !comm.is_empty() {
            state.comm = comm;
            state.emit_thread_info(time, task.tid, out);
        }
        self.tasks.learn_pid(time, task, out);
    }
}

pub(super) fn list_process(time: Time, listed: ListedProcess, payloads: &Payloads, out: &mut impl Emit) {
    let Some(process) = pid(listed.pid) else { return };
    out.emit(Event::Process(Box::new(Process {
        name: payloads.text(listed.name),
        parent: pid(listed.parent),
        command_line: payloads.text(listed.command_line),
        ..Process::new(time, process, ProcessChange::Rundown)
    })));
}
