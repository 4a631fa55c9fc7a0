//! Gets exclusive write access to a trace file before marks are saved into it.
//!
//! On Unix a save holds an exclusive lock, and `runlane record` a shared one. Windows' locks are mandatory and would
//! stop our own loader, so there a save opens the file without write sharing, which also waits for a recorder. The
//! Windows code has been run under Wine only.

use std::fs::{self, File, Metadata};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{io, thread};

use crate::os::overwrite;

/// How long to wait for the lock: long enough for a queue of writers that each repack a large archive.
const LOCK_TIMEOUT: Duration = Duration::from_secs(300);
const RETRY_INTERVAL: Duration = Duration::from_millis(3);

/// A save that waits for the lock holds a shared lock only for an instant. One held longer than this is a recorder's.
#[cfg(unix)]
const MAX_WAITER_HOLD: Duration = Duration::from_millis(250);

/// Keeps other runlanes from saving until it is dropped.
pub struct Guard {
    /// The trace's path with symlinks resolved, so that a rename replaces the trace and not a link to it.
    pub path: PathBuf,
    pub file: File,
    /// The file's metadata when the lock was taken.
    pub metadata: Metadata,
}

impl Guard {
    /// Waits for the lock, and tidies up after an interrupted overwrite. Fails with [`io::ErrorKind::ResourceBusy`]
    /// while `runlane record` writes the file.
    pub fn acquire(path: &Path) -> io::Result<Guard> {
        let path = fs::canonicalize(path)?;
        let started = Instant::now();
        let mut shared_since = None;
        loop {
            if let Some(file) = try_lock(&path, &mut shared_since)? {
                // Root could write a read-only file all the same, but someone meant it to be left alone.
                if file.metadata()?.permissions().readonly() {
                    return Err(io::ErrorKind::PermissionDenied.into());
                }
                overwrite::finish(&file)?;
                let metadata = file.metadata()?;
                return Ok(Guard { path, file, metadata });
            }
            if started.elapsed() > LOCK_TIMEOUT {
                return Err(io::Error::new(io::ErrorKind::TimedOut, "another program keeps the file locked"));
            }
            thread::sleep(RETRY_INTERVAL);
        }
    }
}

/// Opens and locks the file, or returns `None` if the caller should try again. `shared_since` remembers, between
/// calls, since when someone else has been seen to hold a shared lock.
#[cfg(unix)]
fn try_lock(path: &Path, shared_since: &mut Option<Instant>) -> io::Result<Option<File>> {
    use std::os::unix::fs::OpenOptionsExt;
    // With `O_DSYNC` only our own writes wait for the disk. An fsync would also flush a trace that was just copied.
    let file = File::options().read(true).write(true).custom_flags(libc::O_DSYNC).open(path)?;
    match file.try_lock() {
        Ok(()) => {
            // The last holder may have renamed a new file into place.
            let is_current = crate::os::safe_file::is_same_file(&file.metadata()?, &fs::metadata(path)?);
            Ok(is_current.then_some(file))
        }
        Err(fs::TryLockError::WouldBlock) => {
            // If a shared lock is refused too, the holder's lock is exclusive, so the holder is no recorder.
            let is_held_exclusively = file.try_lock_shared().is_err();
            if is_held_exclusively {
                *shared_since = None;
                return Ok(None);
            }
            let first_seen_shared = *shared_since.get_or_insert_with(Instant::now);
            if first_seen_shared.elapsed() > MAX_WAITER_HOLD {
                return Err(io::ErrorKind::ResourceBusy.into());
            }
            Ok(None)
        }
        Err(fs::TryLockError::Error(error)) => Err(error),
    }
}

/// Opens the file without write sharing, or returns `None` if another writer has it open. A lock would bar readers
/// too, our own loader among them. Denying write sharing bars only writers, and still lets the file be replaced.
#[cfg(windows)]
fn try_lock(path: &Path, _: &mut Option<Instant>) -> io::Result<Option<File>> {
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
    /// Always false. On Windows `acquire` has already waited for other writers. On other systems a recorder is noticed
    /// only by the file's growth since the trace was opened.
    pub fn has_other_writer(&self) -> bool {
        false
    }
}

#[cfg(target_os = "linux")]
impl Guard {
    /// Whether another program has the file open for writing. A recorder may write nothing for minutes, so watching the
    /// file grow is not enough.
    pub fn has_other_writer(&self) -> bool {
        let our_program = fs::read_link("/proc/self/exe").ok();
        for process in fs::read_dir("/proc").into_iter().flatten().flatten() {
            let Some(pid) = process.file_name().to_str().and_then(|name| name.parse().ok()) else { continue };
            if !self.is_open_for_writing_in(&process.path()) {
                continue;
            }
            // A process that has just ended has no program.
            let Ok(program) = fs::read_link(process.path().join("exe")) else { continue };
            // Other runlanes have the file open while they wait for the lock.
            if Some(&program) == our_program.as_ref() || program.file_name() == Some("runlane".as_ref()) {
                continue;
            }
            // A script that made the file and then ran us may still hold it. That counts only if the file grows.
            if !is_ancestor(pid) || self.grows() {
                return true;
            }
        }
        false
    }

    /// Whether the process with this folder in `/proc` has a writable descriptor of the file.
    fn is_open_for_writing_in(&self, process_folder: &Path) -> bool {
        use std::os::unix::fs::PermissionsExt;
        // The mode of a descriptor's link shows how the file was opened.
        const OWNER_WRITE: u32 = 0o200;
        let Ok(descriptors) = fs::read_dir(process_folder.join("fd")) else { return false };
        descriptors.flatten().any(|descriptor| {
            fs::read_link(descriptor.path()).is_ok_and(|target| target == self.path)
                && descriptor.metadata().is_ok_and(|link| link.permissions().mode() & OWNER_WRITE != 0)
        })
    }

    /// Waits briefly, and returns whether the file's length has changed since the lock was taken.
    fn grows(&self) -> bool {
        thread::sleep(Duration::from_millis(200));
        self.file.metadata().is_ok_and(|now| now.len() != self.metadata.len())
    }
}

/// Whether `pid` is this process or one of its ancestors.
#[cfg(target_os = "linux")]
fn is_ancestor(pid: u32) -> bool {
    let parent = |pid: &u32| {
        let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
        status.lines().find_map(|line| line.strip_prefix("PPid:")?.trim().parse().ok())
    };
    std::iter::successors(Some(std::process::id()), parent).any(|ancestor| ancestor == pid)
}
