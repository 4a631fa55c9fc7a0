//! A lock's holder was kept from its CPU by a thread that the waiter outranks.

use super::{Advice, Blame, Cause, LoadedTrace, Queueing, Verdict};

pub static ADVICE: Advice = Advice {
    name: "priority_inversion",
    remedy: "Use a mutex with priority inheritance (PTHREAD_PRIO_INHERIT), or raise the priority of whatever takes the lock.",
    to_be_sure: "Record stacks at switches and give the C library's symbols, which tell a mutex from a condition variable.",
};

/// `lock` is the verdict on the wait of a thread at `priority`, during which the holder is queueing.
pub fn judge(
    loaded: &LoadedTrace,
    holder: &Queueing,
    lock: Verdict,
    priority: Option<i16>,
) -> Option<Verdict> {
    let is_lesser = |rival: &&runlane_trace::event::Rival| loaded.outranks(priority, rival.priority);
    let chief = holder.chief_of(is_lesser)?;
    Some(Verdict { cause: Cause::PriorityInversion, blame: Blame::Thread(chief), ..lock })
}
