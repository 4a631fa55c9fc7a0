//! Names frames from the symbols that simpleperf, Android's profiler, stores in its files. It keeps only the symbols
//! that its samples hit.

use rustc_hash::FxHashMap;

use super::mappings::{ANDROID_JIT_NAME, Mappings};
use crate::base::bytes::{Cursor, Endian, text};
use crate::base::error::Fallible;
use crate::base::{limits, wire};
use crate::format::perf::file::PerfFile;
use crate::format::perf::header::feature;
use crate::stacks::{Frame, Kallsyms, Module, ModuleKind, StackTable, Symbol, SymbolList};

// simpleperf's kinds of file.
const KERNEL: u64 = 0;
const ELF: u64 = 2;
const DEX: u64 = 3;

/// One binary, and the symbols that simpleperf kept of it.
#[derive(Default)]
struct SymbolFile {
    path: String,
    kind: u64,
    /// The address at which the file's code starts, as it was linked.
    lowest_address: u64,
    /// The file offset of that address. Old versions omit it, and take it to be where the mapping starts.
    lowest_offset: Option<u64>,
    symbols: SymbolList,
}

/// Names the frames in `table` from simpleperf's lists of files and its copy of kallsyms, if the trace has them.
pub fn name_frames(perf: &PerfFile, mappings: &Mappings, table: &mut StackTable) -> Fallible<()> {
    let mut files: FxHashMap<String, SymbolFile> = FxHashMap::default();
    let parsers = [plain_entry, protobuf_entry];
    for (bit, parse) in [feature::SIMPLEPERF_FILES, feature::SIMPLEPERF_FILES2].into_iter().zip(parsers) {
        let entries = perf.header.feature(&perf.source, bit)?;
        let mut entries = Cursor::new(&entries, Endian::Little);
        for file in std::iter::from_fn(|| entries.sized32()).filter_map(parse) {
            files.insert(file.path.clone(), SymbolFile { symbols: file.symbols.sorted(), ..file });
        }
    }
    table.name_frames(|module: &Module, frame: &Frame| {
        let file = files.get(module.path.trim_end_matches(ANDROID_JIT_NAME))?;
        let offset = frame.instruction()?;
        let address = match file.kind {
            // An interpreter's frame points at its call and not after it, so its offset is used unadjusted.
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
        /// The record's header and the text's length.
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

/// Parses a file's entry in the older feature, `SIMPLEPERF_FILES`.
fn plain_entry(bytes: &[u8]) -> Option<SymbolFile> {
    let mut rest = Cursor::new(bytes, Endian::Little);
    let mut file = SymbolFile {
        path: text(rest.string()?),
        kind: rest.u32()?.into(),
        lowest_address: rest.u64()?,
        ..SymbolFile::default()
    };
    for _ in 0..rest.u32()? {
        let address = rest.u64()?;
        let length = rest.u32()?;
        file.symbols.add(address, length.into(), &text(rest.string()?));
    }
    file.lowest_offset = rest.u64().filter(|&offset| offset != u64::MAX);
    Some(file)
}

/// Parses a file's entry in the newer feature, `SIMPLEPERF_FILES2`.
fn protobuf_entry(bytes: &[u8]) -> Option<SymbolFile> {
    const PATH: u32 = 1;
    const KIND: u32 = 2;
    const LOWEST_ADDRESS: u32 = 3;
    const SYMBOL: u32 = 4;
    const ELF_DETAILS: u32 = 6;
    const ELF_LOWEST_OFFSET: u32 = 1;
    const SYMBOL_ADDRESS: u32 = 1;
    const SYMBOL_LENGTH: u32 = 2;
    const SYMBOL_NAME: u32 = 3;
    let number = |message: &[u8], field: u32| wire::number(message, field).unwrap_or(0);
    let mut file = SymbolFile {
        path: text(wire::find(bytes, PATH)?.bytes),
        kind: number(bytes, KIND),
        lowest_address: number(bytes, LOWEST_ADDRESS),
        lowest_offset: wire::find(bytes, ELF_DETAILS)
            .map(|elf| number(elf.bytes, ELF_LOWEST_OFFSET))
            .filter(|&offset| offset != u64::MAX),
        ..SymbolFile::default()
    };
    for symbol in wire::fields(bytes).filter(|field| field.number == SYMBOL).map(|field| field.bytes) {
        let name = text(wire::find(symbol, SYMBOL_NAME)?.bytes);
        file.symbols.add(number(symbol, SYMBOL_ADDRESS), number(symbol, SYMBOL_LENGTH), &name);
    }
    Some(file)
}
