//! A watched process: chooses which of its threads to look at, and follows its program and mappings.

use std::collections::BTreeMap;

use procfs::process::Stat;
use rustc_hash::FxHashSet;

use super::runtime_search::RuntimeSearch;
use super::thread::{Arrival, WatchedThread};
use super::{MILLISECOND, Sweep};
use crate::linux::own_events;
use crate::linux::records::{self, Task};
use crate::linux::runtimes::{Look, ThreadState};
use crate::linux::{machine, sys};

/// With more threads than this, one reading of the process's clock is the cheaper way to see that none has moved.
const MAX_THREADS_WITHOUT_CLOCK: usize = 4;
/// A process whose memory grows all the time has its mappings read again only this often.
const MAPPINGS_INTERVAL_NANOS: u64 = 100 * MILLISECOND;

/// What tells one program of a process from the next. Each exec places the code and the stack anew.
#[derive(Clone, Copy, PartialEq)]
struct Layout {
    code: u64,
    stack: u64,
}

/// The program of a process, as far as the made-up records have told of it.
pub struct Program {
    pid: u32,
    /// `None` until the program has been announced.
    layout: Option<Layout>,
    has_command_line: bool,
    /// The start, length and offset of each mapping that has a record.
    mappings: FxHashSet<[u64; 3]>,
    /// The size of the address space when the mappings were last read, and the time of that.
    size: u64,
    read_at: u64,
    is_unannounced: bool,
    pub runtime: RuntimeSearch,
}

impl Program {
    /// Takes a new `stat` of the main thread. If the process has run exec since `since`, adds the records of that.
    pub fn follow_exec(&mut self, stat: &Stat, since: u64, out: &mut Vec<u8>) {
        // A process that is exiting, or in the midst of its exec, has no code.
        if stat.startcode == 0 && !self.is_unannounced {
            return;
        }
        let layout = Layout { code: stat.startcode, stack: stat.startstack };
        let has_changed =
            self.layout.replace(layout).is_some_and(|earlier| earlier != layout && earlier.code != 0);
        if has_changed || self.is_unannounced {
            out.extend(records::exec(Task::main_of(self.pid), since, stat.comm.as_bytes()));
            let runtime = std::mem::take(&mut self.runtime);
            *self = Program { layout: Some(layout), runtime, ..Program::new(self.pid) };
        }
        if !self.has_command_line {
            let line = machine::command_line(self.pid);
            self.has_command_line = !line.is_empty();
            if self.has_command_line {
                out.extend(own_events::command_line(self.pid, since, &line));
            }
        }
    }

    /// Adds records for new mappings, so that a stack that is taken at `time` can be unwound.
    pub fn follow_mappings(&mut self, stat: &Stat, instruction: u64, time: u64, sweep: &mut Sweep) {
        let is_mapped = |&[start, length, _]: &[u64; 3]| (start..start + length).contains(&instruction);
        let is_due = time >= self.read_at + MAPPINGS_INTERVAL_NANOS || !self.mappings.iter().any(is_mapped);
        if stat.vsize == self.size || !is_due {
            return;
        }
        self.size = stat.vsize;
        self.read_at = time;
        for mut map in machine::code_maps(self.pid) {
            if self.mappings.insert(map.extent()) {
                sweep.build_ids.identify(self.pid, &mut map);
                sweep.out.extend(map.mapped(self.pid, time));
            }
        }
    }

    fn new(pid: u32) -> Program {
        Program {
            pid,
            layout: None,
            has_command_line: false,
            mappings: FxHashSet::default(),
            size: 0,
            read_at: 0,
            is_unannounced: false,
            runtime: RuntimeSearch::default(),
        }
    }
}

pub struct WatchedProcess {
    pid: u32,
    program: Program,
    /// By tid.
    threads: BTreeMap<u32, WatchedThread>,
    /// The main thread stays listed until the last thread has exited, and must not be taken for a new one.
    has_main_thread_exited: bool,
    /// The CPU time of all its threads, when each of them was last looked at.
    clock: Option<u64>,
    /// Whether it was started during the recording.
    is_new: bool,
}

