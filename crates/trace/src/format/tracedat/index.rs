//! Opening a trace.dat: each CPU's pages are divided into *runs*, which become chunks. Only the first page of each run
//! is read, for its time.
//!
//! A *chunk* is the index's unit of decoding. The *merge* later puts all chunks' records in time order. A *loss* is a
//! span in which a CPU's events are missing, and a *notice* is a record that belongs to no chunk. An ftrace *instance*
//! is a further ring buffer beside the main one.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::clock::TraceClock;
use super::file::{PageRun, TraceDat};
use super::metadata::{RingBuffer, option};
use super::page::{Missed, PageLayout};
use super::stack_layouts::StackEventLayouts;
use super::versions::read_metadata;
use crate::base::bytes::{Cursor, text};
use crate::base::error::{ErrorKind, Fallible};
use crate::base::monitor::Monitor;
use crate::base::{limits, parallel};
use crate::event::{Event, Loss, ProblemKind, Problems, Time};
use crate::format::linux::events;
use crate::format::reader::{Chunk, Index, Opened, Scratch};
use crate::format::saved_index::SavedIndex;
use crate::os::source::{Source, Window};
use crate::stored::block::Stored;

/// The size of a common scheduler event with its header, for estimating how many events a run has.
const TYPICAL_EVENT_BYTES: u64 = 48;
/// The merge holds one run of each CPU at once. Runs are sized to total this much, within the two bounds below.
const ALL_CPUS_RUN_BYTES: u64 = 8 << 20;
const MIN_RUN_BYTES: u64 = 64 << 10;
const MAX_RUN_BYTES: u64 = 384 << 10;
/// How many runs' first pages one worker reads at a time.
const RUNS_PER_JOB: usize = 32;

/// A CPU's compressed data starts with a 32-bit count of blocks.
const BLOCK_COUNT_BYTES: u64 = 4;
/// A compressed block starts with two 32-bit sizes.
const BLOCK_HEADER_BYTES: u64 = 8;
/// A block is recognised by its header and the signature of its compressed stream.
const BLOCK_PROBE_BYTES: u64 = BLOCK_HEADER_BYTES + 4;

pub fn open(file: &Source, saved: &mut SavedIndex, monitor: &Monitor) -> Fallible<Opened> {
    let mut index = Index { stored: Stored::from_trailer(file)?, ..Index::default() };
    let source = index.stored.content(file);
    let with_symbols = false;
    let metadata = read_metadata(&source, with_symbols, &mut index.problems)?;
    let mut trace = TraceDat {
        layout: PageLayout::new(metadata.page_description(), metadata.endian, metadata.long_size),
        clock: TraceClock::new(&metadata),
        tracepoints: metadata.tracepoints(),
        stack_events: StackEventLayouts::new(&metadata),
        has_stacks: Default::default(),
        legend: Default::default(),
        runs: Vec::new(),
        duplicate_ids: Vec::new(),
        source,
        metadata,
    };
    index.cpus = trace.metadata.cpus;
    index.clues.may_omit_cpus = Some(index.cpus);
    index.wall_offset = if trace.clock.is_wall_clock { Some(0) } else { None };
    // The option has the system, the host, the release and the architecture.
    index.host = trace.metadata.uname().split_whitespace().nth(1).map(str::to_owned);

    let extents = trace.divide_all_cpus(saved, monitor, &mut index.problems)?;
    let plain_bytes: u64 = extents.iter().map(|(.., extent)| extent.plain_bytes).sum();
    if plain_bytes > limits::unpacked_bytes(trace.source.len()) {
        return Err(ErrorKind::Limit(format!("it unpacks to {} MiB", plain_bytes >> 20)));
    }
    let first_pages = saved.get_or_scan("first pages", || trace.first_pages(&extents, monitor))?;
    trace.runs = make_runs(&extents, first_pages, &mut index);
    trace.note_full_rings();
    trace.duplicate_ids = trace.find_duplicates()?;
    index.chunks = trace.runs.iter().map(|(chunk, _)| chunk.clone()).collect();
    Ok(Opened { index, reader: Box::new(trace) })
}

