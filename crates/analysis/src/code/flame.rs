//! The tree that a flame graph draws: callers above callees, or inverted, and the heaviest first.

use std::cmp::Reverse;
use std::num::NonZeroU32;

use runlane_trace::stacks::{FrameId, StackId};
use rustc_hash::FxHashMap;

use super::{Code, FunctionId, Weighed, Weight};

#[derive(Clone, Debug, Default)]
pub struct FlameNode {
    /// `None` for the root, and under it for time that has no stack.
    pub function: Option<FunctionId>,
    /// A frame in it, from the heaviest stack through it.
    pub frame: Option<FrameId>,
    pub parent: u32,
    pub depth: u32,
    /// The weight to its left, in the whole graph.
    pub start: u64,
    pub weight: Weight,
    /// Where its children are in [`Flame::order`].
    children: (u32, u32),
}

pub struct Flame {
    /// The first is the root. A parent comes before its children.
    pub nodes: Vec<FlameNode>,
    order: Vec<u32>,
}

struct Builder {
    nodes: Vec<FlameNode>,
    /// For each node, its first child and that one's function. Most have no other, which spares a search.
    first_children: Vec<Option<(NonZeroU32, Option<FunctionId>)>>,
    other_children: FxHashMap<(u32, Option<FunctionId>), u32>,
}

impl Builder {
    fn new() -> Builder {
        Builder {
            nodes: vec![FlameNode::default()],
            first_children: vec![None],
            other_children: FxHashMap::default(),
        }
    }

    #[inline]
    fn child(&mut self, parent: u32, function: Option<FunctionId>, frame: Option<FrameId>) -> u32 {
        let new = self.nodes.len() as u32;
        let child = match &mut self.first_children[parent as usize] {
            Some((first, own)) if *own == function => first.get(),
            Some(_) => *self.other_children.entry((parent, function)).or_insert(new),
            none => {
                *none = NonZeroU32::new(new).map(|new| (new, function));
                new
            }
        };
        if child == new {
            let depth = self.nodes[parent as usize].depth + 1;
            self.nodes.push(FlameNode { function, frame, parent, depth, ..FlameNode::default() });
            self.first_children.push(None);
        }
        child
    }
}

impl Flame {
    /// `profile` is heaviest first.
    pub fn new(code: &Code, profile: &[Weighed], is_inverted: bool) -> Flame {
        let table = &code.stacks.table;
        let mut builder = Builder::new();
        // Stacks share their outer parts, whose nodes are found only once. 0 is not yet known.
        let mut node_of = vec![0; if is_inverted { 0 } else { table.stack_count() }];
        let mut unknown: Vec<(StackId, FrameId)> = Vec::new();
        let mut ends: FxHashMap<(u32, StackId), u32> = FxHashMap::default();
        for weighed in profile {
            let mut stack = weighed.stack;
            let mut node;
            if stack == StackId::EMPTY {
                node = builder.child(0, None, None);
            } else if is_inverted {
                let mut descend = |node: u32, frame: FrameId| {
                    code.functions
                        .of(frame)
                        .iter()
                        .fold(node, |node, &function| builder.child(node, Some(function), Some(frame)))
                };
                // Many stacks differ only in where within their innermost function they are.
                let Some((leaf, caller)) = table.split(stack) else { continue };
                let top = descend(0, leaf);
                node =
                    *ends.entry((top, caller)).or_insert_with(|| table.frames_of(caller).fold(top, descend));
            } else {
                while let Some((frame, caller)) = table.split(stack).filter(|_| node_of[stack.at()] == 0) {
                    unknown.push((stack, frame));
                    stack = caller;
                }
                node = node_of[stack.at()];
                for (stack, frame) in unknown.drain(..).rev() {
                    node = code
                        .functions
                        .of(frame)
                        .iter()
                        .rev()
                        .fold(node, |node, &function| builder.child(node, Some(function), Some(frame)));
                    node_of[stack.at()] = node;
                }
            }
            builder.nodes[node as usize].weight.add(weighed.weight);
        }
        Flame::laid_out(builder.nodes)
    }

    /// Of functions from the outermost in, each list with its weight. It also gives the node that each ends at.
    pub fn of_paths<'a>(paths: impl Iterator<Item = (&'a [FunctionId], u64)>) -> (Flame, Vec<u32>) {
        let mut builder = Builder::new();
        let mut ends = Vec::new();
        for (path, total) in paths {
            let end = match path {
                [] => builder.child(0, None, None),
                _ => path.iter().fold(0, |node, &function| builder.child(node, Some(function), None)),
            };
            builder.nodes[end as usize].weight.add(Weight { total, ..Weight::default() });
            ends.push(end);
        }
        (Flame::laid_out(builder.nodes), ends)
    }

    fn laid_out(mut nodes: Vec<FlameNode>) -> Flame {
        for node in (1..nodes.len()).rev() {
            let parent = nodes[node].parent as usize;
            let weight = nodes[node].weight;
            nodes[parent].weight.add(weight);
            nodes[parent].children.1 += 1;
        }
        let mut next = 0;
        for node in &mut nodes {
            let count = node.children.1;
            node.children = (next, next);
            next += count;
        }
        let mut order = vec![0; nodes.len() - 1];
        for node in 1..nodes.len() {
            let parent = nodes[node].parent as usize;
            order[nodes[parent].children.1 as usize] = node as u32;
            nodes[parent].children.1 += 1;
        }
        for parent in 0..nodes.len() {
            let children = &mut order[nodes[parent].children.0 as usize..nodes[parent].children.1 as usize];
            children.sort_by_key(|&child| Reverse(nodes[child as usize].weight.total));
            let mut start = nodes[parent].start;
            for &child in &*children {
                nodes[child as usize].start = start;
                start = start.saturating_add(nodes[child as usize].weight.total);
            }
        }
        Flame { nodes, order }
    }

    pub fn node(&self, node: u32) -> &FlameNode {
        &self.nodes[node as usize]
    }

    /// From left to right.
    pub fn children(&self, node: u32) -> &[u32] {
        let (first, end) = self.node(node).children;
        &self.order[first as usize..end as usize]
    }

    /// The weight that is in none of its children.
    pub fn own_weight(&self, node: u32) -> u64 {
        self.children(node).iter().fold(self.node(node).weight.total, |rest, &child| {
            rest.saturating_sub(self.node(child).weight.total)
        })
    }

    /// From the node itself up to, but without, the root.
    pub fn ancestry(&self, node: u32) -> impl Iterator<Item = u32> {
        std::iter::successors(Some(node), |&node| Some(self.node(node).parent)).take_while(|&node| node != 0)
    }
}
