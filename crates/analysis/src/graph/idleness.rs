//! Tells a thread's wait for work from a wait in the midst of its work.
//!
//! A *site* is a place in a program at which it waits. A thread that serves requests or follows a timer has a *loop*,
//! with one site or a few at which it waits for work. It is idle there, and blocked at any other site, whatever the
//! system call.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::OnceLock;

use runlane_trace::event::{Span, State, ThreadIndex, WaitReason, WaitTarget, Waker};
use runlane_trace::format::linux::CallShape;
use runlane_trace::stacks::StackId;
use serde::{Deserialize, Serialize};

use super::sites::Site;
use super::{Expiry, WaitCall};
use crate::LoadedTrace;
use crate::code::{Mechanism, WaitKind};
use crate::policy::POLICY;

/// How the waits at a site end is told from this many of them.
const EXAMINED_WAITS: u64 = 32;
/// A thread with few waits borrows the loop of a peer. This many peers are tried.
const MAX_PEERS_TRIED: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Idleness {
    Idle,
    Blocked,
    /// The trace cannot tell, mostly because it has no stack for the wait.
    Unsure,
}

/// Whether Windows gives this reason to waits for a lock.
pub fn is_for_a_lock(reason: WaitReason) -> bool {
    reason.is_any_of(&["WrResource", "WrPushLock", "WrMutex", "WrFastMutex", "WrGuardedMutex"])
}

/// Whether Windows gives this reason to waits for paging.
pub fn is_for_a_page(reason: WaitReason) -> bool {
    reason.is_any_of(&["PageIn", "WrPageIn", "WrPageOut", "WrPhysicalFault"])
}

/// Whether no thread would wait for work in this way.
fn is_always_blocked(kind: Option<WaitKind>, reason: WaitReason) -> bool {
    match kind {
        Some(kind) => matches!(kind, WaitKind::Lock | WaitKind::Disk | WaitKind::PageFault),
        None if reason == WaitReason::SLEEP => false,
        None => reason == WaitReason::UNINTERRUPTIBLE || is_for_a_lock(reason) || is_for_a_page(reason),
    }
}

/// One thread's waits at one site.
#[derive(Clone, Default)]
struct SiteWaits {
    site: Site,
    /// The stack of the first.
    stack: StackId,
    count: u64,
    /// From the start of the first to the end of the last.
    extent: Option<Span>,
    /// How many were examined for the counts below.
    examined: u64,
    ended_by_timer: u64,
    ended_by_reply: u64,
    /// Ended by another thread of the same pool.
    ended_by_peer: u64,
}

impl SiteWaits {
    fn is_most(&self, count: u64) -> bool {
        count > self.examined / 2
    }

    fn is_timed(&self) -> bool {
        self.is_most(self.ended_by_timer)
    }
}

#[derive(Clone)]
struct Loop {
    /// Each with one of its stacks.
    idle_sites: Vec<(u64, StackId)>,
    /// Before this span the thread is starting, and after it the thread is ending.
    extent: Span,
}

#[derive(Clone, Default)]
pub struct KnownLoops {
    /// The sites at which the thread waits.
    sites: Vec<u64>,
    own: Option<Loop>,
    /// For a thread without a loop of its own, that of a peer which waits for work where this thread also waits.
    borrowed: OnceLock<Option<Loop>>,
}

