//! What the translator knows of each task, by tid, and the events that pass that knowledge on.
//!
//! To *announce* a task is to emit its first `ThreadInfo`. *Consumers* are whatever reads the emitted events.

use crate::base::tid_table::TidTable;
use crate::event::{Emit, Event, Pid, ThreadExit, ThreadInfo, Tid, Time};
use crate::format::linux::{Comm, Task};

/// The raw tid or pid that means unknown.
pub const UNKNOWN_ID: i32 = -1;

/// Converts a raw tid. `None` for the kernel's -1, which means unknown.
pub fn tid(id: i32) -> Option<Tid> {
    u32::try_from(id).ok().map(Tid)
}

/// Converts a raw pid. `None` if it is unknown or the idle task's.
pub fn pid(id: i32) -> Option<Pid> {
    (id > 0).then_some(Pid(id as u32))
}

/// What is known of the latest task with a tid.
#[derive(Clone, Copy, Default)]
pub struct TaskState {
    pub comm: Comm,
    pub pid: Option<Pid>,
    /// `pid` rests on assuming that a task which created a thread leads its process. Any evidence overrides it.
    pub pid_is_guess: bool,
    /// The tid of the task that forked this one. Not positive if it is unknown.
    pub parent: i32,
    /// Consumers have been told of the task. One that is merely listed is not announced, so it gets no lane.
    pub is_announced: bool,
    /// The task was forked and has not run yet, so another fork record with its tid is about the same task.
    pub is_forked_and_not_run: bool,
    /// The task's exit has been emitted. It may still run until its last switch.
    pub has_exited: bool,
    /// The task's last switch has happened.
    pub is_dead: bool,
}

#[derive(Default)]
pub struct Tasks {
    /// Each tid's index in `states`.
    indices: TidTable,
    states: Vec<TaskState>,
    /// The tid of each entry of `states`.
    ids: Vec<i32>,
}

impl Tasks {
    pub fn len(&self) -> usize {
        self.states.len()
    }

    #[inline]
    pub fn get(&self, id: i32) -> Option<&TaskState> {
        Some(&self.states[self.indices.get(id as u32)? as usize])
    }

    /// The task's state, which is created empty if the tid is new.
    #[inline(always)]
    pub fn entry(&mut self, id: i32) -> &mut TaskState {
        let index = self.indices.get(id as u32).unwrap_or_else(|| self.add(id));
        &mut self.states[index as usize]
    }

    #[cold]
    fn add(&mut self, id: i32) -> u32 {
        let index = self.states.len() as u32;
        self.indices.insert(id as u32, index);
        self.states.push(TaskState::default());
        self.ids.push(id);
        index
    }

    pub fn iter(&self) -> impl Iterator<Item = (i32, &TaskState)> {
        self.ids.iter().copied().zip(&self.states)
    }

    /// Takes `task.tgid` for the task's process, unless that is already known for certain.
    pub fn learn_pid(&mut self, time: Time, task: Task, out: &mut impl Emit) {
        let state = self.entry(task.tid);
        let has_new_pid = state.update_pid(task.tgid);
        if has_new_pid {
            state.emit_thread_info(time, task.tid, out);
        }
    }

    /// Makes each of two tids refer to the other's task.
    pub fn exchange_tids(&mut self, first: i32, second: i32) {
        self.indices.exchange(first as u32, second as u32);
        for id in [first, second] {
            if let Some(index) = self.indices.get(id as u32) {
                self.ids[index as usize] = id;
            }
        }
    }
}

impl TaskState {
    /// Sets the pid if it is unknown or a guess, and returns whether it did. The first certain pid stays, because a
    /// text trace's tgid column can belong to a later task with the same tid.
    #[inline]
    fn update_pid(&mut self, tgid: i32) -> bool {
        let is_new = tgid > 0 && (self.pid.is_none() || self.pid_is_guess);
        if is_new {
            self.pid = pid(tgid);
            self.pid_is_guess = false;
        }
        is_new
    }

    /// Sets the name, and returns whether it changed in more than the junk after its NUL.
    #[inline(never)]
    fn update_comm(&mut self, comm: Comm) -> bool {
        if !comm.is_a_name() {
            return false;
        }
        let old_comm = std::mem::replace(&mut self.comm, comm);
        old_comm != comm
    }

    /// Updates the name and pid, and emits a `ThreadInfo` if either changed or the task is new to consumers. Call this
    /// after emitting an event about the task, so that consumers apply the `ThreadInfo` to the right lifetime of the
    /// tid.
    #[inline(always)]
    pub fn update_and_announce(&mut self, time: Time, id: i32, comm: Comm, tgid: i32, out: &mut impl Emit) {
        let is_renamed = !comm.has_bytes_of(self.comm) && !comm.is_empty() && self.update_comm(comm);
        let has_new_pid = self.update_pid(tgid);
        if has_new_pid || is_renamed || !self.is_announced {
            self.is_announced = true;
            self.emit_thread_info(time, id, out);
        }
    }

    /// Emits the task's name and pid, unless consumers have not been told of the task yet.
    #[cold]
    pub fn emit_thread_info(&self, time: Time, id: i32, out: &mut impl Emit) {
        if self.is_announced {
            out.emit(Event::ThreadInfo(ThreadInfo {
                time,
                tid: Tid(id as u32),
                pid: self.pid,
                name: self.comm.name(),
            }));
        }
    }

    #[inline(never)]
    pub fn exit_once(&mut self, time: Time, id: i32, out: &mut impl Emit) {
        if !self.has_exited {
            self.has_exited = true;
            out.emit(Event::ThreadExit(ThreadExit { time, tid: Tid(id as u32), pid: self.pid }));
        }
    }
}
