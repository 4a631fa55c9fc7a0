//! Sums an account's steps by cause and object. Threads count by their pools, so that work which is spread over a pool
//! or over many processes of one program adds up.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::hash::BuildHasher;

use runlane_model::activity::NameId;
use runlane_trace::base::capped::CappedSum;
use runlane_trace::event::{State, WaitTarget};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::account::{Account, Share};
use super::path::Step;
use crate::LoadedTrace;
use crate::code::Mechanism;
use crate::labels::{Cause, ObjectKind};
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
            _ if step.wait.is_some() || matches!(step.label.cause, Cause::Lock | Cause::Gpu) => {
                Doing::Waiting
            }
            State::Running { .. } => Doing::Running,
            State::Ready { .. } => Doing::Ready,
            State::Waiting(_) => Doing::Waiting,
            // A sample or a slice shows running where the switches do not.
            State::Unknown
                if matches!(step.label.cause, Cause::Compute | Cause::Gc | Cause::ClassLoading) =>
            {
                Doing::Running
            }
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
    /// The system call, where the object has no name in the key.
    pub call_name: Option<NameId>,
    pub mechanism: Option<Mechanism>,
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
        let call = step.label.object.and_then(|object| object.call).map(|id| loaded.call(id));
        let mut key = GroupKey {
            cause,
            doing: Doing::of(step),
            object_kind: step.label.object.map(|object| object.kind),
            object_name: step.label.object.and_then(|object| object.name),
            call_name: None,
            mechanism: step.label.mechanism(),
            holder_pool,
            loser_pool: loaded.pool(step.loser()),
            site: step.wait.map_or(0, |wait| loaded.site(wait.stack).id),
        };
        match call.map(|call| (call.target, call.name)) {
            // Many files that are read or synced from many places are one trouble.
            Some((WaitTarget::File, call_name)) => {
                key = GroupKey { object_name: None, call_name, site: 0, ..key }
            }
            // There is one of each of these, wherever a thread meets it.
            Some((WaitTarget::InterpreterLock | WaitTarget::Collector, _)) => {
                key = GroupKey { object_name: None, holder_pool: None, site: 0, ..key }
            }
            Some((
                WaitTarget::Server | WaitTarget::Listener | WaitTarget::FileLock | WaitTarget::RuntimeLock,
                _,
            ))
            | None => {}
            // Any other object is known only by an address or a number, which may be another each time.
            Some(_) => key.object_name = None,
        }
        // A slice of contention has another name for each owner, and is told apart only by the method that waits.
        if cause == Cause::Lock
            && let Some(monitor) = loaded.monitor_contention(key.object_name)
        {
            let site = FxBuildHasher.hash_one(monitor.waiters_method);
            return GroupKey { object_name: None, holder_pool: None, site, ..key };
        }
        match cause {
            Cause::ProcessStarts => GroupKey { doing: Doing::Running, loser_pool: None, site: 0, ..key },
            // Waits for a disk are grouped by device. Otherwise one fsync would be split into its wait for data and its
            // wait for the journal, and into the waits whose file the recorder saw and the rest.
            Cause::Disk if key.mechanism.is_some() => GroupKey {
                object_kind: Some(ObjectKind::Device),
                object_name: step.label.object.and_then(|object| object.device),
                call_name: None,
                mechanism: key.mechanism.filter(|&mechanism| mechanism == Mechanism::Read),
                site: 0,
                ..key
            },
            Cause::Gc => GroupKey { site: 0, ..key },
            // A shortage of memory meets a thread wherever it is, and makes it run and wait in turn.
            Cause::Memory => {
                GroupKey { doing: Doing::Waiting, object_name: None, call_name: None, site: 0, ..key }
            }
            // A thread that waits to connect tries again from several places.
            Cause::Network if key.mechanism.is_some() => GroupKey { site: 0, ..key },
            Cause::Lock if key.object_kind == Some(ObjectKind::Goroutines) => key,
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
}
