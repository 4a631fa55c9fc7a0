//! The layout that all our events share, and the kernel's kinds of record that the recorder makes up itself.
//!
//! After its header, a sample starts with six 64-bit words: id, instruction, pid and tid, time, CPU, and period. Any
//! other record ends with a *trailer* of four: pid and tid, time, CPU, and id.
//!
//! A *listed* record describes what existed before the recording began, and has time 0.

use runlane_trace::base::bytes::{patch, u32_at, u64_at, until_nul};
use runlane_trace::format::perf::record::{self, RawRecord};
use runlane_trace::format::perf::write::{padded, words};

pub const HEADER_BYTES: usize = 8;
/// The size of a sample's header and of the six words that every sample has.
pub const SAMPLE_START_BYTES: usize = HEADER_BYTES + 48;
const MISC_OFFSET: usize = 4;
const SAMPLE_ID_OFFSET: usize = HEADER_BYTES;
const SAMPLE_TASK_OFFSET: usize = HEADER_BYTES + 16;
const SAMPLE_TIME_OFFSET: usize = HEADER_BYTES + 24;
const SAMPLE_CPU_OFFSET: usize = HEADER_BYTES + 32;
const TRAILER_BYTES: usize = 32;
const TRAILER_TIME_FROM_END: usize = 24;
const TRAILER_ID_FROM_END: usize = 8;
/// The size of the pid and the tid that start a COMM or a mapping.
const TASK_BYTES: usize = 8;
/// The CPU of the records that no CPU wrote, so that they are not taken for a sign that some CPU was recorded.
pub const NO_CPU: u64 = u32::MAX as u64;
/// A header's `misc` field with no flag set.
const NO_FLAGS: u16 = 0;
/// `PERF_RECORD_MISC_KERNEL`.
pub const IN_KERNEL: u16 = 1;
/// `PERF_RECORD_MISC_USER`.
pub const IN_USER: u16 = 2;
/// The marker in a call chain before the kernel's addresses.
pub const PERF_CONTEXT_KERNEL: u64 = -128_i64 as u64;
/// The marker in a call chain after which the program's own addresses follow the kernel's.
pub const PERF_CONTEXT_USER: u64 = -512_i64 as u64;
/// `PERF_RECORD_CGROUP`.
pub const CGROUP: u32 = 19;
/// The size of what identifies a mapped file: its device, inode and generation, or its build id.
pub const IDENTITY_BYTES: usize = 24;
pub const MAX_BUILD_ID_BYTES: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Task {
    pub pid: u32,
    pub tid: u32,
}

impl Task {
    /// The main thread of a process.
    pub fn main_of(pid: u32) -> Task {
        Task { pid, tid: pid }
    }

    /// The pid and the tid as one word of a record.
    pub fn word(self) -> u64 {
        u64::from(self.tid) << 32 | u64::from(self.pid)
    }

    /// The task that a COMM or a mapping is about.
    pub fn named_by(raw: &RawRecord) -> Option<Task> {
        Some(Task { pid: u32_at(raw.body(), 0)?, tid: u32_at(raw.body(), 4)? })
    }
}

/// The task that was running when a record was written.
pub fn task_of(raw: &RawRecord) -> Task {
    let offset = if raw.kind == record::SAMPLE {
        SAMPLE_TASK_OFFSET
    } else {
        raw.bytes.len().saturating_sub(TRAILER_BYTES)
    };
    let word = u64_at(raw.bytes, offset).unwrap_or(0);
    Task { pid: word as u32, tid: (word >> 32) as u32 }
}

/// Replaces the `misc` flags in a record's header.
pub fn set_misc(record: &mut [u8], misc: u16) {
    patch(record, MISC_OFFSET, &misc.to_le_bytes());
}

pub fn time_of(raw: &RawRecord) -> u64 {
    let offset = if raw.kind == record::SAMPLE {
        Some(SAMPLE_TIME_OFFSET)
    } else {
        raw.bytes.len().checked_sub(TRAILER_TIME_FROM_END)
    };
    offset.and_then(|offset| u64_at(raw.bytes, offset)).unwrap_or(0)
}

/// The CPU that wrote a sample.
pub fn cpu_of(sample: &RawRecord) -> u64 {
    u64_at(sample.bytes, SAMPLE_CPU_OFFSET).unwrap_or(NO_CPU)
}

pub fn set_time(sample: &mut [u8], time: u64) {
    patch(sample, SAMPLE_TIME_OFFSET, &time.to_le_bytes());
}

