//! Bringing compressed records, and those of a folder's several files, into one plain run.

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

/// The records in `bytes` of the main file, then those of each part, which holds nothing else.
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

/// All compressed records of a file form one zstd stream, and a record within it can straddle two of them.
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
    record::walk(source, bytes.clone(), &mut Window::default(), problems, |place, raw| {
        monitor.reach(place.start)?;
        let mut packed = match raw.kind {
            record::COMPRESSED => raw.body(),
            record::COMPRESSED2 => u64_at(raw.body(), 0)
                .and_then(|size| raw.body()[8..].get(..size as usize))
                .unwrap_or_default(),
            _ if raw.extent() > raw.bytes.len() as u64 => return Ok(()),
            _ => return spool.add(raw.bytes),
        };
        while failed_at.is_none() {
            let Ok(status) = decoder.run_on_buffers(packed, &mut output) else {
                failed_at = Some(place.start);
                break;
            };
            packed = &packed[status.bytes_read..];
            pending.extend(&output[..status.bytes_written]);
            let mut whole = 0;
            while let Some(inner) = RawRecord::parse(&pending[whole..]) {
                whole += inner.bytes.len();
            }
            // More than one record's worth that does not parse is damage, which the scan steps over.
            let done = if pending.len() - whole > usize::from(u16::MAX) { pending.len() } else { whole };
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
