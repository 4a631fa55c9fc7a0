//! Attributes and features, from a file's header or from the first records of a pipe.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;

use super::attr::{Attr, Attrs};
use super::record::{self, RawRecord};
use crate::base::bytes::{u32_at, u64_at};
use crate::base::error::{ErrorKind, Fallible};
use crate::base::limits;
use crate::event::{ProblemKind, Problems};
use crate::format::linux::tracing_data;
use crate::os::source::{Source, Window};

pub const MAGIC: &[u8] = b"PERFILE2";
const PIPE_HEADER_BYTES: u64 = 16;
pub const FILE_HEADER_BYTES: u64 = 104;

pub const FEATURE_MASK_AT: u64 = 72;

pub mod feature {
    pub const TRACING_DATA: u64 = 1;
    pub const BUILD_IDS: u64 = 2;
    #[cfg(target_os = "linux")]
    pub const RELEASE: u64 = 4;
    pub const ARCHITECTURE: u64 = 6;
    pub const CPU_COUNT: u64 = 7;
    pub const COMMAND_LINE: u64 = 11;
    pub const EVENT_NAMES: u64 = 12;
    pub const CPU_TOPOLOGY: u64 = 13;
    pub const AUXTRACE: u64 = 18;
    pub const SAMPLE_TIME: u64 = 21;
    pub const FOLDER: u64 = 24;
    pub const COMPRESSED: u64 = 27;
    pub const CLOCK_DATA: u64 = 29;
    pub const FIRST_OF_SIMPLEPERF: u64 = 128;
    pub const SIMPLEPERF_FILES: u64 = 128;
    pub const SIMPLEPERF_NOTES: u64 = 129;
    pub const SIMPLEPERF_FILES2: u64 = 132;
    /// Our blocks, where no other feature can be stretched over them.
    pub const OURS: u64 = 250;
}

pub fn recognise(head: &[u8]) -> bool {
    head.starts_with(MAGIC) || head.starts_with(b"2ELIFREP")
}

pub fn is_pipe(head: &[u8]) -> bool {
    u64_at(head, 8) == Some(PIPE_HEADER_BYTES)
}

/// Where a file's features are. It follows the records, with an entry for each bit of the header's mask.
#[derive(Default)]
pub struct FeatureTable {
    pub start: u64,
    pub entries: Vec<FeatureEntry>,
    /// The file ends before the last entry.
    is_short: bool,
    attrs_at: u64,
}

#[derive(Clone)]
pub struct FeatureEntry {
    pub bit: u64,
    pub entry_at: u64,
    pub bytes: Range<u64>,
}

impl FeatureTable {
    /// Empty for a pipe, and for a recording that was killed.
    pub fn read(source: &Source) -> io::Result<FeatureTable> {
        let head = source.bytes(0, FILE_HEADER_BYTES)?;
        let [attrs_at, data_at, data_bytes] = [24, 40, 48].map(|at| u64_at(&head, at).unwrap_or(0));
        if data_bytes == 0 || is_pipe(&head) {
            return Ok(FeatureTable::default());
        }
        let start = data_at.saturating_add(data_bytes);
        let mask = head.get(FEATURE_MASK_AT as usize..).unwrap_or_default();
        let bits: Vec<u64> =
            (0..8 * mask.len() as u64).filter(|bit| mask[*bit as usize / 8] >> (bit % 8) & 1 != 0).collect();
        let table = source.bytes(start, 16 * bits.len() as u64)?;
        let entry = |(number, &bit): (usize, &u64)| {
            let offset = u64_at(&table, 16 * number)?;
            let size = u64_at(&table, 16 * number + 8)?;
            Some(FeatureEntry {
                bit,
                entry_at: start + 16 * number as u64,
                bytes: offset..offset.saturating_add(size),
            })
        };
        let entries: Vec<FeatureEntry> = bits.iter().enumerate().map_while(entry).collect();
        Ok(FeatureTable { start, is_short: entries.len() < bits.len(), entries, attrs_at })
    }

    pub fn end(&self) -> u64 {
        self.start + 16 * self.entries.len() as u64
    }