/// The id of the event that wrote a record.
pub fn event_of(raw: &RawRecord) -> u64 {
    let offset = if raw.kind == record::SAMPLE {
        SAMPLE_ID_OFFSET
    } else {
        raw.bytes.len().saturating_sub(TRAILER_ID_FROM_END)
    };
    u64_at(raw.bytes, offset).unwrap_or(0)
}

/// What lies between the header and the trailer of a record that is no sample.
fn content<'a>(raw: &RawRecord<'a>) -> &'a [u8] {
    &raw.body()[..raw.body().len().saturating_sub(TRAILER_BYTES)]
}

/// The thread's name in a COMM.
pub fn name_in<'a>(comm: &RawRecord<'a>) -> Option<&'a [u8]> {
    Some(until_nul(content(comm).get(TASK_BYTES..)?))
}

/// A record's header: its type, its flags and its whole size.
pub fn header(kind: u32, misc: u16, body_bytes: usize) -> [u8; HEADER_BYTES] {
    (u64::from(kind) | u64::from(misc) << 32 | ((HEADER_BYTES + body_bytes) as u64) << 48).to_le_bytes()
}

/// A record that is no sample, with its trailer.
fn side_band(kind: u32, misc: u16, content: &[u8], [task, time, cpu]: [u64; 3]) -> Vec<u8> {
    let event_id = 0;
    [&header(kind, misc, content.len() + TRAILER_BYTES), content, &words(&[task, time, cpu, event_id])]
        .concat()
}

/// A record of something that existed before the recording.
pub fn listed(kind: u32, misc: u16, content: &[u8]) -> Vec<u8> {
    let [task, time, cpu] = [0; 3];
    side_band(kind, misc, content, [task, time, cpu])
}

/// A switch that takes off its CPU a thread that was found blocked on attaching.
pub fn found_blocked(task: Task, time: u64) -> Vec<u8> {
    side_band(record::SWITCH, record::MISC_FOUND | record::MISC_OUT_OR_EXEC, &[], [task.word(), time, NO_CPU])
}

/// A switch that puts the thread of a CPU sample on its CPU, for a thread that was found running.
pub fn found_running(sample: &RawRecord) -> Vec<u8> {
    side_band(
        record::SWITCH,
        record::MISC_FOUND,
        &[],
        [task_of(sample).word(), time_of(sample), cpu_of(sample)],
    )
}

pub fn listed_name(task: Task, name: &[u8]) -> Vec<u8> {
    listed(record::COMM, NO_FLAGS, &[words(&[task.word()]), padded(name)].concat())
}

/// What a FORK or an EXIT record holds.
fn task_change(task: Task, parent: Task, time: u64) -> Vec<u8> {
    let pids = u64::from(parent.pid) << 32 | u64::from(task.pid);
    let tids = u64::from(parent.tid) << 32 | u64::from(task.tid);
    words(&[pids, tids, time])
}

/// The FORK of a thread that already exists. `started` is 0 if its start is unknown.
pub fn listed_fork(child: Task, parent: Task, started: u64) -> Vec<u8> {
    listed(record::FORK, record::MISC_OUT_OR_EXEC, &task_change(child, parent, started))
}

/// A record that the kernel would have written about `task`, had perf's events been allowed.
fn made_up(kind: u32, misc: u16, task: Task, time: u64, content: &[u8]) -> Vec<u8> {
    side_band(kind, misc, content, [task.word(), time, NO_CPU])
}

pub fn fork(child: Task, parent: Task, time: u64) -> Vec<u8> {
    made_up(record::FORK, NO_FLAGS, parent, time, &task_change(child, parent, time))
}

pub fn exit(task: Task, time: u64) -> Vec<u8> {
    made_up(record::EXIT, NO_FLAGS, task, time, &task_change(task, task, time))
}

pub fn rename(task: Task, time: u64, name: &[u8]) -> Vec<u8> {
    made_up(record::COMM, NO_FLAGS, task, time, &[words(&[task.word()]), padded(name)].concat())
}

pub fn exec(task: Task, time: u64, name: &[u8]) -> Vec<u8> {
    made_up(
        record::COMM,
        record::MISC_OUT_OR_EXEC,
        task,
        time,
        &[words(&[task.word()]), padded(name)].concat(),
    )
}

pub fn switch_in(task: Task, time: u64) -> Vec<u8> {
    made_up(record::SWITCH, NO_FLAGS, task, time, &[])
}

