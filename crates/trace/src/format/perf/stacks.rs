//! The pass that reads stacks. Workers pick the records apart, and mappings are applied in time order.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use rustc_hash::{FxHashMap, FxHashSet};
use twox_hash::XxHash3_128;

use super::attr::{Code, Stamp, USER_CONTEXT, counted};
use super::dating::Dating;
use super::header::feature;
use super::known_chains::KnownChains;
use super::mappings::{self, Mappings};
use super::purpose::{self, Purpose};
use super::record::{self, RawRecord};
use super::{Perf, simpleperf};
use crate::base::batch::Droppable;
use crate::base::bytes::{Cursor, Endian, u32_at, u64_at};
use crate::base::error::Fallible;
use crate::base::limits;
use crate::base::monitor::Monitor;
use crate::event::{Kinds, Tid, Time};
use crate::format::linux::Task;
use crate::format::merge::{self, Timed};
use crate::format::payloads::{Payload, Payloads};
use crate::format::reader::{Chunk, Decoded, Scratch};
use crate::stacks::{Collector, FrameId, Occurrence, Registers, Role, StackId};

/// In a chain, these say whose addresses follow.
const KERNEL: u64 = -128_i64 as u64;
const USER: u64 = USER_CONTEXT;
/// A cookie follows, under which the user part comes later.
const DEFERRED: u64 = -640_i64 as u64;
const FIRST_MARKER: u64 = -4095_i64 as u64;

/// With a pid, it stands for the memory that the process had before its exec. No pid has this bit.
const BEFORE_EXEC: u32 = 1 << 31;

/// What the index found for this pass.
#[derive(Default)]
pub struct StackRecords {
    pub chunks: Vec<Chunk>,
    /// The places of the attributes that have a sample without a payload.
    pub sampled_events: BTreeSet<usize>,
    pub build_ids: Vec<u8>,
    pub kallsyms: Option<Range<u64>>,
}

struct Item {
    time: Time,
    /// Whose memory it concerns, with the ids that mappings have.
    task: Task,
    /// A chain, or a whole record.
    bytes: Payload,
    /// Of a chain.
    hash: u128,
    stack: Option<Meaning>,
    copy: Option<Box<(Registers, Payload)>>,
}

#[derive(Clone, Copy)]
struct Meaning {
    role: Role,
    tid: Tid,
    weight: u64,
    /// The kernel stopped walking at its limit on the length of a chain.
    is_cut_short: bool,
}

impl Droppable for Item {}

impl Timed for Item {
    fn time(&self) -> Time {
        self.time
    }
}

pub fn read(perf: &Perf, out: &mut Collector, monitor: &Monitor) -> Fallible<()> {
    let is_arm = matches!(perf.legend.machine.as_str(), "aarch64" | "arm64");
    let names = &perf.names;
    let purposes;
    (purposes, out.stacks.sampling) = purpose::choose(perf, names);
    let decoder = Decoder {
        perf,
        purposes,
        are_left_out: names.iter().map(|_| AtomicBool::new(false)).collect(),
        throttlings: AtomicU64::new(0),
        has_waking: out.has_waking,
        is_arm,
    };
    let mut mappings = Mappings::default();
    mappings.learn_build_ids(&perf.header.feature(&perf.source, feature::BUILD_IDS)?);
    mappings.learn_build_ids(&perf.stacks.build_ids);
    out.set_kernel(mappings.kernel());
    let mut joiner = Joiner {
        out,
        mappings,
        dating: Dating::new(perf),
        last_time: Time::MIN,
        frames: Vec::new(),
        deferred: FxHashMap::default(),
        execing: FxHashSet::default(),
        known: KnownChains::default(),
    };
    let decode =
        |chunk: &Chunk, scratch: &mut Scratch, out: &mut Decoded<Item>| decoder.chunk(chunk, scratch, out);
    let problems =
        merge::merge_stacks(&perf.stacks.chunks, &decode, Vec::new(), monitor, |item, payloads| {
            joiner.item(item, payloads);
            joiner.out.flow()
        })?;
    // A thread that never returned to its own code has no user part.
    let mut unfinished: Vec<_> = std::mem::take(&mut joiner.deferred).into_iter().collect();
    unfinished.sort_by_key(|&(key, _)| key);
    for (time, meaning, frames) in unfinished.into_iter().flat_map(|(_, waiting)| waiting) {
        let stack = joiner.out.stack(&frames);
        add(joiner.out, time, meaning, stack);
    }
    for [_, end] in
        joiner.out.stacks.table.modules_mut().iter_mut().filter_map(|module| module.lifetime.as_mut())
    {
        *end = joiner.dating.wall_time(joiner.last_time).unwrap_or(*end);
    }
    let left_out =
        names.iter().zip(&decoder.are_left_out).filter(|(_, is_left_out)| is_left_out.load(Relaxed));
    joiner.out.note_unused_events(left_out.map(|(name, _)| name.as_str()));
    if let count @ 1.. = decoder.throttlings.load(Relaxed) {
        joiner.out.stacks.notes.push(format!("The kernel paused its sampling ({count} in all), so some code ran for longer than its samples say; record at a lower frequency."));
    }
    joiner.out.stacks.problems.merge(&problems);
    simpleperf::name_frames(perf, &joiner.mappings, &mut joiner.out.stacks.table)
}

