//! Holds back interned strings and track descriptors from a cut until an event in its range uses them, so that the
//! cut does not reveal what happened at other times.
//!
//! A sequence defines each string once, with the first event that has it, and that event may lie outside the range.
//!
//! A *cut* is a time range of a trace, exported as a trace of its own. A *sequence* is one writer's packets. An
//! *interned* string is referred to by an id.

use rustc_hash::{FxHashMap, FxHashSet};

use super::schema::{annotation, interned, packet, track, track_event};
use crate::base::wire::{self, Message, fields};

/// The tables whose strings say what a program was doing.
const TABLES: [u32; 4] =
    [interned::EVENT_NAMES, interned::ANNOTATION_NAMES, interned::ANNOTATION_STRINGS, interned::LOG_MESSAGES];
const MAX_ANNOTATION_DEPTH: usize = 16;

/// One sequence's held-back strings: the encoded entries with their tags, by table and id.
#[derive(Default)]
pub struct WithheldStrings(FxHashMap<(u32, u64), Vec<u8>>);

impl WithheldStrings {
    /// Takes the interned data of a packet that is left out. Returns the entries that are not held back.
    pub fn take(&mut self, interned_data: &[u8]) -> Message {
        let mut rest = Message::default();
        for entry in fields(interned_data) {
            match wire::number(entry.bytes, interned::ID) {
                Some(id) if TABLES.contains(&entry.number) => {
                    self.0.insert((entry.number, id), entry.encoded.to_vec());
                }
                _ => rest.0.extend(entry.encoded),
            }
        }
        rest
    }

    /// Removes the held-back entries that a track event uses, and returns them as interned data.
    pub fn release_for(&mut self, event: &[u8]) -> Message {
        let mut released = Message::default();
        for field in fields(event) {
            match field.number {
                track_event::NAME_ID => self.release(interned::EVENT_NAMES, Some(field.value), &mut released),
                track_event::LEGACY => {
                    self.release(
                        interned::EVENT_NAMES,
                        wire::number(field.bytes, interned::ID),
                        &mut released,
                    );
                }
                track_event::LOG_MESSAGE => {
                    self.release(
                        interned::LOG_MESSAGES,
                        wire::number(field.bytes, track_event::LOG_BODY_ID),
                        &mut released,
                    );
                }
                track_event::ANNOTATION => {
                    self.release_for_annotation(field.bytes, MAX_ANNOTATION_DEPTH, &mut released)
                }
                _ => {}
            }
        }
        released
    }

    fn release_for_annotation(&mut self, message: &[u8], depth_left: usize, released: &mut Message) {
        for field in fields(message) {
            match field.number {
                annotation::NAME_ID => self.release(interned::ANNOTATION_NAMES, Some(field.value), released),
                annotation::STRING_ID => {
                    self.release(interned::ANNOTATION_STRINGS, Some(field.value), released)
                }
                annotation::ENTRY | annotation::ITEM if depth_left > 0 => {
                    self.release_for_annotation(field.bytes, depth_left - 1, released);
                }
                _ => {}
            }
        }
    }

    /// Moves one entry to `released`, if it is held back.
    fn release(&mut self, table: u32, id: Option<u64>, released: &mut Message) {
        if let Some(id) = id
            && let Some(entry) = self.0.remove(&(table, id))
        {
            released.0.extend(entry);
        }
    }
}

/// The held-back descriptors of tracks other than a thread's, a process's or a counter's. Such a track's name can
/// reveal what a program was doing.
#[derive(Default)]
pub struct WithheldTracks {
    by_uuid: FxHashMap<u64, Vec<u8>>,
    /// The tracks that the cut has referred to, whose descriptors are no longer held back.
    used: FxHashSet<u64>,
}

impl WithheldTracks {
    /// Holds back a descriptor if it should be, and returns whether it did.
    pub fn take(&mut self, descriptor: &[u8]) -> bool {
        let uuid = wire::number(descriptor, track::UUID).unwrap_or(0);
        let is_plain = [track::PROCESS, track::THREAD, track::COUNTER]
            .iter()
            .all(|&kind| wire::find(descriptor, kind).is_none());
        let is_held = is_plain && !self.used.contains(&uuid);
        if is_held {
            self.by_uuid.insert(uuid, descriptor.to_vec());
        }
        is_held
    }

    /// Removes and returns the held-back descriptors that must precede a packet, parents first.
    pub fn release_for(&mut self, body: &[u8]) -> Vec<Vec<u8>> {
        let content = |message, number: u32| wire::find(message, number).map_or(&[][..], |field| field.bytes);
        let defaults = content(content(body, packet::DEFAULTS), packet::TRACK_EVENT);
        let mut wanted = Vec::new();
        wanted.extend(wire::number(content(body, packet::TRACK_EVENT), track_event::TRACK_UUID));
        wanted.extend(wire::number(defaults, track_event::TRACK_UUID));
        wanted.extend(wire::number(content(body, packet::TRACK_DESCRIPTOR), track::PARENT));
        let mut released = Vec::new();
        while let Some(uuid) = wanted.pop() {
            self.used.insert(uuid);
            if let Some(descriptor) = self.by_uuid.remove(&uuid) {
                wanted.extend(wire::number(&descriptor, track::PARENT));
                released.push(descriptor);
            }
        }
        released.reverse();
        released
    }
}
