//! In which code threads ran and waited: a trace's stacks, joined to its timeline and to their names.
//!
//! A thread's *lane*, its sequence of states, holds no stacks. Each *occurrence* of a stack is stored under the tid
//! that it concerns, and a query walks a thread's lane and its occurrences together.
//!
//! - `functions`: the functions that frames stand for. `vocabulary` knows what well-known ones mean,
//!   `runtimes` what those of languages' runtimes do, and `mechanisms` what the kernel's say of a delay.
//! - `holders`: which thread a tid's stacks belong to.
//! - `stops`: a thread's times off the CPU, each with its stack.
//! - `profile`: weighs stacks by samples or by time. `tallies` sums the result, and `flame` makes a tree of it.
//! - `blocks`: the same weights for a changing range, from sums that are kept.
//! - `places`: finds when and where given code ran or waited.

mod blocks;
mod entries;
mod flame;
mod functions;
mod holders;
mod mechanisms;
mod places;
mod profile;
mod runtimes;
mod stops;
mod tallies;
mod vocabulary;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

pub use entries::ProfileEntry;
pub use flame::{Flame, FlameNode};
pub use functions::{Function, FunctionId, Functions};
use holders::TidHolders;
pub use mechanisms::Mechanism;
pub use places::{CodeTarget, Places};
pub use profile::{Depth, ProfileQuery, StackWeight, Weighed, Weighing, Weight, Who};
pub use runtimes::Meaning;
pub use stops::Stop;
pub use tallies::{CodeWeight, by_function, by_module, by_path};
pub use vocabulary::{Layer, WaitKind, system_call_of, without_copy_suffix};

use runlane_model::timeline::Timeline;
use runlane_symbols::Names;
use runlane_trace::event::{Span, ThreadIndex, Tid, Time};
use runlane_trace::stacks::{FrameId, Occurrence, StackId, StackRole, Stacks};

/// A trace's stacks with the names that have been found so far.
///
/// Names come later than stacks, as symbol files and then servers answer. A `Code` never changes: [`Self::with_names`]
/// makes a new one, and each answer should keep the `Code` that its function ids came from.
pub struct Code {
    pub stacks: Arc<Stacks>,
    pub names: Names,
    pub functions: Functions,
    holders: Arc<TidHolders>,
    kept_blocks: blocks::KeptBlocks,
}

impl Code {
    /// A `Code` with only the names that the trace itself gives.
    pub fn new(timeline: &Timeline, stacks: Stacks) -> Code {
        Code::of(Arc::new(TidHolders::new(timeline)), stacks)
    }

    /// Like [`Self::new`], for other stacks of the same timeline.
    pub fn with_stacks(&self, stacks: Stacks) -> Code {
        Code::of(Arc::clone(&self.holders), stacks)
    }

    fn of(holders: Arc<TidHolders>, stacks: Stacks) -> Code {
        let names = Names::given(&stacks.table);
        let functions = Functions::new(&stacks.table, &names);
        Code { stacks: Arc::new(stacks), names, functions, holders, kept_blocks: Default::default() }
    }

    /// The same stacks with other names.
    pub fn with_names(&self, names: Names) -> Code {
        let functions = Functions::new(&self.stacks.table, &names);
        Code {
            stacks: Arc::clone(&self.stacks),
            names,
            functions,
            holders: Arc::clone(&self.holders),
            kept_blocks: Default::default(),
        }
    }

    /// A hash of the stacks and their names, which tells whether an answer that was worked out earlier still holds.
    pub fn fingerprint(&self) -> u64 {
        let table = &self.stacks.table;
        let mut hasher = DefaultHasher::new();
        for (id, frame) in (0..).map(FrameId).zip(table.frames()) {
            (frame, self.names.of(id)).hash(&mut hasher);
        }
        for stack in (0..table.stack_count() as u32).map(StackId) {
            table.split(stack).hash(&mut hasher);
        }
        hasher.finish()
    }

