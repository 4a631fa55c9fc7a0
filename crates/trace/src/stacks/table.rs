//! The [`StackTable`], which stores each distinct module, frame and stack once.
//!
//! A stack is a frame and its caller's stack, so stacks share their outer parts. A caller's id is below its callees'.

use std::hash::Hash;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::Module;

macro_rules! ids {
    ($($name:ident),*) => {$(
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct $name(pub u32);

        impl $name {
            /// The id as an index.
            pub fn at(self) -> usize {
                self.0 as usize
            }
        }
    )*};
}

ids!(ModuleId, FrameId, StackId);

impl StackId {
    /// The stack of no frames.
    pub const EMPTY: StackId = StackId(0);
}

/// A function, with a position in its source if that is known.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Symbol {
    pub function: Arc<str>,
    pub file: Option<Arc<str>>,
    pub line: Option<u32>,
}

impl Symbol {
    /// The symbols of a frame in `function`, with nothing inlined.
    pub fn alone(function: &str) -> Symbols {
        [Symbol::named(function)].into()
    }

    pub fn named(function: &str) -> Symbol {
        Symbol { function: function.into(), file: None, line: None }
    }
}

/// What one frame stands for: any inlined functions, innermost first, then the function that holds them. Never empty.
pub type Symbols = Arc<[Symbol]>;

/// One code address in a stack.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Frame {
    /// `None` for an address in no known module.
    pub module: Option<ModuleId>,
    /// The offset in the module, as [`ModuleKind`](super::ModuleKind) defines it, or the address if there is no module.
    /// `None` where the trace gives only a name.
    pub offset: Option<u64>,
    /// Whether the offset is that of the instruction after a call, which may belong to another line or function.
    pub is_return: bool,
    /// The names that the trace itself gives the frame, perhaps mangled.
    pub given: Option<Symbols>,
}

impl Frame {
    /// The outermost frame of a stack whose true outermost frames are missing.
    pub fn truncation() -> Frame {
        Frame { given: Some(Symbol::alone("[truncated]")), ..Frame::default() }
    }

    /// An offset within the instruction that was running. For a return address that is the call, just before it.
    pub fn instruction(&self) -> Option<u64> {
        let offset = self.offset?;
        Some(if self.is_return { offset.saturating_sub(1) } else { offset })
    }
}

/// A stack: its innermost frame, and the stack that called that.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
struct Call {
    frame: FrameId,
    caller: StackId,
}

/// A list without duplicates.
#[derive(Serialize, Deserialize)]
struct Interned<Item: Eq + Hash> {
    items: Vec<Item>,
    /// The index of each item in `items`. `seal` drops this map once nothing more will be added.
    indices: FxHashMap<Item, u32>,
}

impl<Item: Eq + Hash> Default for Interned<Item> {
    fn default() -> Self {
        Interned { items: Vec::new(), indices: FxHashMap::default() }
    }
}

impl<Item: Clone + Eq + Hash> Interned<Item> {
    /// The index of `item`, which is added if it is new.
    #[inline]
    fn intern(&mut self, item: Item) -> u32 {
        if let Some(&index) = self.indices.get(&item) {
            return index;
        }
        let index = self.items.len() as u32;
        self.items.push(item.clone());
        self.indices.insert(item, index);
        index
    }

    fn seal(&mut self) {
        self.indices = FxHashMap::default();
        self.items.shrink_to_fit();
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct StackTable {
    modules: Interned<Module>,
    frames: Interned<Frame>,
    /// Stack `n` is at index `n - 1`, since the empty stack has no entry.
    calls: Interned<Call>,
}

impl StackTable {
    pub fn add_module(&mut self, module: Module) -> ModuleId {
        ModuleId(self.modules.intern(module))
    }

    pub fn add_frame(&mut self, frame: Frame) -> FrameId {
        FrameId(self.frames.intern(frame))
    }

    /// Adds the stack in which `caller` calls `frame`.
    #[inline]
    pub fn add_call(&mut self, caller: StackId, frame: FrameId) -> StackId {
        StackId(self.calls.intern(Call { frame, caller }) + 1)
    }

    /// Gives each unnamed frame the symbols that `name` finds. Call it only once no more frames will be added.
    pub fn name_frames(&mut self, mut name: impl FnMut(&Module, &Frame) -> Option<Symbols>) {
        for frame in self.frames.items.iter_mut().filter(|frame| frame.given.is_none()) {
            frame.given = frame.module.and_then(|module| name(&self.modules.items[module.at()], frame));
        }
    }

    /// The modules, for filling in facts that are known only at the end. No more modules may be added afterwards.
    pub fn modules_mut(&mut self) -> &mut [Module] {
        &mut self.modules.items
    }

    /// Frees the maps that only adding needs.
    pub(super) fn seal(&mut self) {
        self.modules.seal();
        self.frames.seal();
        self.calls.seal();
    }

    pub fn modules(&self) -> &[Module] {
        &self.modules.items
    }

    pub fn frames(&self) -> &[Frame] {
        &self.frames.items
    }

    pub fn module(&self, module: ModuleId) -> &Module {
        &self.modules.items[module.at()]
    }

    pub fn frame(&self, frame: FrameId) -> &Frame {
        &self.frames.items[frame.at()]
    }

    pub fn module_of(&self, frame: FrameId) -> Option<&Module> {
        Some(self.module(self.frame(frame).module?))
    }

    /// Whether the frame is the kernel's. Without a module, an address in the upper half of memory counts as such.
    pub fn is_in_kernel(&self, frame: FrameId) -> bool {
        match self.module_of(frame) {
            Some(module) => module.kind.is_kernel(),
            None => self.frame(frame).offset.is_some_and(|address| address >> 63 == 1),
        }
    }

    /// The number of stacks, including the empty stack. That is one more than the highest id.
    pub fn stack_count(&self) -> usize {
        self.calls.items.len() + 1
    }

    /// The stack's innermost frame and its caller's stack, or `None` for the empty stack.
    #[inline]
    pub fn split(&self, stack: StackId) -> Option<(FrameId, StackId)> {
        let call = self.calls.items[stack.at().checked_sub(1)?];
        Some((call.frame, call.caller))
    }

    /// For each frame of the table, whether any of `stacks` has it.
    pub fn frames_in(&self, stacks: impl Iterator<Item = StackId>) -> Vec<bool> {
        let mut is_visited = vec![false; self.stack_count()];
        let mut is_held = vec![false; self.frames().len()];
        for mut stack in stacks {
            while !is_visited[stack.at()]
                && let Some((frame, caller)) = self.split(stack)
            {
                is_visited[stack.at()] = true;
                is_held[frame.at()] = true;
                stack = caller;
            }
        }
        is_held
    }

    /// The frames of `stack`, innermost first.
    pub fn frames_of(&self, mut stack: StackId) -> impl Iterator<Item = FrameId> {
        std::iter::from_fn(move || {
            let (frame, caller) = self.split(stack)?;
            stack = caller;
            Some(frame)
        })
    }
}
