//! The names of Perfetto's packets, ftrace events and their fields, which a trace gives only by number.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::base::bytes::text;
use crate::base::wire::{self, fields};

const TABLE: &str = include_str!("../../../assets/perfetto-names.txt");

#[derive(Serialize, Deserialize)]
pub struct EventNames {
    pub name: String,
    pub members: Vec<Member>,
}

#[derive(Serialize, Deserialize)]
pub struct Member {
    pub number: u32,
    pub name: String,
    pub is_signed: bool,
}

/// Each line's number, and the words after it.
fn lines(kind: &'static str) -> impl Iterator<Item = (u32, std::str::Split<'static, char>)> {
    TABLE.lines().filter_map(move |line| {
        let mut words = line.strip_prefix(kind)?.trim_start().split(' ');
        Some((words.next()?.parse().ok()?, words))
    })
}

pub fn of_packet(number: u32) -> String {
    let name = lines("packet").find(|&(own, _)| own == number).and_then(|(_, mut words)| words.next());
    name.map_or_else(|| format!("packet#{number}"), str::to_owned)
}

pub fn of_event(number: u32) -> Option<&'static EventNames> {
    static EVENTS: LazyLock<FxHashMap<u32, EventNames>> = LazyLock::new(|| {
        let member = |word: &str| {
            let (number, name) = word.split_once(':')?;
            Some(Member {
                number: number.parse().ok()?,
                name: name.trim_start_matches('-').to_owned(),
                is_signed: name.starts_with('-'),
            })
        };
        let event = |(number, mut words): (u32, std::str::Split<char>)| {
            Some((
                number,
                EventNames { name: words.next()?.to_owned(), members: words.filter_map(member).collect() },
            ))
        };
        lines("event").filter_map(event).collect()
    });
    EVENTS.get(&number)
}

impl EventNames {
    /// From a `DescriptorProto`, by which a bundle describes an event that Perfetto has no number for.
    pub fn described_by(descriptor: &[u8]) -> Option<EventNames> {
        const INT64: u64 = 3;
        const INT32: u64 = 5;
        let member = |field: wire::Field| {
            Some(Member {
                number: wire::number(field.bytes, 3)? as u32,
                name: text(wire::find(field.bytes, 1)?.bytes),
                is_signed: matches!(wire::number(field.bytes, 5), Some(INT64 | INT32)),
            })
        };
        let members = fields(descriptor).filter(|field| field.number == 2).filter_map(member).collect();
        Some(EventNames { name: text(wire::find(descriptor, 1)?.bytes), members })
    }

    pub fn member(&self, number: u32) -> Option<&Member> {
        self.members.iter().find(|member| member.number == number)
    }
}
