//! What the subcommands that show stacks share: reading them, symbolizing them, and saying which symbols are
//! missing.
//!
//! A `Code` is a trace's stacks with the function names found for them.

use std::path::Path;

use anyhow::{Result, anyhow};
use runlane_analysis::code::{Code, Weighing};
use runlane_model::load;
use runlane_symbols::{SymbolSources, Symbolizer};
use runlane_trace::base::monitor::Monitor;
use runlane_trace::stacks::{FrameId, StackId};

use super::progress::with_progress;
use super::session::{self, InputTrace, print_note};
use crate::naming;
use crate::report::symbols;

/// Limit on the notes about missing symbols that one command prints.
const MAX_NOTES: usize = 3;

/// Adds the default folders and the environment's sources to those from the flags. Fails if a named folder does not
/// exist.
pub fn symbol_sources(flags: &SymbolSources) -> Result<SymbolSources> {
    let sources = flags.clone().with_environment();
    sources.check().map_err(|reason| anyhow!(reason))?;
    Ok(sources)
}

pub fn symbolizer(flags: &SymbolSources, trace: &Path) -> Result<Symbolizer> {
    Ok(Symbolizer::new(symbol_sources(flags)?, trace))
}

/// Reads the stacks, with only the names that the trace itself holds. Returns `None` if the trace has no stacks.
pub fn read_stacks(
    InputTrace { trace, timeline, .. }: &InputTrace,
    symbolizer: &Symbolizer,
) -> Result<Option<Code>> {
    if !load::stacks::has_stacks(trace) {
        return Ok(None);
    }
    let monitor = Monitor::default();
    let code = with_progress(&monitor, || {
        let code = naming::load_code(trace, timeline, symbolizer, &monitor)?;
        anyhow::Ok(naming::unwind_with_fetched_binaries(trace, &code, symbolizer, &monitor).unwrap_or(code))
    })?;
    // The timeline's problems have been printed already.
    let new_problems =
        code.stacks.problems.list().iter().filter(|problem| !timeline.problems.has(problem.kind));
    session::print_problems(trace, new_problems);
    Ok(if code.stacks.is_empty() { None } else { Some(code) })
}

/// Like [`read_stacks`], but returns `None` unless there are stacks of waits or wake-ups. A trace with only CPU
/// samples is not read at all.
pub fn read_wait_stacks(input: &InputTrace, symbolizer: &Symbolizer) -> Result<Option<Code>> {
    if !load::stacks::has_switch_stacks(&input.trace) {
        return Ok(None);
    }
    let code = read_stacks(input, symbolizer)?;
    Ok(code.filter(|code| code.has(Weighing::OffCpu) || code.has(Weighing::Wakers)))
}

/// Names the frames of `stacks`. Only the modules that those stacks pass through are looked up.
pub fn symbolize(code: &Code, symbolizer: &Symbolizer, stacks: impl Iterator<Item = StackId>) -> Code {
    let is_wanted = code.stacks.table.frames_in(stacks);
    let monitor = Monitor::default();
    with_progress(&monitor, || {
        naming::symbolize(code, symbolizer, &|frame: FrameId| is_wanted[frame.at()], &monitor)
    })
}

/// Says which modules in `stacks` lack symbols. Each stack comes with a weight, which ranks the modules.
pub fn note_missing_symbols(code: &Code, stacks: impl Iterator<Item = (StackId, u64)>) {
    // Without a total, the notes give no percentages.
    let total_weight = None;
    let notes = symbols::sentences(&symbols::unnamed(code, stacks), total_weight);
    for note in notes.iter().take(MAX_NOTES) {
        print_note(note);
    }
    if notes.len() > MAX_NOTES {
        print_note("`runlane info` lists the other modules that lack symbols.");
    }
}
