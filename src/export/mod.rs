//! A range of a trace, written to a new file.

mod intervals;
mod name;
mod plan;
mod surroundings;
mod target;

use std::io;
use std::ops::ControlFlow;

use crate::analysis::filter::Filter;
use crate::base::error::{Error, ErrorKind, Fallible};
use crate::base::monitor::Monitor;
use crate::event::{Kinds, Mark, Span};
use crate::format::perfetto::{self, convert::Converter};
use crate::format::reader::{Cut, Output};
use crate::stored::block;
use crate::stream::Trace;
use crate::stream::run_pass;
use crate::timeline::Timeline;
pub use target::Target;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum ExportFormat {
    /// The source's own format, with all its events in the range
    Native,
    /// Scheduler events, for the Perfetto UI
    Perfetto,
    /// A row for each stretch of each thread
    Csv,
    /// An object for each stretch of each thread
    Json,
}

pub struct Export<'a> {
    pub trace: &'a Trace,
    pub timeline: &'a Timeline,
    pub marks: &'a [Mark],
    pub span: Span,
    pub filter: &'a Filter,
    pub monitor: &'a Monitor,
}

impl Export<'_> {
    /// A file appears whole or not at all. It never replaces the source.
    pub fn write(&self, target: &Target) -> Result<(), Error> {
        target.check(self.trace, None)?;
        let format = target.format();
        if !self.filter.is_empty() && matches!(format, ExportFormat::Native | ExportFormat::Perfetto) {
            let reason = "--filter needs CSV or JSON: without the other threads' switches, a trace's own tools would show runs that never happened";
            return Err(target.refusal(reason));
        }
        let written = target.receive(|out| match format {
            ExportFormat::Csv => intervals::write_csv(self, out),
            ExportFormat::Json => intervals::write_json(self, out),
            ExportFormat::Native | ExportFormat::Perfetto => self.write_trace(format, out),
        });
        written.map_err(|kind| match kind {
            ErrorKind::Io(error) => {
                let explained = io::Error::new(error.kind(), format!("nothing was exported: {error}"));
                ErrorKind::Io(explained).at(&target.path)
            }
            kind => kind.at(&target.path),
        })
    }

    fn write_trace(&self, format: ExportFormat, out: &mut Output) -> Fallible<()> {
        let converts = format == ExportFormat::Perfetto && self.trace.format_name() != perfetto::FORMAT.id;
        let plan = plan::plan(self.trace, self.timeline, self.span, converts)?;
        let marks: Vec<Mark> =
            self.marks.iter().filter(|mark| mark.span().touches(self.span)).cloned().collect();
        let block = [self.trace.index().stored.later_blocks(), block::encode_cut(&plan)].concat();
        let cut = Cut { plan: &plan, block: &block, marks: &marks, monitor: self.monitor };
        if converts {
            let mut converter = Converter::new(&cut, out)?;
            let convert = |event: crate::event::Event| {
                if event.kind().any_of(Kinds::SCHEDULER) && event.time() > self.span.to {
                    return ControlFlow::Break(());
                }
                if self.span.contains(event.time()) {
                    converter.event(&event);
                }
                ControlFlow::Continue(())
            };
            run_pass(self.trace, Kinds::TIMELINE, self.monitor, convert, || {})?;
            converter.finish()?;
        } else {
            self.trace.reader().cut(&cut, out)?;
        }
        self.trace.check_unchanged()
    }
}
