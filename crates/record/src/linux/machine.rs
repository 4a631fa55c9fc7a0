//! Reads what `/proc` and `/sys` say about the machine and its processes. For what existed before the recording began,
//! it makes up the records that the kernel would have written.

use std::fs;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use procfs::FromRead;
use procfs::process::Stat;
use runlane_trace::base::bytes::{text, u32_at};
use runlane_trace::base::secrets::TextKind;
use runlane_trace::format::perf::write::{padded, words};
use runlane_trace::os::process::{self, status_of};
use rustc_hash::FxHashMap;
use rustix::time::ClockId;

use super::own_events;
use super::records::{self, CodeMap, IDENTITY_BYTES, IN_KERNEL, IN_USER, MAX_BUILD_ID_BYTES, Task};

/// The pid, -1, under which perf records the kernel's mappings.
const KERNEL_PID: u32 = u32::MAX;
pub const CGROUP_FOLDER: &str = "/sys/fs/cgroup";

/// The current time of `clock`, in nanoseconds.
pub fn nanos(clock: ClockId) -> u64 {
    let now = rustix::time::clock_gettime(clock);
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}

/// The current time on the events' clock, in nanoseconds.
pub fn now() -> u64 {
    nanos(ClockId::Monotonic)
}

/// Parses a list of CPUs, such as `0-3,8`.
fn parse_cpu_list(text: &str) -> Option<Vec<u32>> {
    let mut cpus = Vec::new();
    for part in text.trim().split(',') {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        cpus.extend(first.parse::<u32>().ok()?..=last.parse().ok()?);
    }
    Some(cpus)
}

pub fn online_cpus() -> Option<Vec<u32>> {
    parse_cpu_list(&fs::read_to_string("/sys/devices/system/cpu/online").ok()?)
}

/// The entries of `folder` whose names are numbers.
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

pub fn thread_count(pid: u32) -> Option<usize> {
    // The folder has a link for each thread, and two of its own.
    (fs::metadata(format!("/proc/{pid}/task")).ok()?.nlink() as usize).checked_sub(2)
}

/// The pid of the process that a thread belongs to.
pub fn process_of(tid: u32) -> Option<u32> {
    status_of(tid, "Tgid:")?.parse().ok()
}

pub fn parent_of(pid: u32) -> Option<u32> {
    status_of(pid, "PPid:")?.parse().ok()
}

pub fn name_of(pid: u32) -> Option<String> {
    status_of(pid, "Name:")
}

pub fn stat_of(task: Task) -> Option<Stat> {
    Stat::from_file(format!("/proc/{}/task/{}/stat", task.pid, task.tid)).ok()
}

/// Like [`stat_of`], with the times of all the process's threads together.
pub fn stat_of_process(pid: u32) -> Option<Stat> {
    Stat::from_file(format!("/proc/{pid}/stat")).ok()
}

pub fn is_kernel_thread(stat: &Stat) -> bool {
    stat.flags & libc::PF_KTHREAD as u32 != 0
}

/// Whether the thread is neither runnable nor dead.
pub fn is_blocked(tid: u32) -> bool {
    status_of(tid, "State:").is_some_and(|state| !state.starts_with(['R', 'Z', 'X']))
}

/// When the process started, on the events' clock and rounded down.
pub fn start_time(pid: u32) -> Option<u64> {
    Some(now().saturating_sub(process::age_nanos(pid)?))
}

pub fn is_in_pid_namespace() -> bool {
    /// The kernel gives its first namespace this fixed number.
    const HOSTS_NAMESPACE: u64 = 0xEFFF_FFFC;
    fs::metadata("/proc/self/ns/pid").is_ok_and(|namespace| namespace.ino() != HOSTS_NAMESPACE)
}

/// Whether the process still runs. Its main thread may be a zombie while other threads go on.
pub fn is_alive(pid: u32) -> bool {
    status_of(pid, "State:").is_some_and(|state| !state.starts_with(['Z', 'X'])) || threads_of(pid).len() > 1
}

/// The process's arguments, joined by spaces and with credentials masked. Empty for a kernel thread, and in the midst
/// of an exec or an exit.
pub fn command_line(pid: u32) -> Vec<u8> {
    let arguments = fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    let masked = TextKind::CommandLine.masked_bytes(&arguments);
    let spaced: Vec<u8> =
        masked.iter().map(|&byte| if matches!(byte, 0 | b'\n') { b' ' } else { byte }).collect();
    spaced.trim_ascii_end().to_vec()
}

fn hexadecimal(word: &[u8]) -> Option<u64> {
    u64::from_str_radix(str::from_utf8(word).ok()?.trim_start_matches("0x"), 16).ok()
}

