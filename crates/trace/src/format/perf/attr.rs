//! Event attributes (`perf_event_attr`), which say what fields each sample and each other record has, and the reading
//! of those fields.
//!
//! A sample starts with the fields that its attribute's `sample_type` selects. The kernel's other records end with
//! some of the same fields, in a *trailer*.
//!
//! A record's *stamp* gives its event, task, time and CPU. A sample's `code` is the fields that say where its thread
//! was running.

use rustc_hash::FxHashMap;

use super::record::{ATTR, FIRST_OWN_TRACEPOINT, RawRecord, SAMPLE};
use crate::base::bytes::{Cursor, Endian, patch, u32_at, u64_at};
use crate::event::Time;
use crate::format::linux::{NO_CPU, PERF_CHAIN_FRAMES, Task};

// The `PERF_SAMPLE_*` bits of `sample_type`.
const IP: u64 = 1;
const TID: u64 = 1 << 1;
const TIME: u64 = 1 << 2;
const ADDR: u64 = 1 << 3;
const READ: u64 = 1 << 4;
const CALLCHAIN: u64 = 1 << 5;
const ID: u64 = 1 << 6;
const CPU: u64 = 1 << 7;
const PERIOD: u64 = 1 << 8;
const STREAM_ID: u64 = 1 << 9;
const RAW: u64 = 1 << 10;
const BRANCHES: u64 = 1 << 11;
const USER_REGISTERS: u64 = 1 << 12;
const USER_STACK: u64 = 1 << 13;
const IDENTIFIER: u64 = 1 << 16;
const AUX: u64 = 1 << 20;
const CGROUP: u64 = 1 << 21;
const DATA_PAGE_SIZE: u64 = 1 << 22;
const CODE_PAGE_SIZE: u64 = 1 << 23;
/// The order of the 8-byte fields at the start of a sample.
const SAMPLE_ORDER: [u64; 9] = [IDENTIFIER, IP, TID, TIME, ADDR, ID, STREAM_ID, CPU, PERIOD];
/// The order of the 8-byte fields at the end of any other kernel record.
const TRAILER_ORDER: [u64; 6] = [TID, TIME, ID, STREAM_ID, CPU, IDENTIFIER];

/// Byte offsets within `perf_event_attr`.
mod attr_offset {
    pub const TYPE: usize = 0;
    pub const CONFIG: usize = 8;
    /// The sampling period, or the frequency if a flag says so.
    pub const SAMPLE_PERIOD: usize = 16;
    pub const SAMPLE_TYPE: usize = 24;
    pub const READ_FORMAT: usize = 32;
    pub const FLAGS: usize = 40;
    pub const BRANCH_SAMPLE_TYPE: usize = 72;
    pub const USER_REGISTER_MASK: usize = 80;
    pub const MAX_STACK: usize = 108;
}

/// `PERF_TYPE_TRACEPOINT`.
pub const TRACEPOINT: u32 = 2;

// Hardware and software events, as `Attr::event` gives them.
pub const CYCLES: (u32, u32) = (0, 0);
pub const REFERENCE_CYCLES: (u32, u32) = (0, 9);
pub const CPU_CLOCK: (u32, u32) = (1, 0);
pub const TASK_CLOCK: (u32, u32) = (1, 1);
pub const PAGE_FAULTS: (u32, u32) = (1, 2);
pub const CONTEXT_SWITCHES: (u32, u32) = (1, 3);
/// Counts nothing. perf opens it only for the records other than samples.
pub const DUMMY: (u32, u32) = (1, 9);
pub const BPF_OUTPUT: (u32, u32) = (1, 10);

/// The marker in a call chain after which user addresses follow.
pub const USER_CONTEXT: u64 = -512_i64 as u64;

/// The offset of a field that a layout lacks. It lies beyond every record, so one bounds check also tests for
/// presence.
const ABSENT: u32 = 1 << 16;
/// How many consecutive event ids are looked up in an array and not a hash map.
const NEAR_IDS: u64 = 1 << 16;

/// The offsets of the 8-byte fields within a sample's fixed part, or within a trailer.
#[derive(Clone, Copy)]
struct FieldOffsets {
    task: u32,
    time: u32,
    cpu: u32,
    id: u32,
    instruction: u32,
    period: u32,
    /// The bytes that all the fields take together.
    size: usize,
}

