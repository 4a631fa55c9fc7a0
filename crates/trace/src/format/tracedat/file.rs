//! An indexed trace.dat: the state that every pass over the file shares, and the reading of its pages.
//!
//! A *chunk* is a piece of the file that decodes on its own. A *run* is the pages that one chunk covers.

use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;

use super::clock::TraceClock;
use super::metadata::{DatMetadata, description};
use super::page::{PageLayout, RingPage};
use super::section;
use super::stack_layouts::StackEventLayouts;
use super::versions::read_metadata;
use crate::base::bytes::{Cursor, text};
use crate::base::error::Fallible;
use crate::event::{Problems, Time};
use crate::format::linux::KernelNames;
use crate::format::linux::tracepoint::Tracepoints;
use crate::format::reader::{Chunk, Scratch};
use crate::os::source::Source;
use crate::stacks::Kallsyms;

pub struct TraceDat {
    pub source: Source,
    pub metadata: DatMetadata,
    pub layout: PageLayout,
    pub clock: TraceClock,
    pub tracepoints: Tracepoints,
    pub stack_events: StackEventLayouts,
    /// Set once decoding has come across a stack. Indexing does not look for them.
    pub has_stacks: AtomicBool,
    /// The kernel's symbols and printk strings. They are read on first use, by [`Self::load_legend`], since that takes
    /// longer than decoding a small trace's events.
    pub legend: OnceLock<KernelNames>,
    /// Each chunk with its run. A chunk's `detail` is its index here. Each CPU's runs are together and in time order.
    pub runs: Vec<(Chunk, PageRun)>,
    /// For each ring buffer, the ids of the events that are taken from another buffer instead.
    pub duplicate_ids: Vec<Vec<u16>>,
}

/// Consecutive pages of one CPU in one ring buffer.
pub struct PageRun {
    /// An index into [`DatMetadata::buffers`].
    pub buffer: usize,
    pub cpu: u32,
    /// If events were lost after this run: when the loss ends, and how many are missing, if that is known.
    pub loss_after: Option<(Time, Option<u64>)>,
}

impl TraceDat {
    /// Visits the pages of a chunk of the ring buffer with index `buffer`. `visit` gets `None` for each damaged page or
    /// compressed block.
    pub fn for_each_page(
        &self,
        chunk: &Chunk,
        buffer: usize,
        scratch: &mut Scratch,
        problems: &mut Problems,
        mut visit: impl FnMut(Option<RingPage>) -> Fallible<()>,
    ) -> Fallible<()> {
        let buffer = &self.metadata.buffers[buffer];
        let stored = chunk.read(&self.source, &mut scratch.read, problems)?;
        let mut visit_all = |pages: Option<&[u8]>| {
            let Some(pages) = pages else { return visit(None) };
            pages
                .chunks(buffer.page_size)
                .try_for_each(|page| visit(self.layout.page(page, buffer.page_size)))
        };
        let Some(compression) = buffer.compression else { return visit_all(Some(stored)) };
        let mut cursor = Cursor::new(stored, self.layout.endian);
        while !cursor.rest.is_empty() {
            let is_whole =
                section::unpack(compression, &mut cursor, &mut scratch.zstd, &mut scratch.unpacked).is_some();
            visit_all(if is_whole { Some(&scratch.unpacked[..]) } else { None })?;
        }
        Ok(())
    }

    /// Whether the run with this `index` surely ends before `time`. A run ends before its CPU's next run starts. That
    /// start could be damaged, so the start of the run after it must agree.
    pub fn ends_before(&self, index: usize, time: Time) -> bool {
        let [(_, run), (second, _), (third, third_run), ..] = &self.runs[index..] else { return false };
        (run.buffer, run.cpu) == (third_run.buffer, third_run.cpu)
            && second.start < third.start
            && third.start < time
    }

    /// What the addresses in events stand for: the kernel's symbols and printk strings. The first call reads them.
    pub fn load_legend(&self) -> &KernelNames {
        self.legend.get_or_init(|| {
            let with_symbols = true;
            let metadata =
                read_metadata(&self.source, with_symbols, &mut Problems::default()).unwrap_or_default();
            // Both descriptions start with a 32-bit length.
            let text_of = |index: usize| text(metadata.descriptions[index].get(4..).unwrap_or_default());
            let machine = metadata.uname().split_whitespace().next_back().unwrap_or_default().to_owned();
            let kallsyms = Kallsyms::parse(&text_of(description::KALLSYMS));
            let mut legend = KernelNames { kallsyms, machine, ..KernelNames::default() };
            legend.learn_strings(&text_of(description::PRINTK_STRINGS));
            legend
        })
    }
}