/// Parses a line of `/proc/PID/maps`, `start-end r-xp offset major:minor inode path`, if the mapping is executable.
fn code_map(line: &[u8]) -> Option<CodeMap> {
    let fields: Vec<&[u8]> = line.splitn(6, |&byte| byte == b' ').collect();
    let &[addresses, [_, _, b'x', _], offset, device, inode, path] = &fields[..] else { return None };
    let pair = |field: &[u8], separator: u8| {
        let index = memchr::memchr(separator, field)?;
        Some((hexadecimal(&field[..index])?, hexadecimal(&field[index + 1..])?))
    };
    let (start, end) = pair(addresses, b'-')?;
    let (major, minor) = pair(device, b':')?;
    // As in an MMAP2 record: the device's 32-bit major and minor numbers, the inode, and its generation, here 0.
    let identity = words(&[major | minor << 32, str::from_utf8(inode).ok()?.parse().ok()?, 0]);
    let path: &[u8] = match path.trim_ascii_start() {
        [] => b"//anon",
        path => path,
    };
    Some(CodeMap::new(IN_USER, [start, end - start, hexadecimal(offset)?], identity.try_into().ok()?, path))
}

pub fn code_maps(pid: u32) -> Vec<CodeMap> {
    let maps = fs::read(format!("/proc/{pid}/maps")).unwrap_or_default();
    maps.split(|&byte| byte == b'\n').filter_map(code_map).collect()
}

/// The build ids of mapped files, by path and inode, so that each file is read once.
#[derive(Default)]
pub struct BuildIds(FxHashMap<(String, u64), Vec<u8>>);

impl BuildIds {
    /// Gives a mapping of the process `pid` its file's build id.
    pub fn identify(&mut self, pid: u32, map: &mut CodeMap) {
        let Some(inode) = map.inode() else { return };
        let find = |(path, inode): &(String, u64)| runlane_symbols::build_id_of_mapped(pid, path, *inode);
        let build_id = self.0.entry((text(map.path()), inode)).or_insert_with_key(find);
        map.set_build_id(build_id);
    }
}

/// The *listing* of `pids`: the records that the kernel would have written, had it been recording when they started.
pub fn listing(pids: &[u32]) -> Vec<u8> {
    let mut out = Vec::new();
    let mut build_ids = BuildIds::default();
    for &pid in pids {
        let parent = Task::main_of(parent_of(pid).unwrap_or(0));
        let started = start_time(pid).unwrap_or(0);
        for tid in threads_of(pid) {
            let Ok(name) = fs::read(format!("/proc/{pid}/task/{tid}/comm")) else { continue };
            let creator = if tid == pid { parent } else { Task::main_of(pid) };
            out.extend(records::listed_fork(Task { pid, tid }, creator, started));
            out.extend(records::listed_name(Task { pid, tid }, name.strip_suffix(b"\n").unwrap_or(&name)));
        }
        for mut map in code_maps(pid) {
            build_ids.identify(pid, &mut map);
            out.extend(map.listed(pid));
        }
        let line = command_line(pid);
        if !line.is_empty() {
            // The records of a listing have time 0.
            let time = 0;
            out.extend(own_events::command_line(pid, time, &line));
        }
    }
    out
}

/// The running kernel's build id, from its ELF notes.
fn kernel_build_id() -> Option<Vec<u8>> {
    const NT_GNU_BUILD_ID: u32 = 3;
    /// A note starts with the size of its name, the size of its content, and its type.
    const HEADER_BYTES: usize = 12;
    let notes = fs::read("/sys/kernel/notes").ok()?;
    let mut rest = &notes[..];
    loop {
        let name_bytes = u32_at(rest, 0)? as usize;
        let content_bytes = u32_at(rest, 4)? as usize;
        let content_start = HEADER_BYTES + name_bytes.next_multiple_of(4);
        if u32_at(rest, 8)? == NT_GNU_BUILD_ID
            && rest.get(HEADER_BYTES..HEADER_BYTES + name_bytes)? == b"GNU\0"
        {
            return Some(
                rest.get(content_start..content_start + content_bytes.min(MAX_BUILD_ID_BYTES))?.to_vec(),
            );
        }
        rest = rest.get(content_start + content_bytes.next_multiple_of(4)..)?;
    }
}

/// The symbol at which the kernel's code starts, and the bounds of that code. Some ARM64 kernels list no `_text`.
fn kernel_text(kallsyms: impl Iterator<Item = Vec<u8>>) -> Option<(&'static str, Range<u64>)> {
    let mut start = None;
    // The kernel makes the list as it is read, which is slow. Its own code comes first, so reading stops at `_etext`.
    for line in kallsyms {
        let address = || hexadecimal(line.split(|&byte| byte == b' ').next()?);
        if line.ends_with(b" _text") {
            start = Some(("_text", address()?));
        } else if line.ends_with(b" _stext") && start.is_none() {
            start = Some(("_stext", address()?));
        } else if line.ends_with(b" _etext") {
            let (symbol, start) = start?;
            let code = start..address()?;
            // Hidden addresses read as 0.
            return (start > 0 && !code.is_empty()).then_some((symbol, code));
        }
    }
    None
}