impl FieldOffsets {
    fn new(sample_type: u64, order: &[u64]) -> FieldOffsets {
        let present = || order.iter().filter(|&&field| sample_type & field != 0);
        let offset_of =
            |wanted: u64| present().position(|&field| field == wanted).map(|index| 8 * index as u32);
        FieldOffsets {
            task: offset_of(TID).unwrap_or(ABSENT),
            time: offset_of(TIME).unwrap_or(ABSENT),
            cpu: offset_of(CPU).unwrap_or(ABSENT),
            id: offset_of(IDENTIFIER).or(offset_of(ID)).unwrap_or(ABSENT),
            instruction: offset_of(IP).unwrap_or(ABSENT),
            period: offset_of(PERIOD).unwrap_or(ABSENT),
            size: 8 * present().count(),
        }
    }
}

/// One recorded event, such as `cycles` or `sched:sched_switch`.
pub struct Attr {
    /// The `perf_event_attr` as the file has it.
    pub bytes: Vec<u8>,
    /// The ids by which records refer to this event. It has one for each CPU or task that it was opened on.
    pub ids: Vec<u64>,
    /// The tracepoint's id, if the event is a tracepoint whose samples have payloads.
    pub tracepoint: Option<u64>,
    sample_type: u64,
    read_format: u64,
    sample: FieldOffsets,
    trailer: FieldOffsets,
}

impl Attr {
    pub fn parse(bytes: &[u8], ids: &[u8]) -> Option<Attr> {
        const SAMPLE_ID_ALL: u64 = 1 << 18;
        let sample_type = u64_at(bytes, attr_offset::SAMPLE_TYPE)?;
        let has_trailer = u64_at(bytes, attr_offset::FLAGS)? & SAMPLE_ID_ALL != 0;
        let has_payloads = u32_at(bytes, attr_offset::TYPE) == Some(TRACEPOINT) && sample_type & RAW != 0;
        Some(Attr {
            bytes: bytes.to_vec(),
            ids: ids.as_chunks().0.iter().map(|&id| u64::from_le_bytes(id)).collect(),
            tracepoint: if has_payloads { u64_at(bytes, attr_offset::CONFIG) } else { None },
            sample_type,
            read_format: u64_at(bytes, attr_offset::READ_FORMAT)?,
            sample: FieldOffsets::new(sample_type, &SAMPLE_ORDER),
            trailer: FieldOffsets::new(if has_trailer { sample_type } else { 0 }, &TRAILER_ORDER),
        })
    }

    fn has_flag(&self, bit: u32) -> bool {
        u64_at(&self.bytes, attr_offset::FLAGS).is_some_and(|flags| flags >> bit & 1 != 0)
    }

    /// Whether `--switch-events` was given. Even so, a command that was never switched out has no switch record.
    pub fn has_switch_records(&self) -> bool {
        const CONTEXT_SWITCH: u32 = 26;
        self.has_flag(CONTEXT_SWITCH)
    }

    pub fn has_mapping_records(&self) -> bool {
        const MAPPINGS: u32 = 8;
        self.has_flag(MAPPINGS)
    }

    /// Whether `--overwrite` was given.
    pub fn overwrites(&self) -> bool {
        const WRITE_BACKWARD: u32 = 27;
        self.has_flag(WRITE_BACKWARD)
    }

    /// Whether it is a tracepoint whose samples runlane's recorder writes, and not the kernel.
    pub fn is_own_tracepoint(&self) -> bool {
        self.tracepoint.is_some_and(|id| id >= u64::from(FIRST_OWN_TRACEPOINT))
    }

    /// Whether it is the recorder's own tracepoint with this number.
    pub fn is_own(&self, number: u16) -> bool {
        self.tracepoint == Some(u64::from(FIRST_OWN_TRACEPOINT + number))
    }

    /// The most addresses that the kernel puts into a chain.
    pub fn max_chain_length(&self) -> usize {
        match u32_at(&self.bytes, attr_offset::MAX_STACK).map_or(0, |field| field as u16) {
            0 => PERF_CHAIN_FRAMES,
            length => length.into(),
        }
    }

    pub fn has_times(&self) -> bool {
        self.sample_type & TIME != 0
    }

    /// The event's type, and the low half of its `config`, which says which event of that type it is. The high half
    /// is left out because hybrid CPUs put the kind of core there.
    pub fn event(&self) -> (u32, u32) {
        (
            u32_at(&self.bytes, attr_offset::TYPE).unwrap_or(0),
            u32_at(&self.bytes, attr_offset::CONFIG).unwrap_or(0),
        )
    }

    /// Whether its samples have a call chain, or a copy of the stack to unwind one from.
    pub fn has_chains(&self) -> bool {
        self.sample_type & (CALLCHAIN | USER_STACK) != 0
    }

    /// Whether its samples name their thread's cgroup, at a known distance from their end.
    pub fn has_cgroups(&self) -> bool {
        self.sample_type & (CGROUP | AUX) == CGROUP
    }

