//! Reads a perf.data's attributes and finds its *features*: the numbered sections of metadata, such as tracepoint
//! descriptions and build ids. A file has them around its records, and a pipe in its first records.
//!
//! runlane's *blocks* are the data that it stores in a trace file, such as the user's marks (comments on times). The
//! last feature's size may be *stretched* to cover them.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;

use super::attr::{Attr, Attrs};
use super::record::{self, RawRecord};
use crate::base::bytes::{Cursor, Endian, text, u32_at, u64_at, until_nul};
use crate::base::error::{ErrorKind, Fallible};
use crate::base::limits;
use crate::event::{ProblemKind, Problems};
use crate::format::linux::tracing_data;
use crate::os::source::{Source, Window};

pub const MAGIC: &[u8] = b"PERFILE2";
pub const PIPE_HEADER_BYTES: u64 = 16;
pub const FILE_HEADER_BYTES: u64 = 104;

// Byte offsets within the header of a file.
const HEADER_SIZE_AT: usize = 8;
const ATTR_ENTRY_SIZE_AT: usize = 16;
const ATTRS_OFFSET_AT: usize = 24;
const ATTRS_SIZE_AT: usize = 32;
const DATA_OFFSET_AT: usize = 40;
const DATA_SIZE_AT: usize = 48;
/// A mask of 256 bits, with one set for each feature that the file has.
pub const FEATURE_MASK_AT: u64 = 72;

/// The size of a `perf_file_section`: an offset and a size. One follows each attribute and locates its ids, and each
/// entry of the feature table is one.
pub const SECTION_BYTES: u64 = 16;

/// Each feature's bit in the header's mask.
pub mod feature {
    pub const TRACING_DATA: u64 = 1;
    pub const BUILD_IDS: u64 = 2;
    pub const HOST: u64 = 3;
    #[cfg(target_os = "linux")]
    pub const RELEASE: u64 = 4;
    pub const ARCHITECTURE: u64 = 6;
    pub const CPU_COUNT: u64 = 7;
    pub const COMMAND_LINE: u64 = 11;
    pub const EVENT_NAMES: u64 = 12;
    pub const CPU_TOPOLOGY: u64 = 13;
    pub const AUXTRACE: u64 = 18;
    pub const SAMPLE_TIME: u64 = 21;
    /// `HEADER_DIR_FORMAT`: the records are in other files beside this one.
    pub const FOLDER: u64 = 24;
    pub const COMPRESSED: u64 = 27;
    pub const CLOCK_DATA: u64 = 29;
    pub const FIRST_OF_SIMPLEPERF: u64 = 128;
    pub const SIMPLEPERF_FILES: u64 = 128;
    /// Keys and values, each ended by a NUL, that say how simpleperf recorded.
    pub const SIMPLEPERF_NOTES: u64 = 129;
    pub const SIMPLEPERF_FILES2: u64 = 132;
    /// Holds runlane's blocks, where no other feature can be stretched over them. See the `trailer` module.
    pub const OURS: u64 = 250;
}

/// Also accepts a big-endian file, so that it can be refused with a clear reason.
pub fn recognise(head: &[u8]) -> bool {
    head.starts_with(MAGIC) || head.starts_with(b"2ELIFREP")
}

pub fn is_pipe(head: &[u8]) -> bool {
    u64_at(head, HEADER_SIZE_AT) == Some(PIPE_HEADER_BYTES)
}

