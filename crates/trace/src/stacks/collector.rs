//! The [`Collector`], which a reader feeds in time order with mappings as they change and with stacks as they occur.
//! It turns addresses into frames, and frames into entries of the stack table.
//!
//! A *frame* is a module and an offset in it. A *chain* is the list of a stack's raw addresses, innermost first.

use std::ops::{ControlFlow, Range};

use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    Frame, FrameId, Mapping, Module, ModuleId, ModuleKind, Occurrence, Space, StackId, StackTable, Stacks,
    Symbol, Unit,
};
use crate::base::error::{ErrorKind, Fallible};
use crate::base::limits;
use crate::event::{Span, Tid, Time};

/// Ends a chain of addresses that was cut short. No code can lie at this address, so perf shows an unknown frame.
pub const TRUNCATION_ADDRESS: u64 = u64::from_be_bytes(*b"truncate");

/// How far unwinding got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unwound {
    Whole,
    /// The copy of the stack ended, or the way to the next caller was lost.
    CutShort,
    /// Unwinding stopped in this module, whose binary was not found.
    LacksBinary(ModuleId),
}

/// A thread's registers, as far as unwinding needs them.
#[derive(Clone, Copy, Debug)]
pub struct Registers {
    /// The instruction pointer.
    pub instruction: u64,
    /// The stack pointer.
    pub stack: u64,
    /// The frame pointer.
    pub frame: u64,
    /// The link register, which ARM64 has and x86-64 lacks.
    pub link: Option<u64>,
}

/// Finds the callers in a copy of a thread's stack. That needs exactly the binaries that ran.
pub trait Unwind {
    /// Adds return addresses to `callers`. `memory` starts at the stack pointer.
    fn unwind(
        &mut self,
        table: &StackTable,
        space: &Space,
        registers: Registers,
        memory: &[u8],
        callers: &mut Vec<u64>,
    ) -> Unwound;

    /// The recorded kernel is known, so reading its symbols can begin beside the pass.
    fn expect_kernel(&mut self, kernel: &Module);

    /// A first frame has fallen in `module`, so reading its symbols can begin beside the pass.
    fn expect_frames_in(&mut self, module: &Module);
}

/// The addresses that were unwound from each copy of a stack, by its sample's tid and time.
pub type UserChains = FxHashMap<(i32, Time), Vec<u64>>;

/// The state of one pass that reads stacks. Wherever a method takes a `pid`, `None` stands for the kernel.
pub struct Collector<'a> {
    /// If set, the pass collects only the unwound chains of the samples in this span, and puts them in this map.
    pub wanted_chains: Option<(Span, UserChains)>,
    pub stacks: Stacks,
    /// Whether Linux wake-ups are taken from `sched_waking`, in which case the stacks of `sched_wakeup` explain
    /// nothing.
    pub has_waking: bool,
    /// Samples that were taken at context switches. Their times have yet to be aligned with those of the switches.
    pub samples_of_switches: Vec<(Tid, Occurrence)>,
    /// Whether any stack was unwound, which makes the result depend on the binaries at hand.
    pub has_unwound: bool,
    kernel: Space,
    processes: FxHashMap<u32, Space>,
    /// The frames that made-up addresses stand for, in any process.
    defined: FxHashMap<u64, FrameId>,
    unwinder: &'a mut dyn Unwind,
    modules_with_frames: FxHashSet<ModuleId>,
    /// The frame of [`Frame::truncation`], once a stack has needed it.
    truncation: Option<FrameId>,
    /// How many stacks ended early for lack of a binary.
    not_unwound: u64,
}

