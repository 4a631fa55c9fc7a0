//! Threads that take turns at one lock, told from their wake-ups alone.

use std::collections::{BTreeMap, BTreeSet};

use runlane_trace::base::capped::CappedSum;
use runlane_trace::base::parallel;
use runlane_trace::event::{Span, State, ThreadIndex};
use rustc_hash::FxHashMap;

use super::LoadedTrace;
use super::waits::Wait;
use crate::chain::latest_wake;
use crate::code::WaitKind;

/// Two threads that wake each other are as likely a request and its reply.
const MIN_MEMBERS: usize = 3;
/// A start or a join makes one hand-over, and no pattern.
const MIN_HAND_OVERS: u64 = 2;
/// Of all members together.
const MIN_WAITS: u64 = 30;
/// Of one member's waits, so many are looked at closely.
const SAMPLED_WAITS: usize = 64;

/// No lock goes to the same thread so often before any other gets it much. Such a thread has a partner.
const PARTNERS_HAND_OVERS: u64 = 2000;
const THREADS_PER_JOB: usize = 8;

#[derive(Clone)]
pub struct Convoy {
    /// In order.
    pub members: Vec<ThreadIndex>,
    pub span: Span,
}

/// The waits of one thread that one other ended.
#[derive(Clone, Copy)]
struct HandOvers {
    count: u64,
    nanos: u64,
    extent: Span,
}

/// By the woken thread and its waker.
type Graph = BTreeMap<(ThreadIndex, ThreadIndex), HandOvers>;

