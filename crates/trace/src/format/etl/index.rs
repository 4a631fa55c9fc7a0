//! Opening an ETL: every buffer is scanned once, in parallel, and the results are put together into the index.
//!
//! A *run* is a range of one buffer that holds scheduler events or image events. Each becomes a *chunk*, the index's
//! unit of decoding. A *load* is the later pass that builds the timeline. A compact *batch* is one event that packs
//! many context switches, each naming only the thread that leaves the CPU. A *cut* is a time range of a trace, exported
//! as a trace of its own. *Blocks* are runlane's own data within a trace, such as the user's marks. The
//! index's *notices* are events that are known from opening the file, and that no chunk yields. A *sighting* says only
//! that a thread existed at some time.

use std::io;

use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use super::buffer::{self, Buffer};
use super::compact;
use super::file::{Etl, EventRun};
use super::header::{BUFFER_HEADER_BYTES, LogfileHeader};
use super::scan::{self, BufferScan, ScannedRun};
use super::wait_reasons::WaitReasonVote;
use super::writers::WriterThreads;
use crate::base::error::{ErrorKind, Fallible};
use crate::base::monitor::Monitor;
use crate::base::{limits, parallel};
use crate::event::{Event, Kinds, Loss, OperatingSystem, Problems, Time};
use crate::format::reader::{Chunk, Index, Opened, Scratch};
use crate::format::saved_index::SavedIndex;
use crate::os::source::Source;
use crate::stored::block::{self, Stored};

/// Most of a usual trace is samples and stacks. Up to this many bytes of the scheduler's events are kept from the scan,
/// so that a load need not read the other events again.
const MAX_CACHED_BYTES: usize = 8 << 20;
/// A run's scheduler events are cached only if the run's range of bytes is more than this many times their size. A
/// denser run is cheap to read again.
const MIN_CACHE_GAIN: usize = 2;
/// About how much of the file one worker scans at a time.
const JOB_BYTES: usize = 512 << 10;

pub fn open(source: &Source, saved: &mut SavedIndex, monitor: &Monitor) -> Fallible<Opened> {
    let header = LogfileHeader::parse(&source.bytes(0, 1024)?)
        .filter(|header| header.buffer_size as usize > BUFFER_HEADER_BYTES);
    let header = header.ok_or_else(|| ErrorKind::damaged("the logfile header"))?;
    limits::check_record("a buffer", header.buffer_size.into())?;
    let mut index = Index {
        cpus: limits::check_cpus(header.cpus.into())?,
        os: OperatingSystem::Windows,
        zero: Some(header.clock.zero),
        wall_offset: header.wall_offset(),
        // A lost buffer held at least one event.
        unplaced_loss: u64::from(header.events_lost) + u64::from(header.buffers_lost),
        ..Index::default()
    };
    index.clues.may_omit_cpus = Some(index.cpus);
    index.clues.rings_wrapped = header.may_have_wrapped(source.len());
    let FileScan { buffers, scans, wait_reasons, writers, problems } =
        saved.get_or_scan("buffers", || FileScan::read(source, &header, monitor))?;
    index.problems = problems;
    index.last = scans.iter().map(|scan| scan.last_time).max();
    index.host = scans.iter().find_map(|scan| scan.host.clone());
    index.stored = stored_in(&scans);
    // The number of wait reasons is worked out from thread exits. A cut may hold none, so it stores the number that its
    // source had.
    let wait_reasons_of_cut = index.stored.cut.as_ref().and_then(|plan| plan.sections.compact_wait_reasons);
    index.compact_wait_reasons = wait_reasons_of_cut.or(wait_reasons);
    let mut etl = Etl {
        source: source.clone(),
        wait_reasons: index.compact_wait_reasons.unwrap_or(compact::guess_wait_reasons(header.build)),
        largest_event_bytes: scans.iter().map(|scan| scan.largest_event_bytes).max().unwrap_or(0),
        header,
        buffers,
        runs: Vec::new(),
        descriptions: Default::default(),
    };

    add_runs(&mut etl, scans, &mut index);
    // Without the kernel's events, the threads are taken from the other events that they wrote.
    let has_kernel_threads =
        index.chunks.iter().any(|chunk| chunk.kinds.intersects(Kinds::SCHEDULER | Kinds::THREAD_INFO));
    if !has_kernel_threads && index.stored.cut.is_none() {
        index.notices.extend(writers.sightings(&etl.header.clock));
    }
    Ok(Opened { index, reader: Box::new(etl) })
}

/// The result of scanning the whole file, which the saved index holds.
#[derive(Serialize, Deserialize)]
struct FileScan {
    buffers: Vec<Buffer>,
    /// One scan for each buffer.
    scans: Vec<BufferScan>,
    /// How many wait reasons the kernel has, if the trace shows that.
    wait_reasons: Option<u8>,
    writers: WriterThreads,
    problems: Problems,
}

