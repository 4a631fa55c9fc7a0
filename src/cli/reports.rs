//! The subcommands that only read a trace.

use std::io::{self, Write};

use anyhow::{Result, bail};
use runlane_analysis::code::Code;
use runlane_analysis::delays::{self, Delay, Search};
use runlane_analysis::filter::Filter;
use runlane_analysis::ranking;
use runlane_model::timeline::IntervalKind;
use runlane_trace::base::error::{Error, ErrorKind};
use runlane_trace::base::monitor::Monitor;
use runlane_trace::event::{Kinds, Span};
use runlane_trace::stacks::StackId;
use serde_json::Value;

use super::args::{DelaysArgs, ExportArgs, Grouping, InfoArgs, ListArgs, ThreadsArgs};
use super::progress::with_progress;
use super::session::{self, Input, Usage, tell};
use super::{activity, code};
use crate::export::{CutSymbols, Export, ExportFormat, Target};
use crate::report::code::Whereabouts;
use crate::report::inventory::{self, Inventory};
use crate::report::rows::{CpuRow, DelayRow, ExitRow, IN_CODE, ProcessRow, ThreadRow};
use crate::report::table::{ReportFormat, Row, Table, csv_cell};
use crate::report::text::{escaped, json_text};
use crate::report::{coverage, explain, info, symbols, units};

const DEFAULT_DELAYS: usize = 20;