struct Decoder<'a> {
    perf: &'a Perf,
    purposes: Vec<Purpose>,
    /// For each event, whether it had samples that are not used.
    are_left_out: Vec<AtomicBool>,
    throttlings: AtomicU64,
    has_waking: bool,
    is_arm: bool,
}

impl Decoder<'_> {
    fn chunk(&self, chunk: &Chunk, scratch: &mut Scratch, out: &mut Decoded<Item>) -> Fallible<()> {
        let bytes = chunk.read(&self.perf.records, &mut scratch.read, &mut out.problems)?;
        let mut rest = bytes;
        while let Some(raw) = RawRecord::parse(rest) {
            if let Some(stamp) = self.perf.header.attrs.stamp(&raw)
                && self.record(&raw, stamp, out).is_none()
            {
                out.problems.damaged("the sample", chunk.bytes.start + (bytes.len() - rest.len()) as u64);
            }
            rest = rest.get(raw.extent() as usize..).unwrap_or_default();
        }
        Ok(())
    }

    /// `None` if it is too short.
    #[inline]
    fn record(&self, raw: &RawRecord, stamp: Stamp, out: &mut Decoded<Item>) -> Option<()> {
        let is_flagged = raw.misc & record::MISC_OUT_OR_EXEC != 0;
        let is_needed = match raw.kind {
            record::SAMPLE => return self.sample(raw, stamp, out),
            record::MMAP | record::MMAP2 => !is_flagged,
            record::FORK => true,
            record::COMM => is_flagged,
            record::THROTTLE => {
                self.throttlings.fetch_add(1, Relaxed);
                false
            }
            record::KERNEL_SYMBOL | record::DEFERRED_CHAIN => true,
            _ => false,
        };
        if is_needed {
            let bytes = out.payloads.add(raw.bytes);
            out.records.push(Item {
                time: stamp.time(),
                task: stamp.task(),
                bytes,
                hash: 0,
                stack: None,
                copy: None,
            });
        }
        Some(())
    }

    #[inline]
    fn sample(&self, raw: &RawRecord, stamp: Stamp, out: &mut Decoded<Item>) -> Option<()> {
        let event = self.perf.header.attrs.list.element_offset(stamp.attr)?;
        let purpose = self.purposes[event];
        if matches!(purpose, Purpose::None | Purpose::Unused) {
            self.are_left_out[event].store(purpose == Purpose::Unused, Relaxed);
            return Some(());
        }
        let mut code = stamp.attr.code(raw)?;
        let mut task = stamp.task();
        let time = stamp.time();
        let host_tid = |task: Task| {
            if task.tid == 0 { Tid::IDLE } else { Tid(self.perf.on_host(task, time).tid as u32) }
        };
        let period = code.period.unwrap_or_else(|| stamp.attr.usual_period());
        let (role, tid, weight) = match purpose {
            Purpose::Sample => (Role::Sample, host_tid(task), period),
            Purpose::Switch => (Role::Stop, host_tid(task), 0),
            // A long wait is written as it ends, by another thread, with all about it in the payload.
            Purpose::OffCpu
                if time < Time::MAX
                    && let Some(payload) = stamp.attr.payload(raw) =>
            {
                task = Task { tid: u32_at(payload, 0)? as i32, tgid: u32_at(payload, 4)? as i32 };
                code = Code {
                    chain: counted(&mut Cursor::new(payload.get(16..)?, Endian::Little), 8)?,
                    ..Code::default()
                };
                (Role::Waited, host_tid(task), u64_at(payload, 8)?)
            }
            Purpose::OffCpu => (Role::Waited, host_tid(task), period),
            Purpose::Tracepoint | Purpose::None | Purpose::Unused => {
                let mut meaning = None;
                if stamp.attr.tracepoint.is_some() {
                    let wanted = Kinds::SWITCHES | Kinds::WAKE_UPS;
                    self.perf.tracepoints.decode(
                        stamp.attr.payload(raw)?,
                        wanted,
                        &mut out.payloads,
                        |_, event| {
                            meaning = event.stack_role(self.has_waking);
                        },
                    )?;
                }
                let Some((role, tid)) = meaning else { return Some(()) };
                (role, tid, 0)
            }
        };
        let copy =
            self.registers(&code).map(|registers| Box::new((registers, out.payloads.add(code.memory))));
        const MODE_MASK: u16 = 7;
        let context = if raw.misc & MODE_MASK == 1 { KERNEL } else { USER };
        let bytes = match code.instruction {
            Some(instruction) if code.chain.len() <= 8 && (copy.is_none() || context == KERNEL) => {
                out.payloads.add([context, instruction].map(u64::to_le_bytes).as_flattened())
            }
            _ => out.payloads.add(code.chain),
        };
        let hash = XxHash3_128::oneshot(out.payloads.get(bytes));
        let is_cut_short = copy.is_none() && is_at_limit(code.chain, stamp.attr.max_chain_length());
        let meaning = Meaning { role, tid, weight, is_cut_short };
        out.records.push(Item { time, task, bytes, hash, stack: Some(meaning), copy });
        Some(())
    }

    fn registers(&self, code: &Code) -> Option<Registers> {
        let (mask, values) = Some(code.registers).filter(|&(mask, _)| mask != 0)?;
        let value = |bit: u32| {
            u64_at(values, 8 * (mask & ((1 << bit) - 1)).count_ones() as usize)
                .filter(|_| mask >> bit & 1 == 1)
        };
        Some(match self.is_arm {
            true => Registers {
                frame: value(29)?,
                link: Some(value(30)?),
                stack: value(31)?,
                instruction: value(32)?,
            },
            false => Registers { frame: value(6)?, stack: value(7)?, instruction: value(8)?, link: None },
        })
    }
}