    /// A thread's occurrences of stacks in `role` within `span`, in time order.
    pub fn occurrences(
        &self,
        timeline: &Timeline,
        role: StackRole,
        thread: ThreadIndex,
        span: Span,
    ) -> impl Iterator<Item = Occurrence> + use<'_> {
        let held = self.holders.tids_of(timeline, thread).filter(move |(_, held)| held.touches(span));
        held.filter_map(move |(tid, held)| Some(self.stacks.series(role, tid)?.within(span.clipped_to(held))))
            .flatten()
    }

    /// The running total of the weight of a thread's samples at each of `edges`. The totals wrap, so only their
    /// differences have meaning.
    pub fn sampled_before(&self, timeline: &Timeline, thread: ThreadIndex, edges: &[Time]) -> Vec<u64> {
        let mut sums = vec![0_u64; edges.len()];
        for (tid, held) in self.holders.tids_of(timeline, thread) {
            let Some(series) = self.stacks.series(StackRole::Sample, tid) else { continue };
            for (sum, &edge) in sums.iter_mut().zip(edges) {
                *sum = sum.wrapping_add(series.weight_before(held.clamp(edge)));
            }
        }
        sums
    }

    /// The weight of each thread's samples.
    pub fn sampled_by_thread(&self, timeline: &Timeline) -> Vec<u64> {
        let total = |thread: ThreadIndex| {
            let sums = self.sampled_before(timeline, thread, &[Time::MIN, Time::MAX]);
            sums[1].wrapping_sub(sums[0])
        };
        timeline.thread_indices().map(total).collect()
    }

    /// The weight of all but the idle thread's samples, in each of `parts` equal parts of `span`.
    pub fn sampled_over(&self, span: Span, parts: usize) -> Vec<u64> {
        let mut sums = vec![0_u64; parts];
        let busy = self.stacks.all(StackRole::Sample).filter(|&(tid, _)| tid != Tid::IDLE);
        for sample in busy.flat_map(|(_, series)| series.within(span)) {
            let part = u128::from(sample.time - span.from) * parts as u128 / (u128::from(span.nanos()) + 1);
            sums[part as usize] = sums[part as usize].saturating_add(sample.weight);
        }
        sums
    }

    /// The stack of whatever woke `thread` at `time`.
    pub fn waker_stack(&self, timeline: &Timeline, thread: ThreadIndex, time: Time) -> Option<StackId> {
        self.occurrences(timeline, StackRole::Wake, thread, Span::new(time, time))
            .next()
            .map(|wake| wake.stack)
    }

    /// The functions of a stack, innermost first, including inlined ones.
    pub fn functions_of(&self, stack: StackId) -> impl Iterator<Item = FunctionId> {
        self.stacks.table.frames_of(stack).flat_map(|frame| self.functions.of(frame)).copied()
    }

    /// The names of a stack's kernel functions, innermost first. Those without names are left out.
    pub fn kernel_names(&self, stack: StackId) -> impl Iterator<Item = &str> {
        let functions = self.functions_of(stack).map(|function| &self.functions[function]);
        functions
            .filter(|function| function.layer.is_kernel() && function.is_named)
            .map(|function| &*function.name)
    }

    /// Whether any stack reaches into the kernel. None does in an unprivileged recording.
    pub fn has_kernel_frames(&self) -> bool {
        self.functions.list.iter().any(|function| function.layer.is_kernel())
    }

    pub fn is_in_kernel(&self, stack: StackId) -> bool {
        self.functions_of(stack).next().is_some_and(|leaf| self.functions[leaf].layer.is_kernel())
    }

    /// The names of the library's functions that the program's own code is in, innermost first.
    fn library_names(&self, stack: StackId) -> impl Iterator<Item = &str> {
        let functions = self.functions_of(stack).map(|function| &self.functions[function]);
        let outside_kernel = functions.skip_while(|function| function.layer.is_kernel());
        outside_kernel
            .take_while(|function| function.layer == Layer::Runtime && !function.is_from_runtime)
            .map(|function| &*function.name)
    }

    /// The system call whose wrapper a sample fell in.
    pub fn system_call(&self, stack: StackId) -> Option<&str> {
        /// A wrapper may enter the kernel through two helpers. Any further out is only a caller.
        const MAX_DEPTH: usize = 3;
        self.library_names(stack).take(MAX_DEPTH).find_map(vocabulary::system_call_of)
    }

    /// Whether the stack is within a name lookup.
    pub fn is_in_name_lookup(&self, stack: StackId) -> bool {
        self.library_names(stack).any(vocabulary::is_name_lookup)
    }

    /// Whether a sample fell in a function that waits by running.
    pub fn is_spinning(&self, stack: StackId) -> bool {
        self.library_names(stack).any(vocabulary::is_spinning)
    }

    /// Whether any thread's stack was recorded as it left a CPU, or while it was off one.
    pub fn has_stop_stacks(&self) -> bool {
        [StackRole::Stop, StackRole::Stopped, StackRole::BriefWait]
            .into_iter()
            .any(|role| self.stacks.has(role))
    }

    /// `stack` without its innermost frames that belong to the tracer, and with `Depth::Folded` to the scheduler too.
    /// The outermost frame always stays.
    pub fn folded(&self, mut stack: StackId, depth: Depth) -> StackId {
        let folds = |function: FunctionId| match self.functions[function].layer {
            Layer::Tracer => true,
            Layer::Scheduler => depth == Depth::Folded,
            _ => false,
        };
        while let Some((frame, caller)) = self.stacks.table.split(stack)
            && caller != StackId::EMPTY
            && self.functions.of(frame).last().is_some_and(|&function| folds(function))
        {
            stack = caller;
        }
        stack
    }

    /// The function that best names a stack: the innermost that is the program's own, if possible with a name. Failing that, the innermost named
    /// one of the runtime, then of the kernel, and then any.
    pub fn own_function(&self, stack: StackId) -> Option<FunctionId> {
        let layers = || self.layers_of(self.folded(stack, Depth::Folded));
        let find = |wanted: Layer, needs_name: bool| {
            layers().find(|&(function, layer)| {
                layer == wanted && (self.functions[function].is_named || !needs_name)
            })
        };
        let found = find(Layer::Program, true)
            .or_else(|| find(Layer::Program, false))
            .or_else(|| find(Layer::Runtime, true))
            .or_else(|| find(Layer::Kernel, true))
            .or_else(|| layers().next());
        found.map(|(function, _)| function)
    }

    /// Whether a thread that waits in `stack` probably has nothing to do, so that the wait's length says little.
    pub fn is_idle(&self, stack: StackId) -> bool {
        match self.wait_kind(stack) {
            Some(kind) => matches!(kind, WaitKind::Timer | WaitKind::Poll | WaitKind::Child),
            None => self.functions_of(stack).any(|function| &*self.functions[function].name == "kthread"),
        }
    }

    /// What a thread that blocks in `stack` is waiting for, if the names tell.
    pub fn wait_kind(&self, stack: StackId) -> Option<WaitKind> {
        WaitKind::of_stack(self.functions_of(stack).filter_map(|function| self.functions[function].kind))
    }
}