    /// The one that lies furthest into the file.
    pub fn last(&self) -> Option<&FeatureEntry> {
        self.entries.iter().filter(|_| !self.is_short).max_by_key(|entry| entry.bytes.start)
    }

    /// So that it can grow, and only its own entries need to change.
    pub fn is_followed_only_by_features(&self) -> bool {
        (FILE_HEADER_BYTES..self.start).contains(&self.attrs_at)
            && self.entries.iter().all(|entry| entry.bytes.start >= self.end())
    }
}

#[derive(Default)]
pub struct Header {
    pub attrs: Attrs,
    /// Where each feature's data is.
    pub features: BTreeMap<u64, Range<u64>>,
    pub data: Range<u64>,
}

impl Header {
    /// `source` is the file without our blocks. `had_blocks` says that it ended in some.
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
        let field = |at: usize| u64_at(head, at).ok_or_else(|| ErrorKind::damaged("its header"));
        let read = |what: &str, offset: u64, size: u64| -> Fallible<Vec<u8>> {
            Ok(source.bytes(offset, limits::check_record(what, size.min(source.len()))? as u64)?)
        };
        let mut header = Header::default();
        let entry_size = field(16)?.clamp(16, 1 << 16) as usize;
        let mut id_bytes = 0;
        for entry in read("its list of events", field(24)?, field(32)?)?.chunks_exact(entry_size) {
            let (attr, place) = entry.split_at(entry_size - 16);
            let ids =
                read("a list of event ids", u64_at(place, 0).unwrap_or(0), u64_at(place, 8).unwrap_or(0))?;
            id_bytes += ids.len() as u64;
            limits::check_record("its lists of event ids", id_bytes)?;
            header
                .attrs
                .add(Attr::parse(attr, &ids).ok_or_else(|| ErrorKind::damaged("its list of events"))?);
        }

        let start = field(40)?.min(source.len());
        let size = field(48)?;
        header.data =
            start..if size == 0 { source.len() } else { start.saturating_add(size).min(source.len()) };
        if size == 0 {
            problems.add(ProblemKind::Truncated, 1, || {
                "its recorder never finished this file: it was killed, ran out of room, or is still recording".to_owned()
            });
            // Our own recorder has the descriptions of its tracepoints in front of the records too.
            let attrs_end = field(24)?.saturating_add(field(32)?);
            if attrs_end < start
                && source.bytes(attrs_end, tracing_data::MAGIC.len() as u64)? == tracing_data::MAGIC
            {
                header.features.insert(feature::TRACING_DATA, attrs_end..start);
            }
            return Ok(header);
        }
        let table = FeatureTable::read(source)?;
        let mut is_short = table.is_short;
        // Another process may have saved marks since the end of the file was read.
        let stretched_end = if had_blocks { u64::MAX } else { source.as_it_is_now()?.len() };
        for FeatureEntry { bit, entry_at, bytes } in &table.entries {
            let is_last = table.last().is_some_and(|last| last.entry_at == *entry_at);
            let is_stretched = is_last && bytes.start <= source.len() && bytes.end <= stretched_end;
            is_short |= bytes.end > source.len() && !is_stretched;
            // One that is cut short counts only if it is the last, which looks the same once marks follow it.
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
                    let parts = u32_at(body, 4).and_then(|size| body.split_at_checked(size as usize));
                    parts
                        .and_then(|(attr, ids)| Attr::parse(attr, ids))
                        .into_iter()
                        .for_each(|attr| header.attrs.add(attr));
                }
                record::TRACING_DATA => {
                    header.features.insert(feature::TRACING_DATA, offset + raw.bytes.len() as u64..end);
                }
                // The last feature record is only a marker, and has no data.
                record::FEATURE if body.len() > 8 => header
                    .features
                    .extend(u64_at(body, 0).filter(|&bit| bit < 256).map(|bit| (bit, offset + 16..end))),
                _ => {}
            }
            offset = end;
        }
        Ok(header)
    }

    /// Empty if the file lacks it.
    pub fn feature(&self, source: &Source, bit: u64) -> Fallible<Vec<u8>> {
        let place = self.features.get(&bit).cloned().unwrap_or_default();
        Ok(source.bytes(
            place.start,
            limits::check_record("a description in its header", place.end - place.start)? as u64,
        )?)
    }
}
