//! Which image or .NET method lay where, and when.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::base::bytes::{array, text, u32_at, u64_at, until_nul};
use crate::event::Time;
use crate::format::etl::decode::utf16_name;
use crate::format::etl::providers::ProviderEvent;
use crate::format::etl::record::{RawEvent, hook};
use crate::stacks::{Collector, Mapping, Module, ModuleKind, PdbId, PeStamp, Symbol};

/// A process and an address in it.
type Place = (u32, u64);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Step {
    Load,
    Unload,
    /// It was loaded earlier.
    Rundown,
}

#[derive(Clone)]
pub enum Code {
    Image(Module),
    Method(String),
}

#[derive(Clone)]
pub struct Change {
    pub time: Time,
    pid: u32,
    addresses: Range<u64>,
    step: Step,
    code: Code,
}

#[derive(Default)]
pub struct Images {
    changes: Vec<Change>,
    stamps: FxHashMap<Place, Vec<(Time, PeStamp)>>,
    pdbs: FxHashMap<Place, Vec<(Time, PdbId)>>,
}

fn nearest<Value: Clone>(values: Option<&Vec<(Time, Value)>>, time: Time) -> Option<Value> {
    values?.iter().min_by_key(|(own, _)| own.nanos().abs_diff(time.nanos())).map(|(_, value)| value.clone())
}

impl Images {
    pub fn image(&mut self, event: &RawEvent, hook: u16, time: Time) -> Option<()> {
        let pointer = event.pointer_size;
        let base = event.pointer_at(0)?;
        let size = event.pointer_at(pointer)?;
        let pid = u32_at(event.payload, 2 * pointer)?;
        let path_at = if event.version >= 2 { 3 * pointer + 32 } else { 2 * pointer + 4 };
        let is_kernel = if pointer == 8 { base >> 63 == 1 } else { pid == 0 };
        let path = utf16_name(event.payload.get(path_at..)?)?;
        let mut module = Module::new(path, if is_kernel { ModuleKind::Driver } else { ModuleKind::Pe });
        let step = match hook {
            hook::IMAGE_LOAD | hook::IMAGE_LOAD_AS_PROCESS => Step::Load,
            hook::IMAGE_UNLOAD => Step::Unload,
            _ => Step::Rundown,
        };
        // Only a load is sure to have the right one.
        let time_stamp = u32_at(event.payload, 2 * pointer + 8)
            .filter(|&stamp| stamp != 0 && event.version >= 2 && step == Step::Load);
        module.stamp = time_stamp.map(|time| PeStamp { time, size: size as u32 });
        self.changes.push(Change {
            time,
            pid,
            addresses: base..base.saturating_add(size),
            step,
            code: Code::Image(module),
        });
        Some(())
    }

    pub fn identity(&mut self, event: &RawEvent, time: Time) -> Option<()> {
        const STAMP: u8 = 0;
        const PDB: u8 = 36;
        let base = event.pointer_at(0)?;
        let pointer = event.pointer_size;
        let word = |at: usize| u32_at(event.payload, at);
        match event.bytes[4] {
            STAMP => {
                let stamp = PeStamp { size: word(pointer)?, time: word(2 * pointer + 4)? };
                self.stamps.entry((word(2 * pointer)?, base)).or_default().push((time, stamp));
            }
            PDB => {
                let path = text(until_nul(event.payload.get(pointer + 24..)?));
                let pdb = PdbId { path, guid: array(event.payload, pointer + 4)?, age: word(pointer + 20)? };
                self.pdbs.entry((word(pointer)?, base)).or_default().push((time, pdb));
            }
            _ => {}
        }
        Some(())
    }

    pub fn method(&mut self, event: &RawEvent, is_rundown: bool, time: Time) -> Option<()> {
        let ProviderEvent { pid, id, payload, .. } = ProviderEvent::of(event)?;
        let step = match id {
            143 | 144 if is_rundown => Step::Rundown,
            143 => Step::Load,
            144 => Step::Unload,
            _ => return None,
        };
        let start = u64_at(payload, 16)?;
        let size = u32_at(payload, 24)?;
        let names = payload.get(36..)?;
        let type_units = names.as_chunks::<2>().0.iter().position(|&unit| unit == [0, 0])?;
        let method = utf16_name(&names[2 * type_units + 2..])?;
        let name = utf16_name(names).map_or(method.clone(), |owner| format!("{owner}.{method}"));
        self.changes.push(Change {
            time,
            pid,
            addresses: start..start.saturating_add(size.into()),
            step,
            code: Code::Method(name),
        });
        Some(())
    }

    /// Loads and unloads, in time order. What was never seen to load has been there from the start.
    pub fn take_changes(&mut self) -> Vec<Change> {
        let mut recorded = std::mem::take(&mut self.changes);
        recorded.sort_by_key(|change| change.time);
        let mut seen = FxHashSet::default();
        let mut at_start = Vec::new();
        let mut later = Vec::new();
        for mut change in recorded {
            let place = (change.pid, change.addresses.start);
            if let Code::Image(module) = &mut change.code {
                module.stamp = nearest(self.stamps.get(&place), change.time).or(module.stamp);
                module.pdb = nearest(self.pdbs.get(&place), change.time);
            }
            if seen.insert(place) && change.step != Step::Load {
                at_start.push(Change { time: Time::MIN, step: Step::Load, ..change.clone() });
            }
            later.extend((change.step != Step::Rundown).then_some(change));
        }
        // Of two that overlap, the one that was seen first was there first. Methods can lie within images.
        at_start.reverse();
        at_start.sort_by_key(|change| matches!(change.code, Code::Method(_)));
        at_start.into_iter().chain(later).collect()
    }
}

impl Change {
    pub fn apply(&self, out: &mut Collector) {
        let is_kernel = matches!(&self.code, Code::Image(module) if module.kind.is_kernel());
        let pid = Some(self.pid).filter(|_| !is_kernel);
        let addresses = self.addresses.clone();
        let mapping = match &self.code {
            _ if self.step == Step::Unload => return out.space(pid).unmap(addresses),
            Code::Image(module) => {
                Mapping::new(out.stacks.table.add_module(module.clone()), addresses.start, 0)
            }
            Code::Method(name) => {
                let host = out.space(pid).mapping_at(addresses.start).cloned();
                let host = host.unwrap_or_else(|| {
                    Mapping::by_address(out.stacks.table.add_module(Module::jit(self.pid)))
                });
                Mapping { name: Some(Symbol::alone(name)), ..host }
            }
        };
        out.map(pid, addresses, mapping);
    }
}
