//! Lists every event of a text trace, with its fields.
//!
//! A *marker* is a text that a program wrote into the trace. Its event is printed as `0` if kernel symbols are missing.

use std::ops::Range;

use serde_json::Value;

use super::file::TextTrace;
use super::layouts::parse_line;
use super::line::lines;
use super::sample;
use crate::base::limits;
use crate::event::Kinds;
use crate::format::linux::{NO_CPU, events};
use crate::format::listing::{Fields, ListedEvent, ShownIn, Visit, fields_of, text_value};

/// Visits each event in `text`, which is one piece of `file`: a range of whole lines.
pub fn list(file: &TextTrace, text: &[u8], visit: Visit) {
    for line in lines(text).filter_map(parse_line) {
        let definition = events::named(line.event).or_else(|| events::activity_named(line.event));
        let (name, shown) = match (definition, line.event) {
            (Some(definition), name) => (name, ShownIn::of(definition.kinds)),
            (None, b"tracing_mark_write" | b"0") => (&b"tracing_mark_write"[..], ShownIn::Markers),
            (None, name) if line.is_about_a_stack() => (name, ShownIn::Stacks),
            (None, _) if let Some(sample) = sample::parse(&line) => (sample.event, ShownIn::Stacks),
            (None, name) => (name, ShownIn::of(Kinds::NONE)),
        };
        let task = file.host_task_or_idle(&line);
        visit(&ListedEvent {
            time: line.time,
            cpu: Some(line.cpu).filter(|&cpu| cpu != NO_CPU),
            tid: u32::try_from(task.tid).ok(),
            name,
            shown,
            fields: &|| {
                if shown == ShownIn::Markers {
                    fields_of([("buf", text_value(line.body))])
                } else {
                    fields(line.body)
                }
            },
        });
    }
}

/// Splits an event's body into fields. Each word that starts with `key=` begins a field, whose value runs up to the
/// next field. Anything before the first field becomes the field `text`.
fn fields(body: &[u8]) -> Fields {
    let key_at = |start: usize| {
        let length = body[start..].iter().position(|&byte| !byte.is_ascii_alphanumeric() && byte != b'_')?;
        (length > 0 && body[start + length] == b'=').then_some(start..start + length)
    };
    let word_starts = [0].into_iter().chain(memchr::memchr_iter(b' ', body).map(|space| space + 1));
    let keys: Vec<Range<usize>> = word_starts.filter_map(key_at).collect();
    let start_of_field = |index: usize| keys.get(index).map_or(body.len(), |key| key.start);

    let mut fields = Vec::new();
    let leading_text = body[..start_of_field(0)].trim_ascii();
    if !leading_text.is_empty() {
        fields.push(("text".into(), text_value(leading_text)));
    }
    for (index, key) in keys.iter().enumerate().take(limits::FIELDS) {
        let value = body[key.end + 1..start_of_field(index + 1)].trim_ascii_end();
        // A switch has an arrow between its two tasks.
        let value = value.strip_suffix(b" ==>").unwrap_or(value);
        fields.push((String::from_utf8_lossy(&body[key.clone()]), number_or_text(value)));
    }
    fields_of(fields)
}

fn number_or_text(value: &[u8]) -> Value {
    let digits = str::from_utf8(value).unwrap_or_default();
    digits
        .parse::<i64>()
        .map(Value::from)
        .or(digits.parse::<u64>().map(Value::from))
        .unwrap_or_else(|_| text_value(value))
}
