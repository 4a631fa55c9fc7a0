//! perf.data, in file and pipe mode. The layouts are those of `linux/perf_event.h` and perf's `header.h`.

mod attr;
mod chunker;
mod coverage;
mod cut;
mod dating;
mod decode;
mod gather;
mod guess;
mod header;
mod index;
mod known_chains;
mod listing;
mod mappings;
mod purpose;
pub mod record;
mod scan;
mod simpleperf;
mod skippable;
mod stacks;
mod trailer;
#[cfg(target_os = "linux")]
pub mod write;

use std::collections::BTreeMap;
use std::ops::Range;

use super::linux::tracepoint::Tracepoints;
use super::linux::{Legend, Namespace};
use super::listing::Visit;
use super::reader::{Chunk, Cut, Decoded, Format, Index, Output, OwnRecords, Piece, Reader, Scratch};
use crate::base::error::Fallible;
use crate::base::monitor::Monitor;
use crate::event::{Kinds, Mark, Problems, Span, Time};
use crate::os::source::Source;
use crate::stacks::Collector;
use crate::stored::block::{self, Stored, Trailer};
use purpose::Purpose;

pub const FORMAT: Format = Format {
    id: "perf",
    title: "perf.data",
    extension: "data",
    recognise: header::recognise,
    open: index::open,
    read_trailer: trailer::read,
};

struct Perf {
    source: Source,
    header: header::Header,
    /// The file itself, or its records with compressed ones unpacked.
    records: Source,
    record_bytes: Range<u64>,
    tracepoints: Tracepoints,
    switches: SwitchSource,
    /// When a per-task recording's command was executed. It is running then, though no record says so.
    launch: Option<Time>,
    /// The times of the exits that the kernel wrote for tasks that it only stopped recording, in order.
    false_exits: Vec<Time>,
    /// Set if it was recorded in a container.
    namespace: Option<Namespace>,
    stacks: stacks::StackRecords,
    /// In file order.
    fleeting: Vec<skippable::Run>,
    /// Of each event.
    names: Vec<String>,
    legend: Legend,
    /// By type, the records that perf itself wrote and that runlane has no use for.
    unlisted: BTreeMap<u32, u64>,
    /// In pipe mode.
    own: OwnRecords,
    /// In file mode: the file with our blocks, and where they are.
    blocks: Option<(Source, Trailer)>,
}

/// A file can record each switch and exit in two ways, and only one is used.
#[derive(Clone, Copy, PartialEq, Eq)]
enum SwitchSource {
    None,
    Tracepoint,
    CpuWide,
    PerTask,
}

impl Perf {
    fn recorded_kinds(&self) -> Kinds {
        self.header
            .attrs
            .list
            .iter()
            .filter_map(|attr| attr.tracepoint)
            .fold(Kinds::NONE, |kinds, id| kinds | self.tracepoints.kinds(id))
    }
}

impl Reader for Perf {
    fn decode(&self, chunk: &Chunk, wanted: Kinds, scratch: &mut Scratch, out: &mut Decoded) -> Fallible<()> {
        let bytes = chunk.read(&self.records, &mut scratch.read, &mut out.problems)?;
        match chunk.detail {
            decode::PROFILER_TICKS => decode::profiler_ticks(self, bytes, out),
            _ => decode::decode(self, bytes, chunk.bytes.start, wanted, out),
        }
        Ok(())
    }

    fn has_stacks(&self) -> bool {
        !self.stacks.chunks.is_empty()
    }

    fn has_switch_stacks(&self) -> bool {
        let is_of_switches =
            |purpose: &Purpose| matches!(purpose, Purpose::Tracepoint | Purpose::Switch | Purpose::OffCpu);
        self.has_stacks() && purpose::choose(self, &self.names).0.iter().any(is_of_switches)
    }

    fn has_stack_copies(&self) -> bool {
        self.header.attrs.list.iter().any(attr::Attr::copies_stacks)
    }

    fn read_stacks(&self, _: &Index, out: &mut Collector, monitor: &Monitor) -> Fallible<()> {
        stacks::read(self, out, monitor)
    }

    fn has_unseen_activity(&self) -> bool {
        self.recorded_kinds().any_of(Kinds::ACTIVITY)
    }

    fn activity_chunks(&self, _: &Index, _: &Monitor) -> Fallible<Vec<Chunk>> {
        let is_needed = self.recorded_kinds().any_of(Kinds::INTERRUPTS)
            && self.header.attrs.list.iter().any(purpose::is_timer);
        let of_ticks = |chunk: &Chunk| Chunk {
            kinds: Kinds::INTERRUPTS,
            detail: decode::PROFILER_TICKS,
            ..chunk.clone()
        };
        Ok(self.stacks.chunks.iter().filter(|_| is_needed).map(of_ticks).collect())
    }

    fn legend(&self) -> &Legend {
        &self.legend
    }

    fn event_chunks(&self, _: &Index, span: Span, monitor: &Monitor) -> Fallible<Vec<Chunk>> {
        listing::chunks(self, span, monitor)
    }

    fn list(&self, chunk: &Chunk, scratch: &mut Scratch, visit: Visit) -> Fallible<()> {
        listing::list(self, chunk.read(&self.records, &mut scratch.read, &mut Problems::default())?, visit);
        Ok(())
    }

    fn unlisted(&self) -> Vec<(String, u64)> {
        self.unlisted.iter().map(|(&kind, &count)| (listing::record_name(kind).into_owned(), count)).collect()
    }

    /// In pipe mode trailing bytes are an error to perf, but it ignores a payload on FINISHED_ROUND.
    fn with_marks(&self, stored: &Stored, marks: &[Mark]) -> Fallible<Vec<Piece>> {
        const PAYLOAD_BYTES: usize = 32 << 10;
        if let Some((file, trailer)) = &self.blocks {
            return Ok(trailer::rewrite(
                file,
                *trailer,
                [stored.blocks_in_the_way(), block::encode_marks(marks)].concat(),
            )?);
        }
        let mut block = [stored.unknown_blocks(), block::encode_marks(marks)].concat();
        block.resize(block.len().next_multiple_of(8), b'\n');
        let records =
            block.chunks(PAYLOAD_BYTES).flat_map(|payload| record::encode(record::FINISHED_ROUND, payload));
        Ok(self.own.replaced_by(records.collect(), &self.source))
    }

    fn is_read_alike_in_a_cut(&self) -> bool {
        // A cut would take its first exec for the launch.
        let is_attached = self.switches == SwitchSource::PerTask && self.launch.is_none();
        self.namespace.is_none() && !is_attached
    }

    fn cut(&self, cut: &Cut, out: &mut Output) -> Fallible<()> {
        cut::write(self, cut, out)
    }
}
