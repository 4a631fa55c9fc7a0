//! Describes a wait for a futex or for a file lock, and finds the lock's owner.

use procfs::{FromBufRead, Lock, LockKind, LockType, Locks};
use runlane_trace::base::bytes::{text, u16_at, u64_at};
use runlane_trace::event::{Timeout, WaitTarget};

use super::descriptors;
use super::holders::{self, Holder, Holders, OpenFile};
use super::waits::{BlockedCall, Effort, WaitObject};

// Offsets in glibc's `pthread_mutex_t` and `pthread_rwlock_t`, from the word that a thread waits on.
const MUTEX_OWNER: u64 = 8;
const MUTEX_USERS: u64 = 12;
const MUTEX_KIND: u64 = 16;
/// A reader waits on one word of a read-write lock and a writer on the next, and the writer's tid follows both.
const RWLOCK_WRITER_FROM_READERS_WORD: u64 = 16;
const RWLOCK_WRITER_FROM_WRITERS_WORD: u64 = 12;

/// The value of a mutex that is locked and has waiters.
const CONTENDED: u32 = 2;
/// The value of a read-write lock's word while a writer has it and others wait.
const WRITE_PHASE_WITH_WAITERS: u32 = 3;
/// The bits of a priority-inheriting or robust mutex's word that hold its owner's tid.
const OWNER_BITS: u32 = (1 << 30) - 1;
const HAS_WAITERS: u32 = 1 << 31;
/// The bits that a mutex's kind can have.
const KIND_BITS: u32 = 0x3FF;

/// The thread `tid`, if it is a live thread of the waiter's process. Only that confirms that a number is an owner.
fn confirmed(call: &BlockedCall, tid: u32) -> Option<Holder> {
    let pid = call.task.pid;
    let is_alive = tid != 0 && std::fs::exists(format!("/proc/{pid}/task/{tid}")).unwrap_or(false);
    is_alive.then(|| Holder { pid, tid: Some(tid), name: String::new(), is_one_of_several: false })
}

/// The owner of glibc's lock whose word is at `address`. `expected` is the value that the thread waits to change.
fn owner(call: &BlockedCall, address: u64, expected: u32) -> Option<Holder> {
    let field = |offset: u64| call.memory().u32(address.checked_add(offset)?);
    match expected {
        CONTENDED if field(MUTEX_USERS)? > 0 && field(MUTEX_KIND)? & !KIND_BITS == 0 => {
            confirmed(call, field(MUTEX_OWNER)?)
        }
        WRITE_PHASE_WITH_WAITERS => {
            // The lock is aligned to eight bytes, and the readers' word comes first.
            let is_reader = address.is_multiple_of(8);
            let offset =
                if is_reader { RWLOCK_WRITER_FROM_READERS_WORD } else { RWLOCK_WRITER_FROM_WRITERS_WORD };
            // The padding between the words and the writer is always zero.
            confirmed(call, field(offset)?)
                .filter(|_| field(offset - 4) == Some(0) && field(offset - 8) == Some(0))
        }
        _ if expected & HAS_WAITERS != 0 && field(MUTEX_OWNER)? == expected & OWNER_BITS => {
            confirmed(call, expected & OWNER_BITS)
        }
        _ => None,
    }
}

