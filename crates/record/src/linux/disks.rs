//! Lists the machine's disks with what is mounted on them, since the kernel's events give only a disk's number.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use procfs::process::{MountInfo, Process};
use runlane_trace::format::linux::events::block::MINOR_BITS;

use super::own_events;

/// Volumes are stacked, as an encrypted one on a logical one on a RAID, but never this deep.
const MAX_LAYERS: usize = 8;

/// Adds the folder in sysfs of the disk that a device is, or is a partition of, and of each disk that lies under that.
fn add_disks_of(device: &Path, layers_left: usize, disks: &mut BTreeSet<PathBuf>) {
    let Ok(mut disk) = device.canonicalize() else { return };
    if disk.join("partition").exists() {
        disk.pop();
    }
    if layers_left > 0 {
        for lower in fs::read_dir(disk.join("slaves")).into_iter().flatten().flatten() {
            add_disks_of(&lower.path(), layers_left - 1, disks);
        }
    }
    disks.insert(disk);
}

/// The folder in sysfs of a mount's device. Btrfs gives its mounts numbers of its own, so there the source must tell.
fn device_of(mount: &MountInfo) -> Option<PathBuf> {
    let by_number = Path::new("/sys/dev/block").join(&mount.majmin);
    if by_number.exists() {
        return Some(by_number);
    }
    let source = mount.mount_source.as_ref().filter(|source| source.starts_with("/dev/"))?;
    Some(Path::new("/sys/class/block").join(Path::new(source).canonicalize().ok()?.file_name()?))
}

/// The kernel's own form of a disk's number, which is not that of `stat`.
fn number_of(disk: &Path) -> Option<u32> {
    let text = fs::read_to_string(disk.join("dev")).ok()?;
    let (major, minor) = text.trim().split_once(':')?;
    Some(major.parse::<u32>().ok()? << MINOR_BITS | minor.parse::<u32>().ok()?)
}

/// A `runlane:disk` record for each mount on each disk, and one for each disk that has none.
pub fn records() -> Vec<u8> {
    let mut out = Vec::new();
    let mut add = |disk: &Path, mount_point: &Path| {
        if let (Some(number), Some(name)) = (number_of(disk), disk.file_name()) {
            out.extend(own_events::disk(number, name.as_bytes(), mount_point.as_os_str().as_bytes()));
        }
    };
    let listed = fs::read_dir("/sys/block").into_iter().flatten().flatten();
    let mut unmounted: BTreeSet<PathBuf> =
        listed.filter_map(|disk| disk.path().canonicalize().ok()).collect();
    let mut seen_devices = BTreeSet::new();
    for mount in Process::myself().and_then(|own| own.mountinfo()).into_iter().flatten() {
        // A file system's later mounts are bind mounts, of which a host of containers has thousands.
        if let Some(device) = seen_devices.insert(mount.majmin.clone()).then(|| device_of(&mount)).flatten() {
            let mut disks = BTreeSet::new();
            add_disks_of(&device, MAX_LAYERS, &mut disks);
            for disk in disks {
                add(&disk, &mount.mount_point);
                unmounted.remove(&disk);
            }
        }
    }
    for disk in unmounted {
        add(&disk, Path::new(""));
    }
    out
}