/// Where a run lies in the file.
#[derive(Serialize, Deserialize)]
struct RunExtent {
    bytes: Range<u64>,
    /// The offset at which the run's first page or first compressed block ends.
    first_end: u64,
    /// The run's size once it is decompressed.
    plain_bytes: u64,
}

/// The index of a run's ring buffer, its CPU, and its extent.
type CpuExtent = (usize, u32, RunExtent);

/// The time of a run's first page, and the events lost before that page. `None` if the page is damaged.
type FirstPage = Option<(Time, Missed)>;

/// Makes a chunk and a run of each extent. A loss before a CPU's first run goes into `index` as a notice. Any later
/// loss between two runs goes to the earlier run, whose decoder knows the last event before the loss.
fn make_runs(extents: &[CpuExtent], first_pages: Vec<FirstPage>, index: &mut Index) -> Vec<(Chunk, PageRun)> {
    let mut runs: Vec<(Chunk, PageRun)> = Vec::with_capacity(extents.len());
    for (run_index, (&(buffer, cpu, ref extent), first_page)) in (0..).zip(extents.iter().zip(first_pages)) {
        let previous = runs.last_mut().filter(|(_, run)| (run.buffer, run.cpu) == (buffer, cpu));
        let start = match (first_page, previous) {
            (Some((start, missed)), Some((previous_chunk, previous_run))) => {
                if missed != Missed::None {
                    previous_run.loss_after = Some((start, missed.count()));
                }
                // If the previous run's time is damaged and far too late, that run must not be held back past this one.
                previous_chunk.start = previous_chunk.start.min(start);
                start
            }
            (Some((start, missed)), None) => {
                if missed != Missed::None {
                    let last_event = None;
                    let loss = Loss::between(last_event, start, Some(cpu), missed.count());
                    index.notices.push(Event::Loss(loss).into());
                }
                start
            }
            (None, Some((previous_chunk, _))) => previous_chunk.start,
            (None, None) => Time::default(),
        };
        let chunk = Chunk {
            kinds: events::all_kinds(),
            start,
            bytes: extent.bytes.clone(),
            weight: (extent.plain_bytes / TYPICAL_EVENT_BYTES) as u32 + 1,
            detail: run_index,
        };
        runs.push((chunk, PageRun { buffer, cpu, loss_after: None }));
    }
    runs
}

impl TraceDat {
    /// Divides the data of every CPU of every ring buffer into runs.
    fn divide_all_cpus(
        &self,
        saved: &mut SavedIndex,
        monitor: &Monitor,
        problems: &mut Problems,
    ) -> Fallible<Vec<CpuExtent>> {
        let file_bytes = self.source.len();
        let mut extents = Vec::new();
        let mut stored_bytes = 0;
        for (buffer_index, buffer) in self.metadata.buffers.iter().enumerate() {
            for (cpu, bytes) in buffer.cpus.iter().filter(|(_, bytes)| !bytes.is_empty()) {
                // This only checks for cancellation.
                monitor.advance_to(0)?;
                let present = bytes.start.min(file_bytes)..bytes.end.min(file_bytes);
                // Up to `BLOCK_COUNT_BYTES` may be missing, as version 7's reader adds that many to a compressed size.
                if present.end + BLOCK_COUNT_BYTES < bytes.end {
                    problems.truncated(&format!("CPU {cpu}'s events"), file_bytes);
                }
                // All CPUs' data may total at most twice the file's size. If it could overlap without limit, a small
                // file could take for ever to read.
                stored_bytes += present.end - present.start;
                if stored_bytes > 2 * file_bytes {
                    return Err(ErrorKind::damaged("its table of CPUs"));
                }
                let name = format!("runs of buffer {buffer_index} in {present:?}");
                let cpu_extents = saved.get_or_scan(&name, || self.divide_cpu(buffer, present))?;
                extents.extend(cpu_extents.into_iter().map(|extent| (buffer_index, *cpu, extent)));
                if !self.clock.counts_nanoseconds(&buffer.clock) && !problems.has(ProblemKind::Clock) {
                    problems.add(ProblemKind::Clock, 1, || {
                        format!("its clock, {}, does not count nanoseconds, so each tick is shown as one; record with `-C mono`", buffer.clock)
                    });
                }
            }
        }
        Ok(extents)
    }

