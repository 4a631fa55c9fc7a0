//! The one scan of a piece of text when the file is opened. It finds the piece's times, its notices of lost events and
//! runlane's blocks, and parses as few lines as it can.
//!
//! A *piece* is a range of whole lines, about 256 KiB. *Blocks* are runlane's own data within a trace, such as the
//! user's marks.

use memchr::memmem;
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use super::layouts::parse_line;
use super::line::{EventLine, lines};
use super::{colours, quoted};
use crate::event::Time;
use crate::format::linux::scanner::Scanner;

/// How many evenly spaced lines of a piece are parsed to judge whether it is in time order.
const PROBES: usize = 16;

/// A line that says that events are missing.
#[derive(Serialize, Deserialize)]
pub enum LossNotice {
    /// Events were lost on a CPU, just before its next event.
    Lost { cpu: u32, count: Option<u64> },
    /// A header says that the ring buffer overwrote this many events.
    Overwritten(u64),
}

/// The rest of `line` after the first `key`.
fn scanner_after<'a>(line: &'a [u8], key: &[u8]) -> Option<Scanner<'a>> {
    memmem::find(line, key).map(|offset| Scanner(&line[offset + key.len()..]))
}

/// Parses perf's `PERF_RECORD_LOST`, ftrace's `##### CPU 1 buffer started` and `CPU:1 [LOST 5 EVENTS]`, and trace-cmd's
/// `CPU:1 [5 EVENTS DROPPED]`.
pub fn parse_notice(line: &[u8]) -> Option<LossNotice> {
    if let Some(event) = parse_line(line) {
        let count = Scanner(event.body).literal(b"lost ")?.unsigned();
        let is_loss = event.event == b"PERF_RECORD_LOST";
        return if is_loss { Some(LossNotice::Lost { cpu: event.cpu, count }) } else { None };
    }
    if let Some(mut rest) = scanner_after(line, b"##### CPU ") {
        return Some(LossNotice::Lost { cpu: rest.unsigned()? as u32, count: None });
    }
    let mut rest = scanner_after(line, b"CPU:")?;
    let cpu = rest.unsigned()? as u32;
    // The word `LOST` is optional, and so is the count.
    rest.literal(b" [")?.literal(b"LOST ");
    let count = rest.unsigned();
    rest.spaces().literal(b"EVENTS")?;
    Some(LossNotice::Lost { cpu, count })
}

/// Parses the line of a tracefs header that says how many events were kept and how many written.
fn parse_header(line: &[u8]) -> Option<LossNotice> {
    let mut rest = scanner_after(line, b"entries-in-buffer/entries-written: ")
        .or_else(|| scanner_after(line, b" us, #"))?;
    let kept = rest.unsigned()?;
    let written = rest.literal(b"/")?.unsigned()?;
    let is_event = parse_line(line).is_some();
    if is_event { None } else { Some(LossNotice::Overwritten(written.saturating_sub(kept))) }
}

/// The machine's number of CPUs, from the header of tracefs, trace-cmd or `perf script --header`.
pub fn machine_cpus(head: &[u8]) -> Option<u64> {
    let keys: [&[u8]; 3] = [b"#P:", b"cpus=", b"nrcpus online : "];
    let mut header = lines(head).take_while(|line| parse_line(line).is_none());
    header.find_map(|line| keys.iter().find_map(|key| scanner_after(line, key)?.unsigned()))
}

#[derive(Default, Serialize, Deserialize)]
pub struct PieceScan {
    /// The number of line feeds.
    pub lines: u64,
    /// The time of the piece's first event.
    pub first_time: Option<Time>,
    /// The time of the piece's earliest event, which may be further down if the lines are out of order.
    pub earliest_time: Option<Time>,
    /// The first event's time is a plain count, which may not be nanoseconds.
    pub has_unitless_times: bool,
    /// The piece may have colour escapes.
    pub has_escapes: bool,
    pub mentions_switches: bool,
    /// Each notice has its offset in the piece, counted after colours are removed.
    pub notices: Vec<(usize, LossNotice)>,
    /// The offsets in the piece of the lines that open runlane's blocks.
    pub blocks: Vec<usize>,
}

pub fn scan(text: &[u8]) -> PieceScan {
    let mut scan =
        PieceScan { lines: memchr::memchr_iter(b'\n', text).count() as u64, ..PieceScan::default() };
    let mut candidates = candidate_lines(text);
    scan.mentions_switches = memmem::find(text, b"sched_switch").is_some();
    scan.has_escapes = candidates.iter().any(|(_, line)| line.contains(&colours::ESCAPE));
    scan.blocks = candidates
        .iter()
        .filter(|(_, line)| quoted::opening(line).is_some())
        .map(|&(offset, _)| offset)
        .collect();
    let plain = if scan.has_escapes { colours::removed_from(text) } else { text.into() };
    if scan.has_escapes {
        candidates = candidate_lines(&plain);
    }
    let notice =
        |&(offset, line): &(usize, &[u8])| Some((offset, parse_notice(line).or_else(|| parse_header(line))?));
    scan.notices = candidates.iter().filter_map(notice).collect();
    if let Some(first) = lines(&plain).find_map(parse_line) {
        scan.first_time = Some(first.time);
        scan.has_unitless_times = first.time_has_no_unit;
        let all_times = || lines(&plain).filter_map(parse_line).map(|line| line.time);
        scan.earliest_time = if seems_in_order(&plain) { scan.first_time } else { all_times().min() };
    }
    scan
}

/// The lines that may hold a notice, a block or a colour, each with its offset. Every such line has one of four signs
/// that are quick to search for, and few other lines do.
fn candidate_lines(text: &[u8]) -> Vec<(usize, &[u8])> {
    // `D_LOST` is the end of `PERF_RECORD_LOST`.
    let mut hits: Vec<usize> = memchr::memchr2_iter(b'#', colours::ESCAPE, text)
        .chain(memmem::find_iter(text, b"EVENTS"))
        .chain(memmem::find_iter(text, b"D_LOST"))
        .collect();
    hits.sort_unstable();
    let mut found = Vec::new();
    let mut line_end = 0;
    for hit in hits {
        if hit >= line_end {
            let start = line_start(text, hit);
            line_end = memchr::memchr(b'\n', &text[hit..]).map_or(text.len(), |newline| hit + newline);
            found.push((start, text[start..line_end].trim_ascii_end()));
        }
    }
    found
}

fn line_start(text: &[u8], within: usize) -> usize {
    memchr::memrchr(b'\n', &text[..within]).map_or(0, |newline| newline + 1)
}

/// Judges by a few lines whether `text` is in time order. If the file is each CPU's trace in turn, time starts again
/// with every CPU, and a short trace can hide between two probes. So the probes must also be all of one CPU, or show
/// some CPU coming back after another.
fn seems_in_order(text: &[u8]) -> bool {
    let probe =
        |number: usize| lines(&text[line_start(text, text.len() * number / PROBES)..]).find_map(parse_line);
    let last = text.rsplit(|&byte| byte == b'\n').find_map(|line| parse_line(line.trim_ascii_end()));
    let probes: Vec<EventLine> = (0..PROBES).map_while(probe).chain(last).collect();
    let cpu_runs = probes.chunk_by(|a, b| a.cpu == b.cpu).count();
    let cpus = probes.iter().map(|line| line.cpu).collect::<FxHashSet<u32>>().len();
    probes.is_sorted_by_key(|line| line.time) && (cpu_runs == 1 || cpu_runs > cpus)
}
