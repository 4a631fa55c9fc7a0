//! An open perf.data: what indexing found out, which decoding, listing, stacks and cuts all work from.
//!
//! A *cut* is a time range of a trace, exported as a trace of its own. runlane's *blocks* are the data that it stores
//! in a trace file, such as the user's marks (comments on times). A *skippable run* is a sequence of records that each
//! matter only at their own time. A *chunk* is a piece of the file that decodes on its own.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::header::Header;
use super::pieces::Sketch;
use super::record::{self, RawRecord};
use super::skippable::SkippableRun;
use crate::base::error::Fallible;
use crate::event::{Kinds, Problems, Span, Time};
use crate::format::linux::tracepoint::Tracepoints;
use crate::format::linux::{KernelNames, Namespace, Task};
use crate::format::reader::gaps_between;
use crate::format::reader::{Chunk, MarkRecords};
use crate::os::source::{Source, Window};
use crate::stored::block::Trailer;

pub struct PerfFile {
    /// The file, without runlane's blocks at its end.
    pub source: Source,
    pub header: Header,
    /// Where records are read from: the file itself, or a temporary copy if they were compressed or in several files.
    pub records: Source,
    /// The byte range of `records` in which the records lie.
    pub record_bytes: Range<u64>,
    pub tracepoints: Tracepoints,
    pub switches: SwitchSource,
    /// When a per-task recording's command was executed. The command is running then, though no switch says so.
    pub launch: Option<Time>,
    /// The sorted times of the EXIT records that the kernel wrote for tasks that it only stopped recording.
    pub false_exits: Vec<Time>,
    /// Set if the file was recorded in a container.
    pub namespace: Option<Namespace>,
    pub stacks: StackIndex,
    /// Set if some of the records have not been scanned yet.
    pub sketch: Option<Sketch>,
    /// In file order.
    pub skippable_runs: Vec<SkippableRun>,
    /// The event name of each attribute.
    pub event_names: Vec<String>,
    /// The file's architecture, by which system call numbers are given names.
    pub legend: KernelNames,
    /// The path of each cgroup, by its id.
    pub cgroups: FxHashMap<u64, Vec<u8>>,
    /// By record type, how many records perf itself wrote that hold data which runlane does not read.
    pub unlisted: BTreeMap<u32, u64>,
    /// In pipe mode: the records that hold runlane's blocks.
    pub own_records: MarkRecords,
    /// In file mode: the whole file with runlane's blocks, and where those blocks are.
    pub blocks: Option<(Source, Trailer)>,
}

/// Which records the switches are taken from. A file can record each switch in two ways, and only one is used.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SwitchSource {
    None,
    /// Samples of `sched:sched_switch`.
    Tracepoint,
    /// SWITCH_CPU_WIDE records, from `--switch-events -a`. They name both tasks, but give no wait reason.
    CpuWide,
    /// SWITCH records, from `--switch-events` on some tasks. Each shows one task entering or leaving a CPU.
    PerTask,
}

/// What indexing found for the pass that reads stacks.
#[derive(Default)]
pub struct StackIndex {
    /// Chunks that cover all of the kernel's records. Empty if no event records where the code was.
    pub chunks: Vec<Chunk>,
    /// The indices of the attributes that wrote a sample without a tracepoint payload.
    pub sampled_events: BTreeSet<usize>,
    /// The BUILD_ID records, which a pipe has in place of the build id feature.
    pub build_ids: Vec<u8>,
    /// The bytes of the record with simpleperf's copy of the kernel's symbols.
    pub kallsyms: Option<Range<u64>>,
}

impl PerfFile {
    /// The kinds of event that the recorded tracepoints can yield.
    pub fn recorded_kinds(&self) -> Kinds {
        let tracepoint_ids = self.header.attrs.list.iter().filter_map(|attr| attr.tracepoint);
        tracepoint_ids.fold(Kinds::NONE, |kinds, id| kinds | self.tracepoints.kinds(id))
    }

    /// Whether the samples say which cgroup their threads are in.
    pub fn has_cgroups(&self) -> bool {
        !self.cgroups.is_empty() && self.header.attrs.list.iter().any(|attr| attr.has_cgroups())
    }

    /// The host's ids for a task that a record names. They differ only if the file was recorded in a container.
    #[inline]
    pub fn on_host(&self, task: Task, time: Time) -> Task {
        self.namespace.as_ref().map_or(task, |namespace| namespace.on_host(task, time))
    }

    /// The byte ranges that a cut or a list of `span` must read: all but the skippable runs outside `span`.
    pub fn needed_bytes(&self, span: Span) -> Vec<Range<u64>> {
        let skipped = self.skippable_runs.iter().filter(|run| !run.span.touches(span));
        gaps_between(skipped.map(|run| run.bytes.clone()), self.record_bytes.clone())
    }

    /// Visits each record in [`Self::needed_bytes`], with the bytes that it covers.
    pub fn walk_needed(
        &self,
        span: Span,
        mut visit: impl FnMut(Range<u64>, &RawRecord) -> Fallible<()>,
    ) -> Fallible<()> {
        let mut window = Window::default();
        for needed in self.needed_bytes(span) {
            // Ending the source here keeps the window from reading far ahead, into skipped bytes.
            let records = self.records.up_to(needed.end);
            record::walk(&records, needed, &mut window, &mut Problems::default(), &mut visit)?;
        }
        Ok(())
    }
}
