//! Writes a converted trace's slices, counters, interrupts, disk requests and calls as track events, which the
//! Perfetto UI draws.
//!
//! Together those are called *activity*. A *converted* trace is a time range of a trace in another format, written as a
//! Perfetto trace. That range is a *cut*, whose *plan* lists its threads and processes. The plan's `reach` is the range
//! that was asked for.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};

use rustc_hash::FxHashMap;
use serde_json::Value;

use super::marks;
use super::schema::{annotation, packet, track, track_event};
use crate::base::wire::Message;
use crate::event::{ActivityEvent, CounterValue, CutPlan, Level, Pid, PlannedThread, Span, Tid, Time};
use crate::format::listing::{Fields, fields_of};
use crate::format::reader::Output;

const SEQUENCE: u64 = marks::SEQUENCE + 5;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum TrackOwner {
    Machine,
    Process(Pid),
    Thread(Tid),
}

/// A slice, an interrupt, a disk request or a call, as it will be drawn.
struct DrawnSlice<'a> {
    /// Ends at [`Time::MAX`] if the real end is unknown or beyond the cut.
    span: Span,
    name: &'a str,
    arguments: Fields,
}

/// Identifies the slices that are drawn together.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct TrackKey {
    owner: TrackOwner,
    /// Empty for the owner's main track.
    name: String,
    /// A slice that lies within another may be drawn inside it. If false, it gets a further track.
    may_nest: bool,
}

struct ActivityWriter<'a> {
    out: &'a mut Output,
    /// Each thread's process.
    processes: FxHashMap<Tid, Pid>,
    /// The uuid of each thread's and process's main track, once it has been described.
    main_tracks: FxHashMap<TrackOwner, u64>,
    last_uuid: u64,
}

/// Writes all activity but flows, threads' usage, and the CPUs' frequencies and idle states. The converter writes the latter as
/// kernel events.
pub fn write(events: &[ActivityEvent], plan: &CutPlan, out: &mut Output) -> io::Result<()> {
    let reach = plan.reach();
    let process_of =
        |thread: &PlannedThread| Some((thread.tid, plan.processes[thread.process? as usize].pid));
    let mut writer = ActivityWriter {
        out,
        processes: plan.threads.iter().filter_map(process_of).collect(),
        main_tracks: FxHashMap::default(),
        last_uuid: SEQUENCE << 32,
    };
    let mut tracks: BTreeMap<TrackKey, Vec<DrawnSlice>> = BTreeMap::new();
    let mut counters: BTreeMap<(TrackOwner, &str), Vec<&CounterValue>> = BTreeMap::new();
    let owner = |tid: Option<Tid>, pid: Option<Pid>| {
        tid.map(TrackOwner::Thread).or(pid.map(TrackOwner::Process)).unwrap_or(TrackOwner::Machine)
    };
    let span = |from: Time, to: Option<Time>| {
        Span::new(reach.clamp(from), to.filter(|&to| to <= reach.to).unwrap_or(Time::MAX))
    };
    for event in events {
        let (track, drawn) = match event {
            ActivityEvent::Slice(slice) => {
                let arguments = slice
                    .arguments
                    .as_deref()
                    .and_then(|json| serde_json::from_str(json).ok())
                    .unwrap_or_default();
                let track = TrackKey {
                    owner: owner(slice.tid, slice.pid),
                    name: slice.track.clone().unwrap_or_default(),
                    may_nest: slice.tid.is_some() || slice.depth > 0,
                };
                (track, DrawnSlice { span: span(slice.time, slice.end), name: &slice.name, arguments })
            }
            ActivityEvent::Interrupt(interrupt) => {
                let arguments = fields_of([("kind", interrupt.kind.name().into())]);
                let name = format!("CPU {} interrupts", interrupt.cpu);
                let track = TrackKey { owner: TrackOwner::Machine, name, may_nest: true };
                let span = span(interrupt.time, Some(interrupt.end));
                (track, DrawnSlice { span, name: &interrupt.source, arguments })
            }
            ActivityEvent::Disk(request) => {
                let arguments = fields_of([
                    ("bytes", request.bytes.into()),
                    ("offset", request.offset.into()),
                    ("file", request.file.clone().into()),
                    ("tid", request.tid.map(|tid| tid.0).into()),
                ]);
                let name = format!("{} requests", request.device);
                let track = TrackKey { owner: TrackOwner::Machine, name, may_nest: false };
                let span = span(request.time, request.end);
                (track, DrawnSlice { span, name: request.operation.name(), arguments })
            }
            ActivityEvent::Call(call) => {
                let text = |text: &str| if text.is_empty() { Value::Null } else { text.into() };
                let arguments = fields_of([
                    ("target", call.facts.target.name().into()),
                    ("object", text(&call.object)),
                    ("holder", text(&call.holder_name)),
                    ("holder_pid", call.facts.holder_pid.map(|pid| pid.0).into()),
                    ("holder_tid", call.facts.holder_tid.map(|tid| tid.0).into()),
                ]);
                let track = TrackKey {
                    owner: TrackOwner::Thread(call.tid),
                    name: "blocked in".to_owned(),
                    may_nest: true,
                };
                (
                    track,
                    DrawnSlice {
                        span: span(call.span.from, Some(call.span.to)),
                        name: &call.name,
                        arguments,
                    },
                )
            }
            ActivityEvent::Counter(value) if value.cpu.is_none() => {
                counters.entry((owner(value.tid, value.pid), &value.name)).or_default().push(value);
                continue;
            }
            ActivityEvent::Counter(_)
            | ActivityEvent::Usage(_)
            | ActivityEvent::Flow(_)
            | ActivityEvent::Membership(_)
            | ActivityEvent::DiskName(_)
            | ActivityEvent::Leftover(..) => continue,
        };
        tracks.entry(track).or_default().push(drawn);
    }
    for (track, slices) in tracks {
        writer.slices(&track, slices)?;
    }
    for ((owner, name), values) in counters {
        writer.counter(owner, name, &values, reach)?;
    }
    Ok(())
}

