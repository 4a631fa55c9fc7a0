//! The fields of any tracepoint, by its format description. Its print format is left alone.

use std::sync::OnceLock;

use serde_json::Value;

use super::Legend;
use super::tracepoint::{self, Field};
use crate::base::bytes::{Endian, until_nul};
use crate::base::limits;
use crate::format::listing::{Fields, bytes_value, fields_of, hex_value, text_value};

pub struct Described {
    pub name: String,
    text: String,
    /// A file describes thousands of events, and holds a few.
    layout: OnceLock<Vec<Member>>,
}

struct Member {
    name: String,
    field: Field,
    is_signed: bool,
    form: Form,
}

enum Form {
    Number,
    Address,
    Text,
    /// Of numbers of this many bytes.
    List(usize),
    Bytes,
}

impl Described {
    pub fn new(name: &str, text: &str) -> Described {
        let fields = text.split_once("print fmt:").map_or(text, |(fields, _)| fields);
        Described { name: name.to_owned(), text: fields.to_owned(), layout: OnceLock::new() }
    }

    /// Those that lie beyond the payload's end are left out.
    pub fn fields(&self, payload: &[u8], endian: Endian, legend: &Legend) -> Fields {
        let layout = self
            .layout
            .get_or_init(|| self.text.lines().filter_map(Member::parse).take(limits::FIELDS).collect());
        fields_of(
            layout.iter().filter_map(|member| Some((&member.name, member.value(payload, endian, legend)?))),
        )
    }
}

impl Member {
    fn parse(line: &str) -> Option<Member> {
        let (declaration, rest) = line.trim_start().strip_prefix("field")?.split_once(';')?;
        let (before, length) = match declaration.strip_suffix(']').and_then(|start| start.rsplit_once('[')) {
            Some((before, length)) => (before, Some(length)),
            None => (declaration, None),
        };
        let name = before.rsplit([' ', ':', '*']).next().filter(|name| !name.starts_with("common_"))?;
        let field = tracepoint::field_on(line)?;
        let is_list = length.is_some() || declaration.contains("_loc ") || field.size == 0;
        let is_text = declaration.contains("char");
        let item_bytes = length.and_then(|length| field.size.checked_div(length.parse().ok()?));
        let form = match (is_list, item_bytes) {
            _ if declaration.contains('*') && !is_list => Form::Address,
            (false, _) if name == "ip" || name.ends_with("_ip") || name == "call_site" => Form::Address,
            (false, _) if is_text && name == "buf" => Form::Text,
            (false, _) if field.size.is_power_of_two() && field.size <= 8 => Form::Number,
            (true, _) if is_text && !declaration.contains("unsigned") => Form::Text,
            (true, Some(bytes @ (2 | 4 | 8))) => Form::List(bytes),
            _ => Form::Bytes,
        };
        Some(Member { name: name.to_owned(), field, is_signed: rest.contains("signed:1"), form })
    }

    fn number(&self, bytes: &[u8], at: usize, size: usize, endian: Endian) -> Option<Value> {
        let number = endian.sized_at(bytes, at, size)?;
        let spare = 64 - 8 * size as u32;
        Some(if self.is_signed { ((number << spare) as i64 >> spare).into() } else { number.into() })
    }

    fn value(&self, payload: &[u8], endian: Endian, legend: &Legend) -> Option<Value> {
        let Field { offset, size, .. } = self.field;
        let bytes = || self.field.bytes_in(payload, endian);
        Some(match self.form {
            Form::Number => self.number(payload, offset, size, endian)?,
            Form::Address => {
                let address = endian.sized_at(payload, offset, size)?;
                let meaning =
                    legend.strings.get(&address).map(String::as_str).or(legend.function_at(address));
                meaning.map_or(hex_value(address), |meaning| text_value(meaning.as_bytes()))
            }
            Form::Text => text_value(until_nul(bytes()?).trim_ascii_end()),
            Form::List(item) => bytes()?
                .chunks(item)
                .take(limits::FIELDS)
                .filter_map(|one| self.number(one, 0, item, endian))
                .collect(),
            Form::Bytes => bytes_value(bytes()?),
        })
    }
}
