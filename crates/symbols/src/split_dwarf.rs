//! Finds the files that hold parts of a binary's DWARF: the `.dwo` and `.dwp` files of `-gsplit-dwarf`, and the file
//! that `dwz` shares among several binaries.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use gimli::{Dwarf, DwarfPackage, EndianArcSlice, RunTimeEndian, SectionId};
use object::Object;
use runlane_trace::base::bytes::text;
use runlane_trace::stacks::Module;

use super::Symbolizer;
use super::elf::{self, Elf, ParsedElf};
use super::files::{as_local, copies_under};
use super::search::ElfFiles;

pub type DwarfReader = EndianArcSlice<RunTimeEndian>;

/// Reads one DWARF section. `name_of` gives its name in this kind of file. A missing or damaged section is empty.
fn section(file: &ParsedElf, id: SectionId, name_of: fn(SectionId) -> Option<&'static str>) -> DwarfReader {
    // The sections listed here are large, and naming frames needs none of them.
    use SectionId::{DebugLoc, DebugLocLists, DebugMacinfo, DebugMacro, DebugNames};
    let is_needed = !matches!(id, DebugLoc | DebugLocLists | DebugMacro | DebugMacinfo | DebugNames);
    let bytes = if is_needed { name_of(id).and_then(|name| elf::section(file, name)) } else { None };
    let endian = if file.is_little_endian() { RunTimeEndian::Little } else { RunTimeEndian::Big };
    DwarfReader::new(Arc::from(bytes.unwrap_or_default()), endian)
}

fn load(file: &ParsedElf, name_of: fn(SectionId) -> Option<&'static str>) -> Option<Dwarf<DwarfReader>> {
    Dwarf::load(|id| Ok::<_, gimli::Error>(section(file, id, name_of))).ok()
}

/// Looks for the further DWARF files of one module, whose binary and debug file have been `found`.
pub struct CompanionFiles<'a> {
    pub symbolizer: &'a Symbolizer,
    pub module: &'a Module,
    pub found: &'a ElfFiles,
}

impl CompanionFiles<'_> {
    /// Where a file may be that a debug file refers to by `path`, which is absolute or relative to the debug file.
    fn candidates_for(&self, path: &str) -> Vec<PathBuf> {
        let mut candidates = Vec::from_iter(as_local(path));
        // Links are resolved, since a link under `.build-id` is not where the file was installed.
        let found_paths = self.found.files().filter_map(|file| file.path.canonicalize().ok());
        for folder in
            found_paths.chain(as_local(&self.module.path)).map(|file_path| file_path.with_file_name(""))
        {
            if path.starts_with('.') {
                candidates.push(folder.join(path));
            }
            candidates.extend(copies_under(&folder, path));
        }
        candidates.extend(self.symbolizer.all_folders().flat_map(|folder| copies_under(folder, path)));
        candidates
    }

    /// The DWARF of `file`, joined to what dwz moved out of it.
    pub fn dwarf_of(&self, file: &ParsedElf) -> Option<Dwarf<DwarfReader>> {
        let mut dwarf = load(file, |id| Some(id.name()))?;
        if let Ok(Some((path, build_id))) = file.gnu_debugaltlink() {
            let mut candidates = self.candidates_for(&text(path));
            candidates.extend(self.symbolizer.paths_by_build_id(
                self.module,
                build_id,
                &["debug", "debuginfo"],
            ));
            let shared = candidates
                .iter()
                .filter_map(|candidate| Elf::open(candidate).ok())
                .find(|file| file.has_id(build_id));
            if let Some(shared) = shared.and_then(|shared| load(&shared.parsed().ok()?, |id| Some(id.name())))
            {
                dwarf.set_sup(shared);
            }
        }
        Some(dwarf)
    }

    /// The `.dwp` package with all the binary's split units. Each unit is found by its id, so a stale file does no
    /// harm.
    pub fn package(&self) -> Option<DwarfPackage<DwarfReader>> {
        let open = |candidate: &PathBuf| {
            let elf = Elf::open(candidate).ok()?;
            let file = elf.parsed().ok()?;
            // `section` always gives an empty reader for `DebugLoc`, and `DwarfPackage::load` needs an empty one.
            let empty = section(&file, SectionId::DebugLoc, SectionId::dwo_name);
            DwarfPackage::load(|id| Ok::<_, gimli::Error>(section(&file, id, SectionId::dwo_name)), empty)
                .ok()
        };
        self.candidates_for(&format!("{}.dwp", self.module.path)).iter().find_map(open)
    }

    /// Loads one split unit, from the `.dwo` that the compiler wrote beside its object file.
    pub fn split_unit(&self, wanted: &addr2line::SplitDwarfLoad<DwarfReader>) -> Option<Dwarf<DwarfReader>> {
        let name = text(wanted.path.as_ref()?);
        let path = match &wanted.comp_dir {
            Some(folder) if !name.starts_with('/') => format!("{}/{name}", text(folder)),
            _ => name,
        };
        let open = |candidate: &Path| {
            let mut dwarf = load(&Elf::open(candidate).ok()?.parsed().ok()?, SectionId::dwo_name)?;
            dwarf.make_dwo(&wanted.parent);
            let mut headers = dwarf.units();
            while let Some(header) = headers.next().ok()? {
                if dwarf.unit(header).ok()?.dwo_id == Some(wanted.dwo_id) {
                    return Some(dwarf);
                }
            }
            None
        };
        self.candidates_for(&path).iter().find_map(|candidate| open(candidate))
    }
}