/// Encodes numbers as 64-bit little-endian words.
pub fn words(values: &[u64]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

/// Says where a file's features are. It follows the records, with an entry for each bit set in the header's mask.
#[derive(Default)]
pub struct FeatureTable {
    /// The table's own offset in the file.
    pub start: u64,
    pub entries: Vec<FeatureEntry>,
    /// The file ends before the last entry.
    is_short: bool,
    /// The offset of the file's attributes.
    attrs_at: u64,
}

#[derive(Clone)]
pub struct FeatureEntry {
    pub bit: u64,
    /// The offset of this entry in the file.
    pub entry_at: u64,
    /// Where the feature's data is.
    pub bytes: Range<u64>,
}

impl FeatureTable {
    /// Empty for a pipe, and for a recording that was killed.
    pub fn read(source: &Source) -> io::Result<FeatureTable> {
        let head = source.bytes(0, FILE_HEADER_BYTES)?;
        let [attrs_at, data_at, data_bytes] =
            [ATTRS_OFFSET_AT, DATA_OFFSET_AT, DATA_SIZE_AT].map(|offset| u64_at(&head, offset).unwrap_or(0));
        if data_bytes == 0 || is_pipe(&head) {
            return Ok(FeatureTable::default());
        }
        let start = data_at.saturating_add(data_bytes);
        let mask = head.get(FEATURE_MASK_AT as usize..).unwrap_or_default();
        let bits: Vec<u64> =
            (0..8 * mask.len() as u64).filter(|bit| mask[*bit as usize / 8] >> (bit % 8) & 1 != 0).collect();
        let table = source.bytes(start, SECTION_BYTES * bits.len() as u64)?;
        let entry = |(index, &bit): (usize, &u64)| {
            let within_table = SECTION_BYTES as usize * index;
            let offset = u64_at(&table, within_table)?;
            let size = u64_at(&table, within_table + 8)?;
            Some(FeatureEntry {
                bit,
                entry_at: start + within_table as u64,
                bytes: offset..offset.saturating_add(size),
            })
        };
        let entries: Vec<FeatureEntry> = bits.iter().enumerate().map_while(entry).collect();
        Ok(FeatureTable { start, is_short: entries.len() < bits.len(), entries, attrs_at })
    }

    pub fn end(&self) -> u64 {
        self.start + SECTION_BYTES * self.entries.len() as u64
    }

    /// The feature that lies furthest into the file. `None` if the table is cut short.
    pub fn last(&self) -> Option<&FeatureEntry> {
        if self.is_short {
            return None;
        }
        self.entries.iter().max_by_key(|entry| entry.bytes.start)
    }

    /// Whether nothing but features lies after the table. If so the table can grow, and only its own entries change.
    pub fn is_followed_only_by_features(&self) -> bool {
        (FILE_HEADER_BYTES..self.start).contains(&self.attrs_at)
            && self.entries.iter().all(|entry| entry.bytes.start >= self.end())
    }
}

#[derive(Default)]
pub struct Header {
    pub attrs: Attrs,
    /// Where each feature's data is, by its bit.
    pub features: BTreeMap<u64, Range<u64>>,
    /// Where the records are.
    pub data: Range<u64>,
}

impl Header {
    /// `source` is the file without runlane's blocks at its end. `had_blocks` says that there were some.
    pub fn read(source: &Source, had_blocks: bool, problems: &mut Problems) -> Fallible<Header> {
        let head = source.bytes(0, FILE_HEADER_BYTES)?;
        if !head.starts_with(MAGIC) {
            let reason = "this perf.data is from a big-endian machine; run `perf script > trace.txt` on it, and open that";
            return Err(ErrorKind::Unreadable(reason.to_owned()));
        }
        let header = if is_pipe(&head) {
            Header::from_pipe(source)?
        } else {
            Header::from_file(source, &head, had_blocks, problems)?
        };
        if header.attrs.list.is_empty() { Err(ErrorKind::damaged("its list of events")) } else { Ok(header) }
    }

    fn from_file(
        source: &Source,
        head: &[u8],
        had_blocks: bool,
        problems: &mut Problems,
    ) -> Fallible<Header> {
        let field = |offset: usize| u64_at(head, offset).ok_or_else(|| ErrorKind::damaged("its header"));
        let read = |what: &str, offset: u64, size: u64| -> Fallible<Vec<u8>> {
            Ok(source.bytes(offset, limits::check_record(what, size.min(source.len()))? as u64)?)
        };
        let mut header = Header::default();
        // An entry is an attribute and the section of its ids. The bounds only guard against a damaged size.
        let entry_size = field(ATTR_ENTRY_SIZE_AT)?.clamp(SECTION_BYTES, 1 << 16) as usize;
        let mut id_bytes = 0;
        for entry in read("its list of events", field(ATTRS_OFFSET_AT)?, field(ATTRS_SIZE_AT)?)?
            .chunks_exact(entry_size)
        {
            let (attr, ids_section) = entry.split_at(entry_size - SECTION_BYTES as usize);
            let ids = read(
                "a list of event ids",
                u64_at(ids_section, 0).unwrap_or(0),
                u64_at(ids_section, 8).unwrap_or(0),
            )?;
            id_bytes += ids.len() as u64;
            limits::check_record("its lists of event ids", id_bytes)?;
            let attr = Attr::parse(attr, &ids).ok_or_else(|| ErrorKind::damaged("its list of events"))?;
            header.attrs.add(attr);
        }

        let start = field(DATA_OFFSET_AT)?.min(source.len());
        let size = field(DATA_SIZE_AT)?;
        header.data =
            start..if size == 0 { source.len() } else { start.saturating_add(size).min(source.len()) };
        if size == 0 {
            problems.add(ProblemKind::Truncated, 1, || {
                "its recorder never finished this file: it was killed, ran out of room, or is still recording".to_owned()
            });
            // runlane's recorder also puts the tracepoint descriptions between the attributes and the records.
            let attrs_end = field(ATTRS_OFFSET_AT)?.saturating_add(field(ATTRS_SIZE_AT)?);
            if attrs_end < start
                && source.bytes(attrs_end, tracing_data::MAGIC.len() as u64)? == tracing_data::MAGIC
            {
                header.features.insert(feature::TRACING_DATA, attrs_end..start);
            }
            return Ok(header);
        }
        let table = FeatureTable::read(source)?;
        let mut is_short = table.is_short;
        // The last feature may be stretched over runlane's blocks, and so end beyond `source`. Another process may
        // even have saved marks since the end of the file was read.
        let stretched_end = if had_blocks { u64::MAX } else { source.as_it_is_now()?.len() };
        for FeatureEntry { bit, entry_at, bytes } in &table.entries {
            let is_last = table.last().is_some_and(|last| last.entry_at == *entry_at);
            let is_stretched = is_last && bytes.start <= source.len() && bytes.end <= stretched_end;
            is_short |= bytes.end > source.len() && !is_stretched;
            // A feature that is cut short is used only if it is the last, since a stretched one looks the same.
            let is_usable = bytes.end <= source.len() || is_last && bytes.start <= source.len();
            if is_usable && *bit != feature::OURS {
                header.features.insert(*bit, bytes.start..bytes.end.min(source.len()));
            }
        }
        if is_short {
            problems.truncated("its events or the descriptions after them", source.len());
        }
        Ok(header)
    }

    /// Reads the records that describe the recording, up to the first that holds events.
    fn from_pipe(source: &Source) -> Fallible<Header> {
        let mut header = Header { data: PIPE_HEADER_BYTES..source.len(), ..Header::default() };
        let mut offset = PIPE_HEADER_BYTES;
        let mut window = Window::default();
        while let Some(raw) = RawRecord::parse(window.at(source, offset, u16::MAX.into())?) {
            let body = raw.body();
            let end = offset.saturating_add(raw.extent());
            match raw.kind {
                _ if end > source.len() => break,
                record::SAMPLE
                | record::SWITCH
                | record::SWITCH_CPU_WIDE
                | record::COMPRESSED
                | record::COMPRESSED2 => break,
                record::ATTR => {
                    // The attribute gives its own size at offset 4, and the event's ids follow it.
                    let parts = u32_at(body, 4).and_then(|size| body.split_at_checked(size as usize));
                    if let Some(attr) = parts.and_then(|(attr, ids)| Attr::parse(attr, ids)) {
                        header.attrs.add(attr);
                    }
                }
                record::TRACING_DATA => {
                    header.features.insert(feature::TRACING_DATA, offset + raw.bytes.len() as u64..end);
                }
                // The last feature record is only a marker, and has no data.
                record::FEATURE if body.len() > 8 => {
                    // The data follows the record's header and the feature's bit.
                    if let Some(bit @ ..256) = u64_at(body, 0) {
                        header.features.insert(bit, offset + 16..end);
                    }
                }
                _ => {}
            }
            offset = end;
        }
        Ok(header)
    }

    /// Reads a feature's data. Empty if the file lacks the feature.
    pub fn feature(&self, source: &Source, bit: u64) -> Fallible<Vec<u8>> {
        let bytes = self.features.get(&bit).cloned().unwrap_or_default();
        let size = limits::check_record("a description in its header", bytes.end - bytes.start)?;
        Ok(source.bytes(bytes.start, size as u64)?)
    }

    /// Reads a feature that is one string. Empty if the file lacks the feature.
    pub fn text_feature(&self, source: &Source, bit: u64) -> Fallible<String> {
        // The string follows its 32-bit length.
        Ok(text(until_nul(self.feature(source, bit)?.get(4..).unwrap_or_default())))
    }

    /// The wall clock and the trace's clock at one instant, in nanoseconds, if the file has them.
    pub fn clock_readings(&self, source: &Source) -> Fallible<Option<(u64, u64)>> {
        // A version and the clock's id come first.
        let clock_data = self.feature(source, feature::CLOCK_DATA)?;
        let (Some(wall), Some(trace_clock)) = (u64_at(&clock_data, 8), u64_at(&clock_data, 16)) else {
            return Ok(None);
        };
        Ok(Some((wall, trace_clock)))
    }

    /// The names that perf gives the file's events, in the order of their attributes.
    pub fn event_names(&self, source: &Source) -> Fallible<Vec<String>> {
        let descriptions = self.feature(source, feature::EVENT_NAMES)?;
        let mut cursor = Cursor::new(&descriptions, Endian::Little);
        let (Some(count), Some(attr_bytes)) = (cursor.u32(), cursor.u32()) else { return Ok(Vec::new()) };
        let name = |_| {
            cursor.take(attr_bytes as usize)?;
            let ids = cursor.u32()?;
            let name = cursor.sized32()?;
            cursor.take((ids as usize).checked_mul(8)?)?;
            Some(text(until_nul(name)))
        };
        Ok((0..count).map_while(name).collect())
    }
}
