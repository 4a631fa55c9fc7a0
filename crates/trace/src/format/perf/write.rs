//! Builds the parts of a new perf.data that come before and after its records, for runlane's recorder.
//!
//! The tracepoint descriptions are also put in front of the records, so that a file which was never finished still
//! opens with all its events.
//!
//! A *feature* is a numbered section of a perf.data's metadata.

use std::collections::BTreeMap;

pub use super::header::words;
use super::header::{FILE_HEADER_BYTES, MAGIC, SECTION_BYTES, feature};
use crate::format::linux::tracing_data;

/// A kind of event that was recorded, such as `cpu-clock`, as the header of a perf.data lists it.
#[derive(Clone)]
pub struct WrittenEvent {
    pub name: String,
    /// The event's `perf_event_attr`, which must have the same length for every event.
    pub attr: Vec<u8>,
    /// The ids by which records refer to the event.
    pub ids: Vec<u64>,
}

/// Everything in a perf.data but its records.
#[derive(Clone)]
pub struct FileMetadata {
    pub events: Vec<WrittenEvent>,
    /// Each system's tracepoint descriptions.
    pub formats: BTreeMap<String, Vec<String>>,
    pub host: String,
    pub release: String,
    pub architecture: String,
    /// The number of CPUs that the machine may have, then the number that are online.
    pub cpus: [u32; 2],
    pub command_line: Vec<String>,
    /// The wall clock and the monotonic clock at one instant, in nanoseconds.
    pub clocks: [u64; 2],
}

/// perf requires descriptions of ftrace's page and event headers in any tracing data, though a perf.data has no
/// pages.
const PAGE_HEADER: &str = "\tfield: u64 timestamp;\toffset:0;\tsize:8;\tsigned:0;\n\
    \tfield: local_t commit;\toffset:8;\tsize:8;\tsigned:1;\n\
    \tfield: int overwrite;\toffset:8;\tsize:1;\tsigned:1;\n\
    \tfield: char data;\toffset:16;\tsize:4080;\tsigned:1;\n";
const EVENT_HEADER: &str = "\ttype_len : 5 bits\n\ttime_delta : 27 bits\n\tarray : 32 bits\n";

/// Encodes a number as 32 little-endian bits.
fn count32(count: usize) -> Vec<u8> {
    (count as u32).to_le_bytes().to_vec()
}

/// The text with a NUL after it, padded to a multiple of eight bytes.
pub fn padded(text: &[u8]) -> Vec<u8> {
    let mut bytes = text.to_vec();
    bytes.resize((text.len() + 1).next_multiple_of(8), 0);
    bytes
}

/// Encodes a string as features have them: padded, after its padded length.
fn string(text: &str) -> Vec<u8> {
    let bytes = padded(text.as_bytes());
    [count32(bytes.len()), bytes].concat()
}

impl FileMetadata {
    fn tracing_data(&self) -> Vec<u8> {
        const LITTLE_ENDIAN: u8 = 0;
        const LONG_BYTES: u8 = 8;
        const PAGE_BYTES: usize = 4096;
        let sized = |text: &str| [words(&[text.len() as u64]), text.as_bytes().to_vec()].concat();
        let list = |formats: &[String]| {
            [count32(formats.len()), formats.iter().flat_map(|format| sized(format)).collect()].concat()
        };
        let (ftrace_system, others): (Vec<_>, Vec<_>) =
            self.formats.iter().partition(|(system, _)| system.as_bytes() == tracing_data::FTRACE_SYSTEM);
        let mut bytes =
            [tracing_data::MAGIC, b"0.6\0", &[LITTLE_ENDIAN, LONG_BYTES], &count32(PAGE_BYTES)].concat();
        bytes.extend(
            [&b"header_page\0"[..], &sized(PAGE_HEADER), b"header_event\0", &sized(EVENT_HEADER)].concat(),
        );
        bytes.extend(list(ftrace_system.first().map_or(&[], |(_, formats)| formats)));
        bytes.extend(count32(others.len()));
        for (system, formats) in others {
            bytes.extend([system.as_bytes(), &[0], &list(formats)].concat());
        }
        // Zeros stand for the lengths of the kernel symbols, printk formats and task names, which are all left out.
        bytes.resize((bytes.len() + 16).next_multiple_of(8), 0);
        bytes
    }

    fn attr_bytes(&self) -> usize {
        self.events.first().map_or(0, |event| event.attr.len())
    }

    /// Each feature's bit and data. The last one's size can later be stretched to cover data that runlane appends, such
    /// as marks.
    fn features(&self) -> [(u64, Vec<u8>); 8] {
        const CLOCK_DATA_VERSION: usize = 1;
        const MONOTONIC: usize = 1;
        let described = |event: &WrittenEvent| {
            [event.attr.clone(), count32(event.ids.len()), string(&event.name), words(&event.ids)].concat()
        };
        let names = [
            count32(self.events.len()),
            count32(self.attr_bytes()),
            self.events.iter().flat_map(described).collect(),
        ];
        [
            (feature::TRACING_DATA, self.tracing_data()),
            (feature::HOST, string(&self.host)),
            (feature::RELEASE, string(&self.release)),
            (feature::ARCHITECTURE, string(&self.architecture)),
            (feature::CPU_COUNT, self.cpus.iter().flat_map(|count| count.to_le_bytes()).collect()),
            (
                feature::COMMAND_LINE,
                [
                    count32(self.command_line.len()),
                    self.command_line.iter().flat_map(|word| string(word)).collect(),
                ]
                .concat(),
            ),
            (feature::EVENT_NAMES, names.concat()),
            (
                feature::CLOCK_DATA,
                [count32(CLOCK_DATA_VERSION), count32(MONOTONIC), words(&self.clocks)].concat(),
            ),
        ]
    }

    /// The bytes before the records. A `record_bytes` of 0 marks the file as unfinished.
    pub fn head(&self, record_bytes: u64) -> Vec<u8> {
        let mut ids = Vec::new();
        let mut entries = Vec::new();
        for event in &self.events {
            entries.extend(&event.attr);
            entries.extend(words(&[FILE_HEADER_BYTES + ids.len() as u64, 8 * event.ids.len() as u64]));
            ids.extend(words(&event.ids));
        }
        let descriptions = self.tracing_data();
        let attrs_at = FILE_HEADER_BYTES + ids.len() as u64;
        let records_at = attrs_at + (entries.len() + descriptions.len()) as u64;
        let mask = if record_bytes == 0 { 0 } else { self.features().iter().map(|(bit, _)| 1 << bit).sum() };
        let entry_bytes = self.attr_bytes() as u64 + SECTION_BYTES;
        let fields = [
            FILE_HEADER_BYTES,
            entry_bytes,
            attrs_at,
            entries.len() as u64,
            records_at,
            record_bytes,
            // The obsolete section of event types.
            0,
            0,
            // The feature mask takes four words.
            mask,
            0,
            0,
            0,
        ];
        [MAGIC.to_vec(), words(&fields), ids, entries, descriptions].concat()
    }

    /// The bytes after the records, which end at `offset`: the feature table, then the features.
    pub fn tail(&self, offset: u64) -> Vec<u8> {
        let features = self.features();
        let mut table = Vec::new();
        let mut contents = Vec::new();
        for (_, content) in &features {
            let start = offset + SECTION_BYTES * features.len() as u64 + contents.len() as u64;
            table.extend(words(&[start, content.len() as u64]));
            contents.extend(content);
        }
        [table, contents].concat()
    }
}