    /// Divides one CPU's data, which lies in `bytes`, into runs of whole pages or whole compressed blocks.
    fn divide_cpu(&self, buffer: &RingBuffer, bytes: Range<u64>) -> Fallible<Vec<RunExtent>> {
        let target_bytes =
            (ALL_CPUS_RUN_BYTES / u64::from(self.metadata.cpus.max(1))).clamp(MIN_RUN_BYTES, MAX_RUN_BYTES);
        if buffer.compression.is_some() {
            return self.divide_blocks(buffer, bytes, target_bytes);
        }
        let page_bytes = buffer.page_size as u64;
        let run_bytes = target_bytes.next_multiple_of(page_bytes);
        let extent = |start: u64| RunExtent {
            bytes: start..bytes.end.min(start + run_bytes),
            first_end: bytes.end.min(start + page_bytes),
            plain_bytes: run_bytes.min(bytes.end - start),
        };
        Ok(bytes.clone().step_by(run_bytes as usize).map(extent).collect())
    }

    /// Groups the compressed blocks in `bytes` into runs that decompress to about `target_bytes`.
    fn divide_blocks(
        &self,
        buffer: &RingBuffer,
        bytes: Range<u64>,
        target_bytes: u64,
    ) -> Fallible<Vec<RunExtent>> {
        let mut extents: Vec<RunExtent> = Vec::new();
        let mut offset = bytes.start + BLOCK_COUNT_BYTES;
        let mut probe = Vec::new();
        let mut window = Window::default();
        let mut follows_damage = false;
        while offset + BLOCK_HEADER_BYTES < bytes.end {
            let sizes =
                self.block_sizes(buffer, self.source.read(offset..offset + BLOCK_PROBE_BYTES, &mut probe)?);
            let Some((packed, plain)) = sizes else {
                // Damage becomes a run of its own, up to the next block, and the decoder reports it.
                let mut end = offset + 1;
                while end < bytes.end
                    && self
                        .block_sizes(buffer, window.at(&self.source, end, BLOCK_PROBE_BYTES as usize)?)
                        .is_none()
                {
                    end += 1;
                }
                extents.push(RunExtent { bytes: offset..end, first_end: end, plain_bytes: 0 });
                follows_damage = true;
                offset = end;
                continue;
            };
            let end = bytes.end.min(offset + BLOCK_HEADER_BYTES + packed);
            match extents.last_mut() {
                Some(last)
                    if !follows_damage && last.plain_bytes.max(end - last.bytes.start) < target_bytes =>
                {
                    last.bytes.end = end;
                    last.plain_bytes += plain;
                }
                _ => extents.push(RunExtent { bytes: offset..end, first_end: end, plain_bytes: plain }),
            }
            follows_damage = false;
            offset = end;
        }
        Ok(extents)
    }

    /// The compressed and the plain size, if a compressed block of whole pages can start with `bytes`.
    fn block_sizes(&self, buffer: &RingBuffer, bytes: &[u8]) -> Option<(u64, u64)> {
        let mut cursor = Cursor::new(bytes, self.layout.endian);
        let packed = u64::from(cursor.u32()?);
        let plain = u64::from(cursor.u32()?);
        let is_zstd_or_zlib = matches!(cursor.rest, [0x28, 0xB5, 0x2F, 0xFD, ..] | [0x78, ..]);
        let is_whole_pages =
            (1..=limits::RECORD_BYTES).contains(&plain) && plain.is_multiple_of(buffer.page_size as u64);
        (is_zstd_or_zlib && is_whole_pages && packed <= 2 * plain).then_some((packed, plain))
    }

