//! It waited for another thread's work, by pipe, queue, join or binder.

use super::{Advice, Blame, Cause, LoadedTrace, Verdict, Wait};

pub static ADVICE: Advice = Advice {
    name: "dependency",
    remedy: "Speed up that work, start it earlier, or stop waiting for it here.",
    to_be_sure: "Record wake-ups.",
};

pub fn judge(_: &LoadedTrace, wait: &Wait) -> Option<Verdict> {
    let link = wait.link?;
    Some(Verdict { cause: Cause::Dependency, blame: Blame::Thread(link.thread), is_shown: !link.is_inferred })
}
