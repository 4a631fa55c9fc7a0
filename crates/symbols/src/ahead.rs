//! Parses small debug files beside the pass that reads a trace's stacks, as soon as a frame falls in their modules.
//!
//! Inflating and parsing the C library's debug file takes as long as the whole pass over a small trace, and
//! that pass leaves a core idle.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};

use addr2line::Context;
use object::Object;
use runlane_trace::base::contained::contained;
use runlane_trace::base::workers;
use runlane_trace::os::memory;
use runlane_trace::stacks::{Module, ModuleKind};

use super::Symbolizer;
use super::split_dwarf::{CompanionFiles, DwarfReader};

/// The most bytes of debug files that are parsed ahead. They stay in memory until their frames are named, at several
/// times this size, and the end of the pass waits for the one in hand.
const MAX_FILE_BYTES: u64 = 8 << 20;

/// A debug file's path, and its parsed DWARF.
pub(super) type ParsedAhead = (PathBuf, Context<DwarfReader>);

impl Symbolizer {
    /// Runs `pass`, and meanwhile parses the debug files of the modules that it sends.
    pub fn parsing_ahead<Answer>(&self, pass: impl FnOnce(Sender<Module>) -> Answer) -> Answer {
        let (sender, modules) = mpsc::channel();
        let has_ended = AtomicBool::new(false);
        workers::beside(
            || self.parse_until(modules, &has_ended),
            || {
                let answer = pass(sender);
                has_ended.store(true, Ordering::Relaxed);
                answer
            },
        )
    }

    fn parse_until(&self, modules: Receiver<Module>, has_ended: &AtomicBool) {
        self.parsed_ahead.lock().clear();
        let mut room = MAX_FILE_BYTES.min(memory::ceiling() / 64);
        for module in modules.iter().take_while(|_| !has_ended.load(Ordering::Relaxed)) {
            let parsed = contained(|| self.parse_within(&module, &mut room)).flatten();
            self.parsed_ahead.lock().extend(parsed);
        }
    }

    /// Parses the module's debug file if it is no larger than `room`, and takes its size from that.
    fn parse_within(&self, module: &Module, room: &mut u64) -> Option<ParsedAhead> {
        if !matches!(module.kind, ModuleKind::Elf | ModuleKind::LinkedElf) {
            return None;
        }
        let found = self.find_elf(module).ok()?;
        let debug = found.files().find(|file| file.has_dwarf)?;
        let file = debug.parsed().ok()?;
        // The file that dwz shares among binaries may be of any size, and may yet come from a server.
        if file.gnu_debugaltlink().ok()?.is_some() {
            return None;
        }
        *room = room.checked_sub(debug.path.metadata().ok()?.len())?;
        let dwarf = CompanionFiles { symbolizer: self, module, found: &found }.dwarf_of(&file)?;
        Some((debug.path.clone(), Context::from_dwarf(dwarf).ok()?))
    }
}

impl CompanionFiles<'_> {
    /// The module's DWARF, if it was parsed ahead. Only the first call has it.
    pub fn take_parsed(&self) -> Option<Context<DwarfReader>> {
        let debug = self.found.files().find(|file| file.has_dwarf)?;
        let mut parsed = self.symbolizer.parsed_ahead.lock();
        let index = parsed.iter().position(|(path, _)| *path == debug.path)?;
        Some(parsed.swap_remove(index).1)
    }
}
