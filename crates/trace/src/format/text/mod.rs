//! Ftrace events as text: tracefs, `trace-cmd report`, `perf script`, atrace and systrace pages.
//!
//! Any line that is no event is skipped, so titles, prompts and the HTML page around the events do no harm.
//!
//! | Files | Their job |
//! |---|---|
//! | `line`, `columns`, `layouts`, `abridged`, `graph` | Splitting a line into its columns, in each tool's layout |
//! | `body`, `sample`, `frame` | Parsing an event's fields, a sample, and a frame of a stack |
//! | `colours`, `quoted` | Undoing what other tools did to the text: colours, and quoting of runlane's blocks |
//! | `index`, `scan` | Opening: dividing the file into pieces, and scanning each |
//! | `file` | The indexed file, which all passes share |
//! | `decode`, `stacks`, `listing`, `cut` | The passes |
//!
//! *Blocks* are runlane's own data within a trace, such as the user's marks. A *cut* is a time range of a trace,
//! exported as a trace of its own.

mod abridged;
mod body;
mod colours;
mod columns;
mod cut;
mod decode;
mod file;
mod frame;
mod graph;
mod index;
mod layouts;
mod line;
mod listing;
mod quoted;
mod sample;
mod scan;
mod stacks;

use std::sync::atomic::Ordering::Relaxed;

use memchr::memmem;

use super::listing::Visit;
use super::reader::{Chunk, Cut, Decoded, FilePiece, Format, Index, Output, Reader, Scratch};
use crate::base::error::Fallible;
use crate::base::monitor::Monitor;
use crate::event::{Kinds, Mark};
use crate::stacks::Collector;
use crate::stored::block::{self, Stored};
use file::TextTrace;
use layouts::parse_line;
use line::lines;

pub const FORMAT: Format = Format {
    id: "text",
    title: "ftrace text",
    extension: "txt",
    recognise,
    open: |file, _, saved, monitor| index::open(file, saved, monitor),
    read_trailer: Stored::from_trailer,
};

fn recognise(head: &[u8]) -> bool {
    // These signs count without any event, since a systrace page can have megabytes of scripts before its first event,
    // and a cut can have no events at all.
    let signs: [&[u8]; 5] = [
        &block::OPENING[1..],
        b"# tracer: ",
        b"<title>Android System Trace",
        b"class=\"trace-data\"",
        b"linuxPerfData",
    ];
    signs.iter().any(|sign| memmem::find(head, sign).is_some())
        || lines(&colours::removed_from(head)).any(|line| parse_line(line).is_some())
}

impl Reader for TextTrace {
    fn decode(&self, chunk: &Chunk, wanted: Kinds, scratch: &mut Scratch, out: &mut Decoded) -> Fallible<()> {
        decode::decode(self, chunk, wanted, scratch, out)
    }

    fn has_stacks(&self) -> bool {
        self.has_stacks.load(Relaxed)
    }

    fn expect_stacks(&self) {
        self.has_stacks.store(true, Relaxed);
    }

    fn read_stacks(&self, _: &Index, out: &mut Collector, monitor: &Monitor) -> Fallible<()> {
        stacks::read(self, out, monitor)
    }

    fn list(&self, chunk: &Chunk, _: &mut Scratch, visit: Visit) -> Fallible<()> {
        listing::list(self, &self.read_piece(chunk.detail as usize)?, visit);
        Ok(())
    }

    fn with_marks(&self, _: &Stored, marks: &[Mark]) -> Fallible<Vec<FilePiece>> {
        Ok(self.own_records.replaced_by(block::encode_marks(marks), &self.source))
    }

    fn cut_reads_the_same(&self) -> bool {
        let is_from_container = self.namespace.is_some();
        let has_several_instances = self.instance.is_some();
        !is_from_container && !has_several_instances
    }

    fn cut(&self, cut: &Cut, out: &mut Output) -> Fallible<()> {
        cut::write(self, cut, out)
    }
}