impl FileScan {
    fn read(source: &Source, header: &LogfileHeader, monitor: &Monitor) -> Fallible<FileScan> {
        let mut problems = Problems::default();
        let mut buffers = buffer::find_all(source, header, monitor, &mut problems)?;
        let jobs: Vec<&[Buffer]> = buffers.chunks((JOB_BYTES / header.buffer_size as usize).max(1)).collect();
        let scan_all = |buffers: &&[Buffer], scratch: &mut Scratch| -> io::Result<Vec<BufferScan>> {
            let scan_one = |buffer: &Buffer| {
                let (data, is_whole) = buffer.events(source, scratch)?;
                Ok(scan::scan(buffer, data, is_whole, &header.clock))
            };
            buffers.iter().map(scan_one).collect()
        };
        let mut scans = Vec::new();
        let mut vote = WaitReasonVote::default();
        let mut cached_bytes = 0;
        let mut writers = WriterThreads::default();
        parallel::in_order(&jobs, scan_all, |results| -> Fallible<()> {
            for job_scans in results {
                for mut scan in job_scans? {
                    let buffer = &buffers[scans.len()];
                    monitor.advance_to(buffer.bytes.end)?;
                    if !scan.contents.is_intact && buffer.bytes.end <= source.len() {
                        problems.damaged("part of the buffer", buffer.bytes.start);
                    }
                    problems.merge(&std::mem::take(&mut scan.problems));
                    vote.add(std::mem::take(&mut scan.exit_evidence));
                    writers.merge(std::mem::take(&mut scan.writers));
                    for run in &mut scan.runs {
                        keep_or_drop_cache(run, &mut cached_bytes);
                    }
                    scans.push(scan);
                }
            }
            Ok(())
        })?;
        for (buffer, scan) in buffers.iter_mut().zip(&scans) {
            buffer.contents = scan.contents;
        }
        let wait_reasons = vote.wait_reasons(source, &buffers, monitor)?;
        Ok(FileScan { buffers, scans, wait_reasons, writers, problems })
    }
}

/// Frees the run's copy of its events, unless the copy saves enough reading and fits the budget.
fn keep_or_drop_cache(run: &mut ScannedRun, cached_bytes: &mut usize) {
    let bytes = run.cached_events.capacity();
    if run.cached_events.len() * MIN_CACHE_GAIN < run.events.len()
        && *cached_bytes + bytes <= MAX_CACHED_BYTES
    {
        *cached_bytes += bytes;
    } else {
        run.cached_events = Vec::new();
    }
}

/// Collects runlane's marks and blocks from all buffers.
fn stored_in(scans: &[BufferScan]) -> Stored {
    let mut stored = Stored::default();
    let mut cut_block = Vec::new();
    for scan in scans {
        stored.identity = stored.identity.wrapping_add(scan.identity);
        stored.marks.extend(scan.marks.iter().cloned());
        if scan.has_newer_marks {
            stored.unreadable_marks = Some(block::newer_version("marks"));
        }
        cut_block.extend(&scan.cut_block);
    }
    stored.read_blocks(&cut_block);
    stored
}

/// Adds every scanned run to `etl` and a chunk for it to `index`, with a loss wherever a CPU's buffer was damaged. Also
/// tells each run of compact switches which thread leaves its CPU next.
fn add_runs(etl: &mut Etl, mut scans: Vec<BufferScan>, index: &mut Index) {
    // By CPU: the time of its latest scheduler event so far.
    let mut last_time: FxHashMap<u32, Time> = FxHashMap::default();
    // By CPU: its latest run with compact switches, whose last switch has no incoming thread yet.
    let mut unpaired_runs: FxHashMap<u32, usize> = FxHashMap::default();
    // The CPUs that have had a damaged buffer since their latest run.
    let mut damaged_cpus = FxHashSet::default();
    for buffer_index in etl.time_order() {
        let buffer = &etl.buffers[buffer_index];
        let scan = &mut scans[buffer_index];
        let cpu = buffer.cpu();
        for run in std::mem::take(&mut scan.runs) {
            let follows_damage = damaged_cpus.remove(&cpu);
            if follows_damage {
                let lost_count = None;
                let loss = Loss::between(last_time.get(&cpu).copied(), run.start, Some(cpu), lost_count);
                index.notices.push(Event::Loss(loss).into());
                unpaired_runs.remove(&cpu);
            }
            // Only a run with compact switches has a `first_outgoing`.
            if let Some(outgoing) = run.first_outgoing {
                let earlier_run = unpaired_runs.insert(cpu, etl.runs.len());
                if let Some(earlier_run) = earlier_run {
                    etl.runs[earlier_run].next_outgoing = outgoing;
                }
            }
            add_run(&mut etl.runs, index, buffer_index, buffer, run);
            last_time.insert(cpu, scan.last_time);
        }
        if let Some(run) = scan.image_run.take() {
            add_run(&mut etl.runs, index, buffer_index, buffer, run);
        }
        if !buffer.contents.is_intact {
            damaged_cpus.insert(cpu);
        }
        // Unreadable bytes between two buffers could have held any CPU's next batch.
        if etl.buffers.get(buffer_index + 1).is_some_and(|next| next.bytes.start > buffer.bytes.end) {
            unpaired_runs.clear();
        }
    }
    // This makes ties in time go by CPU, and not by where buffers happen to lie, which differs in a cut.
    index.chunks.sort_by_key(|chunk| etl.buffers[etl.runs[chunk.detail as usize].buffer].cpu());
}

fn add_run(
    runs: &mut Vec<EventRun>,
    index: &mut Index,
    buffer_index: usize,
    buffer: &Buffer,
    run: ScannedRun,
) {
    index.chunks.push(Chunk {
        start: run.start,
        bytes: buffer.events_offset() + run.events.start as u64
            ..buffer.events_offset() + run.events.end as u64,
        weight: run.weight,
        kinds: run.kinds,
        detail: runs.len() as u32,
    });
    runs.push(EventRun {
        buffer: buffer_index,
        events: run.events,
        cached_events: run.cached_events,
        next_outgoing: None,
    });
}
