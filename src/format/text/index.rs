//! Opening a text trace: it is divided at line ends, and searched for notices of loss.

use std::io;
use std::ops::Range;

use memchr::memmem;

use super::Text;
use super::line::{self, Line, lines};
use super::scanner::Scanner;
use crate::error::{ErrorKind, Fallible};
use crate::event::{Event, Loss, ProblemKind, Time};
use crate::format::block::{self, Stored};
use crate::format::linux::NO_CPU;
use crate::format::linux::state::StateTable;
use crate::format::reader::{Chunk, Index, Opened, OwnRecords};
use crate::format::source::Source;
use crate::monitor::Monitor;
use crate::{limits, parallel};

const PIECE_BYTES: u64 = 256 << 10;
const TYPICAL_LINE_BYTES: u64 = 100;
/// How many pieces are searched for a CPU's events around a loss. Beyond, the loss is taken to reach that far.
const PIECES_SEARCHED: usize = 8;

pub enum Notice {
    /// On a CPU, just before its next event.
    Lost { cpu: u32, count: Option<u64> },
    /// From a header: events that the ring overwrote.
    Overwritten(u64),
}

pub fn parse_notice(line: &[u8]) -> Option<Notice> {
    let after = |key: &[u8]| memmem::find(line, key).map(|at| Scanner(&line[at + key.len()..]));
    if let Some(event) = Line::parse(line) {
        let count = Scanner(event.body).literal(b"lost ")?.unsigned();
        return (event.event == b"PERF_RECORD_LOST").then_some(Notice::Lost { cpu: event.cpu, count });
    }
    if let Some(mut rest) = after(b"##### CPU ") {
        return Some(Notice::Lost { cpu: rest.unsigned()? as u32, count: None });
    }
    let mut rest = after(b"CPU:")?;
    let cpu = rest.unsigned()? as u32;
    rest.literal(b" [")?.literal(b"LOST ");
    let count = rest.unsigned();
    rest.spaces().literal(b"EVENTS").map(|_| Notice::Lost { cpu, count })
}

fn parse_header(line: &[u8]) -> Option<Notice> {
    let keys: [&[u8]; 2] = [b"entries-in-buffer/entries-written: ", b" us, #"];
    let mut rest =
        keys.iter().find_map(|key| memmem::find(line, key).map(|at| Scanner(&line[at + key.len()..])))?;
    let kept = rest.unsigned()?;
    Some(Notice::Overwritten(rest.literal(b"/")?.unsigned()?.saturating_sub(kept)))
}

#[derive(Default)]
struct Scan {
    lines: u64,
    /// Of its first event and its last.
    times: Option<(Time, Time)>,
    has_bare_counts: bool,
    /// With their offsets in the piece.
    notices: Vec<(usize, Notice)>,
    blocks: Vec<usize>,
}

fn scan(text: &[u8]) -> Scan {
    let first = lines(text).find_map(Line::parse);
    let last = first
        .as_ref()
        .and_then(|_| text.rsplit(|&byte| byte == b'\n').find_map(|line| Line::parse(line.trim_ascii_end())));
    let mut scan = Scan {
        lines: memchr::memchr_iter(b'\n', text).count() as u64,
        has_bare_counts: first.as_ref().is_some_and(|line| line.is_bare_count),
        times: first.zip(last).map(|(first, last)| (first.time, last.time)),
        ..Scan::default()
    };
    // Every notice has one of these, and few other lines do.
    let mut hits: Vec<usize> = memchr::memchr_iter(b'#', text)
        .chain(memmem::find_iter(text, b"EVENTS"))
        .chain(memmem::find_iter(text, b"D_LOST"))
        .collect();
    hits.sort_unstable();
    let mut line_end = 0;
    for hit in hits {
        if hit < line_end {
            continue;
        }
        let start = memchr::memrchr(b'\n', &text[..hit]).map_or(0, |newline| newline + 1);
        line_end = memchr::memchr(b'\n', &text[hit..]).map_or(text.len(), |newline| hit + newline);
        let line = text[start..line_end].trim_ascii_end();
        scan.notices.extend(
            parse_notice(line)
                .or_else(|| {
                    parse_header(line.strip_prefix(b"#").or(line.strip_prefix("\u{FEFF}#".as_bytes()))?)
                })
                .map(|notice| (start, notice)),
        );
        scan.blocks.extend(line.starts_with(&block::OPENING[1..]).then_some(start));
    }
    scan
}

