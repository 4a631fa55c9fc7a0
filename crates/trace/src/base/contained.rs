//! Running other crates' parsers on files that may be damaged. A panic in one is that file's failure, and no more.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

thread_local! {
    static IS_INSIDE: Cell<bool> = const { Cell::new(false) };
}

/// `None` if it panics, which is then not reported.
pub fn contained<Answer>(work: impl FnOnce() -> Answer) -> Option<Answer> {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if !IS_INSIDE.get() {
                report(panic)
            }
        }));
    });
    let was_inside = IS_INSIDE.replace(true);
    let answer = panic::catch_unwind(AssertUnwindSafe(work));
    IS_INSIDE.set(was_inside);
    answer.ok()
}
