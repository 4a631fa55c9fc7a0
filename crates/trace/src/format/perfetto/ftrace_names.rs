//! Names the numbers in one trace's ftrace events: the ids of kernel functions, and the numbers of events and their
//! fields. The index collects what the file defines, and `names` has what Perfetto builds in.
//!
//! A *sequence* is one writer's packets. A *bundle* is a packet with a batch of one CPU's kernel events.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::names::{self, EventNames};
use super::schema::{event, generic_event, interned};
use crate::base::bytes::text;
use crate::base::wire::{self, Field, fields};

#[derive(Default, Serialize, Deserialize)]
pub struct FtraceNames {
    /// Each sequence's current *generation*. A sequence reuses its ids whenever its state is cleared, so that starts
    /// a new generation, numbered across the whole trace.
    generations: FxHashMap<u64, u32>,
    generation_count: u32,
    /// Kernel function names, by generation and id.
    functions: FxHashMap<(u32, u64), Box<str>>,
    /// The events that bundles describe, by field number.
    described: FxHashMap<u32, EventNames>,
}

/// One field of an ftrace event.
pub struct NamedField<'a> {
    /// `None` if only the field's number is known.
    pub name: Option<&'a [u8]>,
    pub field: Field<'a>,
    pub is_signed: bool,
}

impl FtraceNames {
    /// Starts a new generation for a sequence whose state was cleared.
    pub fn clear(&mut self, sequence: u64) {
        self.generation_count += 1;
        self.generations.insert(sequence, self.generation_count);
    }

    pub fn generation(&self, sequence: u64) -> u32 {
        self.generations.get(&sequence).copied().unwrap_or(0)
    }

    pub fn learn_functions(&mut self, sequence: u64, interned_data: &[u8]) {
        for entry in fields(interned_data).filter(|entry| entry.number == interned::KERNEL_SYMBOLS) {
            if let Some([_, Some(id), Some(name)]) = wire::by_number(entry.bytes) {
                self.functions.insert((self.generation(sequence), id.value), text(name.bytes).into());
            }
        }
    }

    /// Adds one of a bundle's event descriptions.
    pub fn learn_event(&mut self, description: &[u8]) {
        if let Some([_, Some(number), Some(descriptor)]) = wire::by_number(description)
            && let Some(names) = EventNames::described_by(descriptor.bytes)
        {
            self.described.insert(number.value as u32, names);
        }
    }

    pub fn function(&self, generation: u32, id: u64) -> Option<&str> {
        self.functions.get(&(generation, id)).map(|name| &**name)
    }

    fn names(&self, number: u32) -> Option<&EventNames> {
        self.described.get(&number).or_else(|| names::of_event(number))
    }

    /// An event's name. `payload` is the field of an `FtraceEvent` whose number says which event it is.
    pub fn name<'a>(&'a self, payload: Field<'a>) -> Option<&'a [u8]> {
        match payload.number {
            event::GENERIC => Some(wire::find(payload.bytes, generic_event::NAME)?.bytes),
            number => Some(self.names(number)?.name.as_bytes()),
        }
    }

    /// An event's fields, with their names.
    pub fn members<'a>(&'a self, payload: Field<'a>) -> impl Iterator<Item = NamedField<'a>> {
        let names = self.names(payload.number);
        fields(payload.bytes).filter_map(move |field| {
            if payload.number != event::GENERIC {
                let member = names.and_then(|names| names.member(field.number));
                return Some(NamedField {
                    name: member.map(|member| member.name.as_bytes()),
                    field,
                    is_signed: member.is_some_and(|member| member.is_signed),
                });
            }
            if field.number != generic_event::FIELD {
                return None;
            }
            let value = fields(field.bytes).find(|value| value.number > generic_event::FIELD_NAME)?;
            Some(NamedField {
                name: Some(wire::find(field.bytes, generic_event::FIELD_NAME)?.bytes),
                field: value,
                is_signed: value.number == generic_event::SIGNED_VALUE,
            })
        })
    }
}
