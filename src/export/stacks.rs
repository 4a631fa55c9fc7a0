//! The stacks that a cut needs.
//!
//! They are stored whole, beside the recorder's own. Those may lie outside the range: Linux records a wait's stack
//! as it begins, Windows as it ends, and both can write the user half much later.

use runlane_analysis::code::Code;
use runlane_model::load;
use runlane_symbols::Symbolizer;
use runlane_trace::base::error::Fallible;
use runlane_trace::event::{Span, ThreadIndex, Tid, Time};
use runlane_trace::stacks::{Frame, FrameId, ModuleKind, Occurrence, Role, StackId, StackTable, Stacks};
use rustc_hash::FxHashMap;

use super::Export;
use crate::naming;
use crate::report::symbols;

#[derive(Clone, Copy)]
pub struct CutSymbols<'a> {
    pub symbolizer: &'a Symbolizer,
    /// The names that it finds go into the cut.
    pub are_stored: bool,
}

#[derive(Default)]
pub struct CutStacks {
    /// With the names that the trace gives, and no others.
    pub plain: Stacks,
    /// The same with every name that was found, if names were looked for.
    pub named: Option<Stacks>,
    pub notes: Vec<String>,
}

/// `outside`: intervals beyond the range that the cut carries.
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
    let source = naming::unwound_further(trace, &source, symbolizer, monitor).unwrap_or(source);
    let mut kept = samples(&source, reach, reach.holds(timeline.reach));
    let inside = timeline
        .thread_indices()
        .filter(|&thread| timeline.lives_in(thread, reach))
        .map(|thread| (thread, reach));
    for (thread, span) in inside.chain(outside.iter().copied()) {
        monitor.reach(0)?;
        let tid = |time: Time| {
            timeline
                .thread(thread)
                .former_tid
                .filter(|&(_, exec)| time < exec)
                .map_or(timeline.thread(thread).tid, |(former, _)| former)
        };
        for stop in source.stops(timeline, thread, span) {
            let end = stop.span.to.min(span.to);
            let wake = stop.wake.map(|wake| wake.time);
            // One that is stored at the start of a stop is found even if the stop has no length.
            let (role, time) = if span.contains(stop.span.from) {
                (Role::Stop, stop.span.from)
            } else {
                (Role::Stopped, end)
            };
            kept.extend(
                (stop.stack != StackId::EMPTY).then(|| (role, tid(time), Occurrence::new(time, stop.stack))),
            );
            let waker = wake
                .and_then(|time| Some(Occurrence::new(time, source.waker_stack(timeline, thread, time)?)));
            kept.extend(waker.map(|waker| (Role::Wake, tid(waker.time), waker)));
        }
    }
    kept.sort_by_key(|&(role, tid, occurrence)| (role as u8, tid, occurrence.time));
    kept.dedup_by(|one, other| one == other && matches!(one.0, Role::Stop | Role::Stopped | Role::Wake));
    let mut cut = CutStacks { plain: copied(&source, &kept, false), ..CutStacks::default() };
    if wants_names {
        let stacks = || kept.iter().map(|(.., occurrence)| occurrence.stack);
        let is_wanted = source.stacks.table.frames_in(stacks());
        let code = naming::fully_named(&source, symbolizer, &|frame: FrameId| is_wanted[frame.at()], monitor);
        monitor.reach(0)?;
        cut.notes = symbols::sentences(&symbols::unnamed(&code, stacks().map(|stack| (stack, 1))), None);
        cut.named = Some(copied(&code, &kept, true));
    }
    if !source.stacks.missing_binaries.is_empty() {
        let note = "Some stacks end early for want of their binaries, and a cut has no stack memory to unwind later. Export again with --symbols to get them whole.";
        cut.notes.push(note.to_owned());
    }
    Ok(cut)
}

type Kept = (Role, Tid, Occurrence);

fn samples(source: &Code, reach: Span, is_whole: bool) -> Vec<Kept> {
    let span = if is_whole { Span::ALL } else { reach };
    let mut kept = Vec::new();
    for (tid, series) in source.stacks.all(Role::Sample) {
        kept.extend(series.within(span).map(|sample| (Role::Sample, tid, sample)));
    }
    let overlaps = |waited: &Occurrence| {
        is_whole
            || waited.time < Time::MAX && waited.time.nanos().saturating_sub(waited.weight) <= span.to.nanos()
    };
    for (tid, series) in source.stacks.all(Role::Waited) {
        kept.extend(series.starting_at(span.from).filter(overlaps).map(|waited| (Role::Waited, tid, waited)));
    }
    kept
}

/// With a table of only what they refer to.
fn copied(source: &Code, kept: &[Kept], takes_names: bool) -> Stacks {
    let from = &source.stacks;
    let mut stacks = Stacks::default();
    stacks.sampling = from.sampling.clone();
    stacks.notes = from.notes.clone();
    stacks.missing_binaries = from
        .missing_binaries
        .iter()
        .map(|&module| stacks.table.add_module(from.table.module(module).clone()))
        .collect();
    // These say where a kernel module's or a runtime's symbols are.
    for module in from.table.modules().iter().filter(|module| {
        module.anchor.is_some() || module.kind == ModuleKind::Jit && module.path.ends_with(".dump")
    }) {
        stacks.table.add_module(module.clone());
    }
    let mut copies: FxHashMap<StackId, StackId> = FxHashMap::default();
    let copy_frame = |id: FrameId, table: &mut StackTable| {
        let frame = from.table.frame(id);
        let given = if takes_names { source.names.of(id) } else { frame.given.as_ref() };
        let module = from.table.module_of(id).map(|module| table.add_module(module.clone()));
        table.add_frame(Frame { module, given: given.cloned(), ..*frame })
    };
    for &(role, tid, occurrence) in kept {
        let stack = *copies.entry(occurrence.stack).or_insert_with(|| {
            let frames: Vec<FrameId> = from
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
    stacks.seal();
    stacks
}
