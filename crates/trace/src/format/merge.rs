//! Time order in bounded memory.
//!
//! Workers decode chunks in the order of their start times, and sort each. A chunk joins the merge only
//! when the merge reaches its start, so at any moment about one chunk for each CPU is held.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::ops::ControlFlow;

use parking_lot::Mutex;

use crate::base::batch::{self, Droppable};
use crate::base::error::{ErrorKind, Fallible};
use crate::base::monitor::Monitor;
use crate::base::{limits, parallel, prefetch};
use crate::event::{Kinds, Problems, Time};
use crate::format::linux::LinuxRecord;
use crate::format::payloads::Payloads;
use crate::format::reader::{Body, Chunk, Decoded, Record, Scratch};
use crate::os::overflow;

/// Records in one hand-over: enough to make waking a thread negligible, and few enough to stay in the cache.
const JOB_WEIGHT: u64 = 4096;
/// Reading a chunk at all costs about as much as decoding this many records.
const MIN_CHUNK_WEIGHT: u32 = 64;

/// The vector of a larger chunk, such as a list of all threads, is not kept for the next.
const MAX_SPARE_RECORDS: usize = 32 << 10;

/// A time, then a place in the file, then a slot: one number, so that comparing does not branch.
type Key = u128;

fn key(time: Time, order: u32, slot: u32) -> Key {
    u128::from(time.nanos()) << 64 | u128::from(order) << 32 | u128::from(slot)
}

/// What can be merged.
pub trait Timed: Droppable + Send {
    fn time(&self) -> Time;
}

impl Timed for Record {
    #[inline]
    fn time(&self) -> Time {
        self.time
    }
}

impl Droppable for Record {
    #[inline]
    fn may_own_memory(&self) -> bool {
        const { assert!(!std::mem::needs_drop::<LinuxRecord>()) };
        match &self.body {
            Body::Linux(_) => false,
            Body::Event(event) | Body::Planned(event) => event.may_own_memory(),
        }
    }
}

struct Cursor<Item> {
    records: Vec<Item>,
    payloads: Payloads,
    next: usize,
    /// Any of those before `next` may.
    owns_memory: bool,
}

impl<Item> Cursor<Item> {
    fn new(records: Vec<Item>, payloads: Payloads) -> Self {
        Cursor { records, payloads, next: 0, owns_memory: false }
    }
}

pub struct Visited<'a, Item> {
    pub record: &'a Item,
    pub payloads: &'a Payloads,
    /// The next of its chunk, so that what it will need can be fetched meanwhile.
    pub following: Option<&'a Item>,
}

struct Merge<'a, Item> {
    heap: BinaryHeap<Reverse<Key>>,
    cursors: Vec<Cursor<Item>>,
    free_slots: Vec<u32>,
    held: usize,
    /// Emptied vectors, for the workers to fill again.
    spare: &'a Mutex<Vec<Vec<Item>>>,
}

impl<Item: Timed> Merge<'_, Item> {
    fn add(&mut self, records: Vec<Item>, payloads: Payloads, order: u32) -> Fallible<()> {
        let Some(first) = records.first().map(Item::time) else { return Ok(()) };
        self.held += records.len();
        if self.held > limits::HELD_EVENTS {
            return Err(ErrorKind::Limit(format!(
                "more than {} of its events are out of time order at once",
                limits::HELD_EVENTS
            )));
        }
        let slot = self.free_slots.pop().unwrap_or_else(|| {
            self.cursors.push(Cursor::new(Vec::new(), Payloads::default()));
            self.cursors.len() as u32 - 1
        });
        self.cursors[slot as usize] = Cursor::new(records, payloads);
        self.heap.push(Reverse(key(first, order, slot)));
        Ok(())
    }

    #[inline]
    fn drain_before(
        &mut self,
        limit: Key,
        visit: &mut impl FnMut(Visited<Item>) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        while let Some(mut top) = self.heap.peek_mut().filter(|top| top.0 < limit) {
            let order = (top.0 >> 32) as u32;
            let slot = top.0 as u32;
            let cursor = &mut self.cursors[slot as usize];
            let record = &cursor.records[cursor.next];
            // Another core wrote these.
            prefetch::after(record, size_of::<Item>());
            cursor.owns_memory |= record.may_own_memory();
            cursor.next += 1;
            let following = cursor.records.get(cursor.next);
            visit(Visited { record, payloads: &cursor.payloads, following })?;
            if let Some(record) = following {
                top.0 = key(record.time(), order, slot);
            } else {
                PeekMut::pop(top);
                self.held -= cursor.next;
                self.free_slots.push(slot);
                batch::empty(&mut cursor.records, cursor.owns_memory);
                let emptied = std::mem::take(&mut cursor.records);
                self.spare.lock().extend((emptied.capacity() <= MAX_SPARE_RECORDS).then_some(emptied));
            }
        }
        ControlFlow::Continue(())
    }
}

