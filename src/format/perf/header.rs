//! Attributes and features, from a file's header or from the first records of a pipe.

use std::collections::BTreeMap;
use std::ops::Range;

use super::attr::{Attr, Attrs};
use super::record::{self, RawRecord};
use crate::error::{ErrorKind, Fallible};
use crate::event::{ProblemKind, Problems};
use crate::format::bytes::{u32_at, u64_at};
use crate::format::source::{Source, Window};
use crate::limits;

pub const MAGIC: &[u8] = b"PERFILE2";
const PIPE_HEADER_BYTES: u64 = 16;
pub const FILE_HEADER_BYTES: u64 = 104;

pub mod feature {
    pub const TRACING_DATA: u64 = 1;
    pub const CPU_COUNT: u64 = 7;
    pub const AUXTRACE: u64 = 18;
    pub const SAMPLE_TIME: u64 = 21;
    pub const FOLDER: u64 = 24;
    pub const COMPRESSED: u64 = 27;
    pub const CLOCK_DATA: u64 = 29;
}

pub fn recognise(head: &[u8]) -> bool {
    head.starts_with(MAGIC) || head.starts_with(b"2ELIFREP")
}

pub fn is_pipe(head: &[u8]) -> bool {
    u64_at(head, 8) == Some(PIPE_HEADER_BYTES)
}

#[derive(Default)]
pub struct Header {
    pub attrs: Attrs,
    /// Where each feature's data is.
    pub features: BTreeMap<u64, Range<u64>>,
    pub data: Range<u64>,
}

impl Header {
    pub fn read(source: &Source, problems: &mut Problems) -> Fallible<Header> {
        let head = source.bytes(0, FILE_HEADER_BYTES)?;
        if !head.starts_with(MAGIC) {
            let reason = "this perf.data is from a big-endian machine; run `perf script > trace.txt` on it, and open that";
            return Err(ErrorKind::Unreadable(reason.to_owned()));
        }
        let header = if is_pipe(&head) {
            Header::from_pipe(source)?
        } else {
            Header::from_file(source, &head, problems)?
        };
        if header.attrs.list.is_empty() { Err(ErrorKind::damaged("its list of events")) } else { Ok(header) }
    }

    fn from_file(source: &Source, head: &[u8], problems: &mut Problems) -> Fallible<Header> {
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

        let (start, size) = (field(40)?.min(source.len()), field(48)?);
        header.data =
            start..if size == 0 { source.len() } else { start.saturating_add(size).min(source.len()) };
        if size == 0 {
            problems.add(ProblemKind::Truncated, 1, || {
                "perf never finished this file: it was killed, or is still recording".to_owned()
            });
            return Ok(header);
        }
        let bits =
            (0..256).filter(|bit| head.get(72 + bit / 8).is_some_and(|byte| byte >> (bit % 8) & 1 != 0));
        let table = source.bytes(start.saturating_add(size), 16 * 256)?;
        for (entry, bit) in bits.enumerate() {
            let place = u64_at(&table, 16 * entry).zip(u64_at(&table, 16 * entry + 8));
            match place
                .map(|(offset, size)| offset..offset.saturating_add(size))
                .filter(|place| place.end <= source.len())
            {
                Some(place) => drop(header.features.insert(bit as u64, place)),
                None if problems.has(ProblemKind::Truncated) => {}
                None => problems.truncated("its events or the descriptions after them", source.len()),
            }
        }
        Ok(header)
    }

    fn from_pipe(source: &Source) -> Fallible<Header> {
        let mut header = Header { data: PIPE_HEADER_BYTES..source.len(), ..Header::default() };
        let (mut offset, mut window) = (PIPE_HEADER_BYTES, Window::default());
        while let Some(raw) = RawRecord::parse(window.at(source, offset, u16::MAX.into())?) {
            let (body, end) = (raw.body(), offset.saturating_add(raw.extent()));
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
