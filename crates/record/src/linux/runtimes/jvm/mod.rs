//! The JVM: methods and lines, threads' names, locks with their owners, and collectors' pauses.
//!
//! All of it is read from HotSpot's memory, so the JVM gets no flag, no signal and no pause. `structs` finds the way
//! around. `walker` unwinds a stack, with `code_cache` and `methods`. `threads` and `heap` find names and locks, and
//! `counters` the heap's use.

mod code_cache;
mod counters;
mod heap;
mod methods;
pub mod structs;
mod threads;
mod walker;

use std::ops::Range;
use std::sync::Arc;

use runlane_trace::event::{Timeout, WaitTarget};
use runlane_trace::stacks::{Language, TRUNCATION_ADDRESS};
use rustc_hash::FxHashMap;

use self::code_cache::CodeCache;
use self::counters::HeapCounters;
use self::heap::Heap;
use self::methods::{Activation, Methods};
use self::structs::Vm;
use self::threads::{JavaLock, JavaThreads};
use self::walker::{Ending, Walker};
use super::frames::{FrameTable, SourceFrame};
use super::host::{Host, ThreadIds};
use super::{Attempt, Look, NativeStack, Runtime, RuntimeWait};
use crate::linux::records::Task;
use crate::linux::{machine, own_events};

const STACK_BYTES: u64 = 64 << 10;
/// A thread's name is read at doubling ages up to this interval, since a thread often names itself as it starts.
const MAX_NAMING_INTERVAL_NANOS: u64 = 2_000_000_000;
const FIRST_NAMING_INTERVAL_NANOS: u64 = 20_000_000;
/// The `JavaThreadState` of a thread that runs a native library's code.
const IN_NATIVE: u64 = 4;
/// The main thread's names. It belongs to the program, although at times it has no Java frames.
const MAIN_THREAD_NAMES: [&str; 2] = ["main", "DestroyJavaVM"];
/// The packages of the JVM's threads that serve references.
const HOUSEKEEPING_PACKAGES: [&str; 2] = ["java/lang/ref/", "jdk/internal/ref/"];

#[derive(Default)]
struct ThreadName {
    written: Option<String>,
    read_at: u64,
    interval: u64,
    running_nanos: u64,
}

pub struct Jvm {
    pid: u32,
    vm: Vm,
    /// HotSpot's own code, and the code that it generates.
    library: Range<u64>,
    generated: Range<u64>,
    /// The frame for generated code that is no method, or that was gone before it was read.
    unknown_code: u64,
    code: CodeCache,
    methods: Methods,
    heap: Heap,
    counters: Option<HeapCounters>,
    threads: JavaThreads,
    names: FxHashMap<u32, ThreadName>,
}

pub fn attach(host: &Host) -> Attempt {
    let Some(library) = host.library("libjvm.so").and_then(|path| host.open(path)) else {
        return Attempt::Absent;
    };
    let vm = Vm::of_exports(host.memory(), library.file.exports(structs::EXPORTS));
    let frames = Arc::clone(&host.runtimes.frames);
    let jvm = vm.and_then(|vm| Jvm::new(host.pid, vm, library.code, frames));
    match jvm {
        Some(jvm) if cfg!(target_arch = "x86_64") => Attempt::Attached(Box::new(jvm)),
        _ => Attempt::Failed(
            "A JVM could not be read, so it has only native frames. HotSpot 11 and later can be, on x86-64."
                .to_owned(),
        ),
    }
}

fn is_in(activation: &Activation, class: &str, name: &str) -> bool {
    activation.0.class == class && activation.0.name.starts_with(name)
}

