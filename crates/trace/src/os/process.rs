//! What `/proc` says of a running process. On a system without it, no process is known.

use std::fs;
use std::path::PathBuf;

/// Linux reports start times in hundredths of a second, whatever its own tick is.
const TICK_NANOS: u64 = 10_000_000;

/// A line of its status, such as `PPid:`, without that label. `id` may be a tid.
pub fn status_of(id: u32, label: &str) -> Option<String> {
    let status = fs::read(format!("/proc/{id}/status")).ok()?;
    Some(
        String::from_utf8_lossy(&status).lines().find_map(|line| line.strip_prefix(label))?.trim().to_owned(),
    )
}

/// Counted from the boot.
pub fn start_ticks(pid: u32) -> Option<u64> {
    const FIELDS_BETWEEN_NAME_AND_START: usize = 19;
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    let after_name = str::from_utf8(&stat[memchr::memrchr(b')', &stat)? + 1..]).ok()?;
    after_name.split_whitespace().nth(FIELDS_BETWEEN_NAME_AND_START)?.parse().ok()
}

/// Rounded up.
pub fn age_nanos(pid: u32) -> Option<u64> {
    let uptime: f64 = fs::read_to_string("/proc/uptime").ok()?.split(' ').next()?.parse().ok()?;
    Some(((uptime * 1e9) as u64 + TICK_NANOS).saturating_sub(start_ticks(pid)? * TICK_NANOS))
}

/// Leads to its own files, even if it is in a container.
pub fn root_of(pid: u32) -> PathBuf {
    PathBuf::from(format!("/proc/{pid}/root"))
}

/// Where a file that it has mapped can be opened, even if it is in a container or the file was deleted. Each place
/// may hold another file.
pub fn places_of_mapped(pid: u32, path: &str) -> Vec<PathBuf> {
    let Ok(maps) = fs::read(format!("/proc/{pid}/maps")) else { return Vec::new() };
    let maps = String::from_utf8_lossy(&maps);
    let line = maps.lines().find(|line| line.trim_end_matches(" (deleted)").ends_with(path));
    let Some((addresses, _)) = line.and_then(|line| line.split_once(' ')) else { return Vec::new() };
    let addresses =
        addresses.split('-').map(|address| address.trim_start_matches('0')).collect::<Vec<_>>().join("-");
    vec![
        root_of(pid).join(path.trim_start_matches('/')),
        PathBuf::from(format!("/proc/{pid}/exe")),
        // Only root may follow this one.
        PathBuf::from(format!("/proc/{pid}/map_files/{addresses}")),
    ]
}
