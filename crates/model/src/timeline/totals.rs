//! Time and counts, summed over part of a lane.

use runlane_trace::event::{Cause, State, WaitReason};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Totals {
    pub running: u64,
    /// Ready after a wake-up.
    pub wake_latency: u64,
    /// Ready after losing the CPU.
    pub preempted: u64,
    pub waiting: u64,
    pub unknown: u64,
    /// `waiting`, by reason. Most Linux threads have one or two, which need no allocation.
    pub waits: SmallVec<[(WaitReason, u64); 2]>,
    /// Runs on a CPU.
    pub switches: u64,
    pub migrations: u64,
}

impl Totals {
    pub fn ready(&self) -> u64 {
        self.wake_latency + self.preempted
    }

    pub fn life(&self) -> u64 {
        self.running + self.ready() + self.waiting + self.unknown
    }

    pub fn waiting_for(&self, wanted: WaitReason) -> u64 {
        self.waits.iter().find(|&&(reason, _)| reason == wanted).map_or(0, |&(_, nanos)| nanos)
    }

    #[inline]
    fn wait(&mut self, wanted: WaitReason) -> &mut u64 {
        let at = self
            .waits
            .iter()
            .position(|&(reason, _)| reason == wanted)
            .unwrap_or_else(|| self.add_reason(wanted));
        &mut self.waits[at].1
    }

    #[inline(never)]
    fn add_reason(&mut self, reason: WaitReason) -> usize {
        self.waits.push((reason, 0));
        self.waits.len() - 1
    }

    /// Counts the start of an interval, and `nanos` of it.
    #[inline(always)]
    pub fn count(&mut self, state: State, nanos: u64) {
        match state {
            State::Running { migrated, .. } => {
                self.running += nanos;
                self.switches += 1;
                self.migrations += u64::from(migrated);
            }
            State::Ready { cause: Cause::Preempted, .. } => self.preempted += nanos,
            State::Ready { .. } => self.wake_latency += nanos,
            State::Waiting(reason) => {
                self.waiting += nanos;
                *self.wait(reason) += nanos;
            }
            State::Unknown => self.unknown += nanos,
        }
    }

    /// Leaves the waits longest first, and only those that took time.
    fn combine(&mut self, other: &Totals, operation: impl Fn(u64, u64) -> u64) {
        for (own, theirs) in [
            (&mut self.running, other.running),
            (&mut self.wake_latency, other.wake_latency),
            (&mut self.preempted, other.preempted),
            (&mut self.waiting, other.waiting),
            (&mut self.unknown, other.unknown),
            (&mut self.switches, other.switches),
            (&mut self.migrations, other.migrations),
        ] {
            *own = operation(*own, theirs);
        }
        for &(reason, nanos) in &other.waits {
            let own = self.wait(reason);
            *own = operation(*own, nanos);
        }
        self.waits.retain(|wait| wait.1 > 0);
        self.waits.sort_unstable_by_key(|&(reason, nanos)| (std::cmp::Reverse(nanos), reason));
    }

    pub fn add(&mut self, other: &Totals) {
        self.combine(other, u64::saturating_add);
    }

    pub fn subtract(&mut self, other: &Totals) {
        self.combine(other, u64::saturating_sub);
    }
}
