//! Times in ascending order, at four bytes each.

use std::hint::cold_path;

use runlane_trace::event::Time;
use serde::{Deserialize, Serialize};

use super::column::Column;

/// The first with these upper bits.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Epoch {
    first: usize,
    high: u64,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Instants {
    lows: Column<u32>,
    epochs: Vec<Epoch>,
}

fn high(time: Time) -> u64 {
    time.nanos() >> 32 << 32
}

impl Instants {
    /// It must be no earlier than the last.
    pub fn push(&mut self, time: Time) {
        if self.epochs.last().is_none_or(|last| last.high != high(time)) {
            self.epochs.push(Epoch { first: self.lows.len(), high: high(time) });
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

    #[inline]
    fn epoch_of(&self, at: usize) -> usize {
        self.epochs.partition_point(|epoch| epoch.first <= at).saturating_sub(1)
    }

    #[inline]
    fn end_of(&self, epoch: usize) -> usize {
        self.epochs.get(epoch + 1).map_or(self.lows.len(), |next| next.first)
    }

    #[inline]
    pub fn get(&self, at: usize) -> Time {
        Time::from_nanos(self.epochs[self.epoch_of(at)].high | u64::from(self.lows.get(at)))
    }

    /// From the one at `first` on.
    #[inline]
    pub fn iter_from(&self, first: usize) -> impl Iterator<Item = Time> {
        let mut epoch = self.epoch_of(first);
        let mut end = self.end_of(epoch);
        let mut high = self.epochs.get(epoch).map_or(0, |epoch| epoch.high);
        (first..).zip(self.lows.iter_from(first)).map(
            #[inline(always)]
            move |(at, low)| {
                if at == end {
                    cold_path();
                    epoch += 1;
                    end = self.end_of(epoch);
                    high = self.epochs[epoch].high;
                }
                Time::from_nanos(high | u64::from(low))
            },
        )
    }

    #[inline]
    pub fn count_before(&self, time: Time) -> usize {
        let epoch = self.epochs.partition_point(|epoch| epoch.high < high(time));
        match self.epochs.get(epoch) {
            Some(own) if own.high == high(time) => {
                self.lows.partition_point(own.first..self.end_of(epoch), |low| low < time.nanos() as u32)
            }
            Some(later) => later.first,
            None => self.lows.len(),
        }
    }

    pub fn shrink(&mut self) {
        self.lows.shrink();
        self.epochs.shrink_to_fit();
    }

    pub fn heap_bytes(&self) -> usize {
        self.lows.heap_bytes() + size_of_val(&self.epochs[..])
    }
}
