//! Every event of a text trace.

use serde_json::Value;

use super::line::{Line, lines};
use super::{Text, sample, stacks};
use crate::event::Kinds;
use crate::format::linux::{NO_CPU, events};
use crate::format::listing::{Fields, Listed, Shown, Visit, fields_of, text_value};

pub fn list(file: &Text, text: &[u8], visit: Visit) {
    for line in lines(text).filter_map(Line::parse) {
        let definition = events::named(line.event).or_else(|| events::activity_named(line.event));
        let (name, shown) = match (definition, line.event) {
            (Some(definition), name) => (name, Shown::of(definition.kinds)),
            (None, b"tracing_mark_write" | b"0") => (&b"tracing_mark_write"[..], Shown::Markers),
            (None, name) if stacks::is_about_a_stack(&line) => (name, Shown::Stacks),
            (None, _) if let Some(sample) = sample::parse(&line) => (sample.event, Shown::Stacks),
            (None, name) => (name, Shown::of(Kinds::NONE)),
        };
        let task = file
            .namespace
            .as_ref()
            .filter(|_| line.task.tid != 0)
            .map_or(line.task, |ids| ids.on_host(line.task, line.time));
        visit(&Listed {
            time: line.time,
            cpu: Some(line.cpu).filter(|&cpu| cpu != NO_CPU),
            tid: u32::try_from(task.tid).ok(),
            name,
            shown,
            fields: &|| {
                if shown == Shown::Markers {
                    fields_of([("buf", text_value(line.body))])
                } else {
                    fields(line.body)
                }
            },
        });
    }
}

/// Where `key=value` starts a word, it is a field, whose value runs to the next. What precedes all is `text`.
fn fields(body: &[u8]) -> Fields {
    let key_at = |start: usize| {
        let length = body[start..].iter().position(|&byte| !byte.is_ascii_alphanumeric() && byte != b'_')?;
        (length > 0 && body[start + length] == b'=').then_some((start, length))
    };
    let word_starts = [0].into_iter().chain(memchr::memchr_iter(b' ', body).map(|space| space + 1));
    let keys: Vec<(usize, usize)> = word_starts.filter_map(key_at).collect();
    let before = body[..keys.first().map_or(body.len(), |&(start, _)| start)].trim_ascii();
    let ends = keys.iter().skip(1).map(|&(start, _)| start).chain([body.len()]);
    let field = |(&(start, length), end): (&(usize, usize), usize)| {
        let value = body[start + length + 1..end].trim_ascii_end();
        (
            String::from_utf8_lossy(&body[start..start + length]),
            number_or_text(value.strip_suffix(b" ==>").unwrap_or(value)),
        )
    };
    fields_of(
        (!before.is_empty())
            .then(|| ("text".into(), text_value(before)))
            .into_iter()
            .chain(keys.iter().zip(ends).map(field)),
    )
}

fn number_or_text(value: &[u8]) -> Value {
    let digits = str::from_utf8(value).unwrap_or_default();
    digits
        .parse::<i64>()
        .map(Value::from)
        .or(digits.parse::<u64>().map(Value::from))
        .unwrap_or_else(|_| text_value(value))
}
