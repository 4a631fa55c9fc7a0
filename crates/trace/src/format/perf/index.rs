//! Opens a perf.data: reads its header, scans its records in parallel, and decides where its switches come from.
//! Compressed records are unpacked and then scanned again.
//!
//! The index's *notices* are records found while indexing, which no chunk (a separately decoded piece of the file)
//! yields. *Sightings* are each thread's first and last sample, for a trace without switches. runlane's *blocks* are
//! the data that it stores in a trace file, such as the user's marks (comments on times). The *saved index* caches the
//! results of scans.

use std::ops::Range;

use super::attr::Attr;
use super::coverage::RecordingSetup;
use super::file::{PerfFile, StackIndex, SwitchSource};
use super::header::{self, Header, feature};
use super::scan::{self, RecordScan};
use super::{gather, guess, purpose, record, trailer};
use crate::base::error::{ErrorKind, Fallible};
use crate::base::monitor::Monitor;
use crate::base::{limits, parallel};
use crate::event::{Event, Loss, ProblemKind, Problems, Time};
use crate::format::linux::tracepoint::Tracepoints;
use crate::format::linux::{KernelNames, Namespace, tracing_data};
use crate::format::reader::{Index, MarkRecords, Opened};
use crate::format::saved_index::SavedIndex;
use crate::os::source::{Source, Window};
use crate::stored::block::Stored;

/// How many bytes of records a worker scans at a time.
const SEGMENT_BYTES: u64 = 8 << 20;
/// The name in the saved index of the scan of all records.
pub const RECORDS_SCAN: &str = "records";

/// `parts` are the other files of a recording that is a folder.
pub fn open(file: &Source, parts: &[Source], saved: &mut SavedIndex, monitor: &Monitor) -> Fallible<Opened> {
    let (index, perf) = open_with(file, parts, saved, monitor, |perf| perf.scan_all(monitor))?;
    Ok(Opened { index, reader: Box::new(perf) })
}

/// Like [`open`], with `scan_records` in place of the scan of all records.
pub fn open_with(
    file: &Source,
    parts: &[Source],
    saved: &mut SavedIndex,
    monitor: &Monitor,
    scan_records: impl FnOnce(&PerfFile) -> Fallible<(RecordScan, u64)>,
) -> Fallible<(Index, PerfFile)> {
    let is_pipe = header::is_pipe(&file.bytes(0, header::PIPE_HEADER_BYTES)?);
    let stored = if is_pipe { Stored::default() } else { trailer::read(file)? };
    let mut index = Index { stored, ..Index::default() };
    let source = index.stored.content(file);
    let had_blocks = source.len() < file.len();
    let header = Header::read(&source, had_blocks, &mut index.problems)?;
    let described = tracing_data::parse(&header.feature(&source, feature::TRACING_DATA)?);
    let is_described = described.is_some();
    let mut perf = PerfFile {
        records: source.up_to(header.data.end),
        record_bytes: header.data.clone(),
        tracepoints: described.unwrap_or_default(),
        switches: SwitchSource::None,
        launch: None,
        false_exits: Vec::new(),
        namespace: None,
        own_records: MarkRecords::default(),
        stacks: StackIndex::default(),
        sketch: None,
        skippable_runs: Vec::new(),
        event_names: Vec::new(),
        legend: KernelNames::default(),
        cgroups: Default::default(),
        unlisted: Default::default(),
        blocks: index.stored.trailer.map(|trailer| (file.clone(), trailer)),
        source,
        header,
    };

    let (mut scanned, records_end) = saved.get_or_scan(RECORDS_SCAN, || scan_records(&perf))?;
    perf.own_records = MarkRecords { ranges: std::mem::take(&mut scanned.own_records), records_end };
    if is_pipe {
        index.stored.read_blocks(&scanned.own_bytes);
        index.stored.identity = perf.own_records.identity(&perf.source)?;
    }
    let inner_descriptions = perf.inner_descriptions(&scanned)?;
    let is_gathered = perf.gather(&scanned, parts, monitor, &mut index.problems)?;
    let lacks_descriptions =
        !is_described && perf.header.attrs.list.iter().any(|attr| attr.tracepoint.is_some());
    if lacks_descriptions {
        perf.tracepoints = match inner_descriptions {
            Some(tracepoints) => tracepoints,
            None => perf.guess_layouts(&mut index.problems)?,
        };
    }
    if is_gathered || lacks_descriptions {
        (scanned, _) = saved.get_or_scan("records with their descriptions", || perf.scan_all(monitor))?;
    }

    perf.choose_switches(&scanned, &mut index)?;
    perf.map_namespace(&scanned, saved, monitor, &mut index)?;
    let setup = RecordingSetup {
        source: &perf.source,
        header: &perf.header,
        scan: &scanned,
        switches: perf.switches,
        switch_events: &perf.switch_events(),
        namespace: perf.namespace.as_ref(),
    };
    setup.describe(&mut index)?;
    let clocks = perf.header.clock_readings(&perf.source)?;
    index.wall_offset = clocks.map(|(wall, trace_clock)| wall.wrapping_sub(trace_clock) as i64);
    place_losses(&scanned, &mut index);
    index.problems.merge(&scanned.problems);
    let unchanged_time = |time| time;
    index.notices.extend(scanned.sightings.records(unchanged_time));
    index.chunks = scanned.chunks;
    perf.event_names = purpose::event_names(&perf)?;
    perf.unlisted = scanned.unlisted;
    perf.cgroups = scanned.cgroups;
    // A program that really ran is mapped before it exits. So if mappings are recorded, an exit straight after an
    // exec means that the kernel stopped recording the task.
    if perf.header.attrs.list.iter().any(Attr::has_mapping_records) {
        perf.false_exits = scanned.exits_at_exec;
        perf.false_exits.sort_unstable();
    }
    // Nothing is skipped in a damaged file, since where a walk resumes after damage depends on how far it can look
    // ahead.
    if !scanned.problems.has(ProblemKind::Damaged) {
        perf.skippable_runs = scanned.skippable_runs;
    }
    perf.legend.machine = perf.header.text_feature(&perf.source, feature::ARCHITECTURE)?;
    index.host = Some(perf.header.text_feature(&perf.source, feature::HOST)?).filter(|name| !name.is_empty());
    perf.stacks = StackIndex {
        chunks: scanned.stack_chunks,
        sampled_events: scanned.sampled_events,
        build_ids: scanned.build_ids,
        kallsyms: scanned.kallsyms,
    };
    Ok((index, perf))
}

