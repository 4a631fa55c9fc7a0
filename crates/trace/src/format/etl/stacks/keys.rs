//! Stack keys, by which Windows avoids writing the same stack many times.
//!
//! An event gives only a key. The stack that the key stands for is written later, when it leaves the kernel's cache,
//! and the key is then reused. So a use of a key means that key's next definition.

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::base::error::{ErrorKind, Fallible};
use crate::base::limits;
use crate::event::Time;
use crate::format::etl::record::EtlEvent;

#[derive(Default)]
struct KeyHistory {
    /// The key's definitions: when each was written, and its range in [`StackKeys::addresses`].
    stacks: Vec<(Time, Range<usize>)>,
    last_use: Time,
}

#[derive(Default)]
pub struct StackKeys {
    keys: FxHashMap<u64, KeyHistory>,
    /// The addresses of all defined stacks, end to end.
    addresses: Vec<u64>,
    definition_count: usize,
}

impl StackKeys {
    /// Adds the definition in `event`: a key, then the addresses of its stack.
    pub fn define(&mut self, event: &EtlEvent, time: Time) -> Option<()> {
        let key = event.pointer_at(0)?;
        let start = self.addresses.len();
        self.addresses.extend(event.pointers_from(event.pointer_size).take(limits::STACK_DEPTH));
        self.keys.entry(key).or_default().stacks.push((time, start..self.addresses.len()));
        self.definition_count += 1;
        Some(())
    }

    pub fn note_use(&mut self, key: u64, time: Time) {
        let key = self.keys.entry(key).or_default();
        key.last_use = key.last_use.max(time);
    }

    pub fn check_limit(&self) -> Fallible<()> {
        if self.definition_count.max(self.keys.len()) > limits::STACK_KEYS {
            return Err(ErrorKind::Limit(format!("it has more than {} stack keys", limits::STACK_KEYS)));
        }
        Ok(())
    }

    /// Puts each key's definitions in time order. Call this after the last definition and before any look-up.
    pub fn sort(&mut self) {
        for key in self.keys.values_mut() {
            key.stacks.sort_by_key(|(time, _)| *time);
        }
    }

    /// Whether over 1% of the keys have no definition after their last use. A filter has then dropped definitions, so a
    /// key's next definition may belong to a later use of it.
    pub fn are_doubtful(&self) -> bool {
        let is_undefined = |key: &&KeyHistory| key.stacks.last().is_none_or(|(time, _)| *time < key.last_use);
        self.keys.values().filter(is_undefined).count() * 100 > self.keys.len()
    }

    /// The addresses that `key` stood for when it was used at `time`.
    pub fn stack(&self, key: u64, time: Time) -> Option<&[u64]> {
        let stacks = &self.keys.get(&key)?.stacks;
        let (_, range) = stacks.get(stacks.partition_point(|(written, _)| *written < time))?;
        Some(&self.addresses[range.clone()])
    }
}
