//! Sums a profile by function, by module, or by the sequence of functions that its stacks pass through.
//!
//! A *profile* is a list of stacks with their weights, such as sampled time. A `Code` is a trace's stacks, with the
//! function names that have been found for them.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::{Code, FunctionId, StackWeight, Weighed, Weight};

/// The weight of one function or module.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CodeWeight<Key> {
    pub key: Key,
    /// Self weight: that of the stacks whose innermost function has this key.
    pub own: Weight,
    /// The weight of the stacks that hold this key anywhere, each counted once even if it recurses.
    pub total: Weight,
}

/// Sums `profile` by the key that `key_of` gives each function, which must be below `count`. The key `None` also gets
/// the empty stack. The result has the greatest self weight first.
fn tally(
    code: &Code,
    profile: &[StackWeight],
    count: usize,
    key_of: impl Fn(FunctionId) -> Option<u32>,
) -> Vec<CodeWeight<Option<u32>>> {
    let mut tallies: Vec<CodeWeight<Option<u32>>> = Vec::new();
    // For each key, and last for `None`: the index of its tally, and the number of the last stack added to it.
    let mut seen: Vec<Option<(u32, u32)>> = vec![None; count + 1];
    for (stack_number, weighed) in (0..).zip(profile) {
        let mut keys = code.functions_of(weighed.stack).map(&key_of);
        let leaf = keys.next().flatten();
        for (depth, key) in [leaf].into_iter().chain(keys).enumerate() {
            let (index, last_stack) = seen[key.map_or(count, |key| key as usize)].get_or_insert_with(|| {
                tallies.push(CodeWeight { key, own: Weight::default(), total: Weight::default() });
                // `u32::MAX` means that no stack has been added yet.
                (tallies.len() as u32 - 1, u32::MAX)
            });
            let tally = &mut tallies[*index as usize];
            if depth == 0 {
                tally.own.add(weighed.weight);
            }
            if *last_stack != stack_number {
                *last_stack = stack_number;
                tally.total.add(weighed.weight);
            }
        }
    }
    tallies.sort_by_key(|tally| Reverse((tally.own.total, tally.total.total)));
    tallies
}

/// A tally for each function, with the greatest self weight first. The key `None` is for time with no stack.
pub fn by_function(code: &Code, profile: &[StackWeight]) -> Vec<CodeWeight<Option<FunctionId>>> {
    let tallies = tally(code, profile, code.functions.list.len(), |function| Some(function.0));
    tallies
        .into_iter()
        .map(|CodeWeight { key, own, total }| CodeWeight { key: key.map(FunctionId), own, total })
        .collect()
}

/// A tally for each module, with the greatest self weight first. Keys are indices into
/// [`Functions::modules`](super::Functions::modules), or `None` for code in no module.
pub fn by_module(code: &Code, profile: &[StackWeight]) -> Vec<CodeWeight<Option<u32>>> {
    tally(code, profile, code.functions.modules.len(), |function| code.functions[function].module)
}

/// Joins the stacks that pass through the same functions, and differ only in their offsets within those. The first of
/// each set stands for it, which in a sorted profile is the heaviest.
pub fn by_path(code: &Code, profile: &[Weighed]) -> Vec<Weighed> {
    let mut indices: FxHashMap<Vec<FunctionId>, usize> = FxHashMap::default();
    let mut merged: Vec<Weighed> = Vec::new();
    let mut path = Vec::new();
    for weighed in profile {
        path.clear();
        path.extend(code.functions_of(weighed.stack));
        match indices.get(&path) {
            Some(&index) => merged[index].add(weighed),
            None => {
                indices.insert(path.clone(), merged.len());
                merged.push(*weighed);
            }
        }
    }
    merged.sort_by_key(|weighed| Reverse(weighed.weight.total));
    merged
}
