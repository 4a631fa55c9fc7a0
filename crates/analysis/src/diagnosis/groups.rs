//! Sums an account's steps by cause and object. Threads count by their pools, so that work which is spread over a pool
//! or over many processes of one program adds up.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use runlane_model::activity::NameId;
use runlane_trace::base::capped::CappedSum;
use runlane_trace::event::{InterruptKind, Span, State, Time};
use runlane_trace::stacks::{StackId, StackRole, Unit};
use rustc_hash::FxHashMap;

use super::account::{Account, Share, scaled};
use super::path::Step;
use crate::LoadedTrace;
use crate::labels::{Cause, ObjectKind};
use crate::policy::POLICY;
use crate::pools::PoolId;

/// What the thread that lost a step's time was doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Doing {
    Running,
    Ready,
    Waiting,
    /// The trace does not show.
    Unknown,
}

impl Doing {
    pub fn of(step: &Step) -> Doing {
        match step.state {
            _ if step.wait.is_some() => Doing::Waiting,
            State::Running { .. } => Doing::Running,
            State::Ready { .. } => Doing::Ready,
            State::Waiting(_) => Doing::Waiting,
            // A sample shows running where the switches do not.
            State::Unknown if step.label.cause == Cause::Compute => Doing::Running,
            State::Unknown => Doing::Unknown,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GroupKey {
    pub cause: Cause,
    pub doing: Doing,
    pub object_kind: Option<ObjectKind>,
    pub object_name: Option<NameId>,
    pub holder_pool: Option<PoolId>,
    /// The pool of the thread that lost the time.
    pub loser_pool: Option<PoolId>,
    /// The place in the program of the wait that gave the label, or 0.
    pub site: u64,
}

impl GroupKey {
    pub fn of(loaded: &LoadedTrace, step: &Step) -> GroupKey {
        let cause = step.label.cause;
        let holder_pool = step.label.holder().and_then(|holder| loaded.pool(holder));
        let key = GroupKey {
            cause,
            doing: Doing::of(step),
            object_kind: step.label.object.map(|object| object.kind),
            object_name: step.label.object.and_then(|object| object.name),
            holder_pool,
            loser_pool: loaded.pool(step.loser()),
            site: step.wait.map_or(0, |wait| loaded.site(wait.stack).id),
        };
        match cause {
            Cause::ProcessStarts => GroupKey { doing: Doing::Running, loser_pool: None, site: 0, ..key },
            _ if cause.is_of_a_crowd() => {
                GroupKey { doing: Doing::Ready, holder_pool: None, loser_pool: None, site: 0, ..key }
            }
            // A convoy's threads wait for one lock at many sites, and each holds it in turn.
            Cause::Lock if holder_pool.is_none() || holder_pool == key.loser_pool => {
                GroupKey { holder_pool: None, site: 0, ..key }
            }
            _ => key,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Group {
    pub key: GroupKey,
    /// In the account's order.
    pub shares: Vec<Share>,
    pub nanos: u64,
}

/// The running of a group, divided by what its samples say.
#[derive(Default)]
pub struct SampledRunning {
    /// Each stack with its part of the group's time, the largest first.
    pub stacks: Vec<(StackId, u64)>,
    /// The time for which there should have been samples, but which has none.
    pub unsampled: u64,
}

/// The groups of an account, the largest first.
pub fn groups(loaded: &LoadedTrace, account: &Account) -> Vec<Group> {
    let mut by_key: FxHashMap<GroupKey, Vec<Share>> = FxHashMap::default();
    for share in &account.shares {
        by_key.entry(GroupKey::of(loaded, &share.step)).or_default().push(*share);
    }
    let mut groups: Vec<Group> = by_key.into_iter().map(|(key, shares)| Group::new(key, shares)).collect();
    groups.sort_by_key(|group| (Reverse(group.nanos), group.shares[0].step.span.from, group.key));
    groups
}

/// The key with the most time, and that time. Of equal ones, the lowest key.
pub fn heaviest<Key: Ord + Copy>(parts: impl Iterator<Item = (Key, u64)>) -> Option<(Key, u64)> {
    let mut sums: BTreeMap<Key, u64> = BTreeMap::new();
    for (key, nanos) in parts {
        let sum = sums.entry(key).or_default();
        *sum = sum.saturating_add(nanos);
    }
    sums.into_iter().min_by_key(|&(_, nanos)| Reverse(nanos))
}

impl Group {
    pub fn new(key: GroupKey, shares: Vec<Share>) -> Group {
        Group { key, nanos: shares.iter().map(|share| share.nanos).capped_sum(), shares }
    }

    /// Whether the group is threads' work in their own code, whoever waited for it.
    pub fn is_work(&self) -> bool {
        self.key.doing == Doing::Running
            && (self.key.cause.is_running() || self.key.cause == Cause::Dependency)
    }

    /// Divides the group's time among the stacks that were sampled in its steps.
    pub fn sampled_running(&self, loaded: &LoadedTrace) -> SampledRunning {
        let Some(code) = loaded.code.filter(|code| code.stacks.has(StackRole::Sample)) else {
            return SampledRunning::default();
        };
        let mut weights: FxHashMap<StackId, u64> = FxHashMap::default();
        for Share { step, nanos, .. } in &self.shares {
            let end = if self.is_work() { end_of_sampling(loaded, step) } else { step.span.to };
            let without_end = Span::new(step.span.from, end.shifted(-1));
            for sample in code.occurrences(loaded.timeline, StackRole::Sample, step.thread, without_end) {
                let weight = weights.entry(sample.stack).or_default();
                *weight = weight.saturating_add(scaled(sample.weight, *nanos, step.span.nanos()));
            }
        }
        let weight: u64 = weights.values().copied().capped_sum();
        let missing = self.nanos.saturating_sub(weight);
        // A short time may lack samples by chance, and weights in other units say nothing of the time between them.
        let is_missing = code.stacks.sampling.unit == Unit::Nanos
            && missing >= POLICY.noticeable
            && POLICY.is_major(missing, self.nanos)
            && !code.has_kernel_frames();
        let unsampled = if is_missing { missing } else { 0 };
        let mut stacks: Vec<(StackId, u64)> = weights
            .into_iter()
            .map(|(stack, own)| (stack, scaled(own, self.nanos - unsampled, weight)))
            .collect();
        stacks.sort_by_key(|&(stack, nanos)| (Reverse(nanos), stack.at()));
        SampledRunning { stacks, unsampled }
    }
}

/// Until when samples show the code of a step of running. A timer takes its samples from within a hard interrupt, so
/// those in the interrupt that follows the step are the step's.
fn end_of_sampling(loaded: &LoadedTrace, step: &Step) -> Time {
    let interrupts = &loaded.activity.interrupts;
    let end = step.span.to;
    let State::Running { cpu: Some(cpu), .. } = step.state else { return end };
    let Some(on_cpu) = interrupts.cpus.get(cpu as usize) else { return end };
    let mut at_end = on_cpu.outer.iter(on_cpu.outer.touching(Span::new(end, end)));
    let following = at_end.find(|&(span, source)| {
        span.from == end && interrupts.sources[usize::from(source)].kind == InterruptKind::Irq
    });
    following.map_or(end, |(span, _)| span.to)
}
