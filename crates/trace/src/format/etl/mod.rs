//! Windows Event Trace Log files, decoded without Windows.
//!
//! The layouts are from Geoff Chappell's NTWMI.H pages, the phnt headers and real traces.

mod activity;
mod buffer;
mod compact;
mod cut;
mod decode;
mod descriptions;
mod header;
mod index;
mod kernel_events;
mod listing;
mod marks;
mod masking;
mod providers;
mod record;
mod scan;
mod skippable;
mod stacks;
mod stamps;
mod undo;
mod wait_reasons;
mod writers;
mod xpress;

use std::sync::OnceLock;

pub use decode::thread_state;

use self::descriptions::Descriptions;
use super::listing::Visit;
use super::reader::{Chunk, Cut, Decoded, Format, Index, Output, Piece, Reader, Scratch};
use crate::base::error::Fallible;
use crate::base::monitor::Monitor;
use crate::event::{Kinds, Mark, Span, Tid, Time};
use crate::os::source::Source;
use crate::stacks::Collector;
use crate::stored::block::Stored;

pub const FORMAT: Format = Format {
    id: "etl",
    title: "ETL",
    extension: "etl",
    recognise: header::recognise,
    open: |file, _, saved, monitor| index::open(file, saved, monitor),
    read_trailer: Stored::from_trailer,
};

struct Etl {
    source: Source,
    header: header::Logfile,
    /// In file order. The first holds the logfile header.
    buffers: Vec<buffer::Buffer>,
    /// What each chunk's `detail` refers to.
    parts: Vec<Part>,
    /// Compact codes below this are wait reasons.
    wait_reasons: u8,
    largest_event: usize,
    descriptions: OnceLock<Descriptions>,
}

/// A run of events within one buffer.
struct Part {
    buffer: usize,
    /// Within the buffer's events, once unpacked.
    events: std::ops::Range<usize>,
    /// Its own events alone, unless they must be read again.
    sifted: Vec<u8>,
    /// The outgoing thread of the CPU's next compact entry, which is the incoming one of this part's last.
    next_outgoing: Option<Tid>,
}

/// In a chunk's `detail`, beside the number of a buffer that it is all of.
const WHOLE_BUFFER: u32 = 1 << 31;
const TYPICAL_EVENT_BYTES: u64 = 64;

impl Etl {
    /// One for each buffer that has events, each CPU's in order.
    fn whole_buffers(&self) -> Vec<Chunk> {
        let chunk = |number: usize| {
            let buffer = &self.buffers[number];
            let weight = ((buffer.bytes.end - buffer.bytes.start) / TYPICAL_EVENT_BYTES) as u32;
            let start = self.header.clock.time(buffer.first_ticks?);
            Some(Chunk {
                start,
                bytes: buffer.bytes.clone(),
                weight,
                kinds: Kinds::ACTIVITY,
                detail: WHOLE_BUFFER | number as u32,
            })
        };
        self.time_order().into_iter().filter_map(chunk).collect()
    }

    fn buffer_of(&self, whole: &Chunk) -> &buffer::Buffer {
        &self.buffers[(whole.detail & !WHOLE_BUFFER) as usize]
    }

    /// The first call reads them.
    fn descriptions(&self, monitor: &Monitor) -> Fallible<&Descriptions> {
        if let Some(known) = self.descriptions.get() {
            return Ok(known);
        }
        let read = Descriptions::read(self, monitor)?;
        Ok(self.descriptions.get_or_init(|| read))
    }
}

impl Reader for Etl {
    fn decode(&self, chunk: &Chunk, wanted: Kinds, scratch: &mut Scratch, out: &mut Decoded) -> Fallible<()> {
        if chunk.detail & WHOLE_BUFFER == 0 {
            return decode::decode(self, chunk, wanted, scratch, out);
        }
        let buffer = self.buffer_of(chunk);
        let descriptions = self.descriptions(&Monitor::default())?;
        activity::Decoder { etl: self, descriptions, cpu: buffer.cpu() }
            .buffer(buffer.events(&self.source, scratch)?.0, out);
        Ok(())
    }

    fn has_unseen_activity(&self) -> bool {
        self.buffers.iter().any(|buffer| buffer.holds.activity)
    }

    fn activity_chunks(&self, _: &Index, monitor: &Monitor) -> Fallible<Vec<Chunk>> {
        if !self.has_unseen_activity() {
            return Ok(Vec::new());
        }
        self.descriptions(monitor).map(|_| self.whole_buffers())
    }

    fn event_chunks(&self, index: &Index, span: Span, monitor: &Monitor) -> Fallible<Vec<Chunk>> {
        // The entries of a compact batch are earlier than any event of its buffer.
        let mut starts = vec![Time::MAX; self.buffers.len()];
        for chunk in &index.chunks {
            let start = &mut starts[self.parts[chunk.detail as usize].buffer];
            *start = chunk.start.min(*start);
        }
        let from_its_first = |chunk: Chunk| Chunk {
            start: chunk.start.min(starts[(chunk.detail & !WHOLE_BUFFER) as usize]),
            ..chunk
        };
        let is_late_enough =
            |chunk: &Chunk| !self.buffer_of(chunk).times.all.are_before(span.from, &self.header.clock);
        self.descriptions(monitor)?;
        Ok(self.whole_buffers().into_iter().filter(is_late_enough).map(from_its_first).collect())
    }

    fn list(&self, chunk: &Chunk, scratch: &mut Scratch, visit: Visit) -> Fallible<()> {
        let buffer = self.buffer_of(chunk);
        let descriptions = self.descriptions(&Monitor::default())?;
        listing::Lister { etl: self, descriptions, cpu: buffer.cpu(), visit }
            .buffer(buffer.events(&self.source, scratch)?.0);
        Ok(())
    }

    fn may_be_of_linux(&self) -> bool {
        false
    }

    fn has_stacks(&self) -> bool {
        self.buffers.iter().any(|buffer| buffer.code.has_stacks)
    }

    fn has_switch_stacks(&self) -> bool {
        self.buffers.iter().any(|buffer| buffer.code.has_switch_stacks)
    }

    fn read_stacks(&self, _: &Index, out: &mut Collector, monitor: &Monitor) -> Fallible<()> {
        stacks::read(self, out, monitor)
    }

    fn with_marks(&self, _: &Stored, marks: &[Mark]) -> Fallible<Vec<Piece>> {
        marks::rewrite(self, marks)
    }

    fn cut(&self, cut: &Cut, out: &mut Output) -> Fallible<()> {
        cut::write(self, cut, out)
    }
}
