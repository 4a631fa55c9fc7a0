//! The wait-for graph: for each wait, the thread that ended it, and whether the waiter was idle or blocked.
//!
//! The graph is not stored. Its edges, or *links*, are worked out from the lanes when they are asked for. `why`, the
//! critical path, a build's chain of commands and the replay all walk these same links.
//!
//! - `calls`: what a wait was on and who held that, where the trace says. `cycles` finds deadlocks among the holders.
//! - `loopback`: a soft interrupt within the sender's own call is the sender's wake-up.
//! - `inferred`: links for a trace without wake-ups, and `sampled` for one whose states were sampled.
//! - `sites` and `idleness`: tell a thread's wait for work from a wait in the midst of its work.
//! - `runtime_threads`: a runtime's own threads, which are nobody's subject.
//! - `convoys`: cycles of threads that take turns at one lock.
//! - `chain`: lists the wake-ups behind one wait.

mod calls;
pub mod chain;
mod convoys;
mod cycles;
mod idleness;
mod inferred;
mod loopback;
mod runtime_threads;
mod sampled;
mod sites;

use std::sync::OnceLock;

use runlane_trace::event::{Interval, Span, State, ThreadIndex, Time, WaitReason, WaitTarget, Wake, Waker};
use runlane_trace::stacks::StackId;

pub use calls::{Expiry, SAMPLED_ERROR_NANOS, WaitCall};
pub use cycles::ThreadWait;
pub use idleness::Idleness;
pub(crate) use idleness::{is_for_a_lock, is_for_a_page};
pub(crate) use inferred::has_round_length;

use crate::LoadedTrace;
use crate::code::WaitKind;
use crate::delays;
use crate::policy::POLICY;
use runlane_model::timeline::IntervalKind;

/// The most timeouts through which one wait is followed to its real end.
const MAX_TIMEOUTS: usize = 64;
/// How many intervals are searched for the wake-up that a thread gave just before it waited.
const MAX_SEARCHED_INTERVALS: usize = 16;

/// What the graph works out from a trace once, when it is first needed.
#[derive(Clone, Default)]
pub(crate) struct GraphMemo {
    /// For each stack.
    sites: OnceLock<Vec<OnceLock<sites::Site>>>,
    /// For each thread.
    loops: OnceLock<Vec<OnceLock<idleness::KnownLoops>>>,
    convoys: OnceLock<convoys::Convoys>,
    /// For each thread, the stack of each of its brief sightings.
    brief_stacks: OnceLock<Vec<OnceLock<Vec<OnceLock<StackId>>>>>,
    /// For each thread, whether it is a runtime's own.
    runtime_threads: OnceLock<Vec<OnceLock<bool>>>,
    /// For each process, its threads.
    threads_by_process: OnceLock<Vec<Vec<ThreadIndex>>>,
}

/// What shows a link, the strongest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Proof {
    WakeUp,
    /// The wait's call names the linked thread or process, whose end it waits for.
    Awaited,
    /// The program recorded a flow of work from the linked thread.
    Flow,
    /// The linked thread was seen to hold the lock, or the other end of the pipe or the socket.
    Holder,
    /// The linked thread exited or was running at just the right time to have ended the wait or started the thread.
    Lifetime,
    /// The linked thread worked throughout the wait, or stopped as the wait ended.
    Coincidence,
}

/// An edge of the graph: the thread that was waited for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Link {
    pub thread: ThreadIndex,
    pub proof: Proof,
}

impl Link {
    pub fn is_inferred(self) -> bool {
        matches!(self.proof, Proof::Lifetime | Proof::Coincidence)
    }
}

/// One whole wait, with all that the trace says of it.
#[derive(Clone, Copy, Debug)]
pub struct Wait {
    pub thread: ThreadIndex,
    pub span: Span,
    pub reason: WaitReason,
    pub waker: Waker,
    pub link: Option<Link>,
    /// The empty stack if none was recorded.
    pub stack: StackId,
    pub call: Option<WaitCall>,
    pub kind: Option<WaitKind>,
    pub idleness: Idleness,
    /// The thread was still in this wait when the trace stopped showing it.
    pub is_ongoing: bool,
}

impl Wait {
    /// Whether an interrupt ended the wait, as a timer's does. Whoever holds its object had no part in that.
    fn has_timed_out(&self) -> bool {
        match self.link {
            None => self.waker.cpu().is_some(),
            Some(link) => {
                link.proof == Proof::Holder && matches!(self.waker, Waker::Interrupt(_) | Waker::Idle(_))
            }
        }
    }
}

