//! Event attributes, which say what fields each sample and each other record has.

use rustc_hash::FxHashMap;

use super::record::{ATTR, FIRST_OWN_TRACEPOINT, RawRecord, SAMPLE};
use crate::base::bytes::{Cursor, Endian, patch, u32_at, u64_at};
use crate::event::Time;
use crate::format::linux::{NO_CPU, PERF_CHAIN_FRAMES, Task};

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
const SAMPLE_ORDER: [u64; 9] = [IDENTIFIER, IP, TID, TIME, ADDR, ID, STREAM_ID, CPU, PERIOD];
const TRAILER_ORDER: [u64; 6] = [TID, TIME, ID, STREAM_ID, CPU, IDENTIFIER];

/// In a chain, it says that the user's addresses follow.
pub const USER_CONTEXT: u64 = -512_i64 as u64;

/// Beyond every record, so that one bounds check also tests for presence.
const ABSENT: u32 = 1 << 16;
const NEAR_IDS: u64 = 1 << 16;

/// Offsets of the 8-byte fields that a layout has.
#[derive(Clone, Copy)]
struct Offsets {
    task: u32,
    time: u32,
    cpu: u32,
    id: u32,
    instruction: u32,
    period: u32,
    size: usize,
}

impl Offsets {
    fn new(sample_type: u64, order: &[u64]) -> Offsets {
        let present = || order.iter().filter(|&&field| sample_type & field != 0);
        let of = |wanted: u64| present().position(|&field| field == wanted).map(|index| 8 * index as u32);
        Offsets {
            task: of(TID).unwrap_or(ABSENT),
            time: of(TIME).unwrap_or(ABSENT),
            cpu: of(CPU).unwrap_or(ABSENT),
            id: of(IDENTIFIER).or(of(ID)).unwrap_or(ABSENT),
            instruction: of(IP).unwrap_or(ABSENT),
            period: of(PERIOD).unwrap_or(ABSENT),
            size: 8 * present().count(),
        }
    }
}

pub struct Attr {
    /// As the file has it, for a cut.
    pub bytes: Vec<u8>,
    pub ids: Vec<u64>,
    pub tracepoint: Option<u64>,
    sample_type: u64,
    read_format: u64,
    sample: Offsets,
    trailer: Offsets,
}

impl Attr {
    pub fn parse(bytes: &[u8], ids: &[u8]) -> Option<Attr> {
        const TYPE_TRACEPOINT: u32 = 2;
        const SAMPLE_ID_ALL: u64 = 1 << 18;
        let sample_type = u64_at(bytes, 24)?;
        let has_trailer = u64_at(bytes, 40)? & SAMPLE_ID_ALL != 0;
        Some(Attr {
            bytes: bytes.to_vec(),
            ids: ids.as_chunks().0.iter().map(|&id| u64::from_le_bytes(id)).collect(),
            tracepoint: u64_at(bytes, 8)
                .filter(|_| u32_at(bytes, 0) == Some(TYPE_TRACEPOINT) && sample_type & RAW != 0),
            sample_type,
            read_format: u64_at(bytes, 32)?,
            sample: Offsets::new(sample_type, &SAMPLE_ORDER),
            trailer: Offsets::new(if has_trailer { sample_type } else { 0 }, &TRAILER_ORDER),
        })
    }

    fn has_flag(&self, bit: u32) -> bool {
        u64_at(&self.bytes, 40).is_some_and(|flags| flags >> bit & 1 != 0)
    }

    /// Whether `--switch-events` was given. A command that was never switched out has no such record.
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

    /// Whether runlane's recorder writes its samples, and not the kernel.
    pub fn is_own_tracepoint(&self) -> bool {
        self.tracepoint >= Some(FIRST_OWN_TRACEPOINT.into())
    }

    /// The most addresses that the kernel puts into a chain.
    pub fn max_chain_length(&self) -> usize {
        match u32_at(&self.bytes, 108).map_or(0, |field| field as u16) {
            0 => PERF_CHAIN_FRAMES,
            length => length.into(),
        }
    }

    pub fn has_times(&self) -> bool {
        self.sample_type & TIME != 0
    }

    /// Its type, and which event of that type it is. Hybrid CPUs put the kind of core in the upper half of that.
    pub fn event(&self) -> (u32, u32) {
        (u32_at(&self.bytes, 0).unwrap_or(0), u32_at(&self.bytes, 8).unwrap_or(0))
    }

    pub fn has_chains(&self) -> bool {
        self.sample_type & (CALLCHAIN | USER_STACK) != 0
    }

