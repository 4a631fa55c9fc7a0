//! The files that a binary's DWARF leaves parts of itself in: the `.dwo` and `.dwp` of `-gsplit-dwarf`, and the
//! file that dwz shares among several binaries.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use gimli::{Dwarf, DwarfPackage, EndianRcSlice, RunTimeEndian, SectionId};
use object::Object;
use runlane_trace::base::bytes::text;
use runlane_trace::stacks::Module;

use super::Symbolizer;
use super::elf::{self, Elf, Parsed};
use super::files::{as_local, copies_under};
use super::search::Found;

pub type Reader = EndianRcSlice<RunTimeEndian>;

/// `name_of` gives a section's name in this kind of file. A missing or damaged section is empty.
fn section(file: &Parsed, id: SectionId, name_of: fn(SectionId) -> Option<&'static str>) -> Reader {
    // These are large, and say only where variables are.
    use SectionId::{DebugLoc, DebugLocLists, DebugMacinfo, DebugMacro, DebugNames};
    let is_needed = !matches!(id, DebugLoc | DebugLocLists | DebugMacro | DebugMacinfo | DebugNames);
    let bytes = name_of(id).filter(|_| is_needed).and_then(|name| elf::section(file, name));
    let endian = if file.is_little_endian() { RunTimeEndian::Little } else { RunTimeEndian::Big };
    Reader::new(Rc::from(bytes.unwrap_or_default()), endian)
}

fn load(file: &Parsed, name_of: fn(SectionId) -> Option<&'static str>) -> Option<Dwarf<Reader>> {
    Dwarf::load(|id| Ok::<_, gimli::Error>(section(file, id, name_of))).ok()
}

/// Looks for the other files of one module.
pub struct Companions<'a> {
    pub symbolizer: &'a Symbolizer,
    pub module: &'a Module,
    pub found: &'a Found,
}

impl Companions<'_> {
    /// `path` is as a debug file gives it: whole, or from its own folder.
    fn places_of(&self, path: &str) -> Vec<PathBuf> {
        let mut places = Vec::from_iter(as_local(path));
        // A link under `.build-id` is not where the file was installed.
        let own_paths = self.found.files().filter_map(|file| file.path.canonicalize().ok());
        for folder in own_paths.chain(as_local(&self.module.path)).map(|own| own.with_file_name("")) {
            if path.starts_with('.') {
                places.push(folder.join(path));
            }
            places.extend(copies_under(&folder, path));
        }
        places.extend(self.symbolizer.all_folders().flat_map(|folder| copies_under(folder, path)));
        places
    }

    /// The DWARF of `file`, joined to what dwz moved out of it.
    pub fn dwarf_of(&self, file: &Parsed) -> Option<Dwarf<Reader>> {
        let mut dwarf = load(file, |id| Some(id.name()))?;
        if let Ok(Some((path, build_id))) = file.gnu_debugaltlink() {
            let mut places = self.places_of(&text(path));
            places.extend(self.symbolizer.filed_by_id(self.module, build_id, &["debug", "debuginfo"]));
            let shared =
                places.iter().filter_map(|place| Elf::open(place).ok()).find(|file| file.has_id(build_id));
            if let Some(shared) = shared.and_then(|shared| load(&shared.parsed().ok()?, |id| Some(id.name())))
            {
                dwarf.set_sup(shared);
            }
        }
        Some(dwarf)
    }

    /// All the binary's split units in one file. Each is found by its id, so a stale file does no harm.
    pub fn package(&self) -> Option<DwarfPackage<Reader>> {
        let open = |place: &PathBuf| {
            let elf = Elf::open(place).ok()?;
            let file = elf.parsed().ok()?;
            let empty = section(&file, SectionId::DebugLoc, SectionId::dwo_name);
            DwarfPackage::load(|id| Ok::<_, gimli::Error>(section(&file, id, SectionId::dwo_name)), empty)
                .ok()
        };
        self.places_of(&format!("{}.dwp", self.module.path)).iter().find_map(open)
    }

    /// One unit, from the `.dwo` that the compiler wrote beside its object file.
    pub fn split_unit(&self, wanted: &addr2line::SplitDwarfLoad<Reader>) -> Option<Dwarf<Reader>> {
        let name = text(wanted.path.as_ref()?);
        let path = match &wanted.comp_dir {
            Some(folder) if !name.starts_with('/') => format!("{}/{name}", text(folder)),
            _ => name,
        };
        let open = |place: &Path| {
            let mut dwarf = load(&Elf::open(place).ok()?.parsed().ok()?, SectionId::dwo_name)?;
            dwarf.make_dwo(&wanted.parent);
            let mut headers = dwarf.units();
            while let Some(header) = headers.next().ok()? {
                if dwarf.unit(header).ok()?.dwo_id == Some(wanted.dwo_id) {
                    return Some(dwarf);
                }
            }
            None
        };
        self.places_of(&path).iter().find_map(|place| open(place))
    }
}
