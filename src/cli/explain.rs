//! `runlane explain` and `path`.

use std::io::Write;

use anyhow::{Result, bail};
use runlane_analysis::LoadedTrace;
use runlane_analysis::activity::Scope;
use runlane_analysis::diagnosis::{self, Explanation, Question, Subject};
use runlane_trace::base::monitor::Monitor;
use runlane_trace::event::{Span, ThreadIndex, Tid, Time};
use runlane_trace::marks::Change;

use super::args::{DocumentFormat, ExplainArgs, PathArgs};
use super::progress::with_progress;
use super::session::{self, Input, Usage, about, tell};
use super::{code, reports};
use crate::report::findings::{self, markdown};
use crate::report::rows::{FindingRow, StepRow};
use crate::report::table::{ReportFormat, Table};
use crate::report::text::{json_text, printable, shell_path};
use crate::report::units;

const NEXT_STEPS: &str =
    "`runlane threads`, `stacks` and `slices` show where the time went. --tid or --slice breaks one down.";

fn lifetimes(Input { trace, timeline, .. }: &Input, tid: u32) -> Result<Vec<ThreadIndex>> {
    let all: Vec<ThreadIndex> = timeline.lifetimes(Tid(tid)).collect();
    if all.is_empty() { Err(session::no_such_thread(trace, Tid(tid))) } else { Ok(all) }
}

fn question(args: &ExplainArgs, input: &Input, loaded: &LoadedTrace, at: Option<Time>) -> Result<Question> {
    let span = args.range.is_given().then(|| input.span(&args.range)).transpose()?;
    // A mark of a thread asks about that thread.
    let marked = args
        .range
        .mark
        .and_then(|id| input.trace.marks().into_iter().find(|mark| mark.id == Some(id))?.thread);
    let tid = args.tid.or(marked.map(|tid| tid.0).filter(|_| args.filter.is_none()));
    let filter = reports::filter(args.filter.as_deref(), input);
    let threads = tid.map(|tid| lifetimes(input, tid)).transpose()?;
    if let Some(name) = &args.slice {
        let within = at.map(|at| Span::new(at, at)).or(span).unwrap_or(Span::ALL);
        let ids =
            diagnosis::slices_named(loaded, &Scope { span: within, filter, tid: args.tid.map(Tid) }, name);
        if ids.is_empty() {
            let reason = format!(
                "no slice has '{}' in its name there; `runlane slices --by name` lists them",
                printable(name)
            );
            return Err(about(&input.trace)(reason));
        }
        return Ok(Question { subject: Subject::Slices(ids), span: None });
    }
    Ok(
        match (
            threads,
            at.zip(args.tid).and_then(|(at, tid)| Some((at, input.timeline.lifetime_at(Tid(tid), at)?))),
        ) {
            (_, Some((at, thread))) => Question::about_the_work_at(loaded, thread, at),
            (Some(threads), None) => Question { subject: Subject::Threads(threads), span },
            (None, None) => Question { subject: Subject::Matching(filter), span },
        },
    )
}

pub fn run(args: &ExplainArgs, out: &mut dyn Write) -> Result<()> {
    session::check_order(args.range.from, args.range.to)?;
    if args.save_marks && args.trace == std::path::Path::new("-") {
        bail!(Usage("--save-marks needs a file; standard input cannot be written to".to_owned()));
    }
    let symbolizer = code::symbolizer(&args.symbols.sources(), &args.trace)?;
    let input = Input::with_warnings(&args.trace)?;
    let loaded = input.load_all(&symbolizer)?;
    input.note_limits();
    answer(&input, &loaded, args, out)
}

