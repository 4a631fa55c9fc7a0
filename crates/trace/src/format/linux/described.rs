//! Decodes every field of any tracepoint, for the list of raw events. It goes by the field declarations in the
//! tracepoint's format description, and does not interpret the print format.

use std::sync::OnceLock;

use serde_json::Value;

use super::KernelNames;
use super::field_layout::FieldLayout;
use crate::base::bytes::{Endian, until_nul};
use crate::base::limits;
use crate::format::listing::{Fields, bytes_value, fields_of, hex_value, text_value};

/// A tracepoint's name and the declarations of its fields.
pub struct TracepointFormat {
    pub name: String,
    /// The format description, up to its print format.
    text: String,
    /// Parsed from `text` on first use, since a file describes thousands of events and holds only a few.
    layout: OnceLock<Vec<DeclaredField>>,
}

/// One field of a tracepoint.
struct DeclaredField {
    name: String,
    field: FieldLayout,
    is_signed: bool,
    form: ValueForm,
}

/// How a field's value is shown.
enum ValueForm {
    Number,
    Address,
    Text,
    /// A list of numbers, each this many bytes wide.
    List(usize),
    Bytes,
}

impl TracepointFormat {
    pub fn new(name: &str, text: &str) -> TracepointFormat {
        let fields = text.split_once("print fmt:").map_or(text, |(fields, _)| fields);
        TracepointFormat { name: name.to_owned(), text: fields.to_owned(), layout: OnceLock::new() }
    }

    /// Decodes a payload. Fields that lie beyond its end are left out. `legend` gives names for kernel addresses.
    pub fn fields(&self, payload: &[u8], endian: Endian, legend: &KernelNames) -> Fields {
        let layout = self.layout.get_or_init(|| {
            self.text.lines().filter_map(DeclaredField::parse).take(limits::FIELDS).collect()
        });
        fields_of(
            layout
                .iter()
                .filter_map(|declared| Some((&declared.name, declared.value(payload, endian, legend)?))),
        )
    }
}

impl DeclaredField {
    /// Parses one line of a format description. `None` for the `common_` fields, and for lines that declare no field.
    fn parse(line: &str) -> Option<DeclaredField> {
        let (declaration, rest) = line.trim_start().strip_prefix("field")?.split_once(';')?;
        let (before, length) = match declaration.strip_suffix(']').and_then(|start| start.rsplit_once('[')) {
            Some((before, length)) => (before, Some(length)),
            None => (declaration, None),
        };
        let name = before.rsplit([' ', ':', '*']).next().filter(|name| !name.starts_with("common_"))?;
        let field = FieldLayout::parse(line)?;
        // An array has a declared length, or is `__data_loc` or `__rel_loc`, or has size 0 and runs to the end.
        let is_array = length.is_some() || declaration.contains("_loc ") || field.size == 0;
        let is_text = declaration.contains("char");
        let item_bytes = length.and_then(|length| field.size.checked_div(length.parse().ok()?));
        let form = match (is_array, item_bytes) {
            _ if declaration.contains('*') && !is_array => ValueForm::Address,
            (false, _) if name == "ip" || name.ends_with("_ip") || name == "call_site" => ValueForm::Address,
            (false, _) if is_text && name == "buf" => ValueForm::Text,
            (false, _) if field.size.is_power_of_two() && field.size <= 8 => ValueForm::Number,
            (true, _) if is_text && !declaration.contains("unsigned") => ValueForm::Text,
            (true, Some(bytes @ (2 | 4 | 8))) => ValueForm::List(bytes),
            _ => ValueForm::Bytes,
        };
        Some(DeclaredField { name: name.to_owned(), field, is_signed: rest.contains("signed:1"), form })
    }

    /// Reads an integer of `size` bytes, and sign-extends it if the field is signed.
    fn number(&self, bytes: &[u8], offset: usize, size: usize, endian: Endian) -> Option<Value> {
        let number = endian.sized_at(bytes, offset, size)?;
        let unused_bits = 64 - 8 * size as u32;
        Some(if self.is_signed {
            ((number << unused_bits) as i64 >> unused_bits).into()
        } else {
            number.into()
        })
    }

    fn value(&self, payload: &[u8], endian: Endian, legend: &KernelNames) -> Option<Value> {
        let FieldLayout { offset, size, .. } = self.field;
        let bytes = || self.field.bytes_in(payload, endian);
        Some(match self.form {
            ValueForm::Number => self.number(payload, offset, size, endian)?,
            ValueForm::Address => {
                let address = endian.sized_at(payload, offset, size)?;
                let name = legend.strings.get(&address).map(String::as_str).or(legend.function_at(address));
                name.map_or(hex_value(address), |name| text_value(name.as_bytes()))
            }
            ValueForm::Text => text_value(until_nul(bytes()?).trim_ascii_end()),
            ValueForm::List(item_bytes) => bytes()?
                .chunks(item_bytes)
                .take(limits::FIELDS)
                .filter_map(|item| self.number(item, 0, item_bytes, endian))
                .collect(),
            ValueForm::Bytes => bytes_value(bytes()?),
        })
    }
}
