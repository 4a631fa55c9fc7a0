//! Slices, counters, interrupts and disk requests as the tracks that the Perfetto UI draws.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};

use rustc_hash::FxHashMap;
use serde_json::Value;

use super::marks;
use super::schema::{annotation, packet, track, track_event};
use crate::base::wire::Message;
use crate::event::{ActivityEvent, CounterValue, CutPlan, Level, Pid, Span, Tid, Time};
use crate::format::listing::{Fields, fields_of};
use crate::format::reader::Output;

const SEQUENCE: u64 = marks::SEQUENCE + 5;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Owner {
    Machine,
    Process(Pid),
    Thread(Tid),
}

struct Piece<'a> {
    /// It ends at [`Time::MAX`] if its end is unknown or beyond the cut.
    span: Span,
    name: &'a str,
    arguments: Fields,
}

struct Writer<'a> {
    out: &'a mut Output,
    processes: FxHashMap<Tid, Pid>,
    owners: FxHashMap<Owner, u64>,
    last_uuid: u64,
}

/// A CPU's frequency and idle state are not among them, since the kernel's own events are better for those.
pub fn write(events: &[ActivityEvent], plan: &CutPlan, out: &mut Output) -> io::Result<()> {
    let reach = plan.reach();
    let process_of = |thread: &crate::event::PlannedThread| {
        Some((thread.tid, plan.processes[thread.process? as usize].pid))
    };
    let mut writer = Writer {
        out,
        processes: plan.threads.iter().filter_map(process_of).collect(),
        owners: FxHashMap::default(),
        last_uuid: SEQUENCE << 32,
    };
    let mut tracks: BTreeMap<(Owner, String, bool), Vec<Piece>> = BTreeMap::new();
    let mut counters: BTreeMap<(Owner, &str), Vec<&CounterValue>> = BTreeMap::new();
    let owner = |tid: Option<Tid>, pid: Option<Pid>| {
        tid.map(Owner::Thread).or(pid.map(Owner::Process)).unwrap_or(Owner::Machine)
    };
    let span = |from: Time, to: Option<Time>| {
        Span::new(reach.clamp(from), to.filter(|&to| to <= reach.to).unwrap_or(Time::MAX))
    };
    for event in events {
        let (track, piece) = match event {
            ActivityEvent::Slice(slice) => {
                let arguments = slice
                    .arguments
                    .as_deref()
                    .and_then(|json| serde_json::from_str(json).ok())
                    .unwrap_or_default();
                let track = (
                    owner(slice.tid, slice.pid),
                    slice.track.clone().unwrap_or_default(),
                    slice.tid.is_some() || slice.depth > 0,
                );
                (track, Piece { span: span(slice.time, slice.end), name: &slice.name, arguments })
            }
            ActivityEvent::Interrupt(one) => {
                let arguments = fields_of([("kind", one.kind.name().into())]);
                (
                    (Owner::Machine, format!("CPU {} interrupts", one.cpu), true),
                    Piece { span: span(one.time, Some(one.end)), name: &one.source, arguments },
                )
            }
            ActivityEvent::Disk(request) => {
                let arguments = fields_of([
                    ("bytes", request.bytes.into()),
                    ("offset", request.offset.into()),
                    ("file", request.file.clone().into()),
                    ("tid", request.tid.map(|tid| tid.0).into()),
                ]);
                let name = format!("{} requests", request.device);
                (
                    (Owner::Machine, name, false),
                    Piece {
                        span: span(request.time, request.end),
                        name: request.operation.name(),
                        arguments,
                    },
                )
            }
            ActivityEvent::Counter(value) if value.cpu.is_none() => {
                counters.entry((owner(value.tid, value.pid), &value.name)).or_default().push(value);
                continue;
            }
            ActivityEvent::Counter(_) | ActivityEvent::Leftover(..) => continue,
        };
        tracks.entry(track).or_default().push(piece);
    }
    tracks
        .into_iter()
        .try_for_each(|((owner, name, may_nest), pieces)| writer.slices(owner, &name, may_nest, pieces))?;
    counters.into_iter().try_for_each(|((owner, name), values)| writer.counter(owner, name, &values, reach))
}

