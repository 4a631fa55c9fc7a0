//! A lane's rows: the open ones, the sealed blocks before them, and finding the block for a time.

use std::hint::{black_box, cold_path, select_unpredictable};

use super::arena::Arena;
use super::packed::{BLOCK_ROWS, Block, PackedRow};
use crate::event::Time;

/// Until a lane has this many blocks, the room for its open rows is much of its memory and is given back.
const FEW_BLOCKS: usize = 16;

struct Sealed {
    start: Time,
    address: usize,
}

/// Rows in time order, each starting where the last ended. The latest, up to a block of them, are open.
#[repr(C)]
pub struct PackedRows<R: PackedRow<COLUMNS>, const COLUMNS: usize, const TOTALS: usize> {
    /// The only one that can still change.
    pub newest: Option<R>,
    /// The open rows before it.
    narrowed: Vec<R::Narrow>,
    sealed: Vec<Sealed>,
    open_start: Time,
    open_totals: [u64; TOTALS],
}

impl<R: PackedRow<COLUMNS>, const COLUMNS: usize, const TOTALS: usize> PackedRows<R, COLUMNS, TOTALS> {
    /// The cache lines of a usual block that hold its lengths, which come first and are all that a cell reads.
    const LENGTH_LINES: usize = if COLUMNS > 2 { 5 } else { 4 };

    pub fn new(start: Time) -> Self {
        PackedRows {
            newest: None,
            narrowed: Vec::new(),
            sealed: Vec::new(),
            open_start: start,
            open_totals: [0; TOTALS],
        }
    }

    /// Makes way for another newest row. If it cannot, the open rows must be sealed.
    #[inline(always)]
    pub fn try_to_make_way(&mut self) -> bool {
        let Some(newest) = &self.newest else { return true };
        if self.narrowed.len() < BLOCK_ROWS - 1
            && let Some(narrow) = newest.narrow()
        {
            if self.narrowed.len() == self.narrowed.capacity() {
                self.grow();
            }
            self.narrowed.push(narrow);
            return true;
        }
        cold_path();
        false
    }

    /// In small steps, since doubling would leave a third of the room unused.
    #[cold]
    fn grow(&mut self) {
        self.narrowed.reserve_exact((BLOCK_ROWS / 8).min(BLOCK_ROWS - 1 - self.narrowed.len()));
    }

    /// The open rows count as one.
    pub fn block_count(&self) -> usize {
        self.sealed.len() + 1
    }

    #[inline]
    pub fn block_start(&self, block: usize) -> Time {
        match self.sealed.get(block) {
            Some(sealed) => sealed.start,
            None if block == self.sealed.len() => self.open_start,
            None => Time::MAX,
        }
    }

    /// The last block that starts before `time`, or else the first.
    #[inline]
    pub fn block_before(&self, time: Time) -> usize {
        if self.open_start < time {
            self.sealed.len()
        } else {
            self.sealed.partition_point(|block| block.start < time).saturating_sub(1)
        }
    }

    #[inline]
    pub fn open_block(&self) -> Block<'_, R, COLUMNS, TOTALS> {
        Block::open(self.open_start, self.open_totals, &self.narrowed, &self.newest)
    }

    #[inline(always)]
    pub fn block<'a>(&'a self, arena: &'a Arena, block: usize) -> Block<'a, R, COLUMNS, TOTALS> {
        match self.sealed.get(block) {
            Some(sealed) => Block::packed(sealed.start, arena.at(sealed.address)),
            None => self.open_block(),
        }
    }

    /// The block that holds each time, fetched into the cache.
    pub fn locate(&self, arena: &Arena, times: &[Time]) -> Vec<usize> {
        let ends = [times.iter().min(), times.iter().max()].map(|time| time.copied().unwrap_or_default());
        let mut bounds = [0; 2];
        self.search(&ends, &mut bounds, self.sealed.len());
        let mut blocks = vec![bounds[0]; times.len()];
        self.search(times, &mut blocks, bounds[1] - bounds[0] + 1);
        for (block, _) in blocks.iter_mut().zip(times).filter(|&(_, &time)| self.open_start <= time) {
            *block = self.sealed.len();
        }
        self.warm(arena, blocks.chunk_by(|a, b| a == b).map(|same| same[0]), Self::LENGTH_LINES);
        blocks
    }

    /// Moves each of `blocks` on to the last that has started by its time, of the `left` sealed ones from there.
    ///
    /// The binary searches go in step, so that none waits for another's cache miss.
    #[inline(always)]
    fn search(&self, times: &[Time], blocks: &mut [usize], mut left: usize) {
        while left > 1 {
            let half = left / 2;
            let later = &self.sealed[half..];
            for (block, &time) in blocks.iter_mut().zip(times) {
                *block = select_unpredictable(later[*block].start <= time, *block + half, *block);
            }
            left -= half;
        }
    }

    /// Reads a byte of each block's first cache lines. The misses overlap here, which they cannot while decoding.
    #[inline(always)]
    pub fn warm(&self, arena: &Arena, blocks: impl Iterator<Item = usize>, lines: usize) {
        let mut touched = 0;
        for block in blocks {
            touched ^= match self.sealed.get(block).map(|sealed| arena.at(sealed.address)) {
                Some(bytes) => (0..lines).fold(0, |sum, line| sum ^ bytes[64 * line]),
                None => self.narrowed.iter().step_by(2).fold(0, |sum, row| sum ^ R::column_of(row, 0) as u8),
            };
        }
        black_box(touched);
    }

    /// Packs the open rows, of which there must be one. `end` and `totals` are those after them.
    #[inline(never)]
    pub fn seal(&mut self, arena: &mut Arena, end: Time, totals: [u64; TOTALS], tally: &[u64]) {
        let address = self.open_block().pack_into(arena, tally);
        self.newest = None;
        self.sealed.push(Sealed { start: self.open_start, address });
        self.open_start = end;
        self.open_totals = totals;
        match self.sealed.len() < FEW_BLOCKS {
            true => self.narrowed = Vec::new(),
            false => self.narrowed.clear(),
        }
    }
}
