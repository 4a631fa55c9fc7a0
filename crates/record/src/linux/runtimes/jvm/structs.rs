//! HotSpot's own description of its C++ types, which it exports for debuggers. Every offset comes from there, so one
//! reader serves all releases.

use std::ops::Range;

use runlane_trace::base::bytes::{text, u32_at, u64_at, until_nul};
use rustc_hash::FxHashMap;

use crate::linux::runtimes::memory::{RemoteMemory, at};

const MAX_ENTRIES: u64 = 4000;
const PAGE_BYTES: u64 = 4096;
pub const EXPORTS: [&str; 12] = [
    "gHotSpotVMStructs",
    "gHotSpotVMStructEntryArrayStride",
    "gHotSpotVMStructEntryTypeNameOffset",
    "gHotSpotVMStructEntryFieldNameOffset",
    "gHotSpotVMStructEntryTypeStringOffset",
    "gHotSpotVMStructEntryIsStaticOffset",
    "gHotSpotVMStructEntryOffsetOffset",
    "gHotSpotVMStructEntryAddressOffset",
    "gHotSpotVMTypes",
    "gHotSpotVMTypeEntryArrayStride",
    "gHotSpotVMTypeEntryTypeNameOffset",
    "gHotSpotVMTypeEntrySizeOffset",
];
/// The name that this reader uses for a field, and its name in other releases.
const ALIASES: [(&str, &str); 15] = [
    ("GrowableArrayBase::_len", "GenericGrowableArray::_len"),
    ("nmethod::_method", "CompiledMethod::_method"),
    ("JavaThread::_osthread", "Thread::_osthread"),
    ("JavaThread::_current_pending_monitor", "Thread::_current_pending_monitor"),
    ("ConstMethod::_flags", "ConstMethod::_flags._flags"),
    ("CollectedHeap::_is_gc_active", "CollectedHeap::_is_stw_gc_active"),
    ("CompressedOops::_base", "CompressedOops::_narrow_oop._base"),
    ("CompressedOops::_base", "Universe::_narrow_oop._base"),
    ("CompressedOops::_shift", "CompressedOops::_narrow_oop._shift"),
    ("CompressedOops::_shift", "Universe::_narrow_oop._shift"),
    ("CompressedKlassPointers::_base", "CompressedKlassPointers::_narrow_klass._base"),
    ("CompressedKlassPointers::_base", "Universe::_narrow_klass._base"),
    ("CompressedKlassPointers::_shift", "CompressedKlassPointers::_narrow_klass._shift"),
    ("CompressedKlassPointers::_shift", "Universe::_narrow_klass._shift"),
    ("Array<u1>::_length", "Array<int>::_length"),
];

#[derive(Clone, Copy)]
pub struct Field {
    /// The offset, or for a static field the address. For a type it is the size.
    pub place: u64,
    pub width: usize,
}

/// Finds a field by a name such as `Method::_constMethod`, or a type's size by its name.
pub type Describe = Box<dyn Fn(&str) -> Option<Field> + Send>;

pub struct Vm {
    pub memory: RemoteMemory,
    describe: Describe,
    /// The feature release, such as 17.
    pub release: u64,
}

/// Reads very many short strings that lie close together.
struct Strings<'a> {
    memory: &'a RemoteMemory,
    /// From the start of each page, with enough of the next for a string that crosses into it.
    pages: FxHashMap<u64, Vec<u8>>,
}

impl Strings<'_> {
    fn get(&mut self, address: u64) -> Option<String> {
        let page = address / PAGE_BYTES * PAGE_BYTES;
        let bytes =
            self.pages.entry(page).or_insert_with(|| self.memory.up_to(page, 2 * PAGE_BYTES as usize));
        Some(text(until_nul(bytes.get((address - page) as usize..)?))).filter(|string| !string.is_empty())
    }
}

/// Each entry of a table, up to the one whose name is null.
fn entries(memory: &RemoteMemory, table: u64, stride: u64, name_offset: u64) -> Vec<Vec<u8>> {
    let stride = stride.clamp(8, 128);
    let bytes = memory.up_to(table, (MAX_ENTRIES * stride) as usize);
    let has_name = |entry: &&[u8]| u64_at(entry, name_offset as usize).is_some_and(|name| name != 0);
    bytes.chunks_exact(stride as usize).take_while(has_name).map(<[u8]>::to_vec).collect()
}

