//! A block of rows of numbers, in which each column is only as many bits wide as it needs.
//!
//! ```text
//! totals before it (8 bytes each) | row count | a width for each column | tally | column 0 | column 1 | ...
//! ```
//!
//! The tally is a list of further numbers for the owner's use: their count, their width in bytes, and each one.

use std::array::from_fn;

use runlane_trace::event::Time;

use super::arena::{Arena, BLOCK_BYTES, BlockBytes};

pub const BLOCK_ROWS: usize = 32;
pub const MAX_TALLY: usize = 128;

#[inline]
fn word_at(bytes: &BlockBytes, at: usize) -> u64 {
    bytes[at % BLOCK_BYTES..].first_chunk().map_or(0, |&word| u64::from_le_bytes(word))
}

pub trait PackedRow<const COLUMNS: usize>: Copy {
    /// The form in which a usual row waits to be sealed. With many threads such rows are most of the memory.
    type Narrow: Copy;

    fn columns(&self) -> [u64; COLUMNS];
    /// `None` if a value is too large for it.
    fn narrow(&self) -> Option<Self::Narrow>;
    fn column_of(narrow: &Self::Narrow, column: usize) -> u64;
}

/// Every row fits, so every sealed block is full.
impl<const COLUMNS: usize> PackedRow<COLUMNS> for [u64; COLUMNS] {
    type Narrow = Self;

    #[inline]
    fn columns(&self) -> Self {
        *self
    }

    #[inline]
    fn narrow(&self) -> Option<Self> {
        Some(*self)
    }

    #[inline]
    fn column_of(row: &Self, column: usize) -> u64 {
        row[column]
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
    let mut pending = 0_u64;
    let mut bits = 0;
    let mut at = 0;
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

#[inline]
fn low_bits(width: u8) -> u64 {
    !u64::MAX.unbounded_shl(width.into())
}

/// Moves `time` past a row of this length, if that ends before `limit`.
#[inline]
pub fn pass(time: &mut u64, nanos: u64, limit: u64) -> bool {
    let is_passed = *time + nanos < limit;
    if is_passed {
        *time += nanos;
    }
    is_passed
}

pub struct Block<'a, R: PackedRow<COLUMNS>, const COLUMNS: usize, const TOTALS: usize> {
    pub start: Time,
    /// Of all earlier blocks.
    pub totals: [u64; TOTALS],
    pub rows: usize,
    content: Content<'a, R, COLUMNS>,
}

enum Content<'a, R: PackedRow<COLUMNS>, const COLUMNS: usize> {
    Packed { bytes: &'a BlockBytes, widths: [u8; COLUMNS], offsets: [u16; COLUMNS] },
    Open(&'a [R::Narrow], &'a Option<R>),
}

impl<'a, R: PackedRow<COLUMNS>, const COLUMNS: usize, const TOTALS: usize> Block<'a, R, COLUMNS, TOTALS> {
    const HEADER_BYTES: usize = 8 * TOTALS + 1 + COLUMNS;
    /// After its count and its width.
    const TALLY_AT: usize = Self::HEADER_BYTES + 2;

    #[inline]
    pub fn open(
        start: Time,
        totals: [u64; TOTALS],
        narrowed: &'a [R::Narrow],
        newest: &'a Option<R>,
    ) -> Self {
        let rows = narrowed.len() + usize::from(newest.is_some());
        Block { start, totals, rows, content: Content::Open(narrowed, newest) }
    }

    #[inline(always)]
    pub fn packed(start: Time, bytes: &'a BlockBytes) -> Self {
        let rows = usize::from(bytes[8 * TOTALS]);
        let widths: [u8; COLUMNS] = from_fn(|column| bytes[8 * TOTALS + 1 + column]);
        let tally_bytes = u16::from(bytes[Self::HEADER_BYTES]) * u16::from(bytes[Self::HEADER_BYTES + 1]);
        let mut offsets = [Self::TALLY_AT as u16 + tally_bytes; COLUMNS];
        for column in 1..COLUMNS {
            offsets[column] = offsets[column - 1] + column_bytes(widths[column - 1], rows) as u16;
        }
        let totals = from_fn(|total| word_at(bytes, 8 * total));
        Block { start, totals, rows, content: Content::Packed { bytes, widths, offsets } }
    }

    /// Of an open block that has rows. Returns its address.
    #[inline(always)]
    pub fn pack_into(&self, arena: &mut Arena, tally: &[u64]) -> usize {
        const { assert!(Self::TALLY_AT + 8 * COLUMNS * BLOCK_ROWS + 8 * MAX_TALLY <= BLOCK_BYTES) };
        let Content::Open(narrowed, Some(newest)) = self.content else {
            unreachable!("there is nothing to pack")
        };
        let mut columns = [[0; BLOCK_ROWS]; COLUMNS];
        let mut any_bits = [0; COLUMNS];
        let rows = self.rows;
        for (number, row) in narrowed.iter().enumerate().take(BLOCK_ROWS) {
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
            + (Self::TALLY_AT + tally.len() * usize::from(tally_width));

        let (address, bytes) = arena.allocate(size);
        bytes[..8 * TOTALS].copy_from_slice(self.totals.map(u64::to_le_bytes).as_flattened());
        bytes[8 * TOTALS] = rows as u8;
        bytes[8 * TOTALS + 1..Self::HEADER_BYTES].copy_from_slice(&widths);
        bytes[Self::HEADER_BYTES..Self::TALLY_AT].copy_from_slice(&[tally.len() as u8, tally_width]);
        let mut at = Self::TALLY_AT;
        for value in tally {
            bytes[at..at + 8].copy_from_slice(&value.to_le_bytes());
            at += usize::from(tally_width);
        }
        for (values, &width) in columns.iter().zip(&widths).filter(|&(_, &width)| width > 0) {
            pack(values, width.into(), &mut bytes[at..]);
            at += column_bytes(width, rows);
        }
        address
    }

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
        let mut row = first;
        let mut values = [0; N];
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
        let mut bits = [0; N];
        let mut steps = [0; N];
        let mut masks = [0; N];
        for (place, column) in columns.into_iter().enumerate() {
            steps[place] = usize::from(widths[column]);
            masks[place] = low_bits(widths[column]);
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
        let Content::Packed { bytes, .. } = self.content else { return None };
        let count = usize::from(bytes[Self::HEADER_BYTES]);
        let width = bytes[Self::HEADER_BYTES + 1];
        Some((0..count).map(move |number| {
            word_at(bytes, Self::TALLY_AT + number * usize::from(width)) & low_bits(8 * width)
        }))
    }
}
