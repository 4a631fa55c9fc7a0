//! A block of up to 32 rows of numbers, in which each column is only as many bits wide as it needs. A sealed block is:
//!
//! ```text
//! totals (8 bytes each) | row count | each column's width in bits | summary | column 0 | column 1 | ...
//! ```
//!
//! The *totals* are running sums over all earlier blocks, so a sum over any range takes one block at each end. The
//! *summary* is a list of further numbers that the lane stores with the block: their count, their width in bytes, and
//! then each number.
//!
//! A *lane* is one thread's or CPU's history, stored as a series of such blocks. A block is *open* while rows are
//! added, and is then *sealed*: packed as above into the *arena*, the memory that all lanes share.

use std::array::from_fn;

use runlane_trace::event::Time;

use super::arena::{Arena, BLOCK_BYTES, BlockBytes};

pub const BLOCK_ROWS: usize = 32;
pub const MAX_SUMMARY_VALUES: usize = 128;
/// A wider value could straddle nine bytes, and so need two reads. Such a column is stored 64 bits wide.
const MAX_UNALIGNED_BITS: u8 = 56;

/// Reads eight bytes. `% BLOCK_BYTES` changes no valid offset, and lets the compiler drop the bounds check.
#[inline]
fn word_at(bytes: &BlockBytes, offset: usize) -> u64 {
    bytes[offset % BLOCK_BYTES..].first_chunk().map_or(0, |&word| u64::from_le_bytes(word))
}

/// A row that can be stored as `COLUMNS` numbers.
pub trait PackedRow<const COLUMNS: usize>: Copy {
    /// A compact form in which a row waits until its block is sealed. With many threads, such rows are most of the
    /// memory.
    type Narrow: Copy;

    fn columns(&self) -> [u64; COLUMNS];
    /// Returns `None` if a value is too large for the narrow form.
    fn narrow(&self) -> Option<Self::Narrow>;
    fn column_of(narrow: &Self::Narrow, column: usize) -> u64;
}

/// A plain array is its own narrow form. Every such row fits, so every sealed block of them is full.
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

/// The number of bits needed to store `value`.
fn width_of(value: u64) -> u8 {
    (u64::BITS - value.leading_zeros()) as u8
}

/// Writes `width` bits of each value to `out`. Narrow values are first joined in twos, fours or eights, as many as fit
/// in [`MAX_UNALIGNED_BITS`], which leaves fewer writes.
#[inline]
fn pack(values: &[u64; BLOCK_ROWS], width: u32, out: &mut [u8]) {
    match width {
        ..=7 => pack_joined::<8>(values, width, out),
        8..=14 => pack_joined::<4>(values, width, out),
        15..=28 => pack_joined::<2>(values, width, out),
        _ => pack_joined::<1>(values, width, out),
    }
}

/// Packs `JOINED` values with each write. It writes whole words, so `out` needs room beyond the packed bytes.
#[inline]
fn pack_joined<const JOINED: usize>(values: &[u64; BLOCK_ROWS], width: u32, out: &mut [u8]) {
    // The low `bits` bits of `pending` belong to the byte at `offset`, which is not full yet.
    let mut pending = 0_u64;
    let mut bits = 0;
    let mut offset = 0;
    for group in values.as_chunks::<JOINED>().0 {
        let mut joined = 0;
        for (index, value) in (0..).zip(group) {
            joined |= value << (index * width);
        }
        pending |= joined << bits;
        bits += width * JOINED as u32;
        out[offset..offset + 8].copy_from_slice(&pending.to_le_bytes());
        offset += bits as usize / 8;
        // Drop the whole bytes that were just written. `bits & !7` rounds down to a multiple of 8.
        pending = pending.unbounded_shr(bits & !7);
        bits %= 8;
    }
}

#[inline]
fn column_bytes(width: u8, rows: usize) -> usize {
    (usize::from(width) * rows).div_ceil(8)
}

/// A mask of the lowest `width` bits.
#[inline]
fn low_bits(width: u8) -> u64 {
    !u64::MAX.unbounded_shl(width.into())
}

