//! The layout of an event's payload, however the file gave it, and the decoding of that.

use serde_json::Value;

use super::guid_text;
use crate::base::bytes::{Cursor, Endian, text_up_to, u16_at, u32_at};
use crate::base::limits;
use crate::format::listing::{Fields, bytes_value, hex_value, text_value};

/// Windows' `TDH_INTYPE`.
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
    /// Ours: a SID after two pointers, or four bytes where there is none.
    pub const KERNEL_SID: u16 = 310;
}

#[derive(Clone)]
pub struct Schema {
    pub name: String,
    /// What its start and its stop have in common, and so the name of their slice.
    pub task: String,
    /// `None` if the file does not describe it.
    pub properties: Option<Vec<Property>>,
}

#[derive(Clone, Default)]
pub struct Property {
    pub name: String,
    pub in_type: u16,
    pub shown_as: ShownAs,
    /// Of its items, if it is a list.
    pub count: Size,
    /// Of a text in characters, or of bytes.
    pub length: Size,
    pub members: Vec<Property>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum ShownAs {
    #[default]
    Itself,
    Boolean,
    Character,
}

#[derive(Clone, Default)]
pub enum Size {
    #[default]
    None,
    Fixed(u16),
    /// The value of an earlier field.
    Field(String),
    /// Sixteen bits before it.
    Prefixed,
}

struct Decoder<'a> {
    rest: Cursor<'a>,
    pointer_size: usize,
    /// Lists of empty structs within each other would take for ever.
    values_left: usize,
}

impl Schema {
    /// `NAME:TYPE` for each field, with a word such as `u32`, `ptr` or `utf16` for its type.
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
            Some(Property {
                name: name.to_owned(),
                in_type: TYPES.iter().find(|(known, _)| *known == word)?.1,
                ..Property::default()
            })
        };
        Schema {
            name: name.to_owned(),
            task: String::new(),
            properties: Some(fields.split_whitespace().filter_map(property).collect()),
        }
    }

    /// It stops at the first field that is cut short or of an unknown type, and gives the rest as bytes.
    pub fn decode(&self, payload: &[u8], pointer_size: usize) -> Fields {
        let mut decoder =
            Decoder { rest: Cursor::new(payload, Endian::Little), pointer_size, values_left: 1 << 16 };
        let mut fields = Fields::new();
        for property in self.properties.iter().flatten().take(limits::FIELDS) {
            let before = decoder.rest.rest;
            match decoder.property(property, &fields) {
                // A name of `_` marks padding.
                Some(_) if property.name == "_" => {}
                Some(value) => _ = fields.insert(property.name.clone(), value),
                None => {
                    fields.extend((!before.is_empty()).then(|| ("payload".to_owned(), bytes_value(before))));
                    break;
                }
            }
        }
        fields
    }
}

fn utf16(bytes: &[u8]) -> Value {
    let units =
        bytes.as_chunks().0.iter().map(|&unit| u16::from_le_bytes(unit)).take_while(|&unit| unit != 0);
    text_up_to(String::from_utf16_lossy(&units.collect::<Vec<u16>>()).as_bytes(), limits::FIELD_BYTES).into()
}

