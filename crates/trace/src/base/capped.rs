//! Saturating sums of durations over threads or CPUs. One damaged timestamp can make each term a century long.

pub trait CappedSum: Iterator<Item = u64> + Sized {
    /// Like `sum`, but saturates at `u64::MAX`.
    fn capped_sum(self) -> u64 {
        self.fold(0, u64::saturating_add)
    }
}

impl<Numbers: Iterator<Item = u64>> CappedSum for Numbers {}
