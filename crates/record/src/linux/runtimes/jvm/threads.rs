//! HotSpot's list of Java threads, their names, and the locks that they wait for.

use rustc_hash::FxHashMap;

use super::heap::Heap;
use super::structs::Vm;
use crate::linux::runtimes::host::ThreadIds;
use crate::linux::runtimes::memory::at;

const MAX_THREADS: u64 = 20_000;
/// A monitor's owner, where that thread locked the object before the monitor was made.
const ANONYMOUS_OWNER: u64 = 1;
/// The most objects that a thread can have locked without monitors.
const LOCK_STACK_CAPACITY: u64 = 8;

pub struct JavaLock {
    /// What it is, in words.
    pub name: String,
    pub owner: Option<u32>,
}

pub struct JavaThreads {
    ids: ThreadIds,
    /// The address of the list that was read. Each new thread changes it.
    list: u64,
    /// The address of each `JavaThread`, by tid.
    by_tid: FxHashMap<u32, u64>,
}

impl JavaThreads {
    pub fn new(ids: ThreadIds) -> JavaThreads {
        JavaThreads { ids, list: 0, by_tid: FxHashMap::default() }
    }

    fn tid_of(&mut self, vm: &Vm, thread: u64) -> Option<u32> {
        self.ids.outer(vm.number(vm.pointer(thread, "JavaThread::_osthread")?, "OSThread::_thread_id")?)
    }

    fn read_list(&mut self, vm: &Vm) -> Option<()> {
        // Before release 13 only a linked list is described.
        let linked = vm.pointer(0, "Threads::_thread_list");
        let (list, count) = match linked {
            Some(first) => (first, vm.global("Threads::_number_of_threads")?),
            None => {
                let list = vm.pointer(0, "ThreadsSMRSupport::_java_thread_list")?;
                (list, vm.number(list, "ThreadsList::_length")?)
            }
        };
        let count = count.min(MAX_THREADS);
        if list == self.list && count == self.by_tid.len() as u64 {
            return Some(());
        }
        let threads: Vec<u64> = if linked.is_some() {
            std::iter::successors(linked, |&thread| vm.pointer(thread, "JavaThread::_next"))
                .take(count as usize)
                .collect()
        } else {
            let pointers = vm.memory.bytes(vm.pointer(list, "ThreadsList::_threads")?, 8 * count)?;
            pointers.as_chunks().0.iter().map(|&pointer| u64::from_le_bytes(pointer)).collect()
        };
        self.by_tid =
            threads.into_iter().filter_map(|thread| Some((self.tid_of(vm, thread)?, thread))).collect();
        self.list = list;
        Some(())
    }

    /// The `JavaThread` of `tid`, if it is a Java thread.
    pub fn find(&mut self, vm: &Vm, tid: u32) -> Option<u64> {
        if let Some(&thread) = self.by_tid.get(&tid) {
            if self.tid_of(vm, thread) == Some(tid) {
                return Some(thread);
            }
            self.list = 0;
        }
        self.read_list(vm)?;
        self.by_tid.get(&tid).copied()
    }

    /// HotSpot starts a few threads of its own once it can run Java.
    pub fn has_started(&mut self, vm: &Vm) -> bool {
        self.read_list(vm);
        self.by_tid.len() > 1
    }

    fn tid_where(&mut self, vm: &Vm, is_it: impl Fn(u64) -> Option<bool>) -> Option<u32> {
        self.read_list(vm)?;
        self.by_tid.iter().find(|&(_, &thread)| is_it(thread) == Some(true)).map(|(&tid, _)| tid)
    }

    pub fn name(vm: &Vm, heap: &mut Heap, thread: u64) -> Option<String> {
        let mut read = || {
            let name = heap.reference(vm, Heap::rooted(vm, thread, "JavaThread::_threadObj")?, "name")?;
            heap.string(vm, name)
        };
        let first = read()?;
        (read()? == first && !first.is_empty() && !first.contains('\0')).then_some(first)
    }

    /// The monitor that the thread waits to enter, if any.
    pub fn awaited_monitor(&mut self, vm: &Vm, heap: &Heap, thread: u64) -> Option<JavaLock> {
        let monitor = vm.pointer(thread, "JavaThread::_current_pending_monitor")?;
        let object = Heap::rooted(vm, monitor, "ObjectMonitor::_object");
        let name = match object.and_then(|object| heap.describe(vm, object)) {
            Some(class) if class.ends_with(".class") => format!("the monitor of {class}"),
            Some(class) => format!("the monitor of one {class}"),
            None => "a monitor".to_owned(),
        };
        let owner = vm.memory.word(vm.address(monitor, "ObjectMonitor::_owner")?)?;
        let is_on_stack_of = |address: u64, other: u64| {
            let depth = vm.number(other, "JavaThread::_stack_base")?.checked_sub(address)?;
            Some(depth < vm.number(other, "JavaThread::_stack_size")?)
        };
        let has_in_lock_stack = |other: u64| {
            let stack = vm.address(other, "JavaThread::_lock_stack")?;
            let first = vm.address(stack, "LockStack::_base[0]")?;
            let count = at(other, vm.number(stack, "LockStack::_top")?).checked_sub(first)? / 8;
            Some(
                (0..count.min(LOCK_STACK_CAPACITY))
                    .any(|index| vm.memory.word(at(first, 8 * index)) == object),
            )
        };
        let is_owner = |other: u64| match owner {
            0 => None,
            ANONYMOUS_OWNER => match vm.pointer(monitor, "ObjectMonitor::_stack_locker") {
                Some(locker) => is_on_stack_of(locker, other),
                None => has_in_lock_stack(other),
            },
            // From release 24 on, the owner is a number. Before that it is a thread, or an address on a thread's stack.
            _ => match vm.number(other, "JavaThread::_monitor_owner_id") {
                Some(id) => Some(id == owner),
                None => Some(owner == other || is_on_stack_of(owner, other)?),
            },
        };
        Some(JavaLock { name, owner: self.tid_where(vm, is_owner) })
    }

    /// The lock of `java.util.concurrent` that a parked thread waits for, if any.
    pub fn awaited_lock(&mut self, vm: &Vm, heap: &mut Heap, thread: u64) -> Option<JavaLock> {
        let blocker =
            heap.reference(vm, Heap::rooted(vm, thread, "JavaThread::_threadObj")?, "parkBlocker")?;
        let class = heap.describe(vm, blocker)?;
        let outer_class = class.split('$').next()?;
        let owner = heap.reference(vm, blocker, "exclusiveOwnerThread");
        // A latch, a future or a condition is no lock. A lock that readers share has no owner.
        if owner.is_none() && (!outer_class.ends_with("Lock") || class.ends_with("Condition")) {
            return None;
        }
        let owner = owner.and_then(|owner| vm.memory.pointer(heap.field_address(vm, owner, "eetop")?));
        let owner = owner.and_then(|owner| self.tid_where(vm, |other| Some(other == owner)));
        Some(JavaLock { name: format!("a {outer_class}"), owner })
    }
}
