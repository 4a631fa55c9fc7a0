//! The layout that all our events share, and the records that the recorder makes up itself.
//!
//! A sample starts with its id, instruction, pid and tid, time, CPU and period. Any other record ends with its pid
//! and tid, time, CPU and id.

use runlane_trace::base::bytes::{patch, u32_at, u64_at, until_nul};
use runlane_trace::format::perf::record::{self, RawRecord};
use runlane_trace::format::perf::write::{padded, words};

pub const HEADER_BYTES: usize = 8;
pub const SAMPLE_START_BYTES: usize = HEADER_BYTES + 48;
const SAMPLE_TIME_AT: usize = HEADER_BYTES + 24;
const TRAILER_BYTES: usize = 32;
/// On the records that no CPU wrote, so that they are not taken for a sign of one.
pub const NO_CPU: u64 = u32::MAX as u64;
pub const IN_KERNEL: u16 = 1;
pub const IN_USER: u16 = 2;
pub const CGROUP: u32 = 19;
/// Of a marker or a command line.
pub const LONGEST_TEXT: usize = 4000;

/// The numbers of our own tracepoints, far beyond the kernel's.
pub const MARKER_TYPE: u16 = record::FIRST_OWN_TRACEPOINT;
pub const COMMAND_LINE_TYPE: u16 = MARKER_TYPE + 1;
pub const HEARTBEAT_TYPE: u16 = MARKER_TYPE + 2;
/// Their events' ids, beyond any that the kernel hands out.
pub const MARKER_ID: u64 = 1 << 62;
pub const COMMAND_LINE_ID: u64 = MARKER_ID + 1;
pub const HEARTBEAT_ID: u64 = MARKER_ID + 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Task {
    pub pid: u32,
    pub tid: u32,
}

impl Task {
    pub fn main_of(pid: u32) -> Task {
        Task { pid, tid: pid }
    }

    fn word(self) -> u64 {
        u64::from(self.tid) << 32 | u64::from(self.pid)
    }

    /// That of a COMM or a mapping.
    pub fn named_by(raw: &RawRecord) -> Option<Task> {
        Some(Task { pid: u32_at(raw.body(), 0)?, tid: u32_at(raw.body(), 4)? })
    }
}

/// The task that was running when a record was written.
pub fn task_of(raw: &RawRecord) -> Task {
    let at = if raw.kind == record::SAMPLE {
        HEADER_BYTES + 16
    } else {
        raw.bytes.len().saturating_sub(TRAILER_BYTES)
    };
    let word = u64_at(raw.bytes, at).unwrap_or(0);
    Task { pid: word as u32, tid: (word >> 32) as u32 }
}

pub fn set_misc(record: &mut [u8], misc: u16) {
    patch(record, 4, &misc.to_le_bytes());
}

pub fn time_of(raw: &RawRecord) -> u64 {
    let at = if raw.kind == record::SAMPLE { Some(SAMPLE_TIME_AT) } else { raw.bytes.len().checked_sub(24) };
    at.and_then(|at| u64_at(raw.bytes, at)).unwrap_or(0)
}

pub fn set_time(sample: &mut [u8], time: u64) {
    sample[SAMPLE_TIME_AT..][..8].copy_from_slice(&time.to_le_bytes());
}

/// The id of the event that wrote a record.
pub fn event_of(raw: &RawRecord) -> u64 {
    let at = if raw.kind == record::SAMPLE { HEADER_BYTES } else { raw.bytes.len().saturating_sub(8) };
    u64_at(raw.bytes, at).unwrap_or(0)
}

/// Of a record that is no sample, without its header and trailer.
pub fn content<'a>(raw: &RawRecord<'a>) -> &'a [u8] {
    &raw.body()[..raw.body().len().saturating_sub(TRAILER_BYTES)]
}

pub fn header(kind: u32, misc: u16, body_bytes: usize) -> [u8; HEADER_BYTES] {
    (u64::from(kind) | u64::from(misc) << 32 | ((HEADER_BYTES + body_bytes) as u64) << 48).to_le_bytes()
}

fn side_band(kind: u32, misc: u16, content: &[u8], [task, time, cpu]: [u64; 3]) -> Vec<u8> {
    [&header(kind, misc, content.len() + TRAILER_BYTES), content, &words(&[task, time, cpu, 0])].concat()
}

/// A record that tells of what was there before the recording.
pub fn listed(kind: u32, misc: u16, content: &[u8]) -> Vec<u8> {
    side_band(kind, misc, content, [0, 0, 0])
}

pub fn found_blocked(task: Task, time: u64) -> Vec<u8> {
    side_band(record::SWITCH, record::MISC_FOUND | record::MISC_OUT_OR_EXEC, &[], [task.word(), time, NO_CPU])
}

/// Puts the thread of a CPU sample on its CPU.
pub fn found_running(sample: &RawRecord) -> Vec<u8> {
    let cpu = u64_at(sample.bytes, SAMPLE_TIME_AT + 8).unwrap_or(NO_CPU);
    side_band(record::SWITCH, record::MISC_FOUND, &[], [task_of(sample).word(), time_of(sample), cpu])
}

pub fn listed_name(task: Task, name: &[u8]) -> Vec<u8> {
    listed(record::COMM, 0, &[words(&[task.word()]), padded(name)].concat())
}

