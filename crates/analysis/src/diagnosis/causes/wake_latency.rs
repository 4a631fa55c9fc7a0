//! It was ready on a CPU that stayed idle.

use super::{Advice, Blame, Cause, LoadedTrace, Queueing, Verdict};

pub static ADVICE: Advice = Advice {
    name: "wake_latency",
    remedy: "Keep CPUs out of deep idle states. In a virtual machine, check whether the host is overcommitted.",
    to_be_sure: "Record idle states.",
};

pub fn judge(_: &LoadedTrace, queueing: &Queueing) -> Option<Verdict> {
    queueing.is_on_idle_cpu().then_some(Verdict::shown(Cause::WakeLatency, Blame::Nobody))
}
