//! What every format provides: an index of chunks, a decoder for them, a store for marks, and a cutter.
//!
//! A *chunk* is a piece of the file that decodes on its own. A *mark* is a user's annotation, saved in the trace. A
//! *cut* is a new trace that holds one time range of another. *Blocks* are runlane's own data within a trace.
//!
//! A cut's *plan* stores what its events alone cannot give, such as the threads' states at its start. A *load* is the
//! pass that builds the timeline from the scheduler's events. The *trailer* is the blocks at the end of a file. A
//! *momentary* event matters only at its own time, and a chunk with no other events is *skippable*.

use std::fs::File;
use std::io::{self, BufWriter, Seek, SeekFrom, Write};
use std::ops::Range;
use std::sync::LazyLock;

use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use super::linux::{KernelEvent, KernelNames, LinuxRecord, Task};
use super::listing::Visit;
use super::payloads::Payloads;
use super::saved_index::{SavedIndex, SavedScans};
use super::step::ActivityStep;
use crate::base::error::Fallible;
use crate::base::in_place;
use crate::base::monitor::Monitor;
use crate::event::{
    Coverage, CoverageHints, CutPlan, Event, Kinds, Mark, OperatingSystem, Pid, Problems, Span, Time,
};
use crate::os::source::{Source, Window};
use crate::stacks::{Collector, UserChains};
use crate::stored::block::{self, Stored};

/// One row of the table of formats.
pub struct Format {
    /// The format's name in JSON, such as that of `runlane info`.
    pub id: &'static str,
    /// The format's name for people.
    pub title: &'static str,
    pub extension: &'static str,
    /// Whether a file that starts with these bytes, a megabyte at most, is of this format.
    pub recognise: fn(&[u8]) -> bool,
    /// Indexes the file. The second argument has the other parts of a recording that is a folder.
    pub open: fn(&Source, &[Source], &mut SavedIndex, &Monitor) -> Fallible<Opened>,
    /// Reads only runlane's blocks, from a file whose index found them at its end.
    pub read_trailer: fn(&Source) -> io::Result<Stored>,
}

/// A trace that has been indexed and is ready to decode.
pub struct Opened {
    pub index: Index,
    pub reader: Box<dyn Reader>,
}

/// What a reader learns before it decodes anything.
#[derive(Default)]
pub struct Index {
    /// The number of CPUs, as far as indexing shows it.
    pub cpus: u32,
    pub os: OperatingSystem,
    /// For an ETL with compact switches: how many wait reasons its kernel has, if the trace shows that.
    pub compact_wait_reasons: Option<u8>,
    /// The trace's time zero, in a format whose header gives it.
    pub zero: Option<Time>,
    /// The time of the latest event, where the reader knows it.
    pub last: Option<Time>,
    /// Nanoseconds to add to a time in the trace to get Unix time.
    pub wall_offset: Option<i64>,
    /// The name of the machine that was recorded.
    pub host: Option<String>,
    /// The order of the chunks breaks ties between records with the same time.
    pub chunks: Vec<Chunk>,
    /// *Notices*: records found while indexing, which no chunk yields, such as losses of events.
    pub notices: Vec<Record>,
    /// The number of events that were lost at times that the trace does not give.
    pub unplaced_loss: u64,
    /// What the file states about which events it covers. Losses come separately, among the notices or the records.
    pub coverage: Coverage,
    /// The switches were made up by runlane's recorder, from samples of `/proc`.
    pub has_sampled_states: bool,
    /// Hints about which CPUs and times the recording covers, which are weighed together with what the events show.
    pub clues: CoverageHints,
    pub problems: Problems,
    /// What the user should know, though nothing is wrong with the file.
    pub notes: Vec<String>,
    /// For a trace without switches: a message on what it holds instead, and what to record as well.
    pub advice: Option<String>,
    /// runlane's own marks and blocks in the file.
    pub stored: Stored,
    /// Whether the trace is an HTML page, such as systrace writes.
    pub is_html: bool,
}

impl Index {
    /// Roughly how many records the trace has.
    pub fn weight(&self) -> u64 {
        self.chunks.iter().map(|chunk| u64::from(chunk.weight)).sum()
    }

