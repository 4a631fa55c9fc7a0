//! Joins a wait to the call that the trace says it was in: what it was on, and who held that.

use std::sync::OnceLock;

use runlane_model::activity::{Call, CallId, CallSighting};
use runlane_trace::event::{RecordedSwitches, Span, ThreadIndex, Tid, Time, Timeout, WaitReason, WaitTarget};
use runlane_trace::format::linux::CallShape;
use runlane_trace::stacks::StackId;
use serde::{Deserialize, Serialize};

use super::{Link, Proof};
use crate::LoadedTrace;
use crate::code::{Layer, WaitKind};

/// A timer is set a little before its thread leaves the CPU.
const MAX_EARLY_NANOS: u64 = 100_000;
/// Each end of an interval that was estimated from samples is off by up to about half of this.
pub const SAMPLED_ERROR_NANOS: u64 = 12_000_000;
/// The recorder looks less often while nothing moves, so a long wait may seem shorter by one part in this many.
const SPARSE_ERROR_DIVISOR: u64 = 50;

/// Whether a wait was ended by its own timeout.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Expiry {
    /// The call has no timeout.
    Never,
    NotReached,
    TimedOut,
    Unknown,
}

/// The call of one wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct WaitCall {
    pub id: CallId,
    pub target: WaitTarget,
    /// The thread that holds the object, if that is certain and the recording follows it.
    pub holder: Option<ThreadIndex>,
    pub has_other_holders: bool,
    pub expiry: Expiry,
    /// The wait was too short to be seen, and has the call of one near it.
    pub is_borrowed: bool,
}

