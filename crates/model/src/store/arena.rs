//! The memory of all lanes' blocks. Thousands of vectors that grow side by side would fragment the heap.
//!
//! Near the ceiling on memory, the oldest regions move into temporary files.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use memmap2::MmapMut;
use parking_lot::Mutex;
use runlane_trace::base::workers;
use runlane_trace::os::mapped::{Mapped, PAGE_BYTES};
use runlane_trace::os::{memory, overflow};

/// Only the part that is written takes memory.
const REGION_BYTES: usize = 16 << 20;
/// More than any block takes.
pub const BLOCK_BYTES: usize = 4096;
/// It is copied in pieces of this size.
pub const PIECE_BYTES: usize = 256 << 10;
/// More than the one that is added, so that the share of those in memory can fall.
const MOVED_AT_ONCE: usize = 2;

/// A load takes several times as long to fill this as the system takes to clear a region.
const PREPARED_AHEAD_BYTES: usize = 4 << 20;

/// A block and what follows it. Its fixed size spares each read a bounds check.
pub type BlockBytes = [u8; BLOCK_BYTES + 8];

enum Region {
    Own(MmapMut),
    Filed(Arc<Mapped>),
}

#[derive(Default)]
pub struct Arena {
    regions: Vec<Region>,
    /// Of the last region.
    used: usize,
    /// The next region, which another thread makes.
    prepared: Option<Arc<Mutex<Option<MmapMut>>>>,
    /// Why a region could not be moved. From then on all stay in memory, so whoever fills it should stop.
    pub failure: Option<io::Error>,
}

impl Arena {
    /// From its pieces, at the start of a file that never changes.
    pub fn filed(file: &File, len: u64) -> io::Result<Arena> {
        let region = |start: u64| {
            Mapped::new(file, start, (len - start).min(REGION_BYTES as u64) as usize).map(Region::Filed)
        };
        let regions = (0..len).step_by(REGION_BYTES).map(region).collect::<io::Result<_>>()?;
        Ok(Arena { regions, used: REGION_BYTES, ..Arena::default() })
    }

    /// The address of `size` new bytes, and those bytes with free ones after them.
    pub fn allocate(&mut self, size: usize) -> (usize, &mut [u8]) {
        if self.regions.is_empty() || self.used + size_of::<BlockBytes>() > REGION_BYTES {
            self.add_region();
        }
        let region = self.regions.len() - 1;
        let offset = self.used;
        self.used += size;
        let Region::Own(bytes) = &mut self.regions[region] else {
            unreachable!("only full regions are moved")
        };
        (region * REGION_BYTES + offset, &mut bytes[offset..])
    }

    /// Has the pages for about so many more bytes cleared on another thread, shortly before they are needed.
    pub fn prepare_for(&mut self, bytes: usize) {
        let left = REGION_BYTES - self.used;
        if self.prepared.is_some() || left > PREPARED_AHEAD_BYTES || bytes <= left {
            return;
        }
        let prepared = Arc::clone(self.prepared.insert(Arc::default()));
        workers::detach(move || {
            if !memory::is_short() {
                let mut prepared = prepared.lock();
                let region = prepared.insert(new_region());
                region.iter_mut().take(bytes - left).step_by(PAGE_BYTES).for_each(|byte| *byte = 0);
            }
        });
    }

    #[cold]
    fn add_region(&mut self) {
        if !self.regions.is_empty() && self.failure.is_none() && memory::is_short() {
            self.failure = self.move_oldest().err();
        }
        let region =
            self.prepared.take().and_then(|prepared| prepared.lock().take()).unwrap_or_else(new_region);
        self.regions.push(Region::Own(region));
        self.used = 0;
    }

    fn move_oldest(&mut self) -> io::Result<()> {
        let own = self.regions.iter_mut().filter(|region| matches!(region, Region::Own(_)));
        for region in own.take(MOVED_AT_ONCE) {
            *region = Region::Filed(overflow::take(region.bytes(0..REGION_BYTES))?);
        }
        Ok(())
    }

    #[inline]
    pub fn at(&self, address: usize) -> &BlockBytes {
        self.bytes(address, size_of::<BlockBytes>()).first_chunk().expect("it has that length")
    }

    /// They must lie in one region.
    #[inline]
    fn bytes(&self, address: usize, len: usize) -> &[u8] {
        let offset = address % REGION_BYTES;
        self.regions[address / REGION_BYTES].bytes(offset..offset + len)
    }

    /// Of all its pieces.
    pub fn byte_count(&self) -> usize {
        let last = (self.used + size_of::<BlockBytes>()).min(REGION_BYTES);
        self.regions.len().checked_sub(1).map_or(0, |full| full * REGION_BYTES + last)
    }

    /// So many bytes are in whole pieces that will never change.
    pub fn settled_bytes(&self) -> usize {
        self.byte_count().saturating_sub(size_of::<BlockBytes>()) / PIECE_BYTES * PIECE_BYTES
    }

    /// `address` is a multiple of [`PIECE_BYTES`].
    pub fn piece(&self, address: usize) -> &[u8] {
        self.bytes(address, PIECE_BYTES.min(self.byte_count() - address))
    }
}

fn new_region() -> MmapMut {
    let region = MmapMut::map_anon(REGION_BYTES).expect("out of memory");
    // A frame reads thousands of scattered blocks, and with small pages each would miss the TLB.
    #[cfg(target_os = "linux")]
    let _ = region.advise(memmap2::Advice::HugePage);
    region
}

impl Region {
    #[inline]
    fn bytes(&self, range: Range<usize>) -> &[u8] {
        match self {
            Region::Own(bytes) => &bytes[range],
            Region::Filed(mapped) => mapped.bytes(range),
        }
    }
}
