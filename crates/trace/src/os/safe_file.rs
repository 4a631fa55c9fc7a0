//! Writes a file so that it appears whole or not at all: under a temporary name, which is then renamed.
//!
//! On Windows every handle of ours allows deletion, so `std::fs::rename` can replace a trace that is open. That takes
//! Windows 10 1607 and NTFS. Elsewhere, as on a share, the old file is first moved aside.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, BufWriter};
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use super::access::{self, NamedFile};

const BUFFER_BYTES: usize = 256 << 10;

/// A file that is being written beside its destination. Dropping it without a commit removes the file.
pub struct NewFile {
    pub out: BufWriter<File>,
    temporary: TempPath,
    destination: PathBuf,
}

/// The temporary name depends only on the destination, so the next write clears what a killed process left.
fn temporary_path(destination: &Path) -> PathBuf {
    // A longer name is replaced by its hash, so that the suffix still fits.
    const MAX_NAME_BYTES: usize = 200;
    let name = destination.file_name().unwrap_or_default();
    let mut temporary = OsString::from(".");
    if name.len() <= MAX_NAME_BYTES {
        temporary.push(name);
    } else {
        temporary.push(format!("{:08x}", crc32fast::hash(name.as_encoded_bytes())));
    }
    temporary.push(".runlane-tmp");
    destination.with_file_name(temporary)
}

impl NewFile {
    /// Starts the file, with permissions no wider than those of any of `sources`.
    pub fn create(destination: &Path, sources: &[NamedFile]) -> io::Result<NewFile> {
        let temporary = temporary_path(destination);
        if fs::symlink_metadata(&temporary).is_ok() {
            let is_locked = |file: File| matches!(file.try_lock(), Err(fs::TryLockError::WouldBlock));
            if File::open(&temporary).is_ok_and(is_locked) {
                return Err(io::Error::other("another runlane is writing the same file"));
            }
            fs::remove_file(&temporary)?;
        }
        fault::step()?;
        let file = access::create_like(&temporary, sources)?;
        let temporary = TempPath::try_from_path(temporary)?;
        // The lock only shows other runlanes that the file is in use, so a file system without locks is no obstacle.
        // Windows' locks are mandatory, and would keep readers out of the finished file.
        if cfg!(unix) {
            let _ = file.try_lock();
        }

        Ok(NewFile {
            out: BufWriter::with_capacity(BUFFER_BYTES, file),
            temporary,
            destination: destination.to_owned(),
        })
    }

    /// The file under its temporary name.
    pub fn named(&self) -> NamedFile<'_> {
        NamedFile { file: self.out.get_ref(), path: &self.temporary }
    }

    /// Syncs the file and renames it to its destination. Unless `may_replace`, fails if the destination exists.
    pub fn commit(self, may_replace: bool) -> io::Result<()> {
        fault::step()?;
        let file = self.out.into_inner().map_err(io::IntoInnerError::into_error)?;
        fault::step()?;
        file.sync_all()?;
        fault::step()?;
        if may_replace {
            replace(&self.temporary, &self.destination)?;
            let _ = self.temporary.keep();
        } else {
            self.temporary.persist_noclobber(&self.destination)?;
        }
        // Syncs the folder. The file is in place whether or not this works, and Windows cannot open a folder.
        if let Some(Ok(folder)) = std::path::absolute(&self.destination)?.parent().map(File::open) {
            let _ = folder.sync_all();
        }
        Ok(())
    }
}

/// Renames `new` over `destination`. Unlike tempfile's rename, `fs::rename` can replace an open file on NTFS. On a
/// Windows share or on FAT it cannot, and two steps are needed.
fn replace(new: &Path, destination: &Path) -> io::Result<()> {
    match fs::rename(new, destination) {
        Err(error) if cfg!(windows) && error.kind() == io::ErrorKind::PermissionDenied => {
            replace_in_two_steps(new, destination)
        }
        renamed => renamed,
    }
}

/// Moves `destination` aside, which works even while it is open, and then renames `new`. A kill between the steps
/// leaves the old file whole, as `NAME.runlane-old-N`.
fn replace_in_two_steps(new: &Path, destination: &Path) -> io::Result<()> {
    let aside = |number: u32| destination.with_added_extension(format!("runlane-old-{number}"));
    // A file that was removed keeps its name until its last reader closes it.
    let is_free = |path: &PathBuf| {
        fs::symlink_metadata(path).is_err_and(|error| error.kind() == io::ErrorKind::NotFound)
    };
    let old = (1..=u16::MAX.into()).map(aside).find(is_free).ok_or(io::ErrorKind::PermissionDenied)?;
    fault::step()?;
    fs::rename(destination, &old)?;
    if let Err(error) = fault::step().and_then(|()| fs::rename(new, destination)) {
        fs::rename(&old, destination)?;
        return Err(error);
    }
    let _ = fs::remove_file(&old);
    Ok(())
}

#[cfg(unix)]
pub fn is_same_file(a: &fs::Metadata, b: &fs::Metadata) -> bool {
    use std::os::unix::fs::MetadataExt;
    (a.dev(), a.ino()) == (b.dev(), b.ino())
}

/// Lets a test fail any one step of a write.
pub mod fault {
    #[cfg(test)]
    thread_local! {
        /// How many more steps succeed, and whether all steps after the failing one fail too, as after a kill.
        pub static PLAN: std::cell::Cell<Option<(u32, bool)>> = const { std::cell::Cell::new(None) };
    }

    /// Marks a point at which a write may fail. Outside tests it does nothing.
    pub fn step() -> std::io::Result<()> {
        #[cfg(test)]
        match PLAN.get() {
            Some((0, is_final)) => {
                PLAN.set(if is_final { Some((0, is_final)) } else { None });
                return Err(std::io::ErrorKind::StorageFull.into());
            }
            plan => PLAN.set(plan.map(|(steps, is_final)| (steps - 1, is_final))),
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_replacement_in_two_steps_leaves_the_old_file_or_the_new() {
        for (steps, expected) in [(0, "old"), (1, "old"), (2, "new")] {
            let folder = tempfile::tempdir().unwrap();
            let [new, destination] = ["new", "old"].map(|name| folder.path().join(name));
            fs::write(&new, "new").and_then(|()| fs::write(&destination, "old")).unwrap();
            fault::PLAN.set(Some((steps, false)));
            let is_replaced = replace_in_two_steps(&new, &destination).is_ok();
            assert_eq!(fs::read_to_string(&destination).unwrap(), expected);
            assert_eq!(fs::read_dir(&folder).unwrap().count(), if is_replaced { 1 } else { 2 });
        }
    }
}
