//! Unwinds the copies of stacks that `--call-graph dwarf` and runlane's recorder take, using each binary's unwind
//! tables.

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
use super::elf::{self, Segments};

/// One binary's unwind tables, at the addresses that it was linked for, so that every process can share them. Where
/// there are no tables, frame pointers are followed.
#[derive(Default)]
struct UnwindTables {
    segments: Segments,
    /// The addresses, in order, of the code that a signal handler returns to.
    signal_returns: Vec<u64>,
    x86: UnwinderX86_64<Vec<u8>>,
    arm: UnwinderAarch64<Vec<u8>>,
}

/// The registers of the frame that unwinding has reached.
enum UnwindRegisters {
    X86(UnwindRegsX86_64),
    Arm(UnwindRegsAarch64),
}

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
}

impl<'a> Unwinder<'a> {
    pub fn new(symbolizer: &'a Symbolizer, monitor: &'a Monitor) -> Unwinder<'a> {
        Unwinder { symbolizer, monitor, tables: FxHashMap::default(), caches: None }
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
    if let Some(code) = addresses(".text").filter(|code| code.end - code.start <= MAX_SEARCHED_CODE_BYTES) {
        let instructions = if is_arm { ARM_SIGNAL_RETURN } else { X86_SIGNAL_RETURN };
        let text = elf::section(&files[0], ".text").unwrap_or_default();
        let offsets = memchr::memmem::find_iter(&text, instructions);
        tables.signal_returns = offsets.map(|offset| code.start.wrapping_add(offset as u64)).collect();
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
    fn unwind(
        &mut self,
        table: &StackTable,
        space: &Space,
        registers: Registers,
        memory: &[u8],
        callers: &mut Vec<u64>,
    ) -> Unwound {
        contained(|| self.walk(table, space, registers, memory, callers)).unwrap_or(Unwound::CutShort)
    }
}

impl Unwinder<'_> {
    /// Does the work of [`Unwind::unwind`], and may panic on damaged tables.
    fn walk(
        &mut self,
        table: &StackTable,
        space: &Space,
        registers: Registers,
        memory: &[u8],
        callers: &mut Vec<u64>,
    ) -> Unwound {
        let Registers { instruction, stack, link, .. } = registers;
        let mut state = UnwindRegisters::new(registers);
        let mut read = |address: u64| {
            address
                .checked_sub(stack)
                .and_then(|offset| u64_at(memory, usize::try_from(offset).ok()?))
                .ok_or(())
        };
        // Only ARM64 has a link register.
        let is_arm = link.is_some();
        let (x86_cache, arm_cache) = self.caches.get_or_insert_with(|| {
            self.symbolizer.unpack_archives(self.monitor);
            Default::default()
        });
        let mut address = instruction;
        let mut is_return = false;
        while callers.len() <= limits::STACK_DEPTH
            && let Some(mapping) = space.mapping_at(address)
        {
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
            let caller = match &mut state {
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
