//! Turning each copy of a stack into a plain chain of addresses, while the binaries are sure to be there.
//!
//! The file is then a tenth of the size, and any reader has whole stacks. A binary's tables lead through the copy,
//! and the kernel's walk of frame pointers goes on from where the copy ends.

use runlane_symbols::{Symbolizer, Unwinder};
use runlane_trace::base::bytes::{Cursor, Endian, text};
use runlane_trace::format::perf::record::{self, RawRecord};
use runlane_trace::os::clock;
use runlane_trace::stacks::{
    Mapping, Module, ModuleId, ModuleKind, Registers, Space, StackTable, TRUNCATION_ADDRESS, Unwind, Unwound,
};
use rustc_hash::FxHashMap;

use super::census::{Census, family_in};
use super::events::Layout;
use super::records::{self, Map, SAMPLE_START_BYTES, Task};

/// In a chain, the program's addresses follow it.
const USER: u64 = -512_i64 as u64;
/// The kernel stops at this many, and perf takes a longer chain for a damaged one.
const MAX_ADDRESSES: usize = 127;

pub struct Unwinding<'a> {
    unwinder: Unwinder<'a>,
    symbolizer: &'a Symbolizer,
    table: StackTable,
    /// By the file's identity alone. The module in the table also says in which process to look for it.
    modules: FxHashMap<Module, ModuleId>,
    spaces: FxHashMap<u32, Space>,
    chain: Vec<u64>,
    unwound: Vec<u64>,
}

/// The parts of a sample with a copy of its stack.
struct Parts<'a> {
    chain: &'a [u8],
    /// With its size.
    payload: &'a [u8],
    registers: Option<Registers>,
    memory: &'a [u8],
    rest: &'a [u8],
}

fn parts<'a>(sample: &RawRecord<'a>, layout: &Layout) -> Option<Parts<'a>> {
    const ABI_64: u64 = 2;
    let mut cursor = Cursor::new(sample.bytes.get(SAMPLE_START_BYTES..)?, Endian::Little);
    let count = cursor.u64()? as usize;
    let chain = cursor.take(count.checked_mul(8)?)?;
    let payload_at = SAMPLE_START_BYTES + 8 + 8 * count;
    let payload_bytes = if layout.has_payload { 4 + cursor.sized32()?.len() } else { 0 };
    let abi = cursor.u64()?;
    let registers = match abi {
        0 => None,
        _ if cfg!(target_arch = "aarch64") => Some(Registers {
            frame: cursor.u64()?,
            link: Some(cursor.u64()?),
            stack: cursor.u64()?,
            instruction: cursor.u64()?,
        }),
        _ => Some(Registers {
            frame: cursor.u64()?,
            stack: cursor.u64()?,
            instruction: cursor.u64()?,
            link: None,
        }),
    };
    let copy = cursor.sized64()?;
    let memory = if copy.is_empty() { copy } else { copy.get(..cursor.u64()? as usize)? };
    let payload = &sample.bytes[payload_at..payload_at + payload_bytes];
    Some(Parts { chain, payload, registers: registers.filter(|_| abi == ABI_64), memory, rest: cursor.rest })
}

/// What follows `unwound`'s last address in the chain of frame pointers, if that has it. Under recursion it is the
/// same occurrence.
fn continuation<'a>(unwound: &[u64], by_pointers: &'a [u64]) -> Option<&'a [u64]> {
    let (last, earlier) = unwound.split_last()?;
    let mut places = (0..by_pointers.len()).filter(|&at| by_pointers[at] == *last);
    let at = places.nth(earlier.iter().filter(|&address| address == last).count())?;
    Some(&by_pointers[at + 1..])
}

