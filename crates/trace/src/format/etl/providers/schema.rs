//! The layout of an event's payload, in one form however the file described it, and decoding by that layout.

use serde_json::Value;

use super::event::ProviderEvent;
use crate::base::bytes::{Cursor, Endian, text_up_to, u16_at, u32_at, until_nul};
use crate::base::limits;
use crate::format::etl::header::NANOS_FROM_1601_TO_1970;
use crate::format::etl::payload::utf16_text;
use crate::format::etl::record::guid_text;
use crate::format::listing::{Fields, bytes_value, fields_of, hex_value, text_value};

/// The most values that are decoded from one event. Nested arrays of empty structs would otherwise take for ever.
const MAX_VALUES: usize = 1 << 16;

/// How a value is encoded in a payload: Windows' `TDH_INTYPE`.
pub mod in_type {
    pub const UTF16: u16 = 1;
    pub const ANSI: u16 = 2;
    pub const I8: u16 = 3;
    pub const U8: u16 = 4;
    pub const I16: u16 = 5;
    pub const U16: u16 = 6;
    pub const I32: u16 = 7;
    pub const U32: u16 = 8;
    pub const I64: u16 = 9;
    pub const U64: u16 = 10;
    pub const FLOAT: u16 = 11;
    pub const DOUBLE: u16 = 12;
    pub const BOOLEAN: u16 = 13;
    pub const BINARY: u16 = 14;
    pub const GUID: u16 = 15;
    pub const POINTER: u16 = 16;
    pub const FILETIME: u16 = 17;
    pub const SYSTEMTIME: u16 = 18;
    pub const SID: u16 = 19;
    pub const HEX32: u16 = 20;
    pub const HEX64: u16 = 21;
    pub const COUNTED_UTF16: u16 = 22;
    pub const COUNTED_ANSI: u16 = 23;
    pub const STRUCT: u16 = 24;
    pub const COUNTED_BINARY: u16 = 25;
    /// Not one of Windows' types: a SID after two pointers, or four bytes where there is no SID.
    pub const KERNEL_SID: u16 = 310;
}

/// The name and layout of one kind of event.
#[derive(Clone)]
pub struct Schema {
    pub name: String,
    /// The name that a start event and its stop event share, and so the name of their slice.
    pub task: String,
    /// `None` if the file does not describe the event.
    pub properties: Option<Vec<Property>>,
}

/// One field of an event or of a struct.
#[derive(Clone, Default)]
pub struct Property {
    pub name: String,
    pub in_type: u16,
    pub shown_as: ShownAs,
    /// The number of items, if the field is an array.
    pub count: Size,
    /// The length of a string in characters, or of binary data in bytes.
    pub length: Size,
    /// The fields of a struct.
    pub members: Vec<Property>,
}

/// What a small integer stands for.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum ShownAs {
    #[default]
    Itself,
    Boolean,
    Character,
}

/// Where a property's count or length comes from.
#[derive(Clone, Default)]
pub enum Size {
    /// The property has no such size.
    #[default]
    None,
    Fixed(u16),
    /// The value of the earlier field with this name.
    Field(String),
    /// A 16-bit number in the payload, just before the value.
    Prefixed,
}

struct FieldDecoder<'a> {
    /// Reads the payload. Its own `rest` is the bytes that have not been read yet.
    cursor: Cursor<'a>,
    pointer_size: usize,
    /// What remains of [`MAX_VALUES`].
    values_left: usize,
}

impl Schema {
    /// The schema of a kernel event. `fields` has `NAME:TYPE` for each field, where a type is a word such as
    /// `u32` or `ptr`.
    pub fn of_kernel(name: &str, fields: &str) -> Schema {
        const TYPES: [(&str, u16); 12] = [
            ("i8", in_type::I8),
            ("u8", in_type::U8),
            ("u16", in_type::U16),
            ("i32", in_type::I32),
            ("u32", in_type::U32),
            ("u64", in_type::U64),
            ("x32", in_type::HEX32),
            ("x64", in_type::HEX64),
            ("ptr", in_type::POINTER),
            ("utf16", in_type::UTF16),
            ("ansi", in_type::ANSI),
            ("sid", in_type::KERNEL_SID),
        ];
        let property = |field: &str| {
            let (name, word) = field.split_once(':')?;
            let &(_, in_type) = TYPES.iter().find(|(known, _)| *known == word)?;
            Some(Property { name: name.to_owned(), in_type, ..Property::default() })
        };
        Schema {
            name: name.to_owned(),
            task: String::new(),
            properties: Some(fields.split_whitespace().filter_map(property).collect()),
        }
    }

