//! What the subcommands that show code share: reading stacks, naming their frames, and saying what is missing.

use std::path::Path;

use anyhow::{Result, anyhow};
use runlane_analysis::code::{Code, Weighing};
use runlane_model::load;
use runlane_symbols::{Sources, Symbolizer};
use runlane_trace::base::monitor::Monitor;
use runlane_trace::stacks::{FrameId, StackId};

use super::progress::with_progress;
use super::session::{self, Input, tell};
use crate::naming;
use crate::report::symbols;

const MAX_NOTES: usize = 3;

/// It fails at once if a named folder is not there.
pub fn sources(sources: &Sources) -> Result<Sources> {
    let sources = sources.clone().with_environment();
    sources.check().map_err(|reason| anyhow!(reason))?;
    Ok(sources)
}

pub fn symbolizer(flags: &Sources, trace: &Path) -> Result<Symbolizer> {
    Ok(Symbolizer::new(sources(flags)?, trace))
}

/// With only the trace's own names. `None` if it has no stacks.
pub fn read(Input { trace, timeline, .. }: &Input, symbolizer: &Symbolizer) -> Result<Option<Code>> {
    if !load::stacks::has_stacks(trace) {
        return Ok(None);
    }
    let monitor = Monitor::default();
    let code = with_progress(&monitor, || {
        let code = naming::load_code(trace, timeline, symbolizer, &monitor)?;
        anyhow::Ok(naming::unwound_further(trace, &code, symbolizer, &monitor).unwrap_or(code))
    })?;
    session::warn_of(
        trace,
        code.stacks.problems.list().iter().filter(|problem| !timeline.problems.has(problem.kind)),
    );
    Ok(Some(code).filter(|code| !code.stacks.is_empty()))
}

/// The same where samples are of no use, so that a trace with no other stacks is spared the pass.
pub fn read_for_waits(input: &Input, symbolizer: &Symbolizer) -> Result<Option<Code>> {
    let code = if load::stacks::has_switch_stacks(&input.trace) { read(input, symbolizer)? } else { None };
    Ok(code.filter(|code| code.has(Weighing::OffCpu) || code.has(Weighing::Wakers)))
}

/// Only the modules that these stacks pass through are looked for.
pub fn named(code: &Code, symbolizer: &Symbolizer, stacks: impl Iterator<Item = StackId>) -> Code {
    let is_wanted = code.stacks.table.frames_in(stacks);
    let monitor = Monitor::default();
    with_progress(&monitor, || {
        naming::fully_named(code, symbolizer, &|frame: FrameId| is_wanted[frame.at()], &monitor)
    })
}

/// Of the stacks that were shown, each with its weight.
pub fn note_lacks(code: &Code, stacks: impl Iterator<Item = (StackId, u64)>) {
    let lacks = symbols::sentences(&symbols::unnamed(code, stacks), None);
    let more = (lacks.len() > MAX_NOTES)
        .then(|| "`runlane info` lists the other modules that lack symbols.".to_owned());
    for note in lacks.into_iter().take(MAX_NOTES).chain(more) {
        tell(&format!("note: {note}"));
    }
}
