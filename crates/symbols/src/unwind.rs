//! Unwinds the copies of stacks that `--call-graph dwarf` and runlane's recorder take, using each binary's unwind
//! tables.

use std::ops::Range;
use std::sync::mpsc::Sender;

use framehop::aarch64::{CacheAarch64, PtrAuthMask, UnwindRegsAarch64, UnwinderAarch64};
use framehop::x86_64::{CacheX86_64, UnwindRegsX86_64, UnwinderX86_64};
use framehop::{ExplicitModuleSectionInfo, FrameAddress, Unwinder as _};
use object::{Object, ObjectSection};
use runlane_trace::base::bytes::u64_at;
use runlane_trace::base::contained::contained;
use runlane_trace::base::limits;
use runlane_trace::base::monitor::Monitor;
use runlane_trace::stacks::{Module, ModuleId, ModuleKind, Registers, Space, StackTable, Unwind, Unwound};
use rustc_hash::FxHashMap;

use super::Symbolizer;
use super::call_sites::CallSites;
use super::elf::{self, Segments};
use super::go::FunctionTable;

/// One binary's unwind tables, at the addresses that it was linked for, so that every process can share them. Where
/// there are no tables, frame pointers are followed.
#[derive(Default)]
struct UnwindTables {
    segments: Segments,
    /// The addresses, in order, of the code that a signal handler returns to.
    signal_returns: Vec<u64>,
    call_sites: CallSites,
    /// In a Go program without unwind tables: the code, in order, whose return address is on top of the stack.
    frameless: Vec<Range<u64>>,
    x86: UnwinderX86_64<Vec<u8>>,
    arm: UnwinderAarch64<Vec<u8>>,
}

/// The registers of the frame that unwinding has reached.
enum UnwindRegisters {
    X86(UnwindRegsX86_64),
    Arm(UnwindRegsAarch64),
}

/// A frame from which unwinding can go on.
#[derive(Clone, Copy)]
struct Position {
    registers: Registers,
    /// The instruction is a return address, and so follows the call that the frame is in.
    is_return: bool,
}

/// A copy of the top of a stack.
#[derive(Clone, Copy)]
struct StackCopy<'a> {
    address: u64,
    bytes: &'a [u8],
}

impl StackCopy<'_> {
    fn word(self, address: u64) -> Option<u64> {
        u64_at(self.bytes, usize::try_from(address.checked_sub(self.address)?).ok()?)
    }
}

/// Stands for a register that was not recorded. No code and no stack lies here, and 0 would mean the outermost frame.
const UNKNOWN_REGISTER: u64 = 8;
/// How many slots of a stack are tried as the place of a frame.
const MAX_FRAMES_TRIED: usize = 64;

/// The instructions that make the `rt_sigreturn` call.
const X86_SIGNAL_RETURN: &[u8] = b"\x48\xc7\xc0\x0f\x00\x00\x00\x0f\x05";
const ARM_SIGNAL_RETURN: &[u8] = b"\x68\x11\x80\xd2\x01\x00\x00\xd4";
/// Larger code is not searched for those instructions, which only a C library or a static program has.
const MAX_SEARCHED_CODE_BYTES: u64 = 64 << 20;
/// The bits of an ARM64 pointer that are its address. Pointer authentication uses the others.
const ARM_ADDRESS_MASK: u64 = u64::MAX >> 16;

impl UnwindRegisters {
    fn new(Registers { instruction, stack, frame, link }: Registers) -> UnwindRegisters {
        match link {
            Some(link) => UnwindRegisters::Arm(UnwindRegsAarch64::new_with_ptr_auth_mask(
                PtrAuthMask(ARM_ADDRESS_MASK),
                link,
                stack,
                frame,
            )),
            None => UnwindRegisters::X86(UnwindRegsX86_64::new(instruction, stack, frame)),
        }
    }

    /// The registers of the frame that has `instruction`.
    fn at(&self, instruction: u64) -> Registers {
        match self {
            UnwindRegisters::X86(own) => {
                Registers { instruction, stack: own.sp(), frame: own.bp(), link: None }
            }
            UnwindRegisters::Arm(own) => {
                Registers { instruction, stack: own.sp(), frame: own.fp(), link: Some(own.lr()) }
            }
        }
    }