fn lines_of(path: &str) -> Option<impl Iterator<Item = Vec<u8>>> {
    use std::io::BufRead;
    Some(std::io::BufReader::new(fs::File::open(path).ok()?).split(b'\n').map_while(Result::ok))
}

/// Mapping records for the kernel and its modules. Empty if their addresses are hidden.
pub fn kernel_records() -> Vec<u8> {
    let Some((symbol, code)) = lines_of("/proc/kallsyms").and_then(kernel_text) else { return Vec::new() };
    let extent = [code.start, code.end - code.start, code.start];
    let path = format!("[kernel.kallsyms]{symbol}");
    let mut kernel = CodeMap::new(IN_KERNEL, extent, [0; IDENTITY_BYTES], path.as_bytes());
    kernel.set_build_id(&kernel_build_id().unwrap_or_default());
    // A line of /proc/modules is `name size users dependencies state address`.
    let module = |line: Vec<u8>| {
        let fields: Vec<&[u8]> = line.split(|&byte| byte == b' ').collect();
        let size = str::from_utf8(fields.get(1)?).ok()?.parse().ok()?;
        let start = hexadecimal(fields.get(5)?)?;
        Some(CodeMap::new(
            IN_KERNEL,
            [start, size, 0],
            [0; IDENTITY_BYTES],
            &[b"[", fields[0], b"]"].concat(),
        ))
    };
    let modules = lines_of("/proc/modules").into_iter().flatten().filter_map(module);
    [kernel].into_iter().chain(modules).flat_map(|map| map.listed(KERNEL_PID)).collect()
}

/// The folders of `cgroup` and of the cgroups within it, the outer ones first.
pub fn cgroups_in(cgroup: &Path) -> Vec<PathBuf> {
    const MAX_CGROUPS: usize = 10_000;
    let mut found = vec![cgroup.to_owned()];
    let mut visited_count = 0;
    while visited_count < found.len() && found.len() < MAX_CGROUPS {
        for entry in fs::read_dir(&found[visited_count]).into_iter().flatten().flatten() {
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                found.push(entry.path());
            }
        }
        visited_count += 1;
    }
    found
}

pub fn has_unified_cgroups() -> bool {
    Path::new(CGROUP_FOLDER).join("cgroup.controllers").exists()
}

/// A record with the id and the path of each existing cgroup (of version 2).
pub fn cgroup_records() -> Vec<u8> {
    if !has_unified_cgroups() {
        return Vec::new();
    }
    let root = Path::new(CGROUP_FOLDER);
    let mut out = Vec::new();
    for folder in cgroups_in(root) {
        let name = [b"/", folder.strip_prefix(root).unwrap_or(&folder).as_os_str().as_bytes()].concat();
        if let Ok(metadata) = folder.metadata() {
            // A cgroup's id is its folder's inode number.
            let content = [words(&[metadata.ino()]), padded(&name)].concat();
            let misc_flags = 0;
            out.extend(records::listed(records::CGROUP, misc_flags, &content));
        }
    }
    out
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kernel_without_a_text_symbol_is_placed_by_the_start_of_its_code() {
        let find_text = |list: &str| kernel_text(list.lines().map(|line| line.as_bytes().to_vec()));
        assert_eq!(find_text("1000 T _stext\n1000 T _text\n9000 T _etext"), Some(("_text", 0x1000..0x9000)));
        assert_eq!(find_text("2000 T _stext\n2040 t f\n9000 T _etext"), Some(("_stext", 0x2000..0x9000)));
        assert_eq!(find_text("0000 T _text\n0000 T _etext"), None);
    }

    #[test]
    fn lists_of_cpus_and_lines_of_maps() {
        assert_eq!(parse_cpu_list("0-2,8,10-11\n"), Some(vec![0, 1, 2, 8, 10, 11]));
        let map = code_map(b"7f00-8f00 r-xp 00026000 fe:01 1835   /opt/my app/lib.so").unwrap();
        assert_eq!(
            (map.extent(), map.inode(), map.path()),
            ([0x7f00, 0x1000, 0x26000], Some(1835), &b"/opt/my app/lib.so"[..])
        );
        assert_eq!(code_map(b"7f00-8f00 rwxp 00000000 00:00 0 ").unwrap().path(), b"//anon");
        assert!(code_map(b"7f00-8f00 rw-p 00000000 00:00 0 [heap]").is_none());
    }
}
