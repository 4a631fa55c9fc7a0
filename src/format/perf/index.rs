//! Opening a perf.data: its records are scanned in parallel, and compressed ones are unpacked first.

use std::ops::Range;

use super::header::{self, Header, feature};
use super::record::{self};
use super::scan::{self, Scan, earliest};
use super::{Perf, SwitchSource, gather, guess, trailer};
use crate::error::{ErrorKind, Fallible};
use crate::event::{Event, Loss, ProblemKind, Time};
use crate::format::block::Stored;
use crate::format::bytes::{u32_at, u64_at};
use crate::format::linux::tracepoint::Tracepoints;
use crate::format::linux::{NO_CPU, tracing_data};
use crate::format::reader::{Index, Opened, OwnRecords};
use crate::format::source::{Source, Window};
use crate::monitor::Monitor;
use crate::{limits, parallel};

const SEGMENT_BYTES: u64 = 8 << 20;

pub fn open(file: &Source, parts: &[Source], monitor: &Monitor) -> Fallible<Opened> {
    let is_pipe = header::is_pipe(&file.bytes(0, 16)?);
    let mut index =
        Index { stored: if is_pipe { Stored::default() } else { trailer::read(file)? }, ..Index::default() };
    let source = index.stored.content(file);
    let header = Header::read(&source, source.len() < file.len(), &mut index.problems)?;
    let described = tracing_data::parse(&header.feature(&source, feature::TRACING_DATA)?);
    let is_described = described.is_some();
    let mut tracepoints = described.unwrap_or_default();
    let (mut records, mut record_bytes) = (source.up_to(header.data.end), header.data.clone());

    let (mut found, records_end) = scan_all(&records, &record_bytes, &header, &tracepoints, monitor)?;
    let own = OwnRecords { ranges: std::mem::take(&mut found.own), records_end };
    if is_pipe {
        index.stored.read_blocks(&found.own_bytes);
        index.stored.identity = own.identity(&source)?;
    }
    let is_folder = header.features.contains_key(&feature::FOLDER);
    if is_folder && parts.is_empty() {
        let reason = "this is only the header of a `perf record --threads` recording; open its folder, with data.0 and the others in it";
        return Err(ErrorKind::Unreadable(reason.to_owned()));
    }
    let mut is_stale = found.has_compressed || is_folder;
    if is_stale {
        let parts = if is_folder { parts } else { &[] };
        records = gather::plain_records(&records, &record_bytes, parts, monitor, &mut index.problems)?;
        record_bytes = 0..records.len();
    }
    if !is_described && header.attrs.list.iter().any(|attr| attr.tracepoint.is_some()) {
        tracepoints = guess::layouts(&records, &record_bytes, &header.attrs)?;
        is_stale = true;
        index.problems.add(ProblemKind::Damaged, 1, || {
            "the descriptions of its tracepoints are missing, so switches and wake-ups were recognised by their usual 64-bit layout".to_owned()
        });
    }
    if is_stale {
        (found, _) = scan_all(&records, &record_bytes, &header, &tracepoints, monitor)?;
    }

    // A per-task recording's tracepoint sees its threads leave, but never enter.
    let switches = match found.first_task_switch {
        Some(_) => SwitchSource::PerTask,
        None if found.has_tracepoint_switches => SwitchSource::Tracepoint,
        None if found.has_cpu_wide_switches => SwitchSource::CpuWide,
        None if header.attrs.has_switch_records() && found.first_exec.is_some() => SwitchSource::PerTask,
        None => SwitchSource::None,
    };
    let launch = found.first_exec.filter(|&exec| {
        switches == SwitchSource::PerTask && found.first_task_switch.is_none_or(|first| exec < first)
    });
    let seen_cpus =
        found.last_by_cpu.keys().filter(|&&cpu| (cpu as usize) < limits::CPUS).max().map_or(0, |cpu| cpu + 1);
    let online =
        u32_at(&header.feature(&source, feature::CPU_COUNT)?, 4).filter(|_| seen_cpus > 0).unwrap_or(0);
    index.cpus = limits::check_cpus(seen_cpus.max(online).into())?;
    let clock = header.feature(&source, feature::CLOCK_DATA)?;
    index.wall_offset =
        u64_at(&clock, 8).zip(u64_at(&clock, 16)).map(|(wall, own)| wall.wrapping_sub(own) as i64);
    // LOST_SAMPLES repeats the totals of the LOST records.
    index.unplaced_loss = if found.losses.is_empty() { found.lost_samples } else { 0 };
    for lost in found.losses {
        match (lost.time, Some(lost.cpu).filter(|&cpu| cpu != NO_CPU)) {
            (Time::MIN, _) => index.unplaced_loss = index.unplaced_loss.saturating_add(lost.count),
            (time, cpu) => {
                index.notices.push(Event::Loss(Loss::between(lost.after, time, cpu, Some(lost.count))).into())
            }
        }
    }
    index.problems.merge(&found.problems);
    index.chunks = found.chunks;
    let blocks = index.stored.trailer.map(|trailer| (file.clone(), trailer));
    Ok(Opened {
        index,
        reader: Box::new(Perf {
            blocks,
            source,
            header,
            records,
            record_bytes,
            tracepoints,
            switches,
            launch,
            own,
        }),
    })
}

