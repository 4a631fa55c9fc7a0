//! Lining up samples of switches with the switches themselves.
//!
//! Perfetto records the two on different clocks. Its snapshots of those can be out by more than a short run lasts,
//! and then each stack would go to the wait before its own.

use std::ops::ControlFlow;

use runlane_trace::base::error::Fallible;
use runlane_trace::base::monitor::Monitor;
use runlane_trace::event::{Event, Kinds, Tid, Time};
use runlane_trace::stacks::Occurrence;
use runlane_trace::stream::{Trace, run_pass};
use rustc_hash::FxHashMap;

/// The clocks drift, so each run of about this many samples is lined up by itself.
const WINDOW: usize = 256;
/// Fewer could agree by chance.
const MIN_AGREEING: usize = 16;
const MAX_OFFSET_NANOS: u64 = 5_000_000;
/// The two records of one switch are this close, once the clocks agree.
const JITTER_NANOS: i64 = 20_000;
/// For each sample.
const MAX_CANDIDATES: usize = 256;

pub fn align(samples: &mut [(Tid, Occurrence)], trace: &Trace, monitor: &Monitor) -> Fallible<()> {
    let mut leavings: FxHashMap<Tid, Vec<Time>> = samples.iter().map(|&(tid, _)| (tid, Vec::new())).collect();
    let note = |event: Event| {
        if let Event::Switch(switch) = event
            && let Some(times) = switch.outgoing.and_then(|tid| leavings.get_mut(&tid))
        {
            times.push(switch.time);
        }
        ControlFlow::Continue(())
    };
    run_pass(trace, Kinds::SWITCHES, monitor, note, || {})?;
    samples.sort_by_key(|(_, sample)| sample.time);
    let mut offset = 0;
    let size = samples.len().div_ceil((samples.len() / WINDOW).max(1)).max(1);
    for window in samples.chunks_mut(size) {
        offset = agreed_offset(window, &leavings).unwrap_or(offset);
        window.iter_mut().for_each(|(_, sample)| sample.time = sample.time.shifted(offset));
    }
    Ok(())
}

/// The one that takes more than half of these samples to a switch of their thread.
fn agreed_offset(samples: &[(Tid, Occurrence)], leavings: &FxHashMap<Tid, Vec<Time>>) -> Option<i64> {
    let mut offsets: Vec<i64> = Vec::new();
    for (tid, Occurrence { time, .. }) in samples {
        let own = &leavings[tid];
        let later = &own[own.partition_point(|&leaving| leaving + MAX_OFFSET_NANOS < *time)..];
        let near =
            later.iter().take_while(|&&leaving| leaving <= *time + MAX_OFFSET_NANOS).take(MAX_CANDIDATES);
        offsets.extend(near.map(|leaving| leaving.nanos().wrapping_sub(time.nanos()) as i64));
    }
    offsets.sort_unstable();
    let agreeing = |first: usize| {
        &offsets[first..offsets.partition_point(|&other| other <= offsets[first] + JITTER_NANOS)]
    };
    let best = (0..offsets.len()).map(agreeing).max_by_key(|all| (all.len(), -all[0].abs()))?;
    (best.len() >= MIN_AGREEING.max(samples.len() / 2 + 1)).then(|| best[best.len() / 2])
}
