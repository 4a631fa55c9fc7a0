//! Finds the ELF files of a module: the binary, and the debug file that was split from it.

use std::io::Read;
use std::path::{Path, PathBuf};

use runlane_trace::base::contained::contained;
use runlane_trace::base::limits;
use runlane_trace::os::{clock, process};
use runlane_trace::stacks::{Module, ModuleKind, VDSO};

use super::elf::Elf;
use super::files::{self, FileFacts, as_local, copies_under, hex, parts};
use super::{MissingSymbols, Symbolizer, running};

/// The best files that have been found for one module.
#[derive(Default)]
pub struct ElfFiles {
    pub binary: Option<Elf>,
    pub debug: Option<Elf>,
}

impl ElfFiles {
    /// The binary first, if there is one.
    pub fn files(&self) -> impl Iterator<Item = &Elf> {
        self.binary.iter().chain(&self.debug)
    }

    /// Whether no further file could add anything.
    pub fn is_complete(&self) -> bool {
        self.binary.is_some() && self.files().any(|file| file.has_dwarf)
    }

    /// Keeps `file` if it is the first binary, or has better debug information than the files so far.
    fn offer(&mut self, file: Elf) {
        let quality = |file: &Elf| (file.has_dwarf, file.has_symbols);
        if self.binary.is_none() && file.has_code {
            self.binary = Some(file);
        } else if self.files().map(quality).max().unwrap_or_default() < quality(&file) {
            self.debug = Some(file);
        }
    }
}

impl Symbolizer {
    /// The paths at which perf, gdb, debuginfod and runlane file something under its build id. Where the id names a
    /// folder, the file in it has one of `names`.
    pub(super) fn paths_by_build_id(&self, module: &Module, build_id: &[u8], names: &[&str]) -> Vec<PathBuf> {
        let id = hex(build_id);
        let Some((first, rest)) = id.split_at_checked(2).filter(|(_, rest)| !rest.is_empty()) else {
            return Vec::new();
        };
        let mut paths = Vec::new();
        for folder in self.all_folders() {
            let linked = folder.join(".build-id").join(first).join(rest);
            // In perf's cache that is a link to this folder, and the link may not have survived a copy.
            let by_path = folder.join(parts(&module.path).iter().collect::<PathBuf>()).join(&id);
            for id_folder in [&linked, &by_path, &folder.join(&id)] {
                paths.extend(names.iter().map(|name| id_folder.join(name)));
            }
            paths.push(linked.with_extension("debug"));
            paths.extend(by_id_in_root(folder, build_id));
            paths.push(linked);
        }
        paths
    }

    /// Looks for the module's binary and its debug file. If it finds neither, returns the most informative reason.
    pub(super) fn find_elf(&self, module: &Module) -> Result<ElfFiles, MissingSymbols> {
        const FILED_AS: [&str; 5] = ["elf", "debug", "vdso", "executable", "debuginfo"];
        let mut found = ElfFiles::default();
        let mut best_reason =
            if module.build_id.is_empty() { MissingSymbols::NoIdentity } else { MissingSymbols::NotFound };
        let path = if module.kind == ModuleKind::LinuxKernel {
            "/boot/vmlinux"
        } else {
            module.path.trim_end_matches(" (deleted)")
        };
        let mut candidates: Vec<PathBuf> =
            self.sources.folders.iter().flat_map(|folder| copies_under(folder, path)).collect();
        // With a build id the file itself is checked. Without one, a file that the user did not name needs other proof.
        let is_trusted = |local: &PathBuf| !module.build_id.is_empty() || is_as_recorded(local, module);
        candidates.extend(as_local(path).filter(is_trusted));
        candidates.extend(self.paths_by_build_id(module, &module.build_id, &FILED_AS));
        let paths_in_running_process = || {
            let mut paths = Vec::new();
            if let Some(held) = self.remembered.as_ref().and_then(|remembered| remembered.binary(module)) {
                paths.push(held);
            }
            if let Some(pid) = module.pid {
                paths.extend(process::paths_of_mapped_file(pid, path));
            }
            paths.retain(is_trusted);
            if path == VDSO && (self.remembered.is_some() || !module.build_id.is_empty()) {
                paths.extend(running::own_vdso().map(Path::to_owned));
            }
            paths
        };
        let try_path = |candidate: PathBuf, found: &mut ElfFiles| {
            let file = Elf::open(&candidate)?;
            if module.build_id.is_empty() {
                // With no build id, nothing shows that a second file belongs to the first.
                if found.binary.is_none() {
                    found.offer(file);
                }
            } else if file.has_id(&module.build_id) {
                found.offer(file);
            } else {
                return Err(MissingSymbols::OtherBuild(candidate));
            }
            Ok(())
        };
        for candidate in candidates {
            if !found.is_complete()
                && let Err(reason) = try_path(candidate, &mut found)
            {
                best_reason = best_reason.max(reason);
            }
        }
        // These paths are a last resort, and their failures are not reported, since each may lead to an unrelated file.
        if found.binary.is_none() {
            for candidate in paths_in_running_process() {
                if try_path(candidate, &mut found).is_ok() {
                    break;
                }
            }
        }
        if let Some(remembered) = &self.remembered
            && let Some(binary) = &found.binary
        {
            remembered.hold_binary(module, &binary.path);
        }
        self.add_debug_file(module, path, &mut found);
        if found.files().next().is_some() { Ok(found) } else { Err(best_reason) }
    }

