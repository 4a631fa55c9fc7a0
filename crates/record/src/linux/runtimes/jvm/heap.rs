//! Reads Java objects: their classes, their fields by name, and strings. The collector may move an object at any moment,
//! so a result is only as good as the checks on it.

use runlane_trace::base::bytes::u16_at;
use rustc_hash::FxHashMap;

use super::structs::Vm;
use crate::linux::runtimes::memory::at;

const MAX_SUPERCLASSES: usize = 32;
const MAX_FIELD_BYTES: u64 = 64 << 10;
const MAX_STRING_BYTES: u64 = 512;
const MAX_KNOWN_FIELDS: usize = 10_000;
/// A compact header has the class in its upper bits.
const COMPACT_CLASS_SHIFT: u32 = 42;

/// A pointer that is stored in 32 bits, as a base and a shift.
#[derive(Clone, Copy)]
struct Compression(u64, u32);

impl Compression {
    fn of(vm: &Vm, name: &str) -> Option<Compression> {
        Some(Compression(
            vm.global(&format!("{name}::_base"))?,
            vm.global(&format!("{name}::_shift"))? as u32,
        ))
    }

    fn expand(self, narrow: u64) -> Option<u64> {
        (narrow != 0).then(|| at(self.0, narrow.wrapping_shl(self.1)))
    }
}

pub struct Heap {
    references: Option<Compression>,
    classes: Option<Compression>,
    has_compact_headers: bool,
    /// By class and name.
    field_offsets: FxHashMap<(u64, &'static str), Option<u64>>,
}

/// The index of the name and the offset of each field that a class declares.
fn declared_fields(vm: &Vm, class: u64) -> Option<Vec<(u64, u64)>> {
    if let Some(array) = vm.pointer(class, "InstanceKlass::_fields") {
        // Each field is six 16-bit numbers. The last two are its offset, above two bits of a tag.
        let length = 12 * vm.number(class, "InstanceKlass::_java_fields_count")?.min(MAX_FIELD_BYTES);
        let bytes = vm.memory.bytes(vm.address(array, "Array<u2>::_data")?, length)?;
        let slot = |field: &[u8], index: usize| u16_at(field, 2 * index).map(u64::from);
        let parse = |field: &[u8]| Some((slot(field, 1)?, (slot(field, 5)? << 16 | slot(field, 4)?) >> 2));
        return bytes.chunks_exact(12).map(parse).collect();
    }
    // From release 21 on the fields are a stream of numbers. Each of three flags adds one more to a field's five.
    const FLAGS_WITH_A_NUMBER: u32 = 0b1_0101;
    let array = vm.pointer(class, "InstanceKlass::_fieldinfo_stream")?;
    let length = vm.number(array, "Array<u1>::_length")?.min(MAX_FIELD_BYTES);
    let bytes = vm.memory.bytes(vm.address(array, "Array<u1>::_data")?, length)?;
    let mut stream = &bytes[..];
    let mut next = || vm.compressed(&mut stream);
    let [count, _injected_count] = [next()?, next()?];
    let mut fields = Vec::new();
    for _ in 0..count {
        let [name, _signature, offset, _access, flags] = [next()?, next()?, next()?, next()?, next()?];
        for _ in 0..(flags & FLAGS_WITH_A_NUMBER).count_ones() {
            next()?;
        }
        fields.push((name.into(), offset.into()));
    }
    Some(fields)
}

fn field_offset(vm: &Vm, class: u64, name: &str) -> Option<u64> {
    let lineage = std::iter::successors(Some(class), |&own| vm.pointer(own, "Klass::_super"));
    lineage.take(MAX_SUPERCLASSES).find_map(|own| {
        let pool = vm.pointer(own, "InstanceKlass::_constants")?;
        let is_it = |&(index, _): &(u64, u64)| vm.constant(pool, index).as_deref() == Some(name);
        Some(declared_fields(vm, own)?.into_iter().find(is_it)?.1)
    })
}

impl Heap {
    pub fn of(vm: &Vm) -> Option<Heap> {
        let [references, classes, has_compact_headers] =
            vm.flags(["UseCompressedOops", "UseCompressedClassPointers", "UseCompactObjectHeaders"])?;
        Some(Heap {
            references: if references { Compression::of(vm, "CompressedOops") } else { None },
            classes: if classes { Compression::of(vm, "CompressedKlassPointers") } else { None },
            has_compact_headers,
            field_offsets: FxHashMap::default(),
        })
    }

    /// The object that a field of one of HotSpot's structures refers to. From release 16 on, that is through a handle.
    pub fn rooted(vm: &Vm, base: u64, field: &str) -> Option<u64> {
        let value = vm.memory.pointer(vm.address(base, field)?)?;
        if vm.release >= 16 { vm.memory.pointer(value) } else { Some(value) }
    }

    fn class_of(&self, vm: &Vm, object: u64) -> Option<u64> {
        match self.classes {
            Some(classes) if self.has_compact_headers => {
                classes.expand(vm.memory.word(object)? >> COMPACT_CLASS_SHIFT)
            }
            Some(classes) => classes.expand(vm.memory.number(at(object, 8), 4)?),
            None => vm.memory.pointer(at(object, 8)),
        }
    }

    /// The name of the object's class, without its package. A `Class` goes by the class that it stands for.
    pub fn describe(&self, vm: &Vm, object: u64) -> Option<String> {
        let name_of = |class: u64| vm.symbol(vm.pointer(class, "Klass::_name")?);
        let simple = |name: &str| name.rsplit('/').next().unwrap_or(name).to_owned();
        let name = name_of(self.class_of(vm, object)?)?;
        if name != "java/lang/Class" {
            return Some(simple(&name));
        }
        let class = vm.memory.pointer(at(object, vm.global("java_lang_Class::_klass_offset")?))?;
        Some(simple(&name_of(class)?) + ".class")
    }

    pub fn field_address(&mut self, vm: &Vm, object: u64, name: &'static str) -> Option<u64> {
        let class = self.class_of(vm, object)?;
        if self.field_offsets.len() == MAX_KNOWN_FIELDS {
            self.field_offsets.clear();
        }
        let offset =
            *self.field_offsets.entry((class, name)).or_insert_with(|| field_offset(vm, class, name));
        Some(at(object, offset?))
    }

    /// The object that a field refers to. `None` if it is null.
    pub fn reference(&mut self, vm: &Vm, object: u64, name: &'static str) -> Option<u64> {
        let address = self.field_address(vm, object, name)?;
        match self.references {
            Some(references) => references.expand(vm.memory.number(address, 4)?),
            None => vm.memory.pointer(address),
        }
    }

    pub fn string(&mut self, vm: &Vm, object: u64) -> Option<String> {
        let array = self.reference(vm, object, "value")?;
        let is_utf16 = vm.memory.number(self.field_address(vm, object, "coder")?, 1)? == 1;
        let (length_offset, bytes_offset) = match self.classes {
            Some(_) if self.has_compact_headers => (8, 12),
            Some(_) => (12, 16),
            None => (16, if vm.release >= 23 { 20 } else { 24 }),
        };
        let length =
            vm.memory.number(at(array, length_offset), 4).filter(|&length| length <= MAX_STRING_BYTES)?;
        let bytes = vm.memory.bytes(at(array, bytes_offset), length)?;
        if is_utf16 {
            let units: Vec<u16> = bytes.as_chunks().0.iter().map(|&unit| u16::from_le_bytes(unit)).collect();
            Some(String::from_utf16_lossy(&units))
        } else {
            // Latin-1's bytes are Unicode's first code points.
            Some(bytes.into_iter().map(char::from).collect())
        }
    }
}
