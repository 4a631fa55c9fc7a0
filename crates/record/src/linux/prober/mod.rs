//! The *prober*: a thread that looks at the recorded threads in `/proc`, without stopping them.
//!
//! It finds what each wait is on, and counts each thread's calls and page faults. Where perf's events are forbidden, it
//! also makes up the records that the kernel would have written: tasks, mappings and switches.
//!
//! - A *sweep* looks at each thread that moved lately, and at a share of the others. `pacing` says when.
//! - `discovery` finds new threads, `process` follows a process's program, and `thread` takes one look at a thread.
//! - `states` turns the kernel's totals into a sequence of states.
//! - `waits` describes a blocked thread, with `descriptors`, `sockets`, `tcp_trouble`, `locks`, `polling` and `holders`.
//! - `runtime_search` attaches to a language's runtime, which then adds to each look.
//! - `cgroups` follows processes' cgroups, and reads their limits and pressure.
//! - `outsiders` finds the unrecorded programs that have the CPUs.
//! - `files` reads `/proc`, and `socket_tables` the kernel's lists of sockets.

mod cgroups;
mod descriptors;
mod discovery;
mod files;
mod holders;
mod locks;
mod outsiders;
mod pacing;
mod polling;
mod process;
mod runtime_search;
mod socket_tables;
mod sockets;
mod states;
mod tcp_trouble;
mod thread;
mod waits;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use self::cgroups::CgroupWatch;
use self::discovery::{Discovery, NewTask};
use self::outsiders::OutsiderWatch;
use self::pacing::{BUSY_INTERVAL_NANOS, Pacer, mean_interval};
use self::process::WatchedProcess;
use self::thread::{Arrival, WatchedThread};
use self::waits::Describer;
use super::records::Task;
use super::runtimes::Runtimes;
use super::{SharedState, Target, machine};

const MILLISECOND: u64 = 1_000_000;
/// How many threads that have not moved lately are looked at in each sweep.
const STILL_THREADS_PER_SWEEP: usize = 24;
/// However many threads there are, each is looked at this often, if the share of a CPU allows it.
const MAX_STILL_NANOS: u64 = 400 * MILLISECOND;
/// Sweeps are further apart than this only on a large or slow machine.
const SPARSE_NANOS: u64 = 100 * MILLISECOND;
/// The recording waits this long for the prober's records. Reading a process can block, as while that one is paged in.
pub const MAX_LAG_NANOS: u64 = 1000 * MILLISECOND;

/// What the prober is to watch.
pub struct Brief {
    /// The processes that were there before the recording.
    pub existing: Vec<u32>,
    /// The recorded command, and when it was started.
    pub command: Option<(u32, u64)>,
    pub target: Target,
    /// Whether perf's events have the kernel's stacks.
    pub sees_kernel: bool,
    /// Whether the prober makes up tasks, mappings and switches, because the kernel writes none.
    pub replaces_perf: bool,
    /// The entry of the environment that marks the command's descendants.
    pub marker_setting: Option<String>,
}

/// What each look at a thread needs.
pub struct Sweep {
    sees_kernel: bool,
    replaces_perf: bool,
    describer: Describer,
    runtimes: Arc<Runtimes>,
    build_ids: machine::BuildIds,
    /// The records so far.
    out: Vec<u8>,
    /// No record may be earlier than this time, since the recording has moved on.
    earliest: u64,
    is_last: bool,
    /// The sweep before this was so long ago that even a long wait may be over by the next.
    is_sparse: bool,
}

pub struct Prober {
    processes: BTreeMap<u32, WatchedProcess>,
    discovery: Discovery,
    cgroups: CgroupWatch,
    /// `None` if the whole machine is recorded.
    outsiders: Option<OutsiderWatch>,
    sweep: Sweep,
}

