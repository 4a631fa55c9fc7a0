//! Reads, marks, cuts and writes Perfetto traces.
//!
//! A trace is a run of protobuf *packets*. A *bundle* is a packet with a batch of one CPU's kernel events, where
//! switches and wake-ups are usually *compact*: stored as columns. Each writer's packets form a *sequence*, which can
//! *intern* a string: define it once, and then refer to it by an id.
//!
//! - `schema` and `names` have Perfetto's field numbers and names. `packets` walks the file, `values` reads common
//!   fields, and `clocks` and `sequence` work out each packet's time.
//! - `index` opens a trace into the `PerfettoFile` of `file`, with `chunk_detail`, `coverage`, `ftrace_names` and
//!   `samples`.
//! - `decode` and `other_kernels` yield scheduler events, `track_events` slices and counters, `listing` raw events,
//!   and `stacks` and `timebase` stacks.
//! - `marks` stores marks. `cut` writes a time range to a new file, with `cut_context`, `packet_times`, `withheld`,
//!   `masking` and `ending`.
//! - `convert` writes another format's range as Perfetto, with `bundles`, `write_activity` and `write_samples`.
//!
//! A *cut* is a time range of a trace, exported as a trace of its own. *Marks* are the user's comments on times.
//! *Activity* is what a trace holds beside scheduling: slices, counters, interrupts and disk requests. A *chunk* is a
//! piece of the file that decodes on its own.

mod bundles;
mod chunk_detail;
mod clocks;
pub mod convert;
mod coverage;
mod cut;
mod cut_context;
mod decode;
mod ending;
mod file;
mod ftrace_names;
mod index;
mod listing;
mod marks;
mod masking;
mod names;
mod other_kernels;
mod packet_times;
mod packets;
mod samples;
mod schema;
mod sequence;
mod stacks;
mod timebase;
mod track_events;
mod values;
mod withheld;
mod write_activity;
mod write_samples;

use self::chunk_detail::{GENERIC_RUN, IN_FILE};
use self::file::PerfettoFile;
use super::linux::KernelNames;
use super::listing::Visit;
use super::reader::{Chunk, Cut, Decoded, FilePiece, Format, Index, Output, Reader, Scratch};
use crate::base::error::Fallible;
use crate::base::monitor::Monitor;
use crate::base::wire;
use crate::event::{Kinds, Mark, Problems, Span};
use crate::stacks::Collector;
use crate::stored::block::Stored;

pub const FORMAT: Format = Format {
    id: "perfetto",
    title: "Perfetto",
    extension: "pftrace",
    recognise: packets::recognise,
    open: |file, _, saved, monitor| index::open(file, saved, monitor),
    read_trailer: Stored::from_trailer,
};

impl Reader for PerfettoFile {
    fn decode(&self, chunk: &Chunk, wanted: Kinds, scratch: &mut Scratch, out: &mut Decoded) -> Fallible<()> {
        let packet = chunk.read(self.source_of(chunk), &mut scratch.read, &mut out.problems)?;
        if let Some(events) = self.track_events_of(chunk) {
            events.decode(packet, out);
            // The problems are those of all track events, so only the first chunk reports them.
            if chunk.bytes.start == 0 {
                out.problems.merge(&events.problems);
            }
            return Ok(());
        }
        if chunk.detail == GENERIC_RUN {
            for field in wire::fields(packet) {
                let is_damaged = other_kernels::generic_packet(field.bytes, out).is_none();
                if is_damaged {
                    out.problems.damaged("a task's state among the packets", chunk.bytes.start);
                }
            }
            return Ok(());
        }
        let decoder = decode::PacketDecoder {
            states: &self.states,
            clock_offset: self.clock_offset,
            is_cut: self.is_cut,
            ftrace_names: &self.ftrace_names,
            generation: chunk_detail::generation(chunk),
            wanted,
        };
        let is_damaged = decoder.packet(packet, chunk.start, out).is_none();
        if is_damaged {
            out.problems.damaged("part of the packet", chunk.bytes.start);
        } else if chunk_detail::location(chunk) == IN_FILE && decode::is_skippable(packet) {
            let instants = out.records.iter().map(|record| Span::new(record.time, record.time));
            out.skippable_span = instants.reduce(Span::joined);
        }
        Ok(())
    }

    fn has_stacks(&self) -> bool {
        self.samples.may_be_of_switches || !self.samples.is_empty()
    }

    fn has_switch_stacks(&self) -> bool {
        self.samples.may_be_of_switches
    }

    fn read_stacks(&self, _: &Index, out: &mut Collector, monitor: &Monitor) -> Fallible<()> {
        stacks::read(self, out, monitor)
    }

    fn has_unindexed_activity(&self) -> bool {
        self.has_track_events
    }

    fn activity_chunks(&self, _: &Index, monitor: &Monitor) -> Fallible<Vec<Chunk>> {
        Ok(if self.has_track_events { self.track_events(monitor)?.chunks.clone() } else { Vec::new() })
    }

    fn legend(&self) -> &KernelNames {
        &self.legend
    }

    fn event_chunks(&self, index: &Index, _: Span, monitor: &Monitor) -> Fallible<Vec<Chunk>> {
        let mut chunks = index.chunks.clone();
        // CPU samples are listed along with the track events.
        if self.has_track_events || !self.samples.is_empty() {
            chunks.extend_from_slice(&self.track_events(monitor)?.chunks);
        }
        Ok(chunks)
    }

    fn list(&self, chunk: &Chunk, scratch: &mut Scratch, visit: Visit) -> Fallible<()> {
        let bytes = chunk.read(self.source_of(chunk), &mut scratch.read, &mut Problems::default())?;
        let generation = chunk_detail::generation(chunk);
        match self.track_events_of(chunk) {
            Some(events) => events.list(bytes, visit),
            None if chunk.detail == GENERIC_RUN => {
                listing::EventLister { trace: self, generation, visit }.packets(bytes)
            }
            None => listing::EventLister { trace: self, generation, visit }.packet(bytes),
        }
        Ok(())
    }

    fn unlisted(&self) -> Vec<(String, u64)> {
        self.unlisted.iter().map(|(&number, &count)| (names::of_packet(number), count)).collect()
    }

    fn with_marks(&self, _: &Stored, marks: &[Mark]) -> Fallible<Vec<FilePiece>> {
        Ok(self.mark_packets.replaced_by(marks::encode(marks), &self.source))
    }

    fn cut(&self, cut: &Cut, out: &mut Output) -> Fallible<()> {
        cut::write(self, cut, out)
    }
}