    /// Reads the registers that the kernel saved when a signal came. Unwinding must have reached the handler's return,
    /// where the stack pointer points at a `struct rt_sigframe`. The numbers below are byte offsets into it.
    fn interrupted(&self, mut read: impl FnMut(u64) -> Result<u64, ()>) -> Option<Registers> {
        let signal_frame = match self {
            UnwindRegisters::X86(registers) => registers.sp(),
            UnwindRegisters::Arm(registers) => registers.sp(),
        };
        let mut saved = |offset: u64| read(signal_frame.checked_add(offset)?).ok();
        Some(match self {
            UnwindRegisters::X86(_) => {
                Registers { frame: saved(120)?, stack: saved(160)?, instruction: saved(168)?, link: None }
            }
            UnwindRegisters::Arm(_) => Registers {
                frame: saved(544)?,
                link: Some(saved(552)?),
                stack: saved(560)?,
                instruction: saved(568)?,
            },
        })
    }
}

/// Unwinds stacks, loading each binary's tables on first need.
pub struct Unwinder<'a> {
    symbolizer: &'a Symbolizer,
    monitor: &'a Monitor,
    /// `None` for a binary that was not found.
    tables: FxHashMap<ModuleId, Option<UnwindTables>>,
    /// framehop's caches of unwind rules, made on first need.
    caches: Option<(CacheX86_64, CacheAarch64)>,
    /// Unwinding stops on reaching these addresses.
    foreign_code: Range<u64>,
    /// Takes the modules whose debug files may be parsed beside the pass.
    pub ahead: Option<Sender<Module>>,
}

impl<'a> Unwinder<'a> {
    pub fn new(symbolizer: &'a Symbolizer, monitor: &'a Monitor) -> Unwinder<'a> {
        Unwinder {
            symbolizer,
            monitor,
            tables: FxHashMap::default(),
            caches: None,
            foreign_code: 0..0,
            ahead: None,
        }
    }

    pub fn has_tables(&self, module: ModuleId) -> bool {
        matches!(self.tables.get(&module), Some(Some(_)))
    }
}

/// Loads the unwind tables of a module. Returns `None` if its binary is needed and cannot be read.
fn load_tables(symbolizer: &Symbolizer, module: &Module, is_arm: bool) -> Option<UnwindTables> {
    let found = match symbolizer.find_elf(module) {
        Ok(found) if found.binary.is_some() => found,
        // Generated code and the likes of `[vdso]` have no file, so their frame pointers are followed.
        _ => {
            let has_no_file = module.kind == ModuleKind::Jit || module.path.starts_with('[');
            return if has_no_file { Some(UnwindTables::default()) } else { None };
        }
    };
    let files: Vec<_> = found.files().map(|file| file.parsed().ok()).collect::<Option<_>>()?;
    let addresses = |name: &str| {
        files[0]
            .section_by_name(name)
            .map(|section| section.address()..section.address().saturating_add(section.size()))
    };
    let bytes = |name: &str| {
        files
            .iter()
            .filter_map(|file| elf::section(file, name))
            .find(|bytes| !bytes.is_empty())
            .map(Vec::from)
    };
    let mut sections = ExplicitModuleSectionInfo {
        text_svma: addresses(".text"),
        got_svma: addresses(".got"),
        ..Default::default()
    };
    // Code that was built without unwind tables has them only in `.debug_frame`, but its start-up code always has a
    // small `.eh_frame`. So the larger section is used.
    match (bytes(".eh_frame"), bytes(".debug_frame")) {
        (Some(eh_frame_bytes), debug_frame_bytes)
            if debug_frame_bytes.as_ref().is_none_or(|other| other.len() < eh_frame_bytes.len()) =>
        {
            sections.eh_frame = Some(eh_frame_bytes);
            sections.eh_frame_svma = addresses(".eh_frame");
            sections.eh_frame_hdr = bytes(".eh_frame_hdr");
            sections.eh_frame_hdr_svma = addresses(".eh_frame_hdr");
        }
        (_, debug_frame_bytes) => sections.debug_frame = debug_frame_bytes,
    }
    let mut tables = UnwindTables { segments: elf::segments(&files[0]), ..UnwindTables::default() };
    if let (Some(binary), Some(text)) = (&found.binary, addresses(".text")) {
        let index =
            sections.eh_frame_hdr_svma.as_ref().map(|range| range.start).zip(sections.eh_frame_hdr.clone());
        tables.call_sites = CallSites::new(binary.path.clone(), text, index);
    }
    if let Some(code) = addresses(".text").filter(|code| code.end - code.start <= MAX_SEARCHED_CODE_BYTES) {
        let instructions = if is_arm { ARM_SIGNAL_RETURN } else { X86_SIGNAL_RETURN };
        let text = elf::section(&files[0], ".text").unwrap_or_default();
        let offsets = memchr::memmem::find_iter(&text, instructions);
        tables.signal_returns = offsets.map(|offset| code.start.wrapping_add(offset as u64)).collect();
    }
    if sections.debug_frame.is_none()
        && let Some(go_table) = FunctionTable::of(&files[0])
    {
        tables.frameless = go_table.frameless_code();
    }
    let base_address = 0;
    let whole_binary = framehop::Module::new(String::new(), 0..u32::MAX.into(), base_address, sections);
    if is_arm {
        tables.arm.add_module(whole_binary)
    } else {
        tables.x86.add_module(whole_binary)
    }
    Some(tables)
}

