//! One look through a run of records, to divide it into chunks and find what the index needs.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use super::attr::{Attr, Attrs, Stamp};
use super::chunker::Chunker;
use super::purpose::DUMMY;
use super::record::{self, RawRecord, Walked};
use super::skippable::{Run, Runs, is_momentary};
use crate::base::bytes::{u32_at, u64_at};
use crate::base::error::Fallible;
use crate::event::{Kinds, Problems, Span, Time};
use crate::format::linux::tracepoint::Tracepoints;
use crate::format::linux::{NO_CPU, Namespace, Sightings};
use crate::format::reader::Chunk;
use crate::os::source::{Source, Window};

/// In the pass that reads stacks, this many bytes cost about as much as a scheduler event does.
const BYTES_PER_WEIGHT: u64 = 64;

#[derive(Serialize, Deserialize)]
pub struct Lost {
    pub cpu: u32,
    /// The CPU's record before it, if that lies in the same scan.
    pub after: Option<Time>,
    pub time: Time,
    pub count: u64,
}

/// Where an event was opened.
#[derive(Serialize, Deserialize)]
pub struct Opening {
    /// `None` for any.
    pub cpu: Option<u32>,
    pub is_on_a_task: bool,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Scan {
    pub chunks: Vec<Chunk>,
    /// All of the kernel's records, if any event says where the code was.
    pub stack_chunks: Vec<Chunk>,
    pub fleeting: Vec<Run>,
    /// The places of the attributes that have a sample without a payload.
    pub sampled_events: BTreeSet<usize>,
    /// Empty if any event records switches.
    pub sightings: Sightings,
    /// The records that a pipe has in place of a feature.
    pub build_ids: Vec<u8>,
    /// simpleperf's copy of the kernel's symbols.
    pub kallsyms: Option<Range<u64>>,
    pub losses: Vec<Lost>,
    pub lost_samples: u64,
    pub last_by_cpu: FxHashMap<u32, Time>,
    pub has_tracepoint_switches: bool,
    pub has_cpu_wide_switches: bool,
    pub first_task_switch: Option<Time>,
    pub first_exec: Option<Time>,
    /// The times of the exits that directly follow their task's exec, with no switch and no mapping between.
    pub exits_at_exec: Vec<Time>,
    pub has_compressed: bool,
    /// By the event's id.
    pub openings: FxHashMap<u64, Opening>,
    /// perf was given tasks to follow.
    pub lists_tasks: bool,
    /// The tasks that a per-task recording has switches of.
    pub own_tasks: FxHashSet<i32>,
    /// Signs of a pid namespace: a sample's tid is not its payload's, or a switch is from tid 0 to tid 0.
    pub has_foreign_ids: bool,
    pub has_idle_to_idle: bool,
    /// simpleperf's tracepoint descriptions.
    pub descriptions: Option<Range<u64>>,
    /// Our records, and their payloads.
    pub own: Vec<Range<u64>>,
    pub own_bytes: Vec<u8>,
    /// By type, the records that hold something and are not events.
    pub unlisted: BTreeMap<u32, u64>,
    pub problems: Problems,
}

impl Scan {
    /// Takes in the scan of the records that follow.
    pub fn append(&mut self, mut next: Scan) {
        for lost in &mut next.losses {
            lost.after = lost.after.or(self.last_by_cpu.get(&lost.cpu).copied());
        }
        self.chunks.append(&mut next.chunks);
        self.stack_chunks.append(&mut next.stack_chunks);
        self.fleeting.append(&mut next.fleeting);
        self.sampled_events.append(&mut next.sampled_events);
        self.exits_at_exec.append(&mut next.exits_at_exec);
        self.sightings.append(next.sightings);
        self.build_ids.append(&mut next.build_ids);
        self.kallsyms = self.kallsyms.take().or(next.kallsyms);
        self.losses.append(&mut next.losses);
        self.own.append(&mut next.own);
        self.own_bytes.append(&mut next.own_bytes);
        self.last_by_cpu.extend(next.last_by_cpu);
        self.openings.extend(next.openings);
        next.unlisted.into_iter().for_each(|(kind, count)| *self.unlisted.entry(kind).or_default() += count);
        self.own_tasks.extend(next.own_tasks);
        self.lost_samples = self.lost_samples.saturating_add(next.lost_samples);
        self.has_tracepoint_switches |= next.has_tracepoint_switches;
        self.has_cpu_wide_switches |= next.has_cpu_wide_switches;
        self.has_compressed |= next.has_compressed;
        self.lists_tasks |= next.lists_tasks;
        self.has_foreign_ids |= next.has_foreign_ids;
        self.has_idle_to_idle |= next.has_idle_to_idle;
        self.descriptions = self.descriptions.take().or(next.descriptions);
        self.first_task_switch = earliest(self.first_task_switch, next.first_task_switch);
        self.first_exec = earliest(self.first_exec, next.first_exec);
        self.problems.merge(&next.problems);
    }
}

/// The tid in a tracepoint's payload, which is the host's.
pub fn payload_tid(record: &RawRecord, stamp: Stamp, tracepoints: &Tracepoints) -> Option<i32> {
    stamp.attr.tracepoint.filter(|_| record.kind == record::SAMPLE && !stamp.attr.is_own_tracepoint())?;
    tracepoints.running_tid(stamp.attr.payload(record)?)
}

fn earliest(a: Option<Time>, b: Option<Time>) -> Option<Time> {
    a.into_iter().chain(b).min()
}

pub fn scan(
    source: &Source,
    range: Range<u64>,
    attrs: &Attrs,
    tracepoints: &Tracepoints,
    window: &mut Window,
) -> Fallible<(Scan, Walked)> {
    let has_code = |attr: &Attr| {
        attr.has_chains() || attr.samples_code() && attr.tracepoint.is_none() && attr.event() != DUMMY
    };
    let records_switches = |attr: &Attr| {
        attr.has_switch_records() || attr.tracepoint.is_some_and(|id| tracepoints.is_switch(id))
    };
    let has_stacks = attrs.list.iter().any(has_code);
    let mut scanner = Scanner {
        scan: Scan::default(),
        attrs,
        tracepoints,
        latest: (NO_CPU, Time::MIN),
        chunks: Chunker::new(),
        stack_chunks: has_stacks.then(Chunker::new),
        fleeting: Runs::new(),
        notes_sightings: has_stacks && !attrs.list.iter().any(records_switches),
        has_compared_ids: false,
        just_executed: None,
    };
    let mut problems = Problems::default();
    let mut expected = range.start;
    let walked = record::walk(source, range, window, &mut problems, |bytes, record| {
        if std::mem::replace(&mut expected, bytes.end) != bytes.start {
            scanner.chunks.end_chunk();
            scanner.stack_chunks.iter_mut().for_each(Chunker::end_chunk);
        }
        match attrs.stamp(record) {
            Some(stamp) => scanner.kernel_record(bytes, record, stamp),
            None => scanner.other_record(bytes, record),
        }
        Ok(())
    })?;
    scanner.leave_cpu();
    scanner.scan.chunks = scanner.chunks.finish();
    scanner.scan.stack_chunks = scanner.stack_chunks.map(Chunker::finish).unwrap_or_default();
    scanner.scan.fleeting = scanner.fleeting.finish();
    scanner.scan.problems.merge(&problems);
    Ok((scanner.scan, walked))
}

struct Scanner<'a> {
    scan: Scan,
    attrs: &'a Attrs,
    tracepoints: &'a Tracepoints,
    /// The CPU and time of the last record. Records come in long runs of one CPU.
    latest: (u32, Time),
    chunks: Chunker,
    stack_chunks: Option<Chunker>,
    fleeting: Runs,
    notes_sightings: bool,
    has_compared_ids: bool,
    /// The task whose exec is the last record, apart from samples.
    just_executed: Option<i32>,
}