impl<'a> Unwinding<'a> {
    pub fn new(unwinder: Unwinder<'a>, symbolizer: &'a Symbolizer) -> Unwinding<'a> {
        Unwinding {
            unwinder,
            symbolizer,
            table: StackTable::default(),
            modules: FxHashMap::default(),
            spaces: FxHashMap::default(),
            chain: Vec::new(),
            unwound: Vec::new(),
        }
    }

    /// Takes the records that are no samples, in time order, after `census` has.
    pub fn follow(&mut self, raw: &RawRecord, census: &Census) -> Option<()> {
        let is_flagged = raw.misc & record::MISC_OUT_OR_EXEC != 0;
        match raw.kind {
            record::COMM if is_flagged => _ = self.spaces.remove(&Task::named_by(raw)?.pid),
            record::FORK if !is_flagged => {
                let (child, parent) = family_in(raw).filter(|(child, parent)| child.pid != parent.pid)?;
                self.spaces
                    .insert(child.pid, self.spaces.get(&parent.pid).map(Space::forked).unwrap_or_default());
            }
            record::EXIT => {
                let (task, _) = family_in(raw)?;
                if !census.has(task.pid) {
                    self.spaces.remove(&task.pid);
                }
            }
            record::MMAP2 => {
                let map = Map::of(raw)?;
                let pid = Task::named_by(raw)?.pid;
                let [start, length, offset] = map.place();
                let mapping = Mapping::new(self.module_of(&map, pid, census), start, offset);
                self.spaces.entry(pid).or_default().map(start..start.saturating_add(length), mapping);
            }
            _ => {}
        }
        Some(())
    }

    fn module_of(&mut self, map: &Map, pid: u32, census: &Census) -> ModuleId {
        let path = text(map.path());
        if Module::is_generated_code(&path) {
            self.symbolizer.remember_runtime(pid);
            // It has no tables, whichever process made it.
            return self.table.add_module(Module::jit(0));
        }
        let identity = Module {
            build_id: map.build_id().to_vec(),
            inode: map.inode(),
            ..Module::new(Module::path_of_mapping(path, map.place()[0]), ModuleKind::Elf)
        };
        // A container's file is reached only through a process that is still in it.
        let is_reachable = |id: &ModuleId| {
            self.unwinder.has_tables(*id) || self.table.module(*id).pid.is_some_and(|pid| census.has(pid))
        };
        if let Some(known) = self.modules.get(&identity).copied().filter(is_reachable) {
            return known;
        }
        let id = self.table.add_module(Module {
            pid: Some(pid),
            mapped_at: Some(clock::wall_nanos()),
            ..identity.clone()
        });
        self.modules.insert(identity, id);
        id
    }

    /// Adds a sample with a copy of its stack to `out`, with a chain in place of the copy.
    pub fn rewrite(&mut self, raw: &RawRecord, layout: &Layout, census: &Census, out: &mut Vec<u8>) {
        // No kernel writes one that is too short for its layout.
        let Some(parts) = parts(raw, layout) else { return };
        self.chain.clear();
        self.chain.extend(parts.chain.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word)));
        let pid = records::task_of(raw).pid;
        let mut is_whole = true;
        match (self.chain.iter().position(|&word| word == USER), parts.registers) {
            // A waker that is not recorded has no code to place its addresses in.
            (Some(user_at), _) if !census.has(pid) => self.chain.truncate(user_at),
            (Some(user_at), Some(registers)) => is_whole = self.unwind(pid, user_at, registers, parts.memory),
            _ => {}
        }
        if !is_whole || self.chain.len() > MAX_ADDRESSES {
            self.chain.truncate(MAX_ADDRESSES - 1);
            self.chain.push(TRUNCATION_ADDRESS);
        }
        let start = &raw.bytes[records::HEADER_BYTES..SAMPLE_START_BYTES];
        out.extend(records::header(
            raw.kind,
            raw.misc,
            start.len() + 8 + 8 * self.chain.len() + parts.payload.len() + parts.rest.len(),
        ));
        out.extend(start);
        out.extend((self.chain.len() as u64).to_le_bytes());
        self.chain.iter().for_each(|word| out.extend(word.to_le_bytes()));
        out.extend(parts.payload);
        out.extend(parts.rest);
    }

    /// Replaces the chain's user part, which starts after `user_at`. Returns whether it reaches the outermost frame.
    fn unwind(&mut self, pid: u32, user_at: usize, registers: Registers, memory: &[u8]) -> bool {
        let Some(space) = self.spaces.get(&pid) else { return true };
        self.unwound.clear();
        self.unwound.push(registers.instruction);
        let mut is_whole =
            self.unwinder.unwind(&self.table, space, registers, memory, &mut self.unwound) == Unwound::Whole;
        if !is_whole && let Some(further) = continuation(&self.unwound, &self.chain[user_at + 1..]) {
            let in_code = further.iter().take_while(|&&address| space.mapping_at(address).is_some());
            let count_before = self.unwound.len();
            self.unwound.extend(in_code);
            // Code without frame pointers gives a walk that ends at once.
            is_whole = self.unwound.len() > count_before && self.chain.len() <= MAX_ADDRESSES;
        }
        self.chain.truncate(user_at + 1);
        self.chain.extend(&self.unwound);
        is_whole
    }
}

#[cfg(test)]
mod tests {
    use super::continuation;

    #[test]
    fn frame_pointers_go_on_from_the_same_occurrence() {
        assert_eq!(continuation(&[1, 2, 7, 7], &[1, 7, 7, 7, 9]), Some(&[7, 9][..]));
        assert_eq!(continuation(&[1], &[1, 3]), Some(&[3][..]));
        assert_eq!(continuation(&[1, 2], &[1, 3]), None);
    }
}