/// A chunk, and its place in the file. Notices have place 0, so they win ties.
type Placed<'a> = (&'a Chunk, u32);

/// Those that hold any of the `wanted` kinds.
pub fn in_start_order(chunks: &[Chunk], wanted: Kinds) -> Vec<Placed<'_>> {
    let mut ordered: Vec<Placed> =
        chunks.iter().zip(1..).filter(|(chunk, _)| chunk.kinds.any_of(wanted)).collect();
    ordered.sort_by_key(|(chunk, _)| chunk.start);
    ordered
}

fn batches_by_weight<'a>(chunks: &'a [Placed<'a>]) -> Vec<&'a [Placed<'a>]> {
    let mut batches = Vec::new();
    let mut first = 0;
    let mut weight = 0;
    for (at, (chunk, _)) in chunks.iter().enumerate() {
        weight += u64::from(chunk.weight.max(MIN_CHUNK_WEIGHT));
        if weight >= JOB_WEIGHT || at + 1 == chunks.len() {
            batches.push(&chunks[first..=at]);
            first = at + 1;
            weight = 0;
        }
    }
    batches
}

pub type Decode<'a, Item> = &'a (dyn Fn(&Chunk, &mut Scratch, &mut Decoded<Item>) -> Fallible<()> + Sync);

pub struct Input<'a, Item> {
    /// What the user is told is going on.
    pub stage: &'static str,
    pub decode: Decode<'a, Item>,
    pub chunks: &'a [Chunk],
    pub notices: Vec<Item>,
    pub wanted: Kinds,
}

/// Visits every record in time order. Only one whose chunk gave too late a start can be out of place.
///
/// `after_chunk` gets the complaints of each chunk's decoder.
pub fn merge<Item: Timed>(
    mut input: Input<Item>,
    monitor: &Monitor,
    mut visit: impl FnMut(Visited<Item>) -> ControlFlow<()>,
    mut after_chunk: impl FnMut(&Problems),
) -> Fallible<()> {
    let ordered = in_start_order(input.chunks, input.wanted);
    let jobs = batches_by_weight(&ordered);
    let spare = Mutex::new(Vec::<Vec<Item>>::new());
    let decode_job = |job: &&[Placed], scratch: &mut Scratch| -> Vec<Fallible<Decoded<Item>>> {
        let decode = |&(chunk, _): &Placed| {
            let mut decoded =
                Decoded { records: spare.lock().pop().unwrap_or_default(), ..Decoded::default() };
            (input.decode)(chunk, scratch, &mut decoded)?;
            if !decoded.records.is_sorted_by_key(Item::time) {
                decoded.records.sort_by_key(Item::time);
            }
            Ok(decoded)
        };
        job.iter().map(decode).collect()
    };

    let mut merge = Merge {
        heap: BinaryHeap::new(),
        cursors: Vec::new(),
        free_slots: Vec::new(),
        held: 0,
        spare: &spare,
    };
    input.notices.sort_by_key(Item::time);
    merge.add(input.notices, Payloads::default(), 0)?;
    monitor.begin(input.stage, ordered.iter().map(|(chunk, _)| u64::from(chunk.weight)).sum());
    parallel::in_order(&jobs, decode_job, |results| {
        let mut done = 0;
        for (&(chunk, order), decoded) in ordered.iter().zip(results.flatten()) {
            if merge.drain_before(key(chunk.start, order, 0), &mut visit).is_break() {
                return Ok(());
            }
            let decoded = decoded?;
            done += u64::from(chunk.weight);
            monitor.reach(done)?;
            after_chunk(&decoded.problems);
            merge.add(decoded.records, decoded.payloads, order)?;
        }
        let _ = merge.drain_before(Key::MAX, &mut visit);
        Ok(())
    })
}

/// The same for the pass that reads stacks, which wants all of `chunks`.
pub fn merge_stacks<Item: Timed>(
    chunks: &[Chunk],
    decode: Decode<Item>,
    notices: Vec<Item>,
    monitor: &Monitor,
    mut visit: impl FnMut(&Item, &Payloads) -> ControlFlow<()>,
) -> Fallible<Problems> {
    let mut problems = Problems::default();
    let decode = &|chunk: &Chunk, scratch: &mut Scratch, out: &mut Decoded<Item>| {
        overflow::check()?;
        decode(chunk, scratch, out)
    };
    let input = Input { stage: "reading stacks", decode, chunks, notices, wanted: Kinds::ALL };
    merge(input, monitor, |next| visit(next.record, next.payloads), |found| problems.merge(found))?;
    Ok(problems)
}
