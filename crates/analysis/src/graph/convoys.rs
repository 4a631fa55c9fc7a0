//! Finds *convoys*: threads of one process that take turns at one lock, told from their wake-ups alone.
//!
//! A *hand-over* is a wait of one thread that another thread of its process ended. In a convoy the hand-overs form a
//! cycle, and whenever one member waits another is at work.

use std::collections::{BTreeMap, BTreeSet};

use runlane_trace::base::capped::CappedSum;
use runlane_trace::base::parallel;
use runlane_trace::event::{Span, State, ThreadIndex, Waker};
use rustc_hash::FxHashMap;

use super::Wait;
use super::chain::latest_wake;
use crate::LoadedTrace;
use crate::code::WaitKind;

/// Two threads that wake each other are as likely a request and its reply.
const MIN_MEMBERS: usize = 3;
/// A start or a join makes one hand-over between two threads, and no pattern.
const MIN_HAND_OVERS: u64 = 2;
/// The least number of hand-overs among all the members together.
const MIN_WAITS: u64 = 30;
/// This many of one member's waits are looked at closely.
const SAMPLED_WAITS: usize = 64;
/// Two threads that have woken only each other this often are a pair, so the rest of their lanes is not read.
const PAIR_HAND_OVERS: u64 = 2000;
const THREADS_PER_JOB: usize = 8;

#[derive(Clone)]
pub struct Convoy {
    /// In order.
    pub members: Vec<ThreadIndex>,
    pub span: Span,
}

#[derive(Clone, Default)]
pub struct Convoys {
    list: Vec<Convoy>,
    /// Each member's convoy, as an index into `list`.
    of_member: FxHashMap<ThreadIndex, usize>,
}

/// The waits of one thread that one other thread ended.
#[derive(Clone, Copy)]
struct HandOvers {
    count: u64,
    nanos: u64,
    extent: Span,
}

/// The hand-overs, by the woken thread and its waker.
type Edges = BTreeMap<(ThreadIndex, ThreadIndex), HandOvers>;

/// An interpreter's global lock is built on a condition variable, so that counts too.
fn may_be_for_a_lock(kind: Option<WaitKind>) -> bool {
    matches!(kind, None | Some(WaitKind::Lock | WaitKind::Futex | WaitKind::Condition))
}