pub fn futex(call: &BlockedCall) -> (WaitObject, Timeout) {
    let [address, operation, expected, timeout, ..] = call.arguments;
    let operation = operation as i32;
    let expected = expected as u32;
    let command = operation & libc::FUTEX_CMD_MASK;
    let is_wall_time = operation & libc::FUTEX_CLOCK_REALTIME != 0 || command == libc::FUTEX_LOCK_PI;
    let timeout = if command == libc::FUTEX_WAIT {
        call.timeout_after(timeout, 1)
    } else {
        call.timeout_at(timeout, is_wall_time)
    };
    let named = |target: WaitTarget| WaitObject::new(target, format!("{address:#x}"));
    if matches!(command, libc::FUTEX_LOCK_PI | libc::FUTEX_LOCK_PI2) {
        let holder = call.memory().u32(address).and_then(|word| confirmed(call, word & OWNER_BITS));
        return (WaitObject { holder, ..named(WaitTarget::Mutex) }, timeout);
    }
    if let Some(holder) = owner(call, address, expected) {
        return (WaitObject { holder: Some(holder), ..named(WaitTarget::Mutex) }, timeout);
    }
    // A join waits for the kernel to clear the word that holds the thread's tid, which no private futex can do.
    let may_be_a_join = operation & libc::FUTEX_PRIVATE_FLAG == 0 && expected != call.task.tid;
    match confirmed(call, expected).filter(|_| may_be_a_join) {
        Some(joined) => {
            (WaitObject { holder: Some(joined), ..WaitObject::nameless(WaitTarget::Join) }, timeout)
        }
        None => (named(WaitTarget::Futex), timeout),
    }
}

/// The locks that a descriptor holds. Its `fdinfo` lists them as `/proc/locks` does.
fn locks_of(pid: u32, descriptor: &str) -> Vec<Lock> {
    let info = std::fs::read(format!("/proc/{pid}/fdinfo/{descriptor}")).unwrap_or_default();
    let lines: String = text(&info)
        .lines()
        .filter_map(|line| Some(format!("{}\n", line.strip_prefix("lock:")?.trim())))
        .collect();
    Locks::from_buf_read(lines.as_bytes()).map(|locks| locks.0).unwrap_or_default()
}

/// The bytes that a call of `fcntl` wants to lock, if its `struct flock` counts them from the file's start.
fn wanted_bytes(call: &BlockedCall) -> Option<(u64, u64)> {
    let request = call.memory().bytes(call.arguments[2], 24);
    let start = u64_at(&request, 8)?;
    let length = i64::try_from(u64_at(&request, 16)?).ok()? as u64;
    let last = if length == 0 { u64::MAX } else { start.saturating_add(length - 1) };
    (i32::from(u16_at(&request, 2)?) == libc::SEEK_SET).then_some((start, last))
}

/// `/proc/locks` would name the holder at once, but reading it stalls every lock on the machine for milliseconds.
pub fn file_lock(call: &BlockedCall, holders: &mut Holders) -> WaitObject {
    let path = descriptors::path(call.task, call.arguments[0] as i32);
    let mut object = WaitObject::new(WaitTarget::FileLock, path.clone());
    if call.effort == Effort::Quick || path.is_empty() {
        return object;
    }
    let is_flock = call.name == "flock";
    let (first, last) = if is_flock { None } else { wanted_bytes(call) }.unwrap_or((0, u64::MAX));
    let wants_to_share = if is_flock {
        call.arguments[1] as i32 & libc::LOCK_SH != 0
    } else {
        call.memory().u32(call.arguments[2]).is_some_and(|start| i32::from(start as u16) == libc::F_RDLCK)
    };
    let conflicts = |lock: &Lock| {
        matches!(lock.lock_type, LockType::FLock) == is_flock
            && !(wants_to_share && matches!(lock.kind, LockKind::Read))
            && lock.offset_first <= last
            && lock.offset_last.is_none_or(|own_last| own_last >= first)
    };
    let file = OpenFile { link: path, access: None };
    let holds_it = |pid: u32| {
        pid != call.task.pid
            && file.descriptors_in(pid).any(|descriptor| locks_of(pid, &descriptor).iter().any(conflicts))
    };
    let pids = holders.search(&holds_it);
    // Every holder of a lock keeps the waiter out, so any of them is a true answer.
    let any = || Some(Holder { is_one_of_several: true, ..holders::process(*pids.first()?)? });
    object.holder = holders::choose(call.task.pid, pids.clone()).or_else(any);
    object
}
