//! Turns each copy of a stack into a plain call chain while recording, when the binaries are sure to be there.
//!
//! The file is then a tenth of the size, and any reader has whole stacks. A binary's unwind tables lead through the
//! copy, and the kernel's walk of frame pointers goes on from where the copy ends.
//!
//! The *census* is the list of the recorded processes that exist at the current record.

use runlane_symbols::{Symbolizer, Unwinder};
use runlane_trace::base::bytes::{Cursor, Endian, text};
use runlane_trace::format::perf::record::{self, RawRecord};
use runlane_trace::os::clock;
use runlane_trace::stacks::{
    Mapping, Module, ModuleId, ModuleKind, Registers, Space, StackTable, TRUNCATION_ADDRESS, Unwound,
};
use rustc_hash::FxHashMap;

use super::census::{Census, task_and_parent};
use super::events::{EventRole, SampleLayout};
use super::own_events::{self, MAX_ADDRESSES};
use super::records::{self, CodeMap, PERF_CONTEXT_USER, SAMPLE_START_BYTES, Task};
use super::runtimes::{NativeStack, Runtimes};

/// Follows each process's mappings, and unwinds its samples.
pub struct Unwinding<'a> {
    unwinder: Unwinder<'a>,
    symbolizer: &'a Symbolizer,
    runtimes: &'a Runtimes,
    /// Holds only the modules.
    table: StackTable,
    /// The id of each file's module, by the file's identity alone. The module in `table` also names a process to find
    /// it in.
    modules: FxHashMap<Module, ModuleId>,
    /// Each process's mappings, by pid.
    spaces: FxHashMap<u32, Space>,
    /// By tid, for the threads of languages' runtimes: the kernel's part of the thread's latest sample. For a blocked
    /// thread that is the stack of its switch, which a look in `/proc` then joins with the runtime's frames.
    kernel_chains: FxHashMap<u32, Vec<u64>>,
    /// A reused buffer for the chain that is being rewritten.
    chain: Vec<u64>,
    /// A reused buffer for the addresses that were unwound from the copy.
    unwound: Vec<u64>,
}

/// The parts of a sample with a copy of its stack.
struct SampleParts<'a> {
    chain: &'a [u8],
    /// The tracepoint's payload, with the 32-bit size before it.
    payload: &'a [u8],
    /// `None` for a kernel thread or a 32-bit program.
    registers: Option<Registers>,
    /// The part of the stack's copy that the kernel filled.
    memory: &'a [u8],
    /// Whatever follows the copy.
    rest: &'a [u8],
}

fn split_sample<'a>(sample: &RawRecord<'a>, layout: &SampleLayout) -> Option<SampleParts<'a>> {
    const ABI_NONE: u64 = 0;
    const ABI_64: u64 = 2;
    let mut cursor = Cursor::new(sample.bytes.get(SAMPLE_START_BYTES..)?, Endian::Little);
    let count = cursor.u64()? as usize;
    let chain = cursor.take(count.checked_mul(8)?)?;
    // The chain is a 64-bit count and that many 64-bit addresses.
    let payload_start = SAMPLE_START_BYTES + 8 + 8 * count;
    let payload_bytes = if layout.has_payload { 4 + cursor.sized32()?.len() } else { 0 };
    let abi = cursor.u64()?;
    // The registers come in the order of their bits in `events::REGISTERS`.
    let registers = if abi == ABI_NONE {
        None
    } else {
        let frame = cursor.u64()?;
        let link = if cfg!(target_arch = "aarch64") { Some(cursor.u64()?) } else { None };
        let stack = cursor.u64()?;
        let instruction = cursor.u64()?;
        (abi == ABI_64).then_some(Registers { instruction, stack, frame, link })
    };
    let copy = cursor.sized64()?;
    // A copy that is not empty is followed by the number of its bytes that were filled.
    let memory = if copy.is_empty() { copy } else { copy.get(..cursor.u64()? as usize)? };
    let payload = &sample.bytes[payload_start..payload_start + payload_bytes];
    Some(SampleParts { chain, payload, registers, memory, rest: cursor.rest })
}

/// The addresses that follow the last of `unwound` in `by_pointers`, the chain of frame pointers, if that has the
/// address. Under recursion, an address that was unwound for the nth time is matched with its nth occurrence there.
fn continuation<'a>(unwound: &[u64], by_pointers: &'a [u64]) -> Option<&'a [u64]> {
    let (last, earlier) = unwound.split_last()?;
    let earlier_occurrences = earlier.iter().filter(|&address| address == last).count();
    let index =
        (0..by_pointers.len()).filter(|&index| by_pointers[index] == *last).nth(earlier_occurrences)?;
    Some(&by_pointers[index + 1..])
}

fn is_generated(table: &StackTable, space: &Space, address: u64) -> bool {
    space.mapping_at(address).is_some_and(|mapping| table.module(mapping.module).kind == ModuleKind::Jit)
}

