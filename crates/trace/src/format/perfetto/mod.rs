//! Perfetto traces: a run of protobuf packets, above all ftrace bundles, process trees and track events.

mod bundles;
mod clocks;
pub mod convert;
mod coverage;
mod cut;
mod decode;
mod ending;
mod glossary;
mod index;
mod listing;
mod marks;
mod masking;
mod names;
mod other_kernels;
mod packet_times;
mod packets;
mod past;
mod samples;
mod schema;
mod stacks;
mod timebase;
mod track_events;
mod withheld;
mod write_activity;
mod write_samples;

use std::collections::BTreeMap;
use std::sync::OnceLock;

use self::track_events::TrackEvents;
use super::linux::Legend;
use super::linux::state::StateTable;
use super::listing::Visit;
use super::reader::{Chunk, Cut, Decoded, Format, Index, Output, OwnRecords, Piece, Reader, Scratch};
use crate::base::error::Fallible;
use crate::base::monitor::Monitor;
use crate::base::wire;
use crate::event::{Kinds, Mark, Problems, Span};
use crate::os::source::Source;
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

struct Perfetto {
    source: Source,
    /// The bundles of compressed packets, unpacked, and generic kernels' events.
    unpacked: Option<Source>,
    states: StateTable,
    /// From the ftrace clock to the boot clock, where they differ.
    clock_offset: i64,
    own: OwnRecords,
    is_cut: bool,
    samples: samples::Samples,
    glossary: glossary::Glossary,
    legend: Legend,
    /// It has packets that [`TrackEvents`] makes tracks of.
    has_track_events: bool,
    track_events: OnceLock<TrackEvents>,
    /// By their field's number, the packets that runlane has no use for.
    unlisted: BTreeMap<u32, u64>,
}

/// The low bits of a chunk's `detail`, above which is its generation in the glossary. It is one packet of the file, one in [`Perfetto::unpacked`], or a run there of the small
/// packets that generic kernels write, each with its tag and length.
const IN_FILE: u32 = 0;
const IN_UNPACKED: u32 = 1;
const GENERIC_RUN: u32 = 2;
/// In [`TrackEvents::notes`].
const NOTES: u32 = 3;
const PLACE_BITS: u32 = 2;

impl Perfetto {
    fn source_of(&self, chunk: &Chunk) -> &Source {
        let elsewhere = match chunk.detail % (1 << PLACE_BITS) {
            IN_FILE => None,
            NOTES => self.track_events.get().map(|events| &events.notes),
            _ => self.unpacked.as_ref(),
        };
        elsewhere.unwrap_or(&self.source)
    }

    /// The first call walks the file.
    fn track_events(&self, monitor: &Monitor) -> Fallible<&TrackEvents> {
        if let Some(known) = self.track_events.get() {
            return Ok(known);
        }
        let read = TrackEvents::read(self, monitor)?;
        Ok(self.track_events.get_or_init(|| read))
    }

    fn notes_of(&self, chunk: &Chunk) -> Option<&TrackEvents> {
        self.track_events.get().filter(|_| chunk.detail == NOTES)
    }
}

impl Reader for Perfetto {
    fn decode(&self, chunk: &Chunk, wanted: Kinds, scratch: &mut Scratch, out: &mut Decoded) -> Fallible<()> {
        let packet = chunk.read(self.source_of(chunk), &mut scratch.read, &mut out.problems)?;
        if let Some(events) = self.notes_of(chunk) {
            events.decode(packet, out);
            if chunk.bytes.start == 0 {
                out.problems.merge(&events.problems);
            }
            return Ok(());
        }
        if chunk.detail == GENERIC_RUN {
            for one in wire::fields(packet) {
                if other_kernels::generic_packet(one.bytes, out).is_none() {
                    out.problems.damaged("a task's state among the packets", chunk.bytes.start);
                }
            }
            return Ok(());
        }
        let decoder = decode::Decoder {
            states: &self.states,
            clock_offset: self.clock_offset,
            is_cut: self.is_cut,
            glossary: &self.glossary,
            generation: chunk.detail >> PLACE_BITS,
            wanted,
        };
        match decoder.packet(packet, chunk.start, out) {
            Some(()) if chunk.detail % (1 << PLACE_BITS) == IN_FILE && decode::is_skippable(packet) => {
                out.skippable_span =
                    out.records.iter().map(|record| Span::new(record.time, record.time)).reduce(Span::joined);
            }
            Some(()) => {}
            None => out.problems.damaged("part of the packet", chunk.bytes.start),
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

    fn has_unseen_activity(&self) -> bool {
        self.has_track_events
    }

    fn activity_chunks(&self, _: &Index, monitor: &Monitor) -> Fallible<Vec<Chunk>> {
        Ok(if self.has_track_events { self.track_events(monitor)?.chunks.clone() } else { Vec::new() })
    }

    fn legend(&self) -> &Legend {
        &self.legend
    }

    fn event_chunks(&self, index: &Index, _: Span, monitor: &Monitor) -> Fallible<Vec<Chunk>> {
        let has_notes = self.has_track_events || !self.samples.is_empty();
        Ok([&index.chunks[..], if has_notes { &self.track_events(monitor)?.chunks } else { &[] }].concat())
    }

    fn list(&self, chunk: &Chunk, scratch: &mut Scratch, visit: Visit) -> Fallible<()> {
        let bytes = chunk.read(self.source_of(chunk), &mut scratch.read, &mut Problems::default())?;
        let generation = chunk.detail >> PLACE_BITS;
        match self.notes_of(chunk) {
            Some(events) => events.list(bytes, visit),
            None if chunk.detail == GENERIC_RUN => {
                listing::Lister { trace: self, generation, visit }.packets(bytes)
            }
            None => listing::Lister { trace: self, generation, visit }.packet(bytes),
        }
        Ok(())
    }

    fn unlisted(&self) -> Vec<(String, u64)> {
        self.unlisted.iter().map(|(&number, &count)| (names::of_packet(number), count)).collect()
    }

    fn with_marks(&self, _: &Stored, marks: &[Mark]) -> Fallible<Vec<Piece>> {
        Ok(self.own.replaced_by(marks::encode(marks), &self.source))
    }

    fn cut(&self, cut: &Cut, out: &mut Output) -> Fallible<()> {
        cut::write(self, cut, out)
    }
}
