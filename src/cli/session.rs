//! What the subcommands share: opening and loading a trace, resolving its range, printing messages, and the errors
//! that have their own exit codes.
//!
//! Every subcommand that *loads* a trace builds its timeline, the states of all threads and CPUs. *Activity* is a
//! trace's slices, counters, interrupts and disk requests. A `Code` is a trace's stacks with the function names found
//! for them.

use std::cell::OnceCell;
use std::io::{self, Write};
use std::path::Path;

use anyhow::{Result, anyhow};
use runlane_analysis::LoadedTrace;
use runlane_analysis::code::Code;
use runlane_analysis::filter::Filter;
use runlane_model::activity::Activity;
use runlane_model::load::cached;
use runlane_model::timeline::Timeline;
use runlane_symbols::Symbolizer;
use runlane_trace::base::monitor::Monitor;
use runlane_trace::event::{Kinds, Problem, Span, Tid};
use runlane_trace::stream::Trace;

use super::progress::with_progress;
use super::{activity, code};
use crate::naming;
use crate::report::text::escaped;
use crate::report::time_arg::{RangeArg, TimeArg};
use crate::report::{coverage, info};

/// A usage error that clap cannot detect. The exit code is 2.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct UsageError(pub String);

/// Exit with this code and print nothing more. It passes on the exit code of a recorded command.
#[derive(Debug, thiserror::Error)]
#[error("the command exited with {0}")]
pub struct SilentExit(pub u8);

/// Prints to standard error. A failure is ignored, since standard error may be closed.
pub fn print_message(message: &str) {
    let _ = writeln!(io::stderr(), "runlane: {message}");
}

pub fn print_note(note: &str) {
    print_message(&format!("note: {note}"));
}

/// Opens a trace without loading its timeline.
pub fn open(path: &Path) -> Result<Trace> {
    let monitor = Monitor::default();
    Ok(with_progress(&monitor, || runlane_model::load::open(path, &monitor))?)
}

/// An error whose message starts with the trace's path.
pub fn trace_error(trace: &Trace, reason: String) -> anyhow::Error {
    anyhow!("{}: {reason}", trace.path().display())
}

pub fn no_such_thread(trace: &Trace, tid: Tid) -> anyhow::Error {
    trace_error(trace, format!("no thread has the tid {tid}; `runlane threads` lists them"))
}

/// The trace that a subcommand works on, and what has been read from it.
pub struct InputTrace {
    pub trace: Trace,
    pub timeline: Timeline,
    /// `activity` and `code` are set only by [`Self::load_all`], since most subcommands need just the timeline.
    activity: OnceCell<Activity>,
    code: OnceCell<Option<Code>>,
}

impl InputTrace {
    /// Opens a trace, loads its timeline and prints its problems.
    pub fn open(path: &Path) -> Result<InputTrace> {
        let monitor = Monitor::default();
        let (trace, timeline) = with_progress(&monitor, || cached::open_and_load(path, &monitor))?;
        Ok(InputTrace::new(trace, timeline))
    }

    /// Loads the timeline of an open trace and prints its problems.
    pub fn load(trace: Trace) -> Result<InputTrace> {
        let monitor = Monitor::default();
        let timeline = with_progress(&monitor, || cached::load(&trace, &monitor))?;
        Ok(InputTrace::new(trace, timeline))
    }

    /// Like [`Self::load`], for an answer that needs only stacks. The timeline has no threads.
    pub fn without_timeline(trace: Trace) -> Result<InputTrace> {
        let timeline = runlane_model::load::problems_only(&trace)?;
        Ok(InputTrace::new(trace, timeline))
    }

    /// Prints the trace's notes and problems.
    fn new(trace: Trace, timeline: Timeline) -> InputTrace {
        print_notes_and_problems(&trace, timeline.problems.list());
        InputTrace { trace, timeline, activity: OnceCell::new(), code: OnceCell::new() }
    }

