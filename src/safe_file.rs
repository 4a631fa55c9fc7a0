//! Writing a file so that it appears whole or not at all.

use std::ffi::OsString;
use std::fs::{self, File, Metadata};
use std::io::{self, BufWriter};
use std::path::{Path, PathBuf};

use tempfile::TempPath;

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
    /// `like`: a file whose permissions and owner the new one must have.
    pub fn create(destination: &Path, like: Option<&Metadata>) -> io::Result<NewFile> {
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
        let mut options = File::options();
        options.read(true).write(true).create_new(true);
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, if like.is_some() { 0o600 } else { 0o666 });
        let file = options.open(&temporary)?;
        let temporary = TempPath::try_from_path(temporary)?;
        // Only to show that this one is not litter, so a file system without locks is no obstacle.
        // Windows' locks are mandatory, and would keep readers out of the finished file.
        if cfg!(unix) {
            let _ = file.try_lock();
        }
        if let Some(like) = like {
            #[cfg(unix)]
            {
                use std::os::unix::fs::MetadataExt;
                std::os::unix::fs::fchown(&file, Some(like.uid()), Some(like.gid()))?;
            }
            file.set_permissions(like.permissions())?;
        }
        Ok(NewFile {
            out: BufWriter::with_capacity(256 << 10, file),
            temporary,
            destination: destination.to_owned(),
        })
    }

    pub fn commit(self, may_replace: bool) -> io::Result<()> {
        fault::step()?;
        let file = self.out.into_inner().map_err(io::IntoInnerError::into_error)?;
        fault::step()?;
        file.sync_all()?;
        fault::step()?;
        if may_replace {
            // Unlike tempfile's own, this rename can replace a file that is open on Windows.
            fs::rename(&self.temporary, &self.destination)?;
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

#[cfg(unix)]
pub fn is_same_file(a: &Metadata, b: &Metadata) -> bool {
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
