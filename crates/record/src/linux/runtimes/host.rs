//! A process that may hold a runtime: its mapped files, its arguments and its open files.

use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use procfs::FromBufRead;
use procfs::process::{MMPermissions, MMapPath, MemoryMap, MemoryMaps};
use runlane_symbols::ProgramFile;
use runlane_trace::base::bytes::text;
use runlane_trace::os::process;
use rustc_hash::FxHashMap;

use super::Runtimes;
use super::memory::RemoteMemory;
use crate::linux::machine;

pub struct Host<'a> {
    pub pid: u32,
    pub runtimes: &'a Runtimes,
    pub executable: PathBuf,
    maps: Vec<MemoryMap>,
}

/// One file that a process has mapped.
pub struct MappedFile {
    pub file: ProgramFile,
    /// From its first mapping of code to its last.
    pub code: Range<u64>,
}

fn path_of(map: &MemoryMap) -> Option<&Path> {
    if let MMapPath::Path(path) = &map.pathname { Some(path) } else { None }
}

pub fn file_name(path: &Path) -> String {
    text(path.file_name().unwrap_or_default().as_bytes())
}

impl<'a> Host<'a> {
    /// `None` for a process that may not be read, and for a kernel thread.
    pub fn of(pid: u32, runtimes: &'a Runtimes) -> Option<Host<'a>> {
        let executable = std::fs::read_link(format!("/proc/{pid}/exe")).ok()?;
        let listed = text(&std::fs::read(format!("/proc/{pid}/maps")).ok()?);
        let maps = MemoryMaps::from_buf_read(listed.as_bytes()).ok()?.0;
        Some(Host { pid, runtimes, executable, maps })
    }

    pub fn memory(&self) -> RemoteMemory {
        RemoteMemory::Process(self.pid)
    }

    /// The path of the first mapped file whose name starts with `prefix`.
    pub fn library(&self, prefix: &str) -> Option<&Path> {
        self.maps.iter().filter_map(path_of).find(|path| file_name(path).starts_with(prefix))
    }

    /// The library, or else the program itself if its name starts with `program_prefix`.
    pub fn library_or_program(&self, library_prefix: &str, program_prefix: &str) -> Option<&Path> {
        let is_that_program = file_name(&self.executable).starts_with(program_prefix);
        self.library(library_prefix).or(is_that_program.then_some(&self.executable))
    }

    pub fn open(&self, path: &Path) -> Option<MappedFile> {
        let own = || self.maps.iter().filter(|map| path_of(map) == Some(path));
        let first = own().find(|map| map.offset == 0)?;
        // V8 maps a part of its own file a second time, far from the rest.
        let is_in_place = |map: &&MemoryMap| map.address.0.wrapping_sub(first.address.0) < u32::MAX.into();
        let code = || own().filter(is_in_place).filter(|map| map.perms.contains(MMPermissions::EXECUTE));
        // This link still leads to a program whose file has been replaced.
        let outside = if path == self.executable {
            format!("/proc/{}/exe", self.pid).into()
        } else {
            from_outside(self.pid, path)
        };
        Some(MappedFile {
            file: ProgramFile::open(&outside, first.address.0)?,
            code: code().next()?.address.0..code().next_back()?.address.1,
        })
    }

    fn texts_in(&self, name: &str) -> Vec<String> {
        let bytes = std::fs::read(format!("/proc/{}/{name}", self.pid)).unwrap_or_default();
        text(&bytes).split_terminator('\0').map(str::to_owned).collect()
    }

    pub fn name(&self) -> String {
        self.texts_in("comm").concat().trim_end().to_owned()
    }

    pub fn arguments(&self) -> Vec<String> {
        self.texts_in("cmdline")
    }

    pub fn variable(&self, name: &str) -> Option<String> {
        let value = |entry: &String| Some(entry.strip_prefix(name)?.strip_prefix('=')?.to_owned());
        self.texts_in("environ").iter().find_map(value)
    }

    pub fn working_folder(&self) -> PathBuf {
        std::fs::read_link(format!("/proc/{}/cwd", self.pid)).unwrap_or_default()
    }
}

/// Where one of the process's own paths leads from here, even if it is in a container.
pub fn from_outside(pid: u32, path: &Path) -> PathBuf {
    process::root_of(pid).join(path.strip_prefix("/").unwrap_or(path))
}

/// For each of the process's first descriptors: its link in `/proc`, and the path that that leads to. A runtime opens
/// its own files as it starts, or as one of its threads does.
pub fn open_files(pid: u32) -> impl Iterator<Item = (PathBuf, PathBuf)> {
    const MAX_DESCRIPTORS: usize = 1024;
    let entries = std::fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
    entries
        .take(MAX_DESCRIPTORS)
        .filter_map(|entry| Some((entry.path(), std::fs::read_link(entry.path()).ok()?)))
}

/// The tids by which we know a process's threads, where the process knows them by those of its container.
#[derive(Default)]
pub struct ThreadIds {
    /// `None` for a process that has the same ids as we do.
    contained: Option<u32>,
    outer_by_inner: FxHashMap<u32, u32>,
}

impl ThreadIds {
    pub fn of(pid: u32) -> ThreadIds {
        ThreadIds {
            contained: inner_id(pid).is_some_and(|inner| inner != pid).then_some(pid),
            ..ThreadIds::default()
        }
    }

    pub fn outer(&mut self, inner: u64) -> Option<u32> {
        let inner = u32::try_from(inner).ok().filter(|&inner| inner != 0)?;
        let Some(pid) = self.contained else { return Some(inner) };
        if !self.outer_by_inner.contains_key(&inner) {
            let threads = machine::threads_of(pid).into_iter();
            self.outer_by_inner = threads.filter_map(|tid| Some((inner_id(tid)?, tid))).collect();
        }
        self.outer_by_inner.get(&inner).copied()
    }
}

fn inner_id(tid: u32) -> Option<u32> {
    process::status_of(tid, "NSpid:")?.split_whitespace().last()?.parse().ok()
}