impl Loop {
    fn of(all: &[SiteWaits]) -> Option<Loop> {
        let max_count = all.iter().map(|waits| waits.count).max()?;
        if max_count < POLICY.min_loop_waits {
            return None;
        }
        let is_frequent = |waits: &SiteWaits| POLICY.is_major(waits.count, max_count);
        let frequent = || all.iter().filter(|waits| is_frequent(waits));
        let share_a_root =
            frequent().all(|waits| Some(waits.site.root) == frequent().next().map(|one| one.site.root));
        // A client and its server each wait for the other in every round. A timer shows which of them sets the pace.
        // Without one, the loop's own wait is the one nearest to the root, as the others are within its work.
        let chief = frequent().min_by_key(|waits| {
            let depth = if share_a_root { waits.site.depth } else { 0 };
            (!waits.is_timed(), depth, Reverse(waits.count))
        })?;
        let is_idle = |waits: &&SiteWaits| {
            let is_for_messages = !waits.is_most(waits.ended_by_reply)
                && !waits.is_most(waits.ended_by_peer)
                && waits.site.kind != Some(WaitKind::Futex);
            let may_be_for_work =
                is_frequent(waits) || chief.is_timed() && waits.site.kind == Some(WaitKind::Poll);
            waits.site.id == chief.site.id
                || chief.is_timed() && waits.is_timed()
                || is_for_messages && may_be_for_work
        };
        Some(Loop {
            idle_sites: all.iter().filter(is_idle).map(|waits| (waits.site.id, waits.stack)).collect(),
            extent: all.iter().filter(is_idle).filter_map(|waits| waits.extent).reduce(Span::joined)?,
        })
    }
}