pub fn switch_out(task: Task, time: u64, is_preempted: bool) -> Vec<u8> {
    let preempted = if is_preempted { record::MISC_PREEMPTED } else { NO_FLAGS };
    made_up(record::SWITCH, record::MISC_OUT_OR_EXEC | preempted, task, time, &[])
}

/// A record which says that `count` records were lost.
pub fn lost(count: u64, time: u64, cpu: u64) -> Vec<u8> {
    let [event_id, task] = [0; 2];
    side_band(record::LOST, NO_FLAGS, &words(&[event_id, count]), [task, time, cpu])
}

/// A mapping of code: an MMAP2 record without its header, its task and its trailer.
#[derive(Clone)]
pub struct CodeMap {
    pub misc: u16,
    /// The start, length and file offset, the file's identity, the protection and flags, and the path.
    pub bytes: Vec<u8>,
}

impl CodeMap {
    /// The flag in `misc` that says that the identity is a build id: its length, three spare bytes, and the id.
    const HAS_BUILD_ID: u16 = 0x4000;
    // Offsets in `bytes`.
    const IDENTITY_OFFSET: usize = 24;
    const BUILD_ID_OFFSET: usize = 28;
    const INODE_OFFSET: usize = 32;
    const PATH_OFFSET: usize = 56;

    /// `identity` is the file's device and inode, or its build id.
    pub fn new(
        misc: u16,
        [start, length, offset]: [u64; 3],
        identity: [u8; IDENTITY_BYTES],
        path: &[u8],
    ) -> CodeMap {
        const READ_AND_EXECUTE: u64 = 5;
        const PRIVATE: u64 = 2 << 32;
        CodeMap {
            misc,
            bytes: [
                words(&[start, length, offset]),
                identity.to_vec(),
                words(&[READ_AND_EXECUTE | PRIVATE]),
                padded(path),
            ]
            .concat(),
        }
    }

    /// Puts the build id in place of the device and the inode, which mean nothing on another machine.
    pub fn set_build_id(&mut self, build_id: &[u8]) {
        let length = build_id.len().min(MAX_BUILD_ID_BYTES);
        if length > 0 {
            self.misc |= CodeMap::HAS_BUILD_ID;
            self.bytes[CodeMap::IDENTITY_OFFSET..][..IDENTITY_BYTES].fill(0);
            self.bytes[CodeMap::IDENTITY_OFFSET] = length as u8;
            patch(&mut self.bytes, CodeMap::BUILD_ID_OFFSET, &build_id[..length]);
        }
    }

    /// The mapping in an MMAP2 record.
    pub fn of(raw: &RawRecord) -> Option<CodeMap> {
        let bytes = content(raw).get(TASK_BYTES..).filter(|bytes| bytes.len() > CodeMap::PATH_OFFSET)?;
        Some(CodeMap { misc: raw.misc, bytes: bytes.to_vec() })
    }

    /// The mapping's start address, its length, and its offset in the file.
    pub fn extent(&self) -> [u64; 3] {
        [0, 8, 16].map(|offset| u64_at(&self.bytes, offset).unwrap_or(0))
    }

    fn has_build_id(&self) -> bool {
        self.misc & CodeMap::HAS_BUILD_ID != 0
    }

    /// Empty if the mapping has no build id.
    pub fn build_id(&self) -> &[u8] {
        if !self.has_build_id() {
            return &[];
        }
        let length = usize::from(self.bytes[CodeMap::IDENTITY_OFFSET]).min(MAX_BUILD_ID_BYTES);
        &self.bytes[CodeMap::BUILD_ID_OFFSET..][..length]
    }

    pub fn inode(&self) -> Option<u64> {
        if self.has_build_id() {
            return None;
        }
        u64_at(&self.bytes, CodeMap::INODE_OFFSET).filter(|&inode| inode != 0)
    }

    pub fn path(&self) -> &[u8] {
        until_nul(&self.bytes[CodeMap::PATH_OFFSET..])
    }

    /// The made-up record of this mapping, which the process `pid` had by `time`.
    pub fn mapped(&self, pid: u32, time: u64) -> Vec<u8> {
        let task = Task::main_of(pid);
        made_up(record::MMAP2, self.misc, task, time, &[&words(&[task.word()])[..], &self.bytes].concat())
    }

    /// The listed record of this mapping in the process `pid`.
    pub fn listed(&self, pid: u32) -> Vec<u8> {
        listed(record::MMAP2, self.misc, &[&words(&[Task::main_of(pid).word()])[..], &self.bytes].concat())
    }
}
