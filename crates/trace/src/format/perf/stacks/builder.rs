//! The sequential half of the pass that reads stacks. It takes records in time order, keeps each process's mappings
//! up to date, and turns each sample's addresses into frames.
//!
//! A sample is *deferred* if the kernel writes the user part of its stack later, in a record with the same *cookie*. A
//! *space* is one process's mappings.

use rustc_hash::{FxHashMap, FxHashSet};

use super::chain_cache::ChainCache;
use super::decode::{Content, DEFERRED_CONTEXT, FIRST_MARKER, KERNEL_CONTEXT, StackMeaning, StackRecord};
use super::mappings::{self, KERNEL_PID, Mappings};
use super::runtimes;
use super::wall_clock::WallClock;
use crate::base::bytes::{Cursor, Endian, u32_at, u64_at};
use crate::base::limits;
use crate::event::Time;
use crate::format::linux::Task;
use crate::format::payloads::Payloads;
use crate::format::perf::attr::{USER_CONTEXT, counted};
use crate::format::perf::record::{self, RawRecord};
use crate::stacks::{Collector, FrameId, Occurrence, StackId};

/// Set on a pid, it names the address space that the process had before its exec. No real pid has this bit.
const BEFORE_EXEC: u32 = 1 << 31;
/// In place of a pid: the kernel's address space.
const KERNEL_SPACE: Option<u32> = None;

/// A sample that awaits the user part of its stack, with the frames of its kernel part.
type DeferredSample = (Time, StackMeaning, Vec<FrameId>);

pub struct StackBuilder<'a, 'b> {
    pub out: &'a mut Collector<'b>,
    mappings: Mappings,
    wall_clock: WallClock<'a>,
    /// The time of the latest sample.
    last_time: Time,
    /// The frames of the sample in hand, innermost first.
    frames: Vec<FrameId>,
    /// By tid and cookie.
    deferred: FxHashMap<(i32, u64), Vec<DeferredSample>>,
    /// The processes that have called exec, and have not been sampled in their new program yet.
    execing: FxHashSet<u32>,
    chain_cache: ChainCache,
}

fn add_occurrence(out: &mut Collector, time: Time, meaning: StackMeaning, stack: StackId) {
    out.stacks.add(
        meaning.role,
        meaning.tid,
        Occurrence { weight: meaning.weight, ..Occurrence::new(time, stack) },
    );
}

impl<'a, 'b> StackBuilder<'a, 'b> {
    pub fn new(out: &'a mut Collector<'b>, mappings: Mappings, wall_clock: WallClock<'a>) -> Self {
        StackBuilder {
            out,
            mappings,
            wall_clock,
            last_time: Time::MIN,
            frames: Vec::new(),
            deferred: FxHashMap::default(),
            execing: FxHashSet::default(),
            chain_cache: ChainCache::default(),
        }
    }

    /// Stores the samples that are still deferred, ends the lifetimes of generated code, and returns the mappings.
    pub fn finish(self) -> Mappings {
        // A thread that never returned to its own code has no user part.
        let mut unfinished: Vec<_> = self.deferred.into_iter().collect();
        unfinished.sort_by_key(|&(key, _)| key);
        for (time, meaning, frames) in unfinished.into_iter().flat_map(|(_, samples)| samples) {
            let stack = self.out.stack(&frames);
            add_occurrence(self.out, time, meaning, stack);
        }
        for module in self.out.stacks.table.modules_mut() {
            if let Some([_, end]) = &mut module.lifetime {
                *end = self.wall_clock.wall_time(self.last_time).unwrap_or(*end);
            }
        }
        self.mappings
    }

    /// Fetches what applying `record` will need from memory.
    #[inline]
    pub fn expect(&self, record: &StackRecord) {
        self.chain_cache.prefetch(record.key);
    }

    /// Stores a sample's stack, or applies another record to the mappings.
    #[inline]
    pub fn apply(&mut self, record: &StackRecord, payloads: &Payloads) {
        let bytes = payloads.get(record.bytes);
        let Content::Chain(meaning) = record.content else {
            match record.content {
                Content::Frame => _ = runtimes::define_frame(bytes, self.out),
                Content::Note => _ = runtimes::note(bytes, self.out),
                _ if let Some(raw) = RawRecord::parse(bytes) => {
                    _ = self.side_band(&raw, record.task, record.time)
                }
                _ => {}
            }
            return;
        };
        if record.time < Time::MAX {
            self.last_time = record.time;
        }
        let pid = record.task.tgid as u32;
        let is_cacheable = record.stack_copy.is_none()
            && bytes.len() <= 8 * limits::STACK_DEPTH
            && !self.execing.contains(&pid);
        if is_cacheable && let Some(stack) = self.chain_cache.get(pid, record.key) {
            add_occurrence(self.out, record.time, meaning, stack);
            return;
        }
        let wants_user_part = record.stack_copy.is_none();
        let cookie = self.locate(record.task, bytes, wants_user_part);
        if let Some(&(registers, memory)) = record.stack_copy.as_deref() {
            let memory = payloads.get(memory);
            let space = self.space_of(record.task, registers.instruction);
            let only_collects_chains = self.out.wanted_chains.is_some();
            if only_collects_chains {
                self.out.keep_chain((record.task.tid, record.time), space, registers, memory);
                return;
            }
            self.out.unwind(space, registers, memory, &mut self.frames);
        }
        match cookie {
            Some(cookie) => {
                let sample = (record.time, meaning, self.frames.clone());
                self.deferred.entry((record.task.tid, cookie)).or_default().push(sample);
            }
            None => {
                if meaning.is_cut_short {
                    self.out.truncate(&mut self.frames);
                }
                let stack = self.out.stack(&self.frames);
                if is_cacheable {
                    self.chain_cache.insert(pid, record.key, stack);
                }
                add_occurrence(self.out, record.time, meaning, stack);
            }
        }
    }

