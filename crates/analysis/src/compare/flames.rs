//! Both sides' stacks in one tree, for a differential flame graph.

use super::glossary::Glossary;
use super::{Common, Side};
use crate::code::{Depth, Flame, FunctionId, Query, Weighing, Who};

pub struct Difference {
    pub of: Weighing,
    /// A node weighs both sides together, so what vanished shows too. Its function is a place among the names.
    pub flame: Flame,
    pub names: Vec<String>,
    /// For each node, each side's nanoseconds in a second.
    pub rates: Vec<[u64; 2]>,
}

impl Difference {
    /// Of the CPU and of the time off it, where both sides have such stacks.
    pub fn all(sides: &[Side; 2]) -> Vec<Difference> {
        let common = Common::of(sides);
        let glossary = Glossary::of(sides);
        let weighings = [Weighing::Cpu, Weighing::OffCpu].into_iter().filter(|&of| common.has_stacks(of));
        weighings.map(|of| Difference::new(sides, &glossary, of)).collect()
    }

    fn new(sides: &[Side; 2], glossary: &Glossary, of: Weighing) -> Difference {
        let mut paths: Vec<(usize, Vec<FunctionId>, u64)> = Vec::new();
        for (number, Side { loaded, span, threads }) in sides.iter().enumerate() {
            let Some(code) = loaded.code else { continue };
            let query = Query { of, who: Who::Threads(threads.clone()), span: *span, depth: Depth::Folded };
            for weighed in code.weigh(loaded.timeline, &query, &loaded.monitor) {
                // Threads with nothing to do would fill the graph.
                if of == Weighing::OffCpu && code.is_idle(weighed.stack) {
                    continue;
                }
                let term = |function: FunctionId| FunctionId(glossary.of_side(number).place(function));
                let mut path: Vec<FunctionId> = code.functions_of(weighed.stack).map(term).collect();
                // The frames of a module without names are one.
                path.dedup();
                path.reverse();
                let rate = u128::from(weighed.weight.total) * 1_000_000_000 / u128::from(span.nanos().max(1));
                paths.push((number, path, rate as u64));
            }
        }
        let (flame, ends) = Flame::of_paths(paths.iter().map(|(_, path, rate)| (&path[..], *rate)));
        let mut rates = vec![[0_u64; 2]; flame.nodes.len()];
        for (&(side, _, rate), end) in paths.iter().zip(ends) {
            for node in flame.ancestry(end).chain([0]) {
                rates[node as usize][side] = rates[node as usize][side].saturating_add(rate);
            }
        }
        Difference { of, flame, names: glossary.terms.clone(), rates }
    }
}
