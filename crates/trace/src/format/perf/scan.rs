//! Scans a range of records once, to divide it into chunks and collect what the index needs. Ranges are scanned in
//! parallel, and their results are appended in file order.
//!
//! A *chunk* is a piece of the file that decodes on its own. Its *weight* estimates the work of decoding it. A record's
//! *stamp* gives its event, task, time and CPU. A *skippable run* is a sequence of *momentary* records, which matter
//! only at their own time. runlane's *blocks* are the data that it stores in a trace file, such as the user's marks
//! (comments on times). A *side-band* record is a kernel record other than a sample.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use super::attr::{Attr, Attrs, DUMMY, RecordStamp};
use super::chunker::Chunker;
use super::record::{self, RawRecord, WalkEnd};
use super::skippable::{SkippableRun, SkippableRunFinder, is_momentary};
use crate::base::bytes::{u32_at, u64_at, until_nul};
use crate::base::error::Fallible;
use crate::event::{Kinds, Problems, Span, Time};
use crate::format::linux::tracepoint::Tracepoints;
use crate::format::linux::{NO_CPU, Namespace, Sightings};
use crate::format::reader::Chunk;
use crate::os::source::{Source, Window};

/// In the pass that reads stacks, this many bytes cost about as much as a scheduler event does.
const BYTES_PER_WEIGHT: u64 = 64;

/// A LOST record: the kernel dropped `count` records before `time`.
#[derive(Clone, Serialize, Deserialize)]
pub struct LostRecord {
    pub cpu: u32,
    /// The time of the CPU's previous record, if the scan has one.
    pub after: Option<Time>,
    pub time: Time,
    pub count: u64,
}

/// The CPU and task that one id of an event was opened on.
#[derive(Clone, Serialize, Deserialize)]
pub struct EventScope {
    /// `None` for any CPU.
    pub cpu: Option<u32>,
    pub is_on_a_task: bool,
}

/// What a scan found. It is kept in the saved index.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct RecordScan {
    /// The chunks with records that decode into events.
    pub chunks: Vec<Chunk>,
    /// Chunks that cover all of the kernel's records. Empty if no event records where the code was.
    pub stack_chunks: Vec<Chunk>,
    pub skippable_runs: Vec<SkippableRun>,
    /// The indices of the attributes that wrote a sample without a tracepoint payload.
    pub sampled_events: BTreeSet<usize>,
    /// Each thread's first and last sample. Empty if any event records switches.
    pub sightings: Sightings,
    /// The BUILD_ID records, which a pipe has in place of the build id feature.
    pub build_ids: Vec<u8>,
    /// The bytes of the record with simpleperf's copy of the kernel's symbols.
    pub kallsyms: Option<Range<u64>>,
    pub losses: Vec<LostRecord>,
    /// The total of the LOST_SAMPLES records.
    pub lost_samples: u64,
    /// The time of each CPU's last record.
    pub last_by_cpu: FxHashMap<u32, Time>,
    pub has_tracepoint_switches: bool,
    pub has_cpu_wide_switches: bool,
    /// The time of the earliest per-task SWITCH record.
    pub first_task_switch: Option<Time>,
    pub first_exec: Option<Time>,
    /// The times of the exits that directly follow their task's exec, with no switch and no mapping between.
    pub exits_at_exec: Vec<Time>,
    pub has_compressed: bool,
    /// By event id, from the ID_INDEX record.
    pub scopes: FxHashMap<u64, EventScope>,
    /// The THREAD_MAP record shows that perf was given tasks to follow.
    pub lists_tasks: bool,
    /// The tids with a per-task switch or an exec, which are those that a per-task recording followed.
    pub followed_tids: FxHashSet<i32>,
    /// A sample's tid differs from its payload's, which is a sign of a pid namespace.
    pub has_foreign_ids: bool,
    /// A switch goes from tid 0 to tid 0, which happens in a pid namespace, where all outside tasks are 0.
    pub has_idle_to_idle: bool,
    /// The bytes of simpleperf's tracepoint descriptions.
    pub descriptions: Option<Range<u64>>,
    /// The bytes of each record that holds runlane's blocks, in pipe mode.
    pub own_records: Vec<Range<u64>>,
    /// The payloads of `own_records`, joined.
    pub own_bytes: Vec<u8>,
    /// The path of each cgroup, by its id.
    pub cgroups: FxHashMap<u64, Vec<u8>>,
    /// By record type, how many records hold data that runlane does not read.
    pub unlisted: BTreeMap<u32, u64>,
    pub problems: Problems,
}

