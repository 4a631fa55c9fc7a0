//! Rows of numbers, sealed in blocks in which each column is only as many bits wide as it needs.
//!
//! ```text
//! totals before it (8 bytes each) | row count | a width for each column | column 0 | column 1 | ... | tally
//! ```
//!
//! The tally is a list of further numbers for the owner's use: their count, their width in bytes, and each one.

use std::array::from_fn;
use std::hint::{black_box, cold_path, select_unpredictable};

use super::arena::{Arena, BLOCK_BYTES, BlockBytes};
use crate::event::Time;

pub const BLOCK_ROWS: usize = 32;
pub const MAX_TALLY: usize = 128;
/// Until a lane has this many blocks, the room for its open rows is much of its memory and is given back.
const FEW_BLOCKS: usize = 16;

#[inline(always)]
fn word_at(bytes: &BlockBytes, at: usize) -> u64 {
    bytes[at % BLOCK_BYTES..].first_chunk().map_or(0, |&word| u64::from_le_bytes(word))
}

pub trait Row<const COLUMNS: usize>: Copy {
    /// The form in which a usual row waits to be sealed. With many threads such rows are most of the memory.
    type Narrow: Copy;

    fn columns(&self) -> [u64; COLUMNS];
    /// `None` if a value is too large for it.
    fn narrow(&self) -> Option<Self::Narrow>;
    fn column_of(narrow: &Self::Narrow, column: usize) -> u64;
}

struct Sealed {
    start: Time,
    address: usize,
}

/// Rows in time order, each starting where the last ended. The latest, up to a block of them, are open.
#[repr(C)]
pub struct Rows<R: Row<COLUMNS>, const COLUMNS: usize, const TOTALS: usize> {
    /// The only one that can still change.
    pub newest: Option<R>,
    /// The open rows before it.
    narrowed: Vec<R::Narrow>,
    sealed: Vec<Sealed>,
    open_start: Time,
    open_totals: [u64; TOTALS],
}

impl<R: Row<COLUMNS>, const COLUMNS: usize, const TOTALS: usize> Rows<R, COLUMNS, TOTALS> {
    /// The cache lines of a usual block that hold its lengths, which come first and are all that a cell reads.
    const LENGTH_LINES: usize = if COLUMNS > 2 { 5 } else { 4 };
    const HEADER_BYTES: usize = 8 * TOTALS + 1 + COLUMNS;