impl LoadedTrace<'_> {
    /// The idleness of the whole wait `span`, going by its stack and the thread's other waits. `waker` gives who
    /// ended the wait, which is seldom needed.
    #[inline]
    pub(crate) fn idleness(
        &self,
        thread: ThreadIndex,
        span: Span,
        reason: WaitReason,
        stack: StackId,
        waker: impl FnOnce() -> Waker,
    ) -> Idleness {
        let site = self.site(stack);
        let call = self.call_of(thread, span, stack);
        let kind = self.kind_of_wait(reason, stack, call);
        let is_runtimes_own =
            |call: WaitCall| matches!(call.target, WaitTarget::Background | WaitTarget::Scheduler);
        if site.serves_runtime || call.is_some_and(is_runtimes_own) {
            return Idleness::Idle;
        }
        if is_always_blocked(kind, reason)
            || site.mechanism.is_some_and(Mechanism::is_of_memory)
            || site.is_collecting
            || site.holds_up_event_loop
            || self.convoy_during(thread, span, kind, waker).is_some()
        {
            return Idleness::Blocked;
        }
        if let Some(idleness) = call.and_then(|call| self.idleness_by_call(thread, span, call)) {
            return idleness;
        }
        if stack != StackId::EMPTY
            && let Some(own_loop) = self.loop_of(thread)
        {
            if own_loop.idle_sites.iter().any(|&(id, idle)| {
                id == site.id || self.is_cut_from(idle, stack) || self.may_be_native_of(stack, idle)
            }) {
                return Idleness::Idle;
            }
            let is_hung = || kind != Some(WaitKind::Child) && self.never_ends(thread, span);
            if own_loop.extent.holds(span) || is_hung() {
                return Idleness::Blocked;
            }
        }
        match kind {
            Some(WaitKind::Timer | WaitKind::Poll | WaitKind::Child) => Idleness::Idle,
            _ if reason == WaitReason::IDLE_KERNEL_THREAD => Idleness::Idle,
            _ => Idleness::Unsure,
        }
    }

    /// The idleness of a wait, if what it is on settles that.
    fn idleness_by_call(&self, thread: ThreadIndex, span: Span, call: WaitCall) -> Option<Idleness> {
        // An event loop keeps its connections in its set while it has nothing to do.
        let is_event_loop = || self.call_shape(call.id) == CallShape::Epoll;
        match call.target {
            _ if call.holder.is_some() && self.deadlock(thread, span).is_some() => Some(Idleness::Blocked),
            _ if self.call(call.id).tcp_trouble.is_some() && !call.is_borrowed => Some(Idleness::Blocked),
            WaitTarget::Listener | WaitTarget::Terminal | WaitTarget::Signal => Some(Idleness::Idle),
            WaitTarget::Stopped | WaitTarget::Collector => Some(Idleness::Blocked),
            WaitTarget::Server if !is_event_loop() => Some(Idleness::Blocked),
            WaitTarget::Pipe | WaitTarget::Peer if self.call(call.id).is_write && !is_event_loop() => {
                Some(Idleness::Blocked)
            }
            _ => None,
        }
    }

    /// Like [`Self::idleness`], but a thread that is within one of the program's slices is in the midst of its work.
    pub(crate) fn idleness_in_slices(
        &self,
        thread: ThreadIndex,
        span: Span,
        reason: WaitReason,
        stack: StackId,
    ) -> Idleness {
        let slices = self.activity.stack_at(thread, span.middle());
        if slices.iter().any(|slice| slice.label.kind.is_named_by_program()) {
            return Idleness::Blocked;
        }
        self.idleness(thread, span, reason, stack, || self.single_wait(thread, span, reason).waker)
    }

    fn loop_of(&self, thread: ThreadIndex) -> Option<&Loop> {
        let known = self.known_loops(thread)?;
        let borrow = || {
            let peers = self.pools().peers_of(thread).iter().take(MAX_PEERS_TRIED);
            let mut loops = peers.filter_map(|&peer| self.known_loops(peer)?.own.as_ref());
            loops.find(|other| other.idle_sites.iter().any(|(site, _)| known.sites.contains(site))).cloned()
        };
        known.own.as_ref().or_else(|| known.borrowed.get_or_init(borrow).as_ref())
    }

    fn known_loops(&self, thread: ThreadIndex) -> Option<&KnownLoops> {
        let all = self.graph_memo.loops.get_or_init(|| vec![OnceLock::new(); self.timeline.threads.len()]);
        Some(all.get(thread.at())?.get_or_init(|| {
            let waits = self.waits_by_site(thread);
            KnownLoops {
                sites: waits.iter().map(|waits| waits.site.id).collect(),
                own: Loop::of(&waits),
                borrowed: OnceLock::new(),
            }
        }))
    }

    /// The thread's waits at each site at which it could be waiting for work.
    fn waits_by_site(&self, thread: ThreadIndex) -> Vec<SiteWaits> {
        let Some(code) = self.code else { return Vec::new() };
        let mut by_site: BTreeMap<u64, SiteWaits> = BTreeMap::new();
        for stop in code.stops(self.timeline, thread, self.scope) {
            let site = self.site(stop.stack);
            if !stop.has_wait
                || stop.stack == StackId::EMPTY
                || is_always_blocked(site.kind, WaitReason::SLEEP)
            {
                continue;
            }
            let waits = by_site.entry(site.id).or_insert_with(|| SiteWaits {
                site,
                stack: stop.stack,
                ..SiteWaits::default()
            });
            waits.count += 1;
            waits.extent = Some(waits.extent.map_or(stop.span, |extent| extent.joined(stop.span)));
            if waits.examined < EXAMINED_WAITS {
                self.examine(thread, stop.span, waits);
            }
        }
        by_site.into_values().collect()
    }

    /// Counts how the wait at the start of `stop`, a time off the CPU, was ended.
    fn examine(&self, thread: ThreadIndex, stop: Span, waits: &mut SiteWaits) {
        let Some(interval) = self.timeline.history(thread).interval_at(stop.from) else { return };
        let State::Waiting(reason) = interval.state else { return };
        let wait = self.single_wait(thread, interval.span, reason);
        let is_from_network = matches!(wait.waker, Waker::SoftInterrupt(_))
            && matches!(wait.kind, Some(WaitKind::Poll | WaitKind::PipeOrSocket));
        let is_ended_by_others = |call: WaitCall| matches!(call.expiry, Expiry::Never | Expiry::NotReached);
        waits.examined += 1;
        match wait.link {
            Some(_) if self.is_for_a_reply(&wait) => waits.ended_by_reply += 1,
            Some(link) if self.pool(link.thread) == self.pool(thread) => waits.ended_by_peer += 1,
            Some(_) => {}
            // The far end of a connection is not in the trace, and mostly speaks when spoken to.
            None if is_from_network => waits.ended_by_reply += 1,
            None if wait.call.is_some_and(is_ended_by_others) => {}
            None => waits.ended_by_timer += 1,
        }
    }
}