impl LoadedTrace<'_> {
    pub(super) fn convoys(&self) -> &[Convoy] {
        self.memo.convoys.get_or_init(|| {
            let timeline = self.timeline;
            // The last is for threads whose process the trace does not give.
            let mut processes = vec![Vec::new(); timeline.processes.len() + 1];
            for thread in timeline.thread_indices().filter(|_| timeline.has_wake_ups) {
                processes
                    [timeline.thread(thread).process.map_or(timeline.processes.len(), |own| own as usize)]
                .push(thread);
            }
            processes.retain(|threads| threads.len() >= MIN_MEMBERS);
            let batches: Vec<&[ThreadIndex]> =
                processes.iter().flat_map(|threads| threads.chunks(THREADS_PER_JOB)).collect();
            let graph = parallel::in_order(
                &batches,
                |threads, ()| self.graph_of(threads),
                |all| all.flatten().collect(),
            );
            self.convoys_in(graph)
        })
    }

    pub(super) fn is_in_convoy(&self, wait: &Wait) -> bool {
        let has_timed_out =
            wait.waker.cpu().is_some() && matches!(wait.kind, Some(WaitKind::Futex | WaitKind::Condition));
        let Some(ender) = wait.link.map(|link| link.thread).or(has_timed_out.then_some(wait.thread)) else {
            return false;
        };
        let is_it = |convoy: &Convoy| {
            convoy.span.holds(wait.span)
                && [wait.thread, ender].iter().all(|one| convoy.members.binary_search(one).is_ok())
        };
        may_be_for_a_lock(wait.kind) && self.convoys().iter().any(is_it)
    }

    fn graph_of(&self, threads: &[ThreadIndex]) -> Graph {
        let mut graph = Graph::new();
        for &thread in threads.iter().take_while(|_| !self.monitor.is_stopped()) {
            let often = self.hand_overs(thread).into_iter().filter(|(_, own)| own.count >= MIN_HAND_OVERS);
            graph.extend(often.map(|(waker, own)| ((thread, waker), own)));
        }
        graph
    }

    fn convoys_in(&self, mut graph: Graph) -> Vec<Convoy> {
        // Only a thread that both wakes and is woken can be in a circle.
        loop {
            let (woken, wakers): (BTreeSet<ThreadIndex>, BTreeSet<ThreadIndex>) =
                graph.keys().copied().unzip();
            let before = graph.len();
            graph.retain(|(thread, waker), _| wakers.contains(thread) && woken.contains(waker));
            if graph.len() == before || self.monitor.is_stopped() {
                break;
            }
        }
        let mut convoys = Vec::new();
        while let Some(&(first, _)) = graph.keys().next() {
            let mut reached = vec![first];
            let mut own = Graph::new();
            while let Some(thread) = reached.pop() {
                let its = (thread, ThreadIndex(0))..=(thread, ThreadIndex(u32::MAX));
                own.extend(
                    graph.extract_if(its, |_, _| true).inspect(|&((_, waker), _)| reached.push(waker)),
                );
            }
            convoys.extend(self.as_convoy(&own));
        }
        convoys
    }

    fn hand_overs(&self, thread: ThreadIndex) -> FxHashMap<ThreadIndex, HandOvers> {
        let timeline = self.timeline;
        let mut wait = None;
        let mut by_waker: FxHashMap<ThreadIndex, HandOvers> = FxHashMap::default();
        let is_sibling = |&waker: &ThreadIndex| {
            waker != thread && timeline.thread(waker).process == timeline.thread(thread).process
        };
        for interval in
            timeline.history(thread).clipped_intervals_in(self.memo.scope.clipped_to(timeline.span))
        {
            if let Some((span, wake)) = wait.zip(interval.state.wake())
                && let Some(waker) =
                    wake.waker.thread().filter(|&waker| timeline.has_lane(waker)).filter(is_sibling)
            {
                let own = by_waker.entry(waker).or_insert(HandOvers { count: 0, nanos: 0, extent: span });
                *own = HandOvers {
                    count: own.count + 1,
                    nanos: own.nanos + span.nanos(),
                    extent: own.extent.joined(span),
                };
                if own.count == PARTNERS_HAND_OVERS
                    && by_waker.values().map(|own| own.count).sum::<u64>() < PARTNERS_HAND_OVERS * 101 / 100
                {
                    return FxHashMap::default();
                }
            }
            wait = matches!(interval.state, State::Waiting(_)).then_some(interval.span);
        }
        by_waker
    }

    fn as_convoy(&self, graph: &Graph) -> Option<Convoy> {
        let members: Vec<ThreadIndex> =
            graph.keys().map(|&(thread, _)| thread).collect::<BTreeSet<_>>().into_iter().collect();
        let span = graph.values().map(|own| own.extent).reduce(Span::joined)?;
        // The pairs of a pipeline, or of a dispatcher and its workers, form a tree, which has fewer pairs than threads.
        let pairs: BTreeSet<_> = graph.keys().map(|&(one, other)| (one.min(other), one.max(other))).collect();
        let (waits, waiting) = graph
            .values()
            .fold((0, 0_u64), |(count, nanos), own| (count + own.count, nanos.saturating_add(own.nanos)));
        let running: u64 =
            members.iter().map(|&member| self.timeline.history(member).totals(span).running).capped_sum();
        // At a busy lock most of them are off their CPUs, and half of the time or more one is queued.
        let is_serial = running / members.len() as u64 <= span.nanos() / 2;
        // Waits for an interpreter's global lock mostly time out. There the sign is that just one runs, all the time.
        let is_single_file =
            (span.nanos() - span.nanos() / 10..=span.nanos() + span.nanos() / 3).contains(&running);
        let is_queued = waits >= MIN_WAITS && (waiting >= span.nanos() / 2 || is_single_file);
        let is_circle = members.len() >= MIN_MEMBERS && pairs.len() >= members.len();
        Some(Convoy { members, span }).filter(|convoy| {
            is_circle && is_serial && is_queued && !self.is_crowded(convoy) && self.is_held_throughout(convoy)
        })
    }

    /// On a machine with no idle time, some member is always ready, whatever the others wait for.
    fn is_crowded(&self, Convoy { members, span }: &Convoy) -> bool {
        let ready: u64 =
            members.iter().map(|&member| self.timeline.history(member).totals(*span).ready()).capped_sum();
        let idle: u64 = self.timeline.cpus().map(|cpu| cpu.totals(*span).idle).capped_sum();
        ready > span.nanos().saturating_mul(2)
            && idle < (span.nanos() / 10).saturating_mul(self.timeline.cpu_count().into())
    }

    /// A barrier's last comer wakes all the others at once, and a lock's holder only one.
    fn is_broadcast(&self, wait: &Wait, convoy: &Convoy) -> bool {
        let moment = wait.span.nanos() / 10;
        let is_woken_too = |&&other: &&ThreadIndex| {
            let latest = latest_wake(self.timeline, other, wait.span.to + moment);
            latest.is_some_and(|own| own.wake.waker == wait.waker && own.wake.time + moment >= wait.span.to)
        };
        convoy.members.iter().filter(is_woken_too).count() + 1 >= convoy.members.len()
    }

    /// While a member waits for a lock, another runs or is about to. While a pool waits for work, none does.
    fn is_held_throughout(&self, convoy: &Convoy) -> bool {
        let timeline = self.timeline;
        let mut waiting = 0;
        let mut held = 0;
        for &member in convoy.members.iter().take(MIN_MEMBERS) {
            let waits = timeline.history(member).clipped_intervals_in(convoy.span).filter_map(|interval| {
                match interval.state {
                    State::Waiting(reason) => Some(self.wait(member, interval.span, reason)),
                    _ => None,
                }
            });
            let is_handed_over = |wait: &Wait| {
                wait.link.is_some_and(|link| convoy.members.binary_search(&link.thread).is_ok())
            };
            for wait in waits.take(4 * SAMPLED_WAITS).filter(is_handed_over).take(SAMPLED_WAITS) {
                let active = |&other: &ThreadIndex| timeline.history(other).running_and_ready(wait.span);
                let active: u64 =
                    convoy.members.iter().map(active).map(|(running, ready)| running + ready).capped_sum();
                waiting += wait.span.nanos();
                held += if may_be_for_a_lock(wait.kind) && !self.is_broadcast(&wait, convoy) {
                    active.min(wait.span.nanos())
                } else {
                    0
                };
            }
        }
        held > waiting - waiting / 10
    }
}

/// An interpreter's global lock is built on a condition variable.
fn may_be_for_a_lock(kind: Option<WaitKind>) -> bool {
    matches!(kind, None | Some(WaitKind::Lock | WaitKind::Futex | WaitKind::Condition))
}
