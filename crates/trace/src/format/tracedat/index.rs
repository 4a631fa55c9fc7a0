//! Opening a trace.dat: each CPU's pages are divided into chunks, and the first page of each is read.

use std::collections::BTreeSet;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::clock::Clock;
use super::metadata::{Buffer, Metadata, option};
use super::page::{Missed, PageLayout};
use super::stacks::StackEvents;
use super::{Part, TraceDat, version7};
use crate::base::bytes::{Cursor, Endian, text};
use crate::base::error::{ErrorKind, Fallible};
use crate::base::monitor::Monitor;
use crate::base::{limits, parallel};
use crate::event::{Event, Loss, ProblemKind, Problems, Time};
use crate::format::linux::{events, tracing_data};
use crate::format::reader::{Chunk, Index, Opened, Scratch};
use crate::format::saved_index::SavedIndex;
use crate::os::source::{Source, Window};
use crate::stored::block::Stored;

/// A common scheduler event with its header.
const EVENT_BYTES: u64 = 48;

pub fn read_metadata(source: &Source, for_cut: bool, problems: &mut Problems) -> Fallible<Metadata> {
    let head = source.bytes(0, 64)?;
    match tracing_data::preamble(&mut Cursor::new(&head, Endian::Little)).map(|preamble| preamble.version) {
        Some(b"6") => Metadata::read_version6(source),
        Some(b"7") => version7::read(source, for_cut, problems),
        Some(other) => Err(ErrorKind::Unreadable(format!(
            "it is a trace.dat of version {}, and runlane reads 6 and 7; run `trace-cmd convert --file-version 7` on it",
            text(other)
        ))),
        None => Err(ErrorKind::damaged("its header")),
    }
}

pub fn open(file: &Source, saved: &mut SavedIndex, monitor: &Monitor) -> Fallible<Opened> {
    let mut index = Index { stored: Stored::from_trailer(file)?, ..Index::default() };
    let source = index.stored.content(file);
    let metadata = read_metadata(&source, false, &mut index.problems)?;
    let mut trace = TraceDat {
        layout: PageLayout::new(metadata.page_description(), metadata.endian, metadata.long_size),
        clock: Clock::new(&metadata),
        tracepoints: metadata.tracepoints(),
        stack_events: StackEvents::new(&metadata),
        legend: Default::default(),
        parts: Vec::new(),
        duplicates: Vec::new(),
        source,
        metadata,
    };
    index.cpus = trace.metadata.cpus;
    index.clues.may_omit_cpus = Some(index.cpus);
    index.wall_offset = trace.clock.is_wall_clock.then_some(0);

    let mut runs = Vec::new();
    let mut stored_bytes = 0;
    let mut plain_bytes = 0;
    for (number, buffer) in trace.metadata.buffers.iter().enumerate() {
        for (cpu, bytes) in buffer.cpus.iter().filter(|(_, bytes)| !bytes.is_empty()) {
            monitor.reach(0)?;
            let held = bytes.start.min(trace.source.len())..bytes.end.min(trace.source.len());
            if held.end + 4 < bytes.end {
                index.problems.truncated(&format!("CPU {cpu}'s events"), trace.source.len());
            }
            // CPUs whose data overlap would make a small file take for ever.
            stored_bytes += held.end - held.start;
            if stored_bytes > 2 * trace.source.len() {
                return Err(ErrorKind::damaged("its table of CPUs"));
            }
            let name = format!("runs of buffer {number} in {held:?}");
            let own = saved.get_or_scan(&name, || trace.divide(buffer, held))?;
            runs.extend(own.into_iter().map(|run| (number, *cpu, run)));
            if !trace.clock.counts_nanoseconds(&buffer.clock) && !index.problems.has(ProblemKind::Clock) {
                index.problems.add(ProblemKind::Clock, 1, || {
                    format!("its clock, {}, does not count nanoseconds, so each tick is shown as one; record with `-C mono`", buffer.clock)
                });
            }
        }
    }
    runs.iter().for_each(|(.., run)| plain_bytes += run.plain_bytes);
    if plain_bytes > limits::unpacked_bytes(trace.source.len()) {
        return Err(ErrorKind::Limit(format!("it unpacks to {} MiB", plain_bytes >> 20)));
    }
    let first_pages = saved.get_or_scan("first pages", || trace.first_pages(&runs, monitor))?;
    trace.parts = parts_of(&runs, first_pages, &mut index);
    trace.note_full_rings();
    trace.duplicates = trace.find_duplicates()?;
    index.chunks = trace.parts.iter().map(|(chunk, _)| chunk.clone()).collect();
    Ok(Opened { index, reader: Box::new(trace) })
}

