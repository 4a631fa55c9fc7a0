//! Reads the functions and lines of a stripped Go program. Go's runtime needs them for tracebacks, so they stay in the
//! program's `pclntab` table.
//!
//! The layouts are those of `runtime/symtab.go`, from Go 1.16 on, for 64-bit little-endian machines.

use std::ops::Range;

use object::{Object, ObjectSection};
use runlane_trace::base::bytes::{Endian, text, u32_at, u64_at, until_nul};
use runlane_trace::base::limits;
use runlane_trace::stacks::Symbol;

use crate::elf::ParsedElf;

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
    if !super::is_go(file) {
        return None;
    }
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

/// The data that functions' descriptions point into. The module's data has its address after that of the constants.
fn function_data<'a>(file: &ParsedElf<'a>, table_address: u64) -> Option<&'a [u8]> {
    /// That field is among this many words, in every release.
    const SEARCHED_WORDS: usize = 48;
    let constants = file.section_by_name(".rodata")?.address();
    let address = [".go.module", ".noptrdata"].into_iter().find_map(|name| {
        let words = file.section_by_name(name)?.data().ok()?.as_chunks::<WORD_BYTES>().0;
        let module = &words[words.iter().position(|&word| u64::from_le_bytes(word) == table_address)?..];
        let searched = &module[..module.len().min(SEARCHED_WORDS)];
        let index = searched.iter().rposition(|&word| u64::from_le_bytes(word) == constants)?;
        Some(u64::from_le_bytes(*module.get(index + 1)?))
    })?;
    let section = file.sections().find(|own| address.wrapping_sub(own.address()) < own.size())?;
    section.data().ok()?.get((address - section.address()) as usize..)
}

fn varint(bytes: &mut &[u8]) -> Option<u32> {
    let length = bytes.iter().take(5).position(|&byte| byte < 0x80)? + 1;
    let digits = bytes.split_off(..length)?;
    Some(digits.iter().rev().fold(0, |value, &byte| value << 7 | u32::from(byte & 0x7F)))
}

pub struct FunctionTable<'a> {
    magic: u32,
    /// The size of the smallest instruction.
    quantum: u64,
    /// What the entries' addresses count from.
    base: u64,
    /// Go 1.16 has whole addresses where later releases have 32-bit offsets from the text start.
    number_bytes: usize,
    function_count: usize,
    names: &'a [u8],
    /// For each file of each compilation unit, the offset of its name in `files`.
    units: &'a [u8],
    files: &'a [u8],
    /// The tables that give a value, such as a line, for each instruction of a function.
    values: &'a [u8],
    /// Two numbers for each function: its start, and the offset of its description. One more start ends the last.
    entries: &'a [u8],
    /// Empty if it was not found. Inlined functions then go by the one that holds them.
    function_data: &'a [u8],
}

/// A function's description, after its start. The offsets below are of its 32-bit fields.
#[derive(Clone, Copy)]
struct Description<'a>(&'a [u8]);

impl Description<'_> {
    const NAME: usize = 0;
    const FRAME_SIZES: usize = 12;
    const FILES: usize = 16;
    const LINES: usize = 20;
    const VALUE_TABLE_COUNT: usize = 24;
    const UNIT: usize = 28;
}

impl<'a> FunctionTable<'a> {
    /// `None` if `file` is no Go program.
    pub fn of(file: &ParsedElf<'a>) -> Option<FunctionTable<'a>> {
        let (address, table) = table(file)?;
        let magic = u32_at(table, 0)?;
        // The header's words follow its first 8 bytes. Go 1.16 lacks the third, the text start.
        let header_word = |index: usize| usize::try_from(u64_at(table, WORD_BYTES * (1 + index))?).ok();
        let part = |index: usize| table.get(header_word(index + if magic == GO_1_16 { 2 } else { 3 })?..);
        Some(FunctionTable {
            magic,
            quantum: table[6].into(),
            base: if magic == GO_1_16 { 0 } else { text_start(file, address, table)? },
            number_bytes: if magic == GO_1_16 { 8 } else { 4 },
            function_count: header_word(0)?.min(table.len()),
            names: part(0)?,
            units: part(1)?,
            files: part(2)?,
            values: part(3)?,
            entries: part(4)?,
            function_data: if magic == GO_1_16 {
                &[]
            } else {
                function_data(file, address).unwrap_or_default()
            },
        })
    }

    fn number(&self, index: usize) -> Option<u64> {
        Endian::Little.sized_at(self.entries, index * self.number_bytes, self.number_bytes)
    }

    /// The function that holds `address`, and the offset of that address in it.
    fn function_at(&self, address: u64) -> Option<(Description<'a>, u64)> {
        let offset = address.checked_sub(self.base)?;
        let mut range = 0..self.function_count;
        while range.len() > 1 {
            let middle = range.start.midpoint(range.end);
            range = if self.number(2 * middle)? <= offset { middle..range.end } else { range.start..middle };
        }
        let entry = 2 * range.start;
        let within =
            offset.checked_sub(self.number(entry)?).filter(|_| Some(offset) < self.number(entry + 2))?;
        let description = self.entries.get(usize::try_from(self.number(entry + 1)?).ok()?..)?;
        Some((Description(description.get(self.number_bytes..)?), within))
    }

    /// Each value of the table whose offset is in the description's `field`, with the offset in the function up to which
    /// it holds.
    fn steps(&self, function: Description, field: usize) -> impl Iterator<Item = (u64, i32)> + use<'a> {
        let table_offset = u32_at(function.0, field).filter(|&offset| offset != 0);
        let mut bytes =
            table_offset.and_then(|offset| self.values.get(offset as usize..)).unwrap_or_default();
        let quantum = self.quantum;
        let mut value = -1_i32;
        let mut end = 0;
        // Each step is a zigzag change of the value, and the length of the code that has the new value.
        std::iter::from_fn(move || {
            let change = varint(&mut bytes).filter(|&change| change != 0 || end == 0)?;
            value = value.wrapping_add((change >> 1) as i32 ^ -((change & 1) as i32));
            end += u64::from(varint(&mut bytes)?) * quantum;
            Some((end, value))
        })
    }

