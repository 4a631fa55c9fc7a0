//! Finding callers in the copies of stacks that `--call-graph dwarf` records, by each binary's own tables.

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

/// One binary's tables, at the addresses that it was linked for, so that every process can share them.
/// With no tables, frame pointers are followed.
#[derive(Default)]
struct Tables {
    segments: Segments,
    /// The code that a signal handler returns to.
    signal_returns: Vec<u64>,
    x86: UnwinderX86_64<Vec<u8>>,
    arm: UnwinderAarch64<Vec<u8>>,
}

enum Machine {
    X86(UnwindRegsX86_64),
    Arm(UnwindRegsAarch64),
}

/// The instructions that make the `rt_sigreturn` call.
const X86_SIGNAL_RETURN: &[u8] = b"\x48\xc7\xc0\x0f\x00\x00\x00\x0f\x05";
const ARM_SIGNAL_RETURN: &[u8] = b"\x68\x11\x80\xd2\x01\x00\x00\xd4";
/// A C library has those instructions, and so has a static program. A larger binary is not searched for them.
const MAX_SEARCHED_CODE_BYTES: u64 = 64 << 20;

impl Machine {
    fn new(Registers { instruction, stack, frame, link }: Registers) -> Machine {
        match link {
            Some(link) => Machine::Arm(UnwindRegsAarch64::new_with_ptr_auth_mask(
                PtrAuthMask(u64::MAX >> 16),
                link,
                stack,
                frame,
            )),
            None => Machine::X86(UnwindRegsX86_64::new(instruction, stack, frame)),
        }
    }

    /// At a handler's return: the registers that the kernel saved when the signal came. The offsets are those of
    /// `struct rt_sigframe`.
    fn interrupted(&self, mut read: impl FnMut(u64) -> Result<u64, ()>) -> Option<Registers> {
        let frame = match self {
            Machine::X86(registers) => registers.sp(),
            Machine::Arm(registers) => registers.sp(),
        };
        let mut at = |offset: u64| read(frame.checked_add(offset)?).ok();
        Some(match self {
            Machine::X86(_) => {
                Registers { frame: at(120)?, stack: at(160)?, instruction: at(168)?, link: None }
            }
            Machine::Arm(_) => {
                Registers { frame: at(544)?, link: Some(at(552)?), stack: at(560)?, instruction: at(568)? }
            }
        })
    }
}

pub struct Unwinder<'a> {
    symbolizer: &'a Symbolizer,
    monitor: &'a Monitor,
    /// `None` for a binary that was not found.
    tables: FxHashMap<ModuleId, Option<Tables>>,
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

fn load(symbolizer: &Symbolizer, module: &Module, is_arm: bool) -> Option<Tables> {
    let found = match symbolizer.find_elf(module) {
        Ok(found) if found.binary.is_some() => found,
        _ => return (module.kind == ModuleKind::Jit || module.path.starts_with('[')).then(Tables::default),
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
    // Code that was built without unwind tables has them only for debuggers. Its start-up code always has some.
    match (bytes(".eh_frame"), bytes(".debug_frame")) {
        (Some(usual), for_debuggers)
            if for_debuggers.as_ref().is_none_or(|other| other.len() < usual.len()) =>
        {
            sections.eh_frame = Some(usual);
            sections.eh_frame_svma = addresses(".eh_frame");
            sections.eh_frame_hdr = bytes(".eh_frame_hdr");
            sections.eh_frame_hdr_svma = addresses(".eh_frame_hdr");
        }
        (_, for_debuggers) => sections.debug_frame = for_debuggers,
    }
    let mut tables = Tables { segments: elf::segments(&files[0]), ..Tables::default() };
    if let Some(code) = addresses(".text").filter(|code| code.end - code.start <= MAX_SEARCHED_CODE_BYTES) {
        let instructions = if is_arm { ARM_SIGNAL_RETURN } else { X86_SIGNAL_RETURN };
        let text = elf::section(&files[0], ".text").unwrap_or_default();
        let places = memchr::memmem::find_iter(&text, instructions);
        tables.signal_returns = places.map(|at| code.start.wrapping_add(at as u64)).collect();
    }
    let whole = framehop::Module::new(String::new(), 0..u32::MAX.into(), 0, sections);
    if is_arm {
        tables.arm.add_module(whole)
    } else {
        tables.x86.add_module(whole)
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
    fn walk(
        &mut self,
        table: &StackTable,
        space: &Space,
        registers: Registers,
        memory: &[u8],
        callers: &mut Vec<u64>,
    ) -> Unwound {
        let Registers { instruction, stack, link, .. } = registers;
        let mut machine = Machine::new(registers);
        let mut read = |address: u64| {
            address.checked_sub(stack).and_then(|at| u64_at(memory, usize::try_from(at).ok()?)).ok_or(())
        };
        let caches = self.caches.get_or_insert_with(|| {
            self.symbolizer.unpack_archives(self.monitor);
            Default::default()
        });
        let mut address = instruction;
        let mut is_return = false;
        while let Some(mapping) = space.mapping_at(address).filter(|_| callers.len() <= limits::STACK_DEPTH) {
            let tables = self.tables.entry(mapping.module).or_insert_with(|| {
                contained(|| load(self.symbolizer, table.module(mapping.module), link.is_some())).flatten()
            });
            let Some(tables) = tables else { return Unwound::LacksBinary(mapping.module) };
            let linked = tables.segments.address_of(address.wrapping_add(mapping.bias)).unwrap_or(address);
            if is_return && tables.signal_returns.binary_search(&linked).is_ok() {
                let Some(interrupted) = machine.interrupted(&mut read) else { break };
                // Neither address follows a call, and a caller is looked up by the byte before it.
                callers.pop();
                callers.extend([address, interrupted.instruction].map(|address| address.wrapping_add(1)));
                machine = Machine::new(interrupted);
                address = interrupted.instruction;
                is_return = false;
                continue;
            }
            let place = FrameAddress::from_return_address(linked)
                .filter(|_| is_return)
                .unwrap_or(FrameAddress::from_instruction_pointer(linked));
            let caller = match &mut machine {
                Machine::X86(registers) => {
                    tables.x86.unwind_frame(place, registers, &mut caches.0, &mut read)
                }
                Machine::Arm(registers) => {
                    tables.arm.unwind_frame(place, registers, &mut caches.1, &mut read)
                }
            };
            match caller {
                Ok(None) => return Unwound::Whole,
                // An address in no code is junk.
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
