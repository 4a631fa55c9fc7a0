//! What every format provides: an index of chunks, a decoder for them, a store for marks, and a cutter.

use std::fs::File;
use std::io::{self, BufWriter, Seek, SeekFrom, Write};
use std::ops::Range;
use std::sync::LazyLock;

use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use super::linux::{KernelEvent, Legend, LinuxRecord, Task};
use super::listing::Visit;
use super::payloads::Payloads;
use super::saved_index::SavedIndex;
use super::step::Step;
use crate::base::error::Fallible;
use crate::base::in_place;
use crate::base::monitor::Monitor;
use crate::event::{
    Clues, Coverage, CutPlan, Event, Kinds, Mark, OperatingSystem, Pid, Problems, Span, Time,
};
use crate::os::source::Source;
use crate::stacks::{Collector, UserChains};
use crate::stored::block::{self, Stored};

/// One row of the table of formats.
pub struct Format {
    /// As `info` prints it in JSON.
    pub id: &'static str,
    pub title: &'static str,
    pub extension: &'static str,
    /// Judges the first megabyte.
    pub recognise: fn(&[u8]) -> bool,
    /// Takes the file, and the other parts of a recording that is a folder.
    pub open: fn(&Source, &[Source], &mut SavedIndex, &Monitor) -> Fallible<Opened>,
    /// Reads our blocks alone, from a file whose index gave it a trailer.
    pub read_trailer: fn(&Source) -> io::Result<Stored>,
}

pub struct Opened {
    pub index: Index,
    pub reader: Box<dyn Reader>,
}

/// What a reader learns before it decodes anything.
#[derive(Default)]
pub struct Index {
    pub cpus: u32,
    pub os: OperatingSystem,
    /// How many wait reasons the compact switches of an ETL have, if it shows that.
    pub compact_wait_reasons: Option<u8>,
    /// Set by a format whose header gives time zero.
    pub zero: Option<Time>,
    /// The latest event of any kind, where the reader knows it.
    pub last: Option<Time>,
    pub wall_offset: Option<i64>,
    /// Their order breaks ties in time.
    pub chunks: Vec<Chunk>,
    /// Records found while indexing, which no chunk yields.
    pub notices: Vec<Record>,
    /// Events that were lost at a time that the trace does not give.
    pub unplaced_loss: u64,
    /// What the file says outright of its coverage. Its losses are among the notices or the records.
    pub coverage: Coverage,
    pub clues: Clues,
    pub problems: Problems,
    /// What the user should know, though nothing is wrong with the file.
    pub notes: Vec<String>,
    /// For a trace without switches: what it holds instead, and what to add.
    pub advice: Option<String>,
    pub stored: Stored,
    /// It is a web page, such as systrace writes.
    pub is_page: bool,
}

impl Index {
    /// Roughly how many records the trace has.
    pub fn weight(&self) -> u64 {
        self.chunks.iter().map(|chunk| u64::from(chunk.weight)).sum()
    }
}

/// A piece of the file that decodes on its own, on any thread.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Chunk {
    /// No record in it is earlier.
    pub start: Time,
    pub bytes: Range<u64>,
    /// Roughly how many records it yields.
    pub weight: u32,
    /// A pass that wants none of these does not read it.
    pub kinds: Kinds,
    /// For the reader's own use.
    pub detail: u32,
}

#[derive(Clone, Debug)]
pub struct Record {
    pub time: Time,
    pub body: Body,
}

const _: () = assert!(size_of::<Record>() <= 88);

#[derive(Clone, Debug)]
pub enum Body {
    Event(Event),
    /// Its meaning depends on what came before, so it is translated after the merge.
    Linux(LinuxRecord),
    /// From the plan of a cut, not from its events.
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

    pub fn push_step(out: &mut Vec<Record>, time: Time, cpu: u32, task: Task, step: Step) {
        Record::push_linux(out, time, cpu, task, KernelEvent::Step(step));
    }

    /// Whether it belongs to its own instant alone, and so must come in time order and within a cut's range.
    #[inline]
    pub fn is_momentary(&self) -> bool {
        match &self.body {
            Body::Event(event) => !event.kind().any_of(Kinds::LASTING),
            Body::Linux(record) => !record.event.kind().any_of(Kinds::LASTING),
            Body::Planned(_) => false,
        }
    }
}

/// The records of one chunk, in any order.
pub struct Decoded<Item = Record> {
    pub records: Vec<Item>,
    pub payloads: Payloads,
    pub problems: Problems,
    /// Those of [`Kinds::ACTIVITY`] that the chunk has, wanted or not, and perhaps other kinds.
    pub seen: Kinds,
    /// From its first event to its last, if a cut of another time needs none of them.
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
    pub read: Vec<u8>,
    pub unpacked: Vec<u8>,
    pub zstd: Option<zstd::bulk::Decompressor<'static>>,
}

impl Chunk {
    /// Its bytes, or as many as a file that shrank since it was indexed still has.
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
    /// The blocks to store: any that a later release added to the source, then the plan.
    pub block: &'a [u8],
    /// The blocks with its stacks and its tracks, which go before those. Either may be missing.
    pub large_blocks: &'a [u8],
    pub marks: &'a [Mark],
    /// What was unwound from the copies of stacks in the range. The cut has these in place of the copies.
    pub user_chains: &'a UserChains,
    /// Processes that do not live in the range, so that nothing of theirs is needed.
    pub absent_processes: &'a FxHashSet<Pid>,
    /// Chunks that need not be read, in the index's order.
    pub unneeded: &'a [&'a Chunk],
    pub monitor: &'a Monitor,
}

