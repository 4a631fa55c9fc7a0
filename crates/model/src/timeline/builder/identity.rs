//! Which lifetime a tid stands for, and which process a pid.

use runlane_trace::base::secrets::Text;
use runlane_trace::event::{
    self, Pid, ProcessChange, ThreadExit, ThreadIndex, ThreadInfo, ThreadStart, Tid, TidSwap, Time,
};

use super::{Builder, LiveThread, Phase};
use crate::timeline::lane_store::LaneStore;
use crate::timeline::model::{Process, Thread, Timeline};

impl Builder<'_> {
    pub(super) fn add_thread(&mut self, timeline: &mut Timeline, thread: Thread, birth: Time) -> ThreadIndex {
        let Thread { tid, watch, .. } = thread;
        self.live.push(LiveThread {
            tid,
            phase: Phase::Unknown,
            since: birth,
            wake: None,
            last_cpu: None,
            has_switched: false,
            watch,
            may_be_woken: false,
        });
        timeline.threads.push(thread);
        timeline.lanes.push(LaneStore::new(birth));
        timeline.last_woke.push(Time::MIN);
        ThreadIndex(self.live.len() as u32 - 1)
    }

    #[inline]
    pub(super) fn holder_of(&self, tid: Tid) -> Option<ThreadIndex> {
        self.by_tid.get(tid.0).map(ThreadIndex)
    }

    /// Gives the tid to a new lifetime. A cut has no lifetimes but those of its plan.
    #[cold]
    fn next_lifetime(&mut self, timeline: &mut Timeline, tid: Tid, birth: Time) -> ThreadIndex {
        let previous = self.holder_of(tid);
        let is_due = |thread: &mut ThreadIndex| timeline.lane(*thread).life().from <= self.now;
        let planned = self.planned.get_mut(&tid).and_then(|queue| queue.pop_front_if(is_due));
        if let (None, Some(previous), Some(_)) = (planned, previous, self.setup.cut) {
            return previous;
        }
        if let Some(previous) = previous {
            self.abandon(timeline, previous, timeline.thread(previous).exited.unwrap_or(self.now));
        }
        let new = Thread {
            tid,
            former_tid: None,
            name: None,
            process: None,
            started: None,
            exited: None,
            watch: self.setup.coverage.watch(tid),
        };
        let thread = planned.unwrap_or_else(|| self.add_thread(timeline, new, birth));
        self.by_tid.insert(tid.0, thread.0);
        thread
    }

    /// The latest lifetime with this tid. One that was never seen to start is as old as the trace.
    #[inline]
    pub(super) fn latest(&mut self, timeline: &mut Timeline, tid: Tid) -> ThreadIndex {
        self.holder_of(tid).unwrap_or_else(|| self.next_lifetime(timeline, tid, timeline.span.from))
    }

    /// A wake-up of a thread that a cut's plan lacks is for one that died before the cut.
    #[cold]
    pub(super) fn first_woken(&mut self, timeline: &mut Timeline, tid: Tid) -> Option<ThreadIndex> {
        let next = self.planned.get(&tid).and_then(|queue| queue.front());
        let is_due = next.is_some_and(|&thread| timeline.lane(thread).life().from <= self.now);
        (is_due || self.setup.cut.is_none()).then(|| self.latest(timeline, tid))
    }

    /// The same as `latest` for a tid that is seen on a CPU, which a dead thread cannot be. `known` saves a look-up.
    #[inline]
    pub(super) fn living(
        &mut self,
        timeline: &mut Timeline,
        tid: Tid,
        known: Option<ThreadIndex>,
    ) -> ThreadIndex {
        let thread = known
            .filter(|thread| self.live[thread.at()].phase != Phase::Dead)
            .unwrap_or_else(|| self.latest(timeline, tid));
        if self.live[thread.at()].phase == Phase::Dead {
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
        // A rundown can list a thread just before its start event.
        let is_only_listed = |thread: &ThreadIndex| {
            let known = timeline.thread(*thread);
            let live = &self.live[thread.at()];
            let same_process = timeline.process_of(*thread).map(|process| process.pid) == start.pid;
            same_process
                && !live.has_switched
                && live.wake.is_none()
                && known.started.or(known.exited).is_none()
        };
        let listed = self.holder_of(start.tid).filter(is_only_listed);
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
        let mut thread = self.latest(timeline, exit.tid);
        if timeline.thread(thread).exited.is_some_and(|earlier| earlier < self.now) {
            thread = self.next_lifetime(timeline, exit.tid, self.now);
        }
        self.join_process(timeline, thread, exit.pid);
        self.note_exit(timeline, thread);
    }

    #[cold]
    pub(super) fn note_exit(&mut self, timeline: &mut Timeline, thread: ThreadIndex) {
        let exited = &mut timeline.threads[thread.at()].exited;
        if exited.is_none() && self.setup.cut.is_none() {
            *exited = Some(self.now);
            timeline.exits.push((self.now, thread));
        }
    }

    pub(super) fn thread_info(&mut self, timeline: &mut Timeline, info: &ThreadInfo) {
        let thread = self.latest(timeline, info.tid);
        self.join_process(timeline, thread, info.pid);
        let known = &mut timeline.threads[thread.at()];
        if info.name.is_some() {
            known.name.clone_from(&info.name);
        }
        let process = known.process.map(|process| &mut timeline.processes[process as usize]);
        if let Some(process) = process.filter(|process| {
            process.pid.0 == info.tid.0 && (process.name.is_none() || process.name_is_borrowed)
        }) {
            process.name = known.name.clone();
            process.name_is_borrowed = true;
        }
    }

    fn join_process(&mut self, timeline: &mut Timeline, thread: ThreadIndex, pid: Option<Pid>) {
        let current = timeline.process_of(thread).map(|process| process.pid);
        // News of another process, after the exit, is about a later thread whose start was lost.
        let is_settled = current.is_some() && timeline.thread(thread).exited.is_some();
        if let Some(pid) = pid.filter(|&pid| Some(pid) != current && !is_settled) {
            timeline.threads[thread.at()].process = Some(self.process_index(timeline, pid));
        }
    }

    fn process_index(&mut self, timeline: &mut Timeline, pid: Pid) -> u32 {
        *self.by_pid.entry(pid).or_insert_with(|| {
            timeline.processes.push(Process::new(pid, None));
            timeline.processes.len() as u32 - 1
        })
    }

    pub(super) fn process(&mut self, timeline: &mut Timeline, event: &event::Process) {
        if event.change == ProcessChange::Start {
            self.by_pid.remove(&event.pid);
        }
        let index = self.process_index(timeline, event.pid);
        let process = &mut timeline.processes[index as usize];
        if let Some(name) = &event.name {
            // A process can put its arguments in its title.
            process.name = Some(Text::CommandLine.masked(name).into_owned());
            process.name_is_borrowed = false;
        }
        // An orphan is listed under whoever adopted it, so the first parent stands.
        process.origin.parent = process.origin.parent.or(event.parent);
        if let Some(line) = &event.command_line {
            process.origin.command_line = Some(Text::CommandLine.masked(line).into_owned());
        }
    }

    /// Each lane goes on under the other's tid. A leader that has exited is still listed under its own.
    pub(super) fn swap(&mut self, timeline: &mut Timeline, swap: &TidSwap) {
        timeline.swaps.push(*swap);
        let leader = self.holder_of(swap.leader);
        let caller = self.holder_of(swap.caller);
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
