//! Reads the values that many of Perfetto's kernel events have in common: ids, task names and columns of times.

use crate::base::wire::{Field, packed};
use crate::format::linux::Comm;

/// The times in a compact column, whose first value is absolute and whose others are deltas.
pub fn running_sum(column: &[u8]) -> impl Iterator<Item = u64> {
    packed(column).scan(0_u64, |sum, delta| {
        *sum = sum.wrapping_add(delta);
        Some(*sum)
    })
}

/// A tid or pid, or -1 if the field is absent.
pub fn id(field: Option<Field>) -> i32 {
    field.map_or(-1, |field| field.value as i32)
}

/// A task's name, empty if the field is absent.
pub fn comm(field: Option<Field>) -> Comm {
    field.map(|field| Comm::new(field.bytes)).unwrap_or_default()
}
