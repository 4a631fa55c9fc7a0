//! CPython: functions and lines through the `py-spy` crate, the GIL and its holder, and garbage collection.
//!
//! Python's frames are on its heap, so they are read only at the prober's looks, about a hundred times a second. Each
//! of perf's samples then takes the frames of the nearest look. `names` turns py-spy's frames into ours, `tears` finds
//! stacks that changed while they were read, and `collector` finds the flag that is set during a collection.

pub mod collector;
mod names;
mod tears;

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use py_spy::config::LockingStrategy;
use py_spy::{Config, Frame, PythonSpy, StackTrace};
use runlane_trace::base::contained::contained;
use runlane_trace::event::WaitTarget;
use rustc_hash::FxHashMap;

use self::names::FrameNames;
use self::tears::TearFinder;
use super::host::{Host, ThreadIds};
use super::memory::{RemoteMemory, at};
use super::{Attempt, Look, NativeStack, Runtime, RuntimeWait};
use crate::linux::records::Task;
use crate::linux::{machine, own_events};

const MILLISECOND: u64 = 1_000_000;
/// Sweeps come every 4 ms or so, which makes this about 100 looks a second.
const MIN_INTERVAL_NANOS: u64 = 8 * MILLISECOND;
/// A sample that is further than this from any look keeps its native frames.
const MAX_SAMPLE_DISTANCE_NANOS: u64 = 60 * MILLISECOND;
/// Samples are unwound within this time of being taken.
const KEPT_NANOS: u64 = 3000 * MILLISECOND;
/// A new thread gets its name a little after it starts, so names are read at doubling intervals up to this one.
const MAX_NAMING_INTERVAL_NANOS: u64 = 2000 * MILLISECOND;
/// A torn stack keeps the callers that this many sound ones share. Steady code is read soundly more often than the rest,
/// so a few would often share callers that the torn one never had.
const KEPT_SOUND_STACKS: usize = 12;
/// The most readings for one look at a thread.
const MAX_READS: usize = 4;

/// A running thread at one look.
struct RunningStack {
    time: u64,
    frames: Arc<[u64]>,
}

#[derive(Clone, Default)]
struct RestingStack {
    frames: Vec<u64>,
    is_joining: bool,
}

#[derive(Default)]
struct PythonThread {
    /// Oldest first.
    looks: VecDeque<RunningStack>,
    /// The thread's running time when its last sample was written.
    sampled_until: u64,
    name: Option<String>,
    /// Its last stacks that were not torn.
    last_sound: VecDeque<Vec<Frame>>,
    /// The thread's totals in `/proc` just before all threads were last read, and the stack that was read then.
    resting: Option<(Vec<u8>, RestingStack)>,
}

struct Python {
    pid: u32,
    spy: PythonSpy,
    memory: RemoteMemory,
    ids: ThreadIds,
    names: FrameNames,
    tears: TearFinder,
    /// The interpreter's own code, and within it the function that runs Python's frames.
    code: Range<u64>,
    evaluator: Range<u64>,
    /// `_PyRuntime`, which holds the GIL and no lock of the program's.
    state: Range<u64>,
    /// Where glibc keeps a thread's tid, from its `pthread_t`. Python has the tid itself only from 3.11.
    tid_offset: Option<u64>,
    collecting_flag: Option<u64>,
    threads: FxHashMap<u32, PythonThread>,
    gil_holder: Option<u32>,
    looked_at: u64,
    named_at: u64,
    naming_interval: u64,
    stack_count: u64,
    torn_count: u64,
}

fn tid_offset(host: &Host) -> Option<u64> {
    // The symbol describes the field for debuggers, as its width, its count and its offset.
    let described = ["libc.so", "libpthread"].iter().find_map(|library| {
        host.open(host.library(library)?)?.file.exports(["_thread_db_pthread_tid"])[0].clone()
    });
    /// Before 2.34, glibc did not export that symbol.
    const OLD_X86_OFFSET: u64 = 720;
    match described {
        Some(described) => host.memory().number(at(described.start, 8), 4),
        None => cfg!(target_arch = "x86_64").then_some(OLD_X86_OFFSET),
    }
}