impl RecordScan {
    /// Adds the scan of the records that directly follow.
    pub fn append(&mut self, mut next: RecordScan) {
        for lost in &mut next.losses {
            lost.after = lost.after.or(self.last_by_cpu.get(&lost.cpu).copied());
        }
        self.chunks.append(&mut next.chunks);
        self.stack_chunks.append(&mut next.stack_chunks);
        self.skippable_runs.append(&mut next.skippable_runs);
        self.sampled_events.append(&mut next.sampled_events);
        self.exits_at_exec.append(&mut next.exits_at_exec);
        self.sightings.append(next.sightings);
        self.build_ids.append(&mut next.build_ids);
        self.kallsyms = self.kallsyms.take().or(next.kallsyms);
        self.losses.append(&mut next.losses);
        self.own_records.append(&mut next.own_records);
        self.own_bytes.append(&mut next.own_bytes);
        self.last_by_cpu.extend(next.last_by_cpu);
        self.scopes.extend(next.scopes);
        self.cgroups.extend(next.cgroups);
        for (kind, count) in next.unlisted {
            *self.unlisted.entry(kind).or_default() += count;
        }
        self.followed_tids.extend(next.followed_tids);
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

/// The running tid in a kernel tracepoint's payload, which is always the host's. `None` for any other record.
pub fn payload_tid(record: &RawRecord, stamp: RecordStamp, tracepoints: &Tracepoints) -> Option<i32> {
    if record.kind != record::SAMPLE || stamp.attr.tracepoint.is_none() || stamp.attr.is_own_tracepoint() {
        return None;
    }
    tracepoints.running_tid(stamp.attr.payload(record)?)
}

/// Whether any event records where the code was.
pub fn has_stacks(attrs: &Attrs) -> bool {
    let has_code = |attr: &Attr| {
        attr.has_chains() || attr.samples_code() && attr.tracepoint.is_none() && attr.event() != DUMMY
    };
    attrs.list.iter().any(has_code)
}

fn earliest(a: Option<Time>, b: Option<Time>) -> Option<Time> {
    a.into_iter().chain(b).min()
}

/// Scans the records that start in `range`. Also returns where the walk stopped.
pub fn scan(
    source: &Source,
    range: Range<u64>,
    attrs: &Attrs,
    tracepoints: &Tracepoints,
    window: &mut Window,
) -> Fallible<(RecordScan, WalkEnd)> {
    let records_switches = |attr: &Attr| {
        attr.has_switch_records() || attr.tracepoint.is_some_and(|id| tracepoints.is_switch(id))
    };
    let has_stacks = has_stacks(attrs);
    let mut scanner = RecordScanner {
        scan: RecordScan::default(),
        attrs,
        tracepoints,
        previous_cpu: NO_CPU,
        previous_time: Time::MIN,
        chunks: Chunker::new(),
        stack_chunks: if has_stacks { Some(Chunker::new()) } else { None },
        skippable_runs: SkippableRunFinder::new(),
        collects_sightings: has_stacks && !attrs.list.iter().any(records_switches),
        has_compared_ids: false,
        just_executed: None,
    };
    let mut problems = Problems::default();
    let mut previous_end = range.start;
    let walked = record::walk(source, range, window, &mut problems, |bytes, record| {
        // A chunk must not span damaged bytes.
        if bytes.start != previous_end {
            scanner.chunks.end_chunk();
            if let Some(stack_chunks) = &mut scanner.stack_chunks {
                stack_chunks.end_chunk();
            }
        }
        previous_end = bytes.end;
        match attrs.stamp(record) {
            Some(stamp) => scanner.kernel_record(bytes, record, stamp),
            None => scanner.other_record(bytes, record),
        }
        Ok(())
    })?;
    scanner.store_last_time();
    scanner.scan.chunks = scanner.chunks.finish();
    scanner.scan.stack_chunks = scanner.stack_chunks.map(Chunker::finish).unwrap_or_default();
    scanner.scan.skippable_runs = scanner.skippable_runs.finish();
    scanner.scan.problems.merge(&problems);
    Ok((scanner.scan, walked))
}

struct RecordScanner<'a> {
    scan: RecordScan,
    attrs: &'a Attrs,
    tracepoints: &'a Tracepoints,
    /// The CPU of the last kernel record. Records come in long runs of one CPU.
    previous_cpu: u32,
    previous_time: Time,
    chunks: Chunker,
    stack_chunks: Option<Chunker>,
    skippable_runs: SkippableRunFinder,
    /// The file has samples and no switches, so its threads must come from the samples.
    collects_sightings: bool,
    /// The samples so far have shown whether there is a pid namespace, so later ones need no check.
    has_compared_ids: bool,
    /// The tid whose exec is the last kernel record, not counting samples.
    just_executed: Option<i32>,
}

impl RecordScanner<'_> {
    /// Stores the last record's time in `last_by_cpu`. Doing so only when needed saves a hash look-up for each
    /// record.
    #[cold]
    fn store_last_time(&mut self) {
        if self.previous_time > Time::MIN {
            self.scan.last_by_cpu.insert(self.previous_cpu, self.previous_time);
        }
    }

