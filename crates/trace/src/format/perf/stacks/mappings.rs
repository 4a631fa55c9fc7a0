//! Applies the records that say which file is mapped where in memory, and finds the build ids of those files.

use rustc_hash::FxHashMap;

use super::wall_clock::WallClock;
use crate::base::bytes::{text, u32_at, u64_at, until_nul};
use crate::event::Time;
use crate::format::perf::record::{self, RawRecord};
use crate::stacks::{Anchor, Collector, Mapping, Module, ModuleId, ModuleKind, Symbol, base_name};

/// The path of the kernel's own mapping. The name of a symbol whose address is known may follow it.
const KERNEL_PATH: &str = "[kernel.kallsyms]";
/// A kernel mapping of this length or more is taken to be overstated, and its end is not trusted.
const MAX_KERNEL_BYTES: u64 = 256 << 20;
/// The pid on a mapping in the kernel's address space.
pub const KERNEL_PID: u32 = u32::MAX;
/// In place of a pid: the kernel's address space.
const KERNEL_SPACE: Option<u32> = None;
const MAX_BUILD_ID_BYTES: usize = 20;
/// simpleperf's flag, in a mapping's protection bits, for a method that Android compiled. Each batch of such methods
/// has a path of its own.
const ANDROID_JIT: u32 = 0x4000;
/// Appended to the path of each batch of Android's compiled methods, so that all are shown under one name.
pub const ANDROID_JIT_NAME: &str = "/[jit]";

/// Byte offsets within an MMAP or MMAP2 record.
mod mmap_offset {
    pub const PID: usize = 8;
    pub const START: usize = 16;
    pub const LENGTH: usize = 24;
    pub const FILE_OFFSET: usize = 32;
    pub const MMAP_PATH: usize = 40;
    // An MMAP2 has either a build id, or a device, an inode and its generation.
    pub const BUILD_ID_LENGTH: usize = 40;
    pub const BUILD_ID: usize = 44;
    pub const INODE: usize = 48;
    pub const INODE_GENERATION: usize = 56;
    pub const PROTECTION: usize = 64;
    pub const MMAP2_PATH: usize = 72;
}

#[derive(Default)]
pub struct Mappings {
    /// By path.
    build_ids: FxHashMap<String, Vec<u8>>,
    /// By path: the file offset at which its first mapping of code starts.
    pub code_offsets: FxHashMap<String, u64>,
    /// The module of each file, by the file's identity and its inode's generation. The module in the stack table also
    /// has the process that first mapped the file, and when.
    files: FxHashMap<(Module, u64), ModuleId>,
    /// By pid: when each process began its program, as far as the trace says.
    pub program_starts: FxHashMap<u32, Time>,
}

impl Mappings {
    /// Reads BUILD_ID records, which are also what the build id feature consists of.
    pub fn learn_build_ids(&mut self, mut records: &[u8]) {
        /// A `misc` flag. Without it the build id has the full length.
        const HAS_LENGTH: u32 = 0x8000;
        const BUILD_ID_AT: usize = 12;
        const LENGTH_AT: usize = 32;
        const PATH_AT: usize = 36;
        while let Some(misc_and_size) = u32_at(records, 4)
            && let Some(record) = records.split_off(..(misc_and_size >> 16) as usize)
            && record.len() > PATH_AT
        {
            let length = if misc_and_size & HAS_LENGTH != 0 {
                usize::from(record[LENGTH_AT]).min(MAX_BUILD_ID_BYTES)
            } else {
                MAX_BUILD_ID_BYTES
            };
            let build_id = record[BUILD_ID_AT..BUILD_ID_AT + length].to_vec();
            self.build_ids.insert(text(until_nul(&record[PATH_AT..])), build_id);
        }
    }

    pub fn kernel(&self) -> Module {
        Module {
            build_id: self.build_ids.get(KERNEL_PATH).cloned().unwrap_or_default(),
            ..Module::linux_kernel()
        }
    }

