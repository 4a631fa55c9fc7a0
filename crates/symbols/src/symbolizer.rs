//! The [`Symbolizer`], which gives frames their names, a module at a time. No file stays open or in memory afterwards.
//!
//! Files are parsed inside `contained`, which gives `None` if a parser panics. A `Monitor` reports progress, and lets
//! the user stop the work.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::mpsc::Receiver;

use parking_lot::Mutex;
use runlane_trace::base::contained::contained;
use runlane_trace::base::monitor::Monitor;
use runlane_trace::base::parallel;
use runlane_trace::stacks::{Frame, FrameId, Kallsyms, Module, ModuleId, ModuleKind, StackTable, Symbols};
use tempfile::TempDir;

use super::ahead::ParsedAhead;
use super::files::FileFacts;
use super::kernel::KernelSymbols;
use super::running::Remembered;
use super::split_dwarf::CompanionFiles;
use super::{MissingSymbols, Names, SymbolSources, archive, dwarf, elf, go};

/// Finds symbol files and reads names from them. The default looks nowhere but at the recorded paths.
#[derive(Default)]
pub struct Symbolizer {
    pub sources: SymbolSources,
    /// The uid of the owner of the trace's file.
    pub(super) trace_owner: Option<u32>,
    /// The running programs' files that are kept open. Set only while recording.
    pub(super) remembered: Option<Remembered>,
    /// Files that `perf archive` wrote.
    archives: Vec<PathBuf>,
    /// The folder that each of `archives` was unpacked into, on first need.
    unpacked: OnceLock<Vec<Result<TempDir, MissingSymbols>>>,
    /// The running kernel's symbols, once another thread has begun to read them.
    pub(super) kallsyms_ahead: Mutex<Option<Receiver<Result<Kallsyms, MissingSymbols>>>>,
    pub(super) parsed_ahead: Mutex<Vec<ParsedAhead>>,
}

/// The symbols of each wanted frame of one module, and why they are missing or incomplete, if they are.
type ModuleNames = (Vec<Option<Symbols>>, Option<MissingSymbols>);

impl Symbolizer {
    /// `trace` is the path of the trace's file, beside which perf and WPR leave symbols.
    pub fn new(mut sources: SymbolSources, trace: &Path) -> Symbolizer {
        let beside = |ending: &str| {
            let mut path = trace.as_os_str().to_owned();
            path.push(ending);
            PathBuf::from(path)
        };
        let mut archives: Vec<PathBuf> = sources.folders.extract_if(.., |path| !path.is_dir()).collect();
        let perf_archive = beside(".tar.bz2");
        if perf_archive.is_file() {
            archives.push(perf_archive);
        }
        sources.stores.push(beside(".NGENPDB"));
        sources.stores.retain(|store| store.is_dir());
        let trace_owner = trace.metadata().ok().as_ref().and_then(FileFacts::of).map(|file| file.owner);
        Symbolizer { sources, trace_owner, archives, ..Symbolizer::default() }
    }

    /// A symbolizer for programs that are running now. It keeps the binaries that it finds open, until
    /// [`Self::release_files`].
    pub fn for_recorder(sources: SymbolSources) -> Symbolizer {
        Symbolizer { remembered: Some(Remembered::default()), ..Symbolizer::new(sources, Path::new("")) }
    }

    /// Notes, while the process still runs, what is needed to find and trust its map of generated code later.
    pub fn remember_runtime(&self, pid: u32) {
        if let Some(remembered) = &self.remembered {
            remembered.add_runtime(pid);
        }
    }

    pub fn release_files(&self) {
        if let Some(remembered) = &self.remembered {
            remembered.release();
        }
    }

    pub(super) fn unpack_archives(&self, monitor: &Monitor) -> &[Result<TempDir, MissingSymbols>] {
        self.unpacked
            .get_or_init(|| self.archives.iter().map(|path| archive::unpack(path, monitor)).collect())
    }

    /// Every folder that may hold symbols, including the archives that have been unpacked so far.
    pub(super) fn all_folders(&self) -> impl Iterator<Item = &Path> {
        let unpacked = self.unpacked.get().into_iter().flatten().flatten().map(TempDir::path);
        let sources = &self.sources;
        sources
            .folders
            .iter()
            .chain(&sources.stores)
            .chain(&sources.cache)
            .map(PathBuf::as_path)
            .chain(unpacked)
    }

    /// Names the frames for which `is_wanted` holds, from files on this machine. Leaves some unnamed if `monitor` is
    /// stopped.
    pub fn resolve(
        &self,
        table: &StackTable,
        is_wanted: &dyn Fn(FrameId) -> bool,
        names: &mut Names,
        monitor: &Monitor,
    ) {
        let mut wanted: Vec<(ModuleId, Vec<FrameId>)> =
            (0..table.modules().len() as u32).map(|id| (ModuleId(id), Vec::new())).collect();
        for (id, frame) in (0..).map(FrameId).zip(table.frames()) {
            if let Some(module) = frame.module
                && is_wanted(id)
                && could_gain(frame, table.module(module))
            {
                let (_, frames) = &mut wanted[module.at()];
                frames.push(id);
            }
        }
        wanted.retain(|(_, frames)| !frames.is_empty());
        monitor.begin("reading symbols", wanted.len() as u64);
        let bad_archive = self.unpack_archives(monitor).iter().find_map(|folder| folder.as_ref().err());
        let kallsyms = OnceLock::new();
        let resolve = |(module, frames): &(ModuleId, Vec<FrameId>), (): &mut ()| -> ModuleNames {
            let module = table.module(*module);
            let frames = frames.iter().map(|&id| table.frame(id)).collect::<Vec<_>>();
            let reason = match contained(|| self.resolve_module(table, module, &frames, &kallsyms, monitor)) {
                Some(Ok(resolved)) => return resolved,
                Some(Err(reason)) => reason,
                None => MissingSymbols::unreadable(Path::new(module.name()), "its symbol file is damaged"),
            };
            // An archive that could not be unpacked may be the real reason.
            let archive_reason = bad_archive.cloned().unwrap_or(MissingSymbols::NotFound);
            (Vec::new(), Some(reason.max(archive_reason)))
        };
        parallel::in_order(&wanted, resolve, |results| {
            for (done, ((module, frames), (found, reason))) in (1..).zip(wanted.iter().zip(results)) {
                for (frame, symbols) in frames.iter().zip(found) {
                    if symbols.is_some() {
                        names.frames[frame.at()] = symbols;
                    }
                }
                names.lacks.remove(module);
                if let Some(reason) = reason {
                    names.lacks.insert(*module, reason);
                }
                if monitor.advance_to(done).is_err() {
                    break;
                }
            }
        });
        self.parsed_ahead.lock().clear();
    }

