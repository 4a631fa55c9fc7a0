//! Tasks that start, exit, are renamed or are listed.

use super::{Known, Translator, pid};
use crate::event::{Emit, Event, Pid, Process, ProcessChange, ThreadStart, Tid, Time};
use crate::format::linux::{Comm, ListedProcess, Task};
use crate::format::payloads::Payloads;

/// Reused tids can make a ring of parents.
const MAX_GENERATIONS: usize = 16;

impl Translator {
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
        let mut inherited = Comm::default();
        let mut process = pid(child.tgid).or(pid(child.tid).filter(|_| is_thread == Some(false)));
        if parent > 0 {
            let known = self.tasks.entry(parent);
            inherited = known.comm;
            if is_thread == Some(true) {
                if known.pid.is_none() {
                    known.pid = pid(parent);
                    known.pid_is_guess = true;
                    known.announce_if_seen(time, parent, out);
                }
                process = known.pid;
                pid_is_guess = known.pid_is_guess;
            }
        }
        let parent_process = self.process_at_or_above(parent);
        let task = self.tasks.entry(child.tid);
        let is_new = !task.newborn;
        if is_new {
            *task = Known { comm: inherited, parent, newborn: true, ..Known::default() };
        }
        if let (None, Some(process)) = (task.pid, process) {
            task.pid = Some(process);
            task.pid_is_guess = pid_is_guess;
            task.seen = false;
            if process.0 == child.tid as u32 {
                let start = Process::new(time, process, ProcessChange::Start);
                out.emit(Event::Process(Box::new(Process { parent: parent_process, ..start })));
            }
        }
        if is_new {
            out.emit(Event::ThreadStart(ThreadStart { time, tid: Tid(child.tid as u32), pid: task.pid }));
        }
        task.describe(time, child.tid, comm, -1, out);
    }

    pub(super) fn exit(&mut self, time: Time, id: i32, comm: Comm, out: &mut impl Emit) {
        let task = self.tasks.entry(id);
        task.newborn = false;
        if !task.exited {
            task.exit_once(time, id, out);
            task.describe(time, id, comm, -1, out);
        }
    }

    /// A task that was forked and has run no program may be of no known process. Then its parent's stands in.
    pub(super) fn process_at_or_above(&self, id: i32) -> Option<Pid> {
        let line = std::iter::successors(self.tasks.get(id), |task| self.tasks.get(task.parent));
        line.take(MAX_GENERATIONS).find_map(|task| task.pid)
    }

    pub(super) fn rename(&mut self, time: Time, id: i32, comm: Comm, out: &mut impl Emit) {
        if id > 0 {
            let task = self.tasks.entry(id);
            if task.seen { task.describe(time, id, comm, -1, out) } else { task.comm = comm }
        }
    }

    pub(super) fn list(&mut self, time: Time, task: Task, comm: Comm, out: &mut impl Emit) {
        let known = self.tasks.entry(task.tid);
        if known.comm.is_empty() && !comm.is_empty() {
            known.comm = comm;
            known.announce_if_seen(time, task.tid, out);
        }
        self.learn_pid(time, task, out);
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
