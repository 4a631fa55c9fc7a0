//! Says in which of the user's own functions some time went, given the stacks that it went to.

use std::cmp::Reverse;

use runlane_trace::stacks::StackId;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::groups::heaviest;
use super::running::total;
use crate::code::{Code, Depth, FunctionId, Layer, Meaning};

/// The innermost function is often a helper that says little alone, so its callers are named too.
const NAMED_FUNCTIONS: usize = 3;
const NAMED_MODULES: usize = 3;
const MIN_MODULE_PERCENT: u64 = 10;
/// Running is split into at most this many parts that each have a function, and a rest.
const MAX_HOT_SPOTS: usize = 3;

/// The code that some time went to.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HotSpot {
    /// The heaviest of its stacks.
    pub stack: StackId,
    /// The user's own functions, innermost first. Empty if no such function has much of the time.
    pub functions: Vec<FunctionId>,
    /// The library's or the kernel's function that most of the time was in, as the user's code called it.
    pub callee: Option<FunctionId>,
    /// The modules with most of the time, and the percentage of each.
    pub modules: Vec<(u32, u64)>,
    pub nanos: u64,
}

pub(super) fn own_functions(code: &Code, stack: StackId) -> impl Iterator<Item = FunctionId> {
    let own =
        code.layers_of(stack).filter(|&(id, layer)| layer == Layer::Program && code.functions[id].is_named);
    own.map(|(id, _)| id)
}

/// The nearest function that is the user's own, or else the nearest with a name.
pub fn telling_function(code: &Code, stack: StackId) -> Option<FunctionId> {
    own_functions(code, stack).next().or_else(|| callee(code, stack))
}

/// The outermost named library function within the user's code. Without such code, the innermost one that a runtime
/// described, or else the innermost named function of the module that the thread is in, or of the kernel.
fn callee(code: &Code, stack: StackId) -> Option<FunctionId> {
    let layer = |id: FunctionId| code.functions[id].layer;
    if own_functions(code, stack).next().is_none() {
        if let Some(function) = code.functions_of(stack).find(|&id| code.functions[id].is_from_runtime) {
            return Some(function);
        }
        let folded = || code.functions_of(code.folded(stack, Depth::Folded));
        let is_named = |&id: &FunctionId| code.functions[id].is_named;
        let mut outside_kernel = folded().skip_while(|&id| layer(id).is_kernel()).peekable();
        let Some(module) = outside_kernel.peek().map(|&id| code.functions[id].module) else {
            return folded().find(is_named);
        };
        return outside_kernel.take_while(|&id| code.functions[id].module == module).find(is_named);
    }
    let within_users_code = code.layers_of(stack).take_while(|&(_, layer)| layer != Layer::Program);
    let named = within_users_code.filter(|&(id, layer)| {
        layer == Layer::Runtime
            && code.functions[id].is_named
            && code.functions[id].meaning != Some(Meaning::Dispatches)
            // A frame in brackets is a note of the recorder's, and no function.
            && !code.functions[id].name.starts_with('(')
    });
    named.last().map(|(id, _)| id)
}

/// The innermost of the user's functions that, with all that it calls, has at least `min_nanos` of `stacks`.
fn innermost_with(code: &Code, stacks: &[(StackId, u64)], min_nanos: u64) -> Option<FunctionId> {
    innermost_among(stacks, min_nanos, |stack| own_functions(code, stack))
}

/// The same among the functions that a runtime described, for a program that is all library, as `javac` is.
fn innermost_of_runtime(code: &Code, stacks: &[(StackId, u64)], min_nanos: u64) -> Option<FunctionId> {
    let is_telling =
        |&id: &FunctionId| code.functions[id].is_from_runtime && code.functions[id].meaning.is_none();
    innermost_among(stacks, min_nanos, |stack| code.functions_of(stack).filter(is_telling))
}

fn innermost_among<Candidates: Iterator<Item = FunctionId>>(
    stacks: &[(StackId, u64)],
    min_nanos: u64,
    candidates: impl Fn(StackId) -> Candidates,
) -> Option<FunctionId> {
    // For each function: its time, that time weighed by its distance from the leaf, and the last stack counted for it.
    let mut sums: FxHashMap<FunctionId, (u64, f64, StackId)> = FxHashMap::default();
    for &(stack, nanos) in stacks {
        for (distance, function) in candidates(stack).enumerate() {
            let (sum, weighed_distance, counted) = sums.entry(function).or_insert((0, 0.0, StackId::EMPTY));
            // A recursive function counts once in a stack.
            if *counted != stack {
                *sum = sum.saturating_add(nanos);
                *weighed_distance += distance as f64 * nanos as f64;
                *counted = stack;
            }
        }
    }
    let heavy = sums.into_iter().filter(|(_, (nanos, ..))| *nanos >= min_nanos.max(1));
    let with_mean_distance = heavy.map(|(function, (nanos, weighed, _))| (weighed / nanos as f64, function));
    with_mean_distance
        .min_by(|one, other| one.0.total_cmp(&other.0).then(one.1.cmp(&other.1)))
        .map(|(_, function)| function)
}

