//! The history of each process's address space: which executable image or .NET method lay where, and when.
//!
//! A *rundown* event lists something that already exists when tracing starts, or still exists when it ends. Windows'
//! *merge step* (`xperf -merge`) post-processes a recording and adds metadata to it.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::base::bytes::{array, text, u32_at, u64_at, until_nul};
use crate::event::Time;
use crate::format::etl::payload::{ImageEvent, is_kernel_address, utf16_text};
use crate::format::etl::providers::ProviderEvent;
use crate::format::etl::record::{EtlEvent, hook, image_id};
use crate::stacks::{
    Collector, Mapping, Module, ModuleKind, PdbId, PeStamp, SourceOrigin, Symbol, base_name,
};

// The ids of the .NET runtime's events for a method's code. Its rundown provider uses them for DCStart and DCEnd.
const METHOD_LOAD: u16 = 143;
const METHOD_UNLOAD: u16 = 144;
// The ids of its events for the file of an assembly.
const MODULE_LOAD: u16 = 152;
const MODULE_RUNDOWNS: [u16; 2] = [153, 154];

/// A pid, and the address in that process at which an image or a method starts.
type LoadAddress = (u32, u64);

#[derive(Clone, Copy, PartialEq, Eq)]
enum LoadAction {
    Load,
    Unload,
    /// The event only lists code that was loaded earlier.
    Rundown,
}

#[derive(Clone)]
pub enum LoadedCode {
    Image(Module),
    /// A .NET method.
    Method {
        name: String,
        /// The runtime's id for the file of the method's assembly.
        module_id: u64,
        /// That file's name without its extension, once all events are in.
        assembly: Option<String>,
    },
}

/// A load, unload or rundown of an image or a method.
#[derive(Clone)]
pub struct CodeChange {
    pub time: Time,
    pid: u32,
    addresses: Range<u64>,
    action: LoadAction,
    code: LoadedCode,
}

/// Collects the events about images and methods, in any order.
#[derive(Default)]
pub struct CodeHistory {
    changes: Vec<CodeChange>,
    /// The size and link time of the images at each address, from the identity events that Windows' merge step adds.
    stamps: FxHashMap<LoadAddress, Vec<(Time, PeStamp)>>,
    /// The PDB files of the images at each address, also from identity events.
    pdbs: FxHashMap<LoadAddress, Vec<(Time, PdbId)>>,
    /// The names of .NET assemblies, by pid and by the runtime's id for their files.
    assemblies: FxHashMap<(u32, u64), String>,
}

/// The value whose time is closest to `time`.
fn nearest_in_time<Value: Clone>(values: Option<&Vec<(Time, Value)>>, time: Time) -> Option<Value> {
    values?
        .iter()
        .min_by_key(|(value_time, _)| value_time.nanos().abs_diff(time.nanos()))
        .map(|(_, value)| value.clone())
}

impl CodeHistory {
    /// Adds an image's load, unload or rundown. Returns `None` if the payload is malformed or has no path.
    pub fn add_image(&mut self, event: &EtlEvent, hook: u16, time: Time) -> Option<()> {
        let pointer = event.pointer_size;
        let image = ImageEvent::parse(event).filter(|image| !image.path.is_empty())?;
        let addresses = image.addresses();
        let is_kernel = if pointer == 8 { is_kernel_address(image.base) } else { image.pid == 0 };
        let mut module = Module::new(image.path, if is_kernel { ModuleKind::Driver } else { ModuleKind::Pe });
        let action = match hook {
            hook::IMAGE_LOAD | hook::IMAGE_LOAD_AS_PROCESS => LoadAction::Load,
            hook::IMAGE_UNLOAD => LoadAction::Unload,
            _ => LoadAction::Rundown,
        };
        // Only a load event is sure to have the image's real link time.
        if event.version >= 2 && action == LoadAction::Load {
            let link_time = u32_at(event.payload, 2 * pointer + 8).filter(|&link_time| link_time != 0);
            module.stamp = link_time.map(|time| PeStamp { time, size: image.size as u32 });
        }
        self.changes.push(CodeChange {
            time,
            pid: image.pid,
            addresses,
            action,
            code: LoadedCode::Image(module),
        });
        Some(())
    }

    /// Adds an event that identifies an image, by which its symbols can be found.
    pub fn add_identity(&mut self, event: &EtlEvent, time: Time) -> Option<()> {
        let base = event.pointer_at(0)?;
        let pointer = event.pointer_size;
        let word = |offset: usize| u32_at(event.payload, offset);
        match event.classic_opcode() {
            image_id::STAMP => {
                let pid = word(2 * pointer)?;
                let stamp = PeStamp { size: word(pointer)?, time: word(2 * pointer + 4)? };
                self.stamps.entry((pid, base)).or_default().push((time, stamp));
            }
            image_id::PDB => {
                let pid = word(pointer)?;
                let path = text(until_nul(event.payload.get(pointer + 24..)?));
                let pdb = PdbId { path, guid: array(event.payload, pointer + 4)?, age: word(pointer + 20)? };
                self.pdbs.entry((pid, base)).or_default().push((time, pdb));
            }
            _ => {}
        }
        Some(())
    }

