//! Reads the metadata of version 6, which is one sequence: descriptions, the CPU count, options, and a table of where
//! each CPU's pages lie.
//!
//! The *descriptions* hold event formats, kernel symbols and the like. *Options* are tagged pieces of optional data. An
//! ftrace *instance* is a further ring buffer beside the main one.

use super::metadata::{
    DatMetadata, FLYRECORD_TAG, OPTIONS_TAG, RingBuffer, check_page_size, option, skip_description,
};
use crate::base::bytes::{Cursor, Endian, text, until_nul};
use crate::base::error::{ErrorKind, Fallible};
use crate::base::limits;
use crate::format::linux::tracing_data::{self, Preamble};
use crate::os::source::Source;

/// Room for the tag before a table of CPUs and the list of clocks after it.
const TABLE_EXTRA_BYTES: u64 = 1024;

pub fn read(source: &Source) -> Fallible<DatMetadata> {
    // The header's length is known only by parsing it, so more and more is read until that works.
    let mut size = 8 << 20;
    let (mut metadata, page_size, main_table_offset) = loop {
        match parse_header(&source.bytes(0, size)?) {
            Some(parsed) => break parsed,
            None if size < source.len().min(2 * limits::RECORD_BYTES) => size *= 4,
            None => return Err(ErrorKind::damaged("its header")),
        }
    };
    limits::check_cpus(metadata.cpus.into())?;
    // Each instance has an option with the offset of its table and its name.
    let instance = |data: &[u8]| Some((metadata.endian.u64_at(data, 0)?, until_nul(&data[8..]).to_vec()));
    let mut tables = vec![(main_table_offset, Vec::new())];
    tables.extend(metadata.option(option::BUFFER).filter_map(instance));
    for (offset, name) in tables.into_iter().take(limits::INSTANCES) {
        // Each CPU has an 8-byte offset and an 8-byte size.
        let table = source.bytes(offset, 16 * u64::from(metadata.cpus) + TABLE_EXTRA_BYTES)?;
        if table.starts_with(b"latency") {
            return Err(ErrorKind::Unreadable(
                "it holds a latency tracer's text; open the output of `trace-cmd report` instead".to_owned(),
            ));
        }
        if let Some(buffer) = parse_table(&metadata, &table, name, check_page_size(page_size)?) {
            metadata.buffers.push(buffer);
        }
    }
    metadata.options.retain(|(id, _)| *id != option::BUFFER);
    if metadata.buffers.is_empty() { Err(ErrorKind::damaged("its table of CPUs")) } else { Ok(metadata) }
}

/// Returns the metadata without its buffers, the page size, and the offset of the main buffer's table of CPUs.
fn parse_header(bytes: &[u8]) -> Option<(DatMetadata, u32, u64)> {
    let mut cursor = Cursor::new(bytes, Endian::Little);
    let Preamble { long_size, page_size, .. } = tracing_data::preamble(&mut cursor)?;
    let mut metadata = DatMetadata { endian: cursor.endian, long_size, ..DatMetadata::default() };
    for (index, description) in metadata.descriptions.iter_mut().enumerate() {
        let before = cursor.rest;
        skip_description(index, &mut cursor)?;
        *description = before[..before.len() - cursor.rest.len()].to_vec();
    }
    metadata.cpus = cursor.u32()?;
    if cursor.rest.get(..OPTIONS_TAG.len())? == OPTIONS_TAG {
        cursor.take(OPTIONS_TAG.len());
        // The id 0, `option::DONE`, ends the options.
        while let id @ 1.. = cursor.u16()? {
            metadata.options.push((id, cursor.sized32()?.to_vec()));
        }
    }
    Some((metadata, page_size, (bytes.len() - cursor.rest.len()) as u64))
}

/// Parses a buffer's table of CPUs: an offset and a size for each, then the buffer's clock.
fn parse_table(metadata: &DatMetadata, table: &[u8], name: Vec<u8>, page_size: usize) -> Option<RingBuffer> {
    let mut cursor = Cursor::new(table.strip_prefix(FLYRECORD_TAG)?, metadata.endian);
    let mut cpus = Vec::new();
    for cpu in 0..metadata.cpus {
        let offset = cursor.u64()?;
        let size = cursor.u64()?;
        cpus.push((cpu, offset..offset.saturating_add(size)));
    }
    // If the file has this option, all clocks are listed, with the one in use in brackets.
    let has_clocks = metadata.option(option::TRACE_CLOCK).next().is_some();
    let clocks = if has_clocks { text(cursor.sized64().unwrap_or_default()) } else { String::new() };
    let clock = clocks.split(['[', ']']).nth(1).unwrap_or_default().to_owned();
    Some(RingBuffer { name, clock, page_size, compression: None, cpus })
}