    /// Whether the same records and notices make the same timeline under either index.
    pub fn loads_like(&self, other: &Index) -> bool {
        // There is no `..`, so that a new field must be thought of here.
        let Index {
            cpus,
            os,
            compact_wait_reasons,
            zero,
            last,
            wall_offset,
            unplaced_loss,
            coverage,
            has_sampled_states,
            clues,
            problems,
            host: _,
            chunks: _,
            notices: _,
            notes: _,
            advice: _,
            stored: _,
            is_html: _,
        } = other;
        self.cpus == *cpus
            && self.os == *os
            && self.compact_wait_reasons == *compact_wait_reasons
            && self.zero == *zero
            && self.last == *last
            && self.wall_offset == *wall_offset
            && self.unplaced_loss == *unplaced_loss
            && self.coverage == *coverage
            && self.has_sampled_states == *has_sampled_states
            && self.clues == *clues
            && self.problems == *problems
    }
}

/// A piece of the file that decodes on its own, on any thread.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Chunk {
    /// No record in the chunk is earlier than this.
    pub start: Time,
    pub bytes: Range<u64>,
    /// Roughly how many records the chunk yields.
    pub weight: u32,
    /// The kinds of event that the chunk may hold. A pass that wants none of them does not read it.
    pub kinds: Kinds,
    /// A number for the reader's own use, usually an index into a table of its own.
    pub detail: u32,
}

/// What a decoder yields and the merge puts in time order.
#[derive(Clone, Debug)]
pub struct Record {
    pub time: Time,
    pub body: Body,
}

// Every decoded event is written and read as a `Record`, so its size must not grow unnoticed.
const _: () = assert!(size_of::<Record>() <= 88);

#[derive(Clone, Debug)]
pub enum Body {
    /// An event that needs no translation.
    Event(Event),
    /// A Linux event, whose meaning depends on earlier events, so that it is translated after the merge.
    Linux(LinuxRecord),
    /// An event made from the plan that is stored in a cut, rather than from the cut's recorded events.
    Planned(Event),
}

impl From<Event> for Record {
    #[inline]
    fn from(event: Event) -> Record {
        Record { time: event.time(), body: Body::Event(event) }
    }
}

impl Record {
    #[inline(always)]
    pub fn push_linux(out: &mut Vec<Record>, time: Time, cpu: u32, task: Task, event: KernelEvent) {
        in_place::push(out, Record { time, body: Body::Linux(LinuxRecord { cpu, task, event }) });
    }

    /// Adds a *step*: a beginning, end or reading of a slice, counter, interrupt or disk request.
    pub fn push_step(out: &mut Vec<Record>, time: Time, cpu: u32, task: Task, step: ActivityStep) {
        Record::push_linux(out, time, cpu, task, KernelEvent::Step(step));
    }

    /// Whether the record matters only at its own time. A pass drops such a record if damage has put it too far
    /// from its time for the merge to order it, or if the trace is a cut and the record lies outside the cut's range.
    #[inline]
    pub fn is_momentary(&self) -> bool {
        match &self.body {
            Body::Event(event) => !event.kind().intersects(Kinds::LASTING),
            Body::Linux(record) => !record.event.kind().intersects(Kinds::LASTING),
            Body::Planned(_) => false,
        }
    }
}

/// The records of one chunk, in any order.
pub struct Decoded<Item = Record> {
    pub records: Vec<Item>,
    pub payloads: Payloads,
    pub problems: Problems,
    /// The kinds of [`Kinds::ACTIVITY`] (slices, counters, interrupts, disk requests) that the chunk holds, whether or
    /// not they were wanted. It may include other kinds.
    pub seen: Kinds,
    /// Set if the chunk has only momentary events, so that a cut of another time can skip it: the span of those events.
    pub skippable_span: Option<Span>,
}

impl<Item> Default for Decoded<Item> {
    fn default() -> Self {
        Decoded {
            records: Vec::new(),
            payloads: Payloads::default(),
            problems: Problems::default(),
            seen: Kinds::NONE,
            skippable_span: None,
        }
    }
}

/// Buffers that a decoding thread reuses.
#[derive(Default)]
pub struct Scratch {
    /// For bytes as the file has them.
    pub read: Vec<u8>,
    /// For bytes once they are decompressed.
    pub unpacked: Vec<u8>,
    /// For walking through records.
    pub window: Window,
    pub zstd: Option<zstd::bulk::Decompressor<'static>>,
}

