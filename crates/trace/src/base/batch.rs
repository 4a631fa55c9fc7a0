//! Emptying a list that another core filled. To drop its items, each would have to be fetched again, and nearly always
//! there is nothing to free.

pub trait Droppable {
    fn may_own_memory(&self) -> bool {
        true
    }
}

/// `may_own_memory`: any of them may, as whoever last looked at them has noted.
pub fn empty<Item: Droppable>(items: &mut Vec<Item>, may_own_memory: bool) {
    if may_own_memory {
        // The filter drops the others.
        items.drain(..).filter(|item| !item.may_own_memory()).for_each(std::mem::forget);
    } else {
        // Even to forget them one by one would read each. A forgotten drain leaves the list empty, but need not.
        std::mem::forget(items.drain(..));
        items.clear();
    }
}
