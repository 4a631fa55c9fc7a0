//! Bounds the cost of stacks at switches and wake-ups, each of which copies kilobytes. Where they come too fast, a CPU
//! takes them only in short bursts, and in between a *stand-in* records the same events without stacks. So no time is lost.

use runlane_trace::format::perf::record::RawRecord;
use rustc_hash::FxHashMap;

use super::events::{SampleLayout, StackUse};
use super::records;

/// How many such stacks each CPU takes in a second, in the long run.
pub const STACKS_PER_SECOND: u64 = 2000;
const NANOS_PER_STACK: u64 = 1_000_000_000 / STACKS_PER_SECOND;
/// A CPU may take this much of its allowance at once, so that a short flurry has all its stacks.
const MAX_SAVED_NANOS: u64 = 2_000_000_000;
/// After a pause, stacks are taken again once this much of the allowance has been saved up.
const MIN_SAVED_NANOS: u64 = 100_000_000;

/// Decides when one CPU stops and resumes taking stacks at switches, to keep within [`STACKS_PER_SECOND`].
#[derive(Default)]
pub struct StackAllowance {
    /// The time at which the stacks so far would be within the allowed rate.
    paid_until: u64,
    is_paused: bool,
}

impl StackAllowance {
    /// Counts the stacks that were taken by `now`. If the CPU must pause or may go on, returns whether it takes stacks
    /// from now on.
    pub fn spend(&mut self, stack_count: u64, now: u64) -> Option<bool> {
        self.paid_until =
            self.paid_until.max(now.saturating_sub(MAX_SAVED_NANOS)) + stack_count * NANOS_PER_STACK;
        let was_paused = self.is_paused;
        self.is_paused = self.paid_until + if was_paused { MIN_SAVED_NANOS } else { 0 } > now;
        (self.is_paused != was_paused).then_some(!self.is_paused)
    }
}

/// An event and its stand-in are both enabled for a moment as they change places, and then record the same thing.
#[derive(Default)]
pub struct Overlaps {
    /// For each CPU, the last record of a switch or a wake-up: which of the two events wrote it, and its payload.
    last_by_cpu: FxHashMap<u64, (StackUse, Vec<u8>)>,
}

impl Overlaps {
    /// Takes records in time order, and returns whether `raw` only repeats the one before it.
    pub fn is_repeat(&mut self, raw: &RawRecord, layout: &SampleLayout) -> bool {
        if layout.stack_use == StackUse::Always {
            return false;
        }
        let Some(payload) = layout.payload(raw) else { return false };
        let (last_use, last_payload) = self.last_by_cpu.entry(records::cpu_of(raw)).or_default();
        let is_repeat = *last_use != layout.stack_use && last_payload == payload;
        *last_use = layout.stack_use;
        last_payload.clear();
        if !is_repeat {
            last_payload.extend(payload);
        }
        is_repeat
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The stacks that a CPU takes in a minute, if it has `rate` switches a second and is looked at every 5 ms.
    fn stacks_in_a_minute(rate: u64) -> u64 {
        let mut allowance = StackAllowance::default();
        let mut takes_stacks = true;
        let mut taken = 0;
        for round in 0..12_000 {
            let count = if takes_stacks { rate / 200 } else { 0 };
            taken += count;
            takes_stacks = allowance.spend(count, 5_000_000 * (1000 + round)).unwrap_or(takes_stacks);
        }
        taken
    }

    #[test]
    fn a_slow_cpu_has_every_stack_and_a_fast_one_its_allowance() {
        assert_eq!(stacks_in_a_minute(1800), 60 * 1800);
        assert!((60 * 2000..63 * 2000).contains(&stacks_in_a_minute(200_000)));
    }
}