    /// The id of the sampled thread's cgroup.
    pub fn cgroup(&self, sample: &RawRecord) -> Option<u64> {
        if !self.has_cgroups() {
            return None;
        }
        let later_words = (self.sample_type & (DATA_PAGE_SIZE | CODE_PAGE_SIZE)).count_ones() as usize;
        u64_at(sample.body(), sample.body().len().checked_sub(8 * (1 + later_words))?)
    }

    /// Whether its samples hold a copy of the user stack, as with `--call-graph dwarf`.
    pub fn copies_stacks(&self) -> bool {
        self.sample_type & USER_STACK != 0
    }

    /// The attribute's bytes, changed to describe samples that have been through [`Self::with_chain_for_copy`].
    pub fn bytes_without_copies(&self) -> Vec<u8> {
        const EXCLUDES_USER_CHAIN: u64 = 1 << 22;
        /// The mask of user registers, then the size of the copy.
        const COPY_FIELDS: std::ops::Range<usize> = 80..92;
        let mut bytes = self.bytes.clone();
        if self.copies_stacks() {
            let sample_type = self.sample_type & !(USER_REGISTERS | USER_STACK) | CALLCHAIN;
            let flags = u64_at(&bytes, attr_offset::FLAGS).unwrap_or(0) & !EXCLUDES_USER_CHAIN;
            patch(&mut bytes, attr_offset::SAMPLE_TYPE, &sample_type.to_le_bytes());
            patch(&mut bytes, attr_offset::FLAGS, &flags.to_le_bytes());
            bytes.get_mut(COPY_FIELDS).unwrap_or_default().fill(0);
        }
        bytes
    }

    /// Rewrites a sample's body without its user registers and its copy of the stack. A non-empty `user_part` becomes
    /// the user part of its call chain. `None` if the sample is too short for its layout.
    pub fn with_chain_for_copy(&self, sample: &RawRecord, user_part: &[u64]) -> Option<Vec<u8>> {
        let has = |field: u64| self.sample_type & field != 0;
        let mut rest = Cursor::new(self.after_counters(sample)?, Endian::Little);
        let mut body = sample.body()[..sample.body().len() - rest.rest.len()].to_vec();
        let chain = if has(CALLCHAIN) { counted(&mut rest, 8)? } else { &[] };
        let words = chain.as_chunks::<8>().0.iter().map(|&word| u64::from_le_bytes(word));
        let mut new_chain: Vec<u64> = words.collect();
        if !user_part.is_empty() {
            if let Some(old_user_part) = new_chain.iter().position(|&word| word == USER_CONTEXT) {
                new_chain.truncate(old_user_part);
            }
            new_chain.push(USER_CONTEXT);
            new_chain.extend(user_part);
        }
        body.extend((new_chain.len() as u64).to_le_bytes());
        body.extend(new_chain.iter().flat_map(|word| word.to_le_bytes()));

        let after_chain = rest.rest;
        self.skip_payload_and_branches(&mut rest)?;
        body.extend(&after_chain[..after_chain.len() - rest.rest.len()]);
        // Skip the registers, which follow only if their ABI is not 0.
        let abi = if has(USER_REGISTERS) { rest.u64()? } else { 0 };
        if abi != 0 {
            rest.take(8 * u64_at(&self.bytes, attr_offset::USER_REGISTER_MASK)?.count_ones() as usize)?;
        }
        // Skip the copy of the stack. Unless it is empty, the count of its valid bytes follows.
        let stack_copy = rest.sized64()?;
        if !stack_copy.is_empty() {
            rest.u64()?;
        }
        body.extend(rest.rest);
        Some(body)
    }

    fn skip_payload_and_branches(&self, rest: &mut Cursor) -> Option<()> {
        const HAS_INDEX: u64 = 1 << 17;
        const HAS_COUNTERS: u64 = 1 << 19;
        const BRANCH_BYTES: usize = 24;
        if self.sample_type & RAW != 0 {
            rest.sized32()?;
        }
        if self.sample_type & BRANCHES != 0 {
            let options = u64_at(&self.bytes, attr_offset::BRANCH_SAMPLE_TYPE)?;
            let count = usize::try_from(rest.u64()?).ok()?;
            if options & HAS_INDEX != 0 {
                rest.take(8)?;
            }
            let counter_bytes = if options & HAS_COUNTERS != 0 { 8 } else { 0 };
            rest.take(count.checked_mul(BRANCH_BYTES + counter_bytes)?)?;
        }
        Some(())
    }

