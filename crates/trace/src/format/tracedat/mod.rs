//! trace-cmd's trace.dat, versions 6 and 7, as its man pages and the kernel's ring buffer lay it out.
//!
//! The file has metadata, and then each CPU's ring buffer pages as the kernel wrote them, which version 7 may compress.
//!
//! | Files | Their job |
//! |---|---|
//! | `metadata`, `versions`, `version6`, `version7`, `section` | Everything but the events |
//! | `page`, `clock`, `stack_layouts` | The layouts of pages and stack events, and what their times mean |
//! | `index` | Opening: dividing each CPU's pages into runs |
//! | `file` | The indexed file, which all passes share |
//! | `decode`, `stacks`, `listing`, `cut` | The passes |
//!
//! A *run* is a series of consecutive pages of one CPU, which is decoded as one *chunk*. A *cut* is a time range of a
//! trace, exported as a trace of its own. The *legend* is the kernel's symbols and printk strings.

mod clock;
mod cut;
mod decode;
mod file;
mod index;
mod listing;
mod metadata;
mod page;
mod section;
mod stack_layouts;
mod stacks;
mod version6;
mod version7;
mod versions;

use std::sync::atomic::Ordering::Relaxed;

use super::linux::{KernelNames, tracing_data};
use super::listing::Visit;
use super::reader::{Chunk, Cut, Decoded, Format, Index, Output, Reader, Scratch};
use crate::base::error::Fallible;
use crate::base::monitor::Monitor;
use crate::event::{Kinds, Span};
use crate::stacks::Collector;
use crate::stored::block::Stored;
use file::TraceDat;

pub const FORMAT: Format = Format {
    id: "trace-dat",
    title: "trace.dat",
    extension: "dat",
    recognise: |head| head.starts_with(tracing_data::MAGIC),
    open: |file, _, saved, monitor| index::open(file, saved, monitor),
    read_trailer: Stored::from_trailer,
};

impl Reader for TraceDat {
    fn decode(&self, chunk: &Chunk, wanted: Kinds, scratch: &mut Scratch, out: &mut Decoded) -> Fallible<()> {
        decode::decode(self, chunk, wanted, scratch, out)
    }

    fn has_stacks(&self) -> bool {
        self.has_stacks.load(Relaxed)
    }

    fn expect_stacks(&self) {
        self.has_stacks.store(true, Relaxed);
    }

    fn read_stacks(&self, index: &Index, out: &mut Collector, monitor: &Monitor) -> Fallible<()> {
        stacks::read(self, index, out, monitor)
    }

    fn legend(&self) -> &KernelNames {
        self.load_legend()
    }

    fn event_chunks(&self, _: &Index, span: Span, _: &Monitor) -> Fallible<Vec<Chunk>> {
        let needed = self.runs.iter().enumerate().filter(|&(index, _)| !self.ends_before(index, span.from));
        Ok(needed.map(|(_, (chunk, _))| chunk.clone()).collect())
    }

    fn list(&self, chunk: &Chunk, scratch: &mut Scratch, visit: Visit) -> Fallible<()> {
        listing::list(self, chunk, scratch, visit)
    }

    fn cut_reads_the_same(&self) -> bool {
        self.duplicate_ids.iter().all(Vec::is_empty)
    }

    fn cut(&self, cut: &Cut, out: &mut Output) -> Fallible<()> {
        cut::write(self, cut, out)
    }
}
