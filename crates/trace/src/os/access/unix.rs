//! Modes, owners, ACLs and extended attributes.

use std::fs::{File, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

use super::NamedFile;

const OWNER_ONLY: u32 = 0o600;
const GROUP_BITS: u32 = 0o060;
const OTHERS_BITS: u32 = 0o006;

/// Creates a file that nobody but its owner can use, unless they can use each of `sources` too.
pub fn create_like(path: &Path, sources: &[NamedFile]) -> io::Result<File> {
    let mut mode = if sources.is_empty() { OWNER_ONLY } else { 0o666 };
    let mut groups = Vec::new();
    for source in sources {
        let about = source.file.metadata()?;
        // With an ACL, the group's bits are only a mask over its entries.
        mode &= if attributes::has_acl(source.file) { OWNER_ONLY } else { about.mode() | OWNER_ONLY };
        groups.push(about.gid());
    }
    let create = |mode: u32| File::options().read(true).write(true).create_new(true).mode(mode).open(path);
    let file = create(mode)?;
    let group = file.metadata()?.gid();
    let is_of_same_group = groups.iter().all(|&own| own == group) && !attributes::has_acl(&file);
    // Members of another group were among the others for the source, and the other way round.
    let shared = (mode & GROUP_BITS) >> 3 & mode & OTHERS_BITS;
    let narrowed = OWNER_ONLY | shared << 3 | shared;
    if is_of_same_group || narrowed == mode {
        return Ok(file);
    }
    // Whoever opened it in the meantime would keep their access, so it is made anew.
    std::fs::remove_file(path)?;
    create(narrowed)
}

/// Gives `new` the owner, mode, ACL and extended attributes of `old`. Returns whether renaming it over `old`
/// would then lose nothing, which other hard links or a lack of rights can prevent.
pub fn take_over(old: NamedFile, new: NamedFile) -> bool {
    let copy = || -> io::Result<bool> {
        let about = old.file.metadata()?;
        if about.nlink() > 1 {
            return Ok(false);
        }
        std::os::unix::fs::fchown(new.file, Some(about.uid()), Some(about.gid()))?;
        attributes::copy(old.file, new.file)?;
        new.file.set_permissions(Permissions::from_mode(about.mode()))?;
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

    pub fn copy(old: &File, new: &File) -> io::Result<()> {
        // It may have got one from its folder.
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

/// Other systems keep ACLs in ways of their own, so a file there is always saved in place.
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
