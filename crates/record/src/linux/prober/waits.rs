//! Describes a blocked thread: its system call, what that waits on, who holds it, and the top of its stack.

use procfs::FromRead;
use procfs::process::{Stat, Syscall};
use runlane_trace::base::bytes::text;
use runlane_trace::base::secrets::TextKind;
use runlane_trace::event::{CallFacts, Pid, TcpTrouble, Tid, Time, Timeout, WaitTarget};
use runlane_trace::format::linux::{CallShape, KernelNames};
use rustix::time::ClockId;

use super::descriptors::{self, Access, Descriptors};
use super::files::{self, KeptFile, Memory};
use super::holders::{self, Holder};
use super::{locks, polling};
use crate::linux::machine;
use crate::linux::own_events::{self, BlockedStack};
use crate::linux::records::Task;
use crate::linux::runtimes::{RuntimeWait, SharedRuntime};

/// How much of a blocked thread's stack is copied. A record must stay under 64 KB.
const STACK_BYTES: usize = 32 << 10;

/// Finding who holds an object can take a search through every process, which a wait is worth only if it lasts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effort {
    Quick,
    Thorough,
}

/// What a call waits on.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct WaitObject {
    pub target: WaitTarget,
    pub name: String,
    pub is_write: bool,
    pub tcp_trouble: Option<TcpTrouble>,
    pub holder: Option<Holder>,
}

impl WaitObject {
    pub fn new(target: WaitTarget, name: String) -> WaitObject {
        WaitObject { target, name, ..WaitObject::default() }
    }

    pub fn nameless(target: WaitTarget) -> WaitObject {
        WaitObject::new(target, String::new())
    }
}

/// A thread that is blocked in a system call.
#[derive(Clone, Copy)]
pub struct BlockedCall<'a> {
    pub task: Task,
    pub name: &'a str,
    pub arguments: [u64; 6],
    /// The thread cannot be interrupted, as while it waits for a disk.
    pub is_uninterruptible: bool,
    pub effort: Effort,
}

impl BlockedCall<'_> {
    pub fn memory(&self) -> Memory {
        Memory(self.task)
    }

    /// The kernel's function that the thread waits in, or nothing.
    pub fn kernel_function(&self) -> String {
        kernel_function(self.task)
    }

    /// The timeout at `address`, where a null pointer means none. See [`Memory::duration`] for `fraction_nanos`.
    pub fn timeout_after(&self, address: u64, fraction_nanos: u64) -> Timeout {
        if address == 0 {
            return Timeout::Never;
        }
        self.memory().duration(address, fraction_nanos).map_or(Timeout::Unknown, Timeout::After)
    }

    /// Like [`Self::timeout_after`], for a `timespec` that gives a time on the wall clock or on the events' clock.
    pub fn timeout_at(&self, address: u64, is_wall_time: bool) -> Timeout {
        let Timeout::After(time) = self.timeout_after(address, 1) else {
            return self.timeout_after(address, 1);
        };
        let offset =
            if is_wall_time { machine::nanos(ClockId::Realtime).saturating_sub(machine::now()) } else { 0 };
        Timeout::At(Time::from_nanos(time.saturating_sub(offset)))
    }
}

/// A wait, as one look found it.
pub struct SeenWait {
    pub time: u64,
    pub call: String,
    pub object: String,
    pub holder_name: String,
    pub facts: CallFacts,
    pub stack: Option<BlockedStack>,
}

impl SeenWait {
    fn new(time: u64, call: String, object: WaitObject, timeout: Timeout) -> SeenWait {
        let WaitObject { target, name, is_write, tcp_trouble, holder } = object;
        let facts = CallFacts {
            target,
            is_write,
            is_brief: false,
            tcp_trouble,
            has_other_holders: holder.as_ref().is_some_and(|holder| holder.is_one_of_several),
            timeout,
            holder_pid: holder.as_ref().map(|holder| Pid(holder.pid)),
            holder_tid: holder.as_ref().and_then(|holder| holder.tid).map(Tid),
        };
        let holder_name = holder.map(|holder| holder.name).unwrap_or_default();
        let object = TextKind::Message.masked(&name).into_owned();
        SeenWait { time, call, object, holder_name, facts, stack: None }
    }

    fn add_from_runtime(
        &mut self,
        runtime: &SharedRuntime,
        task: Task,
        first_argument: u64,
        effort: Effort,
        mut stack: BlockedStack,
    ) {
        let facts = &mut self.facts;
        let native_target = facts.target;
        let mut holder = None;
        let mut wait = RuntimeWait {
            tid: task.tid,
            call: &self.call,
            first_argument,
            is_lasting: effort == Effort::Thorough,
            target: &mut facts.target,
            object: &mut self.object,
            timeout: &mut facts.timeout,
            holder: &mut holder,
            stack: &mut stack,
            is_stack_torn: false,
        };
        runtime.lock().describe_wait(&mut wait);
        self.stack = (!wait.is_stack_torn).then_some(stack);
        if facts.target != native_target {
            facts.holder_pid = holder.and(Some(Pid(task.pid)));
            facts.holder_tid = holder.map(Tid);
            facts.has_other_holders = false;
            self.holder_name.clear();
        }
    }