    /// Whether the event is set to write samples that say where the code was. Samples that `perf inject` makes from a
    /// hardware trace can have a period of their own and none in the attribute, so a branch stack counts too.
    pub fn samples_code(&self) -> bool {
        let is_sampled = u64_at(&self.bytes, attr_offset::SAMPLE_PERIOD).unwrap_or(0) > 0
            || self.sample_type & BRANCHES != 0;
        self.sample_type & (IP | CALLCHAIN) != 0 && is_sampled
    }

    /// The period of samples that do not give their own. If the attribute has a frequency, the result is in
    /// nanoseconds, which is right only for the clock events.
    pub fn usual_period(&self) -> u64 {
        const IS_FREQUENCY: u32 = 10;
        let stated = u64_at(&self.bytes, attr_offset::SAMPLE_PERIOD).unwrap_or(1).max(1);
        if self.has_flag(IS_FREQUENCY) { 1_000_000_000 / stated } else { stated }
    }

    /// The rest of a sample's body, after its fixed fields and any counter values.
    #[inline(always)]
    fn after_counters<'a>(&self, sample: &RawRecord<'a>) -> Option<&'a [u8]> {
        let mut rest = sample.body().get(self.sample.size..)?;
        if self.sample_type & READ != 0 {
            const GROUP: u64 = 8;
            /// The times enabled and running, which come once.
            const TIMES: u64 = 0b11;
            /// The id and the count of lost samples, which come with each value.
            const EXTRAS: u64 = 0b1_0100;
            let times = (self.read_format & TIMES).count_ones();
            let extras = (self.read_format & EXTRAS).count_ones();
            let (count_words, values) =
                if self.read_format & GROUP != 0 { (1, u64_at(rest, 0)?) } else { (0, 1) };
            let words =
                values.checked_mul(1 + u64::from(extras))?.checked_add(count_words + u64::from(times))?;
            rest = rest.get(usize::try_from(words).ok()?.checked_mul(8)?..)?;
        }
        Some(rest)
    }

    /// A sample's tracepoint payload, which follows any counter values and call chain.
    #[inline(always)]
    pub fn payload<'a>(&self, sample: &RawRecord<'a>) -> Option<&'a [u8]> {
        let mut rest = self.after_counters(sample)?;
        if self.sample_type & CALLCHAIN != 0 {
            let chain_bytes = usize::try_from(u64_at(rest, 0)?).ok()?.checked_mul(8)?;
            rest = rest.get(8..)?.get(chain_bytes..)?;
        }
        rest.get(4..)?.get(..u32_at(rest, 0)? as usize)
    }

    /// Reads the fields that say where the sampled thread was. `None` if the sample is too short for its layout.
    #[inline]
    pub fn code<'a>(&self, sample: &RawRecord<'a>) -> Option<SampledCode<'a>> {
        let has = |field: u64| self.sample_type & field != 0;
        let mut rest = Cursor::new(self.after_counters(sample)?, Endian::Little);
        let mut code = SampledCode {
            instruction: u64_at(sample.body(), self.sample.instruction as usize),
            period: u64_at(sample.body(), self.sample.period as usize),
            ..SampledCode::default()
        };
        if has(CALLCHAIN) {
            code.chain = counted(&mut rest, 8)?;
        }
        if !has(USER_REGISTERS) || !has(USER_STACK) {
            return Some(code);
        }
        self.skip_payload_and_branches(&mut rest)?;
        const ABI_64: u64 = 2;
        let abi = rest.u64()?;
        let mask = if abi == 0 { 0 } else { u64_at(&self.bytes, attr_offset::USER_REGISTER_MASK)? };
        code.registers = (mask, rest.take(8 * mask.count_ones() as usize)?);
        let memory = rest.sized64()?;
        if !memory.is_empty() && abi == ABI_64 {
            let valid_bytes = rest.u64()? as usize;
            code.memory = &memory[..memory.len().min(valid_bytes)];
        }
        Some(code)
    }
}

/// Reads a 64-bit count, then returns the bytes of that many items of `size` bytes.
pub fn counted<'a>(cursor: &mut Cursor<'a>, size: usize) -> Option<&'a [u8]> {
    let count = usize::try_from(cursor.u64()?).ok()?;
    cursor.take(count.checked_mul(size)?)
}

/// The fields of a sample that say where its thread was.
#[derive(Default)]
pub struct SampledCode<'a> {
    pub instruction: Option<u64>,
    pub period: Option<u64>,
    /// The call chain, innermost first: 64-bit addresses, and markers that say whose addresses follow.
    pub chain: &'a [u8],
    /// The mask of the user registers that were saved, and their values in the order of its bits.
    pub registers: (u64, &'a [u8]),
    /// A copy of the user stack, from the stack pointer up. Empty unless the thread is 64-bit.
    pub memory: &'a [u8],
}

