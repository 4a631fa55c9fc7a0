//! Reads an ELF file's identity, segments and symbol tables. Only the parts that are asked for are read from disk.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};

use object::{
    Architecture, Object, ObjectSection, ObjectSegment, ObjectSymbol, ObjectSymbolTable, ReadCache, ReadRef,
    RelocationTarget, SectionKind, SymbolKind,
};
use runlane_trace::base::bytes::{text, u32_at};
use runlane_trace::base::limits;
use runlane_trace::stacks::SymbolList;
use rustc_hash::FxHashMap;

use super::{MissingSymbols, files};

/// perf records at most this much of a build id.
const PERF_BUILD_ID_BYTES: usize = 20;

pub type ParsedElf<'a> = object::File<'a, &'a ReadCache<File>>;

/// An open ELF file, and what it is good for.
pub struct Elf {
    pub path: PathBuf,
    data: ReadCache<File>,
    /// Empty if the file has none.
    pub build_id: Vec<u8>,
    /// False for a debug file, which has the headers of the code but none of its bytes.
    pub has_code: bool,
    pub has_dwarf: bool,
    /// Whether the file has a full symbol table, which names its private functions too.
    pub has_symbols: bool,
    /// The name and the checksum of the binary's debug file, from `.gnu_debuglink`.
    pub debug_link: Option<(String, u32)>,
}

/// For each loaded segment of a file: its range of file offsets, and the address that it was linked for.
#[derive(Clone, Default)]
pub struct Segments(Vec<(Range<u64>, u64)>);

impl Segments {
    /// Converts a file offset to the address that it was linked for.
    pub fn address_of(&self, offset: u64) -> Option<u64> {
        let (offsets, address) = self.0.iter().find(|(offsets, _)| offsets.contains(&offset))?;
        address.checked_add(offset - offsets.start)
    }
}

impl Elf {
    pub fn open(path: &Path) -> Result<Elf, MissingSymbols> {
        let data = ReadCache::new(files::open(path, limits::SYMBOL_FILE_BYTES)?);
        let file = object::File::parse(&data).map_err(|error| {
            MissingSymbols::unreadable(path, format!("it is damaged or not ELF ({error})"))
        })?;
        let has_section =
            |name: &str| file.section_by_name(name).is_some_and(|section| section.file_range().is_some());
        Ok(Elf {
            path: path.to_owned(),
            build_id: file.build_id().ok().flatten().unwrap_or_default().to_vec(),
            has_code: has_section(".text") || file.sections().next().is_none(),
            has_dwarf: has_section(".debug_info"),
            has_symbols: has_section(".symtab") || has_section(".gnu_debugdata"),
            debug_link: file.gnu_debuglink().ok().flatten().map(|(name, checksum)| (text(name), checksum)),
            data,
        })
    }

    pub fn parsed(&self) -> Result<ParsedElf<'_>, MissingSymbols> {
        object::File::parse(&self.data).map_err(|error| MissingSymbols::unreadable(&self.path, error))
    }

    /// Whether the file has the `recorded` build id. perf pads a shorter id with zeros, and truncates a longer id.
    pub fn has_id(&self, recorded: &[u8]) -> bool {
        let padded = |id: &[u8]| {
            id.iter().copied().chain(std::iter::repeat(0)).take(PERF_BUILD_ID_BYTES).collect::<Vec<u8>>()
        };
        !self.build_id.is_empty() && padded(&self.build_id) == padded(recorded)
    }
}

pub fn segments(file: &ParsedElf) -> Segments {
    let offsets_and_address = |segment: object::Segment<_>| {
        let (start, size) = segment.file_range();
        (start..start.saturating_add(size), segment.address())
    };
    Segments(file.segments().map(offsets_and_address).collect())
}

/// The decompressed bytes of a section. `None` if the section is missing, damaged or past the limit on size.
pub fn section<'a>(file: &ParsedElf<'a>, name: &str) -> Option<Cow<'a, [u8]>> {
    let packed = file.section_by_name(name)?.compressed_data().ok()?;
    let limit = limits::SYMBOL_FILE_BYTES.min(limits::unpacked_bytes(packed.data.len() as u64));
    if packed.uncompressed_size > limit {
        return None;
    }
    packed.decompress().ok()
}

struct FunctionSymbol {
    addresses: Range<u64>,
    name: String,
    rank: Rank,
}

/// perf's order of preference among several names for one address. The greatest wins, and earlier fields count first.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    has_size: bool,
    /// Not a weak symbol.
    is_strong: bool,
    is_global: bool,
    leading_underscores: Reverse<usize>,
    name_length: usize,
}

