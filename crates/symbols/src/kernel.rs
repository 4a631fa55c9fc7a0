//! Names frames in the Linux kernel and its modules, from kallsyms or a vmlinux. The kernel is loaded at another
//! address on each boot, so addresses are shifted by way of the *anchor*, a symbol whose address the trace recorded.

use std::fs::File;
use std::path::Path;
use std::sync::mpsc;

use object::{Object, ObjectSymbol};
use runlane_trace::base::monitor::Monitor;
use runlane_trace::base::workers;
use runlane_trace::stacks::{Frame, Kallsyms, Module, Symbol, Symbols};

use super::files::{self, read_text};
use super::split_dwarf::CompanionFiles;
use super::{MissingSymbols, Symbolizer, dwarf};

/// The running kernel is recognised by finding the build id in its notes. An id shorter than this is not tried, since
/// it could occur there by chance.
const MIN_BUILD_ID_BYTES: usize = 8;
const RUNNING_KALLSYMS: &str = "/proc/kallsyms";

/// A kallsyms that matches the recorded kernel.
pub struct KernelSymbols {
    list: Kallsyms,
    /// What to add to a recorded address, wrapping, to get the address in `list`.
    shift: u64,
}

impl KernelSymbols {
    /// Lines `list`, which was read from `path`, up with the recorded `kernel`. Fails for another build.
    fn fitted(list: Kallsyms, path: &Path, kernel: &Module) -> Result<KernelSymbols, MissingSymbols> {
        if list.is_empty() {
            return Err(MissingSymbols::unreadable(
                path,
                "it has no addresses; only root can read them from /proc/kallsyms",
            ));
        }
        let Some(anchor) = &kernel.anchor else { return Ok(KernelSymbols { list, shift: 0 }) };
        let other_build = || MissingSymbols::OtherBuild(path.to_owned());
        let shift = list.landmark(&anchor.symbol).ok_or_else(other_build)?.wrapping_sub(anchor.address);
        // In the same build, a symbol lies where the recorded kernel's code ended. An end of 0 is unknown.
        if anchor.end != 0 && !list.has_symbol_at(anchor.end.wrapping_add(shift)) {
            return Err(other_build());
        }
        Ok(KernelSymbols { list, shift })
    }

    /// The function at a frame of `module`, unless this kallsyms could name the wrong function.
    pub fn name(&self, module: &Module, frame: &Frame) -> Option<Symbols> {
        let address = frame.offset?.wrapping_add(self.shift);
        // `owner` is the kernel module that kallsyms lists the function under, or `None` for the core kernel.
        let (function, owner) = self.list.function_at(address)?;
        // The kernel's own module is `[kernel.kallsyms]`. A kernel module is `[name]`, or the path of its file.
        let is_core_kernel = module.path.starts_with("[kernel");
        let is_same_boot = self.shift == 0;
        let is_sure = match owner {
            // Each kernel module moves on its own, so only a list from the same boot has their addresses right.
            Some(owner) => {
                is_same_boot && (owner == module.path || !module.path.starts_with('[') || is_core_kernel)
            }
            None => {
                is_core_kernel
                    && (is_same_boot || self.list.landmark("_etext").is_none_or(|end| address < end))
            }
        };
        is_sure.then(|| Symbol::alone(function))
    }
}

impl Symbolizer {
    /// Looks for the kernel's kallsyms: the file that the user named, or else a copy that is filed under the kernel's
    /// build id or lies in a named folder, or else the running kernel's.
    pub(super) fn find_kallsyms(&self, kernel: &Module) -> Result<KernelSymbols, MissingSymbols> {
        if let Some(path) = &self.sources.kallsyms {
            // The user chose this file, so it may be /proc/kallsyms, which has no size, or a pipe.
            let file = File::open(path).map_err(|error| MissingSymbols::unreadable(path, error))?;
            return KernelSymbols::fitted(Kallsyms::parse(&files::text_of(file, path)?), path, kernel);
        }
        let filed = self
            .paths_by_build_id(kernel, &kernel.build_id, &["kallsyms"])
            .into_iter()
            .filter(|path| path.ends_with("kallsyms"));
        let in_folders =
            self.sources.folders.iter().flat_map(|folder| files::copies_under(folder, "/proc/kallsyms"));
        let open = |path: &Path| KernelSymbols::fitted(Kallsyms::parse(&read_text(path)?), path, kernel);
        let reason = match files::first_that_opens(filed.chain(in_folders).collect(), open) {
            Ok((symbols, _)) => return Ok(symbols),
            Err(reason) => reason,
        };
        if !is_running(kernel) {
            return Err(reason);
        }
        let read_ahead = self.kallsyms_ahead.lock().take().and_then(|coming| coming.recv().ok());
        read_ahead
            .unwrap_or_else(read_running_kallsyms)
            .and_then(|list| KernelSymbols::fitted(list, Path::new(RUNNING_KALLSYMS), kernel))
            .map_err(|later_reason| reason.max(later_reason))
    }

    /// Starts reading this machine's kallsyms on another thread, if those are the recorded kernel's. The kernel takes
    /// tens of milliseconds to print them, which is as long as a small trace takes to read.
    pub(super) fn read_kallsyms_ahead(&self, kernel: &Module) {
        let mut coming = self.kallsyms_ahead.lock();
        if coming.is_none() && self.sources.kallsyms.is_none() && is_running(kernel) {
            let (sender, receiver) = mpsc::channel();
            *coming = Some(receiver);
            workers::detach(move || _ = sender.send(read_running_kallsyms()));
        }
    }

    /// Names `frames` from a vmlinux, which has lines too. Only a build id can show that a vmlinux is the right one.
    pub(super) fn resolve_in_vmlinux(
        &self,
        kernel: &Module,
        frames: &[&Frame],
        monitor: &Monitor,
    ) -> Option<Vec<Option<Symbols>>> {
        if kernel.build_id.is_empty() {
            return None;
        }
        let anchor = kernel.anchor.as_ref()?;
        let found = self.find_elf(kernel).ok()?;
        let files: Vec<_> = found.files().filter_map(|file| file.parsed().ok()).collect();
        let linked = files.iter().find_map(|file| file.symbol_by_name(&anchor.symbol))?.address();
        let address =
            |frame: &&Frame| Some(frame.instruction()?.wrapping_sub(anchor.address).wrapping_add(linked));
        let companions = CompanionFiles { symbolizer: self, module: kernel, found: &found };
        Some(dwarf::resolve(&files, &companions, &frames.iter().map(address).collect::<Vec<_>>(), monitor))
    }
}

/// Whether this machine runs the very same build of the kernel.
fn is_running(kernel: &Module) -> bool {
    let holds_its_id = |notes: Vec<u8>| memchr::memmem::find(&notes, &kernel.build_id).is_some();
    kernel.build_id.len() >= MIN_BUILD_ID_BYTES
        && kernel.anchor.is_some()
        && std::fs::read("/sys/kernel/notes").is_ok_and(holds_its_id)
}

fn read_running_kallsyms() -> Result<Kallsyms, MissingSymbols> {
    let path = Path::new(RUNNING_KALLSYMS);
    let file = File::open(path).map_err(|_| MissingSymbols::NotFound)?;
    Ok(Kallsyms::parse(&files::text_of(file, path)?))
}
