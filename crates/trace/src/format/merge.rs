//! Merges the records of a trace's chunks into time order, in bounded memory.
//!
//! Workers decode chunks in the order of their start times, and sort each. A chunk joins the merge only
//! when the merge reaches its start, so at any moment about one chunk for each CPU is held.
//!
//! A *chunk* is a piece of the file that decodes on its own. Its *weight* is roughly how many records it yields.
//! *Notices* are records that belong to no chunk, such as losses of events that were found while indexing.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::ops::ControlFlow;

use parking_lot::Mutex;

use crate::base::error::{ErrorKind, Fallible};
use crate::base::monitor::Monitor;
use crate::base::{limits, parallel, prefetch};
use crate::event::{Kinds, Problems, Time};
use crate::format::payloads::Payloads;
use crate::format::reader::{Chunk, Decoded, Record, Scratch};
use crate::os::overflow;

/// Records in one worker's job: enough to make waking a thread negligible, and few enough to stay in the CPU's cache.
const JOB_WEIGHT: u64 = 4096;
/// Reading a chunk at all costs about as much as decoding this many records.
const MIN_CHUNK_WEIGHT: u32 = 64;

/// A vector with more capacity than this, such as one that held a list of all threads, is freed instead of reused.
const MAX_SPARE_RECORDS: usize = 32 << 10;

/// A record's time, its chunk's number and its cursor's slot, packed into one integer so that comparing does
/// not branch.
type HeapKey = u128;

fn heap_key(time: Time, chunk_number: u32, slot: u32) -> HeapKey {
    u128::from(time.nanos()) << 64 | u128::from(chunk_number) << 32 | u128::from(slot)
}

/// A record that can be merged by its time.
pub trait Timed: Send {
    fn time(&self) -> Time;
}

impl Timed for Record {
    #[inline]
    fn time(&self) -> Time {
        self.time
    }
}

/// A decoded chunk in the merge, and how far the merge has got through it.
struct ChunkCursor<Item> {
    records: Vec<Item>,
    payloads: Payloads,
    /// The index of the first record that has not been visited.
    next: usize,
}

impl<Item> ChunkCursor<Item> {
    fn new(records: Vec<Item>, payloads: Payloads) -> Self {
        ChunkCursor { records, payloads, next: 0 }
    }
}

/// What the merge hands to its visitor for each record.
pub struct Visited<'a, Item> {
    pub record: &'a Item,
    pub payloads: &'a Payloads,
    /// The records after this one in its chunk, for prefetching.
    pub later_in_chunk: &'a [Item],
}

/// A k-way merge of the chunks that have been decoded and not yet used up.
struct Merge<'a, Item> {
    /// The key of each active cursor's next record.
    heap: BinaryHeap<Reverse<HeapKey>>,
    /// Indexed by slot.
    cursors: Vec<ChunkCursor<Item>>,
    /// The slots whose chunks are used up.
    free_slots: Vec<u32>,
    /// The number of records in all active cursors.
    held_records: usize,
    /// Emptied vectors, for the workers to fill again.
    spare_vectors: &'a Mutex<Vec<Vec<Item>>>,
}

impl<Item: Timed> Merge<'_, Item> {
    /// Adds a chunk's `records`, which must be sorted by time.
    fn add(&mut self, records: Vec<Item>, payloads: Payloads, chunk_number: u32) -> Fallible<()> {
        let Some(first) = records.first().map(Item::time) else { return Ok(()) };
        self.held_records += records.len();
        if self.held_records > limits::HELD_EVENTS {
            return Err(ErrorKind::Limit(format!(
                "more than {} of its events are out of time order at once",
                limits::HELD_EVENTS
            )));
        }
        let slot = self.free_slots.pop().unwrap_or_else(|| {
            self.cursors.push(ChunkCursor::new(Vec::new(), Payloads::default()));
            self.cursors.len() as u32 - 1
        });
        self.cursors[slot as usize] = ChunkCursor::new(records, payloads);
        self.heap.push(Reverse(heap_key(first, chunk_number, slot)));
        Ok(())
    }

    /// Visits, in order, every held record whose key is below `limit`.
    #[inline]
    fn drain_before(
        &mut self,
        limit: HeapKey,
        visit: &mut impl FnMut(Visited<Item>) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        while let Some(mut top) = self.heap.peek_mut().filter(|top| top.0 < limit) {
            // Unpacks the low 64 bits of the key: see `heap_key`.
            let chunk_number = (top.0 >> 32) as u32;
            let slot = top.0 as u32;
            let cursor = &mut self.cursors[slot as usize];
            let record = &cursor.records[cursor.next];
            // Another core decoded the records, so they are not in this core's cache.
            prefetch::after(record, size_of::<Item>());
            cursor.next += 1;

            visit(Visited {
                record,
                payloads: &cursor.payloads,
                later_in_chunk: &cursor.records[cursor.next..],
            })?;
            if let Some(record) = cursor.records.get(cursor.next) {
                top.0 = heap_key(record.time(), chunk_number, slot);
            } else {
                PeekMut::pop(top);
                self.held_records -= cursor.next;
                self.free_slots.push(slot);
                cursor.records.clear();
                let emptied = std::mem::take(&mut cursor.records);
                if emptied.capacity() <= MAX_SPARE_RECORDS {
                    self.spare_vectors.lock().push(emptied);
                }
            }
        }
        ControlFlow::Continue(())
    }
}

