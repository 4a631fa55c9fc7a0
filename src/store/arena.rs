//! The memory of all lanes' blocks. Thousands of vectors that grow side by side would fragment the heap.

use memmap2::MmapMut;

/// Only the part that is written takes memory.
const REGION_BYTES: usize = 32 << 20;
/// More than any block takes.
pub const BLOCK_BYTES: usize = 4096;

/// A block and what follows it. Its fixed size spares each read a bounds check.
pub type BlockBytes = [u8; BLOCK_BYTES + 8];

#[derive(Default)]
pub struct Arena {
    regions: Vec<MmapMut>,
    used: usize,
}

impl Arena {
    /// The address of `size` new bytes, and those bytes with free ones after them.
    pub fn allocate(&mut self, size: usize) -> (usize, &mut [u8]) {
        if self.regions.is_empty() || self.used + size_of::<BlockBytes>() > REGION_BYTES {
            let region = MmapMut::map_anon(REGION_BYTES).expect("out of memory");
            // A frame reads thousands of scattered blocks, and with small pages each would miss the TLB.
            #[cfg(target_os = "linux")]
            let _ = region.advise(memmap2::Advice::HugePage);
            self.regions.push(region);
            self.used = 0;
        }
        let (region, offset) = (self.regions.len() - 1, self.used);
        self.used += size;
        (region * REGION_BYTES + offset, &mut self.regions[region][offset..])
    }

    #[inline]
    pub fn at(&self, address: usize) -> &BlockBytes {
        let rest = &self.regions[address / REGION_BYTES][address % REGION_BYTES..];
        rest.first_chunk().expect("allocation leaves this much room")
    }
}
