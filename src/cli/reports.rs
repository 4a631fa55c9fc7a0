//! The subcommands that only read a trace.

use std::io::{self, Write};

use anyhow::Result;
use serde_json::{Value, json};

use super::args::{DelaysArgs, ExportArgs, Grouping, ListArgs, ReportArgs, ThreadsArgs, WhyArgs};
use super::progress::with_progress;
use super::session::{self, Loaded, about, tell};
use crate::analysis::delays::{self, Search};
use crate::analysis::filter::Filter;
use crate::analysis::{chain, ranking};
use crate::base::error::{Error, ErrorKind};
use crate::base::monitor::Monitor;
use crate::event::{Span, Tid};
use crate::export::{Export, Target};
use crate::report::rows::{ChainRow, CpuRow, DelayRow, ExitRow, ProcessRow, ThreadRow};
use crate::report::table::{ReportFormat, Row, Table, csv_cell};
use crate::report::text::{escaped, json_text};
use crate::report::{coverage, explain, info, units};
use crate::timeline::Stretch;

const DEFAULT_DELAYS: usize = 20;

pub fn info(args: &ReportArgs, out: &mut dyn Write) -> Result<()> {
    let loaded = Loaded::with_warnings(&args.trace)?;
    let Loaded { trace, timeline } = &loaded;
    match args.format {
        ReportFormat::Json => writeln!(out, "{}", json_text(&info::json(trace, timeline), true))?,
        ReportFormat::Table => info::facts(trace, timeline, trace.marks().len())
            .iter()
            .try_for_each(|(label, value)| writeln!(out, "{label:<10} {value}"))?,
        ReportFormat::Csv => {
            let Value::Object(fields) = info::json(trace, timeline) else { return Ok(()) };
            let mut writer = csv::Writer::from_writer(Vec::new());
            writer.write_record(fields.keys())?;
            writer.write_record(fields.values().map(csv_cell))?;
            out.write_all(&writer.into_inner()?)?;
        }
    }
    Ok(())
}

fn prepare(args: &ListArgs) -> Result<(Loaded, Span, Filter)> {
    session::check_order(args.range.from, args.range.to)?;
    let loaded = Loaded::with_warnings(&args.report.trace)?;
    let (span, filter) = (loaded.span(&args.range)?, filter(args.filter.as_deref(), &loaded));
    Ok((loaded, span, filter))
}

fn filter(text: Option<&str>, loaded: &Loaded) -> Filter {
    let filter = Filter::new(text.unwrap_or_default());
    if !filter.is_empty() && filter.threads(&loaded.timeline).next().is_none() {
        tell("note: no thread matches the filter");
    }
    filter
}

fn print(args: &ListArgs, rows: impl Iterator<Item = impl Row> + Clone, out: &mut dyn Write) -> Result<()> {
    Ok(Table::of(rows.take(args.top.unwrap_or(usize::MAX))).write(args.report.format, out)?)
}

fn note_limits(Loaded { trace, timeline }: &Loaded) {
    let missing_events = info::missing_switches_or_wake_ups(trace, timeline);
    for note in coverage::warnings(timeline).into_iter().chain(missing_events) {
        tell(&format!("note: {note}"));
    }
}

pub fn threads(args: &ThreadsArgs, out: &mut dyn Write) -> Result<()> {
    let (loaded, span, filter) = prepare(&args.list)?;
    note_limits(&loaded);
    let timeline = &loaded.timeline;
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
    let (Loaded { timeline, .. }, span, filter) = prepare(args)?;
    let exits = timeline.exits_in(span).iter().filter(|&&(_, thread)| filter.matches(&timeline, thread));
    print(args, exits.map(|exit| ExitRow::new(&timeline, exit)), out)
}

pub fn delays(args: &DelaysArgs, out: &mut dyn Write) -> Result<()> {
    let (loaded, span, filter) = prepare(&args.list)?;
    note_limits(&loaded);
    if loaded.timeline.lacks_surroundings() {
        tell(&format!("note: {}", explain::CUT_SHORT));
    }
    let stretch = if args.waits { Stretch::Waiting } else { Stretch::Ready };
    let search = Search { stretch, span, filter: &filter, count: args.list.top.unwrap_or(DEFAULT_DELAYS) };
    let found = delays::longest(&loaded.timeline, &search, &Monitor::default());
    print(&args.list, found.iter().map(|delay| DelayRow::new(&loaded.timeline, delay)), out)
}

