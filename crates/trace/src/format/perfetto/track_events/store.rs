//! Holds a trace's resolved track events, and decodes or lists a chunk of them.
//!
//! A *resolved* event has its time and names looked up, so that it can be read alone, and a *chunk* is a batch of them.
//! Decoding yields *steps*: beginnings, ends and counter values, which are paired up later.

use rustc_hash::FxHashMap;
use serde_json::Value;

use super::resolved::{ResolvedEvent, ResolvedKind};
use super::tracks::TrackTable;
use crate::base::wire::fields;
use crate::event::{
    Event, Pid, Problems, Process, ProcessChange, Sighting, SliceKind, Span, ThreadInfo, Tid,
};
use crate::format::linux::{NO_CPU, Task};
use crate::format::listing::{Fields, ListedEvent, ShownIn, Visit};
use crate::format::reader::{Chunk, Decoded, Record};
use crate::format::step::{ActivityStep, SlicePhase, SlicePlacement, SliceStep};
use crate::os::source::Source;

pub struct TrackEvents {
    /// The temporary file that `chunks` point into.
    pub source: Source,
    pub chunks: Vec<Chunk>,
    pub(super) tracks: TrackTable,
    /// By track: the span from its first event to its last.
    pub(super) spans: FxHashMap<u64, Span>,
    pub problems: Problems,
}

fn events_in(chunk: &[u8]) -> impl Iterator<Item = ResolvedEvent<'_>> {
    fields(chunk).filter_map(|field| ResolvedEvent::decode(field.bytes))
}

impl TrackEvents {
    /// Yields a step for each slice event and counter value in a chunk's bytes.
    pub fn decode(&self, chunk: &[u8], out: &mut Decoded) {
        for resolved in events_in(chunk) {
            let info = self.tracks.info_of(resolved.track);
            let pid = resolved.pid.or(info.pid).unwrap_or(Task::UNKNOWN.tgid);
            let tid = info.tid.unwrap_or(Task::UNKNOWN.tid);
            let mut slice = |phase: SlicePhase| {
                let (kind, place, track) = match (resolved.frame_track, info.tid) {
                    (Some(track), _) => (SliceKind::Frame, SlicePlacement::Overlapping, track),
                    (None, Some(_)) if info.name.is_empty() => {
                        (SliceKind::TrackEvent, SlicePlacement::Thread, "")
                    }
                    (None, Some(_)) => (SliceKind::TrackEvent, SlicePlacement::BesideThread, info.name),
                    (None, None) => (SliceKind::TrackEvent, SlicePlacement::Process, info.name),
                };
                let [name, track, arguments] =
                    [resolved.name, track, resolved.arguments].map(|text| out.payloads.add(text.as_bytes()));
                ActivityStep::Slice(SliceStep {
                    phase,
                    kind,
                    place,
                    pid,
                    key: resolved.track,
                    name,
                    track,
                    arguments,
                })
            };
            let step = match resolved.kind {
                ResolvedKind::Begin => slice(SlicePhase::Begin),
                ResolvedKind::End => slice(SlicePhase::End),
                ResolvedKind::Instant => slice(SlicePhase::Instant),
                ResolvedKind::Counter(value) => ActivityStep::Counter {
                    name: out.payloads.add(info.counter_name().as_bytes()),
                    pid,
                    tid,
                    value,
                },
                ResolvedKind::Frequency { cpu, kilohertz } => ActivityStep::Frequency { cpu, kilohertz },
                ResolvedKind::Loss => ActivityStep::TrackLoss(resolved.track),
                ResolvedKind::Flow(id, phase) if info.tid.is_some() => ActivityStep::Flow { id, phase },
                ResolvedKind::Flow(..) | ResolvedKind::Sample | ResolvedKind::Other => continue,
            };
            Record::push_step(&mut out.records, resolved.time, NO_CPU, Task { tid, tgid: pid }, step);
        }
    }

    /// Visits each event in a chunk's bytes, except those that are part of another.
    pub fn list(&self, chunk: &[u8], visit: Visit) {
        for resolved in events_in(chunk).filter(|resolved| !resolved.is_implied) {
            let info = self.tracks.info_of(resolved.track);
            let counter_name = info.counter_name();
            let (name, shown, value) = match resolved.kind {
                ResolvedKind::Begin | ResolvedKind::Instant => {
                    (resolved.frame_track.unwrap_or(resolved.name), ShownIn::Slices, None)
                }
                ResolvedKind::End => ("slice end", ShownIn::Slices, None),
                ResolvedKind::Counter(value) => (counter_name, ShownIn::Counters, Some(value.to_string())),
                ResolvedKind::Frequency { kilohertz, .. } => {
                    ("cpu_frequency", ShownIn::Counters, Some(kilohertz.to_string()))
                }
                ResolvedKind::Sample => ("perf_sample", ShownIn::Stacks, None),
                ResolvedKind::Other => (resolved.name, ShownIn::OnlyListed, None),
                ResolvedKind::Loss | ResolvedKind::Flow(..) => continue,
            };
            let all_fields = || {
                let mut values: Fields = serde_json::from_str(resolved.arguments).unwrap_or_default();
                if let Some(value) = &value
                    && let Ok(value) = value.parse::<Value>()
                {
                    values.insert("value".to_owned(), value);
                }
                if !resolved.categories.is_empty() {
                    values.insert("category".to_owned(), resolved.categories.into());
                }
                if !info.name.is_empty() && value.is_none() {
                    values.insert("track".to_owned(), info.name.into());
                }
                values
            };
            let cpu = if let ResolvedKind::Frequency { cpu, .. } = resolved.kind { Some(cpu) } else { None };
            let tid = resolved.tid.or(info.tid).map(|tid| tid as u32);
            visit(&ListedEvent {
                time: resolved.time,
                cpu,
                tid,
                name: name.as_bytes(),
                shown,
                fields: &all_fields,
            });
        }
    }

    /// Records of each track's first and last event, and of its thread and process. They give a trace with no
    /// scheduler events its threads and its length.
    pub fn sightings(&self) -> Vec<Record> {
        let mut spans: Vec<(u64, Span)> = self.spans.iter().map(|(&track, &span)| (track, span)).collect();
        spans.sort_by_key(|&(track, span)| (span.from, track));
        let mut events = Vec::new();
        for (track, span) in spans {
            let info = self.tracks.info_of(track);
            let time = span.from;
            let tid = info.tid.map_or(Tid::IDLE, |tid| Tid(tid as u32));
            let pid = info.pid.map(|pid| Pid(pid as u32));
            events.extend([span.from, span.to].map(|time| Event::Sighting(Sighting { time, tid })));
            if info.tid.is_some() {
                let name = info.thread_name.map(str::to_owned);
                events.push(Event::ThreadInfo(ThreadInfo { time, tid, pid, name }));
            }
            if let Some(pid) = pid {
                let name = self.tracks.process_name(pid);
                events.push(Event::Process(Box::new(Process {
                    name,
                    ..Process::new(time, pid, ProcessChange::Rundown)
                })));
            }
        }
        events.into_iter().map(Record::from).collect()
    }
}
