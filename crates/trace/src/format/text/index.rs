//! Opening a text trace: it is divided into pieces at line ends, and the scans of the pieces are put together.
//!
//! Each piece becomes a *chunk*, the index's unit of decoding. A *loss notice* is a line that says that events are
//! missing. *Blocks* are runlane's own data within a trace, such as the user's marks. They normally end the file, as
//! its *trailer*. An ftrace *instance* is a further ring buffer beside the main one.

use std::io;
use std::ops::Range;
use std::sync::atomic::AtomicBool;

use memchr::memmem;

use super::file::{TextPiece, TextTrace};
use super::layouts::parse_line;
use super::line::{self, EventLine, lines};
use super::scan::{self, LossNotice, PieceScan};
use super::{body, quoted};
use crate::base::error::{ErrorKind, Fallible};
use crate::base::monitor::Monitor;
use crate::base::{limits, parallel};
use crate::event::{Event, Loss, ProblemKind, Time};
use crate::format::linux::state::StateTable;
use crate::format::linux::{Namespace, events};
use crate::format::reader::{Chunk, Index, MarkRecords, Opened};
use crate::format::saved_index::SavedIndex;
use crate::os::source::Source;
use crate::stored::block::{self, Stored};

/// A piece ends at the first line feed after this many bytes.
const PIECE_BYTES: u64 = 256 << 10;
/// For estimating how many events a piece has.
const TYPICAL_LINE_BYTES: u64 = 100;
/// How many pieces on either side of a loss are searched for its CPU's nearest event. If there is none, the loss is
/// taken to reach that far.
const PIECES_SEARCHED: usize = 8;
/// How many pieces one worker scans at a time.
const PIECES_PER_JOB: usize = 8;

