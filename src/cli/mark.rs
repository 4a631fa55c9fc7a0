//! `runlane mark`. Each command prints the marks that it added, changed or removed.

use std::io::Write;
use std::ops::ControlFlow;

use anyhow::Result;

use super::args::{MarkCommand, ReportArgs, WhichMark};
use super::import;
use super::progress::with_progress;
use super::session::{self, about};
use crate::event::{Event, Kinds, Mark};
use crate::marks::{self, Change};
use crate::monitor::Monitor;
use crate::report::rows;
use crate::report::table::Table;
use crate::report::time_arg::{TimeArg, find_mark};
use crate::stream::run_pass;
use crate::trace::{Recording, Trace};

struct Opened {
    trace: Trace,
    recording: Recording,
    /// Added and recorded, in time order.
    marks: Vec<Mark>,
}

/// Takes one pass, without building a timeline.
fn open(args: &ReportArgs) -> Result<Opened> {
    let (trace, monitor, mut marks) = (session::open(&args.trace)?, Monitor::default(), Vec::new());
    let collect = |event: Event| {
        if let Event::Mark(mark) = event {
            marks.push(*mark);
        }
        ControlFlow::Continue(())
    };
    let problems = with_progress(&monitor, || run_pass(&trace, Kinds::DATING, &monitor, collect, || {}));
    session::warn(&trace, problems.map_err(|kind| kind.at(trace.path()))?.list());
    marks.sort();
    Ok(Opened { recording: trace.recording(&monitor)?, trace, marks })
}

impl Opened {
    fn resolve(&self, time: Option<TimeArg>) -> Result<Option<crate::Time>> {
        time.map(|time| time.resolve(self.recording.clock)).transpose().map_err(about(&self.trace))
    }

    fn find(&self, which: &WhichMark) -> Result<Mark> {
        find_mark(&self.marks, which.id, self.resolve(which.at)?, self.recording.clock, "--at")
            .cloned()
            .map_err(about(&self.trace))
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
    use MarkCommand::{Add, Clear, Edit, Import, List, Remove};
    if let Add { at, to, .. } = command {
        session::check_order(Some(at), to)?;
    }
    let (Add { report, .. }
    | List(report)
    | Edit { report, .. }
    | Remove { report, .. }
    | Clear(report)
    | Import { report, .. }) = &command;
    let opened = open(report)?;
    let refuse = |error: marks::MarkError| about(&opened.trace)(error.to_string());
    let shown = match &command {
        List(_) => opened.marks.clone(),
        Add { at, to, id, text, .. } => {
            let time = at.resolve(opened.recording.clock).map_err(about(&opened.trace))?;
            let mark = Mark {
                time,
                id: *id,
                end: opened.resolve(*to)?,
                text: text.clone().unwrap_or_default(),
                thread: None,
            };
            marks::check(&mark, &opened.recording).map_err(refuse)?;
            opened.save(vec![Change::Add(mark)])?
        }
        Edit { which, text, .. } => {
            marks::check_text(text).map_err(refuse)?;
            let old = opened.find(which)?;
            opened.save(vec![Change::Add(Mark { text: text.clone(), ..old.clone() }), Change::Remove(old)])?
        }
        Remove { which, .. } => {
            let old = opened.find(which)?;
            opened.save(vec![Change::Remove(old.clone())]).map(|_| vec![old])?
        }
        Clear(_) => {
            let old = opened.trace.marks();
            opened.save(vec![Change::Clear]).map(|_| old)?
        }
        Import { file, .. } => opened.save(
            import::read(file.as_deref(), &opened.recording, &opened.marks)?
                .into_iter()
                .map(Change::Add)
                .collect(),
        )?,
    };
    let rows = shown.iter().map(|mark| rows::mark(opened.recording.clock, mark)).collect();
    Ok(Table { columns: rows::MARKS, rows }.write(report.format, out)?)
}
