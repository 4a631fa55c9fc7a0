//! Pairs other tools' records of system calls, file accesses and kernel locks into blocking calls.

use rustc_hash::FxHashMap;

use crate::event::{ActivityEvent, BlockingCall, CallFacts, Emit, Pid, Span, Tid, Time, Timeout, WaitTarget};
use crate::format::linux::CallShape;
use crate::format::step::FileCall;

/// A shorter call hardly has time to block, and such calls can be most of a trace.
const MIN_NANOS: u64 = 50_000;
/// The most file accesses that are open at once. With more, their ends were not recorded.
const MAX_OPEN_FILE_ACCESSES: usize = 100_000;

struct OpenSystemCall {
    start: Time,
    /// With the kernel's `sys_`.
    name: String,
    first_argument: Option<u64>,
}

#[derive(Default)]
pub struct OpenCalls {
    system_calls: FxHashMap<Tid, OpenSystemCall>,
    locks: FxHashMap<Tid, BlockingCall>,
    /// By the key of their steps.
    file_accesses: FxHashMap<u64, BlockingCall>,
}

fn begun(time: Time, tid: Tid, name: &str, target: WaitTarget, object: String) -> BlockingCall {
    BlockingCall {
        span: Span::new(time, time),
        tid,
        name: name.to_owned(),
        object,
        holder_name: String::new(),
        facts: CallFacts { target, timeout: Timeout::Unknown, ..CallFacts::default() },
    }
}

fn emit_if_long(call: BlockingCall, end: Time, out: &mut impl Emit) {
    if end - call.span.from >= MIN_NANOS {
        out.emit_activity(ActivityEvent::Call(BlockingCall { span: Span::new(call.span.from, end), ..call }));
    }
}

impl OpenSystemCall {
    /// What the call's name and first argument tell. A trace has no table of descriptors, so a file goes by its number.
    fn described(&self, tid: Tid) -> BlockingCall {
        let name = self.name.trim_start_matches("sys_");
        let shape = CallShape::of(name);
        let descriptor = || self.first_argument.map(|number| format!("fd {}", number as i32));
        let (target, object) = match shape {
            CallShape::Read(0) | CallShape::Write(0) => (WaitTarget::Unknown, descriptor()),
            CallShape::Receive | CallShape::Send => (WaitTarget::Peer, descriptor()),
            CallShape::Accept => (WaitTarget::Listener, descriptor()),
            CallShape::OnFile => (WaitTarget::File, descriptor()),
            CallShape::SyncAll => (WaitTarget::File, None),
            CallShape::Flock => (WaitTarget::FileLock, descriptor()),
            CallShape::Poll | CallShape::Select | CallShape::Epoll => (WaitTarget::Events, None),
            CallShape::Futex => {
                (WaitTarget::Futex, self.first_argument.map(|address| format!("{address:#x}")))
            }
            CallShape::Wait4 | CallShape::Waitid => (WaitTarget::Child, None),
            CallShape::Sleep => (WaitTarget::Timer, None),
            CallShape::Signal => (WaitTarget::Signal, None),
            _ => (WaitTarget::Unknown, None),
        };
        let mut call = begun(self.start, tid, name, target, object.unwrap_or_default());
        call.facts.is_write = matches!(shape, CallShape::Write(_) | CallShape::Send);
        if shape == CallShape::Wait4 {
            call.facts.holder_pid = self.first_argument.and_then(|pid| super::known_pid(pid as i32));
            call.facts.holder_tid = call.facts.holder_pid.map(|Pid(pid)| Tid(pid));
        }
        call
    }
}

impl OpenCalls {
    pub fn enter(&mut self, time: Time, tid: Tid, name: &str, first_argument: Option<u64>) {
        self.system_calls.insert(tid, OpenSystemCall { start: time, name: name.to_owned(), first_argument });
    }

    pub fn leave(&mut self, time: Time, tid: Tid, out: &mut impl Emit) {
        if let Some(open) = self.system_calls.remove(&tid).filter(|open| time - open.start >= MIN_NANOS) {
            emit_if_long(open.described(tid), time, out);
        }
    }

    /// A mutex reports twice, as it spins and as it sleeps. The later report replaces the earlier.
    pub fn begin_lock(&mut self, time: Time, tid: Tid, address: u64) {
        self.locks.insert(tid, begun(time, tid, "", WaitTarget::KernelLock, format!("{address:#x}")));
    }

    pub fn end_lock(&mut self, time: Time, tid: Tid, out: &mut impl Emit) {
        if let Some(call) = self.locks.remove(&tid) {
            emit_if_long(call, time, out);
        }
    }

    pub fn begin_file_access(&mut self, time: Time, tid: Tid, key: u64, kind: FileCall, path: String) {
        let name = match kind {
            FileCall::Read => "read",
            FileCall::Write => "write",
            FileCall::Sync => "fsync",
        };
        if self.file_accesses.len() >= MAX_OPEN_FILE_ACCESSES {
            self.file_accesses.clear();
        }
        self.file_accesses.insert(key, begun(time, tid, name, WaitTarget::File, path));
    }

    pub fn end_file_access(&mut self, time: Time, key: u64, out: &mut impl Emit) {
        if let Some(call) = self.file_accesses.remove(&key) {
            emit_if_long(call, time, out);
        }
    }

    /// Ends the calls that threads are still in, as at the end of the trace or the start of a loss of events. A file
    /// access is not known to have lasted, since its thread need not wait for it.
    pub fn end_all(&mut self, time: Time, out: &mut impl Emit) {
        let system_calls = self.system_calls.drain().map(|(tid, open)| open.described(tid));
        let mut open: Vec<BlockingCall> =
            self.locks.drain().map(|(_, call)| call).chain(system_calls).collect();
        open.sort_by_key(|call| call.tid);
        for call in open {
            emit_if_long(call, time, out);
        }
        self.file_accesses.clear();
    }
}