fn divide(source: &Source) -> Fallible<Vec<Range<u64>>> {
    let (mut pieces, mut start, mut buffer) = (Vec::new(), 0, Vec::new());
    while start < source.len() {
        let (mut end, mut step) = (source.len().min(start + PIECE_BYTES), 512);
        loop {
            let ahead = source.read(end..end + step, &mut buffer)?;
            let newline = memchr::memchr(b'\n', ahead);
            end += newline.map_or(ahead.len(), |newline| newline + 1) as u64;
            limits::check_record(
                &format!("a line after byte {start}"),
                (end - start).saturating_sub(PIECE_BYTES),
            )?;
            if newline.is_some() || ahead.is_empty() {
                break;
            }
            step = PIECE_BYTES;
        }
        pieces.push(start..end);
        start = end;
    }
    Ok(pieces)
}

pub fn open(file: &Source, monitor: &Monitor) -> Fallible<Opened> {
    let mut index = Index { stored: Stored::from_trailer(file)?, ..Index::default() };
    let source = index.stored.content(file);
    let pieces = divide(&source)?;
    let scan_all = |pieces: &&[Range<u64>], buffer: &mut Vec<u8>| -> io::Result<Vec<Scan>> {
        pieces.iter().map(|piece| source.read(piece.clone(), buffer).map(scan)).collect()
    };
    let mut scans = Vec::new();
    parallel::in_order(&pieces.chunks(8).collect::<Vec<_>>(), scan_all, |mut results| {
        Iterator::try_for_each(&mut results, |found| {
            scans.extend(found?);
            monitor.reach(scans.len() as u64 * PIECE_BYTES)
        })
    })?;
    let mut next_line = 1;
    let number = |(piece, scan): (Range<u64>, &Scan)| {
        next_line += scan.lines;
        (piece, next_line - scan.lines)
    };
    let pieces = pieces.into_iter().zip(&scans).map(number).collect();
    let mut text = Text {
        source,
        states: StateTable::for_any_kernel(),
        pieces,
        instance: None,
        own: OwnRecords::default(),
    };

    index.chunks = text.chunks(&scans);
    if scans.iter().all(|scan| scan.times.is_none()) && index.stored.cut.is_none() {
        let head = text.source.bytes(0, PIECE_BYTES)?;
        let reason = if head.split(|&byte| byte == b'\r').any(|line| Line::parse(line).is_some()) {
            "its lines end in CR alone; convert them with `tr '\\r' '\\n'`"
        } else {
            "it has no ftrace events; enable the scheduler's with `echo 1 > /sys/kernel/tracing/events/sched/enable`, and record again"
        };
        return Err(ErrorKind::Unreadable(reason.to_owned()));
    }
    if scans.iter().any(|scan| scan.has_bare_counts) {
        index.problems.add(ProblemKind::Clock, 1, || {
            "its times have no unit and are read as nanoseconds, which is right for the boot clock but not for counter or x86-tsc".to_owned()
        });
    }
    text.instance = text.sole_instance(&scans)?;
    text.place_losses(&scans, monitor, &mut index)?;
    if scans.iter().any(|scan| !scan.blocks.is_empty()) {
        text.adopt_inner_blocks(file, &scans, &mut index.stored)?;
    }
    Ok(Opened { index, reader: Box::new(text) })
}

impl Text {
    fn read_piece(&self, piece: usize) -> io::Result<Vec<u8>> {
        let bytes = &self.pieces[piece].0;
        self.source.bytes(bytes.start, bytes.end - bytes.start)
    }

    /// Lines can be a little out of order, so a chunk is taken to start when the one before it did.
    fn chunks(&self, scans: &[Scan]) -> Vec<Chunk> {
        let mut earlier = Time::MIN;
        let chunk = |(detail, ((bytes, _), scan)): (u32, (&(Range<u64>, u64), &Scan))| {
            let start = match scan.times {
                Some((first, last)) if last >= first => first.min(std::mem::replace(&mut earlier, first)),
                // Time starts again within it, as where each CPU's file follows the last.
                Some(_) => {
                    earlier = Time::MIN;
                    earlier
                }
                None => earlier,
            };
            Chunk {
                start,
                bytes: bytes.clone(),
                weight: ((bytes.end - bytes.start) / TYPICAL_LINE_BYTES) as u32 + 1,
                detail,
            }
        };
        (0..).zip(self.pieces.iter().zip(scans)).map(chunk).collect()
    }

