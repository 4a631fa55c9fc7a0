//! Splits a JSON trace into its events. The file can be larger than memory, and a recorder that was stopped leaves the
//! array open, which the format allows. So a JSON parser gets only one event at a time.

use std::io::Read;
use std::ops::Range;

use crate::base::error::{ErrorKind, Fallible};
use crate::base::limits;
use crate::base::monitor::Monitor;
use crate::os::source::Source;

const PIECE_BYTES: u64 = 256 << 10;
const KEY: &[u8] = b"traceEvents";

/// The offset just after the bracket that opens the events. They are the whole file, or its member `traceEvents`.
pub fn find_start(source: &Source) -> Fallible<u64> {
    let mut depth = 0_u64;
    // The start of the string that is being read, or else of the last one.
    let mut string = Vec::new();
    let mut is_in_string = false;
    let mut is_escaped = false;
    for (end, byte) in (1..).zip(source.reader(0).bytes()) {
        match byte? {
            _ if is_escaped => is_escaped = false,
            b'\\' if is_in_string => is_escaped = true,
            b'"' if is_in_string => is_in_string = false,
            byte if is_in_string && string.len() <= KEY.len() => string.push(byte),
            _ if is_in_string => {}
            b'"' => {
                is_in_string = true;
                string.clear();
            }
            b'[' if depth == 0 || depth == 1 && string == KEY => return Ok(end),
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    Err(ErrorKind::Unreadable("this JSON is no trace, since it has no array traceEvents".to_owned()))
}

/// The offset just after the quote that closes a string, which `bytes` start within.
fn string_end(bytes: &[u8]) -> Option<usize> {
    let mut offset = 0;
    loop {
        offset += memchr::memchr2(b'"', b'\\', bytes.get(offset..)?)?;
        if bytes[offset] == b'"' {
            return Some(offset + 1);
        }
        offset += 2;
    }
}

/// The length of the object that `bytes` start with, if it ends within them.
fn object_length(bytes: &[u8]) -> Option<usize> {
    let mut depth = 0_usize;
    let mut offset = 0;
    loop {
        let byte = *bytes.get(offset)?;
        offset += 1;
        match byte {
            b'"' => offset += string_end(&bytes[offset..])?,
            b'{' => depth += 1,
            b'}' if depth == 1 => return Some(offset),
            b'}' => depth -= 1,
            _ => {}
        }
    }
}

/// The whole events in `bytes`, which start between two events, up to the array's end.
pub fn events_in(bytes: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let mut offset = 0;
    std::iter::from_fn(move || {
        let start = offset + memchr::memchr2(b'{', b']', &bytes[offset..])?;
        if bytes[start] == b']' {
            return None;
        }
        offset = start + object_length(&bytes[start..])?;
        Some(start..offset)
    })
}

/// Visits the array in pieces of whole events, each with its offset in the file. If the file ends inside an event,
/// returns that event's offset.
pub fn for_each_piece(
    source: &Source,
    array_start: u64,
    monitor: &Monitor,
    mut visit: impl FnMut(u64, &[u8]) -> Fallible<()>,
) -> Fallible<Option<u64>> {
    let mut buffer = Vec::new();
    let mut offset = array_start;
    let mut wanted = PIECE_BYTES;
    loop {
        monitor.advance_to(offset)?;
        let bytes = source.read(offset..source.len().min(offset + wanted), &mut buffer)?;
        if let Some(last) = events_in(bytes).last() {
            visit(offset, &bytes[..last.end])?;
            offset += last.end as u64;
            wanted = PIECE_BYTES;
            continue;
        }
        let next = memchr::memchr2(b'{', b']', bytes);
        match next.map(|next| (bytes[next], offset + next as u64)) {
            Some((b']', _)) => return Ok(None),
            next if (bytes.len() as u64) < wanted => return Ok(next.map(|(_, start)| start)),
            _ if wanted > limits::RECORD_BYTES => {
                let reason = format!("its event at byte {offset} is over {} MiB", limits::RECORD_BYTES >> 20);
                return Err(ErrorKind::Limit(reason));
            }
            _ => wanted = (2 * wanted).min(limits::RECORD_BYTES + 1),
        }
    }
}
