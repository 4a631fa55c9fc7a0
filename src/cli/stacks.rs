//! `runlane stacks`: in which code threads ran or waited, as a table, folded stacks, a flame graph or a pprof
//! profile.
//!
//! A `Code` is a trace's stacks with the function names found for them. A *profile* is a list of stacks with their
//! weights. The stacks are summed before they are symbolized, so that only the modules in the result are looked up.
//!
//! A query's `of` is what the profile measures, such as CPU time or time off the CPU. A timeline's `reach` is the span
//! of its scheduler events, widened to take in marks and other events.

use std::io::{self, IsTerminal, Write};

use anyhow::{Result, bail};
use runlane_analysis::code::{
    Code, Depth, Flame, ProfileQuery, StackWeight, Weighed, Weighing, Who, by_function, by_module, by_path,
};
use runlane_symbols::Symbolizer;
use runlane_trace::base::monitor::Monitor;
use runlane_trace::event::{Span, Tid};
use runlane_trace::stacks::Stacks;

use super::args::{StackGrouping, StacksArgs, StacksFormat};
use super::code;
use super::session::{self, InputTrace, UsageError, print_note};
use crate::report::code::missing;
use crate::report::profile::{pprof, svg, text};
use crate::report::rows::{Scale, StackRow, TallyRow};
use crate::report::table::{ReportFormat, Table};
use crate::report::{coverage, explain, symbols};

pub fn run(args: &StacksArgs, out: &mut dyn Write) -> Result<()> {
    session::check_range_order(args.range.from, args.range.to)?;
    let is_table = table_format(args.format).is_some();
    if !is_table && args.by != StackGrouping::Stack {
        bail!(UsageError("folded, svg and pprof hold whole stacks, so they take no --by".to_owned()));
    }
    if args.format == StacksFormat::Pprof && io::stdout().is_terminal() {
        bail!(UsageError("pprof is binary; add `> profile.pb.gz`".to_owned()));
    }
    let symbolizer = code::symbolizer(&args.symbols.sources(), &args.trace)?;
    let (input, unnamed) = load(args, &symbolizer)?;
    let who = chosen_threads(args, &input)?;
    let span = if args.range.is_given() { input.event_range(&args.range)? } else { Span::ALL };
    // JSON and CSV stacks keep the scheduler's frames, since a script that reads them can drop those itself.
    let keeps_scheduler_frames =
        args.by == StackGrouping::Stack && matches!(args.format, StacksFormat::Json | StacksFormat::Csv);
    let query = ProfileQuery {
        of: args.of.map_or(unnamed.usual_weighing(), Into::into),
        who,
        span,
        depth: if keeps_scheduler_frames { Depth::Whole } else { Depth::Folded },
    };
    let sums = if unnamed.has(query.of) {
        unnamed.sum(&input.timeline, &query, &Monitor::default())
    } else {
        Vec::new()
    };
    let code = code::symbolize(&unnamed, &symbolizer, sums.iter().map(|weighed| weighed.stack));
    let profile = code.ranked(sums, query.depth);
    print_caveats(&input, &code, &query, &profile);
    write_profile(args, &input, &code, &query, &profile, out)
}

/// Reads the stacks, and the timeline unless the answer is a sum over all CPU samples. That needs no thread's states,
/// and building them would take a third of the time.
fn load(args: &StacksArgs, symbolizer: &Symbolizer) -> Result<(InputTrace, Code)> {
    let trace = session::open(&args.trace)?;
    let is_of_everything = args.tid.is_none() && args.filter.is_none() && !args.range.is_given();
    let shows_only_sums = args.by != StackGrouping::Stack || args.format == StacksFormat::Folded;
    let may_be_of_cpu = args.of.is_none_or(|of| Weighing::from(of) == Weighing::Cpu);
    let has_samples = trace.content.has_indexed_cpu_samples() && trace.cut().is_none();
    let input = if is_of_everything && shows_only_sums && may_be_of_cpu && has_samples {
        InputTrace::without_timeline(trace)?
    } else {
        InputTrace::load(trace)?
    };
    let code = code::read_stacks(&input, symbolizer)?;
    let code = code.unwrap_or_else(|| Code::new(&input.timeline, Stacks::default()));
    Ok((input, code))
}

