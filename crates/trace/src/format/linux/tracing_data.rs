//! Parses *tracing data*: the tracepoint format descriptions that start a version 6 trace.dat, and that perf.data
//! embeds in the same layout.

use super::tracepoint::Tracepoints;
use crate::base::bytes::{Cursor, Endian};

pub const MAGIC: &[u8] = b"\x17\x08\x44tracing";

/// The system of ftrace's own events, whose descriptions come first and have no system name in front.
pub const FTRACE_SYSTEM: &[u8] = b"ftrace";

/// The fields that follow the magic bytes.
pub struct Preamble<'a> {
    pub version: &'a [u8],
    /// The bytes in a `long` of the recording program.
    pub long_size: u8,
    pub page_size: u32,
}

/// Reads the magic bytes and the preamble, and sets the cursor's byte order from it.
pub fn preamble<'a>(cursor: &mut Cursor<'a>) -> Option<Preamble<'a>> {
    cursor.take(MAGIC.len()).filter(|&magic| magic == MAGIC)?;
    let version = cursor.string()?;
    cursor.endian = if cursor.u8()? == 0 { Endian::Little } else { Endian::Big };
    Some(Preamble { version, long_size: cursor.u8()?, page_size: cursor.u32()? })
}

/// Reads the descriptions of the page header and the event header, and returns the page header's.
pub fn headers<'a>(cursor: &mut Cursor<'a>) -> Option<&'a [u8]> {
    cursor.string().filter(|&name| name == b"header_page")?;
    let page = cursor.sized64()?;
    cursor.string()?;
    cursor.sized64()?;
    Some(page)
}

/// Reads a count and that many format descriptions into `tracepoints`. `None` if the data ends early.
pub fn formats(cursor: &mut Cursor, system: &[u8], tracepoints: &mut Tracepoints) -> Option<()> {
    for _ in 0..cursor.u32()? {
        tracepoints.learn(system, cursor.sized64()?);
    }
    Some(())
}

/// Reads a count and that many systems, each a name followed by its descriptions. `None` if the data ends early.
pub fn systems(cursor: &mut Cursor, tracepoints: &mut Tracepoints) -> Option<()> {
    for _ in 0..cursor.u32()? {
        let system = cursor.string()?;
        formats(cursor, system, tracepoints)?;
    }
    Some(())
}

/// Reads the descriptions in perf's tracing data. `None` if the data is cut short before that of `sched_switch`.
pub fn parse(bytes: &[u8]) -> Option<Tracepoints> {
    let mut cursor = Cursor::new(bytes, Endian::Little);
    preamble(&mut cursor)?;
    headers(&mut cursor)?;
    let mut tracepoints = Tracepoints::new(cursor.endian);
    formats(&mut cursor, FTRACE_SYSTEM, &mut tracepoints)?;
    let is_whole = systems(&mut cursor, &mut tracepoints).is_some();
    (is_whole || tracepoints.has_switch()).then_some(tracepoints)
}