    pub fn says_the_same(&self, other: &SeenWait) -> bool {
        // A time on the wall clock is converted a little differently each time.
        let lasting = |facts: CallFacts| CallFacts { timeout: Timeout::Never, ..facts };
        // A server's name has its title, which at the start of a wait may still tell of the request before.
        self.object == other.object
            && self.holder_name == other.holder_name
            && lasting(self.facts) == lasting(other.facts)
    }

    pub fn record(&self, task: Task) -> Vec<u8> {
        let texts = [&self.call, &self.holder_name, &self.object].map(String::as_bytes);
        own_events::seen_wait(task, self.time, self.facts.into(), texts, self.stack.as_ref())
    }
}

fn kernel_function(task: Task) -> String {
    // The file says 0 where the function is hidden or unknown.
    files::read(task, "wchan").filter(|name| name != b"0").map(|name| text(&name)).unwrap_or_default()
}

/// The functions in a task's `stack` file, whose lines are like `[<0>] vfs_write+0x2e4/0x420`. Only root may read it.
pub fn kernel_stack(task: Task) -> Vec<String> {
    let function = |line: &str| Some(line.split_once("] ")?.1.split('+').next()?.to_owned());
    text(&files::read(task, "stack").unwrap_or_default()).lines().filter_map(function).collect()
}

/// The instruction and stack pointers of a thread that is blocked outside any call. Its line is `-1 SP PC`.
fn pointers_outside_a_call(line: &[u8]) -> Option<[u64; 2]> {
    let (stack, instruction) = str::from_utf8(line).ok()?.trim().strip_prefix("-1 0x")?.split_once(" 0x")?;
    Some([u64::from_str_radix(instruction, 16).ok()?, u64::from_str_radix(stack, 16).ok()?])
}

/// The child that a call waits for. `wanted` is its pid, or `None` for any.
fn child(call: &BlockedCall, wanted: Option<u32>) -> WaitObject {
    let only_child = || {
        let listed = text(&files::read(call.task, "children")?);
        // Another thread's child would end the wait too.
        let is_alone = machine::thread_count(call.task.pid) == Some(1);
        listed.trim().parse().ok().filter(|_| is_alone)
    };
    // The pid in a call is that of the caller's namespace, so it counts only if it is a child here too.
    let pid = wanted.filter(|&pid| machine::parent_of(pid) == Some(call.task.pid)).or_else(only_child);
    // A process has ended once its main thread is reaped, so that thread stands for it.
    let holder = pid.and_then(holders::process).map(|holder| Holder { tid: pid, ..holder });
    WaitObject { holder, ..WaitObject::nameless(WaitTarget::Child) }
}

/// The file that a call names by a path in its argument `index`.
fn path(call: &BlockedCall, index: usize) -> WaitObject {
    let name = text(&call.memory().path(call.arguments[index]));
    let is_fifo = !call.is_uninterruptible && descriptors::is_of_a_pipe(&call.kernel_function());
    WaitObject::new(if is_fifo { WaitTarget::Pipe } else { WaitTarget::File }, name)
}

pub struct Describer {
    kernel: KernelNames,
    descriptors: Descriptors,
}

impl Describer {
    pub fn new() -> Describer {
        let machine = std::env::consts::ARCH.to_owned();
        Describer {
            kernel: KernelNames { machine, ..KernelNames::default() },
            descriptors: Descriptors::default(),
        }
    }

    /// Names the recorded processes, which are searched first for a holder.
    pub fn set_recorded(&mut self, pids: impl Iterator<Item = u32>) {
        self.descriptors.holders.set_recorded(pids);
    }

