//! Where a reader puts what it finds, in time order: mappings as they change, and stacks as they occur.

use std::ops::{ControlFlow, Range};

use rustc_hash::FxHashMap;

use super::{
    Frame, FrameId, Mapping, Module, ModuleId, Occurrence, Space, StackId, StackTable, Stacks, Symbol, Unit,
};
use crate::base::error::{ErrorKind, Fallible};
use crate::base::limits;
use crate::event::{Span, Tid, Time};

/// Ends a chain of addresses that was cut short. No code can be there, and perf shows it as an unknown frame.
pub const TRUNCATION_ADDRESS: u64 = u64::from_be_bytes(*b"truncate");

/// How far unwinding got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unwound {
    Whole,
    /// The copy of the stack ended, or the way to the next caller was lost.
    CutShort,
    LacksBinary(ModuleId),
}

/// A thread's registers, as far as unwinding needs them.
#[derive(Clone, Copy, Debug)]
pub struct Registers {
    pub instruction: u64,
    pub stack: u64,
    pub frame: u64,
    /// ARM64 has one, and x86-64 has none.
    pub link: Option<u64>,
}

/// Finds callers in a copy of a thread's stack, which takes the very binaries that ran.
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
}

/// The addresses that were unwound from each copy of a stack, by its sample's tid and time.
pub type UserChains = FxHashMap<(i32, Time), Vec<u64>>;

pub struct Collector<'a> {
    /// If set, nothing is collected but the chains that are unwound within this span.
    pub wanted_chains: Option<(Span, UserChains)>,
    pub stacks: Stacks,
    /// Linux wake-ups are taken from `sched_waking`, so the stacks of `sched_wakeup` explain nothing.
    pub has_waking: bool,
    /// Their clock has yet to be lined up with that of the switches.
    pub samples_of_switches: Vec<(Tid, Occurrence)>,
    pub has_unwound: bool,
    kernel: Space,
    processes: FxHashMap<u32, Space>,
    unwinder: &'a mut dyn Unwind,
    /// The frame of [`Frame::truncation`], once a stack has needed it.
    truncation: Option<FrameId>,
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
            unwinder,
            truncation: None,
            not_unwound: 0,
        }
    }

    /// `None` is the kernel.
    pub fn space(&mut self, pid: Option<u32>) -> &mut Space {
        pid.map_or(&mut self.kernel, |pid| self.processes.entry(pid).or_default())
    }

    pub fn map(&mut self, pid: Option<u32>, addresses: Range<u64>, mapping: Mapping) {
        self.space(pid).map(addresses, mapping);
    }

    /// Any kernel address that is in no other module is taken to be in this one.
    pub fn set_kernel(&mut self, kernel: Module) {
        let module = self.stacks.table.add_module(kernel);
        self.kernel.fall_back_on(Mapping::by_address(module));
    }

    /// A frame of which the trace gives the function's name, and perhaps no more.
    pub fn named_frame(&mut self, module: Module, offset: Option<u64>, function: &str) -> FrameId {
        let module = Some(self.stacks.table.add_module(module));
        let given = (!function.is_empty()).then(|| Symbol::alone(function));
        self.stacks.table.add_frame(Frame { module, offset, is_return: false, given })
    }

    pub fn fork(&mut self, parent: u32, child: u32) {
        *self.space(Some(child)) = self.space(Some(parent)).forked();
    }

    /// Adds the frames of `addresses`, of which all but the first are return addresses.
    #[inline]
    pub fn locate(
        &mut self,
        pid: Option<u32>,
        addresses: impl Iterator<Item = u64>,
        frames: &mut Vec<FrameId>,
    ) {
        self.locate_from(pid, false, addresses, frames);
    }

    /// The same, where the first may be a return address too.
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
                return self.truncate(frames);
            }
            frames.push(space.located.get(&(address, is_return)).copied().unwrap_or_else(|| {
                let bare = || Frame { offset: Some(address), is_return, ..Frame::default() };
                let frame =
                    self.stacks.table.add_frame(space.frame_at(address, is_return).unwrap_or_else(bare));
                space.located.insert((address, is_return), frame);
                frame
            }));
            is_return = true;
        }
    }

    /// Adds the frames of a thread whose registers and stack were copied.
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

    /// Unwinds a sample for [`Self::wanted_chains`].
    pub fn keep_chain(&mut self, (tid, time): (i32, Time), pid: u32, registers: Registers, memory: &[u8]) {
        let Some((_, chains)) = self.wanted_chains.as_mut().filter(|(span, _)| span.contains(time)) else {
            return;
        };
        let space = self.processes.entry(pid).or_default();
        let mut addresses = vec![registers.instruction];
        if self.unwinder.unwind(&self.stacks.table, space, registers, memory, &mut addresses)
            != Unwound::Whole
        {
            addresses.push(TRUNCATION_ADDRESS);
        }
        chains.insert((tid, time), addresses);
    }

    pub fn truncation_frame(&mut self) -> FrameId {
        *self.truncation.get_or_insert_with(|| self.stacks.table.add_frame(Frame::truncation()))
    }

    /// Shows that the callers of the last of `frames` are missing.
    #[cold]
    pub fn truncate(&mut self, frames: &mut Vec<FrameId>) {
        let truncation = self.truncation_frame();
        if frames.last() != Some(&truncation) {
            frames.push(truncation);
        }
    }

    /// `frames` are innermost first.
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

    /// Breaks once [`Self::finish`] is sure to refuse.
    #[inline]
    pub fn flow(&self) -> ControlFlow<()> {
        let table = &self.stacks.table;
        let is_too_much = table.stack_count() > limits::CALLS || table.frames().len() > limits::FRAMES;
        if is_too_much { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    pub fn note(&mut self, note: String) {
        self.stacks.notes.push(note);
    }

    pub fn note_unused_events<'name>(&mut self, names: impl Iterator<Item = &'name str>) {
        let used = &self.stacks.sampling.event;
        let others = names.collect::<Vec<_>>().join(", ");
        if !others.is_empty() {
            self.note(format!("CPU samples are those of {used}. The samples of {others} are left out."));
        }
    }

    pub fn finish(mut self) -> Fallible<Stacks> {
        if self.flow().is_break() {
            return Err(ErrorKind::Limit(format!(
                "its stacks have more than {} distinct frames or {} distinct calls",
                limits::FRAMES,
                limits::CALLS
            )));
        }
        if self.truncation.is_some() && self.not_unwound == 0 {
            let note = "Stacks under [truncated] were cut short, so their outer callers' totals are too low.";
            self.note(note.to_owned());
        }
        if self.not_unwound > 0 {
            let names: Vec<&str> = self
                .stacks
                .missing_binaries
                .iter()
                .take(4)
                .map(|&module| self.stacks.table.module(module).name())
                .collect();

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
