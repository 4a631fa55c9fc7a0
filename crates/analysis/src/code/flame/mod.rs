//! The tree that a flame graph draws. Each node is a function, and its children are its callees, or in an inverted
//! graph its callers. Siblings are ordered heaviest first.
//!
//! A *profile* is a list of stacks with their weights, such as sampled time. A `Code` is a trace's stacks, with the
//! function names that have been found for them.

mod inverted;

use std::cmp::Reverse;
use std::num::NonZeroU32;

use runlane_trace::stacks::{FrameId, StackId};
use rustc_hash::FxHashMap;

use super::{Code, FunctionId, StackWeight, Weight};

/// The number of the root node.
const ROOT: u32 = 0;

#[derive(Clone, Copy, Debug, Default)]
pub struct FlameNode {
    /// `None` for the root, and for the root's child that holds time with no stack.
    pub function: Option<FunctionId>,
    /// A frame in the function, from the heaviest stack through this node.
    pub frame: Option<FrameId>,
    pub parent: u32,
    pub depth: u32,
    /// The node's left edge: the weight to its left in the whole graph.
    pub start: u64,
    /// The weight of the node with all its descendants.
    pub weight: Weight,
    /// Where the node's children start in [`Flame::order`].
    children_start: u32,
    /// Where the node's children end in [`Flame::order`].
    children_end: u32,
}

/// A node of a *tail*: a line of single descendants, each with the weight and left edge of the node that it hangs from.
/// Most of an inverted graph's nodes are in tails, and take a quarter of the memory in this form.
struct TailNode {
    function: FunctionId,
    frame: FrameId,
    /// The node that the tail hangs from.
    head: u32,
    depth: u32,
    /// [`ROOT`] at the tail's end.
    child: u32,
}

/// Nodes are numbered from the root, which is 0. A parent comes before its children.
pub struct Flame {
    nodes: Vec<FlameNode>,
    /// The nodes whose numbers follow those of `nodes`.
    tails: Vec<TailNode>,
    /// The children of `nodes`, grouped by parent and heaviest first.
    order: Vec<u32>,
}

struct FlameBuilder {
    nodes: Vec<FlameNode>,
    /// For each node, its first child and that child's function. Most nodes have no other child, which spares a look-up
    /// in the map.
    first_children: Vec<Option<(NonZeroU32, Option<FunctionId>)>>,
    /// All other children, by parent and function.
    other_children: FxHashMap<(u32, Option<FunctionId>), u32>,
}

impl FlameBuilder {
    fn new() -> FlameBuilder {
        FlameBuilder {
            nodes: vec![FlameNode::default()],
            first_children: vec![None],
            other_children: FxHashMap::default(),
        }
    }

    /// The child of `parent` for `function`, which is added if it is new.
    #[inline]
    fn child(&mut self, parent: u32, function: Option<FunctionId>, frame: Option<FrameId>) -> u32 {
        let new = self.nodes.len() as u32;
        let child = match &mut self.first_children[parent as usize] {
            Some((first, first_function)) if *first_function == function => first.get(),
            Some(_) => *self.other_children.entry((parent, function)).or_insert(new),
            empty_slot => {
                *empty_slot = NonZeroU32::new(new).map(|new| (new, function));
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

    /// The root's child for time with no stack, which has neither a function nor a frame.
    #[inline]
    fn no_stack_node(&mut self) -> u32 {
        self.child(ROOT, None, None)
    }

    /// Goes down from `node` through `functions`, which are those of `frame`, and returns the last node.
    #[inline]
    fn descend<'a>(
        &mut self,
        node: u32,
        functions: impl Iterator<Item = &'a FunctionId>,
        frame: Option<FrameId>,
    ) -> u32 {
        functions.fold(node, |node, &function| self.child(node, Some(function), frame))
    }
}

impl Flame {
    /// `profile` must be sorted heaviest first.
    pub fn new(code: &Code, profile: &[StackWeight], is_inverted: bool) -> Flame {
        if is_inverted { inverted::build(code, profile) } else { Flame::upright(code, profile) }
    }

    fn upright(code: &Code, profile: &[StackWeight]) -> Flame {
        let table = &code.stacks.table;
        let mut builder = FlameBuilder::new();
        // Stacks share their outer parts, so each stack's node is found only once. `ROOT` means not yet found.
        let mut node_of = vec![ROOT; table.stack_count()];
        let mut unvisited: Vec<(StackId, FrameId)> = Vec::new();
        for &StackWeight { mut stack, weight } in profile {
            let has_frames = stack != StackId::EMPTY;
            // Go outwards to a stack whose node is known, and then back in, adding nodes.
            while let Some((frame, caller)) = table.split(stack)
                && node_of[stack.at()] == ROOT
            {
                unvisited.push((stack, frame));
                stack = caller;
            }
            let mut node = if has_frames { node_of[stack.at()] } else { builder.no_stack_node() };
            for (stack, frame) in unvisited.drain(..).rev() {
                node = builder.descend(node, code.functions.of(frame).iter().rev(), Some(frame));
                node_of[stack.at()] = node;
            }
            builder.nodes[node as usize].weight.add(weight);
        }
        Flame::laid_out(builder.nodes)
    }

    /// Builds a graph from paths of functions, outermost first, each with its weight. It also returns the node at which
    /// each path ends.
    pub fn of_paths<'a>(paths: impl Iterator<Item = (&'a [FunctionId], u64)>) -> (Flame, Vec<u32>) {
        let mut builder = FlameBuilder::new();
        let mut ends = Vec::new();
        for (path, total) in paths {
            let end = match path {
                [] => builder.no_stack_node(),
                _ => builder.descend(ROOT, path.iter(), None),
            };
            builder.nodes[end as usize].weight.add(Weight { total, ..Weight::default() });
            ends.push(end);
        }
        (Flame::laid_out(builder.nodes), ends)
    }

