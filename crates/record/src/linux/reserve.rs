//! How large a recording may grow, so that the command's own writes still fit on the disk.

use std::fs::File;

use rustix::process::Resource;

const MAX_RESERVE_BYTES: u64 = 1 << 30;

/// The free space that is left alone: half of what there was at the start, up to `MAX_RESERVE_BYTES`.
#[derive(Clone, Copy)]
pub struct Reserve {
    bytes: u64,
}

/// The free space on the file's disk, or `None` on a file system that does not say.
fn free_bytes(file: &File) -> Option<u64> {
    let status = rustix::fs::fstatvfs(file).ok().filter(|status| status.f_blocks > 0)?;
    Some(status.f_bavail.saturating_mul(status.f_frsize))
}

impl Reserve {
    pub fn on_disk_of(file: &File) -> Reserve {
        Reserve { bytes: free_bytes(file).map_or(0, |free| MAX_RESERVE_BYTES.min(free / 2)) }
    }

    /// Half of this reserve. A recording that has used all its room may take the other half for its functions' names.
    pub fn halved(self) -> Reserve {
        Reserve { bytes: self.bytes / 2 }
    }

    /// How many bytes can be added now to `file`, whose size is `length`. `ulimit -f` bounds that too.
    pub fn room(self, file: &File, length: u64) -> u64 {
        let on_disk = free_bytes(file).map_or(u64::MAX, |free| free.saturating_sub(self.bytes));
        let size_limit = rustix::process::getrlimit(Resource::Fsize).current.unwrap_or(u64::MAX);
        on_disk.min(size_limit.saturating_sub(length))
    }
}