impl Unwind for Unwinder<'_> {
    fn expect_kernel(&mut self, kernel: &Module) {
        self.symbolizer.read_kallsyms_ahead(kernel);
    }

    fn expect_frames_in(&mut self, module: &Module) {
        if let Some(ahead) = &self.ahead {
            let _ = ahead.send(module.clone());
        }
    }

    fn unwind(
        &mut self,
        table: &StackTable,
        space: &Space,
        registers: Registers,
        memory: &[u8],
        callers: &mut Vec<u64>,
    ) -> Unwound {
        let copy = StackCopy { address: registers.stack, bytes: memory };
        let mut position = Position { registers, is_return: false };
        contained(|| self.walk(table, space, &mut position, copy, callers)).unwrap_or(Unwound::CutShort)
    }
}

impl Unwinder<'_> {
    /// Like [`Unwind::unwind`], but stops in `foreign_code`, which only its runtime can unwind. If it gets there, it
    /// returns the registers of that frame, whose instruction is the last of `callers` unless it is the innermost.
    pub fn unwind_until(
        &mut self,
        table: &StackTable,
        space: &Space,
        (registers, memory): (Registers, &[u8]),
        foreign_code: Range<u64>,
        callers: &mut Vec<u64>,
    ) -> (Unwound, Option<Registers>) {
        let copy = StackCopy { address: registers.stack, bytes: memory };
        let mut position = Position { registers, is_return: false };
        self.foreign_code = foreign_code;
        let unwound = contained(|| self.walk(table, space, &mut position, copy, callers));
        let has_reached = std::mem::take(&mut self.foreign_code).contains(&position.registers.instruction);
        (unwound.unwrap_or(Unwound::CutShort), has_reached.then_some(position.registers))
    }

    /// Like [`Unwind::unwind`], for a blocked thread of this machine. `/proc` gives only its instruction and its stack
    /// pointer. So where a function is unwound by its frame pointer, the stack is searched for that function's frame.
    pub fn unwind_blocked(
        &mut self,
        table: &StackTable,
        space: &Space,
        [instruction, stack]: [u64; 2],
        memory: &[u8],
        callers: &mut Vec<u64>,
    ) -> Unwound {
        let link = cfg!(target_arch = "aarch64").then_some(UNKNOWN_REGISTER);
        let registers = Registers { instruction, stack, frame: UNKNOWN_REGISTER, link };
        let copy = StackCopy { address: stack, bytes: memory };
        let mut position = Position { registers, is_return: false };
        let unwind = || match self.walk(table, space, &mut position, copy, callers) {
            Unwound::CutShort if link.is_none() && position.registers.frame == UNKNOWN_REGISTER => {
                self.walk_from_found_frame(table, space, position, copy, callers)
            }
            unwound => unwound,
        };
        contained(unwind).unwrap_or(Unwound::CutShort)
    }

    /// Tries each slot that precedes a code address as the frame of the function at `stuck`. It takes the first whose
    /// caller is seen to call that function, or else may do so and leads on to the outermost frame.
    fn walk_from_found_frame(
        &mut self,
        table: &StackTable,
        space: &Space,
        stuck: Position,
        copy: StackCopy,
        callers: &mut Vec<u64>,
    ) -> Unwound {
        let slots = (stuck.registers.stack..)
            .step_by(8)
            .map_while(|slot| Some((slot, copy.word(slot.checked_add(8)?)?)));
        let before_code = slots.filter(|&(_, next_word)| space.mapping_at(next_word).is_some());
        let known_count = callers.len();
        for (frame, return_address) in before_code.take(MAX_FRAMES_TRIED) {
            let is_its_call = self.is_call_of(table, space, return_address, stuck.registers.instruction);
            if is_its_call == Some(false) {
                continue;
            }
            let mut position = Position { registers: Registers { frame, ..stuck.registers }, ..stuck };
            let unwound = self.walk(table, space, &mut position, copy, callers);
            // A walk that ends after one caller may only have taken a zero for the outermost frame.
            if is_its_call == Some(true) || unwound == Unwound::Whole && callers.len() > known_count + 1 {
                return unwound;
            }
            callers.truncate(known_count);
        }
        Unwound::CutShort
    }

    /// Whether the call before `return_address` goes to the function that holds `callee`, if the code tells.
    fn is_call_of(
        &mut self,
        table: &StackTable,
        space: &Space,
        return_address: u64,
        callee: u64,
    ) -> Option<bool> {
        let caller_mapping = space.mapping_at(return_address)?;
        let callee_mapping = space.mapping_at(callee)?;
        let is_arm = false;
        let tables = self.tables.entry(caller_mapping.module).or_insert_with(|| {
            contained(|| load_tables(self.symbolizer, table.module(caller_mapping.module), is_arm)).flatten()
        });
        let UnwindTables { segments, call_sites, .. } = tables.as_ref()?;
        let file_offset = return_address.wrapping_add(caller_mapping.bias);
        let called = call_sites.called_before(segments.address_of(file_offset)?, file_offset)?;
        if callee_mapping.module != caller_mapping.module {
            return Some(false);
        }
        let within_callee = segments.address_of(callee.wrapping_add(callee_mapping.bias))?;
        Some(call_sites.function_at(within_callee.saturating_sub(1))? == called)
    }

    /// Unwinds from `position`, and leaves that at the last frame that was reached. It may panic on damaged tables.
    fn walk(
        &mut self,
        table: &StackTable,
        space: &Space,
        position: &mut Position,
        copy: StackCopy,
        callers: &mut Vec<u64>,
    ) -> Unwound {
        let Registers { instruction, link, .. } = position.registers;
        let mut state = UnwindRegisters::new(position.registers);
        let mut read = |address: u64| copy.word(address).ok_or(());
        // Only ARM64 has a link register.
        let is_arm = link.is_some();
        let (x86_cache, arm_cache) = self.caches.get_or_insert_with(|| {
            self.symbolizer.unpack_archives(self.monitor);
            Default::default()
        });
        let mut address = instruction;
        let mut is_return = position.is_return;
        while callers.len() <= limits::STACK_DEPTH
            && let Some(mapping) = space.mapping_at(address)
        {
            *position = Position { registers: state.at(address), is_return };
            if self.foreign_code.contains(&address) {
                break;
            }
            let tables = self.tables.entry(mapping.module).or_insert_with(|| {
                contained(|| load_tables(self.symbolizer, table.module(mapping.module), is_arm)).flatten()
            });
            let Some(tables) = tables else { return Unwound::LacksBinary(mapping.module) };
            let linked = tables.segments.address_of(address.wrapping_add(mapping.bias)).unwrap_or(address);
            if is_return && tables.signal_returns.binary_search(&linked).is_ok() {
                let Some(interrupted) = state.interrupted(&mut read) else { break };
                // The signal's return code and the interrupted instruction do not follow a call. Callers are later
                // looked up at the byte before their address, so 1 is added to both to make up for that.
                callers.pop();
                callers.extend([address, interrupted.instruction].map(|address| address.wrapping_add(1)));
                state = UnwindRegisters::new(interrupted);
                address = interrupted.instruction;
                is_return = false;
                continue;
            }
            let frame_address = match FrameAddress::from_return_address(linked) {
                Some(return_address) if is_return => return_address,
                _ => FrameAddress::from_instruction_pointer(linked),
            };
            let is_frameless = || {
                let next = tables.frameless.partition_point(|code| code.end <= linked);
                tables.frameless.get(next).is_some_and(|code| code.contains(&linked))
            };
            let caller = match &mut state {
                UnwindRegisters::X86(registers) if !is_return && is_frameless() => {
                    let top = registers.sp();
                    registers.set_sp(top.wrapping_add(8));
                    read(top).map(Some).map_err(|()| framehop::Error::CouldNotReadStack(top))
                }
                UnwindRegisters::X86(registers) => {
                    tables.x86.unwind_frame(frame_address, registers, x86_cache, &mut read)
                }
                UnwindRegisters::Arm(registers) => {
                    tables.arm.unwind_frame(frame_address, registers, arm_cache, &mut read)
                }
            };
            match caller {
                Ok(None) => return Unwound::Whole,
                // A caller outside all mapped code is junk, and ends the walk.
                Ok(Some(caller)) if space.mapping_at(caller).is_some() => {
                    callers.push(caller);
                    address = caller;
                    is_return = true;
                }
                _ => break,
            }
        }
        Unwound::CutShort
    }
}