impl LoadedTrace<'_> {
    /// The first call takes all cores, so make it before any work that is itself spread over them.
    pub(crate) fn convoys(&self) -> &[Convoy] {
        &self.find_convoys().list
    }

    fn find_convoys(&self) -> &Convoys {
        self.graph_memo.convoys.get_or_init(|| {
            let mut convoys = Convoys::default();
            if !self.timeline.has_wake_ups {
                return convoys;
            }
            let mut by_process: BTreeMap<Option<u32>, Vec<ThreadIndex>> = BTreeMap::new();
            for thread in self.timeline.thread_indices() {
                by_process.entry(self.timeline.thread(thread).process).or_default().push(thread);
            }
            by_process.retain(|_, threads| threads.len() >= MIN_MEMBERS);
            let jobs: Vec<&[ThreadIndex]> =
                by_process.values().flat_map(|threads| threads.chunks(THREADS_PER_JOB)).collect();
            let edges = parallel::in_order(
                &jobs,
                |threads, ()| self.edges_to(threads),
                |all| all.flatten().collect(),
            );
            convoys.list = self.convoys_in(edges);
            for (index, convoy) in convoys.list.iter().enumerate() {
                convoys.of_member.extend(convoy.members.iter().map(|&member| (member, index)));
            }
            convoys
        })
    }

    /// If a wait of `thread` is for a convoy's lock, the convoy's members. `waker` gives who ended the wait.
    #[inline]
    pub(super) fn convoy_during(
        &self,
        thread: ThreadIndex,
        wait: Span,
        kind: Option<WaitKind>,
        waker: impl FnOnce() -> Waker,
    ) -> Option<&[ThreadIndex]> {
        let convoys = self.find_convoys();
        let index = *convoys.of_member.get(&thread)?;
        let convoy = &convoys.list[index];
        if !may_be_for_a_lock(kind) || !convoy.span.holds(wait) {
            return None;
        }
        let waker = waker();
        let is_ended_as_in_convoy = match waker.thread() {
            Some(waker) => convoys.of_member.get(&waker) == Some(&index),
            // Waits for an interpreter's global lock mostly time out.
            None => waker.cpu().is_some() && matches!(kind, Some(WaitKind::Futex | WaitKind::Condition)),
        };
        is_ended_as_in_convoy.then_some(&convoy.members)
    }

    pub(crate) fn convoy_of(&self, wait: &Wait) -> Option<&[ThreadIndex]> {
        self.convoy_during(wait.thread, wait.span, wait.kind, || wait.waker)
    }

    fn edges_to(&self, threads: &[ThreadIndex]) -> Edges {
        let mut edges = Edges::new();
        for &thread in threads.iter().take_while(|_| !self.monitor.is_stopped()) {
            for (waker, hand_overs) in self.hand_overs(thread) {
                if hand_overs.count >= MIN_HAND_OVERS {
                    edges.insert((thread, waker), hand_overs);
                }
            }
        }
        edges
    }

    fn convoys_in(&self, mut edges: Edges) -> Vec<Convoy> {
        // Only a thread that both wakes and is woken can be in a cycle.
        loop {
            let (woken, wakers): (BTreeSet<ThreadIndex>, BTreeSet<ThreadIndex>) =
                edges.keys().copied().unzip();
            let count_before = edges.len();
            edges.retain(|(thread, waker), _| wakers.contains(thread) && woken.contains(waker));
            if edges.len() == count_before || self.monitor.is_stopped() {
                break;
            }
        }
        let mut convoys = Vec::new();
        while let Some(&(first, _)) = edges.keys().next() {
            let mut to_visit = vec![first];
            let mut reached = Edges::new();
            while let Some(thread) = to_visit.pop() {
                let of_thread = (thread, ThreadIndex(0))..=(thread, ThreadIndex(u32::MAX));
                for ((_, waker), hand_overs) in edges.extract_if(of_thread, |_, _| true) {
                    to_visit.push(waker);
                    reached.insert((thread, waker), hand_overs);
                }
            }
            convoys.extend(self.as_convoy(&reached));
        }
        convoys
    }

    /// The thread's hand-overs, by waker.
    fn hand_overs(&self, thread: ThreadIndex) -> FxHashMap<ThreadIndex, HandOvers> {
        let timeline = self.timeline;
        let process = timeline.thread(thread).process;
        let mut previous_wait: Option<Span> = None;
        let mut by_waker: FxHashMap<ThreadIndex, HandOvers> = FxHashMap::default();
        for interval in timeline.history(thread).clipped_intervals_in(self.scope.clipped_to(timeline.span)) {
            if let Some(wait) = previous_wait
                && let Some(waker) = interval.state.wake().and_then(|wake| wake.waker.thread())
                && waker != thread
                && timeline.has_lane(waker)
                && timeline.thread(waker).process == process
            {
                let own = by_waker.entry(waker).or_insert(HandOvers { count: 0, nanos: 0, extent: wait });
                own.count += 1;
                own.nanos += wait.nanos();
                own.extent = own.extent.joined(wait);
                if own.count == PAIR_HAND_OVERS && self.is_pair(thread, waker, wait, &by_waker) {
                    return FxHashMap::default();
                }
            }
            previous_wait = matches!(interval.state, State::Waiting(_)).then_some(interval.span);
        }
        by_waker
    }

    /// Whether `waker` has ended all but a hundredth of the waits of `thread`, and was itself last woken by `thread`.
    fn is_pair(
        &self,
        thread: ThreadIndex,
        waker: ThreadIndex,
        wait: Span,
        by_waker: &FxHashMap<ThreadIndex, HandOvers>,
    ) -> bool {
        let count: u64 = by_waker.values().map(|hand_overs| hand_overs.count).sum();
        let latest = latest_wake(self.timeline, waker, wait.to);
        count < PAIR_HAND_OVERS * 101 / 100
            && latest.is_some_and(|woken| woken.wake.waker.thread() == Some(thread))
    }

    fn as_convoy(&self, edges: &Edges) -> Option<Convoy> {
        let mut members: Vec<ThreadIndex> = edges.keys().map(|&(thread, _)| thread).collect();
        members.dedup();
        let span = edges.values().map(|own| own.extent).reduce(Span::joined)?;
        // The pairs of a pipeline, or of a dispatcher and its workers, form a tree, which has fewer pairs than threads.
        let pairs: BTreeSet<_> = edges.keys().map(|&(one, other)| (one.min(other), one.max(other))).collect();
        let is_cycle = members.len() >= MIN_MEMBERS && pairs.len() >= members.len();
        let wait_count: u64 = edges.values().map(|own| own.count).sum();
        let waiting: u64 = edges.values().map(|own| own.nanos).capped_sum();
        let running: u64 =
            members.iter().map(|&member| self.timeline.history(member).totals(span).running).capped_sum();
        // At a busy lock most members are off their CPUs, and for half of the time or more one of them is queued.
        let is_serial = running / members.len() as u64 <= span.nanos() / 2;
        // Waits for an interpreter's global lock mostly time out. There the sign is that just one runs, all the time.
        let is_single_file =
            (span.nanos() - span.nanos() / 10..=span.nanos() + span.nanos() / 3).contains(&running);
        let is_queued = wait_count >= MIN_WAITS && (waiting >= span.nanos() / 2 || is_single_file);
        let convoy = Convoy { members, span };
        let is_convoy = is_cycle
            && is_serial
            && is_queued
            && !self.is_crowded(&convoy)
            && self.is_held_throughout(&convoy);
        is_convoy.then_some(convoy)
    }

    /// On a machine with no idle time, some member is always ready, whatever the others wait for.
    fn is_crowded(&self, Convoy { members, span }: &Convoy) -> bool {
        let ready: u64 =
            members.iter().map(|&member| self.timeline.history(member).totals(*span).ready()).capped_sum();
        let idle: u64 = self.timeline.cpus().map(|cpu| cpu.totals(*span).idle).capped_sum();
        ready > span.nanos().saturating_mul(2)
            && idle < (span.nanos() / 10).saturating_mul(self.timeline.cpu_count().into())
    }

    /// The last thread to reach a barrier wakes all the others at once, and a lock's holder wakes only one.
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
                let State::Waiting(reason) = interval.state else { return None };
                Some(self.single_wait(member, interval.span, reason))
            });
            let is_hand_over = |wait: &Wait| {
                wait.link.is_some_and(|link| convoy.members.binary_search(&link.thread).is_ok())
            };
            // The first limit bounds the search in a thread that mostly waits for other things.
            for wait in waits.take(4 * SAMPLED_WAITS).filter(is_hand_over).take(SAMPLED_WAITS) {
                waiting += wait.span.nanos();
                if may_be_for_a_lock(wait.kind) && !self.is_broadcast(&wait, convoy) {
                    let work = convoy
                        .members
                        .iter()
                        .map(|&other| timeline.history(other).running_and_ready(wait.span));
                    let work: u64 = work.map(|(running, ready)| running + ready).capped_sum();
                    held += work.min(wait.span.nanos());
                }
            }
        }
        held > waiting - waiting / 10
    }
}
