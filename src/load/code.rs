//! Reading a trace's stacks and naming their frames. Both come after the timeline, and only when they are shown.

use super::details;
use crate::Trace;
use crate::analysis::code::Code;
use crate::base::error::{Error, Fallible};
use crate::base::monitor::Monitor;
use crate::event::{ProblemKind, Span};
use crate::format::reader::Opened;
use crate::os::overflow;
use crate::stacks::{Collector, FrameId, Role, Stacks, UserChains};
use crate::symbols::{Symbolizer, Unwinder};
use crate::timeline::Timeline;

/// Each round can find callers in binaries that the one before did not reach.
const FETCH_ROUNDS: usize = 8;
const CACHED_AS: &str = ".stacks";

/// Whether a loaded trace may have any.
pub fn has_stacks(trace: &Trace) -> bool {
    trace.stored().has_stacks() || trace.content.has_stacks()
}

/// The same for those of switches and wake-ups.
pub fn has_switch_stacks(trace: &Trace) -> bool {
    trace.stored().has_stacks() || trace.content.has_switch_stacks()
}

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

pub fn read_stacks(trace: &Trace, symbolizer: &Symbolizer, monitor: &Monitor) -> Fallible<Stacks> {
    // A cut from an earlier release still has the copies of its stacks.
    let can_unwind_further = |stacks: &Stacks| {
        let has_binary = |&module| symbolizer.has_binary(stacks.table.module(module), monitor);
        stacks.missing_binaries.iter().any(has_binary)
            && trace.opened(monitor).is_ok_and(|opened| opened.reader.has_stack_copies())
    };
    let unreadable = match trace.stored().stacks() {
        Some(Ok(stacks)) if !can_unwind_further(&stacks) => return Ok(stacks),
        stored => stored.and_then(Result::err),
    };
    if let Some(cached) = details::fetch(trace, CACHED_AS, monitor) {
        return Ok(cached);
    }
    let mut unwinder = Unwinder::new(symbolizer, monitor);
    let mut collector = Collector::new(trace.has_waking(monitor)?, &mut unwinder);
    if let Some(reason) = unreadable {
        collector.stacks.problems.add(ProblemKind::UnreadableBlock, 1, || reason);
    }
    let Opened { index, reader } = trace.opened(monitor)?;
    if reader.has_stacks() {
        reader.read_stacks(index, &mut collector, monitor)?;
    }
    let mut samples = std::mem::take(&mut collector.samples_of_switches);
    if !samples.is_empty() {
        super::alignment::align(&mut samples, trace, monitor)?;
        samples.into_iter().for_each(|(tid, sample)| collector.stacks.add(Role::Stopped, tid, sample));
    }
    overflow::check()?;
    // What was unwound depends on the binaries that are at hand.
    let depends_only_on_the_trace = !collector.has_unwound;
    let stacks = collector.finish()?;
    if depends_only_on_the_trace {
        details::store(trace, CACHED_AS, &stacks, &stacks.problems);
    }
    Ok(stacks)
}

/// Unwinds the copies of stacks within `span`.
pub fn user_chains(
    trace: &Trace,
    span: Span,
    symbolizer: &Symbolizer,
    monitor: &Monitor,
) -> Fallible<UserChains> {
    let mut unwinder = Unwinder::new(symbolizer, monitor);
    let mut collector = Collector::new(trace.has_waking(monitor)?, &mut unwinder);
    collector.wanted_chains = Some((span, UserChains::default()));
    let Opened { index, reader } = trace.opened(monitor)?;
    reader.read_stacks(index, &mut collector, monitor)?;
    Ok(collector.wanted_chains.map(|(_, chains)| chains).unwrap_or_default())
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