fn divide_into_pieces(source: &Source) -> Fallible<Vec<Range<u64>>> {
    let mut pieces = Vec::new();
    let mut start = 0;
    let mut buffer = Vec::new();
    while start < source.len() {
        let mut end = source.len().min(start + PIECE_BYTES);
        // Nearly every line ends within one short read.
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

fn divide_and_scan(source: &Source, monitor: &Monitor) -> Fallible<(Vec<Range<u64>>, Vec<PieceScan>)> {
    let pieces = divide_into_pieces(source)?;
    let scan_all = |pieces: &&[Range<u64>], buffer: &mut Vec<u8>| -> io::Result<Vec<PieceScan>> {
        pieces.iter().map(|piece| source.read(piece.clone(), buffer).map(scan::scan)).collect()
    };
    let mut scans = Vec::new();
    let jobs: Vec<&[Range<u64>]> = pieces.chunks(PIECES_PER_JOB).collect();
    parallel::in_order(&jobs, scan_all, |results| -> Fallible<()> {
        for job_scans in results {
            scans.extend(job_scans?);
            monitor.advance_to(scans.len() as u64 * PIECE_BYTES)?;
        }
        Ok(())
    })?;
    Ok((pieces, scans))
}

pub fn open(file: &Source, saved: &mut SavedIndex, monitor: &Monitor) -> Fallible<Opened> {
    let mut index = Index { stored: Stored::from_trailer(file)?, ..Index::default() };
    let source = index.stored.content(file);
    let (ranges, scans) = saved.get_or_scan("lines", || divide_and_scan(&source, monitor))?;
    let mut pieces = Vec::with_capacity(ranges.len());
    let mut first_line = 1;
    for (bytes, scan) in ranges.into_iter().zip(&scans) {
        pieces.push(TextPiece {
            bytes,
            first_line,
            has_escapes: scan.has_escapes,
            has_blocks: !scan.blocks.is_empty(),
        });
        first_line += scan.lines;
    }
    let mut text = TextTrace {
        source,
        states: StateTable::for_any_kernel(),
        pieces,
        instance: None,
        namespace: None,
        own_records: MarkRecords::default(),
        is_html: false,
        has_stacks: AtomicBool::new(false),
        lacks_switches: !scans.iter().any(|scan| scan.mentions_switches),
    };

    index.chunks = text.chunks(&scans);
    let head = text.source.bytes(0, PIECE_BYTES)?;
    let start = head[..head.len().min(1024)].to_ascii_lowercase();
    text.is_html = [&b"<!doctype html"[..], b"<html"].iter().any(|tag| memmem::find(&start, tag).is_some());
    index.is_html = text.is_html;
    if ends_lines_in_cr(&head) {
        let reason = "its lines end in CR alone; convert them with `tr '\\r' '\\n'`";
        return Err(ErrorKind::Unreadable(reason.to_owned()));
    }
    let has_events = scans.iter().any(|scan| scan.first_time.is_some());
    // A cut, a time range that runlane exported, may have no events.
    let is_cut = index.stored.cut.is_some();
    if !has_events && !is_cut {
        let reason = if memmem::find(&head, b"tracer: function_graph").is_some() {
            "its lines have no times or no CPUs; set `options/funcgraph-abstime` and `options/funcgraph-cpu` to 1, and read `trace` again"
        } else {
            "it has no ftrace events; enable the scheduler's with `echo 1 > /sys/kernel/tracing/events/sched/enable`, and record again"
        };
        return Err(ErrorKind::Unreadable(reason.to_owned()));
    }
    if scans.iter().any(|scan| scan.has_unitless_times) {
        index.problems.add(ProblemKind::Clock, 1, || {
            "its times have no unit and are read as nanoseconds, which is right for the boot clock but not for counter or x86-tsc".to_owned()
        });
    }
    text.instance = text.choose_instance(&scans)?;
    text.namespace = saved.get_or_scan("namespace", || text.find_namespace(&scans, monitor))?;
    let stated_cpus = scan::machine_cpus(&text.source.bytes(0, PIECE_BYTES)?).unwrap_or(0);
    index.clues.may_omit_cpus = Some(stated_cpus.min(limits::CPUS as u64) as u32);
    text.add_losses(&scans, monitor, &mut index)?;
    if scans.iter().any(|scan| !scan.blocks.is_empty()) {
        text.adopt_inner_blocks(file, &scans, &mut index.stored)?;
    }
    Ok(Opened { index, reader: Box::new(text) })
}

/// Whether lines end in a carriage return alone. Such a file is one long line, which may even parse as an event.
fn ends_lines_in_cr(head: &[u8]) -> bool {
    let is_one_line = !head.trim_ascii().contains(&b'\n');
    is_one_line && head.split(|&byte| byte == b'\r').skip(1).any(|line| parse_line(line).is_some())
}

/// Which way to search from a loss notice.
#[derive(Clone, Copy)]
enum Direction {
    Backwards,
    Forwards,
}

impl TextTrace {
    /// One chunk for each piece. Lines can be a little out of order, so a chunk starts no later than the first event of
    /// the piece before it.
    fn chunks(&self, scans: &[PieceScan]) -> Vec<Chunk> {
        let mut chunks = Vec::with_capacity(scans.len());
        let mut previous_first = Time::MIN;
        for (piece, (TextPiece { bytes, .. }, scan)) in (0..).zip(self.pieces.iter().zip(scans)) {
            let start = scan.earliest_time.unwrap_or(Time::MAX).min(previous_first);
            previous_first = scan.first_time.unwrap_or(previous_first);
            let weight = ((bytes.end - bytes.start) / TYPICAL_LINE_BYTES) as u32 + 1;
            let kinds = events::all_kinds();
            chunks.push(Chunk { start, bytes: bytes.clone(), weight, kinds, detail: piece });
        }
        chunks
    }

    /// If `trace-cmd report` printed switches from several ftrace instances, returns the instance of the first switch.
    /// Only the first piece with events is looked at.
    fn choose_instance(&self, scans: &[PieceScan]) -> io::Result<Option<Vec<u8>>> {
        let Some(piece) = scans.iter().position(|scan| scan.first_time.is_some()) else { return Ok(None) };
        let text = self.read_piece(piece)?;
        let switches =
            lines(&text).filter(|bytes| parse_line(bytes).is_some_and(|line| line.event == b"sched_switch"));
        let instances: Vec<&[u8]> = switches.map(line::instance).collect();
        let Some(&first) = instances.first() else { return Ok(None) };
        let other_count = instances.iter().filter(|&&instance| instance != first).count();
        let is_trace_cmd_report = lines(&text).take(8).any(|line| line.starts_with(b"cpus="));
        // Other instances count only if they have at least 8 switches, and over a third of all. A thread named `net:
        // rx` looks like an instance, but does not have that many.
        let has_several = is_trace_cmd_report && other_count >= 8 && other_count * 3 > instances.len();
        Ok(if has_several { Some(first.to_vec()) } else { None })
    }

    /// In a container, `perf script` starts each line with the container's ids, while the fields have the host's. If
    /// the first switches show that, this reads the whole file to map one to the other.
    fn find_namespace(&self, scans: &[PieceScan], monitor: &Monitor) -> Fallible<Option<Namespace>> {
        const COMPARED_SWITCHES: usize = 64;
        let Some(first) = scans.iter().position(|scan| scan.first_time.is_some()) else { return Ok(None) };
        let text = self.read_piece(first)?;
        let mut ids = self.switches_with_host_tids(&text).take(COMPARED_SWITCHES);
        if !ids.any(|(line, host)| Namespace::ids_show_namespace(line.task.tid, host)) {
            return Ok(None);
        }
        let mut namespace = Namespace::default();
        for piece in 0..self.pieces.len() {
            monitor.advance_to(self.pieces[piece].bytes.start)?;
            let text = self.read_piece(piece)?;
            for (line, host) in self.switches_with_host_tids(&text) {
                namespace.learn(line.time, line.task.tid, host);
            }
        }
        Ok(Some(namespace))
    }

    /// Each switch that perf printed, with the host's tid for the task on its line.
    fn switches_with_host_tids<'a>(&self, text: &'a [u8]) -> impl Iterator<Item = (EventLine<'a>, i32)> {
        let perf_spelling = memmem::Finder::new(b"sched:sched_switch");
        let switches =
            lines(text).filter(move |line| perf_spelling.find(line).is_some()).filter_map(parse_line);
        switches.filter_map(|line| body::outgoing_tid(&line, &self.states).map(|host| (line, host)))
    }

    /// Adds a loss to `index` for each notice of lost events, from its CPU's last event before the notice to its next.
    fn add_losses(&self, scans: &[PieceScan], monitor: &Monitor, index: &mut Index) -> Fallible<()> {
        let mut overwritten = 0_u64;
        let mut uncounted = 0_u64;
        for (piece, scan) in scans.iter().enumerate().filter(|(_, scan)| !scan.notices.is_empty()) {
            monitor.advance_to(self.source.len())?;
            let text = self.read_piece(piece)?;
            for (offset, notice) in &scan.notices {
                match *notice {
                    LossNotice::Overwritten(count) => overwritten = overwritten.saturating_add(count),
                    LossNotice::Lost { cpu, count } => {
                        let (before, after) = text.split_at((*offset).min(text.len()));
                        let last = self.nearest_event_time(
                            before,
                            (0..piece).rev(),
                            scans,
                            cpu,
                            Direction::Backwards,
                        )?;
                        let next = self.nearest_event_time(
                            after,
                            piece + 1..scans.len(),
                            scans,
                            cpu,
                            Direction::Forwards,
                        )?;
                        let loss = Loss::between(
                            last,
                            next.unwrap_or(Time::MAX),
                            Some(cpu).filter(|&cpu| (cpu as usize) < limits::CPUS),
                            count,
                        );
                        index.notices.push(Event::Loss(loss).into());
                        if count.is_none() {
                            uncounted += 1;
                        }
                    }
                }
            }
        }
        index.clues.rings_wrapped = overwritten > 0;
        // A notice without a count is reported as one lost event, which the header has counted already.
        index.unplaced_loss = overwritten.saturating_sub(uncounted);
        Ok(())
    }

    /// The time of `cpu`'s nearest event in `text`, or else in `further_pieces`. See [`PIECES_SEARCHED`] for the limit.
    fn nearest_event_time(
        &self,
        text: &[u8],
        mut further_pieces: impl Iterator<Item = usize>,
        scans: &[PieceScan],
        cpu: u32,
        direction: Direction,
    ) -> io::Result<Option<Time>> {
        let search = |text: &[u8]| {
            let time = |line: &[u8]| {
                parse_line(line.trim_ascii_end()).filter(|line| line.cpu == cpu).map(|line| line.time)
            };
            let mut lines = text.split(|&byte| byte == b'\n');
            match direction {
                Direction::Backwards => lines.rev().find_map(time),
                Direction::Forwards => lines.find_map(time),
            }
        };
        if let Some(time) = search(text) {
            return Ok(Some(time));
        }
        for piece in further_pieces.by_ref().take(PIECES_SEARCHED) {
            if let Some(time) = search(&self.read_piece(piece)?) {
                return Ok(Some(time));
            }
        }
        Ok(further_pieces.find_map(|piece| scans[piece].first_time))
    }

    /// Reads runlane's blocks where text has been added after them, or in front of their lines. They can then not be
    /// replaced as a trailer, so this notes where they lie, and a save rewrites the file.
    fn adopt_inner_blocks(
        &mut self,
        file: &Source,
        scans: &[PieceScan],
        stored: &mut Stored,
    ) -> Fallible<()> {
        let inner =
            self.pieces.iter().zip(scans).flat_map(|(piece, scan)| {
                scan.blocks.iter().map(|&offset| piece.bytes.start + offset as u64)
            });
        let trailer_start = stored.trailer.map_or(file.len(), |trailer| trailer.content_end);
        let trailer_bytes = file.bytes(trailer_start, file.len() - trailer_start)?;
        // A block starts with the line feed before its first line.
        let trailing =
            block::find(&trailer_bytes).into_iter().map(|block| trailer_start + block.bytes.start as u64 + 1);
        let mut starts: Vec<u64> = inner.take(limits::INSTANCES).chain(trailing).collect();
        starts.dedup();
        for (index, &start) in starts.iter().enumerate() {
            let end = starts.get(index + 1).copied().unwrap_or(file.len());
            let bytes = file.bytes(start, (end - start).min(limits::RECORD_BYTES))?;
            let Some(found) = quoted::block_at(&bytes) else { continue };
            stored.read_blocks(&found.unquoted);
            if block::find(&found.unquoted).iter().any(|block| block.kind == block::MARKS) {
                let after_previous = self.own_records.ranges.last().map_or(0, |previous| previous.end);
                self.own_records
                    .ranges
                    .push(start.saturating_sub(1).max(after_previous)..start + found.length as u64);
            }
        }
        self.source = file.clone();
        self.own_records.records_end = file.len();
        stored.trailer = None;
        stored.identity = self.own_records.identity(file)?;
        Ok(())
    }
}
