//! No rule fits, or the trace does not show the interval. Nobody is blamed for it.

use super::{Advice, Blame, Cause, Verdict};

pub static ADVICE: Advice = Advice {
    name: "unknown",
    remedy: "Record switches and wake-ups on all CPUs, with stacks.",
    to_be_sure: "Record switches and wake-ups on all CPUs, with stacks.",
};

pub const VERDICT: Verdict = Verdict::shown(Cause::Unknown, Blame::Nobody);
