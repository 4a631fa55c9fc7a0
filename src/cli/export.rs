//! `runlane export`: writes a range of a trace to a new file. The work is done in `crate::export`.

use std::io;

use anyhow::{Result, bail};
use runlane_trace::base::error::{Error, ErrorKind};
use runlane_trace::base::monitor::Monitor;

use super::args::ExportArgs;
use super::code;
use super::progress::with_progress;
use super::session::{self, InputTrace, UsageError, print_message, print_note};
use crate::export::{CutSymbols, Export, ExportFormat, ExportTarget};
use crate::report::text::escaped;
use crate::report::units;

pub fn run(args: &ExportArgs) -> Result<()> {
    session::check_range_order(args.range.from, args.range.to)?;
    let target = ExportTarget::new(&args.output, args.format, args.force)?;
    if args.with_symbols && matches!(target.format(), ExportFormat::Csv | ExportFormat::Json) {
        bail!(UsageError(
            "--with-symbols needs a trace as the output; CSV and JSON hold no stacks".to_owned()
        ));
    }
    let symbolizer = code::symbolizer(&args.symbols.sources(), &args.trace)?;
    let trace = session::open(&args.trace)?;
    // Loading can be slow, so a bad target is rejected first.
    let other_trace = None;
    target.check(&trace, other_trace)?;
    let input = InputTrace::load(trace)?;
    let span = input.event_range(&args.range)?;
    let monitor = Monitor::default();
    session::defer_signals(&monitor)?;
    let export = Export {
        trace: &input.trace,
        timeline: &input.timeline,
        marks: &input.trace.marks(),
        span,
        filter: &session::thread_filter(args.filter.as_deref(), &input),
        symbols: CutSymbols { symbolizer: &symbolizer, are_stored: args.with_symbols },
        monitor: &monitor,
    };
    let notes = match with_progress(&monitor, || export.write(&target)) {
        Ok(notes) => notes,
        Err(Error { kind: ErrorKind::Io(error), .. }) if error.kind() == io::ErrorKind::BrokenPipe => {
            return Ok(());
        }
        Err(error) => return Err(error.into()),
    };
    for note in &notes {
        print_note(note);
    }
    if target.is_file() {
        let length = units::duration(span.clipped_to(input.timeline.span).nanos());
        let name = escaped(&args.output.to_string_lossy());
        print_message(&format!("wrote {length} of the trace to {name}"));
    }
    Ok(())
}
