//! A thread's time in each state and its counts of switches, summed over part of its life.

use runlane_trace::event::{ReadyCause, State, WaitReason};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

/// Times are in nanoseconds.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Totals {
    pub running: u64,
    /// Time ready after a wake-up.
    pub wake_latency: u64,
    /// Time ready after losing the CPU.
    pub preempted: u64,
    pub waiting: u64,
    pub unknown: u64,
    /// `waiting`, split by reason. Most Linux threads have one or two reasons, which need no allocation.
    pub waits: SmallVec<[(WaitReason, u64); 2]>,
    /// The number of runs on a CPU.
    pub switches: u64,
    /// The number of runs on another CPU than the run before.
    pub migrations: u64,
}

impl Totals {
    pub fn ready(&self) -> u64 {
        self.wake_latency + self.preempted
    }

    /// The time in all states together.
    pub fn life(&self) -> u64 {
        self.running + self.ready() + self.waiting + self.unknown
    }

    pub fn waiting_for(&self, wanted: WaitReason) -> u64 {
        self.waits.iter().find(|&&(reason, _)| reason == wanted).map_or(0, |&(_, nanos)| nanos)
    }

    /// The sum for one wait reason, which is added to the list if it is new.
    #[inline]
    fn wait_nanos_mut(&mut self, wanted: WaitReason) -> &mut u64 {
        let known = self.waits.iter().position(|&(reason, _)| reason == wanted);
        let index = known.unwrap_or_else(|| self.add_reason(wanted));
        let (_, nanos) = &mut self.waits[index];
        nanos
    }

    #[inline(never)]
    fn add_reason(&mut self, reason: WaitReason) -> usize {
        self.waits.push((reason, 0));
        self.waits.len() - 1
    }

    /// Adds `nanos` of an interval in `state`. A run also counts as a switch, and perhaps as a migration.
    #[inline(always)]
    pub fn count(&mut self, state: State, nanos: u64) {
        match state {
            State::Running { migrated, .. } => {
                self.running += nanos;
                self.switches += 1;
                self.migrations += u64::from(migrated);
            }
            State::Ready { cause: ReadyCause::Preempted, .. } => self.preempted += nanos,
            State::Ready { .. } => self.wake_latency += nanos,
            State::Waiting(reason) => {
                self.waiting += nanos;
                *self.wait_nanos_mut(reason) += nanos;
            }
            State::Unknown => self.unknown += nanos,
        }
    }

    /// Applies `operation` to each figure and its counterpart in `other`. Then sorts the waits longest first, and drops
    /// those that took no time.
    fn combine(&mut self, other: &Totals, operation: impl Fn(u64, u64) -> u64) {
        for (sum, operand) in [
            (&mut self.running, other.running),
            (&mut self.wake_latency, other.wake_latency),
            (&mut self.preempted, other.preempted),
            (&mut self.waiting, other.waiting),
            (&mut self.unknown, other.unknown),
            (&mut self.switches, other.switches),
            (&mut self.migrations, other.migrations),
        ] {
            *sum = operation(*sum, operand);
        }
        for &(reason, nanos) in &other.waits {
            let sum = self.wait_nanos_mut(reason);
            *sum = operation(*sum, nanos);
        }
        self.waits.retain(|(_, nanos)| *nanos > 0);
        self.waits.sort_unstable_by_key(|&(reason, nanos)| (std::cmp::Reverse(nanos), reason));
    }

    pub fn add(&mut self, other: &Totals) {
        self.combine(other, u64::saturating_add);
    }

    pub fn subtract(&mut self, other: &Totals) {
        self.combine(other, u64::saturating_sub);
    }
}
