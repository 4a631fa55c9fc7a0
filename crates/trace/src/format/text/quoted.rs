//! Our blocks inside a text: with other text after them, or indented or quoted since they were saved.

use memchr::memmem;

use super::line::Line;
use crate::stored::block::{CLOSING, OPENING};

/// What stands before the opening of a block on this line, if it is one. No event can pass for it.
pub fn opening(line: &[u8]) -> Option<&[u8]> {
    let prefix = &line[..memmem::find(line, &OPENING[1..])?];
    Line::parse(line.trim_ascii_end()).is_none().then_some(prefix)
}

pub fn is_closing(line: &[u8]) -> bool {
    line.trim_ascii_end().ends_with(&CLOSING[1..])
}

pub struct Block {
    /// As it was saved.
    pub unquoted: Vec<u8>,
    /// In the text.
    pub length: usize,
}

/// The block that `text` starts with, if it is whole.
pub fn block_at(text: &[u8]) -> Option<Block> {
    let lines = text.split_inclusive(|&byte| byte == b'\n');
    let prefix = opening(lines.clone().next()?)?;
    let mut block = Block { unquoted: b"\n".to_vec(), length: 0 };
    for line in lines {
        // A prefix that numbers the lines differs on each.
        let from_first_hash = || memchr::memchr(b'#', line).map_or(line, |at| &line[at..]);
        block.unquoted.extend(line.strip_prefix(prefix).unwrap_or_else(from_first_hash));
        block.length += line.len();
        if is_closing(line) {
            return Some(block);
        }
    }
    None
}
