//! `runlane compare`: what changed between two traces, or between two marked ranges. Arrays of two hold the two
//! *sides*, indexed by `BEFORE` and `AFTER`.

use std::io::Write;
use std::path::Path;

use anyhow::{Result, bail};
use runlane_analysis::LoadedTrace;
use runlane_analysis::compare::{self, AFTER, BEFORE, Side};
use runlane_analysis::filter::Filter;
use runlane_trace::base::monitor::Monitor;
use runlane_trace::event::{Span, ThreadIndex, Tid};

use super::args::{CompareArgs, DocumentFormat, ThreadChoiceArgs};
use super::progress::with_progress;
use super::session::{self, InputTrace, UsageError, trace_error};
use super::{code, view};
use crate::report::changes::{Changes, ComparedSide, side_names};
use crate::report::rows::ChangeRow;
use crate::report::symbols;
use crate::report::table::{ReportFormat, Table};
use crate::report::text::{json_text, printable, shell_path, shell_word};
use crate::report::time_arg::RangeArg;

/// The threads on each side that `--tid` stands for.
///
/// The tid is looked up on `tid_side` first. Ids change between runs, so in the other trace it stands for the
/// threads with the same name.
fn threads_for_tid(inputs: [&InputTrace; 2], tid: Tid, tid_side: usize) -> Result<[Vec<ThreadIndex>; 2]> {
    let timelines = inputs.map(|input| &input.timeline);
    let find_on = |side: usize| Some((timelines[side], timelines[side].lifetimes(tid).last()?));
    let other_side = 1 - tid_side;
    let Some((found_in, thread)) = find_on(tid_side).or(find_on(other_side)) else {
        return Err(session::no_such_thread(&inputs[tid_side].trace, tid));
    };
    let name = &found_in.thread(thread).name;
    Ok(timelines.map(|timeline| {
        let matches_by_tid = std::ptr::eq(timeline, found_in) || name.is_none();
        let is_match = |&index: &ThreadIndex| {
            let candidate = timeline.thread(index);
            if matches_by_tid { candidate.tid == tid } else { candidate.name == *name }
        };
        timeline.thread_indices().filter(is_match).collect()
    }))
}

/// The threads to compare on each side. Fails if `--tid` or `--filter` leaves a side with none.
fn chosen_threads(
    inputs: [&InputTrace; 2],
    choice: &ThreadChoiceArgs,
    tid_side: usize,
) -> Result<[Vec<ThreadIndex>; 2]> {
    let threads = match choice.tid {
        Some(tid) => threads_for_tid(inputs, Tid(tid), tid_side)?,
        None => {
            let filter = Filter::new(choice.filter.as_deref().unwrap_or_default());
            inputs.map(|input| filter.threads(&input.timeline).collect())
        }
    };
    let is_restricted = choice.tid.is_some() || choice.filter.is_some();
    if is_restricted && let Some(side) = threads.iter().position(Vec::is_empty) {
        let reason = "no thread matches, so there is nothing to compare; ids change between runs, so choose by name with --filter";
        return Err(trace_error(&inputs[side].trace, reason.to_owned()));
    }
    Ok(threads)
}

/// Compares the two sides. `tid_side` is the side whose trace `--tid` refers to.
pub fn find_changes(
    inputs: [&InputTrace; 2],
    loaded: [&LoadedTrace; 2],
    spans: [Span; 2],
    names: &[String; 2],
    choice: &ThreadChoiceArgs,
    tid_side: usize,
) -> Result<Changes> {
    let mut threads = chosen_threads(inputs, choice, tid_side)?;
    let monitor = Monitor::default();
    let sides = [BEFORE, AFTER].map(|side| Side {
        loaded: loaded[side].clone().with_monitor(&monitor),
        span: spans[side],
        threads: std::mem::take(&mut threads[side]),
    });
    let unknown_total = 0;
    monitor.begin("comparing", unknown_total);
    let comparison = with_progress(&monitor, || compare::compare(&sides));
    let describe_side =
        |side: usize| ComparedSide { loaded: loaded[side], name: &names[side], span: spans[side] };
    Ok(Changes::new([BEFORE, AFTER].map(describe_side), comparison))
}

/// The shell command that opens both sides in the viewer.
pub fn viewing_command(
    paths: &[&Path],
    marks: Option<[u32; 2]>,
    choice: &ThreadChoiceArgs,
    sources: &runlane_symbols::SymbolSources,
) -> String {
    let mut words: Vec<String> = paths.iter().map(|path| shell_path(path)).collect();
    if let Some([first, second]) = marks {
        words.push(format!("--marks={first},{second}"));
    }
    if let Some(filter) = &choice.filter {
        words.push(format!("--filter={}", shell_word(filter)));
    }
    printable(&format!("runlane compare {} --view{}", words.join(" "), symbols::flags(sources)))
}

pub fn run(args: CompareArgs, out: &mut dyn Write) -> Result<()> {
    let paths = [args.before.as_path(), args.after.as_deref().unwrap_or(&args.before)];
    if args.after.is_none() && args.marks.is_none() {
        bail!(UsageError(
            "name a second trace, or two marked ranges of this one with --marks ID,ID".to_owned()
        ));
    }
    if args.after.is_some() && paths == [Path::new("-"); 2] {
        bail!(UsageError("only one of the two traces can be read from standard input".to_owned()));
    }
    if args.view {
        return view::compare(args);
    }
    let symbolizer = code::symbolizer(&args.symbols.sources(), &args.before)?;
    let first = InputTrace::open(&args.before)?;
    let loaded_first = first.load_all(&symbolizer)?;
    first.print_coverage_warnings();
    let second;
    let (second, loaded_second) = match &args.after {
        Some(path) => {
            let symbolizer = code::symbolizer(&args.symbols.sources(), path)?;
            second = InputTrace::open(path)?;
            let loaded = second.load_all(&symbolizer)?;
            second.print_coverage_warnings();
            (&second, loaded)
        }
        None => (&first, loaded_first.clone()),
    };
    let inputs = [&first, second];
    let span = |side: usize| {
        inputs[side]
            .scheduler_range(&RangeArg { mark: args.marks.map(|ids| ids[side]), ..RangeArg::default() })
    };
    let spans = [span(BEFORE)?, span(AFTER)?];
    let mut changes = find_changes(
        inputs,
        [&loaded_first, &loaded_second],
        spans,
        &side_names(paths, args.marks),
        &args.threads,
        BEFORE,
    )?;
    if let Some(top) = args.top {
        changes.all.truncate(top);
    }
    match args.format {
        DocumentFormat::Table => changes.write_text(out)?,
        DocumentFormat::Json => {
            let is_pretty = true;
            writeln!(out, "{}", json_text(&changes.json(), is_pretty))?
        }
        DocumentFormat::Csv => Table::of(changes.all.iter().map(ChangeRow)).write(ReportFormat::Csv, out)?,
        DocumentFormat::Markdown => {
            let given_paths = if args.after.is_some() { &paths[..] } else { &paths[..1] };
            changes.write_markdown(
                &viewing_command(given_paths, args.marks, &args.threads, &args.symbols.sources()),
                out,
            )?
        }
    }
    Ok(())
}