/// The markers between a chain's parts do not count towards the limit.
#[inline]
fn is_at_limit(chain: &[u8], max_length: usize) -> bool {
    let words = chain.as_chunks::<8>().0;
    words.len() >= max_length
        && words.iter().filter(|&&word| u64::from_le_bytes(word) < FIRST_MARKER).count() == max_length
}

type Unfinished = (Time, Meaning, Vec<FrameId>);

struct Joiner<'a, 'b> {
    out: &'a mut Collector<'b>,
    mappings: Mappings,
    dating: Dating<'a>,
    last_time: Time,
    frames: Vec<FrameId>,
    /// Stacks that await their user part, by tid and cookie.
    deferred: FxHashMap<(i32, u64), Vec<Unfinished>>,
    /// Processes that have not been seen in their new program yet.
    execing: FxHashSet<u32>,
    known: KnownChains,
}

fn add(out: &mut Collector, time: Time, meaning: Meaning, stack: StackId) {
    out.stacks.add(
        meaning.role,
        meaning.tid,
        Occurrence { weight: meaning.weight, ..Occurrence::new(time, stack) },
    );
}

impl Joiner<'_, '_> {
    #[inline]
    fn item(&mut self, item: &Item, payloads: &Payloads) {
        let bytes = payloads.get(item.bytes);
        let Some(meaning) = item.stack else {
            RawRecord::parse(bytes).and_then(|raw| self.side_band(&raw, item.task, item.time));
            return;
        };
        if item.time < Time::MAX {
            self.last_time = item.time;
        }
        let pid = item.task.tgid as u32;
        let is_repeatable =
            item.copy.is_none() && bytes.len() <= 8 * limits::STACK_DEPTH && !self.execing.contains(&pid);
        if let Some(stack) = self.known.get(pid, item.hash).filter(|_| is_repeatable) {
            return add(self.out, item.time, meaning, stack);
        }
        let cookie = self.locate(item.task, bytes, item.copy.is_none());
        if let Some(copy) = &item.copy {
            let space = self.space_of(item.task, copy.0.instruction);
            if self.out.wanted_chains.is_some() {
                return self.out.keep_chain((item.task.tid, item.time), space, copy.0, payloads.get(copy.1));
            }
            self.out.unwind(space, copy.0, payloads.get(copy.1), &mut self.frames);
        }
        match cookie {
            Some(cookie) => self.deferred.entry((item.task.tid, cookie)).or_default().push((
                item.time,
                meaning,
                self.frames.clone(),
            )),
            None => {
                if meaning.is_cut_short {
                    self.out.truncate(&mut self.frames);
                }
                let stack = self.out.stack(&self.frames);
                if is_repeatable {
                    self.known.insert(pid, item.hash, stack);
                }
                add(self.out, item.time, meaning, stack);
            }
        }
    }

