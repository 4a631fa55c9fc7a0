//! Recording through `perf_event_open`, into a perf.data that perf reads.

mod attach;
mod census;
mod ending;
mod escapes;
mod events;
mod file;
mod inheritance;
pub mod keeper;
mod machine;
mod order;
mod pipeline;
mod records;
mod reserve;
mod rings;
mod session;
mod sieve;
mod signals;
mod sys;
mod unwinding;
mod watcher;
mod window;
mod work;

use std::collections::BTreeSet;
use std::fs::File;
use std::path::PathBuf;
use std::process::Child;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use rustix::process::{Pid, Signal};

use keeper::Keeper;
pub use session::{Ended, Recording, Session};
pub use window::{Flight, Judge};
pub use work::Outcome;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    /// The plan's command, with its children.
    Command,
    /// With all their descendants.
    Processes(Vec<u32>),
    Machine,
}

pub struct Plan {
    pub target: Target,
    /// With another target, it only says for how long to record.
    pub command: Option<std::process::Command>,
    pub duration: Option<Duration>,
    /// Recording goes on until the target's last descendant has exited.
    pub waits_for_children: bool,
    /// CPU samples in each second.
    pub frequency: u64,
    pub path: PathBuf,
    pub may_replace: bool,
    pub flight: Option<Flight>,
    /// Takes what the command would write to the terminal, while something else has that.
    pub capture: Option<File>,
}

/// What a recording's threads tell each other.
#[derive(Default)]
struct Shared {
    is_stopped: AtomicBool,
    /// It is reaped only under this lock, so a signal never goes to a later process with its pid.
    command: Mutex<Option<Child>>,
    keeper: Mutex<Option<Keeper>>,
    is_drained: Mutex<bool>,
    drained: Condvar,
    /// Markers and command lines, on their way to the kernel's records.
    own_records: Mutex<Vec<u8>>,
    /// A time, and the recorded processes that existed then.
    recorded_pids: Mutex<(u64, Vec<u32>)>,
    /// The programs that the kernel stopped recording.
    escaped: Mutex<BTreeSet<String>>,
}

fn is_running(child: &mut Child) -> bool {
    matches!(child.try_wait(), Ok(None))
}

impl Shared {
    fn stop(&self) {
        self.is_stopped.store(true, SeqCst);
    }

    fn is_stopped(&self) -> bool {
        self.is_stopped.load(SeqCst)
    }

    fn running_command(&self) -> Option<Pid> {
        self.command.lock().as_mut().and_then(|child| is_running(child).then(|| Pid::from_child(child)))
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

    fn note_drained(&self) {
        *self.is_drained.lock() = true;
        self.drained.notify_all();
    }

    /// The rings have been read for the last time.
    fn is_drained(&self) -> bool {
        *self.is_drained.lock()
    }

    /// For at most so long. Returns whether they have.
    fn sleep_until_drained(&self, longest: Duration) -> bool {
        let mut is_drained = self.is_drained.lock();
        self.drained.wait_while_for(&mut is_drained, |is_drained| !*is_drained, longest);
        *is_drained
    }
}
