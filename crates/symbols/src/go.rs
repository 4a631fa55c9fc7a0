//! Reads the functions of a stripped Go program. Go's runtime needs their names for tracebacks, so they stay in the
//! program's `pclntab` table.
//!
//! The layouts are those of `runtime/symtab.go`, from Go 1.16 on, for 64-bit little-endian machines.

use std::ops::Range;

use object::{Object, ObjectSection};
use runlane_trace::base::bytes::{Endian, text, u32_at, u64_at, until_nul};
use runlane_trace::base::limits;

use super::elf::ParsedElf;

// The table's magic numbers, by the release that introduced each layout.
const GO_1_16: u32 = 0xFFFF_FFFA;
const GO_1_18: u32 = 0xFFFF_FFF0;
const GO_1_20: u32 = 0xFFFF_FFF1;
const WORD_BYTES: usize = 8;
/// The offset in the table's header of the *text start*, the address that the functions' offsets count from.
const TEXT_START_OFFSET: usize = 24;

/// Whether `bytes` start like the table: a magic number, two zeros, the minimum size of an instruction, and the size of
/// a pointer.
fn is_table(bytes: &[u8]) -> bool {
    matches!(u32_at(bytes, 0), Some(GO_1_16 | GO_1_18 | GO_1_20))
        && matches!(bytes[4..], [0, 0, 1 | 2 | 4, 8, ..])
}

/// The table's address and its bytes. In a position-independent program, a C linker merges the table with the other
/// constants, so it is searched for.
fn table<'a>(file: &ParsedElf<'a>) -> Option<(u64, &'a [u8])> {
    // Only a Go program has one of these sections.
    file.section_by_name(".go.buildinfo").or_else(|| file.section_by_name(".gopclntab"))?;
    [".gopclntab", ".data.rel.ro.gopclntab", ".data.rel.ro"].into_iter().find_map(|name| {
        let section = file.section_by_name(name)?;
        let bytes = section.data().ok()?;
        let offset = (0..bytes.len()).step_by(WORD_BYTES).find(|&offset| is_table(&bytes[offset..]))?;
        Some((section.address().checked_add(offset as u64)?, &bytes[offset..]))
    })
}

/// The text start. It is in the table's header, or a relocation puts it there. Later releases have it only in the
/// module's data.
fn text_start(file: &ParsedElf, table_address: u64, table: &[u8]) -> Option<u64> {
    const TEXT_START_OFFSET_IN_MODULE: usize = 22 * WORD_BYTES;
    let word_at = |address: u64, bytes: &[u8], offset: usize| {
        let relocated = || {
            let word_address = address.checked_add(offset as u64)?;
            let (_, relocation) = file.dynamic_relocations()?.find(|&(target, _)| target == word_address)?;
            u64::try_from(relocation.addend()).ok()
        };
        u64_at(bytes, offset).filter(|&word| word != 0).or_else(relocated)
    };
    word_at(table_address, table, TEXT_START_OFFSET).or_else(|| {
        let module = file.section_by_name(".go.module")?;
        word_at(module.address(), module.data().ok()?, TEXT_START_OFFSET_IN_MODULE)
    })
}

/// The addresses and the name of each function. `None` if `file` is no Go program.
pub fn functions(file: &ParsedElf) -> Option<Vec<(Range<u64>, String)>> {
    let (address, table) = table(file)?;
    // The header's words follow its first 8 bytes.
    let header_word = |index: usize| usize::try_from(u64_at(table, WORD_BYTES * (1 + index))?).ok();
    // Word 0 is the number of functions. The offsets of the names and of the entries are words 2 and 6 in Go 1.16, and
    // words 3 and 7 later.
    let function_count = header_word(0)?;
    // Go 1.16 has whole addresses where later releases have 32-bit offsets from the text start.
    let (base, names_offset, entries_offset, number_bytes) = match u32_at(table, 0)? {
        GO_1_16 => (0, header_word(2)?, header_word(6)?, 8),
        _ => (text_start(file, address, table)?, header_word(3)?, header_word(7)?, 4),
    };
    let names = table.get(names_offset..)?;
    let entries = table.get(entries_offset..)?;
    let number = |index: usize| Endian::Little.sized_at(entries, index * number_bytes, number_bytes);
    // Each entry is two numbers: a function's start, and the offset of its description. One more start ends the last.
    let function = |entry: usize| {
        let start = base.checked_add(number(2 * entry)?)?;
        let end = base.checked_add(number(2 * entry + 2)?)?;
        let description = entries.get(usize::try_from(number(2 * entry + 1)?).ok()?..)?;
        // A description repeats the function's start, and then has the offset of its name.
        let name = names.get(u32_at(description, number_bytes)? as usize..)?;
        Some((start..end, text(until_nul(&name[..name.len().min(limits::NAME_BYTES)]))))
    };
    Some((0..function_count).map_while(function).filter(|(addresses, _)| !addresses.is_empty()).collect())
}
