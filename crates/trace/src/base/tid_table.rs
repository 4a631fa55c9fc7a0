//! A map from thread ids to numbers. Every context switch looks up several ids, and indexing is faster than hashing.

use rustc_hash::FxHashMap;

/// Ids below this, Linux's highest `pid_max`, are indexed directly. Higher ids are hashed.
const DIRECT_IDS: u32 = 1 << 22;
const PAGE_IDS: usize = 256;
/// Stands for an id that has no number.
const ABSENT: u32 = u32::MAX;

#[derive(Default)]
pub struct TidTable {
    /// The numbers of the directly indexed ids. A page is allocated when one of its ids is first inserted.
    pages: Vec<Option<Box<[u32; PAGE_IDS]>>>,
    hashed: FxHashMap<u32, u32>,
}

impl TidTable {
    #[inline(always)]
    pub fn get(&self, tid: u32) -> Option<u32> {
        let number = match self.pages.get(tid as usize / PAGE_IDS) {
            Some(Some(page)) => page[tid as usize % PAGE_IDS],
            _ => self.get_hashed(tid),
        };
        (number != ABSENT).then_some(number)
    }

    #[cold]
    #[inline(never)]
    fn get_hashed(&self, tid: u32) -> u32 {
        self.hashed.get(&tid).copied().unwrap_or(ABSENT)
    }

    pub fn insert(&mut self, tid: u32, number: u32) {
        self.replace(tid, Some(number));
    }

    /// Swaps the numbers of two ids, either of which may have none.
    pub fn exchange(&mut self, first: u32, second: u32) {
        let second_number = self.replace(second, self.get(first));
        self.replace(first, second_number);
    }

    /// Sets or removes the number of `tid`, and returns its previous number.
    fn replace(&mut self, tid: u32, number: Option<u32>) -> Option<u32> {
        let entry = if tid < DIRECT_IDS {
            let page_index = tid as usize / PAGE_IDS;
            if self.pages.len() <= page_index {
                self.pages.resize(page_index + 1, None);
            }
            let page = self.pages[page_index].get_or_insert_with(|| Box::new([ABSENT; PAGE_IDS]));
            &mut page[tid as usize % PAGE_IDS]
        } else {
            self.hashed.entry(tid).or_insert(ABSENT)
        };
        let previous = std::mem::replace(entry, number.unwrap_or(ABSENT));
        (previous != ABSENT).then_some(previous)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    #[test]
    fn agrees_with_a_hash_map_on_both_sides_of_every_boundary() {
        let mut table = TidTable::default();
        let mut expected = HashMap::new();
        let mut random = fastrand::Rng::with_seed(1);
        for number in 0..5000 {
            let base = random.choice([0, 256, 70_000, DIRECT_IDS]).unwrap();
            let tid = base.wrapping_add_signed(random.i32(-4..4));
            assert_eq!(table.get(tid), expected.get(&tid).copied());
            if random.bool() {
                table.insert(tid, number);
                expected.insert(tid, number);
            } else {
                let other = random.u32(..600);
                table.exchange(tid, other);
                let moved = [(other, expected.remove(&tid)), (tid, expected.remove(&other))];
                expected.extend(moved.into_iter().filter_map(|(tid, number)| Some((tid, number?))));
            }
        }
    }
}