impl LoadedTrace<'_> {
    pub fn call(&self, id: CallId) -> &Call {
        self.activity.calls.get(id)
    }

    pub fn call_shape(&self, id: CallId) -> CallShape {
        CallShape::of(self.call(id).name.map_or("", |name| self.activity.names.get(name)))
    }

    /// The call of the whole wait `span`, whose stack is `stack`.
    #[inline]
    pub fn call_of(&self, thread: ThreadIndex, span: Span, stack: StackId) -> Option<WaitCall> {
        if self.activity.calls.is_empty() {
            return None;
        }
        // Whoever held the object last is the one that a wait with no end is stuck behind.
        let is_cut_off = span.to >= self.timeline.span.to;
        self.call_at(thread, span, stack, if is_cut_off { span.to } else { span.middle() })
    }

    /// The call of the whole wait `span`, with the holder that its object had at `time`.
    pub fn call_during(&self, thread: ThreadIndex, span: Span, time: Time) -> Option<WaitCall> {
        if self.activity.calls.is_empty() {
            return None;
        }
        self.call_at(thread, span, self.stack_off_cpu(thread, span), time)
    }

    /// Like [`Self::call_of`], with the holder that the object had at `time`.
    pub(crate) fn call_at(
        &self,
        thread: ThreadIndex,
        span: Span,
        stack: StackId,
        time: Time,
    ) -> Option<WaitCall> {
        let calls = &self.activity.calls;
        // Where every wait has a stack of its own, that shows whether a neighbour is the same wait again.
        let is_alike = |&(number, seen): &(usize, CallSighting)| {
            let its_stack = self.stack_of_brief(thread, number, seen.span);
            stack == StackId::EMPTY || its_stack == StackId::EMPTY || self.is_same_site(stack, its_stack)
        };
        let own = calls.of_wait(thread, span, time);
        let seen = own.or_else(|| calls.to_borrow(thread, span).filter(is_alike).map(|(_, seen)| seen))?;
        let is_borrowed = own.is_none();
        let target = calls.get(seen.call).target;
        // The other end of a pipe stays with one process, but a lock is another's each time.
        let may_have_changed =
            is_borrowed && !matches!(target, WaitTarget::Pipe | WaitTarget::Server | WaitTarget::Peer);
        Some(WaitCall {
            id: if may_have_changed { calls.without_holder(seen.call) } else { seen.call },
            target,
            holder: seen.holder.filter(|&holder| !may_have_changed && self.is_followed(holder)),
            has_other_holders: seen.has_other_holders,
            expiry: self.expiry(&seen, span, is_borrowed),
            is_borrowed,
        })
    }

    /// The stack of the thread's brief sighting with this number. Thousands of waits may borrow from one sighting.
    fn stack_of_brief(&self, thread: ThreadIndex, number: usize, span: Span) -> StackId {
        let all =
            self.graph_memo.brief_stacks.get_or_init(|| vec![OnceLock::new(); self.timeline.threads.len()]);
        let own =
            all[thread.at()].get_or_init(|| vec![OnceLock::new(); self.activity.calls.brief_count(thread)]);
        *own[number].get_or_init(|| self.stack_off_cpu(thread, span))
    }

    fn expiry(&self, seen: &CallSighting, wait: Span, is_borrowed: bool) -> Expiry {
        let limit = match seen.timeout {
            Timeout::Never => return Expiry::Never,
            // A wait for the GIL times out only to ask for it again.
            _ if self.call(seen.call).target == WaitTarget::InterpreterLock => return Expiry::NotReached,
            Timeout::Unknown => return Expiry::Unknown,
            Timeout::After(nanos) => nanos,
            Timeout::At(time) => time - if is_borrowed { seen.span.from } else { wait.from },
        };
        let error = if self.timeline.has_sampled_states {
            SAMPLED_ERROR_NANOS.min(limit / 4).max(limit / SPARSE_ERROR_DIVISOR)
        } else {
            MAX_EARLY_NANOS
        };
        if wait.nanos().saturating_add(error) >= limit { Expiry::TimedOut } else { Expiry::NotReached }
    }

    pub(super) fn is_followed(&self, thread: ThreadIndex) -> bool {
        self.timeline.thread(thread).recorded_switches != RecordedSwitches::Neither
    }

    /// The holder's process, as an index into the timeline's processes, if the recording follows it.
    pub fn recorded_holder_process(&self, id: CallId, time: Time) -> Option<u32> {
        let main_thread = self.activity.threads.at(Tid(self.call(id).holder_pid?.0), time)?;
        self.timeline.thread(main_thread).process.filter(|_| self.is_followed(main_thread))
    }

    /// What the wait is for. A recorded call outranks the stack, unless the call says less.
    #[inline]
    pub(crate) fn kind_of_wait(
        &self,
        reason: WaitReason,
        stack: StackId,
        call: Option<WaitCall>,
    ) -> Option<WaitKind> {
        let by_stack = self.site(stack).kind;
        let Some(call) = call else { return by_stack };
        let is_polled =
            || matches!(self.call_shape(call.id), CallShape::Poll | CallShape::Select | CallShape::Epoll);
        match call.target {
            // A thread need not wait for a read that it has started, and a file's lock is no disk.
            WaitTarget::File if reason == WaitReason::SLEEP || by_stack == Some(WaitKind::Lock) => by_stack,
            WaitTarget::File => Some(WaitKind::Disk),
            WaitTarget::PageFault => Some(WaitKind::PageFault),
            WaitTarget::Mutex
            | WaitTarget::InterpreterLock
            | WaitTarget::RuntimeLock
            | WaitTarget::FileLock
            | WaitTarget::KernelLock => Some(WaitKind::Lock),
            WaitTarget::Collector | WaitTarget::Background | WaitTarget::Scheduler => None,
            WaitTarget::Timer => Some(WaitKind::Timer),
            WaitTarget::Child | WaitTarget::Join => Some(WaitKind::Child),
            WaitTarget::Events => Some(WaitKind::Poll),
            WaitTarget::Pipe
            | WaitTarget::Server
            | WaitTarget::Peer
            | WaitTarget::Listener
            | WaitTarget::Terminal => Some(if is_polled() { WaitKind::Poll } else { WaitKind::PipeOrSocket }),
            WaitTarget::Futex => by_stack.or(Some(WaitKind::Futex)),
            WaitTarget::Hidden => by_stack.or_else(|| {
                WaitKind::of_function(self.activity.names.get(self.call(call.id).name?), Layer::Kernel)
            }),
            WaitTarget::Unknown | WaitTarget::Signal | WaitTarget::Stopped => by_stack,
        }
    }
}

impl WaitCall {
    /// The link to the holder. A wait that gave up did not depend on the holder, unless that kept it from a lock.
    pub(super) fn link(self) -> Option<Link> {
        let proof = match self.target {
            WaitTarget::Child | WaitTarget::Join => Proof::Awaited,
            target if target.is_mutex() || target == WaitTarget::FileLock => Proof::Holder,
            _ if self.expiry == Expiry::TimedOut => return None,
            _ => Proof::Holder,
        };
        Some(Link { thread: self.holder?, proof })
    }
}
