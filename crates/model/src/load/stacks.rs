//! Reads a trace's stacks. That takes a pass of its own, after the timeline's, and only what shows stacks asks for it.
//!
//! A *cut* is a range of a trace that was saved as a file of its own. It stores its stacks ready-made.

use runlane_symbols::{Symbolizer, Unwinder};
use runlane_trace::base::error::Fallible;
use runlane_trace::base::monitor::Monitor;
use runlane_trace::event::{ProblemKind, Span};
use runlane_trace::format::reader::Opened;
use runlane_trace::os::overflow;
use runlane_trace::stacks::{Collector, StackRole, Stacks, UserChains};
use runlane_trace::stored::stacks_codec::STACKS;
use runlane_trace::stream::Trace;

use super::sections;

const SECTION: &str = "stacks";
/// Beside the pass over a larger trace, parsing debug files would save little of the time, and add to the peak of memory.
const MAX_BYTES_TO_PARSE_AHEAD: u64 = 128 << 20;

/// Whether a loaded trace may have any stacks.
pub fn has_stacks(trace: &Trace) -> bool {
    STACKS.is_in(trace.stored()) || trace.content.has_stacks()
}

/// Whether a loaded trace may have stacks of switches and wake-ups.
pub fn has_switch_stacks(trace: &Trace) -> bool {
    STACKS.is_in(trace.stored()) || trace.content.has_switch_stacks()
}

/// Takes the stacks from the block that a cut stores them in, or else from the cache, or else from the trace's events.
pub fn read_stacks(trace: &Trace, symbolizer: &Symbolizer, monitor: &Monitor) -> Fallible<Stacks> {
    // A cut in an older stored format still has raw copies of its stacks' memory, which a binary found since can unwind
    // further.
    let can_unwind_further = |stacks: &Stacks| {
        let has_binary = |&module| symbolizer.has_binary(stacks.table.module(module), monitor);
        stacks.missing_binaries.iter().any(has_binary)
            && trace.opened(monitor).is_ok_and(|opened| opened.reader.has_stack_copies())
    };
    let unreadable = match STACKS.read(trace.stored()) {
        Some(Ok(stacks)) if !can_unwind_further(&stacks) => return Ok(stacks),
        stored => stored.and_then(Result::err),
    };
    if let Some(cached) = sections::fetch(trace, SECTION, monitor) {
        return Ok(cached);
    }
    let mut unwinder = Unwinder::new(symbolizer, monitor);
    if trace.content.file.len() > MAX_BYTES_TO_PARSE_AHEAD {
        return read_from_events(trace, unreadable, unwinder, monitor);
    }
    symbolizer.parsing_ahead(|ahead| {
        unwinder.ahead = Some(ahead);
        read_from_events(trace, unreadable, unwinder, monitor)
    })
}

/// Makes the pass, and caches what it finds. `unreadable` says why the stacks that a cut stores could not be used.
fn read_from_events(
    trace: &Trace,
    unreadable: Option<String>,
    mut unwinder: Unwinder,
    monitor: &Monitor,
) -> Fallible<Stacks> {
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
        for (tid, sample) in samples {
            collector.stacks.add(StackRole::Stopped, tid, sample);
        }
    }
    overflow::check()?;
    // Unwound stacks depend on which binaries are at hand, so they are not cached.
    let depends_only_on_the_trace = !collector.has_unwound;
    let stacks = collector.finish()?;
    if depends_only_on_the_trace {
        sections::store(trace, SECTION, &stacks, &stacks.problems);
    }
    Ok(stacks)
}

/// Unwinds the raw copies of user stacks within `span` into call chains.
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
