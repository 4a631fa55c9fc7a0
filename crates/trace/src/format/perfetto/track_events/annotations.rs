//! Converts a track event's arguments, which Perfetto calls debug annotations, to JSON.
//!
//! `sequence` is the state of the event's writer, with the strings that it has *interned*: defined once, to be referred
//! to by id.

use serde_json::Value;

use crate::base::bytes::text_up_to;
use crate::base::limits;
use crate::base::wire::{self, fields};
use crate::format::listing::{Fields, fields_of, hex_value, text_value};
use crate::format::perfetto::schema::{annotation, interned};
use crate::format::perfetto::sequence::Sequence;

/// The annotations in the repeated field `number` of a message, by name. `depth` is how deeply they are nested.
pub fn all_in(message: &[u8], number: u32, sequence: &Sequence, depth: usize) -> Fields {
    let named = |entry: wire::Field| {
        let interned = || {
            sequence
                .name(interned::ANNOTATION_NAMES, wire::number(entry.bytes, annotation::NAME_ID)?)
                .map(str::to_owned)
        };
        let name = wire::find(entry.bytes, annotation::NAME)
            .map(|name| text_up_to(name.bytes, limits::NAME_BYTES))
            .or_else(interned);
        (name.unwrap_or_default(), value(entry.bytes, sequence, depth))
    };
    fields_of(fields(message).filter(|field| field.number == number).map(named))
}

/// One annotation's value, or null if it has none.
fn value(entry: &[u8], sequence: &Sequence, depth: usize) -> Value {
    let of_field = |field: wire::Field| {
        Some(match field.number {
            annotation::BOOL_VALUE => (field.value != 0).into(),
            annotation::UINT_VALUE => field.value.into(),
            annotation::INT_VALUE => (field.value as i64).into(),
            annotation::DOUBLE_VALUE => f64::from_bits(field.fixed()?).into(),
            annotation::STRING_VALUE | annotation::JSON_VALUE => text_value(field.bytes),
            annotation::POINTER_VALUE => hex_value(field.value),
            annotation::STRING_ID => sequence.name(interned::ANNOTATION_STRINGS, field.value).into(),
            annotation::ENTRY | annotation::ITEM if depth >= limits::FIELD_DEPTH => "…".into(),
            annotation::ENTRY => all_in(entry, annotation::ENTRY, sequence, depth + 1).into(),
            annotation::ITEM => {
                let items = fields(entry).filter(|item| item.number == annotation::ITEM).take(limits::FIELDS);
                items.map(|item| value(item.bytes, sequence, depth + 1)).collect()
            }
            _ => return None,
        })
    };
    fields(entry).find_map(of_field).unwrap_or_default()
}