    /// An exec replaces the mappings well before the thread leaves the old program's call.
    #[inline]
    fn space_of(&mut self, task: Task, leaf: u64) -> u32 {
        let pid = task.tgid as u32;
        if self.execing.is_empty() || !self.execing.contains(&pid) {
            return pid;
        }
        if !self.frames.is_empty() && self.out.space(Some(pid)).mapping_at(leaf).is_none() {
            return pid | BEFORE_EXEC;
        }
        self.execing.remove(&pid);
        *self.out.space(Some(pid | BEFORE_EXEC)) = Default::default();
        pid
    }

    /// Fills `frames`. Returns the cookie of a user part that comes later.
    #[inline]
    fn locate(&mut self, task: Task, chain: &[u8], wants_user_part: bool) -> Option<u64> {
        self.frames.clear();
        let mut words = chain.as_chunks::<8>().0;
        let mut context = USER;
        loop {
            let run = words
                .iter()
                .position(|&word| u64::from_le_bytes(word) >= FIRST_MARKER)
                .unwrap_or(words.len());
            let addresses =
                words[..run].iter().map(|&word| u64::from_le_bytes(word)).filter(|&address| address != 0);
            match context {
                KERNEL => self.out.locate(None, addresses, &mut self.frames),
                USER if wants_user_part && let Some(leaf) = addresses.clone().next() => {
                    let space = self.space_of(task, leaf);
                    self.out.locate(Some(space), addresses, &mut self.frames)
                }
                // The addresses of a guest or a hypervisor are in none of this machine's modules.
                _ => {}
            }
            context = u64::from_le_bytes(*words.get(run)?);
            words = &words[run + 1..];
            if context == DEFERRED {
                return words.first().map(|&cookie| u64::from_le_bytes(cookie));
            }
        }
    }

    #[inline(never)]
    fn side_band(&mut self, raw: &RawRecord, task: Task, time: Time) -> Option<()> {
        match (raw.kind, u32_at(raw.body(), 0)?) {
            (record::DEFERRED_CHAIN, _) => {}
            (record::KERNEL_SYMBOL, _) | (_, u32::MAX) => self.known = KnownChains::default(),
            (_, pid) => self.known.forget(pid),
        }
        match raw.kind {
            record::MMAP | record::MMAP2 => self.mappings.map(raw, time, &self.dating, self.out)?,
            record::KERNEL_SYMBOL => mappings::kernel_symbol(raw, self.out)?,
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
                    // For a process that was already there, runlane's recorder gives its start here, and perf 0.
                    self.mappings.program_starts.insert(child, Time::from_nanos(u64_at(raw.body(), 16)?));
                    if raw.misc & record::MISC_OUT_OR_EXEC == 0 {
                        self.out.fork(parent, child);
                    }
                }
            }
            _ => {
                let mut rest = Cursor::new(raw.body(), Endian::Little);
                let cookie = rest.u64()?;
                let chain = counted(&mut rest, 8)?;
                self.locate(task, chain, true);
                for (time, meaning, mut frames) in self.deferred.remove(&(task.tid, cookie))? {
                    frames.extend(&self.frames);
                    let stack = self.out.stack(&frames);
                    add(self.out, time, meaning, stack);
                }
            }
        }
        Some(())
    }
}
