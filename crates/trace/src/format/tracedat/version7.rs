//! Version 7: sections, found through a chain of options.

use std::collections::BTreeSet;
use std::ops::Range;

use super::metadata::{Buffer, Metadata, check_page_size, option};
use super::section::{Compression, Section};
use crate::base::bytes::{Cursor, Endian, text};
use crate::base::error::{ErrorKind, Fallible};
use crate::base::limits;
use crate::event::{ProblemKind, Problems};
use crate::format::linux::tracing_data::{self, Preamble};
use crate::os::source::Source;

const MAX_SECTIONS: usize = 4096;
/// The descriptions up to here are needed to decode events. The rest only go into cuts.
const NEEDED_TO_READ: usize = 3;

struct File<'a> {
    source: &'a Source,
    endian: Endian,
    compression: Option<Compression>,
}

/// `for_cut`: also read kernel symbols and the like, which take longer to unpack than a small trace's events.
pub fn read(source: &Source, for_cut: bool, problems: &mut Problems) -> Fallible<Metadata> {
    let head = source.bytes(0, 512)?;
    let mut cursor = Cursor::new(&head, Endian::Little);
    let mut parse =
        || Some((tracing_data::preamble(&mut cursor)?, cursor.string()?, cursor.string().and(cursor.u64())?));
    let (Preamble { long_size, page_size, .. }, algorithm, first_options) =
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
    let file = File { source, endian: cursor.endian, compression };
    let mut metadata = Metadata { endian: file.endian, long_size, ..Metadata::default() };
    let mut sections = file.sections_from((head.len() - cursor.rest.len()) as u64)?;
    let chain_is_whole = file.read_options(first_options, &mut metadata, &mut sections)?;

    let count = if for_cut { metadata.descriptions.len() } else { NEEDED_TO_READ };
    for (id, description) in option::DESCRIPTIONS.zip(&mut metadata.descriptions).take(count) {
        if let Some(section) = sections.iter().rfind(|section| section.id == id) {
            *description = section.content(source, file.endian, compression)?.unwrap_or_default();
        }
    }
    if metadata.descriptions[0].is_empty() {
        return Err(ErrorKind::damaged("its description of pages"));
    }
    if !chain_is_whole {
        problems.add(ProblemKind::Truncated, 1, || {
            "the file ends before its table of CPUs, so its events are given to CPUs in the order stored, and later CPUs may be missing".to_owned()
        });
        for section in sections
            .iter()
            .filter(|section| section.id == option::BUFFER)
            .skip(metadata.buffers.len())
            .take(limits::INSTANCES)
        {
            metadata.buffers.push(file.recover_buffer(section, check_page_size(page_size)?)?);
        }
    }
    let highest =
        metadata.buffers.iter().flat_map(|buffer| &buffer.cpus).map(|(cpu, _)| u64::from(*cpu) + 1).max();
    let stated = metadata.option(option::CPU_COUNT).find_map(|data| file.endian.u32_at(data, 0));
    metadata.cpus = limits::check_cpus(highest.max(stated.map(u64::from)).unwrap_or(0))?;
    Ok(metadata)
}