impl Decoder<'_> {
    /// The outer `None` if it cannot be read.
    fn size(&mut self, size: &Size, earlier: &Fields) -> Option<Option<usize>> {
        Some(match size {
            Size::None => None,
            Size::Fixed(size) => Some(usize::from(*size)),
            Size::Field(name) => Some(usize::try_from(earlier.get(name)?.as_u64()?).ok()?),
            Size::Prefixed => Some(self.rest.u16()?.into()),
        })
    }

    fn property(&mut self, property: &Property, earlier: &Fields) -> Option<Value> {
        let Some(count) = self.size(&property.count, earlier)? else { return self.one(property, earlier) };
        let mut items: Vec<Value> = (0..count).map(|_| self.one(property, earlier)).collect::<Option<_>>()?;
        items.truncate(limits::FIELDS);
        Some(items.into())
    }

    fn one(&mut self, property: &Property, earlier: &Fields) -> Option<Value> {
        self.values_left = self.values_left.checked_sub(1)?;
        let length = self.size(&property.length, earlier)?;
        let rest = &mut self.rest;
        Some(match (property.in_type, length) {
            (in_type::UTF16, Some(units)) => utf16(rest.take(units.checked_mul(2)?)?),
            (in_type::UTF16, None) => {
                let units = rest.rest.as_chunks::<2>().0.iter().position(|&unit| unit == [0, 0]);
                utf16(rest.take(units.map_or(rest.rest.len().max(1), |units| 2 * units + 2))?)
            }
            (in_type::ANSI, Some(bytes)) => text_value(crate::base::bytes::until_nul(rest.take(bytes)?)),
            (in_type::ANSI, None) => text_value(rest.string().or_else(|| rest.take(rest.rest.len().max(1)))?),
            (in_type::BINARY, Some(bytes)) => bytes_value(rest.take(bytes)?),
            (in_type::COUNTED_UTF16 | in_type::COUNTED_ANSI | in_type::COUNTED_BINARY, _) => {
                let bytes = rest.u16().and_then(|bytes| rest.take(bytes.into()))?;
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
            _ => self.of_fixed_size(property)?,
        })
    }

    fn of_fixed_size(&mut self, property: &Property) -> Option<Value> {
        let rest = &mut self.rest;
        Some(match (property.in_type, property.shown_as) {
            (in_type::U8, ShownAs::Boolean) => (rest.u8()? != 0).into(),
            (in_type::U8, ShownAs::Character) => text_value(rest.take(1)?),
            (in_type::U16, ShownAs::Character) => utf16(rest.take(2)?),
            (in_type::I8, _) => (rest.u8()? as i8).into(),
            (in_type::U8, _) => rest.u8()?.into(),
            (in_type::I16, _) => (rest.u16()? as i16).into(),
            (in_type::U16, _) => rest.u16()?.into(),
            (in_type::I32, _) => (rest.u32()? as i32).into(),
            (in_type::U32, _) => rest.u32()?.into(),
            (in_type::I64, _) => (rest.u64()? as i64).into(),
            (in_type::U64, _) => rest.u64()?.into(),
            (in_type::FLOAT, _) => f32::from_bits(rest.u32()?).into(),
            (in_type::DOUBLE, _) => f64::from_bits(rest.u64()?).into(),
            (in_type::BOOLEAN, _) => (rest.u32()? != 0).into(),
            (in_type::GUID, _) => guid_text(rest.take(16)?.first_chunk()?).into(),
            (in_type::POINTER, _) => {
                hex_value(Endian::Little.sized_at(rest.take(self.pointer_size)?, 0, self.pointer_size)?)
            }
            (in_type::HEX32, _) => hex_value(rest.u32()?.into()),
            (in_type::HEX64, _) => hex_value(rest.u64()?),
            (in_type::FILETIME, _) => filetime(rest.u64()?),
            (in_type::SYSTEMTIME, _) => {
                let bytes = rest.take(16)?;
                let [year, month, _, day, hour, minute, second, milli] =
                    std::array::from_fn(|at| u16_at(bytes, 2 * at).unwrap_or(0));
                format!("{year:04}-{month:02}-{day:02}T{hour:02}:{minute:02}:{second:02}.{milli:03}").into()
            }
            (in_type::SID, _) => sid(rest)?,
            (in_type::KERNEL_SID, _) if rest.rest.get(2 * self.pointer_size) == Some(&1) => {
                rest.take(2 * self.pointer_size).and_then(|_| sid(rest))?
            }
            (in_type::KERNEL_SID, _) => rest.take(4).map(|_| Value::Null)?,
            _ => return None,
        })
    }
}

fn filetime(ticks: u64) -> Value {
    let nanos = i128::from(ticks) * 100 - crate::format::etl::header::NANOS_FROM_1601_TO_1970;
    jiff::Timestamp::from_nanosecond(nanos).map_or(ticks.into(), |time| time.to_string().into())
}

fn sid(rest: &mut Cursor) -> Option<Value> {
    let &[revision, count, .., authority] = rest.take(8)? else { return None };
    let parts = rest.take(4 * usize::from(count))?.chunks(4).filter_map(|part| u32_at(part, 0));
    Some(parts.fold(format!("S-{revision}-{authority}"), |sid, part| format!("{sid}-{part}")).into())
}