impl<'a> Unwinding<'a> {
    pub fn new(unwinder: Unwinder<'a>, symbolizer: &'a Symbolizer, runtimes: &'a Runtimes) -> Unwinding<'a> {
        Unwinding {
            runtimes,
            unwinder,
            symbolizer,
            table: StackTable::default(),
            modules: FxHashMap::default(),
            spaces: FxHashMap::default(),
            kernel_chains: FxHashMap::default(),
            chain: Vec::new(),
            unwound: Vec::new(),
        }
    }

    /// Keeps the mappings up to date. Takes the records that are no samples, in time order, after `census` has.
    pub fn follow(&mut self, raw: &RawRecord, census: &Census) -> Option<()> {
        // On a COMM the flag marks an exec. On a FORK it marks a record that only lists an existing task.
        let is_exec_or_listed = raw.misc & record::MISC_OUT_OR_EXEC != 0;
        match raw.kind {
            record::COMM if is_exec_or_listed => self.end_program(Task::named_by(raw)?.pid, raw),
            record::FORK if !is_exec_or_listed => {
                let (child, parent) =
                    task_and_parent(raw).filter(|(child, parent)| child.pid != parent.pid)?;
                self.spaces
                    .insert(child.pid, self.spaces.get(&parent.pid).map(Space::forked).unwrap_or_default());
            }
            record::EXIT => {
                let (task, _) = task_and_parent(raw)?;
                self.kernel_chains.remove(&task.tid);
                if !census.has(task.pid) {
                    self.end_program(task.pid, raw);
                }
            }
            record::MMAP2 => {
                let map = CodeMap::of(raw)?;
                let pid = Task::named_by(raw)?.pid;
                let [start, length, offset] = map.extent();
                let mapping = Mapping::new(self.module_of(&map, pid, census), start, offset);
                self.spaces.entry(pid).or_default().map(start..start.saturating_add(length), mapping);
            }
            _ => {}
        }
        Some(())
    }

    /// Takes a sample that has no stack.
    pub fn note_bare_sample(&mut self, raw: &RawRecord) {
        if !self.kernel_chains.is_empty()
            && let Some(chain) = self.kernel_chains.get_mut(&records::task_of(raw).tid)
        {
            chain.clear();
        }
    }

    fn end_program(&mut self, pid: u32, raw: &RawRecord) {
        self.spaces.remove(&pid);
        self.runtimes.end(pid, records::time_of(raw));
    }

    fn module_of(&mut self, map: &CodeMap, pid: u32, census: &Census) -> ModuleId {
        let path = text(map.path());
        if Module::is_generated_code(&path) {
            self.symbolizer.remember_runtime(pid);
            // Generated code has no unwind tables, so one module serves for all processes.
            let any_pid = 0;
            return self.table.add_module(Module::jit(any_pid));
        }
        let [start, ..] = map.extent();
        let identity = Module {
            build_id: map.build_id().to_vec(),
            inode: map.inode(),
            ..Module::new(Module::path_of_mapping(path, start), ModuleKind::Elf)
        };
        // A container's file can be reached only through a process that is still in the container.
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

    /// Adds a sample that has a copy of its stack to `out`, with a call chain in place of the copy.
    pub fn rewrite(&mut self, raw: &RawRecord, layout: &SampleLayout, census: &Census, out: &mut Vec<u8>) {
        // No kernel writes a sample that is too short for its layout.
        let Some(parts) = split_sample(raw, layout) else { return };
        self.chain.clear();
        self.chain.extend(parts.chain.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word)));
        let pid = records::task_of(raw).pid;
        let mut is_whole = true;
        match (self.chain.iter().position(|&word| word == PERF_CONTEXT_USER), parts.registers) {
            // The mappings of a waker that is not recorded are unknown, so only its kernel part is kept.
            (Some(user_marker), _) if !census.has(pid) => self.chain.truncate(user_marker),
            (Some(user_marker), Some(registers)) => {
                is_whole = self.unwind(raw, layout, user_marker, (registers, parts.memory))
            }
            _ => {}
        }
        self.write(raw, is_whole, parts.payload, parts.rest, out);
    }

