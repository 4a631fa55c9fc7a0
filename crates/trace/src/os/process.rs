//! What `/proc` says about a running process. On a system without `/proc`, every lookup finds nothing.

use std::fs;
use std::path::PathBuf;

/// Linux reports start times in hundredths of a second, whatever its own tick is.
const TICK_NANOS: u64 = 10_000_000;

/// The value after `label`, such as `PPid:`, in `/proc/ID/status`. `id` may be a pid or a tid.
pub fn status_of(id: u32, label: &str) -> Option<String> {
    let status = fs::read(format!("/proc/{id}/status")).ok()?;
    let status = String::from_utf8_lossy(&status);
    let value = status.lines().find_map(|line| line.strip_prefix(label))?;
    Some(value.trim().to_owned())
}

/// When the process started, in hundredths of a second since boot.
pub fn start_ticks(pid: u32) -> Option<u64> {
    const FIELDS_BETWEEN_NAME_AND_START: usize = 19;
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    // The name is in parentheses, and may itself hold spaces and parentheses.
    let after_name = str::from_utf8(&stat[memchr::memrchr(b')', &stat)? + 1..]).ok()?;
    after_name.split_whitespace().nth(FIELDS_BETWEEN_NAME_AND_START)?.parse().ok()
}

/// How long ago the process started, rounded up.
pub fn age_nanos(pid: u32) -> Option<u64> {
    let uptime: f64 = fs::read_to_string("/proc/uptime").ok()?.split(' ').next()?.parse().ok()?;
    Some(((uptime * 1e9) as u64 + TICK_NANOS).saturating_sub(start_ticks(pid)? * TICK_NANOS))
}

/// The process's root folder, which leads to its own files even if it is in a container.
pub fn root_of(pid: u32) -> PathBuf {
    PathBuf::from(format!("/proc/{pid}/root"))
}

/// Paths at which the file that the process has mapped as `path` may be opened, even if the process is in a container
/// or the file was deleted. Each path may lead to a different file, so the caller must check.
pub fn paths_of_mapped_file(pid: u32, path: &str) -> Vec<PathBuf> {
    let Ok(maps) = fs::read(format!("/proc/{pid}/maps")) else { return Vec::new() };
    let maps = String::from_utf8_lossy(&maps);
    let line = maps.lines().find(|line| line.trim_end_matches(" (deleted)").ends_with(path));
    let Some((addresses, _)) = line.and_then(|line| line.split_once(' ')) else { return Vec::new() };
    // `maps` pads addresses with zeros, and the names in `map_files` do not.
    let addresses =
        addresses.split('-').map(|address| address.trim_start_matches('0')).collect::<Vec<_>>().join("-");
    vec![
        root_of(pid).join(path.trim_start_matches('/')),
        PathBuf::from(format!("/proc/{pid}/exe")),
        // Only root may follow this one.
        PathBuf::from(format!("/proc/{pid}/map_files/{addresses}")),
    ]
}
