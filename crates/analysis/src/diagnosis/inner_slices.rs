//! Says in which of the program's slices some time went. Slices whose names differ only in their numbers count as one.

use std::cmp::Reverse;

use runlane_model::activity::{NameId, StoredSlice};
use runlane_trace::base::capped::CappedSum;
use runlane_trace::event::{Span, ThreadIndex};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::account::{Share, scaled};
use crate::LoadedTrace;
use crate::policy::POLICY;
use crate::pools::without_numbers;

/// A step in which more slices than this begin or end is looked at in this many even parts.
const MAX_PARTS: usize = 64;

/// The slice that a finding's time went in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct InnerSlice {
    /// The innermost slice that has half of the time, or else the slice that has most.
    pub name: NameId,
    pub percent: u64,
    /// The outermost slice that has half of the time, if that is another.
    pub within: Option<NameId>,
}

/// Visits the thread's stacks of slices during the share's step, each with its part of the share.
fn for_each_stack(
    loaded: &LoadedTrace,
    thread: ThreadIndex,
    share: &Share,
    mut visit: impl FnMut(&[StoredSlice], u64),
) {
    let activity = loaded.activity;
    let span = share.step.span;
    let rows = activity.tracks_of(thread).flat_map(|track| &activity.tracks[track as usize].rows);
    let slices = rows.flat_map(|row| row.spans.iter(row.spans.touching(span)));
    let mut edges: Vec<_> =
        slices.flat_map(|(own, _)| [span.clamp(own.from), span.clamp(own.to)]).take(MAX_PARTS + 1).collect();
    if edges.len() > MAX_PARTS {
        edges = (1..MAX_PARTS as u64)
            .map(|part| span.from + scaled(span.nanos(), part, MAX_PARTS as u64))
            .collect();
    }
    edges.extend([span.from, span.to]);
    edges.sort_unstable();
    edges.dedup();
    for part in edges.windows(2).map(|pair| Span::new(pair[0], pair[1])) {
        let mut stack = activity.stack_at(thread, part.middle());
        stack.retain(|slice| slice.label.is_ended && slice.label.kind.is_named_by_program());
        visit(&stack, scaled(share.nanos, part.nanos(), span.nanos()));
    }
}

/// Gives each family of slices the name of its first.
#[derive(Default)]
struct Families {
    first_names: FxHashMap<String, NameId>,
    of_name: FxHashMap<NameId, NameId>,
}

impl Families {
    fn of(&mut self, slice: &StoredSlice) -> NameId {
        let name = slice.label.name;
        let first = || *self.first_names.entry(without_numbers(slice.name)).or_insert(name);
        *self.of_name.entry(name).or_insert_with(first)
    }
}

impl InnerSlice {
    /// `None` if no slice of the threads that lost the time has a major part of it.
    pub fn of(loaded: &LoadedTrace, shares: &[&Share]) -> Option<InnerSlice> {
        let mut families = Families::default();
        // For each family: its time, and that time weighed by its depth.
        let mut sums: FxHashMap<NameId, (u64, f64)> = FxHashMap::default();
        for share in shares {
            for_each_stack(loaded, share.step.loser(), share, |stack, nanos| {
                let names: Vec<NameId> = stack.iter().map(|slice| families.of(slice)).collect();
                // A slice that lies within another of its family counts once.
                for (depth, name) in
                    names.iter().enumerate().filter(|&(depth, name)| !names[..depth].contains(name))
                {
                    let (sum, weighed_depth) = sums.entry(*name).or_default();
                    *sum = sum.saturating_add(nanos);
                    *weighed_depth += depth as f64 * nanos as f64;
                }
            });
        }
        let whole: u64 = shares.iter().map(|share| share.nanos).capped_sum();
        let mut outermost_first: Vec<(f64, NameId, u64)> = sums
            .into_iter()
            .map(|(name, (nanos, weighed))| (weighed / nanos.max(1) as f64, name, nanos))
            .collect();
        outermost_first.sort_by(|one, other| one.0.total_cmp(&other.0).then(one.1.cmp(&other.1)));
        let mut with_half = outermost_first.iter().filter(|&&(.., nanos)| nanos >= whole.div_ceil(2));
        let largest = || outermost_first.iter().max_by_key(|&&(.., nanos)| nanos);
        let &(_, name, nanos) = with_half.next_back().or_else(largest)?;
        let within = with_half.next().map(|&(_, outer, _)| outer);
        POLICY.is_major(nanos, whole).then(|| InnerSlice { name, percent: scaled(100, nanos, whole), within })
    }
}

/// The shares' time by the innermost slice of the thread that their path was on, the largest first. `None` stands for
/// the time in no slice.
pub fn by_innermost<'a>(
    loaded: &LoadedTrace,
    shares: impl Iterator<Item = &'a Share>,
) -> Vec<(Option<NameId>, u64)> {
    let mut families = Families::default();
    let mut sums: FxHashMap<Option<NameId>, u64> = FxHashMap::default();
    for share in shares {
        for_each_stack(loaded, share.step.thread, share, |stack, nanos| {
            let sum = sums.entry(stack.last().map(|innermost| families.of(innermost))).or_default();
            *sum = sum.saturating_add(nanos);
        });
    }
    let mut parts: Vec<(Option<NameId>, u64)> = sums.into_iter().collect();
    parts.sort_by_key(|&(name, nanos)| (Reverse(nanos), name));
    parts
}
