//! The names of Perfetto's built-in packets, ftrace events and event fields, which a trace gives only by number.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::base::bytes::text;
use crate::base::wire::{self, fields};

/// Has lines of `packet NUMBER NAME`, and of `event NUMBER NAME` followed by `NUMBER:NAME` for each field. A signed
/// field's name starts with `-`.
const TABLE: &str = include_str!("../../../assets/perfetto-names.txt");

/// The name of an ftrace event, and those of its fields.
#[derive(Serialize, Deserialize)]
pub struct EventNames {
    pub name: String,
    pub members: Vec<FieldName>,
}

#[derive(Serialize, Deserialize)]
pub struct FieldName {
    pub number: u32,
    pub name: String,
    pub is_signed: bool,
}

/// For each line of the table that starts with `kind`: its number, and the words after that.
fn lines(kind: &'static str) -> impl Iterator<Item = (u32, std::str::Split<'static, char>)> {
    TABLE.lines().filter_map(move |line| {
        let mut words = line.strip_prefix(kind)?.trim_start().split(' ');
        Some((words.next()?.parse().ok()?, words))
    })
}

pub fn of_packet(number: u32) -> String {
    let name = lines("packet").find(|&(listed, _)| listed == number).and_then(|(_, mut words)| words.next());
    name.map_or_else(|| format!("packet#{number}"), str::to_owned)
}

pub fn of_event(number: u32) -> Option<&'static EventNames> {
    static EVENTS: LazyLock<FxHashMap<u32, EventNames>> = LazyLock::new(|| {
        let member = |word: &str| {
            let (number, name) = word.split_once(':')?;
            Some(FieldName {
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
    /// Reads a `DescriptorProto`, with which a bundle describes an event that Perfetto has no number for.
    pub fn described_by(descriptor: &[u8]) -> Option<EventNames> {
        const NAME: u32 = 1;
        const FIELD: u32 = 2;
        // Within a field.
        const FIELD_NAME: u32 = 1;
        const FIELD_NUMBER: u32 = 3;
        const FIELD_TYPE: u32 = 5;
        // The signed types.
        const INT64: u64 = 3;
        const INT32: u64 = 5;
        let member = |field: wire::Field| {
            Some(FieldName {
                number: wire::number(field.bytes, FIELD_NUMBER)? as u32,
                name: text(wire::find(field.bytes, FIELD_NAME)?.bytes),
                is_signed: matches!(wire::number(field.bytes, FIELD_TYPE), Some(INT64 | INT32)),
            })
        };
        let members = fields(descriptor).filter(|field| field.number == FIELD).filter_map(member).collect();
        Some(EventNames { name: text(wire::find(descriptor, NAME)?.bytes), members })
    }

    pub fn member(&self, number: u32) -> Option<&FieldName> {
        self.members.iter().find(|member| member.number == number)
    }
}
