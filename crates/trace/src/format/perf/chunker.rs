//! Divides a run of records into chunks that are each nearly in time order.

use std::ops::Range;

use crate::event::{Kinds, Time};
use crate::format::reader::Chunk;

const CHUNK_BYTES: u64 = 256 << 10;
/// A step back in time starts a new chunk, unless the last is smaller than this.
const MIN_CHUNK_WEIGHT: u32 = 16;
const NO_CHUNK: Chunk = Chunk { start: Time::MAX, bytes: 0..0, weight: 0, kinds: Kinds::NONE, detail: 0 };

pub struct Chunker {
    done: Vec<Chunk>,
    /// Damage or a step back in time ends it.
    growing: Chunk,
}

impl Chunker {
    pub fn new() -> Chunker {
        Chunker { done: Vec::new(), growing: NO_CHUNK }
    }

    #[cold]
    pub fn end_chunk(&mut self) {
        self.done
            .extend(Some(std::mem::replace(&mut self.growing, NO_CHUNK)).filter(|chunk| chunk.weight > 0));
    }

    #[cold]
    pub fn step_back(&mut self) {
        if self.growing.weight >= MIN_CHUNK_WEIGHT {
            self.end_chunk();
        }
    }

    #[inline(always)]
    pub fn add(&mut self, bytes: &Range<u64>, time: Time, kinds: Kinds, weight: u32) {
        if self.growing.weight == 0 || bytes.end - self.growing.bytes.start > CHUNK_BYTES {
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
