//! A lane's rows: the open ones, the sealed blocks before them, and finding the block for a time.

use std::hint::{cold_path, select_unpredictable};

use runlane_trace::base::prefetch;
use runlane_trace::event::Time;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::arena::{Arena, BLOCK_BYTES};
use super::packed::{BLOCK_ROWS, Block, PackedRow};

/// Until a lane has this many blocks, the room for its open rows is much of its memory and is given back.
const FEW_BLOCKS: usize = 16;

/// The index to a lane's blocks goes into the arena in pages of so many entries, so that little of it needs memory.
const PAGE_ENTRIES: usize = BLOCK_BYTES / size_of::<Entry>();

/// When a block or a page starts, and its address.
type Entry = [u8; 16];

fn entry(start: Time, address: usize) -> Entry {
    (u128::from(start.nanos()) | (address as u128) << 64).to_le_bytes()
}

#[inline(always)]
fn start_of(entry: &Entry) -> Time {
    Time::from_nanos(u128::from_le_bytes(*entry) as u64)
}

#[inline(always)]
fn address_of(entry: &Entry) -> usize {
    (u128::from_le_bytes(*entry) >> 64) as usize
}

/// The last that starts before `time`, or else the first.
#[inline]
fn last_before(entries: &[Entry], time: Time) -> usize {
    entries.partition_point(|entry| start_of(entry) < time).saturating_sub(1)
}

/// For each time, the last entry of its list that has started by then, or else the first. No list is empty.
///
/// The binary searches go in step, so that none waits for another's cache miss.
#[inline(always)]
fn search<'a>(
    times: &[Time],
    lists: impl Iterator<Item = &'a [Entry]> + Clone,
    longest: usize,
) -> Vec<usize> {
    let mut places = vec![0; times.len()];
    let mut step = longest.next_power_of_two() / 2;
    while step > 0 {
        for ((place, &time), list) in places.iter_mut().zip(times).zip(lists.clone()) {
            let later = (*place + step).min(list.len() - 1);
            *place = select_unpredictable(start_of(&list[later]) <= time, later, *place);
        }
        step /= 2;
    }
    places
}

/// Rows in time order, each starting where the last ended. The latest, up to a block of them, are open.
#[derive(Serialize, Deserialize)]
#[serde(
    bound = "R: Serialize + DeserializeOwned, R::Narrow: Serialize + DeserializeOwned, [u64; TOTALS]: Serialize + DeserializeOwned"
)]
#[repr(C)]
pub struct PackedRows<R: PackedRow<COLUMNS>, const COLUMNS: usize, const TOTALS: usize> {
    /// The only one that can still change.
    pub newest: Option<R>,
    /// The open rows before it.
    narrowed: Vec<R::Narrow>,
    /// An entry for each full page, then one for each sealed block after those.
    index: Vec<Entry>,
    sealed: usize,
    open_start: Time,

    open_totals: [u64; TOTALS],
}

impl<R: PackedRow<COLUMNS>, const COLUMNS: usize, const TOTALS: usize> PackedRows<R, COLUMNS, TOTALS> {
    /// The cache lines of a usual block that hold its lengths, which come first and are all that a cell reads.
    const LENGTH_LINES: usize = if COLUMNS > 3 { 5 } else { 4 };