impl Prober {
    /// Starts to watch at once, so that even a command that has already exited is in the recording. `discovery` must
    /// have been made before the command was started.
    pub fn new(brief: Brief, discovery: Discovery, runtimes: Arc<Runtimes>) -> Prober {
        let Brief { existing, command, target, sees_kernel, replaces_perf, marker_setting } = brief;
        let mut prober = Prober {
            processes: BTreeMap::new(),
            discovery: discovery.of(target == Target::Machine, marker_setting),
            cgroups: CgroupWatch::new(&target),
            outsiders: (target != Target::Machine).then(OutsiderWatch::new),
            sweep: Sweep {
                sees_kernel,
                replaces_perf,
                describer: Describer::new(),
                runtimes,
                build_ids: machine::BuildIds::default(),
                out: Vec::new(),
                earliest: 0,
                is_last: false,
                is_sparse: false,
            },
        };
        if let Some((pid, started)) = command {
            prober.watch(Task::main_of(pid), Arrival::Launched(started));
        }
        for pid in existing.into_iter().filter(|&pid| pid != std::process::id()) {
            for tid in machine::threads_of(pid) {
                prober.watch(Task { pid, tid }, Arrival::Existing);
            }
        }
        prober
    }

    pub fn prepare() -> Discovery {
        Discovery::new()
    }

    fn watch(&mut self, task: Task, arrival: Arrival) {
        let Some(thread) = WatchedThread::new(task, arrival, &self.sweep) else { return };
        // The kernel's threads are many and make no calls. perf's events show them, unless they are stuck already.
        let stat = thread.stat();
        if !self.sweep.replaces_perf && machine::is_kernel_thread(stat) && stat.state != 'D' {
            return;
        }
        let process =
            self.processes.entry(task.pid).or_insert_with(|| WatchedProcess::new(task.pid, arrival));
        process.add(thread, &mut self.sweep);
    }

    fn thread_count(&self) -> usize {
        self.processes.values().map(WatchedProcess::thread_count).sum()
    }

    /// Takes one sweep, and returns whether any thread has moved lately.
    fn take_sweep(&mut self) -> bool {
        let began = machine::now();
        // Half of the allowed lag is left for the sweep itself.
        self.sweep.earliest = began.saturating_sub(MAX_LAG_NANOS / 2);
        self.sweep.is_sparse = began > self.discovery.searched_until() + SPARSE_NANOS;
        let since = self.discovery.searched_until().max(self.sweep.earliest);
        for NewTask { task, parent } in self.discovery.search(&self.processes) {
            self.watch(task, Arrival::Born { parent, since });
        }
        self.sweep.describer.set_recorded(self.processes.keys().copied());
        let still_nanos =
            MAX_STILL_NANOS.min((self.thread_count() / STILL_THREADS_PER_SWEEP) as u64 * BUSY_INTERVAL_NANOS);
        let mut has_moved = false;
        for process in self.processes.values_mut() {
            has_moved |= process.look(still_nanos, &mut self.sweep);
        }
        self.processes.retain(|_, process| process.thread_count() > 0);
        self.cgroups.follow(&self.processes, self.sweep.is_last, &mut self.sweep.out);
        if let Some(outsiders) = &mut self.outsiders {
            outsiders.follow(&self.processes, &mut self.sweep.out);
        }
        has_moved
    }

    /// Hands the records on, and then says up to which time they are complete.
    fn publish(&mut self, shared: &SharedState) {
        if !self.sweep.out.is_empty() {
            shared.own_records.lock().append(&mut self.sweep.out);
        }
        let replaces_perf = self.sweep.replaces_perf;
        let unfinished = self.processes.values().map(|process| process.complete_until(replaces_perf));
        shared.probed_until.store(unfinished.fold(self.discovery.searched_until(), u64::min), SeqCst);
    }

    /// Sweeps until the recording ends, and once more then.
    pub fn run(mut self, shared: &SharedState) {
        let mut pacer = Pacer::new();
        loop {
            let has_moved = self.take_sweep();
            self.publish(shared);
            if self.sweep.is_last {
                shared.is_probed.set();
                return;
            }
            let has_runtimes = self.processes.values().any(WatchedProcess::has_runtime);
            self.sweep.is_last =
                pacer.rest(mean_interval(has_moved, self.thread_count()), has_runtimes, &shared.is_ending);
        }
    }
}
