//! Raw events: any event of a file, with its fields.
//!
//! Raw events are never stored. A query decodes the chunks that can hold its range, and builds fields only for the
//! events that it needs.
//!
//! A *chunk* is a piece of the file that decodes on its own. A *skippable* chunk has only events that matter just at
//! their own time, and the span of those events is known.

use std::ops::ControlFlow;

use rustc_hash::FxHashSet;
use serde_json::Value;

use super::{EventKind, Trace};
use crate::base::bytes::text_up_to;
use crate::base::error::{Error, Fallible};
use crate::base::monitor::Monitor;
use crate::base::secrets::TextKind;
use crate::base::{limits, parallel};
use crate::event::{Kinds, Span, Tid, Time};
use crate::format::listing::{Fields, ListedEvent, ShownIn};
use crate::format::merge::{self, Input, Timed};
use crate::format::reader::{Chunk, Decoded, Opened, Scratch};

/// An event as the file has it, whether runlane makes anything else of it or not.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct RawEvent {
    /// When the event happened.
    pub time: Time,
    /// The CPU that recorded the event.
    pub cpu: Option<u32>,
    /// The thread that recorded the event.
    pub tid: Option<Tid>,
    /// The event's name, such as `sched_switch`, `DiskRead` or `Provider/Task`.
    pub name: String,
    #[doc(hidden)]
    pub fields: Fields,
    #[doc(hidden)]
    pub shown: ShownIn,
}

impl RawEvent {
    /// Each field's name and its value as text, in the file's order. Credentials are masked.
    pub fn fields(&self) -> impl Iterator<Item = (&str, String)> {
        self.fields.iter().map(|(name, value)| {
            (name.as_str(), value.as_str().map_or_else(|| value.to_string(), str::to_owned))
        })
    }

    fn of(event: &ListedEvent) -> RawEvent {
        let mut fields = (event.fields)();
        TextKind::Message.mask_members(&mut fields);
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

impl Timed for RawEvent {
    fn time(&self) -> Time {
        self.time
    }
}

/// Which events are wanted. `name` and `text` must be in lower case, and match regardless of case.
pub struct EventQuery<'a> {
    pub span: Span,
    /// A part of the event's name.
    pub name: &'a str,
    /// A part of the event's name or of a field's value.
    pub text: &'a str,
    /// Whether the events of this thread at this time are wanted.
    pub is_of: &'a (dyn Fn(Option<Tid>, Time) -> bool + Sync),
}

/// One end of a query's span.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Toward {
    Start,
    End,
}

/// A candidate of [`Trace::nearest_events`].
struct NearbyEvent {
    /// Nanoseconds from the end of the span that the search starts at.
    distance: u64,
    /// Breaks ties in time.
    chunk_index: usize,
    event: RawEvent,
}

fn contains_ignoring_case(bytes: &[u8], lowercase: &str) -> bool {
    if !bytes.is_ascii() {
        return String::from_utf8_lossy(bytes).to_lowercase().contains(lowercase);
    }
    lowercase.is_empty()
        || bytes.windows(lowercase.len()).any(|part| part.eq_ignore_ascii_case(lowercase.as_bytes()))
}

fn value_contains(value: &Value, lowercase: &str) -> bool {
    match value {
        Value::String(text) => contains_ignoring_case(text.as_bytes(), lowercase),
        Value::Array(items) => items.iter().any(|item| value_contains(item, lowercase)),
        Value::Object(members) => members.values().any(|member| value_contains(member, lowercase)),
        // A number must match as a whole, since a few of its digits mean nothing.
        Value::Number(number) => {
            lowercase.starts_with(|c: char| c.is_ascii_digit() || c == '-') && number.to_string() == lowercase
        }
        Value::Bool(_) | Value::Null => false,
    }
}

impl EventQuery<'_> {
    fn admits(&self, event: &ListedEvent) -> bool {
        self.span.contains(event.time)
            && contains_ignoring_case(event.name, self.name)
            && (self.is_of)(event.tid.map(Tid), event.time)
            && (contains_ignoring_case(event.name, self.text)
                || (event.fields)().values().any(|value| value_contains(value, self.text)))
    }
}

