//! `runlane mark`. Each command prints the marks that it added, changed or removed.

use std::io::Write;
use std::ops::ControlFlow;

use anyhow::Result;
use runlane_model::load::cached;
use runlane_trace::base::monitor::Monitor;
use runlane_trace::event::{Event, Kinds, Mark, Problems, Span, Tid};
use runlane_trace::marks::{self, Change};
use runlane_trace::stream::{Recording, Trace, run_pass};

use super::args::{MarkCommand, MarkListArgs, ReportArgs, WhichMark};
use super::import;
use super::progress::with_progress;
use super::session::{self, about};
use crate::report::rows::MarkRow;
use crate::report::table::Table;
use crate::report::time_arg::{TimeArg, find_mark};

struct Opened {
    trace: Trace,
    recording: Recording,
    /// Added and recorded, in time order.
    marks: Vec<Mark>,
}

/// It fails if no thread has the tid `needed`.
fn open(args: &ReportArgs, needed: Option<Tid>) -> Result<Opened> {
    let trace = session::open(&args.trace)?;
    let monitor = Monitor::default();
    let mut found = with_progress(&monitor, || match marks_from_cache(&trace, needed, &monitor) {
        Some(cached) => Ok(cached),
        None => marks_from_pass(&trace, needed, &monitor),
    })?;
    session::warn(&trace, found.problems.list());
    found.all.sort_unstable();
    Ok(Opened { recording: trace.recording(&monitor)?, trace, marks: found.all })
}

struct Found {
    all: Vec<Mark>,
    problems: Problems,
}

/// `None` unless the cached timeline has that thread and every recorded mark.
fn marks_from_cache(trace: &Trace, needed: Option<Tid>, monitor: &Monitor) -> Option<Found> {
    let timeline = cached::fetch(trace, monitor)?;
    let has_thread = needed.is_none_or(|tid| timeline.lifetimes(tid).next().is_some());
    (has_thread && timeline.slice_marks == 0).then(|| Found {
        all: [timeline.recorded_marks, trace.marks()].concat(),
        problems: timeline.problems,
    })
}

/// It builds no timeline.
fn marks_from_pass(trace: &Trace, mut needed: Option<Tid>, monitor: &Monitor) -> Result<Found> {
    let mut all = Vec::new();
    let planned = trace.cut().map_or(&[][..], |plan| &plan.threads);
    needed.take_if(|tid| planned.iter().any(|thread| thread.tid == *tid));
    let collect = |event: Event| {
        needed.take_if(|tid| event.is_about(*tid));
        if let Event::Mark(mark) = event {
            all.push(mark.without_secrets());
        }
        ControlFlow::Continue(())
    };
    let problems =
        run_pass(trace, Kinds::DATING, monitor, collect, || {}).map_err(|kind| kind.at(trace.path()))?;
    match needed {
        Some(tid) => Err(session::no_such_thread(trace, tid)),
        None => Ok(Found { all, problems }),
    }
}

impl Opened {
    fn resolve(&self, time: Option<TimeArg>) -> Result<Option<runlane_trace::event::Time>> {
        time.map(|time| time.resolve(self.recording.clock)).transpose().map_err(about(&self.trace))
    }

    fn find(&self, which: &WhichMark) -> Result<Mark> {
        find_mark(&self.marks, which.id, self.resolve(which.at)?, self.recording.clock, "--at")
            .cloned()
            .map_err(about(&self.trace))
    }

    fn refusal(&self, error: marks::MarkError) -> anyhow::Error {
        about(&self.trace)(error.to_string())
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

    /// Returns the added marks, with their ids.
    fn save(&self, mut changes: Vec<Change>) -> Result<Vec<Mark>> {
        let monitor = Monitor::default();
        monitor.begin("saving", 0);
        session::put_off_signals(&monitor)?;
        with_progress(&monitor, || self.trace.save_marks(&mut changes))?;
        Ok(changes
            .into_iter()
            .filter_map(|change| if let Change::Add(mark) = change { Some(mark) } else { None })
            .collect())
    }
}

pub fn run(command: MarkCommand, out: &mut dyn Write) -> Result<()> {
    let (report, opened, changed);
    match &command {
        MarkCommand::List(args) => return list(args, out),
        MarkCommand::Add { report: args, at, to, id, tid, text } => {
            session::check_order(Some(*at), *to)?;
            report = args;
            opened = open(args, tid.map(Tid))?;
            let time = at.resolve(opened.recording.clock).map_err(about(&opened.trace))?;
            let text = text.as_deref().unwrap_or_default();
            let mark = Mark::new(time, opened.resolve(*to)?, tid.map(Tid), text).with_id(*id);
            marks::check(&mark, &opened.recording).map_err(|error| opened.refusal(error))?;
            changed = opened.save(vec![Change::Add(mark)])?;
        }
        MarkCommand::Edit { report: args, which, text } => {
            report = args;
            opened = open(args, None)?;
            marks::check_text(text).map_err(|error| opened.refusal(error))?;
            let old = opened.find(which)?;
            let new = old.with_text(text);
            changed = opened.save(vec![Change::Add(new), Change::Remove(old)])?;
        }
        MarkCommand::Remove { report: args, which } => {
            report = args;
            opened = open(args, None)?;
            changed = vec![opened.find(which)?];
            opened.save(changed.iter().cloned().map(Change::Remove).collect())?;
        }
        MarkCommand::Clear(args) => {
            report = args;
            opened = open(args, None)?;
            changed = opened.trace.marks();
            opened.save(vec![Change::Clear])?;
        }
        MarkCommand::Import { report: args, file } => {
            report = args;
            opened = open(args, None)?;
            let new = import::read(file.as_deref(), &opened.recording, &opened.marks)?;
            changed = opened.save(new.into_iter().map(Change::Add).collect())?;
        }
    }
    opened.print(report, changed.iter(), out)
}

fn list(args: &MarkListArgs, out: &mut dyn Write) -> Result<()> {
    session::check_order(args.range.from, args.range.to)?;
    let opened = open(&args.report, None)?;
    let Recording { clock, span } = opened.recording;
    let range = match args.range.is_given() {
        true => args.range.resolve(clock, span, &opened.marks).map_err(about(&opened.trace))?,
        false => Span::ALL,
    };
    let text = args.filter.as_deref().unwrap_or_default().to_lowercase();
    let is_listed = |mark: &&Mark| {
        mark.span().touches(range)
            && args.tid.is_none_or(|tid| mark.thread == Some(Tid(tid)))
            && (text.is_empty() || mark.text.to_lowercase().contains(&text))
    };
    opened.print(
        &args.report,
        opened.marks.iter().filter(is_listed).take(args.top.unwrap_or(usize::MAX)),
        out,
    )
}
