//! Parses Windows' `TRACE_EVENT_INFO`, which its merge step adds to a file for each kind of provider event.
//!
//! Windows' *merge step* (`xperf -merge`) post-processes a recording and adds metadata to it. A *provider* is a source
//! of Windows events, identified by a GUID.

use super::schema::{Property, Schema, ShownAs, Size, in_type};
use crate::base::bytes::{array, u16_at, u32_at};
use crate::base::limits;
use crate::format::etl::payload::utf16_text;
use crate::format::etl::record::{Guid, guid_text};

// The offsets of the fields of a `TRACE_EVENT_INFO`.
const ID_OFFSET: usize = 32;
const VERSION_OFFSET: usize = 34;
const OPCODE_OFFSET: usize = 37;
const TASK_OFFSET: usize = 38;
const PROVIDER_NAME_OFFSET: usize = 52;
const TASK_NAME_OFFSET: usize = 68;
const OPCODE_NAME_OFFSET: usize = 72;
const TOP_LEVEL_COUNT_OFFSET: usize = 104;
const PROPERTIES_OFFSET: usize = 112;

/// The size of an `EVENT_PROPERTY_INFO`.
const PROPERTY_BYTES: usize = 24;

// A property's flags.
const IS_STRUCT: u32 = 1;
const LENGTH_IS_A_FIELD: u32 = 2;
const COUNT_IS_A_FIELD: u32 = 4;

const OUT_TYPE_BOOLEAN: u16 = 13;

/// Returns the provider, id and version of the events that `info` describes, the provider's name, and their schema.
pub fn parse(info: &[u8]) -> Option<((Guid, u16, u8), String, Schema)> {
    let guid = array(info, 0)?;
    let id = u16_at(info, ID_OFFSET)?;
    let version = *info.get(VERSION_OFFSET)?;
    let provider = string(info, PROVIDER_NAME_OFFSET).unwrap_or_else(|| guid_text(&guid));
    let (mut name, task) = match string(info, TASK_NAME_OFFSET) {
        Some(task_name) => (format!("{provider}/{task_name}"), format!("{provider}/{task_name}")),
        // A start and its stop have different ids, so the task that they share goes by its own number.
        None => (format!("{provider}/{id}"), format!("{provider}/task {}", u16_at(info, TASK_OFFSET)?)),
    };
    if *info.get(OPCODE_OFFSET)? > 0
        && let Some(opcode_name) = string(info, OPCODE_NAME_OFFSET)
    {
        name = format!("{name}/{}", opcode_name.trim_start_matches("win:"));
    }
    let count = (u32_at(info, TOP_LEVEL_COUNT_OFFSET)? as usize).min(limits::FIELDS);
    let mut budget = limits::FIELDS * limits::FIELD_DEPTH;
    let depth = 0;
    let properties = (0..count).map_while(|index| property(info, index, depth, &mut budget)).collect();
    Some(((guid, id, version), provider, Schema { name, task, properties: Some(properties) }))
}

/// The string that the field at `field_offset` points to.
fn string(info: &[u8], field_offset: usize) -> Option<String> {
    let offset = u32_at(info, field_offset).filter(|&offset| offset != 0)?;
    Some(utf16_text(info.get(offset as usize..)?)?.trim().to_owned())
}

fn property_offset(index: usize) -> usize {
    PROPERTIES_OFFSET + PROPERTY_BYTES * index
}

fn property_name(info: &[u8], index: usize) -> Option<String> {
    string(info, property_offset(index) + 4)
}

/// Parses the property with this `index`, which lies within `depth` structs. `budget` bounds how many properties are
/// read in all, since a struct can name itself as its own member.
fn property(info: &[u8], index: usize, depth: usize, budget: &mut usize) -> Option<Property> {
    if depth >= limits::FIELD_DEPTH {
        return None;
    }
    *budget = budget.checked_sub(1)?;
    let start = property_offset(index);
    let flags = u32_at(info, start)?;
    let [input_type, out_type, count, length] =
        [8, 10, 16, 18].map(|offset| u16_at(info, start + offset).unwrap_or(0));
    let size_from_field = |index: u16| property_name(info, index.into()).map(Size::Field);
    let mut parsed =
        Property { name: property_name(info, index)?, in_type: input_type, ..Property::default() };
    if flags & IS_STRUCT != 0 {
        // In place of the two types, a struct has the index of its first member and the number of members.
        let members = usize::from(input_type)..usize::from(input_type) + usize::from(out_type);
        parsed.members =
            members.map(|member| property(info, member, depth + 1, budget)).collect::<Option<_>>()?;
        parsed.in_type = in_type::STRUCT;
    } else if flags & LENGTH_IS_A_FIELD != 0 {
        parsed.length = size_from_field(length)?;
    } else if length > 0 && matches!(input_type, in_type::UTF16 | in_type::ANSI | in_type::BINARY) {
        parsed.length = Size::Fixed(length);
    }
    if out_type == OUT_TYPE_BOOLEAN {
        parsed.shown_as = ShownAs::Boolean;
    }
    if flags & COUNT_IS_A_FIELD != 0 {
        parsed.count = size_from_field(count)?;
    } else if count > 1 {
        parsed.count = Size::Fixed(count);
    }
    Some(parsed)
}