/// The bytes of a future chunk.
#[derive(Serialize, Deserialize)]
struct Run {
    bytes: Range<u64>,
    /// The end of its first page or compressed block.
    first_end: u64,
    plain_bytes: u64,
}

/// When a run starts, and whether with a loss. `None` if that page is damaged.
type FirstPage = Option<(Time, Missed)>;

fn parts_of(
    runs: &[(usize, u32, Run)],
    first_pages: Vec<FirstPage>,
    index: &mut Index,
) -> Vec<(Chunk, Part)> {
    let mut parts: Vec<(Chunk, Part)> = Vec::with_capacity(runs.len());
    for (detail, (&(buffer, cpu, ref run), first)) in (0..).zip(runs.iter().zip(first_pages)) {
        let mut earlier = parts.last_mut().filter(|(_, part)| (part.buffer, part.cpu) == (buffer, cpu));
        if let Some((start, missed)) = first.filter(|&(_, missed)| missed != Missed::None) {
            let count = missed.count();
            match &mut earlier {
                Some((_, part)) => part.loss_after = Some((start, count)),
                None => index.notices.push(Event::Loss(Loss::between(None, start, Some(cpu), count)).into()),
            }
        }
        // One whose time is damaged must not hold back the run before it.
        if let (Some((chunk, _)), Some((start, _))) = (&mut earlier, first) {
            chunk.start = chunk.start.min(start);
        }
        let start =
            first.map(|(start, _)| start).or(earlier.map(|(chunk, _)| chunk.start)).unwrap_or_default();
        let chunk = Chunk {
            kinds: events::all_kinds(),
            start,
            bytes: run.bytes.clone(),
            weight: (run.plain_bytes / EVENT_BYTES) as u32 + 1,
            detail,
        };
        parts.push((chunk, Part { buffer, cpu, loss_after: None }));
    }
    parts
}

impl TraceDat {
    fn divide(&self, buffer: &Buffer, bytes: Range<u64>) -> Fallible<Vec<Run>> {
        // One chunk of each CPU is held at once.
        let target = ((8 << 20) / u64::from(self.metadata.cpus.max(1))).clamp(64 << 10, 384 << 10);
        if buffer.compression.is_none() {
            let page = buffer.page_size as u64;
            let step = target.next_multiple_of(buffer.page_size as u64);
            let run = |start: u64| Run {
                bytes: start..bytes.end.min(start + step),
                first_end: bytes.end.min(start + page),
                plain_bytes: step.min(bytes.end - start),
            };
            return Ok(bytes.clone().step_by(step as usize).map(run).collect());
        }
        let mut runs: Vec<Run> = Vec::new();
        let mut offset = bytes.start + 4;
        let mut header = Vec::new();
        let mut window = Window::default();
        let mut follows_damage = false;
        while offset + 8 < bytes.end {
            let sizes = self.block_sizes(buffer, self.source.read(offset..offset + 12, &mut header)?);
            let mut end = bytes.end.min(offset + sizes.map_or(1, |(packed, _)| 8 + packed));
            // Damage becomes a run of its own, up to the next block, and the decoder reports it.
            while sizes.is_none()
                && end < bytes.end
                && self.block_sizes(buffer, window.at(&self.source, end, 12)?).is_none()
            {
                end += 1;
            }
            let plain = sizes.map_or(0, |(_, plain)| plain);
            let can_join = !std::mem::replace(&mut follows_damage, sizes.is_none()) && sizes.is_some();
            match runs
                .last_mut()
                .filter(|run| can_join && run.plain_bytes.max(end - run.bytes.start) < target)
            {
                Some(run) => {
                    run.bytes.end = end;
                    run.plain_bytes = run.plain_bytes + plain;
                }
                None => runs.push(Run { bytes: offset..end, first_end: end, plain_bytes: plain }),
            }
            offset = end;
        }
        Ok(runs)
    }