pub fn attach(host: &Host) -> Attempt {
    let Some(binary) = host.library_or_program("libpython3", "python").and_then(|path| host.open(path))
    else {
        return Attempt::Absent;
    };
    let [Some(state), evaluator] = binary.file.exports(["_PyRuntime", "_PyEval_EvalFrameDefault"]) else {
        return Attempt::Absent;
    };
    let config = Config { blocking: LockingStrategy::NonBlocking, ..Config::default() };
    let spy = contained(|| PythonSpy::new(host.pid as i32, &config).ok()).flatten();
    let Some(spy) = spy else {
        return Attempt::Failed(
            "A Python could not be read, perhaps because its version is unknown, so it has only native frames.".to_owned(),
        );
    };
    let memory = host.memory();
    let interpreter = spy.addresses.interpreter_address as u64;
    let has_own_tids = (spy.version.major, spy.version.minor) >= (3, 11);
    Attempt::Attached(Box::new(Python {
        pid: host.pid,
        spy,
        ids: ThreadIds::of(host.pid),
        names: FrameNames::new(host),
        // Older versions keep each frame in an object of its own, which no other call reuses at once.
        tears: TearFinder::new(host.pid, has_own_tids),
        code: binary.code,
        evaluator: evaluator.unwrap_or_default(),
        tid_offset: if has_own_tids { None } else { tid_offset(host) },
        collecting_flag: [interpreter, state.start]
            .into_iter()
            .find_map(|start| collector::find_flag(&memory, start)),
        state,
        memory,
        threads: FxHashMap::default(),
        gil_holder: None,
        looked_at: machine::now(),
        named_at: 0,
        naming_interval: 0,
        stack_count: 0,
        torn_count: 0,
    }))
}

fn is_joining(innermost: &Frame) -> bool {
    let function = innermost.name.trim_start_matches("Thread.");
    innermost.filename.ends_with("/threading.py")
        && ["join", "_wait_for_tstate_lock", "_shutdown"].contains(&function)
}

/// The line changes whenever the thread has run.
fn totals_of(pid: u32, tid: u32) -> Option<Vec<u8>> {
    std::fs::read(format!("/proc/{pid}/task/{tid}/schedstat")).ok()
}

impl Python {
    /// The stack of each thread, or only of the one that has the GIL, which is much quicker.
    fn read(&mut self, is_of_holder_only: bool) -> Vec<(u32, StackTrace)> {
        self.spy.config.gil_only = is_of_holder_only;
        // A read fails where a frame returns under it.
        let traces =
            (0..MAX_READS).find_map(|_| contained(|| self.spy.get_stack_traces().ok())?).unwrap_or_default();
        let mut with_tid = |trace: StackTrace| {
            let from_glibc = || self.memory.number(at(trace.thread_id, self.tid_offset?), 4);
            let tid = self.ids.outer(trace.os_thread_id.or_else(from_glibc)?)?;
            Some((tid, trace))
        };
        let traces: Vec<(u32, StackTrace)> = traces.into_iter().filter_map(&mut with_tid).collect();
        self.gil_holder =
            traces.iter().find(|(_, trace)| trace.owns_gil).map(|&(tid, _)| tid).or(self.gil_holder);
        traces
    }

    /// The frames of `trace`, without any that are torn. A later reading never takes its place, since that would move
    /// time from code of short calls to whatever runs steadily beside it.
    fn sound_frames(&mut self, tid: u32, trace: StackTrace) -> Vec<Frame> {
        self.stack_count += 1;
        let first = trace.frames;
        let mut has_root = tears::has_usual_root(&first);
        let mut second = Vec::new();
        if !has_root || self.tears.is_torn(&first) {
            let may_be_root = !has_root && !self.tears.may_have_lost_callers(&first);
            let mut read_again = || {
                self.read(trace.owns_gil)
                    .into_iter()
                    .find(|&(own, _)| own == tid)
                    .map(|(_, next)| next.frames)
            };
            second = read_again().unwrap_or_default();
            // A thread that C code started may have any root, but then has the same one each time.
            has_root |= may_be_root
                && tears::have_same_root(&first, &second)
                && (2..MAX_READS)
                    .all(|_| read_again().is_some_and(|next| tears::have_same_root(&first, &next)));
            self.tears.compare(&first, &second);
        }
        let is_torn = self.tears.is_torn(&first);
        let last_sound = &mut self.threads.entry(tid).or_default().last_sound;
        if has_root && !is_torn {
            self.tears.note_sound(&first);
            last_sound.truncate(KEPT_SOUND_STACKS - 1);
            last_sound.push_front(first.clone());
            return first;
        }
        if !is_torn
            && tears::has_usual_root(&second)
            && !self.tears.is_torn(&second)
            && let Some(rejoined) = self.tears.rejoined(&first, &second)
        {
            return rejoined;
        }
        self.torn_count += 1;
        let nearby: Vec<&[Frame]> = last_sound.iter().chain([&second]).map(Vec::as_slice).collect();
        self.tears.without_torn_part(&first, &nearby)
    }

