//! Rows of numbers, sealed in blocks in which each column is only as many bits wide as it needs.
//!
//! ```text
//! totals before the block (8 bytes each) | a width for each column | column 0 | column 1 | ...
//! ```

use std::hint::{black_box, select_unpredictable};

use crate::event::Time;

pub const BLOCK_ROWS: usize = 32;
const PAGE_BYTES: usize = 1 << 20;
/// More than any block takes.
const BLOCK_BYTES: usize = 4096;

/// A block and what follows it. Its fixed size spares each read a bounds check.
type BlockBytes = [u8; BLOCK_BYTES + 8];

/// All lanes' blocks. Thousands of vectors that grow side by side would fragment the heap.
#[derive(Default)]
pub struct Arena {
    pages: Vec<Vec<u8>>,
    used: usize,
}

impl Arena {
    fn allocate(&mut self, size: usize) -> (usize, &mut [u8]) {
        if self.pages.is_empty() || self.used + size_of::<BlockBytes>() > PAGE_BYTES {
            self.pages.push(vec![0; PAGE_BYTES]);
            self.used = 0;
        }
        let (page, offset) = (self.pages.len() - 1, self.used);
        self.used += size;
        (page * PAGE_BYTES + offset, &mut self.pages[page][offset..])
    }

    #[inline]
    fn at(&self, address: usize) -> &BlockBytes {
        let rest = &self.pages[address / PAGE_BYTES][address % PAGE_BYTES..];
        rest.first_chunk().expect("allocation leaves this much room")
    }
}

#[inline(always)]
fn word_at(bytes: &BlockBytes, at: usize) -> u64 {
    bytes[at % BLOCK_BYTES..].first_chunk().map_or(0, |&word| u64::from_le_bytes(word))
}

pub trait Row<const COLUMNS: usize>: Copy {
    fn columns(&self) -> [u64; COLUMNS];
}

struct Sealed {
    start: Time,
    address: usize,
}

/// Rows in time order, each starting where the last ended. The newest, up to a block of them, are open.
#[repr(C)]
pub struct Rows<R, const COLUMNS: usize, const TOTALS: usize> {
    pub open: Vec<R>,
    sealed: Vec<Sealed>,
    open_start: Time,
    open_totals: [u64; TOTALS],
}

impl<R: Row<COLUMNS>, const COLUMNS: usize, const TOTALS: usize> Rows<R, COLUMNS, TOTALS> {
    /// The cache lines of a usual block that hold its lengths, which come first and are all that a cell reads.
    const LENGTH_LINES: usize = if COLUMNS > 2 { 5 } else { 3 };

