//! Divides records, in file order, into chunks that are each nearly in time order. perf writes each CPU's records in
//! batches, so time steps back where another CPU's batch begins.
//!
//! A *chunk* is a piece of the file that decodes on its own. Its *weight* estimates the work of decoding it, and is
//! roughly its number of records.

use std::ops::Range;

use crate::event::{Kinds, Time};
use crate::format::reader::Chunk;

const MAX_CHUNK_BYTES: u64 = 256 << 10;
/// A step back in time ends a chunk only if the chunk weighs at least this much, so that chunks are not tiny.
const MIN_CHUNK_WEIGHT: u32 = 16;
/// An empty chunk. Its start is the latest time, so that the first record's time replaces it.
const NO_CHUNK: Chunk = Chunk { start: Time::MAX, bytes: 0..0, weight: 0, kinds: Kinds::NONE, detail: 0 };

pub struct Chunker {
    done: Vec<Chunk>,
    /// The chunk that records are being added to. It is empty while its weight is 0.
    growing: Chunk,
}

impl Chunker {
    pub fn new() -> Chunker {
        Chunker { done: Vec::new(), growing: NO_CHUNK }
    }

    #[cold]
    pub fn end_chunk(&mut self) {
        let chunk = std::mem::replace(&mut self.growing, NO_CHUNK);
        if chunk.weight > 0 {
            self.done.push(chunk);
        }
    }

    /// Takes note that the next record is earlier than the last.
    #[cold]
    pub fn step_back(&mut self) {
        if self.growing.weight >= MIN_CHUNK_WEIGHT {
            self.end_chunk();
        }
    }

    /// Adds the record at `bytes`. `weight` is its share of the work of decoding the chunk.
    #[inline(always)]
    pub fn add(&mut self, bytes: &Range<u64>, time: Time, kinds: Kinds, weight: u32) {
        if self.growing.weight == 0 || bytes.end - self.growing.bytes.start > MAX_CHUNK_BYTES {
            self.end_chunk();
            self.growing.bytes.start = bytes.start;
        }
        let chunk = &mut self.growing;
        chunk.start = chunk.start.min(time);
        chunk.bytes.end = bytes.end;
        chunk.weight += weight;
        chunk.kinds |= kinds;
    }

    pub fn finish(mut self) -> Vec<Chunk> {
        self.end_chunk();
        self.done
    }
}
