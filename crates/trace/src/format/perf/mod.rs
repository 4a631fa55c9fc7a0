//! Reads, marks and cuts perf.data. The layouts are those of `linux/perf_event.h` and perf's `header.h`.
//!
//! In *file mode* a header lists the recorded events' *attributes*, the *records* follow, and *features* with
//! metadata end the file. In *pipe mode* attributes and features are records too.
//!
//! - `record`, `attr` and `header` parse those three parts, and `write` builds a new file's header and features.
//! - `index` opens a file into the `PerfFile` of `file`. It has `scan` divide the records, with `chunker` and
//!   `skippable`. `gather` unpacks them, `guess` replaces lost tracepoint descriptions, and `coverage` finds what was
//!   recorded. `sketch` puts off most of the scan until the records are decoded, and keeps it in `pieces`.
//! - `decode` yields scheduler events, `listing` raw events, and `stacks` stacks. `purpose` says what each event's
//!   samples are used for.
//! - `trailer` stores marks, and `cut` writes a time range to a new file.
//!
//! A *cut* is a time range of a trace, exported as a trace of its own. runlane's *blocks* are the data that it stores
//! in a trace file, such as the user's marks (comments on times). *Activity* is what a trace holds beside scheduling:
//! slices, counters, interrupts and disk requests. A *chunk* is a piece of the file that decodes on its own.

mod attr;
mod chunker;
mod coverage;
mod cut;
mod decode;
mod file;
mod gather;
mod guess;
mod header;
mod index;
mod listing;
mod pieces;
mod purpose;
pub mod record;
mod scan;
pub mod sketch;
mod skippable;
mod stacks;
mod trailer;
#[cfg(target_os = "linux")]
pub mod write;

use self::file::{PerfFile, SwitchSource};
use self::purpose::Purpose;
use super::linux::KernelNames;
use super::listing::Visit;
use super::reader::{Chunk, Cut, Decoded, FilePiece, Format, Index, Output, Reader, Scratch};
use super::saved_index::SavedScans;
use crate::base::error::Fallible;
use crate::base::monitor::Monitor;
use crate::event::{Kinds, Mark, Problems, Span};
use crate::stacks::Collector;
use crate::stored::block::{self, Stored};

pub const FORMAT: Format = Format {
    id: "perf",
    title: "perf.data",
    extension: "data",
    recognise: header::recognise,
    open: index::open,
    read_trailer: trailer::read,
};

impl Reader for PerfFile {
    fn decode(&self, chunk: &Chunk, wanted: Kinds, scratch: &mut Scratch, out: &mut Decoded) -> Fallible<()> {
        if let Some(sketch) = &self.sketch
            && chunk.detail >= decode::FIRST_UNSCANNED
        {
            return sketch.decode(self, chunk, wanted, &mut scratch.window, out);
        }
        let bytes = chunk.read(&self.records, &mut scratch.read, &mut out.problems)?;
        match chunk.detail {
            decode::FACTS_OF_SAMPLES => {
                decode::facts_of_samples(self, bytes, wanted.intersection(chunk.kinds), out)
            }
            _ => decode::decode(self, bytes, chunk.bytes.start, wanted, out),
        }
        Ok(())
    }

    fn completed_scans(&self) -> Option<SavedScans> {
        self.sketch.as_ref()?.completed(self)
    }

    fn has_stacks(&self) -> bool {
        !self.stacks.chunks.is_empty()
    }

    fn has_switch_stacks(&self) -> bool {
        let is_of_switches = |purpose: &Purpose| {
            matches!(purpose, Purpose::Tracepoint | Purpose::Switch | Purpose::OffCpu | Purpose::SeenWait)
        };
        self.has_stacks() && purpose::choose(self).purposes.iter().any(is_of_switches)
    }

    fn has_indexed_cpu_samples(&self) -> bool {
        let purposes = purpose::choose(self).purposes;
        self.stacks.sampled_events.iter().any(|&event| purposes[event] == Purpose::Sample)
    }

    fn has_stack_copies(&self) -> bool {
        self.header.attrs.list.iter().any(attr::Attr::copies_stacks)
    }

    fn read_stacks(&self, _: &Index, out: &mut Collector, monitor: &Monitor) -> Fallible<()> {
        stacks::read(self, out, monitor)
    }

    fn has_unindexed_activity(&self) -> bool {
        self.recorded_kinds().intersects(Kinds::ACTIVITY) || self.has_cgroups()
    }

    /// The chunks with samples that name cgroups, or that show which of the recorded interrupts a profiler caused.
    fn activity_chunks(&self, _: &Index, _: &Monitor) -> Fallible<Vec<Chunk>> {
        let mut kinds = if self.has_cgroups() { Kinds::CALLS } else { Kinds::NONE };
        if self.header.attrs.list.iter().any(purpose::is_timer) {
            kinds |= self.recorded_kinds().intersection(Kinds::INTERRUPTS);
        }
        if kinds == Kinds::NONE {
            return Ok(Vec::new());
        }
        let for_facts = |chunk: &Chunk| Chunk { kinds, detail: decode::FACTS_OF_SAMPLES, ..chunk.clone() };
        Ok(self.stacks.chunks.iter().map(for_facts).collect())
    }

    fn legend(&self) -> &KernelNames {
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

    /// In file mode the marks go in a feature of their own. In pipe mode they go in FINISHED_ROUND records, since
    /// perf ignores a payload on such a record but takes trailing bytes for an error.
    fn with_marks(&self, stored: &Stored, marks: &[Mark]) -> Fallible<Vec<FilePiece>> {
        const PAYLOAD_BYTES: usize = 32 << 10;
        if let Some((file, trailer)) = &self.blocks {
            let blocks = [stored.blocks_in_the_way(), block::encode_marks(marks)].concat();
            return Ok(trailer::rewrite(file, *trailer, blocks)?);
        }
        let mut block = [stored.unknown_blocks(), block::encode_marks(marks)].concat();
        block.resize(block.len().next_multiple_of(8), b'\n');
        let records =
            block.chunks(PAYLOAD_BYTES).flat_map(|payload| record::encode(record::FINISHED_ROUND, payload));
        Ok(self.own_records.replaced_by(records.collect(), &self.source))
    }

    fn cut_reads_the_same(&self) -> bool {
        // If perf attached to running tasks, a cut would mistake its first exec for the launch of a command.
        let is_attached = self.switches == SwitchSource::PerTask && self.launch.is_none();
        let is_in_container = self.namespace.is_some();
        !is_in_container && !is_attached
    }

    fn cut(&self, cut: &Cut, out: &mut Output) -> Fallible<()> {
        cut::write(self, cut, out)
    }
}
