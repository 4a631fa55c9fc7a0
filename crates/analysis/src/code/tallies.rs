//! Weighed stacks, added up by function, by module, or by the functions that they pass through.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::{Code, FunctionId, Weighed, Weight};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tally<Key> {
    pub key: Key,
    /// Of the stacks that end in it.
    pub own: Weight,
    /// Of the stacks that hold it, each counted once.
    pub total: Weight,
}

/// Keys are below `count`. `None` stands for the stack of no frames.
fn tally(
    code: &Code,
    profile: &[Weighed],
    count: usize,
    key_of: impl Fn(FunctionId) -> Option<u32>,
) -> Vec<Tally<Option<u32>>> {
    let mut tallies: Vec<Tally<Option<u32>>> = Vec::new();
    // For each key, and last for none: its place among the tallies, and the last stack that was added to it.
    let mut seen: Vec<Option<(u32, u32)>> = vec![None; count + 1];
    for (number, weighed) in (0..).zip(profile) {
        let mut keys = code.functions_of(weighed.stack).map(&key_of);
        let leaf = keys.next().flatten();
        for (depth, key) in [leaf].into_iter().chain(keys).enumerate() {
            let (place, last) = seen[key.map_or(count, |key| key as usize)].get_or_insert_with(|| {
                tallies.push(Tally { key, own: Weight::default(), total: Weight::default() });
                (tallies.len() as u32 - 1, u32::MAX)
            });
            let tally = &mut tallies[*place as usize];
            if depth == 0 {
                tally.own.add(weighed.weight);
            }
            if std::mem::replace(last, number) != number {
                tally.total.add(weighed.weight);
            }
        }
    }
    tallies.sort_by_key(|tally| Reverse((tally.own.total, tally.total.total)));
    tallies
}

/// Heaviest first, by their own weight.
pub fn by_function(code: &Code, profile: &[Weighed]) -> Vec<Tally<Option<FunctionId>>> {
    let tallies = tally(code, profile, code.functions.list.len(), |function| Some(function.0));
    tallies
        .into_iter()
        .map(|Tally { key, own, total }| Tally { key: key.map(FunctionId), own, total })
        .collect()
}

/// Keys are places in [`Functions::modules`](super::Functions::modules), or `None` for code in no module.
pub fn by_module(code: &Code, profile: &[Weighed]) -> Vec<Tally<Option<u32>>> {
    tally(code, profile, code.functions.modules.len(), |function| code.functions[function].module)
}

/// Stacks that differ only in their places within functions become one: the heaviest of them.
pub fn by_path(code: &Code, profile: &[Weighed]) -> Vec<Weighed> {
    let (mut places, mut merged): (FxHashMap<Vec<FunctionId>, usize>, Vec<Weighed>) = Default::default();
    let mut path = Vec::new();
    for weighed in profile {
        path.clear();
        path.extend(code.functions_of(weighed.stack));
        match places.get(&path) {
            Some(&place) => merged[place].add(weighed),
            None => {
                places.insert(path.clone(), merged.len());
                merged.push(*weighed);
            }
        }
    }
    merged.sort_by_key(|weighed| Reverse(weighed.weight.total));
    merged
}