/// The functions of a binary and of its debug file together.
pub fn functions(files: &[ParsedElf]) -> SymbolList {
    let mut found = Vec::new();
    for file in files {
        add_functions(file, &mut found);
        add_plt_stubs(file, &mut found);
        // "MiniDebugInfo": an xz-compressed ELF file with the symbols that were stripped.
        let mut unpacked = Vec::new();
        let allows_multiple_streams = false;
        if let Some(packed) = section(file, ".gnu_debugdata")
            && lzma_rust2::XzReader::new(&packed[..], allows_multiple_streams)
                .take(limits::SYMBOL_TEXT_BYTES)
                .read_to_end(&mut unpacked)
                .is_ok()
            && let Ok(inner) = object::File::parse(&unpacked[..])
        {
            add_functions(&inner, &mut found);
        }
    }
    // At one address the list keeps the last symbol. Of equal ranks perf keeps the first, hence the reversal.
    found.reverse();
    found.sort_by_key(|function| (function.addresses.start, function.rank));
    let mut list = SymbolList::default();
    let mut covered_to = 0;
    for FunctionSymbol { addresses, name, rank } in found {
        // A symbol with no size that lies within a function is only a label.
        if rank.has_size || addresses.start >= covered_to {
            list.add(addresses.start, addresses.end - addresses.start, &name);
        }
        if rank.has_size {
            covered_to = covered_to.max(addresses.end);
        }
    }
    list.sorted()
}

fn add_functions<'a, Data: ReadRef<'a>>(file: &object::File<'a, Data>, found: &mut Vec<FunctionSymbol>) {
    // On 32-bit ARM the lowest bit of a function's address marks Thumb code.
    let thumb_bit: u64 = if file.architecture() == Architecture::Arm { 1 } else { 0 };
    // A function with no size ends at the next symbol, which only the full table is sure to have.
    for symbol in file.symbols().chain(file.dynamic_symbols().filter(|symbol| symbol.size() > 0)) {
        let Some(section) = symbol.section_index().and_then(|index| file.section_by_index(index).ok()) else {
            continue;
        };
        let is_code = match symbol.kind() {
            SymbolKind::Text => true,
            SymbolKind::Unknown | SymbolKind::Label => {
                section.kind() == SectionKind::Text || section.name() == Ok(".text")
            }
            _ => false,
        };
        // A symbol's version follows an `@`.
        let name = symbol.name().unwrap_or_default().split('@').next().unwrap_or_default();
        if !is_code || name.is_empty() || name.starts_with(['$', '.']) {
            continue;
        }
        let start = symbol.address() & !thumb_bit;
        let size = symbol.size();
        let end = if size > 0 {
            start.saturating_add(size)
        } else {
            section.address().saturating_add(section.size())
        };
        let rank = Rank {
            has_size: size > 0,
            is_strong: !symbol.is_weak(),
            is_global: symbol.is_global(),
            leading_underscores: Reverse(name.len() - name.trim_start_matches('_').len()),
            name_length: name.len(),
        };
        if end > start {
            found.push(FunctionSymbol { addresses: start..end, name: name.to_owned(), rank });
        }
    }
}

/// Adds the PLT stubs through which x86-64 code calls a library, as `NAME@plt`. Each stub jumps through a slot, whose
/// relocation names the function. Returns `None` if it had to stop early.
fn add_plt_stubs(file: &ParsedElf, found: &mut Vec<FunctionSymbol>) -> Option<()> {
    const STUB_BYTES: u64 = 16;
    /// The opcode of `jmp *offset(%rip)`. A 32-bit offset from the end of the instruction follows.
    const JUMP: &[u8] = b"\xff\x25";
    const JUMP_BYTES: u64 = 6;
    /// The opcode lies within this many bytes, since at most `endbr64` and a `bnd` prefix come before it.
    const SEARCHED_BYTES: usize = 7;
    if file.architecture() != Architecture::X86_64 {
        return None;
    }
    let table = file.dynamic_symbol_table()?;
    let name = |target: RelocationTarget| match target {
        RelocationTarget::Symbol(index) => table.symbol_by_index(index).ok()?.name().ok(),
        _ => None,
    };
    let slots: FxHashMap<u64, RelocationTarget> =
        file.dynamic_relocations()?.map(|(slot, relocation)| (slot, relocation.target())).collect();
    for section in [".plt", ".plt.sec"].into_iter().filter_map(|name| file.section_by_name(name)) {
        for (index, stub) in (0..).zip(section.data().ok()?.chunks_exact(STUB_BYTES as usize)) {
            let end = section.address().checked_add(STUB_BYTES * (index + 1))?;
            let start = end - STUB_BYTES;
            let Some(jump) = memchr::memmem::find(&stub[..SEARCHED_BYTES], JUMP) else { continue };
            let offset = u32_at(stub, jump + JUMP.len())? as i32;
            let slot = (start + jump as u64 + JUMP_BYTES).wrapping_add_signed(offset.into());
            if let Some(name) = slots.get(&slot).and_then(|&target| name(target))
                && !name.is_empty()
            {
                let rank = Rank { has_size: true, ..Rank::default() };
                found.push(FunctionSymbol { addresses: start..end, name: format!("{name}@plt"), rank });
            }
        }
    }
    Some(())
}