    /// Reads the activity and the stacks, and returns them with the timeline. Every frame is symbolized, because the
    /// diagnosis goes by function names.
    pub fn load_all(&self, symbolizer: &Symbolizer) -> Result<LoadedTrace<'_>> {
        let activity = activity::read(self, Kinds::ACTIVITY)?;
        let monitor = Monitor::default();
        let symbolize = |unnamed: Code| {
            with_progress(&monitor, || {
                let wants_every_frame = |_| true;
                naming::symbolize(&unnamed, symbolizer, &wants_every_frame, &monitor)
            })
        };
        let code = code::read_stacks(self, symbolizer)?.map(symbolize);
        Ok(LoadedTrace::new(
            &self.timeline,
            self.activity.get_or_init(|| activity),
            self.code.get_or_init(|| code).as_ref(),
        ))
    }

    /// Sentences on what the recording leaves out.
    pub fn coverage_warnings(&self) -> Vec<String> {
        let mut warnings = coverage::warnings(&self.timeline);
        warnings.extend(info::missing_switches_or_wake_ups(&self.trace, &self.timeline));
        warnings
    }

    pub fn print_coverage_warnings(&self) {
        for warning in self.coverage_warnings() {
            print_note(&warning);
        }
    }

    /// Resolves `range`, clipped to the time that the scheduler's events cover.
    pub fn scheduler_range(&self, range: &RangeArg) -> Result<Span> {
        self.range_within(range, self.timeline.span)
    }

    /// Resolves `range`, clipped to the time that any events or marks cover, which can exceed the scheduler's.
    pub fn event_range(&self, range: &RangeArg) -> Result<Span> {
        self.range_within(range, self.timeline.reach)
    }

    /// Resolves `range`, clipped to `bounds`. A mark on an instant is an error.
    pub fn range_within(&self, range: &RangeArg, bounds: Span) -> Result<Span> {
        let span = range
            .resolve(self.timeline.clock, bounds, &self.trace.marks())
            .map_err(|reason| trace_error(&self.trace, reason))?;
        match range.mark {
            Some(id) if span.nanos() == 0 => Err(trace_error(
                &self.trace,
                format!("mark {id} is on an instant, so it has no range; give --from and --to"),
            )),
            _ => Ok(span),
        }
    }
}

/// Parses `--filter`, and prints a note if no thread matches.
pub fn thread_filter(text: Option<&str>, input: &InputTrace) -> Filter {
    let filter = Filter::new(text.unwrap_or_default());
    if !filter.is_empty() && filter.threads(&input.timeline).next().is_none() {
        print_note("no thread matches the filter");
    }
    filter
}

/// Prints the notes in the file's metadata, then a warning for each problem.
pub fn print_notes_and_problems(trace: &Trace, problems: &[Problem]) {
    for note in &trace.metadata().notes {
        print_note(&escaped(note));
    }
    print_problems(trace, problems.iter());
}

pub fn print_problems<'a>(trace: &Trace, problems: impl Iterator<Item = &'a Problem>) {
    for problem in problems {
        print_message(&format!(
            "warning: {}: {}",
            escaped(&trace.path().to_string_lossy()),
            info::problem(problem)
        ));
    }
}

/// Rejects a backward range before any file is read. Ends on different clocks cannot be compared yet, so they pass.
pub fn check_range_order(from: Option<TimeArg>, to: Option<TimeArg>) -> Result<()> {
    use TimeArg::{FromZero, TraceClock, Unix};
    let (Some(from), Some(to)) = (from, to) else { return Ok(()) };
    match (from, to) {
        (FromZero(from), FromZero(to)) | (TraceClock(from), TraceClock(to)) | (Unix(from), Unix(to))
            if to < from =>
        {
            Err(UsageError("the range ends before it starts".to_owned()).into())
        }
        _ => Ok(()),
    }
}

/// From here on Ctrl-C, SIGTERM and SIGHUP only stop `monitor`, so that a write can finish or clean up.
pub fn defer_signals(monitor: &Monitor) -> Result<()> {
    let monitor = monitor.clone();
    Ok(runlane_trace::os::signals::on_termination(move || monitor.stop())?)
}
