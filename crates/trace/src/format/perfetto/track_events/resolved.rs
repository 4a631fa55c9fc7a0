//! A track event with its time and names looked up, so that it can be read without its sequence's state. It is
//! encoded as a protobuf message of runlane's own, which only goes into a temporary file.
//!
//! A *track event* is a slice's beginning or end, an instant or a counter's value, which a program wrote through
//! Perfetto's SDK. A *sequence* is one writer's packets.

use crate::base::wire::{self, Field, Message};
use crate::event::{Level, Time};
use crate::format::step::FlowPhase;

#[derive(Clone, Copy, Default)]
pub enum ResolvedKind {
    Begin,
    End,
    Instant,
    Counter(Level),
    Frequency {
        cpu: u32,
        kilohertz: u64,
    },
    Flow(u64, FlowPhase),
    /// Packets that may have held events of the track were dropped.
    Loss,
    /// A CPU sample, which is here only to be listed.
    Sample,
    #[default]
    Other,
}

#[derive(Clone, Copy, Default)]
pub struct ResolvedEvent<'a> {
    pub time: Time,
    pub kind: ResolvedKind,
    /// The track's uuid, or a frame's cookie.
    pub track: u64,
    pub name: &'a str,
    pub categories: &'a str,
    /// A JSON object, or empty.
    pub arguments: &'a str,
    /// For a frame, which has no track descriptor: the name of the track to show it on.
    pub frame_track: Option<&'a str>,
    pub pid: Option<i32>,
    pub tid: Option<i32>,
    /// The event was part of another, such as an extra counter value, and so is not listed.
    pub is_implied: bool,
}

impl<'a> ResolvedEvent<'a> {
    /// Each field's number is its position in the pattern that [`Self::decode`] matches.
    pub fn encode(&self) -> Message {
        // The kind's tag, and up to two numbers that it carries.
        let (kind, first, second) = match self.kind {
            ResolvedKind::Begin => (0, 0, 0),
            ResolvedKind::End => (1, 0, 0),
            ResolvedKind::Instant => (2, 0, 0),
            ResolvedKind::Counter(Level::Whole(whole)) => (3, whole as u64, 0),
            ResolvedKind::Counter(Level::Real(real)) => (4, real.to_bits(), 0),
            ResolvedKind::Frequency { cpu, kilohertz } => (5, kilohertz, cpu.into()),
            ResolvedKind::Loss => (6, 0, 0),
            ResolvedKind::Sample => (7, 0, 0),
            ResolvedKind::Flow(id, phase) => (8, id, phase as u64),
            ResolvedKind::Other => (9, 0, 0),
        };
        let id = |id: Option<i32>| id.map(|id| u64::from(id as u32));
        Message::default()
            .number(1, self.time.nanos())
            .number(2, kind)
            .number(3, first)
            .number(4, second)
            .number(5, self.track)
            .bytes(6, self.name)
            .bytes(7, self.categories)
            .bytes(8, self.arguments)
            .optional_bytes(9, self.frame_track)
            .optional(10, id(self.pid))
            .optional(11, id(self.tid))
            .number(12, self.is_implied.into())
    }

    /// The inverse of [`Self::encode`].
    pub fn decode(bytes: &'a [u8]) -> Option<ResolvedEvent<'a>> {
        let [
            _,
            time,
            kind,
            first,
            second,
            track,
            name,
            categories,
            arguments,
            frame_track,
            pid,
            tid,
            is_implied,
        ] = wire::by_number(bytes)?;
        let text = |field: Option<Field<'a>>| str::from_utf8(field?.bytes).ok();
        let kind = match kind?.value {
            0 => ResolvedKind::Begin,
            1 => ResolvedKind::End,
            2 => ResolvedKind::Instant,
            3 => ResolvedKind::Counter(Level::Whole(first?.value as i64)),
            4 => ResolvedKind::Counter(Level::Real(f64::from_bits(first?.value))),
            5 => ResolvedKind::Frequency { cpu: second?.value as u32, kilohertz: first?.value },
            6 => ResolvedKind::Loss,
            7 => ResolvedKind::Sample,
            8 => {
                let phases = [
                    FlowPhase::Start,
                    FlowPhase::Step,
                    FlowPhase::End,
                    FlowPhase::EndAtNextSlice,
                    FlowPhase::Branch,
                ];
                ResolvedKind::Flow(first?.value, *phases.get(second?.value as usize)?)
            }
            _ => ResolvedKind::Other,
        };
        Some(ResolvedEvent {
            time: Time::from_nanos(time?.value),
            kind,
            track: track?.value,
            name: text(name)?,
            categories: text(categories)?,
            arguments: text(arguments)?,
            frame_track: text(frame_track),
            pid: pid.map(|pid| pid.value as i32),
            tid: tid.map(|tid| tid.value as i32),
            is_implied: is_implied?.value != 0,
        })
    }
}
