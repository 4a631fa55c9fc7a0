//! A list of times in ascending order, at four bytes each. Only the low 32 bits of each time are stored, and the high
//! bits once for each run of times that shares them.

use std::hint::cold_path;

use runlane_trace::event::Time;
use serde::{Deserialize, Serialize};

use super::column::Column;

/// A run of times with the same high 32 bits, which covers about four seconds.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Epoch {
    /// The index of the run's first time.
    first: usize,
    /// The shared bits, not shifted down.
    high: u64,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Instants {
    lows: Column<u32>,
    epochs: Vec<Epoch>,
}

fn high_bits(time: Time) -> u64 {
    time.nanos() >> 32 << 32
}

impl Instants {
    /// `time` must be no earlier than the last time in the list.
    pub fn push(&mut self, time: Time) {
        if self.epochs.last().is_none_or(|last| last.high != high_bits(time)) {
            self.epochs.push(Epoch { first: self.lows.len(), high: high_bits(time) });
        }
        self.lows.push(time.nanos() as u32);
    }

    pub fn pop(&mut self) -> Option<Time> {
        let last = self.last()?;
        self.lows.pop();
        self.epochs.pop_if(|epoch| epoch.first == self.lows.len());
        Some(last)
    }

    pub fn last(&self) -> Option<Time> {
        Some(Time::from_nanos(self.epochs.last()?.high | u64::from(self.lows.last()?)))
    }

    /// The number of the epoch that holds the time at `index`.
    #[inline]
    fn epoch_of(&self, index: usize) -> usize {
        self.epochs.partition_point(|epoch| epoch.first <= index).saturating_sub(1)
    }

    /// The index just past an epoch's last time.
    #[inline]
    fn end_of(&self, epoch: usize) -> usize {
        self.epochs.get(epoch + 1).map_or(self.lows.len(), |next| next.first)
    }

    #[inline]
    pub fn get(&self, index: usize) -> Time {
        Time::from_nanos(self.epochs[self.epoch_of(index)].high | u64::from(self.lows.get(index)))
    }

    /// The times from index `first` to the end.
    #[inline]
    pub fn iter_from(&self, first: usize) -> impl Iterator<Item = Time> {
        let mut epoch = self.epoch_of(first);
        let mut end = self.end_of(epoch);
        let mut high = self.epochs.get(epoch).map_or(0, |epoch| epoch.high);
        (first..).zip(self.lows.iter_from(first)).map(
            #[inline(always)]
            move |(index, low)| {
                if index == end {
                    cold_path();
                    epoch += 1;
                    end = self.end_of(epoch);
                    high = self.epochs[epoch].high;
                }
                Time::from_nanos(high | u64::from(low))
            },
        )
    }

    /// How many times in the list are earlier than `time`.
    #[inline]
    pub fn count_before(&self, time: Time) -> usize {
        let epoch = self.epochs.partition_point(|epoch| epoch.high < high_bits(time));
        match self.epochs.get(epoch) {
            Some(same) if same.high == high_bits(time) => {
                self.lows.partition_point(same.first..self.end_of(epoch), |low| low < time.nanos() as u32)
            }
            Some(later) => later.first,
            None => self.lows.len(),
        }
    }

    /// Frees spare capacity.
    pub fn shrink(&mut self) {
        self.lows.shrink();
        self.epochs.shrink_to_fit();
    }

    pub fn heap_bytes(&self) -> usize {
        self.lows.heap_bytes() + size_of_val(&self.epochs[..])
    }
}
