//! Getting sole, rightful access to a trace file before it is changed.

use std::fs::{self, File, Metadata};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{io, thread};

use crate::os::overwrite;

/// Long enough for a queue of writers that each repack a large archive.
const PATIENCE: Duration = Duration::from_secs(300);

/// Keeps other runlanes from saving until it is dropped.
pub struct Guard {
    /// With symlinks resolved, so that a rename replaces the trace and not a link to it.
    pub path: PathBuf,
    pub file: File,
    pub metadata: Metadata,
}

impl Guard {
    pub fn acquire(path: &Path) -> io::Result<Guard> {
        let (path, started) = (fs::canonicalize(path)?, Instant::now());
        loop {
            if let Some(file) = try_lock(&path)? {
                // Root could write it all the same, but someone meant it to be left alone.
                if file.metadata()?.permissions().readonly() {
                    return Err(io::ErrorKind::PermissionDenied.into());
                }
                overwrite::finish(&file)?;
                let metadata = file.metadata()?;
                return Ok(Guard { path, file, metadata });
            }
            if started.elapsed() > PATIENCE {
                return Err(io::Error::new(io::ErrorKind::TimedOut, "another program keeps the file locked"));
            }
            thread::sleep(Duration::from_millis(3));
        }
    }
}

#[cfg(unix)]
fn try_lock(path: &Path) -> io::Result<Option<File>> {
    use std::os::unix::fs::OpenOptionsExt;
    // Each write reaches the disk by itself. An fsync would also flush a trace that was just copied.
    let file = File::options().read(true).write(true).custom_flags(libc::O_DSYNC).open(path)?;
    match file.try_lock() {
        // The last holder may have renamed a new file into place.
        Ok(()) => {
            Ok(crate::os::safe_file::is_same_file(&file.metadata()?, &fs::metadata(path)?).then_some(file))
        }
        Err(fs::TryLockError::WouldBlock) => Ok(None),
        Err(fs::TryLockError::Error(error)) => Err(error),
    }
}

/// A lock on Windows would bar readers too, our own loader among them. Denying write sharing bars only
/// writers, and still lets the file be replaced.
#[cfg(windows)]
fn try_lock(path: &Path) -> io::Result<Option<File>> {
    use std::os::windows::fs::OpenOptionsExt;
    const SHARE_READ_AND_DELETE: u32 = 0x1 | 0x4;
    const WRITE_THROUGH: u32 = 0x8000_0000;
    const SHARING_VIOLATION: i32 = 32;
    match File::options()
        .read(true)
        .write(true)
        .share_mode(SHARE_READ_AND_DELETE)
        .custom_flags(WRITE_THROUGH)
        .open(path)
    {
        Err(error) if error.raw_os_error() == Some(SHARING_VIOLATION) => Ok(None),
        opened => opened.map(Some),
    }
}

#[cfg(not(target_os = "linux"))]
impl Guard {
    /// Windows has made `acquire` wait. Elsewhere only growth since the trace was opened gives a recorder away.
    pub fn has_other_writer(&self) -> bool {
        false
    }
}

#[cfg(target_os = "linux")]
impl Guard {
    /// Whether a recorder has the file open. It may write nothing for minutes, so growth alone does not tell.
    pub fn has_other_writer(&self) -> bool {
        let ourselves = fs::read_link("/proc/self/exe").ok();
        for process in fs::read_dir("/proc").into_iter().flatten().flatten() {
            let Some(pid) = process.file_name().to_str().and_then(|name| name.parse().ok()) else { continue };
            let flags = self.write_flags_in(&process.path());
            if flags.is_empty() {
                continue;
            }
            // One that has just ended has no program.
            let Ok(program) = fs::read_link(process.path().join("exe")) else { continue };
            let is_recording =
                if Some(&program) == ourselves.as_ref() || program.file_name() == Some("runlane".as_ref()) {
                    // Those that save marks, or wait to, open it as `try_lock` does.
                    flags.iter().any(|flags| flags & libc::O_DSYNC == 0) && pid != std::process::id()
                } else {
                    // A script may hold the file that it made, and is waiting for us. It counts only if the file grows.
                    !is_ancestor(pid) || self.grows()
                };
            if is_recording {
                return true;
            }
        }
        false
    }

    /// The flags of each descriptor by which a process can write to the file.
    fn write_flags_in(&self, process: &Path) -> Vec<i32> {
        let flags_of = |descriptor: fs::DirEntry| {
            fs::read_link(descriptor.path()).ok().filter(|target| *target == self.path)?;
            let about = fs::read_to_string(process.join("fdinfo").join(descriptor.file_name())).ok()?;
            let octal = about.lines().find_map(|line| line.strip_prefix("flags:"))?;
            i32::from_str_radix(octal.trim(), 8)
                .ok()
                .filter(|flags| flags & libc::O_ACCMODE != libc::O_RDONLY)
        };
        fs::read_dir(process.join("fd")).into_iter().flatten().flatten().filter_map(flags_of).collect()
    }

    fn grows(&self) -> bool {
        thread::sleep(Duration::from_millis(200));
        self.file.metadata().is_ok_and(|now| now.len() != self.metadata.len())
    }
}

#[cfg(target_os = "linux")]
fn is_ancestor(pid: u32) -> bool {
    let parent = |pid: &u32| {
        let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
        status.lines().find_map(|line| line.strip_prefix("PPid:")?.trim().parse().ok())
    };
    std::iter::successors(Some(std::process::id()), parent).any(|ancestor| ancestor == pid)
}
