//! Opening an ETL: every buffer is scanned once, in parallel, and the findings are put together.

use std::io;

use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use super::buffer::{self, Buffer};
use super::header::{BUFFER_HEADER_BYTES, Logfile};
use super::scan::{self, Scan, ScannedPart};
use super::wait_reasons::Exits;
use super::writers::Writers;
use super::{Etl, Part, compact};
use crate::base::error::{ErrorKind, Fallible};
use crate::base::monitor::Monitor;
use crate::base::{limits, parallel};
use crate::event::{Event, Kinds, Loss, OperatingSystem, Problems, Time};
use crate::format::reader::{Chunk, Index, Opened, Scratch};
use crate::format::saved_index::SavedIndex;
use crate::os::source::Source;
use crate::stored::block::{self, Stored};

/// Most of a usual trace is samples and stacks. So much of the scheduler's events is kept from the scan, which spares
/// a load reading all that again.
const MAX_SIFTED_BYTES: usize = 8 << 20;
/// A part that has no more than this many times its own events is read again at little cost.
const MIN_THINNING: usize = 2;

pub fn open(source: &Source, saved: &mut SavedIndex, monitor: &Monitor) -> Fallible<Opened> {
    let header = Logfile::parse(&source.bytes(0, 1024)?)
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
    let Findings { buffers, scans, wait_reasons, writers, problems } =
        saved.get_or_scan("buffers", || Findings::read(source, &header, monitor))?;
    index.problems = problems;
    index.last = scans.iter().map(|scan| scan.last).max();
    index.stored = stored_in(&scans);
    let planned = index.stored.cut.as_ref().and_then(|plan| plan.sections.compact_wait_reasons);
    index.compact_wait_reasons = planned.or(wait_reasons);
    let mut etl = Etl {
        source: source.clone(),
        wait_reasons: index.compact_wait_reasons.unwrap_or(compact::guess_wait_reasons(header.build)),
        largest_event: scans.iter().map(|scan| scan.largest_event).max().unwrap_or(0),
        header,
        buffers,
        parts: Vec::new(),
        descriptions: Default::default(),
    };
    describe_buffers(&mut etl.buffers, &scans);
    add_parts(&mut etl, scans, &mut index);
    let has_kernel_threads =
        index.chunks.iter().any(|chunk| chunk.kinds.any_of(Kinds::SCHEDULER | Kinds::THREAD_INFO));
    if !has_kernel_threads && index.stored.cut.is_none() {
        index.notices.extend(writers.sightings(&etl.header.clock));
    }
    Ok(Opened { index, reader: Box::new(etl) })
}

#[derive(Serialize, Deserialize)]
struct Findings {
    buffers: Vec<Buffer>,
    /// One for each buffer, less what has gone into the fields below.
    scans: Vec<Scan>,
    wait_reasons: Option<u8>,
    writers: Writers,
    problems: Problems,
}

impl Findings {
    fn read(source: &Source, header: &Logfile, monitor: &Monitor) -> Fallible<Findings> {
        let mut problems = Problems::default();
        let buffers = buffer::find_all(source, header, monitor, &mut problems)?;
        let jobs: Vec<&[Buffer]> =
            buffers.chunks(((512 << 10) / header.buffer_size as usize).max(1)).collect();
        let scan_all = |buffers: &&[Buffer], scratch: &mut Scratch| -> io::Result<Vec<Scan>> {
            let scan_one = |buffer: &Buffer| {
                let (data, is_whole) = buffer.events(source, scratch)?;
                Ok(scan::scan(buffer, data, is_whole, &header.clock))
            };
            buffers.iter().map(scan_one).collect()
        };
        let mut scans = Vec::new();
        let mut exits = Exits::default();
        let mut sifted_bytes = 0;
        let mut writers = Writers::default();
        parallel::in_order(&jobs, scan_all, |results| -> Fallible<()> {
            for found in results {
                for mut scan in found? {
                    let buffer = &buffers[scans.len()];
                    monitor.reach(buffer.bytes.end)?;
                    if !scan.is_sound && buffer.bytes.end <= source.len() {
                        problems.damaged("part of the buffer", buffer.bytes.start);
                    }
                    problems.merge(&std::mem::take(&mut scan.problems));
                    exits.add(&mut scan);
                    writers.merge(std::mem::take(&mut scan.writers));
                    scan.parts.iter_mut().for_each(|part| keep_or_drop_sifted(part, &mut sifted_bytes));
                    scans.push(scan);
                }
            }
            Ok(())
        })?;
        let wait_reasons = exits.wait_reasons(source, &buffers, monitor)?;
        Ok(Findings { buffers, scans, wait_reasons, writers, problems })
    }
}

