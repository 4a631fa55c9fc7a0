//! The stacks of chains that were seen before. Most come again and again, and looking up each frame is slow.

use rustc_hash::FxHashMap;

use crate::os::memory;
use crate::stacks::StackId;

/// Beyond this, or an eighth of the ceiling on memory, it starts afresh.
const MAX_BYTES: u64 = 48 << 20;
/// With the room that the maps keep free.
const CHAIN_BYTES: u64 = 48;

/// By process, and by a hash that is too long for two chains to share.
#[derive(Default)]
pub struct KnownChains {
    by_process: FxHashMap<u32, FxHashMap<[u64; 2], StackId>>,
    count: usize,
}

fn halves(hash: u128) -> [u64; 2] {
    [hash as u64, (hash >> 64) as u64]
}

impl KnownChains {
    #[inline]
    pub fn get(&self, pid: u32, hash: u128) -> Option<StackId> {
        self.by_process.get(&pid)?.get(&halves(hash)).copied()
    }

    pub fn insert(&mut self, pid: u32, hash: u128, stack: StackId) {
        if self.count as u64 * CHAIN_BYTES >= MAX_BYTES.min(memory::ceiling() / 8) {
            *self = KnownChains::default();
        }
        self.count += 1;
        self.by_process.entry(pid).or_default().insert(halves(hash), stack);
    }

    /// Its mappings have changed.
    pub fn forget(&mut self, pid: u32) {
        self.count -= self.by_process.remove(&pid).map_or(0, |chains| chains.len());
    }
}
