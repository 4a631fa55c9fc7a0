//! The catalog of a trace: which events it holds, and the time span of each chunk's events. Making it takes one pass,
//! which decodes no fields.
//!
//! A *chunk* is a piece of the file that decodes on its own.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::Trace;
use crate::base::bytes::text_up_to;
use crate::base::error::Fallible;
use crate::base::monitor::Monitor;
use crate::base::{limits, parallel};
use crate::event::Span;
use crate::format::listing::{ListedEvent, ShownIn};
use crate::format::reader::{Chunk, Opened, Scratch};

/// Once the limit on distinct names is reached, events with new names are counted under this name.
const OTHER_NAMES: &[u8] = b"(other names)";
const CHUNKS_PER_JOB: usize = 8;

/// The events of one name.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct EventKind {
    pub name: String,
    pub count: u64,
    pub shown: ShownIn,
}

#[derive(Default)]
pub struct Catalog {
    /// The kinds of event, commonest first.
    pub kinds: Vec<EventKind>,
    /// The chunks that have events, each with the span from its first event to its last.
    pub(super) chunks: Vec<(Chunk, Span)>,
}

#[derive(Default)]
struct CountsByName(FxHashMap<Box<[u8]>, (u64, ShownIn)>);

impl CountsByName {
    fn add(&mut self, name: &[u8], count: u64, shown: ShownIn) {
        if let Some((total, _)) = self.0.get_mut(name) {
            *total += count;
        } else if self.0.len() >= limits::NAMES && name != OTHER_NAMES {
            self.add(OTHER_NAMES, count, ShownIn::OnlyListed);
        } else {
            self.0.insert(name.into(), (count, shown));
        }
    }
}

impl Trace {
    /// The trace's catalog. The first call reads the whole file.
    #[doc(hidden)]
    pub fn catalog(&self, monitor: &Monitor) -> Fallible<&Catalog> {
        if let Some(catalog) = self.catalog.get() {
            return Ok(catalog);
        }
        // In a cut, which is an exported time range of another trace, only the events within that range count.
        let range = self.cut().map_or(Span::ALL, |plan| plan.reach());
        let Opened { index, reader } = self.opened(monitor)?;
        let chunks = reader.event_chunks(index, Span::ALL, monitor)?;
        let counted = self.count_events(&chunks, &|event| range.contains(event.time), monitor)?;
        Ok(self.catalog.get_or_init(|| counted))
    }

    /// Makes a catalog of the events in `chunks` that satisfy `is_wanted`.
    pub(super) fn count_events(
        &self,
        chunks: &[Chunk],
        is_wanted: &(dyn Fn(&ListedEvent) -> bool + Sync),
        monitor: &Monitor,
    ) -> Fallible<Catalog> {
        let reader = &self.opened(monitor)?.reader;
        let count =
            |chunks: &&[Chunk], scratch: &mut Scratch| -> Fallible<(CountsByName, Vec<(Chunk, Span)>)> {
                let mut counts = CountsByName::default();
                let mut spans = Vec::new();
                for chunk in *chunks {
                    let mut span: Option<Span> = None;
                    reader.list(chunk, scratch, &mut |event| {
                        if is_wanted(event) {
                            let instant = Span::new(event.time, event.time);
                            span = Some(span.unwrap_or(instant).joined(instant));
                            counts.add(event.name, 1, event.shown);
                        }
                    })?;
                    if let Some(span) = span {
                        spans.push((chunk.clone(), span));
                    }
                }
                Ok((counts, spans))
            };
        let jobs: Vec<&[Chunk]> = chunks.chunks(CHUNKS_PER_JOB).collect();
        let mut totals = CountsByName::default();
        let mut catalog = Catalog::default();
        monitor.begin("counting events", jobs.len() as u64);
        parallel::in_order(&jobs, count, |results| -> Fallible<()> {
            for (done, result) in (0..).zip(results) {
                monitor.advance_to(done)?;
                let (counts, spans) = result?;
                for (name, (count, shown)) in counts.0 {
                    totals.add(&name, count, shown);
                }
                catalog.chunks.extend(spans);
            }
            Ok(())
        })?;
        let kind = |(name, (count, shown)): (Box<[u8]>, _)| EventKind {
            name: text_up_to(&name, limits::NAME_BYTES),
            count,
            shown,
        };
        catalog.kinds = totals.0.into_iter().map(kind).collect();
        catalog.kinds.sort_by(|a, b| (Reverse(a.count), &a.name).cmp(&(Reverse(b.count), &b.name)));
        Ok(catalog)
    }
}