    pub fn copies_stacks(&self) -> bool {
        self.sample_type & USER_STACK != 0
    }

    /// The attribute for samples that have been through [`Self::with_chain_for_copy`].
    pub fn bytes_without_copies(&self) -> Vec<u8> {
        const EXCLUDES_USER_CHAIN: u64 = 1 << 22;
        /// The mask of user registers, then the size of the copy.
        const COPY_FIELDS: std::ops::Range<usize> = 80..92;
        let mut bytes = self.bytes.clone();
        if self.copies_stacks() {
            let sample_type = self.sample_type & !(USER_REGISTERS | USER_STACK) | CALLCHAIN;
            let flags = u64_at(&bytes, 40).unwrap_or(0) & !EXCLUDES_USER_CHAIN;
            patch(&mut bytes, 24, &sample_type.to_le_bytes());
            patch(&mut bytes, 40, &flags.to_le_bytes());
            bytes.get_mut(COPY_FIELDS).unwrap_or_default().fill(0);
        }
        bytes
    }

    /// A sample's body with `user_part` added to its chain, and without its user registers and stack memory.
    pub fn with_chain_for_copy(&self, sample: &RawRecord, user_part: &[u64]) -> Option<Vec<u8>> {
        let has = |field: u64| self.sample_type & field != 0;
        let mut rest = Cursor::new(self.after_counters(sample)?, Endian::Little);
        let mut body = sample.body()[..sample.body().len() - rest.rest.len()].to_vec();
        let chain = if has(CALLCHAIN) { counted(&mut rest, 8)? } else { &[] };
        let words = chain.as_chunks::<8>().0.iter().map(|&word| u64::from_le_bytes(word));
        let kept = words.take_while(|&word| user_part.is_empty() || word != USER_CONTEXT);
        let marker = (!user_part.is_empty()).then_some(USER_CONTEXT);
        let new_chain: Vec<u64> = kept.chain(marker).chain(user_part.iter().copied()).collect();
        body.extend((new_chain.len() as u64).to_le_bytes());
        body.extend(new_chain.iter().flat_map(|word| word.to_le_bytes()));

        let after_chain = rest.rest;
        self.skip_payload_and_branches(&mut rest)?;
        body.extend(&after_chain[..after_chain.len() - rest.rest.len()]);
        if has(USER_REGISTERS) && rest.u64()? != 0 {
            rest.take(8 * u64_at(&self.bytes, 80)?.count_ones() as usize)?;
        }
        if !rest.sized64()?.is_empty() {
            rest.u64()?;
        }
        body.extend(rest.rest);
        Some(body)
    }

    fn skip_payload_and_branches(&self, rest: &mut Cursor) -> Option<()> {
        const HAS_INDEX: u64 = 1 << 17;
        const HAS_COUNTERS: u64 = 1 << 19;
        if self.sample_type & RAW != 0 {
            rest.sized32()?;
        }
        if self.sample_type & BRANCHES != 0 {
            let options = u64_at(&self.bytes, 72)?;
            let count = usize::try_from(rest.u64()?).ok()?;
            rest.take(if options & HAS_INDEX != 0 { 8 } else { 0 })?;
            rest.take(count.checked_mul(if options & HAS_COUNTERS != 0 { 32 } else { 24 })?)?;
        }
        Some(())
    }

    /// It is set to write samples, and they say where the code was. Those that `perf inject` makes from a
    /// hardware trace can have a period of their own and none in the attribute.
    pub fn samples_code(&self) -> bool {
        let is_sampled = u64_at(&self.bytes, 16) > Some(0) || self.sample_type & BRANCHES != 0;
        self.sample_type & (IP | CALLCHAIN) != 0 && is_sampled
    }

    /// For samples that do not give their own. With a frequency, this is right for the clocks alone.
    pub fn usual_period(&self) -> u64 {
        const IS_FREQUENCY: u32 = 10;
        let stated = u64_at(&self.bytes, 16).unwrap_or(1).max(1);
        if self.has_flag(IS_FREQUENCY) { 1_000_000_000 / stated } else { stated }
    }