/// Turns LOST records into notices at their times, and counts the losses that have no time.
fn place_losses(scanned: &RecordScan, index: &mut Index) {
    // LOST_SAMPLES repeats the totals of the LOST records.
    index.unplaced_loss = if scanned.losses.is_empty() { scanned.lost_samples } else { 0 };
    for lost in &scanned.losses {
        if lost.time == Time::MIN {
            index.unplaced_loss = index.unplaced_loss.saturating_add(lost.count);
        } else {
            let cpu = Some(lost.cpu).filter(|&cpu| (cpu as usize) < limits::CPUS);
            let loss = Loss::between(lost.after, lost.time, cpu, Some(lost.count));
            index.notices.push(Event::Loss(loss).into());
        }
    }
}

impl PerfFile {
    fn scan_all(&self, monitor: &Monitor) -> Fallible<(RecordScan, u64)> {
        scan_all(&self.records, &self.record_bytes, &self.header, &self.tracepoints, monitor)
    }

    /// The tracepoint descriptions that simpleperf stores among its records, if the scan found any.
    fn inner_descriptions(&self, scanned: &RecordScan) -> Fallible<Option<Tracepoints>> {
        let Some(bytes) = &scanned.descriptions else { return Ok(None) };
        let size =
            limits::check_record("its tracepoint descriptions", bytes.end.saturating_sub(bytes.start))?;
        Ok(tracing_data::parse(&self.records.bytes(bytes.start, size as u64)?))
    }

    fn guess_layouts(&self, problems: &mut Problems) -> Fallible<Tracepoints> {
        problems.add(ProblemKind::Damaged, 1, || {
            "the descriptions of its tracepoints are missing, so switches and wake-ups were recognised by their usual 64-bit layout".to_owned()
        });
        guess::layouts(&self.records, &self.record_bytes, &self.header.attrs)
    }

    /// If the records are compressed or spread over several files, makes one plain copy of them and reads that from
    /// now on. Returns whether it did.
    fn gather(
        &mut self,
        scanned: &RecordScan,
        parts: &[Source],
        monitor: &Monitor,
        problems: &mut Problems,
    ) -> Fallible<bool> {
        let is_folder = self.header.features.contains_key(&feature::FOLDER);
        if is_folder && parts.is_empty() {
            let reason = "this is only the header of a `perf record --threads` recording; open its folder, with data.0 and the others in it";
            return Err(ErrorKind::Unreadable(reason.to_owned()));
        }
        if !is_folder && !scanned.has_compressed {
            return Ok(false);
        }
        let parts = if is_folder { parts } else { &[] };
        self.records = gather::plain_records(&self.records, &self.record_bytes, parts, monitor, problems)?;
        self.record_bytes = 0..self.records.len();
        Ok(true)
    }

    /// The events that the switches are taken from.
    fn switch_events(&self) -> Vec<&Attr> {
        let records_switches = |attr: &&Attr| match self.switches {
            SwitchSource::Tracepoint => attr.tracepoint.is_some_and(|id| self.tracepoints.is_switch(id)),
            SwitchSource::CpuWide | SwitchSource::PerTask => attr.has_switch_records(),
            SwitchSource::None => false,
        };
        self.header.attrs.list.iter().filter(records_switches).collect()
    }