pub fn why(args: &WhyArgs, out: &mut dyn Write) -> Result<()> {
    session::check_order(args.range.from, args.range.to)?;
    let loaded = Loaded::with_warnings(&args.report.trace)?;
    let (span, Loaded { trace, timeline }) = (loaded.span(&args.range)?, &loaded);
    let at = args.at.map(|at| at.resolve(timeline.clock)).transpose().map_err(about(trace))?;
    let at = at.map(|at| at.min(span.to));
    let lifetimes: Vec<_> = timeline.lifetimes(Tid(args.tid)).collect();
    let Some(&first) = lifetimes.first() else {
        return Err(session::no_such_thread(trace, Tid(args.tid)));
    };
    let asked = timeline.lifetime_at(Tid(args.tid), at.unwrap_or(span.to)).unwrap_or(first);
    let woken = match at {
        Some(at) => chain::latest_wake(timeline, asked, at),
        None => {
            let living = lifetimes.iter().filter(|&&thread| timeline.lives_in(thread, span));
            let candidates = living.filter_map(|&thread| chain::after_longest_wait(timeline, thread, span));
            candidates.max_by_key(|woken| woken.wait.map(|wait| wait.span.nanos()))
        }
    };
    let still_waiting = at.and_then(|at| explain::still_waiting(timeline, asked, at));
    if let Some(note) =
        still_waiting.as_ref().filter(|_| woken.is_none() || args.report.format != ReportFormat::Table)
    {
        tell(&format!("note: {note}"));
    }
    let Some(woken) = woken else {
        let none = format!(
            "The trace shows no wake-up of {}{}.",
            explain::thread(timeline, asked),
            if at.is_some() { " by then" } else { "" }
        );
        let reason = info::missing_switches_or_wake_ups(trace, timeline).unwrap_or(none);
        tell(&format!("note: {reason}"));
        let unexplained = Table::of([ChainRow::unwoken(timeline, asked)]);
        return match args.report.format {
            ReportFormat::Json => Ok(writeln!(
                out,
                "{}",
                json_text(
                    &json!({"chain": unexplained.to_json(), "ends_at": "unknown", "wait_ns": null, "unexplained_ns": null}),
                    true
                )
            )?),
            format => Ok(unexplained.write(format, out)?),
        };
    };
    let chain = chain::follow(timeline, woken);
    if chain.may_be_cut_short(timeline) && args.report.format != ReportFormat::Table {
        tell(&format!("note: {}", explain::CUT_SHORT));
    }
    let table = Table::of(ChainRow::all(timeline, &chain));
    match args.report.format {
        ReportFormat::Table => writeln!(
            out,
            "{}\n\n{}\n{}{}",
            explain::chain_heading(timeline, &chain),
            table.to_text(),
            explain::chain_ending(timeline, &chain),
            still_waiting.map(|note| format!("\n{note}")).unwrap_or_default()
        )?,
        ReportFormat::Csv => table.write(ReportFormat::Csv, out)?,
        ReportFormat::Json => {
            let answer = json!({"chain": table.to_json(), "ends_at": chain.end.name(), "wait_ns": chain.wait().nanos(), "unexplained_ns": chain.unexplained()});
            writeln!(out, "{}", json_text(&answer, true))?;
        }
    }
    Ok(())
}

pub fn export(args: &ExportArgs) -> Result<()> {
    session::check_order(args.range.from, args.range.to)?;
    let target = Target::new(&args.output, args.format, args.force)?;
    let trace = session::open(&args.trace)?;
    target.check(&trace, None)?;
    let loaded = Loaded::of(trace)?;
    let (span, monitor) = (loaded.reach(&args.range)?, Monitor::default());
    session::put_off_signals(&monitor)?;
    let export = Export {
        trace: &loaded.trace,
        timeline: &loaded.timeline,
        marks: &loaded.trace.marks(),
        span,
        filter: &filter(args.filter.as_deref(), &loaded),
        monitor: &monitor,
    };
    match with_progress(&monitor, || export.write(&target)) {
        Err(Error { kind: ErrorKind::Io(error), .. }) if error.kind() == io::ErrorKind::BrokenPipe => {}
        Err(error) => return Err(error.into()),
        Ok(()) if target.is_file() => {
            let name = escaped(&args.output.to_string_lossy());
            tell(&format!(
                "wrote {} of the trace to {name}",
                units::duration(span.clipped_to(loaded.timeline.span).nanos())
            ));
        }
        Ok(()) => {}
    }
    Ok(())
}
