//! An ELF file: its identity, its segments and its symbol tables. Only the parts that are asked for are read.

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

use super::{Lack, files, go};

pub type Parsed<'a> = object::File<'a, &'a ReadCache<File>>;

pub struct Elf {
    pub path: PathBuf,
    data: ReadCache<File>,
    pub build_id: Vec<u8>,
    /// A debug file has the headers of the code, and none of its bytes.
    pub has_code: bool,
    pub has_dwarf: bool,
    /// It names its private functions too.
    pub has_symbols: bool,
    /// The name and checksum of its debug file.
    pub debug_link: Option<(String, u32)>,
}

/// The offsets of each loaded part of a file, and the address that it was linked for.
#[derive(Clone, Default)]
pub struct Segments(Vec<(Range<u64>, u64)>);

impl Segments {
    pub fn address_of(&self, offset: u64) -> Option<u64> {
        let (offsets, address) = self.0.iter().find(|(offsets, _)| offsets.contains(&offset))?;
        address.checked_add(offset - offsets.start)
    }
}

impl Elf {
    pub fn open(path: &Path) -> Result<Elf, Lack> {
        let data = ReadCache::new(files::open(path, limits::SYMBOL_FILE_BYTES)?);
        let file = object::File::parse(&data)
            .map_err(|error| Lack::unreadable(path, format!("it is damaged or not ELF ({error})")))?;
        let has =
            |name: &str| file.section_by_name(name).is_some_and(|section| section.file_range().is_some());
        Ok(Elf {
            path: path.to_owned(),
            build_id: file.build_id().ok().flatten().unwrap_or_default().to_vec(),
            has_code: has(".text") || file.sections().next().is_none(),
            has_dwarf: has(".debug_info"),
            has_symbols: has(".symtab") || has(".gnu_debugdata"),
            debug_link: file.gnu_debuglink().ok().flatten().map(|(name, checksum)| (text(name), checksum)),
            data,
        })
    }

    pub fn parsed(&self) -> Result<Parsed<'_>, Lack> {
        object::File::parse(&self.data).map_err(|error| Lack::unreadable(&self.path, error))
    }

    /// perf pads a shorter id with zeros, and cuts a longer one.
    pub fn has_id(&self, recorded: &[u8]) -> bool {
        let padded = |id: &[u8]| id.iter().copied().chain(std::iter::repeat(0)).take(20).collect::<Vec<u8>>();
        !self.build_id.is_empty() && padded(&self.build_id) == padded(recorded)
    }
}

pub fn segments(file: &Parsed) -> Segments {
    let place = |segment: object::Segment<_>| {
        let (start, size) = segment.file_range();
        (start..start.saturating_add(size), segment.address())
    };
    Segments(file.segments().map(place).collect())
}

/// Unpacked. `None` if it is missing, damaged or past the limit.
pub fn section<'a>(file: &Parsed<'a>, name: &str) -> Option<Cow<'a, [u8]>> {
    let packed = file.section_by_name(name)?.compressed_data().ok()?;
    let limit = limits::SYMBOL_FILE_BYTES.min(limits::unpacked_bytes(packed.data.len() as u64));
    Some(packed).filter(|packed| packed.uncompressed_size <= limit)?.decompress().ok()
}

struct Function {
    addresses: Range<u64>,
    name: String,
    /// Among several names for one address, perf's choice is the greatest.
    rank: (bool, bool, bool, Reverse<usize>, usize),
}

/// The functions of a binary and of its debug file together.
pub fn functions(files: &[Parsed]) -> SymbolList {
    let mut found = Vec::new();
    for file in files {
        add_functions(file, &mut found);
        add_stubs(file, &mut found);
        if files.iter().all(|file| file.symbol_table().is_none()) {
            let rank = (true, true, true, Reverse(0), 0);
            let of_go = go::functions(file).unwrap_or_default();
            found.extend(of_go.into_iter().map(|(addresses, name)| Function { addresses, name, rank }));
        }
        let mut unpacked = Vec::new();
        if let Some(packed) = section(file, ".gnu_debugdata")
            && lzma_rust2::XzReader::new(&packed[..], false)
                .take(limits::SYMBOL_TEXT_BYTES)
                .read_to_end(&mut unpacked)
                .is_ok()
            && let Ok(inner) = object::File::parse(&unpacked[..])
        {
            add_functions(&inner, &mut found);
        }
    }
    // Of equals, perf keeps the first.
    found.reverse();
    found.sort_by_key(|function| (function.addresses.start, function.rank));
    let mut list = SymbolList::default();
    let mut covered_to = 0;
    for Function { addresses, name, rank: (has_size, ..) } in found {
        // A label within a function is no function.
        if has_size || addresses.start >= covered_to {
            list.add(addresses.start, addresses.end - addresses.start, &name);
        }
        covered_to = covered_to.max(if has_size { addresses.end } else { 0 });
    }
    list.sorted()
}

fn add_functions<'a, Data: ReadRef<'a>>(file: &object::File<'a, Data>, found: &mut Vec<Function>) {
    let thumb_bit = u64::from(file.architecture() == Architecture::Arm);
    // Only a full table shows where a function of no stated size ends.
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
        let underscores = name.len() - name.trim_start_matches('_').len();
        let rank = (size > 0, !symbol.is_weak(), symbol.is_global(), Reverse(underscores), name.len());
        found.extend((end > start).then(|| Function { addresses: start..end, name: name.to_owned(), rank }));
    }
}

/// The stubs through which x86-64 code calls a library. Each jumps through a slot that a relocation names.
fn add_stubs(file: &Parsed, found: &mut Vec<Function>) -> Option<()> {
    const JUMP: &[u8] = b"\xff\x25";
    let table = file.dynamic_symbol_table().filter(|_| file.architecture() == Architecture::X86_64)?;
    let name = |target: RelocationTarget| match target {
        RelocationTarget::Symbol(index) => table.symbol_by_index(index).ok()?.name().ok(),
        _ => None,
    };
    let slots: FxHashMap<u64, RelocationTarget> =
        file.dynamic_relocations()?.map(|(slot, relocation)| (slot, relocation.target())).collect();
    for section in [".plt", ".plt.sec"].into_iter().filter_map(|name| file.section_by_name(name)) {
        for (at, stub) in (0..).zip(section.data().ok()?.chunks_exact(16)) {
            let start = section.address().checked_add(16 * at + 16)? - 16;
            let Some(jump) = memchr::memmem::find(&stub[..7], JUMP) else { continue };
            let slot = (start + jump as u64 + 6).wrapping_add_signed((u32_at(stub, jump + 2)? as i32).into());
            let name = slots.get(&slot).and_then(|&target| name(target)).filter(|name| !name.is_empty());
            let rank = (true, false, false, Reverse(0), 0);
            found.extend(name.map(|name| Function {
                addresses: start..start + 16,
                name: format!("{name}@plt"),
                rank,
            }));
        }
    }
    Some(())
}
