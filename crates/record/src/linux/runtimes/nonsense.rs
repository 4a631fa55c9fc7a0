//! Runs the readers of runtimes on memory that is nonsense, for the fuzzer and for a test. None may panic or hang.

use std::hash::BuildHasher;
use std::sync::Arc;

use runlane_symbols::GoroutineLayout;
use runlane_trace::event::{Timeout, WaitTarget};
use runlane_trace::stacks::Registers;
use rustc_hash::FxBuildHasher;

use super::dotnet::MethodNames;
use super::frames::FrameTable;
use super::go::Go;
use super::jvm::Jvm;
use super::jvm::structs::{Field, Vm};
use super::memory::RemoteMemory;
use super::node::JsNames;
use super::node::optimized::V8Heap;
use super::perf_map::{CodeNames, PerfMap};
use super::{Look, NativeStack, Runtime, RuntimeWait, ThreadState, python};
use crate::linux::own_events::BlockedStack;
use crate::linux::records::Task;

const NO_PROCESS: u32 = 0;
const EVERYWHERE: std::ops::Range<u64> = 0..u64::MAX;

/// Returns how many frames and bytes of records the runtime made.
fn exercise(runtime: &mut dyn Runtime, bytes: &[u8]) -> usize {
    let mut out = Vec::new();
    let mut frame_count = 0;
    for (time, &[tid, instruction, stack, frame]) in
        (1..4).map(|round| round * 20_000_000).zip(bytes.as_chunks().0)
    {
        let tid = u32::from(tid);
        let threads = &[ThreadState { tid, is_blocked: true, running_nanos: time }];
        runtime.look(&mut Look {
            time,
            threads,
            has_moved: true,
            has_perf: true,
            is_last: true,
            out: &mut out,
        });
        let [instruction, stack, frame] = [instruction, stack, frame].map(u64::from);
        let mut blocked = BlockedStack {
            instruction,
            pointer: stack,
            memory: bytes.to_vec(),
            runtime_frames: Vec::new(),
            kernel_frames: Vec::new(),
        };
        runtime.describe_wait(&mut RuntimeWait {
            tid,
            call: "futex",
            first_argument: 0,
            is_lasting: true,
            target: &mut WaitTarget::Futex,
            object: &mut String::new(),
            timeout: &mut Timeout::Never,
            holder: &mut None,
            stack: &mut blocked,
            is_stack_torn: false,
        });
        let mut addresses = vec![instruction];
        runtime.add_frames(&mut NativeStack {
            task: Task { pid: NO_PROCESS, tid },
            time,
            addresses: &mut addresses,
            is_whole: false,
            seen_frames: None,
            is_in_kernel: false,
            is_cpu_sample: true,
            reached: Some(Registers { instruction, stack, frame, link: None }),
            copy: (0, bytes),
            is_code: &|_| true,
            is_generated: &|_| true,
        });
        frame_count += blocked.runtime_frames.len() + addresses.len() - 1;
    }
    frame_count + out.len()
}

/// Takes `bytes` for the memory of each kind of process, and for a map of generated code. Returns how much was made of
/// them, which shows whether they got far.
pub fn read_nonsense(bytes: &[u8]) -> usize {
    let memory = RemoteMemory::Repeating(bytes.into());
    let frames = Arc::new(FrameTable::default());
    let mut made = usize::from(python::collector::find_flag(&memory, 0).is_some());

    let constants = std::array::from_fn(|index| Some(index as u64 % 6));
    let heap = V8Heap::new(memory.clone(), constants);
    made += (0..16)
        .filter_map(|start| heap.as_ref()?.optimized_code(64 * start, u64::MAX))
        .map(|code| code.functions_at(9).len())
        .sum::<usize>();
    let all_names: [Box<dyn CodeNames>; 2] = [Box::new(JsNames::new(heap, None)), Box::new(MethodNames)];
    for names in all_names {
        let mut map = PerfMap::new(None, names, Arc::clone(&frames));
        map.add_text(bytes, 1);
        made += (0..256).map(|address| map.frames_at(address, 2).len()).sum::<usize>();
    }

    let layout = GoroutineLayout {
        all: 0,
        reason_texts: 16,
        status: 0,
        wait_reason: 8,
        stack_end: 16,
        instruction: 24,
        stack_pointer: 32,
        frame_pointer: 40,
    };
    made += exercise(
        &mut Go::new(NO_PROCESS, memory.clone(), Arc::clone(&frames), EVERYWHERE, Some(layout)),
        bytes,
    );

    Vm::of_exports(memory.clone(), std::array::from_fn(|index| Some(8 * index as u64..8)));
    // The first byte chooses the offsets, and which of the fields that only some releases have are there.
    let seed = bytes.first().copied();
    let describe = move |name: &str| {
        let hash = FxBuildHasher.hash_one((seed, name)) >> 32;
        let is_optional =
            ["_immutable_data", "_mutable_data", "_code_begin", "_fields", "_owner_id", "::_thread_list"]
                .iter()
                .any(|end| name.ends_with(end));
        (!is_optional || hash & 1 == 0).then_some(Field { place: 8 * (hash / 2 % 16), width: 8 })
    };
    if let Some(mut jvm) =
        Vm::new(memory, Box::new(describe)).and_then(|vm| Jvm::new(NO_PROCESS, vm, EVERYWHERE, frames))
    {
        made += exercise(&mut jvm, bytes);
    }
    made
}

#[cfg(test)]
mod tests {
    #[test]
    fn nonsense_in_memory_is_survived() {
        let mut made = 0;
        for seed in 0..150 {
            let mut random = fastrand::Rng::with_seed(seed);
            // Small aligned numbers pass for pointers, lengths and states, so the readers get far.
            let mut word = || match random.u8(..20) {
                0 => random.u64(..),
                1..8 => random.u64(..6),
                _ => 8 * random.u64(..64),
            };
            let bytes: Vec<u8> = (0..64).flat_map(|_| word().to_le_bytes()).collect();
            made += super::read_nonsense(&bytes);
        }
        assert!(made > 0);
    }
}
