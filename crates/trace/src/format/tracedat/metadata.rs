//! All of a trace.dat but its events, in one form for both versions. Version 6's reading is here too.

use std::ops::Range;

use super::section::Compression;
use crate::base::bytes::{Cursor, Endian, text, until_nul};
use crate::base::error::{ErrorKind, Fallible};
use crate::base::limits;
use crate::format::linux::tracepoint::Tracepoints;
use crate::format::linux::tracing_data::{self, Preamble};
use crate::os::source::Source;

pub mod option {
    pub const DONE: u16 = 0;
    pub const DATE: u16 = 1;
    pub const CPU_STATISTICS: u16 = 2;
    pub const BUFFER: u16 = 3;
    pub const TRACE_CLOCK: u16 = 4;
    pub const UNAME: u16 = 5;
    pub const OFFSET: u16 = 7;
    pub const CPU_COUNT: u16 = 8;
    pub const TIME_SHIFT: u16 = 12;
    pub const TSC_TO_NANOS: u16 = 14;
    /// Version 7's pointers to its six descriptions, which are also those sections' ids.
    pub const DESCRIPTIONS: std::ops::Range<u16> = 16..22;
}

pub const OPTIONS_TAG: &[u8] = b"options  \0";
pub const FLYRECORD_TAG: &[u8] = b"flyrecord\0";

/// The main ring buffer or an instance.
pub struct Buffer {
    pub name: Vec<u8>,
    pub clock: String,
    pub page_size: usize,
    pub compression: Option<Compression>,
    pub cpus: Vec<(u32, Range<u64>)>,
}

#[derive(Default)]
pub struct Metadata {
    pub endian: Endian,
    pub long_size: u8,
    pub cpus: u32,
    /// Headers, ftrace formats, event formats, kernel symbols, printk strings and saved names, as in version 6.
    pub descriptions: [Vec<u8>; 6],
    /// Those that are not about the file's layout.
    pub options: Vec<(u16, Vec<u8>)>,
    pub buffers: Vec<Buffer>,
}

pub fn check_page_size(size: u32) -> Fallible<usize> {
    if size < 64 {
        Err(ErrorKind::damaged("its page size"))
    } else {
        limits::check_record("a page", size.into())
    }
}

impl Metadata {
    pub fn option(&self, wanted: u16) -> impl Iterator<Item = &[u8]> {
        self.options.iter().filter(move |(id, _)| *id == wanted).map(|(_, data)| &data[..])
    }

    pub fn page_description(&self) -> &[u8] {
        tracing_data::headers(&mut Cursor::new(&self.descriptions[0], self.endian)).unwrap_or_default()
    }

    pub fn tracepoints(&self) -> Tracepoints {
        let mut tracepoints = Tracepoints::new(self.endian);
        tracing_data::formats(
            &mut Cursor::new(&self.descriptions[1], self.endian),
            tracing_data::OWN_SYSTEM,
            &mut tracepoints,
        );
        tracing_data::systems(&mut Cursor::new(&self.descriptions[2], self.endian), &mut tracepoints);
        tracepoints
    }

    /// Its length is known only by parsing it, so ever more is read until that works.
    pub fn read_version6(source: &Source) -> Fallible<Metadata> {
        let mut size = 8 << 20;
        let (mut metadata, page_size, table_at) = loop {
            match parse_version6(&source.bytes(0, size)?) {
                Some(parsed) => break parsed,
                None if size < source.len().min(2 * limits::RECORD_BYTES) => size *= 4,
                None => return Err(ErrorKind::damaged("its header")),
            }
        };
        limits::check_cpus(metadata.cpus.into())?;
        let instance = |data: &[u8]| Some((metadata.endian.u64_at(data, 0)?, until_nul(&data[8..]).to_vec()));
        let tables: Vec<(u64, Vec<u8>)> = [(table_at, Vec::new())]
            .into_iter()
            .chain(metadata.option(option::BUFFER).filter_map(instance))
            .collect();
        for (offset, name) in tables.into_iter().take(limits::INSTANCES) {
            let table = source.bytes(offset, 16 * u64::from(metadata.cpus) + 1024)?;
            if table.starts_with(b"latency") {
                return Err(ErrorKind::Unreadable(
                    "it holds a latency tracer's text; open the output of `trace-cmd report` instead"
                        .to_owned(),
                ));
            }
            metadata.buffers.extend(metadata.parse_table(&table, name, check_page_size(page_size)?));
        }
        metadata.options.retain(|(id, _)| *id != option::BUFFER);
        if metadata.buffers.is_empty() { Err(ErrorKind::damaged("its table of CPUs")) } else { Ok(metadata) }
    }

    fn parse_table(&self, table: &[u8], name: Vec<u8>, page_size: usize) -> Option<Buffer> {
        let mut cursor = Cursor::new(table.strip_prefix(FLYRECORD_TAG)?, self.endian);
        let place = |cpu: u32| {
            cursor.u64().zip(cursor.u64()).map(|(offset, size)| (cpu, offset..offset.saturating_add(size)))
        };
        let cpus = (0..self.cpus).map(place).collect::<Option<_>>()?;
        // All clocks are listed, with the one in use in brackets.
        let clocks =
            self.option(option::TRACE_CLOCK).next().and(cursor.sized64()).map(text).unwrap_or_default();
        let clock = clocks.split(['[', ']']).nth(1).unwrap_or_default().to_owned();
        Some(Buffer { name, clock, page_size, compression: None, cpus })
    }
}

/// Also the page size, and the offset of the main buffer's table.
fn parse_version6(bytes: &[u8]) -> Option<(Metadata, u32, u64)> {
    let mut cursor = Cursor::new(bytes, Endian::Little);
    let Preamble { long_size, page_size, .. } = tracing_data::preamble(&mut cursor)?;
    let mut metadata = Metadata { endian: cursor.endian, long_size, ..Metadata::default() };
    for (number, description) in metadata.descriptions.iter_mut().enumerate() {
        let before = cursor.rest;
        skip_description(number, &mut cursor)?;
        *description = before[..before.len() - cursor.rest.len()].to_vec();
    }
    metadata.cpus = cursor.u32()?;
    if cursor.rest.get(..OPTIONS_TAG.len())? == OPTIONS_TAG {
        cursor.take(OPTIONS_TAG.len());
        while let id @ 1.. = cursor.u16()? {
            metadata.options.push((id, cursor.sized32()?.to_vec()));
        }
    }
    Some((metadata, page_size, (bytes.len() - cursor.rest.len()) as u64))
}

/// Moves past one of [`Metadata::descriptions`].
pub fn skip_description(number: usize, cursor: &mut Cursor) -> Option<()> {
    match number {
        0 => tracing_data::headers(cursor).map(drop),
        1 => tracing_data::formats(cursor, tracing_data::OWN_SYSTEM, &mut Tracepoints::default()),
        2 => tracing_data::systems(cursor, &mut Tracepoints::default()),
        3 | 4 => cursor.sized32().map(drop),
        _ => cursor.sized64().map(drop),
    }
}
