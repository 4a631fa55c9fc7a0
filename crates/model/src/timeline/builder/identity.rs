//! Tracks which thread each tid stands for, and which process each pid. Ids are reused, so one tid can have several
//! *lifetimes*, each a thread of its own in the timeline.
//!
//! A *cut* is a range of a trace that was saved as a file of its own. Its *plan* stores what its events alone cannot
//! give, including all its threads and their lifetimes. A planned thread is *due* once its life has begun.

use runlane_trace::base::secrets::TextKind;
use runlane_trace::event::{
    self, Pid, ProcessChange, ThreadExit, ThreadIndex, ThreadInfo, ThreadStart, Tid, TidSwap, Time,
};

use super::{Builder, LiveThread, ThreadPhase};
use crate::timeline::lane_store::LaneStore;
use crate::timeline::model::{Process, Thread, Timeline};

impl Builder<'_> {
    /// Adds a thread whose lane starts at `birth`. It does not give the thread its tid in `by_tid`.
    pub(super) fn add_thread(&mut self, timeline: &mut Timeline, thread: Thread, birth: Time) -> ThreadIndex {
        let Thread { tid, recorded_switches, .. } = thread;
        self.live.push(LiveThread {
            tid,
            phase: ThreadPhase::Unknown,
            since: birth,
            wake: None,
            last_cpu: None,
            has_switched: false,
            recorded_switches,
            may_have_hidden_wake: false,
        });
        timeline.threads.push(thread);
        timeline.lanes.push(LaneStore::new(birth));
        timeline.last_woke.push(Time::MIN);
        ThreadIndex(self.live.len() as u32 - 1)
    }

    /// The thread that has `tid` now.
    #[inline]
    pub(super) fn thread_with_tid(&self, tid: Tid) -> Option<ThreadIndex> {
        self.by_tid.get(tid.0).map(ThreadIndex)
    }

    /// Gives `tid` to a new thread, and ends the lane of the one that had it. In a cut, the new thread is the plan's
    /// next with that tid. If none is due, the tid stays with the thread that has it.
    #[cold]
    fn next_lifetime(&mut self, timeline: &mut Timeline, tid: Tid, birth: Time) -> ThreadIndex {
        let previous = self.thread_with_tid(tid);
        let is_due = |thread: &mut ThreadIndex| timeline.lane(*thread).life().from <= self.now;
        let planned = self.planned.get_mut(&tid).and_then(|queue| queue.pop_front_if(is_due));
        if let Some(previous) = previous
            && planned.is_none()
            && self.setup.cut.is_some()
        {
            return previous;
        }
        if let Some(previous) = previous {
            self.end_lane_as_unknown(
                timeline,
                previous,
                timeline.thread(previous).exited.unwrap_or(self.now),
            );
        }
        let new = Thread {
            tid,
            former_tid: None,
            name: None,
            process: None,
            started: None,
            exited: None,
            recorded_switches: self.setup.coverage.recorded_switches(tid),
        };
        let thread = planned.unwrap_or_else(|| self.add_thread(timeline, new, birth));
        self.by_tid.insert(tid.0, thread.0);
        thread
    }

    /// The latest thread with `tid`, which is added if there is none. A thread that was never seen to start is taken to
    /// be as old as the trace.
    #[inline]
    pub(super) fn latest_thread(&mut self, timeline: &mut Timeline, tid: Tid) -> ThreadIndex {
        self.thread_with_tid(tid).unwrap_or_else(|| self.next_lifetime(timeline, tid, timeline.span.from))
    }

    /// The thread for a wake-up of a tid that no thread has yet. In a cut whose plan has no such thread due, returns
    /// `None`: the wake-up is for a thread that died before the cut.
    #[cold]
    pub(super) fn thread_first_seen_woken(
        &mut self,
        timeline: &mut Timeline,
        tid: Tid,
    ) -> Option<ThreadIndex> {
        let next = self.planned.get(&tid).and_then(|queue| queue.front());
        let is_due = next.is_some_and(|&thread| timeline.lane(thread).life().from <= self.now);
        if self.setup.cut.is_some() && !is_due {
            return None;
        }
        Some(self.latest_thread(timeline, tid))
    }

    /// Like [`Self::latest_thread`], for a tid that is seen on a CPU. A dead thread cannot be there, so the tid then
    /// starts a new lifetime. `known` is the tid's thread if the caller has looked it up already.
    #[inline]
    pub(super) fn living_thread(
        &mut self,
        timeline: &mut Timeline,
        tid: Tid,
        known: Option<ThreadIndex>,
    ) -> ThreadIndex {
        let thread = known
            .filter(|thread| self.live[thread.at()].phase != ThreadPhase::Dead)
            .unwrap_or_else(|| self.latest_thread(timeline, tid));
        if self.live[thread.at()].phase == ThreadPhase::Dead {
            self.next_lifetime(timeline, tid, self.now)
        } else {
            thread
        }
    }

    pub(super) fn thread_start(&mut self, timeline: &mut Timeline, start: &ThreadStart) {
        if self.setup.cut.is_some() {
            self.next_lifetime(timeline, start.tid, self.now);
            return;
        }
        // ETW's rundown, its list of the threads that exist, can name a thread just before its start event. That entry
        // is the same thread, and not an earlier lifetime of the tid.
        let is_only_listed = |thread: &ThreadIndex| {
            let known = timeline.thread(*thread);
            let live = &self.live[thread.at()];
            let same_process = timeline.process_of(*thread).map(|process| process.pid) == start.pid;
            same_process
                && !live.has_switched
                && live.wake.is_none()
                && known.started.is_none()
                && known.exited.is_none()
        };
        let listed = self.thread_with_tid(start.tid).filter(is_only_listed);
        let thread = listed.unwrap_or_else(|| self.next_lifetime(timeline, start.tid, self.now));
        timeline.lanes[thread.at()] = LaneStore::new(self.now);
        self.live[thread.at()].since = self.now;
        timeline.threads[thread.at()].started = Some(self.now);
        self.join_process(timeline, thread, start.pid);
    }

    pub(super) fn thread_exit(&mut self, timeline: &mut Timeline, exit: &ThreadExit) {
        if self.setup.cut.is_some() {
            return;
        }
        let mut thread = self.latest_thread(timeline, exit.tid);
        // A second exit of one tid belongs to a later thread, whose start was not seen.
        if timeline.thread(thread).exited.is_some_and(|earlier| earlier < self.now) {
            thread = self.next_lifetime(timeline, exit.tid, self.now);
        }
        self.join_process(timeline, thread, exit.pid);
        self.note_exit(timeline, thread);
    }

    /// Records that `thread` exits now, unless its exit is known already. A cut's exits come from its plan.
    #[cold]
    pub(super) fn note_exit(&mut self, timeline: &mut Timeline, thread: ThreadIndex) {
        let exited = &mut timeline.threads[thread.at()].exited;
        if exited.is_none() && self.setup.cut.is_none() {
            *exited = Some(self.now);
            timeline.exits.push((self.now, thread));
        }
    }

    /// Takes a thread's name and process. A process with no name of its own borrows its main thread's.
    pub(super) fn thread_info(&mut self, timeline: &mut Timeline, info: &ThreadInfo) {
        let thread = self.latest_thread(timeline, info.tid);
        self.join_process(timeline, thread, info.pid);
        let known = &mut timeline.threads[thread.at()];
        if info.name.is_some() {
            known.name.clone_from(&info.name);
        }
        let Some(process) = known.process else { return };
        let process = &mut timeline.processes[process as usize];
        let is_main_thread = process.pid.0 == info.tid.0;
        if is_main_thread && (process.name.is_none() || process.name_is_borrowed) {
            process.name = known.name.clone();
            process.name_is_borrowed = true;
        }
    }

    /// Puts `thread` in the process `pid`, if the event gives one.
    fn join_process(&mut self, timeline: &mut Timeline, thread: ThreadIndex, pid: Option<Pid>) {
        let current = timeline.process_of(thread).map(|process| process.pid);
        // An event that names another process after the thread's exit is about a later thread, whose start was lost.
        let has_exited_in_a_process = current.is_some() && timeline.thread(thread).exited.is_some();
        if let Some(pid) = pid
            && Some(pid) != current
            && !has_exited_in_a_process
        {
            timeline.threads[thread.at()].process = Some(self.process_index(timeline, pid));
        }
    }

    /// The index of the current process with `pid`, which is added if there is none.
    fn process_index(&mut self, timeline: &mut Timeline, pid: Pid) -> u32 {
        *self.by_pid.entry(pid).or_insert_with(|| {
            timeline.processes.push(Process::new(pid, None));
            timeline.processes.len() as u32 - 1
        })
    }

    /// Takes what an event says of a process. A start makes a new process, even if the pid was in use.
    pub(super) fn process(&mut self, timeline: &mut Timeline, event: &event::Process) {
        if event.change == ProcessChange::Start {
            self.by_pid.remove(&event.pid);
        }
        let index = self.process_index(timeline, event.pid);
        let process = &mut timeline.processes[index as usize];
        if let Some(name) = &event.name {
            // A process can put its arguments, and so credentials, in its title.
            process.name = Some(TextKind::CommandLine.masked(name).into_owned());
            process.name_is_borrowed = false;
        }
        // An orphan is listed under whoever adopted it, so the first parent stands.
        process.origin.parent = process.origin.parent.or(event.parent);
        if let Some(line) = &event.command_line {
            process.origin.command_line = Some(TextKind::CommandLine.masked(line).into_owned());
        }
    }

    /// Applies an exec from a thread other than the leader, in which the two exchange tids. Each lane goes on under the
    /// other's tid, but the old leader is still listed under its own.
    pub(super) fn swap(&mut self, timeline: &mut Timeline, swap: &TidSwap) {
        timeline.swaps.push(*swap);
        let leader = self.thread_with_tid(swap.leader);
        let caller = self.thread_with_tid(swap.caller);
        self.by_tid.exchange(swap.leader.0, swap.caller.0);
        for (thread, tid) in [(leader, swap.caller), (caller, swap.leader)] {
            if let Some(thread) = thread {
                self.live[thread.at()].tid = tid;
            }
        }
        if let Some(caller) = caller {
            let thread = &mut timeline.threads[caller.at()];
            thread.tid = swap.leader;
            thread.former_tid = Some((swap.caller, swap.time));
        }
    }
}