    /// The packed and plain sizes, if a compressed block of whole pages can start with these bytes.
    fn block_sizes(&self, buffer: &Buffer, bytes: &[u8]) -> Option<(u64, u64)> {
        let mut cursor = Cursor::new(bytes, self.layout.endian);
        let packed = u64::from(cursor.u32()?);
        let plain = u64::from(cursor.u32()?);
        let is_stream = matches!(cursor.rest, [0x28, 0xB5, 0x2F, 0xFD, ..] | [0x78, ..]);
        let is_pages =
            (1..=limits::RECORD_BYTES).contains(&plain) && plain.is_multiple_of(buffer.page_size as u64);
        (is_stream && is_pages && packed <= 2 * plain).then_some((packed, plain))
    }

    fn first_pages(&self, runs: &[(usize, u32, Run)], monitor: &Monitor) -> Fallible<Vec<FirstPage>> {
        let peek = |(buffer, cpu, run): &(usize, u32, Run), scratch: &mut Scratch| -> Fallible<FirstPage> {
            let chunk = Chunk {
                start: Time::MIN,
                bytes: run.bytes.start..run.first_end,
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
        let peek_all = |runs: &&[(usize, u32, Run)], scratch: &mut Scratch| {
            runs.iter().map(|run| peek(run, scratch)).collect::<Vec<_>>()
        };
        monitor.begin("indexing", runs.len() as u64);
        parallel::in_order(&runs.chunks(32).collect::<Vec<_>>(), peek_all, |results| {
            (0..).zip(results.flatten()).map(|(done, first)| monitor.reach(done).and(first)).collect()
        })
    }

    /// A ring that does not overwrite drops the newest events once it is full, and only its statistics say so.
    fn note_full_rings(&mut self) {
        if self.parts.windows(2).any(|pair| pair[0].1.buffer != pair[1].1.buffer) {
            return;
        }
        for statistics in self.metadata.option(option::CPU_STATISTICS).map(text) {
            let number = |key: &str| {
                statistics.lines().find_map(|line| line.strip_prefix(key)?.trim().parse::<u64>().ok())
            };
            let (Some(cpu), Some(dropped @ 1..)) = (number("CPU:"), number("dropped events:")) else {
                continue;
            };
            if let Some((_, last)) = self.parts.iter_mut().rfind(|(_, part)| u64::from(part.cpu) == cpu) {
                last.loss_after = Some((Time::MAX, Some(dropped)));
            }
        }
    }

    /// Several instances may record the same event. It is taken from the largest that shows it early on.
    fn find_duplicates(&self) -> Fallible<Vec<Vec<u16>>> {
        let mut duplicates = vec![Vec::new(); self.metadata.buffers.len()];
        let parts_of = |buffer: usize| self.parts.iter().filter(move |(_, part)| part.buffer == buffer);
        let mut buffers: Vec<usize> =
            (0..duplicates.len()).filter(|&buffer| parts_of(buffer).next().is_some()).collect();
        buffers.sort_by_key(|&buffer| {
            std::cmp::Reverse(parts_of(buffer).map(|(chunk, _)| u64::from(chunk.weight)).sum::<u64>())
        });
        let mut taken = BTreeSet::new();
        let mut scratch = Scratch::default();
        for &buffer in buffers.iter().filter(|_| buffers.len() > 1) {
            duplicates[buffer] = taken.iter().copied().collect();
            let mut cpus = BTreeSet::new();
            for (chunk, _) in parts_of(buffer).filter(|(_, part)| cpus.insert(part.cpu)) {
                self.for_each_page(chunk, buffer, &mut scratch, &mut Problems::default(), |page| {
                    let ids = page
                        .into_iter()
                        .flatten()
                        .filter_map(|(_, payload)| self.layout.endian.u16_at(payload, 0));
                    taken.extend(ids.filter(|&id| {
                        self.tracepoints.knows(id.into()) && !self.tracepoints.is_marker(id.into())
                    }));
                    Ok(())
                })?;
            }
        }
        Ok(duplicates)
    }
}
