//! Reads a trace's stacks and symbolizes them: with names from the trace itself, from files on this machine, and
//! from symbol servers. A `Code` is the stacks together with the function names found so far.

use runlane_analysis::code::Code;
use runlane_model::load::stacks::read_stacks;
use runlane_model::timeline::Timeline;
use runlane_symbols::Symbolizer;
use runlane_trace::base::monitor::Monitor;
use runlane_trace::stacks::FrameId;
use runlane_trace::{Error, Trace};

/// Limit on rounds of fetching binaries and unwinding again. Each round can reach callers in further binaries.
const MAX_FETCH_ROUNDS: usize = 8;

/// Reads the stacks, with only the names that the trace itself holds. `symbolizer` finds the binaries that unwinding
/// needs.
pub fn load_code(
    trace: &Trace,
    timeline: &Timeline,
    symbolizer: &Symbolizer,
    monitor: &Monitor,
) -> Result<Code, Error> {
    let stacks = read_stacks(trace, symbolizer, monitor).map_err(|kind| kind.at(trace.path()))?;
    Ok(Code::new(timeline, stacks))
}

/// Returns `code` with names added from the symbol files on this machine, for the frames that `is_wanted` accepts.
pub fn named(
    code: &Code,
    symbolizer: &Symbolizer,
    is_wanted: &dyn Fn(FrameId) -> bool,
    monitor: &Monitor,
) -> Code {
    let mut names = code.names.clone();
    symbolizer.resolve(&code.stacks.table, is_wanted, &mut names, monitor);
    code.with_names(names)
}

/// Returns `code` with names added from symbol servers. Call it after [`named`], which notes what is missing
/// locally.
pub fn fetched(
    code: &Code,
    symbolizer: &Symbolizer,
    is_wanted: &dyn Fn(FrameId) -> bool,
    monitor: &Monitor,
) -> Code {
    let mut names = code.names.clone();
    symbolizer.fetch(&code.stacks.table, is_wanted, &mut names, monitor);
    code.with_names(names)
}

/// Adds names from local files, and then from symbol servers if any are configured.
pub fn symbolize(
    code: &Code,
    symbolizer: &Symbolizer,
    is_wanted: &dyn Fn(FrameId) -> bool,
    monitor: &Monitor,
) -> Code {
    let local = named(code, symbolizer, is_wanted, monitor);
    if symbolizer.sources.has_servers() { fetched(&local, symbolizer, is_wanted, monitor) } else { local }
}

/// Fetches the binaries whose absence ended some stacks early, and reads the stacks again. Returns `None` if no
/// binary arrived.
pub fn unwind_with_fetched_binaries(
    trace: &Trace,
    code: &Code,
    symbolizer: &Symbolizer,
    monitor: &Monitor,
) -> Option<Code> {
    let mut improved: Option<Code> = None;
    for _ in 0..MAX_FETCH_ROUNDS {
        let latest = improved.as_ref().unwrap_or(code);
        if latest.stacks.missing_binaries.is_empty() || !symbolizer.sources.has_servers() {
            break;
        }
        // Naming every frame finds out which modules have no local file, which the fetch needs to know.
        let every_frame = |_: FrameId| true;
        let mut names = named(latest, symbolizer, &every_frame, monitor).names;
        // The fetch names no frame, since the stacks are read again.
        let no_frame = |_: FrameId| false;
        let has_fetched = symbolizer.fetch(&latest.stacks.table, &no_frame, &mut names, monitor);
        if !has_fetched {
            break;
        }
        let Ok(stacks) = read_stacks(trace, symbolizer, monitor) else { break };
        improved = Some(code.with_stacks(stacks));
    }
    improved
}