    fn value(&self, function: Description, field: usize, within: u64) -> Option<u32> {
        let (_, value) = self.steps(function, field).find(|&(end, _)| within < end)?;
        u32::try_from(value).ok()
    }

    /// The code, in order, in which a function has no frame. Following frame pointers from there would skip its caller.
    pub fn frameless_code(&self) -> Vec<Range<u64>> {
        /// Bounds the work in a damaged table whose functions all share one long list of steps.
        const MAX_STEPS_PER_FUNCTION: usize = 256;
        let mut ranges = Vec::new();
        for start in
            (0..self.function_count).map_while(|index| self.base.checked_add(self.number(2 * index)?))
        {
            let Some((function, _)) = self.function_at(start) else { continue };
            let mut from = start;
            for (end, frame_bytes) in
                self.steps(function, Description::FRAME_SIZES).take(MAX_STEPS_PER_FUNCTION)
            {
                let to = start.saturating_add(end);
                if frame_bytes == 0 {
                    ranges.push(from..to);
                }
                from = to;
            }
        }
        ranges
    }

    fn symbol(&self, function: Description, name_offset: u32, within: u64) -> Option<Symbol> {
        let name_in = |texts: &[u8], offset: u32| {
            let rest = texts.get(offset as usize..)?;
            Some(text(until_nul(&rest[..rest.len().min(limits::NAME_BYTES)])))
        };
        let file = || {
            let index = u32_at(function.0, Description::UNIT)?.checked_add(self.value(
                function,
                Description::FILES,
                within,
            )?)?;
            name_in(self.files, u32_at(self.units, 4 * index as usize)?)
        };
        Some(Symbol {
            function: name_in(self.names, name_offset)?.into(),
            file: file().map(Into::into),
            line: self.value(function, Description::LINES, within),
        })
    }

    /// Returns the offset of an inlined function's name, and an instruction that has the source position of its call.
    /// `None` unless the instruction at the offset `within` of `function` is inlined code.
    fn inlined_at(&self, function: Description, within: u64) -> Option<(u32, u64)> {
        const INLINING_VALUES: usize = 2;
        const INLINING_DATA: usize = 3;
        // The fixed fields end with the number of offsets of data. The offsets of value tables come before those.
        let (fixed_bytes, call_bytes, name_field) =
            if self.magic == GO_1_20 { (40, 16, 4) } else { (36, 20, 12) };
        let table_count = u32_at(function.0, Description::VALUE_TABLE_COUNT)? as usize;
        if table_count <= INLINING_VALUES || usize::from(*function.0.get(fixed_bytes - 1)?) <= INLINING_DATA {
            return None;
        }
        let index = self.value(function, fixed_bytes + 4 * INLINING_VALUES, within)? as usize;
        let calls = u32_at(function.0, fixed_bytes + 4 * (table_count + INLINING_DATA))? as usize;
        let call = self.function_data.get(calls + index * call_bytes..)?;
        Some((u32_at(call, name_field)?, u32_at(call, name_field + 4)?.into()))
    }

    /// Any inlined functions at `address`, innermost first, and then the function that holds them.
    pub fn symbols_at(&self, address: u64) -> Option<Vec<Symbol>> {
        let (function, mut within) = self.function_at(address)?;
        let mut symbols = Vec::new();
        while symbols.len() < limits::STACK_DEPTH
            && let Some((name_offset, call)) = self.inlined_at(function, within)
        {
            symbols.push(self.symbol(function, name_offset, within)?);
            within = call;
        }
        symbols.push(self.symbol(function, u32_at(function.0, Description::NAME)?, within)?);
        Some(symbols)
    }
}