impl Trace {
    /// Calls `visit` for every event of the file in time order, until it breaks.
    pub fn raw_events(&self, mut visit: impl FnMut(&RawEvent) -> ControlFlow<()>) -> Result<(), Error> {
        let every_event = EventQuery {
            span: self.cut().map_or(Span::ALL, |plan| plan.reach()),
            name: "",
            text: "",
            is_of: &|_, _| true,
        };
        self.visit_events(&every_event, &Monitor::default(), &mut visit).map_err(|kind| kind.at(self.path()))
    }

    /// The chunks that may hold events in `span`: all but those that start after it, and the skippable ones that end
    /// before it.
    fn chunks_for(&self, span: Span, monitor: &Monitor) -> Fallible<Vec<Chunk>> {
        let Opened { index, reader } = self.opened(monitor)?;
        let skippable = self.skippable_chunks.get().into_iter().flatten();
        // `detail` is the reader's own number for a chunk. With the chunk's offset, it matches up the two lists.
        let identity = |chunk: &Chunk| (chunk.bytes.start, chunk.detail);
        let ended_earlier: FxHashSet<(u64, u32)> = skippable
            .filter(|skippable| skippable.span.to < span.from)
            .filter_map(|skippable| index.chunks.get(skippable.number))
            .map(identity)
            .collect();
        let chunks = reader
            .event_chunks(index, span, monitor)?
            .into_iter()
            .filter(|chunk| chunk.start <= span.to && !ended_earlier.contains(&identity(chunk)));
        Ok(chunks.map(|chunk| Chunk { kinds: Kinds::ALL, ..chunk }).collect())
    }

    /// Calls `visit` for each event that matches `query`, in time order, until it breaks.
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
                if query.admits(event) {
                    out.records.push(RawEvent::of(event));
                }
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

    /// How many events of each name match `query`, the commonest first.
    #[doc(hidden)]
    pub fn event_counts(&self, query: &EventQuery, monitor: &Monitor) -> Fallible<Vec<EventKind>> {
        let chunks = self.chunks_for(query.span, monitor)?;
        Ok(self.count_events(&chunks, &|event| query.admits(event), monitor)?.kinds)
    }

    /// The `count` matching events that are nearest to one end of the query's span, in time order. Any that tie with
    /// the furthest of them are included. Only the chunks near that end are read.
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
        let distance_of = |time: Time| distance(Span::new(time, time));
        let decode = |&(chunk_index, (chunk, _)): &(usize, &(Chunk, Span)),
                      scratch: &mut Scratch|
         -> Fallible<Vec<NearbyEvent>> {
            // Decoding fields is slow, so a first walk finds how far away this chunk's nearest `count` events reach.
            let mut distances = Vec::new();
            reader.list(chunk, scratch, &mut |event| {
                if query.admits(event) {
                    distances.push(distance_of(event.time));
                }
            })?;
            let Some(last) = distances.len().min(count).checked_sub(1) else { return Ok(Vec::new()) };
            let (_, &mut furthest, _) = distances.select_nth_unstable(last);
            let mut found = Vec::new();
            reader.list(chunk, scratch, &mut |event| {
                let distance = distance_of(event.time);
                if distance <= furthest && query.admits(event) {
                    found.push(NearbyEvent { distance, chunk_index, event: RawEvent::of(event) });
                }
            })?;
            Ok(found)
        };
        let mut nearest: Vec<NearbyEvent> = Vec::new();
        monitor.begin("reading events", chunks.len() as u64);
        parallel::in_order(&chunks, decode, |results| -> Fallible<()> {
            // Once `count` events have been found, this is the distance of the last of them.
            let mut max_distance = u64::MAX;
            for (done, (_, (_, span))) in (0..).zip(&chunks) {
                monitor.advance_to(done)?;
                if distance(*span) > max_distance {
                    break;
                }
                if let Some(found) = results.next() {
                    nearest.extend(found?);
                }
                nearest.sort_by_key(|nearby| (nearby.distance, nearby.chunk_index));
                if let Some(last) = nearest.get(count.saturating_sub(1)) {
                    max_distance = last.distance;
                }
                nearest.retain(|nearby| nearby.distance <= max_distance);
            }
            Ok(())
        })?;
        nearest.sort_by_key(|nearby| (nearby.event.time, nearby.chunk_index));
        Ok(nearest.into_iter().map(|nearby| nearby.event).collect())
    }
}
