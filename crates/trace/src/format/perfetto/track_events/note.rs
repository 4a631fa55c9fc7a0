//! One event with all that it refers to written out, as it is set aside.

use crate::base::wire::{self, Field, Message};
use crate::event::{Level, Time};

#[derive(Clone, Copy, Default)]
pub enum What {
    Begin,
    End,
    Instant,
    Counter(Level),
    Frequency {
        cpu: u32,
        kilohertz: u64,
    },
    /// Packets that may have held events of its track were dropped.
    Loss,
    Sample,
    #[default]
    Other,
}

#[derive(Clone, Copy, Default)]
pub struct Note<'a> {
    pub time: Time,
    pub what: What,
    /// A uuid, or a frame's cookie.
    pub track: u64,
    pub name: &'a str,
    pub categories: &'a str,
    /// A JSON object, or empty.
    pub arguments: &'a str,
    /// Set for a frame, which has no described track.
    pub frame_track: Option<&'a str>,
    pub pid: Option<i32>,
    pub tid: Option<i32>,
    /// It is part of another event, and so is not listed.
    pub is_implied: bool,
}

impl<'a> Note<'a> {
    pub fn encode(&self) -> Message {
        let (what, first, second) = match self.what {
            What::Begin => (0, 0, 0),
            What::End => (1, 0, 0),
            What::Instant => (2, 0, 0),
            What::Counter(Level::Whole(whole)) => (3, whole as u64, 0),
            What::Counter(Level::Real(real)) => (4, real.to_bits(), 0),
            What::Frequency { cpu, kilohertz } => (5, kilohertz, cpu.into()),
            What::Loss => (6, 0, 0),
            What::Sample => (7, 0, 0),
            What::Other => (8, 0, 0),
        };
        let id = |id: Option<i32>| id.map(|id| u64::from(id as u32));
        Message::default()
            .number(1, self.time.nanos())
            .number(2, what)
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

    pub fn decode(bytes: &'a [u8]) -> Option<Note<'a>> {
        let [
            _,
            time,
            what,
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
        ] = wire::small(bytes)?;
        let text = |field: Option<Field<'a>>| str::from_utf8(field?.bytes).ok();
        let what = match what?.value {
            0 => What::Begin,
            1 => What::End,
            2 => What::Instant,
            3 => What::Counter(Level::Whole(first?.value as i64)),
            4 => What::Counter(Level::Real(f64::from_bits(first?.value))),
            5 => What::Frequency { cpu: second?.value as u32, kilohertz: first?.value },
            6 => What::Loss,
            7 => What::Sample,
            _ => What::Other,
        };
        Some(Note {
            time: Time::from_nanos(time?.value),
            what,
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
