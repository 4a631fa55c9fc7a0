//! `runlane mark import`: reads marks from JSON. One bad entry rejects the whole file, so that the file can be
//! imported again once it is mended.

use std::collections::BTreeSet;
use std::fmt;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Result, anyhow};
use encoding_rs_io::DecodeReaderBytesBuilder;
use runlane_trace::base::limits;
use runlane_trace::event::{Mark, Tid, Time};
use runlane_trace::marks::{self, MarkError};
use runlane_trace::stream::Recording;
use serde::Deserializer;
use serde::de::{self, SeqAccess, Visitor};
use serde_json::Value;

use super::session::print_message;
use crate::report::text::printable;
use crate::report::time_arg::TimeArg;

const FORMAT_HINT: &str = r#"it should be a JSON array such as [{"at": "1.5s", "text": "glitch"}]"#;
/// The keys that an entry may have.
const KEYS: [&str; 8] = ["at", "at_ns", "to", "end", "end_ns", "id", "tid", "text"];
/// Limit on the unknown keys that get a warning.
const MAX_REPORTED_KEYS: usize = 10;

/// Reads marks from `path`, or from standard input. Marks that are already in `existing` are left out, so a trace's
/// own list can be imported back into it.
pub fn read(path: Option<&Path>, recording: &Recording, existing: &[Mark]) -> Result<Vec<Mark>> {
    let path = path.filter(|&path| path != Path::new("-"));
    let name = path.unwrap_or(Path::new("standard input")).display();
    let input: Box<dyn Read> = match path {
        Some(path) => Box::new(File::open(path).map_err(|error| anyhow!("{name}: {error}"))?),
        None => Box::new(io::stdin()),
    };
    let decoded = DecodeReaderBytesBuilder::new().strip_bom(true).build(input.take(limits::BLOCK_BYTES));
    let mut json = serde_json::Deserializer::from_reader(io::BufReader::new(decoded));
    let mut existing: Vec<&Mark> = existing.iter().collect();
    existing.sort_by_key(|mark| sort_key(mark));
    let mut importer =
        Importer { recording, existing, new: Vec::new(), ignored_keys: BTreeSet::new(), rejection: None };
    if let Err(error) = json.deserialize_seq(&mut importer).and_then(|()| json.end()) {
        return Err(anyhow!("{name}: {}", importer.rejection.unwrap_or(format!("{error}; {FORMAT_HINT}"))));
    }
    for key in &importer.ignored_keys {
        print_message(&format!("warning: {name}: the key {key} was ignored; a mark has {}", KEYS.join(", ")));
    }
    Ok(importer.new)
}

/// Takes the array's entries one by one, so that too many marks are rejected before they fill memory.
struct Importer<'a> {
    recording: &'a Recording,
    /// Sorted by [`sort_key`].
    existing: Vec<&'a Mark>,
    new: Vec<Mark>,
    ignored_keys: BTreeSet<String>,
    /// Why an entry was rejected. It is kept here because serde would add a line and column to the message.
    rejection: Option<String>,
}

impl<'de> Visitor<'de> for &mut Importer<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an array")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        let mut number = 0;
        while let Some(entry) = entries.next_element::<Value>()? {
            number += 1;
            if let Err(reason) = self.add_entry(&entry) {
                self.rejection = Some(format!("mark {number}: {reason}; nothing was imported"));
                return Err(de::Error::custom("refused"));
            }
        }
        Ok(())
    }
}

impl Importer<'_> {
    fn add_entry(&mut self, entry: &Value) -> Result<(), String> {
        self.check_keys(entry)?;
        let mark = parse_mark(entry, self.recording)?;
        if self.is_duplicate(&mark) {
            return Ok(());
        }
        marks::check(&mark, self.recording).map_err(|error| error.to_string())?;
        if self.new.len() == limits::MARKS {
            return Err(MarkError::TooMany.to_string());
        }
        self.new.push(mark);
        Ok(())
    }

    /// Ignores unknown keys, which another program may have added. Rejects a key that looks like a misspelling of
    /// one of `KEYS`, since its value would be lost.
    fn check_keys(&mut self, entry: &Value) -> Result<(), String> {
        let keys = entry.as_object().into_iter().flat_map(|fields| fields.keys());
        for key in keys.filter(|key| !KEYS.contains(&key.as_str())) {
            let quoted = format!("\"{}\"", printable(key));
            if let Some(meant) = KEYS.iter().find(|known| known.eq_ignore_ascii_case(key.trim())) {
                return Err(format!("the key {quoted} is unknown; write \"{meant}\""));
            }
            if entry["at"].is_null() && entry["at_ns"].is_null() {
                return Err(format!("it has no at or at_ns, and the key {quoted} is unknown; {FORMAT_HINT}"));
            }
            if self.ignored_keys.len() < MAX_REPORTED_KEYS {
                self.ignored_keys.insert(quoted);
            }
        }
        Ok(())
    }

    /// Whether the trace already has this mark. An entry without an id or a thread matches any id or thread.
    fn is_duplicate(&self, new: &Mark) -> bool {
        let is_same = |mark: &&Mark| {
            (new.id.is_none() || mark.id == new.id) && (new.thread.is_none() || mark.thread == new.thread)
        };
        let first = self.existing.partition_point(|mark| sort_key(mark) < sort_key(new));
        self.existing[first..].iter().take_while(|mark| sort_key(mark) == sort_key(new)).any(is_same)
    }
}

fn sort_key(mark: &Mark) -> (Time, Option<Time>, &str) {
    (mark.time, mark.end, &mark.text)
}

/// Parses the value of the first of `keys` that `entry` has.
fn parse_time(entry: &Value, keys: &[&str], recording: &Recording) -> Result<Option<Time>, String> {
    let Some((key, value)) = keys.iter().map(|&key| (key, &entry[key])).find(|(_, value)| !value.is_null())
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
}

/// Parses an optional whole number. `hint` goes into the error message.
fn parse_number(entry: &Value, key: &str, hint: impl fmt::Display) -> Result<Option<u32>, String> {
    match &entry[key] {
        Value::Null => Ok(None),
        value => match value.as_u64().map(u32::try_from) {
            Some(Ok(number)) => Ok(Some(number)),
            _ => Err(format!("{key} is {value}; {hint}")),
        },
    }
}

fn parse_mark(entry: &Value, recording: &Recording) -> Result<Mark, String> {
    let text = match &entry["text"] {
        Value::Null => "",
        text => text.as_str().ok_or(format!("text is {text}; put it in quotes"))?,
    };
    let time = parse_time(entry, &["at_ns", "at"], recording)?
        .ok_or(format!("it has no at or at_ns; {FORMAT_HINT}"))?;
    let id = parse_number(entry, "id", MarkError::IdOutOfRange)?;
    let end = parse_time(entry, &["end_ns", "to", "end"], recording)?;
    let thread = parse_number(entry, "tid", "a tid is a whole number")?.map(Tid);
    Ok(Mark::new(time, end, thread, text).with_id(id))
}
