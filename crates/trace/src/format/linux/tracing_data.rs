//! The format descriptions that start a version 6 trace.dat, and that perf.data embeds in the same layout.

use super::tracepoint::Tracepoints;
use crate::base::bytes::{Cursor, Endian};

pub const MAGIC: &[u8] = b"\x17\x08\x44tracing";

/// The system of the descriptions that come before all named lists.
pub const OWN_SYSTEM: &[u8] = b"ftrace";

pub struct Preamble<'a> {
    pub version: &'a [u8],
    pub long_size: u8,
    pub page_size: u32,
}

/// Also sets the cursor's byte order.
pub fn preamble<'a>(cursor: &mut Cursor<'a>) -> Option<Preamble<'a>> {
    cursor.take(MAGIC.len()).filter(|&magic| magic == MAGIC)?;
    let version = cursor.string()?;
    cursor.endian = if cursor.u8()? == 0 { Endian::Little } else { Endian::Big };
    Some(Preamble { version, long_size: cursor.u8()?, page_size: cursor.u32()? })
}

/// Passes the page and event header descriptions, and returns the first.
pub fn headers<'a>(cursor: &mut Cursor<'a>) -> Option<&'a [u8]> {
    cursor.string().filter(|&name| name == b"header_page")?;
    let page = cursor.sized64()?;
    cursor.string()?;
    cursor.sized64()?;
    Some(page)
}

/// A count, then that many descriptions.
pub fn formats(cursor: &mut Cursor, system: &[u8], tracepoints: &mut Tracepoints) -> Option<()> {
    for _ in 0..cursor.u32()? {
        tracepoints.learn(system, cursor.sized64()?);
    }
    Some(())
}

/// A count, then that many named lists of descriptions.
pub fn systems(cursor: &mut Cursor, tracepoints: &mut Tracepoints) -> Option<()> {
    for _ in 0..cursor.u32()? {
        let system = cursor.string()?;
        formats(cursor, system, tracepoints)?;
    }
    Some(())
}

/// The descriptions in perf's tracing data. `None` if it is cut short before the scheduler's.
pub fn parse(bytes: &[u8]) -> Option<Tracepoints> {
    let mut cursor = Cursor::new(bytes, Endian::Little);
    preamble(&mut cursor)?;
    headers(&mut cursor)?;
    let mut tracepoints = Tracepoints::new(cursor.endian);
    formats(&mut cursor, OWN_SYSTEM, &mut tracepoints)?;
    let is_whole = systems(&mut cursor, &mut tracepoints).is_some();
    (is_whole || tracepoints.has_switch()).then_some(tracepoints)
}
