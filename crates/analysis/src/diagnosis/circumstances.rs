//! What else the trace shows around a finding's time, which often is the reason for it.

use std::ops::RangeInclusive;

use runlane_trace::base::capped::CappedSum;
use runlane_trace::event::{Span, ThreadIndex, Time, WaitTarget};
use serde::{Deserialize, Serialize};

use super::account::Share;
use super::candidate::Candidate;
use super::groups::heaviest;
use super::hot_code::HotSpot;
use crate::LoadedTrace;
use crate::graph::{SAMPLED_ERROR_NANOS, Wait};
use crate::labels::Cause;
use crate::policy::POLICY;

/// A pool is looked at in the middle of this many of a finding's longest steps.
const EXAMINED_INSTANTS: usize = 9;
/// A larger pool is not looked at.
const MAX_POOL_SIZE: usize = 1024;
/// Linux delays an ACK by 40 ms, rounded up to its ticks, and the reply still has to be made.
const DELAYED_ACK_NANOS: RangeInclusive<u64> = 39_000_000..=49_000_000;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Circumstance {
    /// Most of the loser's pool stood in a queue, and was let in one by one, as to a connection pool or a semaphore.
    Turns { working_count: usize, queued_count: usize, queue: HotSpot },
    /// A child of the sleeper lived through the sleeps, and exited as they ended.
    ChildExitedThen(ThreadIndex),
    /// Nearly every wait for the server lasted as long as Linux delays an ACK.
    DelayedAcks,
}

/// A pool's threads at one instant.
struct Census {
    working_count: usize,
    queued: Vec<Wait>,
}

impl Census {
    fn of(loaded: &LoadedTrace, pool: &[ThreadIndex], time: Time) -> Census {
        let mut census = Census { working_count: 0, queued: Vec::new() };
        for &thread in pool.iter().filter(|&&thread| loaded.timeline.history(thread).life().contains(time)) {
            let call = loaded.thread_wait_at(thread, time).and_then(|wait| wait.call);
            if call.is_none_or(|call| call.target != WaitTarget::Futex) {
                census.working_count += 1;
                continue;
            }
            // A thread that waits for work is woken by whoever makes that work, and not by one of its own kind.
            let is_let_in_by_a_peer = |wait: &Wait| wait.link.is_some_and(|link| pool.contains(&link.thread));
            census.queued.extend(loaded.wait_at(thread, time).filter(is_let_in_by_a_peer));
        }
        census
    }

    /// Whether most of the waits end at once, as those at a barrier do.
    fn is_at_a_barrier(&self) -> bool {
        let Some(first_end) = self.queued.iter().map(|wait| wait.span.to).min() else { return false };
        let together = self.queued.iter().filter(|wait| wait.span.to <= first_end + SAMPLED_ERROR_NANOS);
        together.count() > self.queued.len() / 2
    }
}

impl Candidate {
    pub fn circumstance(&self, loaded: &LoadedTrace) -> Option<Circumstance> {
        // Each of these needs the calls that only runlane's own recorder reads.
        if loaded.activity.calls.is_empty() {
            return None;
        }
        self.turns(loaded).or_else(|| self.child_exited_then(loaded)).or_else(|| self.delayed_acks(loaded))
    }

    fn turns(&self, loaded: &LoadedTrace) -> Option<Circumstance> {
        let code = loaded.code?;
        let pool = loaded.pools().peers_of(self.finding.loser);
        let may_hold_a_place =
            matches!(self.finding.cause, Cause::Network | Cause::Disk | Cause::Sleep | Cause::Dependency);
        if !may_hold_a_place || pool.len() > MAX_POOL_SIZE {
            return None;
        }
        let instants =
            self.longest_shares().into_iter().take(EXAMINED_INSTANTS).map(|share| share.step.span.middle());
        let mut censuses: Vec<Census> = instants.map(|time| Census::of(loaded, pool, time)).collect();
        let examined_count = censuses.len();
        censuses.retain(|census| {
            (1..census.queued.len()).contains(&census.working_count) && !census.is_at_a_barrier()
        });
        if censuses.len() <= examined_count / 2 {
            return None;
        }
        censuses.sort_by_key(|census| (census.working_count, census.queued.len()));
        let Census { working_count, queued } = &censuses[censuses.len() / 2];
        let (stack, _) = heaviest(queued.iter().map(|wait| (code.stack_to_name(loaded.timeline, wait), 1)))?;
        // An executor's idle threads may wake each other too, but they wait outside the user's code.
        let queue = HotSpot::of(code, &[(stack, 1)]).filter(|spot| !spot.functions.is_empty())?;
        Some(Circumstance::Turns { working_count: *working_count, queued_count: queued.len(), queue })
    }

    fn child_exited_then(&self, loaded: &LoadedTrace) -> Option<Circumstance> {
        let timeline = loaded.timeline;
        let finding = &self.finding;
        let sleeper = timeline.process_of(finding.loser).filter(|_| finding.cause == Cause::Sleep)?;
        let is_lasting_child = |&thread: &ThreadIndex| {
            timeline.is_main_thread(thread)
                && timeline.process_of(thread).is_some_and(|own| own.origin.parent == Some(sleeper.pid))
                && timeline.history(thread).life().from <= finding.worst.from
        };
        let end = finding.worst.to;
        let around_the_end = Span::new(end.shifted(-(POLICY.noticeable as i64)), end + POLICY.noticeable);
        let mut exited = timeline.exits_in(around_the_end).iter().map(|&(_, thread)| thread);
        exited.find(is_lasting_child).map(Circumstance::ChildExitedThen)
    }

    fn delayed_acks(&self, loaded: &LoadedTrace) -> Option<Circumstance> {
        let finding = &self.finding;
        let peer = loaded.activity.names.get(finding.object?.name?);
        let is_to_a_tcp_server = finding.target(loaded) == Some(WaitTarget::Server)
            && peer.parse::<std::net::SocketAddr>().is_ok();
        let has_that_length = |share: &&Share| {
            share.step.wait.is_some_and(|wait| DELAYED_ACK_NANOS.contains(&wait.span.nanos()))
        };
        let nanos: u64 =
            self.group.shares.iter().filter(has_that_length).map(|share| share.nanos).capped_sum();
        let are_nearly_all = nanos >= self.group.nanos - self.group.nanos / POLICY.major_divisor;
        let is_seen = is_to_a_tcp_server
            && are_nearly_all
            && finding.occurrences >= POLICY.min_compared
            && !finding.has_timed_out
            && finding.mechanism().is_none();
        is_seen.then_some(Circumstance::DelayedAcks)
    }
}
