//! The pass that reads a perf.data's stacks. Workers pick the records apart in `decode`, and one thread turns them
//! into stacks in time order in `builder`.
//!
//! `mappings` tracks which file lies where. For a file with no build id, `wall_clock` gives the real time at which it
//! was mapped. `chain_cache` remembers the stacks of earlier call chains, and `simpleperf` adds the names that a file
//! from that profiler carries. `runtimes` reads the frames that runlane's recorder got from a language's runtime.

mod builder;
mod chain_cache;
mod decode;
mod mappings;
mod runtimes;
mod simpleperf;
mod wall_clock;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use self::builder::StackBuilder;
use self::decode::{StackDecoder, StackRecord};
use self::mappings::Mappings;
use self::wall_clock::WallClock;
use super::file::PerfFile;
use super::header::feature;
use super::purpose::{self, EventPurposes};
use crate::base::error::Fallible;
use crate::base::monitor::Monitor;
use crate::format::merge;
use crate::format::reader::{Chunk, Decoded, Scratch};
use crate::stacks::Collector;

/// Applying this many records takes about as long as a read from memory.
const RECORDS_AHEAD: usize = 6;

pub fn read(perf: &PerfFile, out: &mut Collector, monitor: &Monitor) -> Fallible<()> {
    let EventPurposes { purposes, sampling } = purpose::choose(perf);
    out.stacks.sampling = sampling;
    let decoder = StackDecoder {
        perf,
        purposes,
        are_left_out: perf.event_names.iter().map(|_| AtomicBool::new(false)).collect(),
        throttlings: AtomicU64::new(0),
        has_waking: out.has_waking,
        is_arm: matches!(perf.legend.machine.as_str(), "aarch64" | "arm64"),
    };
    let mut mappings = Mappings::default();
    mappings.learn_build_ids(&perf.header.feature(&perf.source, feature::BUILD_IDS)?);
    mappings.learn_build_ids(&perf.stacks.build_ids);
    out.set_kernel(mappings.kernel());

    let mut builder = StackBuilder::new(out, mappings, WallClock::new(perf));
    let decode = |chunk: &Chunk, scratch: &mut Scratch, out: &mut Decoded<StackRecord>| {
        decoder.chunk(chunk, scratch, out)
    };
    let extra_records = Vec::new();
    let problems = merge::merge_stacks(&perf.stacks.chunks, &decode, extra_records, monitor, |next| {
        if let Some(soon) = next.later_in_chunk.get(RECORDS_AHEAD) {
            builder.expect(soon);
        }
        builder.apply(next.record, next.payloads);
        builder.out.flow()
    })?;
    let mappings = builder.finish();

    let left_out = perf
        .event_names
        .iter()
        .zip(&decoder.are_left_out)
        .filter(|(_, is_left_out)| is_left_out.load(Relaxed));
    out.note_unused_events(left_out.map(|(name, _)| name.as_str()));
    let count = decoder.throttlings.load(Relaxed);
    if count > 0 {
        out.stacks.notes.push(format!("The kernel paused its sampling ({count} in all), so some code ran for longer than its samples say; record at a lower frequency."));
    }
    out.stacks.problems.merge(&problems);
    simpleperf::name_frames(perf, &mappings, &mut out.stacks.table)
}
