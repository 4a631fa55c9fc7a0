//! An indexed ETL: the state that every pass over the file shares.
//!
//! A *chunk* is a piece of the file that decodes on its own. A *compact* switch is an entry in a *batch*, an event that
//! packs many switches and names only their outgoing threads. A chunk's `detail` is a number that each format uses in
//! its own way.

use std::ops::Range;
use std::sync::OnceLock;

use super::buffer::Buffer;
use super::descriptions::Descriptions;
use super::header::LogfileHeader;
use crate::base::error::Fallible;
use crate::base::monitor::Monitor;
use crate::event::{Kinds, Span, Tid, Time};
use crate::format::reader::Chunk;
use crate::os::source::Source;

/// There are two kinds of chunk. If this bit of a chunk's `detail` is set, the chunk is a whole buffer, and the other
/// bits are the buffer's index. Otherwise `detail` is an index into [`Etl::runs`].
const WHOLE_BUFFER: u32 = 1 << 31;
/// For estimating how many events a buffer has.
const TYPICAL_EVENT_BYTES: u64 = 64;

pub struct Etl {
    pub source: Source,
    pub header: LogfileHeader,
    /// In file order. The first buffer holds the logfile header.
    pub buffers: Vec<Buffer>,
    /// One run for each chunk of the index.
    pub runs: Vec<EventRun>,
    /// How many wait reasons the kernel has. A compact switch's code below this number is a wait reason.
    pub wait_reasons: u8,
    pub largest_event_bytes: usize,
    /// Read on first use, by [`Self::descriptions`].
    pub descriptions: OnceLock<Descriptions>,
}

/// A range of one buffer that holds scheduler events or image events, perhaps among others.
pub struct EventRun {
    /// An index into [`Etl::buffers`].
    pub buffer: usize,
    /// The range within the buffer's decompressed events.
    pub events: Range<usize>,
    /// A copy of the run's scheduler events alone. If it is empty, the events must be read from the file.
    pub cached_events: Vec<u8>,
    /// The outgoing thread of the CPU's next compact switch, which is the incoming thread of this run's last one.
    pub next_outgoing: Option<Tid>,
}

pub fn is_whole_buffer(chunk: &Chunk) -> bool {
    chunk.detail & WHOLE_BUFFER != 0
}

/// The index of the buffer of a whole-buffer chunk.
fn buffer_index(chunk: &Chunk) -> usize {
    (chunk.detail & !WHOLE_BUFFER) as usize
}

impl Etl {
    /// The indexes of all buffers, such that each CPU's come in time order. That is the file's order, unless the file
    /// is circular and so starts over part-way.
    pub fn time_order(&self) -> Vec<usize> {
        let mut order: Vec<usize> = (0..self.buffers.len()).collect();
        if self.header.is_circular() {
            // The header buffer stays first.
            order[1..].sort_by_key(|&index| self.buffers[index].contents.first_ticks);
        }
        order
    }

    /// A chunk for each buffer that has events. Each CPU's chunks are in time order.
    pub fn whole_buffer_chunks(&self) -> Vec<Chunk> {
        let chunk = |index: usize| {
            let buffer = &self.buffers[index];
            Some(Chunk {
                start: self.header.clock.time(buffer.contents.first_ticks?),
                bytes: buffer.bytes.clone(),
                weight: ((buffer.bytes.end - buffer.bytes.start) / TYPICAL_EVENT_BYTES) as u32,
                kinds: Kinds::ACTIVITY,
                detail: WHOLE_BUFFER | index as u32,
            })
        };
        self.time_order().into_iter().filter_map(chunk).collect()
    }

    /// The whole-buffer chunks for listing the events of `span`. `run_chunks` are the index's chunks.
    pub fn chunks_to_list(&self, run_chunks: &[Chunk], span: Span) -> Vec<Chunk> {
        // The switches in a compact batch can be earlier than any event of its buffer. The runs' starts allow for that.
        let mut run_starts = vec![Time::MAX; self.buffers.len()];
        for chunk in run_chunks {
            let start = &mut run_starts[self.runs[chunk.detail as usize].buffer];
            *start = chunk.start.min(*start);
        }
        let mut chunks = self.whole_buffer_chunks();
        chunks.retain(|chunk| {
            !self.buffer_of(chunk).contents.all_ticks.ends_before(span.from, &self.header.clock)
        });
        for chunk in &mut chunks {
            chunk.start = chunk.start.min(run_starts[buffer_index(chunk)]);
        }
        chunks
    }

    /// The buffer of a whole-buffer chunk.
    pub fn buffer_of(&self, chunk: &Chunk) -> &Buffer {
        &self.buffers[buffer_index(chunk)]
    }

    /// The names of files and drivers, and the layouts of providers' events. The first call reads them from the file.
    pub fn descriptions(&self, monitor: &Monitor) -> Fallible<&Descriptions> {
        if let Some(descriptions) = self.descriptions.get() {
            return Ok(descriptions);
        }
        let descriptions = Descriptions::read(&self.source, &self.buffers, &self.header.clock, monitor)?;
        Ok(self.descriptions.get_or_init(|| descriptions))
    }
}
