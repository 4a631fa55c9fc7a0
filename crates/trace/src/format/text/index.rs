//! Opening a text trace: it is divided at line ends, and searched for notices of loss.

use std::io;
use std::ops::Range;
use std::sync::atomic::AtomicBool;

use memchr::memmem;

use super::line::{self, Line, lines};
use super::scan::{self, Notice, Scan};
use super::{Text, TextPiece, body, colours, quoted};
use crate::base::error::{ErrorKind, Fallible};
use crate::base::monitor::Monitor;
use crate::base::{limits, parallel};
use crate::event::{Event, Loss, ProblemKind, Time};
use crate::format::linux::state::StateTable;
use crate::format::linux::{Namespace, events};
use crate::format::reader::{Chunk, Index, Opened, OwnRecords};
use crate::format::saved_index::SavedIndex;
use crate::os::source::Source;
use crate::stored::block::{self, Stored};

const PIECE_BYTES: u64 = 256 << 10;
const TYPICAL_LINE_BYTES: u64 = 100;
/// How many pieces are searched for a CPU's events around a loss. Beyond, the loss is taken to reach that far.
const PIECES_SEARCHED: usize = 8;

fn divide(source: &Source) -> Fallible<Vec<Range<u64>>> {
    let mut pieces = Vec::new();
    let mut start = 0;
    let mut buffer = Vec::new();
    while start < source.len() {
        let mut end = source.len().min(start + PIECE_BYTES);
        let mut step = 512;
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

fn divide_and_scan(source: &Source, monitor: &Monitor) -> Fallible<(Vec<Range<u64>>, Vec<Scan>)> {
    let pieces = divide(source)?;
    let scan_all = |pieces: &&[Range<u64>], buffer: &mut Vec<u8>| -> io::Result<Vec<Scan>> {
        pieces.iter().map(|piece| source.read(piece.clone(), buffer).map(scan::scan)).collect()
    };
    let mut scans = Vec::new();
    parallel::in_order(&pieces.chunks(8).collect::<Vec<_>>(), scan_all, |mut results| {
        Iterator::try_for_each(&mut results, |found| {
            scans.extend(found?);
            monitor.reach(scans.len() as u64 * PIECE_BYTES)
        })
    })?;
    Ok((pieces, scans))
}

pub fn open(file: &Source, saved: &mut SavedIndex, monitor: &Monitor) -> Fallible<Opened> {
    let mut index = Index { stored: Stored::from_trailer(file)?, ..Index::default() };
    let source = index.stored.content(file);
    let (pieces, scans) = saved.get_or_scan("lines", || divide_and_scan(&source, monitor))?;
    let mut next_line = 1;
    let number = |(piece, scan): (Range<u64>, &Scan)| {
        next_line += scan.lines;
        TextPiece {
            bytes: piece,
            first_line: next_line - scan.lines,
            has_escapes: scan.has_escapes,
            has_blocks: !scan.blocks.is_empty(),
        }
    };
    let pieces = pieces.into_iter().zip(&scans).map(number).collect();
    let mut text = Text {
        source,
        states: StateTable::for_any_kernel(),
        pieces,
        instance: None,
        namespace: None,
        own: OwnRecords::default(),
        is_page: false,
        has_stacks: AtomicBool::new(false),
        lacks_switches: !scans.iter().any(|scan| scan.mentions_switches),
    };

    index.chunks = text.chunks(&scans);
    let head = text.source.bytes(0, PIECE_BYTES)?;
    let start = head[..head.len().min(1024)].to_ascii_lowercase();
    text.is_page = [&b"<!doctype html"[..], b"<html"].iter().any(|tag| memmem::find(&start, tag).is_some());
    index.is_page = text.is_page;
    if ends_lines_in_cr(&head) {
        let reason = "its lines end in CR alone; convert them with `tr '\\r' '\\n'`";
        return Err(ErrorKind::Unreadable(reason.to_owned()));
    }
    if scans.iter().all(|scan| scan.first.is_none()) && index.stored.cut.is_none() {
        let reason = if memmem::find(&head, b"tracer: function_graph").is_some() {
            "its lines have no times or no CPUs; set `options/funcgraph-abstime` and `options/funcgraph-cpu` to 1, and read `trace` again"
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
    text.namespace = saved.get_or_scan("namespace", || text.find_namespace(&scans, monitor))?;
    let stated_cpus = scan::machine_cpus(&text.source.bytes(0, PIECE_BYTES)?).unwrap_or(0);
    index.clues.may_omit_cpus = Some(stated_cpus.min(limits::CPUS as u64) as u32);
    text.place_losses(&scans, monitor, &mut index)?;
    if scans.iter().any(|scan| !scan.blocks.is_empty()) {
        text.adopt_inner_blocks(file, &scans, &mut index.stored)?;
    }
    Ok(Opened { index, reader: Box::new(text) })
}

/// Such a file is one long line, which may even read as an event.
fn ends_lines_in_cr(head: &[u8]) -> bool {
    let is_one_line = !head.trim_ascii().contains(&b'\n');
    is_one_line && head.split(|&byte| byte == b'\r').skip(1).any(|line| Line::parse(line).is_some())
}

impl Text {
    pub(super) fn read_piece(&self, piece: usize) -> io::Result<Vec<u8>> {
        let bytes = &self.pieces[piece].bytes;
        Ok(colours::removed_from(&self.source.bytes(bytes.start, bytes.end - bytes.start)?).into_owned())
    }

    /// Lines can be a little out of order, so a chunk is taken to start when the one before it did.
    fn chunks(&self, scans: &[Scan]) -> Vec<Chunk> {
        let mut earlier = Time::MIN;
        let chunk = |(detail, (TextPiece { bytes, .. }, scan)): (u32, (&TextPiece, &Scan))| {
            let start = scan.earliest.unwrap_or(Time::MAX).min(earlier);
            earlier = scan.first.unwrap_or(earlier);
            let weight = ((bytes.end - bytes.start) / TYPICAL_LINE_BYTES) as u32 + 1;
            Chunk { start, bytes: bytes.clone(), weight, kinds: events::all_kinds(), detail }
        };
        (0..).zip(self.pieces.iter().zip(scans)).map(chunk).collect()
    }

    fn sole_instance(&self, scans: &[Scan]) -> io::Result<Option<Vec<u8>>> {
        let Some(piece) = scans.iter().position(|scan| scan.first.is_some()) else { return Ok(None) };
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

    /// In a container `perf script` starts each line with the container's ids, and the fields have the host's.
    fn find_namespace(&self, scans: &[Scan], monitor: &Monitor) -> Fallible<Option<Namespace>> {
        const COMPARED_SWITCHES: usize = 64;
        let Some(first) = scans.iter().position(|scan| scan.first.is_some()) else { return Ok(None) };
        let text = self.read_piece(first)?;
        let mut ids = self.both_ids(&text).take(COMPARED_SWITCHES);
        if !ids.any(|(line, host)| Namespace::is_sign_of_one(line.task.tid, host)) {
            return Ok(None);
        }
        let mut namespace = Namespace::default();
        for piece in 0..self.pieces.len() {
            monitor.reach(self.pieces[piece].bytes.start)?;
            let text = self.read_piece(piece)?;
            self.both_ids(&text).for_each(|(line, host)| namespace.learn(line.time, line.task.tid, host));
        }
        Ok(Some(namespace))
    }

    /// Each switch that perf printed, with the host's tid for the task on its line.
    fn both_ids<'a>(&self, text: &'a [u8]) -> impl Iterator<Item = (Line<'a>, i32)> {
        let perfs_spelling = memmem::Finder::new(b"sched:sched_switch");
        let switches =
            lines(text).filter(move |line| perfs_spelling.find(line).is_some()).filter_map(Line::parse);
        switches.filter_map(|line| body::outgoing_tid(&line, &self.states).map(|host| (line, host)))
    }

    fn place_losses(&self, scans: &[Scan], monitor: &Monitor, index: &mut Index) -> Fallible<()> {
        let mut overwritten = 0_u64;
        let mut uncounted = 0;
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
                            Some(cpu).filter(|&cpu| (cpu as usize) < limits::CPUS),
                            count,
                        );
                        index.notices.push(Event::Loss(loss).into());
                        uncounted += u64::from(count.is_none());
                    }
                }
            }
        }
        index.clues.rings_wrapped = overwritten > 0;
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
        Ok(found.or_else(|| further.find_map(|piece| scans[piece].first)))
    }

    /// Text was added after our blocks or before their lines, so they cannot be replaced in place. A save then
    /// rewrites the file.
    fn adopt_inner_blocks(&mut self, file: &Source, scans: &[Scan], stored: &mut Stored) -> Fallible<()> {
        let inner = self
            .pieces
            .iter()
            .zip(scans)
            .flat_map(|(piece, scan)| scan.blocks.iter().map(|&at| piece.bytes.start + at as u64));
        let tail_start = stored.trailer.map_or(file.len(), |trailer| trailer.content_end);
        let tail = file.bytes(tail_start, file.len() - tail_start)?;
        // A block starts with the line feed before its first line.
        let trailing = block::find(&tail).into_iter().map(|block| tail_start + block.bytes.start as u64 + 1);
        let mut starts: Vec<u64> = inner.take(limits::INSTANCES).chain(trailing).collect();
        starts.dedup();
        for (number, &start) in starts.iter().enumerate() {
            let end = starts.get(number + 1).copied().unwrap_or(file.len());
            let bytes = file.bytes(start, (end - start).min(limits::RECORD_BYTES))?;
            let Some(found) = quoted::block_at(&bytes) else { continue };
            stored.read_blocks(&found.unquoted);
            if block::find(&found.unquoted).iter().any(|block| block.kind == block::MARKS) {
                let after_previous = self.own.ranges.last().map_or(0, |previous| previous.end);
                self.own
                    .ranges
                    .push(start.saturating_sub(1).max(after_previous)..start + found.length as u64);
            }
        }
        self.source = file.clone();
        self.own.records_end = file.len();
        stored.trailer = None;
        stored.identity = self.own.identity(file)?;
        Ok(())
    }
}
