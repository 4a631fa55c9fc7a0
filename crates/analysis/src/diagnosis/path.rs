//! The critical path: a thread's own time, and for each of its waits the path of whoever ended that wait.

use runlane_model::activity::CallId;
use runlane_trace::event::{Interval, Span, State, ThreadIndex, Time, WaitReason, WaitTarget};
use runlane_trace::stacks::{StackId, StackRole, Unit};
use serde::{Deserialize, Serialize};

use super::goroutines::Holdup;
use super::hot_code::telling_function;
use crate::LoadedTrace;
use crate::code::Mechanism;
use crate::graph::chain::MAX_HOPS;
use crate::graph::{Expiry, Idleness, Link, Proof, Wait};
use crate::labels::{self, Cause, Label, Object, ObjectKind, Queueing};

/// One span of a path, in which one thread was in one state for one cause.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Step {
    pub thread: ThreadIndex,
    pub span: Span,
    pub state: State,
    pub label: Label,
    /// A link on the way to this step is shown by no wake-up.
    pub is_inferred: bool,
    /// The wait that gave the step its label. Within a wait for a lock, all that the holder does is labelled by it.
    pub wait: Option<LabelledWait>,
    /// The thread whose event loop stood still for this step, in a wait on the way to it.
    pub blocked_loop: Option<ThreadIndex>,
    /// The call of a wait on the way to this step, if that was on a stuck TCP connection.
    pub stuck_send: Option<CallId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LabelledWait {
    pub thread: ThreadIndex,
    pub span: Span,
    pub stack: StackId,
    pub idleness: Idleness,
    pub is_ongoing: bool,
    pub has_timed_out: bool,
}

impl Step {
    /// The thread that lost the time: the waiter, if a wait gave the label, and otherwise the step's own thread.
    pub fn loser(&self) -> ThreadIndex {
        self.wait.map_or(self.thread, |wait| wait.thread)
    }
}

/// A wait whose label also covers what other threads did during it: one for a lock, or for a brief reply.
#[derive(Clone, Copy)]
struct Enclosing {
    wait: LabelledWait,
    label: Label,
    /// The priority of the first waiter for a lock on the way here.
    priority: Option<i16>,
}

/// How a path came to the thread that it is on.
#[derive(Clone, Copy, Default)]
struct Approach {
    hops: usize,
    is_inferred: bool,
    follows_flows: bool,
    enclosing: Option<Enclosing>,
    blocked_loop: Option<ThreadIndex>,
    stuck_send: Option<CallId>,
}

impl Approach {
    fn through(self, link: Link) -> Approach {
        Approach { hops: self.hops + 1, is_inferred: self.is_inferred || link.is_inferred(), ..self }
    }

    fn lock(self) -> Option<Enclosing> {
        self.enclosing.filter(|enclosing| enclosing.label.is_on(ObjectKind::Lock))
    }
}

pub struct Walker<'a> {
    loaded: &'a LoadedTrace<'a>,
    /// The sorted threads whose running is the subject's own, and not work that it waited for.
    own: &'a [ThreadIndex],
    /// The threads whose waits led to the present one.
    waiters: Vec<ThreadIndex>,
    /// The walk stops once there are more steps than this.
    pub max_steps: usize,
    pub steps: Vec<Step>,
}

