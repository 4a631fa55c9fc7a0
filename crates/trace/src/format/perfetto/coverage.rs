//! What a Perfetto trace says of the events that it lacks: dropped packets, full buffers, and its own config.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use super::schema::{CLOCK_BOOT, CLOCK_MONOTONIC, config, stats};
use crate::base::capped::CappedSum;
use crate::base::error::Fallible;
use crate::base::limits;
use crate::base::wire::{self, fields, packed};
use crate::event::{Event, Gap, Loss, Sleep, Span, ThreadFilter, Tid, Time, Watch};
use crate::format::reader::{Chunk, Index};

/// The two clocks are read a moment apart, and drift no further while the machine is awake.
const SHORTEST_SLEEP_NANOS: u64 = 100_000_000;

/// The next chunk of one CPU's events, or of events that are of any CPU.
pub struct Arrival {
    pub cpu: Option<u32>,
    pub sequence: u64,
    pub chunk: usize,
    pub start: Time,
    /// The kernel's ring overran before it.
    pub follows_overrun: bool,
    /// Of the last event in the bundle that the recorder wrote before it. 0 for none.
    pub previous_end: Option<Time>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Stream {
    sequence: u64,
    latest_chunk: usize,
    follows_drop: bool,
}

/// Its start is the end of a chunk, which takes decoding to find.
#[derive(Serialize, Deserialize)]
struct Suspected {
    cpu: Option<u32>,
    after_chunk: Option<usize>,
    until: Time,
    is_overrun: bool,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Evidence {
    streams: BTreeMap<Option<u32>, Stream>,
    sequences: FxHashSet<u64>,
    sequences_with_drops: FxHashSet<u64>,
    losses: Vec<Suspected>,
    late_starts: Vec<Gap>,
    dates_its_bundles: bool,
    /// The kernel's count of overwritten events, when tracing started and when it stopped.
    overruns: [u64; 2],
    machine_cpus: u32,
    /// The latest statistics of each of the recorder's buffers, and the one that ftrace writes to.
    buffers: Vec<BufferStats>,
    ftrace_buffer: usize,
    traced_tids: Vec<Tid>,
    cpu_mask: Option<Vec<u8>>,
    /// From each snapshot: the boot clock, and how long the machine had slept by then.
    slept: Vec<(Time, u64)>,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct BufferStats {
    has_wrapped: bool,
    has_filled: bool,
}

impl Evidence {
    /// The flag is also set on the first packet of every sequence.
    pub fn packet(&mut self, sequence: u64, follows_drop: bool) {
        if !self.sequences.insert(sequence) && follows_drop {
            self.sequences_with_drops.insert(sequence);
            for stream in self.streams.values_mut().filter(|stream| stream.sequence == sequence) {
                stream.follows_drop = true;
            }
        }
    }

    pub fn arrival(&mut self, arrival: Arrival) {
        let Arrival { cpu, sequence, start, previous_end, .. } = arrival;
        let before =
            self.streams.insert(cpu, Stream { sequence, latest_chunk: arrival.chunk, follows_drop: false });
        let follows_drop =
            before.map_or(self.sequences_with_drops.contains(&sequence), |before| before.follows_drop);
        let after_chunk = before.map(|before| before.latest_chunk);
        let dropped_until = previous_end.unwrap_or(start).min(start);
        self.dates_its_bundles |= previous_end.is_some();
        if arrival.follows_overrun {
            self.losses.push(Suspected { cpu, after_chunk, until: start, is_overrun: true });
        } else if follows_drop && dropped_until > Time::MIN {
            self.losses.push(Suspected { cpu, after_chunk, until: dropped_until, is_overrun: false });
        } else if let (None, Some(cpu), Some(_)) = (before, cpu, previous_end.filter(|&end| end > Time::MIN))
        {
            self.late_starts.push(Gap::late_start(cpu, dropped_until));
        }
    }

    pub fn ftrace_stats(&mut self, message: &[u8]) {
        let cpus = || fields(message).filter(|cpu| cpu.number == stats::CPU);
        let total = cpus().filter_map(|cpu| wire::number(cpu.bytes, stats::OVERRUN)).capped_sum();
        self.overruns[usize::from(wire::number(message, stats::PHASE) == Some(stats::END_OF_TRACE))] = total;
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
        for source in sources.filter_map(|source| wire::find(source.bytes, config::OF_SOURCE)) {
            let Some(ftrace) = wire::find(source.bytes, config::FTRACE) else { continue };
            self.ftrace_buffer = wire::number(source.bytes, config::TARGET_BUFFER).unwrap_or(0) as usize;
            self.cpu_mask = wire::find(ftrace.bytes, config::CPU_MASK).map(|mask| mask.bytes.to_vec());
            for tids in fields(ftrace.bytes).filter(|field| field.number == config::TRACED_TID) {
                let one = Some(tids.value).filter(|_| tids.bytes.is_empty());
                self.traced_tids.extend(one.into_iter().chain(packed(tids.bytes)).map(|tid| Tid(tid as u32)));
            }
        }
    }

    pub fn clock_snapshot(&mut self, message: &[u8]) {
        if let (Some(boot), Some(awake)) = (clock(message, CLOCK_BOOT), clock(message, CLOCK_MONOTONIC)) {
            self.slept.push((Time::from_nanos(boot), boot.saturating_sub(awake)));
        }
    }

    /// `end_of` gives the time of a chunk's last event.
    pub fn describe(
        mut self,
        index: &mut Index,
        end_of: impl Fn(&Chunk) -> Fallible<Option<Time>>,
    ) -> Fallible<()> {
        let buffer = self.buffers.get(self.ftrace_buffer).copied().unwrap_or_default();
        for (&cpu, stream) in
            self.streams.iter().filter(|(_, stream)| stream.follows_drop || buffer.has_filled)
        {
            self.losses.push(Suspected {
                cpu,
                after_chunk: Some(stream.latest_chunk),
                until: Time::MAX,
                is_overrun: false,
            });
        }
        // Only the total is known, so it is shared out.
        let total = self.overruns[1].saturating_sub(self.overruns[0]);
        let overruns = self.losses.iter().filter(|loss| loss.is_overrun).count() as u64;
        let mut shares =
            (0..overruns).map(|number| total.saturating_add(number) / overruns).filter(|_| total > 0);
        for loss in &self.losses {
            let last = loss.after_chunk.map(|chunk| end_of(&index.chunks[chunk])).transpose()?.flatten();
            // The dropped packets may have held nothing of this CPU.
            if loss.is_overrun || last < Some(loss.until) {
                let count = if loss.is_overrun { shares.next() } else { None };
                index.notices.push(Event::Loss(Loss::between(last, loss.until, loss.cpu, count)).into());
            }
        }

        index.clues.rings_wrapped = buffer.has_wrapped && !self.dates_its_bundles;
        index.clues.may_omit_cpus = Some(index.cpus);
        index.clues.sleeps = self.sleeps();
        index.coverage.gaps = self.late_starts;
        if let Some(mask) = self.cpu_mask.filter(|mask| !mask.is_empty()) {
            index.cpus = index.cpus.max(self.machine_cpus);
            index
                .coverage
                .gaps
                .extend((0..index.cpus).filter(|&cpu| !is_in_mask(&mask, cpu)).map(Gap::omitted));
        }
        index.coverage.sort_gaps();
        if !self.traced_tids.is_empty() {
            index.coverage.filter =
                Some(ThreadFilter { watch: Watch::Both, tids: self.traced_tids.into_iter().collect() });
        }
        Ok(())
    }

    fn sleeps(&mut self) -> Vec<Sleep> {
        self.slept.sort_unstable();
        let between = |pair: &[(Time, u64)]| Sleep {
            within: Span::new(pair[0].0, pair[1].0),
            nanos: pair[1].1.saturating_sub(pair[0].1),
        };
        self.slept.windows(2).map(between).filter(|sleep| sleep.nanos >= SHORTEST_SLEEP_NANOS).collect()
    }
}

/// A mask is hexadecimal, in groups of 32 bits between commas.
fn is_in_mask(mask: &[u8], cpu: u32) -> bool {
    let group = mask.trim_ascii().rsplit(|&byte| byte == b',').nth(cpu as usize / 32);
    let bits = group.and_then(|group| u32::from_str_radix(str::from_utf8(group).ok()?, 16).ok());
    bits.is_some_and(|bits| bits >> (cpu % 32) & 1 != 0)
}

/// One clock's reading in a snapshot.
pub fn clock(snapshot: &[u8], id: u64) -> Option<u64> {
    let clock =
        fields(snapshot).find(|clock| clock.number == 1 && wire::number(clock.bytes, 1) == Some(id))?;
    wire::number(clock.bytes, 2)
}
