//! It ran at a low frequency, or on a small core.

use runlane_trace::event::Time;

use super::{Advice, Blame, Cause, LoadedTrace, Verdict};

pub static ADVICE: Advice = Advice {
    name: "slow_cpu",
    remedy: "Try the performance governor or power plan, or raise the minimum utilisation of the thread or its cpuset.",
    to_be_sure: "Record CPU frequency events.",
};

/// Of the highest frequency of any CPU in the trace. At less than half, more of a run is lost than is used.
const SLOW_SHARE: f64 = 0.5;

/// Also until when that holds.
pub fn judge(loaded: &LoadedTrace, cpu: Option<u32>, time: Time) -> (Option<Verdict>, Time) {
    let Some(own) = cpu.and_then(|cpu| loaded.frequency_of(cpu)) else {
        return (None, Time::MAX);
    };
    let Some((holds, frequency)) = own.step_at(time) else {
        return (None, own.extent().map_or(Time::MAX, |known| known.from));
    };
    let is_slow = frequency.as_f64() < SLOW_SHARE * loaded.frequencies().top;
    (is_slow.then_some(Verdict::shown(Cause::SlowCpu, Blame::Nobody)), holds.to)
}
