//! Works out which events a Perfetto trace lacks, from its flags for dropped packets, its statistics and its config.
//!
//! Events can be lost in two places: an *overrun* of the kernel's ring buffer, or a *drop* of packets from the
//! recorder's own buffers.
//!
//! A *sequence* is one writer's packets. A *bundle* is a packet with a batch of one CPU's kernel events. Each bundle is
//! one *chunk* of the index. A *gap* is a span in which a CPU's events are missing, and *clues* are hints that are
//! later weighed against what the events show.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use super::clocks::ticks_of;
use super::schema::{CLOCK_BOOT, CLOCK_MONOTONIC, config, stats};
use crate::base::capped::CappedSum;
use crate::base::error::Fallible;
use crate::base::limits;
use crate::base::wire::{self, fields, packed};
use crate::event::{Event, Gap, Loss, RecordedSwitches, Sleep, Span, ThreadFilter, Tid, Time};
use crate::format::reader::{Chunk, Index};

/// The boot clock must gain at least this much on the monotonic clock to count as sleep. Less can be noise, since a
/// snapshot reads the two a moment apart.
const MIN_SLEEP_NANOS: u64 = 100_000_000;

/// A chunk that the index has just added.
pub struct NewChunk {
    /// `None` for a generic kernel's events, which can be of any CPU.
    pub cpu: Option<u32>,
    pub sequence: u64,
    /// The chunk's position in the index.
    pub chunk: usize,
    pub start: Time,
    /// The kernel's ring overran before this chunk.
    pub follows_overrun: bool,
    /// The time of the last event in the CPU's previous bundle, if the recorder gives it. [`Time::MIN`] if there was
    /// no such bundle.
    pub previous_end: Option<Time>,
}

/// The state of one CPU's run of chunks.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct CpuStream {
    sequence: u64,
    latest_chunk: usize,
    /// Packets of its sequence were dropped since its latest chunk.
    follows_drop: bool,
}

/// A possible loss. It starts at the last event of `after_chunk`, whose time is looked up later, since that takes
/// decoding.
#[derive(Serialize, Deserialize)]
struct SuspectedLoss {
    cpu: Option<u32>,
    after_chunk: Option<usize>,
    until: Time,
    is_overrun: bool,
}

/// Collects the signs of missing events while the packets are indexed.
#[derive(Default, Serialize, Deserialize)]
pub struct CoverageCollector {
    /// By CPU.
    streams: BTreeMap<Option<u32>, CpuStream>,
    /// The ids of the sequences seen so far.
    sequences: FxHashSet<u64>,
    sequences_with_drops: FxHashSet<u64>,
    losses: Vec<SuspectedLoss>,
    late_starts: Vec<Gap>,
    /// The recorder gives each bundle's `previous_end`, so a wrapped buffer shows in `late_starts`.
    has_previous_ends: bool,
    /// The kernel's count of overwritten events, when tracing started and when it stopped.
    overruns: [u64; 2],
    machine_cpus: u32,
    /// The latest statistics of each of the recorder's buffers.
    buffers: Vec<BufferStats>,
    /// The index of the buffer that ftrace writes to.
    ftrace_buffer: usize,
    traced_tids: Vec<Tid>,
    cpu_mask: Option<Vec<u8>>,
    /// From each snapshot: the boot clock's time, and how many nanoseconds the machine had slept by then.
    slept: Vec<(Time, u64)>,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct BufferStats {
    /// Old data was overwritten, so the start of the recording is missing.
    has_wrapped: bool,
    /// New data was discarded, so the end of the recording is missing.
    has_filled: bool,
}

impl CoverageCollector {
    /// Takes every packet's drop flag. The flag is also set on a sequence's first packet, where it is ignored.
    pub fn packet(&mut self, sequence: u64, follows_drop: bool) {
        let is_first_packet = self.sequences.insert(sequence);
        if !is_first_packet && follows_drop {
            self.sequences_with_drops.insert(sequence);
            for stream in self.streams.values_mut().filter(|stream| stream.sequence == sequence) {
                stream.follows_drop = true;
            }
        }
    }

    pub fn new_chunk(&mut self, new_chunk: NewChunk) {
        let NewChunk { cpu, sequence, start, previous_end, .. } = new_chunk;
        let before = self
            .streams
            .insert(cpu, CpuStream { sequence, latest_chunk: new_chunk.chunk, follows_drop: false });
        let follows_drop =
            before.map_or(self.sequences_with_drops.contains(&sequence), |before| before.follows_drop);
        let after_chunk = before.map(|before| before.latest_chunk);
        let dropped_until = previous_end.unwrap_or(start).min(start);
        self.has_previous_ends |= previous_end.is_some();
        if new_chunk.follows_overrun {
            self.losses.push(SuspectedLoss { cpu, after_chunk, until: start, is_overrun: true });
        } else if follows_drop && dropped_until > Time::MIN {
            self.losses.push(SuspectedLoss { cpu, after_chunk, until: dropped_until, is_overrun: false });
        } else if before.is_none()
            && previous_end.is_some_and(|end| end > Time::MIN)
            && let Some(cpu) = cpu
        {
            // The CPU had an earlier bundle, which is not in the file.
            self.late_starts.push(Gap::late_start(cpu, dropped_until));
        }
    }

    pub fn ftrace_stats(&mut self, message: &[u8]) {
        let cpus = || fields(message).filter(|cpu| cpu.number == stats::CPU);
        let total = cpus().filter_map(|cpu| wire::number(cpu.bytes, stats::OVERRUN)).capped_sum();
        let [at_start, at_end] = &mut self.overruns;
        if wire::number(message, stats::PHASE) == Some(stats::END_OF_TRACE) {
            *at_end = total;
        } else {
            *at_start = total;
        }
        self.machine_cpus = self.machine_cpus.max(cpus().count().min(limits::CPUS) as u32);
    }

