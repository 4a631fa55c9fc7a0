//! trace-cmd's trace.dat, versions 6 and 7, as its man pages and the kernel's ring buffer lay it out.

mod clock;
mod cut;
mod index;
mod listing;
mod metadata;
mod page;
mod section;
mod stacks;
mod version7;

use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;

use super::linux::tracepoint::Tracepoints;
use super::linux::{Legend, Task, tracing_data};
use super::listing::Visit;
use super::reader::{Chunk, Cut, Decoded, Format, Index, Output, Reader, Record, Scratch};
use crate::base::bytes::Cursor;
use crate::base::error::Fallible;
use crate::base::monitor::Monitor;
use crate::event::{Event, Kinds, Loss, Problems, Span, Time};
use crate::os::source::Source;
use crate::stacks::Collector;
use crate::stored::block::Stored;
use page::{Missed, Page, PageLayout};

pub const FORMAT: Format = Format {
    id: "trace-dat",
    title: "trace.dat",
    extension: "dat",
    recognise: |head| head.starts_with(tracing_data::MAGIC),
    open: |file, _, saved, monitor| index::open(file, saved, monitor),
    read_trailer: Stored::from_trailer,
};

struct TraceDat {
    source: Source,
    metadata: metadata::Metadata,
    layout: PageLayout,
    clock: clock::Clock,
    tracepoints: Tracepoints,
    stack_events: stacks::StackEvents,
    /// It takes longer to unpack than a small trace's events.
    legend: OnceLock<Legend>,
    /// Each chunk with what its `detail` refers to, each CPU's in order.
    parts: Vec<(Chunk, Part)>,
    /// For each buffer, the events that are taken from another buffer instead.
    duplicates: Vec<Vec<u16>>,
}

/// A run of one CPU's pages.
struct Part {
    buffer: usize,
    cpu: u32,
    /// If the next part starts with a loss: when it starts, and how many events are missing.
    loss_after: Option<(Time, Option<u64>)>,
}

impl TraceDat {
    /// Visits a chunk's pages, and `None` for each interval that is damaged.
    fn for_each_page(
        &self,
        chunk: &Chunk,
        buffer: usize,
        scratch: &mut Scratch,
        problems: &mut Problems,
        mut visit: impl FnMut(Option<Page>) -> Fallible<()>,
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
            visit_all(is_whole.then_some(&scratch.unpacked))?;
        }
        Ok(())
    }
}

impl TraceDat {
    /// A part ends before its CPU's next starts. That start could be damaged, so the one after it must agree.
    fn ends_before(&self, number: usize, time: Time) -> bool {
        let [(_, own), (next, _), (after_next, its), ..] = &self.parts[number..] else { return false };
        (own.buffer, own.cpu) == (its.buffer, its.cpu)
            && next.start < after_next.start
            && after_next.start < time
    }
}

impl Reader for TraceDat {
    fn decode(&self, chunk: &Chunk, wanted: Kinds, scratch: &mut Scratch, out: &mut Decoded) -> Fallible<()> {
        let Part { buffer, cpu, loss_after } = self.parts[chunk.detail as usize].1;
        let duplicates = &self.duplicates[buffer];
        let loss = |last: Time, next: Time, count: Option<u64>| {
            Record::from(Event::Loss(Loss::between(Some(last), next, Some(cpu), count)))
        };
        let mut last = None;
        let mut damaged = 0;
        let mut after_damage = false;
        let stack_ids = self.stack_events.ids();
        let mut has_stacks = false;
        let mut seen = Kinds::NONE;
        self.for_each_page(chunk, buffer, scratch, &mut out.problems, |page| {
            let Some(mut page) = page else {
                damaged += 1;
                after_damage = true;
                return Ok(());
            };
            let missed =
                if page.missed == Missed::None && after_damage { Missed::Uncounted } else { page.missed };
            if let Some(last) = last.filter(|_| missed != Missed::None) {
                out.records.push(loss(
                    self.clock.time(last, cpu),
                    self.clock.time(page.ticks, cpu),
                    missed.count(),
                ));
            }
            for (ticks, payload) in &mut page {
                last = Some(ticks);
                let id = || self.layout.endian.u16_at(payload, 0);
                if !duplicates.is_empty() && id().is_some_and(|id| duplicates.contains(&id)) {
                    continue;
                }
                let decoded = self.tracepoints.decode(
                    payload,
                    wanted,
                    &mut out.payloads,
                    #[inline(always)]
                    |running, event| {
                        Record::push_linux(
                            &mut out.records,
                            self.clock.time(ticks, cpu),
                            cpu,
                            Task::with_tid(running),
                            event,
                        );
                    },
                );
                has_stacks |= decoded == Some(Kinds::NONE) && id().is_some() && stack_ids.contains(&id());
                damaged += u64::from(decoded.is_none());
                seen |= decoded.unwrap_or_default();
            }
            after_damage = !page.is_finished();
            damaged += u64::from(after_damage);
            Ok(())
        })?;
        out.seen = seen;
        if has_stacks {
            self.stack_events.are_present.store(true, Relaxed);
        }
        if let Some((next, count)) = loss_after {
            out.records.push(loss(last.map_or(chunk.start, |last| self.clock.time(last, cpu)), next, count));
        }
        for _ in 0..damaged {
            out.problems.damaged(&format!("part of CPU {cpu}'s pages"), chunk.bytes.start);
        }
        Ok(())
    }

    fn has_stacks(&self) -> bool {
        self.stack_events.are_present.load(Relaxed)
    }

    fn expect_stacks(&self) {
        self.stack_events.are_present.store(true, Relaxed);
    }

    fn read_stacks(&self, index: &Index, out: &mut Collector, monitor: &Monitor) -> Fallible<()> {
        stacks::read(self, index, out, monitor)
    }

    fn legend(&self) -> &Legend {
        self.legend.get_or_init(|| listing::legend(self))
    }

    fn event_chunks(&self, _: &Index, span: Span, _: &Monitor) -> Fallible<Vec<Chunk>> {
        Ok((0..self.parts.len())
            .filter(|&number| !self.ends_before(number, span.from))
            .map(|number| self.parts[number].0.clone())
            .collect())
    }

    fn list(&self, chunk: &Chunk, scratch: &mut Scratch, visit: Visit) -> Fallible<()> {
        listing::list(self, chunk, scratch, visit)
    }

    fn is_read_alike_in_a_cut(&self) -> bool {
        self.duplicates.iter().all(Vec::is_empty)
    }

    fn cut(&self, cut: &Cut, out: &mut Output) -> Fallible<()> {
        cut::write(self, cut, out)
    }
}