    pub fn new(start: Time) -> Self {
        const { assert!(8 * TOTALS + COLUMNS * (1 + 8 * BLOCK_ROWS) <= BLOCK_BYTES) };
        Rows { sealed: Vec::new(), open: Vec::new(), open_start: start, open_totals: [0; TOTALS] }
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

    #[inline(always)]
    pub fn block<'a>(&'a self, arena: &'a Arena, block: usize) -> Block<'a, R, COLUMNS, TOTALS> {
        let Some(sealed) = self.sealed.get(block) else {
            return Block {
                start: self.open_start,
                totals: self.open_totals,
                rows: self.open.len(),
                content: Content::Open(&self.open),
            };
        };
        let bytes = arena.at(sealed.address);
        let widths: [u8; COLUMNS] = std::array::from_fn(|column| bytes[8 * TOTALS + column]);
        let mut offsets = [(8 * TOTALS + COLUMNS) as u16; COLUMNS];
        for column in 1..COLUMNS {
            offsets[column] = offsets[column - 1] + column_bytes(widths[column - 1]) as u16;
        }
        let totals = std::array::from_fn(|total| word_at(bytes, 8 * total));
        Block {
            start: sealed.start,
            totals,
            rows: BLOCK_ROWS,
            content: Content::Packed { bytes, widths, offsets },
        }
    }

    /// The block that holds each time, fetched into the cache.
    pub fn locate(&self, arena: &Arena, times: &[Time]) -> Vec<usize> {
        let holder = |time: Option<&Time>| time.map_or(0, |&time| self.block_before(time + 1));
        let first = holder(times.iter().min());
        let (mut blocks, mut left) = (vec![first; times.len()], holder(times.iter().max()) - first + 1);
        // The binary searches go in step, so that none waits for another's cache miss.
        while left > 1 {
            let half = left / 2;
            for (block, &time) in blocks.iter_mut().zip(times) {
                *block = select_unpredictable(self.block_start(*block + half) <= time, *block + half, *block);
            }
            left -= half;
        }
        self.warm(arena, blocks.chunk_by(|a, b| a == b).map(|same| same[0]), Self::LENGTH_LINES);
        blocks
    }

    /// Reads a byte of each block's first cache lines. The misses overlap here, which they cannot while decoding.
    #[inline]
    pub fn warm(&self, arena: &Arena, blocks: impl Iterator<Item = usize>, lines: usize) {
        let touch = |sealed: &Sealed| {
            arena.at(sealed.address).iter().step_by(64).take(lines).fold(0, |sum, byte| sum ^ byte)
        };
        black_box(
            blocks.filter_map(|block| self.sealed.get(block)).map(touch).fold(0, |sum, byte| sum ^ byte),
        );
    }

    /// Packs a full set of open rows. `end` and `totals` are those after them.
    #[inline(never)]
    pub fn seal(&mut self, arena: &mut Arena, end: Time, totals: [u64; TOTALS]) {
        let (mut columns, mut any_bits) = ([[0; BLOCK_ROWS]; COLUMNS], [0; COLUMNS]);
        for (number, row) in self.open[..BLOCK_ROWS].iter().enumerate() {
            for (column, value) in row.columns().into_iter().enumerate() {
                columns[column][number] = value;
                any_bits[column] |= value;
            }
        }
        // A wider value could straddle nine bytes, unless it is aligned.
        let widths = any_bits
            .map(|bits: u64| (64 - bits.leading_zeros()) as u8)
            .map(|width| if width > 56 { 64 } else { width });
        let mut at = 8 * TOTALS + COLUMNS;
        let (address, bytes) = arena.allocate(at + widths.map(column_bytes).iter().sum::<usize>());
        bytes[..8 * TOTALS].copy_from_slice(self.open_totals.map(u64::to_le_bytes).as_flattened());
        bytes[8 * TOTALS..at].copy_from_slice(&widths);
        for (values, &width) in columns.iter().zip(&widths).filter(|&(_, &width)| width > 0) {
            pack(values, width.into(), &mut bytes[at..]);
            at += column_bytes(width);
        }
        self.sealed.push(Sealed { start: self.open_start, address });
        (self.open_start, self.open_totals) = (end, totals);
        self.open.clear();
    }
}

/// Narrow values are first joined in twos, fours or eights, which leaves fewer to write.
#[inline]
fn pack(values: &[u64; BLOCK_ROWS], width: u32, out: &mut [u8]) {
    match width {
        ..=7 => pack_joined::<8>(values, width, out),
        8..=14 => pack_joined::<4>(values, width, out),
        15..=28 => pack_joined::<2>(values, width, out),
        _ => pack_joined::<1>(values, width, out),
    }
}

#[inline]
fn pack_joined<const JOINED: usize>(values: &[u64; BLOCK_ROWS], width: u32, out: &mut [u8]) {
    let (mut pending, mut bits, mut at) = (0_u64, 0, 0);
    for group in values.as_chunks::<JOINED>().0 {
        pending |=
            (0..).zip(group).fold(0, |joined, (place, value)| joined | value << (place * width)) << bits;
        bits += width * JOINED as u32;
        out[at..at + 8].copy_from_slice(&pending.to_le_bytes());
        at += bits as usize / 8;
        pending = pending.unbounded_shr(bits & !7);
        bits %= 8;
    }
}

#[inline]
fn column_bytes(width: u8) -> usize {
    usize::from(width) * BLOCK_ROWS / 8
}

pub struct Block<'a, R, const COLUMNS: usize, const TOTALS: usize> {
    pub start: Time,
    /// Of all earlier blocks.
    pub totals: [u64; TOTALS],
    pub rows: usize,
    content: Content<'a, R, COLUMNS>,
}

enum Content<'a, R, const COLUMNS: usize> {
    Packed { bytes: &'a BlockBytes, widths: [u8; COLUMNS], offsets: [u16; COLUMNS] },
    Open(&'a [R]),
}

impl<R: Row<COLUMNS>, const COLUMNS: usize, const TOTALS: usize> Block<'_, R, COLUMNS, TOTALS> {
    #[inline(always)]
    pub fn get(&self, column: usize, row: usize) -> u64 {
        match &self.content {
            Content::Open(rows) => rows[row].columns()[column],
            Content::Packed { bytes, widths, offsets } => {
                let bit = row * usize::from(widths[column]);
                let mask = !u64::MAX.unbounded_shl(widths[column].into());
                word_at(bytes, usize::from(offsets[column]) + bit / 8) >> (bit % 8) & mask
            }
        }
    }

    /// A whole column, which is quicker than its values one by one. Zeros follow the last row.
    #[inline(always)]
    pub fn column(&self, column: usize) -> [u64; BLOCK_ROWS] {
        let mut values = [0; BLOCK_ROWS];
        match self.content {
            Content::Open(rows) => {
                values.iter_mut().zip(rows).for_each(|(value, row)| *value = row.columns()[column])
            }
            Content::Packed { .. } => {
                values.iter_mut().zip(0..).for_each(|(value, row)| *value = self.get(column, row))
            }
        }
        values
    }
}