impl ActivityWriter<'_> {
    fn packet(&mut self, packet: Message) -> io::Result<()> {
        self.out.write_all(&packet.number(packet::SEQUENCE_ID, SEQUENCE).into_packet())
    }

    /// Writes a descriptor with a new uuid, and returns the uuid.
    fn describe(&mut self, descriptor: Message) -> io::Result<u64> {
        self.last_uuid += 1;
        self.packet(
            Message::default()
                .bytes(packet::TRACK_DESCRIPTOR, descriptor.number(track::UUID, self.last_uuid)),
        )?;
        Ok(self.last_uuid)
    }

    /// The uuid of a thread's or process's main track, which is described on first use. The machine has none.
    fn main_track(&mut self, owner: TrackOwner) -> io::Result<Option<u64>> {
        let descriptor = match owner {
            TrackOwner::Machine => return Ok(None),
            _ if let Some(&known) = self.main_tracks.get(&owner) => return Ok(Some(known)),
            TrackOwner::Process(pid) => {
                Message::default().bytes(track::PROCESS, Message::default().number(track::PID, pid.0.into()))
            }
            TrackOwner::Thread(tid) => {
                let pid = self.processes.get(&tid).map_or(tid.0, |pid| pid.0);
                Message::default().bytes(
                    track::THREAD,
                    Message::default().number(track::PID, pid.into()).number(track::TID, tid.0.into()),
                )
            }
        };
        let uuid = self.describe(descriptor)?;
        self.main_tracks.insert(owner, uuid);
        Ok(Some(uuid))
    }

    fn child_track(&mut self, owner: TrackOwner, descriptor: Message) -> io::Result<u64> {
        let parent = self.main_track(owner)?;
        self.describe(descriptor.optional(track::PARENT, parent))
    }

    fn event(&mut self, time: Time, uuid: u64, kind: u64, event: Message) -> io::Result<()> {
        let event = event.number(track_event::TYPE, kind).number(track_event::TRACK_UUID, uuid);
        self.packet(
            Message::default().number(packet::TIMESTAMP, time.nanos()).bytes(packet::TRACK_EVENT, event),
        )
    }

    /// Starts a track for the slices of `key`. A thread's first unnamed one is its main track.
    fn new_track(&mut self, key: &TrackKey, is_first: bool) -> io::Result<u64> {
        if is_first
            && key.name.is_empty()
            && matches!(key.owner, TrackOwner::Thread(_))
            && let Some(uuid) = self.main_track(key.owner)?
        {
            return Ok(uuid);
        }
        let name = if key.name.is_empty() { "slices" } else { &key.name };
        self.child_track(key.owner, Message::default().bytes(track::NAME, name))
    }

    /// Writes the slices of one key. In Perfetto an end closes its track's innermost slice, so a slice that fits
    /// within no open one goes on a further track of the same name.
    fn slices(&mut self, key: &TrackKey, mut slices: Vec<DrawnSlice>) -> io::Result<()> {
        slices.sort_by_key(|drawn| (drawn.span.from, Reverse(drawn.span.to)));
        // Each track's uuid, and the ends of its open slices with the innermost last.
        let mut tracks: Vec<(u64, Vec<Time>)> = Vec::new();
        for DrawnSlice { span, name, arguments } in slices {
            // An index past the last track means that the slice needs a new track.
            let mut chosen = tracks.len();
            for (index, (uuid, ends)) in tracks.iter_mut().enumerate() {
                while let Some(end) = ends.pop_if(|end| *end <= span.from) {
                    self.event(end, *uuid, track_event::END, Message::default())?;
                }
                if ends.last().is_none_or(|&end| key.may_nest && span.to <= end) {
                    chosen = index;
                    break;
                }
            }
            if chosen == tracks.len() {
                let is_first = tracks.is_empty();
                let uuid = self.new_track(key, is_first)?;
                tracks.push((uuid, Vec::new()));
            }
            let (uuid, ends) = &mut tracks[chosen];
            let mut event = Message::default().bytes(track_event::NAME, name);
            for argument in arguments.iter().filter_map(annotation_of) {
                event.push(track_event::ANNOTATION, &argument.0);
            }
            if span.nanos() == 0 {
                self.event(span.from, *uuid, track_event::INSTANT, event)?;
            } else {
                self.event(span.from, *uuid, track_event::BEGIN, event)?;
                ends.push(span.to);
            }
        }
        for (uuid, ends) in tracks {
            for end in ends.into_iter().rev().filter(|&end| end < Time::MAX) {
                self.event(end, uuid, track_event::END, Message::default())?;
            }
        }
        Ok(())
    }

    fn counter(
        &mut self,
        owner: TrackOwner,
        name: &str,
        values: &[&CounterValue],
        reach: Span,
    ) -> io::Result<()> {
        let uuid =
            self.child_track(owner, Message::default().bytes(track::NAME, name).bytes(track::COUNTER, []))?;
        for reading in values {
            let value = match reading.value {
                Level::Whole(whole) => Message::default().number(track_event::VALUE, whole as u64),
                Level::Real(real) => Message::default().fixed(track_event::REAL_VALUE, real.to_bits()),
            };
            self.event(reach.clamp(reading.time), uuid, track_event::COUNTER, value)?;
        }
        Ok(())
    }
}

/// Encodes one of a slice's JSON arguments as Perfetto's `DebugAnnotation`. Returns `None` if its value is null.
fn annotation_of((name, value): (&String, &Value)) -> Option<Message> {
    let named = Message::default().bytes(annotation::NAME, name);
    Some(match value {
        Value::Null => return None,
        Value::String(text) => named.bytes(annotation::STRING_VALUE, text),
        _ if let Some(whole) = value.as_i64() => named.number(annotation::INT_VALUE, whole as u64),
        other => named.bytes(annotation::STRING_VALUE, other.to_string()),
    })
}