pub fn info(InfoArgs { report: args, symbols: flags }: &InfoArgs, out: &mut dyn Write) -> Result<()> {
    let symbolizer = code::symbolizer(&flags.sources(), &args.trace)?;
    let input = Input::with_warnings(&args.trace)?;
    let all_stacks = |code: &Code| (0..code.stacks.table.stack_count() as u32).map(StackId);
    let code =
        code::read(&input, &symbolizer)?.map(|code| code::named(&code, &symbolizer, all_stacks(&code)));
    let Input { trace, timeline, .. } = &input;
    let activity = activity::read(&input, Kinds::ACTIVITY)?;
    let monitor = Monitor::default();
    let contents = with_progress(&monitor, || Inventory::of(trace, &monitor))?;
    let mut json = info::json(trace, timeline, code.as_ref());
    json["tracks"] = inventory::tracks_json(&activity);
    json["contents"] = contents.json();
    match args.format {
        ReportFormat::Json => writeln!(out, "{}", json_text(&json, true))?,
        ReportFormat::Table => info::facts(trace, timeline, trace.marks().len())
            .into_iter()
            .chain(inventory::tracks_facts(&activity))
            .chain(contents.facts())
            .chain(code.iter().flat_map(symbols::facts))
            .try_for_each(|(label, value)| writeln!(out, "{label:<10} {value}"))?,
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

fn prepare(args: &ListArgs) -> Result<(Input, Span, Filter)> {
    session::check_order(args.range.from, args.range.to)?;
    let input = Input::with_warnings(&args.report.trace)?;
    let span = input.span(&args.range)?;
    let filter = filter(args.filter.as_deref(), &input);
    Ok((input, span, filter))
}

pub fn filter(text: Option<&str>, input: &Input) -> Filter {
    let filter = Filter::new(text.unwrap_or_default());
    if !filter.is_empty() && filter.threads(&input.timeline).next().is_none() {
        tell("note: no thread matches the filter");
    }
    filter
}

pub fn print(
    args: &ListArgs,
    rows: impl Iterator<Item = impl Row> + Clone,
    out: &mut dyn Write,
) -> Result<()> {
    Ok(Table::of(rows.take(args.top.unwrap_or(usize::MAX))).write(args.report.format, out)?)
}

fn note_limits(Input { trace, timeline, .. }: &Input) {
    let missing_events = info::missing_switches_or_wake_ups(trace, timeline);
    for note in coverage::warnings(timeline).into_iter().chain(missing_events) {
        tell(&format!("note: {note}"));
    }
}

pub fn threads(args: &ThreadsArgs, out: &mut dyn Write) -> Result<()> {
    let (input, span, filter) = prepare(&args.list)?;
    note_limits(&input);
    let timeline = &input.timeline;
    let threads = ranking::by_thread(timeline, span, &filter, args.sort, &Monitor::default());
    match args.by {
        Grouping::Thread => {
            print(&args.list, threads.iter().map(|tally| ThreadRow::new(timeline, tally, span)), out)
        }
        Grouping::Process => print(
            &args.list,
            ranking::by_process(timeline, &threads, args.sort)
                .iter()
                .map(|tally| ProcessRow::new(timeline, tally)),
            out,
        ),
        Grouping::Cpu => {
            info::missing_cpus(timeline).inspect(|note| tell(&format!("note: {note}")));
            print(&args.list, (0..timeline.cpu_count()).map(|cpu| CpuRow::new(timeline, cpu, span)), out)
        }
    }
}

pub fn exits(args: &ListArgs, out: &mut dyn Write) -> Result<()> {
    let (Input { timeline, .. }, span, filter) = prepare(args)?;
    let exits = timeline.exits_in(span).iter().filter(|&&(_, thread)| filter.matches(&timeline, thread));
    print(args, exits.map(|exit| ExitRow::new(&timeline, exit)), out)
}

pub fn delays(args: &DelaysArgs, out: &mut dyn Write) -> Result<()> {
    let symbolizer = code::symbolizer(&args.symbols.sources(), &args.list.report.trace)?;
    let (input, span, filter) = prepare(&args.list)?;
    note_limits(&input);
    if input.timeline.has_partial_histories() {
        tell(&format!("note: {}", explain::CUT_SHORT));
    }
    let kind = if args.waits { IntervalKind::Waiting } else { IntervalKind::Ready };
    let search = Search { kind, span, filter: &filter, count: args.list.top.unwrap_or(DEFAULT_DELAYS) };
    let found = delays::longest(&input.timeline, &search, &Monitor::default());
    let code = code::read_for_waits(&input, &symbolizer)?.map(|unnamed| {
        let place =
            |delay: &Delay| Whereabouts::of(&unnamed, &input.timeline, delay.thread, delay.interval.span);
        let stacks: Vec<StackId> = found.iter().flat_map(|delay| place(delay).stacks()).collect();
        let code = code::named(&unnamed, &symbolizer, stacks.iter().copied());
        code::note_lacks(&code, stacks.into_iter().map(|stack| (stack, 1)));
        code
    });
    let rows = found.iter().map(|delay| DelayRow::new(&input.timeline, code.as_ref(), delay));
    Ok(Table::of(rows).showing(IN_CODE, code.is_some()).write(args.list.report.format, out)?)
}

pub fn export(args: &ExportArgs) -> Result<()> {
    session::check_order(args.range.from, args.range.to)?;
    let target = Target::new(&args.output, args.format, args.force)?;
    if args.with_symbols && matches!(target.format(), ExportFormat::Csv | ExportFormat::Json) {
        bail!(Usage("--with-symbols is for a cut that is a trace; CSV and JSON hold no stacks".to_owned()));
    }
    let symbolizer = code::symbolizer(&args.symbols.sources(), &args.trace)?;
    let trace = session::open(&args.trace)?;
    target.check(&trace, None)?;
    let input = Input::of(trace)?;
    let span = input.reach(&args.range)?;
    let monitor = Monitor::default();
    session::put_off_signals(&monitor)?;
    let export = Export {
        trace: &input.trace,
        timeline: &input.timeline,
        marks: &input.trace.marks(),
        span,
        filter: &filter(args.filter.as_deref(), &input),
        symbols: CutSymbols { symbolizer: &symbolizer, are_stored: args.with_symbols },
        monitor: &monitor,
    };
    match with_progress(&monitor, || export.write(&target)) {
        Err(Error { kind: ErrorKind::Io(error), .. }) if error.kind() == io::ErrorKind::BrokenPipe => {}
        Err(error) => return Err(error.into()),
        Ok(notes) if target.is_file() => {
            notes.iter().for_each(|note| tell(&format!("note: {note}")));
            let name = escaped(&args.output.to_string_lossy());
            tell(&format!(
                "wrote {} of the trace to {name}",
                units::duration(span.clipped_to(input.timeline.span).nanos())
            ));
        }
        Ok(notes) => notes.iter().for_each(|note| tell(&format!("note: {note}"))),
    }
    Ok(())
}
