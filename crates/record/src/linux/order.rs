//! Putting the records of all CPUs into time order, as far as no earlier one can still come.

use std::collections::VecDeque;

use runlane_trace::format::perf::record::{self, RawRecord};

use super::records;

#[derive(Default)]
pub struct Order {
    /// The rounds that still hold records, each with how many.
    rounds: VecDeque<(Vec<u8>, usize)>,
    /// The number of the first of those.
    first: usize,
    /// Times, with the number of the round and the place in it.
    waiting: Vec<(u64, usize, usize)>,
    /// Rounds that are used up, to be filled again.
    pub spare: Vec<Vec<u8>>,
}

impl Order {
    pub fn add(&mut self, bytes: Vec<u8>) {
        let number = self.first + self.rounds.len();
        let before = self.waiting.len();
        let mut at = 0;
        for raw in record::all_in(&bytes) {
            self.waiting.push((records::time_of(&raw), number, at));
            at += raw.bytes.len();
        }
        self.rounds.push_back((bytes, self.waiting.len() - before));
    }

    /// Visits all up to `horizon`. Those of one time keep their order.
    pub fn release(&mut self, horizon: u64, mut visit: impl FnMut(&RawRecord)) {
        self.waiting.sort_by_key(|&(time, ..)| time);
        let due = self.waiting.partition_point(|&(time, ..)| time <= horizon);
        for (_, number, at) in self.waiting.drain(..due) {
            let (bytes, count) = &mut self.rounds[number - self.first];
            RawRecord::parse(&bytes[at..]).inspect(|raw| visit(raw));
            *count -= 1;
        }
        while let Some((bytes, _)) = self.rounds.pop_front_if(|(_, count)| *count == 0) {
            self.spare.push(bytes);
            self.first += 1;
        }
    }
}
