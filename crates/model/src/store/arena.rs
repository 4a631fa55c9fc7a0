//! One allocator for the blocks of all lanes, since thousands of vectors that grow side by side would fragment the
//! heap.
//!
//! The arena is a list of equal regions, and an *address* is a byte offset into them all. A region is in memory, or
//! mapped from a file: from the cache, or from a temporary file to which the oldest regions move when memory is short.
//!
//! A *lane* is one thread's or CPU's history, and a *block* is a bit-packed part of it that never changes.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use memmap2::MmapMut;
use runlane_trace::os::mapped::Mapped;
use runlane_trace::os::{memory, overflow};

/// The size of a region. Only the part that has been written takes memory.
const REGION_BYTES: usize = 16 << 20;
/// An upper bound on the size of a block.
pub const BLOCK_BYTES: usize = 4096;
/// The unit in which the arena is copied to the cache.
pub const PIECE_BYTES: usize = 256 << 10;
/// How many regions move to a file when one is added while memory is short. It exceeds 1 so that memory use falls.
const REGIONS_MOVED_AT_ONCE: usize = 2;

/// A block and the bytes that follow it. The fixed size spares each read a bounds check.
pub type BlockBytes = [u8; BLOCK_BYTES + 8];

enum Region {
    InMemory(MmapMut),
    InFile(Arc<Mapped>),
}

#[derive(Default)]
pub struct Arena {
    regions: Vec<Region>,
    /// The bytes allocated in the last region.
    used: usize,
    /// Why a region could not be moved to a file. From then on all regions stay in memory, so the load should stop.
    pub failure: Option<io::Error>,
}

impl Arena {
    /// Maps an arena that was written to the first `len` bytes of `file`. The file must never change.
    pub fn from_file(file: &File, len: u64) -> io::Result<Arena> {
        let region = |start: u64| {
            Mapped::new(file, start, (len - start).min(REGION_BYTES as u64) as usize).map(Region::InFile)
        };
        let regions = (0..len).step_by(REGION_BYTES).map(region).collect::<io::Result<_>>()?;
        Ok(Arena { regions, used: REGION_BYTES, ..Arena::default() })
    }

    /// Reserves `size` bytes. Returns their address, and the rest of the region from there, so that the caller can
    /// write whole words past the end of its bytes.
    pub fn allocate(&mut self, size: usize) -> (usize, &mut [u8]) {
        if self.regions.is_empty() || self.used + size_of::<BlockBytes>() > REGION_BYTES {
            self.add_region();
        }
        let region = self.regions.len() - 1;
        let offset = self.used;
        self.used += size;
        let Region::InMemory(bytes) = &mut self.regions[region] else {
            unreachable!("only full regions are moved")
        };
        (region * REGION_BYTES + offset, &mut bytes[offset..])
    }

    #[cold]
    fn add_region(&mut self) {
        if !self.regions.is_empty() && self.failure.is_none() && memory::is_short() {
            self.failure = self.move_oldest().err();
        }
        self.regions.push(Region::InMemory(new_region()));
        self.used = 0;
    }

    /// Moves the oldest regions that are still in memory to temporary files.
    fn move_oldest(&mut self) -> io::Result<()> {
        let in_memory = self.regions.iter_mut().filter(|region| matches!(region, Region::InMemory(_)));
        for region in in_memory.take(REGIONS_MOVED_AT_ONCE) {
            *region = Region::InFile(overflow::take(region.bytes(0..REGION_BYTES))?);
        }
        Ok(())
    }

    #[inline]
    pub fn block_at(&self, address: usize) -> &BlockBytes {
        self.bytes(address, size_of::<BlockBytes>()).first_chunk().expect("it has that length")
    }

    /// The bytes must lie within one region.
    #[inline]
    fn bytes(&self, address: usize, len: usize) -> &[u8] {
        let offset = address % REGION_BYTES;
        self.regions[address / REGION_BYTES].bytes(offset..offset + len)
    }

    /// The size of a copy of the arena. That includes enough after the last block to read it as [`BlockBytes`].
    pub fn byte_count(&self) -> usize {
        let last = (self.used + size_of::<BlockBytes>()).min(REGION_BYTES);
        let Some(full_regions) = self.regions.len().checked_sub(1) else { return 0 };
        full_regions * REGION_BYTES + last
    }

    /// The length of the leading whole pieces that will never change, and so can be copied while a load goes on.
    pub fn settled_bytes(&self) -> usize {
        self.byte_count().saturating_sub(size_of::<BlockBytes>()) / PIECE_BYTES * PIECE_BYTES
    }

    /// The piece that starts at `address`, which is a multiple of [`PIECE_BYTES`]. The last piece may be short.
    pub fn piece(&self, address: usize) -> &[u8] {
        self.bytes(address, PIECE_BYTES.min(self.byte_count() - address))
    }
}

fn new_region() -> MmapMut {
    let region = MmapMut::map_anon(REGION_BYTES).expect("out of memory");
    // Drawing the screen reads thousands of scattered blocks, and with small pages each would miss the TLB.
    #[cfg(target_os = "linux")]
    let _ = region.advise(memmap2::Advice::HugePage);
    region
}

impl Region {
    #[inline]
    fn bytes(&self, range: Range<usize>) -> &[u8] {
        match self {
            Region::InMemory(bytes) => &bytes[range],
            Region::InFile(mapped) => mapped.bytes(range),
        }
    }
}
