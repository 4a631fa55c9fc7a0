//! Keeps what can be had only while a program runs: its files, which may be deleted or in a container, and its
//! identity.
//!
//! Names are looked up only when a recording ends, so the recorder stores each program here when it first sees it.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use runlane_trace::os::{clock, process};
use runlane_trace::stacks::Module;
use rustc_hash::FxHashMap;

use super::files::FileFacts;

/// The limit on remembered binaries, and on remembered processes. Each may take a descriptor, as perf events do too.
const MAX_HELD_FILES: usize = 512;

/// A file or folder that is kept open, so that it stays reachable whatever happens to its name.
pub struct HeldFile {
    _file: File,
    /// A path under `/proc/self/fd` that leads to the open file.
    pub path: PathBuf,
}

impl HeldFile {
    #[cfg(target_os = "linux")]
    fn new(file: File) -> Option<HeldFile> {
        let path = format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(&file)).into();
        Some(HeldFile { _file: file, path })
    }

    #[cfg(not(target_os = "linux"))]
    fn new(_: File) -> Option<HeldFile> {
        None
    }
}

/// A process that generates code, and may write a map of that code.
#[derive(Clone)]
pub struct JitProcess {
    pub uid: u32,
    /// The process's pid in its own container, after which it names its map.
    pub inner_pid: u32,
    /// When the process started, in nanoseconds since 1970.
    pub started: u64,
    /// The process's `/tmp`, if that is not the same folder as ours.
    pub temporary_folder: Option<Arc<HeldFile>>,
}

impl JitProcess {
    pub fn of_running(pid: u32) -> Option<JitProcess> {
        let number = |text: Option<&str>| text?.parse().ok();
        let its_tmp = process::root_of(pid).join("tmp");
        let is_ours = same_file::is_same_file(&its_tmp, "/tmp").unwrap_or(true);
        let temporary_folder = if is_ours { None } else { File::open(its_tmp).ok().and_then(HeldFile::new) };
        // The second uid is the effective one, and the last pid is that of the innermost namespace.
        let uids = process::status_of(pid, "Uid:")?;
        let pids = process::status_of(pid, "NSpid:").unwrap_or_default();
        Some(JitProcess {
            uid: number(uids.split_whitespace().nth(1))?,
            inner_pid: number(pids.split_whitespace().last()).unwrap_or(pid),
            started: clock::wall_nanos().saturating_sub(process::age_nanos(pid)?),
            temporary_folder: temporary_folder.map(Arc::new),
        })
    }
}

/// A module's path, build id and inode.
type BinaryKey = (String, Vec<u8>, Option<u64>);

/// The binaries, and the processes with generated code by pid, that a recording has met.
#[derive(Default)]
pub struct Remembered {
    binaries: Mutex<FxHashMap<BinaryKey, HeldFile>>,
    runtimes: Mutex<FxHashMap<u32, JitProcess>>,
}

fn key_of(module: &Module) -> BinaryKey {
    (module.path.clone(), module.build_id.clone(), module.inode)
}

impl Remembered {
    /// Keeps the module's binary open, where that does no harm. `found_at` is a path that leads to the binary now.
    pub fn hold_binary(&self, module: &Module, found_at: &Path) {
        let mut binaries = self.binaries.lock();
        if binaries.len() < MAX_HELD_FILES
            && !binaries.contains_key(&key_of(module))
            && (found_at.starts_with("/proc") || can_be_held_unnoticed(found_at))
            && let Some(held) = File::open(found_at).ok().and_then(HeldFile::new)
        {
            binaries.insert(key_of(module), held);
        }
    }

    /// A path to the module's binary, if that is being held.
    pub fn binary(&self, module: &Module) -> Option<PathBuf> {
        self.binaries.lock().get(&key_of(module)).map(|held| held.path.clone())
    }

    pub fn add_runtime(&self, pid: u32) {
        let mut runtimes = self.runtimes.lock();
        if runtimes.len() < MAX_HELD_FILES
            && !runtimes.contains_key(&pid)
            && let Some(runtime) = JitProcess::of_running(pid)
        {
            runtimes.insert(pid, runtime);
        }
    }

    pub fn runtime(&self, pid: u32) -> Option<JitProcess> {
        self.runtimes.lock().get(&pid).cloned()
    }

    /// Closes all the held files.
    pub fn release(&self) {
        self.binaries.lock().clear();
        self.runtimes.lock().clear();
    }
}

/// Whether holding the file open cannot disturb the recorded command. An open file keeps its file system from being
/// unmounted, and on NFS its folder from being removed. But a command will hardly unmount `/`, `.` or the temporary
/// folder.
fn can_be_held_unnoticed(path: &Path) -> bool {
    #[cfg(target_os = "linux")]
    if rustix::fs::statfs(path).is_ok_and(|system| system.f_type == rustix::fs::NFS_SUPER_MAGIC) {
        return false;
    }
    let device = |path: &Path| Some(FileFacts::of(&path.metadata().ok()?)?.device);
    [Path::new("/"), Path::new("."), &std::env::temp_dir()]
        .into_iter()
        .any(|folder| device(folder) == device(path))
}

/// The path of a copy of our own vDSO, which is the one that this kernel gives to every program of the same
/// architecture.
pub fn own_vdso() -> Option<&'static Path> {
    static COPY: OnceLock<Option<HeldFile>> = OnceLock::new();
    let copy = || {
        let maps = std::fs::read("/proc/self/maps").ok()?;
        let maps = String::from_utf8_lossy(&maps);
        let (addresses, _) = maps.lines().find(|line| line.ends_with(" [vdso]"))?.split_once(' ')?;
        let (start, end) = addresses.split_once('-')?;
        let start = u64::from_str_radix(start, 16).ok()?;
        let end = u64::from_str_radix(end, 16).ok()?;
        let mut image = vec![0; (end - start) as usize];
        let mut memory = File::open("/proc/self/mem").ok()?;
        memory.seek(SeekFrom::Start(start)).and_then(|_| memory.read_exact(&mut image)).ok()?;
        let mut file = tempfile::tempfile().ok()?;
        file.write_all(&image).ok()?;
        HeldFile::new(file)
    };
    COPY.get_or_init(copy).as_ref().map(|held| held.path.as_path())
}