    /// `None` if the thread is no longer blocked, or left its call meanwhile, since the description may then mix two.
    pub fn describe(
        &mut self,
        task: Task,
        stat: &Stat,
        effort: Effort,
        runtime: Option<&SharedRuntime>,
    ) -> Option<SeenWait> {
        let nameless = |time: u64, call: String, target: WaitTarget, timeout: Timeout| {
            SeenWait::new(time, call, WaitObject::nameless(target), timeout)
        };
        let hidden =
            || Some(nameless(machine::now(), kernel_function(task), WaitTarget::Hidden, Timeout::Unknown));
        if machine::is_kernel_thread(stat) {
            return Some(nameless(machine::now(), String::new(), WaitTarget::Unknown, Timeout::Unknown));
        }
        let Some(file) = KeptFile::open(task, "syscall") else { return hidden() };
        let Some(line) = file.line() else { return hidden() };
        let time = machine::now();
        let (call, [instruction, pointer]) = match Syscall::from_read(&line[..]) {
            // A 32-bit program numbers its calls differently, and its stack is not unwound.
            Ok(Syscall::Blocked { stack_pointer, .. }) if u32::try_from(stack_pointer).is_ok() => {
                return hidden();
            }
            Ok(Syscall::Blocked { syscall_number, argument_registers, stack_pointer, program_counter }) => {
                (Some((syscall_number, argument_registers)), [program_counter, stack_pointer])
            }
            _ => (None, pointers_outside_a_call(&line)?),
        };
        let memory = Memory(task).bytes(pointer, STACK_BYTES);
        let mut seen = match call {
            _ if matches!(stat.state, 'T' | 't') => {
                nameless(time, String::new(), WaitTarget::Stopped, Timeout::Never)
            }
            None => nameless(time, String::new(), WaitTarget::PageFault, Timeout::Never),
            Some((number, arguments)) => {
                let name = self.kernel.system_call(number as u64);
                let name = name.trim_start_matches("sys_");
                let call =
                    BlockedCall { task, name, arguments, is_uninterruptible: stat.state == 'D', effort };
                let (object, timeout) = self.object_of(&call);
                SeenWait::new(time, name.to_owned(), object, timeout)
            }
        };
        let stack = BlockedStack {
            instruction,
            pointer,
            memory,
            runtime_frames: Vec::new(),
            kernel_frames: Vec::new(),
        };
        match runtime {
            Some(runtime) => {
                let first_argument = call.map_or(0, |(_, arguments)| arguments[0]);
                seen.add_from_runtime(runtime, task, first_argument, effort, stack);
            }
            None => seen.stack = Some(stack),
        }
        // One call may block many times, as a sync does. The same registers show that it is still that call.
        (file.line()? == line).then_some(seen)
    }

    fn object_of(&mut self, call: &BlockedCall) -> (WaitObject, Timeout) {
        let arguments = call.arguments;
        let descriptors = &mut self.descriptors;
        let mut descriptor =
            |index: usize, access: Access| descriptors.describe(call, arguments[index] as i32, access);
        let is_nonblocking_lock = || !matches!(arguments[1] as i32, libc::F_SETLKW | libc::F_OFD_SETLKW);
        let shape = CallShape::of(call.name);
        let object = match shape {
            CallShape::Read(index) => descriptor(index, Access::Read),
            CallShape::Write(index) => descriptor(index, Access::Write),
            CallShape::Receive | CallShape::Accept => descriptor(0, Access::Read),
            CallShape::Send => descriptor(0, Access::Write),
            CallShape::OnFile => {
                WaitObject::new(WaitTarget::File, descriptors::path(call.task, arguments[0] as i32))
            }
            CallShape::OnPath(index) => path(call, index),
            CallShape::SyncAll => WaitObject::nameless(WaitTarget::File),
            CallShape::Poll | CallShape::Select | CallShape::Epoll => {
                return polling::describe(call, shape, descriptors);
            }
            CallShape::Futex => return locks::futex(call),
            CallShape::Fcntl if is_nonblocking_lock() => WaitObject::default(),
            CallShape::Flock | CallShape::Fcntl => locks::file_lock(call, &mut descriptors.holders),
            CallShape::Wait4 => child(call, u32::try_from(arguments[0] as i32).ok()),
            CallShape::Waitid => {
                child(call, (arguments[0] as u32 == libc::P_PID).then_some(arguments[1] as u32))
            }
            CallShape::Fork if call.is_uninterruptible => WaitObject::nameless(WaitTarget::Child),
            CallShape::Sleep => return (WaitObject::nameless(WaitTarget::Timer), Timeout::Unknown),
            CallShape::Signal => return (WaitObject::nameless(WaitTarget::Signal), Timeout::Unknown),
            CallShape::Fork | CallShape::Other => return (WaitObject::default(), Timeout::Unknown),
        };
        // A socket may have a timeout of its own, which only its process can ask for.
        let is_on_a_socket =
            matches!(object.target, WaitTarget::Server | WaitTarget::Peer | WaitTarget::Listener);
        (object, if is_on_a_socket { Timeout::Unknown } else { Timeout::Never })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thread_in_a_page_fault_has_pointers_and_no_call() {
        assert_eq!(pointers_outside_a_call(b"-1 0x7ffc10 0x55aa\n"), Some([0x55aa, 0x7ffc10]));
        assert_eq!(pointers_outside_a_call(b"running\n"), None);
    }
}