    /// Adds a .NET method's load, unload or rundown, or an assembly's name. `is_rundown` says whether
    /// `event` is from the rundown provider.
    pub fn add_method(&mut self, event: &EtlEvent, is_rundown: bool, time: Time) -> Option<()> {
        let ProviderEvent { pid, id, payload, .. } = ProviderEvent::of(event)?;
        let names_an_assembly = if is_rundown { MODULE_RUNDOWNS.contains(&id) } else { id == MODULE_LOAD };
        if names_an_assembly {
            let path = utf16_text(payload.get(24..)?)?;
            let file = base_name(&path);
            let name = file.strip_suffix(".dll").or(file.strip_suffix(".exe")).unwrap_or(file);
            self.assemblies.insert((pid, u64_at(payload, 0)?), name.to_owned());
            return Some(());
        }
        let action = match id {
            METHOD_LOAD | METHOD_UNLOAD if is_rundown => LoadAction::Rundown,
            METHOD_LOAD => LoadAction::Load,
            METHOD_UNLOAD => LoadAction::Unload,
            _ => return None,
        };
        let start = u64_at(payload, 16)?;
        let size = u32_at(payload, 24)?;
        // The name of the method's type, then that of the method, each in UTF-16 with a NUL.
        let names = payload.get(36..)?;
        let type_units = names.as_chunks::<2>().0.iter().position(|&unit| unit == [0, 0])?;
        let method = utf16_text(&names[2 * type_units + 2..])?;
        let name = utf16_text(names).map_or(method.clone(), |type_name| format!("{type_name}.{method}"));
        self.changes.push(CodeChange {
            time,
            pid,
            addresses: start..start.saturating_add(size.into()),
            action,
            code: LoadedCode::Method { name, module_id: u64_at(payload, 8)?, assembly: None },
        });
        Some(())
    }

    /// Takes all loads and unloads, in time order. Code that was never seen to load gets a load at the earliest time.
    pub fn take_changes(&mut self) -> Vec<CodeChange> {
        let mut recorded = std::mem::take(&mut self.changes);
        recorded.sort_by_key(|change| change.time);
        let mut seen = FxHashSet::default();
        let mut loaded_at_start = Vec::new();
        let mut later = Vec::new();
        for mut change in recorded {
            let load_address = (change.pid, change.addresses.start);
            if let LoadedCode::Image(module) = &mut change.code {
                module.stamp = nearest_in_time(self.stamps.get(&load_address), change.time).or(module.stamp);
                module.pdb = nearest_in_time(self.pdbs.get(&load_address), change.time);
            }
            if let LoadedCode::Method { module_id, assembly, .. } = &mut change.code {
                *assembly = self.assemblies.get(&(change.pid, *module_id)).cloned();
            }
            let is_first_at_address = seen.insert(load_address);
            if is_first_at_address && change.action != LoadAction::Load {
                loaded_at_start.push(CodeChange {
                    time: Time::MIN,
                    action: LoadAction::Load,
                    ..change.clone()
                });
            }
            if change.action != LoadAction::Rundown {
                later.push(change);
            }
        }
        // A later mapping hides an earlier one. Of two that overlap, the one that was seen first was there at the
        // start, so it is mapped last. Methods can lie within images, so they are mapped after all images.
        loaded_at_start.reverse();
        loaded_at_start.sort_by_key(|change| matches!(change.code, LoadedCode::Method { .. }));
        loaded_at_start.into_iter().chain(later).collect()
    }
}

impl CodeChange {
    /// Maps or unmaps the code in the address space of its process, or of the kernel.
    pub fn apply(&self, out: &mut Collector) {
        let is_kernel = matches!(&self.code, LoadedCode::Image(module) if module.kind.is_kernel());
        let pid = if is_kernel { None } else { Some(self.pid) };
        let addresses = self.addresses.clone();
        if self.action == LoadAction::Unload {
            out.space(pid).unmap(addresses);
            return;
        }
        let mapping = match &self.code {
            LoadedCode::Image(module) => {
                let offset = 0;
                Mapping::new(out.stacks.table.add_module(module.clone()), addresses.start, offset)
            }
            LoadedCode::Method { name, assembly, .. } => {
                // A precompiled method lies within an image. Any other was compiled just in time.
                let host = out.space(pid).mapping_at(addresses.start).cloned();
                let host = host.unwrap_or_else(|| {
                    let mut module = Module::jit(self.pid);
                    if let Some(assembly) = assembly {
                        module.path = SourceOrigin::of_assembly(assembly).module_path(assembly);
                    }
                    Mapping::by_address(out.stacks.table.add_module(module))
                });
                Mapping { name: Some(Symbol::alone(name)), ..host }
            }
        };
        out.map(pid, addresses, mapping);
    }
}
