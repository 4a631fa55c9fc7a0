//! Finding the ELF files of a module: the binary, and the debug file that was split from it.

use std::io::Read;
use std::path::{Path, PathBuf};

use runlane_trace::base::contained::contained;
use runlane_trace::base::limits;
use runlane_trace::os::{clock, process};
use runlane_trace::stacks::{Module, ModuleKind, VDSO};

use super::elf::Elf;
use super::files::{self, FileFacts, as_local, copies_under, hex, parts};
use super::{Lack, Symbolizer, running};

#[derive(Default)]
pub struct Found {
    pub binary: Option<Elf>,
    pub debug: Option<Elf>,
}

impl Found {
    pub fn files(&self) -> impl Iterator<Item = &Elf> {
        self.binary.iter().chain(&self.debug)
    }

    pub fn is_complete(&self) -> bool {
        self.binary.is_some() && self.files().any(|file| file.has_dwarf)
    }

    /// Keeps it if it tells more than those before.
    fn offer(&mut self, file: Elf) {
        let worth = |file: &Elf| (file.has_dwarf, file.has_symbols);
        if self.binary.is_none() && file.has_code {
            self.binary = Some(file);
        } else if self.files().map(worth).max().unwrap_or_default() < worth(&file) {
            self.debug = Some(file);
        }
    }
}

impl Symbolizer {
    /// The places in which perf, gdb, debuginfod and runlane file something under its build id.
    pub(super) fn filed_by_id(&self, module: &Module, build_id: &[u8], names: &[&str]) -> Vec<PathBuf> {
        let id = hex(build_id);
        let Some((first, rest)) = id.split_at_checked(2).filter(|(_, rest)| !rest.is_empty()) else {
            return Vec::new();
        };
        let mut places = Vec::new();
        for folder in self.all_folders() {
            let linked = folder.join(".build-id").join(first).join(rest);
            // That link may not have survived a copy.
            let by_path = folder.join(parts(&module.path).iter().collect::<PathBuf>()).join(&id);
            for holder in [&linked, &by_path, &folder.join(&id)] {
                places.extend(names.iter().map(|name| holder.join(name)));
            }
            places.push(linked.with_extension("debug"));
            places.extend(by_id_in_root(folder, build_id));
            places.push(linked);
        }
        places
    }

    pub(super) fn find_elf(&self, module: &Module) -> Result<Found, Lack> {
        const FILED_AS: [&str; 5] = ["elf", "debug", "vdso", "executable", "debuginfo"];
        let mut found = Found::default();
        let mut lack = if module.build_id.is_empty() { Lack::NoIdentity } else { Lack::NotFound };
        let path = if module.kind == ModuleKind::LinuxKernel {
            "/boot/vmlinux"
        } else {
            module.path.trim_end_matches(" (deleted)")
        };
        let mut places: Vec<PathBuf> =
            self.sources.folders.iter().flat_map(|folder| copies_under(folder, path)).collect();
        let is_believed = |local: &PathBuf| !module.build_id.is_empty() || is_as_recorded(local, module);
        places.extend(as_local(path).filter(is_believed));
        places.extend(self.filed_by_id(module, &module.build_id, &FILED_AS));
        // These are tried only for want of a binary, since any of them may be another file.
        let of_running_process = || {
            let mut places = Vec::from_iter(self.remembered.as_ref().and_then(|held| held.binary(module)));
            places.extend(module.pid.map(|pid| process::places_of_mapped(pid, path)).unwrap_or_default());
            places.retain(is_believed);
            if path == VDSO && (self.remembered.is_some() || !module.build_id.is_empty()) {
                places.extend(running::own_vdso().map(Path::to_owned));
            }
            places
        };
        let try_place = |place: PathBuf, found: &mut Found| match Elf::open(&place)? {
            _ if module.build_id.is_empty() && found.binary.is_some() => Ok(()),
            file if module.build_id.is_empty() || file.has_id(&module.build_id) => {
                found.offer(file);
                Ok(())
            }
            _ => Err(Lack::OtherBuild(place)),
        };
        for place in places {
            if !found.is_complete()
                && let Err(reason) = try_place(place, &mut found)
            {
                lack = lack.max(reason);
            }
        }
        if found.binary.is_none() {
            for place in of_running_process() {
                if try_place(place, &mut found).is_ok() {
                    break;
                }
            }
        }
        if let Some((remembered, binary)) = self.remembered.as_ref().zip(found.binary.as_ref()) {
            remembered.hold_binary(module, &binary.path);
        }
        self.add_debug_file(module, path, &mut found);
        if found.files().next().is_some() { Ok(found) } else { Err(lack) }
    }

