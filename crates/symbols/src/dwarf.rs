//! Looks up addresses of an ELF file in its DWARF and its symbol tables, giving functions (inlined ones too) and lines.

use std::cell::LazyCell;
use std::sync::Arc;

use addr2line::{Context, LookupContinuation, LookupResult, SplitDwarfLoad};
use gimli::Dwarf;
use object::Object;
use runlane_trace::base::limits;
use runlane_trace::base::monitor::Monitor;
use runlane_trace::stacks::{Symbol, Symbols};

use super::demangle::demangled;
use super::elf::{self, ParsedElf};
use super::go::FunctionTable;
use super::split_dwarf::{CompanionFiles, DwarfReader};

/// Finds a compilation unit that `-gsplit-dwarf` put in another file.
type FindUnit<'a> = &'a dyn Fn(&SplitDwarfLoad<DwarfReader>) -> Option<Dwarf<DwarfReader>>;

/// The symbols at each of `addresses`, which are those that the binary was linked for. `files` are a binary, its debug
/// file, or both. Once `monitor` is stopped, the remaining addresses get `None`.
pub fn resolve(
    files: &[ParsedElf],
    companions: &CompanionFiles,
    addresses: &[Option<u64>],
    monitor: &Monitor,
) -> Vec<Option<Symbols>> {
    let functions = elf::functions(files);
    let debug = files.iter().find(|file| file.has_debug_symbols());
    let context = companions.take_parsed().or_else(|| Context::from_dwarf(companions.dwarf_of(debug?)?).ok());
    let go_table = if debug.is_none() { files.iter().find_map(FunctionTable::of) } else { None };
    let package = LazyCell::new(|| companions.package());
    let find_unit = |wanted: &SplitDwarfLoad<DwarfReader>| {
        let packaged =
            package.as_ref().and_then(|package| package.find_cu(wanted.dwo_id, &wanted.parent).ok()?);
        packaged.or_else(|| companions.split_unit(wanted))
    };
    let lookup = |address: &Option<u64>| -> Option<Symbols> {
        let address = (*address)?;
        if monitor.is_stopped() {
            return None;
        }
        if let Some(symbols) = go_table.as_ref().and_then(|table| table.symbols_at(address)) {
            return Some(symbols.into());
        }
        let mut symbols =
            context.as_ref().and_then(|context| symbols_at(context, address, &find_unit)).unwrap_or_default();
        // The outermost function takes its name from the symbol table, as it does in perf and in debuggers.
        if let Some(name) = functions.name_at(address) {
            let (file, line) =
                symbols.pop().map_or((None, None), |outermost| (outermost.file, outermost.line));
            let (mangled, plt_suffix) = name.split_at(name.strip_suffix("@plt").unwrap_or(name).len());
            symbols.push(Symbol { function: (demangled(mangled) + plt_suffix).into(), file, line });
        }
        symbols.retain(|symbol| !symbol.function.is_empty());
        (!symbols.is_empty()).then(|| symbols.into())
    };
    addresses.iter().map(lookup).collect()
}

/// What the DWARF says of `address`: any inlined functions, innermost first, then the function that holds them.
fn symbols_at(context: &Context<DwarfReader>, address: u64, find_unit: FindUnit) -> Option<Vec<Symbol>> {
    let mut lookup = context.find_frames(address);
    let mut frames = loop {
        match lookup {
            LookupResult::Output(frames) => break frames.ok()?,
            LookupResult::Load { load, continuation } => {
                lookup = continuation.resume(find_unit(&load).map(Arc::new))
            }
        }
    };
    let mut symbols = Vec::new();
    while let Some(frame) = frames.next().ok()?
        && symbols.len() < limits::STACK_DEPTH
    {
        let name = frame.function.as_ref().and_then(|function| function.raw_name().ok()).unwrap_or_default();
        let (file, line) = frame.location.map_or((None, None), |location| (location.file, location.line));
        symbols.push(Symbol {
            function: demangled(&name).into(),
            file: file.map(Into::into),
            line: line.filter(|&line| line > 0),
        });
    }
    Some(symbols)
}
