//! Reads the metadata of version 7, which lies in sections. The options are a chain of sections, and point to
//! the others.
//!
//! *Options* are tagged pieces of optional data. The six *descriptions* hold event formats, kernel symbols and the
//! like.

use std::collections::BTreeSet;
use std::ops::Range;

use super::metadata::{DatMetadata, RingBuffer, check_page_size, description, option};
use super::section::{Compression, Section};
use crate::base::bytes::{Cursor, Endian, text};
use crate::base::error::{ErrorKind, Fallible};
use crate::base::limits;
use crate::event::{ProblemKind, Problems};
use crate::format::linux::tracing_data::{self, Preamble};
use crate::os::source::Source;

const MAX_SECTIONS: usize = 4096;
/// Decoding events takes only this many descriptions: the headers and the two sets of formats.
const DESCRIPTIONS_FOR_DECODING: usize = 3;

struct SectionFile<'a> {
    source: &'a Source,
    endian: Endian,
    compression: Option<Compression>,
}

/// `with_symbols` says whether to read all descriptions, or only those that decoding needs.
pub fn read(source: &Source, with_symbols: bool, problems: &mut Problems) -> Fallible<DatMetadata> {
    let head = source.bytes(0, 512)?;
    let mut cursor = Cursor::new(&head, Endian::Little);
    let mut parse = || {
        let preamble = tracing_data::preamble(&mut cursor)?;
        let algorithm = cursor.string()?;
        let _algorithm_version = cursor.string()?;
        Some((preamble, algorithm, cursor.u64()?))
    };
    let (Preamble { long_size, page_size, .. }, algorithm, options_offset) =
        parse().ok_or_else(|| ErrorKind::damaged("its header"))?;
    let compression = match algorithm {
        b"none" => None,
        b"zstd" => Some(Compression::Zstd),
        b"zlib" => Some(Compression::Zlib),
        other => {
            let name = text(other);
            return Err(ErrorKind::Unreadable(format!(
                "it is compressed with {name}; run `trace-cmd convert --compression none` on it"
            )));
        }
    };
    let file = SectionFile { source, endian: cursor.endian, compression };
    let mut metadata = DatMetadata { endian: file.endian, long_size, ..DatMetadata::default() };
    let mut sections = file.sections_from((head.len() - cursor.rest.len()) as u64)?;
    let chain_is_whole = file.read_options(options_offset, &mut metadata, &mut sections)?;

    let count = if with_symbols { metadata.descriptions.len() } else { DESCRIPTIONS_FOR_DECODING };
    for (id, description) in option::DESCRIPTIONS.zip(&mut metadata.descriptions).take(count) {
        if let Some(section) = sections.iter().rfind(|section| section.id == id) {
            *description = section.content(source, file.endian, compression)?.unwrap_or_default();
        }
    }
    if metadata.descriptions[description::HEADERS].is_empty() {
        return Err(ErrorKind::damaged("its description of pages"));
    }
    if !chain_is_whole {
        problems.add(ProblemKind::Truncated, 1, || {
            "the file ends before its table of CPUs, so its events are given to CPUs in the order stored, and later CPUs may be missing".to_owned()
        });
        let buffer_sections = sections.iter().filter(|section| section.id == option::BUFFER);
        for section in buffer_sections.skip(metadata.buffers.len()).take(limits::INSTANCES) {
            metadata.buffers.push(file.recover_buffer(section, check_page_size(page_size)?)?);
        }
    }
    let cpus_with_data =
        metadata.buffers.iter().flat_map(|buffer| &buffer.cpus).map(|(cpu, _)| u64::from(*cpu) + 1).max();
    let stated_cpus = metadata.option(option::CPU_COUNT).find_map(|data| file.endian.u32_at(data, 0));
    metadata.cpus = limits::check_cpus(cpus_with_data.unwrap_or(0).max(u64::from(stated_cpus.unwrap_or(0))))?;
    Ok(metadata)
}