/// The table format that `format` corresponds to, if any.
fn table_format(format: StacksFormat) -> Option<ReportFormat> {
    match format {
        StacksFormat::Table => Some(ReportFormat::Table),
        StacksFormat::Json => Some(ReportFormat::Json),
        StacksFormat::Csv => Some(ReportFormat::Csv),
        StacksFormat::Folded | StacksFormat::Svg | StacksFormat::Pprof => None,
    }
}

fn chosen_threads(args: &StacksArgs, input: &InputTrace) -> Result<Who> {
    match args.tid.map(Tid) {
        None => Ok(Who::Matching(session::thread_filter(args.filter.as_deref(), input))),
        Some(Tid::IDLE) => Ok(Who::Idle),
        Some(tid) if input.timeline.lifetimes(tid).next().is_none() => {
            Err(session::no_such_thread(&input.trace, tid))
        }
        Some(tid) => Ok(Who::Threads(input.timeline.lifetimes(tid).collect())),
    }
}

/// Prints why the profile is empty or may mislead, and which symbols are missing.
fn print_caveats(
    InputTrace { timeline, .. }: &InputTrace,
    code: &Code,
    query: &ProfileQuery,
    profile: &[Weighed],
) {
    if !code.has(query.of) {
        print_note(&missing(query.of, timeline.is_windows()));
    } else if profile.is_empty() {
        print_note("these threads have no stacks of that kind in this range");
    } else if query.of != Weighing::Cpu {
        for warning in coverage::warnings(timeline) {
            print_note(&warning);
        }
    }
    for note in symbols::notes(code, query.of) {
        print_note(&note);
    }
    code::note_missing_symbols(code, profile.iter().map(|weighed| (weighed.stack, weighed.weight.total)));
}

fn write_profile(
    args: &StacksArgs,
    input: &InputTrace,
    code: &Code,
    query: &ProfileQuery,
    profile: &[Weighed],
    out: &mut dyn Write,
) -> Result<()> {
    let sums: Vec<StackWeight> = profile.iter().map(Weighed::sum).collect();
    let scale = Scale::new(code, &sums, code.weighs_time(query.of));
    let top = args.top.unwrap_or(usize::MAX);
    let first_rows = |profile: &[Weighed]| profile[..top.min(profile.len())].to_vec();
    let format = table_format(args.format).unwrap_or_default();
    let span = query.span.clipped_to(input.timeline.reach);
    match (args.by, args.format) {
        (StackGrouping::Function, _) => {
            Table::of(by_function(code, &sums).iter().take(top).map(|&tally| TallyRow { scale, tally }))
                .write(format, out)?
        }
        (StackGrouping::Module, _) => {
            Table::of(by_module(code, &sums).iter().take(top).map(|&tally| TallyRow { scale, tally }))
                .write(format, out)?
        }
        (_, StacksFormat::Json | StacksFormat::Csv) => {
            let is_wait = |weighed: &Weighed| weighed.weight.off_cpu > 0 && query.of != Weighing::Wakers;
            Table::of(profile.iter().take(top).map(|weighed| StackRow {
                scale,
                weighed,
                is_wait: is_wait(weighed),
            }))
            .write(format, out)?
        }
        (_, StacksFormat::Table) => {
            text::write_blocks(scale, query.of, &first_rows(&by_path(code, profile)), out)?
        }
        (_, StacksFormat::Folded) => text::write_folded(code, &first_rows(&by_path(code, profile)), out)?,
        (_, StacksFormat::Svg) => {
            let shown: Vec<StackWeight> = by_path(code, profile).iter().take(top).map(Weighed::sum).collect();
            let name = input.trace.path().file_name().unwrap_or_default();
            let thread_label = match (args.tid, &args.filter) {
                (Some(tid), _) => format!(" of thread {tid}"),
                (None, Some(filter)) => format!(" of {filter}"),
                (None, None) => String::new(),
            };
            let of = query.of.name();
            let when = explain::span(&input.timeline, span);
            let title = format!("{}: {of} stacks{thread_label}, {when}", name.display());
            let is_inverted = false;
            svg::write(
                Scale::new(code, &shown, scale.is_time),
                &Flame::new(code, &shown, is_inverted),
                &title,
                out,
            )?
        }
        (_, StacksFormat::Pprof) => {
            let kind = query.of.name().to_lowercase().replace('-', "_");
            let sample_type =
                if scale.is_time { [&kind, "nanoseconds"] } else { [&code.stacks.sampling.event, "count"] };
            pprof::write(code, &first_rows(profile), sample_type, span.nanos(), out)?
        }
    }
    Ok(())
}
