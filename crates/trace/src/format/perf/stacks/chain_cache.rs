//! Caches the stack of each call chain that was seen before. Most chains come again and again, and looking up each
//! frame is slow.

use rustc_hash::FxHashMap;

use crate::os::memory;
use crate::stacks::StackId;

/// The cache is emptied when it reaches this size, or an eighth of the ceiling on memory.
const MAX_BYTES: u64 = 48 << 20;
/// The memory that one entry takes, including the room that the maps keep free.
const CHAIN_BYTES: u64 = 48;

/// Stacks by pid, then by a 128-bit hash of the chain. At that length collisions are negligible, so the chains
/// themselves are not kept.
#[derive(Default)]
pub struct ChainCache {
    by_process: FxHashMap<u32, FxHashMap<[u64; 2], StackId>>,
    count: usize,
}

/// Splits a hash, since a `u128` key's alignment would make each entry larger.
fn as_key(hash: u128) -> [u64; 2] {
    [hash as u64, (hash >> 64) as u64]
}

impl ChainCache {
    #[inline]
    pub fn get(&self, pid: u32, hash: u128) -> Option<StackId> {
        self.by_process.get(&pid)?.get(&as_key(hash)).copied()
    }

    pub fn insert(&mut self, pid: u32, hash: u128, stack: StackId) {
        if self.count as u64 * CHAIN_BYTES >= MAX_BYTES.min(memory::ceiling() / 8) {
            *self = ChainCache::default();
        }
        self.count += 1;
        self.by_process.entry(pid).or_default().insert(as_key(hash), stack);
    }

    /// Drops a process's chains, after its mappings have changed.
    pub fn forget(&mut self, pid: u32) {
        self.count -= self.by_process.remove(&pid).map_or(0, |chains| chains.len());
    }
}
