//! What the rules are told about a time off the CPU: a wait and who ended it, or a delay and who ran instead.

use std::cmp::Reverse;

use runlane_trace::event::{self, Interval, Rival, Span, State, ThreadIndex, Time, WaitReason, Waker};
use runlane_trace::stacks::StackId;

use super::LoadedTrace;
use crate::code::WaitKind;
use crate::contention::{migration, rivals};
use crate::delays::Delay;

/// Without wake-ups, a run that starts this soon after a child's exit is taken to follow from it.
const LONGEST_HAND_OVER_NANOS: u64 = 5_000_000;
/// A large process takes longer to free its memory, so this part of the wait is allowed too.
const TEARDOWN_DIVISOR: u64 = 50;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Link {
    pub thread: ThreadIndex,
    /// No wake-up shows it.
    pub is_inferred: bool,
}

pub struct Wait {
    pub thread: ThreadIndex,
    /// Whole.
    pub span: Span,
    pub reason: WaitReason,
    pub waker: Waker,
    /// The thread that ended it.
    pub link: Option<Link>,
    pub stack: StackId,
    pub kind: Option<WaitKind>,
}

/// Part of a ready interval, and what the CPU that the thread then got did in that part.
pub struct Queueing {
    pub span: Span,
    pub whole: Span,
    pub priority: Option<i16>,
    pub preempted_on: Option<u32>,
    pub is_migration: bool,
    pub idle: u64,
    /// Longest first.
    pub rivals: Vec<Rival>,
}

impl Queueing {
    pub fn is_on_idle_cpu(&self) -> bool {
        self.idle > self.span.nanos() / 2
    }

    /// If rivals of this sort had the CPU for most of the time, the one that had it longest.
    pub fn chief_of(&self, is_of_the_sort: impl Fn(&&Rival) -> bool) -> Option<ThreadIndex> {
        let all = || self.rivals.iter().filter(&is_of_the_sort);
        let nanos: u64 = all().map(|rival| rival.nanos).sum();
        all().next().filter(|_| nanos > self.span.nanos() / 2).map(|chief| chief.thread)
    }
}

