//! Any event of a file with its fields, decoded when it is asked for and never kept.

use std::ops::ControlFlow;

use rustc_hash::FxHashSet;
use serde_json::Value;

use super::{EventKind, Trace};
use crate::base::batch::Droppable;
use crate::base::bytes::text_up_to;
use crate::base::error::{Error, Fallible};
use crate::base::monitor::Monitor;
use crate::base::secrets::Text;
use crate::base::{limits, parallel};
use crate::event::{Kinds, Span, Tid, Time};
use crate::format::listing::{Fields, Listed, Shown};
use crate::format::merge::{self, Input, Timed};
use crate::format::reader::{Chunk, Decoded, Opened, Scratch};

/// An event as the file has it, whether runlane makes anything else of it or not.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct RawEvent {
    /// When it happened.
    pub time: Time,
    /// The CPU that recorded it.
    pub cpu: Option<u32>,
    /// The thread that recorded it.
    pub tid: Option<Tid>,
    /// Its name, such as `sched_switch`, `DiskRead` or `Provider/Task`.
    pub name: String,
    #[doc(hidden)]
    pub fields: Fields,
    #[doc(hidden)]
    pub shown: Shown,
}

impl RawEvent {
    /// Each field's name and its value in words, in the file's order. Credentials are masked.
    pub fn fields(&self) -> impl Iterator<Item = (&str, String)> {
        self.fields.iter().map(|(name, value)| {
            (name.as_str(), value.as_str().map_or_else(|| value.to_string(), str::to_owned))
        })
    }

    fn of(event: &Listed) -> RawEvent {
        let mut fields = (event.fields)();
        Text::Message.mask_members(&mut fields);
        let name = text_up_to(event.name, limits::NAME_BYTES);
        RawEvent {
            time: event.time,
            cpu: event.cpu,
            tid: event.tid.map(Tid),
            name,
            fields,
            shown: event.shown,
        }
    }
}

impl Droppable for RawEvent {}

impl Timed for RawEvent {
    fn time(&self) -> Time {
        self.time
    }
}

/// Which events are wanted. Texts are in lower case, and match in any.
pub struct EventQuery<'a> {
    pub span: Span,
    /// Part of its name.
    pub name: &'a str,
    /// Part of its name or of a field's value.
    pub text: &'a str,
    pub is_of: &'a (dyn Fn(Option<Tid>, Time) -> bool + Sync),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Toward {
    Start,
    End,
}

fn has(bytes: &[u8], lowercase: &str) -> bool {
    match bytes.is_ascii() {
        true => {
            lowercase.is_empty()
                || bytes.windows(lowercase.len()).any(|part| part.eq_ignore_ascii_case(lowercase.as_bytes()))
        }
        false => String::from_utf8_lossy(bytes).to_lowercase().contains(lowercase),
    }
}

fn value_has(value: &Value, lowercase: &str) -> bool {
    match value {
        Value::String(text) => has(text.as_bytes(), lowercase),
        Value::Array(items) => items.iter().any(|item| value_has(item, lowercase)),
        Value::Object(members) => members.values().any(|member| value_has(member, lowercase)),
        // Part of a number means nothing.
        Value::Number(number) => {
            lowercase.starts_with(|c: char| c.is_ascii_digit() || c == '-') && number.to_string() == lowercase
        }
        Value::Bool(_) | Value::Null => false,
    }
}

impl EventQuery<'_> {
    fn admits(&self, event: &Listed) -> bool {
        self.span.contains(event.time)
            && has(event.name, self.name)
            && (self.is_of)(event.tid.map(Tid), event.time)
            && (has(event.name, self.text)
                || (event.fields)().values().any(|value| value_has(value, self.text)))
    }
}

impl Trace {
    /// Calls `visit` for every event of the file in time order, until it breaks.
    pub fn raw_events(&self, mut visit: impl FnMut(&RawEvent) -> ControlFlow<()>) -> Result<(), Error> {
        let all = EventQuery {
            span: self.cut().map_or(Span::ALL, |plan| plan.reach()),
            name: "",
            text: "",
            is_of: &|_, _| true,
        };
        self.visit_events(&all, &Monitor::default(), &mut visit).map_err(|kind| kind.at(self.path()))
    }

