//! `runlane slices`, `counters`, `interrupts`, `disk` and `events`: the subcommands that list a trace's activity,
//! meaning its slices, counters, interrupts and disk requests, or its raw events.
//!
//! A *cut* is a time range that was exported as a trace of its own, and its *plan* stores that range. A timeline's
//! `reach` is the span of its scheduler events, widened to take in marks and other events. A *scope* is the time and
//! the threads to list.

use std::io::Write;
use std::ops::ControlFlow;

use anyhow::{Result, bail};
use runlane_analysis::activity::interrupts::By;
use runlane_analysis::activity::{Scope, counters, disk, interrupts, slices};
use runlane_model::activity::Activity;
use runlane_model::load::activity::load_activity;
use runlane_trace::base::monitor::Monitor;
use runlane_trace::event::{Kinds, Span, Tid, Time};
use runlane_trace::stream::EventQuery;

use super::args::{EventsArgs, InterruptsArgs, ListArgs, NamedArgs, TimeOrName};
use super::progress::with_progress;
use super::reports::print_rows;
use super::session::{self, InputTrace, UsageError, print_note, trace_error};
use crate::report::activity;
use crate::report::rows::{
    CounterRow, DiskRow, EventRow, InterruptRow, SliceNameRow, SliceRow, StolenTimeRow,
};
use crate::report::table::{Row, RowWriter};

/// For the subcommands that have no `--tid`.
const ANY_TID: Option<u32> = None;

/// Reads the given kinds of activity, and prints any problems found in them.
pub fn read(InputTrace { trace, timeline, .. }: &InputTrace, kinds: Kinds) -> Result<Activity> {
    let monitor = Monitor::default();
    let activity = with_progress(&monitor, || load_activity(trace, timeline, kinds, &monitor))?;
    session::print_problems(trace, activity.problems.list().iter());
    Ok(activity)
}

/// Loads the trace and the given kinds of activity, and resolves the range and threads that the flags choose.
fn prepare(args: &ListArgs, tid: Option<u32>, kinds: Kinds) -> Result<(InputTrace, Activity, Scope)> {
    session::check_range_order(args.range.from, args.range.to)?;
    let input = InputTrace::open(&args.report.trace)?;
    let activity = read(&input, kinds)?;
    // Activity can lie before the scheduler's first event, and after its last.
    let full_extent =
        activity.extent.map_or(input.timeline.reach, |extent| extent.joined(input.timeline.reach));
    // The bounds for the range: an exported trace's own range; else, if a range was given, the extent of the activity
    // and the timeline; else none. Raw events (`Kinds::NONE`) have no known extent.
    let span = match (args.range.is_given(), input.trace.cut()) {
        (_, Some(plan)) => input.range_within(&args.range, plan.reach())?,
        (true, None) if kinds != Kinds::NONE => input.range_within(&args.range, full_extent)?,
        (_, None) => input.range_within(&args.range, Span::ALL)?,
    };
    let scope =
        Scope { span, filter: session::thread_filter(args.filter.as_deref(), &input), tid: tid.map(Tid) };
    Ok((input, activity, scope))
}

/// If the trace has no activity of these kinds, says how to record it.
fn note_if_missing(is_missing: bool, kinds: Kinds, input: &InputTrace) {
    if is_missing {
        print_note(activity::missing(kinds, input.timeline.is_windows()));
    }
}

pub fn slices(args: &NamedArgs, out: &mut dyn Write) -> Result<()> {
    let (input, activity, scope) = prepare(&args.list, args.tid, Kinds::SLICES)?;
    let activity = &activity;
    let timeline = &input.timeline;
    let monitor = &Monitor::default();
    if let Some(tid) = scope.tid
        && timeline.lifetimes(tid).next().is_none()
        && activity.tracks.iter().all(|track| track.holder.tid != Some(tid))
    {
        return Err(session::no_such_thread(&input.trace, tid));
    }
    note_if_missing(activity.tracks.is_empty(), Kinds::SLICES, &input);
    if let Some(note) = activity::leftovers_note(activity) {
        print_note(&note);
    }
    let name_matches = activity.names.having(args.name.as_deref().unwrap_or_default());
    match args.by {
        TimeOrName::Name => {
            let tallies = slices::by_name(activity, timeline, &scope, monitor);
            let matching = tallies.iter().filter(|tally| name_matches[tally.name.at()]);
            print_rows(&args.list, matching.map(|tally| SliceNameRow { activity, tally }), out)
        }
        TimeOrName::Time => {
            let ids = slices::by_time(activity, timeline, &scope, &name_matches, monitor);
            print_rows(&args.list, ids.iter().map(|&id| SliceRow::new(activity, timeline, id)), out)
        }
    }
}

