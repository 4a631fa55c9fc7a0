//! What `/proc` and `/sys` say of the machine and of the processes that are already there.

use std::fs;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use runlane_trace::base::bytes::{text, u32_at};
use runlane_trace::base::secrets::Text;
use runlane_trace::format::perf::write::{padded, words};
use runlane_trace::os::process::{self, status_of};
use rustc_hash::FxHashMap;
use rustix::time::ClockId;

use super::records::{self, IN_KERNEL, IN_USER, Map, Task};

const KERNEL_PID: u32 = u32::MAX;

pub fn nanos(clock: ClockId) -> u64 {
    let now = rustix::time::clock_gettime(clock);
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}

/// On the events' clock.
pub fn now() -> u64 {
    nanos(ClockId::Monotonic)
}

/// `0-3,8`
fn listed_cpus(text: &str) -> Option<Vec<u32>> {
    let range = |part: &str| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        Some(first.parse::<u32>().ok()?..=last.parse().ok()?)
    };
    Some(text.trim().split(',').map(range).collect::<Option<Vec<_>>>()?.into_iter().flatten().collect())
}

pub fn online_cpus() -> Option<Vec<u32>> {
    listed_cpus(&fs::read_to_string("/sys/devices/system/cpu/online").ok()?)
}

fn numbers_in(folder: &str) -> Vec<u32> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

pub fn processes() -> Vec<u32> {
    numbers_in("/proc")
}

pub fn threads_of(pid: u32) -> Vec<u32> {
    numbers_in(&format!("/proc/{pid}/task"))
}

/// Of any of its threads.
pub fn process_of(tid: u32) -> Option<u32> {
    status_of(tid, "Tgid:")?.parse().ok()
}

pub fn parent_of(pid: u32) -> Option<u32> {
    status_of(pid, "PPid:")?.parse().ok()
}

pub fn name_of(pid: u32) -> Option<String> {
    status_of(pid, "Name:")
}

pub fn is_blocked(tid: u32) -> bool {
    status_of(tid, "State:").is_some_and(|state| !state.starts_with(['R', 'Z', 'X']))
}

/// On the events' clock, and rounded down.
pub fn start_time(pid: u32) -> Option<u64> {
    Some(now().saturating_sub(process::age_nanos(pid)?))
}

pub fn is_in_pid_namespace() -> bool {
    /// The kernel gives its first namespace this fixed number.
    const HOSTS_NAMESPACE: u64 = 0xEFFF_FFFC;
    fs::metadata("/proc/self/ns/pid").is_ok_and(|namespace| namespace.ino() != HOSTS_NAMESPACE)
}

pub fn is_alive(pid: u32) -> bool {
    status_of(pid, "State:").is_some_and(|state| !state.starts_with(['Z', 'X'])) || threads_of(pid).len() > 1
}

/// With its credentials masked. Empty for a kernel thread, and in the midst of an exec or an exit.
pub fn command_line(pid: u32) -> Vec<u8> {
    let arguments = fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    let masked = Text::CommandLine.masked_bytes(&arguments);
    let spaced: Vec<u8> =
        masked.iter().map(|&byte| if matches!(byte, 0 | b'\n') { b' ' } else { byte }).collect();
    spaced.trim_ascii_end().to_vec()
}

fn hexadecimal(word: &[u8]) -> Option<u64> {
    u64::from_str_radix(str::from_utf8(word).ok()?.trim_start_matches("0x"), 16).ok()
}

/// `start-end r-xp offset major:minor inode path`, if it holds code.
fn code_map(line: &[u8]) -> Option<Map> {
    let fields: Vec<&[u8]> = line.splitn(6, |&byte| byte == b' ').collect();
    let &[addresses, [_, _, b'x', _], offset, device, inode, path] = &fields[..] else { return None };
    let pair = |field: &[u8], between: u8| {
        let at = memchr::memchr(between, field)?;
        hexadecimal(&field[..at]).zip(hexadecimal(&field[at + 1..]))
    };
    let (start, end) = pair(addresses, b'-')?;
    let (major, minor) = pair(device, b':')?;
    let identity = words(&[major | minor << 32, str::from_utf8(inode).ok()?.parse().ok()?, 0]);
    let path = Some(path.trim_ascii_start()).filter(|path| !path.is_empty()).unwrap_or(b"//anon");
    Some(Map::new(IN_USER, [start, end - start, hexadecimal(offset)?], identity.try_into().ok()?, path))
}

/// The records that the kernel would have written, had it been recording when the processes started.
pub fn listing(pids: &[u32]) -> Vec<u8> {
    let mut out = Vec::new();
    let mut build_ids = FxHashMap::default();
    for &pid in pids {
        let parent = Task::main_of(parent_of(pid).unwrap_or(0));
        let started = start_time(pid).unwrap_or(0);
        for tid in threads_of(pid) {
            let Ok(name) = fs::read(format!("/proc/{pid}/task/{tid}/comm")) else { continue };
            let creator = if tid == pid { parent } else { Task::main_of(pid) };
            out.extend(records::listed_fork(Task { pid, tid }, creator, started));
            out.extend(records::listed_name(Task { pid, tid }, name.strip_suffix(b"\n").unwrap_or(&name)));
        }
        let maps = fs::read(format!("/proc/{pid}/maps")).unwrap_or_default();
        for mut map in maps.split(|&byte| byte == b'\n').filter_map(code_map) {
            if let Some(inode) = map.inode() {
                let path = text(map.path());
                let find =
                    |(path, inode): &(String, u64)| runlane_symbols::build_id_of_mapped(pid, path, *inode);
                map.set_build_id(build_ids.entry((path, inode)).or_insert_with_key(find));
            }
            out.extend(map.listed(pid));
        }
        let line = command_line(pid);
        if !line.is_empty() {
            out.extend(records::command_line(pid, 0, &line));
        }
    }
    out
}