    fn is_collecting(&self) -> bool {
        self.collecting_flag.and_then(|flag| self.memory.number(flag, 4)) == Some(1)
    }

    fn sample_running_threads(&mut self, look: &mut Look) {
        let running: Vec<_> = look.threads.iter().filter(|thread| !thread.is_blocked).collect();
        if running.is_empty() {
            return;
        }
        let is_collecting = self.is_collecting();
        let mut traces = self.read(running.len() == 1);
        // A thread that has released the GIL runs in a library or in the kernel.
        if running.len() == 1 && traces.first().is_none_or(|&(tid, _)| tid != running[0].tid) {
            traces = self.read(false);
        }
        for (tid, trace) in traces {
            let Some(state) = running.iter().find(|thread| thread.tid == tid) else { continue };
            let is_collecting = is_collecting && trace.owns_gil;
            let frames = self.sound_frames(tid, trace);
            if frames.is_empty() {
                continue;
            }
            let frames = self.names.addresses(&frames, is_collecting);
            let thread = self.threads.entry(tid).or_default();
            if look.has_perf {
                while thread.looks.pop_front_if(|old| old.time + KEPT_NANOS < look.time).is_some() {}
                thread.looks.push_back(RunningStack { time: look.time, frames: frames.into() });
                continue;
            }
            let earlier = std::mem::replace(&mut thread.sampled_until, state.running_nanos);
            let nanos = state.running_nanos.saturating_sub(earlier).min(look.time - self.looked_at);
            if nanos > 0 {
                look.out.extend(own_events::sample(Task { pid: self.pid, tid }, look.time, nanos, &frames));
            }
        }
    }

    fn name_threads(&mut self, look: &mut Look) {
        self.spy.config.collect_thread_names = true;
        self.spy.python_thread_names.clear();
        for (tid, trace) in self.read(false) {
            let thread = self.threads.entry(tid).or_default();
            if tid != self.pid
                && trace.thread_name != thread.name
                && let Some(name) = &trace.thread_name
            {
                look.out.extend(own_events::thread_name(Task { pid: self.pid, tid }, look.time, name));
                thread.name = trace.thread_name;
            }
        }
        self.spy.config.collect_thread_names = false;
    }

    /// The frames of a blocked thread. One reading serves for all threads that have not run since.
    fn resting_stack(&mut self, tid: u32) -> Option<RestingStack> {
        let totals = totals_of(self.pid, tid)?;
        let known = |python: &Python| {
            let (then, frames) = python.threads.get(&tid)?.resting.as_ref()?;
            (*then == totals).then(|| frames.clone())
        };
        if let Some(frames) = known(self) {
            return Some(frames);
        }
        let mut all_totals: FxHashMap<u32, Vec<u8>> = FxHashMap::default();
        for own in machine::threads_of(self.pid) {
            all_totals.extend(totals_of(self.pid, own).map(|totals| (own, totals)));
        }
        let mut traces: FxHashMap<u32, StackTrace> = self.read(false).into_iter().collect();
        if traces.is_empty() {
            return None;
        }
        for (own, totals) in all_totals {
            let stack = traces.remove(&own).map(|trace| RestingStack {
                frames: self.names.addresses(&trace.frames, false),
                is_joining: trace.frames.first().is_some_and(is_joining),
            });
            self.threads.entry(own).or_default().resting = Some((totals, stack.unwrap_or_default()));
        }
        known(self)
    }

