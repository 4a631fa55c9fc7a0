//! The functions, inlined ones too, and the lines at addresses of an ELF file.

use std::cell::LazyCell;
use std::sync::Arc;

use addr2line::{Context, LookupContinuation, LookupResult, SplitDwarfLoad};
use gimli::Dwarf;
use object::Object;
use runlane_trace::base::limits;
use runlane_trace::base::monitor::Monitor;
use runlane_trace::stacks::{Symbol, Symbols};

use super::demangle::demangled;
use super::elf::{self, Parsed};
use super::split_dwarf::{Companions, Reader};

type FindUnit<'a> = &'a dyn Fn(&SplitDwarfLoad<Reader>) -> Option<Dwarf<Reader>>;

/// For each address. `files` are a binary, its debug file, or both.
pub fn resolve(
    files: &[Parsed],
    companions: &Companions,
    addresses: &[Option<u64>],
    monitor: &Monitor,
) -> Vec<Option<Symbols>> {
    let functions = elf::functions(files);
    let debug = files.iter().find(|file| file.has_debug_symbols());
    let context = debug.and_then(|file| Context::from_dwarf(companions.dwarf_of(file)?).ok());
    let package = LazyCell::new(|| companions.package());
    let find_unit = |wanted: &SplitDwarfLoad<Reader>| {
        let packaged =
            package.as_ref().and_then(|package| package.find_cu(wanted.dwo_id, &wanted.parent).ok()?);
        packaged.or_else(|| companions.split_unit(wanted))
    };
    let at = |address: u64| {
        let mut places =
            context.as_ref().and_then(|context| places_at(context, address, &find_unit)).unwrap_or_default();
        // The symbol table's name is the one that perf and debuggers show.
        if let Some(name) = functions.name_at(address) {
            let (file, line) = places.pop().map_or((None, None), |place| (place.file, place.line));
            let (mangled, stub) = name.split_at(name.strip_suffix("@plt").unwrap_or(name).len());
            places.push(Symbol { function: (demangled(mangled) + stub).into(), file, line });
        }
        places.retain(|place| !place.function.is_empty());
        (!places.is_empty()).then(|| places.into())
    };
    addresses.iter().map(|address| at(address.filter(|_| !monitor.is_stopped())?)).collect()
}

fn places_at(context: &Context<Reader>, address: u64, find_unit: FindUnit) -> Option<Vec<Symbol>> {
    let mut lookup = context.find_frames(address);
    let mut frames = loop {
        match lookup {
            LookupResult::Output(frames) => break frames.ok()?,
            LookupResult::Load { load, continuation } => {
                lookup = continuation.resume(find_unit(&load).map(Arc::new))
            }
        }
    };
    let mut places = Vec::new();
    while let Some(frame) = frames.next().ok()?.filter(|_| places.len() < limits::STACK_DEPTH) {
        let name = frame.function.as_ref().and_then(|function| function.raw_name().ok()).unwrap_or_default();
        let (file, line) = frame.location.map_or((None, None), |location| (location.file, location.line));
        places.push(Symbol {
            function: demangled(&name).into(),
            file: file.map(Into::into),
            line: line.filter(|&line| line > 0),
        });
    }
    Some(places)
}
