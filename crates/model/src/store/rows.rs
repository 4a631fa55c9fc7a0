//! A lane's rows, in time order, and finding the block of rows that holds a time.
//!
//! New rows are *open*. When there are 32, or one is too large for the narrow form, they are *sealed*: packed into a
//! block in the arena. The index to the sealed blocks goes into the arena too, in pages of 256 entries, so that little
//! of a long lane has to stay in memory.
//!
//! A *lane* is one thread's or CPU's history, and a *row* is a few numbers about one span of it. The *narrow* form is
//! the compact one in which an open row is kept. The *arena* is the memory that all lanes share.

use std::hint::{cold_path, select_unpredictable};

use runlane_trace::base::prefetch;
use runlane_trace::event::Time;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::arena::{Arena, BLOCK_BYTES};
use super::packed::{BLOCK_ROWS, Block, PackedRow};

/// While a lane has fewer sealed blocks than this, each seal frees the buffer for its open rows, since that would be
/// much of the lane's memory.
const FEW_BLOCKS: usize = 16;

/// The number of entries in a page of the index.
const PAGE_ENTRIES: usize = BLOCK_BYTES / size_of::<IndexEntry>();

/// The start time of a block or of an index page, and its address in the arena: 8 bytes each.
type IndexEntry = [u8; 16];

fn entry(start: Time, address: usize) -> IndexEntry {
    (u128::from(start.nanos()) | (address as u128) << 64).to_le_bytes()
}

#[inline(always)]
fn start_of(entry: &IndexEntry) -> Time {
    Time::from_nanos(u128::from_le_bytes(*entry) as u64)
}

#[inline(always)]
fn address_of(entry: &IndexEntry) -> usize {
    (u128::from_le_bytes(*entry) >> 64) as usize
}

/// The index of the last entry that starts before `time`, or else 0.
#[inline]
fn last_before(entries: &[IndexEntry], time: Time) -> usize {
    entries.partition_point(|entry| start_of(entry) < time).saturating_sub(1)
}

/// For each time and its own list, the index of the last entry that has started by then, or else 0. No list may be
/// empty, or longer than `max_len`.
///
/// The binary searches advance in lockstep, so that none waits for another's cache miss.
#[inline(always)]
fn search_in_lockstep<'a>(
    times: &[Time],
    lists: impl Iterator<Item = &'a [IndexEntry]> + Clone,
    max_len: usize,
) -> Vec<usize> {
    let mut positions = vec![0; times.len()];
    let mut step = max_len.next_power_of_two() / 2;
    while step > 0 {
        for ((position, &time), list) in positions.iter_mut().zip(times).zip(lists.clone()) {
            let later = (*position + step).min(list.len() - 1);
            *position = select_unpredictable(start_of(&list[later]) <= time, later, *position);
        }
        step /= 2;
    }
    positions
}

/// Rows in time order, each starting where the last ended. The fields keep their order, so that those which a push
/// touches come first.
#[derive(Serialize, Deserialize)]
#[serde(
    bound = "R: Serialize + DeserializeOwned, R::Narrow: Serialize + DeserializeOwned, [u64; TOTALS]: Serialize + DeserializeOwned"
)]
#[repr(C)]
pub struct PackedRows<R: PackedRow<COLUMNS>, const COLUMNS: usize, const TOTALS: usize> {
    /// The last row, which is the only one that can still change.
    pub newest: Option<R>,
    /// The open rows before the newest.
    narrow_rows: Vec<R::Narrow>,
    /// An entry for each full index page, then one for each sealed block that is in no such page yet.
    index: Vec<IndexEntry>,
    sealed_count: usize,
    /// When the first open row starts.
    open_start: Time,
    /// The sums over all sealed blocks.
    open_totals: [u64; TOTALS],
}

impl<R: PackedRow<COLUMNS>, const COLUMNS: usize, const TOTALS: usize> PackedRows<R, COLUMNS, TOTALS> {
    /// How many cache lines of a typical block hold its header and its rows' lengths. Those come first, and are what
    /// drawing a lane reads most.
    const LENGTH_CACHE_LINES: usize = if COLUMNS > 3 { 5 } else { 4 };

    pub fn new(start: Time) -> Self {
        PackedRows {
            newest: None,
            narrow_rows: Vec::new(),
            index: Vec::new(),
            sealed_count: 0,
            open_start: start,
            open_totals: [0; TOTALS],
        }
    }

    /// Copies the newest row to the narrow rows, so that the caller can overwrite `newest`. Returns false if the block
    /// is full or that row is too large. The caller must then call [`Self::seal`].
    #[inline(always)]
    pub fn try_make_room(&mut self) -> bool {
        let Some(newest) = &self.newest else { return true };
        if self.narrow_rows.len() < BLOCK_ROWS - 1
            && let Some(narrow) = newest.narrow()
        {
            if self.narrow_rows.len() == self.narrow_rows.capacity() {
                self.grow();
            }
            self.narrow_rows.push(narrow);
            return true;
        }
        cold_path();
        false
    }

    /// Grows the buffer of narrow rows in small steps, since doubling would leave a third of it unused.
    #[cold]
    fn grow(&mut self) {
        self.narrow_rows.reserve_exact((BLOCK_ROWS / 8).min(BLOCK_ROWS - 1 - self.narrow_rows.len()));
    }

    /// The number of blocks. The open rows count as the last block, even if there are none.
    pub fn block_count(&self) -> usize {
        self.sealed_count + 1
    }

