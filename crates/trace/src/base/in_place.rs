//! Pushing a large value without first building it on the stack.

use std::mem::ManuallyDrop;

use super::prefetch;

/// `Vec::push` keeps its value in memory, to drop it should growing fail, and copying it from there
/// stalls on the stores that built it. Here nothing is dropped, so each field is written once.
#[inline(always)]
pub fn push<Item>(items: &mut Vec<Item>, item: Item) {
    // The last to have had this memory is often the core that read it.
    prefetch::room_after(items);
    items.extend(std::iter::once(ManuallyDrop::new(item)).map(ManuallyDrop::into_inner));
}