/// `started` is 0 if that is unknown.
pub fn listed_fork(child: Task, parent: Task, started: u64) -> Vec<u8> {
    let ids = [Task { pid: child.pid, tid: parent.pid }, Task { pid: child.tid, tid: parent.tid }];
    listed(record::FORK, record::MISC_OUT_OR_EXEC, &words(&[ids[0].word(), ids[1].word(), started]))
}

pub fn lost(count: u64, time: u64, cpu: u64) -> Vec<u8> {
    side_band(record::LOST, 0, &words(&[0, count]), [0, time, cpu])
}

/// An MMAP2 without its header, its trailer and its task.
#[derive(Clone)]
pub struct Map {
    pub misc: u16,
    pub bytes: Vec<u8>,
}

impl Map {
    pub const HAS_BUILD_ID: u16 = 0x4000;

    /// `identity` is the file's device and inode, or its build id.
    pub fn new(misc: u16, [start, length, offset]: [u64; 3], identity: [u8; 24], path: &[u8]) -> Map {
        const READ_AND_EXECUTE: u64 = 5;
        const PRIVATE: u64 = 2 << 32;
        Map {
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
        let length = build_id.len().min(20);
        if length > 0 {
            self.misc |= Map::HAS_BUILD_ID;
            self.bytes[24..48].fill(0);
            self.bytes[24] = length as u8;
            self.bytes[28..28 + length].copy_from_slice(&build_id[..length]);
        }
    }

    pub fn of(raw: &RawRecord) -> Option<Map> {
        Some(Map { misc: raw.misc, bytes: content(raw).get(8..).filter(|bytes| bytes.len() > 56)?.to_vec() })
    }

    /// Its start, length and offset.
    pub fn place(&self) -> [u64; 3] {
        [0, 8, 16].map(|at| u64_at(&self.bytes, at).unwrap_or(0))
    }

    pub fn build_id(&self) -> &[u8] {
        let length = if self.misc & Map::HAS_BUILD_ID == 0 { 0 } else { usize::from(self.bytes[24]).min(20) };
        &self.bytes[28..28 + length]
    }

    pub fn inode(&self) -> Option<u64> {
        u64_at(&self.bytes, 32).filter(|&inode| inode != 0 && self.misc & Map::HAS_BUILD_ID == 0)
    }

    pub fn path(&self) -> &[u8] {
        until_nul(&self.bytes[56..])
    }

    pub fn listed(&self, pid: u32) -> Vec<u8> {
        listed(record::MMAP2, self.misc, &[&words(&[Task::main_of(pid).word()])[..], &self.bytes].concat())
    }
}

/// Each of ours has a number and a text after the fields that all tracepoints have.
fn own_tracepoint((id, kind): (u64, u16), task: Task, time: u64, number: u64, text: &[u8]) -> Vec<u8> {
    let common = u64::from(kind) | u64::from(task.tid) << 32;
    let mut payload = [&words(&[common, number])[..], &text[..text.len().min(LONGEST_TEXT)], &[0]].concat();
    payload.resize((payload.len() + 4).next_multiple_of(8) - 4, 0);
    let body =
        [&words(&[id, 0, task.word(), time, NO_CPU, 1])[..], &(payload.len() as u32).to_le_bytes(), &payload]
            .concat();
    [&header(record::SAMPLE, IN_USER, body.len())[..], &body].concat()
}

pub fn marker(task: Task, time: u64, line: &[u8]) -> Vec<u8> {
    own_tracepoint((MARKER_ID, MARKER_TYPE), task, time, 0, line)
}

pub fn command_line(pid: u32, time: u64, line: &[u8]) -> Vec<u8> {
    own_tracepoint((COMMAND_LINE_ID, COMMAND_LINE_TYPE), Task::main_of(pid), time, pid.into(), line)
}

/// Says that recording was under way at this time.
pub fn heartbeat(time: u64) -> Vec<u8> {
    own_tracepoint((HEARTBEAT_ID, HEARTBEAT_TYPE), Task::main_of(0), time, 0, b"")
}

pub fn command_line_in<'a>(sample: &RawRecord<'a>) -> Option<&'a [u8]> {
    if event_of(sample) != COMMAND_LINE_ID {
        return None;
    }
    Some(until_nul(sample.bytes.get(SAMPLE_START_BYTES + 20..)?))
}

/// As tracefs would describe one of ours.
pub fn own_format(name: &str, kind: u16, [number, text]: [&str; 2], printed: &str) -> String {
    let fields = [
        ("unsigned short common_type", 0, 2),
        ("unsigned char common_flags", 2, 1),
        ("unsigned char common_preempt_count", 3, 1),
        ("int common_pid", 4, 4),
        (number, 8, 8),
        (text, 16, 0),
    ];
    let line = |&(field, offset, size): &(&str, u32, u32)| {
        format!(
            "\tfield:{field};\toffset:{offset};\tsize:{size};\tsigned:{};\n",
            u8::from(!field.starts_with("unsigned"))
        )
    };
    let [common, own] =
        [&fields[..4], &fields[4..]].map(|fields| fields.iter().map(line).collect::<String>());
    format!("name: {name}\nID: {kind}\nformat:\n{common}\n{own}\nprint fmt: {printed}\n")
}