    /// When the module's binary was written, in nanoseconds since 1970, if the binary is at hand.
    pub fn build_time(&self, module: &Module) -> Option<u64> {
        let found = contained(|| self.find_elf(module).ok())??;
        clock::nanos_of(found.binary?.path.metadata().ok()?.modified())
    }

    /// Looks for a debug file by the binary's own build id and `.gnu_debuglink`. `path` is the binary's recorded path.
    fn add_debug_file(&self, module: &Module, path: &str, found: &mut ElfFiles) {
        if found.is_complete() {
            return;
        }
        let Some(binary) = &found.binary else { return };
        let id = binary.build_id.clone();
        let link = binary.debug_link.clone();
        let mut candidates = self.paths_by_build_id(module, &id, &["debug", "debuginfo"]);
        let default_name = format!("{}.debug", module.name());
        let name = parts(link.as_ref().map_or(&default_name, |(name, _)| name)).pop().unwrap_or_default();
        candidates
            .extend([binary.path.with_file_name(name), binary.path.with_file_name(".debug").join(name)]);
        let installed =
            format!("usr/lib/debug/{}/{name}", path.rsplit_once('/').map_or("", |(folder, _)| folder));
        candidates.extend(self.all_folders().flat_map(|folder| copies_under(folder, &installed)));
        // A binary that was reached through /proc may be in a container, with its debug file.
        if let Some(pid) = module.pid
            && binary.path.starts_with("/proc")
        {
            let root = process::root_of(pid);
            candidates.extend([
                root.join(&installed),
                root.join(path.trim_start_matches('/')).with_file_name(name),
            ]);
            candidates.extend(by_id_in_root(&root, &id));
        }
        for file in candidates.iter().filter_map(|candidate| Elf::open(candidate).ok()) {
            let is_match = if id.is_empty() {
                link.as_ref().is_some_and(|&(_, expected)| checksum(&file.path) == Some(expected))
            } else {
                file.has_id(&id)
            };
            if is_match {
                found.offer(file);
            }
        }
    }
}

/// Where a distribution installs the debug file with this build id, in the file system at `root`.
fn by_id_in_root(root: &Path, build_id: &[u8]) -> Option<PathBuf> {
    let (first, rest) = build_id.split_at_checked(1)?;
    Some(root.join("usr/lib/debug/.build-id").join(hex(first)).join(hex(rest) + ".debug"))
}

/// Whether `path` is the module's inode, unchanged since it was mapped. Without a build id that is the only proof.
fn is_as_recorded(path: &Path, module: &Module) -> bool {
    let Some(file) = path.metadata().ok().as_ref().and_then(FileFacts::of) else { return false };
    module.inode == Some(file.inode) && module.mapped_at.is_some_and(|mapped| file.changed <= mapped)
}

/// The build id of a file that a running process has mapped. Empty if the file has none, or cannot be reached.
#[cfg(target_os = "linux")]
pub fn build_id_of_mapped(pid: u32, path: &str, inode: u64) -> Vec<u8> {
    // Only the inode is checked: a `mapped_at` of `u64::MAX` lets any time of the last change pass.
    let module = Module { inode: Some(inode), mapped_at: Some(u64::MAX), ..Module::default() };
    let path = path.trim_end_matches(" (deleted)");
    let of_process = std::iter::once_with(|| process::paths_of_mapped_file(pid, path)).flatten();
    let candidate =
        as_local(path).into_iter().chain(of_process).find(|candidate| is_as_recorded(candidate, &module));
    contained(|| Some(Elf::open(&candidate?).ok()?.build_id)).flatten().unwrap_or_default()
}

/// The file's CRC-32, as `.gnu_debuglink` gives it.
fn checksum(path: &Path) -> Option<u32> {
    let mut file = flate2::CrcReader::new(files::open(path, limits::SYMBOL_FILE_BYTES).ok()?);
    std::io::copy(&mut file.by_ref(), &mut std::io::sink()).ok()?;
    Some(file.crc().sum())
}