    /// Asks the servers for the files that [`Self::resolve`] lacked, and names their frames. Returns whether any
    /// arrived.
    pub fn fetch(
        &self,
        table: &StackTable,
        is_wanted: &dyn Fn(FrameId) -> bool,
        names: &mut Names,
        #[cfg_attr(not(feature = "servers"), expect(unused_variables))] monitor: &Monitor,
    ) -> bool {
        #[cfg(feature = "servers")]
        let fetched = super::servers::fetch(self, table, names, monitor);
        #[cfg(not(feature = "servers"))]
        let fetched: Vec<ModuleId> = Vec::new();
        let is_new = |frame: FrameId| {
            is_wanted(frame) && table.frame(frame).module.is_some_and(|module| fetched.contains(&module))
        };
        if !fetched.is_empty() {
            // A fresh monitor, so that what arrived before a stop is still used.
            self.resolve(table, &is_new, names, &Monitor::default());
        }
        !fetched.is_empty()
    }

    /// Whether the module's binary, which unwinding needs, can be found.
    pub fn has_binary(&self, module: &Module, monitor: &Monitor) -> bool {
        self.unpack_archives(monitor);
        contained(|| self.find_elf(module).is_ok_and(|found| found.binary.is_some())) == Some(true)
    }

    /// Names `frames`, which all lie in `module`. `kallsyms` is shared by the kernel and its modules, and found on
    /// first need.
    fn resolve_module(
        &self,
        table: &StackTable,
        module: &Module,
        frames: &[&Frame],
        kallsyms: &OnceLock<Result<KernelSymbols, MissingSymbols>>,
        monitor: &Monitor,
    ) -> Result<ModuleNames, MissingSymbols> {
        let names = match module.kind {
            ModuleKind::Elf | ModuleKind::LinkedElf => return self.resolve_in_elf(module, frames, monitor),
            ModuleKind::Pe | ModuleKind::Driver => self.resolve_in_pdb(module, frames, monitor)?,
            ModuleKind::Jit => self.resolve_generated(table, module, frames)?,
            ModuleKind::LinuxKernel if let Some(names) = self.resolve_in_vmlinux(module, frames, monitor) => {
                names
            }
            ModuleKind::LinuxKernel | ModuleKind::LinuxModule => {
                let kernels = table.modules().iter().filter(|module| module.kind == ModuleKind::LinuxKernel);
                // A kernel with an anchor, a symbol whose address was recorded, is preferred.
                let kernel = kernels.max_by_key(|kernel| kernel.anchor.is_some()).unwrap_or(module);
                let symbols = kallsyms
                    .get_or_init(|| self.find_kallsyms(kernel))
                    .as_ref()
                    .map_err(MissingSymbols::clone)?;
                frames.iter().map(|frame| symbols.name(module, frame)).collect()
            }
        };
        Ok((names, None))
    }

    fn resolve_in_elf(
        &self,
        module: &Module,
        frames: &[&Frame],
        monitor: &Monitor,
    ) -> Result<ModuleNames, MissingSymbols> {
        let found = self.find_elf(module)?;
        let files = found.files().map(|file| file.parsed()).collect::<Result<Vec<_>, MissingSymbols>>()?;
        let path = found.files().map(|file| file.path.clone()).next().unwrap_or_default();
        let addresses: Vec<Option<u64>> = match module.kind {
            ModuleKind::Elf if found.binary.is_none() => return Err(MissingSymbols::NoBinary(path)),
            ModuleKind::Elf => {
                let segments = elf::segments(&files[0]);
                frames.iter().map(|frame| segments.address_of(frame.instruction()?)).collect()
            }
            _ => frames.iter().map(|frame| frame.instruction()).collect(),
        };
        let has_dwarf = found.files().any(|file| file.has_dwarf);
        // A stripped Go program still has its functions and lines.
        let reason =
            if has_dwarf || files.iter().any(go::is_go) { None } else { Some(MissingSymbols::Stripped) };
        let companions = CompanionFiles { symbolizer: self, module, found: &found };
        Ok((dwarf::resolve(&files, &companions, &addresses, monitor), reason))
    }
}

/// Whether a symbol file could improve on `frame`. A name from the trace stands, unless a file that is surely the right
/// build can add lines to it.
fn could_gain(frame: &Frame, module: &Module) -> bool {
    let lacks_lines =
        |given: &Symbols| given[0].file.is_none() && !module.build_id.is_empty() && !module.kind.is_kernel();
    frame.offset.is_some() && frame.given.as_ref().is_none_or(lacks_lines)
}