fn kernel_build_id() -> Option<Vec<u8>> {
    const BUILD_ID: u32 = 3;
    let notes = fs::read("/sys/kernel/notes").ok()?;
    let mut rest = &notes[..];
    loop {
        let name = u32_at(rest, 0)? as usize;
        let content = u32_at(rest, 4)? as usize;
        let content_at = 12 + name.next_multiple_of(4);
        if u32_at(rest, 8)? == BUILD_ID && rest.get(12..12 + name)? == b"GNU\0" {
            return Some(rest.get(content_at..content_at + content.min(20))?.to_vec());
        }
        rest = rest.get(content_at + content.next_multiple_of(4)..)?;
    }
}

/// The symbol at which the kernel's code starts, and the bounds of that code. Some ARM64 kernels list no `_text`.
fn kernel_text(kallsyms: impl Iterator<Item = Vec<u8>>) -> Option<(&'static str, Range<u64>)> {
    let mut start = None;
    // The kernel makes the list as it is read, which is slow, and its own code comes first.
    for line in kallsyms {
        let address = || hexadecimal(line.split(|&byte| byte == b' ').next()?);
        if line.ends_with(b" _text") {
            start = Some(("_text", address()?));
        } else if line.ends_with(b" _stext") && start.is_none() {
            start = Some(("_stext", address()?));
        } else if line.ends_with(b" _etext") {
            let (symbol, start) = start?;
            return Some((symbol, start..address()?)).filter(|(_, code)| start > 0 && !code.is_empty());
        }
    }
    None
}

fn io_lines(path: &str) -> Option<impl Iterator<Item = Vec<u8>>> {
    use std::io::BufRead;
    Some(std::io::BufReader::new(fs::File::open(path).ok()?).split(b'\n').map_while(Result::ok))
}

/// Where the kernel and its modules lie, unless their addresses are hidden.
pub fn kernel_records() -> Vec<u8> {
    let Some((symbol, code)) = io_lines("/proc/kallsyms").and_then(kernel_text) else { return Vec::new() };
    let place = [code.start, code.end - code.start, code.start];
    let mut kernel = Map::new(IN_KERNEL, place, [0; 24], format!("[kernel.kallsyms]{symbol}").as_bytes());
    kernel.set_build_id(&kernel_build_id().unwrap_or_default());
    let module = |line: Vec<u8>| {
        let fields: Vec<&[u8]> = line.split(|&byte| byte == b' ').collect();
        let size = str::from_utf8(fields.get(1)?).ok()?.parse().ok()?;
        let start = hexadecimal(fields.get(5)?)?;
        Some(Map::new(IN_KERNEL, [start, size, 0], [0; 24], &[b"[", fields[0], b"]"].concat()))
    };
    let modules = io_lines("/proc/modules").into_iter().flatten().filter_map(module);
    [kernel].into_iter().chain(modules).flat_map(|map| map.listed(KERNEL_PID)).collect()
}

/// A cgroup's id is its folder's inode number.
pub fn cgroup_records() -> Vec<u8> {
    const MOST: usize = 10_000;
    let root = Path::new("/sys/fs/cgroup");
    let mut folders: Vec<PathBuf> =
        Vec::from_iter(root.join("cgroup.controllers").exists().then(|| root.to_owned()));
    let mut next = 0;
    let mut out = Vec::new();
    while let Some(folder) = folders.get(next).filter(|_| next < MOST).cloned() {
        let name = [b"/", folder.strip_prefix(root).unwrap_or(&folder).as_os_str().as_bytes()].concat();
        let record = |about: fs::Metadata| {
            records::listed(records::CGROUP, 0, &[words(&[about.ino()]), padded(&name)].concat())
        };
        out.extend(folder.metadata().map(record).unwrap_or_default());
        let entries = fs::read_dir(&folder).into_iter().flatten().flatten();
        folders.extend(
            entries
                .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
                .map(|entry| entry.path()),
        );
        next += 1;
    }
    out
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kernel_without_a_text_symbol_is_placed_by_the_start_of_its_code() {
        let place = |list: &str| kernel_text(list.lines().map(|line| line.as_bytes().to_vec()));
        assert_eq!(place("1000 T _stext\n1000 T _text\n9000 T _etext"), Some(("_text", 0x1000..0x9000)));
        assert_eq!(place("2000 T _stext\n2040 t f\n9000 T _etext"), Some(("_stext", 0x2000..0x9000)));
        assert_eq!(place("0000 T _text\n0000 T _etext"), None);
    }

    #[test]
    fn lists_of_cpus_and_lines_of_maps() {
        assert_eq!(listed_cpus("0-2,8,10-11\n"), Some(vec![0, 1, 2, 8, 10, 11]));
        let map = code_map(b"7f00-8f00 r-xp 00026000 fe:01 1835   /opt/my app/lib.so").unwrap();
        assert_eq!(
            (map.place(), map.inode(), map.path()),
            ([0x7f00, 0x1000, 0x26000], Some(1835), &b"/opt/my app/lib.so"[..])
        );
        assert_eq!(code_map(b"7f00-8f00 rwxp 00000000 00:00 0 ").unwrap().path(), b"//anon");
        assert!(code_map(b"7f00-8f00 rw-p 00000000 00:00 0 [heap]").is_none());
    }
}
