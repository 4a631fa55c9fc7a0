//! Pushing a large value without first building it on the stack.

use std::mem::ManuallyDrop;

use super::prefetch;

/// Pushes `item` onto `items`.
///
/// `Vec::push` keeps its value in memory, to drop it should growing fail, and copying it from there
/// stalls on the stores that built it. Here nothing is dropped, so each field is written once.
#[inline(always)]
pub fn push<Item>(items: &mut Vec<Item>, item: Item) {
    let item = ManuallyDrop::new(item);
    // After this loop the compiler knows that `Vec::push` will not grow the vector.
    while items.len() == items.capacity() {
        items.reserve(1);
    }
    // The room ahead is prefetched, because in a reused buffer it is often still in the cache of another core, which
    // last read it.
    prefetch::room_after(items);
    items.push(ManuallyDrop::into_inner(item));
}
