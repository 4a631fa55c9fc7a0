//! A subject's breakdown: its time by cause, object and function. The rows add up to the subject's time.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use runlane_model::activity::NameId;
use runlane_trace::base::capped::CappedSum;
use runlane_trace::stacks::StackId;
use serde::{Deserialize, Serialize};

use super::groups::{Group, GroupKey, heaviest};
use super::hot_code::telling_function;
use crate::LoadedTrace;
use crate::code::FunctionId;
use crate::labels::{Cause, Object, ObjectKind};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BreakdownRow {
    pub cause: Cause,
    /// If the row sums over a pool of holders, this has the one that had most.
    pub object: Option<Object>,
    pub function: Option<FunctionId>,
    pub nanos: u64,
}

/// The time of each cause.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ByCause(BTreeMap<Cause, u64>);

impl ByCause {
    pub fn add(&mut self, cause: Cause, nanos: u64) {
        let sum = self.0.entry(cause).or_default();
        *sum = sum.saturating_add(nanos);
    }

    pub fn of(&self, cause: Cause) -> u64 {
        self.0.get(&cause).copied().unwrap_or(0)
    }

    pub fn total(&self) -> u64 {
        self.0.values().copied().capped_sum()
    }

    pub fn largest_first(&self) -> Vec<(Cause, u64)> {
        let mut parts: Vec<(Cause, u64)> = self.0.iter().map(|(&cause, &nanos)| (cause, nanos)).collect();
        parts.retain(|&(_, nanos)| nanos > 0);
        parts.sort_by_key(|&(_, nanos)| Reverse(nanos));
        parts
    }
}

impl Group {
    /// The object that most of the group's time was spent on.
    pub fn object(&self, loaded: &LoadedTrace) -> Option<Object> {
        let objects = self.shares.iter().filter_map(|share| Some((share.step.label.object?, share.nanos)));
        // A lock's waits that timed out name no holder, and the others do. But a CPU with no holder was had by some
        // thread that was not recorded, which one that had it briefly does not stand for.
        let with_a_holder = objects.clone().filter(|(object, _)| object.holder.is_some());
        let held_nanos: u64 = with_a_holder.clone().map(|(_, nanos)| nanos).capped_sum();
        let is_mostly_unrecorded = self.key.cause == Cause::Overload && held_nanos < self.nanos / 2;
        let held = heaviest(with_a_holder).filter(|_| !is_mostly_unrecorded);
        let (mut object, _) = held.or_else(|| heaviest(objects.clone()))?;
        let files = objects.clone().filter(|(other, _)| other.kind == ObjectKind::File);
        if let (ObjectKind::Device, Some((file, _))) = (object.kind, heaviest(files)) {
            object = Object { kind: file.kind, name: file.name, call: file.call, ..object };
        }
        // The search for a holder outside the trace is made only for some of the waits.
        let with_call = objects
            .filter_map(|(other, nanos)| Some((other.call.filter(|_| other.name == object.name)?, nanos)));
        let with_holder = heaviest(with_call.filter(|&(call, _)| loaded.call(call).holder_pid.is_some()));
        if let (None, Some((call, _))) = (object.holder, with_holder) {
            object.call = Some(call);
        }
        let of_all = || self.shares.iter().filter_map(|share| Some((share.step.label.object?, share.nanos)));
        let mechanisms = of_all().filter_map(|(other, nanos)| Some((other.mechanism?, nanos)));
        object.mechanism = heaviest(mechanisms).map(|(mechanism, _)| mechanism);
        let devices = of_all().filter_map(|(other, nanos)| Some((other.device?, nanos)));
        object.device = object.device.or(heaviest(devices).map(|(device, _)| device));
        Some(object)
    }

    /// The names of all the objects, other than disks, that the time was spent on, with most time first.
    pub fn object_names(&self) -> Vec<NameId> {
        let mut sums: BTreeMap<NameId, u64> = BTreeMap::new();
        for share in &self.shares {
            if let Some(name) = share
                .step
                .label
                .object
                .and_then(|object| object.name.filter(|&name| Some(name) != object.device))
            {
                let sum = sums.entry(name).or_default();
                *sum = sum.saturating_add(share.nanos);
            }
        }
        let mut names: Vec<NameId> = sums.keys().copied().collect();
        names.sort_by_key(|name| Reverse(sums[name]));
        names
    }
}

/// The rows for `groups`, the largest first.
pub fn rows<'a>(loaded: &LoadedTrace, groups: impl Iterator<Item = &'a Group>) -> Vec<BreakdownRow> {
    let mut rows: BTreeMap<(GroupKey, Option<FunctionId>), BreakdownRow> = BTreeMap::new();
    let function = |stack: StackId| telling_function(loaded.code?, stack);
    for group in groups {
        let mut add = |cause: Cause, object: Option<Object>, function: Option<FunctionId>, nanos: u64| {
            let key = GroupKey {
                cause,
                loser_pool: None,
                site: 0,
                object_kind: object.map(|object| object.kind),
                ..group.key
            };
            let empty = BreakdownRow { cause: key.cause, object, function, nanos: 0 };
            let row = rows.entry((key, function)).or_insert(empty);
            row.nanos = row.nanos.saturating_add(nanos);
        };
        let cause = group.key.cause;
        let object = group.object(loaded);
        if group.is_work() {
            let running = group.divided_running(loaded);
            let mut rest = group.nanos - running.other_nanos();
            if let Some(kernel) = &running.kernel {
                let caller = kernel.stacks.first().and_then(|&(stack, _)| function(stack));
                add(
                    kernel.cause.unwrap_or(cause),
                    Some(Object::of(ObjectKind::Kernel)),
                    caller,
                    kernel.nanos,
                );
            }
            for (cause, stacks) in &running.overheads {
                for &(stack, nanos) in stacks {
                    add(*cause, Object::of_overhead(*cause), function(stack), nanos);
                }
            }
            for &(stack, nanos) in &running.stacks {
                add(cause, object, function(stack), nanos);
                rest = rest.saturating_sub(nanos);
            }
            // What rounding leaves goes to the largest stack. Without samples, that is all of the time.
            add(cause, object, running.stacks.first().and_then(|&(stack, _)| function(stack)), rest);
        } else {
            let mut by_stack: BTreeMap<usize, (StackId, u64)> = BTreeMap::new();
            for share in &group.shares {
                let stack = share.step.wait.map_or(StackId::EMPTY, |wait| wait.stack);
                let (_, nanos) = by_stack.entry(stack.at()).or_insert((stack, 0));
                *nanos = nanos.saturating_add(share.nanos);
            }
            for (stack, nanos) in by_stack.into_values() {
                add(cause, object, function(stack), nanos);
            }
        }
    }
    let mut rows: Vec<BreakdownRow> = rows.into_values().filter(|row| row.nanos > 0).collect();
    rows.sort_by_key(|row| Reverse(row.nanos));
    rows
}
