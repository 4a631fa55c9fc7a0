//! It was ready while the CPU that it had went idle, which is how a CPU quota shows.

use super::{Advice, Blame, Cause, LoadedTrace, Queueing, Verdict, Wait};

pub static ADVICE: Advice = Advice {
    name: "throttled",
    remedy: "Raise or remove the CPU limit of its cgroup, container or job, or spread its work out.",
    to_be_sure: "Linux has no event for it, so see whether nr_throttled rises in the cgroup's cpu.stat.",
};

/// A move to another CPU also leaves the first idle, but is over sooner than this.
const MIN_NANOS: u64 = 2_000_000;

pub fn judge(loaded: &LoadedTrace, queueing: &Queueing) -> Option<Verdict> {
    let left = queueing.preempted_on.filter(|_| queueing.whole.nanos() >= MIN_NANOS)?;
    let went_idle = loaded.timeline.cpu(left).totals(queueing.span).idle > queueing.span.nanos() / 2;
    // Had it been moved to a busy CPU, it would be waiting its turn there.
    (went_idle && queueing.is_on_idle_cpu() && !queueing.is_migration)
        .then_some(Verdict::likely(Cause::Throttled, Blame::Nobody))
}

/// Windows says so itself.
pub fn judge_wait(_: &LoadedTrace, wait: &Wait) -> Option<Verdict> {
    wait.reason.is_any_of(&["WrCpuRateControl"]).then_some(Verdict::shown(Cause::Throttled, Blame::Nobody))
}