    /// The fields of a provider's event. Without properties, they are its opcode and its payload as bytes.
    pub fn fields_of(&self, event: &ProviderEvent) -> Fields {
        if event.is_one_string {
            fields_of([("text", utf16_text(event.payload).into())])
        } else if self.properties.is_some() {
            self.decode(event.payload, event.pointer_size)
        } else {
            fields_of([("opcode", event.opcode.into()), ("payload", bytes_value(event.payload))])
        }
    }

    /// Decodes `payload` up to the first field that is truncated or of an unknown type, and gives the rest as bytes.
    pub fn decode(&self, payload: &[u8], pointer_size: usize) -> Fields {
        let mut decoder = FieldDecoder {
            cursor: Cursor::new(payload, Endian::Little),
            pointer_size,
            values_left: MAX_VALUES,
        };
        let mut fields = Fields::new();
        for property in self.properties.iter().flatten().take(limits::FIELDS) {
            let undecoded = decoder.cursor.rest;
            let Some(value) = decoder.property(property, &fields) else {
                if !undecoded.is_empty() {
                    fields.insert("payload".to_owned(), bytes_value(undecoded));
                }
                break;
            };
            // A name of `_` marks padding.
            if property.name != "_" {
                fields.insert(property.name.clone(), value);
            }
        }
        fields
    }
}

fn utf16(bytes: &[u8]) -> Value {
    text_up_to(utf16_text(bytes).unwrap_or_default().as_bytes(), limits::FIELD_BYTES).into()
}

