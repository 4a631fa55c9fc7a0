//! Stack keys. A key stands for a stack that is written only when it leaves the kernel's cache, and is then reused.

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::base::error::{ErrorKind, Fallible};
use crate::base::limits;
use crate::event::Time;
use crate::format::etl::record::RawEvent;

#[derive(Default)]
struct Key {
    /// When each was written, and where in `addresses` it is.
    stacks: Vec<(Time, Range<usize>)>,
    last_use: Time,
}

#[derive(Default)]
pub struct Keys {
    keys: FxHashMap<u64, Key>,
    addresses: Vec<u64>,
    definitions: usize,
}

impl Keys {
    pub fn define(&mut self, event: &RawEvent, time: Time) -> Option<()> {
        let key = event.pointer_at(0)?;
        let start = self.addresses.len();
        self.addresses.extend(event.pointers_from(event.pointer_size).take(limits::STACK_DEPTH));
        self.keys.entry(key).or_default().stacks.push((time, start..self.addresses.len()));
        self.definitions += 1;
        Some(())
    }

    pub fn note_use(&mut self, key: u64, time: Time) {
        let key = self.keys.entry(key).or_default();
        key.last_use = key.last_use.max(time);
    }

    pub fn check_limit(&self) -> Fallible<()> {
        if self.definitions.max(self.keys.len()) > limits::STACK_KEYS {
            return Err(ErrorKind::Limit(format!("it has more than {} stack keys", limits::STACK_KEYS)));
        }
        Ok(())
    }

    pub fn sort(&mut self) {
        self.keys.values_mut().for_each(|key| key.stacks.sort_by_key(|(time, _)| *time));
    }

    /// A filter has dropped definitions, so the next one of a key may be that of its next use.
    pub fn are_doubtful(&self) -> bool {
        let is_undefined = |key: &&Key| key.stacks.last().is_none_or(|(time, _)| *time < key.last_use);
        self.keys.values().filter(is_undefined).count() * 100 > self.keys.len()
    }

    /// For a key that was used at `time`.
    pub fn stack(&self, key: u64, time: Time) -> Option<&[u64]> {
        let stacks = &self.keys.get(&key)?.stacks;
        let (_, place) = stacks.get(stacks.partition_point(|(written, _)| *written < time))?;
        Some(&self.addresses[place.clone()])
    }
}