impl HotSpot {
    /// Describes all of `stacks` by the innermost function that has half of their time. The heaviest stack must come
    /// first. `None` if there are no stacks.
    pub fn of(code: &Code, stacks: &[(StackId, u64)]) -> Option<HotSpot> {
        HotSpot::under(code, stacks, innermost_with(code, stacks, total(stacks).div_ceil(2)))
    }

    /// Like [`Self::of`], for stacks that import. Its modules are those that were imported.
    pub fn of_imports(code: &Code, stacks: &[(StackId, u64)]) -> Option<HotSpot> {
        let modules = module_shares(stacks, |stack| code.imported_module(stack));
        Some(HotSpot { callee: None, modules, ..HotSpot::of(code, stacks)? })
    }

    /// Splits `stacks` into parts that could each be made faster on its own. The heaviest stack must come first.
    pub fn split(code: &Code, stacks: &[(StackId, u64)]) -> Vec<HotSpot> {
        let mut spots = Vec::new();
        let mut rest = stacks.to_vec();
        while spots.len() < MAX_HOT_SPOTS
            && let Some(function) = innermost_with(code, &rest, total(&rest).div_ceil(3))
        {
            let (within, others): (Vec<_>, Vec<_>) =
                rest.iter().partition(|&&(stack, _)| code.functions_of(stack).any(|own| own == function));
            spots.extend(HotSpot::under(code, &within, Some(function)));
            rest = others;
        }
        spots.extend(HotSpot::under(code, &rest, None));
        spots
    }

    fn under(code: &Code, stacks: &[(StackId, u64)], function: Option<FunctionId>) -> Option<HotSpot> {
        let nanos = total(stacks);
        let has_function =
            |stack: StackId| function.is_none_or(|wanted| code.functions_of(stack).any(|own| own == wanted));
        let &(stack, _) = stacks.iter().find(|&&(stack, _)| has_function(stack))?;
        let mut functions: Vec<FunctionId> = Vec::new();
        for caller in own_functions(code, stack).skip_while(|&own| Some(own) != function) {
            if functions.len() < NAMED_FUNCTIONS && !functions.contains(&caller) {
                functions.push(caller);
            }
        }
        let is_called_there = |stack: StackId| own_functions(code, stack).next() == function;
        let calls = stacks.iter().filter(|&&(stack, _)| is_called_there(stack));
        let callee = heaviest(calls.filter_map(|&(stack, nanos)| Some((callee(code, stack)?, nanos))));
        let callee =
            callee.filter(|&(_, in_callee)| in_callee >= nanos.div_ceil(2)).map(|(callee, _)| callee);
        let is_all_library = function.is_none() && code.functions.has_runtime_frames;
        let library_stacks: Vec<(StackId, u64)> = stacks
            .iter()
            .copied()
            .filter(|&(stack, _)| is_all_library && own_functions(code, stack).next().is_none())
            .collect();
        let callee = callee.or_else(|| innermost_of_runtime(code, &library_stacks, nanos.div_ceil(2)));
        let modules = module_shares(stacks, |stack| code.functions[code.functions_of(stack).next()?].module);
        Some(HotSpot { stack, functions, callee, modules, nanos })
    }
}

fn module_shares(stacks: &[(StackId, u64)], module_of: impl Fn(StackId) -> Option<u32>) -> Vec<(u32, u64)> {
    let mut by_module: FxHashMap<u32, u128> = FxHashMap::default();
    for &(stack, nanos) in stacks {
        if let Some(module) = module_of(stack) {
            *by_module.entry(module).or_default() += u128::from(nanos);
        }
    }
    let whole = u128::from(total(stacks).max(1));
    let mut shares: Vec<(u32, u64)> =
        by_module.into_iter().map(|(module, nanos)| (module, (100 * nanos / whole) as u64)).collect();
    shares.retain(|&(_, percent)| percent >= MIN_MODULE_PERCENT);
    shares.sort_by_key(|&(module, percent)| (Reverse(percent), module));
    shares.truncate(NAMED_MODULES);
    shares
}
