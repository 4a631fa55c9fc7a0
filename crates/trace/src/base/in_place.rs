//! Pushing a large value without first building it on the stack.

use std::mem::ManuallyDrop;

use super::prefetch;

/// Pushes `item` onto `items`.
///
/// `Vec::push` keeps its value in memory, to drop it should growing fail, and copying it from there
/// stalls on the stores that built it. Here nothing is dropped, so each field is written once.
#[inline(always)]
pub fn push<Item>(items: &mut Vec<Item>, item: Item) {
    // The room ahead is prefetched, because in a reused buffer it is often still in the cache of another core, which
    // last read it.
    prefetch::room_after(items);
    items.extend(std::iter::once(ManuallyDrop::new(item)).map(ManuallyDrop::into_inner));
}
