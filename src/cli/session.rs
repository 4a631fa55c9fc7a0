//! What subcommands share: opening and loading a trace, warnings, and putting off signals.

use std::cell::OnceCell;
use std::io::{self, Write};
use std::path::Path;

use anyhow::{Result, anyhow};
use runlane_analysis::LoadedTrace;
use runlane_analysis::code::Code;
use runlane_model::activity::Activity;
use runlane_model::timeline::Timeline;
use runlane_symbols::Symbolizer;
use runlane_trace::base::monitor::Monitor;
use runlane_trace::event::{Kinds, Span};
use runlane_trace::stream::Trace;

use super::progress::with_progress;
use super::{activity, code};
use crate::naming;
use crate::report::text::escaped;
use crate::report::time_arg::{RangeArg, TimeArg};
use crate::report::{coverage, info};

/// Wrong usage that clap cannot see.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Usage(pub String);

/// The exit code of a recorded command, which has said what there is to say.
#[derive(Debug, thiserror::Error)]
#[error("the command exited with {0}")]
pub struct Passed(pub u8);

/// To standard error, which may be gone.
pub fn tell(message: &str) {
    let _ = writeln!(io::stderr(), "runlane: {message}");
}

pub fn open(path: &Path) -> Result<Trace> {
    let monitor = Monitor::default();
    Ok(with_progress(&monitor, || runlane_model::load::open(path, &monitor))?)
}

/// A refusal that names the trace.
pub fn about(trace: &Trace) -> impl Fn(String) -> anyhow::Error {
    move |reason| anyhow!("{}: {reason}", trace.path().display())
}

pub fn no_such_thread(trace: &Trace, tid: runlane_trace::event::Tid) -> anyhow::Error {
    about(trace)(format!("no thread has the tid {tid}; `runlane threads` lists them"))
}

/// The trace that a subcommand works on, and what has been read from it.
pub struct Input {
    pub trace: Trace,
    pub timeline: Timeline,
    /// Set by [`Self::load_all`], since most subcommands need only the timeline.
    activity: OnceCell<Activity>,
    code: OnceCell<Option<Code>>,
}

impl Input {
    /// Also prints the trace's problems.
    pub fn with_warnings(path: &Path) -> Result<Input> {
        Input::of(open(path)?)
    }

    pub fn of(trace: Trace) -> Result<Input> {
        let monitor = Monitor::default();
        let timeline = with_progress(&monitor, || runlane_model::load::cached::load(&trace, &monitor))?;
        warn(&trace, timeline.problems.list());
        Ok(Input { trace, timeline, activity: OnceCell::new(), code: OnceCell::new() })
    }

    /// Reads the tracks and the stacks too. Every function is named, because the diagnosis goes by those names.
    pub fn load_all(&self, symbolizer: &Symbolizer) -> Result<LoadedTrace<'_>> {
        let activity = activity::read(self, Kinds::ACTIVITY)?;
        let monitor = Monitor::default();
        let name = |unnamed: Code| {
            with_progress(&monitor, || naming::fully_named(&unnamed, symbolizer, &|_| true, &monitor))
        };
        let code = code::read(self, symbolizer)?.map(name);
        Ok(LoadedTrace::new(
            &self.timeline,
            self.activity.get_or_init(|| activity),
            self.code.get_or_init(|| code).as_ref(),
        ))
    }

    /// Sentences on what the recording leaves out.
    pub fn limits(&self) -> Vec<String> {
        let mut limits = coverage::warnings(&self.timeline);
        limits.extend(info::missing_switches_or_wake_ups(&self.trace, &self.timeline));
        limits
    }

    pub fn note_limits(&self) {
        for limit in self.limits() {
            tell(&format!("note: {limit}"));
        }
    }

    pub fn span(&self, range: &RangeArg) -> Result<Span> {
        self.within(range, self.timeline.span)
    }

    /// The same, but it may go beyond the scheduler's events to marks and other events.
    pub fn reach(&self, range: &RangeArg) -> Result<Span> {
        self.within(range, self.timeline.reach)
    }

    pub fn within(&self, range: &RangeArg, whole: Span) -> Result<Span> {
        let span =
            range.resolve(self.timeline.clock, whole, &self.trace.marks()).map_err(about(&self.trace))?;
        match range.mark {
            Some(id) if span.nanos() == 0 => Err(about(&self.trace)(format!(
                "mark {id} is on an instant, so it has no range; give --from and --to"
            ))),
            _ => Ok(span),
        }
    }
}

pub fn warn(trace: &Trace, problems: &[runlane_trace::event::Problem]) {
    for note in &trace.metadata().notes {
        tell(&format!("note: {}", escaped(note)));
    }
    warn_of(trace, problems.iter());
}

pub fn warn_of<'a>(trace: &Trace, problems: impl Iterator<Item = &'a runlane_trace::event::Problem>) {
    for problem in problems {
        tell(&format!("warning: {}: {}", escaped(&trace.path().to_string_lossy()), info::problem(problem)));
    }
}

/// Catches a backward range before any file is read, where both ends are written alike.
pub fn check_order(from: Option<TimeArg>, to: Option<TimeArg>) -> Result<()> {
    use TimeArg::{FromZero, OwnClock, Unix};
    match from.zip(to) {
        Some((FromZero(from), FromZero(to)) | (OwnClock(from), OwnClock(to)) | (Unix(from), Unix(to)))
            if to < from =>
        {
            Err(Usage("the range ends before it starts".to_owned()).into())
        }
        _ => Ok(()),
    }
}

/// From here on Ctrl-C, SIGTERM and a hang-up only stop `monitor`, so that a write can finish or clean up.
pub fn put_off_signals(monitor: &Monitor) -> Result<()> {
    let monitor = monitor.clone();
    Ok(runlane_trace::os::signals::on_termination(move || monitor.stop())?)
}
