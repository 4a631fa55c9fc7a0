//! Collects the stacks that a cut stores.
//!
//! Stacks are stored whole, beside the recorder's stack events, because those events may lie outside the range: Linux
//! records a wait's stack as the wait begins, Windows as it ends, and both can write the user half much later.
//!
//! A *cut* is a time range of a *source* trace, exported as a trace of its own. Here `reach` is that range. A `Code` is
//! a trace's stacks with the function names found for them. A *stop* is a period in which a thread was off the CPU.

use runlane_analysis::code::Code;
use runlane_model::load;
use runlane_symbols::Symbolizer;
use runlane_trace::base::error::Fallible;
use runlane_trace::event::{Span, ThreadIndex, Tid, Time};
use runlane_trace::stacks::{Frame, FrameId, ModuleKind, Occurrence, StackId, StackRole, StackTable, Stacks};
use rustc_hash::FxHashMap;

use super::Export;
use crate::naming;
use crate::report::symbols;

/// How an export finds symbols.
#[derive(Clone, Copy)]
pub struct CutSymbols<'a> {
    pub symbolizer: &'a Symbolizer,
    /// Whether the function names that are found go into the cut.
    pub are_stored: bool,
}

#[derive(Default)]
pub struct CutStacks {
    /// The stacks with only the names that the trace itself holds.
    pub plain: Stacks,
    /// The same stacks with every name that was found. `None` unless names were asked for.
    pub named: Option<Stacks>,
    /// Notes for the user on missing symbols and binaries.
    pub notes: Vec<String>,
}

/// Collects the samples in `reach`, and the stacks of the waits and wake-ups in `reach` and in `outside`, the
/// off-CPU intervals beyond the range that the cut includes.
pub fn gather(
    export: &Export,
    reach: Span,
    outside: &[(ThreadIndex, Span)],
    wants_names: bool,
) -> Fallible<CutStacks> {
    let Export { trace, timeline, monitor, symbols: CutSymbols { symbolizer, .. }, .. } = *export;
    if !load::stacks::has_stacks(trace) {
        return Ok(CutStacks::default());
    }
    let source = Code::new(timeline, load::stacks::read_stacks(trace, symbolizer, monitor)?);
    let source = naming::unwind_with_fetched_binaries(trace, &source, symbolizer, monitor).unwrap_or(source);
    let check_cancelled = || monitor.advance_to(0);
    let is_whole = reach.holds(timeline.reach);
    let mut kept = samples_and_wait_totals(&source, reach, is_whole);
    let inside = timeline
        .thread_indices()
        .filter(|&thread| timeline.lives_in(thread, reach))
        .map(|thread| (thread, reach));
    for (thread, span) in inside.chain(outside.iter().copied()) {
        check_cancelled()?;
        let info = timeline.thread(thread);
        // An exec can change a thread's tid.
        let tid_at = |time: Time| match info.former_tid {
            Some((former_tid, exec_time)) if time < exec_time => former_tid,
            _ => info.tid,
        };
        for stop in source.stops(timeline, thread, span) {
            let end = stop.span.to.min(span.to);
            // Store the stack at the start of the off-CPU period (`Stop`), where it is found even if the period has no
            // length. If the start lies outside `span`, store it at the end (`Stopped`).
            let (role, time) = if span.contains(stop.span.from) {
                (StackRole::Stop, stop.span.from)
            } else {
                (StackRole::Stopped, end)
            };
            if stop.stack != StackId::EMPTY {
                kept.push((role, tid_at(time), Occurrence::new(time, stop.stack)));
            }
            if let Some(wake) = stop.wake
                && let Some(waker_stack) = source.waker_stack(timeline, thread, wake.time)
            {
                kept.push((StackRole::Wake, tid_at(wake.time), Occurrence::new(wake.time, waker_stack)));
            }
        }
    }
    kept.sort_by_key(|&(role, tid, occurrence)| (role as u8, tid, occurrence.time));
    // A wait that crosses an edge of the range was visited twice. Equal samples are distinct, and stay.
    kept.dedup_by(|next, previous| {
        let (role, ..) = *next;
        next == previous && matches!(role, StackRole::Stop | StackRole::Stopped | StackRole::Wake)
    });
    let with_found_names = false;
    let mut cut = CutStacks { plain: copy_stacks(&source, &kept, with_found_names), ..CutStacks::default() };
    if wants_names {
        let stacks = || kept.iter().map(|(.., occurrence)| occurrence.stack);
        let is_wanted = source.stacks.table.frames_in(stacks());
        let code = naming::symbolize(&source, symbolizer, &|frame: FrameId| is_wanted[frame.at()], monitor);
        check_cancelled()?;
        let weight = 1;
        let total_weight = None;
        cut.notes =
            symbols::sentences(&symbols::unnamed(&code, stacks().map(|stack| (stack, weight))), total_weight);
        let with_found_names = true;
        cut.named = Some(copy_stacks(&code, &kept, with_found_names));
    }
    if !source.stacks.missing_binaries.is_empty() {
        let note = "Some stacks end early because their binaries are missing, and an export has no stack memory to unwind later. Export again with --symbols to get them whole.";
        cut.notes.push(note.to_owned());
    }
    Ok(cut)
}

