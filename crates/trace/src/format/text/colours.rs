//! Removes the colour escapes that grep and similar tools leave in a trace that was filtered with colours on.

use std::borrow::Cow;

use memchr::memmem;

use super::body;
use super::layouts::parse_line;
use crate::event::Kinds;
use crate::format::linux::state::StateTable;
use crate::format::payloads::Payloads;

pub const ESCAPE: u8 = 0x1B;
/// How grep and ripgrep start a colour. A line with one of these is surely coloured.
const SIGNATURES: [&[u8]; 2] = [b"m\x1b[K", b"\x1b[0m\x1b["];

/// `text` without colour escapes. The number of lines stays the same.
pub fn removed_from(text: &[u8]) -> Cow<'_, [u8]> {
    if memchr::memchr(ESCAPE, text).is_none() {
        return Cow::Borrowed(text);
    }
    let states = StateTable::for_any_kernel();
    let mut plain = Vec::with_capacity(text.len());
    for line in text.split_inclusive(|&byte| byte == b'\n') {
        // A thread can have an escape in its name, so a line that parses as it is keeps its escapes.
        let parses = parse_line(line.trim_ascii_end()).is_some_and(|parsed| {
            body::parse(&parsed, &states, Kinds::TIMELINE, &mut Payloads::default()).is_ok()
        });
        if parses && !SIGNATURES.iter().any(|signature| memmem::find(line, signature).is_some()) {
            plain.extend(line);
        } else {
            copy_without_escapes(line, &mut plain);
        }
    }
    Cow::Owned(plain)
}

/// Drops `ESC [ ... m` and `ESC [ ... K`, and keeps any other escape.
fn copy_without_escapes(line: &[u8], out: &mut Vec<u8>) {
    let mut parts = line.split(|&byte| byte == ESCAPE);
    out.extend(parts.next().unwrap_or_default());
    for part in parts {
        let parameters = part.iter().skip(1).take_while(|byte| matches!(byte, b'0'..=b'9' | b';')).count();
        match (part.first(), part.get(1 + parameters)) {
            (Some(b'['), Some(b'm' | b'K')) => out.extend(&part[parameters + 2..]),
            _ => out.extend([ESCAPE].iter().chain(part)),
        }
    }
}
