//! Runs other crates' parsers on files that may be damaged, so that a panic in a parser fails only that file.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

thread_local! {
    /// Whether this thread is inside [`contained`], where the panic hook stays silent.
    static IS_INSIDE: Cell<bool> = const { Cell::new(false) };
}

/// Runs `work`. If it panics, returns `None` and prints nothing.
pub fn contained<Answer>(work: impl FnOnce() -> Answer) -> Option<Answer> {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let previous_hook = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if !IS_INSIDE.get() {
                previous_hook(panic)
            }
        }));
    });
    let was_inside = IS_INSIDE.replace(true);
    let answer = panic::catch_unwind(AssertUnwindSafe(work));
    IS_INSIDE.set(was_inside);
    answer.ok()
}