    /// Finishes a tree whose nodes have only their self weights.
    fn laid_out(mut nodes: Vec<FlameNode>) -> Flame {
        // Add each node's weight to its parent's. For now, `children_end` counts the children.
        for node in (1..nodes.len()).rev() {
            let parent = nodes[node].parent as usize;
            let weight = nodes[node].weight;
            nodes[parent].weight.add(weight);
            nodes[parent].children_end += 1;
        }
        // Give each node an empty range in `order` with room for its children, and then fill the ranges.
        let mut next = 0;
        for node in &mut nodes {
            let count = node.children_end;
            node.children_start = next;
            node.children_end = next;
            next += count;
        }
        let mut order = vec![0; nodes.len() - 1];
        for node in 1..nodes.len() {
            let parent = nodes[node].parent as usize;
            order[nodes[parent].children_end as usize] = node as u32;
            nodes[parent].children_end += 1;
        }
        // Sort each node's children, and place them from left to right.
        for parent in 0..nodes.len() {
            let children =
                &mut order[nodes[parent].children_start as usize..nodes[parent].children_end as usize];
            children.sort_by_key(|&child| Reverse(nodes[child as usize].weight.total));
            let mut start = nodes[parent].start;
            for &child in &*children {
                nodes[child as usize].start = start;
                start = start.saturating_add(nodes[child as usize].weight.total);
            }
        }
        Flame { nodes, tails: Vec::new(), order }
    }

    /// The number of nodes, with the root.
    pub fn node_count(&self) -> usize {
        self.nodes.len() + self.tails.len()
    }

    /// All nodes, in the order of their numbers.
    pub fn nodes(&self) -> impl Iterator<Item = FlameNode> {
        (0..self.node_count() as u32).map(|node| self.node(node))
    }

    /// `None` if there is no node with this number.
    pub fn get(&self, node: usize) -> Option<FlameNode> {
        if node < self.node_count() { Some(self.node(node as u32)) } else { None }
    }

    fn tail_node(&self, node: u32) -> Option<&TailNode> {
        Some(&self.tails[(node as usize).checked_sub(self.nodes.len())?])
    }

    pub fn node(&self, node: u32) -> FlameNode {
        let Some(&TailNode { function, frame, head, depth, .. }) = self.tail_node(node) else {
            return self.nodes[node as usize];
        };
        let head_node = self.nodes[head as usize];
        let parent = if depth == head_node.depth + 1 { head } else { node - 1 };
        FlameNode { function: Some(function), frame: Some(frame), parent, depth, ..head_node }
    }

    /// A node's children, from left to right.
    pub fn children(&self, node: u32) -> &[u32] {
        match self.tail_node(node) {
            Some(TailNode { child: ROOT, .. }) => &[],
            Some(TailNode { child, .. }) => std::slice::from_ref(child),
            None => {
                let node = &self.nodes[node as usize];
                &self.order[node.children_start as usize..node.children_end as usize]
            }
        }
    }

    /// A node's self weight: that which is in none of its children.
    pub fn self_weight(&self, node: u32) -> u64 {
        self.children(node).iter().fold(self.node(node).weight.total, |rest, &child| {
            rest.saturating_sub(self.node(child).weight.total)
        })
    }

    /// The node itself and then its ancestors, without the root.
    pub fn ancestry(&self, node: u32) -> impl Iterator<Item = u32> {
        std::iter::successors(Some(node), |&node| Some(self.node(node).parent))
            .take_while(|&node| node != ROOT)
    }
}