    /// For each index page, the unfinished one included, an entry with the page's start time.
    #[inline(always)]
    fn page_starts(&self) -> &[IndexEntry] {
        &self.index[..self.sealed_count.div_ceil(PAGE_ENTRIES)]
    }

    /// The entries of one index page.
    #[inline(always)]
    fn page<'a>(&'a self, arena: &'a Arena, page: usize) -> &'a [IndexEntry] {
        let (full, unfinished) = self.index.split_at(self.sealed_count / PAGE_ENTRIES);
        match full.get(page) {
            Some(entry) => &arena.block_at(address_of(entry)).as_chunks().0[..PAGE_ENTRIES],
            None => unfinished,
        }
    }

    /// A sealed block's index entry, or `None` for any later block.
    #[inline(always)]
    fn entry<'a>(&'a self, arena: &'a Arena, block: usize) -> Option<&'a IndexEntry> {
        (block < self.sealed_count).then(|| &self.page(arena, block / PAGE_ENTRIES)[block % PAGE_ENTRIES])
    }

    /// When the first row starts.
    pub fn start(&self) -> Time {
        self.index.first().map_or(self.open_start, start_of)
    }

    /// When a block starts, or `Time::MAX` for a block after the open one.
    #[inline]
    pub fn block_start(&self, arena: &Arena, block: usize) -> Time {
        match self.entry(arena, block) {
            Some(entry) => start_of(entry),
            None if block == self.sealed_count => self.open_start,
            None => Time::MAX,
        }
    }

    /// The last block that starts before `time`, or else the first.
    #[inline]
    pub fn block_before(&self, arena: &Arena, time: Time) -> usize {
        if self.open_start < time {
            return self.sealed_count;
        }
        let page = last_before(self.page_starts(), time);
        page * PAGE_ENTRIES + last_before(self.page(arena, page), time)
    }

    #[inline]
    pub fn open_block(&self) -> Block<'_, R, COLUMNS, TOTALS> {
        Block::open(self.open_start, self.open_totals, &self.narrow_rows, &self.newest)
    }

    #[inline(always)]
    pub fn block<'a>(&'a self, arena: &'a Arena, block: usize) -> Block<'a, R, COLUMNS, TOTALS> {
        match self.entry(arena, block) {
            Some(entry) => Block::packed(start_of(entry), arena.block_at(address_of(entry))),
            None => self.open_block(),
        }
    }

    /// The number of the block that holds each time. It also prefetches those blocks.
    pub fn locate(&self, arena: &Arena, times: &[Time]) -> Vec<usize> {
        if self.sealed_count == 0 {
            return vec![0; times.len()];
        }
        let starts = self.page_starts();
        let pages = search_in_lockstep(times, std::iter::repeat(starts), starts.len());
        let lists: Vec<&[IndexEntry]> = pages.iter().map(|&page| self.page(arena, page)).collect();
        let mut blocks =
            search_in_lockstep(times, lists.iter().copied(), self.sealed_count.min(PAGE_ENTRIES));
        for ((block, page), &time) in blocks.iter_mut().zip(pages).zip(times) {
            *block = if self.open_start <= time { self.sealed_count } else { page * PAGE_ENTRIES + *block };
        }
        for same in blocks.chunk_by(|a, b| a == b) {
            self.prefetch_block(arena, same[0], Self::LENGTH_CACHE_LINES);
        }
        blocks
    }

    /// Prefetches the memory to which the next push will move the newest row.
    #[inline(always)]
    pub fn prefetch_next_row(&self) {
        prefetch::end_of(&self.narrow_rows);
    }

    #[inline(always)]
    pub fn prefetch_index(&self) {
        prefetch::start_of(&self.index[..], 1);
    }

    /// Prefetches the first `cache_lines` of a sealed block, or else all the open rows.
    #[inline(always)]
    pub fn prefetch_block(&self, arena: &Arena, block: usize, cache_lines: usize) {
        match self.entry(arena, block) {
            Some(entry) => {
                prefetch::start_of(arena.block_at(address_of(entry)), cache_lines * prefetch::LINE_BYTES)
            }
            None => prefetch::all_of(&self.narrow_rows[..]),
        }
    }

    /// Packs the open rows, of which there must be at least one, into a block. `end` is when they end, and `totals` are
    /// the running sums that include them.
    #[inline(never)]
    pub fn seal(&mut self, arena: &mut Arena, end: Time, totals: [u64; TOTALS], summary: &[u64]) {
        let address = self.open_block().pack_into(arena, summary);
        self.newest = None;
        self.index.push(entry(self.open_start, address));
        self.sealed_count += 1;
        if self.sealed_count.is_multiple_of(PAGE_ENTRIES) {
            self.seal_page(arena);
        }
        self.open_start = end;
        self.open_totals = totals;
        if self.sealed_count < FEW_BLOCKS {
            self.narrow_rows = Vec::new();
        } else {
            self.narrow_rows.clear();
        }
    }

    /// Moves the last [`PAGE_ENTRIES`] entries to the arena, and leaves one entry for that page in their place.
    fn seal_page(&mut self, arena: &mut Arena) {
        let first = self.index.len() - PAGE_ENTRIES;
        let (address, bytes) = arena.allocate(BLOCK_BYTES);
        bytes[..BLOCK_BYTES].copy_from_slice(self.index[first..].as_flattened());
        self.index.truncate(first + 1);
        self.index[first] = entry(start_of(&self.index[first]), address);
    }
}