    fn chunks_for(&self, span: Span, monitor: &Monitor) -> Fallible<Vec<Chunk>> {
        let Opened { index, reader } = self.opened(monitor)?;
        let bare = self.skippable_chunks.get().into_iter().flatten();
        let place = |chunk: &Chunk| (chunk.bytes.start, chunk.detail);
        let ended: FxHashSet<(u64, u32)> = bare
            .filter(|bare| bare.span.to < span.from)
            .filter_map(|bare| index.chunks.get(bare.number))
            .map(place)
            .collect();
        let chunks = reader
            .event_chunks(index, span, monitor)?
            .into_iter()
            .filter(|chunk| chunk.start <= span.to && !ended.contains(&place(chunk)));
        Ok(chunks.map(|chunk| Chunk { kinds: Kinds::ALL, ..chunk }).collect())
    }

    #[doc(hidden)]
    pub fn visit_events(
        &self,
        query: &EventQuery,
        monitor: &Monitor,
        visit: &mut dyn FnMut(&RawEvent) -> ControlFlow<()>,
    ) -> Fallible<()> {
        let reader = &self.opened(monitor)?.reader;
        let decode = |chunk: &Chunk, scratch: &mut Scratch, out: &mut Decoded<RawEvent>| {
            reader.list(chunk, scratch, &mut |event| {
                out.records.extend(query.admits(event).then(|| RawEvent::of(event)))
            })
        };
        let chunks = self.chunks_for(query.span, monitor)?;
        let input = Input {
            stage: "reading events",
            decode: &decode,
            chunks: &chunks,
            notices: Vec::new(),
            wanted: Kinds::ALL,
        };
        merge::merge(input, monitor, |next| visit(next.record), |_| {})
    }

    /// The commonest first.
    #[doc(hidden)]
    pub fn event_counts(&self, query: &EventQuery, monitor: &Monitor) -> Fallible<Vec<EventKind>> {
        Ok(self
            .count_events(&self.chunks_for(query.span, monitor)?, &|event| query.admits(event), monitor)?
            .kinds)
    }

    /// The `count` that are nearest to one end of the query's span, in time order. Those with the time of the
    /// furthest are all there. Only the chunks near that end are read.
    #[doc(hidden)]
    pub fn nearest_events(
        &self,
        query: &EventQuery,
        toward: Toward,
        count: usize,
        monitor: &Monitor,
    ) -> Fallible<Vec<RawEvent>> {
        let distance = |span: Span| {
            if toward == Toward::Start { span.from - query.span.from } else { query.span.to - span.to }
        };
        let mut chunks: Vec<(usize, &(Chunk, Span))> = self
            .catalog(monitor)?
            .chunks
            .iter()
            .enumerate()
            .filter(|(_, (_, span))| span.touches(query.span))
            .collect();
        chunks.sort_by_key(|(_, (_, span))| distance(*span));
        let reader = &self.opened(monitor)?.reader;
        let decode = |&(place, (chunk, _)): &(usize, &(Chunk, Span)),
                      scratch: &mut Scratch|
         -> Fallible<Vec<(u64, usize, RawEvent)>> {
            // Decoding fields is slow, so it first finds how far the nearest of this chunk go.
            let mut distances = Vec::new();
            let of = |time: Time| distance(Span::new(time, time));
            reader.list(chunk, scratch, &mut |event| {
                distances.extend(query.admits(event).then(|| of(event.time)))
            })?;
            let Some(last) = distances.len().min(count).checked_sub(1) else { return Ok(Vec::new()) };
            let furthest = *distances.select_nth_unstable(last).1;
            let mut found = Vec::new();
            reader.list(chunk, scratch, &mut |event| {
                found.extend(
                    (of(event.time) <= furthest && query.admits(event))
                        .then(|| (of(event.time), place, RawEvent::of(event))),
                );
            })?;
            Ok(found)
        };
        let mut nearest: Vec<(u64, usize, RawEvent)> = Vec::new();
        monitor.begin("reading events", chunks.len() as u64);
        parallel::in_order(&chunks, decode, |results| -> Fallible<()> {
            for (done, (_, (_, span))) in (0..).zip(&chunks) {
                monitor.reach(done)?;
                if nearest
                    .get(count.saturating_sub(1))
                    .is_some_and(|&(furthest, ..)| furthest < distance(*span))
                {
                    break;
                }
                nearest.extend(results.next().transpose()?.into_iter().flatten());
                nearest.sort_by_key(|&(distance, place, _)| (distance, place));
                let furthest =
                    nearest.get(count.saturating_sub(1)).map_or(u64::MAX, |&(furthest, ..)| furthest);
                nearest.retain(|&(distance, ..)| distance <= furthest);
            }
            Ok(())
        })?;
        nearest.sort_by_key(|&(_, place, ref event)| (event.time, place));
        Ok(nearest.into_iter().map(|(.., event)| event).collect())
    }
}