impl Writer<'_> {
    fn packet(&mut self, packet: Message) -> io::Result<()> {
        self.out.write_all(&packet.number(packet::SEQUENCE_ID, SEQUENCE).into_packet())
    }

    /// Returns its uuid.
    fn describe(&mut self, descriptor: Message) -> io::Result<u64> {
        self.last_uuid += 1;
        self.packet(
            Message::default()
                .bytes(packet::TRACK_DESCRIPTOR, descriptor.number(track::UUID, self.last_uuid)),
        )?;
        Ok(self.last_uuid)
    }

    fn own_track(&mut self, owner: Owner) -> io::Result<Option<u64>> {
        let descriptor = match owner {
            Owner::Machine => return Ok(None),
            _ if let Some(&known) = self.owners.get(&owner) => return Ok(Some(known)),
            Owner::Process(pid) => {
                Message::default().bytes(track::PROCESS, Message::default().number(track::PID, pid.0.into()))
            }
            Owner::Thread(tid) => {
                let pid = self.processes.get(&tid).map_or(tid.0, |pid| pid.0);
                Message::default().bytes(
                    track::THREAD,
                    Message::default().number(track::PID, pid.into()).number(track::TID, tid.0.into()),
                )
            }
        };
        let uuid = self.describe(descriptor)?;
        self.owners.insert(owner, uuid);
        Ok(Some(uuid))
    }

    fn child_track(&mut self, owner: Owner, descriptor: Message) -> io::Result<u64> {
        let parent = self.own_track(owner)?;
        self.describe(descriptor.optional(track::PARENT, parent))
    }

    fn event(&mut self, time: Time, uuid: u64, kind: u64, event: Message) -> io::Result<()> {
        let event = event.number(track_event::TYPE, kind).number(track_event::TRACK_UUID, uuid);
        self.packet(
            Message::default().number(packet::TIMESTAMP, time.nanos()).bytes(packet::TRACK_EVENT, event),
        )
    }

    /// An end closes the top of its track, so a slice that fits within no open one goes on another of the same name.
    fn slices(&mut self, owner: Owner, name: &str, may_nest: bool, mut pieces: Vec<Piece>) -> io::Result<()> {
        pieces.sort_by_key(|piece| (piece.span.from, Reverse(piece.span.to)));
        let mut tracks: Vec<(u64, Vec<Time>)> = Vec::new();
        for Piece { span, name: own_name, arguments } in pieces {
            let mut chosen = None;
            for (at, (uuid, ends)) in tracks.iter_mut().enumerate() {
                while let Some(end) = ends.pop_if(|end| *end <= span.from) {
                    self.event(end, *uuid, track_event::END, Message::default())?;
                }
                if ends.last().is_none_or(|&end| may_nest && span.to <= end) {
                    chosen = Some(at);
                    break;
                }
            }
            if chosen.is_none() {
                let own = if name.is_empty() && tracks.is_empty() && matches!(owner, Owner::Thread(_)) {
                    self.own_track(owner)?
                } else {
                    None
                };
                let descriptor =
                    Message::default().bytes(track::NAME, if name.is_empty() { "slices" } else { name });
                tracks.push((own.map_or_else(|| self.child_track(owner, descriptor), Ok)?, Vec::new()));
            }
            let last = tracks.len() - 1;
            let (uuid, ends) = &mut tracks[chosen.unwrap_or(last)];
            let event = arguments
                .iter()
                .filter_map(annotation_of)
                .fold(Message::default().bytes(track_event::NAME, own_name), |event, one| {
                    event.bytes(track_event::ANNOTATION, one)
                });
            self.event(
                span.from,
                *uuid,
                if span.nanos() == 0 { track_event::INSTANT } else { track_event::BEGIN },
                event,
            )?;
            ends.extend((span.nanos() > 0).then_some(span.to));
        }
        for (uuid, ends) in tracks {
            ends.into_iter()
                .rev()
                .filter(|&end| end < Time::MAX)
                .try_for_each(|end| self.event(end, uuid, track_event::END, Message::default()))?;
        }
        Ok(())
    }

    fn counter(&mut self, owner: Owner, name: &str, values: &[&CounterValue], reach: Span) -> io::Result<()> {
        let uuid =
            self.child_track(owner, Message::default().bytes(track::NAME, name).bytes(track::COUNTER, []))?;
        values.iter().try_for_each(|one| {
            let value = match one.value {
                Level::Whole(whole) => Message::default().number(track_event::VALUE, whole as u64),
                Level::Real(real) => Message::default().fixed(track_event::REAL_VALUE, real.to_bits()),
            };
            self.event(reach.clamp(one.time), uuid, track_event::COUNTER, value)
        })
    }
}

fn annotation_of((name, value): (&String, &Value)) -> Option<Message> {
    let named = Message::default().bytes(annotation::NAME, name);
    Some(match value {
        Value::Null => return None,
        Value::String(text) => named.bytes(annotation::STRING_VALUE, text),
        _ if let Some(whole) = value.as_i64() => named.number(annotation::INT_VALUE, whole as u64),
        other => named.bytes(annotation::STRING_VALUE, other.to_string()),
    })
}