    #[inline(always)]
    fn after_counters<'a>(&self, sample: &RawRecord<'a>) -> Option<&'a [u8]> {
        let mut rest = sample.body().get(self.sample.size..)?;
        if self.sample_type & READ != 0 {
            const GROUP: u64 = 8;
            let times = (self.read_format & 0b11).count_ones();
            let extras = (self.read_format & 0b1_0100).count_ones();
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
            rest = rest.get(8..)?.get(usize::try_from(u64_at(rest, 0)?).ok()?.checked_mul(8)?..)?;
        }
        rest.get(4..)?.get(..u32_at(rest, 0)? as usize)
    }

    /// `None` if the sample is too short for its layout.
    #[inline]
    pub fn code<'a>(&self, sample: &RawRecord<'a>) -> Option<Code<'a>> {
        let has = |field: u64| self.sample_type & field != 0;
        let mut rest = Cursor::new(self.after_counters(sample)?, Endian::Little);
        let mut code = Code {
            instruction: u64_at(sample.body(), self.sample.instruction as usize),
            period: u64_at(sample.body(), self.sample.period as usize),
            ..Code::default()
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
        let mask = if abi == 0 { 0 } else { u64_at(&self.bytes, 80)? };
        code.registers = (mask, rest.take(8 * mask.count_ones() as usize)?);
        let memory = rest.sized64()?;
        if !memory.is_empty() && abi == ABI_64 {
            code.memory = &memory[..memory.len().min(rest.u64()? as usize)];
        }
        Some(code)
    }
}

/// A 64-bit count, then that many items of `size` bytes.
pub fn counted<'a>(cursor: &mut Cursor<'a>, size: usize) -> Option<&'a [u8]> {
    let count = usize::try_from(cursor.u64()?).ok()?;
    cursor.take(count.checked_mul(size)?)
}

/// The fields of a sample that say where its thread was.
#[derive(Default)]
pub struct Code<'a> {
    pub instruction: Option<u64>,
    pub period: Option<u64>,
    /// 64-bit addresses and markers.
    pub chain: &'a [u8],
    /// Which user registers there are, and their values.
    pub registers: (u64, &'a [u8]),
    /// A copy of the user stack, from its pointer up.
    pub memory: &'a [u8],
}

/// The fields that say who wrote a record, when and where.
#[derive(Clone, Copy)]
pub struct Stamp<'a> {
    pub attr: &'a Attr,
    fields: &'a [u8],
    offsets: &'a Offsets,
}

impl Stamp<'_> {
    /// [`Time::MIN`] for what perf lists before it starts.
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
        ids.map_or(Task::UNKNOWN, |ids| Task { tgid: ids as i32, tid: (ids >> 32) as i32 })
    }
}

#[derive(Default)]
pub struct Attrs {
    pub list: Vec<Attr>,
    by_id: FxHashMap<u64, u32>,
    /// The same for ids from `first_id` on. The kernel hands them out in a run, so this is nearly all.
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

    /// An id that no attribute has is on a record that perf made up, in the first one's layout.
    #[inline]
    fn place_of(&self, id: u64) -> usize {
        let near =
            usize::try_from(id.wrapping_sub(self.first_id)).ok().and_then(|near| self.by_near_id.get(near));
        near.copied().unwrap_or_else(|| self.place_of_far(id)) as usize
    }

    #[cold]
    #[inline(never)]
    fn place_of_far(&self, id: u64) -> u32 {
        self.by_id.get(&id).copied().unwrap_or(0)
    }

    /// `None` for a record of perf's own, or one too short for its layout.
    #[inline(always)]
    pub fn stamp<'a>(&'a self, record: &RawRecord<'a>) -> Option<Stamp<'a>> {
        let first = self.list.first()?;
        let body = record.body();
        if record.kind != SAMPLE {
            return self.trailer_stamp(*record);
        }
        // perf keeps the id at one place in the samples of every layout.
        let attr = u64_at(body, first.sample.id as usize).map_or(first, |id| &self.list[self.place_of(id)]);
        Some(Stamp { attr, fields: body.get(..attr.sample.size)?, offsets: &attr.sample })
    }

    /// In other records that place is counted from the end.
    #[inline(always)]
    fn trailer_stamp<'a>(&'a self, record: RawRecord<'a>) -> Option<Stamp<'a>> {
        let first = self.list.first().filter(|_| record.kind < ATTR)?;
        let body = record.body();
        let from_end = first.trailer.size.checked_sub(first.trailer.id as usize);
        let id = from_end.and_then(|from_end| u64_at(body, body.len().checked_sub(from_end)?));
        let attr = id.map_or(first, |id| &self.list[self.place_of(id)]);
        Some(Stamp {
            attr,
            fields: &body[body.len().checked_sub(attr.trailer.size)?..],
            offsets: &attr.trailer,
        })
    }
}
