//! Writes the user's marks as track events, and reads them back. The Perfetto UI shows them as slices on a track
//! named "runlane marks".
//!
//! A *mark* is a comment on an instant or a range. A *sequence* is one writer's packets. A *cut* is a time range of a
//! trace, exported as a trace of its own.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};

use serde::{Deserialize, Serialize};

use super::schema::{annotation, packet, track, track_event};
use crate::base::bytes::text;
use crate::base::wire::{self, Message, fields};
use crate::event::{MARKS_VERSION, Mark, Tid, Time};
use crate::stored::block::{self, Stored};

/// The sequence id of the marks' packets: "rnln" in ASCII. Recorders count their sequences from 1, so none uses it.
pub const SEQUENCE: u64 = 0x726E_6C6E;

/// Whether runlane wrote the sequence. The ids just after [`SEQUENCE`] are for the other packets that a cut writes.
pub fn is_own_sequence(id: u64) -> bool {
    (SEQUENCE..SEQUENCE + 16).contains(&id)
}

/// Encodes tracks and their slices as the packets of one sequence.
pub struct TrackWriter {
    pub sequence: u64,
    pub out: Vec<u8>,
}

impl TrackWriter {
    /// A uuid for the track with this number, which differs from those of runlane's other sequences.
    fn uuid(&self, track: u64) -> u64 {
        self.sequence << 32 | track
    }

    fn packet(&mut self, packet: Message) {
        self.out.extend(packet.number(packet::SEQUENCE_ID, self.sequence).into_packet());
    }

    pub fn describe(&mut self, track: u64, name: &str) {
        let descriptor = Message::default().number(track::UUID, self.uuid(track)).bytes(track::NAME, name);
        self.packet(Message::default().bytes(packet::TRACK_DESCRIPTOR, descriptor));
    }

    /// Adds a slice, or an instant if it has no `end`.
    pub fn slice(
        &mut self,
        track: u64,
        time: Time,
        end: Option<Time>,
        name: &str,
        arguments: &[(&str, u64)],
    ) {
        let event = |kind: u64| {
            Message::default()
                .number(track_event::TYPE, kind)
                .number(track_event::TRACK_UUID, self.uuid(track))
        };
        let mut first = event(if end.is_some() { track_event::BEGIN } else { track_event::INSTANT })
            .bytes(track_event::NAME, name);
        for &(key, value) in arguments {
            let argument =
                Message::default().bytes(annotation::NAME, key).number(annotation::UINT_VALUE, value);
            first.push(track_event::ANNOTATION, &argument.0);
        }
        let packet_at = |time: Time, event: Message| {
            Message::default().number(packet::TIMESTAMP, time.nanos()).bytes(packet::TRACK_EVENT, event)
        };
        let end_packet = end.map(|end| packet_at(end, event(track_event::END)));
        self.packet(packet_at(time, first));
        if let Some(end_packet) = end_packet {
            self.packet(end_packet);
        }
    }

    /// Adds marks, which must be in time order. Slices on one track must nest, so marks that overlap go on further
    /// tracks of the same name.
    pub fn marks(&mut self, name: &str, marks: &[Mark]) {
        let mut busy_until: BinaryHeap<Reverse<(Time, u64)>> = BinaryHeap::new();
        let mut free: BTreeSet<u64> = BTreeSet::new();
        for mark in marks {
            while let Some(Reverse((_, track))) =
                busy_until.peek().copied().filter(|Reverse((end, _))| *end < mark.time)
            {
                busy_until.pop();
                free.insert(track);
            }
            let track = free.pop_first().unwrap_or_else(|| {
                let new = busy_until.len() as u64;
                self.describe(new, name);
                new
            });
            busy_until.push(Reverse((mark.span().to, track)));
            let mut arguments = Vec::new();
            if let Some(id) = mark.id {
                arguments.extend([("runlane_version", MARKS_VERSION), ("id", id.into())]);
            }
            if let Some(tid) = mark.thread {
                arguments.push(("tid", u64::from(tid.0)));
            }
            self.slice(track, mark.time, mark.end, &mark.text, &arguments);
        }
    }
}

pub fn encode(marks: &[Mark]) -> Vec<u8> {
    let mut tracks = TrackWriter { sequence: SEQUENCE, out: Vec::new() };
    tracks.marks("runlane marks", marks);
    tracks.out
}

/// Reads the marks' packets back, in file order. A range's end directly follows its beginning.
#[derive(Default, Serialize, Deserialize)]
pub struct MarkReader {
    /// The last packet began a range.
    awaits_end: bool,
}

impl MarkReader {
    pub fn packet(&mut self, body: &[u8], stored: &mut Stored) {
        let Some(event) = wire::find(body, packet::TRACK_EVENT).map(|field| field.bytes) else { return };
        let time = Time::from_nanos(wire::number(body, packet::TIMESTAMP).unwrap_or(0));
        let kind = wire::number(event, track_event::TYPE);
        if kind == Some(track_event::END) {
            if self.awaits_end
                && let Some(mark) = stored.marks.last_mut()
            {
                mark.end = Some(time);
            }
            self.awaits_end = false;
            return;
        }
        let argument = |key: &str| {
            let has_key = |argument: &[u8]| {
                wire::find(argument, annotation::NAME).is_some_and(|name| name.bytes == key.as_bytes())
            };
            let argument = fields(event)
                .find(|field| field.number == track_event::ANNOTATION && has_key(field.bytes))?;
            wire::number(argument.bytes, annotation::UINT_VALUE)
        };
        let (Some(1..=MARKS_VERSION), Some(id)) = (argument("runlane_version"), argument("id")) else {
            stored.unreadable_marks = Some(block::newer_version("marks"));
            return;
        };
        let comment = wire::find(event, track_event::NAME).map(|name| text(name.bytes)).unwrap_or_default();
        let thread = argument("tid").map(|tid| Tid(tid as u32));
        stored.marks.push(Mark { time, id: Some(id as u32), end: None, text: comment, thread });
        self.awaits_end = kind == Some(track_event::BEGIN);
    }
}
