//! File permissions on Windows: security descriptors, hard links and the Mark of the Web.
//!
//! A file that has other links, or whose permissions differ from a new file's, must be saved in place. The `unsafe`
//! calls here find that out, and restrict new files to their owner.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::os::windows::ffi::OsStrExt;
use std::path::Path;
use std::ptr::null_mut;

use windows_sys::Win32::Foundation::LocalFree;
use windows_sys::Win32::Security::Authorization::{
    ConvertStringSecurityDescriptorToSecurityDescriptorW, SDDL_REVISION_1,
};
use windows_sys::Win32::Security::{
    DACL_SECURITY_INFORMATION, GetFileSecurityW, OWNER_SECURITY_INFORMATION, SE_DACL_PROTECTED,
    SetFileSecurityW,
};

use super::NamedFile;

/// An ACL in SDDL: full access for the owner, the system and administrators, and nothing inherited.
const OWNER_ONLY: &str = "D:P(A;;FA;;;OW)(A;;FA;;;SY)(A;;FA;;;BA)";
/// An ACL holds up to 64 KiB, and the rest of a descriptor is small.
const MAX_DESCRIPTOR_BYTES: usize = 128 << 10;

/// Encodes text as NUL-terminated UTF-16.
fn wide(text: &std::ffi::OsStr) -> Vec<u16> {
    text.encode_wide().chain([0]).collect()
}

/// The file's owner and ACL, as a self-relative descriptor padded with zeros. `None` on a volume without ACLs.
fn descriptor(path: &Path) -> Option<Vec<u32>> {
    let path = wide(path.as_os_str());
    let mut descriptor = vec![0_u32; MAX_DESCRIPTOR_BYTES / 4];
    let mut needed = 0;
    let parts = OWNER_SECURITY_INFORMATION | DACL_SECURITY_INFORMATION;
    // SAFETY: the path ends in a NUL, and the buffer is aligned and has the length that is passed.
    let is_read = unsafe {
        GetFileSecurityW(
            path.as_ptr(),
            parts,
            descriptor.as_mut_ptr().cast(),
            MAX_DESCRIPTOR_BYTES as u32,
            &mut needed,
        )
    };
    (is_read != 0).then_some(descriptor)
}

/// Whether the file's ACL is protected from inheriting its folder's permissions.
fn is_restricted(path: &Path) -> bool {
    // A descriptor starts with two bytes of revision, then its control bits.
    descriptor(path).is_some_and(|descriptor| (descriptor[0] >> 16) as u16 & SE_DACL_PROTECTED != 0)
}

fn restrict_to_owner(path: &Path) -> io::Result<()> {
    let path = wide(path.as_os_str());
    let text = wide(OWNER_ONLY.as_ref());
    let mut descriptor = null_mut();
    // SAFETY: both strings end in a NUL. The first call allocates the descriptor, which is freed after its last use.
    unsafe {
        if ConvertStringSecurityDescriptorToSecurityDescriptorW(
            text.as_ptr(),
            SDDL_REVISION_1,
            &mut descriptor,
            null_mut(),
        ) == 0
        {
            return Err(io::Error::last_os_error());
        }
        let is_set = SetFileSecurityW(path.as_ptr(), DACL_SECURITY_INFORMATION, descriptor) != 0;
        let outcome = if is_set { Ok(()) } else { Err(io::Error::last_os_error()) };
        LocalFree(descriptor);
        outcome
    }
}

/// Creates a file with its folder's permissions, or for its owner alone if any of `sources` is restricted.
pub fn create_like(path: &Path, sources: &[NamedFile]) -> io::Result<File> {
    let file = File::options().read(true).write(true).create_new(true).open(path)?;
    if sources.iter().any(|source| is_restricted(source.path)) {
        restrict_to_owner(path)?;
    }
    Ok(file)
}

/// Whether renaming `new` over `old` would lose nothing: no hard link, no permission, and no Mark of the Web.
pub fn take_over(old: NamedFile, new: NamedFile) -> bool {
    let has_one_name =
        winapi_util::file::information(old.file).is_ok_and(|about| about.number_of_links() <= 1);
    let mut zone = old.path.as_os_str().to_owned();
    zone.push(":Zone.Identifier");
    has_one_name && descriptor(old.path) == descriptor(new.path) && File::open(zone).is_err()
}
