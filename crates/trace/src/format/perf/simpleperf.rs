//! The symbols that simpleperf stores in its files: those that its samples hit.

use rustc_hash::FxHashMap;

use super::Perf;
use super::header::feature;
use super::mappings::{ANDROID_JIT_NAME, Mappings};
use crate::base::bytes::{Cursor, Endian, text};
use crate::base::error::Fallible;
use crate::base::{limits, wire};
use crate::stacks::{Frame, Kallsyms, Module, ModuleKind, StackTable, Symbol, SymbolList};

const KERNEL: u64 = 0;
const ELF: u64 = 2;
const DEX: u64 = 3;

#[derive(Default)]
struct File {
    path: String,
    kind: u64,
    /// Of its code, as it was linked.
    lowest_address: u64,
    /// Where that lies in the file. Old versions take it to be where the mapping starts.
    lowest_offset: Option<u64>,
    symbols: SymbolList,
}

pub fn name_frames(perf: &Perf, mappings: &Mappings, table: &mut StackTable) -> Fallible<()> {
    let mut files: FxHashMap<String, File> = FxHashMap::default();
    let parsers = [plain_entry, protobuf_entry];
    for (bit, parse) in [feature::SIMPLEPERF_FILES, feature::SIMPLEPERF_FILES2].into_iter().zip(parsers) {
        let entries = perf.header.feature(&perf.source, bit)?;
        let mut entries = Cursor::new(&entries, Endian::Little);
        for file in std::iter::from_fn(|| entries.sized32()).filter_map(parse) {
            files.insert(file.path.clone(), File { symbols: file.symbols.sorted(), ..file });
        }
    }
    table.name_frames(|module: &Module, frame: &Frame| {
        let file = files.get(module.path.trim_end_matches(ANDROID_JIT_NAME))?;
        let offset = frame.instruction()?;
        let address = match file.kind {
            // An interpreter's frames are at their calls, not after them.
            DEX => frame.offset?,
            KERNEL => offset,
            ELF if module.kind == ModuleKind::Jit => offset,
            ELF => {
                let lowest_offset = file.lowest_offset.or(mappings.code_offsets.get(&file.path).copied())?;
                offset.wrapping_sub(lowest_offset).wrapping_add(file.lowest_address)
            }
            _ => return None,
        };
        file.symbols.name_at(address).map(Symbol::alone)
    });
    if let Some(record) = &perf.stacks.kallsyms {
        const BEFORE_TEXT: u64 = 12;
        let length = limits::check_record(
            "its kernel symbols",
            (record.end - record.start).saturating_sub(BEFORE_TEXT),
        )?;
        let kallsyms =
            Kallsyms::parse(&text(&perf.records.bytes(record.start + BEFORE_TEXT, length as u64)?));
        table.name_frames(|module, frame| kallsyms.symbol_of(module, frame));
    }
    Ok(())
}

fn plain_entry(bytes: &[u8]) -> Option<File> {
    let mut rest = Cursor::new(bytes, Endian::Little);
    let mut file = File {
        path: text(rest.string()?),
        kind: rest.u32()?.into(),
        lowest_address: rest.u64()?,
        ..File::default()
    };
    for _ in 0..rest.u32()? {
        file.symbols.add(rest.u64()?, rest.u32()?.into(), &text(rest.string()?));
    }
    file.lowest_offset = rest.u64().filter(|&offset| offset != u64::MAX);
    Some(file)
}

fn protobuf_entry(bytes: &[u8]) -> Option<File> {
    let number = |message: &[u8], field: u32| wire::number(message, field).unwrap_or(0);
    let mut file = File {
        path: text(wire::find(bytes, 1)?.bytes),
        kind: number(bytes, 2),
        lowest_address: number(bytes, 3),
        lowest_offset: wire::find(bytes, 6)
            .map(|elf| number(elf.bytes, 1))
            .filter(|&offset| offset != u64::MAX),
        ..File::default()
    };
    for symbol in wire::fields(bytes).filter(|field| field.number == 4).map(|field| field.bytes) {
        file.symbols.add(number(symbol, 1), number(symbol, 2), &text(wire::find(symbol, 3)?.bytes));
    }
    Some(file)
}
