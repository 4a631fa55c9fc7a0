//! Caches the stack of each call chain that was seen before. Most chains come again and again, and looking up each
//! frame is slow.
//!
//! The cache is larger than a core's, so nearly every look-up would wait for memory. It is a plain array, and no hash
//! map, so that the place of a coming chain can be prefetched.

use rustc_hash::FxHashMap;
use twox_hash::XxHash3_64;

use crate::base::prefetch;
use crate::os::memory;
use crate::stacks::StackId;

/// The cache is emptied when it would outgrow this size, or an eighth of the ceiling on memory.
const MAX_BYTES: u64 = 32 << 20;
const MIN_SLOTS: usize = 1 << 10;

/// A hash of a call chain and its process. Among the million that the cache can hold, two are equal about once in 30
/// million traces, so the chains themselves are not kept.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct ChainKey(u64);

impl ChainKey {
    #[inline]
    pub fn new(pid: u32, chain: &[u8]) -> ChainKey {
        const ODD_NOISE: u64 = 0x9E37_79B9_7F4A_7C15;
        // The default key marks an empty slot.
        ChainKey((XxHash3_64::oneshot(chain) ^ u64::from(pid).wrapping_mul(ODD_NOISE)).max(1))
    }
}

#[derive(Clone, Copy, Default)]
struct Slot {
    key: ChainKey,
    /// How often the process's mappings had changed when the chain was looked up.
    generation: u32,
    stack: StackId,
}

pub struct ChainCache {
    /// A power of two of them, at most half full. A key is in the first free slot from its home on.
    slots: Vec<Slot>,
    count: usize,
    /// By pid, how often a process's mappings have changed.
    generations: FxHashMap<u32, u32>,
}

impl Default for ChainCache {
    fn default() -> ChainCache {
        ChainCache { slots: vec![Slot::default(); MIN_SLOTS], count: 0, generations: FxHashMap::default() }
    }
}

impl ChainCache {
    #[inline]
    fn home(&self, key: ChainKey) -> usize {
        key.0 as usize & (self.slots.len() - 1)
    }

    /// The index of the slot that has `key`, or else of the free one that it belongs in.
    #[inline]
    fn find(&self, key: ChainKey) -> usize {
        let mut index = self.home(key);
        while self.slots[index].key != key && self.slots[index].key != ChainKey::default() {
            index = (index + 1) & (self.slots.len() - 1);
        }
        index
    }

    #[inline]
    fn generation(&self, pid: u32) -> u32 {
        self.generations.get(&pid).copied().unwrap_or(0)
    }

    #[inline]
    pub fn prefetch(&self, key: ChainKey) {
        prefetch::all_of(&self.slots[self.home(key)]);
    }

    #[inline]
    pub fn get(&self, pid: u32, key: ChainKey) -> Option<StackId> {
        let slot = self.slots[self.find(key)];
        (slot.key == key && slot.generation == self.generation(pid)).then_some(slot.stack)
    }

    pub fn insert(&mut self, pid: u32, key: ChainKey, stack: StackId) {
        if self.count >= self.slots.len() / 2 {
            self.make_room();
        }
        let index = self.find(key);
        if self.slots[index].key != key {
            self.count += 1;
        }
        self.slots[index] = Slot { key, generation: self.generation(pid), stack };
    }

    #[cold]
    fn make_room(&mut self) {
        if 2 * size_of_val(&self.slots[..]) as u64 > MAX_BYTES.min(memory::ceiling() / 8) {
            self.slots.fill(Slot::default());
            self.count = 0;
            return;
        }
        let larger = vec![Slot::default(); 2 * self.slots.len()];
        for slot in std::mem::replace(&mut self.slots, larger) {
            if slot.key != ChainKey::default() {
                let index = self.find(slot.key);
                self.slots[index] = slot;
            }
        }
    }

    /// Outdates a process's chains, after its mappings have changed.
    pub fn forget(&mut self, pid: u32) {
        let generation = self.generations.entry(pid).or_default();
        *generation = generation.wrapping_add(1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_answers_as_a_map_for_each_process_does() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut cache = ChainCache::default();
        let mut expected: [FxHashMap<u16, StackId>; 3] = Default::default();
        for step in 0..50_000 {
            let pid = random.u32(..3);
            let chain = random.u16(..3000);
            let key = ChainKey::new(pid, &chain.to_le_bytes());
            assert_eq!(cache.get(pid, key), expected[pid as usize].get(&chain).copied());
            cache.insert(pid, key, StackId(step));
            expected[pid as usize].insert(chain, StackId(step));
            if random.u32(..5000) == 0 {
                cache.forget(pid);
                expected[pid as usize].clear();
            }
        }
    }
}
