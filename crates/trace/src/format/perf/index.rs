//! Opening a perf.data: its records are scanned in parallel, and compressed ones are unpacked first.

use std::ops::Range;

use super::attr::Attr;
use super::coverage::{self, Evidence};
use super::header::{self, Header, feature};
use super::scan::{self, Scan};
use super::stacks::StackRecords;
use super::{Perf, SwitchSource, gather, guess, purpose, record, trailer};
use crate::base::bytes::{text, u64_at, until_nul};
use crate::base::error::{ErrorKind, Fallible};
use crate::base::monitor::Monitor;
use crate::base::{limits, parallel};
use crate::event::{Event, Loss, ProblemKind, Problems, Time};
use crate::format::linux::tracepoint::Tracepoints;
use crate::format::linux::{Legend, Namespace, tracing_data};
use crate::format::reader::{Index, Opened, OwnRecords};
use crate::format::saved_index::SavedIndex;
use crate::os::source::{Source, Window};
use crate::stored::block::Stored;

const SEGMENT_BYTES: u64 = 8 << 20;

pub fn open(file: &Source, parts: &[Source], saved: &mut SavedIndex, monitor: &Monitor) -> Fallible<Opened> {
    let is_pipe = header::is_pipe(&file.bytes(0, 16)?);
    let mut index =
        Index { stored: if is_pipe { Stored::default() } else { trailer::read(file)? }, ..Index::default() };
    let source = index.stored.content(file);
    let header = Header::read(&source, source.len() < file.len(), &mut index.problems)?;
    let described = tracing_data::parse(&header.feature(&source, feature::TRACING_DATA)?);
    let is_described = described.is_some();
    let mut perf = Perf {
        records: source.up_to(header.data.end),
        record_bytes: header.data.clone(),
        tracepoints: described.unwrap_or_default(),
        switches: SwitchSource::None,
        launch: None,
        false_exits: Vec::new(),
        namespace: None,
        own: OwnRecords::default(),
        stacks: StackRecords::default(),
        fleeting: Vec::new(),
        names: Vec::new(),
        legend: Legend::default(),
        unlisted: Default::default(),
        blocks: index.stored.trailer.map(|trailer| (file.clone(), trailer)),
        source,
        header,
    };

    let (mut found, records_end) = saved.get_or_scan("records", || perf.scan_all(monitor))?;
    perf.own = OwnRecords { ranges: std::mem::take(&mut found.own), records_end };
    if is_pipe {
        index.stored.read_blocks(&found.own_bytes);
        index.stored.identity = perf.own.identity(&perf.source)?;
    }
    let inner_descriptions = perf.inner_descriptions(&found)?;
    let is_gathered = perf.gather(&found, parts, monitor, &mut index.problems)?;
    let lacks_descriptions =
        !is_described && perf.header.attrs.list.iter().any(|attr| attr.tracepoint.is_some());
    if lacks_descriptions {
        perf.tracepoints = match inner_descriptions {
            Some(tracepoints) => tracepoints,
            None => perf.guess_layouts(&mut index.problems)?,
        };
    }
    if is_gathered || lacks_descriptions {
        (found, _) = saved.get_or_scan("records with their descriptions", || perf.scan_all(monitor))?;
    }

    perf.choose_switches(&found, &mut index)?;
    perf.map_namespace(&found, saved, monitor, &mut index)?;
    let evidence = Evidence {
        source: &perf.source,
        header: &perf.header,
        scan: &found,
        switches: perf.switches,
        recorders: &perf.recorders(),
        namespace: perf.namespace.as_ref(),
    };
    evidence.describe(&mut index)?;
    let clock = perf.header.feature(&perf.source, feature::CLOCK_DATA)?;
    index.wall_offset =
        u64_at(&clock, 8).zip(u64_at(&clock, 16)).map(|(wall, own)| wall.wrapping_sub(own) as i64);
    place_losses(&found, &mut index);
    index.problems.merge(&found.problems);
    index.notices.extend(found.sightings.records(|time| time));
    index.chunks = found.chunks;
    perf.names = purpose::names(&perf)?;
    perf.unlisted = found.unlisted;
    // A program that really ran has been mapped by then.
    if perf.header.attrs.list.iter().any(Attr::has_mapping_records) {
        perf.false_exits = found.exits_at_exec;
        perf.false_exits.sort_unstable();
    }
    // Where a walk resumes after damage depends on how far it can look ahead.
    if !found.problems.has(ProblemKind::Damaged) {
        perf.fleeting = found.fleeting;
    }
    let machine = perf.header.feature(&perf.source, feature::ARCHITECTURE)?;
    perf.legend.machine = text(until_nul(machine.get(4..).unwrap_or_default()));
    perf.stacks = StackRecords {
        chunks: found.stack_chunks,
        sampled_events: found.sampled_events,
        build_ids: found.build_ids,
        kallsyms: found.kallsyms,
    };
    Ok(Opened { index, reader: Box::new(perf) })
}