/// The fields that say which event and task a kernel record is from, and its time and CPU.
#[derive(Clone, Copy)]
pub struct RecordStamp<'a> {
    pub attr: &'a Attr,
    fields: &'a [u8],
    offsets: &'a FieldOffsets,
}

impl RecordStamp<'_> {
    /// [`Time::MIN`] on the records with which perf lists what exists before it starts, and if no time was recorded.
    #[inline]
    pub fn time(&self) -> Time {
        Time::from_nanos(u64_at(self.fields, self.offsets.time as usize).unwrap_or(0))
    }

    #[inline]
    pub fn cpu(&self) -> u32 {
        u32_at(self.fields, self.offsets.cpu as usize).unwrap_or(NO_CPU)
    }

    #[inline]
    pub fn task(&self) -> Task {
        let ids = u64_at(self.fields, self.offsets.task as usize);
        // The field holds the pid in its low 32 bits, and the tid in its high 32 bits.
        ids.map_or(Task::UNKNOWN, |ids| Task { tgid: ids as i32, tid: (ids >> 32) as i32 })
    }
}

/// A file's attributes, and the way from a record to its own.
#[derive(Default)]
pub struct Attrs {
    pub list: Vec<Attr>,
    /// The index in `list` of each event id.
    by_id: FxHashMap<u64, u32>,
    /// A faster `by_id` for the ids from `first_id` on. The kernel hands ids out consecutively, so this has nearly
    /// all of a file's ids.
    by_near_id: Vec<u32>,
    first_id: u64,
}

impl Attrs {
    pub fn add(&mut self, attr: Attr) {
        self.by_id.extend(attr.ids.iter().map(|&id| (id, self.list.len() as u32)));
        for &id in &attr.ids {
            if self.by_near_id.is_empty() {
                self.first_id = id;
            }
            let near = id.wrapping_sub(self.first_id);
            if near < NEAR_IDS {
                self.by_near_id.resize(self.by_near_id.len().max(near as usize + 1), 0);
                self.by_near_id[near as usize] = self.list.len() as u32;
            }
        }
        self.list.push(attr);
    }

    /// The index in `list` of an event id. An unknown id gives 0: it is on a record that perf made up, in the first
    /// attribute's layout.
    #[inline]
    fn index_of(&self, id: u64) -> usize {
        let near =
            usize::try_from(id.wrapping_sub(self.first_id)).ok().and_then(|near| self.by_near_id.get(near));
        near.copied().unwrap_or_else(|| self.index_of_far(id)) as usize
    }

    #[cold]
    #[inline(never)]
    fn index_of_far(&self, id: u64) -> u32 {
        self.by_id.get(&id).copied().unwrap_or(0)
    }

    /// `None` for a record that perf wrote and not the kernel, or for one too short for its layout.
    #[inline(always)]
    pub fn stamp<'a>(&'a self, record: &RawRecord<'a>) -> Option<RecordStamp<'a>> {
        let first = self.list.first()?;
        let body = record.body();
        if record.kind != SAMPLE {
            return self.trailer_stamp(*record);
        }
        // perf keeps the id at the same offset in the samples of every attribute.
        let attr = u64_at(body, first.sample.id as usize).map_or(first, |id| &self.list[self.index_of(id)]);
        Some(RecordStamp { attr, fields: body.get(..attr.sample.size)?, offsets: &attr.sample })
    }

    /// [`Self::stamp`] for a sample, and `None` for any other record.
    pub fn sample_stamp<'a>(&'a self, record: &RawRecord<'a>) -> Option<RecordStamp<'a>> {
        if record.kind == SAMPLE { self.stamp(record) } else { None }
    }

    /// The stamp of a record other than a sample. Its id is at the same distance from the end for every attribute.
    #[inline(always)]
    fn trailer_stamp<'a>(&'a self, record: RawRecord<'a>) -> Option<RecordStamp<'a>> {
        let first = self.list.first()?;
        // The kinds from `ATTR` on are written by perf and not by the kernel, and have no trailer.
        if record.kind >= ATTR {
            return None;
        }
        let body = record.body();
        let from_end = first.trailer.size.checked_sub(first.trailer.id as usize);
        let id = from_end.and_then(|from_end| u64_at(body, body.len().checked_sub(from_end)?));
        let attr = id.map_or(first, |id| &self.list[self.index_of(id)]);
        Some(RecordStamp {
            attr,
            fields: &body[body.len().checked_sub(attr.trailer.size)?..],
            offsets: &attr.trailer,
        })
    }
}
