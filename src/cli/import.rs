//! Reading marks from JSON. One bad entry refuses them all, so that a mended file can be imported again.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Result, anyhow};
use encoding_rs_io::DecodeReaderBytesBuilder;
use rustc_hash::FxHashSet;
use serde_json::Value;

use crate::event::{Mark, Time};
use crate::report::time_arg::TimeArg;
use crate::trace::Recording;
use crate::{limits, marks};

const SHAPE: &str = r#"it should be a JSON array such as [{"at": "1.5s", "text": "glitch"}]"#;

/// Leaves out what the trace has already, so a list can be imported back into its own trace.
pub fn read(path: Option<&Path>, recording: &Recording, existing: &[Mark]) -> Result<Vec<Mark>> {
    let path = path.filter(|&path| path != Path::new("-"));
    let refuse =
        |reason: String| anyhow!("{}: {reason}", path.unwrap_or(Path::new("standard input")).display());
    let input: Box<dyn Read> = match path {
        Some(path) => Box::new(File::open(path).map_err(|error| refuse(error.to_string()))?),
        None => Box::new(io::stdin()),
    };
    let decoded = DecodeReaderBytesBuilder::new().strip_bom(true).build(input.take(limits::BLOCK_BYTES));
    let entries: Vec<Value> = serde_json::from_reader(io::BufReader::new(decoded))
        .map_err(|error| refuse(format!("{error}; {SHAPE}")))?;

    let content = |mark: &Mark, id: Option<u32>| (mark.time, mark.end, id, mark.text.clone());
    let known: FxHashSet<_> =
        existing.iter().flat_map(|mark| [content(mark, mark.id), content(mark, None)]).collect();
    let mut new = Vec::new();
    for (number, entry) in (1..).zip(&entries) {
        let refuse = |reason: String| refuse(format!("mark {number}: {reason}; nothing was imported"));
        let mark = parse(entry, recording).map_err(refuse)?;
        if !known.contains(&content(&mark, mark.id)) {
            marks::check(&mark, recording).map_err(|error| refuse(error.to_string()))?;
            new.push(mark);
        }
    }
    Ok(new)
}

fn parse(entry: &Value, recording: &Recording) -> Result<Mark, String> {
    let time = |keys: &[&str]| -> Result<Option<Time>, String> {
        let Some((key, value)) =
            keys.iter().map(|&key| (key, &entry[key])).find(|(_, value)| !value.is_null())
        else {
            return Ok(None);
        };
        let time = match (value, value.as_i64()) {
            (Value::String(text), _) => text.parse().map_err(|hint| format!("{key} is {value}; {hint}"))?,
            (_, Some(nanos)) if key.ends_with("_ns") => TimeArg::FromZero(nanos.into()),
            _ => {
                return Err(format!(
                    r#"{key} is {value}; at_ns and end_ns take whole nanoseconds, and at and to take text such as "1.5s""#
                ));
            }
        };
        time.resolve(recording.clock).map(Some)
    };
    let id = match &entry["id"] {
        Value::Null => None,
        id => Some(
            id.as_u64()
                .and_then(|id| id.try_into().ok())
                .ok_or(format!("id is {id}; {}", marks::MarkError::IdOutOfRange))?,
        ),
    };
    let text = match &entry["text"] {
        Value::Null => "",
        text => text.as_str().ok_or(format!("text is {text}; put it in quotes"))?,
    };
    let at = time(&["at_ns", "at"])?.ok_or(format!("it has no at or at_ns; {SHAPE}"))?;
    Ok(Mark { time: at, id, end: time(&["end_ns", "to", "end"])?, text: text.to_owned(), thread: None })
}