    #[inline(always)]
    fn kernel_record(&mut self, bytes: Range<u64>, record: &RawRecord, stamp: RecordStamp) {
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
            _ => {
                let yields_events = self.side_band(record, stamp);
                if yields_events { Kinds::OF_TASKS } else { Kinds::NONE }
            }
        };
        if time < self.previous_time {
            self.chunks.step_back();
            if let Some(stack_chunks) = &mut self.stack_chunks {
                stack_chunks.step_back();
            }
        }
        if kinds != Kinds::NONE {
            let weight = 1;
            self.chunks.add(&bytes, time, kinds, weight);
        }
        if let Some(chunks) = &mut self.stack_chunks {
            let weight = 1 + ((bytes.end - bytes.start) / BYTES_PER_WEIGHT) as u32;
            chunks.add(&bytes, time, Kinds::ALL, weight);
        }
        if is_momentary(record.kind) {
            self.skippable_runs.add(&bytes, time);
        }
        if self.collects_sightings && record.kind == record::SAMPLE && time > Time::MIN && time < Time::MAX {
            self.scan.sightings.add(stamp.task(), Span::new(time, time));
        }
        if cpu != self.previous_cpu {
            self.store_last_time();
        }
        self.previous_cpu = cpu;
        self.previous_time = time;
    }

    /// Checks a tracepoint's sample for signs of a pid namespace.
    #[inline(never)]
    fn compare_ids(&mut self, record: &RawRecord, stamp: RecordStamp) {
        const UNKNOWN_TID: i32 = -1;
        let host = payload_tid(record, stamp, self.tracepoints).unwrap_or(UNKNOWN_TID);
        self.scan.has_foreign_ids |= Namespace::ids_show_namespace(stamp.task().tid, host);
        // Checking can stop once switches have been seen and a task other than idle has been compared. The idle task
        // has the same id in every namespace, so it shows nothing.
        self.has_compared_ids |= self.scan.has_tracepoint_switches && host > 0 && stamp.task().tid >= 0;
    }

    /// Takes note of a kernel record other than a sample, and returns whether it decodes into events.
    #[inline(never)]
    fn side_band(&mut self, record: &RawRecord, stamp: RecordStamp) -> bool {
        let cpu = stamp.cpu();
        let time = stamp.time();
        let tid = stamp.task().tid;
        let follows_its_exec = self.just_executed == Some(tid);
        self.just_executed = None;
        match record.kind {
            record::EXIT if follows_its_exec => self.scan.exits_at_exec.push(time),
            record::SWITCH => {
                self.scan.first_task_switch = earliest(self.scan.first_task_switch, Some(time));
                self.scan.followed_tids.insert(tid);
            }
            record::SWITCH_CPU_WIDE => {
                self.scan.has_cpu_wide_switches = true;
                let other_tid = u32_at(record.body(), 4);
                self.scan.has_idle_to_idle |= tid == 0 && other_tid == Some(0);
            }
            record::COMM if record.misc & record::MISC_OUT_OR_EXEC != 0 && time > Time::MIN => {
                self.scan.first_exec = earliest(self.scan.first_exec, Some(time));
                self.just_executed = Some(tid);
                self.scan.followed_tids.insert(tid);
            }
            record::LOST => {
                self.store_last_time();
                let after = self.scan.last_by_cpu.get(&cpu).copied();
                let count = u64_at(record.body(), 8).unwrap_or(0);
                self.scan.losses.push(LostRecord { cpu, after, time, count });
            }
            record::CGROUP => {
                if let Some((id, path)) = record.body().split_first_chunk() {
                    self.scan.cgroups.insert(u64::from_le_bytes(*id), until_nul(path).to_vec());
                }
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

    /// Takes note of a record without a stamp: one that perf or runlane wrote, or a damaged one.
    #[cold]
    fn other_record(&mut self, bytes: Range<u64>, record: &RawRecord) {
        match record.kind {
            record::COMPRESSED | record::COMPRESSED2 => self.scan.has_compressed = true,
            record::FINISHED_ROUND if !record.body().is_empty() => {
                self.scan.own_records.push(bytes);
                self.scan.own_bytes.extend(record.body());
            }
            record::FINISHED_ROUND => self.skippable_runs.pass_over(&bytes),
            record::AUXTRACE | record::COUNTS => *self.scan.unlisted.entry(record.kind).or_default() += 1,
            record::BUILD_ID => self.scan.build_ids.extend(record.bytes),
            record::SIMPLEPERF_KALLSYMS => self.scan.kallsyms = Some(bytes),
            record::ID_INDEX => {
                let count = u64_at(record.body(), 0).unwrap_or(0) as usize;
                // Each entry has an event id, an index, a CPU and a tid. The last two are -1 for any.
                for entry in record.body().get(8..).unwrap_or_default().chunks_exact(32).take(count) {
                    let [id, _, cpu, tid] = [0, 8, 16, 24].map(|offset| u64_at(entry, offset).unwrap_or(0));
                    let cpu = u32::try_from(cpu as i32).ok();
                    let tid = tid as i32;
                    self.scan.scopes.insert(id, EventScope { cpu, is_on_a_task: tid >= 0 });
                }
            }
            record::THREAD_MAP => {
                // The first entry's id follows the 8-byte count. It is -1 if perf follows no particular task.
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