    fn sole_instance(&self, scans: &[Scan]) -> io::Result<Option<Vec<u8>>> {
        let Some(piece) = scans.iter().position(|scan| scan.times.is_some()) else { return Ok(None) };
        let text = self.read_piece(piece)?;
        let switches =
            lines(&text).filter(|bytes| Line::parse(bytes).is_some_and(|line| line.event == b"sched_switch"));
        let instances: Vec<&[u8]> = switches.map(line::instance).collect();
        // A thread named `net: rx` looks like an instance, but does not have a third of all switches.
        let others = instances.iter().filter(|&instance| Some(instance) != instances.first()).count();
        let is_report = lines(&text).take(8).any(|line| line.starts_with(b"cpus="));
        Ok(instances
            .first()
            .filter(|_| is_report && others >= 8 && others * 3 > instances.len())
            .map(|instance| instance.to_vec()))
    }

    fn place_losses(&self, scans: &[Scan], monitor: &Monitor, index: &mut Index) -> Fallible<()> {
        let (mut overwritten, mut uncounted) = (0_u64, 0);
        for (piece, scan) in scans.iter().enumerate().filter(|(_, scan)| !scan.notices.is_empty()) {
            monitor.reach(self.source.len())?;
            let text = self.read_piece(piece)?;
            for (offset, notice) in &scan.notices {
                match *notice {
                    Notice::Overwritten(count) => overwritten = overwritten.saturating_add(count),
                    Notice::Lost { cpu, count } => {
                        let (before, after) = text.split_at((*offset).min(text.len()));
                        let last = self.nearest(before, (0..piece).rev(), scans, cpu, true)?;
                        let next = self.nearest(after, piece + 1..scans.len(), scans, cpu, false)?;
                        let loss = Loss::between(
                            last,
                            next.unwrap_or(Time::MAX),
                            Some(cpu).filter(|&cpu| cpu != NO_CPU),
                            count,
                        );
                        index.notices.push(Event::Loss(loss).into());
                        uncounted += u64::from(count.is_none());
                    }
                }
            }
        }
        // Each notice without a count is reported as one event of these.
        index.unplaced_loss = overwritten.saturating_sub(uncounted);
        Ok(())
    }

    /// The time of a CPU's nearest event in `text`, or else in the `further` pieces.
    fn nearest(
        &self,
        text: &[u8],
        mut further: impl Iterator<Item = usize>,
        scans: &[Scan],
        cpu: u32,
        backwards: bool,
    ) -> io::Result<Option<Time>> {
        let search = |text: &[u8]| {
            let time = |line: &[u8]| {
                Line::parse(line.trim_ascii_end()).filter(|line| line.cpu == cpu).map(|line| line.time)
            };
            let mut lines = text.split(|&byte| byte == b'\n');
            if backwards { lines.rev().find_map(time) } else { lines.find_map(time) }
        };
        let mut found = search(text);
        for _ in 0..PIECES_SEARCHED {
            let Some(piece) = further.next().filter(|_| found.is_none()) else { return Ok(found) };
            found = search(&self.read_piece(piece)?);
        }
        Ok(found.or_else(|| further.find_map(|piece| scans[piece].times).map(|(first, _)| first)))
    }

    /// Text was added after our blocks, so they cannot be replaced in place. A save then rewrites the file.
    fn adopt_inner_blocks(&mut self, file: &Source, scans: &[Scan], stored: &mut Stored) -> Fallible<()> {
        let inner = self.pieces.iter().zip(scans).flat_map(|((piece, _), scan)| {
            scan.blocks.iter().map(|&at| (piece.start + at as u64).saturating_sub(1))
        });
        let starts: Vec<u64> = inner.chain([self.source.len()]).take(limits::INSTANCES).collect();
        for (at, &start) in starts.iter().enumerate() {
            let end = starts.get(at + 1).copied().unwrap_or(file.len());
            let bytes = file.bytes(start, (end - start).min(limits::RECORD_BYTES))?;
            stored.read_blocks(&bytes);
            let marks = block::find(&bytes).into_iter().filter(|found| found.is_marks && found.is_whole);
            self.own
                .ranges
                .extend(marks.map(|found| start + found.bytes.start as u64..start + found.bytes.end as u64));
        }
        (self.source, self.own.records_end) = (file.clone(), file.len());
        (stored.trailer, stored.identity) = (None, self.own.identity(file)?);
        Ok(())
    }
}