/// Moves `time` past a row that lasts `nanos`, if the row ends before `limit`. Returns whether it did.
#[inline]
pub fn skip_row(time: &mut u64, nanos: u64, limit: u64) -> bool {
    let is_passed = *time + nanos < limit;
    if is_passed {
        *time += nanos;
    }
    is_passed
}

/// A view of one block, sealed or still open.
pub struct Block<'a, R: PackedRow<COLUMNS>, const COLUMNS: usize, const TOTALS: usize> {
    /// When the first row starts.
    pub start: Time,
    /// The sums over all earlier blocks.
    pub totals: [u64; TOTALS],
    /// The number of rows.
    pub rows: usize,
    data: BlockData<'a, R, COLUMNS>,
}

enum BlockData<'a, R: PackedRow<COLUMNS>, const COLUMNS: usize> {
    /// A sealed block. `widths` are in bits, and `offsets` are where each column starts in `bytes`.
    Packed { bytes: &'a BlockBytes, widths: [u8; COLUMNS], offsets: [u16; COLUMNS] },
    /// A block that is still growing: all its rows but the newest, and the newest.
    Open(&'a [R::Narrow], &'a Option<R>),
}

impl<'a, R: PackedRow<COLUMNS>, const COLUMNS: usize, const TOTALS: usize> Block<'a, R, COLUMNS, TOTALS> {
    const HEADER_BYTES: usize = 8 * TOTALS + 1 + COLUMNS;
    /// Where the summary's values start, after one byte each for their count and their width.
    const SUMMARY_OFFSET: usize = Self::HEADER_BYTES + 2;

    #[inline]
    pub fn open(
        start: Time,
        totals: [u64; TOTALS],
        narrow_rows: &'a [R::Narrow],
        newest: &'a Option<R>,
    ) -> Self {
        let rows = narrow_rows.len() + usize::from(newest.is_some());
        Block { start, totals, rows, data: BlockData::Open(narrow_rows, newest) }
    }

    /// Reads the header of the sealed block at the start of `bytes`.
    #[inline(always)]
    pub fn packed(start: Time, bytes: &'a BlockBytes) -> Self {
        let rows = usize::from(bytes[8 * TOTALS]);
        let widths: [u8; COLUMNS] = from_fn(|column| bytes[8 * TOTALS + 1 + column]);
        let summary_bytes = u16::from(bytes[Self::HEADER_BYTES]) * u16::from(bytes[Self::HEADER_BYTES + 1]);
        let mut offsets = [Self::SUMMARY_OFFSET as u16 + summary_bytes; COLUMNS];
        for column in 1..COLUMNS {
            offsets[column] = offsets[column - 1] + column_bytes(widths[column - 1], rows) as u16;
        }
        let totals = from_fn(|total| word_at(bytes, 8 * total));
        Block { start, totals, rows, data: BlockData::Packed { bytes, widths, offsets } }
    }

