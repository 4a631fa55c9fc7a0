//! One look through a piece of a text, for what the index needs: its times, its notices and our blocks.

use memchr::memmem;
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use super::line::{Line, lines};
use super::{colours, quoted};
use crate::event::Time;
use crate::format::linux::scanner::Scanner;

/// How many lines of a piece are read to tell whether it is in time order.
const PROBES: usize = 16;

#[derive(Serialize, Deserialize)]
pub enum Notice {
    /// On a CPU, just before its next event.
    Lost { cpu: u32, count: Option<u64> },
    /// From a header: events that the ring overwrote.
    Overwritten(u64),
}

fn after<'a>(line: &'a [u8], key: &[u8]) -> Option<Scanner<'a>> {
    memmem::find(line, key).map(|at| Scanner(&line[at + key.len()..]))
}

pub fn parse_notice(line: &[u8]) -> Option<Notice> {
    if let Some(event) = Line::parse(line) {
        let count = Scanner(event.body).literal(b"lost ")?.unsigned();
        return (event.event == b"PERF_RECORD_LOST").then_some(Notice::Lost { cpu: event.cpu, count });
    }
    if let Some(mut rest) = after(line, b"##### CPU ") {
        return Some(Notice::Lost { cpu: rest.unsigned()? as u32, count: None });
    }
    let mut rest = after(line, b"CPU:")?;
    let cpu = rest.unsigned()? as u32;
    rest.literal(b" [")?.literal(b"LOST ");
    let count = rest.unsigned();
    rest.spaces().literal(b"EVENTS").map(|_| Notice::Lost { cpu, count })
}

fn parse_header(line: &[u8]) -> Option<Notice> {
    let mut rest = after(line, b"entries-in-buffer/entries-written: ").or_else(|| after(line, b" us, #"))?;
    let kept = rest.unsigned()?;
    let written = rest.literal(b"/")?.unsigned()?;
    Line::parse(line).is_none().then_some(Notice::Overwritten(written.saturating_sub(kept)))
}

/// From the header of tracefs, trace-cmd or `perf script --header`.
pub fn machine_cpus(head: &[u8]) -> Option<u64> {
    let keys: [&[u8]; 3] = [b"#P:", b"cpus=", b"nrcpus online : "];
    let mut header = lines(head).take_while(|line| Line::parse(line).is_none());
    header.find_map(|line| keys.iter().find_map(|key| after(line, key)?.unsigned()))
}

#[derive(Default, Serialize, Deserialize)]
pub struct Scan {
    pub lines: u64,
    /// Of its first event, and of its earliest.
    pub first: Option<Time>,
    pub earliest: Option<Time>,
    pub has_bare_counts: bool,
    pub has_escapes: bool,
    pub mentions_switches: bool,
    /// With their offsets in the piece, once its colours are removed.
    pub notices: Vec<(usize, Notice)>,
    /// The offsets of the lines that open one.
    pub blocks: Vec<usize>,
}

pub fn scan(text: &[u8]) -> Scan {
    let mut scan = Scan { lines: memchr::memchr_iter(b'\n', text).count() as u64, ..Scan::default() };
    let mut marked = lines_with_a_sign(text);
    scan.mentions_switches = memmem::find(text, b"sched_switch").is_some();
    scan.has_escapes = marked.iter().any(|(_, line)| line.contains(&colours::ESCAPE));
    scan.blocks =
        marked.iter().filter(|(_, line)| quoted::opening(line).is_some()).map(|&(at, _)| at).collect();
    let plain = if scan.has_escapes { colours::removed_from(text) } else { text.into() };
    if scan.has_escapes {
        marked = lines_with_a_sign(&plain);
    }
    let notice =
        |&(at, line): &(usize, &[u8])| Some((at, parse_notice(line).or_else(|| parse_header(line))?));
    scan.notices = marked.iter().filter_map(notice).collect();
    if let Some(first) = lines(&plain).find_map(Line::parse) {
        scan.first = Some(first.time);
        scan.has_bare_counts = first.is_bare_count;
        let all_times = || lines(&plain).filter_map(Line::parse).map(|line| line.time);
        scan.earliest = if seems_in_order(&plain) { scan.first } else { all_times().min() };
    }
    scan
}

/// Every notice, block and colour has one of these signs, and few other lines do. With their offsets.
fn lines_with_a_sign(text: &[u8]) -> Vec<(usize, &[u8])> {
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

/// Where each CPU's file follows the last, time starts again, and a short file can hide between two probes. So
/// a piece is trusted only if it is all of one CPU, or if its CPUs take turns.
fn seems_in_order(text: &[u8]) -> bool {
    let probe =
        |number: usize| lines(&text[line_start(text, text.len() * number / PROBES)..]).find_map(Line::parse);
    let last = text.rsplit(|&byte| byte == b'\n').find_map(|line| Line::parse(line.trim_ascii_end()));
    let probes: Vec<Line> = (0..PROBES).map_while(probe).chain(last).collect();
    let turns = probes.chunk_by(|a, b| a.cpu == b.cpu).count();
    let cpus = probes.iter().map(|line| line.cpu).collect::<FxHashSet<u32>>().len();
    probes.is_sorted_by_key(|line| line.time) && (turns == 1 || turns > cpus)
}
