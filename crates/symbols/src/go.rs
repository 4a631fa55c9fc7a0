//! The functions of a stripped Go program. Its runtime needs their names for tracebacks, so they stay in its `pclntab`.
//!
//! The layouts are those of `runtime/symtab.go`, from Go 1.16 on, for 64-bit little-endian machines.

use std::ops::Range;

use object::{Object, ObjectSection};
use runlane_trace::base::bytes::{text, u32_at, u64_at, until_nul};

use super::elf::Parsed;

const GO_1_16: u32 = 0xFFFF_FFFA;
const GO_1_18: u32 = 0xFFFF_FFF0;
const GO_1_20: u32 = 0xFFFF_FFF1;
/// Where the header has the address that the functions' offsets count from.
const TEXT_START_AT: usize = 24;

/// A magic number, two zeros, the least size of an instruction and the size of a pointer.
fn is_table(bytes: &[u8]) -> bool {
    matches!(u32_at(bytes, 0), Some(GO_1_16 | GO_1_18 | GO_1_20))
        && matches!(bytes[4..], [0, 0, 1 | 2 | 4, 8, ..])
}

/// Its address and its bytes. A C linker merges it into the other constants of a position-independent program.
fn table<'a>(file: &Parsed<'a>) -> Option<(u64, &'a [u8])> {
    file.section_by_name(".go.buildinfo").or_else(|| file.section_by_name(".gopclntab"))?;
    [".gopclntab", ".data.rel.ro.gopclntab", ".data.rel.ro"].into_iter().find_map(|name| {
        let section = file.section_by_name(name)?;
        let bytes = section.data().ok()?;
        let at = (0..bytes.len()).step_by(8).find(|&at| is_table(&bytes[at..]))?;
        Some((section.address().checked_add(at as u64)?, &bytes[at..]))
    })
}

/// The header has it, or else the loader puts it there. Later releases have it only in the module's data.
fn text_start(file: &Parsed, table_address: u64, table: &[u8]) -> Option<u64> {
    const TEXT_IN_MODULE_DATA_AT: usize = 22 * 8;
    let word_at = |address: u64, bytes: &[u8], at: usize| {
        let relocated = || {
            let place = address.checked_add(at as u64)?;
            let (_, relocation) = file.dynamic_relocations()?.find(|&(target, _)| target == place)?;
            u64::try_from(relocation.addend()).ok()
        };
        u64_at(bytes, at).filter(|&word| word != 0).or_else(relocated)
    };
    word_at(table_address, table, TEXT_START_AT).or_else(|| {
        let module = file.section_by_name(".go.module")?;
        word_at(module.address(), module.data().ok()?, TEXT_IN_MODULE_DATA_AT)
    })
}

/// `None` if it is no Go program.
pub fn functions(file: &Parsed) -> Option<Vec<(Range<u64>, String)>> {
    let (address, table) = table(file)?;
    let field = |number: usize| usize::try_from(u64_at(table, 8 + 8 * number)?).ok();
    // Go 1.16 has whole addresses where later releases have 32-bit offsets.
    let (base, names_at, entries_at, width) = match u32_at(table, 0)? {
        GO_1_16 => (0, field(2)?, field(6)?, 8),
        _ => (text_start(file, address, table)?, field(3)?, field(7)?, 4),
    };
    let (names, entries) = table.get(names_at..).zip(table.get(entries_at..))?;
    let number = |at: usize| match width {
        8 => u64_at(entries, at * 8),
        _ => u32_at(entries, at * 4).map(u64::from),
    };
    // Each entry is a function's start and the place of its description, and one more start ends the last.
    let function = |entry: usize| {
        let addresses = base.checked_add(number(2 * entry)?)?..base.checked_add(number(2 * entry + 2)?)?;
        let description = entries.get(usize::try_from(number(2 * entry + 1)?).ok()?..)?;
        let name = names.get(u32_at(description, width)? as usize..)?;
        Some((addresses, text(until_nul(&name[..name.len().min(runlane_trace::base::limits::NAME_BYTES)]))))
    };
    Some((0..field(0)?).map_while(function).filter(|(addresses, _)| !addresses.is_empty()).collect())
}
