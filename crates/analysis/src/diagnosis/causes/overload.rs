//! It was ready, with every CPU busy.

use runlane_trace::base::capped::CappedSum;

use super::{Advice, Blame, Cause, LoadedTrace, Queueing, Verdict};

pub static ADVICE: Advice = Advice {
    name: "overload",
    remedy: "Run fewer threads at once, give this one a higher priority, or add CPUs.",
    to_be_sure: "Record switches on all CPUs.",
};

/// It is tried after `affinity`, so no other CPU is known to have had room.
pub fn judge(loaded: &LoadedTrace, queueing: &Queueing) -> Option<Verdict> {
    let chief = queueing.chief_of(|_| true)?;
    let unknown: u64 = loaded.timeline.cpus().map(|cpu| cpu.totals(queueing.span).unknown).capped_sum();
    let is_all_known = unknown <= queueing.span.nanos() / 2 && !loaded.timeline.coverage.omits_cpus();
    is_all_known.then_some(Verdict::shown(Cause::Overload, Blame::Thread(chief)))
}