impl Jvm {
    /// `None` if the JVM has not finished starting, or is of a release that lacks what is needed.
    pub fn new(pid: u32, vm: Vm, library: Range<u64>, frames: Arc<FrameTable>) -> Option<Jvm> {
        let mut threads = JavaThreads::new(ThreadIds::of(pid));
        if !threads.has_started(&vm) {
            return None;
        }
        Some(Jvm {
            pid,
            library,
            generated: code_cache::bounds(&vm)?,
            unknown_code: frames.address_of(SourceFrame::of_runtime(Language::Java, "(generated code)")),
            code: CodeCache::default(),
            methods: Methods::new(frames),
            heap: Heap::of(&vm)?,
            counters: HeapCounters::of(&vm),
            threads,
            names: FxHashMap::default(),
            vm,
        })
    }

    /// The frames of a thread that is blocked, and so has left its last Java frame in its anchor.
    fn resting_stack(&mut self, thread: u64) -> Option<(Vec<Activation>, Ending)> {
        let vm = &self.vm;
        let anchor = vm.address(thread, "JavaThread::_anchor")?;
        let Some(last) = walker::anchored(vm, anchor, |address| vm.memory.word(address))? else {
            return Some((Vec::new(), Ending::Whole));
        };
        let depth = vm.number(thread, "JavaThread::_stack_base")?.checked_sub(last.stack)?;
        let bytes = vm.memory.bytes(last.stack, depth.min(STACK_BYTES))?;
        let copy = (last.stack, &bytes[..]);
        let mut walker =
            Walker { vm, code: &mut self.code, methods: &mut self.methods, copy, time: machine::now() };
        let mut stack = Vec::new();
        let ending = walker.walk(last, &mut stack);
        Some((stack, ending))
    }

    fn is_collecting(&self) -> bool {
        let heap = self.vm.pointer(0, "Universe::_collectedHeap");
        heap.and_then(|heap| self.vm.number(heap, "CollectedHeap::_is_gc_active")) == Some(1)
    }

    fn is_main(&self, tid: u32) -> bool {
        let name = self.names.get(&tid).and_then(|name| name.written.as_deref());
        name.is_some_and(|name| MAIN_THREAD_NAMES.contains(&name))
    }

    fn is_housekeeping(&self, wait: &RuntimeWait, stack: &[Activation]) -> bool {
        let is_own_package =
            |(method, _): &Activation| HOUSEKEEPING_PACKAGES.iter().any(|own| method.class.starts_with(own));
        if stack.is_empty() {
            // A thread of the program has no frames for a moment as it starts and ends.
            return wait.is_lasting && !self.is_collecting();
        }
        stack.iter().rev().find(|(method, _)| !method.class.ends_with("Thread")).is_some_and(is_own_package)
    }

    fn describe_futex(&mut self, wait: &mut RuntimeWait, thread: u64, stack: &[Activation]) {
        // Once `main` has returned, its thread waits for the others to end.
        let is_awaiting_the_end = stack.is_empty() && wait.is_lasting && self.is_main(wait.tid);
        let Jvm { vm, threads, heap, .. } = self;
        let has = |class: &str, name: &str| stack.iter().take(4).any(|own| is_in(own, class, name));
        let is_parked = stack.first().is_some_and(|top| is_in(top, "jdk/internal/misc/Unsafe", "park"));
        let monitor = threads.awaited_monitor(vm, heap, thread);
        if monitor.is_some() {
            // A wait for a monitor never gives up. HotSpot sets a timeout only to check the monitor again.
            *wait.timeout = Timeout::Never;
        }
        let lock = monitor.or_else(|| if is_parked { threads.awaited_lock(vm, heap, thread) } else { None });
        if let Some(JavaLock { name, owner }) = lock {
            wait.set(WaitTarget::RuntimeLock, &name, owner);
        } else if has("java/lang/Thread", "sleep") {
            wait.set(WaitTarget::Timer, "", None);
        } else if has("java/lang/Thread", "join") || is_awaiting_the_end {
            wait.set(WaitTarget::Join, "", None);
        } else if self.is_housekeeping(wait, stack) {
            wait.set(WaitTarget::Background, "", None);
        } else if !is_parked
            && !has("java/lang/Object", "wait")
            && !stack.is_empty()
            && self.vm.number(thread, "JavaThread::_thread_state") != Some(IN_NATIVE)
            && self.is_collecting()
        {
            let is_nearly_full = self.counters.is_some_and(|counters| counters.is_nearly_full(&self.vm));
            wait.set(WaitTarget::Collector, if is_nearly_full { "a nearly full heap" } else { "" }, None);
        }
    }
}