pub fn answer(input: &Input, loaded: &LoadedTrace, args: &ExplainArgs, out: &mut dyn Write) -> Result<()> {
    let Input { trace, timeline, .. } = input;
    let LoadedTrace { code, ref monitor, .. } = *loaded;
    let at = args.at.map(|at| at.resolve(timeline.clock)).transpose().map_err(about(trace))?;

    let question = question(args, input, loaded, at)?;
    monitor.begin("explaining", 0);
    let mut explanation = with_progress(monitor, || diagnosis::explain(loaded, &question));
    if let (Some(at), Subject::Matching(_)) = (at, &question.subject) {
        explanation.findings.retain(|finding| finding.occurrences.iter().any(|one| one.span.contains(at)));
    }
    explanation.findings.truncate(args.top.unwrap_or(usize::MAX));

    let stacks = explanation
        .findings
        .iter()
        .flat_map(|finding| &finding.scenes)
        .filter(|scene| scene.functions.is_empty());
    code.inspect(|code| code::note_lacks(code, stacks.map(|scene| (scene.stack, 1))));
    // A closed pipe must not cost the marks.
    let written = write(args, input, loaded, &explanation, out);
    if args.save_marks {
        save_marks(input, loaded, &explanation)?;
    }
    written
}

fn write(
    args: &ExplainArgs,
    input: &Input,
    loaded: &LoadedTrace,
    explanation: &Explanation,
    out: &mut dyn Write,
) -> Result<()> {
    match args.format {
        DocumentFormat::Table => {
            findings::text::write_text(loaded, explanation, out)?;
            if explanation.findings.is_empty() && explanation.route.is_none() {
                writeln!(out, "{NEXT_STEPS}")?;
            }
        }
        DocumentFormat::Json => {
            let mut answer = findings::to_json(loaded, explanation);
            answer["limits"] = input.limits().into();
            writeln!(out, "{}", json_text(&answer, true))?
        }
        DocumentFormat::Csv => {
            Table::of(explanation.findings.iter().map(|finding| FindingRow { loaded, finding }))
                .write(ReportFormat::Csv, out)?
        }
        DocumentFormat::Markdown => {
            let name = args.trace.file_name().unwrap_or_default().to_string_lossy();
            let command = format!("runlane {}", shell_path(&args.trace));
            findings::markdown::write_markdown(
                loaded,
                &name,
                explanation,
                [&command, &crate::report::symbols::flags(&args.symbols.sources())],
                out,
            )?;
            markdown::write_limits(&input.limits(), out)?
        }
    }
    Ok(())
}

fn save_marks(Input { trace, .. }: &Input, loaded: &LoadedTrace, explanation: &Explanation) -> Result<()> {
    let existing = trace.marks();
    let monitor = Monitor::default();
    let unmarked =
        explanation.findings.iter().filter(|finding| !findings::is_marked(loaded, finding, &existing));
    let mut changes: Vec<Change> =
        unmarked.map(|finding| Change::Add(findings::to_mark(loaded, finding))).collect();
    if !changes.is_empty() {
        session::put_off_signals(&monitor)?;
        with_progress(&monitor, || trace.save_marks(&mut changes))?;
    }
    let known = explanation.findings.len() - changes.len();
    let already = if known > 0 { format!("; {known} had one already") } else { String::new() };
    tell(&format!("saved a mark for {}{already}", units::counted(changes.len() as u64, "finding")));
    Ok(())
}

pub fn path(args: &PathArgs, out: &mut dyn Write) -> Result<()> {
    session::check_order(args.range.from, args.range.to)?;
    let symbolizer = code::symbolizer(&args.symbols.sources(), &args.report.trace)?;
    let input = Input::with_warnings(&args.report.trace)?;
    let loaded = input.load_all(&symbolizer)?;
    input.note_limits();

    let threads = lifetimes(&input, args.tid)?;
    let span = input.span(&args.range)?;
    let loaded = loaded.near(span);
    let steps: Vec<_> = threads.into_iter().flat_map(|thread| loaded.path(thread, span)).collect();
    let rows =
        steps.iter().take(args.top.unwrap_or(usize::MAX)).map(|step| StepRow::new(&input.timeline, step));
    Ok(Table::of(rows)
        .showing("link", steps.iter().any(|step| step.is_inferred))
        .write(args.report.format, out)?)
}