impl Chunk {
    /// Reads the chunk's bytes. If the file has shrunk since it was indexed, returns what is left and reports
    /// a problem.
    pub fn read<'a>(
        &self,
        source: &Source,
        buffer: &'a mut Vec<u8>,
        problems: &mut Problems,
    ) -> io::Result<&'a [u8]> {
        let bytes = source.read(self.bytes.clone(), buffer)?;
        if (bytes.len() as u64) < self.bytes.end - self.bytes.start {
            problems.truncated("its events", self.bytes.start + bytes.len() as u64);
        }
        Ok(bytes)
    }
}

/// What to put in a cut.
pub struct Cut<'a> {
    pub plan: &'a CutPlan,
    /// The blocks to store: any in the source trace that only a later runlane understands, then the plan.
    pub block: &'a [u8],
    /// The blocks with the cut's stacks and tracks, which are stored before `block`. Either may be missing.
    pub large_blocks: &'a [u8],
    pub marks: &'a [Mark],
    /// The call chains unwound from the range's copies of stack memory. The cut stores the chains in place of
    /// the copies.
    pub user_chains: &'a UserChains,
    /// Processes that are not alive in the range, so that none of their records are needed.
    pub absent_processes: &'a FxHashSet<Pid>,
    /// Skippable chunks that lie outside the range and need not be read, in the index's order.
    pub unneeded: &'a [&'a Chunk],
    pub monitor: &'a Monitor,
}

impl Cut<'_> {
    /// Appends runlane's blocks and marks to the cut. This suits formats whose tools ignore trailing bytes.
    pub fn write_trailer(&self, out: &mut Output) -> Fallible<()> {
        out.seek(SeekFrom::End(0))?;
        out.write_all(self.large_blocks)?;
        out.write_all(self.block)?;
        Ok(out.write_all(&block::encode_marks(self.marks))?)
    }
}

/// The file that a cut or a rewritten trace goes to.
pub type Output = BufWriter<File>;

/// Part of a file that is being rewritten.
pub enum FilePiece {
    /// Bytes to copy from the old file.
    Keep(Range<u64>),
    /// Bytes that the old file does not have.
    New(Vec<u8>),
}

impl FilePiece {
    #[expect(clippy::len_without_is_empty, reason = "like a file's length, it is used as an offset")]
    pub fn len(&self) -> u64 {
        match self {
            FilePiece::Keep(range) => range.end - range.start,
            FilePiece::New(bytes) => bytes.len() as u64,
        }
    }

    /// Writes the file that `pieces` describe. `source` is the old file.
    pub fn write_all(pieces: &[FilePiece], source: &Source, out: &mut dyn Write) -> io::Result<()> {
        for piece in pieces {
            match piece {
                FilePiece::Keep(range) => source.copy(range.clone(), out)?,
                FilePiece::New(bytes) => out.write_all(bytes)?,
            }
        }
        Ok(())
    }
}

/// Where runlane's own records, which hold the marks, lie in a file that is a plain sequence of records.
#[derive(Default)]
pub struct MarkRecords {
    /// The byte ranges of runlane's records, in file order.
    pub ranges: Vec<Range<u64>>,
    /// The offset at which the file's last complete record ends.
    pub records_end: u64,
}

impl MarkRecords {
    /// The file with runlane's records removed and `records` added. These go before a truncated last record, which
    /// would otherwise swallow them.
    pub fn replaced_by(&self, records: Vec<u8>, source: &Source) -> Vec<FilePiece> {
        let mut pieces: Vec<FilePiece> = self.other_ranges().into_iter().map(FilePiece::Keep).collect();
        pieces.push(FilePiece::New(records));
        pieces.push(FilePiece::Keep(self.records_end..source.len()));
        pieces
    }

    /// A fingerprint of the file without runlane's records, which stays the same when marks change.
    pub fn identity(&self, source: &Source) -> io::Result<u64> {
        let mut ranges = self.other_ranges();
        ranges.push(self.records_end..source.len());
        source.fingerprint_of(&ranges)
    }

    /// The byte ranges before `records_end` that are not runlane's.
    fn other_ranges(&self) -> Vec<Range<u64>> {
        gaps_between(self.ranges.iter().cloned(), 0..self.records_end)
    }
}

