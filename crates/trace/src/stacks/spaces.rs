//! Address spaces: what is mapped where in one process, or in the kernel, at one moment.

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::{Frame, FrameId, ModuleId, Symbols};

/// The module that lies at some range of addresses.
#[derive(Clone, Debug)]
pub struct Mapping {
    pub module: ModuleId,
    /// What to add to an address, wrapping, to get its offset in the module.
    pub bias: u64,
    /// The function's name, if the mapping holds a single function, as one of generated code does.
    pub name: Option<Symbols>,
}

impl Mapping {
    /// A mapping in which the module's `offset` lies at the address `start`.
    pub fn new(module: ModuleId, start: u64, offset: u64) -> Mapping {
        Mapping { module, bias: offset.wrapping_sub(start), name: None }
    }

    /// A mapping in which offsets are the addresses themselves.
    pub fn by_address(module: ModuleId) -> Mapping {
        Mapping::new(module, 0, 0)
    }
}

#[derive(Default)]
pub struct Space {
    /// The end and the mapping for each start address. No two overlap. A forked process shares its parent's map until
    /// either of them changes it.
    mappings: Rc<BTreeMap<u64, (u64, Mapping)>>,
    /// The mapping for any address that lies in none of `mappings`.
    fallback: Option<Mapping>,
    /// A cache of frames, by address and by whether that is a return address. Any change of mappings clears it.
    pub(super) located: FxHashMap<(u64, bool), FrameId>,
}

impl Space {
    pub fn forked(&self) -> Space {
        Space { mappings: Rc::clone(&self.mappings), ..Space::default() }
    }

    pub fn fall_back_on(&mut self, mapping: Mapping) {
        self.fallback = Some(mapping);
        self.located = FxHashMap::default();
    }

    /// Adds a mapping, which replaces whatever it overlaps.
    pub fn map(&mut self, addresses: Range<u64>, mapping: Mapping) {
        if !addresses.is_empty() {
            self.unmap(addresses.clone());
            Rc::make_mut(&mut self.mappings).insert(addresses.start, (addresses.end, mapping));
        }
    }

    /// Removes the mappings in `addresses`, keeping the parts of them that stick out.
    pub fn unmap(&mut self, addresses: Range<u64>) {
        if addresses.is_empty() {
            return;
        }
        self.located = FxHashMap::default();
        let mappings = Rc::make_mut(&mut self.mappings);
        while let Some((&start, (end, mapping))) = mappings.range(..addresses.end).next_back()
            && *end > addresses.start
        {
            let end = *end;
            let mapping = mapping.clone();
            mappings.remove(&start);
            if end > addresses.end {
                mappings.insert(addresses.end, (end, mapping.clone()));
            }
            if start < addresses.start {
                mappings.insert(start, (addresses.start, mapping));
            }
        }
    }

    pub fn mapping_at(&self, address: u64) -> Option<&Mapping> {
        let (_, (end, mapping)) = self.mappings.range(..=address).next_back()?;
        (address < *end).then_some(mapping)
    }

    pub(super) fn frame_at(&self, address: u64, is_return: bool) -> Option<Frame> {
        // A return address may lie just past the end of its caller's mapping.
        let code_address = if is_return { address.wrapping_sub(1) } else { address };
        let mapping = self.mapping_at(code_address).or(self.fallback.as_ref())?;
        Some(Frame {
            module: Some(mapping.module),
            offset: Some(address.wrapping_add(mapping.bias)),
            is_return,
            given: mapping.name.clone(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_answers_as_an_array_of_addresses_does() {
        for seed in 0..100 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut space = Space::default();
            let mut expected = [None; 40];
            for number in 0..30 {
                let start = random.usize(..40);
                let end = random.usize(..=40);
                let module = random.bool().then_some(ModuleId(number));
                match module {
                    Some(module) => space.map(start as u64..end as u64, Mapping::by_address(module)),
                    None => space.unmap(start as u64..end as u64),
                }
                for slot in expected.iter_mut().take(end).skip(start) {
                    *slot = module;
                }
                assert!(
                    (0..40).map(|address| space.mapping_at(address).map(|found| found.module)).eq(expected)
                );
            }
        }
    }
}
