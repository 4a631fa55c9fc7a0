//! Parses the description that a TraceLogging event carries of itself: its name, then a name and a type for each field.

use super::schema::{Property, Schema, ShownAs, Size, in_type};
use crate::base::bytes::{Cursor, Endian, text};
use crate::base::limits;

/// In a type or tag byte: another byte follows.
const MORE_FOLLOWS: u8 = 0x80;
/// In an in-type byte: the field is an array, whose count comes before it in the payload.
const COUNT_IN_PAYLOAD: u8 = 0x40;
/// In an in-type byte: the field is an array, whose count is in the description.
const COUNT_IN_SCHEMA: u8 = 0x20;
const IN_TYPE_MASK: u8 = 0x1F;

const OUT_TYPE_STRING: u8 = 2;
const OUT_TYPE_BOOLEAN: u8 = 3;

pub fn parse(provider: &str, bytes: &[u8]) -> Option<Schema> {
    // The description starts with its own 16-bit size.
    let mut rest = Cursor::new(bytes.get(2..)?, Endian::Little);
    skip_tags(&mut rest)?;
    let event = text(rest.string()?);
    let depth = 0;
    let properties = std::iter::from_fn(|| property(&mut rest, depth)).take(limits::FIELDS).collect();
    // .NET names the two ends of an activity `NameStart` and `NameStop`.
    let task = ["Start", "Stop"]
        .iter()
        .find_map(|end| event.strip_suffix(end))
        .filter(|task| !task.is_empty())
        .unwrap_or(&event);
    Some(Schema {
        name: format!("{provider}/{event}"),
        task: format!("{provider}/{}", task.trim_end_matches('/')),
        properties: Some(properties),
    })
}

fn skip_tags(rest: &mut Cursor) -> Option<()> {
    while rest.u8()? & MORE_FOLLOWS != 0 {}
    Some(())
}

/// Parses the next field, which lies within `depth` structs.
fn property(rest: &mut Cursor, depth: usize) -> Option<Property> {
    let name = text(rest.string()?);
    let in_type_byte = rest.u8()?;
    let out_type = if in_type_byte & MORE_FOLLOWS != 0 { rest.u8()? } else { 0 };
    if out_type & MORE_FOLLOWS != 0 {
        skip_tags(rest)?;
    }
    let mut parsed = Property { name, in_type: (in_type_byte & IN_TYPE_MASK).into(), ..Property::default() };
    match (in_type_byte & COUNT_IN_PAYLOAD != 0, in_type_byte & COUNT_IN_SCHEMA != 0) {
        (false, false) => {}
        (true, false) => parsed.count = Size::Prefixed,
        (false, true) => parsed.count = Size::Fixed(rest.u16()?),
        // An encoding of the provider's own. Its description is skipped, and the field is shown as bytes.
        (true, true) => {
            let description_bytes = rest.u16()?;
            rest.take(description_bytes.into())?;
            parsed.in_type = in_type::COUNTED_BINARY;
        }
    }
    match (parsed.in_type, out_type & !MORE_FOLLOWS) {
        (in_type::STRUCT, _) if depth >= limits::FIELD_DEPTH => return None,
        // A struct has its number of members in place of an out-type.
        (in_type::STRUCT, members) => {
            parsed.members = (0..members).map(|_| property(rest, depth + 1)).collect::<Option<_>>()?
        }
        (in_type::BINARY, _) => parsed.in_type = in_type::COUNTED_BINARY,
        (_, OUT_TYPE_STRING) => parsed.shown_as = ShownAs::Character,
        (_, OUT_TYPE_BOOLEAN) => parsed.shown_as = ShownAs::Boolean,
        _ => {}
    }
    Some(parsed)
}
