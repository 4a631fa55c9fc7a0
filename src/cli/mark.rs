//! `runlane mark`: adds, lists, edits and removes the marks stored in a trace. Each command prints the marks that it
//! added, changed or removed.

use std::io::Write;
use std::ops::ControlFlow;

use anyhow::Result;
use runlane_model::load::cached;
use runlane_trace::base::monitor::Monitor;
use runlane_trace::event::{Event, Kinds, Mark, Problems, Span, Tid, Time};
use runlane_trace::marks::{self, Change};
use runlane_trace::stream::{Recording, Trace, run_pass};

use super::args::{MarkCommand, MarkListArgs, MarkSelector, ReportArgs};
use super::import;
use super::progress::with_progress;
use super::session::{self, trace_error};
use crate::report::rows::MarkRow;
use crate::report::table::Table;
use crate::report::time_arg::{TimeArg, find_mark};

const NO_REQUIRED_TID: Option<Tid> = None;

/// An open trace with all its marks.
struct MarkedTrace {
    trace: Trace,
    recording: Recording,
    /// Both the marks that users added and those that the recording holds, in time order.
    marks: Vec<Mark>,
}

/// Opens the trace and reads its marks. Fails if `required_tid` is given and no thread has that tid.
fn open(args: &ReportArgs, required_tid: Option<Tid>) -> Result<MarkedTrace> {
    let trace = session::open(&args.trace)?;
    let monitor = Monitor::default();
    let mut read = with_progress(&monitor, || match marks_from_cache(&trace, required_tid, &monitor) {
        Some(cached) => Ok(cached),
        None => marks_from_pass(&trace, required_tid, &monitor),
    })?;
    session::print_notes_and_problems(&trace, read.problems.list());
    read.marks.sort_unstable();
    Ok(MarkedTrace { recording: trace.recording(&monitor)?, trace, marks: read.marks })
}

/// A trace's marks, unsorted, and the problems met while reading them.
struct ReadMarks {
    marks: Vec<Mark>,
    problems: Problems,
}

/// Takes the marks from the cached timeline. Returns `None` if no timeline is cached or it lacks the required thread.
/// Also returns `None` if some marks are slices too, since a timeline keeps only a count of such marks.
fn marks_from_cache(trace: &Trace, required_tid: Option<Tid>, monitor: &Monitor) -> Option<ReadMarks> {
    let timeline = cached::fetch(trace, monitor)?;
    let has_thread = required_tid.is_none_or(|tid| timeline.lifetimes(tid).next().is_some());
    if !has_thread || timeline.slice_marks > 0 {
        return None;
    }
    Some(ReadMarks { marks: [timeline.recorded_marks, trace.marks()].concat(), problems: timeline.problems })
}

/// Reads the marks in one pass over the events, without building a timeline.
fn marks_from_pass(trace: &Trace, required_tid: Option<Tid>, monitor: &Monitor) -> Result<ReadMarks> {
    let mut marks = Vec::new();
    // A trace that runlane exported (a *cut*) stores a list of its threads, and may have no event of theirs.
    let listed_threads = trace.cut().map_or(&[][..], |plan| &plan.threads);
    let mut unseen_tid = required_tid.filter(|&tid| listed_threads.iter().all(|thread| thread.tid != tid));
    let mut collect = |event: Event| {
        if unseen_tid.is_some_and(|tid| event.is_about(tid)) {
            unseen_tid = None;
        }
        if let Event::Mark(mark) = event {
            marks.push(mark.without_secrets());
        }
        ControlFlow::Continue(())
    };
    let problems =
        run_pass(trace, Kinds::SPAN_SETTING, monitor, &mut collect).map_err(|kind| kind.at(trace.path()))?;
    match unseen_tid {
        Some(tid) => Err(session::no_such_thread(trace, tid)),
        None => Ok(ReadMarks { marks, problems }),
    }
}

impl MarkedTrace {
    fn resolve(&self, time: Option<TimeArg>) -> Result<Option<Time>> {
        time.map(|time| time.resolve(self.recording.clock))
            .transpose()
            .map_err(|reason| trace_error(&self.trace, reason))
    }

