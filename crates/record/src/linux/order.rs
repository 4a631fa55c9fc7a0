//! Puts the records of all CPUs into time order, up to the *horizon*: the time before which no record can still come.
//!
//! A *ring* is the buffer that the kernel writes one CPU's records to.

use std::collections::VecDeque;

use runlane_trace::format::perf::record::{self, RawRecord};

use super::records;

#[derive(Default)]
pub struct Sorter {
    /// The *rounds*, or readings of the rings, that still hold waiting records, each with the number of those.
    rounds: VecDeque<(Vec<u8>, usize)>,
    /// The number of the round at the front of `rounds`. Rounds are numbered as they are added.
    first_round: usize,
    /// Each waiting record's time, the number of its round, and its offset in that round.
    waiting: Vec<(u64, usize, usize)>,
    /// The buffers of rounds that are used up, to be filled again.
    pub spare: Vec<Vec<u8>>,
}

impl Sorter {
    /// Adds a round of records, in any order.
    pub fn add(&mut self, bytes: Vec<u8>) {
        let round = self.first_round + self.rounds.len();
        let before = self.waiting.len();
        let mut offset = 0;
        for raw in record::all_in(&bytes) {
            self.waiting.push((records::time_of(&raw), round, offset));
            offset += raw.bytes.len();
        }
        self.rounds.push_back((bytes, self.waiting.len() - before));
    }

    /// Visits and removes all records up to `horizon`, in time order. Records with the same time keep their order.
    pub fn release(&mut self, horizon: u64, mut visit: impl FnMut(&RawRecord)) {
        self.waiting.sort_by_key(|&(time, ..)| time);
        let due = self.waiting.partition_point(|&(time, ..)| time <= horizon);
        for (_, round, offset) in self.waiting.drain(..due) {
            let (bytes, count) = &mut self.rounds[round - self.first_round];
            if let Some(raw) = RawRecord::parse(&bytes[offset..]) {
                visit(&raw);
            }
            *count -= 1;
        }
        while let Some((bytes, _)) = self.rounds.pop_front_if(|(_, count)| *count == 0) {
            self.spare.push(bytes);
            self.first_round += 1;
        }
    }
}
