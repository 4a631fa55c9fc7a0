//! Masking the credentials in a packet that a cut copies.
//!
//! Perfetto has hundreds of kinds of message and keeps adding more, so strings are told by their looks.

use std::ops::Range;

use super::schema::{bundle, packet};
use crate::base::secrets::Text;
use crate::base::wire::fields;

/// Deeper than any of Perfetto's messages, apart from annotations within annotations.
const MAX_DEPTH: usize = 12;

pub fn mask_packet(body: &mut [u8]) {
    for (number, place) in byte_fields(body) {
        let content = &mut body[place];
        match number {
            packet::FTRACE_EVENTS | packet::ETW_EVENTS => {
                for (_, event) in
                    byte_fields(content).into_iter().filter(|(number, _)| *number == bundle::EVENT)
                {
                    mask_message(Text::Message, &mut content[event], MAX_DEPTH);
                }
            }
            _ if packet::WITH_COMMAND_LINES.contains(&number) => {
                mask_message(Text::CommandLine, content, MAX_DEPTH)
            }
            packet::EXTENSIONS | packet::CLOCK_SNAPSHOT | packet::PERF_SAMPLE => {}
            _ => mask_message(Text::Message, content, MAX_DEPTH),
        }
    }
}

/// The number of each length-delimited field, and where its content is.
fn byte_fields(message: &[u8]) -> Vec<(u32, Range<usize>)> {
    let mut found = Vec::new();
    let mut end = 0;
    for field in fields(message) {
        end += field.encoded.len();
        if !field.bytes.is_empty() {
            found.push((field.number, end - field.bytes.len()..end));
        }
    }
    found
}

/// A short message can be all printable, so whatever parses as one with strings in it is taken for one.
fn is_string(bytes: &[u8]) -> bool {
    let mut walk = fields(bytes);
    let byte_field_count = walk.by_ref().filter(|field| field.is_bytes()).count();
    let is_whole_message = walk.finished().is_some();
    let has_controls =
        bytes.iter().any(|&byte| byte.is_ascii_control() && !byte.is_ascii_whitespace() && byte != 0);
    !(is_whole_message && (byte_field_count > 0 || has_controls))
}

fn mask_message(text: Text, message: &mut [u8], depth_left: usize) {
    let mut strings: Vec<(u32, Range<usize>)> = Vec::new();
    for (number, place) in byte_fields(message) {
        if is_string(&message[place.clone()]) {
            strings.push((number, place));
        } else if depth_left > 0 {
            mask_message(text, &mut message[place], depth_left - 1);
        }
    }
    // A command line is a repeated field, with one argument in each.
    for repeated in strings.chunk_by(|one, next| one.0 == next.0) {
        let words: Vec<Range<usize>> = repeated.iter().map(|(_, place)| place.clone()).collect();
        text.mask_words_in_place(message, &words);
    }
}
