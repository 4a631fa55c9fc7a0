//! Records through `perf_event_open` and `/proc`, or through `/proc` alone, into a perf.data that perf reads.
//!
//! All events of a CPU share one ring buffer. One thread only empties the rings, so that slow work loses no events. A
//! second puts the records in time order and turns each copy of a stack into a call chain. A third reads what cannot
//! wait: a new program's arguments, and markers. A fourth, the `prober`, finds in `/proc` what each wait is on.
//!
//! A *flight recorder* keeps only a *window* of the last seconds, in memory, in which its *judge* looks for a stall. The live view and the judge read a perf.data as any command does,
//! and the recorder waits for neither.
//!
//! - Starting: `session`, with `events` to choose, `source` and `rings` to open, and `attach` for running processes,
//!   which `cgroup_search` may list.
//! - Running: `work` starts the threads, which are in `pipeline` and `watcher`, and `ending` says when to stop.
//!   `stack_rate` bounds the cost of stacks at switches.
//! - Each record passes `order`, `sieve`, `census`, `unwinding` and `escapes`. `records` and `own_events` have their
//!   layouts.
//! - Output: the `file`, within the disk's `reserve`, or a flight recorder's `window`, with its `lasting_waits`
//!   and `lasting_names`.
//! - `runtimes` adds the frames of Python, Node, Java, Go and .NET.
//! - The command: `inheritance`, `signals`, and the `keeper` of its marker pipe.
//! - The system: `machine` reads `/proc`, `disks` names the disks, and `sys` has calls that `perf-event2` lacks. Only `sys` and `inheritance`
//!   use `unsafe`.

mod attach;
mod census;
mod cgroup_search;
mod disks;
mod ending;
mod escapes;
mod events;
mod file;
mod inheritance;
pub mod keeper;
mod lasting_names;
mod lasting_waits;
mod machine;
mod order;
mod own_events;
mod pipeline;
mod prober;
mod recent;
mod records;
mod reserve;
mod rings;
mod runtimes;
mod session;
mod sieve;
mod signals;
mod source;
mod stack_rate;
mod sys;
mod unwinding;
mod watcher;
mod window;
mod work;

use std::collections::BTreeSet;
use std::fs::File;
use std::path::PathBuf;
use std::process::Child;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use rustix::process::{Pid, Signal};

pub use cgroup_search::processes_in_cgroup;
use keeper::Keeper;
pub use recent::RecentRecords;
#[doc(hidden)]
pub use runtimes::read_nonsense;
use runtimes::{Leftovers, Runtimes};
pub use session::{Ended, Recording, Session};
pub use window::{Flight, Judge, WindowCopy};
pub use work::Outcome;

/// What is recorded.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    /// The plan's command, with its children.
    Command,
    /// The running processes with these pids, and all their descendants.
    Processes(Vec<u32>),
    Machine,
}

/// What to record, for how long, and where to.
pub struct Plan {
    pub target: Target,
    /// The command to run. With a target other than [`Target::Command`], it only sets how long to record.
    pub command: Option<std::process::Command>,
    pub duration: Option<Duration>,
    /// Whether recording goes on until the target's last descendant has exited.
    pub waits_for_children: bool,
    /// Whether the command's environment may ask Node and .NET for the names of their code.
    pub gives_runtime_flags: bool,
    /// CPU samples in each second.
    pub frequency: u64,
    pub path: PathBuf,
    /// Whether an existing file at `path` may be replaced.
    pub may_replace: bool,
    /// Set for a flight recorder, which keeps only the last seconds, in memory.
    pub flight: Option<Flight>,
    /// A file that takes what the command would write to the terminal, while the live view has the terminal.
    pub capture: Option<File>,
}

/// A flag that is set once, and that other threads can wait for.
#[derive(Default)]
struct Latch {
    is_set: Mutex<bool>,
    changed: Condvar,
}

impl Latch {
    fn set(&self) {
        *self.is_set.lock() = true;
        self.changed.notify_all();
    }

    fn is_set(&self) -> bool {
        *self.is_set.lock()
    }

    /// Waits until the flag is set, or for `timeout`. Returns whether it is set.
    fn wait(&self, timeout: Duration) -> bool {
        let mut is_set = self.is_set.lock();
        self.changed.wait_while_for(&mut is_set, |is_set| !*is_set, timeout);
        *is_set
    }
}

/// What a recording's threads tell each other.
#[derive(Default)]
struct SharedState {
    is_stopped: AtomicBool,
    /// The command's process. It is reaped only under this lock, so a signal never goes to a later process with its
    /// pid.
    command: Mutex<Option<Child>>,
    keeper: Mutex<Option<Keeper>>,
    /// Set once the recording is about to end, which has the prober take its last look.
    is_ending: Latch,
    /// Set once the prober has ended.
    is_probed: Latch,
    /// Set once the rings have been read for the last time.
    is_drained: Latch,
    /// The prober has no more records up to this time.
    probed_until: AtomicU64,
    /// Records that the recorder made itself, such as markers and command lines, waiting to join the kernel's.
    own_records: Mutex<Vec<u8>>,
    /// A time, and the recorded processes that existed then.
    recorded_pids: Mutex<(u64, Vec<u32>)>,
    /// The programs that the kernel stopped recording.
    escaped: Mutex<BTreeSet<String>>,
    runtimes: Arc<Runtimes>,
    leftovers: Mutex<Leftovers>,
}

fn is_running(child: &mut Child) -> bool {
    matches!(child.try_wait(), Ok(None))
}

impl SharedState {
    fn stop(&self) {
        self.is_stopped.store(true, SeqCst);
    }

    fn is_stopped(&self) -> bool {
        self.is_stopped.load(SeqCst)
    }

    fn running_command(&self) -> Option<Pid> {
        let mut command = self.command.lock();
        let child = command.as_mut()?;
        is_running(child).then(|| Pid::from_child(child))
    }

    fn has_command_exited(&self) -> bool {
        self.command.lock().as_mut().is_some_and(|child| !is_running(child))
    }

    fn signal_command(&self, signal: Signal) {
        if let Some(child) = self.command.lock().as_mut()
            && is_running(child)
        {
            let _ = rustix::process::kill_process(Pid::from_child(child), signal);
        }
    }
}
