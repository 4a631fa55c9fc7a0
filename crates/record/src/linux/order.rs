//! Puts the records of all CPUs into time order, up to the *horizon*: the time before which no record can still come.
//!
//! A *ring* is the buffer that the kernel writes one CPU's records to.

use std::collections::VecDeque;

use runlane_trace::format::perf::record::{self, RawRecord};

use super::records;

/// A batch of records of which some are still waiting.
struct HeldRound {
    bytes: Vec<u8>,
    waiting_count: usize,
    /// Whether the buffer came from the thread that reads the rings, which can fill it again.
    is_from_rings: bool,
}

#[derive(Default)]
pub struct Sorter {
    /// The *rounds*, or batches of records, that still hold waiting records.
    rounds: VecDeque<HeldRound>,
    /// The number of the round at the front of `rounds`. Rounds are numbered as they are added.
    first_round: usize,
    /// Each waiting record's time, the number of its round, and its offset in that round.
    waiting: Vec<(u64, usize, usize)>,
    /// The rings' buffers that are used up, to be filled again.
    pub spare: Vec<Vec<u8>>,
}

impl Sorter {
    /// Adds one reading of the rings. Its records may be in any order.
    pub fn add_from_rings(&mut self, bytes: Vec<u8>) {
        let is_from_rings = true;
        self.add(bytes, is_from_rings);
    }

    /// Adds records that the recorder made itself. Their buffer is freed after use: the reader of the rings takes back
    /// only one buffer for each that it fills, so any more would pile up without end.
    pub fn add_own(&mut self, bytes: Vec<u8>) {
        let is_from_rings = false;
        self.add(bytes, is_from_rings);
    }

    fn add(&mut self, bytes: Vec<u8>, is_from_rings: bool) {
        let round = self.first_round + self.rounds.len();
        let before = self.waiting.len();
        let mut offset = 0;
        for raw in record::all_in(&bytes) {
            self.waiting.push((records::time_of(&raw), round, offset));
            offset += raw.bytes.len();
        }
        self.rounds.push_back(HeldRound { bytes, waiting_count: self.waiting.len() - before, is_from_rings });
    }

    /// Visits and removes all records up to `horizon`, in time order. Records with the same time keep their order.
    pub fn release(&mut self, horizon: u64, mut visit: impl FnMut(&RawRecord)) {
        self.waiting.sort_by_key(|&(time, ..)| time);
        let due = self.waiting.partition_point(|&(time, ..)| time <= horizon);
        for (_, round, offset) in self.waiting.drain(..due) {
            let held = &mut self.rounds[round - self.first_round];
            if let Some(raw) = RawRecord::parse(&held.bytes[offset..]) {
                visit(&raw);
            }
            held.waiting_count -= 1;
        }
        while let Some(used) = self.rounds.pop_front_if(|held| held.waiting_count == 0) {
            if used.is_from_rings {
                self.spare.push(used.bytes);
            }
            self.first_round += 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::linux::own_events;

    #[test]
    fn a_flood_of_markers_leaves_no_buffers_behind() {
        let mut sorter = Sorter::default();
        let mut times = Vec::new();
        for round in 0..10 {
            sorter.add_from_rings(own_events::heartbeat(2 * round + 1));
            sorter.add_own(own_events::marker(records::Task { pid: 1, tid: 1 }, 2 * round, b"E|1"));
            sorter.release(2 * round + 1, |raw| times.push(records::time_of(raw)));
        }
        assert_eq!(times, Vec::from_iter(0..20));
        assert_eq!(sorter.spare.len(), 10);
    }
}