    /// Seals this block into `arena`, and returns its address. The block must be open and have at least one row.
    #[inline(always)]
    pub fn pack_into(&self, arena: &mut Arena, summary: &[u64]) -> usize {
        const { assert!(Self::SUMMARY_OFFSET + 8 * COLUMNS * BLOCK_ROWS + 8 * MAX_SUMMARY_VALUES <= BLOCK_BYTES) };
        let BlockData::Open(narrow_rows, Some(newest)) = self.data else {
            unreachable!("there is nothing to pack")
        };
        let mut columns = [[0; BLOCK_ROWS]; COLUMNS];
        // The OR of each column's values, which gives the column's width.
        let mut any_bits = [0; COLUMNS];
        let rows = self.rows;
        for (number, row) in narrow_rows.iter().enumerate().take(BLOCK_ROWS) {
            for (column, values) in columns.iter_mut().enumerate() {
                values[number] = R::column_of(row, column);
            }
        }
        for (column, value) in newest.columns().into_iter().enumerate() {
            columns[column][rows - 1] = value;
            any_bits[column] = columns[column].iter().fold(0, |bits, value| bits | value);
        }
        let widths = any_bits.map(width_of).map(|width| if width > MAX_UNALIGNED_BITS { 64 } else { width });
        let summary_width = width_of(summary.iter().fold(0, |bits, value| bits | value)).div_ceil(8);
        let size = widths.iter().map(|&width| column_bytes(width, rows)).sum::<usize>()
            + (Self::SUMMARY_OFFSET + summary.len() * usize::from(summary_width));

        let (address, bytes) = arena.allocate(size);
        bytes[..8 * TOTALS].copy_from_slice(self.totals.map(u64::to_le_bytes).as_flattened());
        bytes[8 * TOTALS] = rows as u8;
        bytes[8 * TOTALS + 1..Self::HEADER_BYTES].copy_from_slice(&widths);
        bytes[Self::HEADER_BYTES..Self::SUMMARY_OFFSET]
            .copy_from_slice(&[summary.len() as u8, summary_width]);
        let mut offset = Self::SUMMARY_OFFSET;
        for value in summary {
            bytes[offset..offset + 8].copy_from_slice(&value.to_le_bytes());
            offset += usize::from(summary_width);
        }
        for (values, &width) in columns.iter().zip(&widths).filter(|&(_, &width)| width > 0) {
            pack(values, width.into(), &mut bytes[offset..]);
            offset += column_bytes(width, rows);
        }
        address
    }

    #[inline(always)]
    pub fn get(&self, column: usize, row: usize) -> u64 {
        match &self.data {
            BlockData::Open(narrow_rows, newest) => match narrow_rows.get(row) {
                Some(narrow) => R::column_of(narrow, column),
                None => newest.as_ref().map_or(0, |newest| newest.columns()[column]),
            },
            BlockData::Packed { bytes, widths, offsets } => {
                let bit = row * usize::from(widths[column]);
                word_at(bytes, usize::from(offsets[column]) + bit / 8) >> (bit % 8) & low_bits(widths[column])
            }
        }
    }

    /// Passes the given columns of each row to `accept`, from row `first` on, until that returns false. Returns the row
    /// that was refused, or else the number of rows.
    ///
    /// This is quicker than a `get` for each value.
    #[inline(always)]
    pub fn scan_rows<const N: usize>(
        &self,
        first: usize,
        columns: [usize; N],
        mut accept: impl FnMut([u64; N]) -> bool,
    ) -> usize {
        let mut row = first;
        let mut values = [0; N];
        let BlockData::Packed { bytes, widths, offsets } = &self.data else {
            while row < self.rows {
                for index in 0..N {
                    values[index] = self.get(columns[index], row);
                }
                if !accept(values) {
                    break;
                }
                row += 1;
            }
            return row;
        };
        let mut bit_offsets = [0; N];
        let mut bit_widths = [0; N];
        let mut masks = [0; N];
        for (index, column) in columns.into_iter().enumerate() {
            bit_widths[index] = usize::from(widths[column]);
            masks[index] = low_bits(widths[column]);
            bit_offsets[index] = 8 * usize::from(offsets[column]) + first * bit_widths[index];
        }
        while row < self.rows {
            for index in 0..N {
                values[index] =
                    word_at(bytes, bit_offsets[index] / 8) >> (bit_offsets[index] % 8) & masks[index];
                bit_offsets[index] += bit_widths[index];
            }
            if !accept(values) {
                break;
            }
            row += 1;
        }
        row
    }

    /// The summary that the block was sealed with, or `None` for an open block.
    #[inline(always)]
    pub fn summary(&self) -> Option<impl Iterator<Item = u64> + use<'a, R, COLUMNS, TOTALS>> {
        let BlockData::Packed { bytes, .. } = self.data else { return None };
        let count = usize::from(bytes[Self::HEADER_BYTES]);
        let width = bytes[Self::HEADER_BYTES + 1];
        Some((0..count).map(move |number| {
            word_at(bytes, Self::SUMMARY_OFFSET + number * usize::from(width)) & low_bits(8 * width)
        }))
    }
}
