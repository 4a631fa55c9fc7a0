//! The parts of a new perf.data around its records.
//!
//! The descriptions of tracepoints lie in front of the records too, so that a file which was never finished opens whole.

use std::collections::BTreeMap;

use super::header::{FILE_HEADER_BYTES, MAGIC, feature};
use crate::format::linux::tracing_data;

pub struct WrittenEvent {
    pub name: String,
    /// All are equally long.
    pub attr: Vec<u8>,
    pub ids: Vec<u64>,
}

pub struct Surround {
    pub events: Vec<WrittenEvent>,
    /// Each system's tracepoint descriptions.
    pub formats: BTreeMap<String, Vec<String>>,
    pub release: String,
    pub architecture: String,
    /// Those that the machine may have, and those that are online.
    pub cpus: [u32; 2],
    pub command_line: Vec<String>,
    /// The wall clock and the monotonic one, at one instant.
    pub clocks: [u64; 2],
}

/// perf wants these in any tracing data, though it has no pages.
const PAGE_HEADER: &str = "\tfield: u64 timestamp;\toffset:0;\tsize:8;\tsigned:0;\n\
    \tfield: local_t commit;\toffset:8;\tsize:8;\tsigned:1;\n\
    \tfield: int overwrite;\toffset:8;\tsize:1;\tsigned:1;\n\
    \tfield: char data;\toffset:16;\tsize:4080;\tsigned:1;\n";
const EVENT_HEADER: &str = "\ttype_len : 5 bits\n\ttime_delta : 27 bits\n\tarray : 32 bits\n";

pub fn words(values: &[u64]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

fn count(count: usize) -> Vec<u8> {
    (count as u32).to_le_bytes().to_vec()
}

/// With a NUL, and to a multiple of eight bytes.
pub fn padded(text: &[u8]) -> Vec<u8> {
    let mut bytes = text.to_vec();
    bytes.resize((text.len() + 1).next_multiple_of(8), 0);
    bytes
}

fn string(text: &str) -> Vec<u8> {
    let bytes = padded(text.as_bytes());
    [count(bytes.len()), bytes].concat()
}

impl Surround {
    fn tracing_data(&self) -> Vec<u8> {
        const LITTLE_ENDIAN: u8 = 0;
        const LONG_BYTES: u8 = 8;
        const PAGE_BYTES: usize = 4096;
        let sized = |text: &str| [words(&[text.len() as u64]), text.as_bytes().to_vec()].concat();
        let list = |formats: &[String]| {
            [count(formats.len()), formats.iter().flat_map(|format| sized(format)).collect()].concat()
        };
        let (own, others): (Vec<_>, Vec<_>) =
            self.formats.iter().partition(|(system, _)| system.as_bytes() == tracing_data::OWN_SYSTEM);
        let mut bytes =
            [tracing_data::MAGIC, b"0.6\0", &[LITTLE_ENDIAN, LONG_BYTES], &count(PAGE_BYTES)].concat();
        bytes.extend(
            [&b"header_page\0"[..], &sized(PAGE_HEADER), b"header_event\0", &sized(EVENT_HEADER)].concat(),
        );
        bytes.extend(list(own.first().map_or(&[], |(_, formats)| formats)));
        bytes.extend(count(others.len()));
        for (system, formats) in others {
            bytes.extend([system.as_bytes(), &[0], &list(formats)].concat());
        }
        // No kernel symbols, printk formats or task names follow.
        bytes.resize((bytes.len() + 16).next_multiple_of(8), 0);
        bytes
    }

    fn attr_bytes(&self) -> usize {
        self.events.first().map_or(0, |event| event.attr.len())
    }

    /// The last can be stretched over our blocks.
    fn features(&self) -> [(u64, Vec<u8>); 7] {
        const MONOTONIC: usize = 1;
        let described = |event: &WrittenEvent| {
            [event.attr.clone(), count(event.ids.len()), string(&event.name), words(&event.ids)].concat()
        };
        let names = [
            count(self.events.len()),
            count(self.attr_bytes()),
            self.events.iter().flat_map(described).collect(),
        ];
        [
            (feature::TRACING_DATA, self.tracing_data()),
            (feature::RELEASE, string(&self.release)),
            (feature::ARCHITECTURE, string(&self.architecture)),
            (feature::CPU_COUNT, self.cpus.iter().flat_map(|count| count.to_le_bytes()).collect()),
            (
                feature::COMMAND_LINE,
                [
                    count(self.command_line.len()),
                    self.command_line.iter().flat_map(|word| string(word)).collect(),
                ]
                .concat(),
            ),
            (feature::EVENT_NAMES, names.concat()),
            (feature::CLOCK_DATA, [count(1), count(MONOTONIC), words(&self.clocks)].concat()),
        ]
    }

    /// All before the records. A size of 0 says that they are not finished.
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
        let entry_bytes = self.attr_bytes() as u64 + 16;
        let fields = [
            FILE_HEADER_BYTES,
            entry_bytes,
            attrs_at,
            entries.len() as u64,
            records_at,
            record_bytes,
            0,
            0,
            mask,
            0,
            0,
            0,
        ];
        [MAGIC.to_vec(), words(&fields), ids, entries, descriptions].concat()
    }

    /// All after the records, which end at `offset`.
    pub fn tail(&self, offset: u64) -> Vec<u8> {
        let features = self.features();
        let mut table = Vec::new();
        let mut contents = Vec::new();
        for (_, content) in &features {
            table.extend(words(&[
                offset + (16 * features.len() + contents.len()) as u64,
                content.len() as u64,
            ]));
            contents.extend(content);
        }
        [table, contents].concat()
    }
}
