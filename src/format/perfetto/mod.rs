//! Perfetto traces: a run of protobuf packets, of which ftrace bundles and process trees matter here.

pub mod convert;
mod cut;
mod decode;
mod index;
mod marks;
mod schema;
mod wire;

use super::block::Stored;
use super::linux::state::StateTable;
use super::reader::{Chunk, Cut, Decoded, Format, Output, OwnRecords, Piece, Reader, Scratch};
use super::source::Source;
use crate::error::Fallible;
use crate::event::{Kinds, Mark};

pub const FORMAT: Format = Format {
    id: "perfetto",
    title: "Perfetto",
    extension: "pftrace",
    recognise: index::recognise,
    open: |file, _, monitor| index::open(file, monitor),
    read_trailer: Stored::from_trailer,
};

struct Perfetto {
    source: Source,
    /// The bundles of compressed packets, unpacked.
    unpacked: Option<Source>,
    states: StateTable,
    /// From the ftrace clock to the boot clock, where they differ.
    clock_offset: i64,
    own: OwnRecords,
}

/// A chunk's `detail` when its bytes are in [`Perfetto::unpacked`].
const IN_UNPACKED: u32 = 1;

impl Reader for Perfetto {
    fn decode(&self, chunk: &Chunk, wanted: Kinds, scratch: &mut Scratch, out: &mut Decoded) -> Fallible<()> {
        let source = self.unpacked.as_ref().filter(|_| chunk.detail == IN_UNPACKED).unwrap_or(&self.source);
        let packet = chunk.read(source, &mut scratch.read, &mut out.problems)?;
        let decoder = decode::Decoder { states: &self.states, clock_offset: self.clock_offset, wanted };
        if decoder.packet(packet, chunk.start, &mut out.records).is_none() {
            out.problems.damaged("part of the packet", chunk.bytes.start);
        }
        Ok(())
    }

    fn with_marks(&self, marks: &[Mark]) -> Fallible<Vec<Piece>> {
        Ok(self.own.replaced_by(marks::encode(marks), &self.source))
    }

    fn cut(&self, cut: &Cut, out: &mut Output) -> Fallible<()> {
        cut::write(self, cut, out)
    }
}
