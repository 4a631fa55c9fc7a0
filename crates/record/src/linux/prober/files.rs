//! Reads a task's files in `/proc`, and its memory.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use procfs::FromRead;
use runlane_trace::base::bytes::{u32_at, u64_at, until_nul};
use rustix::process::Resource;

use crate::linux::records::Task;
use crate::linux::sys;

/// The files that are kept open hold one line.
const MAX_LINE_BYTES: usize = 1024;
const MAX_PATH_BYTES: usize = 1024;
/// At most one part in this many of the allowed descriptors is used for files that are kept open.
const KEPT_DIVISOR: u64 = 4;

static KEPT_COUNT: AtomicU64 = AtomicU64::new(0);

pub fn path_of(task: Task, name: &str) -> String {
    format!("/proc/{}/task/{}/{name}", task.pid, task.tid)
}

pub fn read(task: Task, name: &str) -> Option<Vec<u8>> {
    std::fs::read(path_of(task, name)).ok()
}

pub fn parse<Parsed: FromRead>(task: Task, name: &str) -> Option<Parsed> {
    Parsed::from_read(&read(task, name)?[..]).ok()
}

/// A file that is read again and again. Keeping it open makes that several times cheaper.
pub struct KeptFile {
    path: String,
    /// `None` if descriptors are scarce.
    file: Option<File>,
}

impl KeptFile {
    pub fn open(task: Task, name: &str) -> Option<KeptFile> {
        let path = path_of(task, name);
        let file = File::open(&path).ok()?;
        let limit = rustix::process::getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        if KEPT_COUNT.load(Relaxed) >= limit / KEPT_DIVISOR {
            return Some(KeptFile { path, file: None });
        }
        KEPT_COUNT.fetch_add(1, Relaxed);
        Some(KeptFile { path, file: Some(file) })
    }

    /// `None` once the task is gone, or if reading is not allowed.
    pub fn line(&self) -> Option<Vec<u8>> {
        let Some(file) = &self.file else { return std::fs::read(&self.path).ok() };
        let mut line = vec![0; MAX_LINE_BYTES];
        let length = file.read_at(&mut line, 0).ok()?;
        line.truncate(length);
        Some(line)
    }

    pub fn parse<Parsed: FromRead>(&self) -> Option<Parsed> {
        Parsed::from_read(&self.line()?[..]).ok()
    }
}

impl Drop for KeptFile {
    fn drop(&mut self) {
        if self.file.is_some() {
            KEPT_COUNT.fetch_sub(1, Relaxed);
        }
    }
}

/// The memory of a task's process. It is another program's, so it may change or be nonsense.
#[derive(Clone, Copy)]
pub struct Memory(pub Task);

impl Memory {
    /// Up to `length` bytes. There are fewer where the mapping ends, and none if reading is not allowed.
    pub fn bytes(self, address: u64, length: usize) -> Vec<u8> {
        let mut bytes = vec![0; length];
        let read_count = sys::read_memory(self.0.tid, address, &mut bytes).unwrap_or(0);
        bytes.truncate(read_count);
        bytes
    }

    pub fn u32(self, address: u64) -> Option<u32> {
        u32_at(&self.bytes(address, 4), 0)
    }

    pub fn path(self, address: u64) -> Vec<u8> {
        until_nul(&self.bytes(address, MAX_PATH_BYTES)).to_vec()
    }

    /// The nanoseconds in a `timespec`, or with a `fraction_nanos` of 1000 in a `timeval`.
    pub fn duration(self, address: u64, fraction_nanos: u64) -> Option<u64> {
        let bytes = self.bytes(address, 16);
        u64_at(&bytes, 0)?
            .checked_mul(1_000_000_000)?
            .checked_add(u64_at(&bytes, 8)?.checked_mul(fraction_nanos)?)
    }
}
