//! Which events a file holds, and when those of each chunk lie. It takes one pass, which decodes no field.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::Trace;
use crate::base::bytes::text_up_to;
use crate::base::error::Fallible;
use crate::base::monitor::Monitor;
use crate::base::{limits, parallel};
use crate::event::Span;
use crate::format::listing::{Listed, Shown};
use crate::format::reader::{Chunk, Opened, Scratch};

/// Events with further names count under this one.
const OTHER_NAMES: &[u8] = b"(other names)";
const CHUNKS_PER_JOB: usize = 8;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct EventKind {
    pub name: String,
    pub count: u64,
    pub shown: Shown,
}

#[derive(Default)]
pub struct Catalog {
    /// The commonest first.
    pub kinds: Vec<EventKind>,
    /// Those with events, each with the span of its own.
    pub(super) chunks: Vec<(Chunk, Span)>,
}

#[derive(Default)]
struct Counts(FxHashMap<Box<[u8]>, (u64, Shown)>);

impl Counts {
    fn add(&mut self, name: &[u8], count: u64, shown: Shown) {
        if let Some((known, _)) = self.0.get_mut(name) {
            *known += count;
        } else if self.0.len() >= limits::NAMES && name != OTHER_NAMES {
            self.add(OTHER_NAMES, count, Shown::OnlyListed);
        } else {
            self.0.insert(name.into(), (count, shown));
        }
    }
}

impl Trace {
    /// The first call reads the whole file.
    #[doc(hidden)]
    pub fn catalog(&self, monitor: &Monitor) -> Fallible<&Catalog> {
        if let Some(known) = self.catalog.get() {
            return Ok(known);
        }
        let reach = self.cut().map_or(Span::ALL, |plan| plan.reach());
        let Opened { index, reader } = self.opened(monitor)?;
        let chunks = reader.event_chunks(index, Span::ALL, monitor)?;
        let counted = self.count_events(&chunks, &|event| reach.contains(event.time), monitor)?;
        Ok(self.catalog.get_or_init(|| counted))
    }

    pub(super) fn count_events(
        &self,
        chunks: &[Chunk],
        is_wanted: &(dyn Fn(&Listed) -> bool + Sync),
        monitor: &Monitor,
    ) -> Fallible<Catalog> {
        let reader = &self.opened(monitor)?.reader;
        let count = |chunks: &&[Chunk], scratch: &mut Scratch| -> Fallible<(Counts, Vec<(Chunk, Span)>)> {
            let mut counts = Counts::default();
            let mut spans = Vec::new();
            for chunk in *chunks {
                let mut span: Option<Span> = None;
                reader.list(chunk, scratch, &mut |event| {
                    if is_wanted(event) {
                        let now = Span::new(event.time, event.time);
                        span = Some(span.map_or(now, |span| span.joined(now)));
                        counts.add(event.name, 1, event.shown);
                    }
                })?;
                spans.extend(span.map(|span| (chunk.clone(), span)));
            }
            Ok((counts, spans))
        };
        let jobs: Vec<&[Chunk]> = chunks.chunks(CHUNKS_PER_JOB).collect();
        let mut all = Counts::default();
        let mut catalog = Catalog::default();
        monitor.begin("counting events", jobs.len() as u64);
        parallel::in_order(&jobs, count, |results| -> Fallible<()> {
            for (done, result) in (0..).zip(results) {
                monitor.reach(done)?;
                let (counts, spans) = result?;
                counts.0.into_iter().for_each(|(name, (count, shown))| all.add(&name, count, shown));
                catalog.chunks.extend(spans);
            }
            Ok(())
        })?;
        let kind = |(name, (count, shown)): (Box<[u8]>, _)| EventKind {
            name: text_up_to(&name, limits::NAME_BYTES),
            count,
            shown,
        };
        catalog.kinds = all.0.into_iter().map(kind).collect();
        catalog.kinds.sort_by(|a, b| (Reverse(a.count), &a.name).cmp(&(Reverse(b.count), &b.name)));
        Ok(catalog)
    }
}
