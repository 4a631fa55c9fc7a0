//! Lines up the stack samples that were taken at switches with the switches themselves.
//!
//! Perfetto records the two on different clocks. Its snapshots of those clocks can be out by more than a short run
//! lasts, and then each stack would be given to the wait before its own.

use std::ops::ControlFlow;

use runlane_trace::base::error::Fallible;
use runlane_trace::base::monitor::Monitor;
use runlane_trace::event::{Event, Kinds, Tid, Time};
use runlane_trace::stacks::Occurrence;
use runlane_trace::stream::{Trace, run_pass};
use rustc_hash::FxHashMap;

/// The clocks drift, so each window of about this many samples is lined up by itself.
const WINDOW_SAMPLES: usize = 256;
/// An offset needs at least this many samples to agree on it, since fewer could do so by chance.
const MIN_AGREEING: usize = 16;
/// The largest offset between the clocks that is looked for.
const MAX_OFFSET_NANOS: u64 = 5_000_000;
/// The two records of one switch are this close, once the clocks agree.
const JITTER_NANOS: i64 = 20_000;
/// The most switches that one sample is tried against.
const MAX_CANDIDATES: usize = 256;

/// Sorts `samples` by time, and shifts them onto the clock of the switches. It takes a pass over the trace.
pub fn align(samples: &mut [(Tid, Occurrence)], trace: &Trace, monitor: &Monitor) -> Fallible<()> {
    let mut switch_outs: FxHashMap<Tid, Vec<Time>> =
        samples.iter().map(|&(tid, _)| (tid, Vec::new())).collect();
    let mut collect = |event: Event| {
        if let Event::Switch(switch) = event
            && let Some(times) = switch.outgoing.and_then(|tid| switch_outs.get_mut(&tid))
        {
            times.push(switch.time);
        }
        ControlFlow::Continue(())
    };
    run_pass(trace, Kinds::SWITCHES, monitor, &mut collect)?;
    samples.sort_by_key(|(_, sample)| sample.time);
    let mut offset = 0;
    let window_count = (samples.len() / WINDOW_SAMPLES).max(1);
    let window_len = samples.len().div_ceil(window_count).max(1);
    for window in samples.chunks_mut(window_len) {
        // A window whose samples do not agree keeps the previous window's offset.
        offset = agreed_offset(window, &switch_outs).unwrap_or(offset);
        for (_, sample) in window {
            sample.time = sample.time.shifted(offset);
        }
    }
    Ok(())
}

/// The offset, in nanoseconds, that takes more than half of `samples` to a time at which their thread left a CPU.
fn agreed_offset(samples: &[(Tid, Occurrence)], switch_outs: &FxHashMap<Tid, Vec<Time>>) -> Option<i64> {
    let mut offsets: Vec<i64> = Vec::new();
    for (tid, Occurrence { time, .. }) in samples {
        let times = &switch_outs[tid];
        let later = &times[times.partition_point(|&switch_out| switch_out + MAX_OFFSET_NANOS < *time)..];
        let near = later
            .iter()
            .take_while(|&&switch_out| switch_out <= *time + MAX_OFFSET_NANOS)
            .take(MAX_CANDIDATES);
        offsets.extend(near.map(|switch_out| switch_out.nanos().wrapping_sub(time.nanos()) as i64));
    }
    offsets.sort_unstable();
    let agreeing = |first: usize| {
        &offsets[first..offsets.partition_point(|&other| other <= offsets[first] + JITTER_NANOS)]
    };
    // The largest cluster of offsets wins, and of equal clusters the one nearest to zero.
    let best = (0..offsets.len()).map(agreeing).max_by_key(|cluster| (cluster.len(), -cluster[0].abs()))?;
    let is_agreed = best.len() >= MIN_AGREEING && best.len() > samples.len() / 2;
    if is_agreed { Some(best[best.len() / 2]) } else { None }
}
