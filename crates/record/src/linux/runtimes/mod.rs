//! Names the user's own code in Python, Node, Java, Go and .NET, by reading each runtime's memory or its map of
//! generated code. No process is stopped or signalled.
//!
//! Each runtime is a [`Runtime`] and a line of [`RUNTIMES`]. Two of the recorder's threads use it. The *prober*, which
//! reads `/proc`, attaches to it and has it look at its threads. The *processor*, which unwinds stacks a little later,
//! has it put its frames into them.
//!
//! - `frames` gives each of a runtime's frames a made-up address, so that it fits in a call chain.
//! - `host` is the process as its runtime's reader sees it, and `memory` reads it.
//! - `flags` has Node and .NET write their maps, which `perf_map` follows.

mod dotnet;
mod flags;
mod frames;
mod go;
mod host;
mod jvm;
mod memory;
mod node;
mod nonsense;
mod perf_map;
mod python;

use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;
use runlane_trace::base::contained::contained;
use runlane_trace::event::{Timeout, WaitTarget};
use runlane_trace::stacks::Registers;
use rustc_hash::FxHashMap;

use self::frames::FrameTable;
pub use flags::{Leftovers, RuntimeFlags};
pub use nonsense::read_nonsense;

use self::host::Host;
use super::machine;
use super::own_events::BlockedStack;
use super::records::Task;

const RUNTIMES: &[fn(&Host) -> Attempt] =
    &[python::attach, node::attach, jvm::attach, dotnet::attach, go::attach];

/// How an attempt to attach to one kind of runtime ended.
enum Attempt {
    Attached(Box<dyn Runtime>),
    /// The process has no such runtime.
    Absent,
    /// The process has the runtime, but it cannot be read, or not yet. The text tells the user why.
    Failed(String),
}

/// A thread as the prober last saw it.
#[derive(Clone, Copy)]
pub struct ThreadState {
    pub tid: u32,
    pub is_blocked: bool,
    /// All its time on a CPU so far.
    pub running_nanos: u64,
}

/// The state of a process's threads at one moment, as the recorder read it from `/proc`.
pub struct Look<'a> {
    pub time: u64,
    pub threads: &'a [ThreadState],
    /// Whether any thread has run lately.
    pub has_moved: bool,
    pub has_perf: bool,
    pub is_last: bool,
    /// The records so far.
    pub out: &'a mut Vec<u8>,
}

/// A thread's wait as `/proc` shows it, which its runtime may describe better.
pub struct RuntimeWait<'a> {
    pub tid: u32,
    /// The system call.
    pub call: &'a str,
    /// The call's first argument, which for a futex is its address.
    pub first_argument: u64,
    /// The wait has lasted from one look to the next.
    pub is_lasting: bool,
    pub target: &'a mut WaitTarget,
    pub object: &'a mut String,
    pub timeout: &'a mut Timeout,
    /// The thread that has the lock.
    pub holder: &'a mut Option<u32>,
    pub stack: &'a mut BlockedStack,
    /// The runtime sets this if the thread ran while its frames were read. The wait then has no stack.
    pub is_stack_torn: bool,
}

impl RuntimeWait<'_> {
    fn set(&mut self, target: WaitTarget, object: &str, holder: Option<u32>) {
        *self.target = target;
        object.clone_into(self.object);
        *self.holder = holder.filter(|&holder| holder != self.tid);
    }
}

/// A stack that has been unwound as far as native code goes.
pub struct NativeStack<'a> {
    pub task: Task,
    pub time: u64,
    /// Innermost first.
    pub addresses: &'a mut Vec<u64>,
    /// Whether the addresses reach the outermost frame.
    pub is_whole: bool,
    /// For a wait that the prober saw: the frames that the runtime gave then.
    pub seen_frames: Option<&'a [u64]>,
    /// The thread was in the kernel.
    pub is_in_kernel: bool,
    /// The thread was running. Any other stack is of a switch, a wait or a page fault.
    pub is_cpu_sample: bool,
    /// The registers of the first frame in [`Runtime::own_code`], whose instruction is the last of the addresses.
    pub reached: Option<Registers>,
    /// The address and the bytes of the copy of the stack.
    pub copy: (u64, &'a [u8]),
    pub is_code: &'a dyn Fn(u64) -> bool,
    /// Whether an address is in code that no file backs.
    pub is_generated: &'a dyn Fn(u64) -> bool,
}

pub trait Runtime: Send {
    /// The prober calls this in each sweep.
    fn look(&mut self, look: &mut Look);

    /// The prober calls this while the thread is in the wait.
    fn describe_wait(&mut self, _wait: &mut RuntimeWait) {}

    /// The code that only the runtime can unwind.
    fn own_code(&self) -> Range<u64> {
        0..0
    }

    /// The processor calls this for each stack, in time order.
    fn add_frames(&mut self, _stack: &mut NativeStack) {}

    /// What the user should know about the stacks, once the process or the recording has ended.
    fn last_note(&self) -> Option<String> {
        None
    }
}

pub type SharedRuntime = Arc<Mutex<Box<dyn Runtime>>>;

struct Attached {
    runtime: SharedRuntime,
    since: u64,
    has_own_code: bool,
}

/// The runtimes that have been attached to.
#[derive(Default)]
pub struct Runtimes {
    /// By pid.
    attached: Mutex<FxHashMap<u32, Attached>>,
    pub frames: Arc<FrameTable>,
    pub flags: RuntimeFlags,
}

impl Runtimes {
    pub fn new(flags: RuntimeFlags) -> Runtimes {
        Runtimes { flags, ..Runtimes::default() }
    }

    /// `Ok(None)` if the process has no runtime that is known here. The error is a sentence for the user.
    pub fn attach(&self, pid: u32) -> Result<Option<SharedRuntime>, String> {
        let since = machine::now();
        let Some(host) = Host::of(pid, self) else { return Ok(None) };
        for attach in RUNTIMES {
            match contained(|| attach(&host)).unwrap_or(Attempt::Absent) {
                Attempt::Absent => {}
                Attempt::Failed(reason) => return Err(reason),
                Attempt::Attached(runtime) => {
                    let has_own_code = !runtime.own_code().is_empty();
                    let runtime = Arc::new(Mutex::new(runtime));
                    self.attached
                        .lock()
                        .insert(pid, Attached { runtime: Arc::clone(&runtime), since, has_own_code });
                    return Ok(Some(runtime));
                }
            }
        }
        Ok(None)
    }

    pub fn of(&self, pid: u32) -> Option<SharedRuntime> {
        self.attached.lock().get(&pid).map(|attached| Arc::clone(&attached.runtime))
    }

    /// Forgets the runtime of a process whose program ended at `time`, unless it is that of a later program.
    pub fn end(&self, pid: u32, time: u64) {
        let mut attached = self.attached.lock();
        if attached.get(&pid).is_some_and(|own| own.since <= time) {
            attached.remove(&pid);
        }
    }

    /// Whether unwinding reads some process's memory, and so should not lag far behind it.
    pub fn needs_prompt_unwinding(&self) -> bool {
        self.attached.lock().values().any(|attached| attached.has_own_code)
    }
}
