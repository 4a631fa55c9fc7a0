//! Finds the *blob* of generated code that holds an address, and the methods, inlined ones too, that an address in a
//! compiled method stands for.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use runlane_trace::base::bytes::u32_at;
use rustc_hash::FxHashMap;

use super::methods::{Activation, Methods};
use super::structs::Vm;
use crate::linux::runtimes::memory::at;

const MAX_HEAPS: u64 = 8;
/// The map of segments leads back to a blob's start in steps of up to 254 segments.
const MAX_SEGMENT_STEPS: usize = 1000;
const FREE_SEGMENT: u64 = 0xFF;
const MAX_INLINING_DEPTH: usize = 64;
const MAX_BLOBS: usize = 50_000;

/// A compiled method's debug information.
pub struct Compiled {
    id: u64,
    method: u64,
    /// The address of the list of the methods that its scopes refer to.
    metadata: u64,
    /// In order: the offsets in the code that are described, each with the offset of its innermost scope.
    positions: Vec<(u32, u32)>,
    scopes: Vec<u8>,
    /// The methods of each scope that has been needed so far.
    activations: FxHashMap<u32, Arc<[Activation]>>,
}

pub enum BlobKind {
    Interpreter,
    Compiled(Compiled),
    Stub,
}

pub struct Blob {
    address: u64,
    end: u64,
    code_start: u64,
    /// From here on the code has set up its frame.
    pub framed_from: u64,
    /// 0 for code that has no frame of a fixed size.
    pub frame_bytes: u64,
    pub kind: BlobKind,
    seen_at: u64,
}

#[derive(Default)]
pub struct CodeCache {
    /// By address.
    blobs: BTreeMap<u64, Blob>,
}

pub fn bounds(vm: &Vm) -> Option<Range<u64>> {
    Some(vm.pointer(0, "CodeCache::_low_bound")?..vm.global("CodeCache::_high_bound")?)
}

/// The address of the blob that holds `instruction`.
fn find_blob(vm: &Vm, instruction: u64) -> Option<u64> {
    let heaps = vm.pointer(0, "CodeCache::_heaps")?;
    let list = vm.pointer(heaps, "GrowableArray<int>::_data")?;
    let (heap, low) = (0..vm.number(heaps, "GrowableArrayBase::_len")?.min(MAX_HEAPS)).find_map(|index| {
        let heap = vm.memory.pointer(at(list, 8 * index))?;
        let space = vm.address(heap, "CodeHeap::_memory")?;
        let used = vm.number(space, "VirtualSpace::_low")?..vm.number(space, "VirtualSpace::_high")?;
        used.contains(&instruction).then_some((heap, used.start))
    })?;
    let segment_map = vm.pointer(vm.address(heap, "CodeHeap::_segmap")?, "VirtualSpace::_low")?;
    let shift = vm.number(heap, "CodeHeap::_log2_segment_size").filter(|&shift| shift < 32)?;
    let mut segment = (instruction - low) >> shift;
    for _ in 0..MAX_SEGMENT_STEPS {
        match vm.memory.number(at(segment_map, segment), 1)? {
            FREE_SEGMENT => return None,
            0 => {
                let block = low + (segment << shift);
                return vm.pointer(block, "HeapBlock::Header::_used").and(vm.after(block, "HeapBlock"));
            }
            back => segment = segment.checked_sub(back)?,
        }
    }
    None
}

impl Compiled {
    fn read(vm: &Vm, blob: u64) -> Option<Compiled> {
        let from = |base: u64, field: &str| Some(at(base, vm.number(blob, field)?));
        // From release 23 on, the debug information is outside the blob, and from 25 on the metadata is too.
        let (positions, scopes, metadata) = match vm.number(blob, "nmethod::_immutable_data") {
            Some(data) => {
                let scopes = from(data, "nmethod::_scopes_data_offset")?;
                let metadata = match vm.number(blob, "CodeBlob::_mutable_data") {
                    Some(data) => from(data, "CodeBlob::_relocation_size")?,
                    None => from(from(blob, "CodeBlob::_data_offset")?, "nmethod::_metadata_offset")?,
                };
                let end = from(data, "nmethod::_immutable_data_size")?;
                (from(data, "nmethod::_scopes_pcs_offset")?..scopes, scopes..end, metadata)
            }
            None => {
                let positions = from(blob, "nmethod::_scopes_pcs_offset")?;
                let scopes = vm.number(blob, "CompiledMethod::_scopes_data_begin")?..positions;
                (
                    positions..from(blob, "nmethod::_dependencies_offset")?,
                    scopes,
                    from(blob, "nmethod::_metadata_offset")?,
                )
            }
        };
        let read = |range: Range<u64>| vm.memory.bytes(range.start, range.end.saturating_sub(range.start));
        let [code_field, scope_field] =
            ["PcDesc::_pc_offset", "PcDesc::_scope_decode_offset"].map(|field| vm.address(0, field));
        let position = |entry: &[u8]| {
            Some((u32_at(entry, code_field? as usize)?, u32_at(entry, scope_field? as usize)?))
        };
        let entries = read(positions)?;
        let entries = entries.chunks_exact(vm.size_of("PcDesc")?.clamp(1, 64) as usize);
        Some(Compiled {
            id: vm.number(blob, "nmethod::_compile_id")?,
            method: vm.pointer(blob, "nmethod::_method")?,
            metadata,
            // The first and the last entry only mark the ends, and have no scope.
            positions: entries.filter_map(position).filter(|&(_, scope)| scope != 0).collect(),
            scopes: read(scopes)?,
            activations: FxHashMap::default(),
        })
    }