/// The non-empty parts of `whole` that `ranges` leave uncovered. `ranges` must be sorted, and must not overlap.
pub fn gaps_between(ranges: impl Iterator<Item = Range<u64>>, whole: Range<u64>) -> Vec<Range<u64>> {
    let mut gaps = Vec::new();
    let mut start = whole.start;
    for range in ranges {
        gaps.push(start..range.start);
        start = range.end;
    }
    gaps.push(start..whole.end);
    gaps.retain(|gap| !gap.is_empty());
    gaps
}

/// The operations on an indexed trace, which each format implements.
pub trait Reader: Send + Sync {
    /// Decodes a chunk into `out`: at least the records that the `wanted` kinds of event need.
    fn decode(&self, chunk: &Chunk, wanted: Kinds, scratch: &mut Scratch, out: &mut Decoded) -> Fallible<()>;

    /// For a trace that was opened with only a sketch of its index: once every chunk has been decoded, the scans from
    /// which the whole index is made.
    fn completed_scans(&self) -> Option<SavedScans> {
        None
    }

    /// Whether [`Self::decode`] can yield [`Body::Linux`] records.
    fn may_yield_linux_records(&self) -> bool {
        true
    }

    /// Whether [`Self::read_stacks`] may find any stacks. Some formats know only once every chunk has been decoded.
    fn has_stacks(&self) -> bool;

    /// Makes [`Self::has_stacks`] true without decoding, because an earlier load of the same trace found stacks.
    fn expect_stacks(&self) {}

    /// Whether the trace may have stacks for switches and wake-ups. Not every format can tell those from
    /// samples' stacks.
    fn has_switch_stacks(&self) -> bool {
        self.has_stacks()
    }

    /// Whether the index alone shows that the trace has CPU samples, and all the events that it lost.
    fn has_indexed_cpu_samples(&self) -> bool {
        false
    }

    /// Whether the trace's samples hold raw copies of their threads' stack memory.
    fn has_stack_copies(&self) -> bool {
        false
    }

    /// Reads all stacks into `out`. This is a pass of its own, so that a command that shows no stacks does
    /// not pay for them.
    fn read_stacks(&self, index: &Index, out: &mut Collector, monitor: &Monitor) -> Fallible<()>;

    /// Whether the trace has activity (slices, counters, interrupts or disk requests) that the index's chunks
    /// do not yield.
    fn has_unindexed_activity(&self) -> bool {
        false
    }

    /// The chunks that yield the activity of [`Self::has_unindexed_activity`]. Finding them may take a walk through the
    /// file, which is why they are not in the index.
    fn activity_chunks(&self, _: &Index, _: &Monitor) -> Fallible<Vec<Chunk>> {
        Ok(Vec::new())
    }

    /// What the addresses and numbers in a Linux trace's events stand for, such as kernel symbols.
    fn legend(&self) -> &KernelNames {
        static NONE: LazyLock<KernelNames> = LazyLock::new(KernelNames::default);
        &NONE
    }

    /// The chunks to give to [`Self::list`]. They hold every event of the span exactly once, and perhaps other events.
    fn event_chunks(&self, index: &Index, _: Span, _: &Monitor) -> Fallible<Vec<Chunk>> {
        Ok(index.chunks.clone())
    }

    /// Visits each event in a chunk from [`Self::event_chunks`], in any order. Damage is not reported, as a
    /// load does that.
    fn list(&self, chunk: &Chunk, scratch: &mut Scratch, visit: Visit) -> Fallible<()>;

    /// The kinds of record that the file holds but [`Self::list`] does not visit, each with its count.
    fn unlisted(&self) -> Vec<(String, u64)> {
        Vec::new()
    }

    /// The whole file with these marks in place of the stored ones. Not called where replacing the file's
    /// trailer will do.
    fn with_marks(&self, _stored: &Stored, _marks: &[Mark]) -> Fallible<Vec<FilePiece>> {
        Err(io::Error::from(io::ErrorKind::Unsupported).into())
    }

    /// Whether reading a cut gives the same events as reading that range of this trace, provided that the range has a
    /// context switch. False if how the reader reads an event, such as which thread it is of, depends on the whole file.
    fn cut_reads_the_same(&self) -> bool {
        true
    }

    /// Writes a time range of the trace as a new file in the same format.
    fn cut(&self, cut: &Cut, out: &mut Output) -> Fallible<()>;
}