impl SectionFile<'_> {
    /// Walks the sections, which follow each other. This finds them even if the options that point to them are lost.
    fn sections_from(&self, mut offset: u64) -> Fallible<Vec<Section>> {
        let mut sections = Vec::new();
        while let Some(section) = Section::at(self.source, offset, self.endian)?
            && sections.len() < MAX_SECTIONS
        {
            offset = section.content_offset.saturating_add(section.size);
            sections.push(section);
        }
        Ok(sections)
    }

    /// Follows the chain of option sections from `offset`. It adds options and buffers to `metadata`, and the sections
    /// of descriptions to `sections`. Returns whether the chain ends as it should.
    fn read_options(
        &self,
        mut offset: u64,
        metadata: &mut DatMetadata,
        sections: &mut Vec<Section>,
    ) -> Fallible<bool> {
        let mut visited = BTreeSet::new();
        let mut total_bytes = 0;
        while offset != 0 && !visited.contains(&offset) {
            visited.insert(offset);
            let Some(section) = Section::at(self.source, offset, self.endian)? else { return Ok(false) };
            let Some(content) = section.content(self.source, self.endian, self.compression)? else {
                return Ok(false);
            };
            total_bytes += content.len() as u64;
            limits::check_record("its options", total_bytes)?;
            let mut cursor = Cursor::new(&content, self.endian);
            loop {
                let (Some(id), Some(data)) = (cursor.u16(), cursor.sized32()) else { return Ok(false) };
                let pointer = self.endian.u64_at(data, 0).unwrap_or(0);
                match id {
                    option::DONE => {
                        offset = pointer;
                        break;
                    }
                    option::BUFFER if metadata.buffers.len() < limits::INSTANCES => {
                        metadata.buffers.extend(self.buffer(pointer, data)?)
                    }
                    _ if option::DESCRIPTIONS.contains(&id) => {
                        sections.extend(Section::at(self.source, pointer, self.endian)?)
                    }
                    // These options only point to parts of the file, so they are not kept.
                    option::BUFFER | option::STRINGS | option::BUFFER_TEXT => {}
                    _ => metadata.options.push((id, data.to_vec())),
                }
            }
        }
        Ok(!visited.is_empty())
    }

    /// Parses the `data` of a `BUFFER` option, whose pages are in the section at `section_offset`. `None` if
    /// it is truncated.
    fn buffer(&self, section_offset: u64, data: &[u8]) -> Fallible<Option<RingBuffer>> {
        let is_compressed = Section::at(self.source, section_offset, self.endian)?
            .is_some_and(|section| section.is_compressed);
        let mut cursor = Cursor::new(data, self.endian);
        let mut parse = || {
            let _section_offset = cursor.u64()?;
            let name = cursor.string()?;
            let clock = cursor.string()?;
            let page_size = cursor.u32()?;
            let mut cpus = Vec::new();
            for _ in 0..cursor.u32()? {
                let cpu = cursor.u32()?;
                let offset = cursor.u64()?;
                let mut size = cursor.u64()?;
                // The size of compressed data leaves out the 4-byte count of blocks that it starts with.
                if is_compressed && size > 0 {
                    size = size.saturating_add(4);
                }
                cpus.push((cpu, offset..offset.saturating_add(size)));
            }
            Some((name.to_vec(), text(clock), page_size, cpus))
        };
        let Some((name, clock, page_size, cpus)) = parse() else { return Ok(None) };
        Ok(Some(RingBuffer {
            name,
            clock,
            page_size: check_page_size(page_size)?,
            compression: if is_compressed { self.compression } else { None },
            cpus,
        }))
    }

    /// Finds the CPUs' data in a buffer's section whose table is lost, and numbers the CPUs in the order found. Each
    /// CPU's data starts on a page boundary.
    fn recover_buffer(&self, section: &Section, page_size: usize) -> Fallible<RingBuffer> {
        let compression = if section.is_compressed { self.compression } else { None };
        let stated_end = section.content_offset.saturating_add(section.size);
        let end = if section.size == 0 { self.source.len() } else { stated_end.min(self.source.len()) };
        let mut ranges: Vec<Range<u64>> = Vec::new();
        let mut offset = section.content_offset.next_multiple_of(page_size as u64);
        while offset < end && ranges.len() < limits::CPUS {
            let next = if compression.is_some() {
                self.end_of_blocks(offset, end)?
            } else {
                self.end_of_pages(offset..end, page_size)?
            };
            ranges.push(offset..next.min(end));
            offset = next.next_multiple_of(page_size as u64);
        }
        Ok(RingBuffer {
            name: Vec::new(),
            clock: String::new(),
            page_size,
            compression,
            cpus: (0..).zip(ranges).collect(),
        })
    }

    /// Where the compressed data of the CPU at `start` ends. That data is a count of blocks, and then the blocks.
    fn end_of_blocks(&self, start: u64, end: u64) -> Fallible<u64> {
        let read_u32 = |offset: u64| -> Fallible<u32> {
            Ok(self.endian.u32_at(&self.source.bytes(offset, 4)?, 0).unwrap_or(0))
        };
        let mut offset = start + 4;
        for _ in 0..read_u32(start)? {
            if offset >= end {
                break;
            }
            // A block is its compressed size, its plain size (4 bytes each) and its compressed data.
            offset += 8 + u64::from(read_u32(offset)?);
        }
        Ok(offset)
    }

    /// Where the uncompressed pages of the first CPU in `pages` end. The next CPU starts where time goes back.
    fn end_of_pages(&self, pages: Range<u64>, page_size: usize) -> Fallible<u64> {
        let mut last = None;
        for offset in pages.clone().step_by(page_size) {
            let ticks = self.endian.u64_at(&self.source.bytes(offset, 8)?, 0);
            if ticks < last {
                return Ok(offset);
            }
            last = ticks;
        }
        Ok(pages.end)
    }
}
