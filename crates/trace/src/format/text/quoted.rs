//! Finds runlane's blocks inside a text: with other text after them, or indented or quoted since they were saved.
//!
//! A *block* is runlane's own data, such as the user's marks, saved in the trace as lines that start with `#`.

use memchr::memmem;

use super::layouts::parse_line;
use crate::stored::block::{CLOSING, OPENING};

/// If `line` opens a block, returns what stands before the opening, such as `> `. An event's line never counts,
/// whatever its text.
pub fn opening(line: &[u8]) -> Option<&[u8]> {
    // `OPENING` and `CLOSING` start with a line feed, which `[1..]` leaves out.
    let prefix = &line[..memmem::find(line, &OPENING[1..])?];
    let is_event = parse_line(line.trim_ascii_end()).is_some();
    if is_event { None } else { Some(prefix) }
}

/// Whether `line` is a block's last.
pub fn is_closing(line: &[u8]) -> bool {
    line.trim_ascii_end().ends_with(&CLOSING[1..])
}

pub struct QuotedBlock {
    /// The block as it was saved, without the prefixes of its lines.
    pub unquoted: Vec<u8>,
    /// How many bytes the block takes in the text, prefixes included.
    pub length: usize,
}

/// The block that `text` starts with, if it is whole.
pub fn block_at(text: &[u8]) -> Option<QuotedBlock> {
    let lines = text.split_inclusive(|&byte| byte == b'\n');
    let prefix = opening(lines.clone().next()?)?;
    let mut block = QuotedBlock { unquoted: b"\n".to_vec(), length: 0 };
    for line in lines {
        // A prefix that numbers the lines differs on each line. A block's own lines start with `#`.
        let from_first_hash = || memchr::memchr(b'#', line).map_or(line, |offset| &line[offset..]);
        block.unquoted.extend(line.strip_prefix(prefix).unwrap_or_else(from_first_hash));
        block.length += line.len();
        if is_closing(line) {
            return Some(block);
        }
    }
    None
}
