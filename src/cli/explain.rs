//! `runlane explain`, which says where the time went and why, and `runlane path`, which lists a thread's critical path.
//!
//! A *finding* is one cause of slowness. A question's *topic* is the threads or slices to explain.

use std::io::Write;

use anyhow::{Result, bail};
use runlane_analysis::LoadedTrace;
use runlane_analysis::activity::Scope;
use runlane_analysis::diagnosis::{self, Explanation, Question, Topic};
use runlane_trace::base::monitor::Monitor;
use runlane_trace::event::{Span, ThreadIndex, Tid, Time};
use runlane_trace::marks::Change;

use super::args::{DocumentFormat, ExplainArgs, PathArgs};
use super::code;
use super::progress::with_progress;
use super::session::{self, InputTrace, UsageError, print_message, trace_error};
use crate::explaining;
use crate::report::findings;
use crate::report::findings::markdown::{self, ViewerCommand};
use crate::report::rows::{FindingRow, StepRow};
use crate::report::table::{ReportFormat, Table};
use crate::report::text::{json_text, printable};
use crate::report::{info, units};

/// Printed when there is nothing else to show.
const NEXT_STEPS: &str =
    "`runlane threads`, `stacks` and `slices` show where the time went. --tid or --slice gives a breakdown.";

/// Every thread that has had this tid, since tids are reused. Fails if there is none.
fn threads_with_tid(InputTrace { trace, timeline, .. }: &InputTrace, tid: u32) -> Result<Vec<ThreadIndex>> {
    let threads: Vec<ThreadIndex> = timeline.lifetimes(Tid(tid)).collect();
    if threads.is_empty() { Err(session::no_such_thread(trace, Tid(tid))) } else { Ok(threads) }
}

/// Turns the flags into the question for the diagnosis. `at` is the resolved `--at`.
fn build_question(
    args: &ExplainArgs,
    input: &InputTrace,
    loaded: &LoadedTrace,
    at: Option<Time>,
) -> Result<Question> {
    let span = if args.range.is_given() { Some(input.scheduler_range(&args.range)?) } else { None };
    // `--mark` on a thread's mark asks about that thread, unless other flags choose the threads.
    let tid = match args.range.mark {
        Some(id) if args.tid.is_none() && args.filter.is_none() => {
            let mark = input.trace.marks().into_iter().find(|mark| mark.id == Some(id));
            mark.and_then(|mark| mark.thread).map(|tid| tid.0)
        }
        _ => args.tid,
    };
    let filter = session::thread_filter(args.filter.as_deref(), input);
    let threads = tid.map(|tid| threads_with_tid(input, tid)).transpose()?;
    if let Some(name) = &args.slice {
        let within = match at {
            Some(at) => Span::new(at, at),
            None => span.unwrap_or(Span::ALL),
        };
        let scope = Scope { span: within, filter, tid: args.tid.map(Tid) };
        let ids = diagnosis::slices_named(loaded, &scope, name);
        if ids.is_empty() {
            let reason = format!(
                "no slice has '{}' in its name there; `runlane slices --by name` lists them",
                printable(name)
            );
            return Err(trace_error(&input.trace, reason));
        }
        return Ok(Question::new(Topic::Slices(ids), None));
    }
    if let (Some(at), Some(tid)) = (at, args.tid)
        && let Some(thread) = input.timeline.lifetime_at(Tid(tid), at)
    {
        return Ok(Question::about_the_work_at(loaded, thread, at));
    }
    if let (Some(_), Some(span)) = (args.range.mark, span) {
        let thread = tid.and_then(|tid| input.timeline.lifetime_at(Tid(tid), span.from));
        return Ok(Question::about_span(loaded, thread, filter, span));
    }
    let topic = match threads {
        Some(threads) => Topic::Threads(threads),
        None => Topic::Matching(filter),
    };
    Ok(Question { topic, span, at })
}

pub fn run(args: &ExplainArgs, out: &mut dyn Write) -> Result<()> {
    session::check_range_order(args.range.from, args.range.to)?;
    if args.save_marks && args.trace == std::path::Path::new("-") {
        bail!(UsageError("--save-marks needs a file; standard input cannot be written to".to_owned()));
    }
    let symbolizer = code::symbolizer(&args.symbols.sources(), &args.trace)?;
    let input = InputTrace::open(&args.trace)?;
    let loaded = input.load_all(&symbolizer)?;
    input.print_coverage_warnings();
    explain_loaded(&input, &loaded, args, out)
}