impl LoadedTrace<'_> {
    /// `span` must be that of a whole wait of `thread`.
    pub fn wait(&self, thread: ThreadIndex, span: Span, reason: WaitReason) -> Wait {
        let mut wait = self.single_wait(thread, span, reason);
        wait.idleness = self.idleness_in_slices(thread, span, reason, wait.stack);
        if (wait.link.is_none() || wait.has_timed_out()) && wait.idleness == Idleness::Blocked {
            let last = self.after_timeouts(wait);
            wait.link = last.link;
            wait.is_ongoing = last.is_ongoing;
        }
        wait
    }

    /// The wait that `thread` is in at `time`, if it is in one.
    pub fn wait_at(&self, thread: ThreadIndex, time: Time) -> Option<Wait> {
        let Interval { span, state: State::Waiting(reason) } =
            self.timeline.history(thread).interval_at(time)?
        else {
            return None;
        };
        Some(self.wait(thread, span, reason))
    }

    /// Visits the thread's whole waits that overlap `span` and last at least `min_nanos`, each with its idleness.
    pub fn for_each_wait(
        &self,
        thread: ThreadIndex,
        span: Span,
        min_nanos: u64,
        visit: &mut dyn FnMut(Span, Idleness),
    ) {
        delays::for_each_long(self.timeline, thread, IntervalKind::Waiting, span, min_nanos, |delay| {
            if let Interval { span, state: State::Waiting(reason) } = delay.interval {
                visit(span, self.idleness_in_slices(thread, span, reason, self.stack_off_cpu(thread, span)));
            }
            Some(min_nanos)
        });
    }

    /// A wait without regard to the thread's other waits, so its idleness is not worked out.
    fn single_wait(&self, thread: ThreadIndex, span: Span, reason: WaitReason) -> Wait {
        let next =
            self.timeline.history(thread).intervals_from(span.to).find(|next| next.span.from >= span.to);
        let next = next.filter(|next| next.span.from == span.to).map(|next| next.state);
        let wake = next.and_then(State::wake);
        let stack = self.stack_off_cpu(thread, span);
        let call = self.call_of(thread, span, stack);
        let kind = self.kind_of_wait(reason, stack, call);
        let to_holder = call.and_then(WaitCall::link).filter(|&link| sampled::can_follow(self, link, span));
        let link = match (next, wake) {
            // An interrupt that a text trace does not flag seems to be whichever thread it struck.
            _ if kind == Some(WaitKind::Timer) => None,
            // Whoever wakes one of Go's idle threads only has work to spare.
            _ if call.is_some_and(|call| call.target == WaitTarget::Scheduler) => None,
            // Of a waker that is not recorded, the wait's call says more than its lane does.
            (_, Some(wake)) => {
                let to_waker = self.waking_thread(thread, wake);
                to_waker.filter(|link| call.is_none() || self.is_followed(link.thread)).or(to_holder)
            }
            (Some(State::Running { .. } | State::Ready { .. }), None) => to_holder
                .or_else(|| self.flow_that_ended(thread, span))
                .or_else(|| inferred::link(self, thread, span, call)),
            _ if call.is_some_and(|call| call.target == WaitTarget::Child)
                && self.never_ends(thread, span) =>
            {
                to_holder.or_else(|| inferred::unfinished_child(self, thread, span))
            }
            _ if call.is_some_and(|call| call.target == WaitTarget::Join)
                && self.never_ends(thread, span) =>
            {
                to_holder.or_else(|| inferred::unfinished_sibling(self, thread, span))
            }
            _ if let Some(call) = call.filter(|call| call.target == WaitTarget::Server)
                && self.never_ends(thread, span) =>
            {
                to_holder.or_else(|| inferred::unfinished_server(self, call, span))
            }
            _ => to_holder,
        };
        Wait {
            thread,
            span,
            reason,
            waker: wake.map_or(Waker::Unknown, |wake| wake.waker),
            link: link.filter(|link| link.thread != thread),
            stack,
            call,
            kind,
            idleness: Idleness::Unsure,
            is_ongoing: self.never_ends(thread, span),
        }
    }

    /// The source of a flow that set out during `wait`, and arrived as that ended.
    fn flow_that_ended(&self, thread: ThreadIndex, wait: Span) -> Option<Link> {
        let arriving = self.activity.flows_to(thread, Span::new(wait.to, wait.to + POLICY.brief_wait));
        let flow = arriving.first().filter(|flow| wait.contains(flow.span.from))?;
        Some(Link { thread: flow.from, proof: Proof::Flow })
    }

    /// Whether the trace shows no state of the thread after `span`, and no exit.
    pub(crate) fn never_ends(&self, thread: ThreadIndex, span: Span) -> bool {
        if self.timeline.thread(thread).exited.is_some() {
            return false;
        }
        let mut later = self.timeline.history(thread).intervals_from(span.to);
        later.all(|next| next.span.from < span.to || next.state == State::Unknown)
    }

    /// Whether the thread was already in the wait `span` when the trace first shows it, and never left that.
    pub(crate) fn lasts_throughout(&self, thread: ThreadIndex, span: Span) -> bool {
        let mut earlier = self.timeline.history(thread).intervals_back_from(span.from);
        self.timeline.thread(thread).started.is_none()
            && earlier.all(|own| own.span.from >= span.from || own.state == State::Unknown)
            && !POLICY.is_major(span.from - self.timeline.span.from, self.timeline.span.nanos())
            && self.never_ends(thread, span)
    }

    /// The stack that a thread left its CPU in before `span`, which is part of a wait or of a ready interval.
    pub(crate) fn stack_off_cpu(&self, thread: ThreadIndex, span: Span) -> StackId {
        let Some(code) = self.code.filter(|code| code.has_stop_stacks()) else { return StackId::EMPTY };
        code.stop_around(self.timeline, thread, span).map_or(StackId::EMPTY, |stop| stop.stack)
    }

    /// Waits in one stack that only a timeout separates are one wait. Returns the last of those that begin with `wait`.
    fn after_timeouts(&self, mut wait: Wait) -> Wait {
        for _ in 0..MAX_TIMEOUTS {
            if !wait.has_timed_out() || wait.stack == StackId::EMPTY || wait.kind == Some(WaitKind::Timer) {
                break;
            }
            let soon = Span::new(wait.span.to, wait.span.to + wait.span.nanos() / POLICY.major_divisor);
            let mut later = self.timeline.history(wait.thread).intervals_in(soon);
            let next = later.find_map(|next| match next.state {
                State::Waiting(reason) if next.span.from >= wait.span.to => {
                    Some(self.single_wait(wait.thread, next.span, reason))
                }
                _ => None,
            });
            match next {
                Some(next) if self.site(next.stack).id == self.site(wait.stack).id => wait = next,
                _ => break,
            }
        }
        wait
    }

    /// The thread that gave `wake` to `thread`, unless a timer or a device did.
    pub fn waking_thread(&self, thread: ThreadIndex, wake: Wake) -> Option<Link> {
        match wake.waker {
            Waker::SoftInterrupt(cpu) => loopback::sender(self, thread, wake.time, cpu),
            waker => Some(Link { thread: waker.thread()?, proof: Proof::WakeUp }),
        }
    }

    /// The thread that started `thread`.
    pub fn creator(&self, thread: ThreadIndex) -> Option<Link> {
        let born = self.timeline.thread(thread).started?;
        // The first interval may be unknown, so the first wake-up is in one of the first two.
        let first_wake = self
            .timeline
            .history(thread)
            .intervals_from(Time::MIN)
            .take(2)
            .find_map(|first| first.state.wake());
        match first_wake.and_then(|wake| wake.waker.thread()) {
            Some(waker) => Some(Link { thread: waker, proof: Proof::WakeUp }),
            None => inferred::creator(self, thread, born),
        }
    }

    /// Whether the wait is for a reply: it was ended by a thread that the waiter had woken since its previous wait.
    pub(crate) fn is_for_a_reply(&self, wait: &Wait) -> bool {
        let Some(link) = wait.link else { return false };
        let earlier = self.timeline.history(wait.thread).intervals_back_from(wait.span.from.shifted(-1));
        let busy =
            earlier.take(MAX_SEARCHED_INTERVALS).take_while(|own| !matches!(own.state, State::Waiting(_)));
        let Some(first_busy) = busy.last() else { return false };
        let meanwhile = self.timeline.history(link.thread).intervals_back_from(wait.span.from);
        meanwhile
            .take(MAX_SEARCHED_INTERVALS)
            .take_while(|interval| interval.span.from >= first_busy.span.from)
            .filter_map(|interval| self.waking_thread(link.thread, interval.state.wake()?))
            .any(|waker| waker.thread == wait.thread)
    }

    /// The threads of a process, which is an index into the timeline's processes.
    pub(crate) fn threads_of(&self, process: u32) -> &[ThreadIndex] {
        let timeline = self.timeline;
        let all = self.graph_memo.threads_by_process.get_or_init(|| {
            let mut all = vec![Vec::new(); timeline.processes.len()];
            for thread in timeline.thread_indices() {
                if let Some(process) = timeline.thread(thread).process {
                    all[process as usize].push(thread);
                }
            }
            all
        });
        &all[process as usize]
    }

    /// Whether the thread that ended the wait was exiting.
    pub(crate) fn is_join(&self, wait: &Wait) -> bool {
        if let Some(code) = self.code
            && let Some(stack) = code.waker_stack(self.timeline, wait.thread, wait.span.to)
            && code.kernel_names(stack).next().is_some()
        {
            return code.kernel_names(stack).any(|name| matches!(name, "do_exit" | "mm_release"));
        }
        let exit = wait.link.and_then(|link| self.timeline.thread(link.thread).exited);
        exit.is_some_and(|exit| exit <= wait.span.to + inferred::MAX_EXIT_NANOS)
    }
}