    fn find(&self, selector: &MarkSelector) -> Result<Mark> {
        find_mark(&self.marks, selector.id, self.resolve(selector.at)?, self.recording.clock, "--at")
            .cloned()
            .map_err(|reason| trace_error(&self.trace, reason))
    }

    fn mark_error(&self, error: marks::MarkError) -> anyhow::Error {
        trace_error(&self.trace, error.to_string())
    }

    fn print<'a>(
        &self,
        report: &ReportArgs,
        marks: impl Iterator<Item = &'a Mark> + Clone,
        out: &mut dyn Write,
    ) -> Result<()> {
        let rows = marks.map(|mark| MarkRow::new(self.recording.clock, mark));
        Ok(Table::of(rows).write(report.format, out)?)
    }

    /// Saves the changes into the trace. Returns the marks that were added, with their ids.
    fn save(&self, mut changes: Vec<Change>) -> Result<Vec<Mark>> {
        let monitor = Monitor::default();
        let unknown_total = 0;
        monitor.begin("saving", unknown_total);
        session::defer_signals(&monitor)?;
        with_progress(&monitor, || self.trace.save_marks(&mut changes))?;
        Ok(changes
            .into_iter()
            .filter_map(|change| if let Change::Add(mark) = change { Some(mark) } else { None })
            .collect())
    }
}

pub fn run(command: MarkCommand, out: &mut dyn Write) -> Result<()> {
    match &command {
        MarkCommand::List(args) => list(args, out),
        MarkCommand::Add { report, at, to, id, tid, text } => {
            session::check_range_order(Some(*at), *to)?;
            let marked = open(report, tid.map(Tid))?;
            let time =
                at.resolve(marked.recording.clock).map_err(|reason| trace_error(&marked.trace, reason))?;
            let text = text.as_deref().unwrap_or_default();
            let mark = Mark::new(time, marked.resolve(*to)?, tid.map(Tid), text).with_id(*id);
            marks::check(&mark, &marked.recording).map_err(|error| marked.mark_error(error))?;
            let added = marked.save(vec![Change::Add(mark)])?;
            marked.print(report, added.iter(), out)
        }
        MarkCommand::Edit { report, selector, text } => {
            let marked = open(report, NO_REQUIRED_TID)?;
            marks::check_text(text).map_err(|error| marked.mark_error(error))?;
            let old = marked.find(selector)?;
            let new = old.with_text(text);
            let edited = marked.save(vec![Change::Add(new), Change::Remove(old)])?;
            marked.print(report, edited.iter(), out)
        }
        MarkCommand::Remove { report, selector } => {
            let marked = open(report, NO_REQUIRED_TID)?;
            let removed = marked.find(selector)?;
            marked.save(vec![Change::Remove(removed.clone())])?;
            marked.print(report, [removed].iter(), out)
        }
        MarkCommand::Clear(report) => {
            let marked = open(report, NO_REQUIRED_TID)?;
            let removed = marked.trace.marks();
            marked.save(vec![Change::Clear])?;
            marked.print(report, removed.iter(), out)
        }
        MarkCommand::Import { report, file } => {
            let marked = open(report, NO_REQUIRED_TID)?;
            let new = import::read(file.as_deref(), &marked.recording, &marked.marks)?;
            let added = marked.save(new.into_iter().map(Change::Add).collect())?;
            marked.print(report, added.iter(), out)
        }
    }
}

fn list(args: &MarkListArgs, out: &mut dyn Write) -> Result<()> {
    session::check_range_order(args.range.from, args.range.to)?;
    let marked = open(&args.report, NO_REQUIRED_TID)?;
    let Recording { clock, span } = marked.recording;
    let range = if args.range.is_given() {
        args.range.resolve(clock, span, &marked.marks).map_err(|reason| trace_error(&marked.trace, reason))?
    } else {
        Span::ALL
    };
    let text = args.filter.as_deref().unwrap_or_default().to_lowercase();
    let is_listed = |mark: &&Mark| {
        mark.span().touches(range)
            && args.tid.is_none_or(|tid| mark.thread == Some(Tid(tid)))
            && (text.is_empty() || mark.text.to_lowercase().contains(&text))
    };
    marked.print(
        &args.report,
        marked.marks.iter().filter(is_listed).take(args.top.unwrap_or(usize::MAX)),
        out,
    )
}