impl FieldDecoder<'_> {
    /// Resolves a count or a length: `Some(None)` if the property has none, and `None` if it cannot be read. `earlier`
    /// are the fields before the property.
    fn size(&mut self, size: &Size, earlier: &Fields) -> Option<Option<usize>> {
        Some(match size {
            Size::None => None,
            Size::Fixed(size) => Some(usize::from(*size)),
            Size::Field(name) => Some(usize::try_from(earlier.get(name)?.as_u64()?).ok()?),
            Size::Prefixed => Some(self.cursor.u16()?.into()),
        })
    }

    /// Decodes a property, which may be an array.
    fn property(&mut self, property: &Property, earlier: &Fields) -> Option<Value> {
        let Some(count) = self.size(&property.count, earlier)? else {
            return self.single_value(property, earlier);
        };
        let mut items: Vec<Value> =
            (0..count).map(|_| self.single_value(property, earlier)).collect::<Option<_>>()?;
        items.truncate(limits::FIELDS);
        Some(items.into())
    }

    /// Decodes a property that is no array, or one item of an array.
    fn single_value(&mut self, property: &Property, earlier: &Fields) -> Option<Value> {
        self.values_left = self.values_left.checked_sub(1)?;
        let length = self.size(&property.length, earlier)?;
        let cursor = &mut self.cursor;
        Some(match (property.in_type, length) {
            (in_type::UTF16, Some(units)) => utf16(cursor.take(units.checked_mul(2)?)?),
            (in_type::UTF16, None) => {
                // A string with no NUL runs to the end of the payload. `max(1)` makes the read fail if no bytes
                // are left at all.
                let units = cursor.rest.as_chunks::<2>().0.iter().position(|&unit| unit == [0, 0]);
                utf16(cursor.take(units.map_or(cursor.rest.len().max(1), |units| 2 * units + 2))?)
            }
            (in_type::ANSI, Some(bytes)) => text_value(until_nul(cursor.take(bytes)?)),
            (in_type::ANSI, None) => {
                text_value(cursor.string().or_else(|| cursor.take(cursor.rest.len().max(1)))?)
            }
            (in_type::BINARY, Some(bytes)) => bytes_value(cursor.take(bytes)?),
            (in_type::COUNTED_UTF16 | in_type::COUNTED_ANSI | in_type::COUNTED_BINARY, _) => {
                let bytes = cursor.u16().and_then(|bytes| cursor.take(bytes.into()))?;
                match property.in_type {
                    in_type::COUNTED_UTF16 => utf16(bytes),
                    in_type::COUNTED_ANSI => text_value(bytes),
                    _ => bytes_value(bytes),
                }
            }
            (in_type::STRUCT, _) => {
                let mut members = Fields::new();
                for member in &property.members {
                    let value = self.property(member, &members)?;
                    members.insert(member.name.clone(), value);
                }
                members.into()
            }
            _ => self.scalar(property)?,
        })
    }

    /// Decodes a value whose size follows from its type or its own bytes.
    fn scalar(&mut self, property: &Property) -> Option<Value> {
        let cursor = &mut self.cursor;
        Some(match (property.in_type, property.shown_as) {
            (in_type::U8, ShownAs::Boolean) => (cursor.u8()? != 0).into(),
            (in_type::U8, ShownAs::Character) => text_value(cursor.take(1)?),
            (in_type::U16, ShownAs::Character) => utf16(cursor.take(2)?),
            (in_type::I8, _) => (cursor.u8()? as i8).into(),
            (in_type::U8, _) => cursor.u8()?.into(),
            (in_type::I16, _) => (cursor.u16()? as i16).into(),
            (in_type::U16, _) => cursor.u16()?.into(),
            (in_type::I32, _) => (cursor.u32()? as i32).into(),
            (in_type::U32, _) => cursor.u32()?.into(),
            (in_type::I64, _) => (cursor.u64()? as i64).into(),
            (in_type::U64, _) => cursor.u64()?.into(),
            (in_type::FLOAT, _) => f32::from_bits(cursor.u32()?).into(),
            (in_type::DOUBLE, _) => f64::from_bits(cursor.u64()?).into(),
            (in_type::BOOLEAN, _) => (cursor.u32()? != 0).into(),
            (in_type::GUID, _) => guid_text(cursor.take(16)?.first_chunk()?).into(),
            (in_type::POINTER, _) => {
                hex_value(Endian::Little.sized_at(cursor.take(self.pointer_size)?, 0, self.pointer_size)?)
            }
            (in_type::HEX32, _) => hex_value(cursor.u32()?.into()),
            (in_type::HEX64, _) => hex_value(cursor.u64()?),
            (in_type::FILETIME, _) => filetime(cursor.u64()?),
            (in_type::SYSTEMTIME, _) => {
                let bytes = cursor.take(16)?;
                let [year, month, _, day, hour, minute, second, milli] =
                    std::array::from_fn(|index| u16_at(bytes, 2 * index).unwrap_or(0));
                format!("{year:04}-{month:02}-{day:02}T{hour:02}:{minute:02}:{second:02}.{milli:03}").into()
            }
            (in_type::SID, _) => sid(cursor)?,
            // A SID starts with its revision, which is 1.
            (in_type::KERNEL_SID, _) if cursor.rest.get(2 * self.pointer_size) == Some(&1) => {
                cursor.take(2 * self.pointer_size)?;
                sid(cursor)?
            }
            (in_type::KERNEL_SID, _) => {
                cursor.take(4)?;
                Value::Null
            }
            _ => return None,
        })
    }
}

/// A FILETIME as a date, or as the bare number if it is out of range.
fn filetime(ticks: u64) -> Value {
    let nanos = i128::from(ticks) * 100 - NANOS_FROM_1601_TO_1970;
    jiff::Timestamp::from_nanosecond(nanos).map_or(ticks.into(), |time| time.to_string().into())
}

/// A security identifier in its usual spelling, such as `S-1-5-18`.
fn sid(cursor: &mut Cursor) -> Option<Value> {
    // The authority is a 48-bit big-endian number, of which only the lowest byte is shown.
    let &[revision, count, .., authority] = cursor.take(8)? else { return None };
    let parts = cursor.take(4 * usize::from(count))?.chunks(4).filter_map(|part| u32_at(part, 0));
    Some(parts.fold(format!("S-{revision}-{authority}"), |sid, part| format!("{sid}-{part}")).into())
}
