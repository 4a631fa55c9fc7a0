//! Both sides' stacks in one tree, for a differential flame graph.
//!
//! Two traces, or two ranges of one, are being compared, and each is a *side*. A side's `code` is its stacks with their
//! function names.

use super::function_names::FunctionNames;
use super::{Common, Side};
use crate::code::{Depth, Flame, FunctionId, ProfileQuery, Weighing, Who};

/// A differential flame graph.
pub struct Difference {
    pub of: Weighing,
    /// A node weighs both sides together, so what vanished shows too. A node's function id is an index into `names`.
    pub flame: Flame,
    pub names: Vec<String>,
    /// For each node, each side's nanoseconds in each second.
    pub rates: Vec<[u64; 2]>,
}

impl Difference {
    /// The graphs of time on the CPU and off it, each only if both sides have such stacks.
    pub fn all(sides: &[Side; 2]) -> Vec<Difference> {
        let common = Common::of(sides);
        let names = FunctionNames::of(sides);
        let weighings = [Weighing::Cpu, Weighing::OffCpu].into_iter().filter(|&of| common.has_stacks(of));
        weighings.map(|of| Difference::new(sides, &names, of)).collect()
    }

    fn new(sides: &[Side; 2], names: &FunctionNames, of: Weighing) -> Difference {
        // Each stack's side, its functions from the outermost in, and its nanoseconds in each second.
        let mut paths: Vec<(usize, Vec<FunctionId>, u64)> = Vec::new();
        for (side, Side { loaded, span, threads }) in sides.iter().enumerate() {
            let Some(code) = loaded.code else { continue };
            let query =
                ProfileQuery { of, who: Who::Threads(threads.clone()), span: *span, depth: Depth::Folded };
            for weighed in code.weigh(loaded.timeline, &query, &loaded.monitor) {
                // Threads with nothing to do would fill the graph.
                if of == Weighing::OffCpu && code.is_idle(weighed.stack) {
                    continue;
                }
                let shared_id = |function: FunctionId| FunctionId(names.of_side(side).index_of(function));
                let mut path: Vec<FunctionId> = code.functions_of(weighed.stack).map(shared_id).collect();
                // All frames of a module without symbols have the same name, so a run of them becomes one.
                path.dedup();
                path.reverse();
                let rate = u128::from(weighed.weight.total) * 1_000_000_000 / u128::from(span.nanos().max(1));
                paths.push((side, path, rate as u64));
            }
        }
        let (flame, ends) = Flame::of_paths(paths.iter().map(|(_, path, rate)| (&path[..], *rate)));
        let mut rates = vec![[0_u64; 2]; flame.node_count()];
        for (&(side, _, rate), end) in paths.iter().zip(ends) {
            // Every path counts towards the root too.
            let root = 0;
            for node in flame.ancestry(end).chain([root]) {
                rates[node as usize][side] = rates[node as usize][side].saturating_add(rate);
            }
        }
        Difference { of, flame, names: names.list.clone(), rates }
    }
}