    fn read_scopes(
        &self,
        vm: &Vm,
        methods: &mut Methods,
        mut scope: u32,
        now: u64,
    ) -> Option<Arc<[Activation]>> {
        let mut activations = Vec::new();
        while scope != 0 && activations.len() < MAX_INLINING_DEPTH {
            let mut fields = self.scopes.get(scope as usize..)?;
            scope = vm.compressed(&mut fields)?;
            // Both the method's index and the bytecode's are stored plus one.
            let method_index = vm.compressed(&mut fields)?.checked_sub(1)?;
            let bytecode_index = vm.compressed(&mut fields)?.saturating_sub(1);
            let method = vm.memory.pointer(at(self.metadata, 8 * u64::from(method_index)))?;
            activations.push((methods.at(vm, method, now, now)?, Some(bytecode_index)));
        }
        Some(activations.into())
    }
}

impl Blob {
    fn read(vm: &Vm, address: u64, now: u64) -> Option<Blob> {
        let code_start = match vm.number(address, "CodeBlob::_code_begin") {
            Some(start) => start,
            None => at(address, vm.number(address, "CodeBlob::_code_offset")?),
        };
        let kind = match vm.memory.c_string(vm.pointer(address, "CodeBlob::_name")?).as_str() {
            "Interpreter" => BlobKind::Interpreter,
            "nmethod" | "native nmethod" => BlobKind::Compiled(Compiled::read(vm, address)?),
            _ => BlobKind::Stub,
        };
        // Both numbers are -1 where they do not apply.
        let small = |field: &str| {
            Some(vm.number(address, field)?).map(|number| if number < 0x8000 { number } else { 0 })
        };
        Some(Blob {
            address,
            end: at(address, vm.number(address, "CodeBlob::_size")?),
            code_start,
            framed_from: at(code_start, small("CodeBlob::_frame_complete_offset")?),
            frame_bytes: 8 * small("CodeBlob::_frame_size")?,
            kind,
            seen_at: now,
        })
    }

    /// Whether the debug information has a call that returns to `address`. True for a blob that has none.
    pub fn may_return_to(&self, address: u64) -> bool {
        let BlobKind::Compiled(Compiled { positions, .. }) = &self.kind else { return true };
        let offset = address.wrapping_sub(self.code_start) as u32;
        positions.is_empty() || positions.binary_search_by_key(&offset, |&(own, _)| own).is_ok()
    }

    /// The methods that `instruction` is in, innermost first. Each position describes the code before it.
    pub fn activations(
        &mut self,
        vm: &Vm,
        methods: &mut Methods,
        instruction: u64,
    ) -> Option<Arc<[Activation]>> {
        let BlobKind::Compiled(compiled) = &mut self.kind else { return Some([].into()) };
        let offset = instruction.wrapping_sub(self.code_start) as u32;
        let next = compiled.positions.partition_point(|&(own, _)| own <= offset);
        let scope = compiled.positions.get(next).map_or(0, |&(_, scope)| scope);
        if let Some(known) = compiled.activations.get(&scope) {
            return Some(Arc::clone(known));
        }
        let inlined = compiled.read_scopes(vm, methods, scope, self.seen_at).filter(|all| !all.is_empty());
        let activations = match inlined {
            Some(all) => all,
            None => [(methods.at(vm, compiled.method, self.seen_at, self.seen_at)?, None)].into(),
        };
        compiled.activations.insert(scope, Arc::clone(&activations));
        Some(activations)
    }
}

impl CodeCache {
    /// The blob that holds `instruction`. One that was seen there at `fresh_since` or later is not read again.
    pub fn blob_at(&mut self, vm: &Vm, instruction: u64, fresh_since: u64, now: u64) -> Option<&mut Blob> {
        let known =
            self.blobs.range_mut(..=instruction).next_back().filter(|(_, blob)| instruction < blob.end);
        let is_still_there = |blob: &Blob| match &blob.kind {
            // Once the process has ended nothing can be read, and nothing has changed either.
            BlobKind::Compiled(compiled) => {
                vm.number(blob.address, "nmethod::_compile_id").is_none_or(|id| id == compiled.id)
                    && find_blob(vm, instruction).is_none_or(|address| address == blob.address)
            }
            _ => true,
        };
        let address = match known {
            Some((&address, blob)) if blob.seen_at >= fresh_since => address,
            Some((&address, blob)) if is_still_there(blob) => {
                blob.seen_at = now;
                address
            }
            _ => {
                let blob =
                    Blob::read(vm, find_blob(vm, instruction)?, now).filter(|blob| instruction < blob.end)?;
                if self.blobs.len() == MAX_BLOBS {
                    self.blobs.clear();
                }
                while let Some((&old_address, old)) = self.blobs.range(..blob.end).next_back()
                    && old.end > blob.address
                {
                    self.blobs.remove(&old_address);
                }
                self.blobs.entry(blob.address).insert_entry(blob).get().address
            }
        };
        self.blobs.get_mut(&address)
    }
}