fn place_losses(found: &Scan, index: &mut Index) {
    // LOST_SAMPLES repeats the totals of the LOST records.
    index.unplaced_loss = if found.losses.is_empty() { found.lost_samples } else { 0 };
    for lost in &found.losses {
        if lost.time == Time::MIN {
            index.unplaced_loss = index.unplaced_loss.saturating_add(lost.count);
        } else {
            let cpu = Some(lost.cpu).filter(|&cpu| (cpu as usize) < limits::CPUS);
            index
                .notices
                .push(Event::Loss(Loss::between(lost.after, lost.time, cpu, Some(lost.count))).into());
        }
    }
}

impl Perf {
    fn scan_all(&self, monitor: &Monitor) -> Fallible<(Scan, u64)> {
        scan_all(&self.records, &self.record_bytes, &self.header, &self.tracepoints, monitor)
    }

    fn inner_descriptions(&self, found: &Scan) -> Fallible<Option<Tracepoints>> {
        let Some(bytes) = &found.descriptions else { return Ok(None) };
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

    /// Whether the records were compressed or in several files, and are now elsewhere.
    fn gather(
        &mut self,
        found: &Scan,
        parts: &[Source],
        monitor: &Monitor,
        problems: &mut Problems,
    ) -> Fallible<bool> {
        let is_folder = self.header.features.contains_key(&feature::FOLDER);
        if is_folder && parts.is_empty() {
            let reason = "this is only the header of a `perf record --threads` recording; open its folder, with data.0 and the others in it";
            return Err(ErrorKind::Unreadable(reason.to_owned()));
        }
        if !is_folder && !found.has_compressed {
            return Ok(false);
        }
        let parts = if is_folder { parts } else { &[] };
        self.records = gather::plain_records(&self.records, &self.record_bytes, parts, monitor, problems)?;
        self.record_bytes = 0..self.records.len();
        Ok(true)
    }

    /// The events whose switches are used.
    fn recorders(&self) -> Vec<&Attr> {
        let records_them = |attr: &&Attr| match self.switches {
            SwitchSource::Tracepoint => attr.tracepoint.is_some_and(|id| self.tracepoints.is_switch(id)),
            SwitchSource::CpuWide | SwitchSource::PerTask => attr.has_switch_records(),
            SwitchSource::None => false,
        };
        self.header.attrs.list.iter().filter(records_them).collect()
    }

    fn choose_switches(&mut self, found: &Scan, index: &mut Index) -> Fallible<()> {
        let asks_for_records = self.header.attrs.list.iter().any(Attr::has_switch_records);
        // A per-task recording's tracepoint sees its threads leave, but never enter.
        self.switches = match found.first_task_switch {
            Some(_) => SwitchSource::PerTask,
            None if found.has_tracepoint_switches => SwitchSource::Tracepoint,
            None if found.has_cpu_wide_switches => SwitchSource::CpuWide,
            None if asks_for_records && found.first_exec.is_some() => SwitchSource::PerTask,
            None => SwitchSource::None,
        };
        self.launch = found.first_exec.filter(|&exec| {
            self.switches == SwitchSource::PerTask && found.first_task_switch.is_none_or(|first| exec < first)
        });
        if self.recorders().iter().any(|attr| !attr.has_times()) {
            self.switches = SwitchSource::None;
            self.launch = None;
            self.tracepoints = Tracepoints::default();
            let remedy = "record again with --timestamp, or without --per-thread";
            index.problems.add(ProblemKind::Clock, 1, || {
                format!("its switches have no times, so they were left out; {remedy}")
            });
            index.advice = Some(format!("The trace's switches have no times; {remedy}."));
        } else if self.switches == SwitchSource::None {
            let mut names = coverage::event_names(&self.header, &self.source)?;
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

    /// Only `sched_switch` is sure to give the host's id of every task that runs.
    fn map_namespace(
        &mut self,
        found: &Scan,
        saved: &mut SavedIndex,
        monitor: &Monitor,
        index: &mut Index,
    ) -> Fallible<()> {
        if !found.has_foreign_ids {
            return Ok(());
        }
        if !found.has_tracepoint_switches && self.switches != SwitchSource::None {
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
            monitor.reach(bytes.start)
        })?;
        Ok(namespace)
    }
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
        let mut all = Scan::default();
        let mut next = bytes.start;
        let mut records_end = bytes.start;
        for (segment, guessed) in segments.iter().zip(results) {
            monitor.reach(segment.start)?;
            let (found, walked) = match guessed {
                Some((guess, scanned)) if guess == next => scanned?,
                _ => scan(next..segment.end, &mut Window::default())?,
            };
            records_end = if walked.records_end > next { walked.records_end } else { records_end };
            next = walked.next;
            all.append(found);
        }
        Ok((all, records_end))
    })
}
