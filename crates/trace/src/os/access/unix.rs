//! File permissions on Unix: modes, owners, ACLs and extended attributes.

use std::fs::{File, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

use super::NamedFile;

const OWNER_ONLY: u32 = 0o600;
const EVERYONE: u32 = 0o666;
const GROUP_BITS: u32 = 0o060;
const OTHERS_BITS: u32 = 0o006;

/// Creates a file that gives nobody but its owner a right that they lack on any of `sources`. With no sources the file
/// is private.
pub fn create_like(path: &Path, sources: &[NamedFile]) -> io::Result<File> {
    let mut mode = if sources.is_empty() { OWNER_ONLY } else { EVERYONE };
    let mut groups = Vec::new();
    for source in sources {
        let metadata = source.file.metadata()?;
        // With an ACL, the group's bits are only a mask over its entries.
        mode &= if attributes::has_acl(source.file) { OWNER_ONLY } else { metadata.mode() | OWNER_ONLY };
        groups.push(metadata.gid());
    }
    let create = |mode: u32| File::options().read(true).write(true).create_new(true).mode(mode).open(path);
    let file = create(mode)?;
    let group = file.metadata()?.gid();
    let has_same_group =
        groups.iter().all(|&source_group| source_group == group) && !attributes::has_acl(&file);
    // In another group, a user may count as a member for one file and among the others for the other file. So only
    // the rights that the group and the others share are safe to give.
    let shared = (mode & GROUP_BITS) >> 3 & mode & OTHERS_BITS;
    let narrowed = OWNER_ONLY | shared << 3 | shared;
    if has_same_group || narrowed == mode {
        return Ok(file);
    }
    // After a `chmod`, whoever had opened the file in the meantime would keep their access. So it is created anew.
    std::fs::remove_file(path)?;
    create(narrowed)
}

/// Gives `new` the owner, mode, ACL and extended attributes of `old`. Returns whether `new` can then be renamed over
/// `old` with nothing lost. It cannot if `old` has other hard links, or if we lack the rights to copy all that.
pub fn take_over(old: NamedFile, new: NamedFile) -> bool {
    let copy = || -> io::Result<bool> {
        let metadata = old.file.metadata()?;
        if metadata.nlink() > 1 {
            return Ok(false);
        }
        std::os::unix::fs::fchown(new.file, Some(metadata.uid()), Some(metadata.gid()))?;
        attributes::copy(old.file, new.file)?;
        new.file.set_permissions(Permissions::from_mode(metadata.mode()))?;
        Ok(true)
    };
    copy().unwrap_or(false)
}

#[cfg(target_os = "linux")]
mod attributes {
    use std::fs::File;
    use std::io;

    use rustix::fs::{XattrFlags, fgetxattr, flistxattr, fremovexattr, fsetxattr};
    use rustix::io::Errno;

    const ACL: &[u8] = b"system.posix_acl_access";
    /// The kernel's limit on a value, and on the list of names.
    const MAX_BYTES: usize = 64 << 10;

    fn value(file: &File, name: &[u8]) -> io::Result<Vec<u8>> {
        let mut value = vec![0; MAX_BYTES];
        let length = fgetxattr(file, name, &mut value[..])?;
        value.truncate(length);
        Ok(value)
    }

    pub fn has_acl(file: &File) -> bool {
        value(file, ACL).is_ok()
    }

    /// Gives `new` the extended attributes of `old`, among which is its ACL.
    pub fn copy(old: &File, new: &File) -> io::Result<()> {
        // The new file may have inherited an ACL from its folder.
        if has_acl(new) {
            fremovexattr(new, ACL)?;
        }
        let mut names = vec![0; MAX_BYTES];
        let length = match flistxattr(old, &mut names[..]) {
            Err(Errno::NOTSUP) => 0,
            listed => listed?,
        };
        for name in names[..length].split(|&byte| byte == 0).filter(|name| !name.is_empty()) {
            let wanted = value(old, name)?;
            // A security label may be right already, and not ours to set.
            if !value(new, name).is_ok_and(|present| present == wanted) {
                fsetxattr(new, name, &wanted, XattrFlags::empty())?;
            }
        }
        Ok(())
    }
}

/// Other systems have ACL interfaces of their own. Copying always fails there, so a file is always saved in place.
#[cfg(not(target_os = "linux"))]
mod attributes {
    use std::fs::File;
    use std::io;

    pub fn has_acl(_: &File) -> bool {
        false
    }

    pub fn copy(_: &File, _: &File) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