    /// Applies an MMAP or MMAP2 record to the address spaces in `out`. `None` if the record is too short.
    pub fn map(
        &mut self,
        raw: &RawRecord,
        time: Time,
        wall_clock: &WallClock,
        out: &mut Collector,
    ) -> Option<()> {
        const HAS_BUILD_ID: u16 = 0x4000;
        let bytes = raw.bytes;
        let pid = u32_at(bytes, mmap_offset::PID)?;
        let start = u64_at(bytes, mmap_offset::START)?;
        let length = u64_at(bytes, mmap_offset::LENGTH)?;
        let offset = u64_at(bytes, mmap_offset::FILE_OFFSET)?;
        let path_at = if raw.kind == record::MMAP { mmap_offset::MMAP_PATH } else { mmap_offset::MMAP2_PATH };
        let path = text(until_nul(bytes.get(path_at..)?));
        let mut module = Module::new(path, ModuleKind::Elf);
        let mut generation = 0;
        if raw.kind == record::MMAP2 && raw.misc & HAS_BUILD_ID != 0 {
            let id_length = usize::from(bytes[mmap_offset::BUILD_ID_LENGTH]).min(MAX_BUILD_ID_BYTES);
            module.build_id = bytes[mmap_offset::BUILD_ID..][..id_length].to_vec();
        } else if let Some(build_id) = self.build_ids.get(&module.path) {
            module.build_id.clone_from(build_id);
        } else if raw.kind == record::MMAP2 {
            module.inode = u64_at(bytes, mmap_offset::INODE).filter(|&inode| inode != 0);
            generation = u64_at(bytes, mmap_offset::INODE_GENERATION)?;
        }
        let addresses = start..start.saturating_add(length);
        if let Some(symbol) = module.path.strip_prefix(KERNEL_PATH) {
            // An end of 0 means unknown. An old perf, or simpleperf, maps far more than the kernel.
            let end = if length < MAX_KERNEL_BYTES { addresses.end } else { 0 };
            // In the kernel's mapping, the field for the file offset has the address of `symbol`.
            let anchor = if offset != 0 && !symbol.is_empty() {
                Some(Anchor { symbol: symbol.to_owned(), address: offset, end })
            } else {
                None
            };
            let build_id = if module.build_id.is_empty() { self.kernel().build_id } else { module.build_id };
            out.set_kernel(Module { anchor, build_id, ..Module::linux_kernel() });
        } else if pid == KERNEL_PID && length >= MAX_KERNEL_BYTES {
            // The mapping is ignored: an old simpleperf lets the last module run on over the kernel itself.
        } else if raw.kind == record::MMAP2 && u32_at(bytes, mmap_offset::PROTECTION) == Some(ANDROID_JIT) {
            let module =
                out.stacks.table.add_module(Module::new(module.path + ANDROID_JIT_NAME, ModuleKind::Jit));
            out.map(Some(pid), addresses, Mapping::by_address(module));
        } else if pid == KERNEL_PID {
            let module = out.stacks.table.add_module(kernel_module(&module.path));
            out.map(KERNEL_SPACE, addresses, Mapping::by_address(module));
        } else if Module::is_generated_code(&module.path) {
            let module = out.stacks.table.add_module(self.generated_code(pid, wall_clock));
            out.map(Some(pid), addresses, Mapping::by_address(module));
        } else if module.name().starts_with("jit-") && module.name().ends_with(".dump") {
            // A runtime maps this file only to tell perf where it is.
            out.stacks.table.add_module(Module { path: module.path, ..self.generated_code(pid, wall_clock) });
        } else {
            if module.build_id.is_empty() {
                module.path = Module::path_of_mapping(module.path, start);
            }
            self.code_offsets.entry(module.path.clone()).or_insert(offset);
            let module = *self.files.entry((module, generation)).or_insert_with_key(|(file, _)| {
                let mapped_at =
                    if file.inode.is_some() { wall_clock.wall_time_in_recording(time) } else { None };
                out.stacks.table.add_module(Module { pid: Some(pid), mapped_at, ..file.clone() })
            });
            out.map(Some(pid), addresses, Mapping::new(module, start, offset));
        }
        Some(())
    }

    /// The module for the code that a process's JIT compiler made. The end of its lifetime is filled in at the end of
    /// the trace.
    fn generated_code(&self, pid: u32, wall_clock: &WallClock) -> Module {
        let started = wall_clock.wall_time(self.program_starts.get(&pid).copied().unwrap_or(Time::MIN));
        Module { lifetime: started.map(|started| [started, started]), ..Module::jit(pid) }
    }
}

/// A kernel module, under the name that kallsyms gives it whether perf found its file or not.
fn kernel_module(path: &str) -> Module {
    let name = match base_name(path).split_once(".ko") {
        Some((stem, _)) => format!("[{}]", stem.replace('-', "_")),
        None => path.to_owned(),
    };
    Module::new(name, ModuleKind::LinuxModule)
}

/// Applies a KSYMBOL record, which names a BPF program or other code that the kernel generated.
pub fn kernel_symbol(raw: &RawRecord, out: &mut Collector) -> Option<()> {
    // After the header come the address, the length, a 16-bit type, 16 bits of flags, and the name.
    let start = u64_at(raw.bytes, 8)?;
    let length = u32_at(raw.bytes, 16)?;
    let name = text(until_nul(raw.bytes.get(24..)?));
    let module = out.stacks.table.add_module(Module::new("[bpf]", ModuleKind::LinuxModule));
    let mapping = Mapping { name: Some(Symbol::alone(&name)), ..Mapping::by_address(module) };
    out.map(KERNEL_SPACE, start..start.saturating_add(length.into()), mapping);
    Some(())
}
