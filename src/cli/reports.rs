//! `runlane info`, `threads`, `exits` and `delays`: a summary of a trace, and the tables that come from its
//! scheduler events.
//!
//! A `Code` is a trace's stacks with the function names found for them. *Activity* is a trace's slices, counters,
//! interrupts and disk requests.

use std::io::Write;

use anyhow::Result;
use runlane_analysis::LoadedTrace;
use runlane_analysis::code::Code;
use runlane_analysis::delays::{self, Delay, DelaySearch};
use runlane_analysis::filter::Filter;
use runlane_analysis::ranking;
use runlane_model::timeline::IntervalKind;

use runlane_trace::base::monitor::Monitor;
use runlane_trace::event::{Kinds, Span};
use runlane_trace::stacks::StackId;
use serde_json::Value;

use super::args::{DelaysArgs, InfoArgs, ListArgs, ThreadGrouping, ThreadsArgs};
use super::progress::with_progress;
use super::session::{self, InputTrace, print_note};
use super::{activity, code};

use crate::report::code::WaitStacks;
use crate::report::inventory::{self, Inventory};
use crate::report::rows::{CpuRow, DelayRow, ExitRow, FUNCTION_COLUMN, ProcessRow, ThreadRow};
use crate::report::table::{ReportFormat, Row, Table, csv_cell};
use crate::report::text::json_text;
use crate::report::{explain, info, symbols};

const DEFAULT_DELAY_COUNT: usize = 20;

pub fn info(InfoArgs { report: args, symbols: flags }: &InfoArgs, out: &mut dyn Write) -> Result<()> {
    let symbolizer = code::symbolizer(&flags.sources(), &args.trace)?;
    let input = InputTrace::open(&args.trace)?;
    let all_stacks = |code: &Code| (0..code.stacks.table.stack_count() as u32).map(StackId);
    let code = code::read_stacks(&input, &symbolizer)?
        .map(|code| code::symbolize(&code, &symbolizer, all_stacks(&code)));
    let InputTrace { trace, timeline, .. } = &input;
    let activity = activity::read(&input, Kinds::ACTIVITY)?;
    let monitor = Monitor::default();
    let contents = with_progress(&monitor, || Inventory::of(trace, &monitor))?;
    let mut json = info::json(trace, timeline, code.as_ref());
    json["tracks"] = inventory::tracks_json(&activity);
    json["contents"] = contents.json();
    match args.format {
        ReportFormat::Json => {
            let is_pretty = true;
            writeln!(out, "{}", json_text(&json, is_pretty))?
        }
        ReportFormat::Table => {
            let mut facts = info::facts(trace, timeline, trace.marks().len());
            facts.extend(inventory::tracks_facts(&activity));
            facts.extend(contents.facts());
            if let Some(code) = &code {
                facts.extend(symbols::facts(code));
            }
            for (label, value) in facts {
                writeln!(out, "{label:<10} {value}")?;
            }
        }
        ReportFormat::Csv => {
            let Value::Object(fields) = json else { return Ok(()) };
            let mut writer = csv::Writer::from_writer(Vec::new());
            writer.write_record(fields.keys())?;
            writer.write_record(fields.values().map(csv_cell))?;
            out.write_all(&writer.into_inner()?)?;
        }
    }
    Ok(())
}

/// Loads the trace, and resolves the range and the thread filter.
fn prepare(args: &ListArgs) -> Result<(InputTrace, Span, Filter)> {
    session::check_range_order(args.range.from, args.range.to)?;
    let input = InputTrace::open(&args.report.trace)?;
    let span = input.scheduler_range(&args.range)?;
    let filter = session::thread_filter(args.filter.as_deref(), &input);
    Ok((input, span, filter))
}

/// Prints the first `--top` rows in the chosen format.
pub fn print_rows(
    args: &ListArgs,
    rows: impl Iterator<Item = impl Row> + Clone,
    out: &mut dyn Write,
) -> Result<()> {
    Ok(Table::of(rows.take(args.top.unwrap_or(usize::MAX))).write(args.report.format, out)?)
}

pub fn threads(args: &ThreadsArgs, out: &mut dyn Write) -> Result<()> {
    let (input, span, filter) = prepare(&args.list)?;
    input.print_coverage_warnings();
    let timeline = &input.timeline;
    let threads = ranking::by_thread(timeline, span, &filter, args.sort, &Monitor::default());
    match args.by {
        ThreadGrouping::Thread => {
            print_rows(&args.list, threads.iter().map(|tally| ThreadRow::new(timeline, tally, span)), out)
        }
        ThreadGrouping::Process => {
            let processes = ranking::by_process(timeline, &threads, args.sort);
            print_rows(&args.list, processes.iter().map(|tally| ProcessRow::new(timeline, tally)), out)
        }
        ThreadGrouping::Cpu => {
            if let Some(note) = info::missing_cpus(timeline) {
                print_note(&note);
            }
            print_rows(&args.list, (0..timeline.cpu_count()).map(|cpu| CpuRow::new(timeline, cpu, span)), out)
        }
    }
}

pub fn exits(args: &ListArgs, out: &mut dyn Write) -> Result<()> {
    let (InputTrace { timeline, .. }, span, filter) = prepare(args)?;
    let exits = timeline.exits_in(span).iter().filter(|&&(_, thread)| filter.matches(&timeline, thread));
    print_rows(args, exits.map(|exit| ExitRow::new(&timeline, exit)), out)
}

pub fn delays(args: &DelaysArgs, out: &mut dyn Write) -> Result<()> {
    let symbolizer = code::symbolizer(&args.symbols.sources(), &args.list.report.trace)?;
    let (input, span, filter) = prepare(&args.list)?;
    input.print_coverage_warnings();
    // An exported range of a trace may lack some of what its threads did outside that range.
    if input.timeline.has_partial_histories() {
        print_note(explain::CUT_SHORT);
    }
    let kind = if args.waits { IntervalKind::Waiting } else { IntervalKind::Ready };
    let search =
        DelaySearch { kind, span, filter: &filter, count: args.list.top.unwrap_or(DEFAULT_DELAY_COUNT) };
    let longest = delays::longest(&input.timeline, &search, &Monitor::default());
    let code = code::read_wait_stacks(&input, &symbolizer)?.map(|unnamed| {
        let stacks_of =
            |delay: &Delay| WaitStacks::of(&unnamed, &input.timeline, delay.thread, delay.interval.span);
        let stacks: Vec<StackId> = longest.iter().flat_map(|delay| stacks_of(delay).stacks()).collect();
        let code = code::symbolize(&unnamed, &symbolizer, stacks.iter().copied());
        let weight = 1;
        code::note_missing_symbols(&code, stacks.into_iter().map(|stack| (stack, weight)));
        code
    });
    let mut rows: Vec<DelayRow> =
        longest.iter().map(|delay| DelayRow::new(&input.timeline, code.as_ref(), delay)).collect();
    if args.waits {
        // A table shows only calls, and is spared the reading of disk requests and interrupts.
        let kinds =
            if args.list.report.format == ReportFormat::Table { Kinds::CALLS } else { Kinds::ACTIVITY };
        let activity = activity::read(&input, kinds)?;
        let loaded = LoadedTrace::new(&input.timeline, &activity, code.as_ref()).near(span);
        rows.iter_mut().for_each(|row| row.add_object(&loaded));
    }
    let has_stacks = code.is_some();
    Ok(Table::of(rows).showing(FUNCTION_COLUMN, has_stacks).write(args.list.report.format, out)?)
}