fn keep_or_drop_sifted(part: &mut ScannedPart, kept_bytes: &mut usize) {
    let bytes = part.sifted.capacity();
    if part.sifted.len() * MIN_THINNING < part.events.len() && *kept_bytes + bytes <= MAX_SIFTED_BYTES {
        *kept_bytes += bytes;
    } else {
        part.sifted = Vec::new();
    }
}

fn stored_in(scans: &[Scan]) -> Stored {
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

fn describe_buffers(buffers: &mut [Buffer], scans: &[Scan]) {
    for (buffer, scan) in buffers.iter_mut().zip(scans) {
        buffer.first_ticks = scan.first_ticks;
        buffer.is_sound = scan.is_sound;
        buffer.code = scan.code;
        buffer.holds = scan.holds;
        buffer.times = scan.times;
        buffer.has_own_marks = !scan.marks.is_empty();
        buffer.has_undo_block = scan.has_undo_block;
    }
}

/// With their chunks, and a loss wherever a CPU's buffer was damaged.
fn add_parts(etl: &mut Etl, mut scans: Vec<Scan>, index: &mut Index) {
    let order = etl.time_order();
    let mut first_outgoing = Vec::new();
    let mut last_time: FxHashMap<u32, Time> = FxHashMap::default();
    let mut awaiting_next: FxHashMap<u32, usize> = FxHashMap::default();
    let mut damaged_cpus = FxHashSet::default();
    for number in order {
        let buffer = &etl.buffers[number];
        let scan = &mut scans[number];
        let cpu = buffer.cpu();
        for part in std::mem::take(&mut scan.parts) {
            if damaged_cpus.remove(&cpu) {
                let loss = Loss::between(last_time.get(&cpu).copied(), part.start, Some(cpu), None);
                index.notices.push(Event::Loss(loss).into());
                awaiting_next.remove(&cpu);
            }
            if let Some(outgoing) = part.first_outgoing {
                first_outgoing
                    .extend(awaiting_next.insert(cpu, etl.parts.len()).map(|earlier| (earlier, outgoing)));
            }
            add_part(&mut etl.parts, index, number, buffer, part);
            last_time.insert(cpu, scan.last);
        }
        if let Some(part) = scan.modules.take() {
            add_part(&mut etl.parts, index, number, buffer, part);
        }
        if !scan.is_sound {
            damaged_cpus.insert(cpu);
        }
        // What lay in an interval that is no buffer at all could be any CPU's next batch.
        if etl.buffers.get(number + 1).is_some_and(|next| next.bytes.start > buffer.bytes.end) {
            awaiting_next.clear();
        }
    }
    for (part, outgoing) in first_outgoing {
        etl.parts[part].next_outgoing = outgoing;
    }
    // Ties then go by CPU, and not by where buffers happen to lie, which differs in a cut.
    index.chunks.sort_by_key(|chunk| etl.buffers[etl.parts[chunk.detail as usize].buffer].cpu());
}

/// `number` is the buffer's.
fn add_part(parts: &mut Vec<Part>, index: &mut Index, number: usize, buffer: &Buffer, part: ScannedPart) {
    index.chunks.push(Chunk {
        start: part.start,
        bytes: buffer.events_at() + part.events.start as u64..buffer.events_at() + part.events.end as u64,
        weight: part.weight,
        kinds: part.kinds,
        detail: parts.len() as u32,
    });
    parts.push(Part { buffer: number, events: part.events, sifted: part.sifted, next_outgoing: None });
}

impl Etl {
    /// Buffer numbers, such that each CPU's come in time order. A circular file starts over part-way.
    pub fn time_order(&self) -> Vec<usize> {
        let mut order: Vec<usize> = (0..self.buffers.len()).collect();
        if self.header.is_circular() {
            order[1..].sort_by_key(|&number| self.buffers[number].first_ticks);
        }
        order
    }
}