impl<'a> Walker<'a> {
    pub fn new(loaded: &'a LoadedTrace<'a>, own: &'a [ThreadIndex], max_steps: usize) -> Walker<'a> {
        Walker { loaded, own, waiters: Vec::new(), max_steps, steps: Vec::new() }
    }

    pub fn has_given_up(&self) -> bool {
        self.steps.len() > self.max_steps || self.loaded.monitor.is_stopped()
    }

    /// Adds steps that cover the part's span in order, with no gap or overlap, unless the walker gives up.
    pub fn walk(&mut self, ChainPart { thread, span, is_inferred, label, follows_flows }: ChainPart) {
        let approach = Approach { is_inferred, follows_flows, ..Approach::default() };
        match label {
            Some(label) => self.push(thread, span, State::Unknown, label, None, approach),
            None => self.cover(thread, span, approach),
        }
    }

    fn cover(&mut self, thread: ThreadIndex, span: Span, approach: Approach) {
        let timeline = self.loaded.timeline;
        let known = span.clipped_to(timeline.span);
        let mut from = span.from;
        for interval in timeline.history(thread).intervals_in(known) {
            if self.has_given_up() {
                return;
            }
            let part = interval.span.clipped_to(known);
            if part.nanos() > 0 && part.from >= from {
                self.cover_absence(thread, Span::new(from, part.from), approach);
                self.cover_interval(thread, interval, part, approach);
                from = part.to;
            }
        }
        self.cover_absence(thread, Span::new(from, span.to), approach);
    }

    /// Covers time in which the thread has no interval. Before its birth, that time is its creator's.
    fn cover_absence(&mut self, thread: ThreadIndex, span: Span, approach: Approach) {
        if span.nanos() == 0 {
            return;
        }
        let is_unborn = self.loaded.timeline.thread(thread).started.is_some_and(|born| born >= span.to);
        if is_unborn
            && approach.hops < MAX_HOPS
            && let Some(creator) = self.loaded.creator(thread)
        {
            self.cover(creator.thread, span, Approach { enclosing: None, ..approach.through(creator) });
        } else {
            self.cover_unknown(thread, span, approach);
        }
    }

    /// Where a trace does not show a thread's state, its flows still show whose work it was waiting for between two of its
    /// slices.
    fn cover_unknown(&mut self, thread: ThreadIndex, span: Span, approach: Approach) {
        let activity = self.loaded.activity;
        let mut from = span.from;
        for flow in activity.flows_to(thread, Span::new(span.from, Time::MAX)) {
            let Some(gap) = activity.gap_before_work(thread, flow.span.to) else { continue };
            if gap.from >= span.to
                || !approach.follows_flows
                || approach.hops >= MAX_HOPS
                || self.has_given_up()
            {
                break;
            }
            let waited = Span::new(gap.from, gap.to.min(flow.span.from)).clipped_to(Span::new(from, span.to));
            if waited.nanos() > 0 && flow.from != thread && !self.waiters.contains(&flow.from) {
                self.cover_by_samples(thread, Span::new(from, waited.from), approach);
                self.waiters.push(thread);
                self.cover(
                    flow.from,
                    waited,
                    approach.through(Link { thread: flow.from, proof: Proof::Flow }),
                );
                self.waiters.pop();
                from = waited.to;
            }
            if gap.to >= span.to || flow.span.to >= span.to {
                break;
            }
        }
        self.cover_by_samples(thread, Span::new(from, span.to), approach);
    }

    /// Each sample shows that a thread in an unknown state ran for the sample's weight.
    fn cover_by_samples(&mut self, thread: ThreadIndex, span: Span, approach: Approach) {
        let mut from = span.from;
        if let Some(code) = self.loaded.code.filter(|code| code.stacks.sampling.unit != Unit::Events) {
            for sample in code.occurrences(self.loaded.timeline, StackRole::Sample, thread, span) {
                // The step takes in the sample's own instant, so that the sample is found in it again.
                let to = span.clamp(sample.time + 1);
                let start = to.shifted(-(sample.weight.min(to - from) as i64));
                self.push_own(thread, Span::new(from, start), State::Unknown, Label::UNKNOWN, approach);
                self.push_own(thread, Span::new(start, to), State::Unknown, Label::COMPUTE, approach);
                from = to;
            }
        }
        self.push_own(thread, Span::new(from, span.to), State::Unknown, Label::UNKNOWN, approach);
    }

    fn cover_interval(&mut self, thread: ThreadIndex, interval: Interval, part: Span, approach: Approach) {
        let loaded = self.loaded;
        let state = interval.state;
        match state {
            State::Unknown => self.cover_unknown(thread, part, approach),
            State::Running { cpu, .. } => {
                let mut from = part.from;
                for (span, label) in labels::work_on_memory(loaded, thread, part) {
                    self.cover_run(thread, state, cpu, Span::new(from, span.from), approach);
                    self.push(thread, span, state, label, None, approach);
                    from = span.to;
                }
                self.cover_run(thread, state, cpu, Span::new(from, part.to), approach);
            }
            State::Ready { .. } => {
                let queueing = Queueing::of(loaded.timeline, thread, interval, part);
                let mut approach = approach;
                if let (Some(lock), Some(queueing)) = (approach.lock(), &queueing)
                    && let Some(label) = queueing.inversion(loaded.timeline, lock.label, lock.priority)
                {
                    approach.enclosing = Some(Enclosing { label, ..lock });
                }
                let label = loaded.label_of_ready(thread, interval.span, queueing.as_ref());
                self.push(thread, part, state, label, None, approach);
            }
            State::Waiting(reason) => {
                self.cover_wait(&loaded.wait(thread, interval.span, reason), part, approach)
            }
        }
    }

    /// Covers running that is the thread's own work.
    fn cover_run(
        &mut self,
        thread: ThreadIndex,
        state: State,
        cpu: Option<u32>,
        run: Span,
        approach: Approach,
    ) {
        if approach.hops == 0 || self.own.binary_search(&thread).is_ok() {
            labels::of_run(self.loaded, cpu, run, &mut |span, label| {
                self.push_own(thread, span, state, label, approach)
            });
        } else {
            let object = Some(Object::held_by(ObjectKind::Thread, Some(thread)));
            let label = Label { cause: Cause::Dependency, object, is_shown: !approach.is_inferred };
            self.push(thread, run, state, label, None, approach);
        }
    }

    fn cover_wait(&mut self, wait: &Wait, part: Span, approach: Approach) {
        let timeline = self.loaded.timeline;
        if wait.call.is_some_and(|call| call.target == WaitTarget::Scheduler) {
            self.cover_goroutines(wait, part, approach);
            return;
        }
        let Wait { thread, span, stack, idleness, is_ongoing, .. } = *wait;
        let has_timed_out = wait.call.is_some_and(|call| call.expiry == Expiry::TimedOut);
        let labelled = LabelledWait { thread, span, stack, idleness, is_ongoing, has_timed_out };
        let state = State::Waiting(wait.reason);
        let label = self.loaded.label_of_wait(wait);
        // A holder that waits for work is itself the answer, whoever brings it that work.
        let is_idle_holder = approach.lock().is_some() && idleness == Idleness::Idle;
        let is_followed = matches!(label.cause, Cause::Lock | Cause::Dependency)
            && approach.hops < MAX_HOPS
            && label.mechanism() != Some(Mechanism::FrozenFileSystem)
            && !is_idle_holder;
        // The two ends of a connection each seem to wait for the other while a message is on its way.
        let leads_on = |link: &Link| {
            timeline.has_lane(link.thread)
                && (link.proof == Proof::WakeUp || !self.waiters.contains(&link.thread))
        };
        let Some(link) = wait.link.filter(|link| is_followed && leads_on(link)) else {
            self.push(thread, part, state, label, Some(labelled), approach);
            return;
        };
        let mut onward = approach.through(link);
        if self.loaded.site(stack).holds_up_event_loop {
            onward.blocked_loop = onward.blocked_loop.or(Some(thread));
        }
        if let Some(call) = wait.call.filter(|call| self.loaded.call(call.id).tcp_trouble.is_some()) {
            onward.stuck_send = Some(call.id);
        }
        if label.cause == Cause::Lock {
            let outer = approach.lock();
            let function = |stack: StackId| telling_function(self.loaded.code?, stack);
            onward.enclosing = Some(Enclosing {
                // A waiter in the same function is only ahead in the queue for the same lock.
                wait: outer
                    .map(|outer| outer.wait)
                    .filter(|outer| function(outer.stack) == function(stack))
                    .unwrap_or(labelled),
                label: Label {
                    is_shown: label.is_shown && outer.is_none_or(|outer| outer.label.is_shown),
                    ..label
                },
                priority: match outer {
                    Some(outer) => outer.priority,
                    None => labels::priority_before(timeline, thread, span.from),
                },
            });
        } else if label.is_on(ObjectKind::RoundTrip) && approach.enclosing.is_none() {
            onward.enclosing = Some(Enclosing { wait: labelled, label, priority: None });
        }
        // A child is gone a little before its parent runs.
        let gone = part.clamp(timeline.history(link.thread).life().to);
        self.waiters.push(thread);
        self.cover(link.thread, Span::new(part.from, gone), onward);
        self.waiters.pop();
        let rest = Approach { is_inferred: onward.is_inferred, ..approach };
        let label = labels::of_short_lived(self.loaded, link.thread).unwrap_or(label);
        self.push(thread, Span::new(gone, part.to), state, label, Some(labelled), rest);
    }

    /// One of Go's threads is idle only because the work is elsewhere: on another thread, or in a parked goroutine.
    fn cover_goroutines(&mut self, wait: &Wait, part: Span, approach: Approach) {
        let thread = wait.thread;
        self.waiters.push(thread);
        for (span, holdup) in self.loaded.go_holdups(thread, part, &self.waiters) {
            match holdup {
                Holdup::Thread(other) if approach.hops < MAX_HOPS => {
                    self.cover(
                        other,
                        span,
                        approach.through(Link { thread: other, proof: Proof::Coincidence }),
                    );
                }
                _ => {
                    let (label, stack) = match holdup {
                        Holdup::Parked(label, stack) => (label, stack),
                        Holdup::Thread(_) => (Label::UNKNOWN, StackId::EMPTY),
                    };
                    let labelled = LabelledWait {
                        thread,
                        span,
                        stack,
                        idleness: Idleness::Blocked,
                        is_ongoing: false,
                        has_timed_out: false,
                    };
                    self.push(thread, span, State::Waiting(wait.reason), label, Some(labelled), approach);
                }
            }
        }
        self.waiters.pop();
    }

    /// Adds the steps of a thread's own running, or of its time in an unknown state. Its slices may say more of that.
    fn push_own(&mut self, thread: ThreadIndex, span: Span, state: State, label: Label, approach: Approach) {
        let mut from = span.from;
        if label.cause != Cause::Interrupts {
            for (part, of_slice) in self.loaded.labelled_by_slices(thread, span) {
                self.push(thread, Span::new(from, part.from), state, label, None, approach);
                self.push(thread, part, state, of_slice, None, approach);
                from = part.to;
            }
        }
        self.push(thread, Span::new(from, span.to), state, label, None, approach);
    }

    /// Adds a step. `label` is the interval's own, which an enclosing wait or a short-lived process may replace.
    fn push(
        &mut self,
        thread: ThreadIndex,
        span: Span,
        state: State,
        label: Label,
        wait: Option<LabelledWait>,
        approach: Approach,
    ) {
        if span.nanos() == 0 {
            return;
        }
        let Approach { is_inferred, blocked_loop, stuck_send, .. } = approach;
        let mut step = Step { thread, span, state, label, is_inferred, wait, blocked_loop, stuck_send };
        // A disk, a sleep or a busy CPU would be a cause however few round trips or processes there were.
        let is_overhead = matches!(
            label.cause,
            Cause::Compute | Cause::Dependency | Cause::Interrupts | Cause::WakeLatency | Cause::Unknown
        );
        let is_covered = |enclosing: &Enclosing| match enclosing.label.cause {
            Cause::Dependency => is_overhead,
            _ => state != State::Unknown,
        };
        if let Some(enclosing) = approach.enclosing.filter(is_covered) {
            step.label = enclosing.label;
            step.wait = Some(enclosing.wait);
        } else if is_overhead && let Some(label) = labels::of_short_lived(self.loaded, thread) {
            step.label = label;
        }
        self.steps.push(step);
    }
}

/// A part of a chain of work, in which the chain is on one thread.
#[derive(Clone, Copy, Debug)]
pub struct ChainPart {
    pub thread: ThreadIndex,
    pub span: Span,
    pub is_inferred: bool,
    /// Set if the part's cause is known, whatever the thread did meanwhile.
    pub label: Option<Label>,
    /// Whether time between two of the thread's slices is followed to the source of the flow that ends it.
    pub follows_flows: bool,
}

impl ChainPart {
    pub fn new(thread: ThreadIndex, span: Span) -> ChainPart {
        ChainPart { thread, span, is_inferred: false, label: None, follows_flows: true }
    }
}

impl LoadedTrace<'_> {
    /// The steps that cover the thread's life within `span`, in order.
    pub fn path(&self, thread: ThreadIndex, span: Span) -> Vec<Step> {
        let mut walker = Walker::new(self, &[], usize::MAX);
        if self.timeline.lives_in(thread, span) {
            let life = self.timeline.history(thread).life().clipped_to(span).clipped_to(self.timeline.span);
            walker.walk(ChainPart::new(thread, life));
        }
        walker.steps
    }