    /// Reads the first page of every run, in parallel.
    fn first_pages(&self, extents: &[CpuExtent], monitor: &Monitor) -> Fallible<Vec<FirstPage>> {
        let read_first = |(buffer, cpu, extent): &CpuExtent, scratch: &mut Scratch| -> Fallible<FirstPage> {
            let chunk = Chunk {
                start: Time::MIN,
                bytes: extent.bytes.start..extent.first_end,
                weight: 0,
                kinds: events::all_kinds(),
                detail: 0,
            };
            let mut first = None;
            self.for_each_page(&chunk, *buffer, scratch, &mut Problems::default(), |page| {
                first.get_or_insert(page.map(|page| (self.clock.time(page.ticks, *cpu), page.missed)));
                Ok(())
            })?;
            Ok(first.flatten())
        };
        let read_job = |job: &&[CpuExtent], scratch: &mut Scratch| {
            job.iter().map(|extent| read_first(extent, scratch)).collect::<Vec<_>>()
        };
        let jobs: Vec<&[CpuExtent]> = extents.chunks(RUNS_PER_JOB).collect();
        monitor.begin("indexing", extents.len() as u64);
        parallel::in_order(&jobs, read_job, |results| {
            let mut first_pages = Vec::new();
            for first_page in results.flatten() {
                monitor.advance_to(first_pages.len() as u64)?;
                first_pages.push(first_page?);
            }
            Ok(first_pages)
        })
    }

    /// Adds a loss after the last run of each CPU whose ring filled up. A ring that does not overwrite drops the newest
    /// events once it is full, and only its statistics say so. This is done only if one buffer has all the events.
    fn note_full_rings(&mut self) {
        let first_buffer = self.runs.first().map(|(_, run)| run.buffer);
        if self.runs.iter().any(|(_, run)| Some(run.buffer) != first_buffer) {
            return;
        }
        for statistics in self.metadata.option(option::CPU_STATISTICS).map(text) {
            let number = |key: &str| {
                statistics.lines().find_map(|line| line.strip_prefix(key)?.trim().parse::<u64>().ok())
            };
            let (Some(cpu), Some(dropped @ 1..)) = (number("CPU:"), number("dropped events:")) else {
                continue;
            };
            if let Some((_, last)) = self.runs.iter_mut().rfind(|(_, run)| u64::from(run.cpu) == cpu) {
                last.loss_after = Some((Time::MAX, Some(dropped)));
            }
        }
    }

    /// For each ring buffer, the ids of the events to ignore in it. Several instances may record the same kind of
    /// event, which is then taken from the largest buffer that has it in some CPU's first run. Markers, the texts that
    /// programs write into a trace, are taken from all buffers.
    fn find_duplicates(&self) -> Fallible<Vec<Vec<u16>>> {
        let mut duplicate_ids = vec![Vec::new(); self.metadata.buffers.len()];
        let runs_of = |buffer: usize| self.runs.iter().filter(move |(_, run)| run.buffer == buffer);
        let mut buffers: Vec<usize> =
            (0..duplicate_ids.len()).filter(|&buffer| runs_of(buffer).next().is_some()).collect();
        if buffers.len() <= 1 {
            return Ok(duplicate_ids);
        }
        buffers.sort_by_key(|&buffer| {
            Reverse(runs_of(buffer).map(|(chunk, _)| u64::from(chunk.weight)).sum::<u64>())
        });
        let mut taken_ids = BTreeSet::new();
        let mut scratch = Scratch::default();
        for buffer in buffers {
            duplicate_ids[buffer] = taken_ids.iter().copied().collect();
            let mut seen_cpus = BTreeSet::new();
            for (chunk, run) in runs_of(buffer) {
                let is_first_run_of_cpu = seen_cpus.insert(run.cpu);
                if !is_first_run_of_cpu {
                    continue;
                }
                self.for_each_page(chunk, buffer, &mut scratch, &mut Problems::default(), |page| {
                    for (_, payload) in page.into_iter().flatten() {
                        if let Some(id) = self.layout.endian.u16_at(payload, 0)
                            && self.tracepoints.knows(id.into())
                            && !self.tracepoints.is_marker(id.into())
                        {
                            taken_ids.insert(id);
                        }
                    }
                    Ok(())
                })?;
            }
        }
        Ok(duplicate_ids)
    }
}
