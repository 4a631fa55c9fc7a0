//! The records that say which file lies where in memory, and the build ids of those files.

use rustc_hash::FxHashMap;

use super::dating::Dating;
use super::record::{self, RawRecord};
use crate::base::bytes::{text, u32_at, u64_at, until_nul};
use crate::event::Time;
use crate::stacks::{Anchor, Collector, Mapping, Module, ModuleId, ModuleKind, Symbol, base_name};

const KERNEL: &str = "[kernel.kallsyms]";
const LARGEST_KERNEL: u64 = 256 << 20;
/// simpleperf's flag for a method that Android compiled. Each batch of them has a path of its own.
const ANDROID_JIT: u32 = 0x4000;
pub const ANDROID_JIT_NAME: &str = "/[jit]";

#[derive(Default)]
pub struct Mappings {
    /// By path.
    build_ids: FxHashMap<String, Vec<u8>>,
    /// Where in each file its first mapped code starts.
    pub code_offsets: FxHashMap<String, u64>,
    /// By the file's identity and its inode's generation. The module in the table adds who first mapped it, and when.
    files: FxHashMap<(Module, u64), ModuleId>,
    /// By pid: when each process began its program, as far as the trace says.
    pub program_starts: FxHashMap<u32, Time>,
}

impl Mappings {
    /// `records` are those of the build id feature.
    pub fn learn_build_ids(&mut self, mut records: &[u8]) {
        const HAS_LENGTH: u32 = 0x8000;
        while let Some(header) = u32_at(records, 4)
            && let Some(record) =
                records.split_off(..(header >> 16) as usize).filter(|record| record.len() > 36)
        {
            let length = if header & HAS_LENGTH != 0 { usize::from(record[32]).min(20) } else { 20 };
            self.build_ids.insert(text(until_nul(&record[36..])), record[12..12 + length].to_vec());
        }
    }

    pub fn kernel(&self) -> Module {
        Module { build_id: self.build_ids.get(KERNEL).cloned().unwrap_or_default(), ..Module::linux_kernel() }
    }

    /// Takes an MMAP or an MMAP2. `None` if it is too short.
    pub fn map(&mut self, raw: &RawRecord, time: Time, dating: &Dating, out: &mut Collector) -> Option<()> {
        const HAS_BUILD_ID: u16 = 0x4000;
        let bytes = raw.bytes;
        let pid = u32_at(bytes, 8)?;
        let start = u64_at(bytes, 16)?;
        let length = u64_at(bytes, 24)?;
        let offset = u64_at(bytes, 32)?;
        let path = text(until_nul(bytes.get(if raw.kind == record::MMAP { 40 } else { 72 }..)?));
        let mut module = Module::new(path, ModuleKind::Elf);
        let mut generation = 0;
        if raw.kind == record::MMAP2 && raw.misc & HAS_BUILD_ID != 0 {
            module.build_id = bytes[44..44 + usize::from(bytes[40]).min(20)].to_vec();
        } else if let Some(build_id) = self.build_ids.get(&module.path) {
            module.build_id.clone_from(build_id);
        } else if raw.kind == record::MMAP2 {
            module.inode = u64_at(bytes, 48).filter(|&inode| inode != 0);
            generation = u64_at(bytes, 56)?;
        }
        let addresses = start..start.saturating_add(length);
        if let Some(symbol) = module.path.strip_prefix(KERNEL) {
            // An old perf, or simpleperf, maps far more than the kernel.
            let end = if length < LARGEST_KERNEL { addresses.end } else { 0 };
            let anchor = (offset != 0 && !symbol.is_empty()).then(|| Anchor {
                symbol: symbol.to_owned(),
                address: offset,
                end,
            });
            let build_id = if module.build_id.is_empty() { self.kernel().build_id } else { module.build_id };
            out.set_kernel(Module { anchor, build_id, ..Module::linux_kernel() });
        } else if pid == u32::MAX && length >= LARGEST_KERNEL {
            // An old simpleperf lets the last module run on over the kernel itself.
        } else if raw.kind == record::MMAP2 && u32_at(bytes, 64) == Some(ANDROID_JIT) {
            let module =
                out.stacks.table.add_module(Module::new(module.path + ANDROID_JIT_NAME, ModuleKind::Jit));
            out.map(Some(pid), addresses, Mapping::by_address(module));
        } else if pid == u32::MAX {
            let module = out.stacks.table.add_module(kernel_module(&module.path));
            out.map(None, addresses, Mapping::by_address(module));
        } else if Module::is_generated_code(&module.path) {
            let module = out.stacks.table.add_module(self.generated_code(pid, dating));
            out.map(Some(pid), addresses, Mapping::by_address(module));
        } else if module.name().starts_with("jit-") && module.name().ends_with(".dump") {
            // A runtime maps this file only to tell perf where it is.
            out.stacks.table.add_module(Module { path: module.path, ..self.generated_code(pid, dating) });
        } else {
            if module.build_id.is_empty() {
                module.path = Module::path_of_mapping(module.path, start);
            }
            self.code_offsets.entry(module.path.clone()).or_insert(offset);
            let module = *self.files.entry((module, generation)).or_insert_with_key(|(file, _)| {
                let mapped_at = file.inode.and_then(|_| dating.wall_time_within(time));
                out.stacks.table.add_module(Module { pid: Some(pid), mapped_at, ..file.clone() })
            });
            out.map(Some(pid), addresses, Mapping::new(module, start, offset));
        }
        Some(())
    }

    /// The end of its lifetime is filled in at the end of the trace.
    fn generated_code(&self, pid: u32, dating: &Dating) -> Module {
        let started = dating.wall_time(self.program_starts.get(&pid).copied().unwrap_or(Time::MIN));
        Module { lifetime: started.map(|started| [started, started]), ..Module::jit(pid) }
    }
}

/// Under the name that kallsyms gives it, whether perf found its file or not.
fn kernel_module(path: &str) -> Module {
    let name = match base_name(path).split_once(".ko") {
        Some((stem, _)) => format!("[{}]", stem.replace('-', "_")),
        None => path.to_owned(),
    };
    Module::new(name, ModuleKind::LinuxModule)
}

/// Takes the record that names a BPF program, or other code that the kernel made.
pub fn kernel_symbol(raw: &RawRecord, out: &mut Collector) -> Option<()> {
    let start = u64_at(raw.bytes, 8)?;
    let length = u32_at(raw.bytes, 16)?;
    let name = text(until_nul(raw.bytes.get(24..)?));
    let module = out.stacks.table.add_module(Module::new("[bpf]", ModuleKind::LinuxModule));
    let mapping = Mapping { name: Some(Symbol::alone(&name)), ..Mapping::by_address(module) };
    out.map(None, start..start.saturating_add(length.into()), mapping);
    Some(())
}
