//! What the index learns of the numbers in ftrace events: the kernel's functions, and events described in the file.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::names::{self, EventNames};
use super::schema::{event, interned};
use crate::base::bytes::text;
use crate::base::wire::{self, Field, fields};

#[derive(Default, Serialize, Deserialize)]
pub struct Glossary {
    /// Of each sequence. Its ids are used afresh whenever its state is cleared, which starts a new generation.
    generations: FxHashMap<u64, u32>,
    generation_count: u32,
    /// By generation and id.
    functions: FxHashMap<(u32, u64), Box<str>>,
    described: FxHashMap<u32, EventNames>,
}

/// One field of an ftrace event.
pub struct Named<'a> {
    /// `None` if only its number is known.
    pub name: Option<&'a [u8]>,
    pub field: Field<'a>,
    pub is_signed: bool,
}

impl Glossary {
    pub fn clear(&mut self, sequence: u64) {
        self.generation_count += 1;
        self.generations.insert(sequence, self.generation_count);
    }

    pub fn generation(&self, sequence: u64) -> u32 {
        self.generations.get(&sequence).copied().unwrap_or(0)
    }

    pub fn learn_functions(&mut self, sequence: u64, interned_data: &[u8]) {
        for entry in fields(interned_data).filter(|entry| entry.number == interned::KERNEL_SYMBOLS) {
            if let Some([_, Some(id), Some(name)]) = wire::small(entry.bytes) {
                self.functions.insert((self.generation(sequence), id.value), text(name.bytes).into());
            }
        }
    }

    pub fn learn_event(&mut self, description: &[u8]) {
        if let Some([_, Some(number), Some(descriptor)]) = wire::small(description) {
            self.described
                .extend(EventNames::described_by(descriptor.bytes).map(|names| (number.value as u32, names)));
        }
    }

    pub fn function(&self, generation: u32, id: u64) -> Option<&str> {
        self.functions.get(&(generation, id)).map(|name| &**name)
    }

    fn names(&self, number: u32) -> Option<&EventNames> {
        self.described.get(&number).or_else(|| names::of_event(number))
    }

    /// `payload` is the field of an `FtraceEvent` whose number is its type.
    pub fn name<'a>(&'a self, payload: Field<'a>) -> Option<&'a [u8]> {
        match payload.number {
            event::GENERIC => Some(wire::find(payload.bytes, 1)?.bytes),
            number => Some(self.names(number)?.name.as_bytes()),
        }
    }

    pub fn members<'a>(&'a self, payload: Field<'a>) -> impl Iterator<Item = Named<'a>> {
        const SIGNED_VALUE: u32 = 4;
        let names = self.names(payload.number);
        fields(payload.bytes).filter_map(move |field| {
            if payload.number != event::GENERIC {
                let member = names.and_then(|names| names.member(field.number));
                return Some(Named {
                    name: member.map(|member| member.name.as_bytes()),
                    field,
                    is_signed: member.is_some_and(|member| member.is_signed),
                });
            }
            let value = fields(field.bytes).find(|value| value.number > 1).filter(|_| field.number == 2)?;
            Some(Named {
                name: Some(wire::find(field.bytes, 1)?.bytes),
                field: value,
                is_signed: value.number == SIGNED_VALUE,
            })
        })
    }
}