    pub fn trace_stats(&mut self, message: &[u8]) {
        let of_buffer = |buffer: &[u8]| BufferStats {
            has_wrapped: wire::number(buffer, stats::CHUNKS_OVERWRITTEN) > Some(0),
            has_filled: wire::number(buffer, stats::CHUNKS_DISCARDED) > Some(0),
        };
        self.buffers = fields(message)
            .filter(|field| field.number == stats::BUFFER)
            .map(|field| of_buffer(field.bytes))
            .collect();
    }

    pub fn config(&mut self, message: &[u8]) {
        let sources = fields(message).filter(|field| field.number == config::DATA_SOURCE);
        for source in sources.filter_map(|source| wire::find(source.bytes, config::SOURCE_CONFIG)) {
            let Some(ftrace) = wire::find(source.bytes, config::FTRACE) else { continue };
            self.ftrace_buffer = wire::number(source.bytes, config::TARGET_BUFFER).unwrap_or(0) as usize;
            self.cpu_mask = wire::find(ftrace.bytes, config::CPU_MASK).map(|mask| mask.bytes.to_vec());
            for tids in fields(ftrace.bytes).filter(|field| field.number == config::TRACED_TID) {
                // The field is either one number or a packed list.
                if tids.bytes.is_empty() {
                    self.traced_tids.push(Tid(tids.value as u32));
                } else {
                    self.traced_tids.extend(packed(tids.bytes).map(|tid| Tid(tid as u32)));
                }
            }
        }
    }

    pub fn clock_snapshot(&mut self, message: &[u8]) {
        if let (Some(boot), Some(awake)) = (ticks_of(message, CLOCK_BOOT), ticks_of(message, CLOCK_MONOTONIC))
        {
            self.slept.push((Time::from_nanos(boot), boot.saturating_sub(awake)));
        }
    }

    /// Adds the losses, gaps and clues to the index. `end_of` gives the time of a chunk's last event.
    pub fn describe(
        mut self,
        index: &mut Index,
        end_of: impl Fn(&Chunk) -> Fallible<Option<Time>>,
    ) -> Fallible<()> {
        let buffer = self.buffers.get(self.ftrace_buffer).copied().unwrap_or_default();
        for (&cpu, stream) in
            self.streams.iter().filter(|(_, stream)| stream.follows_drop || buffer.has_filled)
        {
            self.losses.push(SuspectedLoss {
                cpu,
                after_chunk: Some(stream.latest_chunk),
                until: Time::MAX,
                is_overrun: false,
            });
        }
        // Only the total of overwritten events is known, so it is shared out evenly among the overruns.
        let [overwritten_at_start, overwritten_at_end] = self.overruns;
        let total = overwritten_at_end.saturating_sub(overwritten_at_start);
        let overruns = self.losses.iter().filter(|loss| loss.is_overrun).count() as u64;
        // Adding 0, 1, 2 and so on before dividing spreads the remainder, so that the shares add up to the total.
        let mut shares = (0..overruns).map(|number| total.saturating_add(number) / overruns);
        for loss in &self.losses {
            let last = loss.after_chunk.map(|chunk| end_of(&index.chunks[chunk])).transpose()?.flatten();
            // A drop counts only if it leaves a span after the CPU's last event, since the dropped packets may have
            // held nothing of this CPU.
            if loss.is_overrun || last < Some(loss.until) {
                let count = if loss.is_overrun && total > 0 { shares.next() } else { None };
                index.notices.push(Event::Loss(Loss::between(last, loss.until, loss.cpu, count)).into());
            }
        }

        index.clues.rings_wrapped = buffer.has_wrapped && !self.has_previous_ends;
        index.clues.may_omit_cpus = Some(index.cpus);
        index.clues.sleeps = self.sleeps();
        index.coverage.gaps = self.late_starts;
        if let Some(mask) = self.cpu_mask.filter(|mask| !mask.is_empty()) {
            index.cpus = index.cpus.max(self.machine_cpus);
            let omitted = (0..index.cpus).filter(|&cpu| !is_in_mask(&mask, cpu));
            index.coverage.gaps.extend(omitted.map(Gap::omitted));
        }
        index.coverage.sort_gaps();
        if !self.traced_tids.is_empty() {
            index.coverage.filter = Some(ThreadFilter {
                recorded_switches: RecordedSwitches::Both,
                tids: self.traced_tids.into_iter().collect(),
            });
        }
        Ok(())
    }

    /// How long the machine slept between each two snapshots, where it did.
    fn sleeps(&mut self) -> Vec<Sleep> {
        self.slept.sort_unstable();
        let between = |pair: &[(Time, u64)]| {
            let (from, slept_before) = pair[0];
            let (to, slept_after) = pair[1];
            Sleep { within: Span::new(from, to), nanos: slept_after.saturating_sub(slept_before) }
        };
        self.slept.windows(2).map(between).filter(|sleep| sleep.nanos >= MIN_SLEEP_NANOS).collect()
    }
}

/// Whether a CPU mask includes `cpu`. A mask is hexadecimal, in groups of 32 bits between commas.
fn is_in_mask(mask: &[u8], cpu: u32) -> bool {
    let group = mask.trim_ascii().rsplit(|&byte| byte == b',').nth(cpu as usize / 32);
    let bits = group.and_then(|group| u32::from_str_radix(str::from_utf8(group).ok()?, 16).ok());
    bits.is_some_and(|bits| bits >> (cpu % 32) & 1 != 0)
}
