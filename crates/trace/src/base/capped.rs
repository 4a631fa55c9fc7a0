//! Sums over threads or CPUs. One damaged time can make each of them last for a century.

pub trait CappedSum: Iterator<Item = u64> + Sized {
    /// It stops at the largest number.
    fn capped_sum(self) -> u64 {
        self.fold(0, u64::saturating_add)
    }
}

impl<Numbers: Iterator<Item = u64>> CappedSum for Numbers {}