pub fn counters(args: &ListArgs, out: &mut dyn Write) -> Result<()> {
    let (input, activity, scope) = prepare(args, ANY_TID, Kinds::COUNTERS)?;
    note_if_missing(activity.counters.is_empty(), Kinds::COUNTERS, &input);
    let tallies = counters::tallies(&activity, &input.timeline, &scope, &Monitor::default());
    print_rows(
        args,
        tallies.iter().map(|tally| CounterRow { activity: &activity, timeline: &input.timeline, tally }),
        out,
    )
}

pub fn interrupts(args: &InterruptsArgs, out: &mut dyn Write) -> Result<()> {
    let by = By::from(args.by);
    if args.list.filter.is_some() && by != By::Thread {
        bail!(UsageError("interrupts belong to no thread, so --filter needs --by thread".to_owned()));
    }
    let (input, activity, scope) = prepare(&args.list, ANY_TID, Kinds::INTERRUPTS)?;
    let activity = &activity;
    let timeline = &input.timeline;
    note_if_missing(activity.interrupts.is_empty(), Kinds::INTERRUPTS, &input);
    let by_source = by == By::Source;
    let tallies = || interrupts::tallies(activity, scope.span, by_source, &Monitor::default());
    // The parameter of `InterruptRow` is `by_source` as a constant.
    match by {
        By::Cpu => print_rows(
            &args.list,
            tallies().iter().map(|tally| InterruptRow::<false> { activity, tally }),
            out,
        ),
        By::Source => print_rows(
            &args.list,
            tallies().iter().map(|tally| InterruptRow::<true> { activity, tally }),
            out,
        ),
        By::Thread => {
            let per_thread = interrupts::thefts(activity, timeline, &scope);
            print_rows(&args.list, per_thread.iter().map(|&stolen| StolenTimeRow::new(timeline, stolen)), out)
        }
    }
}

pub fn disk(args: &ListArgs, out: &mut dyn Write) -> Result<()> {
    let (input, activity, scope) = prepare(args, ANY_TID, Kinds::DISK)?;
    note_if_missing(activity.disks.requests.is_empty(), Kinds::DISK, &input);
    let requests = disk::by_time(&activity, &input.timeline, &scope);
    print_rows(args, requests.iter().map(|&index| DiskRow::new(&activity, &input.timeline, index)), out)
}

pub fn events(EventsArgs { text, named }: &EventsArgs, out: &mut dyn Write) -> Result<()> {
    let (InputTrace { trace, timeline, .. }, activity, scope) = prepare(&named.list, named.tid, Kinds::NONE)?;
    let chosen_threads = scope.audience(&timeline);
    let monitor = Monitor::default();
    let [name, text] = [&named.name, text].map(|text| text.as_deref().unwrap_or_default().to_lowercase());
    let is_in_scope = |tid: Option<Tid>, time: Time| chosen_threads.has_tid(&activity, tid, time);
    let query = EventQuery { span: scope.span, name: &name, text: &text, is_of: &is_in_scope };
    let to_error = |kind: runlane_trace::base::error::ErrorKind| trace_error(&trace, kind.to_string());
    if named.by == TimeOrName::Name {
        let kinds = with_progress(&monitor, || trace.event_counts(&query, &monitor)).map_err(to_error)?;
        return print_rows(&named.list, kinds.iter(), out);
    }
    // Events are never held in memory, so each row is written as it is decoded.
    let mut writer = RowWriter::start(named.list.report.format, &EventRow::columns(), out)?;
    let mut rows_left = named.list.top.unwrap_or(usize::MAX);
    let mut written = Ok(());
    let mut write = |event: &runlane_trace::stream::RawEvent| {
        if rows_left > 0 {
            rows_left -= 1;
            written = writer.write(&EventRow::columns(), &EventRow { clock: timeline.clock, event });
        }
        if rows_left > 0 && written.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    };
    trace.visit_events(&query, &monitor, &mut write).map_err(to_error)?;
    written?;
    Ok(writer.finish()?)
}
