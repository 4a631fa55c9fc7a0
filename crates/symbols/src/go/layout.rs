//! Finds where Go's runtime keeps its goroutines, from a program's DWARF.

use std::borrow::Cow;

use gimli::{AttributeValue, Dwarf, EndianSlice, LittleEndian, SectionId};
use runlane_trace::base::bytes::{text, u64_at};
use rustc_hash::FxHashMap;

use crate::elf::{self, ParsedElf};

/// Addresses in the process, and offsets in a `runtime.g`.
#[derive(Clone, Copy, Debug)]
pub struct GoroutineLayout {
    /// The slice of pointers to all goroutines.
    pub all: u64,
    /// The array of the texts for `wait_reason`.
    pub reason_texts: u64,
    pub status: u64,
    pub wait_reason: u64,
    pub stack_end: u64,
    // The registers that a parked goroutine resumes with.
    pub instruction: u64,
    pub stack_pointer: u64,
    pub frame_pointer: u64,
}

const VARIABLES: [&str; 2] = ["runtime.allgs", "runtime.waitReasonStrings"];
const STRUCTS: [&str; 3] = ["runtime.g", "runtime.gobuf", "runtime.stack"];

/// The addresses of [`VARIABLES`], and the offsets of the fields of [`STRUCTS`] under names like `runtime.g.sched`.
fn addresses_and_offsets(dwarf: &Dwarf<EndianSlice<LittleEndian>>) -> Option<FxHashMap<String, u64>> {
    let mut found = FxHashMap::default();
    let mut headers = dwarf.units();
    while let Some(header) = headers.next().ok()? {
        let abbreviations = dwarf.abbreviations(&header).ok()?;
        let mut entries = header.entries(&abbreviations);
        let mut open_struct: Option<&str> = None;
        while let Some(entry) = entries.next_dfs().ok()? {
            let name = match entry.attr_value(gimli::DW_AT_name) {
                Some(AttributeValue::String(name)) => name.slice(),
                _ => b"",
            };
            let among = |names: &[&'static str]| names.iter().copied().find(|own| own.as_bytes() == name);
            match entry.tag() {
                // The linker puts all types in the runtime's unit.
                gimli::DW_TAG_compile_unit if name != b"runtime" => break,
                gimli::DW_TAG_member => {
                    if let Some(owner) = open_struct {
                        let offset = entry.attr_value(gimli::DW_AT_data_member_location)?.udata_value()?;
                        found.insert(format!("{owner}.{}", text(name)), offset);
                    }
                }
                gimli::DW_TAG_structure_type => open_struct = among(&STRUCTS),
                gimli::DW_TAG_variable if let Some(variable) = among(&VARIABLES) => {
                    // The location is `DW_OP_addr` and an address.
                    let location = entry.attr_value(gimli::DW_AT_location)?.exprloc_value()?;
                    found.insert(variable.to_owned(), u64_at(location.0.slice(), 1)?);
                }
                _ => open_struct = None,
            }
        }
    }
    Some(found)
}

impl GoroutineLayout {
    /// `bias` is how far from the addresses that it was linked for the program was loaded.
    pub(crate) fn of(file: &ParsedElf, bias: u64) -> Option<GoroutineLayout> {
        let info = elf::section(file, ".debug_info")?;
        let abbreviations = elf::section(file, ".debug_abbrev")?;
        let nothing = Cow::default();
        let section = |id: SectionId| {
            let bytes = match id {
                SectionId::DebugInfo => &info,
                SectionId::DebugAbbrev => &abbreviations,
                _ => &nothing,
            };
            Ok::<_, ()>(EndianSlice::new(bytes, LittleEndian))
        };
        let found = addresses_and_offsets(&Dwarf::load(section).ok()?)?;
        let get = |name: &str| found.get(name).copied();
        let saved = |register: &str| get("runtime.g.sched")?.checked_add(get(register)?);
        Some(GoroutineLayout {
            all: get(VARIABLES[0])?.wrapping_add(bias),
            reason_texts: get(VARIABLES[1])?.wrapping_add(bias),
            status: get("runtime.g.atomicstatus")?,
            wait_reason: get("runtime.g.waitreason")?,
            stack_end: get("runtime.g.stack")?.checked_add(get("runtime.stack.hi")?)?,
            instruction: saved("runtime.gobuf.pc")?,
            stack_pointer: saved("runtime.gobuf.sp")?,
            frame_pointer: saved("runtime.gobuf.bp")?,
        })
    }
}