impl Cut<'_> {
    /// What ends a cut in a format whose tools pass over trailing bytes.
    pub fn write_trailer(&self, out: &mut Output) -> Fallible<()> {
        out.seek(SeekFrom::End(0))?;
        out.write_all(self.large_blocks)?;
        out.write_all(self.block)?;
        Ok(out.write_all(&block::encode_marks(self.marks))?)
    }
}

pub type Output = BufWriter<File>;

/// Part of a file that is being rewritten.
pub enum Piece {
    Keep(Range<u64>),
    New(Vec<u8>),
}

impl Piece {
    pub fn len(&self) -> u64 {
        match self {
            Piece::Keep(range) => range.end - range.start,
            Piece::New(bytes) => bytes.len() as u64,
        }
    }

    pub fn write_all(pieces: &[Piece], source: &Source, out: &mut dyn Write) -> io::Result<()> {
        pieces.iter().try_for_each(|piece| match piece {
            Piece::Keep(range) => source.copy(range.clone(), out),
            Piece::New(bytes) => out.write_all(bytes),
        })
    }
}

/// Where our marks are, in a file that is a plain run of records.
#[derive(Default)]
pub struct OwnRecords {
    /// In order.
    pub ranges: Vec<Range<u64>>,
    /// The end of the last whole record.
    pub records_end: u64,
}

impl OwnRecords {
    /// The new ones go before a torn last record, which would otherwise swallow them.
    pub fn replaced_by(&self, records: Vec<u8>, source: &Source) -> Vec<Piece> {
        let starts = [0].into_iter().chain(self.ranges.iter().map(|own| own.end));
        let ends = self.ranges.iter().map(|own| own.start).chain([self.records_end]);
        let others =
            starts.zip(ends).filter(|(start, end)| start < end).map(|(start, end)| Piece::Keep(start..end));
        others.chain([Piece::New(records), Piece::Keep(self.records_end..source.len())]).collect()
    }

    /// Of the file without them.
    pub fn identity(&self, source: &Source) -> io::Result<u64> {
        let kept = |piece: Piece| if let Piece::Keep(range) = piece { Some(range) } else { None };
        source.fingerprint_of(
            &self.replaced_by(Vec::new(), source).into_iter().filter_map(kept).collect::<Vec<_>>(),
        )
    }
}

pub trait Reader: Send + Sync {
    /// Decodes at least what `wanted` needs.
    fn decode(&self, chunk: &Chunk, wanted: Kinds, scratch: &mut Scratch, out: &mut Decoded) -> Fallible<()>;

    /// Whether it can yield Linux records.
    fn may_be_of_linux(&self) -> bool {
        true
    }

    /// Whether [`Self::read_stacks`] may find any. Some formats know only once every chunk has been decoded.
    fn has_stacks(&self) -> bool;

    /// Tells such a format what an earlier load found.
    fn expect_stacks(&self) {}

    /// Whether it may have those of switches and wake-ups, where a format can tell them from samples.
    fn has_switch_stacks(&self) -> bool {
        self.has_stacks()
    }

    /// Whether its samples hold raw memory of their threads' stacks.
    fn has_stack_copies(&self) -> bool {
        false
    }

    /// Takes a pass of its own, so that whatever shows no stack pays nothing for them.
    fn read_stacks(&self, index: &Index, out: &mut Collector, monitor: &Monitor) -> Fallible<()>;

    /// Whether it has activity that decoding the index's chunks does not come across.
    fn has_unseen_activity(&self) -> bool {
        false
    }

    /// The chunks with that activity. Finding them may take a walk of the file, which a load is spared.
    fn activity_chunks(&self, _: &Index, _: &Monitor) -> Fallible<Vec<Chunk>> {
        Ok(Vec::new())
    }

    fn legend(&self) -> &Legend {
        static NONE: LazyLock<Legend> = LazyLock::new(Legend::default);
        &NONE
    }

    /// Chunks that hold every event in the span once, and perhaps others, for [`Self::list`].
    fn event_chunks(&self, index: &Index, _: Span, _: &Monitor) -> Fallible<Vec<Chunk>> {
        Ok(index.chunks.clone())
    }

    /// Visits each event of such a chunk, in any order. A load has reported any damage.
    fn list(&self, chunk: &Chunk, scratch: &mut Scratch, visit: Visit) -> Fallible<()>;

    /// What else the file holds, which is not even listed, with how many of each.
    fn unlisted(&self) -> Vec<(String, u64)> {
        Vec::new()
    }

    /// The whole file with these marks in place of the stored ones. Not asked where a trailer can be replaced.
    fn with_marks(&self, _stored: &Stored, _marks: &[Mark]) -> Fallible<Vec<Piece>> {
        Err(io::Error::from(io::ErrorKind::Unsupported).into())
    }

    /// Whether a cut that has a switch gives the same events as its range. Not if reading takes ids or choices from the whole file.
    fn is_read_alike_in_a_cut(&self) -> bool {
        true
    }

    /// Writes a range in the same format.
    fn cut(&self, cut: &Cut, out: &mut Output) -> Fallible<()>;
}