/// A chunk and its position in the index, counted from 1. Notices have number 0, so they win ties in time.
type NumberedChunk<'a> = (&'a Chunk, u32);

/// The chunks that hold any of the `wanted` kinds, sorted by start time.
pub fn in_start_order(chunks: &[Chunk], wanted: Kinds) -> Vec<NumberedChunk<'_>> {
    let mut ordered: Vec<NumberedChunk> =
        chunks.iter().zip(1..).filter(|(chunk, _)| chunk.kinds.intersects(wanted)).collect();
    ordered.sort_by_key(|(chunk, _)| chunk.start);
    ordered
}

/// Groups consecutive chunks into jobs of about [`JOB_WEIGHT`] records.
fn batches_by_weight<'a>(chunks: &'a [NumberedChunk<'a>]) -> Vec<&'a [NumberedChunk<'a>]> {
    let mut batches = Vec::new();
    let mut first = 0;
    let mut weight = 0;
    for (index, (chunk, _)) in chunks.iter().enumerate() {
        weight += u64::from(chunk.weight.max(MIN_CHUNK_WEIGHT));
        if weight >= JOB_WEIGHT || index + 1 == chunks.len() {
            batches.push(&chunks[first..=index]);
            first = index + 1;
            weight = 0;
        }
    }
    batches
}

/// Decodes one chunk. Several worker threads call it at once.
pub type Decode<'a, Item> = &'a (dyn Fn(&Chunk, &mut Scratch, &mut Decoded<Item>) -> Fallible<()> + Sync);

/// What to merge.
pub struct Input<'a, Item> {
    /// The name of this pass in the progress display.
    pub stage: &'static str,
    pub decode: Decode<'a, Item>,
    pub chunks: &'a [Chunk],
    /// Records that no chunk yields, to be merged in with the rest.
    pub notices: Vec<Item>,
    /// Chunks that hold none of these kinds are skipped.
    pub wanted: Kinds,
}

/// Visits every record in time order, provided that no record is earlier than its chunk's `start`.
///
/// `after_chunk` gets the problems that decoding each chunk found.
pub fn merge<Item: Timed>(
    mut input: Input<Item>,
    monitor: &Monitor,
    mut visit: impl FnMut(Visited<Item>) -> ControlFlow<()>,
    mut after_chunk: impl FnMut(&Problems),
) -> Fallible<()> {
    let ordered = in_start_order(input.chunks, input.wanted);
    let jobs = batches_by_weight(&ordered);
    let spare_vectors = Mutex::new(Vec::<Vec<Item>>::new());
    let decode_job = |job: &&[NumberedChunk], scratch: &mut Scratch| -> Vec<Fallible<Decoded<Item>>> {
        let decode = |&(chunk, _): &NumberedChunk| {
            let mut decoded =
                Decoded { records: spare_vectors.lock().pop().unwrap_or_default(), ..Decoded::default() };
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
        held_records: 0,
        spare_vectors: &spare_vectors,
    };
    input.notices.sort_by_key(Item::time);
    let notices_chunk_number = 0;
    merge.add(input.notices, Payloads::default(), notices_chunk_number)?;
    monitor.begin(input.stage, ordered.iter().map(|(chunk, _)| u64::from(chunk.weight)).sum());
    parallel::in_order(&jobs, decode_job, |results| {
        let mut done = 0;
        for (&(chunk, chunk_number), decoded) in ordered.iter().zip(results.flatten()) {
            let lowest_slot = 0;
            let chunk_start_key = heap_key(chunk.start, chunk_number, lowest_slot);
            if merge.drain_before(chunk_start_key, &mut visit).is_break() {
                return Ok(());
            }
            let decoded = decoded?;
            done += u64::from(chunk.weight);
            monitor.advance_to(done)?;
            after_chunk(&decoded.problems);
            merge.add(decoded.records, decoded.payloads, chunk_number)?;
        }
        let _ = merge.drain_before(HeapKey::MAX, &mut visit);
        Ok(())
    })
}

/// [`merge`] for the pass that reads stacks, which wants all of `chunks`. Returns the problems that decoding found.
pub fn merge_stacks<Item: Timed>(
    chunks: &[Chunk],
    decode: Decode<Item>,
    notices: Vec<Item>,
    monitor: &Monitor,
    visit: impl FnMut(Visited<Item>) -> ControlFlow<()>,
) -> Fallible<Problems> {
    let mut problems = Problems::default();
    let decode = &|chunk: &Chunk, scratch: &mut Scratch, out: &mut Decoded<Item>| {
        overflow::check()?;
        decode(chunk, scratch, out)
    };
    let input = Input { stage: "reading stacks", decode, chunks, notices, wanted: Kinds::ALL };
    merge(input, monitor, visit, |found| problems.merge(found))?;
    Ok(problems)
}