impl File<'_> {
    /// Sections follow each other, which finds them even if the options that point to them are lost.
    fn sections_from(&self, mut offset: u64) -> Fallible<Vec<Section>> {
        let mut sections = Vec::new();
        while let Some(section) =
            Section::at(self.source, offset, self.endian)?.filter(|_| sections.len() < MAX_SECTIONS)
        {
            offset = section.content_at.saturating_add(section.size);
            sections.push(section);
        }
        Ok(sections)
    }

    /// Returns whether the chain ends as it should.
    fn read_options(
        &self,
        mut offset: u64,
        metadata: &mut Metadata,
        sections: &mut Vec<Section>,
    ) -> Fallible<bool> {
        let mut visited = BTreeSet::new();
        let mut total = 0;
        while offset != 0 && visited.insert(offset) {
            let Some(section) = Section::at(self.source, offset, self.endian)? else { return Ok(false) };
            let Some(content) = section.content(self.source, self.endian, self.compression)? else {
                return Ok(false);
            };
            total += content.len() as u64;
            limits::check_record("its options", total)?;
            let mut cursor = Cursor::new(&content, self.endian);
            loop {
                let Some((id, data)) = cursor.u16().zip(cursor.sized32()) else { return Ok(false) };
                let pointer = self.endian.u64_at(data, 0).unwrap_or(0);
                match id {
                    option::DONE => break offset = pointer,
                    option::BUFFER if metadata.buffers.len() < limits::INSTANCES => {
                        metadata.buffers.extend(self.buffer(pointer, data)?)
                    }
                    _ if option::DESCRIPTIONS.contains(&id) => {
                        sections.extend(Section::at(self.source, pointer, self.endian)?)
                    }
                    // 15 and 22 are about sections too.
                    option::BUFFER | 15 | 22 => {}
                    _ => metadata.options.push((id, data.to_vec())),
                }
            }
        }
        Ok(!visited.is_empty())
    }

    fn buffer(&self, section_at: u64, data: &[u8]) -> Fallible<Option<Buffer>> {
        let is_compressed =
            Section::at(self.source, section_at, self.endian)?.is_some_and(|section| section.is_compressed);
        let mut cursor = Cursor::new(data, self.endian);
        let mut parse = || {
            let name = cursor.u64().and(cursor.string())?;
            let clock = cursor.string()?;
            let page_size = cursor.u32()?;
            // A compressed CPU's size leaves out the count of blocks before them.
            let extra = if is_compressed { 4 } else { 0 };
            let count = cursor.u32()?;
            let place = |_| {
                let cpu = cursor.u32()?;
                let offset = cursor.u64()?;
                let size = cursor.u64()?;
                Some((
                    cpu,
                    offset..offset.saturating_add(if size == 0 { 0 } else { size.saturating_add(extra) }),
                ))
            };
            Some((name.to_vec(), text(clock), page_size, (0..count).map(place).collect::<Option<Vec<_>>>()?))
        };
        let Some((name, clock, page_size, cpus)) = parse() else { return Ok(None) };
        Ok(Some(Buffer {
            name,
            clock,
            page_size: check_page_size(page_size)?,
            compression: self.compression.filter(|_| is_compressed),
            cpus,
        }))
    }

    /// Each CPU's data starts on a page boundary.
    fn recover_buffer(&self, section: &Section, page_size: usize) -> Fallible<Buffer> {
        let compression = self.compression.filter(|_| section.is_compressed);
        let stated_end = section.content_at.saturating_add(section.size);
        let end = if section.size == 0 { self.source.len() } else { stated_end.min(self.source.len()) };
        let mut places: Vec<Range<u64>> = Vec::new();
        let mut offset = section.content_at.next_multiple_of(page_size as u64);
        while offset < end && places.len() < limits::CPUS {
            let next = if compression.is_some() {
                self.after_blocks(offset, end)?
            } else {
                self.after_pages(offset..end, page_size)?
            };
            places.push(offset..next.min(end));
            offset = next.next_multiple_of(page_size as u64);
        }
        Ok(Buffer {
            name: Vec::new(),
            clock: String::new(),
            page_size,
            compression,
            cpus: (0..).zip(places).collect(),
        })
    }

    fn after_blocks(&self, start: u64, end: u64) -> Fallible<u64> {
        let word = |offset: u64| -> Fallible<u32> {
            Ok(self.endian.u32_at(&self.source.bytes(offset, 4)?, 0).unwrap_or(0))
        };
        let mut offset = start + 4;
        for _ in 0..word(start)? {
            if offset >= end {
                break;
            }
            offset += 8 + u64::from(word(offset)?);
        }
        Ok(offset)
    }

    /// The next CPU starts where time goes back.
    fn after_pages(&self, pages: Range<u64>, page_size: usize) -> Fallible<u64> {
        let mut last = None;
        for offset in pages.clone().step_by(page_size) {
            let ticks = self.endian.u64_at(&self.source.bytes(offset, 8)?, 0);
            if ticks < std::mem::replace(&mut last, ticks) {
                return Ok(offset);
            }
        }
        Ok(pages.end)
    }
}
