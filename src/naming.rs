//! Giving a trace's frames their names: from the trace itself, from files on this machine, and from servers.

use runlane_analysis::code::Code;
use runlane_model::load::stacks::read_stacks;
use runlane_model::timeline::Timeline;
use runlane_symbols::Symbolizer;
use runlane_trace::base::monitor::Monitor;
use runlane_trace::stacks::FrameId;
use runlane_trace::{Error, Trace};

/// Each round can find callers in binaries that the one before did not reach.
const FETCH_ROUNDS: usize = 8;

/// With only the names that the trace gives. `symbolizer` finds the binaries that unwinding needs.
pub fn load_code(
    trace: &Trace,
    timeline: &Timeline,
    symbolizer: &Symbolizer,
    monitor: &Monitor,
) -> Result<Code, Error> {
    let stacks = read_stacks(trace, symbolizer, monitor).map_err(|kind| kind.at(trace.path()))?;
    Ok(Code::new(timeline, stacks))
}

/// With names from the files on this machine, for the frames that `is_wanted`.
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

/// The same from the servers, after [`named`].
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

/// Both in turn.
pub fn fully_named(
    code: &Code,
    symbolizer: &Symbolizer,
    is_wanted: &dyn Fn(FrameId) -> bool,
    monitor: &Monitor,
) -> Code {
    let local = named(code, symbolizer, is_wanted, monitor);
    if symbolizer.sources.has_servers() { fetched(&local, symbolizer, is_wanted, monitor) } else { local }
}

/// Stacks that ended early for want of a binary, read again once the servers have sent it. `None` if none came.
pub fn unwound_further(
    trace: &Trace,
    code: &Code,
    symbolizer: &Symbolizer,
    monitor: &Monitor,
) -> Option<Code> {
    let mut better: Option<Code> = None;
    for _ in 0..FETCH_ROUNDS {
        let latest = better.as_ref().unwrap_or(code);
        if latest.stacks.missing_binaries.is_empty() || !symbolizer.sources.has_servers() {
            break;
        }
        let mut names = named(latest, symbolizer, &|_| true, monitor).names;
        if !symbolizer.fetch(&latest.stacks.table, &|_| false, &mut names, monitor) {
            break;
        }
        let Ok(stacks) = read_stacks(trace, symbolizer, monitor) else { break };
        better = Some(code.with_stacks(stacks));
    }
    better
}
