//! Names in the Linux kernel and its modules, from kallsyms or a vmlinux. The kernel moves at each boot.

use std::fs::File;
use std::path::{Path, PathBuf};

use object::{Object, ObjectSymbol};
use runlane_trace::base::monitor::Monitor;
use runlane_trace::stacks::{Frame, Kallsyms, Module, Symbol, Symbols};

use super::files::{self, read_text};
use super::split_dwarf::Companions;
use super::{Lack, Symbolizer, dwarf};

/// A list that fits the recorded kernel.
pub struct KernelSymbols {
    list: Kallsyms,
    /// A recorded address plus this is one in the list. It wraps.
    shift: u64,
}

impl KernelSymbols {
    fn fitted(text: &str, path: &Path, kernel: &Module) -> Result<KernelSymbols, Lack> {
        let list = Kallsyms::parse(text);
        if list.is_empty() {
            return Err(Lack::unreadable(
                path,
                "it has no addresses; only root can read them from /proc/kallsyms",
            ));
        }
        let Some(anchor) = &kernel.anchor else { return Ok(KernelSymbols { list, shift: 0 }) };
        let other_build = || Lack::OtherBuild(path.to_owned());
        let shift = list.landmark(&anchor.symbol).ok_or_else(other_build)?.wrapping_sub(anchor.address);
        if anchor.end != 0 && !list.has_symbol_at(anchor.end.wrapping_add(shift)) {
            return Err(other_build());
        }
        Ok(KernelSymbols { list, shift })
    }

    pub fn name(&self, module: &Module, frame: &Frame) -> Option<Symbols> {
        let address = frame.offset?.wrapping_add(self.shift);
        let (function, owner) = self.list.function_at(address)?;
        let is_sure = match owner {
            // Each module moves on its own, so only a list from the same boot has them right.
            Some(owner) => {
                self.shift == 0
                    && (owner == module.path
                        || !module.path.starts_with('[')
                        || module.path.starts_with("[kernel"))
            }
            None => {
                module.path.starts_with("[kernel")
                    && (self.shift == 0 || self.list.landmark("_etext").is_none_or(|end| address < end))
            }
        };
        is_sure.then(|| Symbol::alone(function))
    }
}

impl Symbolizer {
    pub(super) fn find_kallsyms(&self, kernel: &Module) -> Result<KernelSymbols, Lack> {
        if let Some(path) = &self.sources.kallsyms {
            // The user chose it, so it may be /proc/kallsyms, which has no size, or a pipe.
            let file = File::open(path).map_err(|error| Lack::unreadable(path, error))?;
            return KernelSymbols::fitted(&files::text_of(file, path)?, path, kernel);
        }
        let mut lack = Lack::NotFound;
        let filed = self
            .filed_by_id(kernel, &kernel.build_id, &["kallsyms"])
            .into_iter()
            .filter(|path| path.ends_with("kallsyms"));
        let in_folders =
            self.sources.folders.iter().flat_map(|folder| files::copies_under(folder, "/proc/kallsyms"));
        let texts = filed.chain(in_folders).map(|path| (read_text(&path), path));
        for (text, path) in texts.chain(std::iter::once_with(|| running_kernels(kernel)).flatten()) {
            match text.and_then(|text| KernelSymbols::fitted(&text, &path, kernel)) {
                Ok(symbols) => return Ok(symbols),
                Err(reason) => lack = lack.max(reason),
            }
        }
        Err(lack)
    }

    /// It has lines too, but only its build id can show that it is the right one.
    pub(super) fn resolve_in_vmlinux(
        &self,
        kernel: &Module,
        frames: &[&Frame],
        monitor: &Monitor,
    ) -> Option<Vec<Option<Symbols>>> {
        let anchor = kernel.anchor.as_ref().filter(|_| !kernel.build_id.is_empty())?;
        let found = self.find_elf(kernel).ok()?;
        let files: Vec<_> = found.files().filter_map(|file| file.parsed().ok()).collect();
        let linked = files.iter().find_map(|file| file.symbol_by_name(&anchor.symbol))?.address();
        let address =
            |frame: &&Frame| Some(frame.instruction()?.wrapping_sub(anchor.address).wrapping_add(linked));
        let companions = Companions { symbolizer: self, module: kernel, found: &found };
        Some(dwarf::resolve(&files, &companions, &frames.iter().map(address).collect::<Vec<_>>(), monitor))
    }
}

/// This machine's list, if it runs the very same build.
fn running_kernels(kernel: &Module) -> Option<(Result<String, Lack>, PathBuf)> {
    let notes = std::fs::read("/sys/kernel/notes")
        .ok()
        .filter(|_| kernel.build_id.len() >= 8 && kernel.anchor.is_some())?;
    memchr::memmem::find(&notes, &kernel.build_id)?;
    let path = PathBuf::from("/proc/kallsyms");
    Some((files::text_of(File::open(&path).ok()?, &path), path))
}