impl WatchedProcess {
    pub fn new(pid: u32, arrival: Arrival) -> WatchedProcess {
        // The listing at the start of the recording tells of a process that was already there.
        let is_listed = arrival == Arrival::Existing;
        WatchedProcess {
            pid,
            program: Program { is_unannounced: !is_listed, has_command_line: is_listed, ..Program::new(pid) },
            threads: BTreeMap::new(),
            has_main_thread_exited: false,
            clock: None,
            is_new: !is_listed,
        }
    }

    pub fn add(&mut self, mut thread: WatchedThread, sweep: &mut Sweep) {
        thread.announce(&mut self.program, sweep);
        self.threads.insert(thread.tid(), thread);
    }

    pub fn thread_count(&self) -> usize {
        self.threads.len()
    }

    /// When any of its threads was last seen to have run, or 0.
    pub fn moved_at(&self) -> u64 {
        self.threads.values().map(WatchedThread::moved_at).max().unwrap_or(0)
    }

    /// Each thread's tid, with its total of ready time.
    pub fn ready_totals(&self) -> impl Iterator<Item = (u32, u64)> {
        self.threads.iter().map(|(&tid, thread)| (tid, thread.ready_total()))
    }

    pub fn has_runtime(&self) -> bool {
        self.program.runtime.found.is_some()
    }

    pub fn has_had(&self, tid: u32) -> bool {
        self.threads.contains_key(&tid) || tid == self.pid && self.has_main_thread_exited
    }

    pub fn has_unknown_threads(&self) -> bool {
        let known_count = self.threads.len() + usize::from(self.has_main_thread_exited);
        machine::thread_count(self.pid) != Some(known_count)
    }

    /// The time from which a record may still come.
    pub fn complete_until(&self, replaces_perf: bool) -> u64 {
        self.threads.values().map(|thread| thread.complete_until(replaces_perf)).min().unwrap_or(u64::MAX)
    }

    /// Looks at the threads that moved lately, and at those that have had no look for `still_nanos`. Returns whether
    /// any has moved lately.
    pub fn look(&mut self, still_nanos: u64, sweep: &mut Sweep) -> bool {
        if let Some(latest) = self.threads.values().max_by_key(|thread| thread.moved_at()) {
            self.program.runtime.advance(self.pid, latest.stat(), self.is_new, sweep);
        }
        let now = machine::now();
        let has_moved =
            |threads: &BTreeMap<u32, WatchedThread>| threads.values().any(|own| own.has_moved_lately(now));
        let mut is_unchanged = false;
        let mut looks_at_all = sweep.is_last;
        if self.threads.len() > MAX_THREADS_WITHOUT_CLOCK && !has_moved(&self.threads) {
            let clock = sys::cpu_nanos_of_process(self.pid);
            is_unchanged = clock.is_some() && clock == self.clock;
            looks_at_all |= clock.is_some() && !is_unchanged;
            self.clock = clock;
        }
        self.threads.retain(|&tid, thread| {
            if !looks_at_all && !thread.needs_a_look(now) {
                if is_unchanged {
                    thread.note_still(now);
                }
                if is_unchanged || !thread.is_due(now, still_nanos) {
                    return true;
                }
            }
            let is_alive = thread.look(&mut self.program, sweep);
            self.has_main_thread_exited |= !is_alive && tid == self.pid;
            is_alive
        });
        let has_moved = has_moved(&self.threads);
        self.look_at_runtime(has_moved, sweep);
        has_moved
    }

    fn look_at_runtime(&mut self, has_moved: bool, sweep: &mut Sweep) {
        if let Some(runtime) = &self.program.runtime.found
            && !self.threads.is_empty()
        {
            let threads: Vec<ThreadState> = self.threads.values().map(WatchedThread::state).collect();
            runtime.lock().look(&mut Look {
                time: machine::now(),
                threads: &threads,
                has_moved,
                has_perf: !sweep.replaces_perf,
                is_last: sweep.is_last,
                out: &mut sweep.out,
            });
        }
        if sweep.is_last || self.threads.is_empty() {
            self.program.runtime.end(self.pid, sweep);
        }
    }
}