    /// The chain of work that led up to the end of `span` on `thread`, in order.
    ///
    /// A path returns from a waker at the start of the wait. A chain stays with the waker until that one's own wait or
    /// birth, so it finds the long job among many that ran side by side. Waits under `min_wait` are left to the path.
    pub(super) fn chain(&self, thread: ThreadIndex, span: Span, min_wait: u64) -> Vec<ChainPart> {
        /// Threads that hand over more often than this are talking to each other, and are no chain of jobs.
        const MAX_WAITS: usize = 20_000;
        let timeline = self.timeline;
        let mut parts = Vec::new();
        let mut part = ChainPart::new(thread, span);
        let mut waits_left = MAX_WAITS;
        while waits_left > 0 && !self.monitor.is_stopped() {
            let earlier = timeline.history(part.thread).intervals_back_from(part.span.to.shifted(-1));
            let mut hand_over = None;
            for interval in earlier.take_while(|interval| interval.span.to > span.from) {
                if interval.span.nanos() < min_wait.max(1) || interval.span.to > part.span.to {
                    continue;
                }
                if matches!(interval.state, State::Waiting(_) | State::Unknown) {
                    waits_left -= 1;
                    hand_over = self.chain_link(part.thread, interval).map(|link| (interval.span.to, link));
                }
                if hand_over.is_some() || waits_left == 0 {
                    break;
                }
            }
            if hand_over.is_none() && waits_left > 0 {
                waits_left -= 1;
                let born = timeline
                    .thread(part.thread)
                    .started
                    .filter(|&born| born > span.from && born <= part.span.to);
                hand_over = born.and_then(|born| Some((born, self.creator(part.thread)?)));
            }
            let Some((time, link)) = hand_over.filter(|(_, link)| timeline.has_lane(link.thread)) else {
                break;
            };
            // A child is gone a little before its parent runs, and that gap stays the parent's.
            let time = time.min(timeline.history(link.thread).life().to).max(span.from);
            parts.push(ChainPart { span: Span::new(time, part.span.to), ..part });
            part = ChainPart {
                is_inferred: link.is_inferred(),
                ..ChainPart::new(link.thread, Span::new(span.from, time))
            };
        }
        parts.push(part);
        parts.retain(|part| part.span.nanos() > 0);
        parts.reverse();
        parts
    }

    /// The thread whose work a wait or an unknown interval ended with, if a chain should go on there.
    fn chain_link(&self, thread: ThreadIndex, interval: Interval) -> Option<Link> {
        let State::Waiting(reason) = interval.state else {
            // Whatever the thread did before, it went on only once it was woken.
            return self
                .wait(thread, interval.span, WaitReason::SLEEP)
                .link
                .filter(|link| !link.is_inferred());
        };
        let wait = self.wait(thread, interval.span, reason);
        // An event loop that stands still is itself the trouble, so the path must come through its wait.
        if self.site(wait.stack).holds_up_event_loop {
            return None;
        }
        // A holder matters only during the wait. So does a link that may be chance, which bounds its harm.
        let link = wait.link.filter(|link| !matches!(link.proof, Proof::Holder | Proof::Coincidence))?;
        self.label_of_wait(&wait).is_on(ObjectKind::Thread).then_some(link)
    }
}