    pub fn new(start: Time) -> Self {
        PackedRows {
            newest: None,
            narrowed: Vec::new(),
            index: Vec::new(),
            sealed: 0,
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
        self.sealed + 1
    }

    /// An entry that starts as each page does, the unfinished one included.
    #[inline(always)]
    fn page_starts(&self) -> &[Entry] {
        &self.index[..self.sealed.div_ceil(PAGE_ENTRIES)]
    }

    #[inline(always)]
    fn page<'a>(&'a self, arena: &'a Arena, page: usize) -> &'a [Entry] {
        let (full, unfinished) = self.index.split_at(self.sealed / PAGE_ENTRIES);
        full.get(page).map_or(unfinished, |entry| &arena.at(address_of(entry)).as_chunks().0[..PAGE_ENTRIES])
    }

    /// `None` beyond the sealed blocks.
    #[inline(always)]
    fn entry<'a>(&'a self, arena: &'a Arena, block: usize) -> Option<&'a Entry> {
        (block < self.sealed).then(|| &self.page(arena, block / PAGE_ENTRIES)[block % PAGE_ENTRIES])
    }

    pub fn start(&self) -> Time {
        self.index.first().map_or(self.open_start, start_of)
    }

    #[inline]
    pub fn block_start(&self, arena: &Arena, block: usize) -> Time {
        match self.entry(arena, block) {
            Some(entry) => start_of(entry),
            None if block == self.sealed => self.open_start,
            None => Time::MAX,
        }
    }

    /// The last block that starts before `time`, or else the first.
    #[inline]
    pub fn block_before(&self, arena: &Arena, time: Time) -> usize {
        if self.open_start < time {
            return self.sealed;
        }
        let page = last_before(self.page_starts(), time);
        page * PAGE_ENTRIES + last_before(self.page(arena, page), time)
    }

    #[inline]
    pub fn open_block(&self) -> Block<'_, R, COLUMNS, TOTALS> {
        Block::open(self.open_start, self.open_totals, &self.narrowed, &self.newest)
    }

    #[inline(always)]
    pub fn block<'a>(&'a self, arena: &'a Arena, block: usize) -> Block<'a, R, COLUMNS, TOTALS> {
        match self.entry(arena, block) {
            Some(entry) => Block::packed(start_of(entry), arena.at(address_of(entry))),
            None => self.open_block(),
        }
    }

    /// The block that holds each time, fetched into the cache.
    pub fn locate(&self, arena: &Arena, times: &[Time]) -> Vec<usize> {
        if self.sealed == 0 {
            return vec![0; times.len()];
        }
        let starts = self.page_starts();
        let pages = search(times, std::iter::repeat(starts), starts.len());
        let lists: Vec<&[Entry]> = pages.iter().map(|&page| self.page(arena, page)).collect();
        let mut blocks = search(times, lists.iter().copied(), self.sealed.min(PAGE_ENTRIES));
        for ((block, page), &time) in blocks.iter_mut().zip(pages).zip(times) {
            *block = if self.open_start <= time { self.sealed } else { page * PAGE_ENTRIES + *block };
        }
        for same in blocks.chunk_by(|a, b| a == b) {
            self.prefetch_block(arena, same[0], Self::LENGTH_LINES);
        }
        blocks
    }

    /// Where the newest row will go.
    #[inline(always)]
    pub fn prefetch_room(&self) {
        prefetch::end_of(&self.narrowed);
    }

    #[inline(always)]
    pub fn prefetch_index(&self) {
        prefetch::start_of(&self.index[..], 1);
    }

    /// The first cache lines of a sealed block, or all the open rows.
    #[inline(always)]
    pub fn prefetch_block(&self, arena: &Arena, block: usize, lines: usize) {
        match self.entry(arena, block) {
            Some(entry) => prefetch::start_of(arena.at(address_of(entry)), lines * prefetch::LINE_BYTES),
            None => prefetch::all_of(&self.narrowed[..]),
        }
    }

    /// Packs the open rows, of which there must be one. `end` and `totals` are those after them.
    #[inline(never)]
    pub fn seal(&mut self, arena: &mut Arena, end: Time, totals: [u64; TOTALS], tally: &[u64]) {
        let address = self.open_block().pack_into(arena, tally);
        self.newest = None;
        self.index.push(entry(self.open_start, address));
        self.sealed += 1;
        if self.sealed.is_multiple_of(PAGE_ENTRIES) {
            self.seal_page(arena);
        }
        self.open_start = end;
        self.open_totals = totals;
        match self.sealed < FEW_BLOCKS {
            true => self.narrowed = Vec::new(),
            false => self.narrowed.clear(),
        }
    }

    fn seal_page(&mut self, arena: &mut Arena) {
        let first = self.index.len() - PAGE_ENTRIES;
        let (address, bytes) = arena.allocate(BLOCK_BYTES);
        bytes[..BLOCK_BYTES].copy_from_slice(self.index[first..].as_flattened());
        self.index.truncate(first + 1);
        self.index[first] = entry(start_of(&self.index[first]), address);
    }
}
