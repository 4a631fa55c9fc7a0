//! It was ready behind its peers, while other CPUs idled.

use super::{Advice, Blame, Cause, LoadedTrace, Queueing, Verdict};

pub static ADVICE: Advice = Advice {
    name: "affinity",
    remedy: "Let these threads use more CPUs: check taskset, cpusets and calls that set affinity.",
    to_be_sure: "A trace does not hold affinity masks, so check them with `taskset -p` or in Task Manager.",
};

pub fn judge(loaded: &LoadedTrace, queueing: &Queueing) -> Option<Verdict> {
    let chief = queueing.chief_of(|_| true)?;
    // Together, the others idled for more than half of the time. A balancer that was free to move it would have.
    let mut idle = 0;
    let has_room = loaded.timeline.cpus().any(|cpu| {
        idle += cpu.totals(queueing.span).idle;
        idle > queueing.idle + queueing.span.nanos() / 2
    });
    has_room.then_some(Verdict::likely(Cause::Affinity, Blame::Thread(chief)))
}