    /// When the module's binary was written, on the wall clock, if it is at hand.
    pub fn build_time(&self, module: &Module) -> Option<u64> {
        let found = contained(|| self.find_elf(module).ok())??;
        clock::nanos_of(found.binary?.path.metadata().ok()?.modified())
    }

    /// By what the binary says of it.
    fn add_debug_file(&self, module: &Module, path: &str, found: &mut Found) {
        let Some(binary) = found.binary.as_ref().filter(|_| !found.is_complete()) else { return };
        let id = binary.build_id.clone();
        let link = binary.debug_link.clone();
        let mut places = self.filed_by_id(module, &id, &["debug", "debuginfo"]);
        let own_name = format!("{}.debug", module.name());
        let name = parts(link.as_ref().map_or(&own_name, |(name, _)| name)).pop().unwrap_or_default();
        places.extend([binary.path.with_file_name(name), binary.path.with_file_name(".debug").join(name)]);
        let beside =
            format!("usr/lib/debug/{}/{name}", path.rsplit_once('/').map_or("", |(folder, _)| folder));
        places.extend(self.all_folders().flat_map(|folder| copies_under(folder, &beside)));
        if let Some(root) = module.pid.map(process::root_of).filter(|_| binary.path.starts_with("/proc")) {
            places.extend([root.join(&beside), root.join(path.trim_start_matches('/')).with_file_name(name)]);
            places.extend(by_id_in_root(&root, &id));
        }
        for file in places.iter().filter_map(|place| Elf::open(place).ok()) {
            let has_checksum =
                || link.as_ref().is_some_and(|&(_, expected)| checksum(&file.path) == Some(expected));
            if if id.is_empty() { has_checksum() } else { file.has_id(&id) } {
                found.offer(file);
            }
        }
    }
}

/// Where a distribution installs a debug file.
fn by_id_in_root(root: &Path, build_id: &[u8]) -> Option<PathBuf> {
    let (first, rest) = build_id.split_at_checked(1)?;
    Some(root.join("usr/lib/debug/.build-id").join(hex(first)).join(hex(rest) + ".debug"))
}

/// Without a build id, the same inode with no change since it was mapped is the only proof.
fn is_as_recorded(path: &Path, module: &Module) -> bool {
    let Some(file) = path.metadata().ok().as_ref().and_then(FileFacts::of) else { return false };
    module.inode == Some(file.inode) && module.mapped_at.is_some_and(|mapped| file.changed <= mapped)
}

/// The build id of a file that a running process has mapped. Empty if it has none, or cannot be reached.
#[cfg(target_os = "linux")]
pub fn build_id_of_mapped(pid: u32, path: &str, inode: u64) -> Vec<u8> {
    let module = Module { inode: Some(inode), mapped_at: Some(u64::MAX), ..Module::default() };
    let path = path.trim_end_matches(" (deleted)");
    let of_process = std::iter::once_with(|| process::places_of_mapped(pid, path)).flatten();
    let place = as_local(path).into_iter().chain(of_process).find(|place| is_as_recorded(place, &module));
    contained(|| Some(Elf::open(&place?).ok()?.build_id)).flatten().unwrap_or_default()
}

fn checksum(path: &Path) -> Option<u32> {
    let mut file = flate2::CrcReader::new(files::open(path, limits::SYMBOL_FILE_BYTES).ok()?);
    std::io::copy(&mut file.by_ref(), &mut std::io::sink()).ok()?;
    Some(file.crc().sum())
}
