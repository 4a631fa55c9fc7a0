//! A *site* is a place in a program at which it waits. Stacks that differ only within the kernel, or in how far they
//! were unwound, are one site.

use std::hash::BuildHasher;
use std::sync::OnceLock;

use runlane_trace::stacks::StackId;
use rustc_hash::FxBuildHasher;

use crate::LoadedTrace;
use crate::code::{Code, Depth, FunctionId, Layer, Meaning, Mechanism, WaitKind};

/// This many of the innermost functions tell sites apart. A recorder may not have unwound much further.
const COMPARED_FUNCTIONS: usize = 12;

#[derive(Clone, Copy, Debug, Default)]
pub struct Site {
    /// A hash of the innermost functions, or 0 if there is no stack.
    pub id: u64,
    pub kind: Option<WaitKind>,
    pub mechanism: Option<Mechanism>,
    pub is_collecting: bool,
    pub holds_up_event_loop: bool,
    /// It is in one of a runtime's own threads.
    pub serves_runtime: bool,
    /// The number of functions outside the kernel.
    pub depth: usize,
    /// The innermost function outside the kernel.
    leaf: Option<FunctionId>,
    has_runtime_frames: bool,
    /// The outermost function. The depths of two sites can be compared only if they share it.
    pub root: Option<FunctionId>,
}

impl Site {
    fn of(code: &Code, stack: StackId) -> Site {
        let all: Vec<FunctionId> = code.functions_of(code.folded(stack, Depth::Folded)).collect();
        let in_kernel =
            all.iter().take_while(|&&function| code.functions[function].layer.is_kernel()).count();
        let depth = all.len() - in_kernel;
        // Some recorders take only the kernel's part of a stack.
        let telling = if depth > 0 { &all[in_kernel..] } else { &all[..] };
        // Under a runtime's frames lie so many of libraries that the comparison must reach the user's own.
        let is_users = |function: &FunctionId| {
            code.functions[*function].is_from_runtime && code.functions[*function].layer == Layer::Program
        };
        let compared_count =
            telling.iter().position(is_users).map_or(0, |index| index + 1).max(COMPARED_FUNCTIONS);
        let id = FxBuildHasher.hash_one(&telling[..telling.len().min(compared_count)]);
        Site {
            id,
            kind: code.wait_kind(stack),
            mechanism: code.mechanism_of_wait(stack),
            is_collecting: code.means(stack, Meaning::CollectsGarbage),
            holds_up_event_loop: code.holds_up_event_loop(stack),
            serves_runtime: code.means(stack, Meaning::ServesRuntime),
            depth,
            leaf: all.get(in_kernel).copied(),
            has_runtime_frames: all.iter().any(|&function| code.functions[function].is_from_runtime),
            root: all.last().copied(),
        }
    }
}

impl LoadedTrace<'_> {
    /// Whether `native` may be at the place of `seen`, but lacks its runtime's frames. Only a look in `/proc` has those.
    pub(super) fn may_be_native_of(&self, native: StackId, seen: StackId) -> bool {
        let (own, other) = (self.site(native), self.site(seen));
        other.has_runtime_frames && !own.has_runtime_frames && own.leaf == other.leaf
    }

    /// Whether `short` is `whole`, cut off early. A stack from `/proc` reaches much further than that of a switch.
    pub(super) fn is_cut_from(&self, short: StackId, whole: StackId) -> bool {
        let Some(code) = self.code else { return false };
        let (own, other) = (self.site(short), self.site(whole));
        if own.root == other.root || own.depth <= 2 || own.depth > other.depth {
            return false;
        }
        let in_user = |stack: StackId| {
            let all = code.functions_of(code.folded(stack, Depth::Folded));
            all.skip_while(|&function| code.functions[function].layer.is_kernel())
        };
        // The last function stands for the cut.
        let compared = own.depth - 1;
        in_user(short).take(compared).eq(in_user(whole).take(compared))
    }

    pub fn is_same_site(&self, one: StackId, other: StackId) -> bool {
        self.site(one).id == self.site(other).id
    }

    pub(crate) fn site(&self, stack: StackId) -> Site {
        let Some(code) = self.code else { return Site::default() };
        if stack == StackId::EMPTY {
            return Site::default();
        }
        let sites =
            self.graph_memo.sites.get_or_init(|| vec![OnceLock::new(); code.stacks.table.stack_count()]);
        *sites[stack.at()].get_or_init(|| Site::of(code, stack))
    }
}
