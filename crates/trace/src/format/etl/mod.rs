//! Windows Event Trace Log files, decoded without Windows.
//!
//! An ETL is a sequence of *buffers*, each of which holds one CPU's events. The layouts are from Geoff Chappell's
//! NTWMI.H pages, the phnt headers and real traces.
//!
//! | Files | Their job |
//! |---|---|
//! | `header`, `buffer`, `xpress`, `record`, `payload`, `compact` | The layouts of the file, its buffers and their events |
//! | `index`, `scan`, `contents`, `wait_reasons`, `writers` | Opening: one scan of every buffer |
//! | `file` | The indexed file, which all passes share |
//! | `decode` | Scheduler events |
//! | `activity`, `descriptions`, `providers` | Interrupts, disk requests and providers' slices, and what they refer to |
//! | `stacks` | Samples and stacks |
//! | `listing`, `kernel_events` | Every event, with its fields |
//! | `marks`, `undo` | Saving marks, and restoring the original file |
//! | `cut`, `skippable`, `lifetimes`, `masking` | Writing a time range as a new file |
//! | `packer`, `stamps` | New buffers, for marks and cuts |
//!
//! A *cut* is a time range of a trace, exported as a trace of its own. A *mark* is a user's comment on an instant or a
//! range. A *provider* is a source of Windows events, identified by a GUID. *Activity* is what a trace holds beside
//! scheduling: slices (named pieces of work), counters, interrupts and disk requests.

mod activity;
mod buffer;
mod compact;
mod contents;
mod cut;
mod decode;
mod descriptions;
mod file;
mod header;
mod index;
mod kernel_events;
mod lifetimes;
mod listing;
mod marks;
mod masking;
mod packer;
mod payload;
mod provider_slices;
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

pub use decode::thread_state;

use self::file::Etl;
use super::listing::Visit;
use super::reader::{Chunk, Cut, Decoded, FilePiece, Format, Index, Output, Reader, Scratch};
use crate::base::error::Fallible;
use crate::base::monitor::Monitor;
use crate::event::{Kinds, Mark, Span};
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

impl Reader for Etl {
    fn decode(&self, chunk: &Chunk, wanted: Kinds, scratch: &mut Scratch, out: &mut Decoded) -> Fallible<()> {
        if !file::is_whole_buffer(chunk) {
            return decode::decode(self, chunk, wanted, scratch, out);
        }
        let buffer = self.buffer_of(chunk);
        let descriptions = self.descriptions(&Monitor::default())?;
        let (events, _) = buffer.events(&self.source, scratch)?;
        activity::ActivityDecoder { etl: self, descriptions, cpu: buffer.cpu() }.decode_buffer(events, out);
        Ok(())
    }

    fn has_unindexed_activity(&self) -> bool {
        self.buffers.iter().any(|buffer| buffer.contents.has_activity)
    }

    fn activity_chunks(&self, _: &Index, monitor: &Monitor) -> Fallible<Vec<Chunk>> {
        if !self.has_unindexed_activity() {
            return Ok(Vec::new());
        }
        // Read the descriptions here, where there is a monitor, and not in the first worker that needs them.
        self.descriptions(monitor)?;
        Ok(self.whole_buffer_chunks())
    }

    fn event_chunks(&self, index: &Index, span: Span, monitor: &Monitor) -> Fallible<Vec<Chunk>> {
        self.descriptions(monitor)?;
        Ok(self.chunks_to_list(&index.chunks, span))
    }

    fn list(&self, chunk: &Chunk, scratch: &mut Scratch, visit: Visit) -> Fallible<()> {
        let buffer = self.buffer_of(chunk);
        let descriptions = self.descriptions(&Monitor::default())?;
        let (events, _) = buffer.events(&self.source, scratch)?;
        listing::BufferLister { etl: self, descriptions, cpu: buffer.cpu(), visit }.list_buffer(events);
        Ok(())
    }

    fn may_yield_linux_records(&self) -> bool {
        false
    }

    fn has_stacks(&self) -> bool {
        self.buffers.iter().any(|buffer| buffer.contents.has_stacks)
    }

    fn has_switch_stacks(&self) -> bool {
        self.buffers.iter().any(|buffer| buffer.contents.has_switch_stacks)
    }

    fn read_stacks(&self, _: &Index, out: &mut Collector, monitor: &Monitor) -> Fallible<()> {
        stacks::read(self, out, monitor)
    }

    fn with_marks(&self, _: &Stored, marks: &[Mark]) -> Fallible<Vec<FilePiece>> {
        marks::rewrite(self, marks)
    }

    fn cut(&self, cut: &Cut, out: &mut Output) -> Fallible<()> {
        cut::write(self, cut, out)
    }
}