impl LoadedTrace<'_> {
    pub(super) fn wait(&self, thread: ThreadIndex, span: Span, reason: WaitReason) -> Wait {
        let next =
            self.timeline.history(thread).intervals_from(span.to).find(|next| next.span.from >= span.to);
        let next = next.filter(|next| next.span.from == span.to).map(|next| next.state);
        let waker = next.and_then(State::wake).map_or(Waker::Unknown, |wake| wake.waker);
        let link = match next {
            Some(State::Running { .. }) => {
                self.child_that_ended(thread, span).map(|thread| Link { thread, is_inferred: true })
            }
            _ => waker.thread().map(|thread| Link { thread, is_inferred: false }),
        };
        let stop = self.code.and_then(|code| code.stop_around(self.timeline, thread, span));
        let stack = stop.map_or(StackId::EMPTY, |stop| stop.stack);
        let kind = self.code.and_then(|code| code.wait_kind(stack));
        // An interrupt that a text does not flag seems to be whichever thread it struck.
        let link = link.filter(|link| link.thread != thread && kind != Some(WaitKind::Timer));
        Wait { thread, span, reason, waker, link, stack, kind }
    }

    /// `None` if the trace does not show which CPU it queued for.
    pub(super) fn queueing(&self, thread: ThreadIndex, interval: Interval, span: Span) -> Option<Queueing> {
        let timeline = self.timeline;
        let delay = Delay { thread, interval };
        let before =
            timeline.history(thread).interval_at(interval.span.from.shifted(-1)).map(|before| before.state);
        let preempted_on = match (interval.state, before) {
            (State::Ready { cause: event::ReadyCause::Preempted, .. }, Some(State::Running { cpu, .. })) => {
                cpu
            }
            _ => None,
        };
        let is_known = |&cpu: &u32| cpu < timeline.cpu_count();
        let preempted_on = preempted_on.filter(is_known);
        let cpu = delay
            .cpu(timeline)
            .filter(is_known)
            .or(preempted_on)
            .or_else(|| self.busy_last_cpu(thread, interval))?;
        let mut rivals = rivals(timeline, cpu, span);
        rivals.sort_by_key(|rival| (Reverse(rival.nanos), timeline.thread(rival.thread).tid));
        let idle = timeline.cpu(cpu).totals(span).idle;
        let is_migration = migration(timeline, &delay, cpu).is_some();
        Some(Queueing {
            span,
            whole: interval.span,
            priority: delay.priority(timeline),
            preempted_on,
            is_migration,
            idle,
            rivals,
        })
    }

    /// A thread that was woken and never ran is taken to wait where it last ran, if that CPU was never free.
    fn busy_last_cpu(&self, thread: ThreadIndex, interval: Interval) -> Option<u32> {
        let last_cpu =
            |earlier: Interval| if let State::Running { cpu, .. } = earlier.state { cpu } else { None };
        let cpu = self.timeline.history(thread).intervals_back_from(interval.span.from).find_map(last_cpu)?;
        let is_always_busy =
            cpu < self.timeline.cpu_count() && self.timeline.cpu(cpu).totals(interval.span).idle == 0;
        is_always_busy.then_some(cpu)
    }

    fn is_child(&self, thread: ThreadIndex, parent: ThreadIndex) -> bool {
        let processes = self.timeline.process_of(thread).zip(self.timeline.process_of(parent));
        processes.is_some_and(|(own, parent)| own.pid == parent.pid || own.origin.parent == Some(parent.pid))
    }

    fn child_that_ended(&self, thread: ThreadIndex, wait: Span) -> Option<ThreadIndex> {
        let longest = LONGEST_HAND_OVER_NANOS.max(wait.nanos() / TEARDOWN_DIVISOR);
        let lately = Span::new(wait.to.shifted(-(longest as i64)).max(wait.from), wait.to);
        let mut exits = self.timeline.exits_in(lately).iter().rev().map(|&(_, child)| child);
        exits.find(|&child| self.is_child(child, thread))
    }

    /// Who started it. Without wake-ups, that is the thread of its process or its parent that was running then.
    pub(super) fn creator(&self, thread: ThreadIndex) -> Option<Link> {
        let timeline = self.timeline;
        let born = timeline.thread(thread).started?;
        let first_wake =
            timeline.history(thread).intervals_from(Time::MIN).take(2).find_map(|first| first.state.wake());
        let shown =
            first_wake.and_then(|wake| wake.waker.thread()).map(|thread| Link { thread, is_inferred: false });
        shown.or_else(|| {
            let mut running =
                self.running_at(born).filter(|&other| other != thread && self.is_child(thread, other));
            running.next().map(|thread| Link { thread, is_inferred: true })
        })
    }

    pub(super) fn running_at(&self, time: Time) -> impl Iterator<Item = ThreadIndex> {
        let timeline = self.timeline;
        let on_cpus = timeline.cpus().filter_map(move |cpu| match cpu.cpu_slice_at(time)?.state {
            event::Occupant::Thread(thread) => Some(thread),
            _ => None,
        });
        let is_running = move |&thread: &ThreadIndex| {
            timeline.lives_in(thread, Span::new(time, time))
                && timeline.history(thread).interval_at(time).is_some_and(|own| own.state.is_running())
        };
        let without_cpus = timeline.thread_indices().take_while(move |_| timeline.cpu_count() == 0);
        on_cpus.chain(without_cpus.filter(is_running))
    }

    /// The thread that ended it was exiting.
    pub(super) fn is_join(&self, wait: &Wait) -> bool {
        let by_stack = self.code.and_then(|code| {
            let stack = code.waker_stack(self.timeline, wait.thread, wait.span.to)?;
            let mut kernel = code
                .functions_of(stack)
                .map(|id| &code.functions[id])
                .filter(|own| own.layer.is_kernel() && own.is_named)
                .peekable();
            kernel.peek().is_some().then(|| kernel.any(|own| matches!(&*own.name, "do_exit" | "mm_release")))
        });
        let exit = wait.link.and_then(|link| self.timeline.thread(link.thread).exited);
        by_stack.unwrap_or(exit.is_some_and(|exit| exit <= wait.span.to + LONGEST_HAND_OVER_NANOS))
    }
}
