//! Tells whether the heap is nearly full, from the performance counters that HotSpot keeps for `jstat`.

use runlane_trace::base::bytes::{u32_at, until_nul};

use super::structs::Vm;
use crate::linux::runtimes::memory::at;

const COUNTER_BYTES: usize = 128 << 10;
/// The old generation. Each collection updates its use.
const USED: &[u8] = b"sun.gc.generation.1.space.0.used";
const CAPACITY: &[u8] = b"sun.gc.generation.1.maxCapacity";
/// From here on, collections come quickly and free little.
const NEARLY_FULL_PERCENT: u64 = 80;
// Offsets in the counters' header, and in an entry.
const FIRST_ENTRY: usize = 24;
const NAME: usize = 4;
const VALUE: usize = 16;

/// The addresses of two counters.
#[derive(Clone, Copy)]
pub struct HeapCounters {
    used: u64,
    capacity: u64,
}

impl HeapCounters {
    /// `None` if the counters are turned off.
    pub fn of(vm: &Vm) -> Option<HeapCounters> {
        let start = vm.pointer(0, "PerfMemory::_start")?;
        let bytes = vm.memory.up_to(start, COUNTER_BYTES);
        let field = |offset: usize| u32_at(&bytes, offset).map(|number| number as usize);
        // An entry starts with its length.
        let entries = || {
            std::iter::successors(field(FIRST_ENTRY), |&entry| {
                Some(entry + field(entry).filter(|&length| length > 0)?)
            })
        };
        let find = |wanted: &[u8]| {
            let name = |entry: usize| bytes.get(entry + field(entry + NAME)?..);
            let entry = entries().find(|&entry| {
                name(entry).is_some_and(|name| name.starts_with(wanted) && until_nul(name) == wanted)
            })?;
            Some(at(start, (entry + field(entry + VALUE)?) as u64))
        };
        Some(HeapCounters { used: find(USED)?, capacity: find(CAPACITY)? })
    }

    pub fn is_nearly_full(self, vm: &Vm) -> bool {
        let both = vm.memory.word(self.used).zip(vm.memory.pointer(self.capacity));
        both.is_some_and(|(used, capacity)| used >= capacity / 100 * NEARLY_FULL_PERCENT)
    }
}
