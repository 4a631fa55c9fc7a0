//! Windows' `TRACE_EVENT_INFO`, which merging adds for each kind of event in a file.

use super::guid_text;
use super::schema::{Property, Schema, ShownAs, Size, in_type};
use crate::base::bytes::{array, u16_at, u32_at};
use crate::base::limits;
use crate::format::etl::decode::utf16_name;
use crate::format::etl::record::Guid;

const PROPERTIES_AT: usize = 112;
const PROPERTY_BYTES: usize = 24;
const IS_STRUCT: u32 = 1;
const LENGTH_IS_A_FIELD: u32 = 2;
const COUNT_IS_A_FIELD: u32 = 4;

/// Also the provider, id and version that it is of, and the provider's name.
pub fn parse(info: &[u8]) -> Option<((Guid, u16, u8), String, Schema)> {
    let guid = array(info, 0)?;
    let id = u16_at(info, 32)?;
    let version = *info.get(34)?;
    let provider = string(info, 52).unwrap_or_else(|| guid_text(&guid));
    let task = format!("{provider}/{}", string(info, 68).unwrap_or_else(|| id.to_string()));
    let opcode = string(info, 72).filter(|_| info.get(37) > Some(&0));
    let name = opcode.map_or(task.clone(), |opcode| format!("{task}/{}", opcode.trim_start_matches("win:")));
    let count = (u32_at(info, 104)? as usize).min(limits::FIELDS);
    let mut left = limits::FIELDS * limits::FIELD_DEPTH;
    let properties = (0..count).map_while(|number| property(info, number, 0, &mut left)).collect();
    // A start and its stop have different ids.
    let task =
        if string(info, 68).is_some() { task } else { format!("{provider}/task {}", u16_at(info, 38)?) };
    Some(((guid, id, version), provider, Schema { name, task, properties: Some(properties) }))
}

/// The one whose offset is at `at`.
fn string(info: &[u8], at: usize) -> Option<String> {
    let offset = u32_at(info, at).filter(|&offset| offset != 0)?;
    Some(utf16_name(info.get(offset as usize..)?)?.trim().to_owned())
}

/// `left` bounds how many are read in all, since a struct can name itself as its member.
fn property(info: &[u8], number: usize, depth: usize, left: &mut usize) -> Option<Property> {
    *left = left.checked_sub(1).filter(|_| depth < limits::FIELD_DEPTH)?;
    let place = |number: usize| PROPERTIES_AT + PROPERTY_BYTES * number;
    let at = place(number);
    let flags = u32_at(info, place(number))?;
    let [kind, out_type, count, length] =
        [8, 10, 16, 18].map(|offset| u16_at(info, at + offset).unwrap_or(0));
    let field = |number: u16| string(info, place(number.into()) + 4).map(Size::Field);
    let mut own = Property { name: string(info, at + 4)?, in_type: kind, ..Property::default() };
    if flags & IS_STRUCT != 0 {
        let members = usize::from(kind)..usize::from(kind) + usize::from(out_type);
        own.members = members.map(|member| property(info, member, depth + 1, left)).collect::<Option<_>>()?;
        own.in_type = in_type::STRUCT;
    } else if flags & LENGTH_IS_A_FIELD != 0 {
        own.length = field(length)?;
    } else if length > 0 && matches!(kind, in_type::UTF16 | in_type::ANSI | in_type::BINARY) {
        own.length = Size::Fixed(length);
    }
    const OUT_BOOLEAN: u16 = 13;
    own.shown_as = if out_type == OUT_BOOLEAN { ShownAs::Boolean } else { ShownAs::Itself };
    own.count = match count {
        _ if flags & COUNT_IS_A_FIELD != 0 => field(count)?,
        0 | 1 => Size::None,
        _ => Size::Fixed(count),
    };
    Some(own)
}
