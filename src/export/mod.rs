//! A range of a trace, written to a new file.

mod intervals;
mod plan;

use std::fs;
use std::io;
use std::ops::ControlFlow;
use std::path::Path;

use crate::error::{Error, ErrorKind, Fallible};
use crate::event::{Kinds, Mark, Span};
use crate::format::block;
use crate::format::perfetto::{self, convert::Converter};
use crate::format::reader::{Cut, Output};
use crate::monitor::Monitor;
use crate::safe_file::NewFile;
use crate::stream::run_pass;
use crate::timeline::Timeline;
use crate::trace::Trace;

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

impl ExportFormat {
    /// The format that a file's extension names, or else the native one.
    pub fn for_path(path: &Path) -> ExportFormat {
        match path.extension().map(|extension| extension.to_string_lossy().to_lowercase()).as_deref() {
            Some("csv") => ExportFormat::Csv,
            Some("json") => ExportFormat::Json,
            Some("pftrace" | "perfetto-trace" | "perfetto" | "pb") => ExportFormat::Perfetto,
            _ => ExportFormat::Native,
        }
    }
}

pub struct Export<'a> {
    pub trace: &'a Trace,
    pub timeline: &'a Timeline,
    pub marks: &'a [Mark],
    pub span: Span,
    pub format: ExportFormat,
    pub monitor: &'a Monitor,
}

impl Export<'_> {
    /// The file appears whole or not at all. It never replaces the source.
    pub fn write(&self, path: &Path, may_replace: bool) -> Result<(), Error> {
        check_destination(path, self.trace.path(), may_replace)?;
        self.try_write(path, may_replace).map_err(|kind| match kind {
            ErrorKind::Io(error) => {
                ErrorKind::Io(io::Error::new(error.kind(), format!("nothing was exported: {error}"))).at(path)
            }
            kind => kind.at(path),
        })
    }

    fn try_write(&self, path: &Path, may_replace: bool) -> Fallible<()> {
        let destination = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
        let mut file = NewFile::create(&destination, None)?;
        match self.format {
            ExportFormat::Csv => intervals::write_csv(self.timeline, self.span, self.monitor, &mut file.out)?,
            ExportFormat::Json => {
                intervals::write_json(self.timeline, self.span, self.monitor, &mut file.out)?
            }
            ExportFormat::Native | ExportFormat::Perfetto => self.write_trace(&mut file.out)?,
        }
        Ok(file.commit(may_replace)?)
    }

    fn write_trace(&self, out: &mut Output) -> Fallible<()> {
        let converts =
            self.format == ExportFormat::Perfetto && self.trace.format_name() != perfetto::FORMAT.id;
        let plan = plan::plan(self.trace, self.timeline, self.span, converts)?;
        let marks: Vec<Mark> =
            self.marks.iter().filter(|mark| mark.span().touches(self.span)).cloned().collect();
        let cut = Cut { plan: &plan, block: &block::encode_cut(&plan), marks: &marks, monitor: self.monitor };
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

fn refusal(path: &Path, kind: io::ErrorKind, reason: &str) -> Result<(), Error> {
    Err(ErrorKind::Io(io::Error::new(kind, reason)).at(path))
}

pub fn check_destination(path: &Path, source: &Path, may_replace: bool) -> Result<(), Error> {
    match fs::metadata(path) {
        Ok(_) if is_same_file(path, source) => refusal(
            path,
            io::ErrorKind::InvalidInput,
            "this is the trace itself, which an export never replaces; choose another name",
        ),
        Ok(existing) if !existing.is_file() => {
            refusal(path, io::ErrorKind::InvalidInput, "this is not a regular file; name one to write")
        }
        Ok(_) if !may_replace => refusal(
            path,
            io::ErrorKind::AlreadyExists,
            "the file exists; choose another name, or export with --force",
        ),
        _ => Ok(()),
    }
}

/// Refuses a name that promises a format which this trace cannot be turned into.
pub fn check_extension(path: &Path, trace: &Trace) -> Result<(), Error> {
    let own = trace.content.format.extension;
    match path.extension() {
        Some(extension) if extension.eq_ignore_ascii_case("etl") && own != "etl" => refusal(
            path,
            io::ErrorKind::InvalidInput,
            &format!("only an ETL can be cut to an ETL; name the file .{own}, .pftrace, .csv or .json"),
        ),
        _ => Ok(()),
    }
}

fn is_same_file(a: &Path, b: &Path) -> bool {
    #[cfg(unix)]
    return fs::metadata(a)
        .is_ok_and(|a| fs::metadata(b).is_ok_and(|b| crate::safe_file::is_same_file(&a, &b)));
    #[cfg(not(unix))]
    return fs::canonicalize(a).is_ok_and(|a| fs::canonicalize(b).is_ok_and(|b| a == b));
}