/// Explains a trace that is already loaded. `record` also calls this, to show its findings.
pub fn explain_loaded(
    input: &InputTrace,
    loaded: &LoadedTrace,
    args: &ExplainArgs,
    out: &mut dyn Write,
) -> Result<()> {
    let InputTrace { trace, timeline, .. } = input;
    let LoadedTrace { code, ref monitor, .. } = *loaded;
    let at = args
        .at
        .map(|at| at.resolve(timeline.clock))
        .transpose()
        .map_err(|reason| trace_error(trace, reason))?;

    let question = build_question(args, input, loaded, at)?;
    let unknown_total = 0;
    monitor.begin("explaining", unknown_total);
    let mut explanation = with_progress(monitor, || explaining::explain(trace, loaded, &question));
    if let Some(top) = args.top {
        explanation.findings.truncate(top);
    }

    if let Some(code) = code {
        // Missing symbols matter only for the stacks in which no function could be named.
        let spots = explanation.findings.iter().flat_map(|finding| &finding.stacks).map(|stack| &stack.code);
        let unnamed = spots.filter(|spot| spot.functions.is_empty());
        code::note_missing_symbols(code, unnamed.map(|spot| (spot.stack, spot.nanos)));
    }
    // A write error is returned last, so that a closed pipe cannot prevent the marks from being saved.
    let written = write_report(args, input, loaded, &explanation, out);
    if args.save_marks {
        save_marks(input, loaded, &explanation)?;
    }
    written
}

fn write_report(
    args: &ExplainArgs,
    input: &InputTrace,
    loaded: &LoadedTrace,
    explanation: &Explanation,
    out: &mut dyn Write,
) -> Result<()> {
    match args.format {
        DocumentFormat::Table => {
            findings::text::write_text(loaded, explanation, out)?;
            let has_critical_path = explanation.route.is_some();
            if explanation.findings.is_empty() && !has_critical_path {
                writeln!(out, "{NEXT_STEPS}")?;
            }
        }
        DocumentFormat::Json => {
            let mut report = findings::to_json(loaded, explanation);
            let timeline = loaded.timeline;
            report["host"] = input.trace.metadata().host.clone().into();
            report["zero_wall_clock"] = info::wall_clock(timeline, timeline.clock.zero).into();
            report["limits"] =
                [findings::subjects::limits(loaded, explanation), input.coverage_warnings()].concat().into();
            let is_pretty = true;
            writeln!(out, "{}", json_text(&report, is_pretty))?
        }
        DocumentFormat::Csv => {
            Table::of(explanation.findings.iter().map(|finding| FindingRow { loaded, finding }))
                .write(ReportFormat::Csv, out)?
        }
        DocumentFormat::Markdown => {
            let name = args.trace.file_name().unwrap_or_default().to_string_lossy();
            let viewer = ViewerCommand::new(&args.trace, &args.symbols.sources());
            markdown::write_markdown(loaded, &name, explanation, &viewer, out)?;
            markdown::write_caveats(&input.coverage_warnings(), out)?
        }
    }
    Ok(())
}

/// Saves a mark into the trace for each finding that has none yet.
fn save_marks(
    InputTrace { trace, .. }: &InputTrace,
    loaded: &LoadedTrace,
    explanation: &Explanation,
) -> Result<()> {
    let existing = trace.marks();
    let monitor = Monitor::default();
    let unmarked =
        explanation.findings.iter().filter(|finding| !findings::is_marked(loaded, finding, &existing));
    let mut changes: Vec<Change> =
        unmarked.map(|finding| Change::Add(findings::to_mark(loaded, finding))).collect();
    if !changes.is_empty() {
        session::defer_signals(&monitor)?;
        with_progress(&monitor, || trace.save_marks(&mut changes))?;
    }
    let already_marked = explanation.findings.len() - changes.len();
    let already =
        if already_marked > 0 { format!("; {already_marked} had one already") } else { String::new() };
    print_message(&format!("saved a mark for {}{already}", units::counted(changes.len() as u64, "finding")));
    Ok(())
}

pub fn path(args: &PathArgs, out: &mut dyn Write) -> Result<()> {
    session::check_range_order(args.range.from, args.range.to)?;
    let symbolizer = code::symbolizer(&args.symbols.sources(), &args.report.trace)?;
    let input = InputTrace::open(&args.report.trace)?;
    let loaded = input.load_all(&symbolizer)?;
    input.print_coverage_warnings();

    let threads = threads_with_tid(&input, args.tid)?;
    let span = input.scheduler_range(&args.range)?;
    let loaded = loaded.near(span);
    let steps: Vec<_> = threads.into_iter().flat_map(|thread| loaded.path(thread, span)).collect();
    let rows = steps.iter().take(args.top.unwrap_or(usize::MAX)).map(|step| StepRow::new(&loaded, step));
    // The `link` column flags the steps that were inferred, with no recorded wake-up to show them.
    let has_inferred_steps = steps.iter().any(|step| step.is_inferred);
    Ok(Table::of(rows).showing("link", has_inferred_steps).write(args.report.format, out)?)
}
