//! Getting sole, rightful access to a trace file before it is changed.

use std::fs::{self, File, Metadata};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{io, thread};

use crate::os::overwrite;

/// Long enough for a queue of writers that each repack a large archive.
const PATIENCE: Duration = Duration::from_secs(300);

/// Those who wait for the lock hold a shared one only for an instant. One that is held this long is a recorder's.
#[cfg(unix)]
const RECORDERS_HOLD: Duration = Duration::from_millis(250);

/// Keeps other runlanes from saving until it is dropped.
pub struct Guard {
    /// With symlinks resolved, so that a rename replaces the trace and not a link to it.
    pub path: PathBuf,
    pub file: File,
    pub metadata: Metadata,
}

impl Guard {
    /// It fails as [`io::ErrorKind::ResourceBusy`] while `runlane record` writes the file.
    pub fn acquire(path: &Path) -> io::Result<Guard> {
        let path = fs::canonicalize(path)?;
        let started = Instant::now();
        let mut shared_since = None;
        loop {
            if let Some(file) = try_lock(&path, &mut shared_since)? {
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

/// A save holds an exclusive lock, and a recording a shared one. `shared_since` is how long that has been seen.
#[cfg(unix)]
fn try_lock(path: &Path, shared_since: &mut Option<Instant>) -> io::Result<Option<File>> {
    use std::os::unix::fs::OpenOptionsExt;
    // Each write reaches the disk by itself. An fsync would also flush a trace that was just copied.
    let file = File::options().read(true).write(true).custom_flags(libc::O_DSYNC).open(path)?;
    match file.try_lock() {
        // The last holder may have renamed a new file into place.
        Ok(()) => {
            Ok(crate::os::safe_file::is_same_file(&file.metadata()?, &fs::metadata(path)?).then_some(file))
        }
        Err(fs::TryLockError::WouldBlock) => {
            if file.try_lock_shared().is_err() {
                *shared_since = None;
            } else if shared_since.get_or_insert_with(Instant::now).elapsed() > RECORDERS_HOLD {
                return Err(io::ErrorKind::ResourceBusy.into());
            }
            Ok(None)
        }
        Err(fs::TryLockError::Error(error)) => Err(error),
    }
}

/// A lock on Windows would bar readers too, our own loader among them. Denying write sharing bars only
/// writers, and still lets the file be replaced.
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
    /// Windows has made `acquire` wait. Elsewhere only growth since the trace was opened gives a recorder away.
    pub fn has_other_writer(&self) -> bool {
        false
    }
}

#[cfg(target_os = "linux")]
impl Guard {
    /// Whether a recorder has the file open. It may write nothing for minutes, so growth alone does not tell.
    pub fn has_other_writer(&self) -> bool {
        use std::os::unix::fs::PermissionsExt;
        let is_writing = |descriptor: fs::DirEntry| {
            fs::read_link(descriptor.path()).is_ok_and(|target| target == self.path)
                && descriptor.metadata().is_ok_and(|link| link.permissions().mode() & 0o200 != 0)
        };
        let ourselves = fs::read_link("/proc/self/exe").ok();
        let mut writers = fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(|process| {
            let pid: u32 = process.file_name().to_str()?.parse().ok()?;
            fs::read_dir(process.path().join("fd")).ok()?.flatten().any(is_writing).then_some(())?;
            // Other runlanes open it while they wait for the lock. One that has just ended has no program.
            let program = fs::read_link(process.path().join("exe")).ok()?;
            (Some(&program) != ourselves.as_ref() && program.file_name() != Some("runlane".as_ref()))
                .then_some(pid)
        });
        // A script may hold the file that it made, and is waiting for us. It counts only if the file grows.
        writers.any(|pid| !is_ancestor(pid) || self.grows())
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