    pub fn new(start: Time) -> Self {
        const { assert!(Self::HEADER_BYTES + 8 * COLUMNS * BLOCK_ROWS + 2 + 8 * MAX_TALLY <= BLOCK_BYTES) };
        Rows {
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

    #[inline(always)]
    pub fn open_block(&self) -> Block<'_, R, COLUMNS, TOTALS> {
        Block {
            start: self.open_start,
            totals: self.open_totals,
            rows: self.narrowed.len() + usize::from(self.newest.is_some()),
            content: Content::Open(&self.narrowed, &self.newest),
        }
    }

    #[inline(always)]
    pub fn block<'a>(&'a self, arena: &'a Arena, block: usize) -> Block<'a, R, COLUMNS, TOTALS> {
        let Some(sealed) = self.sealed.get(block) else { return self.open_block() };
        let bytes = arena.at(sealed.address);
        let rows = usize::from(bytes[8 * TOTALS]);
        let widths: [u8; COLUMNS] = from_fn(|column| bytes[8 * TOTALS + 1 + column]);
        let mut offsets = [Self::HEADER_BYTES as u16; COLUMNS];
        for column in 1..COLUMNS {
            offsets[column] = offsets[column - 1] + column_bytes(widths[column - 1], rows) as u16;
        }
        let totals = from_fn(|total| word_at(bytes, 8 * total));
        Block { start: sealed.start, totals, rows, content: Content::Packed { bytes, widths, offsets } }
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

    /// Packs the open rows. `end` and `totals` are those after them.
    #[inline(never)]
    pub fn seal(&mut self, arena: &mut Arena, end: Time, totals: [u64; TOTALS], tally: &[u64]) {
        let Some(newest) = self.newest.take() else { return };
        let (mut columns, mut any_bits) = ([[0; BLOCK_ROWS]; COLUMNS], [0; COLUMNS]);
        let rows = self.narrowed.len() + 1;
        for (number, row) in self.narrowed.iter().enumerate().take(BLOCK_ROWS) {
            for (column, values) in columns.iter_mut().enumerate() {
                values[number] = R::column_of(row, column);
            }
        }
        for (column, value) in newest.columns().into_iter().enumerate() {
            columns[column][rows - 1] = value;
            any_bits[column] = columns[column].iter().fold(0, |bits, value| bits | value);
        }
        // A wider value could straddle nine bytes, unless it is aligned.
        let widths = any_bits.map(width_of).map(|width| if width > 56 { 64 } else { width });
        let tally_width = width_of(tally.iter().fold(0, |bits, value| bits | value)).div_ceil(8);
        let size = widths.iter().map(|&width| column_bytes(width, rows)).sum::<usize>()
            + (Self::HEADER_BYTES + 2 + tally.len() * usize::from(tally_width));

        let (address, bytes) = arena.allocate(size);
        let mut at = Self::HEADER_BYTES;
        bytes[..8 * TOTALS].copy_from_slice(self.open_totals.map(u64::to_le_bytes).as_flattened());
        bytes[8 * TOTALS] = rows as u8;
        bytes[8 * TOTALS + 1..at].copy_from_slice(&widths);
        for (values, &width) in columns.iter().zip(&widths).filter(|&(_, &width)| width > 0) {
            pack(values, width.into(), &mut bytes[at..]);
            at += column_bytes(width, rows);
        }
        bytes[at..at + 2].copy_from_slice(&[tally.len() as u8, tally_width]);
        for (number, value) in tally.iter().enumerate() {
            bytes[at + 2 + number * usize::from(tally_width)..][..8].copy_from_slice(&value.to_le_bytes());
        }
        self.sealed.push(Sealed { start: self.open_start, address });
        (self.open_start, self.open_totals) = (end, totals);
        match self.sealed.len() < FEW_BLOCKS {
            true => self.narrowed = Vec::new(),
            false => self.narrowed.clear(),
        }
    }
}

fn width_of(bits: u64) -> u8 {
    (u64::BITS - bits.leading_zeros()) as u8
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
fn column_bytes(width: u8, rows: usize) -> usize {
    (usize::from(width) * rows).div_ceil(8)
}

#[inline(always)]
fn low_bits(width: u8) -> u64 {
    !u64::MAX.unbounded_shl(width.into())
}

/// Moves `time` past a row of this length, if that ends before `limit`.
#[inline(always)]
pub fn pass(time: &mut u64, nanos: u64, limit: u64) -> bool {
    let is_passed = *time + nanos < limit;
    if is_passed {
        *time += nanos;
    }
    is_passed
}

pub struct Block<'a, R: Row<COLUMNS>, const COLUMNS: usize, const TOTALS: usize> {
    pub start: Time,
    /// Of all earlier blocks.
    pub totals: [u64; TOTALS],
    pub rows: usize,
    content: Content<'a, R, COLUMNS>,
}

enum Content<'a, R: Row<COLUMNS>, const COLUMNS: usize> {
    Packed { bytes: &'a BlockBytes, widths: [u8; COLUMNS], offsets: [u16; COLUMNS] },
    Open(&'a [R::Narrow], &'a Option<R>),
}

impl<'a, R: Row<COLUMNS>, const COLUMNS: usize, const TOTALS: usize> Block<'a, R, COLUMNS, TOTALS> {
    #[inline(always)]
    pub fn get(&self, column: usize, row: usize) -> u64 {
        match &self.content {
            Content::Open(narrowed, newest) => match narrowed.get(row) {
                Some(narrow) => R::column_of(narrow, column),
                None => newest.as_ref().map_or(0, |newest| newest.columns()[column]),
            },
            Content::Packed { bytes, widths, offsets } => {
                let bit = row * usize::from(widths[column]);
                word_at(bytes, usize::from(offsets[column]) + bit / 8) >> (bit % 8) & low_bits(widths[column])
            }
        }
    }

    /// Offers `take` these columns of each row from `first` on. Returns the row that it refused, or else the count.
    ///
    /// This is quicker than a `get` for each value.
    #[inline(always)]
    pub fn take_rows<const N: usize>(
        &self,
        first: usize,
        columns: [usize; N],
        mut take: impl FnMut([u64; N]) -> bool,
    ) -> usize {
        let (mut row, mut values) = (first, [0; N]);
        let Content::Packed { bytes, widths, offsets } = &self.content else {
            while row < self.rows {
                for place in 0..N {
                    values[place] = self.get(columns[place], row);
                }
                if !take(values) {
                    break;
                }
                row += 1;
            }
            return row;
        };
        let (mut bits, mut steps, mut masks) = ([0; N], [0; N], [0; N]);
        for (place, column) in columns.into_iter().enumerate() {
            (steps[place], masks[place]) = (usize::from(widths[column]), low_bits(widths[column]));
            bits[place] = 8 * usize::from(offsets[column]) + first * steps[place];
        }
        while row < self.rows {
            for place in 0..N {
                values[place] = word_at(bytes, bits[place] / 8) >> (bits[place] % 8) & masks[place];
                bits[place] += steps[place];
            }
            if !take(values) {
                break;
            }
            row += 1;
        }
        row
    }

    /// As it was given when the block was sealed.
    #[inline(always)]
    pub fn tally(&self) -> Option<impl Iterator<Item = u64> + use<'a, R, COLUMNS, TOTALS>> {
        let Content::Packed { bytes, widths, offsets } = self.content else { return None };
        let at = usize::from(offsets[COLUMNS - 1]) + column_bytes(widths[COLUMNS - 1], self.rows);
        let (count, width) = (usize::from(bytes[at]), bytes[at + 1]);
        Some(
            (0..count).map(move |number| {
                word_at(bytes, at + 2 + number * usize::from(width)) & low_bits(8 * width)
            }),
        )
    }
}
