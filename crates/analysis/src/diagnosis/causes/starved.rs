//! It was ready, behind threads of higher priority.

use super::{Advice, Blame, Cause, LoadedTrace, Queueing, Verdict};

pub static ADVICE: Advice = Advice {
    name: "starved",
    remedy: "Raise its priority, lower that of the other thread, or let the two run on different CPUs.",
    to_be_sure: "Record switches with priorities.",
};

pub fn judge(loaded: &LoadedTrace, queueing: &Queueing) -> Option<Verdict> {
    let chief = queueing.chief_of(|rival| loaded.outranks(rival.priority, queueing.priority))?;
    Some(Verdict::shown(Cause::Starved, Blame::Thread(chief)))
}
