//! Finds the flag that CPython sets while it collects garbage. No symbol or header of a running Python locates it.
//!
//! The collector's state has three generations, and then a pointer to the first of them. Nothing else in the
//! interpreter's state looks like that.

use runlane_trace::base::bytes::{u32_at, u64_at};

use crate::linux::runtimes::memory::{RemoteMemory, at};

const SEARCHED_BYTES: usize = 16 << 10;
/// A generation is the two links of a list, a threshold and a count.
const GENERATION_BYTES: usize = 24;
const THRESHOLD_OFFSET: usize = 16;
const POINTER_OFFSET: usize = 3 * GENERATION_BYTES;
/// After the pointer come a permanent generation and three statistics of the same size.
const FLAG_OFFSET: usize = POINTER_OFFSET + 8 + 4 * GENERATION_BYTES;
/// The older generations' thresholds count collections, and are 10 unless the program sets them.
const MAX_THRESHOLD: u32 = 1 << 24;

/// The flag's address, if the collector's state is soon after `start`.
pub fn find_flag(memory: &RemoteMemory, start: u64) -> Option<u64> {
    let bytes = memory.up_to(start, SEARCHED_BYTES);
    let is_first_generation = |&offset: &usize| {
        let threshold =
            |generation: usize| u32_at(&bytes, offset + generation * GENERATION_BYTES + THRESHOLD_OFFSET);
        let is_linked = |generation: usize| {
            u64_at(&bytes, offset + generation * GENERATION_BYTES).is_some_and(|next| next != 0)
        };
        u64_at(&bytes, offset + POINTER_OFFSET) == Some(at(start, offset as u64))
            && (0..3).all(is_linked)
            && (1..3).all(|generation| threshold(generation).is_some_and(|own| own < MAX_THRESHOLD))
            && u32_at(&bytes, offset + FLAG_OFFSET).is_some_and(|flag| flag <= 1)
    };
    let offset = (0..bytes.len()).step_by(8).find(is_first_generation)?;
    Some(at(start, (offset + FLAG_OFFSET) as u64))
}
