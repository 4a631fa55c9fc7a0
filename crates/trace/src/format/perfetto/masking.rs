//! Masks the credentials in a packet that a cut copies.
//!
//! Perfetto has hundreds of kinds of message and keeps adding more, so strings are recognised by their bytes and not
//! by a schema.
//!
//! A *cut* is a time range of a trace, exported as a trace of its own. An *annotation* is an argument of a track event.

use std::ops::Range;

use super::packets::is_message;
use super::schema::{annotation, bundle, interned, packet, track_event};
use crate::base::secrets::TextKind;
use crate::base::wire::{self, fields};

/// Deeper than any of Perfetto's messages, apart from annotations within annotations.
const MAX_DEPTH: usize = 12;

/// Masks every string in a packet in place, except in the parts that hold no free text.
pub fn mask_packet(body: &mut [u8]) {
    for (number, range) in byte_fields(body) {
        let content = &mut body[range];
        match number {
            packet::FTRACE_EVENTS | packet::ETW_EVENTS => {
                for event in contents_of(content, bundle::EVENT) {
                    mask_message(TextKind::Message, &mut content[event], MAX_DEPTH);
                }
            }
            _ if packet::WITH_COMMAND_LINES.contains(&number) => {
                mask_message(TextKind::CommandLine, content, MAX_DEPTH)
            }
            packet::EXTENSIONS | packet::CLOCK_SNAPSHOT | packet::PERF_SAMPLE => {}
            _ => mask_message(TextKind::Message, content, MAX_DEPTH),
        }
    }
}

/// The number of each non-empty length-delimited field, and where its content is in `message`.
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

/// Where the content of each non-empty length-delimited field with this number is in `message`.
fn contents_of(message: &[u8], wanted: u32) -> impl Iterator<Item = Range<usize>> + use<> {
    byte_fields(message).into_iter().filter(move |(number, _)| *number == wanted).map(|(_, range)| range)
}

/// Whether a field's content is a string and not a nested message. Some strings parse as messages by chance, but a
/// real message nearly always has a tag or a length that is not printable.
fn is_string(bytes: &[u8]) -> bool {
    // A leading newline is also the tag of field 1 with a length, with which many messages start.
    let is_printable = !bytes.starts_with(b"\n")
        && bytes.iter().all(|byte| !byte.is_ascii_control() || b"\n\r\t".contains(byte));
    is_printable || !is_message(bytes)
}

/// Masks the values of a track event's annotations by their names. `interned_name` looks up a name's id.
pub fn mask_annotations<'a>(body: &mut [u8], interned_name: &dyn Fn(u64) -> Option<&'a str>) {
    let mut interned_values = Vec::new();
    for event in contents_of(body, packet::TRACK_EVENT) {
        let event = &mut body[event];
        for range in contents_of(event, track_event::ANNOTATION) {
            mask_annotation(&mut event[range], interned_name, &mut interned_values, MAX_DEPTH);
        }
    }
    // An interned string is defined in the first packet of the cut that uses it, so it is masked there.
    for data in contents_of(body, packet::INTERNED_DATA) {
        let data = &mut body[data];
        for entry in contents_of(data, interned::ANNOTATION_STRINGS) {
            let entry = &mut data[entry];
            let id = wire::number(entry, interned::ID);
            for (_, name) in interned_values.iter().filter(|(value_id, _)| Some(*value_id) == id) {
                for (_, content) in byte_fields(entry) {
                    TextKind::Message.mask_field_in_place(name, &mut entry[content]);
                }
            }
        }
    }
}

/// Masks one annotation and those nested in it. An interned value is stored elsewhere, so its id and the annotation's
/// name are added to `interned_values` instead.
fn mask_annotation<'a>(
    message: &mut [u8],
    interned_name: &dyn Fn(u64) -> Option<&'a str>,
    interned_values: &mut Vec<(u64, Vec<u8>)>,
    depth_left: usize,
) {
    let given = wire::find(message, annotation::NAME).map(|name| name.bytes);
    let looked_up = || Some(interned_name(wire::number(message, annotation::NAME_ID)?)?.as_bytes());
    let name = given.or_else(looked_up).unwrap_or_default().to_vec();
    if let Some(id) = wire::number(message, annotation::STRING_ID) {
        interned_values.push((id, name.clone()));
    }
    for (number, range) in byte_fields(message) {
        match number {
            annotation::STRING_VALUE => TextKind::Message.mask_field_in_place(&name, &mut message[range]),
            annotation::ENTRY | annotation::ITEM if depth_left > 0 => {
                mask_annotation(&mut message[range], interned_name, interned_values, depth_left - 1)
            }
            _ => {}
        }
    }
}

/// Masks the strings in a message and in those nested in it, by the rules that `text` selects.
fn mask_message(text: TextKind, message: &mut [u8], depth_left: usize) {
    let mut strings: Vec<(u32, Range<usize>)> = Vec::new();
    for (number, range) in byte_fields(message) {
        if is_string(&message[range.clone()]) {
            strings.push((number, range));
        } else if depth_left > 0 {
            mask_message(text, &mut message[range], depth_left - 1);
        }
    }
    // A command line is a repeated field, with one argument in each.
    for repeated in strings.chunk_by(|(number, _), (next_number, _)| number == next_number) {
        let words: Vec<Range<usize>> = repeated.iter().map(|(_, range)| range.clone()).collect();
        text.mask_words_in_place(message, &words);
    }
}