impl Vm {
    /// `exports` are those of [`EXPORTS`].
    pub fn of_exports(memory: RemoteMemory, exports: [Option<Range<u64>>; 12]) -> Option<Vm> {
        let values: Vec<u64> =
            exports.into_iter().map(|symbol| memory.word(symbol?.start)).collect::<Option<_>>()?;
        let [
            structs,
            stride,
            owner,
            name,
            kind,
            is_static,
            offset,
            address,
            types,
            type_stride,
            type_name,
            size,
        ] = values.try_into().ok()?;
        let mut strings = Strings { memory: &memory, pages: FxHashMap::default() };
        let word = |entry: &[u8], offset: u64| u64_at(entry, offset as usize);
        let mut fields: FxHashMap<String, Field> = FxHashMap::default();
        for entry in entries(&memory, types, type_stride, type_name) {
            fields.insert(
                strings.get(word(&entry, type_name)?)?,
                Field { place: word(&entry, size)?, width: 0 },
            );
        }
        for entry in entries(&memory, structs, stride, owner) {
            let place =
                word(&entry, if u32_at(&entry, is_static as usize)? != 0 { address } else { offset })?;
            // Pointers' types are not listed.
            let size = strings
                .get(word(&entry, kind)?)
                .and_then(|kind| fields.get(&kind))
                .map_or(8, |own| own.place);
            let whole_name =
                format!("{}::{}", strings.get(word(&entry, owner)?)?, strings.get(word(&entry, name)?)?);
            fields.insert(whole_name, Field { place, width: size.min(8) as usize });
        }
        for (name, alias) in ALIASES {
            if let Some(&field) = fields.get(alias) {
                fields.entry(name.to_owned()).or_insert(field);
            }
        }
        Vm::new(memory, Box::new(move |name| fields.get(name).copied()))
    }

    pub fn new(memory: RemoteMemory, describe: Describe) -> Option<Vm> {
        let vm = Vm { memory, describe, release: 0 };
        Some(Vm { release: vm.global("Abstract_VM_Version::_vm_major_version")?, ..vm })
    }

    /// The address of a field of the structure at `base`.
    pub fn address(&self, base: u64, field: &str) -> Option<u64> {
        Some(at(base, (self.describe)(field)?.place))
    }

    /// The address just after the structure of type `name` at `base`.
    pub fn after(&self, base: u64, name: &str) -> Option<u64> {
        self.address(base, name)
    }

    pub fn size_of(&self, name: &str) -> Option<u64> {
        self.after(0, name)
    }

    pub fn number(&self, base: u64, field: &str) -> Option<u64> {
        let Field { place, width } = (self.describe)(field)?;
        self.memory.number(at(base, place), width)
    }

    /// A field that is not null.
    pub fn pointer(&self, base: u64, field: &str) -> Option<u64> {
        self.number(base, field).filter(|&pointer| pointer != 0)
    }

    pub fn global(&self, field: &str) -> Option<u64> {
        self.number(0, field)
    }

    /// The text of a `Symbol`.
    pub fn symbol(&self, address: u64) -> Option<String> {
        const MAX_BYTES: u64 = 1000;
        let length =
            self.number(address, "Symbol::_length").filter(|length| (1..MAX_BYTES).contains(length))?;
        let bytes = self.memory.bytes(self.address(address, "Symbol::_body")?, length)?;
        Some(text(&bytes)).filter(|name| !name.contains(char::is_control))
    }

    /// The text at `index` in a constant pool.
    pub fn constant(&self, pool: u64, index: u64) -> Option<String> {
        let slot = self.memory.pointer(at(self.after(pool, "ConstantPool")?, index.wrapping_mul(8)))?;
        // Old releases mark a slot in its lowest bit.
        self.symbol(slot & !1)
    }

    /// Takes a number in HotSpot's UNSIGNED5 encoding from the start of `bytes`.
    pub fn compressed(&self, bytes: &mut &[u8]) -> Option<u32> {
        // From release 20 on, no byte of a number is zero.
        let excluded = u32::from(self.release >= 20);
        let mut sum = 0_u32;
        for place in 0..5 {
            let digit = u32::from(*bytes.split_off_first()?).checked_sub(excluded)?;
            sum = sum.wrapping_add(digit << (6 * place));
            if digit < 192 - excluded {
                break;
            }
        }
        Some(sum)
    }

    /// The values of the boolean flags with these names. One that the release lacks is false.
    pub fn flags<const COUNT: usize>(&self, names: [&str; COUNT]) -> Option<[bool; COUNT]> {
        let name_offset = self.address(0, "JVMFlag::_name")?;
        let value_offset = self.address(0, "JVMFlag::_addr")?;
        let mut strings = Strings { memory: &self.memory, pages: FxHashMap::default() };
        let mut values = [false; COUNT];
        for flag in
            entries(&self.memory, self.global("JVMFlag::flags")?, self.size_of("JVMFlag")?, name_offset)
        {
            let name = strings.get(u64_at(&flag, name_offset as usize)?);
            if let Some(index) = names.iter().position(|&wanted| Some(wanted) == name.as_deref()) {
                values[index] = self.memory.number(u64_at(&flag, value_offset as usize)?, 1)? != 0;
            }
        }
        Some(values)
    }
}
