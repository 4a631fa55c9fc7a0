//! It waited for its own timer, or for input from outside.

use runlane_trace::event::WaitReason;

use super::{Advice, Blame, Cause, LoadedTrace, Verdict, Wait};
use crate::code::WaitKind;

pub static ADVICE: Advice = Advice {
    name: "sleep",
    remedy: "Remove or shorten the sleep, or look at what it waits for outside this machine.",
    to_be_sure: "Record stacks at switches.",
};

pub fn judge(_: &LoadedTrace, wait: &Wait) -> Option<Verdict> {
    let is_timed =
        wait.kind == Some(WaitKind::Timer) || wait.reason.is_any_of(&["DelayExecution", "WrDelayExecution"]);
    // An uninterruptible wait that an interrupt ends may be for any device.
    let is_from_outside = wait.waker.cpu().is_some() && wait.reason != WaitReason::UNINTERRUPTIBLE;
    (is_timed || is_from_outside).then_some(Verdict::shown(Cause::Sleep, Blame::Nobody))
}
