//! Masking the credentials in a packet that a cut copies.
//!
//! Perfetto has hundreds of kinds of message and keeps adding more, so strings are told by their looks.

use std::ops::Range;

use super::schema::{annotation, bundle, interned, packet, track_event};
use crate::base::secrets::Text;
use crate::base::wire::{self, fields};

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

/// Some strings parse as messages by chance. A message nearly always has a tag or a length that is not printable.
fn is_string(bytes: &[u8]) -> bool {
    let is_printable = !bytes.starts_with(b"\n")
        && bytes.iter().all(|byte| !byte.is_ascii_control() || b"\n\r\t".contains(byte));
    let mut walk = fields(bytes);
    walk.by_ref().for_each(drop);
    is_printable || walk.finished().is_none()
}

/// Masks the values of a track event's annotations by their names. `interned_name` looks up a name's id.
pub fn mask_annotations<'a>(body: &mut [u8], interned_name: &dyn Fn(u64) -> Option<&'a str>) {
    let mut interned_values = Vec::new();
    for (_, event) in byte_fields(body).into_iter().filter(|(number, _)| *number == packet::TRACK_EVENT) {
        let event = &mut body[event];
        for (_, place) in
            byte_fields(event).into_iter().filter(|(number, _)| *number == track_event::ANNOTATION)
        {
            mask_annotation(&mut event[place], interned_name, &mut interned_values, MAX_DEPTH);
        }
    }
    // A string is defined in the first packet of the cut that uses it.
    for (_, data) in byte_fields(body).into_iter().filter(|(number, _)| *number == packet::INTERNED_DATA) {
        let data = &mut body[data];
        for (_, entry) in
            byte_fields(data).into_iter().filter(|(number, _)| *number == interned::ANNOTATION_STRINGS)
        {
            let entry = &mut data[entry];
            let id = wire::number(entry, interned::ID);
            for (_, name) in interned_values.iter().filter(|(own, _)| Some(*own) == id) {
                for (_, content) in byte_fields(entry) {
                    Text::Message.mask_field_in_place(name, &mut entry[content]);
                }
            }
        }
    }
}

/// Adds the id of each value that is interned, with its annotation's name, to `interned_values`.
fn mask_annotation<'a>(
    message: &mut [u8],
    interned_name: &dyn Fn(u64) -> Option<&'a str>,
    interned_values: &mut Vec<(u64, Vec<u8>)>,
    depth_left: usize,
) {
    let given = wire::find(message, annotation::NAME).map(|name| name.bytes);
    let looked_up = || Some(interned_name(wire::number(message, annotation::NAME_ID)?)?.as_bytes());
    let name = given.or_else(looked_up).unwrap_or_default().to_vec();
    interned_values.extend(wire::number(message, annotation::STRING_ID).map(|id| (id, name.clone())));
    for (number, place) in byte_fields(message) {
        match number {
            annotation::STRING_VALUE => Text::Message.mask_field_in_place(&name, &mut message[place]),
            annotation::ENTRY | annotation::ITEM if depth_left > 0 => {
                mask_annotation(&mut message[place], interned_name, interned_values, depth_left - 1)
            }
            _ => {}
        }
    }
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