    /// Sets `switches` and `launch`. If the file has no usable switches, it leaves advice in the index.
    fn choose_switches(&mut self, scanned: &RecordScan, index: &mut Index) -> Fallible<()> {
        let asks_for_records = self.header.attrs.list.iter().any(Attr::has_switch_records);
        // Per-task records win, since a tracepoint opened on tasks sees them leave a CPU but never enter.
        self.switches = match scanned.first_task_switch {
            Some(_) => SwitchSource::PerTask,
            None if scanned.has_tracepoint_switches => SwitchSource::Tracepoint,
            None if scanned.has_cpu_wide_switches => SwitchSource::CpuWide,
            None if asks_for_records && scanned.first_exec.is_some() => SwitchSource::PerTask,
            None => SwitchSource::None,
        };
        // The first exec is the launch of the recorded command if no per-task switch comes before it.
        self.launch = scanned.first_exec.filter(|&exec| {
            self.switches == SwitchSource::PerTask
                && scanned.first_task_switch.is_none_or(|first| exec < first)
        });
        if self.switch_events().iter().any(|attr| !attr.has_times()) {
            self.switches = SwitchSource::None;
            self.launch = None;
            self.tracepoints = Tracepoints::default();
            let remedy = "record again with --timestamp, or without --per-thread";
            index.problems.add(ProblemKind::Clock, 1, || {
                format!("its switches have no times, so they were left out; {remedy}")
            });
            index.advice = Some(format!("The trace's switches have no times; {remedy}."));
        } else if self.switches == SwitchSource::None {
            let mut names = self.header.event_names(&self.source)?;
            names.retain(|name| !name.starts_with("dummy"));
            let held = if names.is_empty() {
                String::new()
            } else {
                format!(", only samples of {}", names.join(", "))
            };
            index.advice = Some(format!(
                "The trace has no context switches{held}. Add `--switch-events --sample-cpu` to perf record, which needs no privileges."
            ));
        }
        Ok(())
    }

    /// For a file recorded in a container, maps its ids to the host's. Only `sched_switch` is sure to give the host's
    /// id of every task that runs, so if switches come from other records, the tracepoints are dropped instead.
    fn map_namespace(
        &mut self,
        scanned: &RecordScan,
        saved: &mut SavedIndex,
        monitor: &Monitor,
        index: &mut Index,
    ) -> Fallible<()> {
        if !scanned.has_foreign_ids {
            return Ok(());
        }
        if !scanned.has_tracepoint_switches && self.switches != SwitchSource::None {
            self.tracepoints = Tracepoints::default();
            let note = "The trace was recorded in a container. Its tracepoints have the host's ids, and were left out; add sched:sched_switch to match them.";
            index.notes.push(note.to_owned());
            return Ok(());
        }
        self.namespace = Some(saved.get_or_scan("namespace", || self.read_namespace(monitor))?);
        Ok(())
    }

    fn read_namespace(&self, monitor: &Monitor) -> Fallible<Namespace> {
        let mut namespace = Namespace::default();
        let window = &mut Window::default();
        let problems = &mut Problems::default();
        record::walk(&self.records, self.record_bytes.clone(), window, problems, |bytes, raw| {
            if let Some(stamp) = self.header.attrs.stamp(raw)
                && let Some(host) = scan::payload_tid(raw, stamp, &self.tracepoints)
            {
                namespace.learn(stamp.time(), stamp.task().tid, host);
            }
            monitor.advance_to(bytes.start)
        })?;
        Ok(namespace)
    }
}

/// Scans all records in parallel. Returns what it found, and the end of the last whole record.
///
/// Records have no index, so each worker guesses where the first record of its segment starts. Its result is used
/// only if the previous segment's scan ended exactly there. Otherwise the segment is scanned again.
fn scan_all(
    source: &Source,
    bytes: &Range<u64>,
    header: &Header,
    tracepoints: &Tracepoints,
    monitor: &Monitor,
) -> Fallible<(RecordScan, u64)> {
    let segments: Vec<Range<u64>> = bytes
        .clone()
        .step_by(SEGMENT_BYTES as usize)
        .map(|start| start..bytes.end.min(start + SEGMENT_BYTES))
        .collect();
    let scan = |range: Range<u64>, window: &mut Window| {
        scan::scan(source, range, &header.attrs, tracepoints, window)
    };
    // Gives the guessed offset of the segment's first record, and the scan from there.
    let guess_and_scan = |segment: &Range<u64>, window: &mut Window| {
        let guess = if segment.start == bytes.start {
            bytes.start
        } else {
            record::next_plausible(source, window, segment.clone()).ok().flatten()?
        };
        Some((guess, scan(guess..segment.end, window)))
    };
    monitor.begin("indexing", bytes.end);
    parallel::in_order(&segments, guess_and_scan, |results| {
        let mut whole_scan = RecordScan::default();
        let mut next = bytes.start;
        let mut records_end = bytes.start;
        for (segment, guessed) in segments.iter().zip(results) {
            monitor.advance_to(segment.start)?;
            let (segment_scan, walked) = match guessed {
                Some((guess, scanned)) if guess == next => scanned?,
                _ => scan(next..segment.end, &mut Window::default())?,
            };
            if walked.records_end > next {
                records_end = walked.records_end;
            }
            next = walked.next;
            whole_scan.append(segment_scan);
        }
        Ok((whole_scan, records_end))
    })
}