/// One occurrence of a stack, with its role and its thread. Its stack id still refers to the source's table.
type KeptStack = (StackRole, Tid, Occurrence);

/// The samples in `reach`, and the recorded off-CPU totals that overlap it. `is_whole` keeps all of both.
fn samples_and_wait_totals(source: &Code, reach: Span, is_whole: bool) -> Vec<KeptStack> {
    let span = if is_whole { Span::ALL } else { reach };
    let mut kept = Vec::new();
    for role in [StackRole::Sample, StackRole::PageFault, StackRole::Parked] {
        for (tid, series) in source.stacks.all(role) {
            kept.extend(series.within(span).map(|sample| (role, tid, sample)));
        }
    }
    // A total ends at its time and lasts for its weight. One at `Time::MAX` has no known time.
    let overlaps = |waited: &Occurrence| {
        is_whole
            || (waited.time < Time::MAX
                && waited.time.nanos().saturating_sub(waited.weight) <= span.to.nanos())
    };
    for (tid, series) in source.stacks.all(StackRole::Waited) {
        kept.extend(
            series.starting_at(span.from).filter(overlaps).map(|waited| (StackRole::Waited, tid, waited)),
        );
    }
    kept
}

/// Copies `kept` into a new `Stacks`, whose table holds only what they refer to. `with_found_names` stores the names
/// found by symbolizing, and not only those from the trace.
fn copy_stacks(source: &Code, kept: &[KeptStack], with_found_names: bool) -> Stacks {
    let original = &source.stacks;
    let mut stacks = Stacks::default();
    stacks.sampling = original.sampling.clone();
    stacks.notes = original.notes.clone();
    stacks.missing_binaries = original
        .missing_binaries
        .iter()
        .map(|&module| stacks.table.add_module(original.table.module(module).clone()))
        .collect();
    // Keep the modules that locate the kernel's or a JIT runtime's symbols, even if no frame is in them.
    for module in original.table.modules() {
        let is_jit_dump = module.kind == ModuleKind::Jit && module.path.ends_with(".dump");
        if module.anchor.is_some() || is_jit_dump {
            stacks.table.add_module(module.clone());
        }
    }
    let mut copied_ids: FxHashMap<StackId, StackId> = FxHashMap::default();
    let copy_frame = |id: FrameId, table: &mut StackTable| {
        let frame = original.table.frame(id);
        let given = if with_found_names { source.names.of(id) } else { frame.given.as_ref() };
        let module = original.table.module_of(id).map(|module| table.add_module(module.clone()));
        table.add_frame(Frame { module, given: given.cloned(), ..*frame })
    };
    for &(role, tid, occurrence) in kept {
        let stack = *copied_ids.entry(occurrence.stack).or_insert_with(|| {
            let frames: Vec<FrameId> = original
                .table
                .frames_of(occurrence.stack)
                .map(|frame| copy_frame(frame, &mut stacks.table))
                .collect();
            frames
                .into_iter()
                .rev()
                .fold(StackId::EMPTY, |caller, frame| stacks.table.add_call(caller, frame))
        });
        stacks.add(role, tid, Occurrence { stack, ..occurrence });
    }
    // This puts each thread's occurrences in time order.
    stacks.seal();
    stacks
}