    /// The address space that a sample's user addresses belong to. `leaf` is the innermost of them.
    ///
    /// An exec replaces the mappings well before the thread leaves the old program's call. So until a process is seen
    /// in its new program, a sample in the kernel whose leaf is unmapped belongs to the old one.
    #[inline]
    fn space_of(&mut self, task: Task, leaf: u64) -> u32 {
        let pid = task.tgid as u32;
        if self.execing.is_empty() || !self.execing.contains(&pid) {
            return pid;
        }
        // Only the kernel's frames have been located so far.
        let is_in_kernel = !self.frames.is_empty();
        if is_in_kernel && self.out.space(Some(pid)).mapping_at(leaf).is_none() {
            return pid | BEFORE_EXEC;
        }
        self.execing.remove(&pid);
        *self.out.space(Some(pid | BEFORE_EXEC)) = Default::default();
        pid
    }

    /// Fills `frames` from a call chain. Returns the cookie of a user part that comes later.
    #[inline]
    fn locate(&mut self, task: Task, chain: &[u8], wants_user_part: bool) -> Option<u64> {
        self.frames.clear();
        let mut words = chain.as_chunks::<8>().0;
        let mut context = USER_CONTEXT;
        loop {
            let address_count = words
                .iter()
                .position(|&word| u64::from_le_bytes(word) >= FIRST_MARKER)
                .unwrap_or(words.len());
            let addresses = words[..address_count]
                .iter()
                .map(|&word| u64::from_le_bytes(word))
                .filter(|&address| address != 0);
            match context {
                KERNEL_CONTEXT => self.out.locate(KERNEL_SPACE, addresses, &mut self.frames),
                USER_CONTEXT if wants_user_part && let Some(leaf) = addresses.clone().next() => {
                    let space = self.space_of(task, leaf);
                    self.out.locate(Some(space), addresses, &mut self.frames)
                }
                // The addresses of a guest or a hypervisor are in none of this machine's modules.
                _ => {}
            }
            context = u64::from_le_bytes(*words.get(address_count)?);
            words = &words[address_count + 1..];
            if context == DEFERRED_CONTEXT {
                return words.first().map(|&cookie| u64::from_le_bytes(cookie));
            }
        }
    }

    /// Applies a record that is not a sample. `None` if it is too short, or completes no sample.
    #[inline(never)]
    fn side_band(&mut self, raw: &RawRecord, task: Task, time: Time) -> Option<()> {
        // Cached stacks are stale once the mappings that they were looked up in change.
        match (raw.kind, u32_at(raw.body(), 0)?) {
            (record::DEFERRED_CHAIN, _) => {}
            (record::KERNEL_SYMBOL, _) | (_, KERNEL_PID) => self.chain_cache = ChainCache::default(),
            (_, pid) => self.chain_cache.forget(pid),
        }
        match raw.kind {
            record::MMAP | record::MMAP2 => self.mappings.map(raw, time, &self.wall_clock, self.out)?,
            record::KERNEL_SYMBOL => mappings::kernel_symbol(raw, self.out)?,
            // The decoder passes on only the COMM records that come from an exec.
            record::COMM => {
                let pid = u32_at(raw.body(), 0)?;
                *self.out.space(Some(pid | BEFORE_EXEC)) = std::mem::take(self.out.space(Some(pid)));
                self.execing.insert(pid);
                self.mappings.program_starts.insert(pid, time);
            }
            record::FORK => {
                let child = u32_at(raw.body(), 0)?;
                let parent = u32_at(raw.body(), 4)?;
                if child != parent {
                    // For a process that was already running, runlane's recorder gives its start time here, and perf
                    // gives 0.
                    self.mappings.program_starts.insert(child, Time::from_nanos(u64_at(raw.body(), 16)?));
                    // A fork that perf made up is followed by the process's real mappings, so nothing is inherited.
                    if raw.misc & record::MISC_OUT_OR_EXEC == 0 {
                        self.out.fork(parent, child);
                    }
                }
            }
            // Only DEFERRED_CHAIN is left.
            _ => {
                let mut rest = Cursor::new(raw.body(), Endian::Little);
                let cookie = rest.u64()?;
                let chain = counted(&mut rest, 8)?;
                let wants_user_part = true;
                self.locate(task, chain, wants_user_part);
                for (time, meaning, mut frames) in self.deferred.remove(&(task.tid, cookie))? {
                    frames.extend(&self.frames);
                    let stack = self.out.stack(&frames);
                    add_occurrence(self.out, time, meaning, stack);
                }
            }
        }
        Some(())
    }
}