impl Scanner<'_> {
    #[cold]
    fn leave_cpu(&mut self) {
        let (cpu, time) = self.latest;
        if time > Time::MIN {
            self.scan.last_by_cpu.insert(cpu, time);
        }
    }

    #[inline(always)]
    fn kernel_record(&mut self, bytes: Range<u64>, record: &RawRecord, stamp: Stamp) {
        let cpu = stamp.cpu();
        let time = stamp.time();
        let kinds = match (record.kind, stamp.attr.tracepoint) {
            (record::SAMPLE, Some(id)) => {
                if !self.has_compared_ids {
                    self.scan.has_tracepoint_switches |= self.tracepoints.is_switch(id);
                    self.compare_ids(record, stamp);
                }
                self.tracepoints.kinds(id)
            }
            (record::SAMPLE, None) => {
                self.scan.sampled_events.extend(self.attrs.list.element_offset(stamp.attr));
                Kinds::NONE
            }
            _ if self.side_band(record, stamp) => Kinds::OF_TASKS,
            _ => Kinds::NONE,
        };
        if time < self.latest.1 {
            self.chunks.step_back();
            self.stack_chunks.iter_mut().for_each(Chunker::step_back);
        }
        if kinds != Kinds::NONE {
            self.chunks.add(&bytes, time, kinds, 1);
        }
        if let Some(chunks) = &mut self.stack_chunks {
            chunks.add(&bytes, time, Kinds::ALL, 1 + ((bytes.end - bytes.start) / BYTES_PER_WEIGHT) as u32);
        }
        if is_momentary(record.kind) {
            self.fleeting.add(&bytes, time);
        }
        if self.notes_sightings && record.kind == record::SAMPLE && time > Time::MIN && time < Time::MAX {
            self.scan.sightings.add(stamp.task(), Span::new(time, time));
        }
        if cpu != self.latest.0 {
            self.leave_cpu();
        }
        self.latest = (cpu, time);
    }

    #[inline(never)]
    fn compare_ids(&mut self, record: &RawRecord, stamp: Stamp) {
        let host = payload_tid(record, stamp, self.tracepoints).unwrap_or(-1);
        self.scan.has_foreign_ids |= Namespace::is_sign_of_one(stamp.task().tid, host);
        // The idle task has the same id in every namespace, so it takes another task's switch to tell.
        self.has_compared_ids |= self.scan.has_tracepoint_switches && host > 0 && stamp.task().tid >= 0;
    }

    #[inline(never)]
    fn side_band(&mut self, record: &RawRecord, stamp: Stamp) -> bool {
        let cpu = stamp.cpu();
        let time = stamp.time();
        let tid = stamp.task().tid;
        let follows_its_exec = self.just_executed.take() == Some(tid);
        match record.kind {
            record::EXIT if follows_its_exec => self.scan.exits_at_exec.push(time),
            record::SWITCH => {
                self.scan.first_task_switch = earliest(self.scan.first_task_switch, Some(time));
                self.scan.own_tasks.insert(tid);
            }
            record::SWITCH_CPU_WIDE => {
                self.scan.has_cpu_wide_switches = true;
                self.scan.has_idle_to_idle |= tid == 0 && u32_at(record.body(), 4) == Some(0);
            }
            record::COMM if record.misc & record::MISC_OUT_OR_EXEC != 0 && time > Time::MIN => {
                self.scan.first_exec = earliest(self.scan.first_exec, Some(time));
                self.just_executed = Some(tid);
                self.scan.own_tasks.insert(tid);
            }
            record::LOST => {
                self.leave_cpu();
                let after = self.scan.last_by_cpu.get(&cpu).copied();
                let count = u64_at(record.body(), 8).unwrap_or(0);
                self.scan.losses.push(Lost { cpu, after, time, count });
            }
            record::LOST_SAMPLES => {
                self.scan.lost_samples =
                    self.scan.lost_samples.saturating_add(u64_at(record.body(), 0).unwrap_or(0))
            }
            _ => {}
        }
        matches!(
            record.kind,
            record::SWITCH | record::SWITCH_CPU_WIDE | record::COMM | record::FORK | record::EXIT
        )
    }

    #[cold]
    fn other_record(&mut self, bytes: Range<u64>, record: &RawRecord) {
        match record.kind {
            record::COMPRESSED | record::COMPRESSED2 => self.scan.has_compressed = true,
            record::FINISHED_ROUND if !record.body().is_empty() => {
                self.scan.own.push(bytes);
                self.scan.own_bytes.extend(record.body());
            }
            record::FINISHED_ROUND => self.fleeting.pass_over(&bytes),
            record::AUXTRACE | record::COUNTS => *self.scan.unlisted.entry(record.kind).or_default() += 1,
            record::BUILD_ID => self.scan.build_ids.extend(record.bytes),
            record::SIMPLEPERF_KALLSYMS => self.scan.kallsyms = Some(bytes),
            record::ID_INDEX => {
                let count = u64_at(record.body(), 0).unwrap_or(0) as usize;
                for entry in record.body().get(8..).unwrap_or_default().chunks_exact(32).take(count) {
                    let [id, _, cpu, tid] = [0, 8, 16, 24].map(|at| u64_at(entry, at).unwrap_or(0));
                    let cpu = u32::try_from(cpu as i32).ok();
                    let tid = tid as i32;
                    self.scan.openings.insert(id, Opening { cpu, is_on_a_task: tid >= 0 });
                }
            }
            record::THREAD_MAP => {
                self.scan.lists_tasks = u32_at(record.body(), 8).is_some_and(|pid| pid != u32::MAX)
            }
            _ if let Some(offset) = record.inner_descriptions_at() => {
                self.scan.descriptions = Some(bytes.start + offset..bytes.end);
            }
            ..record::ATTR => self.scan.problems.damaged("the record", bytes.start),
            _ => {}
        }
    }
}