    /// The frames for a sample at `time`, and whether the looks on both sides of it found the same ones.
    fn frames_near(&self, tid: u32, time: u64) -> Option<(Arc<[u64]>, bool)> {
        let looks = &self.threads.get(&tid)?.looks;
        let next = looks.partition_point(|look| look.time < time);
        let is_near = |look: &&RunningStack| look.time.abs_diff(time) <= MAX_SAMPLE_DISTANCE_NANOS;
        let before = next.checked_sub(1).and_then(|last| looks.get(last)).filter(is_near);
        let after = looks.get(next).filter(is_near);
        let nearest = before.into_iter().chain(after).min_by_key(|look| look.time.abs_diff(time))?;
        let is_steady = before.zip(after).is_some_and(|(before, after)| before.frames == after.frames);
        Some((Arc::clone(&nearest.frames), is_steady))
    }

    /// Keeps the native frames that Python's innermost function called, apart from the interpreter's own.
    fn fold_interpreter(&self, addresses: &mut Vec<u64>) {
        let first_in = |range: &Range<u64>| addresses.iter().position(|address| range.contains(address));
        addresses.truncate(first_in(&self.evaluator).or(first_in(&self.code)).unwrap_or(addresses.len()));
        addresses.retain(|address| !self.code.contains(address));
    }
}

impl Runtime for Python {
    fn look(&mut self, look: &mut Look) {
        if look.time < self.looked_at + MIN_INTERVAL_NANOS {
            return;
        }
        let has_new_thread = look.threads.iter().any(|thread| !self.threads.contains_key(&thread.tid));
        if has_new_thread || look.has_moved && look.time >= self.named_at + self.naming_interval {
            self.naming_interval = if has_new_thread {
                MIN_INTERVAL_NANOS
            } else {
                (2 * self.naming_interval).min(MAX_NAMING_INTERVAL_NANOS)
            };
            let is_alive = |tid: u32| look.threads.iter().any(|thread| thread.tid == tid);
            let has_recent_look = |thread: &PythonThread| {
                thread.looks.back().is_some_and(|last| last.time + KEPT_NANOS > look.time)
            };
            self.threads.retain(|&tid, thread| has_recent_look(thread) || is_alive(tid));
            for thread in look.threads {
                self.threads.entry(thread.tid).or_default();
            }
            if look.threads.len() > 1 {
                self.name_threads(look);
            }
            self.named_at = look.time;
        }
        self.sample_running_threads(look);
        self.looked_at = look.time;
    }

    fn describe_wait(&mut self, wait: &mut RuntimeWait) {
        self.gil_holder = None;
        let stack = self.resting_stack(wait.tid);
        wait.is_stack_torn = stack.is_none() && !wait.is_lasting;
        let RestingStack { frames, is_joining } = stack.unwrap_or_default();
        if wait.call == "futex" && self.state.contains(&wait.first_argument) {
            if self.gil_holder.is_none() {
                self.read(true);
            }
            wait.set(WaitTarget::InterpreterLock, "", self.gil_holder);
        } else if is_joining && *wait.target == WaitTarget::Futex {
            wait.set(WaitTarget::Join, "", None);
        }
        wait.stack.runtime_frames = frames;
    }

    fn add_frames(&mut self, stack: &mut NativeStack) {
        let (frames, is_steady) = match stack.seen_frames {
            Some([]) => return,
            Some(frames) => (frames.into(), true),
            None if !stack.is_cpu_sample && stack.is_in_kernel => return,
            None => match self.frames_near(stack.task.tid, stack.time) {
                Some(near) => near,
                None => return,
            },
        };
        // The native frames are of another moment than Python's, so they stay only if nothing has changed around it.
        if is_steady || stack.is_in_kernel {
            self.fold_interpreter(stack.addresses);
        } else {
            stack.addresses.clear();
        }
        stack.addresses.extend(frames.iter());
        stack.is_whole = true;
    }

    fn last_note(&self) -> Option<String> {
        (self.torn_count > 0).then(|| {
            format!(
                "{} of {} stacks of Python {} changed while they were read, and their torn parts were dropped.",
                self.torn_count, self.stack_count, self.pid
            )
        })
    }
}
