//! The description that a TraceLogging event carries of itself.

use super::schema::{Property, Schema, ShownAs, Size, in_type};
use crate::base::bytes::{Cursor, Endian, text};
use crate::base::limits;

const MORE_FOLLOWS: u8 = 0x80;
const COUNT_IN_PAYLOAD: u8 = 0x40;
const COUNT_IN_SCHEMA: u8 = 0x20;

pub fn parse(provider: &str, bytes: &[u8]) -> Option<Schema> {
    let mut rest = Cursor::new(bytes.get(2..)?, Endian::Little);
    skip_tags(&mut rest)?;
    let event = text(rest.string()?);
    let properties = std::iter::from_fn(|| property(&mut rest, 0)).take(limits::FIELDS).collect();
    // .NET names the two ends of an activity so.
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

fn property(rest: &mut Cursor, depth: usize) -> Option<Property> {
    let name = text(rest.string()?);
    let given = rest.u8()?;
    let out_type = if given & MORE_FOLLOWS != 0 { rest.u8()? } else { 0 };
    if out_type & MORE_FOLLOWS != 0 {
        skip_tags(rest)?;
    }
    let mut own = Property { name, in_type: (given & 0x1F).into(), ..Property::default() };
    match (given & COUNT_IN_PAYLOAD != 0, given & COUNT_IN_SCHEMA != 0) {
        (false, false) => {}
        (true, false) => own.count = Size::Prefixed,
        (false, true) => own.count = Size::Fixed(rest.u16()?),
        // A format of the provider's own, whose description follows.
        (true, true) => {
            own.in_type =
                rest.u16().and_then(|bytes| rest.take(bytes.into())).map(|_| in_type::COUNTED_BINARY)?
        }
    }
    match (own.in_type, out_type & !MORE_FOLLOWS) {
        (in_type::STRUCT, _) if depth >= limits::FIELD_DEPTH => return None,
        (in_type::STRUCT, members) => {
            own.members = (0..members).map(|_| property(rest, depth + 1)).collect::<Option<_>>()?
        }
        (in_type::BINARY, _) => own.in_type = in_type::COUNTED_BINARY,
        (_, 2) => own.shown_as = ShownAs::Character,
        (_, 3) => own.shown_as = ShownAs::Boolean,
        _ => {}
    }
    Some(own)
}
