//! Writing a file so that it appears whole or not at all.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, BufWriter};
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use super::access::{self, NamedFile};

/// A file under construction beside its destination. Dropping it removes it.
pub struct NewFile {
    pub out: BufWriter<File>,
    temporary: TempPath,
    destination: PathBuf,
}

/// One name for each destination, so the next write clears what a killed one left.
fn temporary_path(destination: &Path) -> PathBuf {
    const LONGEST_NAME: usize = 200;
    let name = destination.file_name().unwrap_or_default();
    let mut temporary = OsString::from(".");
    match name.len() {
        ..=LONGEST_NAME => temporary.push(name),
        _ => temporary.push(format!("{:08x}", crc32fast::hash(name.as_encoded_bytes()))),
    }
    temporary.push(".runlane-tmp");
    destination.with_file_name(temporary)
}

impl NewFile {
    /// It is no more open than any of `sources`.
    pub fn create(destination: &Path, sources: &[NamedFile]) -> io::Result<NewFile> {
        let temporary = temporary_path(destination);
        if fs::symlink_metadata(&temporary).is_ok() {
            if File::open(&temporary)
                .is_ok_and(|file| matches!(file.try_lock(), Err(fs::TryLockError::WouldBlock)))
            {
                return Err(io::Error::other("another runlane is writing the same file"));
            }
            fs::remove_file(&temporary)?;
        }
        fault::step()?;
        let file = access::create_like(&temporary, sources)?;
        let temporary = TempPath::try_from_path(temporary)?;
        // Only to show that this one is not litter, so a file system without locks is no obstacle.
        // Windows' locks are mandatory, and would keep readers out of the finished file.
        if cfg!(unix) {
            let _ = file.try_lock();
        }

        Ok(NewFile {
            out: BufWriter::with_capacity(256 << 10, file),
            temporary,
            destination: destination.to_owned(),
        })
    }

    pub fn named(&self) -> NamedFile<'_> {
        NamedFile { file: self.out.get_ref(), path: &self.temporary }
    }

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
        // The file is in place whether or not this works, and Windows cannot open a folder.
        if let Some(Ok(folder)) = std::path::absolute(&self.destination)?.parent().map(File::open) {
            let _ = folder.sync_all();
        }
        Ok(())
    }
}

/// Unlike tempfile's rename, this one can replace an open file on NTFS. A share or a FAT stick cannot.
fn replace(new: &Path, destination: &Path) -> io::Result<()> {
    match fs::rename(new, destination) {
        Err(error) if cfg!(windows) && error.kind() == io::ErrorKind::PermissionDenied => {
            replace_in_two_steps(new, destination)
        }
        renamed => renamed,
    }
}

/// An open file can still be moved aside. A kill between the steps leaves it whole, as `NAME.runlane-old-N`.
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
        /// How many steps succeed, and whether all later ones fail too, as after a kill.
        pub static PLAN: std::cell::Cell<Option<(u32, bool)>> = const { std::cell::Cell::new(None) };
    }

    pub fn step() -> std::io::Result<()> {
        #[cfg(test)]
        match PLAN.get() {
            Some((0, is_final)) => {
                PLAN.set(is_final.then_some((0, true)));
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
