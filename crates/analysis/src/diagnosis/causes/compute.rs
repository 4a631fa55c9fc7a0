//! It ran, and nothing took from that or slowed it.

use super::{Advice, Blame, Cause, Verdict};

pub static ADVICE: Advice = Advice {
    name: "compute",
    remedy: "Make that code do less, or move the work off this thread. `runlane stacks` shows all of it.",
    to_be_sure: "Record CPU samples with stacks.",
};

pub const VERDICT: Verdict = Verdict::shown(Cause::Compute, Blame::Nobody);
