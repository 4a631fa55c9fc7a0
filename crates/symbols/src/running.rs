//! What can be had only while a program runs: its files, which may be deleted or in a container, and its identity.
//!
//! Names are looked up when a recording ends, so the recorder has these remembered as it meets them.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use runlane_trace::os::{clock, process};
use runlane_trace::stacks::Module;
use rustc_hash::FxHashMap;

use super::files::FileFacts;

/// Each takes a descriptor, and the events need those too.
const MAX_HELD_FILES: usize = 512;

/// A file or folder that stays reachable for as long as this lives, whatever happens to its name.
pub struct Held {
    _file: File,
    pub path: PathBuf,
}

impl Held {
    #[cfg(target_os = "linux")]
    fn new(file: File) -> Option<Held> {
        let path = format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(&file)).into();
        Some(Held { _file: file, path })
    }

    #[cfg(not(target_os = "linux"))]
    fn new(_: File) -> Option<Held> {
        None
    }
}

/// A process that generates code, and may write a map of it.
#[derive(Clone)]
pub struct Runtime {
    pub uid: u32,
    /// Its pid in its own container, which it names the map by.
    pub inner_pid: u32,
    /// On the wall clock.
    pub started: u64,
    /// Its `/tmp`, if that is not ours.
    pub temporary_folder: Option<Arc<Held>>,
}

impl Runtime {
    pub fn of_running(pid: u32) -> Option<Runtime> {
        let number = |text: Option<&str>| text?.parse().ok();
        let own_folder = process::root_of(pid).join("tmp");
        let is_ours = same_file::is_same_file(&own_folder, "/tmp").unwrap_or(true);
        let temporary_folder = if is_ours { None } else { File::open(own_folder).ok().and_then(Held::new) };
        Some(Runtime {
            uid: number(process::status_of(pid, "Uid:")?.split_whitespace().nth(1))?,
            inner_pid: number(
                process::status_of(pid, "NSpid:").unwrap_or_default().split_whitespace().last(),
            )
            .unwrap_or(pid),
            started: clock::wall_nanos().saturating_sub(process::age_nanos(pid)?),
            temporary_folder: temporary_folder.map(Arc::new),
        })
    }
}

/// A module's path, build id and inode.
type BinaryKey = (String, Vec<u8>, Option<u64>);

#[derive(Default)]
pub struct Remembered {
    binaries: Mutex<FxHashMap<BinaryKey, Held>>,
    runtimes: Mutex<FxHashMap<u32, Runtime>>,
}

fn key_of(module: &Module) -> (String, Vec<u8>, Option<u64>) {
    (module.path.clone(), module.build_id.clone(), module.inode)
}

impl Remembered {
    /// `found_at` is a path that leads to the module's binary now.
    pub fn hold_binary(&self, module: &Module, found_at: &Path) {
        let mut binaries = self.binaries.lock();
        if binaries.len() < MAX_HELD_FILES
            && !binaries.contains_key(&key_of(module))
            && (found_at.starts_with("/proc") || can_be_held_unnoticed(found_at))
            && let Some(held) = File::open(found_at).ok().and_then(Held::new)
        {
            binaries.insert(key_of(module), held);
        }
    }

    pub fn binary(&self, module: &Module) -> Option<PathBuf> {
        self.binaries.lock().get(&key_of(module)).map(|held| held.path.clone())
    }

    pub fn add_runtime(&self, pid: u32) {
        let mut runtimes = self.runtimes.lock();
        if runtimes.len() < MAX_HELD_FILES
            && !runtimes.contains_key(&pid)
            && let Some(runtime) = Runtime::of_running(pid)
        {
            runtimes.insert(pid, runtime);
        }
    }

    pub fn runtime(&self, pid: u32) -> Option<Runtime> {
        self.runtimes.lock().get(&pid).cloned()
    }

    pub fn release(&self) {
        self.binaries.lock().clear();
        self.runtimes.lock().clear();
    }
}

/// An open file keeps its file system from being unmounted, and on NFS its folder from being removed. The command may
/// do either, but hardly to the file systems that it runs in.
fn can_be_held_unnoticed(path: &Path) -> bool {
    #[cfg(target_os = "linux")]
    if rustix::fs::statfs(path).is_ok_and(|system| system.f_type == rustix::fs::NFS_SUPER_MAGIC) {
        return false;
    }
    let device = |path: &Path| Some(FileFacts::of(&path.metadata().ok()?)?.device);
    [Path::new("/"), Path::new("."), &std::env::temp_dir()]
        .into_iter()
        .any(|stays| device(stays) == device(path))
}

/// A copy of the vDSO that this kernel gives to programs of runlane's own kind.
pub fn own_vdso() -> Option<&'static Path> {
    static COPY: OnceLock<Option<Held>> = OnceLock::new();
    let copy = || {
        let maps = std::fs::read("/proc/self/maps").ok()?;
        let maps = String::from_utf8_lossy(&maps);
        let (addresses, _) = maps.lines().find(|line| line.ends_with(" [vdso]"))?.split_once(' ')?;
        let (start, end) = addresses.split_once('-')?;
        let (start, end) = u64::from_str_radix(start, 16).ok().zip(u64::from_str_radix(end, 16).ok())?;
        let mut image = vec![0; (end - start) as usize];
        let mut memory = File::open("/proc/self/mem").ok()?;
        memory.seek(SeekFrom::Start(start)).and_then(|_| memory.read_exact(&mut image)).ok()?;
        let mut file = tempfile::tempfile().ok()?;
        file.write_all(&image).ok()?;
        Held::new(file)
    };
    COPY.get_or_init(copy).as_ref().map(|held| held.path.as_path())
}
