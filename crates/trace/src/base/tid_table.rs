//! A number for each thread id. Every switch asks for several, and indexing is quicker than hashing.

use rustc_hash::FxHashMap;

/// Linux's highest `pid_max`. Higher ids are hashed.
const NEAR_IDS: u32 = 1 << 22;
const PAGE_IDS: usize = 256;
const ABSENT: u32 = u32::MAX;

#[derive(Default)]
pub struct TidTable {
    /// A page is made when one of its ids is first used.
    near: Vec<Option<Box<[u32; PAGE_IDS]>>>,
    far: FxHashMap<u32, u32>,
}

impl TidTable {
    #[inline(always)]
    pub fn get(&self, tid: u32) -> Option<u32> {
        let number = match self.near.get(tid as usize / PAGE_IDS) {
            Some(Some(page)) => page[tid as usize % PAGE_IDS],
            _ => self.get_far(tid),
        };
        (number != ABSENT).then_some(number)
    }

    #[cold]
    #[inline(never)]
    fn get_far(&self, tid: u32) -> u32 {
        self.far.get(&tid).copied().unwrap_or(ABSENT)
    }

    pub fn insert(&mut self, tid: u32, number: u32) {
        self.replace(tid, Some(number));
    }

    pub fn exchange(&mut self, one: u32, other: u32) {
        let number = self.replace(other, self.get(one));
        self.replace(one, number);
    }

    fn replace(&mut self, tid: u32, number: Option<u32>) -> Option<u32> {
        let entry = if tid < NEAR_IDS {
            let page = tid as usize / PAGE_IDS;
            self.near.resize(self.near.len().max(page + 1), None);
            &mut self.near[page].get_or_insert_with(|| Box::new([ABSENT; PAGE_IDS]))[tid as usize % PAGE_IDS]
        } else {
            self.far.entry(tid).or_insert(ABSENT)
        };
        Some(std::mem::replace(entry, number.unwrap_or(ABSENT))).filter(|&number| number != ABSENT)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    #[test]
    fn agrees_with_a_hash_map_on_both_sides_of_every_boundary() {
        let mut table = TidTable::default();
        let mut twin = HashMap::new();
        let mut random = fastrand::Rng::with_seed(1);
        for number in 0..5000 {
            let base = random.choice([0, 256, 70_000, NEAR_IDS]).unwrap();
            let tid = base.wrapping_add_signed(random.i32(-4..4));
            assert_eq!(table.get(tid), twin.get(&tid).copied());
            match random.bool() {
                true => {
                    table.insert(tid, number);
                    twin.insert(tid, number);
                }
                false => {
                    let other = random.u32(..600);
                    table.exchange(tid, other);
                    let moved = [(other, twin.remove(&tid)), (tid, twin.remove(&other))];
                    twin.extend(moved.into_iter().filter_map(|(tid, number)| Some((tid, number?))));
                }
            }
        }
    }
}
