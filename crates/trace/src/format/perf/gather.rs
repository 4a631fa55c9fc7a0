//! Copies compressed records, and those of a `perf record --threads` folder's several files, into one temporary file
//! of plain records.

use std::ops::Range;

use zstd::stream::raw::{Decoder, Operation};

use super::record::{self, RawRecord};
use crate::base::bytes::u64_at;
use crate::base::error::Fallible;
use crate::base::limits;
use crate::base::monitor::Monitor;
use crate::event::Problems;
use crate::os::source::{Source, Window};
use crate::os::spool::Spool;

/// Gathers the records in `bytes` of the main file, then those of each of `parts`, which hold nothing but records.
pub fn plain_records(
    main: &Source,
    bytes: &Range<u64>,
    parts: &[Source],
    monitor: &Monitor,
    problems: &mut Problems,
) -> Fallible<Source> {
    let packed = main.len() + parts.iter().map(Source::len).sum::<u64>();
    let mut spool = Spool::new(limits::unpacked_bytes(packed))?;
    unpack(main, bytes, &mut spool, monitor, problems)?;
    for part in parts {
        unpack(part, &(0..part.len()), &mut spool, monitor, problems)?;
    }
    spool.finish()
}

/// Appends one file's records to `spool`. All of its compressed records form one zstd stream, and a record within
/// that stream can straddle two compressed records.
fn unpack(
    source: &Source,
    bytes: &Range<u64>,
    spool: &mut Spool,
    monitor: &Monitor,
    problems: &mut Problems,
) -> Fallible<()> {
    let mut decoder = Decoder::new()?;
    let mut pending = Vec::new();
    let mut output = vec![0; 256 << 10];
    let mut failed_at = None;
    monitor.begin("unpacking", bytes.end);
    record::walk(source, bytes.clone(), &mut Window::default(), problems, |extent, raw| {
        monitor.advance_to(extent.start)?;
        let mut packed = match raw.kind {
            record::COMPRESSED => raw.body(),
            record::COMPRESSED2 => u64_at(raw.body(), 0)
                .and_then(|size| raw.body()[8..].get(..size as usize))
                .unwrap_or_default(),
            // Records with data beyond their stated size, such as hardware traces, are left out.
            _ if raw.extent() > raw.bytes.len() as u64 => return Ok(()),
            _ => return spool.add(raw.bytes),
        };
        while failed_at.is_none() {
            let Ok(status) = decoder.run_on_buffers(packed, &mut output) else {
                failed_at = Some(extent.start);
                break;
            };
            packed = &packed[status.bytes_read..];
            pending.extend(&output[..status.bytes_written]);
            let mut whole_records_end = 0;
            while let Some(inner) = RawRecord::parse(&pending[whole_records_end..]) {
                whole_records_end += inner.bytes.len();
            }
            // If more bytes than the longest record has do not parse, they are damaged. They are copied all the
            // same, and the later scan of the records steps over them.
            let done = if pending.len() - whole_records_end > usize::from(u16::MAX) {
                pending.len()
            } else {
                whole_records_end
            };
            spool.add(&pending[..done])?;
            pending.drain(..done);
            if packed.is_empty() && status.bytes_written < output.len() {
                break;
            }
        }
        Ok(())
    })?;
    if let Some(offset) = failed_at {
        problems.damaged("the compressed stream, from the record", offset);
    }
    Ok(())
}