impl<'a> Collector<'a> {
    pub fn new(has_waking: bool, unwinder: &'a mut dyn Unwind) -> Collector<'a> {
        Collector {
            wanted_chains: None,
            stacks: Stacks::default(),
            has_waking,
            samples_of_switches: Vec::new(),
            has_unwound: false,
            kernel: Space::default(),
            processes: FxHashMap::default(),
            defined: FxHashMap::default(),
            unwinder,
            modules_with_frames: FxHashSet::default(),
            truncation: None,
            not_unwound: 0,
        }
    }

    /// The address space of a process or of the kernel.
    pub fn space(&mut self, pid: Option<u32>) -> &mut Space {
        pid.map_or(&mut self.kernel, |pid| self.processes.entry(pid).or_default())
    }

    pub fn map(&mut self, pid: Option<u32>, addresses: Range<u64>, mapping: Mapping) {
        self.space(pid).map(addresses, mapping);
    }

    /// Sets the module that holds every kernel address that no other module holds.
    pub fn set_kernel(&mut self, kernel: Module) {
        self.unwinder.expect_kernel(&kernel);
        let module = self.stacks.table.add_module(kernel);
        self.kernel.fall_back_on(Mapping::by_address(module));
    }

    /// Adds a frame whose function the trace names. `function` is empty if the name is unknown.
    pub fn named_frame(&mut self, module: Module, offset: Option<u64>, function: &str) -> FrameId {
        let module = Some(self.stacks.table.add_module(module));
        let given = if function.is_empty() { None } else { Some(Symbol::alone(function)) };
        self.stacks.table.add_frame(Frame { module, offset, is_return: false, given })
    }

    /// Lets the made-up `address` stand for a frame that a runtime or the kernel gave by name.
    pub fn define(&mut self, address: u64, module_path: String, symbol: Symbol) {
        let table = &mut self.stacks.table;
        let is_kernel = module_path == Module::linux_kernel().path;
        let module =
            if is_kernel { Module::linux_kernel() } else { Module::new(module_path, ModuleKind::Jit) };
        let module = Some(table.add_module(module));
        let frame = table.add_frame(Frame { module, given: Some([symbol].into()), ..Frame::default() });
        self.defined.insert(address, frame);
    }

    /// Gives the process `child` the mappings of `parent`.
    pub fn fork(&mut self, parent: u32, child: u32) {
        *self.space(Some(child)) = self.space(Some(parent)).forked();
    }

    /// Appends to `frames` the frame of each of `addresses`, all but the first of which are return addresses.
    #[inline]
    pub fn locate(
        &mut self,
        pid: Option<u32>,
        addresses: impl Iterator<Item = u64>,
        frames: &mut Vec<FrameId>,
    ) {
        let is_return = false;
        self.locate_from(pid, is_return, addresses, frames);
    }

    /// Like [`Self::locate`], but `is_return` says whether the first address is a return address too.
    #[inline]
    pub fn locate_from(
        &mut self,
        pid: Option<u32>,
        mut is_return: bool,
        addresses: impl Iterator<Item = u64>,
        frames: &mut Vec<FrameId>,
    ) {
        let space = pid.map_or(&mut self.kernel, |pid| self.processes.entry(pid).or_default());
        for address in addresses {
            if address == TRUNCATION_ADDRESS {
                self.truncate(frames);
                return;
            }
            let frame = match space.located.get(&(address, is_return)) {
                Some(&frame) => frame,
                None if let Some(&frame) = self.defined.get(&address) => frame,
                None => {
                    let unmapped = || Frame { offset: Some(address), is_return, ..Frame::default() };
                    let frame = space.frame_at(address, is_return).unwrap_or_else(unmapped);
                    if let Some(module) = frame.module
                        && self.modules_with_frames.insert(module)
                    {
                        self.unwinder.expect_frames_in(self.stacks.table.module(module));
                    }
                    let frame = self.stacks.table.add_frame(frame);
                    space.located.insert((address, is_return), frame);
                    frame
                }
            };
            frames.push(frame);
            is_return = true;
        }
    }

    /// Unwinds a copy of a thread's registers and stack, and appends the frames to `frames`.
    pub fn unwind(&mut self, pid: u32, registers: Registers, memory: &[u8], frames: &mut Vec<FrameId>) {
        let space = self.processes.entry(pid).or_default();
        let mut addresses = vec![registers.instruction];
        self.has_unwound = true;
        let unwound = self.unwinder.unwind(&self.stacks.table, space, registers, memory, &mut addresses);
        if let Unwound::LacksBinary(module) = unwound {
            self.stacks.missing_binaries.insert(module);
            self.not_unwound += 1;
        }
        self.locate(Some(pid), addresses.into_iter(), frames);
        if unwound != Unwound::Whole {
            self.truncate(frames);
        }
    }

    /// Unwinds a sample into [`Self::wanted_chains`], if it lies in the wanted span.
    pub fn keep_chain(&mut self, (tid, time): (i32, Time), pid: u32, registers: Registers, memory: &[u8]) {
        let Some((span, chains)) = &mut self.wanted_chains else { return };
        if !span.contains(time) {
            return;
        }
        let space = self.processes.entry(pid).or_default();
        let mut addresses = vec![registers.instruction];
        let unwound = self.unwinder.unwind(&self.stacks.table, space, registers, memory, &mut addresses);
        if unwound != Unwound::Whole {
            addresses.push(TRUNCATION_ADDRESS);
        }
        chains.insert((tid, time), addresses);
    }

    pub fn truncation_frame(&mut self) -> FrameId {
        *self.truncation.get_or_insert_with(|| self.stacks.table.add_frame(Frame::truncation()))
    }

    /// Appends the `[truncated]` frame, to show that the callers of the last of `frames` are missing.
    #[cold]
    pub fn truncate(&mut self, frames: &mut Vec<FrameId>) {
        let truncation = self.truncation_frame();
        if frames.last() != Some(&truncation) {
            frames.push(truncation);
        }
    }

    /// Adds the stack of `frames`, which are innermost first. A stack that is too deep keeps its innermost frames.
    #[inline]
    pub fn stack(&mut self, frames: &[FrameId]) -> StackId {
        let mut root = StackId::EMPTY;
        let mut kept = frames;
        if frames.len() > limits::STACK_DEPTH {
            let truncation = self.truncation_frame();
            root = self.stacks.table.add_call(root, truncation);
            kept = &frames[..limits::STACK_DEPTH - 1];
        }
        kept.iter().rev().fold(root, |caller, &frame| self.stacks.table.add_call(caller, frame))
    }

    /// Returns `Break` once the stacks are past a limit, so that [`Self::finish`] is sure to fail.
    #[inline]
    pub fn flow(&self) -> ControlFlow<()> {
        let table = &self.stacks.table;
        let is_too_much = table.stack_count() > limits::CALLS || table.frames().len() > limits::FRAMES;
        if is_too_much { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    pub fn note(&mut self, note: String) {
        self.stacks.notes.push(note);
    }

    /// Adds a note that the samples of the events with these `names` are left out, if there are any.
    pub fn note_unused_events<'name>(&mut self, names: impl Iterator<Item = &'name str>) {
        let used = &self.stacks.sampling.event;
        let others = names.collect::<Vec<_>>().join(", ");
        if !others.is_empty() {
            self.note(format!("CPU samples are those of {used}. The samples of {others} are left out."));
        }
    }

    /// Checks the limits, adds notes on incomplete stacks, and seals the stacks, which sorts them by time and ends all
    /// adding.
    pub fn finish(mut self) -> Fallible<Stacks> {
        if self.flow().is_break() {
            return Err(ErrorKind::Limit(format!(
                "its stacks have more than {} distinct frames or {} distinct calls",
                limits::FRAMES,
                limits::CALLS
            )));
        }
        let has_truncated_stacks = self.truncation.is_some();
        if has_truncated_stacks && self.not_unwound == 0 {
            let note = "Stacks under [truncated] were cut short, so their outer callers' totals are too low.";
            self.note(note.to_owned());
        }
        if self.not_unwound > 0 {
            const MAX_LISTED_BINARIES: usize = 4;
            let listed = self.stacks.missing_binaries.iter().take(MAX_LISTED_BINARIES);
            let names: Vec<&str> = listed.map(|&module| self.stacks.table.module(module).name()).collect();

            self.note(format!(
                "{} stacks end early, in {}: unwinding needs the binaries that ran. Name their folder with --symbols.",
                self.not_unwound, names.join(", ")
            ));
        }
        self.stacks.seal();
        if self.stacks.sampling.unit == Unit::EstimatedNanos {
            self.stacks.estimate_sample_times();
        }
        Ok(self.stacks)
    }
}
