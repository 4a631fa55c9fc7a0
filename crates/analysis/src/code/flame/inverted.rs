//! Builds an inverted flame graph, in which a function's children are its callers.
//!
//! Stacks share their outer frames and not their inner ones, so this tree is many times the size of the upright one.
//! Inserting stack by stack would wait for memory at every node. Instead the stacks that pass through a node are sorted
//! by their next function, which gives all its children at once, and each node is written only once.

use std::cmp::Reverse;
use std::ops::Range;

use runlane_trace::stacks::{FrameId, StackId};
use rustc_hash::FxHashMap;

use super::{Flame, FlameNode, ROOT, TailNode};
use crate::code::{Code, FunctionId, StackWeight, Weight};

/// A place in a stack, on the way from its innermost function to its outermost.
#[derive(Clone, Copy)]
struct Climber {
    /// `None` once the stack has no more functions.
    function: Option<FunctionId>,
    frame: FrameId,
    /// The index of `function` among the frame's functions, of which there are several if some were inlined.
    inlined_index: u32,
    caller: StackId,
    /// The index of the stack's weight. A heavier stack has a lower one.
    rank: u32,
}

impl Climber {
    fn at(code: &Code, stack: StackId, rank: u32) -> Climber {
        let (function, frame, caller) = match code.stacks.table.split(stack) {
            Some((frame, caller)) => (Some(code.functions.of(frame)[0]), frame, caller),
            None => (None, FrameId::default(), StackId::EMPTY),
        };
        Climber { function, frame, inlined_index: 0, caller, rank }
    }

    fn climb(&mut self, code: &Code) {
        self.inlined_index += 1;
        match code.functions.of(self.frame).get(self.inlined_index as usize) {
            Some(&outer) => self.function = Some(outer),
            None => *self = Climber::at(code, self.caller, self.rank),
        }
    }
}

/// A climber at the innermost function of each stack, and the stacks' weights. Many stacks differ only in where they
/// are within that function, and share one climber.
fn climbers(code: &Code, profile: &[StackWeight]) -> (Vec<Climber>, Vec<Weight>) {
    let mut climbers = Vec::new();
    let mut weights: Vec<Weight> = Vec::new();
    let mut ranks: FxHashMap<Option<(&[FunctionId], StackId)>, u32> = FxHashMap::default();
    for &StackWeight { stack, weight } in profile {
        let key = code.stacks.table.split(stack).map(|(leaf, caller)| (code.functions.of(leaf), caller));
        let rank = *ranks.entry(key).or_insert_with(|| {
            climbers.push(Climber::at(code, stack, weights.len() as u32));
            weights.push(Weight::default());
            weights.len() as u32 - 1
        });
        weights[rank as usize].add(weight);
    }
    (climbers, weights)
}

/// Adds the descendants of `head`, a node that only `climber` passes through. All other nodes must be there already.
fn add_tail(flame: &mut Flame, code: &Code, head: u32, mut climber: Climber) {
    if climber.function.is_none() {
        return;
    }
    let first = flame.node_count() as u32;
    let head_node = &mut flame.nodes[head as usize];
    head_node.children_start = flame.order.len() as u32;
    head_node.children_end = head_node.children_start + 1;
    flame.order.push(first);
    let mut depth = head_node.depth;
    while let Some(function) = climber.function {
        let frame = climber.frame;
        climber.climb(code);
        depth += 1;
        let child = if climber.function.is_some() { flame.node_count() as u32 + 1 } else { ROOT };
        flame.tails.push(TailNode { function, frame, head, depth, child });
    }
}

/// `profile` must be sorted heaviest first.
pub fn build(code: &Code, profile: &[StackWeight]) -> Flame {
    let (mut climbers, weights) = climbers(code, profile);
    let weight_of = |climbers: &[Climber]| {
        let mut sum = Weight::default();
        climbers.iter().for_each(|climber| sum.add(weights[climber.rank as usize]));
        sum
    };
    let mut nodes = vec![FlameNode { weight: weight_of(&climbers), ..FlameNode::default() }];
    // The nodes that have no children yet, each with the climbers that pass through it.
    let mut unexpanded: Vec<(u32, Range<usize>)> = vec![(ROOT, 0..climbers.len())];
    let mut children: Vec<(Weight, Range<usize>)> = Vec::new();
    // The nodes that only one climber passes through, each with the index of that climber.
    let mut heads: Vec<(u32, usize)> = Vec::new();
    while let Some((parent, range)) = unexpanded.pop() {
        if range.len() == 1 && parent != ROOT {
            heads.push((parent, range.start));
            continue;
        }
        // The sort is stable, so the first climber of each function is that of its heaviest stack.
        climbers[range.clone()].sort_by_key(|climber| climber.function);
        let mut first = range.start;
        for alike in climbers[range].chunk_by(|one, next| one.function == next.function) {
            // A stack that ends here is the parent's self weight. At the root it is the time with no stack.
            if alike[0].function.is_some() || parent == ROOT {
                children.push((weight_of(alike), first..first + alike.len()));
            }
            first += alike.len();
        }
        children.sort_by_key(|(weight, range)| (Reverse(weight.total), climbers[range.start].rank));
        // `Flame::order` lists the nodes as they are here, without the root.
        let children_start = nodes.len() as u32 - 1;
        let node = &mut nodes[parent as usize];
        node.children_start = children_start;
        node.children_end = children_start + children.len() as u32;
        let depth = node.depth + 1;
        let mut start = node.start;
        for (weight, range) in children.drain(..) {
            let Climber { function, frame, .. } = climbers[range.start];
            if function.is_some() {
                climbers[range.clone()].iter_mut().for_each(|climber| climber.climb(code));
                unexpanded.push((nodes.len() as u32, range));
            }
            let frame = function.map(|_| frame);
            nodes.push(FlameNode { function, frame, parent, depth, start, weight, ..FlameNode::default() });
            start = start.saturating_add(weight.total);
        }
    }
    let mut flame = Flame { order: (1..nodes.len() as u32).collect(), nodes, tails: Vec::new() };
    for (head, climber) in heads {
        add_tail(&mut flame, code, head, climbers[climber]);
    }
    flame
}