    /// Like [`Self::rewrite`], for a sample of the recorder's own that has a call chain.
    pub fn rewrite_own(&mut self, raw: &RawRecord, out: &mut Vec<u8>) -> Option<()> {
        let mut cursor = Cursor::new(raw.bytes.get(SAMPLE_START_BYTES..)?, Endian::Little);
        let count = cursor.u64()? as usize;
        self.chain.clear();
        self.chain.extend(cursor.take(8 * count)?.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word)));
        let from_payload = cursor.rest;
        let payload = &from_payload[..4 + cursor.sized32()?.len()];
        let is_whole = match own_events::blocked_stack_in(cursor.rest) {
            Some(copy) => self.unwind_blocked(raw, copy),
            None => true,
        };
        self.write(raw, is_whole, payload, &[], out);
        Some(())
    }

    /// Unwinds a wait whose chain has its instruction and its runtime's frames. Returns whether the chain is whole.
    fn unwind_blocked(&mut self, raw: &RawRecord, copy @ (pointer, memory): (u64, &[u8])) -> bool {
        let task = records::task_of(raw);
        let user_marker = self.chain.iter().position(|&word| word == PERF_CONTEXT_USER).unwrap_or(0);
        let (Some(space), [_, instruction, seen_frames @ ..]) =
            (self.spaces.get(&task.pid), &self.chain[user_marker..])
        else {
            self.chain.truncate(user_marker);
            return true;
        };
        self.unwound.clear();
        self.unwound.push(*instruction);
        let unwound = self.unwinder.unwind_blocked(
            &self.table,
            space,
            [*instruction, pointer],
            memory,
            &mut self.unwound,
        );
        let mut stack = NativeStack {
            task,
            time: records::time_of(raw),
            addresses: &mut self.unwound,
            is_whole: unwound == Unwound::Whole,
            seen_frames: Some(seen_frames),
            is_in_kernel: true,
            is_cpu_sample: false,
            reached: None,
            copy,
            is_code: &|address| space.mapping_at(address).is_some(),
            is_generated: &|address| is_generated(&self.table, space, address),
        };
        if let Some(runtime) = self.runtimes.of(task.pid) {
            runtime.lock().add_frames(&mut stack);
        }
        let is_whole = stack.is_whole;
        self.chain.truncate(user_marker + 1);
        if let Some(of_switch) = self.kernel_chains.get(&task.tid).filter(|chain| !chain.is_empty()) {
            self.chain.splice(..user_marker, of_switch.iter().copied());
        }
        self.chain.extend(&self.unwound);
        is_whole
    }

    /// Adds the sample `raw` to `out`, with the present chain, and then `payload` and `rest`.
    fn write(&mut self, raw: &RawRecord, is_whole: bool, payload: &[u8], rest: &[u8], out: &mut Vec<u8>) {
        if !is_whole || self.chain.len() > MAX_ADDRESSES {
            self.chain.truncate(MAX_ADDRESSES - 1);
            self.chain.push(TRUNCATION_ADDRESS);
        }
        self.runtimes.frames.define(&self.chain, records::task_of(raw), records::time_of(raw), out);
        let start = &raw.bytes[records::HEADER_BYTES..SAMPLE_START_BYTES];
        let chain_bytes = size_of::<u64>() * (1 + self.chain.len());
        let body_bytes = start.len() + chain_bytes + payload.len() + rest.len();
        out.extend(records::header(raw.kind, raw.misc, body_bytes));
        out.extend(start);
        out.extend((self.chain.len() as u64).to_le_bytes());
        for word in &self.chain {
            out.extend(word.to_le_bytes());
        }
        out.extend(payload);
        out.extend(rest);
    }

    /// Replaces the chain's user part, which starts after the index `user_marker`. Returns whether the chain then
    /// reaches the outermost frame.
    fn unwind(
        &mut self,
        raw: &RawRecord,
        layout: &SampleLayout,
        user_marker: usize,
        (registers, memory): (Registers, &[u8]),
    ) -> bool {
        let task = records::task_of(raw);
        let Some(space) = self.spaces.get(&task.pid) else { return true };
        let runtime = self.runtimes.of(task.pid);
        let own_code = runtime.as_ref().map_or(0..0, |runtime| runtime.lock().own_code());
        self.unwound.clear();
        self.unwound.push(registers.instruction);
        let (unwound, reached) =
            self.unwinder.unwind_until(&self.table, space, (registers, memory), own_code, &mut self.unwound);
        let mut is_whole = unwound == Unwound::Whole;
        if !is_whole
            && reached.is_none()
            && let Some(further) = continuation(&self.unwound, &self.chain[user_marker + 1..])
        {
            let in_code = further.iter().take_while(|&&address| space.mapping_at(address).is_some());
            let count_before = self.unwound.len();
            self.unwound.extend(in_code);
            // The chain counts as whole only if the frame pointers added a caller, since in code without them the walk
            // ends at once. It must also be within the kernel's limit on length.
            is_whole = self.unwound.len() > count_before && self.chain.len() <= MAX_ADDRESSES;
        }
        if let Some(runtime) = runtime {
            let kernel_chain = self.kernel_chains.entry(task.tid).or_default();
            kernel_chain.clear();
            if layout.role != EventRole::CpuSample {
                kernel_chain.extend(&self.chain[..user_marker]);
            }
            let mut stack = NativeStack {
                task,
                time: records::time_of(raw),
                addresses: &mut self.unwound,
                is_whole,
                seen_frames: None,
                is_in_kernel: user_marker > 0,
                is_cpu_sample: layout.role == EventRole::CpuSample,
                reached,
                copy: (registers.stack, memory),
                is_code: &|address| space.mapping_at(address).is_some(),
                is_generated: &|address| is_generated(&self.table, space, address),
            };
            runtime.lock().add_frames(&mut stack);
            is_whole = stack.is_whole;
        }
        self.chain.truncate(user_marker + 1);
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