impl Runtime for Jvm {
    fn look(&mut self, look: &mut Look) {
        if self.names.len() > 2 * look.threads.len() {
            self.names.retain(|&tid, _| look.threads.iter().any(|thread| thread.tid == tid));
        }
        for state in look.threads.iter().filter(|state| state.tid != self.pid) {
            let known = self.names.entry(state.tid).or_default();
            let has_run = state.running_nanos != known.running_nanos;
            if known.read_at > 0 && (!has_run || look.time < known.read_at + known.interval) {
                continue;
            }
            known.read_at = look.time;
            known.running_nanos = state.running_nanos;
            known.interval =
                (2 * known.interval).clamp(FIRST_NAMING_INTERVAL_NANOS, MAX_NAMING_INTERVAL_NANOS);
            let thread = self.threads.find(&self.vm, state.tid);
            let name = thread.and_then(|thread| JavaThreads::name(&self.vm, &mut self.heap, thread));
            // The main thread takes another name once `main` has returned, and is better known by its first.
            let is_main = known.written.as_deref() == Some(MAIN_THREAD_NAMES[0]);
            if name != known.written
                && !is_main
                && let Some(text) = &name
            {
                look.out.extend(own_events::thread_name(
                    Task { pid: self.pid, tid: state.tid },
                    look.time,
                    text,
                ));
                known.written = name;
            }
        }
    }

    fn describe_wait(&mut self, wait: &mut RuntimeWait) {
        let Some(thread) = self.threads.find(&self.vm, wait.tid) else {
            // A collector's thread is no Java thread. Nor is one that a native library started, which is not in HotSpot.
            let words = wait.stack.memory.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word));
            let is_in_hotspot = words.take(64).any(|word| self.library.contains(&word));
            if wait.call == "futex" && wait.tid != self.pid && is_in_hotspot && wait.is_lasting {
                wait.set(WaitTarget::Background, "", None);
            }
            return;
        };
        let Some((stack, ending)) = self.resting_stack(thread) else { return };
        if *wait.target == WaitTarget::Futex {
            self.describe_futex(wait, thread, &stack);
        }
        wait.stack.runtime_frames = self.methods.addresses(&stack);
        if ending != Ending::Whole && !stack.is_empty() {
            wait.stack.runtime_frames.push(TRUNCATION_ADDRESS);
        }
    }

    fn own_code(&self) -> Range<u64> {
        self.generated.clone()
    }

    fn add_frames(&mut self, stack: &mut NativeStack) {
        let native_count =
            stack.addresses.iter().take_while(|address| !self.generated.contains(address)).count();
        let (frames, is_whole) = match (stack.seen_frames, stack.reached) {
            (Some(frames), _) => (frames.to_vec(), true),
            (None, Some(registers)) => {
                let Jvm { vm, code, methods, .. } = self;
                let mut walker = Walker { vm, code, methods, copy: stack.copy, time: stack.time };
                let (activations, ending) = walker.walk_interrupted(registers, native_count > 0);
                (self.methods.addresses(&activations), ending == Ending::Whole)
            }
            (None, None) => return,
        };
        if native_count == stack.addresses.len() && frames.is_empty() {
            return;
        }
        stack.addresses.truncate(native_count);
        stack.is_whole = is_whole && !frames.is_empty();
        if frames.is_empty() {
            stack.addresses.push(self.unknown_code);
        }
        stack.addresses.extend(frames);
    }
}