/// Records have no index, so each worker guesses where the first of its segment starts. A guess is used
/// only if the scan before it ends exactly there. Also returns the end of the last whole record.
fn scan_all(
    source: &Source,
    bytes: &Range<u64>,
    header: &Header,
    tracepoints: &Tracepoints,
    monitor: &Monitor,
) -> Fallible<(Scan, u64)> {
    let segments: Vec<Range<u64>> = bytes
        .clone()
        .step_by(SEGMENT_BYTES as usize)
        .map(|start| start..bytes.end.min(start + SEGMENT_BYTES))
        .collect();
    let scan = |range: Range<u64>, window: &mut Window| {
        scan::scan(source, range, &header.attrs, tracepoints, window)
    };
    let guess_and_scan = |segment: &Range<u64>, window: &mut Window| {
        let guess = if segment.start == bytes.start {
            Some(bytes.start)
        } else {
            record::next_plausible(source, window, segment.clone()).ok()?
        };
        Some((guess?, scan(guess?..segment.end, window)))
    };
    monitor.begin("indexing", bytes.end);
    parallel::in_order(&segments, guess_and_scan, |results| {
        let (mut all, mut next, mut records_end) = (Scan::default(), bytes.start, bytes.start);
        for (segment, guessed) in segments.iter().zip(results) {
            monitor.reach(segment.start)?;
            let (found, walked) = match guessed {
                Some((guess, scanned)) if guess == next => scanned?,
                _ => scan(next..segment.end, &mut Window::default())?,
            };
            records_end = if walked.records_end > next { walked.records_end } else { records_end };
            next = walked.next;
            append(&mut all, found);
        }
        Ok((all, records_end))
    })
}

fn append(all: &mut Scan, mut next: Scan) {
    for lost in &mut next.losses {
        lost.after = lost.after.or(all.last_by_cpu.get(&lost.cpu).copied());
    }
    all.chunks.append(&mut next.chunks);
    all.losses.append(&mut next.losses);
    all.own.append(&mut next.own);
    all.own_bytes.append(&mut next.own_bytes);
    all.last_by_cpu.extend(next.last_by_cpu);
    all.lost_samples = all.lost_samples.saturating_add(next.lost_samples);
    all.has_tracepoint_switches |= next.has_tracepoint_switches;
    all.has_cpu_wide_switches |= next.has_cpu_wide_switches;
    all.has_compressed |= next.has_compressed;
    all.first_task_switch = earliest(all.first_task_switch, next.first_task_switch);
    all.first_exec = earliest(all.first_exec, next.first_exec);
    all.problems.merge(&next.problems);
}
