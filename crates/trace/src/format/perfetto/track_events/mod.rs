//! Track events, frames and the like, which are packets of their own.
//!
//! Each depends on all that its sequence wrote before it, and they come in no order of time. So one walk turns them
//! into *notes* that stand alone, and sets those aside in chunks.

mod annotations;
mod frames;
mod note;
mod sequence;
mod tracks;
mod walk;

use rustc_hash::FxHashMap;
use serde_json::Value;

use self::note::{Note, What};
pub use self::sequence::Sequence;
use self::tracks::Tracks;
use crate::base::wire::fields;
use crate::event::{
    Event, Pid, Problems, Process, ProcessChange, Sighting, SliceKind, Span, ThreadInfo, Tid,
};
use crate::format::linux::{NO_CPU, Task};
use crate::format::listing::{Fields, Listed, Shown, Visit};
use crate::format::reader::{Chunk, Decoded, Record};
use crate::format::step::{Phase, Place, SliceStep, Step};
use crate::os::source::Source;

pub struct TrackEvents {
    pub notes: Source,
    pub chunks: Vec<Chunk>,
    tracks: Tracks,
    /// From each track's first event to its last.
    spans: FxHashMap<u64, Span>,
    pub problems: Problems,
}

fn notes_in(chunk: &[u8]) -> impl Iterator<Item = Note<'_>> {
    fields(chunk).filter_map(|field| Note::decode(field.bytes))
}

impl TrackEvents {
    pub fn decode(&self, chunk: &[u8], out: &mut Decoded) {
        for note in notes_in(chunk) {
            let home = self.tracks.home_of(note.track);
            let pid = note.pid.or(home.pid).unwrap_or(-1);
            let tid = home.tid.unwrap_or(-1);
            let mut slice = |phase: Phase| {
                let (kind, place, track) = match (note.frame_track, home.tid) {
                    (Some(track), _) => (SliceKind::Frame, Place::Overlapping, track),
                    (None, Some(_)) if home.name.is_empty() => (SliceKind::TrackEvent, Place::Thread, ""),
                    (None, Some(_)) => (SliceKind::TrackEvent, Place::BesideThread, home.name),
                    (None, None) => (SliceKind::TrackEvent, Place::Process, home.name),
                };
                let [name, track, arguments] =
                    [note.name, track, note.arguments].map(|text| out.payloads.add(text.as_bytes()));
                Step::Slice(SliceStep { phase, kind, place, pid, key: note.track, name, track, arguments })
            };
            let step = match note.what {
                What::Begin => slice(Phase::Begin),
                What::End => slice(Phase::End),
                What::Instant => slice(Phase::Instant),
                What::Counter(value) => {
                    Step::Counter { name: out.payloads.add(home.counter_name().as_bytes()), pid, tid, value }
                }
                What::Frequency { cpu, kilohertz } => Step::Frequency { cpu, kilohertz },
                What::Loss => Step::TrackLoss(note.track),
                What::Sample | What::Other => continue,
            };
            Record::push_step(&mut out.records, note.time, NO_CPU, Task { tid, tgid: pid }, step);
        }
    }

    pub fn list(&self, chunk: &[u8], visit: Visit) {
        for note in notes_in(chunk).filter(|note| !note.is_implied) {
            let home = self.tracks.home_of(note.track);
            let counter_name = home.counter_name();
            let (name, shown, value) = match note.what {
                What::Begin | What::Instant => (note.frame_track.unwrap_or(note.name), Shown::Slices, None),
                What::End => ("slice end", Shown::Slices, None),
                What::Counter(value) => (counter_name, Shown::Counters, Some(value.to_string())),
                What::Frequency { kilohertz, .. } => {
                    ("cpu_frequency", Shown::Counters, Some(kilohertz.to_string()))
                }
                What::Sample => ("perf_sample", Shown::Stacks, None),
                What::Other => (note.name, Shown::OnlyListed, None),
                What::Loss => continue,
            };
            let all_fields = || {
                let mut all: Fields = serde_json::from_str(note.arguments).unwrap_or_default();
                all.extend(
                    value.as_ref().and_then(|value| Some(("value".to_owned(), value.parse::<Value>().ok()?))),
                );
                all.extend(
                    (!note.categories.is_empty()).then(|| ("category".to_owned(), note.categories.into())),
                );
                all.extend(
                    (!home.name.is_empty() && value.is_none())
                        .then(|| ("track".to_owned(), home.name.into())),
                );
                all
            };
            let cpu = if let What::Frequency { cpu, .. } = note.what { Some(cpu) } else { None };
            let tid = note.tid.or(home.tid).map(|tid| tid as u32);
            visit(&Listed { time: note.time, cpu, tid, name: name.as_bytes(), shown, fields: &all_fields });
        }
    }

    /// In a trace with no scheduler events, these give it threads and a length.
    pub fn sightings(&self) -> Vec<Record> {
        let mut spans: Vec<(u64, Span)> = self.spans.iter().map(|(&track, &span)| (track, span)).collect();
        spans.sort_by_key(|&(track, span)| (span.from, track));
        let mut events = Vec::new();
        for (track, span) in spans {
            let home = self.tracks.home_of(track);
            let time = span.from;
            let tid = Tid(home.tid.unwrap_or(0) as u32);
            let pid = home.pid.map(|pid| Pid(pid as u32));
            events.extend([span.from, span.to].map(|time| Event::Sighting(Sighting { time, tid })));
            events.extend(home.tid.map(|_| {
                Event::ThreadInfo(ThreadInfo { time, tid, pid, name: home.thread_name.map(str::to_owned) })
            }));
            let process = |pid: Pid| Process {
                name: self.tracks.process_name(pid),
                ..Process::new(time, pid, ProcessChange::Rundown)
            };
            events.extend(pid.map(|pid| Event::Process(Box::new(process(pid)))));
        }
        events.into_iter().map(Record::from).collect()
    }
}
